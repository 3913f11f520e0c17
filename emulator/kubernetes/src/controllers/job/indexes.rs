//! The indexes of an indexed Job: which have succeeded, which have failed for good, and the pod
//! that tries one.
//!
//! The status lists the indexes that are decided, and each sync adds those of the pods that have
//! finished since. Under `backoffLimitPerIndex` each pod carries the number of earlier failures of
//! its index in an annotation. So a failed pod keeps its finalizer until its replacement exists.
//!
//! Upstream: `k8s.io/kubernetes/pkg/controller/job/indexed_job_utils.go`, `success_policy.go`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::{Job, JobSpec, JobStatus};
use k8s_openapi::api::core::v1::{EnvVar, EnvVarSource, ObjectFieldSelector, Pod};

use super::tally::{self, is_tracked};
use crate::controllers::count;
use crate::controllers::pods::sort_for_deletion;
use crate::machinery::meta::Meta;
use crate::pod::PodExt;

const INDEX: &str = "batch.kubernetes.io/job-completion-index";
const FAILURES: &str = "batch.kubernetes.io/job-index-failure-count";
const IGNORED_FAILURES: &str = "batch.kubernetes.io/job-index-ignored-failure-count";
const VARIABLE: &str = "JOB_COMPLETION_INDEX";
/// The server cuts a longer `generateName`, which would lose the index.
const PREFIX_LENGTH: usize = 58;

/// The index of a pod, if it is one that the Job has.
pub(super) fn index(spec: &JobSpec, pod: &Pod) -> Option<i32> {
    pod.annotation(INDEX)?
        .parse()
        .ok()
        .filter(|index| (0..spec.completions.unwrap_or_default()).contains(index))
}

/// Takes out of `active` the pods that have no valid index, or the index of a better pod.
pub(super) fn take_misplaced(spec: &JobSpec, active: &mut Vec<Arc<Pod>>) -> Vec<Arc<Pod>> {
    if !tally::is_indexed(spec) {
        return Vec::new();
    }
    sort_for_deletion(active);
    active.reverse();
    let mut taken = BTreeSet::new();
    let mut misplaced = Vec::new();
    for pod in std::mem::take(active) {
        match index(spec, &pod) {
            Some(index) if !taken.contains(&index) => {
                taken.insert(index);
                active.push(pod);
            }
            _ => misplaced.push(pod),
        }
    }
    misplaced
}

/// The last failed pod of an index that is to be tried again. The counts include that pod.
pub(super) struct Retry {
    pod: Arc<Pod>,
    failures: u32,
    ignored: u32,
}

impl Retry {
    fn after(pod: &Arc<Pod>, is_ignored: bool) -> Self {
        // A count that is missing, or that somebody has overwritten with no number, starts again
        // from 0.
        let earlier = |key| {
            pod.annotation(key)
                .and_then(|text| text.parse::<u32>().ok())
                .unwrap_or(0)
        };
        Self {
            pod: pod.clone(),
            failures: earlier(FAILURES).saturating_add((!is_ignored).into()),
            ignored: earlier(IGNORED_FAILURES).saturating_add(is_ignored.into()),
        }
    }

    fn attempts(&self) -> u32 {
        self.failures.saturating_add(self.ignored)
    }

    pub fn backoff_left(&self, now: Timestamp) -> Option<Duration> {
        super::streak::backoff_left(now, self.attempts(), tally::ended_at(&self.pod))
    }
}

/// The state of a Job's indexes. It is empty for a Job that is not indexed.
#[derive(Default)]
pub(super) struct Indexes {
    pub completed: BTreeSet<i32>,
    failed: BTreeSet<i32>,
    pub retries: BTreeMap<i32, Retry>,
}

impl Indexes {
    /// Adds what the pods that are not yet counted have achieved to the indexes in `status`.
    pub fn take(spec: &JobSpec, status: &mut JobStatus, pods: &[Arc<Pod>]) -> Self {
        if !tally::is_indexed(spec) {
            return Self::default();
        }
        let mut indexes = Self {
            completed: parse_indexes(status.completed_indexes.as_deref().unwrap_or_default()),
            failed: parse_indexes(status.failed_indexes.as_deref().unwrap_or_default()),
            retries: BTreeMap::new(),
        };
        // The Job may have been scaled down.
        let completions = spec.completions.unwrap_or_default();
        indexes.completed.retain(|index| *index < completions);
        indexes.failed.retain(|index| *index < completions);
        // The pods that are stopped once the Job's end is decided say nothing about their indexes.
        if super::target(status).is_none() {
            for pod in pods.iter().filter(|pod| is_tracked(pod)) {
                indexes.add(spec, pod);
            }
        }
        // An index that has an active pod is being retried already.
        for index in pods
            .iter()
            .filter(|pod| pod.is_active())
            .filter_map(|pod| index(spec, pod))
        {
            indexes.retries.remove(&index);
        }
        indexes
            .failed
            .retain(|index| !indexes.completed.contains(index));
        indexes.retries.retain(|index, _| {
            !indexes.completed.contains(index) && !indexes.failed.contains(index)
        });

        status.completed_indexes =
            Some(format_indexes(&indexes.completed)).filter(|text| !text.is_empty());
        status.failed_indexes = spec
            .backoff_limit_per_index
            .map(|_| format_indexes(&indexes.failed));
        indexes
    }

