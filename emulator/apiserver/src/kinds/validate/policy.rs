//! Roles, their bindings, and certificate signing requests.

use serde_json::Value;

use crate::auth::rbac::GROUP;
use crate::field::Field;
use crate::json::{self, Json};
use crate::kinds::meta;
use crate::names;

pub(crate) fn role(object: &Field, _: Option<&Value>) {
    object.each("rules", |rule| {
        let need = |key, problem| Some(rule.get(key)).filter(Field::is_empty).inspect(|field| field.required(problem));
        need("verbs", "verbs must contain at least one value");
        let Some(urls) = rule.find("nonResourceURLs") else {
            need("apiGroups", "resource rules must supply at least one api group");
            need("resources", "resource rules must supply at least one resource");
            return;
        };
        if object.text("kind") == "Role" {
            urls.invalid("namespaced rules cannot apply to non-resource URLs");
        }
        if ["apiGroups", "resources", "resourceNames"].iter().any(|key| rule.has(key)) {
            urls.invalid("rules cannot apply to both regular resources and non-resource URLs");
        }
    });
    if let Some(aggregation) = object.find("aggregationRule") {
        let selectors = aggregation.get("clusterRoleSelectors");
        if selectors.is_empty() {
            selectors.required("at least one clusterRoleSelector required if aggregationRule is non-nil");
        }
        selectors.items().for_each(|selector| meta::label_selector(&selector));
    }
}

pub(crate) fn binding(object: &Field, old: Option<&Value>) {
    let (namespaced, role) = (object.text("kind") == "RoleBinding", object.get("roleRef"));
    role.get("apiGroup").one_of(&[GROUP]);
    role.get("kind").one_of(if namespaced { &["Role", "ClusterRole"] } else { &["ClusterRole"] });
    role.get("name").check_required(names::path_segment);
    object.each("subjects", |subject| {
        subject.get("name").require();
        match subject.text("kind") {
            "ServiceAccount" => {
                subject.get("name").check_optional(names::dns_subdomain);
                subject.get("apiGroup").one_of(&[""]);
                if !namespaced {
                    subject.get("namespace").require();
                }
            }
            "User" | "Group" => subject.get("apiGroup").one_of(&[GROUP]),
            _ => subject.get("kind").unsupported(&["ServiceAccount", "User", "Group"]),
        }
    });
    if old.is_some_and(|old| old["roleRef"] != *role.value) {
        role.invalid("cannot change roleRef");
    }
}

pub(crate) fn signing_request(object: &Field, _: Option<&Value>) {
    let spec = object.get("spec");
    if !json::decode_base64(spec.text("request"))
        .is_ok_and(|pem| pem.trim_ascii_start().starts_with(b"-----BEGIN CERTIFICATE REQUEST-----"))
    {
        spec.get("request").invalid("PEM block type must be CERTIFICATE REQUEST");
    }
    spec.get("usages").require();
    let signer = spec.get("signerName");
    if signer.require() && signer.str().matches('/').count() != 1 {
        signer.invalid("must be a fully qualified domain and path of the form 'example.com/signer-name'");
    }
    if let Some(seconds) = spec.find("expirationSeconds").filter(|seconds| seconds.int() < 600) {
        seconds.invalid("may not specify a duration less than 600 seconds (10 minutes)");
    }
}

pub(crate) fn signing_status(object: &Field, old: &Value) {
    let conditions = object.get("status.conditions");
    let has = |request: &Value, of_type| !request.condition(of_type).is_null();
    if has(object.value, "Approved") && has(object.value, "Denied") {
        conditions.get("type").invalid_value("Denied", "Approved and Denied conditions are mutually exclusive");
    }
    for lost in
        ["Approved", "Denied", "Failed"].into_iter().filter(|of_type| has(old, of_type) && !has(object.value, of_type))
    {
        conditions.forbidden(format_args!("updates may not remove a condition of type {lost:?}"));
    }
}
