//! The reasons to think that a check which passed could not have failed, as far as its own objects show them.

use super::{View, condition};
use crate::{
    journal::{Entry, GroupResource, Verb},
    outcome::WarningKind,
};

impl View {
    /// The doubts about all that the view has seen. `absence_is_meant` is for a check that something stays away.
    pub(crate) fn doubts(&self, absence_is_meant: bool) -> Vec<(WarningKind, String)> {
        let selection = self.check.selection.describe(&self.resource);
        if !self.ever_in_scope {
            let question = match self.lookalike() {
                Some(lookalike) => format!("did you mean {lookalike}?"),
                None if absence_is_meant => return Vec::new(),
                None => "is a name, namespace or label misspelt? Add `for` if it must stay away".to_owned(),
            };
            return vec![(WarningKind::NeverExisted, format!("no {selection} has ever existed; {question}"))];
        }
        let mut doubts = Vec::new();
        let seen: Vec<&str> = self.condition_types.iter().map(String::as_str).collect();
        for name in self.tests().flat_map(|test| test.condition_types()).filter(|name| !seen.contains(name)) {
            if let Err(near) = condition::vet_type(name, &self.resource, &seen) {
                let hint = near.map(|near| format!("; did you mean `{near}`?")).unwrap_or_default();
                doubts.push((
                    WarningKind::UnknownCondition,
                    format!("no {selection} has had a condition `{name}`{hint}"),
                ));
            }
        }
        if self.alls.iter().flat_map(|alls| alls.values()).any(|had_items| !had_items) {
            let message = "an `all` here has only had an empty list, of which anything is true; is a filter misspelt?";
            doubts.push((WarningKind::EmptyAll, message.to_owned()));
        }
        doubts
    }

    /// What a selection that never had an object may have been meant for.
    fn lookalike(&self) -> Option<String> {
        let selection = &self.check.selection;
        let namespace = selection.namespace_for(&self.resource);
        let namespaces = self.journal.latest(&GroupResource::new("", "namespaces"), usize::MAX);
        if let Some(unknown) = namespace.filter(|namespace| !namespaces.iter().any(|its| its.name == *namespace)) {
            let near = namespaces.iter().find(|its| !its.foreign && is_slip(unknown, &its.name))?;
            return Some(format!("namespace {}", near.name));
        }
        let is_here = |entry: &Entry| namespace.is_none_or(|namespace| namespace == entry.namespace);
        let has_a_like_name = |entry: &Entry| match &selection.name {
            Some(name) if *name == entry.name => !is_here(entry) && selection.namespace.is_none(),
            // Of an object that was deleted, a check on absence is likely to be.
            Some(name) if entry.verb == Verb::Delete && strsim::osa_distance(name, &entry.name) == 1 => is_here(entry),
            Some(name) => is_here(entry) && is_slip(name, &entry.name),
            None => false,
        };
        let has_like_labels = |entry: &Entry| {
            let Some((selector, _)) = &selection.selector else { return false };
            let object = entry.value();
            if !is_here(entry) {
                return selection.namespace.is_none() && selection.has_labels_of(&object);
            }
            let labels = object["metadata"]["labels"].as_object().into_iter().flatten();
            let mut labels = labels.map(|(key, value)| format!("{key}={}", value.as_str().unwrap_or_default()));
            labels.any(|label| selector.split(',').any(|term| is_slip(term.trim(), &label)))
        };
        let all = self.journal.latest(&self.resource.followed_as(), usize::MAX);
        let near = all.iter().find(|entry| !entry.foreign && (has_a_like_name(entry) || has_like_labels(entry)))?;
        Some(near.title())
    }
}

/// Whether two words differ by one slip of the finger. `web-1` and `web-2`, or `shard-a` and `shard-b`, are siblings.
fn is_slip(written: &str, known: &str) -> bool {
    let stem = |word| str::trim_end_matches(word, |c: char| c.is_ascii_digit());
    let differ_in_last = written.len() == known.len() && written.bytes().rev().skip(1).eq(known.bytes().rev().skip(1));
    written.len() > 2 && strsim::osa_distance(written, known) == 1 && stem(written) != stem(known) && !differ_in_last
}
