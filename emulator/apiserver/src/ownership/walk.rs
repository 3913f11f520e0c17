//! Walks over objects by their shape: listing, comparing, merging and removing fields.
//!
//! The shape says which values have one owner as a whole, and what tells the items of a list apart.
//!
//! Upstream: `sigs.k8s.io/structured-merge-diff/v6/typed/tofieldset.go`, `compare.go`, `merge.go`,
//! `remove.go`, `validate.go`.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::set::{FieldSet, field_step, spell};
use crate::json::{self, Json, Map};
use crate::schema::{Identity, List, Scalar, Shape};

/// The step that names a list item. Keys that the item leaves out take their defaults.
fn item_step(list: &List, item: &Value) -> String {
    let Identity::Keys(keys) = &list.identity else {
        return format!("v:{item}");
    };
    let default = |key: &str| {
        let zero = || {
            if let Shape::Named(named, _) = &list.items {
                named.zero().get(key)
            } else {
                None
            }
        };
        list.items
            .as_struct()?
            .property(key)?
            .default
            .as_ref()
            .or_else(zero)
    };
    let present = keys.iter().filter_map(|key| {
        Some(format!(
            "{key:?}:{}",
            item.get(key).or_else(|| default(key))?
        ))
    });
    format!("k:{{{}}}", present.collect::<Vec<_>>().join(","))
}

/// The parts of a value that can have owners of their own.
enum Parts<'a> {
    Fields(&'a Map),
    Items(&'a List, &'a [Value]),
    None,
}

fn parts<'a>(shape: &'a Shape, value: Option<&'a Value>) -> Parts<'a> {
    match (value, shape.as_list()) {
        _ if shape.is_atomic() => Parts::None,
        (Some(Value::Object(map)), None) if !map.is_empty() => Parts::Fields(map),
        (Some(Value::Array(items)), Some(list)) if !items.is_empty() => Parts::Items(list, items),
        _ => Parts::None,
    }
}

/// The fields that an applied configuration claims.
pub(super) fn claimed(shape: &Shape, value: &Value) -> FieldSet {
    let mut set = FieldSet::default();
    match parts(shape, Some(value)) {
        Parts::Fields(map) => {
            for (key, item) in map {
                let mut child = claimed(shape.member_or_any(key), item);
                child.member |= !shape.declares(key);
                set.graft(|| field_step(key), child);
            }
        }
        Parts::Items(list, items) => {
            for item in items {
                set.graft(
                    || item_step(list, item),
                    FieldSet {
                        member: true,
                        ..claimed(&list.items, item)
                    },
                );
            }
        }
        Parts::None => {
            set.member = shape.is_atomic() || shape.as_list().is_none() || value.is_null()
        }
    }
    set
}

#[derive(Default)]
pub(super) struct Difference {
    /// Added or modified.
    pub(super) changed: FieldSet,
    pub(super) removed: FieldSet,
}

impl Difference {
    fn graft(&mut self, step: impl Fn() -> String, child: Self) {
        self.changed.graft(&step, child.changed);
        self.removed.graft(&step, child.removed);
    }

    fn fields(&mut self, shape: &Shape, old: Option<&Map>, new: Option<&Map>) {
        let mut kept = 0;
        for (key, item) in new.into_iter().flatten() {
            let before = old.and_then(|old| json::member(old, key));
            kept += usize::from(before.is_some());
            if before != Some(item) {
                self.graft(
                    || field_step(key),
                    compare(shape.member_or_any(key), before, Some(item)),
                );
            }
        }
        let shrunk = old.filter(|old| old.len() > kept);
        for (key, item) in shrunk
            .into_iter()
            .flatten()
            .filter(|(key, _)| new.is_none_or(|new| !new.contains_key(*key)))
        {
            self.graft(
                || field_step(key),
                compare(shape.member_or_any(key), Some(item), None),
            );
        }
    }

