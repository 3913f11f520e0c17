//! Validation of a CustomResourceDefinition, apart from its schemas.
//!
//! The real server validates a definition in its internal form. There, what all versions agree on
//! is moved up into the spec, and errors name those older fields.
//!
//! Upstream: `k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation/validation.go`.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::Value;

use super::field_path::{self, Notation};
use super::{approval, go_form, schemas};
use crate::field::{Field, Reason};
use crate::json::{self, Json};
use crate::kinds::certificates;
use crate::kinds::validate::webhooks;
use crate::names;
use crate::schema::formats;
use crate::schema::structural::Schema;

const CA_BUNDLE: &str = "spec.conversion.webhook.clientConfig.caBundle";
const MAX_SELECTABLE_FIELDS: usize = 8;
const MAX_DEPRECATION_WARNING: usize = 256;

/// A rule's complaints in one line, as definitions report them.
fn joined(field: &Field, prefix: &str, problems: &[String]) {
    if !field.is_empty() && !problems.is_empty() {
        field.invalid(format_args!("{prefix}{}", problems.join(",")));
    }
}

fn label(field: &Field) {
    joined(field, "", &names::dns_1035_label(field.str()));
}

/// As `label`, but an empty name is refused too.
fn required_label(field: &Field) {
    let problems = names::dns_1035_label(field.str());
    if !problems.is_empty() {
        field.invalid_value(field.str(), problems.join(","));
    }
}

