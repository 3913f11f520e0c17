//! `cargo xtask codegen`: derives the API server's tables from a real kube-apiserver.
//!
//! The running server gives its resources through discovery, their schemas through OpenAPI, and the
//! objects that it starts with. Its executable gives the Go struct tags, which say how each field
//! is encoded (`go_types`), and the internal types that its errors quote (`quoted`). The tables go
//! to `emulator/apiserver/generated`, with one JSON value to a line.

mod go_types;
mod quoted;

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result, ensure};
use kubestage_sim::resource::Resource;
use serde_json::{Value, json};

use self::go_types::{GoType, GoTypes};
use crate::command::find_program;
use crate::control_plane::ControlPlane;
use crate::workspace;

const META: &str = "io.k8s.apimachinery.pkg.apis.meta.v1";

/// The collections whose initial objects the server starts with.
const INITIAL: [&str; 8] = [
    "/apis/rbac.authorization.k8s.io/v1/clusterroles",
    "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings",
    "/apis/rbac.authorization.k8s.io/v1/roles",
    "/apis/rbac.authorization.k8s.io/v1/rolebindings",
    "/apis/scheduling.k8s.io/v1/priorityclasses",
    "/apis/flowcontrol.apiserver.k8s.io/v1/flowschemas",
    "/apis/flowcontrol.apiserver.k8s.io/v1/prioritylevelconfigurations",
    "/apis/apiregistration.k8s.io/v1/apiservices",
];

#[derive(clap::Args)]
pub struct Args {
    /// Fail if the committed tables differ, and write nothing.
    #[arg(long)]
    check: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let plane = ControlPlane::start()?;
    let version = get(&plane, "/version")?;
    ensure!(
        version["minor"] == "34",
        "kube-apiserver is {}, not 1.34",
        version["gitVersion"]
    );

    let mut resources = Vec::new();
    let mut schemas = BTreeMap::new();
    for path in discovery_paths(&plane)? {
        resources.extend(resources_at(&plane, &path)?);
        schemas.extend(schemas_at(&plane, &path)?);
    }
    for resource in &mut resources {
        resource["type"] = type_of_resource(resource, &schemas).into();
    }
    let mut objects = Vec::new();
    for path in INITIAL {
        let list = get(&plane, path)?;
        objects.extend(
            items(&list["items"])
                .iter()
                .map(|object| json!([path, initial_object(object)])),
        );
    }

    let go = GoTypes::load(&fs::read(find_program("kube-apiserver")?)?)?;
    let types = type_table(&go, &schemas)?;
    let quoted = quoted::table(&go, schemas.keys())?;
    // The server never decodes the types of these documents, so they are only published.
    for path in ["/api", "/apis", "/version"] {
        for (name, schema) in schemas_at(&plane, path)? {
            schemas.entry(name).or_insert(schema);
        }
    }
    let openapi: Vec<_> = schemas.iter().map(|entry| json!(entry)).collect();
    write_table(args, "types.jsonl", &types)?;
    write_table(args, "quoted.jsonl", &quoted)?;
    write_table(args, "openapi.jsonl", &openapi)?;
    write_table(args, "resources.jsonl", &resources)?;
    write_table(args, "objects.jsonl", &objects)
}

fn get(plane: &ControlPlane, path: &str) -> Result<Value> {
    Ok(serde_json::from_str(&plane.get(path)?)?)
}

/// The path of each version of each API group, with the core group first.
fn discovery_paths(plane: &ControlPlane) -> Result<Vec<String>> {
    let mut paths = vec![Resource::discovery("v1")];
    for group in items(&get(plane, "/apis")?["groups"]) {
        for version in items(&group["versions"]) {
            paths.push(Resource::discovery(text(&version["groupVersion"])));
        }
    }
    Ok(paths)
}

