//! Validates a KubeletConfig, and generates its files.
//!
//! The main file is always a whole `kubelet.conf`: the pool's stock one, with the user's settings
//! laid over it. A log level and the system's reservations go into files of their own.
//!
//! Upstream: `openshift/machine-config-operator/pkg/controller/kubelet-config/helpers.go`
//! (`validateUserKubeletConfig`, `generateKubeletIgnFiles`).

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kubestage_openshift::ManifestError;
use kubestage_openshift::ignition::File;
use kubestage_openshift::kubelet::KubeletConfiguration;
use kubestage_openshift::machineconfig::{GeneratorStatus, KubeletConfig};
use serde_json::{Value, json};

use super::kubelet_fields::{self, WrongType, is_zero};
use super::{Generator, Tls};
use crate::Release;
use crate::openshift::mco::stock::{NodeSettings, file, kubelet_conf};
use crate::openshift::node_sizing;
use crate::release::Fact;

/// The fields that the cluster manages, and that a user may not set.
const OWNED_FIELDS: [&str; 5] = [
    "cgroupDriver",
    "clusterDNS",
    "clusterDomain",
    "featureGates",
    "staticPodPath",
];
const SWAP_FIELDS: [&str; 2] = ["failSwapOn", "memorySwap/swapBehavior"];
const LOG_LEVEL_DROP_IN: &str = "/etc/systemd/system/kubelet.service.d/20-logging.conf";

/// Why a KubeletConfig is refused.
#[derive(Debug, thiserror::Error)]
pub(in crate::openshift::mco) enum Error {
    #[error("KubeletConfig's LogLevel is not valid [{lowest},10]: {level}")]
    LogLevel { lowest: i32, level: i32 },
    #[error("KubeletConfig could not be unmarshalled, err: {0}")]
    Unreadable(#[from] ManifestError),
    #[error("KubeletConfig could not be unmarshalled, err: {0}")]
    WrongType(#[from] WrongType),
    #[error("KubeletConfiguration: {field} is not allowed to be set, but contains: {value}")]
    Owned { field: &'static str, value: String },
    /// The misspelling is upstream's.
    #[error("KubeletConfiguration: autoSizingReserved and systemdReserved cannot be set together")]
    TwoSizes,
    #[error(
        "invalid merged configuration: systemReservedCgroup ({reserved}) must match systemCgroups ({system})"
    )]
    TwoCgroups { reserved: String, system: String },
}

impl Generator for KubeletConfig {
    const WORD: &str = "kubelet";
    const NOUNS: (&str, &str) = ("KubeletConfig", "KubeletConfigs");

    type Error = Error;

    fn pool_selector(&self) -> Option<&LabelSelector> {
        self.spec.machine_config_pool_selector.as_ref()
    }

    fn status(&self) -> Option<&GeneratorStatus> {
        self.status.as_ref()
    }

    fn status_mut(&mut self) -> &mut GeneratorStatus {
        self.status.get_or_insert_default()
    }

    fn validate(&self, release: &Release) -> Result<(), Error> {
        let lowest = if release.is(Fact::KUBELET_LOG_LEVELS_START_AT_ZERO) {
            0
        } else {
            1
        };
        if let Some(level) = self
            .spec
            .log_level
            .filter(|level| !(lowest..=10).contains(level))
        {
            return Err(Error::LogLevel { lowest, level });
        }
        let own = own_settings(self, release)?;
        let document = own.to_value();
        let mut owned = OWNED_FIELDS.to_vec();
        if release.is(Fact::OWNS_SWAP_SETTINGS) {
            owned.extend(SWAP_FIELDS);
        }
        for path in owned {
            if let Some(value) = document
                .pointer(&format!("/{path}"))
                .filter(|value| *value != "")
            {
                return Err(Error::Owned {
                    field: path.rsplit('/').next().unwrap_or(path),
                    value: as_go_prints(value),
                });
            }
        }
        if self.spec.auto_sizing_reserved == Some(true) && !own.system_reserved.is_empty() {
            return Err(Error::TwoSizes);
        }
        Ok(())
    }

