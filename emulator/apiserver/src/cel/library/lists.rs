//! Lists and maps: indexing, what the macros gather, and the functions of lists and sets.
//!
//! Items are compared with CEL's equality, under which `1` equals `1.0`, so a search goes through
//! the list and uses no hash.
//!
//! Upstream: `k8s.io/apiserver/pkg/cel/library/lists.go`, `google/cel-go/ext/lists.go`, `sets.go`,
//! `comprehensions.go`.

use std::cmp::Ordering;
use std::rc::Rc;

use super::{MAX_LENGTH, no_overload, operators};
use crate::cel::eval::Outcome;
use crate::cel::syntax::Action;
use crate::cel::value::ListType;
use crate::cel::{Error, Val};

type Pair<'a> = (Val<'a>, Val<'a>);

/// Selects a field, key or item. After one optional step, the rest of a chain is optional too.
pub(in crate::cel) fn index<'a>(operand: &Val<'a>, key: &Val, optional: bool) -> Outcome<'a> {
    let found = match operand {
        Val::Optional(None) => return Ok(Val::Optional(None)),
        Val::Optional(Some(inner)) => return index(inner, key, true),
        Val::List(items, _) => usize::try_from(position(key)?)
            .ok()
            .and_then(|at| items.get(at))
            .cloned(),
        _ => operand.lookup(key),
    };
    match found {
        _ if optional => Ok(Val::optional(found)),
        Some(value) => Ok(value),
        None if matches!(operand, Val::List(..)) => Err(Error::out_of_bounds(&key.text())),
        None => Err(Error::no_such_key(&key.text())),
    }
}

fn position(key: &Val) -> Result<i128, Error> {
    match *key {
        Val::Int(at) => Ok(at.into()),
        Val::Uint(at) => Ok(at.into()),
        Val::Double(at) if at.fract() == 0.0 => Ok(at as i128),
        Val::Double(_) => Err(Error::new(format_args!(
            "unsupported index value {} in list",
            key.text()
        ))),
        _ => Err(Error::new(format_args!(
            "unsupported index type '{}' in list",
            key.type_name()
        ))),
    }
}

/// The indexes and items of a list, or the keys and values of a map.
pub(in crate::cel) fn pairs<'a>(range: &Val<'a>) -> Result<Vec<Pair<'a>>, Error> {
    match range {
        Val::List(items, _) => Ok((0..).map(Val::Int).zip(items.iter().cloned()).collect()),
        other => other.entries().ok_or_else(|| {
            let go_type = match other {
                Val::Null => "Null",
                Val::Bool(_) => "Bool",
                Val::Int(_) => "Int",
                Val::Double(_) => "Double",
                Val::String(_) => "String",
                _ => return no_overload(),
            };
            Error::new(format_args!(
                "got 'types.{go_type}', expected iterable type"
            ))
        }),
    }
}

/// The result of a macro, from its variable and the value of its body for each item that passed the
/// filter.
pub(in crate::cel) fn gather<'a>(action: Action, kept: Vec<Pair<'a>>) -> Outcome<'a> {
    match action {
        Action::All | Action::Exists | Action::ExistsOne => Ok(Val::Bool(kept.len() == 1)),
        Action::ToList => Ok(Val::list(kept.into_iter().map(|(_, made)| made))),
        Action::ToMap => Ok(Val::Map(Rc::new(kept))),
        Action::SortBy => sort_by_key(kept),
        Action::MergeMaps => {
            let mut merged: Vec<Pair> = Vec::new();
            for (_, map) in kept {
                for (key, value) in map.entries().ok_or_else(no_overload)? {
                    if merged.iter().any(|(earlier, _)| earlier.equals(&key)) {
                        return Err(Error::new(format_args!(
                            "insert failed: key {} already exists",
                            key.text()
                        )));
                    }
                    merged.push((key, value));
                }
            }
            Ok(Val::Map(Rc::new(merged)))
        }
    }
}

/// Joins two lists for `a + b`. A set takes only the items that it lacks, and in a keyed list an
/// item replaces the one with the same keys.
pub(super) fn merge<'a>(a: &[Val<'a>], b: &[Val<'a>], list_type: ListType) -> Vec<Val<'a>> {
    let mut merged = a.to_vec();
    for item in b {
        let same = match (list_type, item) {
            (ListType::Set, _) => merged.iter().position(|each| each.equals(item)),
            (ListType::Map(keys), Val::Object(new, _)) => a.iter().position(
                |each| matches!(each, Val::Object(old, _) if keys.iter().all(|key| old.get(key) == new.get(key))),
            ),
            _ => None,
        };
        match same {
            Some(at) => merged[at] = item.clone(),
            None => merged.push(item.clone()),
        }
    }
    merged
}

/// Sorts items by the keys beside them.
fn sort_by_key<'a>(mut keyed: Vec<Pair<'a>>) -> Outcome<'a> {
    if keyed
        .iter()
        .any(|(_, key)| key.type_name() != keyed[0].1.type_name() || key.compare(key).is_none())
    {
        return Err(no_overload());
    }
    keyed.sort_by(|(_, a), (_, b)| a.compare(b).unwrap_or(Ordering::Equal));
    Ok(Val::list(keyed.into_iter().map(|(item, _)| item)))
}

