//! Validates a write to a pod's status.
//!
//! A container that has ended, and that nothing will restart, must stay terminated. The QoS class
//! may not change.
//!
//! Upstream: `k8s.io/kubernetes/pkg/apis/core/validation/validation.go`.

use serde_json::Value;

use super::security::user_or_group;
use crate::field::Field;
use crate::json::Json;
use crate::kinds::validate::{address, strictly_unique};
use crate::names;

const NOT_NEGATIVE: &str = "must be a non-negative integer";

pub(crate) fn validate(pod: &Field, old: &Value) {
    super::update::metadata(pod, old);
    let status = pod.get("status");
    let spec = &pod.value["spec"];
    status.each("conditions", |condition| {
        condition
            .get("observedGeneration")
            .at_least(0, NOT_NEGATIVE);
        condition
            .get("Type")
            .check_text(condition.text("type"), names::qualified_name);
    });
    status
        .get("nominatedNodeName")
        .check_optional(names::dns_subdomain);
    status.get("observedGeneration").at_least(0, NOT_NEGATIVE);
    status.immutable("qosClass", &old["status"]);
    for key in [
        "containerStatuses",
        "initContainerStatuses",
        "ephemeralContainerStatuses",
    ] {
        stay_terminated(&status.get(key), old["status"].list(key), |former| {
            has_ended_for_good(key, former, spec)
        });
        status.each(key, |container| user(&container.get("user"), spec));
    }
    resource_claims(&status.get("resourceClaimStatuses"), spec);
    addresses(&status);
}

/// Whether nothing will restart a container of the list `key` that has this status.
fn has_ended_for_good(key: &str, status: &Value, spec: &Value) -> bool {
    let is_sidecar = |container: &Value| {
        container["name"] == status["name"] && container["restartPolicy"] == "Always"
    };
    status.has("state.terminated")
        && match (key, spec.text("restartPolicy")) {
            ("ephemeralContainerStatuses", _) => true,
            ("initContainerStatuses", _) if spec.list("initContainers").iter().any(is_sidecar) => {
                false
            }
            (_, "OnFailure") => status.int("state.terminated.exitCode") == 0,
            (_, policy) => policy == "Never",
        }
}

fn stay_terminated(list: &Field, old: &[Value], is_final: impl Fn(&Value) -> bool) {
    for (index, former) in old
        .iter()
        .enumerate()
        .filter(|(_, former)| is_final(former))
    {
        if list.items().any(|current| {
            current.value["name"] == former["name"] && !current.has("state.terminated")
        }) {
            list.index(index)
                .get("state")
                .forbidden("may not be transitioned to non-terminated state");
        }
    }
}

fn user(user: &Field, spec: &Value) {
    let Some(linux) = user.find("linux") else {
        return;
    };
    if spec.text("os.name") == "windows" {
        return linux.forbidden("cannot be set for a windows pod");
    }
    for id in linux.find_all(&["uid", "gid"]) {
        user_or_group(&id);
    }
    linux.each("supplementalGroups", user_or_group);
}

fn resource_claims(list: &Field, spec: &Value) {
    strictly_unique(list, "name");
    for status in list.items() {
        let name = status.get("name");
        if !spec
            .list("resourceClaims")
            .iter()
            .any(|claim| claim["name"] == *name.value)
        {
            name.invalid("must match the name of an entry in `spec.resourceClaims`");
        }
        name.with(&status.value["resourceClaimName"])
            .check_if_set(names::dns_subdomain);
    }
}

fn addresses(status: &Field) {
    let of_host = status.get("hostIPs");
    if of_host.is_set() && of_host.value[0].text("ip") != status.text("hostIP") {
        of_host
            .index(0)
            .get("ip")
            .invalid("must be equal to `hostIP`");
    }
    for list in status.find_all(&["podIPs", "hostIPs"]) {
        for item in list.items() {
            item.check_text(item.text("ip"), address::ip);
            address::warn_of_ip(&item.get("ip"));
        }
        address::one_ip_per_family(&list, "ip");
    }
}
