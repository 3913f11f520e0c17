//! Counts the finished pods of a Job exactly once, though they may be deleted at any time.
//!
//! Every pod has a finalizer, and is counted in three steps. Its UID is first written to
//! `status.uncountedTerminatedPods`. Then it loses the finalizer. A later sync finds it released,
//! and moves it from that list into the count. The pod failure policy can ignore a failure, or make
//! it fail the index or the Job.
//!
//! Upstream: `k8s.io/kubernetes/pkg/controller/job/job_controller.go`, `pod_failure_policy.go`.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::batch::v1::{JobSpec, JobStatus, PodFailurePolicyRule};
use k8s_openapi::api::core::v1::{ContainerStatus, Pod};

use super::indexes::{self, Indexes};
use crate::controllers::{count, nonzero};
use crate::machinery::meta::Meta;
use crate::pod::PodExt;

/// The finalizer that keeps a pod until it has been counted.
pub(super) const FINALIZER: &str = "batch.kubernetes.io/job-tracking";

pub(super) fn is_tracked(pod: &Pod) -> bool {
    pod.metadata
        .finalizers
        .iter()
        .flatten()
        .any(|held| held == FINALIZER)
}

pub(super) fn is_indexed(spec: &JobSpec) -> bool {
    spec.completion_mode.as_deref() == Some("Indexed")
}

/// Whether a deleted pod counts as failed, and is replaced, only once it has stopped.
pub(super) fn waits_for_termination(spec: &JobSpec) -> bool {
    spec.pod_failure_policy.is_some() || spec.pod_replacement_policy.as_deref() == Some("Failed")
}

pub(super) fn has_failed(spec: &JobSpec, pod: &Pod) -> bool {
    pod.phase() == "Failed"
        || (pod.is_deleting() && !pod.has_ended() && !waits_for_termination(spec))
}

/// What a Job's pods have achieved, including those that the status does not count yet.
#[derive(Default)]
pub(super) struct Tally {
    pub succeeded: i32,
    pub failed: i32,
    pub indexes: Indexes,
    /// Finished pods that still have the finalizer.
    pub to_release: Vec<Arc<Pod>>,
    /// Whether no pod is on its way into the counts.
    pub is_settled: bool,
    /// Why a rule of the pod failure policy fails the Job.
    pub fatal: Option<String>,
}

impl Tally {
    /// Counts the pods that have lost their finalizer, and notes the newly finished ones, in
    /// `status`.
    pub fn take(spec: &JobSpec, status: &mut JobStatus, pods: &[Arc<Pod>]) -> Self {
        let mut tally = Self {
            indexes: Indexes::take(spec, status, pods),
            ..Self::default()
        };
        let is_failing = super::condition(status, "FailureTarget").is_some();
        // A pod that a failing Job stops has failed, however it then exits.
        let fails = |pod: &Pod| has_failed(spec, pod) || (is_failing && pod.is_deleting());
        let tracked: BTreeSet<_> = pods
            .iter()
            .filter(|pod| is_tracked(pod))
            .map(|pod| pod.uid_str())
            .collect();
        let uncounted = status.uncounted_terminated_pods.get_or_insert_default();
        let mut successes =
            count_released(&mut uncounted.succeeded, &mut status.succeeded, &tracked);
        let mut failures = count_released(&mut uncounted.failed, &mut status.failed, &tracked);
        // The failures of pods that keep their finalizer until their index has its next pod.
        let mut held = 0;
        for pod in pods
            .iter()
            .filter(|pod| is_tracked(pod) && (pod.has_ended() || fails(pod)))
        {
            let verdict = if fails(pod) { verdict(spec, pod) } else { None };
            let is_ignored = matches!(verdict, Some(("Ignore", _)));
            if let Some(("FailJob", why)) = verdict {
                tally.fatal.get_or_insert(why);
            }
            let is_noted = failures.contains(pod.uid_str());
            if !is_noted && tally.indexes.awaits_replacement(pod) {
                if !is_ignored {
                    held += 1;
                }
                continue;
            }
            tally.to_release.push(pod.clone());
            let is_misplaced = is_indexed(spec) && indexes::index(spec, pod).is_none();
            if is_noted || is_ignored || is_misplaced {
                continue;
            }
            if fails(pod) && !successes.contains(pod.uid_str()) {
                failures.insert(pod.uid_str().to_owned());
            } else if !is_indexed(spec) {
                successes.insert(pod.uid_str().to_owned());
            }
        }
        if is_indexed(spec) {
            status.succeeded = nonzero(count(&tally.indexes.completed));
        }
        tally.succeeded = status.succeeded.unwrap_or_default() + count(&successes);
        tally.failed = status.failed.unwrap_or_default() + count(&failures) + held;
        tally.is_settled = successes.is_empty() && failures.is_empty();
        let as_list =
            |uids: BTreeSet<String>| (!uids.is_empty()).then(|| uids.into_iter().collect());
        uncounted.succeeded = as_list(successes);
        uncounted.failed = as_list(failures);
        tally
    }
}

