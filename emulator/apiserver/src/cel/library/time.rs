//! The methods that give a part of a time or a duration, such as `getHours`.
//!
//! A time is read in UTC unless the call names a zone. Months, and the days of `getDayOfMonth` and
//! `getDayOfYear`, count from 0.
//!
//! Upstream: `google/cel-go/common/stdlib/standard.go`.

use jiff::tz::{Offset, TimeZone};

use super::operators::to_int;
use crate::cel::eval::Outcome;
use crate::cel::{Error, Val};

pub(super) fn call<'a>(name: &str, arguments: &[Val<'a>]) -> Option<Outcome<'a>> {
    let time = match (name, arguments) {
        ("getHours", [Val::Duration(span)]) => return Some(Ok(Val::Int(span.as_hours()))),
        ("getMinutes", [Val::Duration(span)]) => return Some(Ok(Val::Int(span.as_mins()))),
        ("getSeconds", [Val::Duration(span)]) => return Some(Ok(Val::Int(span.as_secs()))),
        ("getMilliseconds", [Val::Duration(span)]) => return Some(to_int(span.as_millis())),
        (_, [Val::Timestamp(time)]) => TimeZone::UTC.to_datetime(time.instant),
        (_, [Val::Timestamp(time), Val::String(name)]) => match zone(name) {
            Ok(zone) => zone.to_datetime(time.instant),
            Err(error) => return Some(Err(error)),
        },
        _ => return None,
    };
    let part: i16 = match name {
        "getFullYear" => time.year(),
        "getMonth" => (time.month() - 1).into(),
        "getDayOfYear" => time.day_of_year() - 1,
        "getDayOfMonth" => (time.day() - 1).into(),
        "getDate" => time.day().into(),
        "getDayOfWeek" => time.weekday().to_sunday_zero_offset().into(),
        "getHours" => time.hour().into(),
        "getMinutes" => time.minute().into(),
        "getSeconds" => time.second().into(),
        "getMilliseconds" => time.millisecond(),
        _ => return None,
    };
    Some(Ok(Val::Int(part.into())))
}

/// A zone by its name, or by an offset such as `-08:00`.
fn zone(name: &str) -> Result<TimeZone, Error> {
    let unknown = || Error::new(format_args!("unknown time zone {name}"));
    let Some((hours, minutes)) = name.split_once(':') else {
        return kubestage_sim::time_zone(name).ok_or_else(unknown);
    };
    let number = |text: &str| {
        let not_a_number = |_| {
            Error::new(format_args!(
                "strconv.Atoi: parsing {text:?}: invalid syntax"
            ))
        };
        text.parse::<i16>().map(i32::from).map_err(not_a_number)
    };
    let sign = if name.starts_with('-') { -1 } else { 1 };
    let seconds = 3600 * number(hours)? + 60 * sign * number(minutes)?;
    Offset::from_seconds(seconds)
        .map(TimeZone::fixed)
        .map_err(|_| unknown())
}
