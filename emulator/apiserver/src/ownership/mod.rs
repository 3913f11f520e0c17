//! Field ownership: `managedFields` for every write, and server-side apply.
//!
//! An ordinary write takes the fields that it changes from their owners. An apply merges its
//! configuration into the object, removes what it no longer names, and conflicts where it changes a
//! field of another manager.
//!
//! `object` pairs an object with its owners, each of which is an `entry` with a `set` of fields.
//! `walk` compares and merges objects.
//!
//! Upstream: `k8s.io/apimachinery/pkg/util/managedfields/internal/structuredmerge.go`,
//! `sigs.k8s.io/structured-merge-diff/v6/merge/update.go`.
//!
//! Differences: Ownership is not translated between the versions of a custom kind.

pub(crate) mod entry;
mod object;
mod set;
mod walk;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use self::entry::{Entry, Fields, Operation};
pub(crate) use self::object::Object;
use self::set::FieldSet;
use self::walk::Difference;
use crate::json::{self, Json};
use crate::registry::builtin_kind;
use crate::schema::Shape;
use crate::status::{ApiError, Result};
use crate::versions;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
const MAX_UPDATERS: usize = 10;

/// One manager's write.
pub(crate) struct Manager<'a> {
    pub(crate) name: &'a str,
    pub(crate) api_version: &'a str,
    pub(crate) subresource: &'a str,
    pub(crate) shape: &'a Shape,
    /// Fields that this write cannot change, and so does not come to own.
    pub(crate) ignored: &'a [&'a str],
    pub(crate) time: &'a str,
}

