//! Runs the pods of a Job until enough have succeeded, and deletes a finished Job when its time to
//! live is over.
//!
//! A sync takes a [`tally`] of the finished pods, judges whether the Job has failed or succeeded,
//! and creates or deletes pods. The verdict first shows as `FailureTarget` or `SuccessCriteriaMet`,
//! and becomes `Failed` or `Complete` once all pods have stopped. [`streak`] sets the backoff after
//! failures, and [`indexes`] covers indexed Jobs. A second queue takes the tracking finalizer off
//! pods that have lost their Job.
//!
//! Upstream: `k8s.io/kubernetes/pkg/controller/job/job_controller.go`,
//! `k8s.io/kubernetes/pkg/controller/ttlafterfinished/ttlafterfinished_controller.go`.
//!
//! Differences: this controller also deletes finished Jobs, which upstream leaves to the separate
//! TTL-after-finished controller.

mod indexes;
mod streak;
mod tally;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use k8s_openapi::api::batch::v1::{Job, JobCondition, JobSpec, JobStatus};
use k8s_openapi::api::core::v1::Pod;
use parking_lot::Mutex;

use self::streak::Streak;
use self::tally::{FINALIZER, Tally, is_tracked};
use super::ownership::Workload;
use super::pods::{Parent, sort_for_deletion};
use super::{Controller, count, nonzero};
use crate::context::Context;
use crate::machinery::labels::{self, Labels};
use crate::machinery::meta::{self, Meta};
use crate::machinery::{ApiResult, Deletion, ErrorExt, Key, conditions};
use crate::pod::{self, PodExt};

/// The streak of each Job that has not ended, by its UID.
type Streaks = Arc<Mutex<BTreeMap<String, Streak>>>;

impl Workload for Job {
    fn selects(&self, labels: &Labels) -> bool {
        let selector = self.spec.as_ref().and_then(|spec| spec.selector.as_ref());
        selector.is_some_and(|selector| labels::matches(selector, labels))
    }
}

pub(super) fn start(context: &Context) {
    let controller = Controller::new(context, "job-controller");
    let strays = controller.with_another_queue();
    controller.follow_with_children::<Job, Pod>();
    let streaks = Streaks::default();
    let known = streaks.clone();
    controller
        .context
        .informer::<Job>()
        .on_change(move |old, new| {
            let is_over = new.is_none_or(|job| ending(job).is_some());
            if is_over && let Some(job) = old {
                known.lock().remove(job.uid_str());
            }
        });
    controller.run(move |controller, key| sync(controller, streaks.clone(), key).boxed());

    // Pods whose Job has gone, or has let them go, must lose its finalizer too.
    let queue = strays.queue.clone();
    strays.pods.on_event(move |pod| {
        if is_tracked(pod) {
            queue.add(pod.key());
        }
    });
    let queue = strays.queue.clone();
    let pods = strays.pods.by_controller();
    strays.context.informer::<Job>().on_change(move |old, new| {
        let is_going = new.is_none_or(|job| job.is_deleting());
        if is_going && let Some(job) = old {
            for pod in pods.get(job.uid_str()).iter() {
                queue.add(pod.key());
            }
        }
    });
    strays.run(|controller, key| release_stray(controller, key).boxed());
}

/// Takes the finalizer off a pod that has no controller, or whose Job is gone or going.
async fn release_stray(controller: &Controller, key: Key) -> ApiResult {
    let Some(pod) = controller.pods.get(&key).filter(|pod| is_tracked(pod)) else {
        return Ok(());
    };
    if let Some(owner) = meta::controller(&pod.metadata) {
        let job = controller
            .cache::<Job>()
            .await
            .get(&Key::new(key.namespace(), &owner.name));
        if owner.kind != "Job"
            || job.is_some_and(|job| job.uid_str() == owner.uid && !job.is_deleting())
        {
            return Ok(());
        }
    }
    release(controller, &pod).await
}

/// Takes the tracking finalizer off a pod, so that it can be deleted.
async fn release(controller: &Controller, pod: &Pod) -> ApiResult {
    let Some(pod) = controller
        .pods
        .get(&pod.key())
        .filter(|now| now.uid_str() == pod.uid_str())
    else {
        return Ok(());
    };
    let patch = meta::without_finalizer(&pod.metadata, FINALIZER);
    match controller.api.patch::<Pod>(&pod.key(), &patch).await {
        Err(error) if !error.is_not_found() => Err(error),
        _ => Ok(()),
    }
}

