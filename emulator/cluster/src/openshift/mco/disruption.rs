//! Node disruption policies: which changes of files and units a node takes without a reboot, and
//! how.
//!
//! The operator merges the user's policies with the defaults into the status of
//! `MachineConfiguration/cluster`, and a daemon reads only that status. Releases from before the
//! policies have a fixed list, which is expressed as policies here too.
//!
//! Upstream: `openshift/machine-config-operator/pkg/apihelpers/apihelpers.go`,
//! `openshift/machine-config-operator/pkg/operator/sync.go` (`syncMachineConfiguration`).

use std::path::Path;
use std::time::Duration;

use kubestage_kubernetes::machinery::{ApiResult, Key, Passes};
use kubestage_openshift::disruption::{
    Action, ActionType, FilePolicy, KeyPolicy, MachineConfiguration, MachineConfigurationSpec,
    MachineConfigurationStatus, Policies, PolicyStatus,
};
use kubestage_openshift::names;
use serde_json::json;
use tokio::time::timeout;

use super::registries::REGISTRIES_CONF;
use crate::Release;
use crate::openshift::operand::Operand;
use crate::release::Fact;

pub(super) const CRIO: &str = "crio.service";

const USER_CA_BUNDLE: &str = "/etc/pki/ca-trust/source/anchors/openshift-config-user-ca-bundle.crt";
/// How long a daemon waits for the status to catch up with the spec.
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Debug, thiserror::Error)]
#[error("NodeDisruptionPolicyStatus was not ready: NodeDisruptionPolicyStatus is not up to date")]
pub(super) struct NotReady;

pub(super) fn defaults(release: &Release) -> Policies {
    let nothing = [Action::plain(ActionType::None)];
    let reload = [Action::reload(CRIO)];
    let mut files = Vec::new();
    let mut add = |path: &str, actions: &[Action]| {
        files.push(FilePolicy {
            path: path.to_owned(),
            actions: actions.into(),
        })
    };
    add("/var/lib/kubelet/config.json", &nothing);
    add(
        "/etc/machine-config-daemon/no-reboot/containers-gpg.pub",
        &reload,
    );
    add("/etc/containers/policy.json", &reload);
    add(REGISTRIES_CONF, &[Action::plain(ActionType::Special)]);
    if release.is(Fact::SPARES_SIGSTORE_AND_NMSTATE) {
        add("/etc/containers/registries.d", &reload);
        add("/etc/nmstate/openshift", &nothing);
    }
    if release.is(Fact::SPARES_CRIO_POLICIES) {
        add("/etc/crio/policies", &reload);
    }
    if release.is(Fact::SPARES_USER_CA_BUNDLE) {
        add(
            USER_CA_BUNDLE,
            &[
                Action::restart("coreos-update-ca-trust.service"),
                Action::restart(CRIO),
            ],
        );
    }
    if !release.is(Fact::HAS_DISRUPTION_POLICIES) {
        add("/etc/kubernetes/kubelet-ca.crt", &nothing);
        add("/etc/mco/internal-registry-pull-secret.json", &nothing);
    }
    Policies {
        files,
        units: Vec::new(),
        sshkey: Some(KeyPolicy {
            actions: nothing.into(),
        }),
    }
}

/// The defaults, with each of the user's policies in place of the one for the same path.
fn merged(users: &Policies, release: &Release) -> Policies {
    let mut policies = defaults(release);
    for own in &users.files {
        match policies
            .files
            .iter_mut()
            .find(|default| default.path == own.path)
        {
            Some(default) => default.clone_from(own),
            None => policies.files.push(own.clone()),
        }
    }
    policies.units.clone_from(&users.units);
    if let Some(own) = users.sshkey.as_ref().filter(|own| !own.actions.is_empty()) {
        policies.sshkey = Some(own.clone());
    }
    policies
}

/// The actions of the policy with the longest path that is `path` or holds it.
pub(super) fn for_file<'a>(policies: &'a Policies, path: &str) -> Option<&'a [Action]> {
    let covering = policies
        .files
        .iter()
        .filter(|policy| Path::new(path).starts_with(&policy.path));
    covering
        .max_by_key(|policy| policy.path.len())
        .map(|policy| policy.actions.as_slice())
}

pub(super) fn for_unit<'a>(policies: &'a Policies, name: &str) -> Option<&'a [Action]> {
    policies
        .units
        .iter()
        .find(|policy| policy.name == name)
        .map(|policy| policy.actions.as_slice())
}

/// Keeps `MachineConfiguration/cluster` and its status in place. The operator runs this.
pub(super) async fn publish(operand: &Operand) {
    if !operand.release.is(Fact::HAS_DISRUPTION_POLICIES) {
        return;
    }
    let mut passes = Passes::new(
        Duration::from_secs(1),
        [operand.context.informer::<MachineConfiguration>().changes()],
    );
    loop {
        passes.next().await;
        passes.finish(sync(operand).await);
    }
}

async fn sync(operand: &Operand) -> ApiResult {
    let Some(found) = operand
        .context
        .informer::<MachineConfiguration>()
        .named(names::CLUSTER)
    else {
        let spec = MachineConfigurationSpec {
            management_state: "Managed".to_owned(),
            ..Default::default()
        };
        return operand
            .api
            .ensure(&MachineConfiguration::new(names::CLUSTER, spec))
            .await;
    };
    let cluster_policies = merged(&found.spec.node_disruption_policy, &operand.release);
    let status = MachineConfigurationStatus {
        observed_generation: found.metadata.generation.unwrap_or_default(),
        node_disruption_policy_status: PolicyStatus { cluster_policies },
    };
    if found.status.as_ref() != Some(&status) {
        let mut patch = json!({"status": status});
        // An empty list is not serialized, and a merge patch would then keep the old entries.
        // Indexing makes it an explicit null.
        let policies = &mut patch["status"]["nodeDisruptionPolicyStatus"]["clusterPolicies"];
        policies["units"] = policies["units"].take();
        tracing::debug!(
            generation = status.observed_generation,
            "publishing the node disruption policies"
        );
        operand
            .api
            .patch_status::<MachineConfiguration>(&Key::cluster(names::CLUSTER), &patch)
            .await?;
    }
    Ok(())
}

/// The policies for an update that starts now. A daemon calls this, and waits until the status has
/// caught up with the spec.
pub(super) async fn in_force(operand: &Operand) -> Result<Policies, NotReady> {
    if !operand.release.is(Fact::HAS_DISRUPTION_POLICIES) {
        return Ok(defaults(&operand.release));
    }
    let settings = operand.context.informer::<MachineConfiguration>();
    let key = Key::cluster(names::CLUSTER);
    let current = settings.wait_for(&key, |found| {
        let found = found?;
        let status = found
            .status
            .as_ref()
            .filter(|it| Some(it.observed_generation) == found.metadata.generation)?;
        Some(
            status
                .node_disruption_policy_status
                .cluster_policies
                .clone(),
        )
    });
    timeout(PATIENCE, current).await.map_err(|_| NotReady)
}

#[cfg(test)]
pub(super) fn of_user(policies: serde_json::Value) -> Policies {
    merged(
        &serde_json::from_value(policies).unwrap(),
        &Release::default(),
    )
}
