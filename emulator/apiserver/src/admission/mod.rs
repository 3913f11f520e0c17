//! Admission: the checks and changes that a write goes through after it is authorized.
//!
//! [`mutate`] runs the built-in `plugins` and then the mutating `webhooks`. After the object is
//! validated, [`validate`] runs the plugins again, then `policies`, validating webhooks and
//! `quota`. Policies and webhooks share `matching` and `expressions`. The larger plugins have
//! modules of their own.
//!
//! Upstream: `k8s.io/kubernetes/pkg/kubeapiserver/options/plugins.go`.
//!
//! Differences: Changes to webhooks and policies take effect at once. There is no NodeRestriction.

mod certificates;
pub(crate) mod expressions;
mod limits;
mod matching;
mod plugins;
mod pod_security;
mod policies;
mod quota;
mod resources;
mod runtime_class;
mod service_account;
pub(crate) mod type_checks;
mod webhooks;

use futures::FutureExt;
use serde_json::Value;

use crate::auth::rbac;
use crate::call::Call;
use crate::helpers::RBAC_GROUP;
use crate::ownership::Object;
use crate::status::Result;

#[derive(Clone, Copy)]
pub(crate) enum Operation<'a> {
    Create,
    Update,
    /// With its options.
    Delete(&'a Value),
    /// The object is the options of an `exec`, `attach`, `portforward` or `proxy`.
    Connect,
}

impl Operation<'_> {
    fn name(self) -> &'static str {
        match self {
            Self::Create => "CREATE",
            Self::Update => "UPDATE",
            Self::Delete(_) => "DELETE",
            Self::Connect => "CONNECT",
        }
    }
}

/// A write under review. An object that the operation does not have is null.
#[derive(Clone, Copy)]
struct Attributes<'a> {
    call: Call<'a>,
    operation: Operation<'a>,
    object: &'a Object,
    old: &'a Object,
}

/// The deletion that ends an eviction was reviewed as the eviction.
fn is_exempt(call: &Call, operation: Operation) -> bool {
    matches!(operation, Operation::Delete(_)) && !call.subresource.is_empty()
}

/// Whether a webhook or a policy has a rule for the resource of `call`.
pub(crate) fn may_be_reviewed(call: &Call) -> bool {
    let has_webhooks = |collection| !webhooks::configured(call, collection).is_empty();
    has_webhooks(webhooks::MUTATING)
        || has_webhooks(webhooks::VALIDATING)
        || !policies::configured(call).is_empty()
}

/// Runs the mutating plugins and then the mutating webhooks.
pub(crate) async fn mutate(
    call: Call<'_>,
    operation: Operation<'_>,
    object: &mut Object,
    old: &Object,
) -> Result<()> {
    if is_exempt(&call, operation) {
        return Ok(());
    }
    let creates_pod = matches!(operation, Operation::Create)
        && call.resource.collection == "pods"
        && call.subresource.is_empty();
    if creates_pod && service_account::is_early(&call, &object.value) {
        service_account::await_default(call, &object.value)
            .boxed()
            .await;
    }
    plugins::mutate(&call, operation, &mut object.value, &old.value)?;
    let hooks = webhooks::configured(&call, webhooks::MUTATING);
    if hooks.is_empty() {
        Ok(())
    } else {
        webhooks::mutate(call, operation, object, old, &hooks)
            .boxed()
            .await
    }
}

/// Runs the check for RBAC escalation, the validating plugins, policies and webhooks, and last of
/// all the quota.
pub(crate) async fn validate(
    call: Call<'_>,
    operation: Operation<'_>,
    object: &Object,
    old: &Object,
) -> Result<()> {
    if is_exempt(&call, operation) {
        return Ok(());
    }
    let attributes = Attributes {
        call,
        operation,
        object,
        old,
    };
    if call.resource.kind.group == RBAC_GROUP && !object.value.is_null() {
        rbac::check_escalation(
            &call,
            &object.value,
            Some(&old.value).filter(|old| !old.is_null()),
        )?;
    }
    plugins::validate(&attributes)?;
    let policies = policies::configured(&call);
    if !policies.is_empty() {
        policies::validate(attributes, &policies).boxed().await?;
    }
    let hooks = webhooks::configured(&call, webhooks::VALIDATING);
    if !hooks.is_empty() {
        webhooks::validate(attributes, &hooks).boxed().await?;
    }
    quota::charge(&attributes)
}
