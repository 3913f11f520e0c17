//! Starts the Jobs of a CronJob on its schedule, and deletes the old ones.
//!
//! A sync first trims the history and brings `status.active` up to date. It then starts a Job if
//! one of the schedule's [`times`] is due, and sets a timer for the next. A Job is named after its
//! scheduled time, so that it cannot be created twice.
//!
//! Upstream: `k8s.io/kubernetes/pkg/controller/cronjob/cronjob_controllerv2.go`.
//!
//! Differences: a schedule without a zone is read in UTC, not in the controller manager's local
//! time.

mod times;

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::batch::v1::{CronJob, CronJobSpec, CronJobStatus, Job};
use k8s_openapi::api::core::v1::ObjectReference;
use kubestage_sim::cron::Schedule;

use self::times::Times;
use super::Controller;
use super::job::ending;
use crate::context::Context;
use crate::machinery::meta::{self, Meta};
use crate::machinery::{ApiResult, Deletion, ErrorExt, Key, Optional};

const SCHEDULED_AT: &str = "batch.kubernetes.io/cronjob-scheduled-timestamp";
/// A timer goes off this long after its time, so that the time has surely passed.
const MARGIN: Duration = Duration::from_millis(100);

pub(super) fn start(context: &Context) {
    let controller = Controller::new(context, "cronjob-controller");
    let queue = controller.queue.clone();
    let clock = context.clock.clone();
    controller
        .context
        .informer::<CronJob>()
        .on_change(move |old, new| {
            let Some(cron_job) = new else { return };
            match old.and_then(|old| wait_after_change(old, cron_job, clock.now())) {
                Some(wait) => queue.add_after(cron_job.key(), wait + MARGIN),
                None => queue.add(cron_job.key()),
            }
        });
    controller.follow_owned::<CronJob, Job>();
    controller.run(|controller, key| sync(controller, key).boxed());
}

/// If the schedule or its zone has changed, how long it is until the next scheduled time. The sync
/// waits for that, so the change does not start a Job for a time that has passed.
fn wait_after_change(old: &CronJob, new: &CronJob, now: Timestamp) -> Option<Duration> {
    let old = old.spec.given()?;
    let new = new
        .spec
        .given()
        .filter(|new| new.schedule != old.schedule || new.time_zone != old.time_zone)?;
    let zone = new
        .time_zone
        .as_deref()
        .map_or(Some(TimeZone::UTC), kubestage_sim::time_zone)?;
    meta::remaining(
        now,
        Schedule::parse(&new.schedule)
            .ok()?
            .next_after(now, &zone)?,
        0,
    )
}

/// One sync of one CronJob, with the status that it is building.
struct CronJobSync<'a> {
    controller: &'a Controller,
    cron_job: &'a CronJob,
    spec: &'a CronJobSpec,
    status: CronJobStatus,
    /// The working copy of `status.active`, which goes back into the status at the end.
    active: Vec<ObjectReference>,
}

async fn sync(controller: &Controller, key: Key) -> ApiResult {
    let Some(cron_job) = controller.cache::<CronJob>().await.get(&key) else {
        return Ok(());
    };
    let Some(spec) = cron_job.spec.given() else {
        return Ok(());
    };
    let jobs = controller
        .cache::<Job>()
        .await
        .by_controller()
        .get(cron_job.uid_str());
    let old = cron_job.status.clone().unwrap_or_default();
    let active = old.active.clone().unwrap_or_default();
    let mut run = CronJobSync {
        controller,
        cron_job: &cron_job,
        spec,
        status: old.clone(),
        active,
    };
    let outcome = run.advance(&jobs).await;

    let status = CronJobStatus {
        active: Some(run.active).filter(|active| !active.is_empty()),
        ..run.status
    };
    if status != old {
        controller
            .api
            .update_status(&CronJob {
                status: Some(status),
                ..CronJob::clone(&cron_job)
            })
            .await?;
    }
    outcome
}