pub(crate) fn validate(object: &Field, old: Option<&Value>) {
    let spec = object.get("spec");
    let group = spec.get("group");
    let name = object.get("metadata.name");
    if old.is_none()
        && !name.is_empty()
        && name.str() != format!("{}.{}", spec.text("names.plural"), group.str())
    {
        name.invalid(r#"must be spec.names.plural+"."+spec.group"#);
    }
    let problems = names::dns_subdomain(group.str());
    joined(&group, "", &problems);
    if group.require() && problems.is_empty() && !group.str().contains('.') {
        group.invalid("should be a domain with at least one dot");
    }
    spec.get("scope")
        .required_one_of(&["Cluster", "Namespaced"]);
    // A spec that has not changed has passed before, and its rules take a while to compile.
    if old.is_none_or(|old| old["spec"] != *spec.value) {
        versions(&spec);
        self::names(&spec.get("names"));
        shared_parts(&spec);
        conversion(
            &spec.get("conversion"),
            spec.value.flag("preserveUnknownFields"),
        );
        keeps_usable_bundle(object, old);
        warn_of_formats(object, old);
    }
    if let Some(old) = old {
        if old.condition("Established")["status"] == "True" {
            object.immutable("spec.scope", old);
            object.immutable("spec.names.kind", old);
        }
        object.immutable("spec.group", old);
        object.immutable("spec.names.plural", old);
    }
    stored_versions(object);
    approval::validate(object, old);
    if spec.value.flag("preserveUnknownFields") {
        spec.get("preserveUnknownFields").invalid(
            "cannot set to true, set x-kubernetes-preserve-unknown-fields to true in spec.versions[*].schema instead",
        );
    }
}

/// An established definition may not break its CA bundle. A new one may have a placeholder, but is
/// not established until that is replaced.
fn keeps_usable_bundle(object: &Field, old: Option<&Value>) {
    let was_usable = old.is_some_and(|old| {
        old.condition("Established")["status"] == "True" && bundle_problem(old).is_none()
    });
    if was_usable && let Some(problem) = bundle_problem(object.value) {
        let bundle = object.get("spec.conversion.webhookClientConfig.caBundle");
        bundle.invalid_value(
            object.text(CA_BUNDLE),
            format_args!("unable to load root certificates: {problem}"),
        );
    }
}
/// Warns of each string format that the server will ignore, unless the definition had it before.
fn warn_of_formats(object: &Field, old: Option<&Value>) {
    let unknown = |definition: &Value| {
        let mut found = Vec::new();
        for version in definition.list("spec.versions") {
            schemas::visit_all(version.at("schema.openAPIV3Schema"), &mut |schema| {
                let format = schema.text("format");
                if schema["type"] == "string" && !format.is_empty() && !formats::is_known(format) {
                    found.push(format.to_owned());
                }
            });
        }
        found
    };
    let before = old.map(unknown).unwrap_or_default();
    let new = unknown(object.value)
        .into_iter()
        .filter(|format| !before.contains(format));
    object
        .report
        .warnings
        .borrow_mut()
        .extend(new.map(|format| format!("unrecognized format {format:?}")));
}

/// A write to the status may set any `storedVersions`. The next write to the definition then fails.
pub(crate) fn validate_status(object: &Field, _: &Value) {
    well_formed_names(&object.get("status.acceptedNames"));
}

fn stored_versions(object: &Field) {
    let stored = object.get("status.storedVersions");
    if stored.is_empty() {
        return stored.invalid("must have at least one stored version");
    }
    let versions = object.value.list("spec.versions");
    for name in versions
        .iter()
        .filter(|version| version.flag("storage"))
        .map(|version| version.text("name"))
    {
        if !stored.value.lists("", name) {
            stored.invalid(format_args!("must have the storage version {name}"));
        }
    }
    for entry in stored.items().filter(|entry| {
        !versions
            .iter()
            .any(|version| version["name"] == *entry.value)
    }) {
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
        names.get(key).require();
    }
    well_formed_names(names);
}

fn well_formed_names(names: &Field) {
    label(&names.get("plural"));
    label(&names.get("singular"));
    for kind in [names.get("kind"), names.get("listKind")] {
        let problems = names::dns_1035_label(&kind.str().to_lowercase());
        joined(
            &kind,
            "may have mixed case, but should otherwise match: ",
            &problems,
        );
    }
    names.each("shortNames", required_label);
    if names.has("listKind") && names.text("kind") == names.text("listKind") {
        names
            .get("listKind")
            .invalid("kind and listKind may not be the same");
    }
    names.each("categories", required_label);
}

/// Whether all versions have the same value for `key`.
fn is_shared(versions: &[Value], key: &str) -> bool {
    versions
        .iter()
        .all(|version| version[key] == versions[0][key])
}

fn versions(spec: &Field) {
    let list = spec.get("versions");
    let all = list.value.list("");
    for version in list
        .items()
        .filter(|version| !version.has("schema.openAPIV3Schema"))
    {
        version.get("schema.openAPIV3Schema").required("");
    }
    if spec.value.flag("preserveUnknownFields") && all.iter().any(has_defaults) {
        spec.get("preserveUnknownFields")
            .invalid("must be false in order to use defaults in the schema");
    }
    for version in list.items() {
        required_label(&version.get("name"));
        deprecation_warning(&version);
        let own = |key| version.find(key).filter(|_| !is_shared(all, key));
        if let Some(schema) = own("schema") {
            validate_schema(&schema, version.has("subresources.status"));
        }
        if let Some(subresources) = own("subresources") {
            scale(&subresources);
        }
        if let Some(columns) = own("additionalPrinterColumns") {
            for each in columns.items() {
                column(&each);
            }
        }
        if let Some(fields) = own("selectableFields") {
            selectable(&fields, version.value);
        }
    }
    let refuse =
        |detail| list.error_showing(Reason::Invalid, &go_form::versions(all, is_shared), detail);
    if all
        .iter()
        .map(|version| version.text("name"))
        .collect::<BTreeSet<_>>()
        .len()
        < all.len()
    {
        refuse("must contain unique version names");
    }
    if all.iter().filter(|version| version.flag("storage")).count() != 1 {
        refuse("must have exactly one version marked as storage version");
    }
    label(&spec.get("version").with(&list.value[0]["name"]));
}

/// Validates the parts that all versions agree on, under the names that the internal form has for
/// them in the spec.
fn shared_parts(spec: &Field) {
    let all = spec.value.list("versions");
    let Some(first) = all.first() else { return };
    let shared = |key, name| {
        Some(spec.get(name).with(&first[key])).filter(|part| part.is_set() && is_shared(all, key))
    };
    let has_status = all.iter().any(|version| version.has("subresources.status"));
    if let Some(schema) = shared("schema", "validation") {
        validate_schema(&schema, has_status);
    }
    if let Some(subresources) = shared("subresources", "subresources") {
        scale(&subresources);
    }
    if let Some(columns) = shared("additionalPrinterColumns", "additionalPrinterColumns") {
        for each in columns.items() {
            column(&each);
        }
    }
    if let Some(fields) = shared("selectableFields", "selectableFields") {
        selectable(&fields, first);
    }
}

fn validate_schema(holder: &Field, has_status: bool) {
    if let Some(root) = holder.find("openAPIV3Schema") {
        schemas::validate(&root, has_status);
    }
}

fn has_defaults(version: &Value) -> bool {
    schemas::any_node(version.at("schema.openAPIV3Schema"), |node| {
        node.has("default")
    })
}

fn deprecation_warning(version: &Field) {
    let Some(warning) = version.find("deprecationWarning") else {
        return;
    };
    if !version.value.flag("deprecated") {
        return warning.invalid("can only be set for deprecated versions");
    }
    if warning.len() > MAX_DEPRECATION_WARNING {
        warning.invalid(format_args!(
            "must be <= {MAX_DEPRECATION_WARNING} characters long"
        ));
    } else if warning.is_empty() {
        warning.invalid("must not be an empty string");
    }
    if let Some(at) = warning
        .str()
        .find(|each: char| each.is_control() || (each.is_whitespace() && each != ' '))
    {
        let rule = "must only contain printable UTF-8 characters";
        warning.invalid(format_args!(
            "{rule}; non-printable character found at index {at}"
        ));
    }
}

fn scale(subresources: &Field) {
    let Some(scale) = subresources.find("scale") else {
        return;
    };
    for (key, under, roots) in [
        ("specReplicasPath", ".spec", &[".spec."][..]),
        ("statusReplicasPath", ".status", &[".status."]),
        (
            "labelSelectorPath",
            "either .spec or .status",
            &[".spec.", ".status."],
        ),
    ] {
        let path = scale.get(key);
        if path.is_empty() {
            if key != "labelSelectorPath" {
                path.required("");
            }
        } else if !path.str().starts_with('.') {
            path.invalid("must be a simple json path starting with .");
        } else if !roots.iter().any(|root| path.str().starts_with(root)) {
            path.invalid(format_args!("should be a json path under {under}"));
        }
    }
}

fn column(column: &Field) {
    column.get("name").require();
    let of_type = column.get("type");
    let types = "must be one of boolean,date,integer,number,string";
    if of_type.is_empty() {
        of_type.required(types);
    } else if !["boolean", "date", "integer", "number", "string"].contains(&of_type.str()) {
        of_type.invalid(types);
    }
    let formats = [
        "",
        "byte",
        "date",
        "date-time",
        "double",
        "float",
        "int32",
        "int64",
        "password",
    ];
    if !formats.contains(&column.text("format")) {
        column
            .get("format")
            .invalid(format_args!("must be one of {}", formats[1..].join(",")));
    }
    let path = column.get("JSONPath").with(&column.value["jsonPath"]);
    if path.require() && !path.str().starts_with('.') {
        path.invalid("must be a simple json path starting with .");
    }
}

fn selectable(fields: &Field, version: &Value) {
    // A schema that cannot be read has errors of its own, and no path leads into it.
    let schema = Schema::deserialize(version.at("schema.openAPIV3Schema")).unwrap_or_default();
    let mut seen = BTreeSet::new();
    for field in fields.items() {
        let path = field.get("jsonPath");
        if !path.require() {
            continue;
        }
        let (name, target) = match field_path::follow(path.str(), &schema, Notation::DotsOnly) {
            Ok(found) => found,
            Err(error) => {
                path.invalid(format_args!("is an invalid path: {error}"));
                continue;
            }
        };
        if name.split(['.', '[']).next() == Some("metadata") {
            path.invalid("must not point to fields in metadata");
        }
        if !["string", "boolean", "integer"].contains(&target.r#type.as_str()) {
            path.invalid(
                "must point to a field of type string, boolean or integer. Enum string fields and strings with \
                 formats are allowed.",
            );
        }
        if !seen.insert(name) {
            path.duplicate();
        }
    }
    if seen.len() > MAX_SELECTABLE_FIELDS {
        let detail = format_args!("must have at most {MAX_SELECTABLE_FIELDS} items");
        fields.error(Reason::TooMany, Some(&seen.len().into()), detail);
    }
}

fn conversion(conversion: &Field, preserves_unknown_fields: bool) {
    let strategy = conversion.get("strategy");
    if preserves_unknown_fields && strategy.str() != "None" {
        strategy.invalid("must be None if spec.preserveUnknownFields is true");
    }
    strategy.required_one_of(&["None", "Webhook"]);
    let config = conversion
        .get("webhookClientConfig")
        .with(conversion.value.at("webhook.clientConfig"));
    let versions = conversion
        .get("conversionReviewVersions")
        .with(conversion.value.at("webhook.conversionReviewVersions"));
    if conversion.text("strategy") != "Webhook" {
        let surplus = [config, versions].into_iter().filter(Field::is_set);
        for field in surplus {
            field.forbidden("should not be set when strategy is not set to Webhook");
        }
        return;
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

/// What is wrong with the certificates by which the conversion webhook is trusted, if there are
/// any.
pub(super) fn bundle_problem(definition: &Value) -> Option<&'static str> {
    let bundle = json::decode_base64(definition.text(CA_BUNDLE))
        .ok()
        .filter(|bundle| !bundle.is_empty())?;
    match certificates::count_readable(&bundle) {
        None => Some("unable to parse bytes as PEM block"),
        Some(0) => Some("failed to parse certificate: x509: malformed certificate"),
        Some(_) => None,
    }
}
