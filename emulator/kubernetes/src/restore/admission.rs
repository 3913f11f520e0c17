//! Takes out of a dump all that would make the API server call out, or refuse writes for a reason
//! that no longer exists.
//!
//! The pods of a dump run no code, so nothing answers for its webhooks and its aggregated APIs.
//! Their URLs are also the one way in which a dump could make the server dial an address. So
//! webhooks lose their rules, CRDs their conversion, and APIServices are left out. Each such change
//! is noted as an assumption.

use std::collections::BTreeSet;

use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use k8s_openapi::api::core::v1::{Endpoints, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;
use serde_json::{Value, json};

use super::{GroupKind, Objects, Remarks};
use crate::machinery::Key;

const ADMISSION: &str = "admissionregistration.k8s.io";

pub(super) fn disarm(objects: &mut Objects, remarks: &mut Remarks) {
    objects.keep_readable::<MutatingWebhookConfiguration>(remarks);
    objects.keep_readable::<ValidatingWebhookConfiguration>(remarks);
    objects.keep_readable::<CustomResourceDefinition>(remarks);

    let mut silenced = BTreeSet::new();
    for kind in [
        "MutatingWebhookConfiguration",
        "ValidatingWebhookConfiguration",
    ] {
        for (key, configuration) in objects.of_kind_mut(GroupKind::new(ADMISSION, kind)) {
            let webhooks = configuration
                .get_mut("webhooks")
                .and_then(Value::as_array_mut)
                .into_iter()
                .flatten();
            for webhook in webhooks.filter_map(Value::as_object_mut) {
                webhook.remove("rules");
            }
            silenced.insert(key.clone());
        }
    }
    remarks.assume("webhooks are not called, and allow every write", silenced);

    let mut unconverted = Vec::new();
    for (key, definition) in objects.raw_mut::<CustomResourceDefinition>() {
        if let Some(conversion) = definition
            .pointer_mut("/spec/conversion")
            .filter(|it| !it["webhook"].is_null())
        {
            *conversion = json!({"strategy": "None"});
            unconverted.push(key.clone());
        }
    }
    remarks.assume(
        "conversion webhooks are not called, so all versions have the same fields",
        unconverted,
    );

    // All APIServices go. The server makes those for its own groups again.
    let services = std::mem::take(objects.raw_mut::<APIService>());
    let remote = services
        .into_iter()
        .filter(|(_, service)| service["spec"]["service"].is_object());
    remarks.assume(
        "aggregated APIs only store their objects",
        remote.map(|(key, _)| key),
    );

    unbind_policies(objects, remarks);

    // The Service `kubernetes` must lead to the server that runs now, which makes it again.
    let own = Key::new("default", "kubernetes");
    objects.raw_mut::<Service>().remove(&own);
    objects.raw_mut::<Endpoints>().remove(&own);
    objects.raw_mut::<EndpointSlice>().remove(&own);
}

/// Leaves out the bindings of two kinds of policy. One asks who writes, and the fakes have other
/// credentials than the real programs. The other takes parameters, which the dump may lack.
fn unbind_policies(objects: &mut Objects, remarks: &mut Remarks) {
    let policies = objects.of_kind_mut(GroupKind::new(ADMISSION, "ValidatingAdmissionPolicy"));
    let needs_more =
        |spec: &Value| !spec["paramKind"].is_null() || spec.to_string().contains("userInfo");
    let unfit = policies
        .iter()
        .filter(|(_, policy)| needs_more(&policy["spec"]));
    let unfit: BTreeSet<String> = unfit.map(|(key, _)| key.name().to_owned()).collect();
    let bindings = objects.of_kind_mut(GroupKind::new(
        ADMISSION,
        "ValidatingAdmissionPolicyBinding",
    ));
    bindings.retain(|_, binding| {
        binding["spec"]["policyName"]
            .as_str()
            .is_some_and(|name| !unfit.contains(name))
    });
    remarks.assume(
        "admission policies that take parameters or ask who writes are not enforced",
        unfit,
    );
}
