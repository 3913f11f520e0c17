//! Pod Security Admission: holds pods to the standard that their namespace's labels ask for.
//!
//! A pod that breaks the `enforce` standard is refused, and one that breaks the `warn` standard
//! gets a warning. Workloads only ever get the warning, as it is their pods that will be refused.
//! The `audit` labels are validated and do nothing else, because there is no audit log.
//!
//! `policy` reads the labels, `baseline` and `restricted` have the checks, and `template` has what
//! the checks share.
//!
//! Upstream: `k8s.io/pod-security-admission/admission/admission.go`.

mod baseline;
mod policy;
mod restricted;
mod template;

use std::collections::BTreeMap;

use serde_json::Value;

use self::policy::{Level, Policy, Standard};
use self::template::{Template, Violation};
use super::plugins::forbidden;
use super::{Attributes, Operation};
use crate::call::Call;
use crate::json::Json;
use crate::status::{Result, Subject};

pub(super) fn validate(
    &Attributes {
        call,
        operation,
        object,
        old,
    }: &Attributes,
) -> Result<()> {
    if !matches!(operation, Operation::Create | Operation::Update) {
        return Ok(());
    }
    let object = &object.value;
    let old = Some(&old.value).filter(|old| !old.is_null());
    let template = match (call.resource.collection.as_str(), call.subresource) {
        ("namespaces", "") => return check_namespace(&call, object, old),
        ("pods", "" | "ephemeralcontainers")
            if old.is_none_or(|old| runs_something_new(object, old)) =>
        {
            return check_pod(&call, object);
        }
        ("podtemplates", "") => "template",
        ("cronjobs.batch", "") => "spec.jobTemplate.spec.template",
        (
            "replicationcontrollers"
            | "deployments.apps"
            | "replicasets.apps"
            | "daemonsets.apps"
            | "statefulsets.apps"
            | "jobs.batch",
            "",
        ) => "spec.template",
        _ => return Ok(()),
    };
    warn(&call, policy_for(&call).warn, object.at(template));
    Ok(())
}

fn policy_for(call: &Call) -> Policy {
    let namespace = call.server.get("namespaces", "", call.namespace);
    let (policy, _) = Policy::read(|key| namespace.as_ref()?.label(key));
    policy
}

/// Whether an update changes the pod's images. Other changes are let through, so that an existing
/// pod can still be labelled and deleted.
fn runs_something_new(pod: &Value, old: &Value) -> bool {
    let images = |pod| {
        Template(pod)
            .containers()
            .map(|container| container.text("image"))
    };
    !images(pod).eq(images(old))
}

fn check_pod(call: &Call, pod: &Value) -> Result<()> {
    let policy = policy_for(call);
    if let Some(verdict) = verdict(policy.enforce, pod) {
        return Err(forbidden(call, pod, format_args!("violates {verdict}")));
    }
    warn(call, policy.warn, pod);
    Ok(())
}

fn warn(call: &Call, standard: Standard, template: &Value) {
    if let Some(verdict) = verdict(standard, template) {
        call.warn(format!("would violate {verdict}"));
    }
}

fn verdict(standard: Standard, template: &Value) -> Option<String> {
    let found: Vec<_> = violations(standard, template)
        .iter()
        .map(Violation::to_string)
        .collect();
    (!found.is_empty()).then(|| format!("PodSecurity \"{standard}\": {}", found.join(", ")))
}

fn violations(standard: Standard, template: &Value) -> Vec<Violation> {
    let mut found = Vec::new();
    if standard.level >= Level::Baseline {
        found.extend(baseline::violations(Template(template), standard));
    }
    if standard.level == Level::Restricted {
        found.extend(restricted::violations(Template(template), standard.version));
    }
    found
}

fn check_namespace(call: &Call, namespace: &Value, old: Option<&Value>) -> Result<()> {
    let read =
        |namespace: &Value| Policy::read(|key| namespace.at("metadata.labels")[key].as_str());
    let (policy, errors) = read(namespace);
    Subject::new("", "Namespace", namespace.name()).check(&errors)?;
    let Some((
        Policy {
            enforce: before, ..
        },
        _,
    )) = old.map(read)
    else {
        return Ok(());
    };
    let after = policy.enforce;
    if after.level > Level::Privileged
        && (after.level > before.level || after.version != before.version)
    {
        warn_of_existing_pods(call, namespace.name(), after);
    }
    Ok(())
}

/// Pods that break the same checks share one warning, which names the first of them.
fn warn_of_existing_pods(call: &Call, namespace: &str, standard: Standard) {
    let mut offenders = BTreeMap::<String, Vec<String>>::new();
    for pod in call.server.values("pods", namespace) {
        let reasons: Vec<_> = violations(standard, &pod)
            .into_iter()
            .map(|violation| violation.reason)
            .collect();
        if !reasons.is_empty() {
            offenders
                .entry(reasons.join(", "))
                .or_default()
                .push(pod.name().to_owned());
        }
    }
    if offenders.is_empty() {
        return;
    }
    call.warn(format!(
        "existing pods in namespace {namespace:?} violate the new PodSecurity enforce level \"{standard}\""
    ));
    let lines = offenders
        .iter()
        .map(|(reasons, pods)| match pods.len() - 1 {
            0 => format!("{}: {reasons}", pods[0]),
            1 => format!("{} (and 1 other pod): {reasons}", pods[0]),
            others => format!("{} (and {others} other pods): {reasons}", pods[0]),
        });
    let mut lines: Vec<_> = lines.collect();
    lines.sort();
    for line in lines {
        call.warn(line);
    }
}
