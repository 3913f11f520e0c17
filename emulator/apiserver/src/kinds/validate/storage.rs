//! Validates the kinds of `storage.k8s.io`: storage and attribute classes, attachments, CSI nodes,
//! drivers and capacities.
//!
//! Most of their fields may not change after creation.
//!
//! Upstream: `k8s.io/kubernetes/pkg/apis/storage/validation/validation.go`.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{
    driver_name, node, persistent_volume, repeats, resources, strictly_unique, token_lifetime,
};
use crate::field::Field;
use crate::json::Json;
use crate::kinds::meta;
use crate::names;

const MAP_BYTES: usize = 256 << 10;

pub(crate) fn class(object: &Field, old: Option<&Value>) {
    provisioner(&object.get("provisioner"));
    parameters(&object.get("parameters"));
    if !object.text("reclaimPolicy").is_empty() {
        object.get("reclaimPolicy").one_of(&["Delete", "Retain"]);
    }
    object
        .get("volumeBindingMode")
        .one_of(&["Immediate", "WaitForFirstConsumer"]);
    topologies(&object.get("allowedTopologies"));
    let Some(old) = old else { return };
    forbid_updates(object, old, &["parameters", "provisioner", "reclaimPolicy"]);
    object.immutable("volumeBindingMode", old);
}

pub(crate) fn attributes_class(object: &Field, old: Option<&Value>) {
    if let Some(old) = old {
        forbid_updates(object, old, &["driverName", "parameters"]);
    }
    provisioner(&object.get("driverName"));
    parameters(&object.get("parameters"));
    object
        .get("parameters")
        .require_because("must contain at least one key/value pair");
}

fn forbid_updates(object: &Field, old: &Value, keys: &[&str]) {
    for key in keys.iter().filter(|key| object.value[key] != old[key]) {
        object
            .get(key)
            .forbidden(format_args!("updates to {key} are forbidden."));
    }
}

fn provisioner(name: &Field) {
    if name.require() {
        name.check_text(&name.str().to_lowercase(), names::qualified_name);
    }
}

fn parameters(map: &Field) {
    if map.len() > 512 {
        return map.too_long(512);
    }
    if map.value.get("").is_some() {
        map.invalid_value("", "field can not be empty.");
    }
    limit_size(map);
}

fn limit_size(map: &Field) {
    if map
        .entries()
        .map(|(key, text)| key.len() + text.len())
        .sum::<usize>()
        > MAP_BYTES
    {
        map.too_long(MAP_BYTES);
    }
}

fn topologies(terms: &Field) {
    for term in terms.items() {
        let expressions = term.get("matchLabelExpressions");
        strictly_unique(&expressions, "key");
        for expression in expressions.items() {
            expression.get("values").require();
            strictly_unique(&expression.get("values"), "");
            let key = expression.get("key");
            key.check(names::qualified_name);
            node::warn_of_label(&key, key.str());
        }
    }
    fn meaning(term: &Value) -> BTreeMap<&str, BTreeSet<&str>> {
        let expressions = term.list("matchLabelExpressions").iter();
        expressions
            .map(|expression| (expression.text("key"), expression.texts("values").collect()))
            .collect()
    }
    // An empty term counts as a repeat even when it is the only one.
    for term in repeats(terms, meaning).chain(terms.items().filter(Field::is_empty)) {
        term.get("matchLabelExpressions")
            .with(&"".into())
            .duplicate();
    }
}

pub(crate) fn attachment(object: &Field, old: Option<&Value>) {
    let spec = object.get("spec");
    let source = spec.get("source");
    let name = source.get("persistentVolumeName");
    let rule = "must specify exactly one of inlineVolumeSpec and persistentVolumeName";
    spec.get("attacher").require();
    match (source.find("inlineVolumeSpec"), name.is_set()) {
        (None, false) => source.required(rule),
        (Some(_), true) => source.forbidden(rule),
        (Some(inline), false) => persistent_volume::inline(&inline),
        (None, true) => _ = name.require_because("must specify non empty persistentVolumeName"),
    }
    spec.get("nodeName").check(names::dns_subdomain);
    match old {
        Some(old) => object.immutable("spec", old),
        None => {
            driver_name(&spec.get("attacher"));
            name.check_if_set(names::dns_subdomain);
        }
    }
}

pub(crate) fn attachment_status(object: &Field, _: &Value) {
    limit_size(&object.get("status.attachmentMetadata"));
    for message in object.find_all(&["status.attachError.message", "status.detachError.message"]) {
        // Kubernetes' error names a different limit from the one that it applies.
        if message.len() > 1024 {
            message.too_long(MAP_BYTES);
        }
    }
}

pub(crate) fn csi_node(object: &Field, old: Option<&Value>) {
    let drivers = object.get("spec.drivers");
    strictly_unique(&drivers, "name");
    for driver in drivers.items() {
        driver_name(&driver.get("name"));
        let id = driver.get("nodeID");
        if id.require() && id.len() > 256 {
            id.invalid("must be 256 characters or less");
        }
        driver.get("allocatable.count").non_negative();
        let keys = driver.get("topologyKeys");
        for key in keys.items() {
            driver.with(key.value).require();
            driver.check_text(key.str(), names::qualified_name);
        }
        for key in repeats(&keys, |key| key.text("")) {
            driver.with(key.value).duplicate();
        }
        let former = old
            .iter()
            .flat_map(|old| old.list("spec.drivers"))
            .find(|each| each["name"] == driver.value["name"]);
        if let Some(former) = former {
            driver.on_parent().unchanged_from(former);
        }
    }
}

pub(crate) fn csi_driver(object: &Field, old: Option<&Value>) {
    let spec = object.get("spec");
    spec.get("fsGroupPolicy")
        .optional_one_of(&["File", "None", "ReadWriteOnceWithFSType"]);
    let requests = spec.get("tokenRequests");
    strictly_unique(&requests, "audience");
    for request in requests.items() {
        request.if_set("expirationSeconds", token_lifetime);
    }
    spec.each("volumeLifecycleModes", |mode| {
        mode.on_parent().one_of(&["Persistent", "Ephemeral"])
    });
    let Some(old) = old else { return };
    spec.get("attachRequired")
        .renamed("attachedRequired")
        .unchanged_from(old.at("spec.attachRequired"));
    object.immutable("spec.volumeLifecycleModes", old);
}

pub(crate) fn capacity(object: &Field, old: Option<&Value>) {
    let topology = object.get("nodeTopology");
    meta::label_selector(&topology);
    object.get("storageClassName").check(names::dns_subdomain);
    resources::non_negative(&object.get("capacity"));
    if let Some(old) = old {
        object.immutable("nodeTopology", old);
        object.immutable("storageClassName", old);
    }
    topology.each("matchExpressions", |expression| {
        node::warn_of_label_key(&expression.get("key"))
    });
    let labels = topology.get("matchLabels");
    for (key, _) in labels.entries() {
        node::warn_of_label(&labels.child(key), key);
    }
}
