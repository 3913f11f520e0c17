//! LimitRanger and ResourceQuota: what a namespace lets one object, and all of them, ask for.

use std::collections::BTreeMap;

use kubestage_sim::{Quantity, QuantityFormat};
use serde_json::Value;

use super::plugins::forbidden;
use crate::field::aggregate;
use crate::json::Json;
use crate::kinds::prepare::qos_class;
use crate::kinds::quantity;
use crate::registry::stored_as;
use crate::rest::Call;
use crate::status::Result;

const CONTAINERS: [(&str, &str); 2] = [("spec.containers", "container"), ("spec.initContainers", "init container")];

fn limits(call: &Call) -> Vec<Value> {
    call.server
        .values("limitranges", call.namespace)
        .iter()
        .flat_map(|range| range.list("spec.limits").to_vec())
        .collect()
}

pub(super) fn fill_in_defaults(call: &Call, pod: &mut Value) {
    let mut notes = Vec::new();
    for limit in limits(call).iter().filter(|limit| limit["type"] == "Container") {
        for (path, noun) in CONTAINERS {
            for container in pod.list_mut(path) {
                for (source, side, word) in [("defaultRequest", "requests", "request"), ("default", "limits", "limit")]
                {
                    let missing: Vec<_> = limit
                        .entries(source)
                        .filter(|(name, _)| container.at("resources")[side][name].is_null())
                        .collect();
                    missing.iter().for_each(|(name, amount)| container["resources"][side][name] = (*amount).clone());
                    if !missing.is_empty() {
                        let names: Vec<_> = missing.iter().map(|(name, _)| name.as_str()).collect();
                        notes.push(format!("{} {word} for {noun} {}", names.join(", "), container.text("name")));
                    }
                }
            }
        }
    }
    if !notes.is_empty() {
        pod["metadata"]["annotations"]["kubernetes.io/limit-ranger"] =
            format!("LimitRanger plugin set: {}", notes.join("; ")).into();
    }
}

/// A pod's requests or limits: the sum of its containers', or those of its greediest init container.
fn pod_total(pod: &Value, side: &str) -> BTreeMap<String, Quantity> {
    let mut total = BTreeMap::<String, Quantity>::new();
    for container in
        CONTAINERS.iter().flat_map(|(path, _)| pod.list(path).iter().map(move |container| (*path, container)))
    {
        for (name, amount) in container.1["resources"].entries(side) {
            let (sum, amount) = (total.entry(name.clone()).or_default(), quantity(amount));
            *sum = if container.0 == "spec.containers" || container.1.has("restartPolicy") {
                *sum + amount
            } else {
                amount.max(*sum)
            };
        }
    }
    total
}

pub(super) fn check_ranges(call: &Call, object: &Value) -> Result<()> {
    let mut problems = Vec::new();
    for limit in limits(call) {
        let as_json = |side| {
            pod_total(object, side).into_iter().map(|(name, amount)| (name, amount.to_string())).collect::<Value>()
        };
        let subjects = match (limit.text("type"), object.text("kind")) {
            ("Container", "Pod") => CONTAINERS
                .iter()
                .flat_map(|(path, _)| object.list(path))
                .map(|each| each["resources"].clone())
                .collect(),
            ("Pod", "Pod") => vec![Value::from_iter(["requests", "limits"].map(|side| (side, as_json(side))))],
            ("PersistentVolumeClaim", "PersistentVolumeClaim") => vec![object.at("spec.resources").clone()],
            _ => continue,
        };
        subjects.iter().for_each(|resources| check_range(&limit, resources, &mut problems));
    }
    if problems.is_empty() { Ok(()) } else { Err(forbidden(call, object, aggregate(problems))) }
}

fn check_range(limit: &Value, resources: &Value, problems: &mut Vec<String>) {
    let per = limit.text("type");
    let upper_side = if per == "PersistentVolumeClaim" { ["request", "limit"] } else { ["limit", "request"] };
    for (key, word, sides) in [("min", "minimum", ["request", "limit"]), ("max", "maximum", upper_side)] {
        for (name, bound) in limit.entries(key) {
            let rule = format!("{word} {name} usage per {per} is {}", bound.text(""));
            let amounts = sides.map(|side| (side, &resources[format!("{side}s")][name]));
            let breaks = |amount: &Value| {
                if key == "min" { quantity(amount) < quantity(bound) } else { quantity(amount) > quantity(bound) }
            };
            if amounts[0].1.is_null() {
                problems.push(format!("{rule}.  No {} is specified", sides[0]));
            } else if let Some((side, amount)) = amounts.iter().find(|(_, amount)| !amount.is_null() && breaks(amount))
            {
                problems.push(format!("{rule}, but {side} is {}", amount.text("")));
            }
        }
    }
    for (name, most) in limit.entries("maxLimitRequestRatio") {
        let ratio = quantity(&resources["limits"][name]).as_f64() / quantity(&resources["requests"][name]).as_f64();
        if ratio > quantity(most).as_f64() {
            problems.push(format!(
                "{name} max limit to request ratio per {per} is {}, but provided ratio is {ratio:.6}",
                most.text("")
            ));
        }
    }
}

