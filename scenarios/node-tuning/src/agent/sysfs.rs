//! TuneD's `sysfs` plugin, through which `hardwareTuning` limits the CPUs' frequencies.
//!
//! A key is a file under `/sys`. It gets its old value back when it leaves the profile. Wildcards are not expanded.

use std::collections::BTreeMap;

use indexmap::IndexMap;

use super::apply::Outcome;
use crate::Host;

/// The files' values from before any profile. A reboot clears them and this file alike.
const ORIGINALS: &str = "/run/ocp-tuned/original-sysfs.json";

pub(super) fn apply(host: &dyn Host, wanted: IndexMap<String, String>, outcome: &mut Outcome) {
    let mut originals: BTreeMap<String, String> =
        host.read_file(ORIGINALS).ok().and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
    let mut writes: Vec<_> = originals.extract_if(.., |path, _| !wanted.contains_key(path)).collect();
    for (path, value) in wanted {
        let is_in_sysfs = path.starts_with("/sys/") && !path.contains("/../");
        // As in TuneD, a file that the machine lacks is no error.
        let Some(current) = is_in_sysfs.then(|| host.read_file(&path).ok()).flatten() else {
            outcome.unsupported.push(format!("sysfs {path}"));
            continue;
        };
        originals.entry(path.clone()).or_insert_with(|| chosen(&current).to_owned());
        writes.push((path, value));
    }
    if writes.is_empty() {
        return;
    }
    if let Err(error) = host.write_file(ORIGINALS, &serde_json::json!(originals).to_string()) {
        outcome.errors.push(format!("writing {ORIGINALS}: {error}"));
    }
    for (path, value) in writes {
        if let Err(error) = host.set_attribute(&path, &value) {
            outcome.errors.push(format!("setting {path}={value}: {error}"));
        }
    }
}

/// A file with several choices shows the one in force in brackets, as in `[always] madvise never`.
fn chosen(text: &str) -> &str {
    let in_brackets = text.split_once('[').and_then(|(_, rest)| rest.split_once(']'));
    in_brackets.map_or(text.trim(), |(choice, _)| choice)
}
