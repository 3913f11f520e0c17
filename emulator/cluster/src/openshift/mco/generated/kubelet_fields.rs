//! Decodes a KubeletConfig's `kubeletConfig` as the controller's Go type does.
//!
//! The API server stores any document there. The decoder then drops a field that it does not know,
//! ignores the case of a name, and refuses a value of the wrong type.
//!
//! Upstream: `k8s.io/kubelet/config/v1beta1/types.go` (`KubeletConfiguration`), as of Kubernetes
//! 1.35.
//!
//! Differences: only booleans, integers, strings, durations, and lists and maps of strings are
//! checked. Any other field, such as a nested struct, takes any value.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value};

use crate::Release;
use crate::release::Fact;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Type {
    Bool,
    Integer,
    Text,
    Duration,
    Texts,
    TextMap,
    Other,
}

/// Fields whose zero means that they are not set.
const PLAIN: &[(Type, &[&str])] = &[
    (
        Type::Bool,
        &[
            "enableContentionProfiling",
            "kernelMemcgNotification",
            "protectKernelDefaults",
            "rotateCertificates",
            "runOnce",
            "serverTLSBootstrap",
        ],
    ),
    (
        Type::Integer,
        &[
            "eventBurst",
            "evictionMaxPodGracePeriod",
            "kubeAPIBurst",
            "maxOpenFiles",
            "maxPods",
            "nodeLeaseDurationSeconds",
            "podsPerCore",
            "port",
            "readOnlyPort",
            "registryBurst",
        ],
    ),
    (
        Type::Text,
        &[
            "address",
            "cgroupDriver",
            "cgroupRoot",
            "clusterDomain",
            "configMapAndSecretChangeDetectionStrategy",
            "containerLogMaxSize",
            "containerRuntimeEndpoint",
            "contentType",
            "cpuManagerPolicy",
            "hairpinMode",
            "healthzBindAddress",
            "imagePullCredentialsVerificationPolicy",
            "imageServiceEndpoint",
            "kubeReservedCgroup",
            "kubeletCgroups",
            "memoryManagerPolicy",
            "podCIDR",
            "podLogsDir",
            "providerID",
            "reservedSystemCPUs",
            "showHiddenMetricsForVersion",
            "staticPodPath",
            "staticPodURL",
            "systemCgroups",
            "systemReservedCgroup",
            "tlsCertFile",
            "tlsMinVersion",
            "tlsPrivateKeyFile",
            "topologyManagerPolicy",
            "topologyManagerScope",
            "volumePluginDir",
        ],
    ),
    (
        Type::Duration,
        &[
            "cpuManagerReconcilePeriod",
            "evictionPressureTransitionPeriod",
            "fileCheckFrequency",
            "httpCheckFrequency",
            "imageMaximumGCAge",
            "imageMinimumGCAge",
            "nodeStatusReportFrequency",
            "nodeStatusUpdateFrequency",
            "runtimeRequestTimeout",
            "shutdownGracePeriod",
            "shutdownGracePeriodCriticalPods",
            "streamingConnectionIdleTimeout",
            "syncFrequency",
            "volumeStatsAggPeriod",
        ],
    ),
    (
        Type::Texts,
        &[
            "allowedUnsafeSysctls",
            "clusterDNS",
            "enforceNodeAllocatable",
            "preloadedImagesVerificationAllowlist",
            "tlsCipherSuites",
        ],
    ),
    (
        Type::TextMap,
        &[
            "cpuManagerPolicyOptions",
            "evictionHard",
            "evictionMinimumReclaim",
            "evictionSoft",
            "evictionSoftGracePeriod",
            "kubeReserved",
            "qosReserved",
            "systemReserved",
            "topologyManagerPolicyOptions",
        ],
    ),
    (
        Type::Other,
        &[
            "authentication",
            "authorization",
            "crashLoopBackOff",
            "featureGates",
            "logging",
            "memorySwap",
            "registerWithTaints",
            "reservedMemory",
            "shutdownGracePeriodByPodPriority",
            "staticPodURLHeader",
        ],
    ),
];

/// Fields that are pointers in Go, and so can be set to zero.
const POINTERS: &[(Type, &[&str])] = &[
    (
        Type::Bool,
        &[
            "cgroupsPerQOS",
            "cpuCFSQuota",
            "enableControllerAttachDetach",
            "enableDebugFlagsHandler",
            "enableDebuggingHandlers",
            "enableProfilingHandler",
            "enableServer",
            "enableSystemLogHandler",
            "enableSystemLogQuery",
            "failCgroupV1",
            "failSwapOn",
            "localStorageCapacityIsolation",
            "makeIPTablesUtilChains",
            "mergeDefaultEvictionSettings",
            "registerNode",
            "seccompDefault",
            "serializeImagePulls",
            "singleProcessOOMKill",
        ],
    ),
    (
        Type::Integer,
        &[
            "containerLogMaxFiles",
            "containerLogMaxWorkers",
            "eventRecordQPS",
            "healthzPort",
            "imageGCHighThresholdPercent",
            "imageGCLowThresholdPercent",
            "iptablesDropBit",
            "iptablesMasqueradeBit",
            "kubeAPIQPS",
            "maxParallelImagePulls",
            "nodeStatusMaxImages",
            "oomScoreAdj",
            "podPidsLimit",
            "registryPullQPS",
        ],
    ),
    (Type::Text, &["resolvConf"]),
    (
        Type::Duration,
        &["containerLogMonitorInterval", "cpuCFSQuotaPeriod"],
    ),
    (
        Type::Other,
        &["memoryThrottlingFactor", "tracing", "userNamespaces"],
    ),
];

