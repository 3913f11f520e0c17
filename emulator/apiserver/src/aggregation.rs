//! APIServices that point at a Service. Their `Available` condition says why they do not answer.
//!
//! The reasons are the real ones while the Service or its endpoints are missing. No request is ever passed on,
//! so with those in place the condition says that. Follows `pkg/controllers/status/remote` of kube-aggregator.

use std::sync::atomic::Ordering;

use serde_json::{Value, json};

use crate::json::Json;
use crate::kinds::set_condition;
use crate::registry::stored_as;
use crate::server::Server;
use crate::store::Stored;

const API_SERVICES: &str = "apiservices.apiregistration.k8s.io";
const SLICES: &str = "endpointslices.discovery.k8s.io";

/// The Service that an APIService points at, or null.
struct Backend(Value);

impl From<&Value> for Backend {
    fn from(api_service: &Value) -> Self {
        Self(api_service.at("spec.service").clone())
    }
}

/// Whether an APIService claims this group and version for another server.
pub(crate) fn is_remote(server: &Server, group: &str, version: &str) -> bool {
    server.get(API_SERVICES, "", &format!("{version}.{group}")).is_some_and(|it| !it.typed::<Backend>().0.is_null())
}

/// Brings the conditions up to date after a client's write to `collection`.
pub(crate) fn after_write(server: &Server, collection: &str, object: &Stored) {
    if collection == API_SERVICES && !object.typed::<Backend>().0.is_null() {
        server.has_remote_apis.store(true, Ordering::Relaxed);
    }
    if !server.has_remote_apis.load(Ordering::Relaxed) || ![API_SERVICES, "services", SLICES].contains(&collection) {
        return;
    }
    let _turn = server.controllers.lock();
    for api_service in server.all(API_SERVICES, "") {
        let Backend(backend @ Value::Object(_)) = api_service.typed() else { continue };
        let (reason, message) = obstacle(server, backend);
        let condition = json!({"type": "Available", "status": "False", "reason": reason, "message": message});
        server.rewrite(stored_as(API_SERVICES), "", api_service.name(), |api_service| {
            set_condition(api_service, condition.clone(), &server.now());
        });
    }
}

/// The reason and the message of the condition.
fn obstacle(server: &Server, backend: &Value) -> (&'static str, String) {
    let name = backend.text("name");
    let namespace = backend.text("namespace");
    let place = format!("service/{name} in {namespace:?}");
    let Some(service) = server.get("services", namespace, name).map(|service| service.value()) else {
        return ("ServiceNotFound", format!("{place} is not present"));
    };
    if service.text("spec.type") == "ClusterIP" {
        let Some(port) = service.list("spec.ports").iter().find(|port| port["port"] == backend["port"]) else {
            return ("ServicePortError", format!("{place} is not listening on port {}", backend["port"]));
        };
        let port = port.text("name");
        let mut slices = server.all(SLICES, namespace);
        slices.retain(|slice| slice.label("kubernetes.io/service-name") == Some(name));
        let serves = |slice: Value| {
            slice.list("endpoints").iter().any(|endpoint| *endpoint.at("conditions.ready") != false)
                && slice.list("ports").iter().any(|each| each.text("name") == port && each.has("port"))
        };
        if slices.is_empty() {
            return ("EndpointsNotFound", format!("cannot find endpointslices for {place}"));
        } else if !slices.iter().map(|slice| slice.value()).any(serves) {
            return (
                "MissingEndpoints",
                format!("endpointslices for {place} have no addresses with port name {port:?}"),
            );
        }
    }
    ("FailedDiscoveryCheck", "kubestage does not pass requests on to aggregated API servers".to_owned())
}
