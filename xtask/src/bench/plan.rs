//! How long `kubestage plan` takes on a dump, and on one of ten times its size.
//!
//! The larger one has ten of each node, namespace and CRD, with all that is in the namespaces. A
//! DaemonSet stays one, and has its pods on the new nodes. Both are written out alike, as a folder
//! with a YAML file for each object.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::usage::{self, Cost};

const FACTOR: usize = 10;
const REPEATS: usize = 3;

pub fn run(kubestage: &Path, dump: Option<&Path>) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let objects = match dump {
        Some(dump) => {
            kubestage_dump::read(dump)
                .with_context(|| dump.display().to_string())?
                .objects
        }
        None => emulated_objects(kubestage, &folder.path().join("emulated"))?,
    };
    let small = folder.path().join("small");
    let large = folder.path().join("large");
    let more = multiplied(&objects)?;
    write_dump(&small, &objects)?;
    write_dump(&large, &more)?;
    let in_turn = folder.path().join("in-turn.json");
    fs::write(&in_turn, kernel_argument().to_string())?;
    let in_thirds = folder.path().join("in-thirds.json");
    fs::write(
        &in_thirds,
        json!({"apiVersion": "v1", "kind": "List", "items": [thirds(), kernel_argument()]})
            .to_string(),
    )?;
    let changes = [
        ("none", None),
        (
            "a kernel argument, a third of the workers at a time",
            Some(in_thirds.as_path()),
        ),
        (
            "a kernel argument, one worker at a time",
            Some(in_turn.as_path()),
        ),
    ];

    println!(
        "| Change | Dump | Seconds | Peak MiB | Time ratio | Memory ratio |\n|---|---|---|---|---|---|"
    );
    for (name, change) in changes {
        if let Some(dump) = dump {
            println!(
                "| {name} | as it is given | {} | | |",
                measure(kubestage, dump, change)?.cells()
            );
        }
        let before = measure(kubestage, &small, change)?;
        println!("| {name} | {} | {} | | |", size(&objects), before.cells());
        let after = measure(kubestage, &large, change)?;
        println!(
            "| {name} | {} | {} | {} |",
            size(&more),
            after.cells(),
            after.ratios(&before)
        );
    }
    Ok(())
}

fn size(objects: &[Value]) -> String {
    let count = |kind: &str| {
        objects
            .iter()
            .filter(|object| kind_of(object) == kind)
            .count()
    };
    format!(
        "{} nodes, {} pods, {} objects",
        count("Node"),
        count("Pod"),
        objects.len()
    )
}

/// The object's kind, except that it is empty for OpenShift's settings, one of which is also called
/// Node.
fn kind_of(object: &Value) -> &str {
    if object["apiVersion"] == "config.openshift.io/v1" {
        return "";
    }
    object["kind"].as_str().unwrap_or_default()
}

/// The run with the median time.
fn measure(kubestage: &Path, dump: &Path, change: Option<&Path>) -> Result<Cost> {
    let mut plan = Command::new(kubestage);
    plan.args(["plan", "--from"])
        .arg(dump)
        .stderr(Stdio::null());
    if let Some(change) = change {
        plan.arg("-f").arg(change);
    }
    usage::median_of_runs(&mut plan, REPEATS)
}

/// Lets a third of the workers update at once, so that the rollout has as many rounds on the larger
/// dump as on the smaller.
fn thirds() -> Value {
    json!({
        "apiVersion": "machineconfiguration.openshift.io/v1",
        "kind": "MachineConfigPool",
        "metadata": {"name": "worker"},
        "spec": {"maxUnavailable": "34%"},
    })
}

fn kernel_argument() -> Value {
    json!({
        "apiVersion": "machineconfiguration.openshift.io/v1",
        "kind": "MachineConfig",
        "metadata": {
            "name": "99-worker-audit",
            "labels": {"machineconfiguration.openshift.io/role": "worker"}
        },
        "spec": {"kernelArguments": ["audit=1"]},
    })
}

