//! A pod's volumes.

use std::collections::BTreeSet;

use super::{container, no_backsteps, relative_path, storage};
use crate::field::Field;
use crate::names;

const DOWNWARD_FIELDS: [&str; 5] =
    ["metadata.annotations", "metadata.labels", "metadata.name", "metadata.namespace", "metadata.uid"];
/// The first sources in the order that Kubernetes looks at them, which decides the one that is called surplus.
const ORDER: [&str; 10] = [
    "emptyDir",
    "hostPath",
    "gitRepo",
    "secret",
    "nfs",
    "persistentVolumeClaim",
    "downwardAPI",
    "configMap",
    "projected",
    "csi",
];

/// Returns the names of the valid volumes, which are the only ones that can be mounted.
pub(super) fn validate(volumes: &Field) -> BTreeSet<String> {
    let mut valid = BTreeSet::new();
    for volume in volumes.items() {
        let errors = volume.report.count();
        let mut sources: Vec<_> = volume.entries().map(|(key, _)| key).filter(|key| *key != "name").collect();
        sources.sort_by_key(|key| ORDER.iter().position(|each| each == key).unwrap_or(ORDER.len()));
        for (index, key) in sources.into_iter().enumerate() {
            if index == 0 {
                source(key, &volume.get(key))
            } else {
                volume.get(key).forbidden("may not specify more than 1 volume type")
            }
        }
        let name = volume.get("name");
        name.check_required(names::dns_label);
        if valid.contains(name.str()) {
            name.duplicate();
        }
        if volume.report.count() == errors {
            valid.insert(name.str().to_owned());
        }
    }
    valid
}

pub(super) fn source(kind: &str, source: &Field) {
    let required: &[&str] = match kind {
        "secret" => &["secretName"],
        "configMap" => &["name"],
        "persistentVolumeClaim" => &["claimName"],
        "hostPath" | "local" => &["path"],
        "nfs" => &["server", "path"],
        "csi" | "flexVolume" => &["driver"],
        "ephemeral" => &["volumeClaimTemplate"],
        "gitRepo" => &["repository"],
        "iscsi" => &["targetPortal", "iqn"],
        _ => &[],
    };
    for key in required {
        source.get(key).require();
    }
    mode(&source.get("defaultMode"));
    match kind {
        "hostPath" | "local" => {
            no_backsteps(&source.get("path"));
            let types =
                ["", "BlockDevice", "CharDevice", "Directory", "DirectoryOrCreate", "File", "FileOrCreate", "Socket"];
            source.get("type").optional_one_of(&types);
        }
        "emptyDir" if source.text("sizeLimit").starts_with('-') => {
            source.get("sizeLimit").forbidden("SizeLimit field must be a valid resource quantity");
        }
        "nfs" if !source.text("path").starts_with('/') => source.get("path").invalid("must be an absolute path"),
        "secret" | "configMap" => source.each("items", key_to_path),
        "downwardAPI" => downward(source),
        "projected" => projected(source),
        "ephemeral" => _ = source.find("volumeClaimTemplate.spec").inspect(storage::claim_spec),
        _ => {}
    }
}

fn mode(mode: &Field) {
    if !(0..=0o777).contains(&mode.int()) {
        mode.invalid("must be a number between 0 and 0777 (octal), both inclusive");
    }
}

fn file_path(path: &Field) {
    path.require();
    relative_path(path);
    if path.str().starts_with("..") && !path.str().starts_with("../") {
        path.invalid("must not start with '..'");
    }
}

fn key_to_path(item: &Field) {
    item.get("key").require();
    file_path(&item.get("path"));
    mode(&item.get("mode"));
}

fn downward(source: &Field) {
    for item in source.get("items").items() {
        let file = source.with(item.value);
        file_path(&file.get("path"));
        match (file.find("fieldRef"), file.find("resourceFieldRef")) {
            (Some(_), Some(_)) => {
                file.invalid_value("resource", "fieldRef and resourceFieldRef can not be specified simultaneously")
            }
            (Some(reference), None) => container::field_reference(&reference, &DOWNWARD_FIELDS),
            (None, Some(reference)) => container::resource_reference(&reference, true),
            (None, None) => file.required("one of fieldRef and resourceFieldRef is required"),
        }
        mode(&file.get("mode"));
    }
}

fn projected(volume: &Field) {
    let mut paths = BTreeSet::new();
    volume.each("sources", |source| {
        for object in ["secret", "configMap"].into_iter().filter_map(|key| source.find(key)) {
            object.get("name").require();
            object.each("items", |item| {
                key_to_path(item);
                if !paths.insert(item.text("path").to_owned()) {
                    volume.invalid_value(object.text("name"), "conflicting duplicate paths");
                }
            });
        }
        source.find("downwardAPI").inspect(downward);
        if let Some(token) = source.find("serviceAccountToken") {
            let seconds = token.get("expirationSeconds");
            if seconds.int() < 600 {
                seconds.invalid("may not specify a duration less than 10 minutes");
            }
            if token.text("path").is_empty() {
                volume.get("path").required("");
            }
        }
        if source.len() > 1 {
            source.forbidden("may not specify more than 1 volume type per source");
        }
    });
}
