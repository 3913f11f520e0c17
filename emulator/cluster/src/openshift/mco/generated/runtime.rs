//! Validates a ContainerRuntimeConfig, and generates its files.
//!
//! Each setting of CRI-O gets a drop-in of its own, and the overlay's size goes into
//! `storage.conf`.
//!
//! Upstream: `openshift/machine-config-operator/pkg/controller/container-runtime-config/helpers.go`
//! (`validateUserContainerRuntimeConfig`, `createCRIODropinFiles`).

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kubestage_openshift::ignition::File;
use kubestage_openshift::machineconfig::{ContainerRuntimeConfig, GeneratorStatus};
use kubestage_sim::{Quantity, QuantityError};
use serde_json::Value;

use super::Generator;
use crate::Release;
use crate::openshift::mco::stock::{self, NodeSettings, crio_drop_in};

const LOG_LEVELS: [&str; 7] = ["error", "fatal", "panic", "warn", "info", "debug", "trace"];
const FEWEST_PIDS: i64 = 20;
/// A log must be able to hold more than one buffer of CRI-O's monitor.
const LOG_BUFFER: i64 = 8192;

/// Why a ContainerRuntimeConfig is refused.
#[derive(Debug, thiserror::Error)]
pub(in crate::openshift::mco) enum Error {
    #[error("invalid PidsLimit {0}")]
    Pids(i64),
    #[error("invalid {0}: {1}")]
    Size(&'static str, QuantityError),
    #[error("invalid LogSizeMax \"{0}\", cannot be less than 8kB")]
    LogSize(Quantity),
    #[error("invalid overlaySize \"{0}\", cannot be less than 0")]
    OverlaySize(Quantity),
    #[error(
        "invalid LogLevel {0:?}, must be one of error, fatal, panic, warn, info, debug, or trace"
    )]
    LogLevel(String),
    #[error("invalid DefaultRuntime {0:?}, must be one of crun, runc")]
    Runtime(String),
}

impl Generator for ContainerRuntimeConfig {
    const WORD: &str = "containerruntime";
    const NOUNS: (&str, &str) = ("ContainerConfig", "ContainerConfig");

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

    fn validate(&self, _: &Release) -> Result<(), Error> {
        let own = &self.spec.container_runtime_config;
        if let Some(limit) = own
            .pids_limit
            .filter(|limit| *limit != 0 && *limit < FEWEST_PIDS)
        {
            return Err(Error::Pids(limit));
        }
        if let Some(size) =
            size(self, "logSizeMax")?.filter(|size| (1..=LOG_BUFFER).contains(&size.value()))
        {
            return Err(Error::LogSize(size));
        }
        if let Some(size) = size(self, "overlaySize")?.filter(|size| size.value() < 0) {
            return Err(Error::OverlaySize(size));
        }
        if !own.log_level.is_empty() && !LOG_LEVELS.contains(&own.log_level.as_str()) {
            return Err(Error::LogLevel(own.log_level.clone()));
        }
        if !["", "runc", "crun"].contains(&own.default_runtime.as_str()) {
            return Err(Error::Runtime(own.default_runtime.clone()));
        }
        Ok(())
    }

    fn files(&self, _: &str, _: &NodeSettings, _: &Release) -> Result<Vec<File>, Error> {
        let own = &self.spec.container_runtime_config;
        let quoted = |text: &String| (!text.is_empty()).then(|| format!("{text:?}"));
        let settings = [
            ("logLevel", "log_level", quoted(&own.log_level)),
            (
                "pidsLimit",
                "pids_limit",
                own.pids_limit.map(|limit| limit.to_string()),
            ),
            (
                "logSizeMax",
                "log_size_max",
                size(self, "logSizeMax")?.map(|size| size.value().to_string()),
            ),
            (
                "defaultRuntime",
                "default_runtime",
                quoted(&own.default_runtime),
            ),
        ];
        let storage = size(self, "overlaySize")?.map(|size| stock::storage_conf(&size.to_string()));
        let drop_ins = settings
            .into_iter()
            .filter_map(|(field, key, value)| Some(crio_drop_in(field, key, &value?)));
        Ok(storage.into_iter().chain(drop_ins).collect())
    }
}

/// The size in `field`. Zero counts as not set, since Go writes it for an unset size.
fn size(config: &ContainerRuntimeConfig, field: &'static str) -> Result<Option<Quantity>, Error> {
    let text = match config.spec.container_runtime_config.other.get(field) {
        None | Some(Value::Null) => return Ok(None),
        Some(Value::String(text)) => text.clone(),
        Some(number) => number.to_string(),
    };
    let size: Quantity = text.parse().map_err(|error| Error::Size(field, error))?;
    Ok(Some(size).filter(|size| !size.is_zero()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_limit_has_its_edge() {
        let error = |settings: Value| {
            let manifest = json!({"metadata": {}, "spec": {"containerRuntimeConfig": settings}});
            let config: ContainerRuntimeConfig = serde_json::from_value(manifest).unwrap();
            config
                .validate(&Release::default())
                .err()
                .map(|error| error.to_string())
                .unwrap_or_default()
        };
        assert_eq!(
            error(json!({"pidsLimit": 20, "logSizeMax": 8193, "overlaySize": "0"})),
            ""
        );
        assert_eq!(error(json!({"pidsLimit": 0, "logSizeMax": "-1"})), "");
        assert_eq!(error(json!({"pidsLimit": -1})), "invalid PidsLimit -1");
        assert_eq!(
            error(json!({"logSizeMax": "8Ki"})),
            r#"invalid LogSizeMax "8Ki", cannot be less than 8kB"#
        );
        assert_eq!(
            error(json!({"overlaySize": "-1G"})),
            r#"invalid overlaySize "-1G", cannot be less than 0"#
        );
        assert!(
            error(json!({"logLevel": "verbose"})).starts_with(r#"invalid LogLevel "verbose", "#)
        );
        assert!(
            error(json!({"defaultRuntime": "kata"}))
                .starts_with(r#"invalid DefaultRuntime "kata", "#)
        );
    }
}
