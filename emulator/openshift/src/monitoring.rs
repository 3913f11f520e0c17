//! `monitoring.coreos.com`: the kinds that operators ship for the cluster's Prometheus.
//!
//! Nothing reads these objects, so they have CRDs and no Rust types. Each schema names the fields that most manifests
//! have, requires what the real one requires at the top of `spec`, and keeps everything else.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Map, Value, json};

const GROUP: &str = "monitoring.coreos.com";

struct Kind {
    name: &'static str,
    short_name: &'static str,
    /// The stored one first. The same object is served in each.
    versions: &'static [&'static str],
    fields: &'static [(&'static str, Shape)],
    required: &'static [&'static str],
}

#[derive(Clone, Copy)]
enum Shape {
    Text,
    Object,
    Objects,
}

const KINDS: [Kind; 5] = [
    Kind {
        name: "AlertmanagerConfig",
        short_name: "amcfg",
        versions: &["v1alpha1", "v1beta1"],
        fields: &[("inhibitRules", Shape::Objects), ("receivers", Shape::Objects), ("route", Shape::Object)],
        required: &[],
    },
    Kind {
        name: "PodMonitor",
        short_name: "pmon",
        versions: &["v1"],
        fields: &[
            ("jobLabel", Shape::Text),
            ("namespaceSelector", Shape::Object),
            ("podMetricsEndpoints", Shape::Objects),
            ("selector", Shape::Object),
        ],
        required: &["selector"],
    },
    Kind {
        name: "Probe",
        short_name: "prb",
        versions: &["v1"],
        fields: &[
            ("interval", Shape::Text),
            ("module", Shape::Text),
            ("prober", Shape::Object),
            ("targets", Shape::Object),
        ],
        required: &[],
    },
    Kind {
        name: "PrometheusRule",
        short_name: "promrule",
        versions: &["v1"],
        fields: &[("groups", Shape::Objects)],
        required: &[],
    },
    Kind {
        name: "ServiceMonitor",
        short_name: "smon",
        versions: &["v1"],
        fields: &[
            ("endpoints", Shape::Objects),
            ("jobLabel", Shape::Text),
            ("namespaceSelector", Shape::Object),
            ("selector", Shape::Object),
        ],
        required: &["selector"],
    },
];

pub(crate) fn crds() -> impl Iterator<Item = CustomResourceDefinition> {
    KINDS.iter().map(Kind::crd)
}

impl Kind {
    fn crd(&self) -> CustomResourceDefinition {
        let singular = self.name.to_lowercase();
        let plural = format!("{singular}s");
        let versions = self.versions.iter().enumerate().map(|(index, version)| {
            json!({"name": version, "served": true, "storage": index == 0, "schema": {"openAPIV3Schema": self.schema()}})
        });
        let definition = json!({
            "metadata": {"name": format!("{plural}.{GROUP}")},
            "spec": {
                "group": GROUP,
                "scope": "Namespaced",
                "names": {"kind": self.name, "plural": plural, "singular": singular, "shortNames": [self.short_name]},
                "versions": Value::from_iter(versions),
            },
        });
        serde_json::from_value(definition).expect("this is the shape of a CRD")
    }

    fn schema(&self) -> Value {
        let mut spec = Shape::Object.schema();
        let fields: Map<_, _> = self.fields.iter().map(|(name, shape)| ((*name).to_owned(), shape.schema())).collect();
        spec["properties"] = fields.into();
        if !self.required.is_empty() {
            spec["required"] = self.required.into();
        }
        json!({"type": "object", "required": ["spec"], "properties": {"spec": spec}})
    }
}

impl Shape {
    fn schema(self) -> Value {
        match self {
            Self::Text => json!({"type": "string"}),
            Self::Object => json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}),
            Self::Objects => json!({"type": "array", "items": Self::Object.schema()}),
        }
    }
}
