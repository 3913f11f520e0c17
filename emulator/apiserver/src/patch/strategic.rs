//! Strategic merge patches: merge patches that know the keys of lists, with `$` directives.
//!
//! A list with a merge key is merged item by item, and any other list is replaced. Directives
//! delete or replace parts, and set the order of a list.
//!
//! Upstream: `k8s.io/apimachinery/pkg/util/strategicpatch/patch.go`.

use serde_json::Value;

use crate::json::{Json, Map};
use crate::schema::Shape;
use crate::status::{ApiError, Result};

const RETAIN_KEYS: &str = "$retainKeys";
const DIRECTIVE: &str = "$patch";
const ORDER: &str = "$setElementOrder/";
const DELETIONS: &str = "$deleteFromPrimitiveList/";

pub(crate) fn apply(shape: &Shape, target: &mut Value, patch: &Value) -> Result<()> {
    match (&mut *target, patch) {
        (Value::Object(map), Value::Object(patch)) => merge_object(shape, map, patch),
        (Value::Array(items), Value::Array(patch)) if patch_key(shape).is_some() => {
            merge_list(shape, items, patch, None)
        }
        _ => {
            *target = without_directives(patch);
            Ok(())
        }
    }
}

fn patch_key(shape: &Shape) -> Option<&str> {
    shape.as_list()?.patch_key.as_deref()
}

/// What a part of the patch becomes where it has nothing to merge with.
fn without_directives(patch: &Value) -> Value {
    let is_directive = |value: &Value| value.get(DIRECTIVE).is_some();
    match patch {
        Value::Object(_) if is_directive(patch) => Value::Null,
        Value::Object(map) => {
            let kept = map.iter().filter(|(key, value)| {
                !(value.is_null()
                    || is_directive(value)
                    || *key == RETAIN_KEYS
                    || key.starts_with(ORDER)
                    || key.starts_with(DELETIONS))
            });
            kept.map(|(key, value)| (key.clone(), without_directives(value)))
                .collect()
        }
        Value::Array(items) => items
            .iter()
            .filter(|item| !is_directive(item))
            .map(without_directives)
            .collect(),
        scalar => scalar.clone(),
    }
}

/// A value as Go prints it.
fn go_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => "<nil>".to_owned(),
        Value::Array(items) => format!(
            "[{}]",
            items.iter().map(go_text).collect::<Vec<_>>().join(" ")
        ),
        Value::Object(map) => {
            format!(
                "map[{}]",
                map.iter()
                    .map(|(key, value)| format!("{key}:{}", go_text(value)))
                    .collect::<Vec<_>>()
                    .join(" ")
            )
        }
        other => other.to_string(),
    }
}

fn unknown_directive(patch: &Value) -> ApiError {
    ApiError::unclassified(format_args!(
        "unknown patch type: {} in map: {}",
        go_text(&patch[DIRECTIVE]),
        go_text(patch)
    ))
}

fn merge_object(shape: &Shape, map: &mut Map, patch: &Map) -> Result<()> {
    if let Some(directive) = patch.get(DIRECTIVE) {
        *map = match directive.as_str() {
            Some("replace") => patch
                .clone()
                .into_iter()
                .filter(|(key, _)| key != DIRECTIVE)
                .collect(),
            Some("delete") => Map::new(),
            _ => return Err(unknown_directive(&patch.clone().into())),
        };
        return Ok(());
    }
    if let Some(retained) = patch.get(RETAIN_KEYS) {
        retain_keys(map, patch, retained)?;
    }
    for (key, value) in patch {
        if let Some(field) = key.strip_prefix(ORDER) {
            let order = value.as_array().ok_or_else(|| {
                ApiError::bad_request("invalid patch format of setElementOrder list")
            })?;
            let patch_items = patch.get(field).map_or(&[][..], |items| items.list(""));
            match map.get_mut(field) {
                Some(Value::Array(items)) => {
                    merge_list(shape.member_or_any(field), items, patch_items, Some(order))?
                }
                _ if patch_items.is_empty() => {}
                _ => drop(map.insert(field.to_owned(), without_directives(&patch[field]))),
            }
        } else if let Some(field) = key.strip_prefix(DELETIONS) {
            if let Some(Value::Array(items)) = map.get_mut(field) {
                items.retain(|item| !value.list("").contains(item));
            }
        } else if value.is_null() {
            map.remove(key);
        } else if key != RETAIN_KEYS {
            // A list with an order is merged where that order is read.
            let has_order = value.is_array() && patch.contains_key(&format!("{ORDER}{key}"));
            if !has_order {
                apply(
                    shape.member_or_any(key),
                    map.entry(key).or_insert(Value::Null),
                    value,
                )?;
            }
        }
    }
    Ok(())
}

