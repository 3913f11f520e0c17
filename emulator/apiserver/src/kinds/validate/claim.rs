//! Validates PersistentVolumeClaims, and the claim specs in pods and StatefulSets.
//!
//! A spec is immutable, with a few exceptions such as growing a bound claim. An update is checked
//! by undoing each allowed change in a copy, and comparing that with the old spec.
//!
//! Upstream: `k8s.io/kubernetes/pkg/apis/core/validation/validation.go`.

use serde_json::Value;

use super::{passes, resources, warn_of_annotation};
use crate::field::{Field, Reason};
use crate::helpers::quantity;
use crate::json::Json;
use crate::kinds::meta;
use crate::names;

const CLASS_ANNOTATION: &str = "volume.beta.kubernetes.io/storage-class";
const SOURCES: [&str; 2] = ["dataSource", "dataSourceRef"];
const SIZE: &str = "resources.requests.storage";
const RESIZE_STATES: [&str; 5] = [
    "ControllerResizeInProgress",
    "ControllerResizeInfeasible",
    "NodeResizeInProgress",
    "NodeResizeInfeasible",
    "NodeResizePending",
];

pub(super) fn access_modes(modes: &Field) {
    let shared = ["ReadOnlyMany", "ReadWriteMany", "ReadWriteOnce"];
    for mode in modes.items() {
        mode.on_parent().one_of(&[
            "ReadOnlyMany",
            "ReadWriteMany",
            "ReadWriteOnce",
            "ReadWriteOncePod",
        ]);
    }
    if modes.value.lists("", "ReadWriteOncePod")
        && modes.value.texts("").any(|mode| shared.contains(&mode))
    {
        modes.forbidden("may not use ReadWriteOncePod with other access modes");
    }
}

pub(super) fn warn_of_class_annotation(object: &Field) {
    warn_of_annotation(
        object,
        CLASS_ANNOTATION,
        r#"deprecated since v1.8; use "storageClassName" attribute instead"#,
    );
}

pub(super) fn spec(spec: &Field) {
    any_spec(spec);
    for source in spec.find_all(&SOURCES) {
        source.get("apiGroup").check_optional(names::dns_subdomain);
    }
}

/// Checks a spec except for the API groups of its data sources, which an update does not check once
/// the claim has one.
fn any_spec(spec: &Field) {
    spec.get("accessModes")
        .require_because("at least 1 access mode is required");
    meta::label_selector(&spec.get("selector"));
    access_modes(&spec.get("accessModes"));
    let resources = spec.get("resources");
    let size = resources.key("storage").with(spec.value.at(SIZE));
    if size.require() {
        resources::positive(&size);
    }
    spec.get("storageClassName")
        .check_optional(names::dns_subdomain);
    spec.get("volumeMode")
        .optional_one_of(&["Block", "Filesystem"]);
    data_sources(spec);
    spec.get("volumeAttributesClassName")
        .check_optional(names::dns_subdomain);
}

pub(super) fn warn_of_spec(spec: &Field) {
    for amounts in spec.find_all(&["resources.requests", "resources.limits"]) {
        resources::warn_of_fractional_bytes(&amounts.key("storage"));
    }
}

fn data_sources(spec: &Field) {
    for source in spec.find_all(&SOURCES) {
        source.require_all(&["name", "kind"]);
        if source.text("apiGroup").is_empty() && source.text("kind") != "PersistentVolumeClaim" {
            let problem = "must be 'PersistentVolumeClaim' when referencing the default apiGroup";
            source.invalid_value(source.text("kind"), problem);
        }
        source.get("namespace").check_optional(names::dns_label);
    }
    let (Some(source), Some(reference)) = (spec.find("dataSource"), spec.find("dataSourceRef"))
    else {
        return;
    };
    // Kubernetes quotes a path here, which comes out as an empty object.
    let refuse = |problem| spec.error_showing(Reason::Invalid, "{}", problem);
    if !reference.text("namespace").is_empty() {
        refuse("may not be specified when dataSourceRef.namespace is specified");
    } else if ["apiGroup", "kind", "name"]
        .iter()
        .any(|key| source.value[key] != reference.value[key])
    {
        refuse("must match dataSourceRef");
    }
}

