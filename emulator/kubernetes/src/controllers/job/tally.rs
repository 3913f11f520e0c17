//! Counts the finished pods of a Job exactly once, though they may be deleted at any time.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::{JobSpec, JobStatus, PodFailurePolicyRule};
use k8s_openapi::api::core::v1::{ContainerStatus, Pod};

use crate::controllers::{count, nonzero};
use crate::machinery::meta::Meta;
use crate::pod::PodExt;

/// Keeps a pod until it has been counted.
pub(super) const FINALIZER: &str = "batch.kubernetes.io/job-tracking";
pub(super) const INDEX: &str = "batch.kubernetes.io/job-completion-index";

pub(super) fn is_tracked(pod: &Pod) -> bool {
    pod.metadata.finalizers.iter().flatten().any(|held| held == FINALIZER)
}

pub(super) fn is_indexed(spec: &JobSpec) -> bool {
    spec.completion_mode.as_deref() == Some("Indexed")
}

pub(super) fn index(pod: &Pod) -> Option<i32> {
    pod.annotation(INDEX)?.parse().ok()
}

/// Whether a deleted pod counts as failed, and is replaced, only once it has stopped.
pub(super) fn waits_for_termination(spec: &JobSpec) -> bool {
    spec.pod_failure_policy.is_some() || spec.pod_replacement_policy.as_deref() == Some("Failed")
}

#[derive(Default)]
pub(super) struct Tally {
    pub succeeded: i32,
    pub failed: i32,
    pub completed: BTreeSet<i32>,
    /// Finished pods that still have the finalizer.
    pub to_release: Vec<Arc<Pod>>,
    /// No pod is on its way into the counts.
    pub is_settled: bool,
    /// Why a rule of the pod failure policy fails the Job.
    pub fatal: Option<String>,
    /// How many pods have failed since the last success, and when the last did.
    pub streak: Option<(u32, Timestamp)>,
}

impl Tally {
    /// Counts the pods that have lost their finalizer, and notes the newly finished ones, in `status`.
    pub fn take(spec: &JobSpec, status: &mut JobStatus, pods: &[Arc<Pod>]) -> Self {
        let mut tally = Self {
            completed: parse_indexes(status.completed_indexes.as_deref().unwrap_or_default()),
            ..Self::default()
        };
        let tracked: BTreeSet<_> = pods.iter().filter(|pod| is_tracked(pod)).map(|pod| pod.uid_str()).collect();
        let uncounted = status.uncounted_terminated_pods.get_or_insert_default();
        let [mut successes, mut failures] =
            [(&mut uncounted.succeeded, &mut status.succeeded), (&mut uncounted.failed, &mut status.failed)].map(
                |(noted, counted)| {
                    let (kept, gone): (BTreeSet<_>, _) =
                        noted.take().into_iter().flatten().partition(|uid| tracked.contains(uid.as_str()));
                    *counted = nonzero(counted.unwrap_or_default() + count(gone));
                    kept
                },
            );
        let has_failed = |pod: &Pod| {
            pod.phase() == "Failed" || (pod.is_deleting() && !pod.has_ended() && !waits_for_termination(spec))
        };
        for pod in pods.iter().filter(|pod| is_tracked(pod) && (pod.has_ended() || has_failed(pod))) {
            tally.to_release.push(pod.clone());
            if failures.contains(pod.uid_str()) {
                continue;
            }
            match verdict(spec, pod) {
                _ if pod.phase() == "Succeeded" && is_indexed(spec) => tally.completed.extend(index(pod)),
                _ if pod.phase() == "Succeeded" => drop(successes.insert(pod.uid_str().to_owned())),
                Some(("Ignore", _)) => {}
                verdict => {
                    tally.fatal =
                        tally.fatal.or(verdict.filter(|(action, _)| *action == "FailJob").map(|(_, why)| why));
                    failures.insert(pod.uid_str().to_owned());
                }
            }
        }
        if is_indexed(spec) {
            status.succeeded = nonzero(count(&tally.completed));
            status.completed_indexes = Some(format_indexes(&tally.completed)).filter(|text| !text.is_empty());
        }
        tally.succeeded = status.succeeded.unwrap_or_default() + count(&successes);
        tally.failed = status.failed.unwrap_or_default() + count(&failures);
        tally.is_settled = successes.is_empty() && failures.is_empty();
        [uncounted.succeeded, uncounted.failed] =
            [successes, failures].map(|uids| (!uids.is_empty()).then(|| uids.into_iter().collect()));

        let last_success = pods.iter().filter(|pod| pod.phase() == "Succeeded").map(|pod| ended_at(pod)).max();
        let since = pods
            .iter()
            .filter(|pod| pod.phase() == "Failed")
            .map(|pod| ended_at(pod))
            .filter(|at| Some(*at) > last_success);
        tally.streak = since.clone().max().map(|last| (count(since).unsigned_abs(), last));
        tally
    }
}

fn containers(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    pod.status
        .iter()
        .flat_map(|status| [&status.container_statuses, &status.init_container_statuses])
        .flatten()
        .flatten()
}

fn ended_at(pod: &Pod) -> Timestamp {
    let ends = containers(pod)
        .filter_map(|container| Some(container.state.as_ref()?.terminated.as_ref()?.finished_at.as_ref()?.0));
    ends.max().unwrap_or_else(|| pod.created())
}

/// The action of the first rule of the pod failure policy that matches, and why it does.
fn verdict<'a>(spec: &'a JobSpec, pod: &Pod) -> Option<(&'a str, String)> {
    let cause = |rule: &PodFailurePolicyRule| match &rule.on_exit_codes {
        Some(codes) => containers(pod).find_map(|container| {
            let code = container.state.as_ref()?.terminated.as_ref()?.exit_code;
            let named = codes.container_name.as_ref().is_none_or(|name| *name == container.name);
            (named && code != 0 && codes.values.contains(&code) == (codes.operator == "In"))
                .then(|| format!("Container {} for pod {} failed with exit code {code}", container.name, pod.key()))
        }),
        None => rule.on_pod_conditions.iter().flatten().find_map(|pattern| {
            let status = Option::<String>::from(pattern.status.clone()).unwrap_or_else(|| "True".to_owned());
            (pod.condition(&pattern.type_)?.status == status)
                .then(|| format!("Pod {} has condition {}", pod.key(), pattern.type_))
        }),
    };
    spec.pod_failure_policy.as_ref()?.rules.iter().enumerate().find_map(|(number, rule)| {
        Some((rule.action.as_str(), format!("{} matching {} rule at index {number}", cause(rule)?, rule.action)))
    })
}

fn parse_indexes(text: &str) -> BTreeSet<i32> {
    let ranges = text.split(',').filter_map(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(first.parse().ok()?..=last.parse().ok()?)
    });
    ranges.flatten().collect()
}

/// Like `1,3-5,7,8`: a range only for three or more.
fn format_indexes(indexes: &BTreeSet<i32>) -> String {
    let indexes: Vec<_> = indexes.iter().copied().collect();
    let runs = indexes.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, _, .., last] => format!("{first}-{last}"),
        _ => run.iter().map(i32::to_string).collect::<Vec<_>>().join(","),
    });
    runs.collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    #[test]
    fn indexes_print_as_they_parse() {
        for text in ["", "0", "1,3-5,7,8"] {
            assert_eq!(super::format_indexes(&super::parse_indexes(text)), text);
        }
    }
}