impl Manager<'_> {
    fn entry(&self, operation: Operation, set: FieldSet) -> Entry {
        Entry {
            manager: self.name.to_owned(),
            operation,
            api_version: self.api_version.to_owned(),
            time: Some(self.time.to_owned()),
            subresource: self.subresource.to_owned(),
            fields: Fields::new(set),
        }
    }

    /// Drops what nobody owns: the object's identity, and what this write ignores.
    fn strip(&self, set: &mut FieldSet) {
        const UNOWNED: [&str; 8] = [
            "name",
            "namespace",
            "creationTimestamp",
            "selfLink",
            "uid",
            "generation",
            "managedFields",
            "resourceVersion",
        ];
        set.member = false;
        set.children.retain(|step, child| {
            if step == "f:metadata" {
                child.member = false;
                child
                    .children
                    .retain(|step, _| !UNOWNED.contains(&&step[2..]));
            }
            step != "f:apiVersion" && step != "f:kind" && !child.is_empty()
        });
        for path in self.ignored {
            set.remove_tree(path);
        }
    }

    fn difference(&self, old: &Value, new: &Value) -> Difference {
        let mut difference = walk::compare(self.shape, Some(old), Some(new));
        self.strip(&mut difference.changed);
        self.strip(&mut difference.removed);
        difference
    }

    /// A manager owns fields by the names of its own version. So where a built-in kind has managers
    /// in another version, the change is worked out in that one too.
    fn differences_in_other_versions(
        &self,
        entries: &[Entry],
        old: &Value,
        new: &Value,
    ) -> BTreeMap<String, Difference> {
        let mut differences = BTreeMap::new();
        for entry in entries
            .iter()
            .filter(|entry| entry.api_version != self.api_version)
        {
            let is_built_in = builtin_kind(self.api_version, new.text("kind")).is_some();
            let Some(kind) =
                builtin_kind(&entry.api_version, new.text("kind")).filter(|_| is_built_in)
            else {
                continue;
            };
            let [old, new] = [old, new].map(|object| {
                let mut converted = object.clone();
                versions::convert(&mut converted, kind);
                converted
            });
            let difference = Manager {
                shape: kind.shape(),
                ..*self
            }
            .difference(&old, &new);
            differences.insert(entry.api_version.clone(), difference);
        }
        differences
    }

    /// Records an ordinary write: the manager takes every field that it changed.
    pub(crate) fn update(&self, old: &Value, new: &Value, entries: &mut Vec<Entry>) {
        let Difference {
            mut changed,
            removed,
        } = self.difference(old, new);
        release(entries, &removed);
        for (api_version, difference) in self.differences_in_other_versions(entries, old, new) {
            release_in(entries, &api_version, &difference);
        }
        if !changed.is_empty() {
            let is_own = |entry: &Entry| {
                entry.operation == Operation::Update
                    && (&*entry.manager, &*entry.api_version, &*entry.subresource)
                        == (self.name, self.api_version, self.subresource)
            };
            let previous = entries
                .iter()
                .position(is_own)
                .map(|index| entries.remove(index));
            release(entries, &changed);
            entries.push(match previous {
                Some(entry) if entry.fields.set.includes(&changed) => Entry {
                    time: Some(self.time.to_owned()),
                    ..entry
                },
                previous => {
                    if let Some(previous) = previous {
                        changed.add(&previous.fields.set);
                    }
                    self.entry(Operation::Update, changed)
                }
            });
        }
        tidy(entries);
    }

    /// Merges an applied configuration into the live object.
    pub(crate) fn apply(&self, live: &Object, applied: Value, force: bool) -> Result<Object> {
        self.check(&applied)?;
        let mut value = live.value.clone();
        walk::merge(self.shape, &mut value, &applied);
        let mut claimed = walk::claimed(self.shape, &applied);
        let mut kept = claimed.clone();
        self.strip(&mut claimed);
        let mut own = self.entry(Operation::Apply, claimed);
        let mut entries = live.managed.clone();
        let previous = entries
            .iter()
            .position(|entry| entry.same_manager(&own))
            .map(|index| entries.remove(index));
        // What this manager applied last time and has now left out is removed, unless somebody else
        // owns it too.
        if let Some(previous) = &previous {
            for entry in &entries {
                kept.add(&entry.fields.set);
            }
            kept.add(&FieldSet::of_path("metadata"));
            walk::prune(self.shape, &mut value, &previous.fields.set, &kept);
        }

        let Difference { changed, removed } = self.difference(&live.value, &value);
        let translated = self.differences_in_other_versions(&entries, &live.value, &value);
        if !force {
            self.refuse_conflicts(&live.value, &entries, &changed, &translated)?;
        }
        for (api_version, difference) in &translated {
            release_in(&mut entries, api_version, difference);
        }
        release(&mut entries, &changed);
        release(&mut entries, &removed);
        if value == live.value {
            own.time = previous.and_then(|previous| previous.time);
        }
        entries.push(own);
        tidy(&mut entries);

        if self.name == "kubectl" {
            refresh_last_applied(&mut value, applied);
        }
        Ok(Object {
            value,
            managed: entries,
        })
    }

    fn check(&self, applied: &Value) -> Result<()> {
        let mut problems = Vec::new();
        walk::check(self.shape, applied, "", &mut problems);
        let problems = match &problems[..] {
            [] => return Ok(()),
            [only] => only.clone(),
            several => format!("errors:\n  {}", several.join("\n  ")),
        };
        let slash = if self.api_version.contains('/') {
            ""
        } else {
            "/"
        };
        Err(ApiError::unclassified(format_args!(
            "failed to create typed patch object ({}/{}; {slash}{}, Kind={}): {problems}",
            applied.namespace(),
            applied.name(),
            self.api_version,
            applied.text("kind"),
        )))
    }

    /// What kubectl may take over without force: fields that are still as it last applied them.
    fn client_side_fields(&self, live: &Value) -> Option<FieldSet> {
        if self.name != "kubectl" {
            return None;
        }
        let last = json::parse(live.annotation(LAST_APPLIED)?.as_bytes())
            .ok()?
            .value;
        let mut fields = walk::claimed(self.shape, &last);
        let drift = self.difference(&last, live);
        fields.subtract(&drift.changed);
        fields.subtract(&drift.removed);
        Some(fields)
    }

    fn refuse_conflicts(
        &self,
        live: &Value,
        others: &[Entry],
        changed: &FieldSet,
        translated: &BTreeMap<String, Difference>,
    ) -> Result<()> {
        let mut contested = changed.clone();
        contested.subtract(&self.client_side_fields(live).unwrap_or_default());
        let conflicts = others.iter().map(|entry| {
            let contested = translated
                .get(&entry.api_version)
                .map_or(&contested, |difference| &difference.changed);
            (
                describe(entry),
                entry.fields.set.intersection(contested).paths(),
            )
        });
        let mut conflicts: Vec<_> = conflicts.filter(|(_, paths)| !paths.is_empty()).collect();
        conflicts.sort();
        let message = match &conflicts[..] {
            [] => return Ok(()),
            [(manager, paths)] if paths.len() == 1 => {
                format!("1 conflict: conflict with {manager}: {}", paths[0])
            }
            _ => {
                let count: usize = conflicts.iter().map(|(_, paths)| paths.len()).sum();
                let lines = conflicts.iter().map(|(manager, paths)| {
                    format!("conflicts with {manager}:\n- {}", paths.join("\n- "))
                });
                format!(
                    "{count} conflicts: {}",
                    lines.collect::<Vec<_>>().join("\n")
                )
            }
        };
        let causes = conflicts.iter().flat_map(|(manager, paths)| {
            let message = format!("conflict with {manager}");
            paths.iter().map(move |path| {
                json!({
                    "reason": "FieldManagerConflict",
                    "message": message,
                    "field": path
                })
            })
        });
        Err(causes.fold(
            ApiError::new(409, "Conflict", format_args!("Apply failed with {message}")),
            ApiError::with_cause,
        ))
    }
}

