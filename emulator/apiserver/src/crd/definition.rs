//! Validation of a CustomResourceDefinition, apart from its schemas.

use serde_json::Value;

use super::schemas;
use crate::field::Field;
use crate::json::Json;
use crate::kinds::validate::webhooks;
use crate::{jsonpath, names};

const APPROVAL: &str = "api-approved.kubernetes.io";

/// A rule's complaints in one line, as definitions report them.
fn joined(field: &Field, prefix: &str, problems: &[String]) {
    if !field.is_empty() && !problems.is_empty() {
        field.invalid(format_args!("{prefix}{}", problems.join(",")));
    }
}

fn label(field: &Field) {
    joined(field, "", &names::dns_1035_label(field.str()));
}

pub(crate) fn validate(object: &Field, old: Option<&Value>) {
    let spec = object.get("spec");
    let group = spec.get("group");
    if old.is_none() && object.value.name() != format!("{}.{}", spec.text("names.plural"), group.str()) {
        object.get("metadata.name").invalid(r#"must be spec.names.plural+"."+spec.group"#);
    }
    joined(&group, "", &names::dns_subdomain(group.str()));
    if group.require() && !group.str().contains('.') {
        group.invalid("should be a domain with at least one dot");
    }
    let is_protected =
        ["k8s.io", "kubernetes.io"].iter().any(|domain| format!(".{}", group.str()).ends_with(&format!(".{domain}")));
    if is_protected && object.value.annotation(APPROVAL).is_none() {
        object.get("metadata.annotations").key(APPROVAL).required(format_args!(
            "protected groups must have approval annotation {APPROVAL:?}, see \
             https://github.com/kubernetes/enhancements/pull/1111"
        ));
    }
    spec.get("scope").required_one_of(&["Cluster", "Namespaced"]);
    if spec.value.flag("preserveUnknownFields") {
        spec.get("preserveUnknownFields").invalid(
            "cannot set to true, set x-kubernetes-preserve-unknown-fields to true in spec.versions[*].schema instead",
        );
    }
    if old.is_none_or(|old| old["spec"] != *spec.value) {
        self::names(&spec.get("names"));
        versions(&spec);
        conversion(&spec.get("conversion"));
    }
    stored_versions(object, object.value);
    if let Some(old) = old {
        let established = old.condition("Established")["status"] == "True";
        let fixed = ["spec.group", "spec.names.plural", "spec.scope", "spec.names.kind"];
        fixed[..if established { 4 } else { 2 }].iter().for_each(|path| object.immutable(path, old));
    }
}

pub(crate) fn stored_versions(object: &Field, _: &Value) {
    let stored = object.get("status.storedVersions");
    if stored.is_empty() {
        return stored.invalid("must have at least one stored version");
    }
    let versions = object.value.list("spec.versions");
    for name in versions.iter().filter(|version| version.flag("storage")).map(|version| version.text("name")) {
        if !stored.value.lists("", name) {
            stored.invalid(format_args!("must have the storage version {name}"));
        }
    }
    for entry in stored.items().filter(|entry| !versions.iter().any(|version| version["name"] == *entry.value)) {
        let name = entry.str();
        entry.invalid(format_args!(
            "missing from spec.versions; {name} was previously a storage version, and must remain in spec.versions \
             until a storage migration ensures no data remains persisted in {name} and removes {name} from \
             status.storedVersions"
        ));
    }
}

fn names(names: &Field) {
    for key in ["plural", "singular", "kind", "listKind"] {
        let name = names.get(key);
        name.require();
        if key.ends_with("ind") {
            joined(
                &name,
                "may have mixed case, but should otherwise match: ",
                &names::dns_1035_label(&name.str().to_lowercase()),
            );
        } else {
            label(&name);
        }
    }
    names.each("shortNames", label);
    names.each("categories", label);
    if names.has("listKind") && names.text("kind") == names.text("listKind") {
        names.get("listKind").invalid("kind and listKind may not be the same");
    }
}

fn versions(spec: &Field) {
    let list = spec.get("versions");
    let all = list.value.list("");
    if all.iter().enumerate().any(|(index, version)| all[..index].iter().any(|other| other["name"] == version["name"]))
    {
        list.invalid("must contain unique version names");
    }
    if all.iter().filter(|version| version.flag("storage")).count() != 1 {
        list.invalid("must have exactly one version marked as storage version");
    }
    label(&spec.get("version").with(&list.value[0]["name"]));
    for (index, version) in list.items().enumerate() {
        label(&version.get("name"));
        if !version.has("schema.openAPIV3Schema") {
            version.get("schema.openAPIV3Schema").required("");
        }
        if version.has("deprecationWarning") && !version.value.flag("deprecated") {
            version.get("deprecationWarning").invalid("can only be set for deprecated versions");
        }
        // What all versions agree on is reported once, under the field of the spec that once held it.
        let part =
            |key: &'static str, former: &'static str| match all.iter().all(|other| other[key] == version.value[key]) {
                true => Some(spec.get(former).with(&version.value[key])).filter(|_| index == 0),
                false => Some(version.get(key)),
            };
        if let Some(schema) = part("schema", "validation").filter(Field::is_set) {
            schemas::validate(&schema.get("openAPIV3Schema"));
        }
        part("subresources", "subresources").inspect(|subresources| _ = subresources.find("scale").inspect(scale));
        part("additionalPrinterColumns", "additionalPrinterColumns")
            .inspect(|columns| columns.items().for_each(|each| column(&each)));
        part("selectableFields", "selectableFields")
            .inspect(|fields| selectable(fields, version.value.at("schema.openAPIV3Schema")));
    }
}

fn scale(scale: &Field) {
    for (key, under, roots) in [
        ("specReplicasPath", ".spec", &[".spec."][..]),
        ("statusReplicasPath", ".status", &[".status."]),
        ("labelSelectorPath", "either .spec or .status", &[".spec.", ".status."]),
    ] {
        let path = scale.get(key);
        if (key == "labelSelectorPath" && path.is_empty()) || !path.require() {
        } else if !path.str().starts_with('.') {
            path.invalid("must be a simple json path starting with .");
        } else if !roots.iter().any(|root| path.str().starts_with(root)) {
            path.invalid(format_args!("should be a json path under {under}"));
        }
    }
}

fn column(column: &Field) {
    column.get("name").require();
    let (of_type, types) = (column.get("type"), "must be one of boolean,date,integer,number,string");
    if of_type.is_empty() {
        of_type.required(types);
    } else if !["boolean", "date", "integer", "number", "string"].contains(&of_type.str()) {
        of_type.invalid(types);
    }
    let formats = ["", "byte", "date", "date-time", "double", "float", "int32", "int64", "password"];
    if !formats.contains(&column.text("format")) {
        column.get("format").invalid(format_args!("must be one of {}", formats[1..].join(",")));
    }
    let path = column.get("JSONPath").with(&column.value["jsonPath"]);
    if path.require() && !path.str().starts_with('.') {
        path.invalid("must be a simple json path starting with .");
    }
}

fn selectable(fields: &Field, schema: &Value) {
    fields.at_most_items(8);
    for (index, field) in fields.items().enumerate() {
        let path = field.get("jsonPath");
        let names = jsonpath::field_names(path.str()).unwrap_or_default();
        let target = names
            .iter()
            .try_fold(schema, |schema, name| schema["properties"].get(name).or(schema.get("additionalProperties")));
        match target.map(|target| target.text("type")) {
            _ if !path.require() => {}
            None => path.invalid("is an invalid path: does not refer to a valid field"),
            _ if names.first().is_some_and(|name| name == "metadata") => {
                path.invalid("must not point to fields in metadata")
            }
            Some("string" | "boolean" | "integer") if fields.value.list("")[..index].contains(field.value) => {
                path.duplicate();
            }
            Some("string" | "boolean" | "integer") => {}
            Some(_) => path.invalid(
                "must point to a field of type string, boolean or integer. Enum string fields and strings with \
                 formats are allowed.",
            ),
        }
    }
}

fn conversion(conversion: &Field) {
    conversion.get("strategy").required_one_of(&["None", "Webhook"]);
    let config = conversion.get("webhookClientConfig").with(conversion.value.at("webhook.clientConfig"));
    let versions =
        conversion.get("conversionReviewVersions").with(conversion.value.at("webhook.conversionReviewVersions"));
    if conversion.text("strategy") != "Webhook" {
        let surplus = [config, versions].into_iter().filter(Field::is_set);
        return surplus.for_each(|field| field.forbidden("should not be set when strategy is not set to Webhook"));
    }
    if config.is_set() {
        webhooks::client_config(&config)
    } else {
        config.required("required when strategy is set to Webhook")
    }
    if versions.require() {
        webhooks::review_versions(&versions);
    }
}
