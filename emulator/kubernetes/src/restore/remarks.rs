//! What a user is told about how their dump was restored.
//!
//! Each step that fills a gap notes an assumption, and each that leaves something out notes a
//! warning. One sentence covers all the objects of a step, and names only the first few.

use std::fmt::Display;

/// How many names a sentence gives before it only counts.
const NAMES_SHOWN: usize = 3;

/// Whole sentences, without their full stops.
#[derive(Clone, Debug, Default)]
pub struct Remarks {
    /// What had to be chosen because the dump does not say.
    pub assumptions: Vec<String>,
    /// What the dump says and the cluster does not take over.
    pub warnings: Vec<String>,
}

impl Remarks {
    /// Notes an assumption about each of `subjects`, if there are any.
    pub fn assume(&mut self, text: &str, subjects: impl IntoIterator<Item = impl Display>) {
        let subjects: Vec<String> = subjects
            .into_iter()
            .map(|subject| subject.to_string())
            .collect();
        if !subjects.is_empty() {
            self.assumptions
                .push(format!("{text}: {}", listed(&subjects)));
        }
    }
}

/// Lists names, such as `a, b, c and 4 more`.
pub fn listed(names: &[String]) -> String {
    match names.split_at_checked(NAMES_SHOWN) {
        Some((shown, rest)) if rest.len() > 1 => {
            format!("{} and {} more", shown.join(", "), rest.len())
        }
        _ => names.join(", "),
    }
}