    fn files(
        &self,
        pool: &str,
        settings: &NodeSettings,
        release: &Release,
    ) -> Result<Vec<File>, Error> {
        let mut own = own_settings(self, release)?;
        let mut files = Vec::new();
        let reserved = node_sizing::take_reserved(&mut own.system_reserved);
        if self.spec.auto_sizing_reserved.is_some() || !reserved.is_empty() {
            files.push(node_sizing::file(
                self.spec.auto_sizing_reserved == Some(true),
                &reserved,
            ));
        }
        if let Some(level) = self.spec.log_level {
            files.push(file(
                LOG_LEVEL_DROP_IN,
                format!("[Service]\nEnvironment=\"KUBELET_LOG_LEVEL={level}\"\n"),
            ));
        }

        let mut whole = kubelet_conf::for_pool(pool, settings, release);
        if let Some(profile) = &self.spec.tls_security_profile {
            Tls::of_profile(profile).apply(&mut whole, release);
        }
        let own = own.to_value();
        lay_over(&mut whole, &own);
        // Upstream looks for this one field in the user's text, so only here does `false` replace a
        // stock value.
        if self
            .spec
            .kubelet_config
            .as_ref()
            .is_some_and(|text| text["protectKernelDefaults"] == false)
        {
            remove(&mut whole, "protectKernelDefaults");
        }
        if release.is(Fact::ENFORCES_SYSTEM_RESERVATION) {
            reconcile_enforcement(&mut whole, &own)?;
        }
        files.push(kubelet_conf::file(whole, release));
        Ok(files)
    }
}

fn own_settings(config: &KubeletConfig, release: &Release) -> Result<KubeletConfiguration, Error> {
    let document = kubelet_fields::decode(
        config.spec.kubelet_config.as_ref().unwrap_or(&Value::Null),
        release,
    )?;
    Ok(KubeletConfiguration::parse(&document)?)
}

/// Upstream merges Go structs, in which a zero cannot be told from a field that is not set. So no
/// zero replaces a value.
fn lay_over(whole: &mut Value, own: &Value) {
    if let Value::Object(fields) = whole
        && let Value::Object(own_fields) = own
    {
        for (name, value) in own_fields {
            lay_over(fields.entry(name).or_insert_with(|| value.clone()), value);
        }
    } else if !is_zero(own) {
        whole.clone_from(own);
    }
}

/// The stock file enforces the system's reservation on its cgroup. This undoes that if CPUs are
/// reserved by number, or if the user lists what to enforce and leaves the system out.
fn reconcile_enforcement(whole: &mut Value, own: &Value) -> Result<(), Error> {
    const CGROUP: &str = "systemReservedCgroup";
    const ENFORCED: &str = "enforceNodeAllocatable";
    let is_system =
        |entry: &Value| entry == "system-reserved" || entry == "system-reserved-compressible";
    let mut enforced = whole[ENFORCED].as_array().cloned().unwrap_or_default();
    if own[CGROUP].is_null() && !enforced.iter().any(is_system) {
        remove(whole, CGROUP);
    }
    if !whole["reservedSystemCPUs"].is_null() {
        remove(whole, CGROUP);
        enforced.retain(|entry| !is_system(entry));
        if !enforced.contains(&json!("pods")) {
            enforced.insert(0, json!("pods"));
        }
        whole[ENFORCED] = enforced.into();
    }
    match (whole[CGROUP].as_str(), whole["systemCgroups"].as_str()) {
        (Some(reserved), Some(system)) if reserved != system => Err(Error::TwoCgroups {
            reserved: reserved.into(),
            system: system.into(),
        }),
        _ => Ok(()),
    }
}

fn remove(object: &mut Value, field: &str) {
    if let Some(fields) = object.as_object_mut() {
        fields.remove(field);
    }
}

fn as_go_prints(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => format!(
            "[{}]",
            items.iter().map(as_go_prints).collect::<Vec<_>>().join(" ")
        ),
        Value::Object(fields) => {
            let entries: Vec<_> = fields
                .iter()
                .map(|(key, value)| format!("{key}:{}", as_go_prints(value)))
                .collect();
            format!("map[{}]", entries.join(" "))
        }
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The text of each file, or the error.
    fn files(release: &str, spec: Value) -> Result<Vec<String>, String> {
        let config: KubeletConfig =
            serde_json::from_value(json!({"metadata": {}, "spec": spec})).unwrap();
        let release = release.parse().unwrap();
        let files = config
            .validate(&release)
            .and_then(|()| config.files("worker", &NodeSettings::default(), &release));
        Ok(files
            .map_err(|error| error.to_string())?
            .iter()
            .map(|file| file.text().unwrap())
            .collect())
    }

    fn whole(release: &str, spec: Value) -> Value {
        serde_saphyr::from_str(files(release, spec).unwrap().last().unwrap()).unwrap()
    }

    #[test]
    fn reservations_move_to_the_sizing_file() {
        let spec = json!({"kubeletConfig": {"systemReserved": {"cpu": "2", "pid": "1"}}});
        assert!(
            files("4.20", spec.clone()).unwrap()[0]
                .contains("SYSTEM_RESERVED_MEMORY=1Gi\nSYSTEM_RESERVED_CPU=2\n")
        );
        assert_eq!(whole("4.20", spec)["systemReserved"], json!({"pid": "1"}));
    }

    #[test]
    fn a_zero_counts_only_where_the_stock_file_is_silent() {
        let own = json!({
            "maxPods": 0,
            "nodeStatusUpdateFrequency": "0s",
            "rotateCertificates": false,
            "cpuCFSQuota": false
        });
        let mut expected = whole("4.20", json!({}));
        expected["cpuCFSQuota"] = false.into();
        assert_eq!(whole("4.20", json!({"kubeletConfig": own})), expected);
    }

    #[test]
    fn a_tls_profile_sets_the_version_and_the_ciphers_that_go_has() {
        let custom = json!({
            "minTLSVersion": "VersionTLS11",
            "ciphers": ["AES128-SHA", "DHE-RSA-AES128-SHA256"]
        });
        let whole = whole(
            "4.20",
            json!({"tlsSecurityProfile": {"type": "Custom", "custom": custom}}),
        );
        assert_eq!(whole["tlsMinVersion"], "VersionTLS11");
        assert_eq!(
            whole["tlsCipherSuites"],
            json!(["TLS_RSA_WITH_AES_128_CBC_SHA"])
        );
    }

    #[test]
    fn reserved_cpus_end_the_enforcement_of_the_system_reservation() {
        assert_eq!(
            whole("4.22", json!({}))["systemReservedCgroup"],
            "/system.slice"
        );
        let pinned = whole(
            "4.22",
            json!({"kubeletConfig": {"reservedSystemCPUs": "0"}}),
        );
        assert_eq!(
            [
                &pinned["systemReservedCgroup"],
                &pinned["enforceNodeAllocatable"]
            ],
            [&json!(null), &json!(["pods"])]
        );
        assert!(
            files(
                "4.22",
                json!({"kubeletConfig": {"systemReservedCgroup": "/a"}})
            )
            .unwrap_err()
            .contains("must match")
        );
    }

    #[test]
    fn what_the_cluster_owns_cannot_be_set() {
        let error = |release, own| {
            files(release, json!({"kubeletConfig": own}))
                .err()
                .unwrap_or_default()
        };
        let dns = error("4.20", json!({"clusterDNS": ["a", "b"]}));
        assert_eq!(
            dns,
            "KubeletConfiguration: clusterDNS is not allowed to be set, but contains: [a b]"
        );
        assert_eq!(error("4.20", json!({"failSwapOn": false})), "");
        assert!(error("4.21", json!({"failSwapOn": false})).contains("failSwapOn is not allowed"));
        assert!(
            error(
                "4.21",
                json!({"memorySwap": {"swapBehavior": "LimitedSwap"}})
            )
            .contains(" swapBehavior is not")
        );
        assert!(
            files("4.21", json!({"logLevel": 0})).is_err()
                && files("4.22", json!({"logLevel": 0})).is_ok()
        );
        let both =
            json!({"autoSizingReserved": true, "kubeletConfig": {"systemReserved": {"cpu": "1"}}});
        assert!(
            files("4.20", both)
                .unwrap_err()
                .ends_with("cannot be set together")
        );
    }
}