/// Empties the list `noted`, and adds to `counted` those of its pods that are no longer `tracked`.
/// Returns the others.
fn count_released(
    noted: &mut Option<Vec<String>>,
    counted: &mut Option<i32>,
    tracked: &BTreeSet<&str>,
) -> BTreeSet<String> {
    let uids = noted.take().into_iter().flatten();
    let (kept, released): (BTreeSet<_>, _) = uids.partition(|uid| tracked.contains(uid.as_str()));
    *counted = nonzero(counted.unwrap_or_default() + count(released));
    kept
}

/// The statuses of the app containers, and then of the others, which is the order in which rules
/// look at them.
fn containers(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    pod.status
        .iter()
        .flat_map(|status| [&status.container_statuses, &status.init_container_statuses])
        .flatten()
        .flatten()
}

/// When the pod's last container ended, or else when the pod was deleted, or else when it was
/// created.
pub(super) fn ended_at(pod: &Pod) -> Timestamp {
    let ends = containers(pod).filter_map(|container| {
        Some(
            container
                .state
                .as_ref()?
                .terminated
                .as_ref()?
                .finished_at
                .as_ref()?
                .0,
        )
    });
    let grace = SignedDuration::from_secs(
        pod.metadata
            .deletion_grace_period_seconds
            .unwrap_or_default(),
    );
    let deleted = pod
        .metadata
        .deletion_timestamp
        .as_ref()
        .and_then(|deadline| deadline.0.checked_sub(grace).ok());
    ends.max().or(deleted).unwrap_or_else(|| pod.created())
}

/// The action of the first rule of the pod failure policy that matches, and why it does.
pub(super) fn verdict<'a>(spec: &'a JobSpec, pod: &Pod) -> Option<(&'a str, String)> {
    let cause = |rule: &PodFailurePolicyRule| match &rule.on_exit_codes {
        Some(codes) => containers(pod).find_map(|container| {
            let code = container.state.as_ref()?.terminated.as_ref()?.exit_code;
            let named = codes
                .container_name
                .as_ref()
                .is_none_or(|name| *name == container.name);
            (named && code != 0 && codes.values.contains(&code) == (codes.operator == "In")).then(
                || {
                    format!(
                        "Container {} for pod {} failed with exit code {code}",
                        container.name,
                        pod.key()
                    )
                },
            )
        }),
        None => rule.on_pod_conditions.iter().flatten().find_map(|pattern| {
            let status =
                Option::<String>::from(pattern.status.clone()).unwrap_or_else(|| "True".to_owned());
            (pod.condition(&pattern.type_)?.status == status)
                .then(|| format!("Pod {} has condition {}", pod.key(), pattern.type_))
        }),
    };
    spec.pod_failure_policy
        .as_ref()?
        .rules
        .iter()
        .enumerate()
        .find_map(|(number, rule)| {
            Some((
                rule.action.as_str(),
                format!(
                    "{} matching {} rule at index {number}",
                    cause(rule)?,
                    rule.action
                ),
            ))
        })
}
