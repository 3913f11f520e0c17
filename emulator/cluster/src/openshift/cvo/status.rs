//! What the operator knows, and the ClusterVersion status that says so.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kubestage_openshift::config::{ClusterVersion, ClusterVersionStatus, ReleaseRef, UpdateHistory, UpdateState};
use kubestage_openshift::{Condition, Conditions};

use super::inclusion::{CAPABILITIES_FIELD, Capabilities};
use super::{Target, upgradeable};
use crate::Release;
use crate::release::Fact;
use kubestage_kubernetes::machinery::meta;

const HISTORY: usize = 50;

/// Something that keeps a release from being applied.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Failure {
    pub reason: &'static str,
    /// For `Failing`.
    pub message: String,
    /// For `Progressing`.
    pub summary: String,
}

/// Why a component is not finished.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Hold {
    /// On this, for as long as it takes.
    Waiting(String),
    /// On this degraded operator, for a limited time.
    Degraded(String),
    Failed(Failure),
}

/// How far the accepted release has been applied.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Progress {
    pub done: usize,
    pub total: usize,
    /// By component.
    pub holds: BTreeMap<String, Hold>,
    pub complete: bool,
}

/// An update that has been asked for and not accepted.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Pending {
    pub update: ReleaseRef,
    /// `None` while it is being downloaded.
    pub refusal: Option<Failure>,
}

pub(super) struct State {
    pub target: Target,
    pub progress: Progress,
    pub pending: Option<Pending>,
    /// Why `spec.desiredUpdate` names nothing.
    pub invalid: Option<String>,
    pub upgradeable: Vec<Condition>,
    /// As they were when the payload was loaded.
    pub capabilities: Option<Capabilities>,
    /// The updates, or the `RetrievedUpdates` condition that says why there are none. `None` before the first try.
    pub updates: Option<Result<Vec<ReleaseRef>, Condition>>,
}

/// The newest release that was fully applied.
pub(super) fn last_completed(version: &ClusterVersion) -> Option<&str> {
    completed_in(&version.status.as_ref()?.history)
}

fn completed_in(history: &[UpdateHistory]) -> Option<&str> {
    history.iter().find(|entry| entry.state == UpdateState::Completed).map(|entry| entry.version.as_str())
}

impl State {
    pub fn new(target: Target) -> Self {
        Self {
            target,
            progress: Progress::default(),
            pending: None,
            invalid: None,
            upgradeable: Vec::new(),
            capabilities: None,
            updates: None,
        }
    }

    /// `running` is the release that the operator itself is from.
    pub fn status(&self, version: &ClusterVersion, running: &Release, now: Timestamp) -> ClusterVersionStatus {
        let mut status = version.status.clone().unwrap_or_default();
        let reports_acceptance = running.is(Fact::REPORTS_RELEASE_ACCEPTED);
        let pending = self.pending.as_ref().filter(|_| !reports_acceptance);
        status.observed_generation = version.metadata.generation.unwrap_or_default();
        status.desired = pending.map_or_else(|| self.target.reference(), |pending| pending.update.clone());
        status.version_hash =
            self.target.release.image().rsplit(':').next().unwrap_or_default().chars().take(12).collect();
        self.record(&mut status, pending.is_none(), now);
        status.available_updates = self.updates.clone().and_then(Result::ok).filter(|updates| !updates.is_empty());
        if let Some(capabilities) = &self.capabilities {
            status.other.insert(CAPABILITIES_FIELD.to_owned(), serde_json::json!(capabilities));
        }

        let available = completed_in(&status.history).map(|version| format!("Done applying {version}"));
        let mut conditions =
            vec![Condition::new("Available", available.is_some()).message(available.unwrap_or_default())];
        conditions.extend(self.progress_conditions(&status.desired, pending));
        conditions.extend(
            self.updates.clone().map(|updates| updates.err().unwrap_or(Condition::new("RetrievedUpdates", true))),
        );
        conditions.extend(reports_acceptance.then(|| self.release_accepted()));
        let invalid = self.invalid.iter().map(|why| format!("The cluster version is invalid: {why}"));
        conditions.extend(
            invalid.map(|message| Condition::new("Invalid", true).reason("InvalidClusterVersion").message(message)),
        );
        conditions.extend(self.upgradeable.iter().cloned());

        let only_when_bad = |old: &Condition| old.type_ == "Invalid" || upgradeable::is_own(old);
        status.conditions.retain(|old| !only_when_bad(old) || conditions.find(&old.type_).is_some());
        conditions.into_iter().for_each(|condition| status.conditions.set(condition, now));
        status
    }

