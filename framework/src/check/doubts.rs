//! Finds reasons to think that a check which passed could never have failed.
//!
//! For instance, its selection has never had an object, it asks for a condition type that nothing
//! has, or its CEL `all` has only seen empty lists. Each doubt becomes a warning, with the name
//! that may have been meant. These doubts need only the check's own objects. Those about timing are
//! in the runner.

use super::{
    Purpose, View, condition,
    schema::Field,
    typos::{self, is_typo},
};
use crate::{
    journal::{Entry, GroupResource, Verb},
    outcome::WarningKind,
};

/// A near miss is looked for in the latest states of the objects in scope, up to this much JSON.
const SAMPLE_BYTES: usize = 64 << 10;

impl View {
    /// The doubts about all that the view has seen. `absence_is_meant` is for a check that
    /// something stays away.
    pub(crate) fn doubts(&self, absence_is_meant: bool) -> Vec<(WarningKind, String)> {
        let selection = self.check.selection.describe(&self.resource);
        if !self.ever_in_scope {
            let question = match self.lookalike() {
                Some(lookalike) => format!("did you mean {lookalike}?"),
                None if absence_is_meant => return Vec::new(),
                None => "is a name, namespace or label misspelt? Add `for` if it must stay away"
                    .to_owned(),
            };
            return vec![(
                WarningKind::NeverExisted,
                format!("no {selection} has ever existed; {question}"),
            )];
        }
        let mut doubts = Vec::new();
        let seen: Vec<&str> = self.condition_types.iter().map(String::as_str).collect();
        for name in self
            .tests()
            .flat_map(|test| test.condition_types())
            .filter(|name| !seen.contains(name))
        {
            if let Err(near) = condition::vet_type(name, &self.resource, &seen) {
                let hint = near
                    .map(|near| format!("; did you mean `{near}`?"))
                    .unwrap_or_default();
                doubts.push((
                    WarningKind::UnknownCondition,
                    format!("no {selection} has had a condition `{name}`{hint}"),
                ));
            }
        }
        if self
            .alls
            .iter()
            .flat_map(|alls| alls.values())
            .any(|had_items| !had_items)
        {
            let message = "an `all` or `!exists` here has only had an empty list, of which anything is true; is a filter misspelt?";
            doubts.push((WarningKind::EmptyAll, message.to_owned()));
        }
        if let Some((written, meant)) = self.typo() {
            let message = format!(
                "`{written}` selects nothing, as no {selection} has it; did you mean `{meant}`?"
            );
            doubts.push((WarningKind::NeverExisted, message));
        }
        doubts
    }

    /// A typo in the test of a `never`, or in a `where` that selects nothing.
    fn typo(&self) -> Option<(String, String)> {
        let forbidden = self
            .check
            .test
            .as_ref()
            .filter(|_| self.purpose == Purpose::Never && self.tally.passed == 0);
        let filter = self
            .check
            .selection
            .filter
            .as_ref()
            .filter(|_| self.tally.selected() == 0);
        let test = filter.or(forbidden)?;
        let followed = self.resource.followed_as();
        let history = self
            .journal
            .entries(Some(&followed).filter(|_| !self.resource.is_writes()));
        let in_scope = history
            .iter()
            .rev()
            .filter(|entry| self.check.selection.covers(&self.resource, entry));
        let mut bytes = 0;
        let mut objects = Vec::new();
        for entry in in_scope.filter(|entry| entry.is_write() || !self.resource.is_writes()) {
            if bytes >= SAMPLE_BYTES {
                break;
            }
            bytes += entry.object.json().len();
            objects.push(self.object_of(entry));
        }
        typos::find(test, &Field::root(&self.resource), &objects)
    }

    /// What a selection that never had an object may have been meant for.
    fn lookalike(&self) -> Option<String> {
        let selection = &self.check.selection;
        let namespace = selection.namespace_for(&self.resource);
        let namespaces = self
            .journal
            .latest(&GroupResource::new("", "namespaces"), usize::MAX);
        if let Some(unknown) =
            namespace.filter(|namespace| !namespaces.iter().any(|its| its.name == *namespace))
        {
            let near = namespaces
                .iter()
                .find(|its| !its.foreign && is_typo(unknown, &its.name))?;
            return Some(format!("namespace {}", near.name));
        }
        let is_here =
            |entry: &Entry| namespace.is_none_or(|namespace| namespace == entry.namespace);
        let has_a_like_name = |entry: &Entry| match &selection.name {
            Some(name) if *name == entry.name => !is_here(entry) && selection.namespace.is_none(),
            // A check that an object is absent is most likely about one that was deleted, so even a
            // sibling's name counts here.
            Some(name)
                if entry.verb == Verb::Delete && strsim::osa_distance(name, &entry.name) == 1 =>
            {
                is_here(entry)
            }
            Some(name) => is_here(entry) && is_typo(name, &entry.name),
            None => false,
        };
        let has_like_labels = |entry: &Entry| {
            let Some((selector, _)) = &selection.selector else {
                return false;
            };
            let object = entry.value();
            if !is_here(entry) {
                return selection.namespace.is_none() && selection.has_labels_of(&object);
            }
            let labels = object["metadata"]["labels"]
                .as_object()
                .into_iter()
                .flatten();
            let mut labels =
                labels.map(|(key, value)| format!("{key}={}", value.as_str().unwrap_or_default()));
            labels.any(|label| selector.split(',').any(|term| is_typo(term.trim(), &label)))
        };
        let all = self
            .journal
            .latest(&self.resource.followed_as(), usize::MAX);
        let near = all
            .iter()
            .find(|entry| !entry.foreign && (has_a_like_name(entry) || has_like_labels(entry)))?;
        Some(near.title())
    }
}
