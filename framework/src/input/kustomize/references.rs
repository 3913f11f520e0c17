//! Updates the fields that name an object, once that object has a new name or namespace.
//!
//! The tables list the fields of the built-in kinds, and a kustomization's `configurations` add
//! those of custom kinds. A name that no resource has had is left alone.
//!
//! Upstream: `sigs.k8s.io/kustomize/api/filters/nameref/nameref.go`.

use serde_json::Value;

use super::field_path::{find, pod_spec};
use super::{Build, Name};

/// The kind that is named, and the field in a pod's spec.
const IN_PODS: [(&str, &str); 16] = [
    ("ConfigMap", "containers/env/valueFrom/configMapKeyRef/name"),
    ("ConfigMap", "containers/envFrom/configMapRef/name"),
    (
        "ConfigMap",
        "initContainers/env/valueFrom/configMapKeyRef/name",
    ),
    ("ConfigMap", "initContainers/envFrom/configMapRef/name"),
    ("ConfigMap", "volumes/configMap/name"),
    ("ConfigMap", "volumes/projected/sources/configMap/name"),
    (
        "PersistentVolumeClaim",
        "volumes/persistentVolumeClaim/claimName",
    ),
    ("PriorityClass", "priorityClassName"),
    ("Secret", "containers/env/valueFrom/secretKeyRef/name"),
    ("Secret", "containers/envFrom/secretRef/name"),
    ("Secret", "imagePullSecrets/name"),
    ("Secret", "initContainers/env/valueFrom/secretKeyRef/name"),
    ("Secret", "initContainers/envFrom/secretRef/name"),
    ("Secret", "volumes/projected/sources/secret/name"),
    ("Secret", "volumes/secret/secretName"),
    ("ServiceAccount", "serviceAccountName"),
];

/// The kind that is named, the kind that names it, and the field. A map there has `name`, and may
/// have `namespace`.
const ELSEWHERE: [(&str, &str, &str); 25] = [
    ("ClusterRole", "ClusterRoleBinding", "roleRef"),
    ("ClusterRole", "RoleBinding", "roleRef"),
    ("ConfigMap", "ClusterRole", "rules/resourceNames"),
    ("ConfigMap", "Role", "rules/resourceNames"),
    (
        "Deployment",
        "HorizontalPodAutoscaler",
        "spec/scaleTargetRef",
    ),
    ("PersistentVolume", "ClusterRole", "rules/resourceNames"),
    (
        "PersistentVolume",
        "PersistentVolumeClaim",
        "spec/volumeName",
    ),
    ("Role", "RoleBinding", "roleRef"),
    ("Secret", "ClusterRole", "rules/resourceNames"),
    ("Secret", "Ingress", "spec/tls/secretName"),
    ("Secret", "Role", "rules/resourceNames"),
    ("Secret", "ServiceAccount", "imagePullSecrets/name"),
    ("Service", "APIService", "spec/service/name"),
    ("Service", "Ingress", "spec/defaultBackend/service/name"),
    (
        "Service",
        "Ingress",
        "spec/rules/http/paths/backend/service/name",
    ),
    (
        "Service",
        "MutatingWebhookConfiguration",
        "webhooks/clientConfig/service",
    ),
    ("Service", "StatefulSet", "spec/serviceName"),
    (
        "Service",
        "ValidatingWebhookConfiguration",
        "webhooks/clientConfig/service",
    ),
    ("ServiceAccount", "ClusterRoleBinding", "subjects"),
    ("ServiceAccount", "RoleBinding", "subjects"),
    (
        "StatefulSet",
        "HorizontalPodAutoscaler",
        "spec/scaleTargetRef",
    ),
    ("StorageClass", "PersistentVolume", "spec/storageClassName"),
    (
        "StorageClass",
        "PersistentVolumeClaim",
        "spec/storageClassName",
    ),
    (
        "StorageClass",
        "StatefulSet",
        "spec/volumeClaimTemplates/spec/storageClassName",
    ),
    (
        "ValidatingAdmissionPolicy",
        "ValidatingAdmissionPolicyBinding",
        "spec/policyName",
    ),
];

/// A resource that has been renamed.
struct Renamed {
    kind: String,
    now: Name,
    former: Vec<Name>,
}

pub(super) fn update(build: &mut Build) {
    let renamed = build
        .resources
        .iter()
        .filter(|resource| !resource.former.is_empty());
    let renamed = renamed.map(|it| Renamed {
        kind: it.kind().to_owned(),
        now: it.name(),
        former: it.former.clone(),
    });
    let renamed: Vec<Renamed> = renamed.collect();
    for resource in &mut build.resources {
        let kind = resource.kind().to_owned();
        let namespace = resource.name().namespace;
        let mut fields: Vec<(&str, String)> = Vec::new();
        if let Some(spec) = pod_spec(&kind) {
            fields.extend(IN_PODS.map(|(named, path)| (named, format!("{spec}/{path}"))));
        }
        let builtin = ELSEWHERE.iter().filter(|(_, naming, _)| *naming == kind);
        fields.extend(builtin.map(|(named, _, path)| (*named, (*path).to_owned())));
        for reference in &build.configuration.name_reference {
            let own = reference
                .field_specs
                .iter()
                .filter(|field| field.is_of(&kind));
            fields.extend(own.map(|field| (reference.kind.as_str(), field.path.clone())));
        }
        for (named, path) in fields {
            let candidates: Vec<&Renamed> = renamed.iter().filter(|it| it.kind == named).collect();
            for field in find(resource.object(), &path, false) {
                follow(field, &candidates, &namespace);
            }
        }
    }
}

/// Updates one field, which holds a name or a map with one. `namespace` is that of the object which
/// has the field.
fn follow(field: &mut Value, candidates: &[&Renamed], namespace: &str) {
    if let Value::String(name) = field {
        let is_near = |it: &Renamed| {
            namespace.is_empty() || it.now.namespace.is_empty() || it.now.is_in(namespace)
        };
        let found = candidates
            .iter()
            .find(|it| is_near(it) && it.former.iter().any(|former| former.name == *name));
        if let Some(found) = found {
            name.clone_from(&found.now.name);
        }
        return;
    }
    let had_the_name = |candidate: &Renamed| {
        candidate
            .former
            .iter()
            .any(|former| field["name"] == *former.name)
    };
    let is_the_kind = |candidate: &Renamed| {
        field
            .get("kind")
            .is_none_or(|kind| *kind == *candidate.kind)
    };
    let named = candidates
        .iter()
        .filter(|candidate| is_the_kind(candidate) && had_the_name(candidate));
    let wanted = field["namespace"].as_str().unwrap_or_default();
    // Where it names a namespace that some resource has been in, it means one of those.
    let was_there = |candidate: &&&Renamed| {
        candidate
            .former
            .iter()
            .any(|former| former.namespace == wanted)
    };
    let knows_namespace =
        !wanted.is_empty() && candidates.iter().any(|candidate| was_there(&candidate));
    let Some(found) = named
        .clone()
        .find(was_there)
        .or(named.clone().find(|_| !knows_namespace))
    else {
        return;
    };
    field["name"] = found.now.name.as_str().into();
    let has_namespace = ["Service", "ServiceAccount"].contains(&found.kind.as_str());
    if has_namespace && !found.now.namespace.is_empty() {
        field["namespace"] = found.now.namespace.as_str().into();
    }
}
