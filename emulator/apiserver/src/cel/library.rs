//! CEL's operators and standard functions, with the extensions for strings, lists, sets and optionals.

use std::cmp::Ordering;
use std::rc::Rc;

use jiff::{SignedDuration, Timestamp};
use regex::Regex;

use super::eval::{Outcome, no_overload};
use super::{Error, Val};

/// No function builds anything longer.
const MAX_LENGTH: usize = 10 << 20;

/// The result of a function whose receiver is its first argument, or `None` if there is no such function.
pub(super) fn call<'a>(name: &str, arguments: &[Val<'a>]) -> Option<Outcome<'a>> {
    [operator, conversion, string, list, time].iter().find_map(|family| family(name, arguments))
}

/// Compiles a pattern in Go's syntax, where classes are ASCII and a stray brace is a literal.
pub(crate) fn regex(pattern: &str) -> Result<Regex, regex::Error> {
    let (mut translated, mut chars, mut in_class) = (String::new(), pattern.char_indices(), false);
    while let Some((at, c)) = chars.next() {
        let is_repeat = || {
            pattern[at + 1..].split_once('}').is_some_and(|(count, _)| count.starts_with(|c: char| c.is_ascii_digit()))
        };
        match c {
            '\\' => match chars.next().map(|(_, escaped)| escaped) {
                Some('d') => translated.push_str("[0-9]"),
                Some('w') => translated.push_str("[0-9A-Za-z_]"),
                Some(literal @ ('<' | '>')) => translated.push(literal),
                escaped => translated.extend(['\\'].into_iter().chain(escaped)),
            },
            '[' if in_class && pattern[at..].starts_with("[:") => translated
                .extend([c].into_iter().chain(chars.by_ref().map(|(_, c)| c).take_while(|c| *c != ']')).chain([']'])),
            '[' | '&' | '~' if in_class => translated.extend(['\\', c]),
            '-' if in_class && (pattern[..at].ends_with("\\w") || pattern[..at].ends_with("\\d")) => {
                translated.push_str("\\-")
            }
            '{' if !in_class && !is_repeat() && !pattern[..at].ends_with("\\p") => translated.push_str("\\{"),
            _ => {
                in_class = if in_class { c != ']' } else { c == '[' };
                translated.push(c);
            }
        }
    }
    Regex::new(&translated)
}

/// Go's durations, such as `1h30m` and `-1.5s`.
pub(crate) fn parse_duration(text: &str) -> Option<SignedDuration> {
    let (mut rest, mut nanos) = (text.strip_prefix(['-', '+']).unwrap_or(text), 0.0);
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    while rest != "0" {
        let (number, tail) = rest.split_at(rest.find(|c| !is_numeric(c))?);
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        let units = [("ns", 1.0), ("us", 1e3), ("µs", 1e3), ("ms", 1e6), ("s", 1e9), ("m", 60e9), ("h", 3600e9)];
        nanos += number.parse::<f64>().ok()? * units.iter().find(|(name, _)| *name == unit)?.1;
        rest = if tail.is_empty() { "0" } else { tail };
    }
    (nanos < i64::MAX as f64)
        .then(|| SignedDuration::from_nanos(if text.starts_with('-') { -nanos } else { nanos } as i64))
}

fn arithmetic(name: &str, a: i128, b: i128) -> Result<i128, Error> {
    match name {
        "_+_" => Ok(a + b),
        "_-_" => Ok(a - b),
        "_*_" => Ok(a.saturating_mul(b)),
        "_/_" => a.checked_div(b).ok_or_else(|| Error::new("division by zero")),
        _ => a.checked_rem(b).ok_or_else(|| Error::new("modulus by zero")),
    }
}

fn narrow<T: TryFrom<i128>>(number: i128) -> Result<T, Error> {
    T::try_from(number).map_err(|_| Error::new("integer overflow"))
}

