//! The operators, `size`, and the functions of optionals.
//!
//! Arithmetic never wraps: a result outside the range of its type is an error. The operators that
//! may skip an operand, such as `&&` and `?:`, are in `eval`.
//!
//! Upstream: `google/cel-go/common/stdlib/standard.go`, `google/cel-go/cel/library.go`.

use std::rc::Rc;

use jiff::SignedDuration;
use jiff::tz::Offset;

use super::lists;
use crate::cel::eval::Outcome;
use crate::cel::{Error, Val};
use crate::golang::time::Time;

pub(super) fn call<'a>(name: &str, arguments: &[Val<'a>]) -> Option<Outcome<'a>> {
    use Val::*;
    Some(Ok(match (name, arguments) {
        ("_==_", [a, b]) => Bool(a.equals(b)),
        ("_!=_", [a, b]) => Bool(!a.equals(b)),
        ("_<_" | "_<=_" | "_>_" | "_>=_", [Double(number), _] | [_, Double(number)])
            if number.is_nan() =>
        {
            return Some(Err(Error::new("NaN values cannot be ordered")));
        }
        ("_<_", [a, b]) => Bool(a.compare(b)?.is_lt()),
        ("_<=_", [a, b]) => Bool(a.compare(b)?.is_le()),
        ("_>_", [a, b]) => Bool(a.compare(b)?.is_gt()),
        ("_>=_", [a, b]) => Bool(a.compare(b)?.is_ge()),
        ("!_", [Bool(flag)]) => Bool(!flag),
        ("-_", [Int(number)]) => return Some(to_int(-i128::from(*number))),
        ("-_", [Double(number)]) => Double(-number),
        ("@in", [item, List(items, _)]) => Bool(items.iter().any(|each| item.equals(each))),
        ("@in", [key, map @ (Map(_) | Object(..))]) => Bool(map.lookup(key).is_some()),
        ("_+_" | "_-_" | "_*_" | "_/_" | "_%_", [a, b]) => return arithmetic(name, a, b),
        ("size", [value]) => Int(value.size()? as i64),
        ("optional.none", []) => Optional(None),
        ("optional.of", [value]) => Val::optional(Some(value.clone())),
        ("optional.ofNonZeroValue", [value]) => {
            let zeros = [Null, Bool(false), Int(0), Duration(SignedDuration::ZERO)];
            let is_zero = value.size() == Some(0) || zeros.iter().any(|zero| zero.equals(value));
            Val::optional((!is_zero).then(|| value.clone()))
        }
        ("hasValue", [Optional(inner)]) => Bool(inner.is_some()),
        ("value", [Optional(inner)]) => {
            return Some(
                inner
                    .as_deref()
                    .cloned()
                    .ok_or_else(|| Error::new("optional.none() dereference")),
            );
        }
        _ => return None,
    }))
}

pub(super) fn to_int<'a>(number: i128) -> Outcome<'a> {
    number
        .try_into()
        .map(Val::Int)
        .map_err(|_| Error::new("integer overflow"))
}

pub(super) fn to_uint<'a>(number: i128) -> Outcome<'a> {
    number
        .try_into()
        .map(Val::Uint)
        .map_err(|_| Error::new("unsigned integer overflow"))
}

/// Fails unless the duration fits Go's 64 bits of nanoseconds.
fn to_duration<'a>(span: SignedDuration) -> Outcome<'a> {
    to_int(span.as_nanos()).map(|_| Val::Duration(span))
}

/// Fails unless the time lies between the year 1 and the year 9999.
pub(super) fn to_timestamp<'a>(
    instant: Result<jiff::Timestamp, jiff::Error>,
    offset: Offset,
) -> Outcome<'a> {
    let instant = instant
        .ok()
        .filter(|instant| instant.as_second() >= -62_135_596_800);
    instant
        .map(|instant| Val::Timestamp(Time { instant, offset }))
        .ok_or_else(|| Error::new("timestamp overflow"))
}

/// Integer arithmetic, with room to spare so that the caller can detect an overflow.
fn whole(operator: &str, a: i128, b: i128) -> Result<i128, Error> {
    match operator {
        "_+_" => Ok(a + b),
        "_-_" => Ok(a - b),
        "_*_" => Ok(a.saturating_mul(b)),
        "_%_" if (a, b) == (i64::MIN.into(), -1) => Err(Error::new("integer overflow")),
        "_/_" => a
            .checked_div(b)
            .ok_or_else(|| Error::new("division by zero")),
        _ => a
            .checked_rem(b)
            .ok_or_else(|| Error::new("modulus by zero")),
    }
}

pub(super) fn arithmetic<'a>(operator: &str, a: &Val<'a>, b: &Val<'a>) -> Option<Outcome<'a>> {
    use Val::*;
    Some(match (operator, a, b) {
        (_, Int(a), Int(b)) => whole(operator, (*a).into(), (*b).into()).and_then(to_int),
        (_, Uint(a), Uint(b)) => whole(operator, (*a).into(), (*b).into()).and_then(to_uint),
        ("_+_", Double(a), Double(b)) => Ok(Double(a + b)),
        ("_-_", Double(a), Double(b)) => Ok(Double(a - b)),
        ("_*_", Double(a), Double(b)) => Ok(Double(a * b)),
        ("_/_", Double(a), Double(b)) => Ok(Double(a / b)),
        ("_+_", String(a), String(b)) => Ok(Val::string([&**a, b].concat())),
        ("_+_", Bytes(a), Bytes(b)) => Ok(Bytes([&**a, b].concat().into())),
        ("_+_", List(a, list_type), List(b, _)) => {
            Ok(List(Rc::new(lists::merge(a, b, *list_type)), *list_type))
        }
        ("_+_", Duration(a), Duration(b)) => to_duration(a.saturating_add(*b)),
        ("_-_", Duration(a), Duration(b)) => to_duration(a.saturating_sub(*b)),
        ("_-_", Timestamp(a), Timestamp(b)) => to_duration(a.instant.duration_since(b.instant)),
        ("_-_", Timestamp(time), Duration(span)) => {
            to_timestamp(time.instant.checked_sub(*span), time.offset)
        }
        ("_+_", Timestamp(time), Duration(span)) | ("_+_", Duration(span), Timestamp(time)) => {
            to_timestamp(time.instant.checked_add(*span), time.offset)
        }
        _ => return None,
    })
}
