//! Compares our bootstrap render with cases that were recorded from the real one.
//!
//! `cases/README.md` describes the cases. Each is compared by what it changes in the masters'
//! rendered config, so that the differences between our stock configs and upstream's do not count.
//!
//! Upstream: `openshift/machine-config-operator/pkg/controller/bootstrap/bootstrap.go`.

use std::collections::{BTreeMap, BTreeSet};

use kubestage_openshift::ignition::File;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Bootstrap, bootstrap};
use crate::BoxError;

/// Values by their path.
type Flat = BTreeMap<String, Value>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    name: String,
    objects: Vec<Value>,
    refused: Option<String>,
    changes: Option<Flat>,
    differs: Option<String>,
}

#[test]
fn the_render_agrees_with_the_real_one_but_for_the_known_differences() {
    let cases: Vec<Case> =
        serde_json::from_str(include_str!("../../../../cases/bootstrap-4.20.json")).unwrap();
    let stock = render(&[]).unwrap();
    let mut wrong = Vec::new();
    for case in &cases {
        let ours = render(&case.objects).map(|rendered| changes(&stock, &rendered));
        let agrees = match &ours {
            Ok(changes) => case.changes.as_ref() == Some(changes),
            Err(error) => case
                .refused
                .as_ref()
                .is_some_and(|cause| error.to_string().replace('\n', " ").contains(cause)),
        };
        let has_the_same_verdict = ours.is_err() == case.refused.is_some();
        if !has_the_same_verdict || agrees == case.differs.is_some() {
            wrong.push(format!("{}: {ours:?}", case.name));
        }
    }
    assert!(cases.len() > 100 && wrong.is_empty(), "{wrong:#?}");
}

/// The masters' rendered spec, with files and units under their names.
fn render(objects: &[Value]) -> Result<Flat, BoxError> {
    let manifests: Vec<_> = objects.iter().map(|object| ("case.yaml", object)).collect();
    let Bootstrap(configs) = bootstrap(&manifests, &"4.20".parse().unwrap())?;
    let mut spec = json!(configs["master"].spec);
    let config = &mut spec["config"];
    for file in take_list(config, "/storage/files") {
        let path = file["path"].as_str().unwrap().to_owned();
        config["files"][&path] = meaning(&path, file);
    }
    for unit in take_list(config, "/systemd/units") {
        let name = unit["name"].as_str().unwrap().to_owned();
        config["units"][&name] = unit;
    }
    let mut flat = Flat::new();
    flatten("", spec, &mut flat);
    Ok(flat)
}

fn take_list(config: &mut Value, pointer: &str) -> Vec<Value> {
    config
        .pointer_mut(pointer)
        .map(|list| serde_json::from_value(list.take()).unwrap())
        .unwrap_or_default()
}

/// A generated file counts by what it says, and not by its bytes.
fn meaning(path: &str, file: Value) -> Value {
    let text = || File::deserialize(&file).unwrap().text().unwrap();
    match path.rsplit('/').next().unwrap() {
        "kubelet.conf" | "policy.json" => serde_saphyr::from_str(&text()).unwrap(),
        "storage.conf" => {
            toml::from_str::<Value>(&text()).unwrap()["storage"]["options"]["size"].take()
        }
        "node-sizing-enabled.env" | "20-logging.conf" => text().into(),
        name if name.ends_with("egistries.conf") || name.contains("ctrcfg") => {
            toml::from_str(&text()).unwrap()
        }
        _ => file,
    }
}

fn flatten(path: &str, value: Value, flat: &mut Flat) {
    match value {
        Value::Null => {}
        Value::Object(fields) => fields
            .into_iter()
            .for_each(|(key, value)| flatten(&format!("{path}.{key}"), value, flat)),
        leaf => {
            flat.insert(path.to_owned(), leaf);
        }
    }
}

/// The values that differ between `before` and `after`. A value that was removed is null.
fn changes(before: &Flat, after: &Flat) -> Flat {
    let paths: BTreeSet<_> = before
        .keys()
        .chain(after.keys())
        .filter(|path| before.get(*path) != after.get(*path))
        .collect();
    paths
        .into_iter()
        .map(|path| (path.clone(), after.get(path).cloned().unwrap_or_default()))
        .collect()
}
