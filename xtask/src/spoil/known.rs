//! The differences that are known, from `known-differences.yaml`.
//!
//! Each entry has a pattern for what the check would print. A difference that matches one is
//! counted in the score, and fails nothing. An entry that no longer matches anything fails a
//! complete run, so the list stays true.

use anyhow::{Result, ensure};
use regex::Regex;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    /// A regular expression for what the check would print.
    matches: String,
    why: String,
}

struct Known {
    pattern: Regex,
    why: String,
    was_seen: bool,
}

pub struct KnownDifferences(Vec<Known>);

impl KnownDifferences {
    pub fn load() -> Result<Self> {
        let entries: Vec<Entry> = serde_saphyr::from_str(include_str!("known-differences.yaml"))?;
        let mut all = Vec::new();
        for Entry { matches, why } in entries {
            all.push(Known {
                pattern: Regex::new(&matches)?,
                why,
                was_seen: false,
            });
        }
        Ok(Self(all))
    }

    /// Whether an entry matches `report`. That entry is noted as seen.
    pub fn has(&mut self, report: &str) -> bool {
        let Some(known) = self
            .0
            .iter_mut()
            .find(|known| known.pattern.is_match(report))
        else {
            return false;
        };
        known.was_seen = true;
        true
    }

    /// After a complete run, an entry that matched nothing has been fixed and must go.
    pub fn ensure_all_seen(&self) -> Result<()> {
        let fixed: Vec<_> = self
            .0
            .iter()
            .filter(|known| !known.was_seen)
            .map(|known| &known.why)
            .collect();
        ensure!(
            fixed.is_empty(),
            "these are no longer differences: {fixed:#?}"
        );
        Ok(())
    }
}
