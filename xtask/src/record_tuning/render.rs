//! Records what the operator's `render` writes for each case, cut down to the facts that
//! node-tuning must share.
//!
//! Scripts and comments are upstream's own text, so only their paths, modes and settings are kept.
//! node-tuning's test `render.rs` takes the same facts from node-tuning's output.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail};
use kubestage_openshift::ignition::Config;
use serde_json::{Value, json};

use super::{read, write};
use crate::command::output;

pub fn record(operator: &Path, folder: &Path) -> Result<()> {
    let mut count = 0;
    for entry in fs::read_dir(folder)? {
        let case = entry?.path();
        if case.is_dir() {
            let file = case.join("expected.json");
            let mut expected = if file.exists() {
                read(&file)?
            } else {
                json!({})
            };
            expected["objects"] =
                objects(operator, &case).with_context(|| case.display().to_string())?;
            write(&file, &expected)?;
            count += 1;
        }
    }
    println!("recorded the objects of {count} profiles");
    Ok(())
}

fn objects(operator: &Path, case: &Path) -> Result<Value> {
    let inputs = tempfile::tempdir()?;
    let outputs = tempfile::tempdir()?;
    for name in ["inputs.yaml", "profile.yaml"]
        .into_iter()
        .filter(|name| case.join(name).exists())
    {
        fs::copy(case.join(name), inputs.path().join(name))?;
    }
    let mut render = Command::new(operator);
    // Variables would override the flags.
    render.env_clear().arg("render");
    output(
        render
            .arg("--asset-input-dir")
            .arg(inputs.path())
            .arg("--asset-output-dir")
            .arg(outputs.path()),
    )?;

    let mut names = fs::read_dir(&outputs)?
        .map(|entry| Ok(entry?.file_name()))
        .collect::<Result<Vec<_>>>()?;
    names.sort();
    names
        .iter()
        .map(|name| facts(&name.to_string_lossy(), &read(&outputs.path().join(name))?))
        .collect()
}

/// `value`, or `empty` if the field is absent.
fn or(value: &Value, empty: Value) -> Value {
    if value.is_null() {
        empty
    } else {
        value.clone()
    }
}

fn facts(file: &str, object: &Value) -> Result<Value> {
    let metadata = &object["metadata"];
    let spec = &object["spec"];
    let mut facts = match object["kind"].as_str() {
        Some("KubeletConfig") => {
            let mut facts = spec.clone();
            facts["kubeletConfig"] = without_zero_values(&spec["kubeletConfig"]);
            facts
        }
        Some("MachineConfig") => machine_config_facts(spec)?,
        Some("Node") => json!({"spec": spec}),
        Some("RuntimeClass") => {
            json!({"handler": object["handler"], "scheduling": object["scheduling"]})
        }
        Some("Tuned") => tuned_facts(object)?,
        other => bail!("{file} has the unexpected kind {other:?}"),
    };
    facts["outputFile"] = file.into();
    facts["apiVersion"] = object["apiVersion"].clone();
    facts["kind"] = object["kind"].clone();
    facts["name"] = metadata["name"].clone();
    facts["labels"] = metadata["labels"].clone();
    facts["annotations"] = or(&metadata["annotations"], json!({}));
    facts["ownerReferences"] = or(&metadata["ownerReferences"], json!([]));
    Ok(facts)
}

/// Go writes out many of the kubelet's settings that nobody set.
fn without_zero_values(value: &Value) -> Value {
    let Value::Object(fields) = value else {
        return value.clone();
    };
    let zero_values = [json!(null), json!(0), json!(""), json!("0s"), json!({})];
    let fields = fields
        .iter()
        .map(|(key, value)| (key, without_zero_values(value)));
    fields
        .filter(|(_, value)| !zero_values.contains(value))
        .collect()
}

fn machine_config_facts(spec: &Value) -> Result<Value> {
    let config = Config::parse(&spec["config"])?;
    let mut facts = json!({
        "kernelType": or(&spec["kernelType"], json!("")),
        "kernelArguments": or(&spec["kernelArguments"], json!([])),
        "ignitionVersion": config.ignition.version,
    });
    let mut files = Vec::new();
    for file in &config.storage.files {
        files.push(json!({"path": file.path, "mode": file.mode.map(|mode| format!("{mode:04o}"))}));
        for line in file.text()?.lines() {
            match line.split_once(" = ") {
                Some(("infra_ctr_cpuset", cpus)) => {
                    facts["crioInfraCpuset"] = cpus.trim_matches('"').into()
                }
                Some(("net.core.rps_default_mask", mask)) => facts["rpsDefaultMask"] = mask.into(),
                _ => {}
            }
        }
    }
    let mut units = Vec::new();
    for unit in &config.systemd.units {
        let mut unit_facts = json!({"name": unit.name, "enabled": unit.enabled});
        let lines = unit.contents.iter().flat_map(|text| text.lines());
        let variables = lines.filter_map(|line| line.strip_prefix("Environment=")?.split_once('='));
        // That variable is for podman, which only upstream's unit starts.
        for (name, value) in variables.filter(|(name, _)| *name != "PODMAN_SYSTEMD_UNIT") {
            unit_facts["environment"][name] = value.into();
        }
        units.push(unit_facts);
    }
    facts["files"] = files.into();
    facts["units"] = units.into();
    Ok(facts)
}

fn tuned_facts(tuned: &Value) -> Result<Value> {
    let profiles = tuned["spec"]["profile"]
        .as_array()
        .context("a Tuned has no profiles")?;
    let names: Vec<_> = profiles.iter().map(|profile| &profile["name"]).collect();
    let text = tuned["spec"]["profile"][0]["data"]
        .as_str()
        .context("a profile has no data")?;
    let mut net = Vec::new();
    for section in text
        .split("\n[")
        .filter(|section| section.starts_with("net"))
    {
        let mut facts = json!({"section": section.split(']').next()});
        for (key, value) in section.lines().filter_map(|line| line.split_once('=')) {
            if ["channels", "devices_udev_regex"].contains(&key) {
                facts[key] = value.into();
            }
        }
        net.push(facts);
    }
    let namespace = &tuned["metadata"]["namespace"];
    Ok(json!({
        "namespace": namespace,
        "profileNames": names,
        "recommend": tuned["spec"]["recommend"],
        "net": net
    }))
}