/// The condition of this type, if it is true.
fn condition<'a>(status: &'a JobStatus, kind: &str) -> Option<&'a JobCondition> {
    conditions::with_status(&status.conditions, kind, "True")
}

/// `Complete` or `Failed`, once the Job has ended.
pub(super) fn ending(job: &Job) -> Option<&'static str> {
    let status = job.status.as_ref()?;
    ["Complete", "Failed"]
        .into_iter()
        .find(|kind| condition(status, kind).is_some())
}

/// The condition which says how a Job will end, once its pods have stopped.
fn target(status: &JobStatus) -> Option<&JobCondition> {
    condition(status, "FailureTarget").or(condition(status, "SuccessCriteriaMet"))
}

/// One sync of one Job, with the status that it is building.
struct JobSync<'a> {
    controller: &'a Controller,
    job: &'a Job,
    spec: &'a JobSpec,
    status: JobStatus,
}

async fn sync(controller: &Controller, streaks: Streaks, key: Key) -> ApiResult {
    let Some(job) = controller
        .cache::<Job>()
        .await
        .get(&key)
        .filter(|job| !job.is_deleting())
    else {
        return Ok(());
    };
    let Some(spec) = &job.spec else { return Ok(()) };
    let mut run = JobSync {
        controller,
        job: &job,
        spec,
        status: job.status.clone().unwrap_or_default(),
    };
    if let Some(end) = condition(&run.status, "Complete").or(condition(&run.status, "Failed")) {
        return run.expire(end).await;
    }
    if spec
        .managed_by
        .as_deref()
        .is_some_and(|manager| manager != "kubernetes.io/job-controller")
    {
        return Ok(());
    }
    let pods = controller.claim::<_, Pod>(&*job).await?;
    run.note_suspension();
    let tally = Tally::take(spec, &mut run.status, &pods);
    run.judge(&tally, &pods);
    let target = target(&run.status).cloned();
    let backoff = {
        let mut streaks = streaks.lock();
        let streak = streaks.entry(job.uid_str().to_owned()).or_default();
        streak.extend(&tally.to_release);
        // With a limit for each index, each index has its own backoff.
        if spec.backoff_limit_per_index.is_some() {
            None
        } else {
            streak.backoff_left(controller.now())
        }
    };
    let managed = run.manage(&tally, &pods, backoff).await;

    let pods = controller.pods.by_controller().get(job.uid_str());
    let active: Vec<_> = pods.iter().filter(|pod| pod.is_active()).collect();
    let terminating = count(
        pods.iter()
            .filter(|pod| pod.is_deleting() && !pod.has_ended()),
    );
    run.status.active = nonzero(count(&active));
    run.status.ready = Some(count(active.iter().filter(|pod| pod.is_ready())));
    run.status.terminating = Some(terminating);
    let have_pods_stopped = terminating == 0 && !pods.iter().any(|pod| is_tracked(pod));
    if have_pods_stopped
        && tally.is_settled
        && let Some(target) = target
    {
        run.finish(target);
    }
    // A pod is written into the status before it loses its finalizer, so that it is counted exactly
    // once.
    if job.status.as_ref() != Some(&run.status) {
        controller
            .api
            .update_status(&Job {
                status: Some(run.status),
                ..Job::clone(&job)
            })
            .await?;
    }
    futures::future::try_join_all(tally.to_release.iter().map(|pod| release(controller, pod)))
        .await?;
    managed
}