    /// Keeps the newest entry of the history on the desired release, which is the target if it was `accepted`.
    fn record(&self, status: &mut ClusterVersionStatus, accepted: bool, now: Timestamp) {
        let ClusterVersionStatus { history, desired, .. } = status;
        if history.first().is_none_or(|newest| newest.image != desired.image) {
            if let Some(abandoned) = history.first_mut() {
                abandoned.completion_time.get_or_insert(meta::time(now));
            }
            let entry = UpdateHistory {
                state: UpdateState::Partial,
                started_time: meta::time(now),
                completion_time: None,
                version: String::new(),
                image: desired.image.clone(),
                verified: false,
                accepted_risks: String::new(),
            };
            history.insert(0, entry);
            history.truncate(HISTORY);
        }
        let newest = &mut history[0];
        newest.version.clone_from(&desired.version);
        if accepted {
            (newest.verified, newest.accepted_risks) = (self.target.verified, self.target.accepted_risks.clone());
            if self.progress.complete {
                newest.state = UpdateState::Completed;
                newest.completion_time.get_or_insert(meta::time(now));
            }
        }
    }

    /// `Failing` and `Progressing`.
    fn progress_conditions(&self, desired: &ReleaseRef, pending: Option<&Pending>) -> [Condition; 2] {
        let name = if desired.version.is_empty() { &desired.image } else { &desired.version };
        let own_failure = self.progress.holds.values().find_map(|hold| match hold {
            Hold::Failed(failure) => Some(failure),
            Hold::Waiting(_) | Hold::Degraded(_) => None,
        });
        let failure = pending.map_or(own_failure, |pending| pending.refusal.as_ref());
        let idle = pending.is_none() && self.progress.complete;
        let message = match failure {
            Some(failure) if idle => format!("Error while reconciling {name}: {}", failure.summary),
            Some(failure) => format!("Unable to apply {name}: {}", failure.summary),
            None if idle => format!("Cluster version is {name}"),
            None if pending.is_some() => format!("Working towards {name}: downloading update"),
            None => format!("Working towards {name}{}", self.progress.describe()),
        };
        let (reason, cause) = failure.map_or(("", ""), |failure| (failure.reason, &failure.message));
        [
            Condition::new("Failing", failure.is_some()).reason(reason).message(cause),
            Condition::new("Progressing", !idle).reason(reason).message(message),
        ]
    }

    fn release_accepted(&self) -> Condition {
        let Some(Pending { update, refusal }) = &self.pending else {
            let message =
                format!("Payload loaded version={:?} image={:?}", self.target.release.version(), self.target.image);
            return Condition::new("ReleaseAccepted", true).reason("PayloadLoaded").message(message);
        };
        let payload = format!("version={:?} image={:?}", update.version, update.image);
        let (status, reason, message) = match refusal {
            None => (Default::default(), "RetrievePayload", format!("Retrieving and verifying payload {payload}")),
            Some(Failure { reason: super::requests::PRECONDITION_FAILED, message, .. }) => (
                false.into(),
                "PreconditionChecks",
                format!("Preconditions failed for payload loaded {payload}: {message}"),
            ),
            Some(Failure { message, .. }) => {
                (false.into(), "RetrievePayload", format!("Retrieving payload failed {payload} failure={message}"))
            }
        };
        Condition { status, ..Condition::new("ReleaseAccepted", false) }.reason(reason).message(message)
    }
}

impl Progress {
    fn describe(&self) -> String {
        let Self { done, total, holds, .. } = self;
        if *total == 0 {
            return String::new();
        }
        let (mut waiting, mut degraded) = (Vec::new(), Vec::new());
        for hold in holds.values() {
            match hold {
                Hold::Waiting(what) => waiting.push(what.as_str()),
                Hold::Degraded(operator) => degraded.push(operator.as_str()),
                Hold::Failed(_) => {}
            }
        }
        let clauses = [("waiting on", waiting), ("waiting up to 40 minutes on", degraded)];
        let clauses = clauses.iter().filter(|(_, names)| !names.is_empty());
        let clauses: String = clauses.map(|(words, names)| format!(", {words} {}", names.join(", "))).collect();
        format!(": {done} of {total} done ({}% complete){clauses}", done * 100 / total)
    }
}
