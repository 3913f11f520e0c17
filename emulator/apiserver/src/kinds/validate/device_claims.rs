//! Validates the objects that ask for devices: ResourceClaims, their templates, and DeviceClasses.
//!
//! A claim's spec is immutable, and so is its allocation while it has one. Constraints,
//! configurations and results refer to the claim's requests by name, and each such reference must
//! resolve.
//!
//! Upstream: `k8s.io/kubernetes/pkg/apis/resource/validation/validation.go`.

use serde_json::Value;

use super::device_slices::{attribute_name, pool_name};
use super::pod::placement;
use super::{address, conditions, driver_name, repeats, strictly_unique, template_metadata};
use crate::cel::{DeviceSelectorError, check_device_selector};
use crate::field::{Field, Reason};
use crate::json::Json;
use crate::names;

const MAX_ITEMS: usize = 32;
const MAX_TEXT: usize = 10 << 10;
/// How errors show which device they mean. The parts of Go's struct have no JSON form, so each
/// prints as `{}`.
const DEVICE_ID: &str = r#"{"Driver":{},"Pool":{},"Device":{},"ShareID":{}}"#;
const ONE_FORM: &str = "exactly one of `exactly` or `firstAvailable` is required";

/// Checks each item of a list that has a limit on its length.
fn each_of(list: &Field, limit: usize, check: impl Fn(&Field)) {
    for item in list.items() {
        check(&item);
    }
    list.at_most_items(limit);
}

pub(crate) fn class(object: &Field, _: Option<&Value>) {
    each_of(&object.get("spec.selectors"), MAX_ITEMS, selector);
    each_of(&object.get("spec.config"), MAX_ITEMS, configuration);
}

pub(crate) fn claim(object: &Field, old: Option<&Value>) {
    devices(&object.get("spec.devices"));
    if let Some(old) = old {
        object.immutable("spec", old);
    }
}

pub(crate) fn template(object: &Field, old: Option<&Value>) {
    template_metadata(&object.get("spec.metadata"));
    devices(&object.get("spec.spec.devices"));
    if let Some(old) = old {
        object.immutable("spec", old);
    }
}

fn devices(devices: &Field) {
    let requests = devices.get("requests");
    each_of(&requests, MAX_ITEMS, request);
    strictly_unique(&requests, "name");
    each_of(&devices.get("constraints"), MAX_ITEMS, |constraint| {
        references(&constraint.get("requests"), requests.value);
        let matched = constraint.get("matchAttribute");
        let Some(name) = [matched, constraint.get("distinctAttribute")]
            .into_iter()
            .find(Field::is_set)
        else {
            return matched.required("");
        };
        attribute_name(&name, name.str());
        if !name.is_empty() && !name.str().contains('/') {
            name.invalid("must include a domain");
        }
    });
    each_of(&devices.get("config"), MAX_ITEMS, |config| {
        references(&config.get("requests"), requests.value);
        configuration(config);
    });
}

fn request(request: &Field) {
    request.get("name").check(names::dns_label);
    let choices = request.get("firstAvailable");
    each_of(&choices, 8, |choice| {
        choice.get("name").check(names::dns_label);
        exact_request(choice);
    });
    strictly_unique(&choices, "name");
    request.if_set("exactly", exact_request);
    match (choices.is_set(), request.has("exactly")) {
        (false, false) => request.required(ONE_FORM),
        (true, true) => request.error_showing(
            Reason::Invalid,
            "null",
            format_args!("{ONE_FORM}, but multiple fields are set"),
        ),
        _ => {}
    }
}

fn exact_request(request: &Field) {
    request
        .get("deviceClassName")
        .check_required(names::dns_subdomain);
    each_of(&request.get("selectors"), MAX_ITEMS, selector);
    let count = request.get("count");
    match request.text("allocationMode") {
        "All" if count.is_set() => {
            count.invalid("must not be specified when allocationMode is 'All'")
        }
        "ExactCount" => count.positive(),
        _ => request.get("allocationMode").one_of(&["All", "ExactCount"]),
    }
    request.each("tolerations", toleration);
}

fn toleration(toleration: &Field) {
    toleration.get("key").check_optional(names::qualified_name);
    let value = toleration.get("value");
    match toleration.text("operator") {
        "Exists" if value.is_set() => value.invalid("must be empty for operator `Exists`"),
        "Equal" => value.check(names::label_value),
        _ => toleration
            .get("operator")
            .required_one_of(&["Equal", "Exists"]),
    }
    toleration
        .get("effect")
        .optional_one_of(&["NoExecute", "NoSchedule"]);
}