/// The entries of a discovery document, each with its `groupVersion`.
fn resources_at(plane: &ControlPlane, path: &str) -> Result<Vec<Value>> {
    let list = get(plane, path)?;
    let mut resources = items(&list["resources"]).to_vec();
    for resource in &mut resources {
        resource["groupVersion"] = list["groupVersion"].clone();
    }
    Ok(resources)
}

/// The OpenAPI schemas of what is served under `path`, by name.
fn schemas_at(plane: &ControlPlane, path: &str) -> Result<Vec<(String, Value)>> {
    let document = get(plane, &format!("/openapi/v3{path}"))?;
    let schemas = document["components"]["schemas"]
        .as_object()
        .context("no schemas")?;
    Ok(schemas
        .iter()
        .map(|(name, schema)| (name.clone(), without_descriptions(schema)))
        .collect())
}

/// Writes one table, or with `--check` compares it with the committed one.
fn write_table(args: &Args, name: &str, lines: &[Value]) -> Result<()> {
    let folder = workspace::root().join("emulator/apiserver/generated");
    let file = folder.join(name);
    let contents = lines
        .iter()
        .map(|line| format!("{line}\n"))
        .collect::<String>();
    if args.check {
        ensure!(
            fs::read_to_string(&file)? == contents,
            "{name} is out of date: run `cargo xtask codegen`"
        );
    } else {
        fs::create_dir_all(&folder)?;
        fs::write(&file, contents)?;
    }
    println!("{name}: {} lines", lines.len());
    Ok(())
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn without_descriptions(value: &Value) -> Value {
    let Value::Object(map) = value else {
        return value.clone();
    };
    let kept = map
        .iter()
        .filter(|(key, value)| !(*key == "description" && value.is_string()));
    kept.map(|(key, value)| (key.clone(), without_descriptions(value)))
        .collect()
}

/// The schema of what a resource or subresource takes. Options such as `PodExecOptions` have none.
fn type_of_resource(resource: &Value, schemas: &BTreeMap<String, Value>) -> Option<String> {
    let group_version = text(&resource["groupVersion"]);
    let (group, version) = match resource["version"].as_str() {
        Some(version) => (text(&resource["group"]), version),
        None => group_version.split_once('/').unwrap_or(("", group_version)),
    };
    let wanted = json!({"group": group, "version": version, "kind": resource["kind"]});
    let found = schemas
        .iter()
        .find(|(_, schema)| items(&schema["x-kubernetes-group-version-kind"]).contains(&wanted));
    found.map(|(name, _)| name.clone())
}

/// An object without what differs from one start to the next.
fn initial_object(object: &Value) -> Value {
    let mut object = without_descriptions(object);
    if let Some(metadata) = object["metadata"].as_object_mut() {
        metadata.retain(|key, _| {
            ["name", "namespace", "labels", "annotations"].contains(&key.as_str())
        });
    }
    if let Some(fields) = object.as_object_mut() {
        fields.remove("status");
    }
    object
}

/// One line for each struct: how its fields are encoded, defaulted and merged.
fn type_table(go: &GoTypes, schemas: &BTreeMap<String, Value>) -> Result<Vec<Value>> {
    let structs = go.structs();
    let mut names: Vec<String> = schemas.keys().cloned().collect();
    names.extend(
        ["PartialObjectMetadata", "PartialObjectMetadataList"].map(|name| format!("{META}.{name}")),
    );
    names.sort();
    let mut lines = Vec::new();
    for name in names {
        let schema = schemas.get(&name).unwrap_or(&Value::Null);
        if special_type(&name).is_some()
            || name.ends_with(".Patch")
            || name.ends_with(".WatchEvent")
        {
            continue;
        }
        let id = *structs
            .get(&name)
            .with_context(|| format!("kube-apiserver has no Go type for {name}"))?;
        let mut fields = Vec::new();
        collect_fields(go, id, Some(&[]), schema, &mut fields).with_context(|| name.clone())?;
        let mut definition = json!({"fields": fields});
        if schema["x-kubernetes-map-type"] == "atomic" {
            definition["atomic"] = true.into();
        }
        lines.push(json!([name, definition]));
    }
    Ok(lines)
}

/// The table's word for a struct that has a JSON encoding of its own.
fn special_type(name: &str) -> Option<&'static str> {
    Some(match name.rsplit('.').next()? {
        "Time" => "time",
        "MicroTime" => "microTime",
        "Quantity" => "quantity",
        "IntOrString" => "intOrString",
        "RawExtension" | "FieldsV1" | "JSON" => "json",
        "JSONSchemaPropsOrArray" => "schemaOrArray",
        "JSONSchemaPropsOrBool" => "schemaOrBool",
        "JSONSchemaPropsOrStringArray" => "schemaOrStrings",
        _ => return None,
    })
}