/// A value that its field cannot hold.
#[derive(Debug, thiserror::Error)]
#[error("json: cannot unmarshal {value} into Go struct field KubeletConfiguration.{field}")]
pub(in crate::openshift::mco) struct WrongType {
    field: &'static str,
    value: Value,
}

/// The fields that `document` sets, each under its proper name.
pub(super) fn decode(document: &Value, release: &Release) -> Result<Value, WrongType> {
    let mut fields = Map::new();
    for (written, value) in document
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(_, value)| !value.is_null())
    {
        let plain = find(PLAIN, written);
        let Some((field, type_)) = plain.or_else(|| find(POINTERS, written)) else {
            continue;
        };
        let decoded = convert(type_, value, release).ok_or_else(|| WrongType {
            field,
            value: value.clone(),
        })?;
        if plain.is_none() || !is_zero(&decoded) {
            fields.insert(field.to_owned(), decoded);
        }
    }
    Ok(Value::Object(fields))
}

/// Whether this is the zero of its Go type.
pub(super) fn is_zero(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(is_on) => !is_on,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => text.is_empty() || text == "0s",
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
    }
}

fn find(table: &[(Type, &'static [&'static str])], written: &str) -> Option<(&'static str, Type)> {
    let mut fields = table
        .iter()
        .flat_map(|(type_, names)| names.iter().map(|name| (*name, *type_)));
    fields.find(|(name, _)| name.eq_ignore_ascii_case(written))
}

fn convert(type_: Type, value: &Value, release: &Release) -> Option<Value> {
    let text = |value| convert(Type::Text, value, release);
    match (type_, value) {
        (Type::Bool, Value::Bool(_)) | (Type::Text, Value::String(_)) | (Type::Other, _) => {
            Some(value.clone())
        }
        (Type::Integer, _) => value.as_i64().map(Value::from),
        (Type::Text, Value::Null) => Some("".into()),
        (Type::Text, Value::Number(_) | Value::Bool(_))
            if release.is(Fact::READS_NUMBERS_AS_KUBELET_TEXT) =>
        {
            Some(value.to_string().into())
        }
        (Type::Duration, Value::String(written)) => duration(written).map(Value::from),
        (Type::Texts, Value::Array(items)) => items.iter().map(text).collect(),
        (Type::TextMap, Value::Object(entries)) => entries
            .iter()
            .map(|(key, value)| Some((key, text(value)?)))
            .collect(),
        _ => None,
    }
}

/// A duration as Go writes it back, such as `5m0s` or `1h0m30s`. `None` if Go could not parse it.
fn duration(written: &str) -> Option<String> {
    static SYNTAX: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^[+-]?(0|(([0-9]+\.?[0-9]*|\.[0-9]+)([nuµm]?s|m|h))+)$")
            .expect("the pattern is valid")
    });
    if !SYNTAX.is_match(written) {
        return None;
    }
    let parsed = if written == "0" {
        Ok(jiff::SignedDuration::ZERO)
    } else {
        written.parse()
    };
    let whole = parsed
        .ok()
        .filter(|parsed| parsed.subsec_nanos() == 0)
        .map(|parsed| parsed.as_secs());
    Some(match whole {
        Some(seconds @ 0..60) => format!("{seconds}s"),
        Some(seconds @ 60..3600) => format!("{}m{}s", seconds / 60, seconds % 60),
        Some(seconds @ 3600..) => {
            format!("{}h{}m{}s", seconds / 3600, seconds / 60 % 60, seconds % 60)
        }
        _ => written.to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_newer_releases_take_a_number_for_text() {
        let on = |release: &str| {
            decode(
                &json!({"systemReserved": {"cpu": 1}}),
                &release.parse().unwrap(),
            )
            .ok()
        };
        assert_eq!(
            [on("4.19"), on("4.20")],
            [None, Some(json!({"systemReserved": {"cpu": "1"}}))]
        );
    }

    #[test]
    fn durations_are_written_as_go_writes_them() {
        let expected = ["0s", "45s", "1m30s", "4h0m0s", "100ms"].map(|text| Some(text.to_owned()));
        assert_eq!(["0", "45s", "90s", "4h", "100ms"].map(duration), expected);
        assert_eq!(["5", "1d", "5 m"].map(duration), [None, None, None]);
    }
}
