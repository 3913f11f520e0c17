//! Durations and times as Go's `time` package reads them.
//!
//! jiff accepts more forms than Go, so the form is checked here before jiff gets the text.
//!
//! Upstream: `time/format.go`.

use std::fmt;

use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};

const UNITS: [(&str, i128); 8] = [
    ("ns", 1),
    ("us", 1_000),
    ("\u{b5}s", 1_000),
    ("\u{3bc}s", 1_000),
    ("ms", 1_000_000),
    ("s", 1_000_000_000),
    ("m", 60_000_000_000),
    ("h", 3_600_000_000_000),
];

/// Reads a duration such as `1h30m` or `-1.5s`. It must fit in 64 bits of nanoseconds.
pub(crate) fn parse_duration(text: &str) -> Option<SignedDuration> {
    let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
    if rest == "0" {
        return Some(SignedDuration::ZERO);
    }
    let is_numeric = |each: char| each.is_ascii_digit() || each == '.';
    let mut nanos = 0;
    loop {
        let (number, tail) = rest.split_at(rest.find(|each| !is_numeric(each))?);
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        let (_, scale) = UNITS.iter().find(|(name, _)| *name == unit)?;
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let fraction = &fraction[..fraction.len().min(18)];
        let digits: i128 = format!("{whole}{fraction}").parse().ok()?;
        nanos = (digits.checked_mul(*scale)? / 10_i128.pow(fraction.len() as u32))
            .checked_add(nanos)?;
        rest = tail;
        if rest.is_empty() {
            let signed = if text.starts_with('-') { -nanos } else { nanos };
            return signed.try_into().ok().map(SignedDuration::from_nanos);
        }
    }
}

/// Whether `text` is like `layout`, where a 0 stands for any digit.
pub(crate) fn has_layout(text: &str, layout: &str) -> bool {
    let fits = |(found, wanted): (u8, u8)| {
        if wanted == b'0' {
            found.is_ascii_digit()
        } else {
            found == wanted
        }
    };
    text.len() == layout.len() && text.bytes().zip(layout.bytes()).all(fits)
}

/// An instant, which remembers the offset that it was written in.
#[derive(Clone, Copy)]
pub(crate) struct Time {
    pub(crate) instant: Timestamp,
    pub(crate) offset: Offset,
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.offset.is_zero() {
            self.instant.fmt(f)
        } else {
            self.instant.display_with_offset(self.offset).fmt(f)
        }
    }
}

/// Reads RFC 3339, and none of the many other forms that jiff reads.
pub(crate) fn parse_rfc3339(text: &str) -> Option<Time> {
    let (civil, rest) = text.split_at_checked(19)?;
    let zone =
        rest.trim_start_matches(|each: char| each.is_ascii_digit() || each == '.' || each == ',');
    let has_zone = ["Z", "+00:00", "-00:00"]
        .iter()
        .any(|layout| has_layout(zone, layout));
    if !has_layout(civil, "0000-00-00T00:00:00") || civil.ends_with("60") || !has_zone {
        return None;
    }
    // Digits beyond nanoseconds are dropped.
    let fraction = &rest[..(rest.len() - zone.len()).min(10)];
    let text = format!("{civil}{fraction}{zone}");
    let offset = Pieces::parse(&text).ok()?.to_numeric_offset()?;
    // jiff's range ends a day before Go's, and people write the last day of Go's for "never".
    let instant = text
        .parse()
        .ok()
        .or(civil.starts_with("9999-12-3").then_some(Timestamp::MAX))?;
    Some(Time { instant, offset })
}