/// Drops the keys that `retained` does not list. The patch itself may set only those.
fn retain_keys(map: &mut Map, patch: &Map, retained: &Value) -> Result<()> {
    let is_retained = |key: &str| retained.lists("", key);
    let sets_another = patch
        .iter()
        .any(|(key, value)| !key.starts_with('$') && !value.is_null() && !is_retained(key));
    if !retained.is_array() || sets_another {
        return Err(ApiError::bad_request("invalid patch format of retainKeys"));
    }
    map.retain(|key, _| is_retained(key));
    Ok(())
}

/// Merges the items of `patch` into a list by its merge key. `order` is the patch's
/// `$setElementOrder`.
fn merge_list(
    shape: &Shape,
    items: &mut Vec<Value>,
    patch: &[Value],
    order: Option<&[Value]>,
) -> Result<()> {
    let key = patch_key(shape).unwrap_or_default();
    let identity = |item: &Value| match item.get(key) {
        _ if key.is_empty() => Ok(item.clone()),
        Some(identity) => Ok(identity.clone()),
        None => Err(ApiError::unclassified(format_args!(
            "map: {} does not contain declared merge key: {key}",
            go_text(item)
        ))),
    };
    let identities = |items: &[Value]| items.iter().map(identity).collect::<Result<Vec<_>>>();
    let (directives, patch): (Vec<&Value>, Vec<&Value>) =
        patch.iter().partition(|item| item.get(DIRECTIVE).is_some());
    let mut replace = patch_key(shape).is_none() && !patch.is_empty();
    for directive in &directives {
        match directive[DIRECTIVE].as_str() {
            Some("delete") => {
                let deleted = identity(directive)?;
                items.retain(|item| item.get(key) != Some(&deleted));
            }
            Some("replace") => replace = true,
            Some("merge") => {
                return Err(ApiError::unclassified(
                    "merging lists cannot yet be specified in the patch",
                ));
            }
            _ => return Err(unknown_directive(directive)),
        }
    }
    if replace {
        *items = patch.into_iter().cloned().collect();
        return Ok(());
    }

    let before = identities(items)?;
    let patched = patch
        .iter()
        .copied()
        .map(identity)
        .collect::<Result<Vec<_>>>()?;
    let mut present = before.clone();
    for (item, id) in patch.iter().zip(&patched) {
        match (present.iter().position(|each| each == id), shape.as_list()) {
            (Some(index), Some(list)) => apply(&list.items, &mut items[index], item)?,
            _ => {
                items.push(without_directives(item));
                present.push(id.clone());
            }
        }
    }
    let wanted = order.map(identities).transpose()?;
    if let Some(wanted) = &wanted
        && let Some(order) = order
        && !wanted.is_empty()
        && !is_subsequence(&patched, wanted)
    {
        return Err(ApiError::unclassified(format_args!(
            "The order in patch list:\n{}\n doesn't match $setElementOrder list:\n{}\n",
            go_text(&patch.into_iter().cloned().collect()),
            go_text(&order.into()),
        )));
    }
    *items = reorder(
        present.into_iter().zip(std::mem::take(items)),
        &wanted.unwrap_or(patched),
        &before,
    );
    Ok(())
}

/// Whether all of `part` is in `whole`, in the same order.
fn is_subsequence(part: &[Value], whole: &[Value]) -> bool {
    let mut rest = whole.iter();
    part.iter().all(|id| rest.any(|each| each == id))
}
/// Items that the patch names take its order. Each of the others stays ahead of those that it was
/// ahead of.
fn reorder(
    items: impl Iterator<Item = (Value, Value)>,
    wanted: &[Value],
    before: &[Value],
) -> Vec<Value> {
    let place = |list: &[Value], id: &Value| list.iter().position(|each| each == id);
    let (mut named, others): (Vec<_>, Vec<_>) = items.partition(|(id, _)| wanted.contains(id));
    named.sort_by_cached_key(|(id, _)| place(wanted, id));
    let mut ordered = Vec::new();
    let mut others = others.into_iter().peekable();
    for (id, item) in named {
        let was = place(before, &id);
        while let Some((_, other)) = others.next_if(|(other, _)| place(before, other) < was) {
            ordered.push(other);
        }
        ordered.push(item);
    }
    ordered.extend(others.map(|(_, item)| item));
    ordered
}
