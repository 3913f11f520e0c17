//! A release's payload: the manifests of every component, and how each is applied and awaited.

use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use kubestage_openshift::config::ClusterOperator;
use kubestage_openshift::{Conditions, names};
use serde_json::{Value, json};

use crate::context::Context;
use crate::installer::Mapper;
use crate::machinery::{Api, ErrorExt, Key};
use crate::{BoxError, Release};

/// Marks an object that is created once and then left to its users.
const CREATE_ONLY: &str = "release.openshift.io/create-only";

/// The objects of each component, in the order to apply them in.
pub(super) fn load(context: &Context, release: &Release) -> Result<BTreeMap<String, Vec<Value>>, BoxError> {
    let node_settings = json!({
        "apiVersion": "config.openshift.io/v1",
        "kind": "Node",
        "metadata": {"name": names::CLUSTER, "annotations": {CREATE_ONLY: "true"}},
        "spec": {},
    });
    let mut payload = BTreeMap::from([("config".to_owned(), vec![node_settings])]);
    for component in context.components() {
        let objects = payload.entry(component.name().to_owned()).or_default();
        for file in component.manifests(release)? {
            objects.extend(file.objects()?);
        }
    }
    Ok(payload)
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
            Err(error) if !error.is_conflict() => Err(error.message()),
            _ => Ok(()),
        };
    }
    let path =
        format!("{}/{}?fieldManager={}&force=true", resource.collection(key.namespace()), key.name(), super::NAME);
    let request = http::Request::patch(path).header(http::header::CONTENT_TYPE, "application/apply-patch+yaml");
    let request = request.body(object.to_string().into()).map_err(|error| error.to_string())?;
    api.client().request_text(request).await.map(drop).map_err(|error| error.message())
}

/// Waits until an applied object has done what it was applied for. Only workloads and ClusterOperators take time.
pub(super) async fn ready(context: &Context, object: &Value, release: &Release) {
    // Without machines no pod runs, so there is nothing to wait for.
    if context.machines.all().is_empty() {
        return;
    }
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    let key = Key::new(object["metadata"]["namespace"].as_str().unwrap_or("default"), name);
    match object["kind"].as_str() {
        Some("Deployment") => {
            context.informer::<Deployment>().wait_for(&key, |it| deployment_is_up(it.as_deref()?)).await
        }
        Some("DaemonSet") => {
            context.informer::<DaemonSet>().wait_for(&key, |it| daemon_set_is_up(it.as_deref()?)).await
        }
        Some("ClusterOperator") => {
            let operators = context.informer::<ClusterOperator>();
            operators.wait_for(&Key::new("", name), |it| operator_is_up(it.as_deref()?, release)).await;
        }
        _ => {}
    }
}

fn deployment_is_up(deployment: &Deployment) -> Option<()> {
    let (status, wanted) = (deployment.status.as_ref()?, deployment.spec.as_ref()?.replicas.unwrap_or(1));
    let current = status.observed_generation >= deployment.metadata.generation;
    (current && status.available_replicas.unwrap_or(0) >= wanted).then_some(())
}

fn daemon_set_is_up(daemon_set: &DaemonSet) -> Option<()> {
    let status = daemon_set.status.as_ref()?;
    let current = status.observed_generation >= daemon_set.metadata.generation;
    (current && status.number_available.unwrap_or(0) >= status.desired_number_scheduled).then_some(())
}

fn operator_is_up(operator: &ClusterOperator, release: &Release) -> Option<()> {
    let status = operator.status.as_ref()?;
    let healthy = status.conditions.is_true("Available") && !status.conditions.is_true("Degraded");
    (healthy && status.version("operator").is_none_or(|version| version == release.version())).then_some(())
}