pub(crate) fn claim(object: &Field, old: Option<&Value>) {
    let had_group = old.is_some_and(|old| old.has("spec.dataSourceRef.apiGroup"));
    if had_group {
        any_spec(&object.get("spec"))
    } else {
        spec(&object.get("spec"))
    }
    warn_of_class_annotation(object);
    warn_of_spec(&object.get("spec"));
    if let Some(old) = old {
        update(object, old);
    }
}

fn update(object: &Field, old: &Value) {
    let spec = object.get("spec");
    let mut former = old["spec"].clone();
    former.set_default("volumeName", spec.value["volumeName"].clone());
    // The new spec with each allowed change undone, which must then equal the old one.
    let mut rest = spec.value.clone();
    class_annotation(object, old);
    if gets_class(object.value, old) {
        rest.unset("storageClassName");
    }
    if object.text("status.phase") == "Bound" {
        if rest.has("resources.requests") {
            rest.copy_from(&former, SIZE);
        }
        rest.copy_from(&former, "volumeAttributesClassName");
    }
    if rest != former {
        let exception = "except resources.requests and volumeAttributesClassName for bound claims";
        spec.forbidden(format_args!(
            "spec is immutable after creation {exception}\n{}",
            spec.changes(&former, &rest)
        ));
    }
    let size = quantity(spec.value.at(SIZE));
    if size < quantity(former.at(SIZE)) && size <= quantity(old.at("status.capacity.storage")) {
        spec.get(SIZE)
            .forbidden("field can not be less than status.capacity");
    }
    spec.get("volumeMode")
        .moved_to("volumeMode")
        .unchanged_from(&former["volumeMode"]);
    let class = spec.get("volumeAttributesClassName");
    if class.is_empty()
        && *class.value != former["volumeAttributesClassName"]
        && old.has("status.currentVolumeAttributesClassName")
    {
        let target = if class.is_set() {
            "empty string"
        } else {
            "nil"
        };
        class.forbidden(format_args!(
            "update to {target} is forbidden when status.currentVolumeAttributesClassName is not nil"
        ));
    }
}

/// Whether this update gives a class to a claim that had none. That is allowed unless the old
/// annotation names another class.
fn gets_class(claim: &Value, old: &Value) -> bool {
    let Some(class) = claim.at("spec.storageClassName").as_str() else {
        return false;
    };
    !old.has("spec.storageClassName")
        && old
            .annotation(CLASS_ANNOTATION)
            .is_none_or(|name| name == class)
}

/// The class annotation may not change, except to be removed as its value moves to the field.
fn class_annotation(object: &Field, old: &Value) {
    let annotated = object.value.annotation(CLASS_ANNOTATION);
    let was_annotated = old.annotation(CLASS_ANNOTATION);
    let moves_to_field =
        gets_class(object.value, old) && was_annotated.is_some() && annotated.is_none();
    if !moves_to_field && annotated.unwrap_or_default() != was_annotated.unwrap_or_default() {
        let annotations = object.get("metadata.annotations");
        annotations
            .child(CLASS_ANNOTATION)
            .invalid_value(annotated.unwrap_or_default(), "field is immutable");
    }
}

pub(crate) fn status(object: &Field, _: &Value) {
    let status = object.get("status");
    for (_, size) in status.get("capacity").entries() {
        resources::size(&size);
    }
    let states = status.get("allocatedResourceStatuses");
    for (name, state) in states.entries() {
        resource_name(&states, name);
        if !RESIZE_STATES.contains(&state.str()) {
            states.with(&name.into()).unsupported(&RESIZE_STATES);
        }
    }
    let allocated = status.get("allocatedResources");
    for (name, size) in allocated.entries() {
        if passes(&allocated, |allocated| resource_name(allocated, name)) {
            resources::size(&size);
        }
    }
}

fn resource_name(map: &Field, name: &str) {
    if passes(map, |map| map.check_text(name, names::qualified_name)) && resources::is_native(name)
    {
        map.with(&name.into()).one_of(&["storage"]);
    }
}
