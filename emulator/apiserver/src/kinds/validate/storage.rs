//! Persistent volumes, their claims and their classes.

use serde_json::Value;

use super::{placement, volume};
use crate::field::Field;
use crate::json::Json;
use crate::kinds::{meta, quantity};
use crate::names;

fn access(spec: &Field) {
    let modes = spec.get("accessModes");
    for mode in modes.value.list("") {
        modes.with(mode).one_of(&["ReadOnlyMany", "ReadWriteMany", "ReadWriteOnce", "ReadWriteOncePod"]);
    }
    if modes.len() > 1 && modes.value.lists("", "ReadWriteOncePod") {
        modes.forbidden("may not use ReadWriteOncePod with other access modes");
    }
    spec.get("storageClassName").check_optional(names::dns_subdomain);
    spec.get("volumeMode").optional_one_of(&["Block", "Filesystem"]);
}

fn positive(size: &Field) {
    if size.is_set() && quantity(size.value) <= kubestage_sim::Quantity::ZERO {
        size.invalid("must be greater than zero");
    }
}

pub(super) fn claim_spec(spec: &Field) {
    if !spec.has("accessModes") {
        spec.get("accessModes").required("at least 1 access mode is required");
    }
    access(spec);
    meta::label_selector(&spec.get("selector"));
    let resources = spec.get("resources");
    let size = resources.key("storage").with(resources.value.at("requests.storage"));
    size.require();
    positive(&size);
}

pub(crate) fn claim(object: &Field, old: Option<&Value>) {
    let spec = object.get("spec");
    claim_spec(&spec);
    let Some(old) = old else { return };
    let mut allowed = old["spec"].clone();
    for key in ["volumeName", "storageClassName"] {
        allowed.set_default(key, spec.value[key].clone());
    }
    if object.text("status.phase") == "Bound" {
        ["resources.requests.storage", "volumeAttributesClassName"]
            .into_iter()
            .for_each(|path| allowed.copy_from(spec.value, path));
    }
    if allowed != *spec.value {
        let exception = "except resources.requests and volumeAttributesClassName for bound claims";
        spec.forbidden(format_args!(
            "spec is immutable after creation {exception}\n{}",
            json_patch::diff(&allowed, spec.value)
        ));
    }
    let size = spec.get("resources.requests.storage");
    if quantity(size.value) < quantity(old.at("spec.resources.requests.storage"))
        && quantity(size.value) <= quantity(old.at("status.capacity.storage"))
    {
        size.forbidden("field can not be less than status.capacity");
    }
    object.immutable("spec.volumeMode", old);
}

pub(crate) fn volume(object: &Field, old: Option<&Value>) {
    const GENERAL: [&str; 4] = ["capacity", "claimRef", "nodeAffinity", "accessModes"];
    fn sources(spec: &Value) -> Vec<(&String, &Value)> {
        spec.entries("").filter(|(key, value)| value.is_object() && !GENERAL.contains(&key.as_str())).collect()
    }
    let spec = object.get("spec");
    spec.get("accessModes").require();
    access(&spec);
    let capacity = spec.get("capacity");
    capacity.require();
    if capacity.len() != 1 || !capacity.has("storage") {
        capacity.unsupported(&["storage"]);
    }
    positive(&capacity.key("storage"));
    spec.get("persistentVolumeReclaimPolicy").one_of(&["Delete", "Recycle", "Retain"]);
    spec.find("nodeAffinity.required").inspect(placement::node_selector);
    match &sources(spec.value)[..] {
        [] => spec.required("must specify a volume type"),
        [(first, _), others @ ..] => {
            volume::source(first, &spec.get(first));
            others.iter().for_each(|(other, _)| spec.get(other).forbidden("may not specify more than 1 volume type"));
        }
    }
    spec.find("csi").inspect(|csi| _ = csi.get("volumeHandle").require());
    if spec.has("local") && !spec.has("nodeAffinity") {
        spec.get("nodeAffinity").required("Local volume requires node affinity");
    }
    if old.is_some_and(|old| sources(&old["spec"]) != sources(spec.value)) {
        spec.get("persistentvolumesource").forbidden("spec.persistentvolumesource is immutable after creation");
    }
}

pub(crate) fn class(object: &Field, old: Option<&Value>) {
    object.get("provisioner").check_required(|name| names::qualified_name(&name.to_lowercase()));
    object.get("reclaimPolicy").one_of(&["Delete", "Retain"]);
    object.get("volumeBindingMode").one_of(&["Immediate", "WaitForFirstConsumer"]);
    let Some(old) = old else { return };
    for key in ["parameters", "provisioner", "reclaimPolicy"].into_iter().filter(|key| object.value[key] != old[key]) {
        object.get(key).forbidden(format_args!("updates to {key} are forbidden."));
    }
    object.immutable("volumeBindingMode", old);
}
