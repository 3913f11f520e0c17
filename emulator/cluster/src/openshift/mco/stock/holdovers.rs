//! Holdovers: MachineConfigs that keep a default which the next minor release changes.
//!
//! A release makes them for its built-in pools. They are not annotated with a controller's version,
//! so they outlast an update. An updated cluster thus stays as it was, while a new install gets the
//! new default.
//!
//! Upstream:
//! `openshift/machine-config-operator/pkg/controller/container-runtime-config/container_runtime_config_controller.go`,
//! `openshift/machine-config-operator/pkg/controller/kubelet-config/kubelet_config_autosizing.go`
//! (4.20).

use k8s_openapi::api::core::v1::ConfigMap;
use kubestage_kubernetes::machinery::meta;
use kubestage_kubernetes::machinery::{ApiResult, Deletion, Key};
use kubestage_openshift::Labels;
use kubestage_openshift::ignition::File;
use kubestage_openshift::machineconfig::MachineConfig;
use kubestage_openshift::names::MCO_NAMESPACE;

use super::{ROLES, config, crio_drop_in};
use crate::Release;
use crate::openshift::node_sizing;
use crate::openshift::operand::Operand;
use crate::release::Fact;

struct Holdover {
    made_by: Fact,
    /// What comes before the role in its name, and what after.
    name: (&'static str, &'static str),
    file: fn() -> File,
    /// The ConfigMap which records that the config has been made. While it exists, a config that
    /// the user deletes is not made again.
    note: Option<&'static str>,
}

const RUNC_NOTE: &str = "crio-default-container-runtime";

const RUNC: Holdover = Holdover {
    made_by: Fact::HOLDS_ON_TO_RUNC,
    name: ("00-override", "generated-crio-default-container-runtime"),
    file: || crio_drop_in("defaultRuntime", "default_runtime", "\"runc\""),
    note: Some(RUNC_NOTE),
};

const HOLDOVERS: [Holdover; 3] = [
    RUNC,
    Holdover {
        made_by: Fact::HOLDS_ON_TO_ULIMITS,
        name: ("00-override", "generated-crio-default-ulimits"),
        file: || crio_drop_in("defaultUlimits", "default_ulimits", "[\"nofile=1048576\"]"),
        note: Some("crio-default-ulimits"),
    },
    Holdover {
        made_by: Fact::HOLDS_ON_TO_FIXED_SIZING,
        name: ("50", "auto-sizing-disabled"),
        file: || node_sizing::file(false, &Labels::new()),
        note: None,
    },
];

impl Holdover {
    fn name(&self, role: &str) -> String {
        format!("{}-{role}-{}", self.name.0, self.name.1)
    }

    fn config(&self, role: &str, release: &Release) -> MachineConfig {
        let mut config = config(&self.name(role), role, vec![(self.file)()], release);
        config.metadata.annotations = None;
        config
    }
}

/// The holdovers that `release` makes for a built-in pool.
pub(in crate::openshift::mco) fn holdovers(role: &str, release: &Release) -> Vec<MachineConfig> {
    HOLDOVERS
        .iter()
        .filter(|it| release.is(it.made_by))
        .map(|it| it.config(role, release))
        .collect()
}

/// Creates this release's holdovers, and deletes the one that it ends. The controller calls it when
/// it starts.
pub(super) async fn sync(operand: &Operand) -> ApiResult {
    let Operand { api, release, .. } = operand;
    for holdover in HOLDOVERS.iter().filter(|it| release.is(it.made_by)) {
        if let Some(note) = holdover.note
            && is_noted(operand, note).await?
        {
            continue;
        }
        for role in ROLES {
            api.ensure(&holdover.config(role, release)).await?;
        }
        if let Some(note) = holdover.note {
            api.ensure(&ConfigMap {
                metadata: meta::named(MCO_NAMESPACE, note),
                ..ConfigMap::default()
            })
            .await?;
        }
    }
    if release.is(Fact::LETS_GO_OF_RUNC) && is_noted(operand, RUNC_NOTE).await? {
        for role in ROLES {
            api.delete::<MachineConfig>(&Key::cluster(&RUNC.name(role)), Deletion::default())
                .await?;
        }
        api.delete::<ConfigMap>(&Key::new(MCO_NAMESPACE, RUNC_NOTE), Deletion::default())
            .await?;
    }
    Ok(())
}

async fn is_noted(operand: &Operand, note: &str) -> ApiResult<bool> {
    Ok(operand
        .api
        .get::<ConfigMap>(&Key::new(MCO_NAMESPACE, note))
        .await?
        .is_some())
}
