//! The kubelet's settings for a group of nodes.
//!
//! A scenario gives fields of a KubeletConfiguration, and they become a file on each machine. Only
//! their names and types are checked here. A field that the fake kubelet would ignore is refused,
//! so that no test passes by a setting that had no effect.

use std::borrow::Cow;

use kubestage_node_types::kubelet::KubeletConfiguration;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{ExtraFields, Gate, SpecError, require};

/// The fields of a KubeletConfiguration that the fake kubelet acts on.
const MODELLED: [&str; 16] = [
    "allowedUnsafeSysctls",
    "cpuCFSQuota",
    "cpuManagerPolicy",
    "cpuManagerPolicyOptions",
    "evictionHard",
    "featureGates",
    "kubeReserved",
    "maxPods",
    "memoryManagerPolicy",
    "podsPerCore",
    "reservedMemory",
    "reservedSystemCPUs",
    "systemReserved",
    "topologyManagerPolicy",
    "topologyManagerPolicyOptions",
    "topologyManagerScope",
];
/// What a whole configuration file starts with.
const HEADER: [&str; 2] = ["apiVersion", "kind"];

/// Fields of a `kubelet.config.k8s.io/v1beta1` KubeletConfiguration.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct KubeletSettings(Map<String, Value>);

impl KubeletSettings {
    /// Sets one field, such as `maxPods`.
    pub fn set(&mut self, field: impl Into<String>, value: impl Into<Value>) {
        self.0.insert(field.into(), value.into());
    }

    /// Whether every field has its default.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The configuration file.
    pub(crate) fn document(&self) -> Value {
        let mut document = Value::Object(self.0.clone());
        document["apiVersion"] = "kubelet.config.k8s.io/v1beta1".into();
        document["kind"] = "KubeletConfiguration".into();
        document
    }

    /// Checks names and types. Whether the values suit a machine is for its kubelet to say, when it
    /// starts.
    pub(super) fn validate(&self) -> Result<(), SpecError> {
        for field in self.0.keys().map(String::as_str) {
            require(
                MODELLED.contains(&field) || HEADER.contains(&field),
                "kubelet",
                || {
                    format!(
                        "`{field}` is misspelt or not modelled; the kubelet's settings are {}",
                        MODELLED.join(", ")
                    )
                },
            )?;
        }
        let extra = KubeletConfiguration::parse(&self.document())
            .and_then(|config| ExtraFields::of(&config));
        let extra = extra.map_err(|error| SpecError::new("kubelet", error.to_string()))?;
        let gates = Gate::ALL.map(Gate::name);
        for gate in extra.feature_gates.keys() {
            require(gates.contains(&gate.as_str()), "kubelet", || {
                format!(
                    "the feature gate `{gate}` is misspelt or not modelled; the kubelet's are {}",
                    gates.join(", ")
                )
            })?;
        }
        Ok(())
    }
}

impl JsonSchema for KubeletSettings {
    fn schema_name() -> Cow<'static, str> {
        "KubeletSettings".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let fields = MODELLED.into_iter().chain(HEADER);
        let properties: Map<String, Value> = fields
            .map(|field| (field.to_owned(), Value::Bool(true)))
            .collect();
        json_schema!({"type": "object", "properties": properties, "additionalProperties": false})
    }
}
