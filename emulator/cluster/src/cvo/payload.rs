//! A release's payload: the manifests of every component, and how each is applied.

use std::collections::BTreeMap;

use kubestage_openshift::config::ComponentOverride;
use serde_json::Value;

use crate::context::Context;
use crate::installer::Mapper;
use crate::machinery::{Api, ErrorExt};
use crate::{BoxError, Release};

/// Marks an object that is created once and then left to its users.
const CREATE_ONLY: &str = "release.openshift.io/create-only";
/// The run level of a file that is not named `0000_<level>_...`.
const DEFAULT_LEVEL: u8 = 50;

/// A component's objects at one run level, in the order to apply them in.
pub(super) struct Part {
    pub level: u8,
    pub component: String,
    pub objects: Vec<Value>,
}

/// In order of run level.
pub(super) fn load(context: &Context, release: &Release) -> Result<Vec<Part>, BoxError> {
    let mut parts: BTreeMap<_, Vec<Value>> = BTreeMap::new();
    for component in context.components() {
        for file in component.manifests(release)? {
            let level = file.name.strip_prefix("0000_").and_then(|rest| rest.split_once('_')?.0.parse().ok());
            let key = (level.unwrap_or(DEFAULT_LEVEL), component.name().to_owned());
            parts.entry(key).or_default().extend(file.objects()?);
        }
    }
    Ok(parts.into_iter().map(|((level, component), objects)| Part { level, component, objects }).collect())
}

/// One part for each component, as an install knows no run levels.
pub(super) fn by_component(parts: &[Part]) -> Vec<Part> {
    let mut merged: BTreeMap<&str, Vec<Value>> = BTreeMap::new();
    for part in parts {
        merged.entry(&part.component).or_default().extend(part.objects.iter().cloned());
    }
    merged.into_iter().map(|(component, objects)| Part { level: 0, component: component.into(), objects }).collect()
}

pub(super) fn is_unmanaged(object: &Value, overrides: &[ComponentOverride]) -> bool {
    let group = object["apiVersion"].as_str().and_then(|it| it.split_once('/')).map_or("", |(group, _)| group);
    let namespace = object["metadata"]["namespace"].as_str().unwrap_or_default();
    overrides.iter().filter(|it| it.unmanaged && object["kind"] == *it.kind).any(|it| {
        (it.group.as_str(), it.name.as_str()) == (group, name(object))
            && (namespace.is_empty() || it.namespace == namespace)
    })
}

pub(super) fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

pub(super) fn title(object: &Value) -> String {
    let kind = object["kind"].as_str().unwrap_or_default().to_lowercase();
    format!("{kind} {}", object["metadata"]["name"])
}

pub(super) async fn apply(api: &Api, mapper: &mut Mapper, object: &Value) -> Result<(), String> {
    if mapper.locate(object).is_err() {
        mapper.refresh(api, object).await;
    }
    let (resource, key) = mapper.locate(object)?;
    let mut object = object.clone();
    // A ClusterOperator's status in a payload is what to wait for, and its operator's to write.
    object.as_object_mut().map(|fields| fields.remove("status"));
    if object["kind"] == "ClusterOperator" || object["metadata"]["annotations"][CREATE_ONLY] == "true" {
        return match api.create_raw(resource, key.namespace(), object.to_string().into()).await {
            Err(error) if !error.is_already_exists() => Err(error.message()),
            _ => Ok(()),
        };
    }
    let path =
        format!("{}/{}?fieldManager={}&force=true", resource.collection(key.namespace()), key.name(), super::NAME);
    let request = http::Request::patch(path).header(http::header::CONTENT_TYPE, "application/apply-patch+yaml");
    let request = request.body(object.to_string().into()).map_err(|error| error.to_string())?;
    api.client().request_text(request).await.map(drop).map_err(|error| error.message())
}
