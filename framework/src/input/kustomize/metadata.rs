//! A kustomization's namespace, name prefix and suffix, labels and annotations.
//!
//! Each reaches more than an object's own metadata. Labels also go into pod templates and
//! selectors, and a namespace into the fields that name one. The paths are listed here by kind.
//!
//! Upstream: `sigs.k8s.io/kustomize/api/internal/konfig/builtinpluginconsts/commonlabels.go`,
//! `commonannotations.go`, `namespace.go`.

use serde_json::{Map, Value};

use super::field_path::{find, pod_template};
use super::spec::{Kustomization, Labels, Texts};
use super::{Build, BuiltObject};

/// The names of these kinds have a meaning, so they take no prefix or suffix.
const FIXED_NAMES: [&str; 3] = ["APIService", "CustomResourceDefinition", "Namespace"];

pub(super) fn apply(spec: &Kustomization, build: &mut Build) {
    let common = Labels {
        pairs: spec.common_labels.clone(),
        include_selectors: true,
        ..Labels::default()
    };
    let builtin = kubestage_apiserver::builtin_kinds();
    for resource in &mut build.resources {
        let kind = resource.kind().to_owned();
        if !spec.namespace.is_empty() {
            // kustomize knows no custom kind's scope. The API server drops a namespace where it has
            // no place.
            let group = resource.manifest.group();
            let is_cluster_scoped = builtin
                .iter()
                .any(|its| its.kind == kind && its.group == group && !its.namespaced);
            set_namespace(resource, &spec.namespace, is_cluster_scoped);
            for field in build
                .configuration
                .namespace
                .iter()
                .filter(|field| field.is_of(&kind))
            {
                set_texts(
                    resource.object(),
                    &field.path,
                    field.create,
                    &spec.namespace,
                );
            }
        }
        let has_affix = !spec.name_prefix.is_empty() || !spec.name_suffix.is_empty();
        if has_affix && !FIXED_NAMES.contains(&kind.as_str()) {
            resource.rename(
                "name",
                format!(
                    "{}{}{}",
                    spec.name_prefix,
                    resource.name().name,
                    spec.name_suffix
                ),
            );
        }
        for labels in spec.labels.iter().chain([&common]) {
            add_labels(resource.object(), &kind, labels);
        }
        for path in metadata_paths(&kind) {
            add_pairs(
                resource.object(),
                &format!("{path}/annotations"),
                true,
                &spec.common_annotations,
            );
        }
    }
}

fn set_namespace(resource: &mut BuiltObject, namespace: &str, is_cluster_scoped: bool) {
    if !is_cluster_scoped {
        resource.rename("namespace", namespace.to_owned());
    }
    match resource.kind() {
        "Namespace" if resource.manifest.group().is_empty() => {
            resource.rename("name", namespace.to_owned())
        }
        "APIService" => set_texts(resource.object(), "spec/service/namespace", true, namespace),
        "CustomResourceDefinition" => {
            set_texts(
                resource.object(),
                "spec/conversion/webhook/clientConfig/service/namespace",
                false,
                namespace,
            );
        }
        // Other subjects follow their ServiceAccount, if that is among the resources.
        "RoleBinding" | "ClusterRoleBinding" => {
            let subjects = find(resource.object(), "subjects", false).into_iter();
            subjects
                .filter(|subject| subject["name"] == "default")
                .for_each(|it| it["namespace"] = namespace.into());
        }
        _ => {}
    }
}

fn set_texts(object: &mut Value, path: &str, create: bool, text: &str) {
    find(object, path, create)
        .into_iter()
        .for_each(|field| *field = text.into());
}

/// An object's own metadata, and that of the templates in it.
fn metadata_paths(kind: &str) -> Vec<String> {
    let job = (kind == "CronJob").then_some("spec/jobTemplate");
    let templates = job
        .into_iter()
        .chain(pod_template(kind))
        .map(|template| format!("{template}/metadata"));
    std::iter::once("metadata".to_owned())
        .chain(templates)
        .collect()
}

/// The label selectors of a kind, each with whether it is made where it is missing.
fn selectors(kind: &str) -> &'static [(&'static str, bool)] {
    match kind {
        "Service" | "ReplicationController" => &[("spec/selector", true)],
        "DaemonSet" | "ReplicaSet" => &[("spec/selector/matchLabels", true)],
        "Deployment" | "StatefulSet" => &[
            ("spec/selector/matchLabels", true),
            (
                "spec/template/spec/topologySpreadConstraints/labelSelector/matchLabels",
                false,
            ),
        ],
        "Job" | "PodDisruptionBudget" => &[("spec/selector/matchLabels", false)],
        "CronJob" => &[("spec/jobTemplate/spec/selector/matchLabels", false)],
        "NetworkPolicy" => &[
            ("spec/podSelector/matchLabels", false),
            ("spec/ingress/from/podSelector/matchLabels", false),
            ("spec/egress/to/podSelector/matchLabels", false),
        ],
        _ => &[],
    }
}

fn add_labels(object: &mut Value, kind: &str, labels: &Labels) {
    let Labels {
        pairs,
        include_selectors,
        include_templates,
        fields,
    } = labels;
    let reaches_templates = *include_selectors || *include_templates;
    for path in metadata_paths(kind)
        .into_iter()
        .filter(|path| reaches_templates || path == "metadata")
    {
        add_pairs(object, &format!("{path}/labels"), true, pairs);
    }
    if reaches_templates && kind == "StatefulSet" {
        let claims = find(object, "spec/volumeClaimTemplates", false);
        claims
            .into_iter()
            .for_each(|claim| add_pairs(claim, "metadata/labels", true, pairs));
    }
    for (path, create) in selectors(kind).iter().filter(|_| *include_selectors) {
        add_pairs(object, path, *create, pairs);
    }
    if *include_selectors && ["Deployment", "StatefulSet"].contains(&kind) {
        for affinity in ["podAffinity", "podAntiAffinity"] {
            let required = "requiredDuringSchedulingIgnoredDuringExecution";
            for term in [
                required,
                "preferredDuringSchedulingIgnoredDuringExecution/podAffinityTerm",
            ] {
                let path = format!(
                    "spec/template/spec/affinity/{affinity}/{term}/labelSelector/matchLabels"
                );
                add_pairs(object, &path, false, pairs);
            }
        }
    }
    for field in fields.iter().filter(|field| field.is_of(kind)) {
        add_pairs(object, &field.path, field.create, pairs);
    }
}

pub(super) fn add_pairs(object: &mut Value, path: &str, create: bool, pairs: &Texts) {
    if pairs.is_empty() {
        return;
    }
    for map in find(object, path, create) {
        if map.is_null() {
            *map = Map::new().into();
        }
        if let Value::Object(map) = map {
            map.extend(
                pairs
                    .iter()
                    .map(|(key, value)| (key.clone(), value.as_str().into())),
            );
        }
    }
}