impl CronJobSync<'_> {
    async fn advance(&mut self, jobs: &[Arc<Job>]) -> ApiResult {
        self.trim_history(jobs, "Complete", self.spec.successful_jobs_history_limit)
            .await?;
        self.trim_history(jobs, "Failed", self.spec.failed_jobs_history_limit)
            .await?;
        for job in jobs {
            self.take_note_of(job);
        }
        self.forget_missing(jobs).await?;
        if self.cron_job.is_deleting() || self.spec.suspend == Some(true) {
            return Ok(());
        }
        let Some(zone) = self.zone() else {
            return Ok(());
        };
        let Some(times) = self.times(&zone) else {
            return Ok(());
        };
        if let Some(wait) = times
            .next
            .and_then(|next| meta::remaining(self.controller.now(), next, 0))
        {
            self.controller
                .queue
                .add_after(self.cron_job.key(), wait + MARGIN);
        }
        if times.has_missed_many {
            let message = "too many missed start times. Set or decrease .spec.startingDeadlineSeconds or check clock skew";
            self.warn("TooManyMissedTimes", message);
        }
        match times.due {
            Some(due) => self.start_job(due, &zone).await,
            None => Ok(()),
        }
    }

    fn announce(&self, reason: &str, message: impl Into<String>) {
        self.controller
            .recorder
            .normal(self.cron_job, reason, message);
    }

    fn warn(&self, reason: &str, message: impl Into<String>) {
        self.controller
            .recorder
            .warning(self.cron_job, reason, message);
    }

    fn key_of(&self, job: &ObjectReference) -> Key {
        Key::new(
            self.cron_job.namespace_str(),
            job.name.as_deref().unwrap_or_default(),
        )
    }

    fn is_active(&self, job: &Job) -> bool {
        self.active
            .iter()
            .any(|active| active.uid == job.metadata.uid)
    }

    /// Keeps the `limit` Jobs that started last, of those that have ended in `condition`.
    async fn trim_history(
        &mut self,
        jobs: &[Arc<Job>],
        condition: &str,
        limit: Option<i32>,
    ) -> ApiResult {
        let Some(limit) = limit.and_then(|limit| usize::try_from(limit).ok()) else {
            return Ok(());
        };
        let mut ended: Vec<_> = jobs
            .iter()
            .filter(|job| ending(job) == Some(condition))
            .collect();
        ended.sort_by_key(|job| {
            job.status
                .as_ref()
                .and_then(|status| status.start_time.as_ref())
                .map(|time| time.0)
        });
        for job in ended[..ended.len().saturating_sub(limit)]
            .iter()
            .filter(|job| !job.is_deleting())
        {
            tracing::debug!(
                cron_job = %self.cron_job.key(),
                job = job.name_str(),
                limit,
                "deleting a finished job, as the history is full"
            );
            self.delete_job(&meta::reference(&***job)).await?;
        }
        Ok(())
    }

    async fn delete_job(&mut self, job: &ObjectReference) -> ApiResult {
        let key = self.key_of(job);
        let options = Deletion {
            propagation: Some("Background"),
            ..Deletion::default()
        };
        let deleted = self.controller.api.delete::<Job>(&key, options).await;
        deleted.inspect_err(|error| {
            self.warn("FailedDelete", format!("Deleted job: {}", error.message()))
        })?;
        self.active.retain(|active| active.uid != job.uid);
        self.announce("SuccessfulDelete", format!("Deleted job {}", key.name()));
        Ok(())
    }

    /// Brings the status into line with one of the CronJob's Jobs.
    fn take_note_of(&mut self, job: &Job) {
        let name = job.name_str();
        match ending(job) {
            None if !self.is_active(job) => {
                self.warn(
                    "UnexpectedJob",
                    format!("Saw a job that the controller did not create or forgot: {name}"),
                );
            }
            Some(condition) if self.is_active(job) => {
                self.active.retain(|active| active.uid != job.metadata.uid);
                self.announce(
                    "SawCompletedJob",
                    format!("Saw completed job: {name}, condition: {condition}"),
                );
            }
            _ => {}
        }
        let completed = job
            .status
            .as_ref()
            .and_then(|status| status.completion_time.clone());
        self.status.last_successful_time = self.status.last_successful_time.take().max(completed);
    }

    /// Drops the active Jobs that have been deleted. One that the cache lacks may only be new, so
    /// the server is asked.
    async fn forget_missing(&mut self, jobs: &[Arc<Job>]) -> ApiResult {
        let is_cached =
            |active: &ObjectReference| jobs.iter().any(|job| job.metadata.uid == active.uid);
        let unseen: Vec<_> = self
            .active
            .iter()
            .filter(|active| !is_cached(active))
            .cloned()
            .collect();
        for job in unseen {
            let key = self.key_of(&job);
            if self.controller.api.get::<Job>(&key).await?.is_none() {
                self.announce(
                    "MissingJob",
                    format!("Active job went missing: {}", key.name()),
                );
                self.active.retain(|active| active.uid != job.uid);
            }
        }
        Ok(())
    }

    fn zone(&self) -> Option<TimeZone> {
        let Some(name) = &self.spec.time_zone else {
            return Some(TimeZone::UTC);
        };
        let zone = kubestage_sim::time_zone(name);
        if zone.is_none() {
            self.warn(
                "UnknownTimeZone",
                format!("invalid timeZone: {name:?}: unknown time zone {name}"),
            );
        }
        zone
    }

    /// The schedule's times since the last run. If the schedule cannot be followed, an event says
    /// why.
    fn times(&self, zone: &TimeZone) -> Option<Times> {
        let text = &self.spec.schedule;
        let schedule = match Schedule::parse(text) {
            Ok(schedule) => schedule,
            Err(error) => {
                self.warn(
                    "UnparseableSchedule",
                    format!("unparseable schedule: {text:?} : {error}"),
                );
                return None;
            }
        };
        let now = self.controller.now();
        let last = self
            .status
            .last_schedule_time
            .as_ref()
            .map_or(self.cron_job.created(), |time| time.0);
        let deadline = self
            .spec
            .starting_deadline_seconds
            .map(SignedDuration::from_secs);
        let too_late = deadline.and_then(|deadline| now.checked_sub(deadline).ok());
        // A time before the starting deadline is no longer due.
        let times = Times::between(&schedule, zone, last.max(too_late.unwrap_or(last)), now);
        if times.is_none() {
            let cause = "time difference between two schedules is less than 1 second";
            self.warn(
                "InvalidSchedule",
                format!("invalid schedule: {text} : {cause}"),
            );
        }
        times
    }

    async fn start_job(&mut self, due: Timestamp, zone: &TimeZone) -> ApiResult {
        let job = self.job_for(due, zone);
        if self
            .active
            .iter()
            .any(|active| active.name == job.metadata.name)
        {
            return Ok(());
        }
        match self.spec.concurrency_policy.as_deref() {
            Some("Forbid") if !self.active.is_empty() => {
                tracing::debug!(
                    cron_job = %self.cron_job.key(),
                    %due,
                    "not starting a job, as an earlier one still runs"
                );
                let message = "Not starting job because prior execution is running and concurrency policy is Forbid";
                self.announce("JobAlreadyActive", message);
                return Ok(());
            }
            Some("Replace") => {
                for running in self.active.clone() {
                    tracing::debug!(
                        cron_job = %self.cron_job.key(),
                        job = running.name,
                        "deleting a running job, to replace it"
                    );
                    self.delete_job(&running).await?;
                }
            }
            _ => {}
        }
        tracing::debug!(
            cron_job = %self.cron_job.key(),
            job = job.name_str(),
            %due,
            "creating a job, as its time has come"
        );
        let Some(job) = self.create(&job).await? else {
            return Ok(());
        };
        self.active.push(meta::reference(&job));
        self.status.last_schedule_time = Some(meta::time(due));
        Ok(())
    }

    /// Creates the Job and gives it as it is stored, or `None` if another owner's Job has its name.
    async fn create(&self, job: &Job) -> ApiResult<Option<Job>> {
        match self.controller.api.create(job).await {
            Ok(created) => {
                self.announce(
                    "SuccessfulCreate",
                    format!("Created job {}", job.name_str()),
                );
                created.parse().map(Some)
            }
            // An earlier sync may have created it, and then failed to write the status.
            Err(error) if error.is_already_exists() => {
                let holder = self.controller.api.get::<Job>(&job.key()).await?;
                Ok(holder.filter(|holder| meta::is_controlled_by(holder, self.cron_job)))
            }
            Err(error) => {
                self.warn(
                    "FailedCreate",
                    format!("Error creating job: {}", error.message()),
                );
                Err(error)
            }
        }
    }

    fn job_for(&self, due: Timestamp, zone: &TimeZone) -> Job {
        let template = &self.spec.job_template;
        let name = format!("{}-{}", self.cron_job.name_str(), due.as_second() / 60);
        let mut metadata = meta::from_template(template.metadata.as_ref(), self.cron_job);
        metadata.name = Some(name);
        let offset = zone.to_offset(due);
        let scheduled_at = if offset.is_zero() {
            due.to_string()
        } else {
            due.display_with_offset(offset).to_string()
        };
        metadata
            .annotations
            .get_or_insert_default()
            .insert(SCHEDULED_AT.to_owned(), scheduled_at);
        Job {
            metadata,
            spec: template.spec.clone(),
            status: None,
        }
    }
}
