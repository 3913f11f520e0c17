//! Validates mutating and validating webhook configurations.
//!
//! Admission policies share the checks of rules and match conditions. A CRD's conversion webhook
//! shares those of the client configuration and the review versions.
//!
//! Upstream: `k8s.io/kubernetes/pkg/apis/admissionregistration/validation/validation.go`,
//! `k8s.io/apiserver/pkg/util/webhook/validation.go`.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::cel::environment::{CompileError, Environment};
use crate::cel::{Expression, Type};
use crate::field::{Field, Reason};
use crate::golang::url::Url;
use crate::json::Json;
use crate::kinds::meta;
use crate::names;

const MAX_MATCH_CONDITIONS: usize = 64;

pub(crate) fn configuration(object: &Field, _: Option<&Value>) {
    let mut seen = BTreeSet::new();
    for hook in object.get("webhooks").items() {
        webhook(&hook);
        review_versions(&hook.get("admissionReviewVersions"));
        if !hook.text("name").is_empty() && !seen.insert(hook.text("name")) {
            hook.get("name").duplicate();
        }
    }
}

fn webhook(hook: &Field) {
    let name = hook.get("name");
    let problems = names::dns_subdomain(name.str());
    if name.require() {
        if !problems.is_empty() {
            name.invalid(problems.join(","));
        } else if name.str().split('.').count() < 3 {
            name.invalid("should be a domain with at least three segments separated by dots");
        }
    }
    hook.each("rules", rule);
    hook.get("failurePolicy").one_of(&["Fail", "Ignore"]);
    hook.get("matchPolicy").one_of(&["Equivalent", "Exact"]);
    match hook.get("sideEffects") {
        effects if effects.is_set() => effects.one_of(&["None", "NoneOnDryRun"]),
        effects => effects.required("must specify one of None, NoneOnDryRun"),
    }
    if !(1..=30).contains(&hook.value.int("timeoutSeconds")) {
        hook.get("timeoutSeconds")
            .invalid("the timeout value must be between 1 and 30 seconds");
    }
    meta::label_selector(&hook.get("namespaceSelector"));
    meta::label_selector(&hook.get("objectSelector"));
    hook.get("reinvocationPolicy")
        .optional_one_of(&["IfNeeded", "Never"]);
    client_config(&hook.get("clientConfig"));
    if hook.has("matchConditions") {
        match_conditions(hook, &Environment::new(false));
    }
}

pub(super) fn rule(rule: &Field) {
    let wildcard_is_alone = |key, things| {
        let list = rule.get(key);
        if list.require() && list.len() > 1 && list.value.lists("", "*") {
            list.invalid(format_args!(
                "if '*' is present, must not specify other {things}"
            ));
        }
    };
    wildcard_is_alone("operations", "operations");
    rule.each("operations", |operation| {
        operation.one_of(&["*", "CONNECT", "CREATE", "DELETE", "UPDATE"])
    });
    wildcard_is_alone("apiGroups", "API groups");
    wildcard_is_alone("apiVersions", "API versions");
    rule.each("apiVersions", |version| _ = version.require());
    resources(&rule.get("resources"));
    rule.get("scope").one_of(&["*", "Cluster", "Namespaced"]);
}

/// A rule may not name a resource that one of its wildcards covers. Kubernetes notices that only in
/// some orders of the list.
fn resources(list: &Field) {
    list.require();
    let all: Vec<_> = list.value.texts("").collect();
    for (index, entry) in list.items().enumerate() {
        entry.require();
        let Some((resource, subresource)) = entry.str().split_once('/') else {
            continue;
        };
        for wildcard in [format!("{resource}/*"), format!("*/{subresource}")] {
            if all[..index].contains(&wildcard.as_str()) {
                entry.invalid(format_args!(
                    "if '{wildcard}' is present, must not specify {}",
                    entry.str()
                ));
            }
        }
    }
    if all.len() > 1 && all.contains(&"*/*") {
        list.invalid("if '*/*' is present, must not specify other resources");
    }
    let last_plain = all
        .iter()
        .rfind(|each| !each.is_empty() && !each.contains('/'));
    if all.contains(&"*") && last_plain != Some(&"*") {
        list.invalid("if '*' is present, must not specify other resources without subresources");
    }
}