    fn items(&mut self, list: &List, old: &[Value], new: &[Value]) {
        let mut pairs: BTreeMap<String, [Vec<&Value>; 2]> = BTreeMap::new();
        for (side, items) in [old, new].into_iter().enumerate() {
            for item in items {
                pairs.entry(item_step(list, item)).or_default()[side].push(item);
            }
        }
        for (step, [old, new]) in pairs.into_iter().filter(|(_, [old, new])| old != new) {
            let child = if old.len() > 1 || new.len() > 1 {
                // Items that share a key are owned together.
                let whole = |member| FieldSet {
                    member,
                    ..FieldSet::default()
                };
                Self {
                    changed: whole(!new.is_empty()),
                    removed: whole(new.is_empty()),
                }
            } else {
                compare(&list.items, old.first().copied(), new.first().copied())
            };
            self.graft(|| step.clone(), child);
        }
    }
}

/// The fields in which `new` differs from `old`. `None` stands for a value that is not there.
pub(super) fn compare(shape: &Shape, old: Option<&Value>, new: Option<&Value>) -> Difference {
    let mut difference = Difference::default();
    let is_scalar =
        |value: Option<&Value>| value.is_some_and(|value| !value.is_null() && !value.is_object());
    let mut replaced = false;
    match (parts(shape, old), parts(shape, new)) {
        (Parts::Fields(old), Parts::Fields(new)) => difference.fields(shape, Some(old), Some(new)),
        (Parts::Fields(old), _) => {
            difference.fields(shape, Some(old), None);
            replaced = is_scalar(new);
        }
        (_, Parts::Fields(new)) => {
            difference.fields(shape, None, Some(new));
            replaced = is_scalar(old);
        }
        (Parts::Items(list, old), Parts::Items(_, new)) => difference.items(list, old, new),
        (Parts::Items(list, old), Parts::None) => difference.items(list, old, &[]),
        (Parts::None, Parts::Items(list, new)) => difference.items(list, &[], new),
        (Parts::None, Parts::None) => replaced = old != new,
    }
    difference.changed.member = new.is_some() && (old.is_none() || replaced);
    difference.removed.member = new.is_none();
    difference
}

/// Lays an applied configuration over a live value.
pub(super) fn merge(shape: &Shape, live: &mut Value, applied: &Value) {
    match (&mut *live, applied, shape.as_list()) {
        _ if shape.is_atomic() => live.clone_from(applied),
        (Value::Object(map), Value::Object(applied), _) => {
            for (key, item) in applied {
                merge(
                    shape.member_or_any(key),
                    map.entry(key).or_insert(Value::Null),
                    item,
                );
            }
        }
        (Value::Array(items), Value::Array(applied), Some(list)) => {
            merge_items(list, items, applied)
        }
        // An applied null leaves a struct or a list alone, as other managers may own parts of it.
        (Value::Object(map), Value::Null, _) if !map.is_empty() && !matches!(shape, Shape::Any) => {
        }
        (Value::Array(items), Value::Null, Some(_)) if !items.is_empty() => {}
        _ => live.clone_from(applied),
    }
}

/// Applied items take the applied order. The others stay where they were among them.
fn merge_items(list: &List, items: &mut Vec<Value>, applied: &[Value]) {
    let live = std::mem::take(items);
    let live_steps: Vec<_> = live.iter().map(|item| item_step(list, item)).collect();
    let live_index: BTreeMap<_, _> = live_steps.iter().zip(0..).collect();
    let applied_steps: Vec<_> = applied.iter().map(|item| item_step(list, item)).collect();
    let is_applied: BTreeSet<_> = applied_steps.iter().collect();
    let mut shared = applied_steps
        .iter()
        .filter(|step| live_index.contains_key(step))
        .peekable();
    let mut remaining = live_steps.iter().zip(&live).peekable();
    for (step, item) in applied_steps.iter().zip(applied) {
        let next_shared = shared.peek().copied();
        while let Some((live_step, live_item)) =
            remaining.next_if(|(live_step, _)| Some(*live_step) != next_shared)
        {
            if !is_applied.contains(live_step) {
                items.push(live_item.clone());
            }
        }
        let mut merged = Value::Null;
        if shared.next_if_eq(&step).is_some() {
            merged = live[live_index[step]].clone();
            remaining.next();
        }
        merge(&list.items, &mut merged, item);
        items.push(merged);
    }
    items.extend(
        remaining
            .filter(|(step, _)| !is_applied.contains(step))
            .map(|(_, item)| item.clone()),
    );
}

