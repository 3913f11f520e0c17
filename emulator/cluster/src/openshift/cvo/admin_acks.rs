//! Admin acks: questions that the administrator must answer before the cluster moves to the next
//! minor release.
//!
//! Each key of the ConfigMap `admin-gates` is a gate, and the same key with the value `true` in
//! `admin-acks` opens it. A release brings its gates in its payload, and operators may add more.
//!
//! Upstream: `openshift/cluster-version-operator/pkg/risk/adminack/adminack.go`.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ConfigMap;
use kubestage_kubernetes::machinery::Key;
use kubestage_openshift::Condition;
use serde_json::json;

use super::apply::CREATE_ONLY;
use crate::release::Fact;
use crate::{BoxError, ManifestFile, Release};

const GATES: &str = "admin-gates";
const ACKS: &str = "admin-acks";

pub(in crate::openshift) fn gates_key() -> Key {
    Key::new("openshift-config-managed", GATES)
}

pub(super) fn acks_key() -> Key {
    Key::new("openshift-config", ACKS)
}

/// The two ConfigMaps, with the release's own gates.
pub(super) fn manifests(release: &Release) -> Result<Vec<ManifestFile>, BoxError> {
    if !release.is(Fact::HAS_ADMIN_ACKS) {
        return Ok(Vec::new());
    }
    let gates = gates_key();
    let acks = acks_key();
    let once = json!({CREATE_ONLY: "true"});
    let mut gates_map = json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": GATES, "namespace": gates.namespace()}
    });
    for (_, name, kubernetes) in Fact::ADMIN_GATES
        .into_iter()
        .filter(|(fact, ..)| release.is(*fact))
    {
        // A gate's name ends with the release that it guards, such as `...-removals-in-4.19`.
        let next = name.rsplit('-').next().unwrap_or_default();
        gates_map["data"][name] = json!(format!(
            "Kubernetes {kubernetes} and therefore OpenShift {next} remove several APIs which require admin consideration."
        ));
    }
    let items = json!([
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": gates.namespace(), "annotations": once}},
        gates_map,
        {
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": ACKS, "namespace": acks.namespace(), "annotations": once},
        },
    ]);
    let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
    Ok(vec![ManifestFile::of(
        "0000_00_cluster-version-operator_admin-acks.yaml",
        &list,
    )?])
}

/// The condition that names the gates which are still closed, if any are. Only gates for the minor
/// release of the version `current` count.
pub(super) fn check(
    gates: Option<&ConfigMap>,
    acks: Option<&ConfigMap>,
    current: &str,
) -> Option<Condition> {
    let block = |reason: &str, message: String| {
        Some(
            Condition::new("UpgradeableAdminAckRequired", false)
                .reason(reason)
                .message(message),
        )
    };
    let Some(gates) = gates else {
        return block(
            "UnableToAccessAdminGatesConfigMap",
            format!("{GATES} configmap not found."),
        );
    };
    let Some(acks) = acks else {
        return block(
            "UnableToAccessAdminAcksConfigMap",
            format!("{ACKS} configmap not found."),
        );
    };
    let mut by_reason: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for (name, question) in gates.data.iter().flatten() {
        let is_acknowledged = acks
            .data
            .as_ref()
            .and_then(|data| data.get(name))
            .is_some_and(|answer| answer == "true");
        let (reason, message) = match minor_of(name) {
            None => (
                "AdminAckConfigMapGateNameError",
                format!(
                    r#"{GATES} configmap gate name {name} has invalid format; must comply with "^ack-[4-5][.]([0-9]{{1,}})-[^-]"."#
                ),
            ),
            Some(minor) if current.split('.').nth(1) != Some(minor) => continue,
            Some(_) if question.is_empty() => (
                "AdminAckConfigMapGateValueError",
                format!("{GATES} configmap gate {name} must contain a non-empty value."),
            ),
            Some(_) if is_acknowledged => continue,
            Some(_) => ("AdminAckRequired", question.clone()),
        };
        by_reason.entry(reason).or_default().push(message);
    }
    let reason = match by_reason.keys().collect::<Vec<_>>()[..] {
        [] => return None,
        [only] => *only,
        _ => "MultipleReasons",
    };
    block(
        reason,
        sorted_text(by_reason.into_values().map(sorted_text).collect()),
    )
}

/// The 15 of `ack-4.15-some-text`.
fn minor_of(gate: &str) -> Option<&str> {
    let rest = gate
        .strip_prefix("ack-4.")
        .or_else(|| gate.strip_prefix("ack-5."))?;
    let (minor, text) = rest.split_once('-')?;
    let is_number = !minor.is_empty() && minor.bytes().all(|digit| digit.is_ascii_digit());
    (is_number && !text.is_empty() && !text.starts_with('-')).then_some(minor)
}

fn sorted_text(mut sentences: Vec<String>) -> String {
    sentences.sort();
    sentences.join(" ")
}
