//! APIServices that point at a Service, and so at another API server.
//!
//! After each write that could matter, the server sets their `Available` condition to say why they
//! do not answer. The reasons are the real ones while the Service or its endpoints are missing.
//!
//! Upstream: `k8s.io/kube-aggregator/pkg/controllers/status/remote/remote_available_controller.go`.
//!
//! Differences: No request is ever passed on, so such an APIService never becomes available and is
//! not listed in discovery.

use std::sync::atomic::Ordering;

use serde_json::{Value, json};

use crate::helpers::set_condition;
use crate::json::Json;
use crate::registry::stored_as;
use crate::state::Server;
use crate::store::Stored;

pub(crate) const API_SERVICES: &str = "apiservices.apiregistration.k8s.io";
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
    let api_service = server.get(API_SERVICES, "", &format!("{version}.{group}"));
    api_service.is_some_and(|api_service| points_at_service(&api_service))
}

fn points_at_service(api_service: &Stored) -> bool {
    !api_service.typed::<Backend>().0.is_null()
}

/// Brings the conditions up to date after a client's write to `collection`.
pub(crate) fn after_write(server: &Server, collection: &str, object: &Stored) {
    if collection == API_SERVICES && points_at_service(object) {
        server.has_remote_apis.store(true, Ordering::Relaxed);
    }
    if !server.has_remote_apis.load(Ordering::Relaxed)
        || ![API_SERVICES, "services", SLICES].contains(&collection)
    {
        return;
    }
    let _turn = server.controllers.lock();
    for api_service in server.all(API_SERVICES, "") {
        let Backend(backend @ Value::Object(_)) = api_service.typed() else {
            continue;
        };
        let (reason, message) = why_unavailable(server, backend);
        let condition =
            json!({"type": "Available", "status": "False", "reason": reason, "message": message});
        server.rewrite(
            stored_as(API_SERVICES),
            "",
            api_service.name(),
            |api_service| {
                set_condition(api_service, condition.clone(), &server.now());
            },
        );
    }
}

/// The reason and the message for the `Available` condition of an APIService that points at
/// `backend`.
fn why_unavailable(server: &Server, backend: &Value) -> (&'static str, String) {
    let name = backend.text("name");
    let namespace = backend.text("namespace");
    let place = format!("service/{name} in {namespace:?}");
    let Some(service) = server
        .get("services", namespace, name)
        .map(|service| service.value())
    else {
        return ("ServiceNotFound", format!("{place} is not present"));
    };
    if service.text("spec.type") == "ClusterIP" {
        let Some(port) = service
            .list("spec.ports")
            .iter()
            .find(|port| port["port"] == backend["port"])
        else {
            return (
                "ServicePortError",
                format!("{place} is not listening on port {}", backend["port"]),
            );
        };
        let port = port.text("name");
        let mut slices = server.all(SLICES, namespace);
        slices.retain(|slice| slice.label("kubernetes.io/service-name") == Some(name));
        let serves = |slice: Value| {
            slice
                .list("endpoints")
                .iter()
                .any(|endpoint| *endpoint.at("conditions.ready") != false)
                && slice
                    .list("ports")
                    .iter()
                    .any(|each| each.text("name") == port && each.has("port"))
        };
        if slices.is_empty() {
            return (
                "EndpointsNotFound",
                format!("cannot find endpointslices for {place}"),
            );
        } else if !slices.iter().map(|slice| slice.value()).any(serves) {
            return (
                "MissingEndpoints",
                format!("endpointslices for {place} have no addresses with port name {port:?}"),
            );
        }
    }
    (
        "FailedDiscoveryCheck",
        "kubestage does not pass requests on to aggregated API servers".to_owned(),
    )
}

/// The status of an APIService that this server answers for itself.
pub(crate) fn local_service_status(server: &Server) -> Value {
    json!({"conditions": [{
        "type": "Available", "status": "True", "reason": "Local",
        "message": "Local APIServices are always available", "lastTransitionTime": server.now(),
    }]})
}
