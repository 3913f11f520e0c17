//! Validates Ingresses and IngressClasses.
//!
//! An Ingress needs rules or a default backend. Each backend is either a Service with a port or
//! another resource, and a path must suit its `pathType`.
//!
//! Upstream: `k8s.io/kubernetes/pkg/apis/networking/validation/validation.go`.

use serde_json::Value;

use super::{address, domain_prefixed_path, port_or_name, service};
use crate::field::Field;
use crate::json::Json;
use crate::names;

const CLASS_ANNOTATION: &str = "kubernetes.io/ingress.class";

pub(crate) fn ingress(object: &Field, old: Option<&Value>) {
    let spec = object.get("spec");
    if !spec.has("rules") && !spec.has("defaultBackend") {
        spec.get("rules")
            .on_parent()
            .invalid("either `defaultBackend` or `rules` must be specified");
    }
    spec.if_set("defaultBackend", backend);
    spec.each("rules", |rule| {
        address::not_an_ip(&rule.get("host"));
        rule.if_set("host", host);
        if rule.has("http") {
            rule.get("http.paths").require();
        }
        rule.each("http.paths", route);
    });
    spec.each("tls", |tls| {
        tls.each("hosts", host);
        tls.get("secretName").check_optional(names::dns_subdomain);
    });
    let class = spec.get("ingressClassName");
    class.check_if_set(names::dns_subdomain);
    // Only a new Ingress is checked for the class annotation.
    if old.is_some() {
        return;
    }
    let Some(annotated) = object.value.annotation(CLASS_ANNOTATION) else {
        return;
    };
    if !class.is_set() {
        let advice = "is deprecated, please use 'spec.ingressClassName' instead";
        object
            .report
            .warn(format_args!("annotation {CLASS_ANNOTATION:?} {advice}"));
    } else if class.str() != annotated {
        let problem = "must match `ingressClassName` when both are specified";
        object
            .get("annotations")
            .child(CLASS_ANNOTATION)
            .invalid_value(annotated, problem);
    }
}

pub(crate) fn status(object: &Field, _: &Value) {
    object.each("status.loadBalancer.ingress", service::entry_point);
}

fn host(host: &Field) {
    host.check(if host.str().contains('*') {
        names::wildcard_subdomain
    } else {
        names::dns_subdomain
    });
}

fn route(route: &Field) {
    let of_type = route.get("pathType");
    let path = route.get("path");
    if !of_type.is_set() {
        return of_type.required("pathType must be specified");
    }
    of_type.one_of(&["Exact", "ImplementationSpecific", "Prefix"]);
    let is_literal = matches!(of_type.str(), "Exact" | "Prefix");
    let must_be_absolute =
        is_literal || (path.is_set() && of_type.str() == "ImplementationSpecific");
    if must_be_absolute && !path.str().starts_with('/') {
        path.invalid("must be an absolute path");
    }
    if is_literal {
        for part in ["//", "/./", "/../", "%2f", "%2F"]
            .into_iter()
            .filter(|part| path.str().contains(part))
        {
            path.invalid(format_args!("must not contain '{part}'"));
        }
        for end in ["/..", "/."]
            .into_iter()
            .filter(|end| path.str().ends_with(end))
        {
            path.invalid(format_args!("cannot end with '{end}'"));
        }
    }
    backend(&route.get("backend"));
}

fn backend(backend: &Field) {
    match (backend.find("resource"), backend.has("service")) {
        (Some(_), true) => {
            return backend.invalid_value("", "cannot set both resource and service backends");
        }
        (None, false) => {
            return backend.invalid_value("", "resource or service backend is required");
        }
        (Some(resource), false) => return reference(&resource),
        (None, true) => backend
            .get("service.name")
            .check_required(names::dns_1035_label),
    }
    match (
        backend.find("service.port.name"),
        backend.find("service.port.number"),
    ) {
        (Some(_), Some(_)) => backend.invalid_value("", "cannot set both port name & port number"),
        (Some(either), None) | (None, Some(either)) => port_or_name(&either),
        (None, None) => backend.required("port name or number is required"),
    }
}

fn reference(reference: &Field) {
    reference.get("apiGroup").check_if_set(names::dns_subdomain);
    reference.get("kind").check_required(names::path_segment);
    reference.get("name").check_required(names::path_segment);
}

pub(crate) fn class(object: &Field, old: Option<&Value>) {
    if let Some(old) = old {
        object.immutable("spec.controller", old);
    }
    let controller = object.get("spec.controller");
    controller.at_most_bytes(250);
    domain_prefixed_path(&controller);
    let Some(parameters) = object.find("spec.parameters") else {
        return;
    };
    reference(&parameters);
    let namespace = parameters.get("namespace");
    match parameters.text("scope") {
        "Namespace" if namespace.is_set() => namespace.check(names::dns_label),
        "Namespace" => namespace.required("`parameters.scope` is set to 'Namespace'"),
        "Cluster" => {
            parameters.forbid_all(&["namespace"], "`parameters.scope` is set to 'Cluster'")
        }
        _ => parameters
            .get("scope")
            .unsupported(&["Cluster", "Namespace"]),
    }
}
