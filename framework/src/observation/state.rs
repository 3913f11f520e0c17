//! The state that a run ends in, and how that of a faulty run differs from that of the clean runs.
//!
//! A [`State`] has each object as a list of paths and values, with times, UIDs and addresses
//! masked. The [`Baseline`] is the first clean run's state, without whatever the other clean runs
//! disagree on. A [`Difference`] from it comes with a check, which a saved finding uses to fail in
//! the same way.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::ignored::{IgnoredPaths, VOLATILE, is_ignored_resource};
use crate::{
    input::escape,
    journal::{Entry, Journal},
    object::{
        brief,
        leaves::{Depth, Path, leaves, leaves_down_to},
    },
};

/// What stands for a time, a UID or an address inside a value.
const ANY: &str = "<varies>";

/// An object, or all those with one `generateName`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Subject {
    resource: String,
    namespace: String,
    name: String,
    generated: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Found {
    count: usize,
    leaves: Vec<(Path, Value)>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct State {
    subjects: Vec<(Subject, Found)>,
    reboots: BTreeMap<String, u64>,
}

/// One way in which a state is not the clean run's.
#[derive(Clone, Debug)]
pub(crate) struct Difference {
    /// Differences that are alike have the same class, and make one finding.
    pub(crate) class: String,
    pub(crate) description: String,
    /// A check that the clean state passes and this one fails.
    pub(crate) check: Value,
}

impl State {
    pub(super) fn of(journal: &Journal) -> Self {
        let mut subjects = BTreeMap::<Subject, Found>::new();
        let mut reboots = BTreeMap::new();
        let resources = journal
            .resources()
            .into_iter()
            .filter(|resource| !is_ignored_resource(resource));
        for entry in resources.flat_map(|resource| journal.current(&resource)) {
            let object = entry.value();
            let is_a_host = !entry.is_write();
            if is_a_host && let Some(count) = object["reboots"].as_u64() {
                reboots.insert(entry.name.clone(), count);
            }
            if let Some((subject, leaves)) = summarize(&entry, &object) {
                let found = subjects.entry(subject).or_insert_with(|| Found {
                    count: 0,
                    leaves: leaves.clone(),
                });
                found.count += 1;
                // Objects with one `generateName` cannot be told apart, so only what they all have
                // is compared.
                if found.count > 1 {
                    found.leaves.retain(|leaf| leaves.contains(leaf));
                }
            }
        }
        Self {
            subjects: subjects.into_iter().collect(),
            reboots,
        }
    }
}

/// What is compared of an object, or `None` if the whole object is left out.
fn summarize(entry: &Entry, object: &Value) -> Option<(Subject, Vec<(Path, Value)>)> {
    let is_pod = entry.resource.is("", "pods");
    if VOLATILE.is_match(&entry.name) {
        return None;
    }
    // Rendered configs and pods that have ended stay as history, until a drain happens to take
    // them.
    if (entry.kind == "MachineConfig" && entry.name.starts_with("rendered-"))
        || (is_pod
            && (object["status"]["phase"] == "Failed" || object["status"]["phase"] == "Succeeded"))
    {
        return None;
    }
    let prefix = object["metadata"]["generateName"].as_str();
    let resource = entry.resource.to_string();
    let namespace = entry.namespace.clone();
    let subject = Subject {
        resource,
        namespace,
        name: prefix.unwrap_or(&entry.name).to_owned(),
        generated: prefix.is_some(),
    };
    let ignored = IgnoredPaths::of(&entry.resource);
    let is_definition = entry.kind == "CustomResourceDefinition";
    let depth = |path: &Path| {
        let is_a_generated_name = prefix.is_some() && path.dotted() == "metadata.name";
        if ignored.contains(path) || is_a_generated_name {
            Depth::Skip
        } else if is_definition && path.dotted() == "spec.versions.schema" {
            Depth::Whole
        } else {
            Depth::Descend
        }
    };
    let kept = match is_pod {
        true if prefix.is_some() => BTreeMap::new(),
        true => leaves(&json!({"status": {"phase": object["status"]["phase"]}})),
        false => leaves_down_to(object, &depth),
    };
    Some((
        subject,
        kept.into_iter()
            .map(|(path, value)| (path, masked(value)))
            .collect(),
    ))
}

fn masked(value: Value) -> Value {
    match value {
        Value::String(text) => VOLATILE.replace_all(&text, ANY).into(),
        Value::Array(items) => items.into_iter().map(masked).collect(),
        Value::Object(fields) => fields
            .into_iter()
            .map(|(key, value)| (key, masked(value)))
            .collect(),
        other => other,
    }
}

/// A `matches` pattern for a value that may have been [`masked`].
fn pattern(value: Value) -> Value {
    match value {
        Value::String(text) if text.contains(ANY) => {
            let parts: Vec<String> = text.split(ANY).map(regex::escape).collect();
            json!({"regex": format!("^{}$", parts.join(r"[0-9A-Za-z.:+-]+"))})
        }
        Value::String(text) => escape(&text).into(),
        Value::Array(items) => items.into_iter().map(pattern).collect(),
        Value::Object(fields) => fields
            .into_iter()
            .map(|(key, value)| (key, pattern(value)))
            .collect(),
        other => other,
    }
}

/// What clean runs agree on.
pub(crate) struct Baseline {
    clean: State,
    /// Subjects, and leaves of subjects, that differ between clean runs.
    unstable: BTreeSet<(Subject, Option<Path>)>,
}

impl Baseline {
    pub(crate) fn new(mut clean: State, others: &[&State]) -> Self {
        let mismatches = others.iter().flat_map(|other| compare(&clean, other));
        let unstable = mismatches
            .map(|mismatch| (mismatch.subject, mismatch.path))
            .collect();
        for (node, count) in others.iter().flat_map(|other| &other.reboots) {
            clean
                .reboots
                .entry(node.clone())
                .and_modify(|most| *most = (*most).max(*count));
        }
        Self { clean, unstable }
    }

    /// The first difference of `state` from the clean runs. `rebooted` names a node once for each
    /// boot that a fault has caused.
    pub(crate) fn judge(&self, state: &State, rebooted: &[&str]) -> Option<Difference> {
        let mismatches = compare(&self.clean, state)
            .into_iter()
            .filter(|mismatch| self.is_stable(mismatch));
        // A missing or extra object says more than a field that differs, so it comes first.
        match mismatches.min_by_key(|mismatch| mismatch.path.is_some()) {
            Some(mismatch) => Some(difference(mismatch)),
            None => self.extra_reboot(state, rebooted),
        }
    }

    fn is_stable(&self, Mismatch { subject, path, .. }: &Mismatch) -> bool {
        !self.unstable.contains(&(subject.clone(), None))
            && !self.unstable.contains(&(subject.clone(), path.clone()))
    }

    fn extra_reboot(&self, state: &State, rebooted: &[&str]) -> Option<Difference> {
        state.reboots.iter().find_map(|(node, count)| {
            let by_faults = rebooted.iter().filter(|its| *its == node).count() as u64;
            let allowed = self.clean.reboots.get(node)? + by_faults;
            (*count > allowed).then(|| Difference {
                class: "an extra reboot".to_owned(),
                description: format!("{node} rebooted {count} times, and not {allowed}"),
                check: json!({
                    "resource": format!("hosts/{node}"),
                    "cel": format!("object.reboots <= {allowed}")
                }),
            })
        })
    }
}

/// One value that differs between two states.
struct Mismatch {
    subject: Subject,
    /// `None` if it is the number of objects that differs.
    path: Option<Path>,
    /// The value in the clean run.
    wanted: Value,
    got: Value,
}

fn compare(clean: &State, other: &State) -> Vec<Mismatch> {
    fn by_key<K: Ord, V>(pairs: &[(K, V)]) -> BTreeMap<&K, &V> {
        pairs.iter().map(|(key, value)| (key, value)).collect()
    }
    let these = by_key(&clean.subjects);
    let those = by_key(&other.subjects);
    let none = Found::default();
    let mut mismatches = Vec::new();
    for subject in these.keys().chain(those.keys()).collect::<BTreeSet<_>>() {
        let this = these.get(subject).copied().unwrap_or(&none);
        let that = those.get(subject).copied().unwrap_or(&none);
        let mut add = |path, wanted, got| {
            mismatches.push(Mismatch {
                subject: (*subject).clone(),
                path,
                wanted,
                got,
            })
        };
        if this.count != that.count {
            add(None, this.count.into(), that.count.into());
        } else if this.leaves != that.leaves {
            let wanted = by_key(&this.leaves);
            let got = by_key(&that.leaves);
            for path in wanted
                .keys()
                .chain(got.keys())
                .filter(|path| wanted.get(*path) != got.get(*path))
            {
                let value_in = |leaves: &BTreeMap<&Path, &Value>| {
                    leaves
                        .get(path)
                        .map_or(Value::Null, |value| (*value).clone())
                };
                add(Some((*path).clone()), value_in(&wanted), value_in(&got));
            }
        }
    }
    mismatches
}

fn difference(
    Mismatch {
        subject,
        path,
        wanted,
        got,
    }: Mismatch,
) -> Difference {
    let Subject {
        resource,
        namespace,
        name,
        generated,
    } = subject;
    let title = format!("{resource}/{name}{}", if generated { "*" } else { "" });
    let mut check = match generated {
        true => {
            json!({
                "resource": resource,
                "where": {"matches": {"metadata": {"generateName": name}}}
            })
        }
        false => json!({"resource": title}),
    };
    if !namespace.is_empty() {
        check["namespace"] = namespace.into();
    }
    let Some(path) = path else {
        let class = if got.as_u64() > wanted.as_u64() {
            "an orphan"
        } else {
            "a missing object"
        };
        let description = format!("there are {got} of {title}, and {wanted} in the clean run");
        check["count"] = wanted;
        return Difference {
            class: format!("{class} in {resource}"),
            description,
            check,
        };
    };
    let description = match resource == "secrets" && path.fields().next() == Some("data") {
        true => format!("{path} of {title} is not as in the clean run"),
        false => format!(
            "{path} of {title} is {}, and {} in the clean run",
            brief(&got),
            brief(&wanted)
        ),
    };
    match &wanted {
        // A pattern would let a longer list pass, or one in another order.
        Value::Array(_) if !wanted.to_string().contains(ANY) => {
            check["cel"] = escape(&format!("{} == {wanted}", path.expression())).into();
        }
        Value::Array(items) => {
            check["cel"] = format!("size({}) == {}", path.expression(), items.len()).into();
            check["matches"] = path.pattern(pattern(wanted));
        }
        _ => check["matches"] = path.pattern(pattern(wanted)),
    }
    Difference {
        class: format!("a different {} in {resource}", path.dotted()),
        description,
        check,
    }
}