fn operator<'a>(name: &str, arguments: &[Val<'a>]) -> Option<Outcome<'a>> {
    use Val::*;
    let computes = matches!(name, "_+_" | "_-_" | "_*_" | "_/_" | "_%_");
    let overflow = || Error::new("timestamp overflow");
    Some(Ok(match (name, arguments) {
        ("_==_", [a, b]) => Bool(a.equals(b)),
        ("_!=_", [a, b]) => Bool(!a.equals(b)),
        ("_<_", [a, b]) => Bool(a.compare(b)?.is_lt()),
        ("_<=_", [a, b]) => Bool(a.compare(b)?.is_le()),
        ("_>_", [a, b]) => Bool(a.compare(b)?.is_gt()),
        ("_>=_", [a, b]) => Bool(a.compare(b)?.is_ge()),
        ("!_", [Bool(flag)]) => Bool(!flag),
        ("-_", [Int(number)]) => return Some(narrow(-i128::from(*number)).map(Int)),
        ("-_", [Double(number)]) => Double(-number),
        ("@in", [item, List(items, _)]) => Bool(items.iter().any(|each| each.equals(item))),
        ("@in", [key, map @ (Map(_) | Object(..))]) => Bool(map.lookup(key).is_some()),
        (_, [Int(a), Int(b)]) if computes => {
            return Some(arithmetic(name, (*a).into(), (*b).into()).and_then(narrow).map(Int));
        }
        (_, [Uint(a), Uint(b)]) if computes => {
            return Some(arithmetic(name, (*a).into(), (*b).into()).and_then(narrow).map(Uint));
        }
        ("_+_", [Double(a), Double(b)]) => Double(a + b),
        ("_-_", [Double(a), Double(b)]) => Double(a - b),
        ("_*_", [Double(a), Double(b)]) => Double(a * b),
        ("_/_", [Double(a), Double(b)]) => Double(a / b),
        ("_+_", [String(a), String(b)]) => Val::string([&**a, b].concat()),
        ("_+_", [Bytes(a), Bytes(b)]) => Bytes([&**a, b].concat().into()),
        ("_+_", [List(a, ordered), List(b, _)]) => {
            let added = b.iter().filter(|item| *ordered || !a.iter().any(|each| each.equals(item)));
            List(Rc::new(a.iter().chain(added).cloned().collect()), *ordered)
        }
        ("_+_", [Duration(a), Duration(b)]) => Duration(a.checked_add(*b)?),
        ("_-_", [Duration(a), Duration(b)]) => Duration(a.checked_sub(*b)?),
        ("_-_", [Timestamp(a), Timestamp(b)]) => Duration(a.duration_since(*b)),
        ("_-_", [Timestamp(time), Duration(span)]) => {
            return Some(time.checked_sub(*span).map(Timestamp).map_err(|_| overflow()));
        }
        ("_+_", [Timestamp(time), Duration(span)] | [Duration(span), Timestamp(time)]) => {
            return Some(time.checked_add(*span).map(Timestamp).map_err(|_| overflow()));
        }
        ("size", [String(text)]) => Int(text.chars().count() as i64),
        ("size", [Bytes(bytes)]) => Int(bytes.len() as i64),
        ("size", [List(items, _)]) => Int(items.len() as i64),
        ("size", [Map(entries)]) => Int(entries.len() as i64),
        ("size", [Object(map, _)]) => Int(map.len() as i64),
        ("optional.none", []) => Optional(None),
        ("optional.of", [value]) => Val::optional(Some(value.clone())),
        ("optional.ofNonZeroValue", [value]) => {
            let zeros = [Null, Bool(false), Int(0), Val::string(""), Val::list([]), Map(Rc::default())];
            Val::optional(Some(value.clone()).filter(|value| !zeros.iter().any(|zero| zero.equals(value))))
        }
        ("hasValue", [Optional(inner)]) => Bool(inner.is_some()),
        ("value", [Optional(inner)]) => {
            return Some(inner.as_deref().cloned().ok_or_else(|| Error::new("optional.none() dereference")));
        }
        _ => return None,
    }))
}

