//! Completes the CRDs of this group where the Rust types say less than upstream's schemas do.
//!
//! Several fields live in a type's `other`, since a new field would break code that builds the type
//! by a literal.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSON, JSONSchemaProps, JSONSchemaPropsOrArray, ValidationRule,
};

const CAPABILITY_SETS: &[&str] = &[
    "None", "v4.11", "v4.12", "v4.13", "v4.14", "v4.15", "v4.16", "v4.17", "v4.18", "vCurrent",
];
const CAPABILITIES: &[&str] = &[
    "Build",
    "CSISnapshot",
    "CloudControllerManager",
    "CloudCredential",
    "Console",
    "DeploymentConfig",
    "ImageRegistry",
    "Ingress",
    "Insights",
    "MachineAPI",
    "NodeTuning",
    "OperatorLifecycleManager",
    "OperatorLifecycleManagerV1",
    "Storage",
    "baremetal",
    "marketplace",
    "openshift-samples",
];

pub(crate) fn cluster_version(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    for top in crate::schema::schemas(&mut crd) {
        let spec = field(top, "spec");
        spec.x_kubernetes_preserve_unknown_fields = None;
        *field(spec, "capabilities") = object([
            ("baselineCapabilitySet", one_of(CAPABILITY_SETS)),
            ("additionalEnabledCapabilities", list(one_of(CAPABILITIES))),
        ]);
        let update = field(spec, "desiredUpdate");
        *field(update, "architecture") = one_of(&["Multi", ""]);
        let names_none = "!has(self.architecture) || self.architecture == ''";
        update.x_kubernetes_validations = Some(vec![
            rule(
                format!("{names_none} || !has(self.image) || self.image == ''"),
                "cannot set both Architecture and Image",
            ),
            rule(
                format!("{names_none} || (has(self.version) && self.version != '')"),
                "Version must be set if Architecture is set",
            ),
        ]);

        let status = field(top, "status");
        let release = field(status, "desired").clone();
        let conditions = field(status, "conditions").clone();
        *field(status, "capabilities") = object([
            ("enabledCapabilities", list(text())),
            ("knownCapabilities", list(text())),
        ]);
        let matching_rule = object([("type", text()), ("promql", object([("promql", text())]))]);
        let risk = object([
            ("name", text()),
            ("message", text()),
            ("url", text()),
            ("matchingRules", list(matching_rule)),
        ]);
        *field(status, "conditionalUpdates") = list(object([
            ("release", release),
            ("risks", list(risk)),
            ("conditions", conditions),
        ]));
    }
    crd
}

pub(crate) fn node(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    for top in crate::schema::schemas(&mut crd) {
        let spec = field(top, "spec");
        spec.x_kubernetes_preserve_unknown_fields = None;
        field(spec, "workerLatencyProfile").enum_ = one_of(&[
            "Default",
            "MediumUpdateAverageReaction",
            "LowUpdateSlowReaction",
        ])
        .enum_;
    }
    crd
}

fn field<'a>(schema: &'a mut JSONSchemaProps, name: &str) -> &'a mut JSONSchemaProps {
    schema
        .properties
        .get_or_insert_default()
        .entry(name.to_owned())
        .or_default()
}

fn of_type(name: &str) -> JSONSchemaProps {
    JSONSchemaProps {
        type_: Some(name.to_owned()),
        ..Default::default()
    }
}

fn text() -> JSONSchemaProps {
    of_type("string")
}

fn one_of(choices: &[&str]) -> JSONSchemaProps {
    JSONSchemaProps {
        enum_: Some(
            choices
                .iter()
                .map(|choice| JSON((*choice).into()))
                .collect(),
        ),
        ..text()
    }
}

fn list(item: JSONSchemaProps) -> JSONSchemaProps {
    JSONSchemaProps {
        items: Some(JSONSchemaPropsOrArray::Schema(Box::new(item))),
        ..of_type("array")
    }
}

fn object<const N: usize>(fields: [(&str, JSONSchemaProps); N]) -> JSONSchemaProps {
    let fields = fields.map(|(name, schema)| (name.to_owned(), schema));
    JSONSchemaProps {
        properties: Some(fields.into()),
        ..of_type("object")
    }
}

fn rule(rule: String, message: &str) -> ValidationRule {
    ValidationRule {
        rule,
        message: Some(message.to_owned()),
        ..Default::default()
    }
}