/// The last version of each object in the trace of a standard cluster.
fn emulated_objects(kubestage: &Path, out: &Path) -> Result<Vec<Value>> {
    let planned = Command::new(kubestage)
        .args(["plan", "--show-secrets", "--out"])
        .arg(out)
        .output()?;
    ensure!(
        planned.status.success(),
        "`kubestage plan` failed on a standard cluster"
    );
    let mut objects = BTreeMap::new();
    for line in fs::read_to_string(out.join("plan/trace.jsonl"))?.lines() {
        let mut entry: Value = line.parse()?;
        let key = ["group", "kind", "namespace", "name"].map(|field| entry[field].to_string());
        if entry["verb"] == "delete" {
            objects.remove(&key);
        } else if entry["group"] != "kubestage.io" {
            objects.insert(key, entry["object"].take());
        }
    }
    Ok(objects.into_values().collect())
}

fn write_dump(folder: &Path, objects: &[Value]) -> Result<()> {
    fs::create_dir(folder)?;
    for (index, object) in objects.iter().enumerate() {
        fs::write(
            folder.join(format!("{index}.yaml")),
            serde_saphyr::to_string(object)?,
        )?;
    }
    Ok(())
}

fn multiplied(objects: &[Value]) -> Result<Vec<Value>> {
    let of_kind = |kind: &'static str| objects.iter().filter(move |object| kind_of(object) == kind);
    let nodes: Vec<&str> = of_kind("Node")
        .filter_map(|node| node["metadata"]["name"].as_str())
        .collect();
    let daemon_sets: BTreeSet<&str> = of_kind("DaemonSet")
        .filter_map(|set| set["metadata"]["uid"].as_str())
        .collect();
    let mut all = objects.to_vec();
    for number in 1..FACTOR {
        let copier = Copier {
            prefix: format!("c{number}-"),
            nodes: &nodes,
            daemon_sets: &daemon_sets,
        };
        for object in objects {
            all.extend(copier.copy(object)?);
        }
    }
    Ok(all)
}

/// Makes one more copy of a cluster's objects, under new names in the same cluster.
struct Copier<'a> {
    /// What goes before each name and UID that must be unique.
    prefix: String,
    nodes: &'a [&'a str],
    /// Their UIDs.
    daemon_sets: &'a BTreeSet<&'a str>,
}

impl Copier<'_> {
    /// The copy of `object`, or `None` if the copies share the original.
    fn copy(&self, object: &Value) -> Result<Option<Value>> {
        let mut text = object.to_string();
        for node in self.nodes {
            text = text.replace(node, &format!("{}{node}", self.prefix));
        }
        let mut copy: Value = text.parse()?;
        let owner = object["metadata"]["ownerReferences"][0]["kind"]
            .as_str()
            .unwrap_or_default();
        let is_namespaced = object["metadata"]["namespace"].is_string();
        match kind_of(object) {
            "Node" => {}
            "DaemonSet" => return Ok(None),
            "Pod" if owner == "Node" => {}
            "Pod" if owner == "DaemonSet" => self.rename(&mut copy["metadata"]["name"]),
            "Namespace" => self.rename(&mut copy["metadata"]["name"]),
            "CustomResourceDefinition" => {
                self.rename(&mut copy["spec"]["group"]);
                let plural = copy["spec"]["names"]["plural"]
                    .as_str()
                    .context("a CRD has no plural")?;
                let group = copy["spec"]["group"]
                    .as_str()
                    .context("a CRD has no group")?;
                copy["metadata"]["name"] = format!("{plural}.{group}").into();
            }
            _ if is_namespaced && owner != "DaemonSet" => {
                self.rename(&mut copy["metadata"]["namespace"])
            }
            _ => return Ok(None),
        }
        self.rename(&mut copy["metadata"]["uid"]);
        for owner in copy["metadata"]
            .get_mut("ownerReferences")
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten()
        {
            if !self
                .daemon_sets
                .contains(owner["uid"].as_str().unwrap_or_default())
            {
                self.rename(&mut owner["uid"]);
            }
        }
        Ok(Some(copy))
    }

    fn rename(&self, name: &mut Value) {
        if let Value::String(name) = name {
            name.insert_str(0, &self.prefix);
        }
    }
}
