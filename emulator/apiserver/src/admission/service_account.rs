//! The ServiceAccount admission plugin: each pod runs under an account that exists, and gets that
//! account's token.
//!
//! It is off unless the builder turns it on, because it needs a controller that gives each
//! namespace its `default` account.
//!
//! Upstream: `k8s.io/kubernetes/plugin/pkg/admission/serviceaccount/admission.go`.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::plugins::forbidden;
use crate::call::Call;
use crate::json::Json;
use crate::status::{ApiError, Result};
use crate::store::Stored;

const DEFAULT: &str = "default";
const MIRROR: &str = "kubernetes.io/config.mirror";
const ENFORCE_MOUNTABLE: &str = "kubernetes.io/enforce-mountable-secrets";
const VOLUME_PREFIX: &str = "kube-api-access-";
const MOUNT_PATH: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
/// A little over an hour. The odd number tells the server that this is the token which every pod
/// gets.
const TOKEN_SECONDS: u32 = 3607;
const RETRIES: u32 = 9;
const RETRY_PAUSE: Duration = Duration::from_millis(150);

/// The lists of containers that a new pod has, and what an error calls a member of each.
const CONTAINERS: [(&str, &str); 2] = [
    ("spec.initContainers", "init container"),
    ("spec.containers", "container"),
];
const EPHEMERAL: (&str, &str) = ("spec.ephemeralContainers", "ephemeral container");

/// What a ServiceAccount means for its pods.
struct Account {
    automounts: bool,
    /// Whether its pods may use only `secrets` and `pull_secrets`.
    limits_secrets: bool,
    secrets: Vec<String>,
    pull_secrets: Vec<String>,
}

impl From<&Value> for Account {
    fn from(account: &Value) -> Self {
        let names = |list| {
            account
                .list(list)
                .iter()
                .map(|reference| reference.text("name").to_owned())
                .collect()
        };
        Self {
            automounts: account
                .at("automountServiceAccountToken")
                .as_bool()
                .unwrap_or(true),
            limits_secrets: matches!(
                account.annotation(ENFORCE_MOUNTABLE),
                Some("1" | "t" | "T" | "true" | "True" | "TRUE")
            ),
            secrets: names("secrets"),
            pull_secrets: names("imagePullSecrets"),
        }
    }
}

/// Whether `pod` needs the default account of a namespace that does not have that account yet.
pub(super) fn is_early(call: &Call, pod: &Value) -> bool {
    call.server.admits_service_accounts
        && ["", DEFAULT].contains(&pod.text("spec.serviceAccountName"))
        && pod.annotation(MIRROR).is_none()
        && call
            .server
            .get("serviceaccounts", call.namespace, DEFAULT)
            .is_none()
        && call
            .server
            .get("namespaces", "", call.namespace)
            .is_some_and(|namespace| !namespace.terminating)
}

/// Gives the controller a moment to create the default account.
pub(super) async fn await_default(call: Call<'_>, pod: &Value) {
    for _ in 0..RETRIES {
        if !is_early(&call, pod) {
            return;
        }
        call.server.clock.sleep(RETRY_PAUSE).await;
    }
}

/// Gives a new pod its account, the token's volume and the account's pull secrets.
pub(super) fn admit(call: &Call, pod: &mut Value) -> Result<()> {
    if !call.server.admits_service_accounts {
        return Ok(());
    }
    // A kubelet deletes a mirror pod that differs from its static pod, so a mirror pod is checked
    // but never changed.
    if pod.annotation(MIRROR).is_some() {
        return validate(call, pod);
    }
    if pod.text("spec.serviceAccountName").is_empty() {
        pod.set("spec.serviceAccountName", DEFAULT);
        pod.set("spec.serviceAccount", DEFAULT);
    }
    let stored = account_of(call, pod)?;
    let account = stored.typed::<Account>();
    if pod
        .at("spec.automountServiceAccountToken")
        .as_bool()
        .unwrap_or(account.automounts)
    {
        mount_token(call, pod);
    }
    if pod.list("spec.imagePullSecrets").is_empty() {
        for name in &account.pull_secrets {
            pod.push("spec.imagePullSecrets", json!({"name": name}));
        }
    }
    validate(call, pod)
}

/// Checks a new pod. This is done again after the webhooks, which may have changed it.
pub(super) fn validate(call: &Call, pod: &Value) -> Result<()> {
    if !call.server.admits_service_accounts {
        return Ok(());
    }
    let objection = match pod.annotation(MIRROR) {
        Some(_) => objection_to_mirror(pod).map(str::to_owned),
        None => unlisted_secret(account_of(call, pod)?.typed(), pod),
    };
    objection.map_or(Ok(()), |cause| Err(forbidden(call, pod, cause)))
}

/// Checks a pod that is being given ephemeral containers.
pub(super) fn validate_ephemeral(call: &Call, pod: &Value) -> Result<()> {
    if !call.server.admits_service_accounts {
        return Ok(());
    }
    let stored = account_of(call, pod)?;
    let account = Some(stored.typed::<Account>()).filter(|account| account.limits_secrets);
    let objection = account.and_then(|account| unlisted_in_environment(account, pod, EPHEMERAL));
    // The real plugin makes its other refusals a 403, but not this one.
    objection.map_or(Ok(()), |cause| Err(ApiError::unclassified(cause)))
}

