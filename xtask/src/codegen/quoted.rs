//! The table of how validation errors quote a struct.
//!
//! kube-apiserver validates its internal types, which have no JSON tags. So an error shows Go's
//! field names, in Go's order and with the empty fields too. Each line pairs the fields of an
//! internal type with those of the served one.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::go_types::{GoField, GoType, GoTypes};
use super::special_type;

/// The types of `meta.k8s.io` that occur inside objects. They are their own internal types.
const SHARED: [&str; 5] = [
    "Condition",
    "LabelSelector",
    "LabelSelectorRequirement",
    "ObjectMeta",
    "OwnerReference",
];

pub fn table<'a>(
    go: &GoTypes,
    served_names: impl Iterator<Item = &'a String>,
) -> Result<Vec<Value>> {
    let structs = go.structs();
    let mut lines = Vec::new();
    for name in served_names {
        let Some(internal) = internal_name(name).and_then(|internal| structs.get(&internal)) else {
            continue;
        };
        let served = flat_fields(go, structs[name], "")?;
        let paths: BTreeMap<_, _> = served
            .into_iter()
            .map(|(field, path)| (field.name, path))
            .collect();
        let mut fields = Vec::new();
        for (field, _) in flat_fields(go, *internal, "")? {
            let tag = field.tag("json");
            let shown = tag.first().copied().unwrap_or(&field.name);
            // The few fields that the served type keeps elsewhere are under the same name there.
            let guess = field.name[..1].to_lowercase() + &field.name[1..];
            let is_omitted_if_empty = tag.contains(&"omitempty") || tag.contains(&"omitzero");
            let zero = if is_omitted_if_empty {
                json!("omitted")
            } else {
                zero_of(go, field.of_type)?
            };
            fields.push(json!([
                shown,
                paths.get(&field.name).unwrap_or(&guess),
                zero
            ]));
        }
        lines.push(json!([name, fields]));
    }
    Ok(lines)
}

/// The name of the internal type that belongs to a served type. Errors never quote whole objects or
/// lists, but those are not worth leaving out.
fn internal_name(served: &str) -> Option<String> {
    if let Some(short) = served.strip_prefix("io.k8s.apimachinery.pkg.apis.meta.v1.") {
        return SHARED.contains(&short).then(|| served.to_owned());
    }
    let (group, rest) = served.strip_prefix("io.k8s.api.")?.split_once('.')?;
    let (_version, short) = rest.split_once('.')?;
    Some(format!("io.k8s.kubernetes.pkg.apis.{group}.{short}"))
}

/// A struct's fields with those of its embedded structs, each with its dotted path in the JSON.
fn flat_fields(go: &GoTypes, id: usize, prefix: &str) -> Result<Vec<(GoField, String)>> {
    let mut flat = Vec::new();
    for field in go.fields(id).context("unreadable fields")? {
        let key = field
            .tag("json")
            .first()
            .copied()
            .unwrap_or_default()
            .to_owned();
        if !field.is_embedded || !matches!(go.kind(field.of_type), Ok(GoType::Struct)) {
            flat.push((field, format!("{prefix}{key}")));
        } else if key.is_empty() {
            flat.extend(flat_fields(go, field.of_type, prefix)?);
        } else {
            flat.extend(flat_fields(go, field.of_type, &format!("{prefix}{key}."))?);
        }
    }
    Ok(flat)
}

/// How the field reads when it is unset.
fn zero_of(go: &GoTypes, id: usize) -> Result<Value> {
    Ok(match go.kind(id) {
        Ok(GoType::Scalar("string")) => json!(""),
        Ok(GoType::Scalar("bool")) => json!(false),
        Ok(GoType::Scalar(_)) => json!(0),
        Ok(GoType::Struct) => {
            match special_type(&go.openapi_name(id).context("a struct without a name")?) {
                Some("quantity") => json!("0"),
                Some("intOrString") => json!(0),
                Some(_) => Value::Null,
                None => json!({}),
            }
        }
        _ => Value::Null,
    })
}
