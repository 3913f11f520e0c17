//! The schedules of CronJobs, which the API server checks and the controller follows.
//!
//! Kubernetes reads them with `ParseStandard` of the Go library robfig/cron. This module has that
//! syntax and those error messages, which no Rust crate has. Each of the five fields becomes a set
//! of numbers, and the next time is found by stepping forward until all five match.
//!
//! Upstream: `robfig/cron/v3/parser.go`, `spec.go`, `constantdelay.go`.

use std::num::IntErrorKind;
use std::ops::RangeInclusive;

use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use crate::time_zone;

const MONTHS: [&str; 12] = [
    "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec",
];
const WEEKDAYS: [&str; 7] = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"];

/// A schedule that names no time within this many years, such as 30 February, never fires.
const YEARS_SEARCHED: i16 = 5;

/// Why a text is not a schedule. The messages are the API server's.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum ScheduleError {
    #[error("empty spec string")]
    Empty,
    #[error("provided bad location {0}: unknown time zone {0}")]
    Zone(String),
    #[error("unrecognized descriptor: {0}")]
    Descriptor(String),
    #[error("failed to parse duration @every {0}: time: invalid duration {0:?}")]
    Interval(String),
    #[error("expected exactly 5 fields, found {}: [{}]", .0.len(), .0.join(" "))]
    FieldCount(Vec<String>),
    #[error("too many hyphens: {0}")]
    Hyphens(String),
    #[error("too many slashes: {0}")]
    Slashes(String),
    #[error("failed to parse int from {text}: strconv.Atoi: parsing {text:?}: {cause}")]
    Number { text: String, cause: &'static str },
    #[error("negative number ({0}) not allowed: {0}")]
    Negative(i64),
    #[error("beginning of range ({start}) below minimum ({lowest}): {term}")]
    TooLow {
        start: i64,
        lowest: i64,
        term: String,
    },
    #[error("end of range ({end}) above maximum ({highest}): {term}")]
    TooHigh {
        end: i64,
        highest: i64,
        term: String,
    },
    #[error("beginning of range ({start}) beyond end of range ({end}): {term}")]
    Backwards { start: i64, end: i64, term: String },
    #[error("step of range should be a positive number: {0}")]
    Step(String),
}

/// When a CronJob runs.
#[derive(Clone, Debug)]
pub struct Schedule {
    times: Times,
    /// From a leading `TZ=` or `CRON_TZ=`.
    zone: Option<TimeZone>,
}

#[derive(Clone, Debug)]
enum Times {
    Every(SignedDuration),
    Calendar(Calendar),
}

#[derive(Clone, Debug)]
struct Calendar {
    minutes: Values,
    hours: Values,
    days: Values,
    months: Values,
    weekdays: Values,
}

/// What one field allows.
#[derive(Clone, Copy, Debug, Default)]
struct Values {
    /// Bit `n` is set if the field allows the value `n`.
    bits: u64,
    /// Whether it was written as `*`, which decides how days and weekdays combine.
    is_wildcard: bool,
}

impl Schedule {
    /// Reads five fields, or a descriptor such as `@daily` or `@every 90m`.
    pub fn parse(text: &str) -> Result<Self, ScheduleError> {
        if text.is_empty() {
            return Err(ScheduleError::Empty);
        }
        let Some(zoned) = text
            .strip_prefix("TZ=")
            .or_else(|| text.strip_prefix("CRON_TZ="))
        else {
            return Ok(Self {
                times: Times::parse(text)?,
                zone: None,
            });
        };
        let (name, rest) = zoned.split_once(' ').unwrap_or((zoned, ""));
        let zone = time_zone(name).ok_or_else(|| ScheduleError::Zone(name.to_owned()))?;
        Ok(Self {
            times: Times::parse(rest.trim())?,
            zone: Some(zone),
        })
    }

    /// The first time later than `after`, read in `zone` unless the schedule names its own.
    pub fn next_after(&self, after: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        let after = Timestamp::from_second(after.as_second()).ok()?;
        match &self.times {
            Times::Every(interval) => after.checked_add(*interval).ok(),
            Times::Calendar(calendar) => {
                calendar.next_after(after, self.zone.as_ref().unwrap_or(zone))
            }
        }
    }
}