    fn add(&mut self, spec: &JobSpec, pod: &Arc<Pod>) {
        let Some(index) = index(spec, pod) else {
            return;
        };
        if pod.phase() == "Succeeded" {
            self.completed.insert(index);
        }
        let Some(limit) = spec.backoff_limit_per_index else {
            return;
        };
        if !tally::has_failed(spec, pod) {
            return;
        }
        let action = tally::verdict(spec, pod).map(|(action, _)| action);
        let retry = Retry::after(pod, action == Some("Ignore"));
        if action == Some("FailIndex") || retry.failures > limit.unsigned_abs() {
            self.failed.insert(index);
        } else if self
            .retries
            .get(&index)
            .is_none_or(|other| other.attempts() < retry.attempts())
        {
            self.retries.insert(index, retry);
        }
    }

    pub fn is_decided(&self, index: i32) -> bool {
        self.completed.contains(&index) || self.failed.contains(&index)
    }

    /// Whether `pod` is the last failure of an index whose next pod does not exist yet.
    pub fn awaits_replacement(&self, pod: &Pod) -> bool {
        let retry = pod
            .annotation(INDEX)
            .and_then(|index| self.retries.get(&index.parse().ok()?));
        retry.is_some_and(|retry| retry.pod.uid_str() == pod.uid_str())
    }

    /// The reason and the message, if the failed indexes fail the Job.
    pub fn failure(&self, spec: &JobSpec) -> Option<(&'static str, &'static str)> {
        let failed = count(&self.failed);
        if spec.max_failed_indexes.is_some_and(|most| failed > most) {
            return Some((
                "MaxFailedIndexesExceeded",
                "Job has exceeded the specified maximal number of failed indexes",
            ));
        }
        let is_over = failed.saturating_add(count(&self.completed)) >= spec.completions?;
        (failed > 0 && is_over).then_some(("FailedIndexes", "Job has failed indexes"))
    }

    /// The position of the first rule of the success policy that is met.
    pub fn met_success_rule(&self, spec: &JobSpec) -> Option<usize> {
        spec.success_policy.as_ref()?.rules.iter().position(|rule| {
            let Some(text) = &rule.succeeded_indexes else {
                return rule
                    .succeeded_count
                    .is_some_and(|least| count(&self.completed) >= least);
            };
            let listed = parse_indexes(text);
            let succeeded = count(listed.intersection(&self.completed));
            succeeded > 0 && succeeded >= rule.succeeded_count.unwrap_or(count(&listed))
        })
    }

    /// A copy of `model` that is the next pod of `index`.
    pub fn pod(&self, model: &Pod, job: &Job, index: i32) -> Pod {
        let mut pod = model.clone();
        let name = job.name_str();
        let suffix = format!("-{index}-");
        let stem = &name[..name.floor_char_boundary(PREFIX_LENGTH - suffix.len())];
        pod.metadata.generate_name = Some(format!("{stem}{suffix}"));
        pod.metadata
            .labels
            .get_or_insert_default()
            .insert(INDEX.to_owned(), index.to_string());

        let annotations = pod.metadata.annotations.get_or_insert_default();
        annotations.insert(INDEX.to_owned(), index.to_string());
        if job
            .spec
            .as_ref()
            .is_some_and(|spec| spec.backoff_limit_per_index.is_some())
        {
            let retry = self.retries.get(&index);
            annotations.insert(
                FAILURES.to_owned(),
                retry.map_or(0, |retry| retry.failures).to_string(),
            );
            if let Some(retry) = retry.filter(|retry| retry.ignored > 0) {
                annotations.insert(IGNORED_FAILURES.to_owned(), retry.ignored.to_string());
            }
        }

        let spec = pod.spec.get_or_insert_default();
        spec.hostname = Some(format!("{name}-{index}"));
        for container in spec
            .init_containers
            .iter_mut()
            .flatten()
            .chain(&mut spec.containers)
        {
            let variables = container.env.get_or_insert_default();
            if variables.iter().all(|variable| variable.name != VARIABLE) {
                variables.push(index_variable());
            }
        }
        pod
    }
}

fn index_variable() -> EnvVar {
    let field = ObjectFieldSelector {
        api_version: None,
        field_path: format!("metadata.labels['{INDEX}']"),
    };
    let source = EnvVarSource {
        field_ref: Some(field),
        ..EnvVarSource::default()
    };
    EnvVar {
        name: VARIABLE.to_owned(),
        value: None,
        value_from: Some(source),
    }
}

fn parse_indexes(text: &str) -> BTreeSet<i32> {
    let ranges = text.split(',').filter_map(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(first.parse().ok()?..=last.parse().ok()?)
    });
    ranges.flatten().collect()
}

/// Prints indexes like `1,3-5,7,8`. Only three or more in a row make a range.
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