impl JobSync<'_> {
    fn set_condition(&mut self, kind: &str, status: &str, reason: &str, message: &str) {
        let now = Some(meta::time(self.controller.now()));
        let conditions = self.status.conditions.get_or_insert_default();
        conditions.retain(|condition| condition.type_ != kind);
        conditions.push(JobCondition {
            type_: kind.to_owned(),
            status: status.to_owned(),
            reason: Some(reason.to_owned()),
            message: Some(message.to_owned()),
            last_probe_time: now.clone(),
            last_transition_time: now,
        });
    }

    /// Keeps the condition `Suspended` and the start time in line with `spec.suspend`.
    fn note_suspension(&mut self) {
        let suspended = self.spec.suspend == Some(true);
        let now = meta::time(self.controller.now());
        if suspended != condition(&self.status, "Suspended").is_some() {
            let (status, event, message) = if suspended {
                ("True", "Suspended", "Job suspended")
            } else {
                ("False", "Resumed", "Job resumed")
            };
            tracing::debug!(job = %self.job.key(), suspended, "the job's suspension has changed");
            self.set_condition("Suspended", status, &format!("Job{event}"), message);
            self.controller.recorder.normal(self.job, event, message);
            if !suspended {
                self.status.start_time = Some(now);
            }
        } else if !suspended {
            self.status.start_time.get_or_insert(now);
        }
    }

    /// Decides whether the Job is to fail or to succeed. The verdict stands once its pods have
    /// stopped.
    fn judge(&mut self, tally: &Tally, pods: &[Arc<Pod>]) {
        if target(&self.status).is_some() {
            return;
        }
        let time_left = self.time_left();
        let (kind, (reason, message)) = if let Some(failure) = self.failure(tally, pods, time_left)
        {
            ("FailureTarget", failure)
        } else if let Some(success) = self.success(tally, pods) {
            ("SuccessCriteriaMet", success)
        } else {
            if let Some(left) = time_left {
                self.controller.queue.add_after(self.job.key(), left);
            }
            return;
        };
        tracing::debug!(
            job = %self.job.key(),
            condition = kind,
            reason,
            succeeded = tally.succeeded,
            failed = tally.failed,
            "the job's end is decided"
        );
        self.set_condition(kind, "True", reason, &message);
    }

    /// The time until the Job's deadline, if one is running. It is zero once the deadline has
    /// passed.
    fn time_left(&self) -> Option<Duration> {
        if self.spec.suspend == Some(true) {
            return None;
        }
        let seconds = self.spec.active_deadline_seconds?;
        let start = self.status.start_time.as_ref()?;
        Some(meta::remaining(self.controller.now(), start.0, seconds).unwrap_or(Duration::ZERO))
    }

    /// The reason and the message, if the Job has failed.
    fn failure(
        &self,
        tally: &Tally,
        pods: &[Arc<Pod>],
        time_left: Option<Duration>,
    ) -> Option<(&'static str, String)> {
        let limit = self.spec.backoff_limit.unwrap_or(6);
        let (reason, message) = if let Some(message) = &tally.fatal {
            ("PodFailurePolicy", message.as_str())
        } else if tally.failed > limit || self.container_restarts(pods) >= limit.max(1) {
            (
                "BackoffLimitExceeded",
                "Job has reached the specified backoff limit",
            )
        } else if time_left == Some(Duration::ZERO) {
            (
                "DeadlineExceeded",
                "Job was active longer than specified deadline",
            )
        } else {
            tally.indexes.failure(self.spec)?
        };
        Some((reason, message.to_owned()))
    }

    /// Under `restartPolicy: OnFailure` a pod does not fail, so the restarts of its containers
    /// count instead.
    fn container_restarts(&self, pods: &[Arc<Pod>]) -> i32 {
        let policy = self
            .spec
            .template
            .spec
            .as_ref()
            .and_then(|spec| spec.restart_policy.as_deref());
        if policy != Some("OnFailure") {
            return 0;
        }
        let statuses = pods
            .iter()
            .filter(|pod| !pod.has_ended())
            .filter_map(|pod| pod.status.as_ref());
        statuses
            .flat_map(pod::container_statuses)
            .map(|container| container.restart_count)
            .sum()
    }

    /// The reason and the message, if the Job has succeeded.
    fn success(&self, tally: &Tally, pods: &[Arc<Pod>]) -> Option<(&'static str, String)> {
        if let Some(rule) = tally.indexes.met_success_rule(self.spec) {
            return Some(("SuccessPolicy", format!("Matched rules at index {rule}")));
        }
        let is_idle = !pods.iter().any(|pod| pod.is_active());
        let is_done = is_idle && tally.succeeded >= self.spec.completions.unwrap_or(1);
        is_done.then(|| {
            (
                "CompletionsReached",
                "Reached expected number of succeeded pods".to_owned(),
            )
        })
    }

    /// How many pods should be active, when `active` are.
    fn wanted_pods(&self, tally: &Tally, active: i32) -> usize {
        if target(&self.status).is_some() || self.spec.suspend == Some(true) {
            return 0;
        }
        let needed = match self.spec.completions {
            Some(completions) => completions - tally.succeeded,
            // Without `completions`, the first success means that no more pods are started.
            None if tally.succeeded > 0 => active,
            None => i32::MAX,
        };
        usize::try_from(needed.min(self.spec.parallelism.unwrap_or(1))).unwrap_or(0)
    }

    /// Deletes the pods that are too many, or else creates those that are missing, unless a
    /// `backoff` is still running.
    async fn manage(
        &self,
        tally: &Tally,
        pods: &[Arc<Pod>],
        backoff: Option<Duration>,
    ) -> ApiResult {
        let controller = self.controller;
        let spec = self.spec;
        let parent = Parent::of(self.job);
        let mut active: Vec<_> = pods.iter().filter(|pod| pod.is_active()).cloned().collect();
        let wanted = self.wanted_pods(tally, count(&active));
        let mut surplus = indexes::take_misplaced(spec, &mut active);
        if active.len() > wanted {
            sort_for_deletion(&mut active);
            surplus.extend(active.drain(..active.len() - wanted));
        }
        if !surplus.is_empty() {
            tracing::debug!(
                job = %self.job.key(),
                wanted,
                surplus = surplus.len(),
                "deleting the pods that the job does not need"
            );
            // A pod that loses its finalizer here is never counted. Only a failing Job leaves the
            // finalizer on, so that its deleted pods count as failures.
            if condition(&self.status, "FailureTarget").is_none() {
                futures::future::try_join_all(surplus.iter().map(|pod| release(controller, pod)))
                    .await?;
            }
            return controller.delete_pods(&parent, &surplus).await;
        }
        let holds_place = |pod: &&Arc<Pod>| {
            pod.is_active() || (!pod.has_ended() && tally::waits_for_termination(spec))
        };
        let missing = wanted.saturating_sub(pods.iter().filter(holds_place).count());
        if missing > 0
            && let Some(delay) = backoff
        {
            tracing::debug!(
                job = %self.job.key(),
                ?delay,
                "backing off before the next pod, as the last one has failed"
            );
            controller.queue.add_after(self.job.key(), delay);
            return Ok(());
        }
        let mut model = parent.pod(&spec.template);
        model
            .metadata
            .finalizers
            .get_or_insert_default()
            .push(FINALIZER.to_owned());
        if !tally::is_indexed(spec) {
            return controller
                .create_pods(&parent, std::iter::repeat_n(model, missing))
                .await;
        }
        let running: BTreeSet<_> = pods
            .iter()
            .filter(holds_place)
            .filter_map(|pod| indexes::index(spec, pod))
            .collect();
        let is_open = |index: &i32| !running.contains(index) && !tally.indexes.is_decided(*index);
        // The indexes are looked at only as the batches need them. One that is backing off queues
        // the Job for when that ends.
        let take_or_requeue = |index: i32| {
            let Some(delay) = tally
                .indexes
                .retries
                .get(&index)
                .and_then(|retry| retry.backoff_left(controller.now()))
            else {
                return Some(index);
            };
            controller.queue.add_after(self.job.key(), delay);
            None
        };
        let due = (0..spec.completions.unwrap_or_default())
            .filter(is_open)
            .filter_map(take_or_requeue)
            .take(missing);
        controller
            .create_pods(
                &parent,
                due.map(|index| tally.indexes.pod(&model, self.job, index)),
            )
            .await
    }

    /// Turns the verdict `target` into the Job's final condition.
    fn finish(&mut self, target: JobCondition) {
        let reason = target.reason.unwrap_or_default();
        let message = target.message.unwrap_or_default();
        if target.type_ == "FailureTarget" {
            self.set_condition("Failed", "True", &reason, &message);
            self.controller.recorder.warning(self.job, &reason, message);
        } else {
            self.set_condition("Complete", "True", &reason, &message);
            self.status.completion_time = Some(meta::time(self.controller.now()));
            self.controller
                .recorder
                .normal(self.job, "Completed", "Job completed");
        }
    }

    /// Deletes the Job if its time to live after the condition `end` is over, or queues it for
    /// then.
    async fn expire(&self, end: &JobCondition) -> ApiResult {
        let Some((seconds, ended)) = self
            .spec
            .ttl_seconds_after_finished
            .zip(end.last_transition_time.as_ref())
        else {
            return Ok(());
        };
        if let Some(left) = meta::remaining(self.controller.now(), ended.0, seconds.into()) {
            self.controller.queue.add_after(self.job.key(), left);
            return Ok(());
        }
        tracing::debug!(
            job = %self.job.key(),
            seconds,
            "deleting the finished job, as its time to live is over"
        );
        let options = Deletion {
            propagation: Some("Foreground"),
            ..Deletion::of(self.job)
        };
        self.controller
            .api
            .delete::<Job>(&self.job.key(), options)
            .await
    }
}