impl Times {
    fn parse(text: &str) -> Result<Self, ScheduleError> {
        if let Some(interval) = text.strip_prefix("@every ") {
            // jiff also reads `1 hour` and `PT1H`, which Go does not.
            let is_in_go_units = interval
                .chars()
                .all(|c| c.is_ascii_digit() || "+-.nuµmsh".contains(c));
            let length = match interval.parse::<SignedDuration>() {
                Ok(length) if is_in_go_units => length,
                _ => return Err(ScheduleError::Interval(interval.to_owned())),
            };
            return Ok(Self::Every(SignedDuration::from_secs(
                length.as_secs().max(1),
            )));
        }
        let fields = match text {
            "@yearly" | "@annually" => "0 0 1 1 *",
            "@monthly" => "0 0 1 * *",
            "@weekly" => "0 0 * * 0",
            "@daily" | "@midnight" => "0 0 * * *",
            "@hourly" => "0 * * * *",
            _ if text.starts_with('@') => return Err(ScheduleError::Descriptor(text.to_owned())),
            _ => text,
        };
        let fields: Vec<_> = fields.split_whitespace().collect();
        let [minutes, hours, days, months, weekdays] = fields[..] else {
            return Err(ScheduleError::FieldCount(
                fields.into_iter().map(str::to_owned).collect(),
            ));
        };
        Ok(Self::Calendar(Calendar {
            minutes: Values::parse(minutes, 0..=59, &[])?,
            hours: Values::parse(hours, 0..=23, &[])?,
            days: Values::parse(days, 1..=31, &[])?,
            months: Values::parse(months, 1..=12, &MONTHS)?,
            weekdays: Values::parse(weekdays, 0..=6, &WEEKDAYS)?,
        }))
    }
}

impl Calendar {
    /// Steps through absolute time, not local time. So an hour that summer time skips never fires,
    /// and an hour that it repeats fires twice.
    fn next_after(&self, after: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        let last_year = zone.to_datetime(after).year() + YEARS_SEARCHED;
        let mut time = Timestamp::from_second((after.as_second().div_euclid(60) + 1) * 60).ok()?;
        loop {
            let local = zone.to_datetime(time);
            if local.year() > last_year {
                return None;
            }
            let Some(minutes) = self.minutes_to_skip(local) else {
                return Some(time);
            };
            time = time.checked_add(SignedDuration::from_mins(minutes)).ok()?;
        }
    }

    /// How far ahead of `local` the next match is at least, or `None` if it matches.
    fn minutes_to_skip(&self, local: DateTime) -> Option<i64> {
        let rest_of_hour = 60 - i64::from(local.minute());
        if !self.has_day(local.date()) {
            // Stops two hours short of midnight, as a change to summer time can shorten the day.
            return Some(rest_of_hour + 60 * i64::from((21 - local.hour()).max(0)));
        }
        if !self.hours.has(local.hour()) {
            return Some(rest_of_hour);
        }
        if self.minutes.has(local.minute()) {
            None
        } else {
            Some(1)
        }
    }

    fn has_day(&self, date: Date) -> bool {
        let by_day = self.days.has(date.day());
        let by_weekday = self.weekdays.has(date.weekday().to_sunday_zero_offset());
        // As in crontab: when both are restricted, either is enough.
        let needs_both = self.days.is_wildcard || self.weekdays.is_wildcard;
        let day_matches = if needs_both {
            by_day && by_weekday
        } else {
            by_day || by_weekday
        };
        self.months.has(date.month()) && day_matches
    }
}

impl Values {
    fn has(self, value: i8) -> bool {
        self.bits & (1 << value) != 0
    }

    fn parse(
        field: &str,
        allowed: RangeInclusive<i64>,
        names: &[&str],
    ) -> Result<Self, ScheduleError> {
        let mut values = Self::default();
        for term in field.split(',').filter(|term| !term.is_empty()) {
            values.add(term, &allowed, names)?;
        }
        Ok(values)
    }