fn flatten<'a>(items: &[Val<'a>], depth: i64) -> Vec<Val<'a>> {
    let parts = items.iter().flat_map(|item| match item {
        Val::List(inner, _) if depth > 0 => flatten(inner, depth - 1),
        other => vec![other.clone()],
    });
    parts.collect()
}

pub(super) fn call<'a>(name: &str, arguments: &[Val<'a>]) -> Option<Outcome<'a>> {
    use Val::*;
    if let ("lists.range", [Int(count)]) = (name, arguments) {
        return (*count < 1_000_000).then(|| Ok(Val::list((0..*count).map(Int))));
    }
    let [List(items, _), rest @ ..] = arguments else {
        return None;
    };
    let has = |items: &[Val], wanted: &Val| items.iter().any(|item| item.equals(wanted));
    let position = |found: Option<usize>| Int(found.map_or(-1, |at| at as i64));
    Some(Ok(match (name, rest) {
        ("isSorted", []) => {
            Bool(items.is_sorted_by(|a, b| a.compare(b).is_none_or(Ordering::is_le)))
        }
        ("sum", []) => {
            let Some((first, others)) = items.split_first() else {
                return Some(Ok(Int(0)));
            };
            let add =
                |sum, item| operators::arithmetic("_+_", &sum, item).ok_or_else(no_overload)?;
            return matches!(first, Int(_) | Uint(_) | Double(_) | Duration(_))
                .then(|| others.iter().try_fold(first.clone(), add));
        }
        ("min" | "max", []) => {
            let wanted = if name == "min" {
                Ordering::Less
            } else {
                Ordering::Greater
            };
            let best = items.iter().reduce(|best, item| {
                if item.compare(best) == Some(wanted) {
                    item
                } else {
                    best
                }
            });
            return Some(
                best.cloned()
                    .ok_or_else(|| Error::new(format_args!("{name} called on empty list"))),
            );
        }
        ("indexOf", [wanted]) => position(items.iter().position(|item| item.equals(wanted))),
        ("lastIndexOf", [wanted]) => position(items.iter().rposition(|item| item.equals(wanted))),
        ("join", [] | [String(_)]) => {
            let separator = rest.first().map(Val::text).unwrap_or_default();
            let texts = items.iter().map(|item| {
                if let String(text) = item {
                    Some(&**text)
                } else {
                    None
                }
            });
            let texts: Vec<_> = texts.collect::<Option<_>>()?;
            if items.len() * separator.len() >= MAX_LENGTH {
                return None;
            }
            Val::string(texts.join(&separator))
        }
        ("first", []) => Val::optional(items.first().cloned()),
        ("last", []) => Val::optional(items.last().cloned()),
        ("reverse", []) => Val::list(items.iter().rev().cloned()),
        ("sort", []) => {
            return Some(sort_by_key(
                items
                    .iter()
                    .map(|item| (item.clone(), item.clone()))
                    .collect(),
            ));
        }
        ("distinct", []) => Val::list(
            items
                .iter()
                .enumerate()
                .filter(|(at, item)| !has(&items[..*at], item))
                .map(|(_, item)| item.clone()),
        ),
        ("flatten", []) => Val::list(flatten(items, 1)),
        ("flatten", [Int(depth)]) => Val::list(flatten(items, *depth)),
        ("slice", [Int(from), Int(until)]) => Val::list(
            items
                .get(usize::try_from(*from).ok()?..usize::try_from(*until).ok()?)?
                .to_vec(),
        ),
        ("optional.unwrap" | "unwrapOpt", []) => Val::list(items.iter().filter_map(|item| {
            if let Optional(inner) = item {
                inner.as_deref().cloned()
            } else {
                None
            }
        })),
        ("sets.contains", [List(others, _)]) => Bool(others.iter().all(|other| has(items, other))),
        ("sets.intersects", [List(others, _)]) => {
            Bool(others.iter().any(|other| has(items, other)))
        }
        ("sets.equivalent", [List(others, _)]) => Bool(
            others.iter().all(|other| has(items, other))
                && items.iter().all(|item| has(others, item)),
        ),
        _ => return None,
    }))
}
