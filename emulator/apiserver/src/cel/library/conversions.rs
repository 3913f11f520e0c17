//! The functions that are named after types, such as `int` and `duration`.
//!
//! A value of a type that the function does not take fits no overload. A value of the right type
//! that does not parse, or is out of range, gives an error of its own.
//!
//! Upstream: `google/cel-go/common/stdlib/standard.go`.

use super::operators::{to_int, to_timestamp, to_uint};
use crate::cel::eval::Outcome;
use crate::cel::{Error, Val};
use crate::golang::time;

pub(super) fn call<'a>(name: &str, arguments: &[Val<'a>]) -> Option<Outcome<'a>> {
    use Val::*;
    let [value] = arguments else { return None };
    let target = match name {
        "timestamp" => "google.protobuf.Timestamp",
        "duration" => "google.protobuf.Duration",
        other => other,
    };
    let converted = match (name, value) {
        ("type", _) => Some(Type(value.type_name())),
        _ if name == "dyn" || target == value.type_name() => Some(value.clone()),
        ("int", Uint(number)) => return Some(to_int((*number).into())),
        ("int", Double(number)) => return Some(to_int(truncate(*number))),
        ("int", String(text)) => text.parse().ok().map(Int),
        ("int", Timestamp(time)) => Some(Int(time.instant.as_second())),
        ("int", Duration(span)) => return Some(to_int(span.as_nanos())),
        ("uint", Int(number)) => return Some(to_uint((*number).into())),
        ("uint", Double(number)) => {
            return Some(to_uint(if *number < 0.0 { -1 } else { truncate(*number) }));
        }
        ("uint", String(text)) => text
            .parse()
            .ok()
            .filter(|_| !text.starts_with('+'))
            .map(Uint),
        ("double", Int(_) | Uint(_) | String(_)) => value.text().parse().ok().map(Double),
        ("bool", String(text)) => match &**text {
            "1" | "t" | "T" | "true" | "TRUE" | "True" => Some(Bool(true)),
            "0" | "f" | "F" | "false" | "FALSE" | "False" => Some(Bool(false)),
            _ => None,
        },
        ("string", List(..) | Map(_) | Object(..) | Null | Optional(_) | Type(_)) => return None,
        ("string", Bytes(bytes)) if str::from_utf8(bytes).is_err() => {
            return Some(Err(Error::new(
                "invalid UTF-8 in bytes, cannot convert to string",
            )));
        }
        ("string", _) => Some(Val::string(value.text())),
        ("bytes", String(text)) => Some(Bytes(text.as_bytes().to_vec().into())),
        ("timestamp", String(text)) => time::parse_rfc3339(text).map(Timestamp),
        ("timestamp", Int(seconds)) => {
            return Some(to_timestamp(
                jiff::Timestamp::from_second(*seconds),
                jiff::tz::Offset::UTC,
            ));
        }
        ("duration", String(text)) => time::parse_duration(text).map(Duration),
        ("duration", Int(_)) => None,
        _ => return None,
    };
    let failure = || {
        Error::new(format_args!(
            "type conversion error from '{}' to '{target}'",
            value.type_name()
        ))
    };
    Some(converted.ok_or_else(failure))
}

/// Rounds toward zero. NaN becomes a number that is out of range for both `int` and `uint`.
fn truncate(number: f64) -> i128 {
    if number.is_nan() {
        i128::MAX
    } else {
        number as i128
    }
}