fn conversion<'a>(name: &str, arguments: &[Val<'a>]) -> Option<Outcome<'a>> {
    use Val::*;
    let [value] = arguments else { return None };
    let converted = match (name, value) {
        ("type", _) => Some(Type(value.type_name())),
        ("dyn", _) | ("timestamp", Timestamp(_)) | ("duration", Duration(_)) => Some(value.clone()),
        _ if name == value.type_name() => Some(value.clone()),
        ("int", Uint(number)) => return Some(narrow((*number).into()).map(Int)),
        ("int", Double(number)) => return Some(narrow(*number as i128).map(Int)),
        ("int", String(text)) => text.parse().ok().map(Int),
        ("int", Timestamp(time)) => Some(Int(time.as_second())),
        ("uint", Int(number)) => return Some(narrow((*number).into()).map(Uint)),
        ("uint", Double(number)) => return Some(narrow(*number as i128).map(Uint)),
        ("uint", String(text)) => text.parse().ok().map(Uint),
        ("double", Int(_) | Uint(_) | String(_)) => value.text().parse().ok().map(Double),
        ("bool", String(text)) => match &**text {
            "1" | "t" | "true" | "TRUE" | "True" => Some(Bool(true)),
            "0" | "f" | "false" | "FALSE" | "False" => Some(Bool(false)),
            _ => None,
        },
        ("string", List(..) | Map(_) | Object(..) | Null | Optional(_)) => return None,
        ("string", _) => Some(Val::string(value.text())),
        ("bytes", String(text)) => Some(Bytes(text.as_bytes().to_vec().into())),
        ("timestamp", String(text)) => text.parse().ok().map(Timestamp),
        ("timestamp", Int(seconds)) => jiff::Timestamp::from_second(*seconds).ok().map(Timestamp),
        ("duration", String(text)) => parse_duration(text).map(Duration),
        _ => return None,
    };
    let target = match name {
        "timestamp" => "google.protobuf.Timestamp",
        "duration" => "google.protobuf.Duration",
        other => other,
    };
    Some(
        converted.ok_or_else(|| {
            Error::new(format_args!("type conversion error from '{}' to '{target}'", value.type_name()))
        }),
    )
}

fn string<'a>(name: &str, arguments: &[Val<'a>]) -> Option<Outcome<'a>> {
    use Val::*;
    let [String(text), rest @ ..] = arguments else { return None };
    let limit = |at: usize| if let Some(Int(count @ 0..)) = rest.get(at) { *count as usize } else { usize::MAX };
    // Indexes count characters, and may be one past the last.
    let offset = |index: i64| {
        let found = usize::try_from(index)
            .ok()
            .and_then(|index| text.char_indices().map(|(at, _)| at).chain([text.len()]).nth(index));
        found.ok_or_else(|| Error::new(format_args!("index out of range: {index}")))
    };
    let position = |found: Option<usize>| Int(found.map_or(-1, |at| text[..at].chars().count() as i64));
    let compiled =
        |pattern: &str| regex(pattern).map_err(|_| Error::new(format_args!("error parsing regexp: `{pattern}`")));
    Some(match (name, rest) {
        ("contains", [String(part)]) => Ok(Bool(text.contains(&**part))),
        ("startsWith", [String(part)]) => Ok(Bool(text.starts_with(&**part))),
        ("endsWith", [String(part)]) => Ok(Bool(text.ends_with(&**part))),
        ("matches", [String(pattern)]) => compiled(pattern).map(|regex| Bool(regex.is_match(text))),
        ("find", [String(pattern)]) => {
            compiled(pattern).map(|regex| Val::string(regex.find(text).map_or("", |found| found.as_str())))
        }
        ("findAll", [String(pattern), ..]) => compiled(pattern)
            .map(|regex| Val::list(regex.find_iter(text).take(limit(1)).map(|found| Val::string(found.as_str())))),
        ("lowerAscii", []) => Ok(Val::string(text.to_ascii_lowercase())),
        ("upperAscii", []) => Ok(Val::string(text.to_ascii_uppercase())),
        ("trim", []) => Ok(Val::string(text.trim())),
        ("strings.quote", []) => Ok(Val::string(format!("{text:?}"))),
        ("charAt", [Int(index)]) => {
            offset(*index).map(|at| Val::string(text[at..].chars().take(1).collect::<std::string::String>()))
        }
        ("indexOf", [String(part)]) => Ok(position(text.find(&**part))),
        ("indexOf", [String(part), Int(from)]) => {
            offset(*from).map(|from| position(text[from..].find(&**part).map(|at| at + from)))
        }
        ("lastIndexOf", [String(part)]) => Ok(position(text.rfind(&**part))),
        ("lastIndexOf", [String(part), Int(until)]) => {
            offset(*until).map(|until| position(text.rmatch_indices(&**part).map(|(at, _)| at).find(|at| *at <= until)))
        }
        ("substring", [Int(from)]) => offset(*from).map(|from| Val::string(&text[from..])),
        ("substring", [Int(from), Int(until)]) if from > until => {
            Err(Error::new(format_args!("invalid substring range. start: {from}, end: {until}")))
        }
        ("substring", [Int(from), Int(until)]) => {
            offset(*from).and_then(|from| Ok(Val::string(&text[from..offset(*until)?])))
        }
        ("replace", [String(old), String(new), ..]) if text.matches(&**old).count() * new.len() < MAX_LENGTH => {
            Ok(Val::string(text.replacen(&**old, new, limit(2))))
        }
        ("split", [String(separator), ..]) if separator.is_empty() => Ok(Val::list(text.chars().map(Val::string))),
        ("split", [String(separator), ..]) => Ok(Val::list(text.splitn(limit(1), &**separator).map(Val::string))),
        ("format", [List(values, _)]) => format(text, values).map(Val::string),
        _ => return None,
    })
}