/// kubectl can go back to client-side apply only while its annotation stays current.
fn refresh_last_applied(object: &mut Value, mut applied: Value) {
    if object.annotation(LAST_APPLIED).is_none_or(str::is_empty) {
        return;
    }
    if let Some(Value::Object(annotations)) = applied.at_mut("metadata.annotations") {
        annotations.remove(LAST_APPLIED);
    }
    object["metadata"]["annotations"][LAST_APPLIED] = format!("{applied}\n").into();
}

/// A manager as a conflict names it.
fn describe(entry: &Entry) -> String {
    let mut text = format!("{:?}", entry.manager);
    if !entry.subresource.is_empty() {
        text += &format!(" with subresource {:?}", entry.subresource);
    }
    if entry.operation == Operation::Update {
        text += &format!(" using {}", entry.api_version);
    }
    text
}

/// Takes `fields` from whoever owns them.
fn release(entries: &mut [Entry], fields: &FieldSet) {
    for entry in entries
        .iter_mut()
        .filter(|entry| !entry.fields.set.intersection(fields).is_empty())
    {
        let mut set = entry.fields.set.clone();
        set.subtract(fields);
        entry.fields = Fields::new(set);
    }
}

/// Takes what has changed from its owners in one version.
fn release_in(entries: &mut [Entry], api_version: &str, difference: &Difference) {
    for entry in entries
        .iter_mut()
        .filter(|entry| entry.api_version == api_version)
    {
        release(std::slice::from_mut(entry), &difference.changed);
        release(std::slice::from_mut(entry), &difference.removed);
    }
}

/// Drops empty entries, sorts the rest, and folds the oldest updaters into one if there are too
/// many.
fn tidy(entries: &mut Vec<Entry>) {
    entries.retain(|entry| !entry.fields.set.is_empty());
    fn sort_key(entry: &Entry) -> impl Ord {
        (
            entry.operation,
            &entry.time,
            &entry.manager,
            &entry.api_version,
            &entry.subresource,
        )
    }
    entries.sort_by(|a, b| sort_key(a).cmp(&sort_key(b)));
    let first = entries.partition_point(|entry| entry.operation == Operation::Apply);
    while entries.len() - first > MAX_UPDATERS {
        let oldest = entries.remove(first);
        let mut set = oldest.fields.set.clone();
        set.add(&entries[first].fields.set);
        let manager = "ancient-changes".to_owned();
        entries[first] = Entry {
            manager,
            subresource: String::new(),
            fields: Fields::new(set),
            ..entries[first].clone()
        };
    }
}

/// The owners of the field at `path`, as owners of a Scale's `spec.replicas`.
pub(crate) fn to_scale(entries: &[Entry], path: &str) -> Vec<Entry> {
    let replicas = FieldSet::of_path(path);
    let fields = Fields::new(FieldSet::of_path("spec.replicas"));
    let owners = entries
        .iter()
        .filter(|entry| entry.fields.set.includes(&replicas));
    owners
        .map(|entry| Entry {
            api_version: "autoscaling/v1".to_owned(),
            fields: fields.clone(),
            ..entry.clone()
        })
        .collect()
}

/// Carries the owners of a Scale's `spec.replicas` back to the field at `path` of its parent.
pub(crate) fn from_scale(entries: &mut Vec<Entry>, scale: &[Entry], path: &str, api_version: &str) {
    let replicas = FieldSet::of_path(path);
    release(entries, &replicas);
    for owner in scale.iter().filter(|entry| {
        entry
            .fields
            .set
            .includes(&FieldSet::of_path("spec.replicas"))
    }) {
        let api_version = api_version.to_owned();
        let fields = Fields::new(replicas.clone());
        let owner = Entry {
            api_version,
            fields,
            time: None,
            ..owner.clone()
        };
        match entries.iter_mut().find(|entry| entry.same_manager(&owner)) {
            Some(entry) => {
                let mut set = replicas.clone();
                set.add(&entry.fields.set);
                entry.fields = Fields::new(set);
            }
            None => entries.push(owner),
        }
    }
    tidy(entries);
}
