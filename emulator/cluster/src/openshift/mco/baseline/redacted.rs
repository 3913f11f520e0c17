//! Gives contents to the files and units whose contents were removed from a dump.
//!
//! Newer must-gathers replace the contents with a note of their length, and people blank others by
//! hand. The filler depends only on that placeholder, so a file is still the same in its source and
//! in the rendered config.
//!
//! Upstream: `openshift/machine-config-operator/devex/cmd/mco-sanitize/redactor.go` writes the
//! placeholders.

use std::collections::BTreeSet;

use kubestage_kubernetes::restore::{Objects, Remarks};
use kubestage_openshift::ignition::File;
use kubestage_openshift::machineconfig::MachineConfig;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::openshift::mco::digest;

pub(in crate::openshift) fn fill_redacted(objects: &mut Objects, remarks: &mut Remarks) {
    let mut redacted = BTreeSet::new();
    for (key, config) in objects.raw_mut::<MachineConfig>() {
        let mut count = 0;
        for file in entries(config, "/spec/config/storage/files").filter(|file| is_redacted(file)) {
            // The filler is JSON, so that a redacted `kubelet.conf` still parses, and changes no
            // default.
            let filler = File::new(
                "",
                0,
                json!({"redacted": mark(&file["contents"])}).to_string(),
            );
            file["contents"] = json!(filler.contents);
            count += 1;
        }
        for unit in entries(config, "/spec/config/systemd/units") {
            count += entries(unit, "/dropins")
                .map(|dropin| fill_unit(dropin, ""))
                .sum::<usize>();
            count += fill_unit(unit, "[Service]\nExecStart=/usr/bin/redacted\n");
        }
        if count > 0 {
            redacted.insert(key.clone());
        }
    }
    let text = "files and units that are redacted have no effect on a node, and differ from any that replace them";
    remarks.assume(text, redacted);
}

fn entries<'a>(
    parent: &'a mut Value,
    pointer: &str,
) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    parent
        .pointer_mut(pointer)
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
        .filter(|entry| entry.is_object())
}

fn is_redacted(file: &Value) -> bool {
    // A file that comes from a URL is whole, though no node here can fetch it.
    let is_remote = file["contents"]["source"]
        .as_str()
        .is_some_and(|url| url.contains("://") && !url.starts_with("data:"));
    let is_unreadable = || File::deserialize(file).map_or(true, |file| file.bytes().is_err());
    file["contents"].get("_REDACTED").is_some() || (!is_remote && is_unreadable())
}

/// Returns how many units it filled, which is one or none.
fn fill_unit(unit: &mut Value, settings: &str) -> usize {
    let Some(contents) = unit
        .get_mut("contents")
        .filter(|contents| contents.is_object())
    else {
        return 0;
    };
    *contents = format!("# redacted {}\n{settings}", mark(contents)).into();
    1
}

fn mark(placeholder: &Value) -> String {
    digest(placeholder.to_string().as_bytes())
}