pub(crate) fn review_versions(versions: &Field) {
    if versions.is_empty() {
        return versions.required("must specify one of v1, v1beta1");
    }
    let mut seen = BTreeSet::new();
    for version in versions.items() {
        if seen.insert(version.str()) {
            version.check(names::dns_1035_label)
        } else {
            version.invalid("duplicate version")
        }
    }
    if !seen.contains("v1") && !seen.contains("v1beta1") {
        versions.invalid("must include at least one of v1, v1beta1");
    }
}

pub(crate) fn client_config(config: &Field) {
    match (config.find("url"), config.find("service")) {
        (Some(url), None) => self::url(&url),
        (None, Some(service)) => self::service(&service),
        _ => config.required("exactly one of url or service is required"),
    }
}

fn url(field: &Field) {
    let form = "; desired format: https://host[/path]";
    let url = match Url::parse(field.str()) {
        Ok(url) => url,
        Err(error) => {
            return field.required(format_args!("url must be a valid URL: {error}{form}"));
        }
    };
    if url.scheme != "https" {
        field.invalid_value(
            url.scheme,
            format_args!("'https' is the only allowed URL scheme{form}"),
        );
    }
    if url.host.is_empty() {
        field.invalid_value("", format_args!("host must be specified{form}"));
    }
    if let Some(user) = url.user {
        field.invalid_value(user, "user information is not permitted in the URL");
    }
    for (part, what) in [(url.fragment, "fragments"), (url.query, "query parameters")] {
        if !part.is_empty() {
            field.invalid_value(part, format_args!("{what} are not permitted in the URL"));
        }
    }
}

fn service(service: &Field) {
    // Kubernetes blames each of these two fields when the other is missing.
    for (missing, blamed) in [("namespace", "name"), ("name", "namespace")] {
        if service.text(missing).is_empty() {
            service.get(blamed).required("");
        }
    }
    if !(1..=65535).contains(&service.value.int("port")) {
        service
            .get("port")
            .invalid("port is not valid: must be between 1 and 65535, inclusive");
    }
    let Some(path) = service
        .find("path")
        .filter(|path| !["", "/"].contains(&path.str()))
    else {
        return;
    };
    if !path.str().starts_with('/') {
        path.invalid("must start with a '/'");
    }
    let segments = &path.str()[path.str().ceil_char_boundary(1)..];
    for (index, segment) in segments
        .strip_suffix('/')
        .unwrap_or(segments)
        .split('/')
        .enumerate()
    {
        if segment.is_empty() {
            path.invalid(format_args!("segment[{index}] may not be empty"));
        } else {
            for problem in names::dns_subdomain(segment) {
                path.invalid(format_args!("segment[{index}]: {problem}"));
            }
        }
    }
}

pub(super) fn report_compilation(
    field: &Field,
    source: &str,
    compiled: Result<Expression, CompileError>,
) {
    match compiled {
        Ok(_) => {}
        Err(error @ CompileError::Instantiation(_)) => field.error(Reason::Internal, None, error),
        Err(error) => field.invalid_value(source, error),
    }
}

pub(super) fn match_conditions(holder: &Field, environment: &Environment) {
    let conditions = holder.get("matchConditions");
    conditions.at_most_items(MAX_MATCH_CONDITIONS);
    let mut seen = BTreeSet::new();
    for condition in conditions.items() {
        let expression = condition.get("expression");
        match expression.str().trim() {
            "" => expression.required(""),
            source => report_compilation(
                &expression,
                source,
                environment.compile(source, &[Type::Bool]),
            ),
        }
        let name = condition.get("name");
        name.check_required(names::qualified_name);
        if !name.is_empty() && !seen.insert(condition.text("name")) {
            name.duplicate();
        }
    }
}
