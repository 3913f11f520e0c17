//! Says whether a scenario needs every renewal of the nodes' Leases in its journal.
//!
//! To save time, kubelets leave out the renewals that nobody would see. The API server notices a
//! client that looks at the Leases, and the transport notices a fault. But checks read the journal,
//! and a stale list reads the past, so for those the renewals must be sent from the start. In
//! doubt, the answer is yes: that only costs time.

use super::{Action, FaultType, Scenario};
use crate::{
    check::{Selection, Test},
    input::is_deferred,
};

const NAMESPACE: &str = "kube-node-lease";
/// What all renewals have in common, as the kind `writes` shows them.
const RENEWAL: [(&str, &str); 6] = [
    ("verb", "update"),
    ("group", "coordination.k8s.io"),
    ("resource", "leases"),
    ("kind", "Lease"),
    ("namespace", NAMESPACE),
    ("subresource", ""),
];

impl Scenario {
    pub(crate) fn looks_at_node_leases(&self) -> bool {
        let by_invariant = self.invariants.iter().any(|invariant| {
            // Only what passes the test of a `never` matters to it.
            let forbidden = invariant.check.test.as_ref().filter(|_| invariant.forbids);
            may_select_renewals(&invariant.check.selection)
                && !forbidden.is_some_and(refuses_renewals)
        });
        by_invariant
            || self
                .steps
                .iter()
                .any(|step| looks_at_renewals(&step.action))
    }
}

fn looks_at_renewals(action: &Action) -> bool {
    match action {
        Action::Expect { check, .. } => may_select_renewals(&check.selection),
        Action::Fault(fault) if fault.kind == FaultType::StaleList => fault
            .resource
            .as_deref()
            .is_none_or(|kind| may_name(kind, "lease")),
        other => other.targets().iter().any(may_select_renewals),
    }
}

fn may_select_renewals(selection: &Selection) -> bool {
    let may_be_theirs =
        |namespace: &str| ["*", NAMESPACE].contains(&namespace) || is_deferred(namespace);
    let namespace = selection.namespace.as_deref();
    let by_leases = may_name(&selection.kind, "lease") && namespace.is_some_and(may_be_theirs);
    let by_writes = may_name(&selection.kind, "write")
        && namespace.is_none_or(may_be_theirs)
        && !selection.filter.as_ref().is_some_and(refuses_renewals);
    by_leases || by_writes
}

/// Whether `word` may stand for the kind with this `singular`, in any of the ways to write a kind.
fn may_name(word: &str, singular: &str) -> bool {
    word.to_lowercase().starts_with(singular) || is_deferred(word)
}

/// Whether no renewal can pass this test of `writes`.
fn refuses_renewals(test: &Test) -> bool {
    RENEWAL.iter().any(|(field, value)| {
        test.required_text(field)
            .is_some_and(|required| required != *value)
    })
}