/// A field's type as the table writes it: `[]T` is a list, and `{}T` is a map.
fn type_expression(go: &GoTypes, id: usize) -> Result<String> {
    Ok(match (go.kind(id)?, go.short_name(id)) {
        (_, Some("ResourceList")) => "{}resourceQuantity".to_owned(),
        (_, Some("ExtraValue" | "Verbs")) => "wrappedStrings".to_owned(),
        (GoType::Scalar(name), _) => name.to_owned(),
        (GoType::Pointer(inner), _) => type_expression(go, inner)?,
        (GoType::Slice(item), _) => {
            format!("[]{}", type_expression(go, item)?).replace("[]byte", "bytes")
        }
        (GoType::Map(value), _) => format!("{{}}{}", type_expression(go, value)?),
        (GoType::Struct, _) => {
            let name = go.openapi_name(id).context("a struct without a name")?;
            special_type(&name).map_or(name, str::to_owned)
        }
    })
}

/// Lists a struct's fields as JSON sees them. Protobuf nests inlined structs, so a field has a path
/// of numbers.
fn collect_fields(
    go: &GoTypes,
    id: usize,
    outer: Option<&[u32]>,
    schema: &Value,
    out: &mut Vec<Value>,
) -> Result<()> {
    for field in go.fields(id).context("unreadable fields")? {
        let tag = field.tag("json");
        let number = field
            .tag("protobuf")
            .get(1)
            .and_then(|number| number.parse().ok());
        let path = outer
            .zip(number)
            .map(|(outer, number)| [outer, &[number]].concat());
        let name = tag.first().copied().unwrap_or_default();
        // A field without a JSON name is an inlined struct.
        if name.is_empty() {
            collect_fields(go, field.of_type, path.as_deref(), schema, out)?;
            continue;
        }
        let mut entry = json!({"name": name, "type": type_expression(go, field.of_type)?});
        let property = &schema["properties"][name];
        let is_zero = [json!(null), json!(0), json!(""), json!(false), json!({})]
            .contains(&property["default"]);
        let when_empty = if tag.contains(&"omitzero") {
            Some("omitZero")
        } else if tag.contains(&"omitempty") {
            None
        } else {
            Some("keep")
        };
        let is_pointer = matches!(go.kind(field.of_type)?, GoType::Pointer(_));
        for (key, value) in [
            ("protobuf", json!(path)),
            ("pointer", json!(is_pointer.then_some(true))),
            ("empty", json!(when_empty)),
            (
                "default",
                if is_zero {
                    Value::Null
                } else {
                    property["default"].clone()
                },
            ),
            ("listType", property["x-kubernetes-list-type"].clone()),
            ("listKeys", property["x-kubernetes-list-map-keys"].clone()),
            ("mapType", property["x-kubernetes-map-type"].clone()),
            (
                "patchStrategy",
                property["x-kubernetes-patch-strategy"].clone(),
            ),
            ("patchKey", property["x-kubernetes-patch-merge-key"].clone()),
        ] {
            if !value.is_null() {
                entry[key] = value;
            }
        }
        out.push(entry);
    }
    Ok(())
}
