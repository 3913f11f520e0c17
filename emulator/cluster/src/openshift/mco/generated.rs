//! The files that a KubeletConfig or a ContainerRuntimeConfig stands for.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kubestage_openshift::ignition::File;
use kubestage_openshift::kubelet::KubeletConfiguration;
use kubestage_openshift::machineconfig::{ContainerRuntimeConfig, GeneratorStatus, KubeletConfig};
use kubestage_openshift::names;
use serde_json::{Value, json};

use super::stock::{self, file};
use kubestage_kubernetes::machinery::Object;

/// An object that the controller turns into one MachineConfig for each pool that it selects.
pub(super) trait Generator: Object + Clone {
    /// What its MachineConfigs' names end in.
    const WORD: &str;

    fn pool_selector(&self) -> Option<&LabelSelector>;

    fn status(&self) -> Option<&GeneratorStatus>;

    fn status_mut(&mut self) -> &mut GeneratorStatus;

    fn files(&self) -> Result<Vec<File>, String>;

    fn config_name(pool: &str, suffix: &str) -> String {
        let dash = if suffix.is_empty() { "" } else { "-" };
        format!("99-{pool}-generated-{}{dash}{suffix}", Self::WORD)
    }
}

impl Generator for KubeletConfig {
    const WORD: &str = "kubelet";

    fn pool_selector(&self) -> Option<&LabelSelector> {
        self.spec.machine_config_pool_selector.as_ref()
    }

    fn status(&self) -> Option<&GeneratorStatus> {
        self.status.as_ref()
    }

    fn status_mut(&mut self) -> &mut GeneratorStatus {
        self.status.get_or_insert_default()
    }

    fn files(&self) -> Result<Vec<File>, String> {
        let spec = &self.spec;
        if let Some(level) = spec.log_level.filter(|level| !(1..=10).contains(level)) {
            return Err(format!("KubeletConfig's LogLevel is not valid [1,10]: {level}"));
        }
        let mut own = KubeletConfiguration::parse(spec.kubelet_config.as_ref().unwrap_or(&json!({})))
            .map_err(|error| format!("KubeletConfig could not be unmarshalled, err: {error}"))?;
        // Go's encoder writes zero values for fields that nobody set.
        own.other.retain(|_, value| ![json!(""), json!([]), json!({})].contains(value));
        for field in ["cgroupDriver", "clusterDNS", "clusterDomain", "featureGates", "staticPodPath"] {
            if let Some(value) = own.other.get(field) {
                let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
                return Err(format!("KubeletConfiguration: {field} is not allowed to be set, but contains: {value}"));
            }
        }
        let automatic = spec.auto_sizing_reserved == Some(true);
        if automatic && !own.system_reserved.is_empty() {
            return Err("KubeletConfiguration: autoSizingReserved and systemReserved cannot be set together".into());
        }

        let mut files = Vec::new();
        if spec.auto_sizing_reserved.is_some() || !own.system_reserved.is_empty() {
            files.push(stock::node_sizing(automatic, &mut own.system_reserved));
        }
        if let Some(level) = spec.log_level {
            let text = format!("[Service]\nEnvironment=\"KUBELET_LOG_LEVEL={level}\"\n");
            files.push(file("/etc/systemd/system/kubelet.service.d/20-logging.conf", text));
        }
        if spec.kubelet_config.is_some() {
            let mut whole = stock::kubelet_configuration();
            json_patch::merge(&mut whole, &own.to_value());
            // The same settings must give the same bytes, from a file or from the API.
            whole.sort_all_objects();
            files.push(file(names::KUBELET_CONF, format!("{whole:#}\n")));
        }
        Ok(files)
    }
}

impl Generator for ContainerRuntimeConfig {
    const WORD: &str = "containerruntime";

    fn pool_selector(&self) -> Option<&LabelSelector> {
        self.spec.machine_config_pool_selector.as_ref()
    }

    fn status(&self) -> Option<&GeneratorStatus> {
        self.status.as_ref()
    }

    fn status_mut(&mut self) -> &mut GeneratorStatus {
        self.status.get_or_insert_default()
    }

    fn files(&self) -> Result<Vec<File>, String> {
        let settings = &self.spec.container_runtime_config;
        if !["", "runc", "crun"].contains(&settings.default_runtime.as_str()) {
            return Err(format!("invalid DefaultRuntime {:?}, must be one of crun, runc", settings.default_runtime));
        }
        let keys = [
            ("defaultRuntime", "default_runtime"),
            ("logLevel", "log_level"),
            ("logSizeMax", "log_size_max"),
            ("pidsLimit", "pids_limit"),
        ];
        let settings = json!(settings);
        let drop_in = |(field, key): (&str, &str)| {
            let value: &Value = settings.get(field)?;
            Some(file(
                &format!("/etc/crio/crio.conf.d/01-ctrcfg-{field}"),
                format!("[crio.runtime]\n{key} = {value}\n"),
            ))
        };
        let storage = settings.get("overlaySize").map(|size| format!("[storage.options.overlay]\nsize = {size}\n"));
        let storage = storage.map(|text| file("/etc/containers/storage.conf", text));
        Ok(keys.into_iter().filter_map(drop_in).chain(storage).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn files(spec: Value) -> Result<Vec<File>, String> {
        serde_json::from_value::<KubeletConfig>(json!({"metadata": {}, "spec": spec})).unwrap().files()
    }

    #[test]
    fn settings_are_laid_over_the_stock_file_and_reservations_move_out() {
        let files =
            files(json!({"kubeletConfig": {"maxPods": 9, "systemReserved": {"cpu": "2", "pid": "1"}}})).unwrap();
        assert!(files[0].text().unwrap().contains("SYSTEM_RESERVED_MEMORY=1Gi\nSYSTEM_RESERVED_CPU=2\n"));
        let whole: Value = serde_json::from_slice(&files[1].bytes().unwrap()).unwrap();
        assert_eq!([&whole["maxPods"], &whole["cgroupDriver"]], [&json!(9), &json!("systemd")]);
        assert_eq!(whole["systemReserved"], json!({"pid": "1"}));
    }

    #[test]
    fn what_the_cluster_owns_cannot_be_set() {
        let error = files(json!({"kubeletConfig": {"clusterDomain": "x"}})).unwrap_err();
        assert_eq!(error, "KubeletConfiguration: clusterDomain is not allowed to be set, but contains: x");
        assert!(files(json!({"logLevel": 11})).is_err());
        assert!(files(json!({"autoSizingReserved": true, "kubeletConfig": {"systemReserved": {"cpu": "1"}}})).is_err());
    }
}
