//! The operator's [`State`], and the ClusterVersion status that is built from it.
//!
//! The status is a function of the state and of the stored status, which supplies the history and
//! the conditions' transition times. Up to 4.10 a requested release appears in `status.desired` and
//! in the history before it is accepted. Later releases report it in the condition
//! `ReleaseAccepted`.
//!
//! Upstream: `openshift/cluster-version-operator/pkg/cvo/status.go`, `status_history.go`.

use std::collections::BTreeSet;

use jiff::Timestamp;
use kubestage_kubernetes::machinery::meta;
use kubestage_openshift::config::{
    ClusterVersion, ClusterVersionStatus, ReleaseRef, UpdateHistory, UpdateState,
};
use kubestage_openshift::{Condition, ConditionStatus, Conditions};
use serde_json::json;
use tokio::time::Instant;

use super::capabilities::{self, Capabilities};
use super::requests::{self, Invalid, Pending, Refusal, Step};
use super::updates::Updates;
use super::verdict::{Failure, MULTIPLE_ERRORS, Verdict};
use super::{Target, risks, upgradeable};
use crate::release::Fact;
use crate::{Architecture, Release};

const INVALID: &str = "InvalidClusterVersion";

/// How far the accepted release has been applied.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Progress {
    pub done: usize,
    pub total: usize,
    pub verdict: Verdict,
    pub complete: bool,
}

pub(super) struct State {
    pub architecture: Architecture,
    pub target: Target,
    pub progress: Progress,
    pub pending: Option<Pending>,
    /// When the preconditions last began to refuse a request.
    pub refused_at: Option<Instant>,
    /// What is wrong with `spec.desiredUpdate`, if anything.
    pub invalid: Option<Invalid>,
    pub upgradeable: Vec<Condition>,
    /// The objects that the payload deletes, and that are not gone yet.
    pub deleting: BTreeSet<String>,
    pub capabilities: Option<Capabilities>,
    /// `None` until the update service has been asked.
    pub updates: Option<Updates>,
}

/// The newest release that was fully applied.
pub(super) fn last_completed(version: &ClusterVersion) -> Option<&str> {
    completed_in(&version.status.as_ref()?.history)
}

fn completed_in(history: &[UpdateHistory]) -> Option<&str> {
    history
        .iter()
        .find(|entry| entry.state == UpdateState::Completed)
        .map(|entry| entry.version.as_str())
}

impl State {
    pub fn new(target: Target, architecture: Architecture) -> Self {
        Self {
            architecture,
            target,
            progress: Progress::default(),
            pending: None,
            refused_at: None,
            invalid: None,
            upgradeable: Vec::new(),
            deleting: BTreeSet::new(),
            capabilities: None,
            updates: None,
        }
    }

    /// The status that `version` should have. `running` is the release that the operator itself is
    /// from.
    pub fn status(
        &self,
        version: &ClusterVersion,
        running: &Release,
        now: Timestamp,
    ) -> ClusterVersionStatus {
        let mut status = version.status.clone().unwrap_or_default();
        let reports_acceptance = running.is(Fact::REPORTS_RELEASE_ACCEPTED);
        let pending = if reports_acceptance {
            None
        } else {
            self.pending.as_ref()
        };
        status.observed_generation = version.metadata.generation.unwrap_or_default();
        status.desired =
            pending.map_or_else(|| self.target.reference(), |pending| pending.update.clone());
        status.version_hash = self
            .target
            .release
            .image()
            .rsplit(':')
            .next()
            .unwrap_or_default()
            .chars()
            .take(12)
            .collect();
        self.record_history(&mut status, pending.is_none(), now);
        status
            .history
            .truncate(if running.is(Fact::HAS_LONG_HISTORY) {
                100
            } else {
                50
            });
        self.show_updates(&mut status);
        if let Some(capabilities) = &self.capabilities {
            status
                .other
                .insert(capabilities::FIELD.to_owned(), json!(capabilities));
        }

        let available =
            completed_in(&status.history).map(|version| format!("Done applying {version}"));
        let mut conditions = vec![
            Condition::new("Available", available.is_some()).message(available.unwrap_or_default()),
        ];
        let name = if status.desired.version.is_empty() {
            &status.desired.image
        } else {
            &status.desired.version
        };
        conditions.extend(pending.map_or_else(
            || self.progress_conditions(name),
            |it| pending_conditions(name, it),
        ));
        conditions.extend(
            self.updates
                .as_ref()
                .map(|updates| updates.retrieved.clone()),
        );
        if reports_acceptance {
            conditions.push(self.release_accepted(running));
        }
        conditions.extend(self.capabilities.as_ref().map(Capabilities::condition));
        if let Some(why) = &self.invalid {
            let message = format!("The cluster version is invalid: {}", why.message(running));
            conditions.push(
                Condition::new("Invalid", true)
                    .reason(INVALID)
                    .message(message),
            );
        }
        conditions.extend(self.upgradeable.iter().cloned());

        let only_when_bad = |old: &Condition| old.type_ == "Invalid" || upgradeable::is_own(old);
        status
            .conditions
            .retain(|old| !only_when_bad(old) || conditions.find(&old.type_).is_some());
        conditions
            .into_iter()
            .for_each(|condition| status.conditions.set(condition, now));
        status
    }

