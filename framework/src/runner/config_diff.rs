//! Describes the difference between two rendered MachineConfigs in a few lines, for a failure's
//! report.
//!
//! Settings such as kernel arguments come first, then the files and units that have changed, with
//! some of their lines, and last those that were added or removed.

use std::collections::{BTreeMap, BTreeSet};

use kubestage_openshift::ignition::Config;
use serde_json::{Value, json};
use similar::{ChangeTag, TextDiff};

use crate::object::brief;

const MAX_LINES: usize = 20;
/// Of one file or unit that both configs have.
const MAX_CHANGED_LINES: usize = 6;

/// Compares two `spec`s. A line starts with `+` for what is added, `-` for what is removed, and `~`
/// for what is changed.
pub(super) fn lines(old: &Value, new: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    let keys: BTreeSet<&String> = [old, new]
        .into_iter()
        .filter_map(Value::as_object)
        .flat_map(|it| it.keys())
        .collect();
    for key in keys
        .into_iter()
        .filter(|key| *key != "config" && old[key] != new[key])
    {
        lines.extend(setting(key, &old[key], &new[key]));
    }
    let before = parts(old);
    let after = parts(new);
    let mut added_or_removed = Vec::new();
    for name in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
        match (before.get(name), after.get(name)) {
            (Some(before), Some(after)) if before == after => {}
            (Some(before), Some(after)) => {
                lines.push(format!("~ {name}"));
                lines.extend(changed_lines(before, after));
            }
            (before, _) => added_or_removed.push(format!(
                "{} {name}",
                if before.is_some() { '-' } else { '+' }
            )),
        }
    }
    lines.extend(added_or_removed);
    if lines.len() > MAX_LINES {
        let more = lines.split_off(MAX_LINES).len();
        lines.push(format!("and {more} more lines"));
    }
    lines
}

fn setting(key: &str, old: &Value, new: &Value) -> Vec<String> {
    let words = |list: &Value| -> Vec<String> {
        list.as_array()
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
            .map(str::to_owned)
            .collect()
    };
    let only_in = |sign: char, these: &Value, those: &Value| {
        let others = words(those);
        let own: Vec<String> = words(these)
            .into_iter()
            .filter(|word| !others.contains(word))
            .collect();
        (!own.is_empty()).then(|| format!("{sign} {key}: {}", own.join(" ")))
    };
    let lines: Vec<String> = only_in('-', old, new)
        .into_iter()
        .chain(only_in('+', new, old))
        .collect();
    // Lists may differ only in their order, which counts for kernel arguments.
    if lines.is_empty() {
        vec![format!("~ {key}: {} to {}", brief(old), brief(new))]
    } else {
        lines
    }
}

/// The text of each file and unit, and of the users, with their settings as a first line.
fn parts(spec: &Value) -> BTreeMap<String, String> {
    let Ok(config) = Config::parse(&spec["config"]) else {
        return [("config".to_owned(), format!("{:#}", spec["config"]))].into();
    };
    let mut parts = BTreeMap::from([("users".to_owned(), format!("{:#}", json!(config.passwd)))]);
    for file in &config.storage.files {
        let mut text = file
            .text()
            .unwrap_or_else(|_| json!(file.contents).to_string());
        // A secret file is shown by a hash. Its lines would be cut short below, and the redactor
        // cannot recognise a part of a secret.
        if crate::redact::is_secret_file(file) {
            text = format!(
                "a secret, {:04x}",
                kubestage_sim::Seed::default().derive(text).value() & 0xffff
            );
        }
        parts.insert(
            format!("file {}", file.path),
            format!("mode {:o}\n{text}", file.mode.unwrap_or_default()),
        );
    }
    for unit in &config.systemd.units {
        let dropins = unit
            .dropins
            .iter()
            .filter_map(|dropin| dropin.contents.as_deref());
        let texts: Vec<&str> = unit
            .contents
            .as_deref()
            .into_iter()
            .chain(dropins)
            .collect();
        let settings = format!(
            "enabled {}, masked {}",
            unit.enabled == Some(true),
            unit.mask == Some(true)
        );
        parts.insert(
            format!("unit {}", unit.name),
            format!("{settings}\n{}", texts.join("\n")),
        );
    }
    parts
}

fn changed_lines(before: &str, after: &str) -> Vec<String> {
    let diff = TextDiff::from_lines(before, after);
    let changes = diff
        .iter_all_changes()
        .filter(|change| change.tag() != ChangeTag::Equal);
    changes
        .take(MAX_CHANGED_LINES)
        .map(|change| format!("    {} {:.200}", change.tag(), change.value().trim()))
        .collect()
}
