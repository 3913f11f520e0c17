//! Finds fields by a path such as `spec/template/spec/containers/image`, which goes through every
//! list on its way.
//!
//! kustomize calls such a path a field spec. The other modules here list the paths that each of
//! their changes reaches.
//!
//! Upstream: `sigs.k8s.io/kustomize/api/filters/fieldspec/fieldspec.go`.

use serde_json::{Map, Value};

/// The kinds that make pods, each with the path of its pod template.
const TEMPLATES: [(&str, &str); 7] = [
    ("CronJob", "spec/jobTemplate/spec/template"),
    ("DaemonSet", "spec/template"),
    ("Deployment", "spec/template"),
    ("Job", "spec/template"),
    ("ReplicaSet", "spec/template"),
    ("ReplicationController", "spec/template"),
    ("StatefulSet", "spec/template"),
];

pub(super) fn pod_template(kind: &str) -> Option<&'static str> {
    TEMPLATES
        .iter()
        .find(|(its, _)| *its == kind)
        .map(|(_, path)| *path)
}

pub(super) fn pod_spec(kind: &str) -> Option<String> {
    if kind == "Pod" {
        Some("spec".to_owned())
    } else {
        pod_template(kind).map(|template| format!("{template}/spec"))
    }
}

/// Every value at `path`. With `create`, a missing one is added as `null`, with the maps that lead
/// to it.
pub(super) fn find<'a>(value: &'a mut Value, path: &str, create: bool) -> Vec<&'a mut Value> {
    if value.is_null() && create && !path.is_empty() {
        *value = Map::new().into();
    }
    let (key, rest) = path.split_once('/').unwrap_or((path, ""));
    match value {
        Value::Array(items) => items
            .iter_mut()
            .flat_map(|item| find(item, path, create))
            .collect(),
        _ if path.is_empty() => vec![value],
        Value::Object(map) => {
            let inner = if create {
                Some(map.entry(key).or_insert(Value::Null))
            } else {
                map.get_mut(key)
            };
            inner.map_or_else(Vec::new, |inner| find(inner, rest, create))
        }
        _ => Vec::new(),
    }
}