fn selector(selector: &Field) {
    if !selector.get("cel").require() {
        return;
    }
    let expression = selector.get("cel.expression");
    if expression.len() > MAX_TEXT {
        return expression.too_long(MAX_TEXT);
    }
    match check_device_selector(expression.str()) {
        Ok(()) => {}
        Err(cause @ DeviceSelectorError::TooExpensive) => expression.forbidden(cause),
        Err(cause @ DeviceSelectorError::Instantiation(_)) => {
            expression.error(Reason::Internal, None, cause)
        }
        Err(cause) => expression.invalid(cause),
    }
}

fn configuration(config: &Field) {
    let opaque = config.get("opaque");
    if opaque.require() {
        driver_name(&opaque.get("driver"));
        json_object(&opaque.get("parameters"));
    }
}

fn json_object(field: &Field) {
    if !field.is_set() {
        field.required("");
    } else if field.value.to_string().len() > MAX_TEXT {
        field.too_long(MAX_TEXT);
    } else if !field.value.is_object() {
        field.invalid_value("<value omitted>", "must be a valid JSON object");
    }
}

fn references(list: &Field, requests: &Value) {
    each_of(list, MAX_ITEMS, |name| reference(name, requests));
    strictly_unique(list, "");
}

/// Requires the name of one of the claim's `requests`, or of one of its subrequests as
/// `request/subrequest`.
fn reference(name: &Field, requests: &Value) {
    fn named<'a>(list: &'a [Value], name: &str) -> Option<&'a Value> {
        list.iter().rfind(|each| each["name"] == name)
    }
    let parts: Vec<_> = name.str().split('/').collect();
    let found = match parts[..] {
        [request] => named(requests.list(""), request),
        [request, choice] => named(requests.list(""), request)
            .and_then(|request| named(request.list("firstAvailable"), choice)),
        _ => None,
    };
    if parts.len() <= 2 {
        for part in &parts {
            name.check_text(part, names::dns_label);
        }
    }
    if found.is_none() {
        name.invalid(
            "must be the name of a request in the claim or the name of a request and a subrequest separated by '/'",
        );
    }
}

pub(crate) fn claim_status(object: &Field, old: &Value) {
    let status = object.get("status");
    let allocation = status.get("allocation");
    let users = status.get("reservedFor");
    each_of(&users, 256, |user| {
        user.require_all(&["resource", "name", "uid"])
    });
    strictly_unique(&users, "uid");
    let reports = status.get("devices");
    for report in reports.items() {
        device_report(&report, allocation.value.list("devices.results"));
    }
    for report in repeats(&reports, device_id) {
        report
            .get("deviceID")
            .error_showing(Reason::Duplicate, DEVICE_ID, "");
    }
    let has_new_user = users
        .items()
        .any(|user| !old.list("status.reservedFor").contains(user.value));
    if users.is_set() && !allocation.is_set() {
        users.forbidden("may not be specified when `allocated` is not set");
    } else if has_new_user && object.value.is_terminating() {
        users.forbidden("new entries may not be added while `deallocationRequested` or `deletionTimestamp` are set");
    }
    if allocation.is_set() && old.has("status.allocation") {
        object.immutable("status.allocation", old);
    } else {
        new_allocation(&allocation, object.value.at("spec.devices.requests"));
    }
}

/// The driver, pool and name that together identify a device.
pub(in crate::kinds) fn device_id(device: &Value) -> [&str; 3] {
    ["driver", "pool", "device"].map(|key| device.text(key))
}

fn device_names(device: &Field) {
    driver_name(&device.get("driver"));
    pool_name(&device.get("pool"));
    device.get("device").check(names::dns_label);
}

fn new_allocation(allocation: &Field, requests: &Value) {
    each_of(&allocation.get("devices.results"), MAX_ITEMS, |result| {
        reference(&result.get("request"), requests);
        device_names(result);
    });
    each_of(&allocation.get("devices.config"), 2 * MAX_ITEMS, |config| {
        config
            .get("source")
            .required_one_of(&["FromClaim", "FromClass"]);
        references(&config.get("requests"), requests);
        configuration(config);
    });
    allocation.if_set("nodeSelector", placement::node_selector);
}

/// Checks what a driver reports about a device that is allocated to the claim.
fn device_report(report: &Field, allocated: &[Value]) {
    device_names(report);
    if !allocated
        .iter()
        .any(|result| device_id(result) == device_id(report.value))
    {
        report.error_showing(
            Reason::Invalid,
            DEVICE_ID,
            "must be an allocated device in the claim",
        );
    }
    report.get("conditions").at_most_items(8);
    conditions(&report.get("conditions"));
    report.if_set("data", json_object);
    let network = report.get("networkData");
    network.get("interfaceName").at_most_bytes(256);
    network.get("hardwareAddress").at_most_bytes(128);
    each_of(&network.get("ips"), 16, |ip| {
        ip.check(address::interface_address)
    });
    strictly_unique(&network.get("ips"), "");
}
