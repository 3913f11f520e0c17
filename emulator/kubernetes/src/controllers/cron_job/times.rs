//! Works out which of a schedule's times a CronJob is to run for now, and which comes next.
//!
//! Of the times that have passed since its last run, only the latest counts.
//!
//! Upstream: `k8s.io/kubernetes/pkg/controller/cronjob/utils.go`.

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use kubestage_sim::cron::Schedule;

/// More missed times than this get a warning.
const MANY: i64 = 100;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Times {
    /// The latest time that has passed, if any has.
    pub due: Option<Timestamp>,
    pub has_missed_many: bool,
    pub next: Option<Timestamp>,
}

impl Times {
    /// Looks at the times after `since`. Gives nothing for a schedule that never fires, such as one
    /// for 30 February.
    pub fn between(
        schedule: &Schedule,
        zone: &TimeZone,
        since: Timestamp,
        now: Timestamp,
    ) -> Option<Self> {
        let first = schedule.next_after(since, zone)?;
        if first > now {
            return Some(Self {
                due: None,
                has_missed_many: false,
                next: Some(first),
            });
        }
        // Years may have passed, so the first interval gives an estimate of how many times can be
        // leapt over.
        let interval = schedule
            .next_after(first, zone)?
            .duration_since(first)
            .as_secs()
            .max(1);
        let missed = now.duration_since(first).as_secs() / interval + 1;
        let leap = SignedDuration::from_secs((missed - 2).max(0) * interval);
        let mut due = leap.is_zero().then_some(first);
        let mut next = schedule.next_after(first.checked_add(leap).ok()?, zone);
        while let Some(passed) = next.filter(|time| *time <= now) {
            due = Some(passed);
            next = schedule.next_after(passed, zone);
        }
        Some(Self {
            due,
            has_missed_many: due.is_some() && missed > MANY,
            next,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(time: &str) -> Timestamp {
        format!("2024-01-{time}:00Z").parse().unwrap()
    }

    fn times(schedule: &str, since: &str, now: &str) -> Option<Times> {
        Times::between(
            &Schedule::parse(schedule).unwrap(),
            &TimeZone::UTC,
            at(since),
            at(now),
        )
    }

    #[test]
    fn only_the_latest_missed_time_is_due() {
        for (now, due, has_missed_many, next) in [
            ("01T00:59", None, false, "01T01:00"),
            ("01T01:00", Some("01T01:00"), false, "01T02:00"),
            ("01T07:30", Some("01T07:00"), false, "01T08:00"),
            ("05T04:30", Some("05T04:00"), false, "05T05:00"),
            ("05T05:30", Some("05T05:00"), true, "05T06:00"),
        ] {
            let expected = Times {
                due: due.map(at),
                has_missed_many,
                next: Some(at(next)),
            };
            assert_eq!(times("@hourly", "01T00:00", now), Some(expected), "{now}");
        }
    }

    #[test]
    fn a_date_that_never_comes_has_no_times() {
        assert_eq!(times("0 0 30 2 *", "01T00:00", "02T00:00"), None);
    }
}
