//! An object as a flat map from paths to values, its *leaves*.
//!
//! The timeline's diffs, `--verify-replay` and the explorer all compare objects in this form. The
//! items of a list are told apart by their `type`, `name` or `path`, so a list in another order has
//! the same leaves. `managedFields` are left out.

use std::{collections::BTreeMap, fmt};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The fields by which the elements of a list are told apart.
const LIST_KEYS: [&str; 3] = ["type", "name", "path"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Segment {
    Field(String),
    /// The element of a list that has this key and value.
    Element(String, String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Path(Vec<Segment>);

/// Every scalar of `value`. A list whose elements have no key is one leaf.
pub(crate) fn leaves(value: &Value) -> BTreeMap<Path, Value> {
    leaves_down_to(value, &|_| Depth::Descend)
}

/// How far to look into the value at a path.
pub(crate) enum Depth {
    Descend,
    /// It is one leaf as a whole.
    Whole,
    Skip,
}

/// The same, as far as `depth` says for each path.
pub(crate) fn leaves_down_to(
    value: &Value,
    depth: &dyn Fn(&Path) -> Depth,
) -> BTreeMap<Path, Value> {
    let mut found = BTreeMap::new();
    collect(value, &mut Path::default(), depth, &mut found);
    found
}

fn collect(
    value: &Value,
    path: &mut Path,
    depth: &dyn Fn(&Path) -> Depth,
    found: &mut BTreeMap<Path, Value>,
) {
    match depth(path) {
        Depth::Descend => {}
        Depth::Whole => {
            found.insert(path.clone(), value.clone());
            return;
        }
        Depth::Skip => return,
    }
    let keys = |items: &[Value]| {
        LIST_KEYS
            .into_iter()
            .find(|key| items.iter().all(|item| item[key].is_string()))
    };
    let children: Vec<(Segment, &Value)> = match value {
        Value::Object(fields) => fields
            .iter()
            .map(|(name, child)| (Segment::Field(name.clone()), child))
            .collect(),
        Value::Array(items) if let Some(key) = keys(items) => items
            .iter()
            .map(|item| {
                (
                    Segment::Element(key.into(), item[key].as_str().unwrap_or_default().into()),
                    item,
                )
            })
            .collect(),
        Value::Null => return,
        _ => {
            found.insert(path.clone(), value.clone());
            return;
        }
    };
    for (segment, child) in children {
        // The key of a list's item is in the path already. It needs a leaf only if the item has
        // nothing else.
        let names_its_element = matches!((path.0.last(), &segment), (Some(Segment::Element(key, _)), Segment::Field(name)) if key == name);
        let is_redundant =
            names_its_element && value.as_object().is_some_and(|item| item.len() > 1);
        if is_redundant || segment == Segment::Field("managedFields".into()) {
            continue;
        }
        path.0.push(segment);
        collect(child, path, depth, found);
        path.0.pop();
    }
}

impl Path {
    /// The names of the fields along it.
    pub(crate) fn fields(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.0.iter().filter_map(|segment| {
            if let Segment::Field(name) = segment {
                Some(name.as_str())
            } else {
                None
            }
        })
    }

    /// Those names with dots between them, such as `status.conditions.reason`.
    pub(crate) fn dotted(&self) -> String {
        self.fields().collect::<Vec<_>>().join(".")
    }

    /// A `matches` pattern for `value` at this path.
    pub(crate) fn pattern(&self, value: Value) -> Value {
        self.0
            .iter()
            .rfold(value, |mut inner, segment| match segment {
                Segment::Field(name) => json!({name: inner}),
                Segment::Element(key, value) => {
                    inner[key] = value.as_str().into();
                    json!([inner])
                }
            })
    }

    /// A CEL expression for the value at this path of `object`.
    pub(crate) fn expression(&self) -> String {
        self.0
            .iter()
            .fold("object".to_owned(), |outer, segment| match segment {
                Segment::Field(name) => format!("{outer}[{}]", json!(name)),
                Segment::Element(key, value) => format!(
                    "{outer}.filter(it, it[{}] == {})[0]",
                    json!(key),
                    json!(value)
                ),
            })
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0
            .iter()
            .enumerate()
            .try_for_each(|(index, segment)| match segment {
                Segment::Field(name) if name.contains(['.', '/']) => write!(f, "[{name}]"),
                Segment::Field(name) => write!(f, "{}{name}", if index > 0 { "." } else { "" }),
                Segment::Element(_, value) => write!(f, "[{value}]"),
            })
    }
}