    /// Makes the newest entry of the history describe `status.desired`. `accepted` says whether
    /// that is the target, and not a pending request.
    fn record_history(&self, status: &mut ClusterVersionStatus, accepted: bool, now: Timestamp) {
        let ClusterVersionStatus {
            history, desired, ..
        } = status;
        if history
            .first()
            .is_none_or(|newest| newest.image != desired.image)
        {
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
        }
        let newest = &mut history[0];
        newest.version.clone_from(&desired.version);
        if accepted {
            newest.verified = self.target.verified;
            newest.accepted_risks = self.target.accepted_risks.clone();
            if self.progress.complete {
                newest.state = UpdateState::Completed;
                newest.completion_time.get_or_insert(meta::time(now));
            }
        }
    }

    fn show_updates(&self, status: &mut ClusterVersionStatus) {
        status.available_updates = None;
        status.other.remove(risks::FIELD);
        let Some(Updates {
            current,
            available,
            conditional,
            ..
        }) = &self.updates
        else {
            return;
        };
        if !available.is_empty() {
            status.available_updates = Some(available.clone());
        }
        if !conditional.is_empty() {
            status
                .other
                .insert(risks::FIELD.to_owned(), json!(conditional));
        }
        // Compare versions, because a mocked graph names other images than the one that the cluster
        // was installed from.
        let is_desired = |release: &&ReleaseRef| release.version == status.desired.version;
        if let Some(ReleaseRef { url, channels, .. }) =
            std::iter::once(current).chain(available).find(is_desired)
        {
            status.desired.url.clone_from(url);
            status.desired.channels.clone_from(channels);
        }
    }

    /// `Failing` and `Progressing`, on the way to the release `name`.
    fn progress_conditions(&self, name: &str) -> [Condition; 2] {
        let Progress {
            done,
            total,
            verdict,
            complete,
        } = &self.progress;
        let failing = Condition::new("Failing", false);
        let progressing = Condition::new("Progressing", !complete);
        let mut working = format!("Working towards {name}");
        if *total > 0 {
            working += &format!(
                ": {done} of {total} done ({}% complete)",
                done * 100 / total
            );
        }
        match verdict {
            Verdict::Failed(failure) => failed(name, failure, *complete),
            Verdict::Mixed(failure) => {
                let [failing, progressing] = failed(name, failure, *complete);
                [failing, progressing.reason(MULTIPLE_ERRORS)]
            }
            _ if self.invalid.is_some() => {
                let verb = if *complete {
                    "Stopped at"
                } else {
                    "Reconciling"
                };
                [
                    failing,
                    progressing
                        .reason(INVALID)
                        .message(format!("{verb} {name}: the cluster version is invalid")),
                ]
            }
            Verdict::Waiting {
                reason,
                text,
                is_slow,
            } => {
                let slow = Condition::new("Failing", ConditionStatus::Unknown)
                    .reason("SlowClusterOperator")
                    .message(text);
                [
                    if *is_slow { slow } else { failing },
                    progressing
                        .reason(reason)
                        .message(format!("{working}, {text}")),
                ]
            }
            Verdict::Fine if *complete => [
                failing,
                progressing.message(format!("Cluster version is {name}")),
            ],
            Verdict::Fine => [failing, progressing.message(working)],
        }
    }

    fn release_accepted(&self, running: &Release) -> Condition {
        let Some(pending) = &self.pending else {
            return Condition::new("ReleaseAccepted", true)
                .reason("PayloadLoaded")
                .message(self.loaded_message(running));
        };
        let (status, reason) = match pending.refusal.as_ref().map(|refusal| refusal.step) {
            None => (ConditionStatus::Unknown, "RetrievePayload"),
            Some(Step::Retrieve) => (ConditionStatus::False, "RetrievePayload"),
            Some(Step::VerifyVersion) => (ConditionStatus::False, "VerifyPayloadVersion"),
            Some(Step::Preconditions) => (ConditionStatus::False, "PreconditionChecks"),
        };
        Condition::new("ReleaseAccepted", status)
            .reason(reason)
            .message(pending.message())
    }

    pub fn loaded_message(&self, running: &Release) -> String {
        let mut message = format!(
            "Payload loaded {}",
            requests::describe(&self.target.reference())
        );
        if running.is(Fact::NAMES_PAYLOAD_ARCHITECTURE) {
            message += &format!(" architecture={:?}", self.architecture.name());
        }
        message
    }
}

/// `Failing` and `Progressing` for a pending request, in a release that has no condition
/// `ReleaseAccepted`.
fn pending_conditions(name: &str, pending: &Pending) -> [Condition; 2] {
    let Some(Refusal { step, cause }) = &pending.refusal else {
        let message = format!("Working towards {name}: downloading update");
        return [
            Condition::new("Failing", false),
            Condition::new("Progressing", true).message(message),
        ];
    };
    let (reason, summary) = match step {
        Step::Retrieve => (
            "UpdatePayloadRetrievalFailed",
            "could not download the update",
        ),
        Step::VerifyVersion => ("", "an error occurred"),
        Step::Preconditions => (
            "UpgradePreconditionCheckFailed",
            "it may not be safe to apply this update",
        ),
    };
    failed(
        name,
        &Failure {
            reason: reason.into(),
            message: cause.clone(),
            summary: summary.into(),
        },
        false,
    )
}

fn failed(
    name: &str,
    Failure {
        reason,
        message,
        summary,
    }: &Failure,
    is_idle: bool,
) -> [Condition; 2] {
    let verb = if is_idle {
        "Error while reconciling"
    } else {
        "Unable to apply"
    };
    [
        Condition::new("Failing", true)
            .reason(reason)
            .message(message),
        Condition::new("Progressing", !is_idle)
            .reason(reason)
            .message(format!("{verb} {name}: {summary}")),
    ]
}
