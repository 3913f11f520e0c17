//! Validates ResourceSlices, in which a driver publishes its devices for dynamic resource
//! allocation.
//!
//! A slice says in exactly one way which nodes can reach it. Its driver, pool and node may not
//! change.
//!
//! Upstream: `k8s.io/kubernetes/pkg/apis/resource/validation/validation.go`.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::pod::placement;
use super::{driver_name, driver_name_in, strictly_unique};
use crate::field::Field;
use crate::names;

const ONE_PLACE: &str =
    "exactly one of `nodeName`, `nodeSelector`, `allNodes`, `perDeviceNodeSelection` is required";

pub(super) fn pool_name(name: &Field) {
    if name.require() {
        name.at_most_bytes(253);
        for part in name.str().split('/') {
            name.check_text(part, names::dns_subdomain);
        }
    }
}

/// The name of an attribute or a capacity, such as `example.com/model`. The domain may be left out.
pub(super) fn attribute_name(field: &Field, name: &str) {
    let identifier = |text: &str| {
        if text.len() > 32 {
            field.too_long(32);
        }
        field.check_text(text, names::c_identifier);
    };
    match name.split('/').collect::<Vec<_>>()[..] {
        [""] => field.required("name required"),
        [only] => identifier(only),
        [domain, rest] => {
            if domain.is_empty() {
                field.required("the domain must not be empty")
            } else {
                driver_name_in(field, domain)
            }
            if rest.is_empty() {
                field.required("the name must not be empty")
            } else {
                identifier(rest)
            }
        }
        _ => {}
    }
}

pub(crate) fn slice(object: &Field, old: Option<&Value>) {
    let spec = object.get("spec");
    driver_name(&spec.get("driver"));
    pool_name(&spec.get("pool.name"));
    spec.get("pool.resourceSliceCount").positive();
    spec.get("pool.generation")
        .at_least(0, "must be greater than or equal to zero");
    if let Some(old) = old {
        for path in &["spec.pool.name", "spec.driver", "spec.nodeName"] {
            object.immutable(path, old);
        }
    }
    nodes(&spec);
    let devices = spec.get("devices");
    for each in devices.items() {
        device(&each);
    }
    devices.at_most_items(128);
    strictly_unique(&devices, "name");
}

/// Checks the fields that say which nodes can reach the devices, of which exactly one must be set.
fn nodes(spec: &Field) {
    let mut given = Vec::new();
    match spec.find("nodeName") {
        Some(name) if name.is_empty() => {
            name.invalid("must be either unset or set to a non-empty string")
        }
        Some(name) => {
            name.check(names::dns_subdomain);
            given.push("`nodeName`");
        }
        None => {}
    }
    if let Some(selector) = spec.find("nodeSelector") {
        placement::node_selector(&selector);
        let terms = selector.get("nodeSelectorTerms");
        if terms.len() != 1 {
            terms.invalid("must have exactly one node selector term");
        }
        given.push("`nodeSelector`");
    }
    match spec.value["allNodes"].as_bool() {
        Some(true) => given.push("`allNodes`"),
        Some(false) => spec
            .get("allNodes")
            .invalid("must be either unset or set to true"),
        None => {}
    }
    match given.len() {
        0 => spec.required(ONE_PLACE),
        1 => {}
        _ => spec.invalid_value(
            format!("{{{}}}", given.join(", ")),
            format_args!("{ONE_PLACE}, but multiple fields are set"),
        ),
    }
}

fn device(device: &Field) {
    device.get("name").check(names::dns_label);
    let attributes = device.get("attributes");
    let capacity = device.get("capacity");
    let count = attributes.len() + capacity.len();
    if count > 32 {
        device.invalid_value(
            count,
            "the total number of attributes and capacities must not exceed 32",
        );
    }
    for (name, entry) in attributes.entries().chain(capacity.entries()) {
        attribute_name(&entry, name);
    }
    for (_, attribute) in attributes.entries() {
        if let Some(version) = attribute
            .find("version")
            .filter(|version| !is_semantic_version(version.str()))
        {
            version.invalid("must be a string compatible with semver.org spec 2.0.0");
        }
        for text in attribute.find_all(&["string", "version"]) {
            text.at_most_bytes(64);
        }
        match attribute.len() {
            0 => attribute.required("exactly one value must be specified"),
            1 => {}
            _ => attribute.invalid("exactly one value must be specified"),
        }
    }
}

fn is_semantic_version(text: &str) -> bool {
    static FORMAT: LazyLock<Regex> = LazyLock::new(|| {
        let number = "(0|[1-9][0-9]*)";
        let word = "[0-9A-Za-z-]";
        let stage = format!("({number}|[0-9]*[A-Za-z-]{word}*)");
        let pattern =
            format!(r"^{number}(\.{number}){{2}}(-{stage}(\.{stage})*)?(\+{word}+(\.{word}+)*)?$");
        Regex::new(&pattern).expect("a valid pattern")
    });
    FORMAT.is_match(text)
}
