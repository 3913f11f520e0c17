//! Validates APIServices.
//!
//! The name must be made of the version and the group. An APIService without a `service` is local,
//! and may have no TLS settings.
//!
//! Upstream: `k8s.io/kube-aggregator/pkg/apis/apiregistration/validation/validation.go`.

use serde_json::Value;

use crate::field::Field;
use crate::json::{self, Json};
use crate::names;

pub(crate) fn api_service(object: &Field, _: Option<&Value>) {
    let spec = object.get("spec");
    let group = spec.get("group");
    let version = spec.get("version");
    let name = object.get("metadata.name");
    let expected = format!("{}.{}", version.str(), group.str());
    if !name.is_empty() && names::path_segment(name.str()).is_empty() && name.str() != expected {
        name.invalid(format_args!(
            "must be `spec.version+\".\"+spec.group`: {expected:?}"
        ));
    }
    if version.str() != "v1" {
        group.require_because("only v1 may have an empty group and it better be legacy kube");
    }
    group.check_optional(names::dns_subdomain);
    version.check(names::dns_1035_label);
    for (key, highest) in [("groupPriorityMinimum", 20000), ("versionPriority", 1000)] {
        if !(1..=highest).contains(&spec.value.int(key)) {
            spec.get(key)
                .invalid(format_args!("must be positive and less than {highest}"));
        }
    }
    let bundle = spec.get("caBundle");
    let insecure = spec.get("insecureSkipTLSVerify");
    let Some(service) = spec.find("service") else {
        if bundle.is_set() {
            // Decoding the object has already refused bad base64.
            let size = json::decode_base64(bundle.str()).unwrap_or_default().len();
            bundle.invalid_value(
                format!("{size} bytes"),
                "local APIServices may not have a caBundle",
            );
        }
        if insecure.is_set() {
            insecure.invalid("local APIServices may not have insecureSkipTLSVerify");
        }
        return;
    };
    service.require_all(&["namespace", "name"]);
    if !(1..=65535).contains(&service.value.int("port")) {
        service
            .get("port")
            .invalid("port is not valid: must be between 1 and 65535, inclusive");
    }
    if insecure.is_set() && bundle.is_set() {
        insecure.invalid("may not be true if caBundle is present");
    }
}

pub(crate) fn status(object: &Field, _: &Value) {
    object.each("status.conditions", |condition| {
        condition
            .get("status")
            .one_of(&["True", "False", "Unknown"])
    });
}
