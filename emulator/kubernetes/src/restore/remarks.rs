//! What a user is told of how their dump was taken.

use std::fmt::Display;

/// How many names a sentence gives before it only counts.
const NAMES_SHOWN: usize = 3;

/// Whole sentences, without their full stops.
#[derive(Clone, Debug, Default)]
pub struct Remarks {
    /// Where the dump does not say, and something had to be chosen.
    pub assumptions: Vec<String>,
    /// Where it says something that is not taken over.
    pub warnings: Vec<String>,
}

impl Remarks {
    /// Notes an assumption about each of `subjects`, if there are any.
    pub fn assume(&mut self, text: &str, subjects: impl IntoIterator<Item = impl Display>) {
        let subjects: Vec<String> = subjects.into_iter().map(|subject| subject.to_string()).collect();
        if !subjects.is_empty() {
            self.assumptions.push(format!("{text}: {}", listed(&subjects)));
        }
    }
}

/// Such as `a, b, c and 4 more`.
pub fn listed(names: &[String]) -> String {
    match names.split_at_checked(NAMES_SHOWN) {
        Some((shown, rest)) if rest.len() > 1 => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => names.join(", "),
    }
}