/// Removes what the manager applied `last` time and nobody has `kept`.
pub(super) fn prune(shape: &Shape, value: &mut Value, last: &FieldSet, kept: &FieldSet) {
    let nobody = FieldSet::default();
    // A declared field counts as claimed when anything below it is.
    let survives = |step: &str, declared: bool, shape: &Shape, item: &mut Value| {
        let Some(last) = last.children.get(step) else {
            return true;
        };
        let kept = kept.children.get(step).unwrap_or(&nobody);
        let was_claimed = last.member || declared;
        let is_claimed = kept.member || (declared && !kept.is_empty());
        if was_claimed && !is_claimed {
            return false;
        }
        prune(shape, item, last, kept);
        true
    };
    let emptied = match (&mut *value, shape.as_list()) {
        _ if shape.is_atomic() || last.children.is_empty() => false,
        (Value::Object(map), _) if !map.is_empty() => {
            map.retain(|key, item| {
                survives(
                    &field_step(key),
                    shape.declares(key),
                    shape.member_or_any(key),
                    item,
                )
            });
            map.is_empty()
        }
        (Value::Array(items), Some(list)) if !items.is_empty() => {
            items.retain_mut(|item| survives(&item_step(list, item), false, &list.items, item));
            items.is_empty()
        }
        _ => false,
    };
    if emptied {
        *value = Value::Null;
    }
}

/// Lists where an applied configuration does not fit its shape.
pub(super) fn check(shape: &Shape, value: &Value, path: &str, problems: &mut Vec<String>) {
    let mut problem = |text: String| problems.push(format!("{path}: {text}"));
    match (shape, value) {
        (Shape::Any, _) | (_, Value::Null) => {}
        (Shape::Scalar(scalar), _) => {
            let (fits, wanted) = match scalar {
                Scalar::String | Scalar::Bytes => (value.is_string(), "string"),
                Scalar::Bool => (value.is_boolean(), "boolean"),
                Scalar::Int32 | Scalar::Int64 | Scalar::Double => {
                    (value.is_number(), "numeric (int or float)")
                }
                _ => (true, ""),
            };
            if !fits && value.is_string() && *scalar != Scalar::Bool {
                problem(format!("expected {wanted}, got string"));
            } else if !fits {
                problem(format!(
                    "expected {wanted}, got &value.valueUnstructured{{Value:{value}}}"
                ));
            }
        }
        (Shape::List(list), Value::Array(items)) => check_items(list, items, path, problems),
        (Shape::List(_), _) => problem(format!("expected list, got &{{{}}}", plain(value))),
        (_, Value::Object(map)) => {
            for (key, item) in map {
                match shape.member(key) {
                    Some(member) => check(member, item, &format!("{path}.{key}"), problems),
                    None => {
                        return problems
                            .push(format!("{path}.{key}: field not declared in schema"));
                    }
                }
            }
        }
        _ => problem(format!("expected map, got &{{{}}}", plain(value))),
    }
}

fn plain(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned)
}

fn check_items(list: &List, items: &[Value], path: &str, problems: &mut Vec<String>) {
    let mut seen = BTreeSet::new();
    for (index, item) in items.iter().enumerate() {
        if matches!(list.identity, Identity::Atomic) {
            check(&list.items, item, &format!("{path}[{index}]"), problems);
            continue;
        }
        let step = item_step(list, item);
        if let Identity::Keys(keys) = &list.identity
            && step == "k:{}"
        {
            let keys: Vec<_> = keys.iter().map(|key| format!("{key:?}")).collect();
            let problem = match item.entries("").next() {
                None if !item.is_object() => {
                    "associative list with keys may not have non-map elements".to_owned()
                }
                _ => format!(
                    "associative list with keys has an element that omits all key fields [{}] \
                     (and doesn't have default values for any key fields)",
                    keys.join(" ")
                ),
            };
            return problems.push(format!("{path}: element {index}: {problem}"));
        }
        let spelled = spell(&step);
        if !seen.insert(step) {
            problems.push(format!("{path}: duplicate entries for key {spelled}"));
        }
        check(&list.items, item, &format!("{path}{spelled}"), problems);
    }
}
