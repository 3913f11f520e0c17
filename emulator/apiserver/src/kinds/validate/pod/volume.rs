//! Validates a pod's volumes, and gives back the valid ones for its containers to mount.
//!
//! The sources that come from the cluster itself, such as ConfigMaps and projections, are checked
//! here. `volume_source` has those that PersistentVolumes share.
//!
//! Upstream: `k8s.io/kubernetes/pkg/apis/core/validation/validation.go`.

use std::collections::{BTreeMap, BTreeSet};

use super::{Holder, env};
use crate::field::Field;
use crate::json::Json;
use crate::kinds::validate::{
    claim, passes, relative_path, template_metadata, token_lifetime, volume_source,
};
use crate::names;

const DOWNWARD_FIELDS: [&str; 5] = [
    "metadata.annotations",
    "metadata.labels",
    "metadata.name",
    "metadata.namespace",
    "metadata.uid",
];

/// The kinds of source in the order in which Kubernetes looks at them. If a volume has several, all
/// but the first are refused.
const SOURCES: [&str; 29] = [
    "emptyDir",
    "hostPath",
    "gitRepo",
    "gcePersistentDisk",
    "awsElasticBlockStore",
    "secret",
    "nfs",
    "iscsi",
    "glusterfs",
    "flocker",
    "persistentVolumeClaim",
    "rbd",
    "cinder",
    "cephfs",
    "quobyte",
    "downwardAPI",
    "fc",
    "flexVolume",
    "configMap",
    "azureFile",
    "vsphereVolume",
    "photonPersistentDisk",
    "portworxVolume",
    "azureDisk",
    "storageos",
    "projected",
    "scaleIO",
    "csi",
    "ephemeral",
];

/// The kind of source of each valid volume, by name. Only these can be mounted.
pub(super) type Volumes = BTreeMap<String, &'static str>;

pub(super) fn validate(list: &Field, holder: Holder) -> Volumes {
    let mut valid = Volumes::new();
    let (pod_name, claims) = match holder {
        Holder::Pod(pod) => (pod.name(), &[][..]),
        Holder::Template(claims) => ("", claims.unwrap_or_default()),
    };
    // A StatefulSet's claims come first, and take the place of volumes with their names.
    let claimed: BTreeSet<&str> = claims.iter().map(Json::name).collect();
    for (index, name) in claimed.iter().enumerate() {
        let item = list.index(index);
        let volume =
            serde_json::json!({"name": name, "persistentVolumeClaim": {"claimName": name}});
        add(&item.with(&volume), pod_name, &mut valid);
    }
    let own = list
        .value
        .list("")
        .iter()
        .filter(|volume| !claimed.contains(volume.text("name")));
    for (index, volume) in (claimed.len()..).zip(own) {
        add(&list.index(index).with(volume), pod_name, &mut valid);
    }
    if !pod_name.is_empty() {
        no_claims_of_own_volumes(list, pod_name);
    }
    valid
}

/// Checks one volume, and adds it to `valid` if it has no error.
fn add(volume: &Field, pod_name: &str, valid: &mut Volumes) {
    let name = volume.get("name");
    let mut kind = None;
    let is_valid = passes(volume, |volume| {
        kind = volume_source::only_one(volume, &SOURCES, source);
        if volume_source::is_long_iscsi_name(name.str(), &volume.get("iscsi")) {
            name.invalid(volume_source::LONG_ISCSI_NAME);
        }
        if kind == Some("ephemeral") && !pod_name.is_empty() && !name.is_empty() {
            let claim = format!("{pod_name}-{}", name.str());
            for why in names::dns_subdomain(&claim) {
                name.invalid(format_args!("PVC name {claim:?}: {why}"));
            }
        }
        name.check_required(names::dns_label);
        if valid.contains_key(name.str()) {
            name.duplicate();
        }
    });
    if is_valid && let Some(kind) = kind {
        valid.insert(name.str().to_owned(), kind);
    }
}

fn no_claims_of_own_volumes(list: &Field, pod_name: &str) {
    let ephemeral = list.items().filter(|volume| volume.has("ephemeral"));
    let created: Vec<_> = ephemeral
        .map(|volume| format!("{pod_name}-{}", volume.text("name")))
        .collect();
    for volume in list.items() {
        let claim = volume.get("persistentVolumeClaim.claimName");
        if created.iter().any(|name| name == claim.str()) {
            claim.invalid("must not reference a PVC that gets created for an ephemeral volume");
        }
    }
}

fn source(kind: &str, source: &Field) {
    mode(&source.get("defaultMode"));
    match kind {
        "emptyDir" if source.text("sizeLimit").starts_with('-') => {
            source
                .get("sizeLimit")
                .forbidden("SizeLimit field must be a valid resource quantity");
        }
        "secret" | "configMap" => {
            source
                .get(if kind == "secret" {
                    "secretName"
                } else {
                    "name"
                })
                .require();
            source.each("items", key_to_path);
        }
        "persistentVolumeClaim" => source.require_all(&["claimName"]),
        "downwardAPI" => downward(source),
        "projected" => projected(source),
        "ephemeral" => {
            let template = source.get("volumeClaimTemplate");
            if template.require() {
                template_metadata(&template.get("metadata"));
                claim::spec(&template.get("spec"));
            }
        }
        _ => volume_source::validate(kind, source, volume_source::Holder::Pod),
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
    for item in source.value.list("items") {
        // These errors name the source, and not the item.
        let file = source.with(item);
        file_path(&file.get("path"));
        match (file.find("fieldRef"), file.find("resourceFieldRef")) {
            (Some(reference), other) => {
                env::field_reference(&reference, &DOWNWARD_FIELDS);
                if other.is_some() {
                    file.invalid_value(
                        "resource",
                        "fieldRef and resourceFieldRef can not be specified simultaneously",
                    );
                }
            }
            (None, Some(reference)) => {
                if reference.get("containerName").require() {
                    env::resource_reference(&reference);
                }
            }
            (None, None) => file.required("one of fieldRef and resourceFieldRef is required"),
        }
        mode(&file.get("mode"));
    }
}

fn projected(volume: &Field) {
    let mut paths = BTreeSet::new();
    volume.each("sources", |source| {
        for kind in ["secret", "configMap", "downwardAPI"] {
            let Some(projection) = source.find(kind) else {
                continue;
            };
            if kind == "downwardAPI" {
                downward(&projection);
            } else {
                projection.get("name").require();
                projection.each("items", key_to_path);
            }
            for path in projection
                .value
                .list("items")
                .iter()
                .map(|item| item.text("path"))
            {
                if !path.is_empty() && !paths.insert(path.to_owned()) {
                    let blamed = if kind == "downwardAPI" {
                        path
                    } else {
                        projection.text("name")
                    };
                    volume.invalid_value(blamed, "conflicting duplicate paths");
                }
            }
        }
        if let Some(token) = source.find("serviceAccountToken") {
            token_lifetime(&token.get("expirationSeconds"));
            file_path(&volume.get("path").with(&token.value["path"]));
        }
        if source.len() > 1 {
            source.forbidden("may not specify more than 1 volume type per source");
        }
    });
}