    /// Adds a term such as `5`, `mon-fri` or `*/15`.
    fn add(
        &mut self,
        term: &str,
        allowed: &RangeInclusive<i64>,
        names: &[&str],
    ) -> Result<(), ScheduleError> {
        let lowest = *allowed.start();
        let highest = *allowed.end();
        let value = |text: &str| match names
            .iter()
            .position(|name| name.eq_ignore_ascii_case(text))
        {
            Some(index) => Ok(lowest + index as i64),
            None => number(text),
        };
        let parts: Vec<_> = term.split('/').collect();
        let ends: Vec<_> = parts[0].split('-').collect();
        let is_wildcard = matches!(ends[0], "*" | "?");
        let start = if is_wildcard { lowest } else { value(ends[0])? };
        let end = match ends[..] {
            _ if is_wildcard => highest,
            // `5/20` means from 5 to the highest value, in steps of 20.
            [_] if parts.len() > 1 => highest,
            [_] => start,
            [_, end] => value(end)?,
            _ => return Err(ScheduleError::Hyphens(term.to_owned())),
        };
        let step = match parts[..] {
            [_] => 1,
            [_, step] => number(step)?,
            _ => return Err(ScheduleError::Slashes(term.to_owned())),
        };
        let term = term.to_owned();
        if start < lowest {
            return Err(ScheduleError::TooLow {
                start,
                lowest,
                term,
            });
        }
        if end > highest {
            return Err(ScheduleError::TooHigh { end, highest, term });
        }
        if start > end {
            return Err(ScheduleError::Backwards { start, end, term });
        }
        if step == 0 {
            return Err(ScheduleError::Step(term));
        }
        for value in (start..=end).step_by(step as usize) {
            self.bits |= 1 << value;
        }
        self.is_wildcard |= is_wildcard && step == 1;
        Ok(())
    }
}

fn number(text: &str) -> Result<i64, ScheduleError> {
    match text.parse::<i64>() {
        Ok(number) if number < 0 => Err(ScheduleError::Negative(number)),
        Ok(number) => Ok(number),
        Err(error) => {
            let is_too_large = matches!(
                error.kind(),
                IntErrorKind::PosOverflow | IntErrorKind::NegOverflow
            );
            let cause = if is_too_large {
                "value out of range"
            } else {
                "invalid syntax"
            };
            Err(ScheduleError::Number {
                text: text.to_owned(),
                cause,
            })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn next(schedule: &str, after: &str) -> Option<String> {
        let next = Schedule::parse(schedule)
            .unwrap()
            .next_after(after.parse().unwrap(), &TimeZone::UTC);
        next.map(|time| time.to_string())
    }

    #[test]
    fn the_next_time_is_the_first_match_after_the_given_one() {
        for (schedule, after, expected) in [
            (
                "*/15 * * * *",
                "2024-01-01T10:15:00Z",
                "2024-01-01T10:30:00Z",
            ),
            (
                "5/20 3 * * *",
                "2024-01-01T03:45:00Z",
                "2024-01-02T03:05:00Z",
            ),
            (
                "0 0 29 feb *",
                "2024-03-01T00:00:00Z",
                "2028-02-29T00:00:00Z",
            ),
            ("@weekly", "2024-01-01T00:00:00Z", "2024-01-07T00:00:00Z"),
            (
                "@every 1h30m",
                "2024-01-01T00:00:07.5Z",
                "2024-01-01T01:30:07Z",
            ),
        ] {
            assert_eq!(
                next(schedule, after).as_deref(),
                Some(expected),
                "{schedule}"
            );
        }
        assert_eq!(next("0 0 30 2 *", "2024-01-01T00:00:00Z"), None);
    }

    #[test]
    fn a_day_or_a_weekday_is_enough_when_both_are_restricted() {
        assert_eq!(
            next("0 0 13 * fri", "2024-01-01T00:00:00Z").unwrap(),
            "2024-01-05T00:00:00Z"
        );
        assert_eq!(
            next("0 0 13 * *", "2024-01-01T00:00:00Z").unwrap(),
            "2024-01-13T00:00:00Z"
        );
    }

    #[test]
    fn an_hour_that_summer_time_skips_does_not_fire() {
        assert_eq!(
            next("TZ=Europe/Berlin 30 2 * * *", "2024-03-30T12:00:00Z").unwrap(),
            "2024-04-01T00:30:00Z"
        );
    }

    #[test]
    fn a_zone_must_be_spelt_as_in_the_database() {
        let error = Schedule::parse("TZ=europe/berlin * * * * *").unwrap_err();
        assert_eq!(error, ScheduleError::Zone("europe/berlin".into()));
    }
}