fn format(template: &str, values: &[Val]) -> Result<String, Error> {
    let (mut out, mut values, mut rest) = (String::new(), values.iter().enumerate(), template);
    while let Some((before, clause)) = rest.split_once('%') {
        let (precision, clause) = clause.split_at(clause.find(|c: char| c != '.' && !c.is_ascii_digit()).unwrap_or(0));
        let verb = clause.chars().next().ok_or_else(|| Error::new("unexpected end of string"))?;
        (out, rest) = (out + before, &clause[verb.len_utf8()..]);
        if verb == '%' {
            out.push('%');
            continue;
        }
        let (_, value) = values.next().ok_or_else(|| Error::new("index out of range"))?;
        let precision = precision.trim_start_matches('.').parse().unwrap_or(6_u8).into();
        out += &match (verb, value) {
            ('s', Val::List(items, _)) => {
                format!("[{}]", items.iter().map(|item| item.to_json().to_string()).collect::<Vec<_>>().join(", "))
            }
            ('s', _) | ('d', Val::Int(_) | Val::Uint(_)) => value.text(),
            ('f', Val::Double(number)) => format!("{number:.precision$}"),
            ('e', Val::Double(number)) => format!("{number:.precision$e}"),
            ('b', Val::Int(number)) => format!("{number:b}"),
            ('o', Val::Int(number)) => format!("{number:o}"),
            ('x', Val::Int(number)) => format!("{number:x}"),
            ('X', Val::Int(number)) => format!("{number:X}"),
            _ => {
                return Err(Error::new(format_args!(
                    "error during formatting: %{verb} cannot format a {}",
                    value.type_name()
                )));
            }
        };
    }
    Ok(out + rest)
}

pub(super) fn sort_by_key<'a>(mut keyed: Vec<(Val<'a>, Val<'a>)>) -> Outcome<'a> {
    if keyed.iter().any(|(key, _)| key.type_name() != keyed[0].0.type_name() || key.compare(key).is_none()) {
        return Err(no_overload());
    }
    keyed.sort_by(|(a, _), (b, _)| a.compare(b).unwrap_or(Ordering::Equal));
    Ok(Val::list(keyed.into_iter().map(|(_, item)| item)))
}

fn flatten<'a>(items: &[Val<'a>], depth: i64) -> Vec<Val<'a>> {
    let parts = items.iter().flat_map(|item| match item {
        Val::List(inner, _) if depth > 0 => flatten(inner, depth - 1),
        other => vec![other.clone()],
    });
    parts.collect()
}

