//! Checks the names and amounts of resources, in containers, quotas, limit ranges and nodes.
//!
//! A name without a domain must be a standard one for its place. Extended resources and huge pages
//! cannot be overcommitted, so their requests must equal their limits.
//!
//! Upstream: `k8s.io/kubernetes/pkg/apis/core/validation/validation.go`,
//! `k8s.io/kubernetes/pkg/apis/core/helper/helpers.go`.

use kubestage_sim::Quantity;

use crate::field::Field;
use crate::helpers::quantity;
use crate::names;

const COMPUTE: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];
/// The quotas that count objects.
const COUNTED: [&str; 9] = [
    "configmaps",
    "persistentvolumeclaims",
    "pods",
    "replicationcontrollers",
    "resourcequotas",
    "secrets",
    "services",
    "services.loadbalancers",
    "services.nodeports",
];

/// Checks a resource's name, and reports any error at the field.
pub(super) type NameRule = fn(&Field, &str);

pub(super) fn is_native(name: &str) -> bool {
    !name.contains('/') || name.contains("kubernetes.io/")
}

pub(super) fn is_huge_pages(name: &str) -> bool {
    name.starts_with("hugepages-")
}

fn is_extended(name: &str) -> bool {
    let fits_in_quota = || names::qualified_name(&format!("requests.{name}")).is_empty();
    !is_native(name) && !name.starts_with("requests.") && fits_in_quota()
}

/// Whether a limit may be higher than its request.
pub(super) fn can_overcommit(name: &str) -> bool {
    is_native(name) && !is_huge_pages(name)
}

pub(super) fn is_standard_for_quota(name: &str) -> bool {
    match name.split_once('.') {
        Some(("requests", name)) => {
            COMPUTE.contains(&name) || name == "storage" || is_huge_pages(name)
        }
        Some(("limits", name)) => COMPUTE.contains(&name),
        _ => COMPUTE.contains(&name) || COUNTED.contains(&name) || is_huge_pages(name),
    }
}

pub(super) fn any_name(field: &Field, name: &str) {
    let is_qualified = super::passes(field, |field| field.check_text(name, names::qualified_name));
    if is_qualified && !name.contains('/') && name != "storage" && !is_standard_for_quota(name) {
        field.invalid_value(name, "must be a standard resource type or fully qualified");
    }
}

pub(super) fn container_name(field: &Field, name: &str) {
    if COMPUTE.contains(&name) {
        return;
    }
    any_name(field, name);
    if !name.contains('/') && !is_huge_pages(name) {
        field.invalid_value(name, "must be a standard resource for containers");
    } else if !is_native(name) && !is_extended(name) {
        field.invalid_value(name, "doesn't follow extended resource name standard");
    }
}

/// What a pod as a whole can ask for.
pub(super) fn pod_name(field: &Field, name: &str) {
    let is_known = super::passes(field, |field| any_name(field, name));
    if is_known && name != "cpu" && name != "memory" && !is_huge_pages(name) {
        field
            .with(&name.into())
            .unsupported(&["cpu", "hugepages-", "memory"]);
    }
}

pub(super) fn quota_name(field: &Field, name: &str) {
    any_name(field, name);
    if !name.contains('/') && !is_standard_for_quota(name) {
        field.invalid_value(name, "must be a standard resource for quota");
    }
}

pub(super) fn non_negative(amount: &Field) {
    if amount.str().starts_with('-') {
        amount.invalid("must be greater than or equal to 0");
    }
}

pub(super) fn positive(amount: &Field) {
    if quantity(amount.value) <= Quantity::ZERO {
        amount.invalid("must be greater than zero");
    }
}

/// Checks a size of storage, which errors show as a number.
pub(super) fn size(amount: &Field) {
    let bytes = quantity(amount.value).value();
    if bytes < 0 {
        amount.invalid_value(bytes, "must be a valid resource quantity");
    }
}

pub(super) fn amount(amount: &Field, name: &str) {
    non_negative(amount);
    if (COUNTED.contains(&name) || is_extended(name)) && !quantity(amount.value).is_whole() {
        amount.invalid("must be an integer");
    }
}

pub(super) fn warn_of_fractional_bytes(amount: &Field) {
    if amount.is_set() && !quantity(amount.value).is_whole() {
        amount.warn(format_args!(
            "fractional byte value {} is invalid, must be an integer",
            amount.value
        ));
    }
}

/// The `limits` and `requests` of a container or a pod.
pub(super) fn requirements(resources: &Field, rule: NameRule) {
    let limits = resources.get("limits");
    let requests = resources.get("requests");
    limits_and_requests(resources, &limits, &requests, rule);
}

/// What a runtime adds to each pod. Kubernetes checks it as if it were limits.
pub(super) fn overhead(holder: &Field, amounts: &Field) {
    let limits = holder.get("limits").with(amounts.value);
    limits_and_requests(
        holder,
        &limits,
        &limits.with(&crate::json::NULL),
        container_name,
    );
}

fn limits_and_requests(resources: &Field, limits: &Field, requests: &Field, rule: NameRule) {
    let all = || limits.entries().chain(requests.entries());
    for (name, field) in all() {
        rule(&field, name);
        amount(&field, name);
        if let Some(page) = name.strip_prefix("hugepages-") {
            whole_pages(&field, page);
        }
    }
    for (name, request) in requests.entries() {
        let limit = limits.key(name);
        if !limit.is_set() {
            if !can_overcommit(name) {
                limits.required("Limit must be set for non overcommitable resources");
            }
            continue;
        }
        let relation = match quantity(request.value).cmp(&quantity(limit.value)) {
            order if order.is_ne() && !can_overcommit(name) => "equal to",
            order if order.is_gt() => "less than or equal to",
            _ => continue,
        };
        request.on_parent().invalid(format_args!(
            "must be {relation} {name} limit of {}",
            limit.str()
        ));
    }
    if all().any(|(name, _)| is_huge_pages(name))
        && !all().any(|(name, _)| name == "cpu" || name == "memory")
    {
        resources.forbidden("HugePages require cpu or memory");
    }
}

fn whole_pages(amount: &Field, page: &str) {
    // A page size that does not parse counts as 0, which is reported below.
    let bytes = page
        .parse::<Quantity>()
        .ok()
        .filter(|size| size.is_whole())
        .map_or(0, Quantity::value);
    if bytes <= 0 || quantity(amount.value).value() % bytes != 0 {
        amount.invalid(format_args!(
            "{} is not positive integer multiple of hugepages-{page}",
            amount.str()
        ));
    }
}
