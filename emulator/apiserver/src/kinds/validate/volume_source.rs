//! Validates the sources of volumes that keep their data outside the cluster, in pods and in
//! PersistentVolumes.
//!
//! The two have nearly the same fields, so one check serves both, and a [`Holder`] says where they
//! differ.
//!
//! Upstream: `k8s.io/kubernetes/pkg/apis/core/validation/validation.go`.

use std::sync::LazyLock;

use regex::Regex;

use super::{driver_name, no_backsteps, relative_path};
use crate::field::Field;
use crate::json::Json;
use crate::names;

pub(super) const LONG_ISCSI_NAME: &str = "Total length of <volume name>:<iscsi.targetPortal> must be under 64 characters \
                                          if iscsi.initiatorName is specified.";

/// What holds a source. A PersistentVolume has no namespace, so its references to Secrets need one.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Holder {
    Pod,
    PersistentVolume,
}

/// Checks the first source that `volume` has, in the order of `kinds`, and refuses the others.
/// Returns its kind.
pub(super) fn only_one<'k>(
    volume: &Field,
    kinds: &[&'k str],
    check: impl Fn(&str, &Field),
) -> Option<&'k str> {
    let mut present = kinds.iter().copied().filter(|kind| volume.has(kind));
    let Some(first) = present.next() else {
        volume.required("must specify a volume type");
        return None;
    };
    let source = volume.get(first);
    check(
        first,
        &if first == "gcePersistentDisk" {
            source.renamed("persistentDisk")
        } else {
            source
        },
    );
    for surplus in present {
        // Kubernetes' errors spell these two fields in their own way.
        let spelt = match surplus {
            "cephfs" => "cephFS",
            "downwardAPI" => "downwarAPI",
            other => other,
        };
        volume
            .get(spelt)
            .forbidden("may not specify more than 1 volume type");
    }
    Some(first)
}

pub(super) fn validate(kind: &str, source: &Field, holder: Holder) {
    source.require_all(required_fields(kind));
    match kind {
        "hostPath" | "local" if !source.text("path").is_empty() => {
            no_backsteps(&source.get("path"));
            let types = [
                "",
                "BlockDevice",
                "CharDevice",
                "Directory",
                "DirectoryOrCreate",
                "File",
                "FileOrCreate",
                "Socket",
            ];
            source.get("type").optional_one_of(&types);
        }
        "gitRepo" => relative_path(&source.get("directory")),
        "gcePersistentDisk" | "awsElasticBlockStore" if source.has("partition") => {
            source.get("partition").between(1, 255);
        }
        "nfs" if !source.text("path").starts_with('/') => {
            source.get("path").invalid("must be an absolute path")
        }
        "iscsi" => iscsi(source, holder),
        "glusterfs" => match source.get("endpointsNamespace") {
            namespace if *namespace.value == "" => {
                namespace
                    .invalid("if the endpointnamespace is set, it must be a valid namespace name");
            }
            namespace => namespace.check_if_set(names::dns_label),
        },
        "flocker" => flocker(source),
        "cinder" => secret_reference(source, holder),
        "storageos" => {
            source.get("volumeName").check_optional(names::dns_label);
            source
                .get("volumeNamespace")
                .check_optional(names::dns_label);
            secret_reference(source, holder);
        }
        "quobyte" => quobyte(source),
        "fc" => fibre_channel(source),
        "flexVolume" => flex_options(&source.get("options")),
        "azureFile" if source.has("secretNamespace") => source.require_all(&["secretNamespace"]),
        "azureDisk" => azure_disk(source),
        "csi" => csi(source, holder),
        _ => {}
    }
}

/// The warning for a kind of source whose driver has left Kubernetes.
pub(super) fn warn_if_deprecated(kind: &str, source: &Field, holder: Holder) {
    let advice = match (kind, holder) {
        ("gitRepo", _) => "deprecated in v1.11, and disabled by default in v1.33+",
        ("photonPersistentDisk", _) => "deprecated in v1.11, non-functional in v1.16+",
        ("scaleIO", _) => "deprecated in v1.16, non-functional in v1.22+",
        ("storageos", _) | ("flocker" | "quobyte", Holder::Pod) => {
            "deprecated in v1.22, non-functional in v1.25+"
        }
        ("glusterfs", _) => "deprecated in v1.25, non-functional in v1.26+",
        ("cephfs" | "rbd", _) => "deprecated in v1.28, non-functional in v1.31+",
        _ => return,
    };
    source
        .renamed(if kind == "storageos" {
            "storageOS"
        } else {
            kind
        })
        .warn(advice);
}

fn required_fields(kind: &str) -> &'static [&'static str] {
    match kind {
        "awsElasticBlockStore" | "cinder" | "portworxVolume" => &["volumeID"],
        "azureDisk" => &["diskName", "diskURI"],
        "azureFile" => &["secretName", "shareName"],
        "cephfs" => &["monitors"],
        "flexVolume" => &["driver"],
        "gcePersistentDisk" => &["pdName"],
        "gitRepo" => &["repository"],
        "glusterfs" => &["endpoints", "path"],
        "hostPath" | "local" => &["path"],
        "iscsi" => &["targetPortal", "iqn"],
        "nfs" => &["server", "path"],
        "photonPersistentDisk" => &["pdID"],
        "quobyte" => &["volume"],
        "rbd" => &["monitors", "image"],
        "scaleIO" => &["gateway", "system", "volumeName"],
        "storageos" => &["volumeName"],
        "vsphereVolume" => &["volumePath"],
        _ => &[],
    }
}