fn list<'a>(name: &str, arguments: &[Val<'a>]) -> Option<Outcome<'a>> {
    use Val::*;
    if let ("lists.range", [Int(count)]) = (name, arguments) {
        return (*count < 1_000_000).then(|| Ok(Val::list((0..*count).map(Int))));
    }
    let [List(items, _), rest @ ..] = arguments else { return None };
    let has = |items: &[Val], wanted: &Val| items.iter().any(|item| item.equals(wanted));
    let position = |found: Option<usize>| Int(found.map_or(-1, |at| at as i64));
    Some(Ok(match (name, rest) {
        ("isSorted", []) => Bool(items.is_sorted_by(|a, b| a.compare(b).is_some_and(Ordering::is_le))),
        ("sum", []) => {
            let Some((first, others)) = items.split_first() else { return Some(Ok(Int(0))) };
            return Some(others.iter().try_fold(first.clone(), |sum, item| {
                operator("_+_", &[sum, item.clone()]).ok_or_else(no_overload)?
            }));
        }
        ("min" | "max", []) => {
            let wanted = if name == "min" { Ordering::Less } else { Ordering::Greater };
            let best = items.iter().reduce(|best, item| if item.compare(best) == Some(wanted) { item } else { best });
            return Some(best.cloned().ok_or_else(|| Error::new(format_args!("{name} called on empty list"))));
        }
        ("indexOf", [wanted]) => position(items.iter().position(|item| item.equals(wanted))),
        ("lastIndexOf", [wanted]) => position(items.iter().rposition(|item| item.equals(wanted))),
        ("join", [] | [String(_)]) => {
            let separator = rest.first().map(Val::text).unwrap_or_default();
            (items.len() * separator.len() < MAX_LENGTH)
                .then(|| Val::string(items.iter().map(Val::text).collect::<Vec<_>>().join(&separator)))?
        }
        ("first", []) => Val::optional(items.first().cloned()),
        ("last", []) => Val::optional(items.last().cloned()),
        ("reverse", []) => Val::list(items.iter().rev().cloned()),
        ("sort", []) => return Some(sort_by_key(items.iter().map(|item| (item.clone(), item.clone())).collect())),
        ("distinct", []) => Val::list(
            items.iter().enumerate().filter(|(at, item)| !has(&items[..*at], item)).map(|(_, item)| item.clone()),
        ),
        ("flatten", []) => Val::list(flatten(items, 1)),
        ("flatten", [Int(depth)]) => Val::list(flatten(items, *depth)),
        ("slice", [Int(from), Int(until)]) => {
            Val::list(items.get(usize::try_from(*from).ok()?..usize::try_from(*until).ok()?)?.to_vec())
        }
        ("optional.unwrap" | "unwrapOpt", []) => Val::list(
            items.iter().filter_map(|item| if let Optional(inner) = item { inner.as_deref().cloned() } else { None }),
        ),
        ("sets.contains", [List(others, _)]) => Bool(others.iter().all(|other| has(items, other))),
        ("sets.intersects", [List(others, _)]) => Bool(others.iter().any(|other| has(items, other))),
        ("sets.equivalent", [List(others, _)]) => {
            Bool(others.iter().all(|other| has(items, other)) && items.iter().all(|item| has(others, item)))
        }
        _ => return None,
    }))
}

fn time<'a>(name: &str, arguments: &[Val<'a>]) -> Option<Outcome<'a>> {
    let civil = |time: Timestamp, zone: &str| {
        let seconds = match zone.split_once(':') {
            _ if zone == "UTC" => 0,
            Some((hours, minutes)) => parse_duration(&format!("{hours}h{minutes}m"))?.as_secs(),
            None => return None,
        };
        Some(jiff::tz::Offset::from_seconds(seconds.try_into().ok()?).ok()?.to_datetime(time))
    };
    let time = match (name, arguments) {
        ("getHours", [Val::Duration(span)]) => return Some(Ok(Val::Int(span.as_hours()))),
        ("getMinutes", [Val::Duration(span)]) => return Some(Ok(Val::Int(span.as_mins()))),
        ("getSeconds", [Val::Duration(span)]) => return Some(Ok(Val::Int(span.as_secs()))),
        ("getMilliseconds", [Val::Duration(span)]) => return Some(narrow(span.as_millis()).map(Val::Int)),
        (_, [Val::Timestamp(time)]) => civil(*time, "UTC")?,
        (_, [Val::Timestamp(time), Val::String(zone)]) => match civil(*time, zone) {
            Some(time) => time,
            None => {
                return Some(Err(Error::new(format_args!("unknown time zone {zone}: only UTC and offsets are known"))));
            }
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
