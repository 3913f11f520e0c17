//! The fields of features that are off by default in Kubernetes 1.34.
//!
//! The server accepts them and drops them without a warning. In the paths here, `*` stands for each
//! item of a list or a map.
//!
//! Upstream: `k8s.io/kubernetes/pkg/api/pod/util.go`,
//! `k8s.io/kubernetes/pkg/registry/resource/resourceclaim/strategy.go`,
//! `k8s.io/kubernetes/pkg/registry/resource/resourceslice/strategy.go`.

use serde_json::{Value, json};

use super::validate::pod::CONTAINER_LISTS;
use crate::json::Json;

pub(crate) const POD_STATUS: &[&str] = &[
    "status.extendedResourceClaimStatus",
    "status.containerStatuses.*.allocatedResourcesStatus",
    "status.initContainerStatuses.*.allocatedResourcesStatus",
    "status.ephemeralContainerStatuses.*.allocatedResourcesStatus",
];

pub(crate) const RESOURCE_CLAIM: &[&str] = &[
    "spec.devices.requests.*.exactly.capacity",
    "spec.devices.requests.*.firstAvailable.*.capacity",
    "status.allocation.allocationTimestamp",
    "status.allocation.devices.results.*.bindingConditions",
    "status.allocation.devices.results.*.bindingFailureConditions",
    "status.allocation.devices.results.*.consumedCapacity",
    "status.allocation.devices.results.*.shareID",
    "status.devices.*.shareID",
];

pub(crate) const RESOURCE_CLAIM_TEMPLATE: &[&str] = &[
    "spec.spec.devices.requests.*.exactly.capacity",
    "spec.spec.devices.requests.*.firstAvailable.*.capacity",
];

pub(crate) const RESOURCE_SLICE: &[&str] = &[
    "spec.perDeviceNodeSelection",
    "spec.sharedCounters",
    "spec.devices.*.allNodes",
    "spec.devices.*.allowMultipleAllocations",
    "spec.devices.*.bindingConditions",
    "spec.devices.*.bindingFailureConditions",
    "spec.devices.*.bindsToNode",
    "spec.devices.*.capacity.*.requestPolicy",
    "spec.devices.*.consumesCounters",
    "spec.devices.*.nodeName",
    "spec.devices.*.nodeSelector",
    "spec.devices.*.taints",
];

/// Removes what is at `path`.
pub(crate) fn drop_field(value: &mut Value, path: &str) {
    let Some((collection, rest)) = path.split_once(".*.") else {
        value.unset(path);
        return;
    };
    match value.at_mut(collection) {
        Some(Value::Array(items)) => {
            for item in items {
                drop_field(item, rest);
            }
        }
        Some(Value::Object(map)) => {
            for item in map.values_mut() {
                drop_field(item, rest);
            }
        }
        _ => {}
    }
}

pub(crate) fn drop_from_pod_spec(spec: &mut Value) {
    spec.unset("hostnameOverride");
    drop_field(spec, "volumes.*.projected.sources.*.clusterTrustBundle");
    drop_field(spec, "volumes.*.projected.sources.*.podCertificate");
    let image_volumes = spec
        .list("volumes")
        .iter()
        .filter(|volume| volume.has("image"));
    let image_volumes: Vec<_> = image_volumes.map(|volume| volume["name"].clone()).collect();
    spec.retain("volumes", |volume| !volume.has("image"));
    for list in CONTAINER_LISTS {
        for container in spec.list_mut(list) {
            container.retain("volumeMounts", |mount| {
                !image_volumes.contains(&mount["name"])
            });
            drop_field(container, "env.*.valueFrom.fileKeyRef");
            let had_signal = container.unset("lifecycle.stopSignal").is_some();
            if had_signal && container["lifecycle"] == json!({}) {
                container.unset("lifecycle");
            }
            // Only a sidecar may have a restart policy of its own.
            container.unset("restartPolicyRules");
            if list != "initContainers" || container.text("restartPolicy") != "Always" {
                container.unset("restartPolicy");
            }
        }
    }
}
