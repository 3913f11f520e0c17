//! The state that a run ends in, without what may rightly differ between runs, and how two states differ.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::ignored::{IgnoredPaths, VOLATILE, is_ignored_resource};
use crate::{
    check::brief,
    journal::{Entry, Journal},
    leaves::{Depth, Path, leaves, leaves_down_to},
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
pub(super) struct State {
    subjects: Vec<(Subject, Found)>,
    reboots: BTreeMap<String, u64>,
}

/// One way in which a state is not the clean run's.
#[derive(Clone, Debug)]
pub(super) struct Difference {
    /// The same for like differences.
    pub(super) class: String,
    pub(super) description: String,
    /// A check that the clean state passes and this one fails.
    pub(super) check: Value,
}

impl State {
    pub(super) fn of(journal: &Journal) -> Self {
        let mut subjects = BTreeMap::<Subject, Found>::new();
        let mut reboots = BTreeMap::new();
        let resources = journal.resources().into_iter().filter(|resource| !is_ignored_resource(resource));
        for entry in resources.flat_map(|resource| journal.current(&resource)) {
            let object = entry.value();
            reboots.extend(
                object["reboots"].as_u64().filter(|_| !entry.is_write()).map(|count| (entry.name.clone(), count)),
            );
            if let Some((subject, leaves)) = summarize(&entry, &object) {
                let found = subjects.entry(subject).or_insert_with(|| Found { count: 0, leaves: leaves.clone() });
                found.count += 1;
                // Objects with one `generateName` cannot be told apart, so only what they all have is compared.
                if found.count > 1 {
                    found.leaves.retain(|leaf| leaves.contains(leaf));
                }
            }
        }
        Self { subjects: subjects.into_iter().collect(), reboots }
    }
}

fn summarize(entry: &Entry, object: &Value) -> Option<(Subject, Vec<(Path, Value)>)> {
    let is_pod = entry.resource.is("", "pods");
    if VOLATILE.is_match(&entry.name) {
        return None;
    }
    // Rendered configs and pods that have ended stay as history, until a drain happens to take them.
    if (entry.kind == "MachineConfig" && entry.name.starts_with("rendered-"))
        || (is_pod && (object["status"]["phase"] == "Failed" || object["status"]["phase"] == "Succeeded"))
    {
        return None;
    }
    let prefix = object["metadata"]["generateName"].as_str();
    let resource = entry.resource.to_string();
    let namespace = entry.namespace.clone();
    let subject =
        Subject { resource, namespace, name: prefix.unwrap_or(&entry.name).to_owned(), generated: prefix.is_some() };
    let ignored = IgnoredPaths::of(&entry.resource);
    let is_definition = entry.kind == "CustomResourceDefinition";
    let depth = |path: &Path| match () {
        () if ignored.contains(path) => Depth::Skip,
        () if prefix.is_some() && path.dotted() == "metadata.name" => Depth::Skip,
        () if is_definition && path.dotted() == "spec.versions.schema" => Depth::Whole,
        () => Depth::Descend,
    };
    let kept = match is_pod {
        true if prefix.is_some() => BTreeMap::new(),
        true => leaves(&json!({"status": {"phase": object["status"]["phase"]}})),
        false => leaves_down_to(object, &depth),
    };
    Some((subject, kept.into_iter().map(|(path, value)| (path, masked(value))).collect()))
}

fn masked(value: Value) -> Value {
    match value {
        Value::String(text) => VOLATILE.replace_all(&text, ANY).into(),
        Value::Array(items) => items.into_iter().map(masked).collect(),
        Value::Object(fields) => fields.into_iter().map(|(key, value)| (key, masked(value))).collect(),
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
        Value::String(text) => text.replace("$(", "$$(").into(),
        Value::Array(items) => items.into_iter().map(pattern).collect(),
        Value::Object(fields) => fields.into_iter().map(|(key, value)| (key, pattern(value))).collect(),
        other => other,
    }
}

/// What clean runs agree on.
pub(super) struct Baseline {
    clean: State,
    /// Subjects, and leaves of subjects, that differ between clean runs.
    unstable: BTreeSet<(Subject, Option<Path>)>,
}

impl Baseline {
    pub(super) fn new(mut clean: State, others: &[&State]) -> Self {
        let unstable =
            others.iter().flat_map(|other| compare(&clean, other)).map(|(subject, path, ..)| (subject, path)).collect();
        for (node, count) in others.iter().flat_map(|other| &other.reboots) {
            clean.reboots.entry(node.clone()).and_modify(|most| *most = (*most).max(*count));
        }
        Self { clean, unstable }
    }

    /// The first difference of `state`, in which each node of `rebooted` was booted once more by a fault.
    pub(super) fn judge(&self, state: &State, rebooted: &[&str]) -> Option<Difference> {
        let stable = |(subject, path, ..): &Mismatch| {
            !self.unstable.contains(&(subject.clone(), None))
                && !self.unstable.contains(&(subject.clone(), path.clone()))
        };
        let mismatch =
            compare(&self.clean, state).into_iter().filter(stable).min_by_key(|(_, path, ..)| path.is_some());
        mismatch.map(difference).or_else(|| {
            state.reboots.iter().find_map(|(node, count)| {
                let allowed = self.clean.reboots.get(node)? + rebooted.iter().filter(|its| *its == node).count() as u64;
                (*count > allowed).then(|| Difference {
                    class: "an extra reboot".to_owned(),
                    description: format!("{node} rebooted {count} times, and not {allowed}"),
                    check: json!({"resource": format!("hosts/{node}"), "cel": format!("object.reboots <= {allowed}")}),
                })
            })
        })
    }
}

/// A subject, a leaf of it or else its count, the clean value and the other.
type Mismatch = (Subject, Option<Path>, Value, Value);

fn compare(clean: &State, other: &State) -> Vec<Mismatch> {
    fn by_key<K: Ord, V>(pairs: &[(K, V)]) -> BTreeMap<&K, &V> {
        pairs.iter().map(|(key, value)| (key, value)).collect()
    }
    let these = by_key(&clean.subjects);
    let those = by_key(&other.subjects);
    let none = Found::default();
    let mut mismatches = Vec::new();
    for subject in these.keys().chain(those.keys()).collect::<BTreeSet<_>>() {
        let [this, that] = [&these, &those].map(|subjects| *subjects.get(subject).unwrap_or(&&none));
        if this.count != that.count {
            mismatches.push(((*subject).clone(), None, this.count.into(), that.count.into()));
        } else if this.leaves != that.leaves {
            let wanted = by_key(&this.leaves);
            let got = by_key(&that.leaves);
            for path in wanted.keys().chain(got.keys()).filter(|path| wanted.get(*path) != got.get(*path)) {
                let [wanted, got] =
                    [&wanted, &got].map(|leaves| leaves.get(path).copied().cloned().unwrap_or_default());
                mismatches.push(((*subject).clone(), Some((*path).clone()), wanted, got));
            }
        }
    }
    mismatches
}

fn difference((subject, path, wanted, got): Mismatch) -> Difference {
    let Subject { resource, namespace, name, generated } = subject;
    let title = format!("{resource}/{name}{}", if generated { "*" } else { "" });
    let mut check = match generated {
        true => json!({"resource": resource, "where": {"matches": {"metadata": {"generateName": name}}}}),
        false => json!({"resource": title}),
    };
    if !namespace.is_empty() {
        check["namespace"] = namespace.into();
    }
    let Some(path) = path else {
        let class = if got.as_u64() > wanted.as_u64() { "an orphan" } else { "a missing object" };
        let description = format!("there are {got} of {title}, and {wanted} in the clean run");
        check["count"] = wanted;
        return Difference { class: format!("{class} in {resource}"), description, check };
    };
    let description = match resource == "secrets" && path.fields().next() == Some("data") {
        true => format!("{path} of {title} is not as in the clean run"),
        false => format!("{path} of {title} is {}, and {} in the clean run", brief(&got), brief(&wanted)),
    };
    match &wanted {
        // A pattern would let a longer list pass, or one in another order.
        Value::Array(_) if !wanted.to_string().contains(ANY) => {
            check["cel"] = format!("{} == {wanted}", path.expression()).replace("$(", "$$(").into();
        }
        Value::Array(items) => {
            check["cel"] = format!("size({}) == {}", path.expression(), items.len()).into();
            check["matches"] = path.pattern(pattern(wanted));
        }
        _ => check["matches"] = path.pattern(pattern(wanted)),
    }
    Difference { class: format!("a different {} in {resource}", path.dotted()), description, check }
}
