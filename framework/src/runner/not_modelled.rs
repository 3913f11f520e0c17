//! Lists what a run has stored and nothing has acted on, so that a pass is not taken for more than
//! it shows.
//!
//! It is all read from the journal when the run ends, so it does not matter who wrote an object, or
//! when.

use std::collections::BTreeSet;

use kubestage_openshift::{outlines, unmodelled};
use kubestage_sim::Verb;
use serde_json::Value;

use super::{USER, definitions};
use crate::{
    journal::{Entry, GroupResource},
    outcome::NotModelled,
    scenario::Scenario,
    world::World,
};

const NETWORKING: &str = "networking.k8s.io";
/// The built-in kinds that only a network plugin or a router acts on.
const NETWORK_KINDS: [&str; 2] = ["ingresses", "networkpolicies"];
/// A dump has these kinds without the operators that act on them. The fake of the scheduler's
/// operator does not run on a dump either.
const IDLE_IN_A_DUMP: [&str; 4] = [
    "performanceprofiles.performance.openshift.io",
    "profiles.tuned.openshift.io",
    "tuneds.tuned.openshift.io",
    "kubeschedulers.operator.openshift.io",
];
const FIELDS_IDLE_IN_A_DUMP: [(&str, &str); 1] =
    [("schedulers.config.openshift.io", "spec.policy")];
/// The reason of the events in which a fake says what it leaves undone.
const EVENT_REASON: &str = "NotModelled";

pub(crate) fn not_modelled(scenario: &Scenario, world: &World) -> NotModelled {
    let mut found = NotModelled {
        settings: scenario.ignored_settings.clone(),
        ..NotModelled::default()
    };
    let requests = world.transport.requests();
    let reads = requests
        .keys()
        .filter(|request| matches!(request.verb, Verb::List | Verb::Watch));
    let under_test = reads.filter(|request| scenario.actors().any(|name| name == request.actor));
    let followed: BTreeSet<&str> = under_test
        .map(|request| request.resource.as_str())
        .collect();
    let crds = world
        .journal
        .latest(&definitions(), usize::MAX)
        .into_iter()
        .filter(|crd| !crd.foreign);
    let custom: BTreeSet<String> = crds.map(|crd| crd.name.clone()).collect();
    // Only custom kinds and those of networking are looked at. The other built-in kinds have most
    // of the objects, and fakes.
    let is_in_question =
        |it: &GroupResource| it.group == NETWORKING || custom.contains(&it.to_string());
    let is_dump = scenario.dump.is_some();
    for resource in world.journal.resources().into_iter().filter(is_in_question) {
        let mut objects = world.journal.latest(&resource, usize::MAX);
        objects.retain(|entry| !entry.foreign);
        let Some(first) = objects.first() else {
            continue;
        };
        let name = resource.to_string();
        let idle = FIELDS_IDLE_IN_A_DUMP
            .iter()
            .filter(|(its, _)| is_dump && *its == name)
            .map(|(_, path)| path);
        let paths = unmodelled::fields(&name)
            .iter()
            .chain(idle)
            .filter(|path| !path.starts_with("status."));
        for path in paths.filter(|path| objects.iter().any(|object| is_set(&object.value(), path)))
        {
            found.fields.insert(format!("{}.{path}", first.kind));
        }
        if !followed.contains(resource.plural.as_str())
            && (has_no_fake(first) || (is_dump && IDLE_IN_A_DUMP.contains(&name.as_str())))
            && objects.iter().any(|object| !is_stock(object))
            && !has_a_controller(&resource, world)
        {
            found
                .kinds
                .insert(format!("{}.{}", first.kind, resource.group));
        }
    }
    found.units = units(scenario, world);
    found.settings.extend(events(world));
    found
}

fn has_no_fake(object: &Entry) -> bool {
    let GroupResource { group, plural } = &object.resource;
    if group == NETWORKING {
        return NETWORK_KINDS.contains(&plural.as_str());
    }
    !kubestage_openshift::is_modelled(group, &object.kind)
}

/// Whether an object is still as the installer made it.
fn is_stock(object: &Entry) -> bool {
    let metadata = &object.value()["metadata"];
    metadata["annotations"]
        .get(outlines::STOCK_OBJECT)
        .is_some()
        && metadata["generation"] == 1
}

/// Whether anyone but a step or the installer has written a status, as an operator in a real
/// cluster does.
fn has_a_controller(resource: &GroupResource, world: &World) -> bool {
    let is_outsiders =
        |entry: &Entry| &*entry.author != USER && !entry.author.starts_with("system:admin");
    let entries = world.journal.entries(Some(resource));
    entries
        .iter()
        .any(|entry| &*entry.subresource == "status" && is_outsiders(entry))
}

/// Whether `path` leads to a value that says something. It has dots between its names, and goes
/// through lists.
pub(crate) fn is_set(value: &Value, path: &str) -> bool {
    let (name, rest) = path.split_once('.').unwrap_or((path, ""));
    match value {
        Value::Array(items) => items.iter().any(|item| is_set(item, path)),
        Value::Object(map) if path.is_empty() => map.values().any(|inner| is_set(inner, "")),
        Value::Object(map) => map.get(name).is_some_and(|inner| is_set(inner, rest)),
        Value::Null => false,
        other => path.is_empty() && other != "",
    }
}

/// The units of the scenario's own MachineConfigs that a host has started without knowing what they
/// do.
fn units(scenario: &Scenario, world: &World) -> BTreeSet<String> {
    let configs = scenario
        .manifests()
        .filter(|manifest| manifest.kind() == "MachineConfig");
    let units = configs
        .filter_map(|config| config.object["spec"]["config"]["systemd"]["units"].as_array())
        .flatten();
    let mut names: BTreeSet<String> = units
        .filter_map(|unit| unit["name"].as_str().map(str::to_owned))
        .collect();
    if names.is_empty() {
        return names;
    }
    // The clean-up may have taken a unit off its hosts again, so the last state is not enough.
    let mut started = BTreeSet::new();
    for host in world.journal.entries(Some(&GroupResource::own("hosts"))) {
        if let Some(units) = host.read::<Units>() {
            started.extend(units.unmodelled_units);
        }
    }
    names.retain(|name| started.contains(name));
    names
}

/// The part of a host that is needed here.
#[derive(Default, serde::Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Units {
    unmodelled_units: Vec<String>,
}

/// What the fakes have said in events that they leave undone. They say so of
/// PersistentVolumeClaims, which are modelled only in part.
fn events(world: &World) -> Vec<String> {
    if world
        .journal
        .next(Some(&GroupResource::new("", "persistentvolumeclaims")), 0)
        .is_none()
    {
        return Vec::new();
    }
    let events = world
        .journal
        .latest(&GroupResource::new("", "events"), usize::MAX)
        .into_iter()
        .map(|it| it.value());
    let own = events.filter(|it| {
        it["reason"] == EVENT_REASON && it["involvedObject"]["kind"] == "PersistentVolumeClaim"
    });
    let message = |event: Value| {
        Some(
            event["message"]
                .as_str()?
                .trim_end_matches(" is not modelled")
                .to_owned(),
        )
    };
    own.filter_map(message).collect()
}