fn secret_reference(source: &Field, holder: Holder) {
    if let Some(reference) = source.find("secretRef") {
        reference.require_all(if holder == Holder::Pod {
            &["name"]
        } else {
            &["name", "namespace"]
        });
    }
}

/// Whether the name of an iSCSI interface, which is made of the volume's name and its portal, would
/// be too long.
pub(super) fn is_long_iscsi_name(volume_name: &str, source: &Field) -> bool {
    source.has("initiatorName") && volume_name.len() + 1 + source.text("targetPortal").len() > 64
}

fn iscsi(source: &Field, holder: Holder) {
    if !source.text("iqn").is_empty() {
        iscsi_name(&source.get("iqn"), holder);
    }
    source.get("lun").between(0, 255);
    if source.value.flag("chapAuthDiscovery") || source.value.flag("chapAuthSession") {
        source.get("secretRef").require();
    }
    if holder == Holder::PersistentVolume {
        secret_reference(source, Holder::Pod);
    }
    if let Some(initiator) = source.find("initiatorName") {
        iscsi_name(&initiator.renamed("initiatorname"), holder);
    }
}

fn iscsi_name(name: &Field, holder: Holder) {
    static FORMAT: LazyLock<Regex> = LazyLock::new(|| {
        let qualified = r"^iqn(.*iqn)?\.[0-9]{4}-[0-9]{2}\.[[:alnum:].-]+:[^,;*&$|[:space:]]+$";
        Regex::new(&format!(
            "{qualified}|^eui.[[:alnum:]]{{16}}$|^naa.[[:alnum:]]{{32}}$"
        ))
        .expect("a valid pattern")
    });
    let has_prefix = ["iqn", "eui", "naa"]
        .iter()
        .any(|prefix| name.str().starts_with(prefix));
    if !has_prefix && holder == Holder::Pod {
        name.invalid("must be valid format starting with iqn, eui, or naa");
    } else if !FORMAT.is_match(name.str()) {
        name.invalid("must be valid format");
    }
}

fn flocker(source: &Field) {
    match (source.has("datasetName"), source.has("datasetUUID")) {
        (false, false) => source.required("one of datasetName and datasetUUID is required"),
        (true, true) => source.invalid_value(
            "resource",
            "datasetName and datasetUUID can not be specified simultaneously",
        ),
        _ => {}
    }
    if source.text("datasetName").contains('/') {
        source.get("datasetName").invalid("must not contain '/'");
    }
}

fn quobyte(source: &Field) {
    let rule = "must be a host:port pair or multiple pairs separated by commas";
    let is_host_and_port = |text: &str| {
        let Some((host, _port)) = text.rsplit_once(':') else {
            return false;
        };
        !host.contains([':', '[', ']']) || (host.starts_with('[') && host.ends_with(']'))
    };
    let registry = source.get("registry");
    if registry.is_empty() {
        registry.required(rule);
    } else if source.text("tenant").len() > 64 {
        source
            .get("tenant")
            .required("must be a UUID and may not exceed a length of 64 characters");
    } else if !registry.str().split(',').all(is_host_and_port) {
        registry.invalid(rule);
    }
}

fn fibre_channel(source: &Field) {
    let targets = source.get("targetWWNs");
    match (targets.is_set(), source.has("wwids")) {
        (false, false) => targets.required("must specify either targetWWNs or wwids, but not both"),
        (true, true) => targets.invalid("targetWWNs and wwids can not be specified simultaneously"),
        _ => {}
    }
    let lun = source.get("lun");
    if targets.is_set() && lun.require_because("lun is required if targetWWNs is specified") {
        lun.between(0, 255);
    }
}

fn flex_options(options: &Field) {
    for (key, option) in options.entries() {
        let domain = format!(".{}", key.split('/').next().unwrap_or(key).to_lowercase());
        if domain.ends_with(".kubernetes.io") || domain.ends_with(".k8s.io") {
            option.invalid_value(key, "kubernetes.io and k8s.io namespaces are reserved");
        }
    }
}

fn azure_disk(source: &Field) {
    source
        .get("cachingMode")
        .optional_one_of(&["None", "ReadOnly", "ReadWrite"]);
    source
        .get("kind")
        .optional_one_of(&["Dedicated", "Managed", "Shared"]);
    let (start, rest) = match source.text("kind") {
        "Managed" => (
            "/subscriptions/",
            "{sub-id}/resourcegroups/{group-name}/providers/microsoft.compute/disks/{disk-id}",
        ),
        _ => (
            "https://",
            "{account-name}.blob.core.windows.net/{container-name}/{disk-name}.vhd",
        ),
    };
    if !source.text("diskURI").starts_with(start) {
        source
            .get("diskURI")
            .unsupported(&[format!("{start}{rest}")]);
    }
}

fn csi(source: &Field, holder: Holder) {
    driver_name(&source.get("driver"));
    if holder == Holder::Pod {
        if let Some(reference) = source.find("nodePublishSecretRef") {
            reference.get("name").require();
            source
                .get("name")
                .with(&reference.value["name"])
                .check_optional(names::dns_subdomain);
        }
        return;
    }
    source.get("volumeHandle").require();
    let checked = [
        "controllerPublishSecretRef",
        "controllerExpandSecretRef",
        "nodePublishSecretRef",
        "nodeExpandSecretRef",
    ];
    for reference in source.find_all(&checked) {
        reference.get("name").check_required(names::dns_subdomain);
        reference.get("namespace").check_required(names::dns_label);
    }
}