/// What a new object counts for, under the names that a quota can limit.
fn usage(call: &Call, object: &Value) -> BTreeMap<String, Quantity> {
    let (collection, one) = (&call.resource.collection, Quantity::new(1, QuantityFormat::DecimalSi));
    let mut usage = BTreeMap::from([(collection.clone(), one), (format!("count/{collection}"), one)]);
    match collection.as_str() {
        "pods" => {
            for (side, prefix) in [("requests", ""), ("requests", "requests."), ("limits", "limits.")] {
                usage.extend(
                    pod_total(object, side).into_iter().map(|(name, amount)| (format!("{prefix}{name}"), amount)),
                );
            }
        }
        "persistentvolumeclaims" => {
            usage.extend([("requests.storage".into(), quantity(object.at("spec.resources.requests.storage")))])
        }
        "services" => {
            let node_ports = object.list("spec.ports").iter().filter(|port| port.has("nodePort")).count() as i64;
            let balancers = i64::from(object.text("spec.type") == "LoadBalancer");
            usage.extend([
                ("services.nodeports".into(), one * node_ports),
                ("services.loadbalancers".into(), one * balancers),
            ]);
        }
        _ => {}
    }
    usage.retain(|_, amount| !amount.is_zero());
    usage
}

fn in_scope(quota: &Value, object: &Value) -> bool {
    let holds = |scope: &str| match scope {
        "Terminating" | "NotTerminating" => object.has("spec.activeDeadlineSeconds") == (scope == "Terminating"),
        "BestEffort" | "NotBestEffort" => (qos_class(object) == "BestEffort") == (scope == "BestEffort"),
        _ => scope == "PriorityClass" && object.has("spec.priorityClassName"),
    };
    let selects = |term: &Value| match term.text("operator") {
        operator @ ("In" | "NotIn") => {
            term.lists("values", object.text("spec.priorityClassName")) == (operator == "In")
        }
        operator => holds(term.text("scopeName")) == (operator == "Exists"),
    };
    let is_pod = object["kind"] == "Pod";
    quota.texts("spec.scopes").all(|scope| is_pod && holds(scope))
        && quota.list("spec.scopeSelector.matchExpressions").iter().all(|term| is_pod && selects(term))
}

/// Charges a new object to the quotas of its namespace. Only what a controller has put in their status is enforced.
pub(super) fn charge_quotas(call: &Call, object: &Value) -> Result<()> {
    if call.server.store.lock().all("resourcequotas", call.namespace).next().is_none() {
        return Ok(());
    }
    let (_turn, usage) = (call.server.controllers.lock(), usage(call, object));
    let quotas: Vec<_> = call
        .server
        .values("resourcequotas", call.namespace)
        .into_iter()
        .filter(|quota| in_scope(quota, object))
        .collect();
    let charged = |quota: &Value| {
        usage.iter().filter(|(name, _)| quota["status"]["hard"].get(name).is_some()).collect::<Vec<_>>()
    };
    for quota in &quotas {
        let (hard, used, name) = (quota.at("status.hard"), quota.at("status.used"), quota.name());
        let refuse = |cause: String| Err(forbidden(call, object, cause));
        if let unspecified @ [_, ..] = &unspecified(hard, object)[..] {
            return refuse(format!("failed quota: {name}: must specify {}", unspecified.join("; ")));
        }
        let unknown: Vec<_> =
            charged(quota).into_iter().map(|(name, _)| name.as_str()).filter(|name| used[name].is_null()).collect();
        if !unknown.is_empty() {
            return refuse(format!("status unknown for quota: {name}, resources: {}", unknown.join(",")));
        }
        let exceeded: Vec<_> = charged(quota)
            .into_iter()
            .filter(|(name, amount)| quantity(&used[name]) + **amount > quantity(&hard[name]))
            .collect();
        if !exceeded.is_empty() {
            let list = |amount: &dyn Fn(&String) -> Quantity| {
                exceeded.iter().map(|(name, _)| format!("{name}={}", amount(name))).collect::<Vec<_>>().join(",")
            };
            let (requested, used, limited) =
                (list(&|name| usage[name]), list(&|name| quantity(&used[name])), list(&|name| quantity(&hard[name])));
            return refuse(format!("exceeded quota: {name}, requested: {requested}, used: {used}, limited: {limited}"));
        }
    }
    for quota in quotas.iter().filter(|_| !call.dry_run) {
        call.server.rewrite(stored_as("resourcequotas"), call.namespace, quota.name(), |quota| {
            for (name, amount) in charged(quota) {
                quota["status"]["used"][name] = (quantity(&quota["status"]["used"][name]) + *amount).to_string().into();
            }
        });
    }
    Ok(())
}

/// Under a quota on CPU or memory, every container must say how much it wants.
fn unspecified(hard: &Value, pod: &Value) -> Vec<String> {
    let lines = hard.entries("").filter_map(|(name, _)| {
        let (side, resource) = name.split_once('.').unwrap_or(("requests", name));
        let containers = CONTAINERS
            .iter()
            .flat_map(|(path, _)| pod.list(path))
            .filter(|each| each["resources"][side][resource].is_null());
        let names: Vec<_> = containers.map(|container| container.text("name")).collect();
        (pod["kind"] == "Pod" && ["cpu", "memory"].contains(&resource) && !names.is_empty())
            .then(|| format!("{name} for: {}", names.join(",")))
    });
    lines.collect()
}
