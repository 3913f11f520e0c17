//! The stock `kubelet.conf`, which a KubeletConfig is laid over.
//!
//! The file depends on the release, the feature gates and the worker latency profile. Masters and
//! workers start from the same template.
//!
//! Upstream:
//! `openshift/machine-config-operator/templates/worker/01-worker-kubelet/_base/files/kubelet.yaml`.
//!
//! Differences: it has only the settings that users ask about, and lists only the feature gates
//! that differ from the default set.

use kubestage_openshift::ignition::File;
use kubestage_openshift::names::KUBELET_CONF;
use serde_json::{Value, json};

use super::NodeSettings;
use crate::Release;
use crate::openshift::mco::generated::Tls;
use crate::release::Fact;

/// The kubelet's configuration before any of the cluster's settings are applied.
pub(super) fn template(release: &Release) -> Value {
    let mut configuration = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "cgroupDriver": "systemd",
        "cgroupRoot": "/",
        "clusterDomain": "cluster.local",
        "containerLogMaxSize": "50Mi",
        "kubeAPIBurst": 100,
        "kubeAPIQPS": 50,
        "maxPods": 250,
        "nodeStatusReportFrequency": "5m0s",
        "nodeStatusUpdateFrequency": "10s",
        "podPidsLimit": 4096,
        "rotateCertificates": true,
        "serializeImagePulls": false,
        "serverTLSBootstrap": true,
        "staticPodPath": "/etc/kubernetes/manifests",
        "systemCgroups": "/system.slice",
    });
    Tls::default().apply(&mut configuration, release);
    let enforced = ["pods", "system-reserved-compressible"];
    for (fact, fields) in [
        (
            Fact::PROTECTS_KERNEL_DEFAULTS,
            json!({"protectKernelDefaults": true}),
        ),
        (
            Fact::SERVES_SYSTEM_LOGS,
            json!({"enableSystemLogQuery": true}),
        ),
        (
            Fact::OWNS_SWAP_SETTINGS,
            json!({"failSwapOn": false, "memorySwap": {"swapBehavior": "NoSwap"}}),
        ),
        (
            Fact::ENFORCES_SYSTEM_RESERVATION,
            json!({"systemReservedCgroup": "/system.slice", "enforceNodeAllocatable": enforced}),
        ),
    ] {
        if release.is(fact) {
            json_patch::merge(&mut configuration, &fields);
        }
    }
    configuration
}

/// The template with the cluster's settings. The latency profile reaches only the pool `worker`,
/// and no custom one.
pub(in crate::openshift::mco) fn for_pool(
    pool: &str,
    settings: &NodeSettings,
    release: &Release,
) -> Value {
    let mut configuration = template(release);
    if !settings.feature_gates.is_empty() {
        configuration["featureGates"] = json!(settings.feature_gates);
    }
    if let Some(frequency) = settings.status_frequency()
        && pool == "worker"
    {
        configuration["nodeStatusUpdateFrequency"] = frequency.into();
    }
    configuration
}

pub(in crate::openshift::mco) fn file(mut configuration: Value, release: &Release) -> File {
    // The same settings must give the same bytes, from a file or from the API.
    configuration.sort_all_objects();
    let text = if release.is(Fact::WRITES_KUBELET_CONF_AS_YAML) {
        serde_saphyr::to_string(&configuration).expect("a JSON value can be written as YAML")
    } else {
        format!("{configuration:#}\n")
    };
    super::file(KUBELET_CONF, text)
}
