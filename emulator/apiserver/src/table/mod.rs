//! The Table view: the columns that `kubectl get` prints.
//!
//! A custom resource declares its columns as JSONPaths. Those of the built-in kinds are listed in
//! `builtin`.
//!
//! A cell there is either one of the common `cells`, or is computed in the module for its kind.
//!
//! Upstream: `k8s.io/kubernetes/pkg/printers/tablegenerator.go`,
//! `k8s.io/apiextensions-apiserver/pkg/registry/customresource/tableconvertor/tableconvertor.go`.

mod builtin;
mod cells;
mod cluster;
mod network;
mod pod;
mod storage;
mod workloads;

use std::borrow::Cow;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::format::{Format, View};
use crate::json::Json;
use crate::jsonpath::JsonPath;
use crate::registry::{Kind, stored_as};
use crate::store::Stored;
use crate::versions;

/// Computes the cells of one object's row.
type Cells = Box<dyn Fn(&Value) -> Vec<Value>>;

pub(crate) fn render(
    format: Format,
    kind: &Kind,
    objects: &[Arc<Stored>],
    metadata: Value,
    now: Timestamp,
) -> Value {
    let (columns, cells) = match kind.custom() {
        Some(version) => custom(version.spec.list("additionalPrinterColumns"), now),
        None => builtin::printer(kind, now),
    };
    let mut objects: Vec<_> = objects.iter().collect();
    // FlowSchemas are shown in the order in which they are tried.
    if kind.custom().is_none() && kind.name == "FlowSchema" {
        objects.sort_by_cached_key(|schema| schema.value().int("spec.matchingPrecedence"));
    }
    let rows = objects.iter().map(|stored| {
        let mut object = stored.to_json();
        let mut row = Value::from_iter([("cells", cells(&as_stored(kind, &object)))]);
        if kind.api_version == "v1" && kind.name == "Pod" {
            row.set("conditions", pod::row_conditions(&object));
        }
        row["object"] = match format.row_object {
            Some(View::Whole) => object,
            Some(_) => json!({
                "kind": "PartialObjectMetadata", "apiVersion": format.meta_version(),
                "metadata": object["metadata"].take(),
            }),
            None => Value::Null,
        };
        row
    });
    // Go's printer for kinds without columns of their own leaves an empty list of rows unset.
    let has_rows =
        !objects.is_empty() || kind.custom().is_some() || columns[1]["name"] != "Created At";
    let mut table = json!({
        "kind": "Table", "apiVersion": format.meta_version(), "metadata": metadata,
        "columnDefinitions": (!format.omits_columns).then_some(columns),
    });
    table["rows"] = has_rows.then(|| rows.collect::<Value>()).into();
    table
}

/// The two built-in kinds that have a second version get their cells from the one that they are
/// stored in.
fn as_stored<'a>(kind: &Kind, object: &'a Value) -> Cow<'a, Value> {
    let collection = match kind.api_version.as_str() {
        "events.k8s.io/v1" => "events",
        "autoscaling/v1" if kind.name != "Scale" => "horizontalpodautoscalers.autoscaling",
        _ => return Cow::Borrowed(object),
    };
    let mut object = object.clone();
    versions::convert(&mut object, &stored_as(collection).kind);
    Cow::Owned(object)
}

fn column(name: &str, of_type: &str, format: &str, priority: i64) -> Value {
    json!({
        "name": name,
        "type": of_type,
        "format": format,
        "description": "",
        "priority": priority
    })
}

fn custom(declared: &[Value], now: Timestamp) -> (Vec<Value>, Cells) {
    let default =
        [json!({"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"})];
    let declared = if declared.is_empty() {
        &default
    } else {
        declared
    };
    let mut columns = vec![column("Name", "string", "name", 0)];
    for each in declared {
        let mut definition = column(
            each.text("name"),
            each.text("type"),
            each.text("format"),
            each.int("priority"),
        );
        let fallback = format!(
            "Custom resource definition column (in JSONPath format): {}",
            each.text("jsonPath")
        );
        definition["description"] = each["description"].as_str().unwrap_or(&fallback).into();
        columns.push(definition);
    }
    let paths: Vec<_> = declared
        .iter()
        .map(|each| {
            (
                each.text("type").to_owned(),
                JsonPath::parse(each.text("jsonPath")),
            )
        })
        .collect();
    let cells = move |object: &Value| {
        let cells = paths.iter().map(|(of_type, path)| {
            let found = path
                .as_ref()
                .and_then(|path| path.find(object).first().copied());
            found.map_or(Value::Null, |value| custom_cell(of_type, value, now))
        });
        std::iter::once(object.name().into()).chain(cells).collect()
    };
    (columns, Box::new(cells))
}

/// A value that does not fit the type of its column gives an empty cell.
fn custom_cell(of_type: &str, value: &Value, now: Timestamp) -> Value {
    match (of_type, value) {
        ("string", Value::String(_))
        | ("number", Value::Number(_))
        | ("boolean", Value::Bool(_)) => value.clone(),
        ("string", _) if !value.is_null() => value.to_string().into(),
        ("integer", Value::Number(number)) => number
            .as_i64()
            .or(number.as_f64().map(|float| float as i64))
            .into(),
        ("date", Value::String(_)) => age(value, now).into(),
        _ => Value::Null,
    }
}
fn age(time: &Value, now: Timestamp) -> String {
    match time.as_str().map(str::parse::<Timestamp>) {
        Some(Ok(time)) => duration(now.as_second() - time.as_second()),
        Some(Err(_)) => "<invalid>".to_owned(),
        None => "<unknown>".to_owned(),
    }
}

/// Two or three significant figures, as kubectl shows an age.
fn duration(seconds: i64) -> String {
    let minutes = seconds / 60;
    let hours = seconds / 3600;
    let days = seconds / 86400;
    let pair = |big: i64, big_unit, small: i64, small_unit| match small {
        0 => format!("{big}{big_unit}"),
        _ => format!("{big}{big_unit}{small}{small_unit}"),
    };
    match () {
        () if seconds < -1 => "<invalid>".to_owned(),
        () if seconds < 120 => format!("{}s", seconds.max(0)),
        () if minutes < 10 => pair(minutes, "m", seconds % 60, "s"),
        () if hours < 3 => format!("{minutes}m"),
        () if hours < 8 => pair(hours, "h", minutes % 60, "m"),
        () if hours < 48 => format!("{hours}h"),
        () if days < 8 => pair(days, "d", hours % 24, "h"),
        () if days < 2 * 365 => format!("{days}d"),
        () if days < 8 * 365 => pair(days / 365, "y", days % 365, "d"),
        () => format!("{}y", days / 365),
    }
}
