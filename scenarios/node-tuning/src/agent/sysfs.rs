//! TuneD's `sysfs` plugin, through which `hardwareTuning` limits the CPUs' frequencies.
//!
//! A key is the path of a file under `/sys`. The file gets its old value back when its key leaves
//! the profile.
//!
//! Upstream: `redhat-performance/tuned/tuned/plugins/plugin_sysfs.py`.
//!
//! Differences: wildcards are not expanded.

use indexmap::IndexMap;

use super::apply::{Outcome, read_originals};
use crate::Host;

/// The files' values from before any profile. A reboot resets the files and removes this one.
const ORIGINALS: &str = "/run/ocp-tuned/original-sysfs.json";

pub(super) fn apply(host: &dyn Host, wanted: IndexMap<String, String>, outcome: &mut Outcome) {
    let mut originals = read_originals(host, ORIGINALS);
    let mut writes: Vec<_> = originals
        .extract_if(.., |path, _| !wanted.contains_key(path))
        .collect();
    for (path, value) in wanted {
        let is_in_sysfs = path.starts_with("/sys/") && !path.contains("/../");
        // As in TuneD, a file that the machine lacks is no error.
        let current = if is_in_sysfs {
            host.read_file(&path).ok()
        } else {
            None
        };
        let Some(current) = current else {
            outcome.unsupported.push(format!("sysfs {path}"));
            continue;
        };
        originals
            .entry(path.clone())
            .or_insert_with(|| chosen(&current).to_owned());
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
            outcome
                .errors
                .push(format!("setting {path}={value}: {error}"));
        }
    }
}

/// A file with several choices shows the one in force in brackets, as in `[always] madvise never`.
fn chosen(text: &str) -> &str {
    let in_brackets = text
        .split_once('[')
        .and_then(|(_, rest)| rest.split_once(']'));
    in_brackets.map_or(text.trim(), |(choice, _)| choice)
}
