//! Encodes the version 2 document as gnostic's `openapi.v2.Document`, which is how client-go asks
//! for it.
//!
//! The numbers are those of the fields in `OpenAPIv2.proto`. A map is a list of names and values
//! there, and a choice is a message of its own around the chosen one. Limits on values, such as
//! `maxLength`, are left out.
//!
//! Upstream: `google/gnostic-models/openapiv2/OpenAPIv2.pb.go`.

use serde_json::Value;

use crate::json::Json;
use crate::schema::protobuf::Writer;

const METHODS: [(&str, u32); 7] = [
    ("get", 2),
    ("put", 3),
    ("post", 4),
    ("delete", 5),
    ("options", 6),
    ("head", 7),
    ("patch", 8),
];

pub(super) fn encode(document: &Value) -> Vec<u8> {
    let mut out = Writer::default();
    out.bytes(1, document.text("swagger"));
    out.message(2, |info| {
        info.bytes(1, document.text("info.title"));
        info.bytes(2, document.text("info.version"));
    });
    out.message(8, |paths| map(paths, 2, &document["paths"], path_item));
    out.message(9, |definitions| {
        map(definitions, 1, &document["definitions"], schema)
    });
    out.0
}

fn entry(out: &mut Writer, field: u32, name: &str, write: impl FnOnce(&mut Writer)) {
    out.message(field, |entry| {
        entry.bytes(1, name);
        entry.message(2, write);
    });
}

fn map(out: &mut Writer, field: u32, values: &Value, write: fn(&mut Writer, &Value)) {
    for (name, value) in values.entries("") {
        entry(out, field, name, |inner| write(inner, value));
    }
}

/// Any value, which is carried as YAML text.
fn any(out: &mut Writer, value: &Value) {
    out.bytes(2, value.to_string());
}

fn extensions(out: &mut Writer, field: u32, source: &Value) {
    for (key, value) in source.entries("").filter(|(key, _)| key.starts_with("x-")) {
        entry(out, field, key, |inner| any(inner, value));
    }
}

fn path_item(out: &mut Writer, item: &Value) {
    for (method, field) in METHODS.into_iter().filter(|(method, _)| item.has(method)) {
        out.message(field, |inner| operation(inner, &item[method]));
    }
    parameters(out, 9, item);
}

fn operation(out: &mut Writer, operation: &Value) {
    out.bytes(5, operation.text("operationId"));
    for (key, field) in [
        ("tags", 1),
        ("produces", 6),
        ("consumes", 7),
        ("schemes", 10),
    ] {
        for text in operation.texts(key) {
            out.bytes(field, text);
        }
    }
    parameters(out, 8, operation);
    out.message(9, |responses| {
        map(responses, 1, &operation["responses"], response)
    });
    extensions(out, 13, operation);
}

fn response(out: &mut Writer, response: &Value) {
    out.message(1, |inner| {
        inner.bytes(1, response.text("description"));
        if let Some(answer) = response.get("schema") {
            inner.message(2, |choice| choice.message(1, |inner| schema(inner, answer)));
        }
    });
}

fn parameters(out: &mut Writer, field: u32, holder: &Value) {
    for each in holder.list("parameters") {
        out.message(field, |choice| {
            choice.message(1, |inner| parameter(inner, each))
        });
    }
}

fn parameter(out: &mut Writer, parameter: &Value) {
    let place = parameter.text("in");
    let is_required = i64::from(parameter.flag("required"));
    if place == "body" {
        return out.message(1, |body| {
            body.bytes(2, parameter.text("name"));
            body.bytes(3, place);
            body.number(4, is_required);
            body.message(5, |inner| schema(inner, &parameter["schema"]));
        });
    }
    let (choice_field, type_field) = if place == "query" { (3, 6) } else { (4, 5) };
    out.message(2, |choice| {
        choice.message(choice_field, |inner| {
            inner.number(1, is_required);
            inner.bytes(2, place);
            inner.bytes(4, parameter.text("name"));
            inner.bytes(type_field, parameter.text("type"));
        });
    });
}

fn schema(out: &mut Writer, source: &Value) {
    for (key, value) in source.entries("") {
        match key.as_str() {
            "$ref" => out.bytes(1, value.text("")),
            "format" => out.bytes(2, value.text("")),
            "description" => out.bytes(4, value.text("")),
            "required" => {
                for name in value.texts("") {
                    out.bytes(19, name);
                }
            }
            "enum" => {
                for option in value.list("") {
                    out.message(20, |inner| any(inner, option));
                }
            }
            "additionalProperties" if value.is_object() => {
                out.message(21, |choice| choice.message(1, |inner| schema(inner, value)));
            }
            "type" => out.message(22, |types| types.bytes(1, value.text(""))),
            "items" => out.message(23, |items| items.message(1, |inner| schema(inner, value))),
            "properties" => out.message(25, |properties| map(properties, 1, value, schema)),
            _ => {}
        }
    }
    extensions(out, 31, source);
}