fn account_of(call: &Call, pod: &Value) -> Result<Arc<Stored>> {
    let namespace = call.namespace;
    let name = pod.text("spec.serviceAccountName");
    call.server.get("serviceaccounts", namespace, name).ok_or_else(|| {
        let cause = match name {
            "" => format!("no service account specified for pod {namespace}/{}", pod.name()),
            _ => format!("error looking up service account {namespace}/{name}: serviceaccount {name:?} not found"),
        };
        forbidden(call, pod, cause)
    })
}

/// Mounts the token in each container that has nothing at its path. A pod that was copied keeps the
/// volume that it has.
fn mount_token(call: &Call, pod: &mut Value) {
    let mut volumes = pod
        .list("spec.volumes")
        .iter()
        .map(|volume| volume.text("name"));
    let existing = volumes
        .find(|name| name.starts_with(VOLUME_PREFIX))
        .map(str::to_owned);
    let name = existing
        .clone()
        .unwrap_or_else(|| call.server.with_random_suffix(VOLUME_PREFIX));
    let mut is_needed = false;
    for (list, _) in CONTAINERS {
        for container in pod.list_mut(list) {
            if container
                .list("volumeMounts")
                .iter()
                .all(|mount| mount["mountPath"] != MOUNT_PATH)
            {
                container.push(
                    "volumeMounts",
                    json!({"name": name, "readOnly": true, "mountPath": MOUNT_PATH}),
                );
                is_needed = true;
            }
        }
    }
    if is_needed && existing.is_none() {
        let namespace = json!({
            "path": "namespace",
            "fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}
        });
        let sources = json!([
            {"serviceAccountToken": {"expirationSeconds": TOKEN_SECONDS, "path": "token"}},
            {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
            {"downwardAPI": {"items": [namespace]}},
        ]);
        pod.push(
            "spec.volumes",
            json!({"name": name, "projected": {"defaultMode": 0o644, "sources": sources}}),
        );
    }
}

fn objection_to_mirror(pod: &Value) -> Option<&'static str> {
    let volumes = pod.list("spec.volumes");
    let projects = |kind| {
        volumes
            .iter()
            .flat_map(|volume| volume.list("projected.sources"))
            .any(|it| it.has(kind))
    };
    // Each kind of volume that can use a Secret names it in one of these fields.
    let names_secret = |source: &Value| {
        ["secretName", "secretRef", "nodePublishSecretRef"]
            .iter()
            .any(|it| source.has(it))
    };
    let in_volume = volumes
        .iter()
        .flat_map(|volume| volume.entries(""))
        .any(|(_, source)| names_secret(source));
    let mut containers = CONTAINERS.iter().flat_map(|(list, _)| pod.list(list));
    let in_environment =
        containers.any(|container| secrets_in_environment(container).next().is_some());
    if !pod.text("spec.serviceAccountName").is_empty() {
        Some("a mirror pod may not reference service accounts")
    } else if in_volume
        || in_environment
        || projects("secret")
        || !pod.list("spec.imagePullSecrets").is_empty()
    {
        Some("a mirror pod may not reference secrets")
    } else if projects("serviceAccountToken") {
        Some("a mirror pod may not use ServiceAccountToken volume projections")
    } else {
        None
    }
}

/// The first use of a Secret that the pod's account does not allow, as an error words it.
fn unlisted_secret(account: &Account, pod: &Value) -> Option<String> {
    if !account.limits_secrets {
        return None;
    }
    let mut mounted = pod
        .list("spec.volumes")
        .iter()
        .filter_map(|volume| volume.at("secret.secretName").as_str());
    if let Some(secret) = mounted.find(|secret| !is_among(secret, &account.secrets)) {
        return Some(not_allowed(
            &format!("volume with secret.secretName={secret:?}"),
            pod,
            "secret",
        ));
    }
    if let Some(objection) = CONTAINERS
        .into_iter()
        .find_map(|list| unlisted_in_environment(account, pod, list))
    {
        return Some(objection);
    }
    let mut pulled = pod
        .list("spec.imagePullSecrets")
        .iter()
        .map(|reference| reference.text("name"))
        .enumerate();
    let (index, secret) = pulled.find(|(_, secret)| !is_among(secret, &account.pull_secrets))?;
    Some(not_allowed(
        &format!("imagePullSecrets[{index}].name={secret:?}"),
        pod,
        "imagePullSecret",
    ))
}

fn unlisted_in_environment(
    account: &Account,
    pod: &Value,
    (list, title): (&str, &str),
) -> Option<String> {
    pod.list(list).iter().find_map(|container| {
        let (user, secret) =
            secrets_in_environment(container).find(|(_, it)| !is_among(it, &account.secrets))?;
        let usage = format!(
            "{title} {} with {user} referencing secret.secretName={secret:?}",
            container.text("name")
        );
        Some(not_allowed(&usage, pod, "secret"))
    })
}

/// Each part of a container's environment that reads a Secret, with that Secret's name.
fn secrets_in_environment(container: &Value) -> impl Iterator<Item = (String, &str)> {
    let variables = container.list("env").iter().filter_map(|variable| {
        let secret = variable.at("valueFrom.secretKeyRef.name").as_str()?;
        Some((format!("envVar {}", variable.text("name")), secret))
    });
    let sources = container
        .list("envFrom")
        .iter()
        .filter_map(|source| source.at("secretRef.name").as_str());
    variables.chain(sources.map(|secret| ("envFrom".to_owned(), secret)))
}

fn is_among(name: &str, names: &[String]) -> bool {
    names.iter().any(|each| each == name)
}

fn not_allowed(usage: &str, pod: &Value, what: &str) -> String {
    let account = pod.text("spec.serviceAccountName");
    format!(
        "{usage} is not allowed because service account {account} does not reference that {what}"
    )
}
