//! Validates CertificateSigningRequests.
//!
//! The spec is checked only on creation. After that, the subresource `approval` adds the verdict
//! and `status` adds the certificate, and neither can be taken back.
//!
//! Upstream: `k8s.io/kubernetes/pkg/apis/certificates/validation/validation.go`.

use serde_json::Value;

use super::{CONDITION_STATUSES, strictly_unique};
use crate::field::Field;
use crate::json::{self, Json};
use crate::kinds::certificates;
use crate::names;

const USAGES: [&str; 23] = [
    "any",
    "cert sign",
    "client auth",
    "code signing",
    "content commitment",
    "crl sign",
    "data encipherment",
    "decipher only",
    "digital signature",
    "email protection",
    "encipher only",
    "ipsec end system",
    "ipsec tunnel",
    "ipsec user",
    "key agreement",
    "key encipherment",
    "microsoft sgc",
    "netscape sgc",
    "ocsp signing",
    "s/mime",
    "server auth",
    "signing",
    "timestamping",
];
/// The conditions that can only be true, and can never be taken back.
const FINAL: [&str; 3] = ["Approved", "Denied", "Failed"];

/// The bytes of a base64 field. Decoding the object has already refused bad base64, so only an
/// unset field is empty.
fn bytes(field: &Field) -> Vec<u8> {
    json::decode_base64(field.str()).unwrap_or_default()
}

/// An update cannot change the spec, so only a new request needs checking.
pub(crate) fn request(object: &Field, old: Option<&Value>) {
    if old.is_some() {
        return;
    }
    let spec = object.get("spec");
    if let Err(problem) = certificates::check_request(&bytes(&spec.get("request"))) {
        spec.get("request").invalid(problem);
    }
    let usages = spec.get("usages");
    usages.require();
    for usage in usages.items() {
        usage.one_of(&USAGES);
    }
    strictly_unique(&usages, "");
    signer(&spec.get("signerName"));
    if let Some(seconds) = spec.find("expirationSeconds") {
        seconds.at_least(
            600,
            "may not specify a duration less than 600 seconds (10 minutes)",
        );
    }
}

fn signer(name: &Field) {
    let (domain, path) =
        match name.str().split('/').collect::<Vec<_>>()[..] {
            [""] => return name.required(""),
            ["kubernetes.io", "legacy-unknown"] => {
                return name.invalid("the legacy signerName is not allowed via this API version");
            }
            [domain, path] => (domain, path),
            _ => return name.invalid(
                "must be a fully qualified domain and path of the form 'example.com/signer-name'",
            ),
        };
    if domain.len() > 253 {
        name.too_long(253);
    }
    for (part, rule) in [
        (domain, names::dns_label as names::Rule),
        (path, names::dns_subdomain),
    ] {
        let Some(label) = part.split('.').find(|label| !rule(label).is_empty()) else {
            continue;
        };
        for problem in rule(label) {
            name.invalid_value(part, format_args!("validating label {label:?}: {problem}"));
        }
    }
    if !domain.contains('.') {
        name.invalid_value(
            domain,
            "should be a domain with at least two segments separated by dots",
        );
    }
    // The limit leaves room for a domain, a namespace and a name, with their separators.
    name.at_most_bytes(571);
}

fn conditions_of<'a>(request: &'a Value, of_type: &str) -> Vec<&'a Value> {
    request
        .list("status.conditions")
        .iter()
        .filter(|condition| condition["type"] == of_type)
        .collect()
}

/// A write to the subresource `approval`, which changes only conditions.
pub(crate) fn approval(object: &Field, old: &Value) {
    let conditions = object.get("status.conditions");
    let mut verdict = None;
    for condition in conditions.items() {
        let of_type = condition.text("type");
        condition.get("type").require();
        condition
            .get("status")
            .required_one_of(if FINAL.contains(&of_type) {
                &["True"]
            } else {
                &CONDITION_STATUSES
            });
        if matches!(of_type, "Approved" | "Denied") {
            let first_verdict = *verdict.get_or_insert(of_type);
            if first_verdict != of_type {
                conditions.invalid_value(
                    of_type,
                    "Approved and Denied conditions are mutually exclusive",
                );
            }
        }
    }
    strictly_unique(&conditions, "type");
    for of_type in FINAL {
        if conditions_of(object.value, of_type).len() < conditions_of(old, of_type).len() {
            conditions.forbidden(format_args!(
                "updates may not remove a condition of type {of_type:?}"
            ));
        }
    }
}

/// A write to `status`, which can issue the certificate once but cannot approve or deny the
/// request.
pub(crate) fn status(object: &Field, old: &Value) {
    approval(object, old);
    for verdict in ["Approved", "Denied"] {
        if conditions_of(object.value, verdict).len() > conditions_of(old, verdict).len() {
            object.get("status.conditions").forbidden(format_args!(
                "updates may not add a condition of type {verdict:?}"
            ));
        }
    }
    let certificate = object.get("status.certificate");
    if certificate.value == old.at("status.certificate") {
        return;
    }
    if certificate.is_set()
        && let Err(problem) = certificates::check_chain(&bytes(&certificate))
    {
        certificate.invalid_value("<certificate data>", problem);
    }
    if old.has("status.certificate") {
        certificate.forbidden("updates may not modify existing certificate content");
    }
}
