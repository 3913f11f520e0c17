//! The methods of strings: CEL's own, version 2 of cel-go's extension, and Kubernetes' `find` and
//! `findAll`.
//!
//! Indexes count characters, not bytes.
//!
//! Upstream: `google/cel-go/ext/strings.go`, `k8s.io/apiserver/pkg/cel/library/regex.go`.

use super::{MAX_LENGTH, template};
use crate::cel::eval::Outcome;
use crate::cel::syntax::Call;
use crate::cel::{Error, Val};
use crate::golang::{regexp, short_escapes};

/// Reads a count among the arguments. A negative or missing one sets no limit.
fn limit(argument: Option<&Val>) -> usize {
    if let Some(Val::Int(count @ 0..)) = argument {
        *count as usize
    } else {
        usize::MAX
    }
}

fn out_of_range(index: i64) -> Error {
    Error::new(format_args!("index out of range: {index}"))
}

/// The byte at which a character starts. The index may be one past the last.
fn offset(text: &str, index: i64) -> Result<usize, Error> {
    let mut starts = text.char_indices().map(|(at, _)| at).chain([text.len()]);
    usize::try_from(index)
        .ok()
        .and_then(|index| starts.nth(index))
        .ok_or_else(|| out_of_range(index))
}

pub(super) fn call<'a>(name: &str, arguments: &[Val<'a>]) -> Option<Outcome<'a>> {
    use Val::*;
    let [String(text), rest @ ..] = arguments else {
        return None;
    };
    let position =
        |found: Option<usize>| Int(found.map_or(-1, |at| text[..at].chars().count() as i64));
    Some(match (name, rest) {
        ("contains", [String(part)]) => Ok(Bool(text.contains(&**part))),
        ("startsWith", [String(part)]) => Ok(Bool(text.starts_with(&**part))),
        ("endsWith", [String(part)]) => Ok(Bool(text.ends_with(&**part))),
        ("lowerAscii", []) => Ok(Val::string(text.to_ascii_lowercase())),
        ("upperAscii", []) => Ok(Val::string(text.to_ascii_uppercase())),
        ("trim", []) => Ok(Val::string(text.trim())),
        ("strings.quote", []) => Ok(Val::string(quote(text))),
        ("charAt", [Int(index)]) => {
            offset(text, *index).map(|at| Val::string(&text[at..text.ceil_char_boundary(at + 1)]))
        }
        ("indexOf", [String(part)]) => Ok(position(text.find(&**part))),
        ("lastIndexOf", [String(part)]) => Ok(position(text.rfind(&**part))),
        ("indexOf" | "lastIndexOf", [String(part), Int(index)]) if part.is_empty() => {
            Ok(Int(*index))
        }
        ("indexOf" | "lastIndexOf", [String(_), Int(index)])
            if *index >= text.chars().count() as i64 =>
        {
            Ok(Int(-1))
        }
        ("indexOf", [String(part), Int(from)]) => {
            offset(text, *from).map(|from| position(text[from..].find(&**part).map(|at| at + from)))
        }
        ("lastIndexOf", [String(part), Int(last)]) => offset(text, *last).map(|last| {
            let end = text.floor_char_boundary(last + part.len());
            position(text[..end].rfind(&**part))
        }),
        ("substring", [Int(from)]) => offset(text, *from).map(|from| Val::string(&text[from..])),
        ("substring", [Int(from), Int(until)]) if from > until => Err(Error::new(format_args!(
            "invalid substring range. start: {from}, end: {until}"
        ))),
        ("substring", [Int(from), Int(until)]) => {
            offset(text, *from).and_then(|from| Ok(Val::string(&text[from..offset(text, *until)?])))
        }
        ("replace", [String(old), String(new), ..])
            if text.matches(&**old).count() * new.len() < MAX_LENGTH =>
        {
            Ok(Val::string(text.replacen(&**old, new, limit(rest.get(2)))))
        }
        ("split", [String(separator), ..]) => Ok(split(text, separator, limit(rest.get(1)))),
        ("format", [List(values, _)]) => template::fill(text, values)
            .map(Val::string)
            .map_err(Error::new),
        _ => return None,
    })
}

fn split<'a>(text: &str, separator: &str, limit: usize) -> Val<'a> {
    if !separator.is_empty() {
        return Val::list(text.splitn(limit, separator).map(Val::string));
    }
    // An empty separator splits into characters, and the last part takes all that are left.
    let starts: Vec<_> = text.char_indices().map(|(at, _)| at).take(limit).collect();
    let ends = starts.iter().copied().skip(1).chain([text.len()]);
    Val::list(
        starts
            .iter()
            .zip(ends)
            .map(|(start, end)| Val::string(&text[*start..end])),
    )
}

/// Quotes text. Unlike Go's `strconv.Quote`, this escapes only the characters that have a
/// one-letter escape.
pub(super) fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        match short_escapes()
            .chain([('"', '"')])
            .find(|(each, _)| *each == character)
        {
            Some((_, letter)) => quoted.extend(['\\', letter]),
            None => quoted.push(character),
        }
    }
    quoted + "\""
}

/// The functions that take a regular expression. A pattern that is a literal is compiled only once.
pub(super) fn search<'a>(call: &Call, arguments: &[Val<'a>]) -> Option<Outcome<'a>> {
    let name = call.function.as_str();
    let ("matches" | "find" | "findAll", [Val::String(text), Val::String(pattern), rest @ ..]) =
        (name, arguments)
    else {
        return None;
    };
    let for_this_call;
    let compiled = if call.arguments[1].as_text().is_some() {
        call.pattern.get_or_init(|| regexp::compile(pattern))
    } else {
        for_this_call = regexp::compile(pattern);
        &for_this_call
    };
    Some(match (name, compiled) {
        ("matches", Err(error)) => Err(Error::new(error)),
        (_, Err(error)) => Err(Error::new(format_args!("Illegal regex: {error}"))),
        ("matches", Ok(regex)) => Ok(Val::Bool(regex.is_match(text))),
        ("find", Ok(regex)) => Ok(Val::string(
            regex.find(text).map_or("", |found| found.as_str()),
        )),
        (_, Ok(regex)) => Ok(Val::list(
            regex
                .find_iter(text)
                .take(limit(rest.first()))
                .map(|found| Val::string(found.as_str())),
        )),
    })
}
