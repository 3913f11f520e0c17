//! A kustomization's `replacements`, which copy a field of one resource into others.
//!
//! A path has dots between its steps. A step is a key, a key in brackets if it has dots itself, an
//! index, `*` for every item, or `[key=value]` for the items that have that.
//!
//! Upstream: `sigs.k8s.io/kustomize/api/filters/replacement/replacement.go`.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::patches::Target;
use super::{BuiltObject, Layer};
use crate::input::{Data, Diagnostic, Node};

const DEFAULT_PATH: &str = "metadata.name";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Destination {
    select: Target,
    reject: Vec<Target>,
    field_paths: Vec<String>,
    options: Options,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Options {
    /// With one, only the part at `index` is read or written.
    delimiter: String,
    index: i64,
    create: bool,
}

pub(super) fn apply(layer: &Layer<'_>, resources: &mut [BuiltObject]) -> Result<(), Diagnostic> {
    for entry in layer.entries("replacements") {
        let documents = entry
            .get("path")
            .map_or(Ok(vec![entry.clone()]), |path| layer.documents(path))?;
        for document in &documents {
            let is_list = matches!(document.data, Data::List(_));
            for replacement in if is_list {
                document.items()
            } else {
                std::slice::from_ref(document)
            } {
                replace(replacement, resources).map_err(|error| error.at(&replacement.place))?;
            }
        }
    }
    Ok(())
}

fn replace(replacement: &Node, resources: &mut [BuiltObject]) -> Result<(), Diagnostic> {
    let value = match (replacement.get("source"), replacement.get("sourceValue")) {
        (Some(source), None) => {
            read_source(source, resources).map_err(|error| error.at(&source.place))?
        }
        (None, Some(value)) => value.to_value(),
        _ => {
            return Err(Diagnostic::new(
                "a replacement has either `source` or `sourceValue`",
            ));
        }
    };
    let targets = replacement
        .get("targets")
        .ok_or_else(|| Diagnostic::new("a replacement needs `targets`"))?;
    for node in targets.items() {
        let destination: Destination = node.read()?;
        for resource in &mut *resources {
            destination
                .write(resource, &value)
                .map_err(|error| error.at(&node.place))?;
        }
    }
    Ok(())
}

fn read_source(source: &Node, resources: &mut [BuiltObject]) -> Result<Value, Diagnostic> {
    let mut source = source.clone();
    let path: String = source
        .remove("fieldPath")
        .map_or(Ok(DEFAULT_PATH.to_owned()), |path| path.read())?;
    let options: Options = source
        .remove("options")
        .map_or(Ok(Options::default()), |options| options.read())?;
    let target: Target = source.read()?;
    let mut selected = Vec::new();
    for resource in resources {
        if target.selects(resource)? {
            selected.push(resource);
        }
    }
    let [resource] = &mut selected[..] else {
        return Err(Diagnostic::new(format!(
            "the source must select one resource, and selects {}",
            selected.len()
        )));
    };
    let value = walk(resource.object(), &steps(&path), false)
        .into_iter()
        .next()
        .map(|value| value.clone());
    let value = value.ok_or_else(|| Diagnostic::new(format!("the source has no `{path}`")))?;
    if options.delimiter.is_empty() {
        return Ok(value);
    }
    let text = text_of(&value);
    let part = usize::try_from(options.index)
        .ok()
        .and_then(|index| text.split(&options.delimiter).nth(index));
    part.map(Value::from)
        .ok_or_else(|| Diagnostic::new(format!("`{path}` has no part {}", options.index)))
}

impl Destination {
    fn write(&self, resource: &mut BuiltObject, value: &Value) -> Result<(), Diagnostic> {
        let mut is_selected = self.select.selects(resource)?;
        for rejected in &self.reject {
            is_selected &= !rejected.selects(resource)?;
        }
        if !is_selected {
            return Ok(());
        }
        let title = format!("{}/{}", resource.kind(), resource.name().name);
        let default = [DEFAULT_PATH.to_owned()];
        for path in if self.field_paths.is_empty() {
            &default[..]
        } else {
            &self.field_paths
        } {
            let fields = walk(resource.object(), &steps(path), self.options.create);
            if fields.is_empty() {
                return Err(Diagnostic::new(format!("{title} has no `{path}`")));
            }
            fields
                .into_iter()
                .for_each(|field| *field = self.options.combine(field, value));
        }
        match resource.kind().is_empty() || resource.name().name.is_empty() {
            true => Err(Diagnostic::new(format!(
                "{title} would have no kind or no name"
            ))),
            false => Ok(()),
        }
    }
}

impl Options {
    /// What a field that holds `old` gets. Text stays text, and a number a number.
    fn combine(&self, old: &Value, new: &Value) -> Value {
        if self.delimiter.is_empty() {
            return match (old, new) {
                (Value::String(_), Value::Number(_) | Value::Bool(_)) => text_of(new).into(),
                (Value::Number(_) | Value::Bool(_), Value::String(text)) => {
                    text.parse().unwrap_or_else(|_| new.clone())
                }
                _ => new.clone(),
            };
        }
        let old = text_of(old);
        let new = text_of(new);
        let mut parts: Vec<&str> = old.split(&self.delimiter).collect();
        match usize::try_from(self.index) {
            Err(_) => parts.insert(0, &new),
            Ok(index) if index >= parts.len() => parts.push(&new),
            Ok(index) => parts[index] = &new,
        }
        parts.join(&self.delimiter).into()
    }
}

fn text_of(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

fn steps(path: &str) -> Vec<&str> {
    let mut is_in_brackets = false;
    let ends_a_step = |character: char| {
        is_in_brackets = character == '[' || (is_in_brackets && character != ']');
        character == '.' && !is_in_brackets
    };
    path.split(ends_a_step)
        .filter(|step| !step.is_empty())
        .map(|step| step.trim_matches(['[', ']']))
        .collect()
}

fn walk<'a>(value: &'a mut Value, steps: &[&str], create: bool) -> Vec<&'a mut Value> {
    let Some((&step, rest)) = steps.split_first() else {
        return vec![value];
    };
    let is_in_a_list = step.contains('=') || step.parse::<usize>().is_ok();
    if value.is_null() && create {
        *value = if is_in_a_list {
            json!([])
        } else {
            Map::new().into()
        };
    }
    let found: Vec<&mut Value> = match value {
        Value::Object(map) => {
            if create {
                map.entry(step).or_insert(Value::Null);
            }
            map.get_mut(step).into_iter().collect()
        }
        Value::Array(items) => items_at(items, step, create),
        _ => Vec::new(),
    };
    found
        .into_iter()
        .flat_map(|inner| walk(inner, rest, create))
        .collect()
}

fn items_at<'a>(items: &'a mut Vec<Value>, step: &str, create: bool) -> Vec<&'a mut Value> {
    if step == "*" {
        return items.iter_mut().collect();
    }
    if let Some((key, text)) = step.split_once('=') {
        let is_it = |item: &Value| text_of(if key.is_empty() { item } else { &item[key] }) == text;
        if create && !items.iter().any(is_it) {
            items.push(json!({key: text}));
        }
        return items.iter_mut().filter(|item| is_it(item)).collect();
    }
    let Ok(index) = step.parse::<usize>() else {
        return Vec::new();
    };
    if create && index == items.len() {
        items.push(Value::Null);
    }
    items.get_mut(index).into_iter().collect()
}
