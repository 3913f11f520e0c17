//! Fills templates such as `'%s has %d'.format([name, count])`, as version 2 of cel-go's extension
//! for strings does.
//!
//! The checker uses the same parser and the same rules on types, to refuse a literal template that
//! could only fail.
//!
//! Upstream: `google/cel-go/ext/formatting.go`.

use std::fmt::Write;

use super::strings::quote;
use crate::cel::Val;

const DEFAULT_PRECISION: usize = 6;
/// More digits than a float has.
const MAX_PRECISION: usize = 1100;

pub(in crate::cel) enum Piece<'a> {
    Text(&'a str),
    Clause { verb: char, precision: usize },
}

#[derive(Debug, thiserror::Error)]
pub(in crate::cel) enum TemplateError {
    #[error("unexpected end of string")]
    Unfinished,
    #[error(
        "could not parse formatting clause: error while parsing precision: could not find end of precision specifier"
    )]
    UnfinishedPrecision,
    #[error(
        "could not parse formatting clause: error while parsing precision: error while converting precision to \
         integer: strconv.Atoi: parsing \"\": invalid syntax"
    )]
    EmptyPrecision,
    #[error("could not parse formatting clause: unrecognized formatting clause \"{0}\"")]
    UnknownVerb(char),
    #[error("index {0} out of range")]
    TooFewValues(usize),
    #[error("error during formatting: {rule}, was given {given}")]
    WrongType { rule: &'static str, given: String },
}

impl TemplateError {
    pub(in crate::cel) fn wrong_type(verb: char, given: &str) -> Self {
        let rule = match verb {
            'd' => "decimal clause can only be used on integers",
            'f' => "fixed-point clause can only be used on doubles",
            'e' => "scientific clause can only be used on doubles",
            'b' => "only integers and bools can be formatted as binary",
            'o' => "octal clause can only be used on integers",
            'x' | 'X' => "only integers, byte buffers, and strings can be formatted as hex",
            _ => {
                "string clause can only be used on strings, bools, bytes, ints, doubles, maps, lists, types, \
                 durations, and timestamps"
            }
        };
        Self::WrongType {
            rule,
            given: given.to_owned(),
        }
    }
}

/// Whether a verb can show values of the type with this name.
pub(in crate::cel) fn accepts(verb: char, of_type: &str) -> bool {
    match (verb, of_type) {
        ('f' | 'e', _) => matches!(of_type, "double" | "string"),
        (_, "int" | "uint") | ('b', "bool") | ('x' | 'X', "string" | "bytes") => true,
        ('s', "string" | "bytes" | "bool" | "double" | "list" | "map" | "type" | "null_type") => {
            true
        }
        _ => verb == 's' && of_type.starts_with("google.protobuf."),
    }
}

/// Splits a template into text and clauses such as `%.2f`. It stops after the first error.
pub(in crate::cel) fn pieces(
    mut rest: &str,
) -> impl Iterator<Item = Result<Piece<'_>, TemplateError>> {
    std::iter::from_fn(move || {
        let start = std::mem::take(&mut rest);
        let Some(clause) = start.strip_prefix('%') else {
            let (text, after) = start.split_at(start.find('%').unwrap_or(start.len()));
            rest = after;
            return (!text.is_empty()).then_some(Ok(Piece::Text(text)));
        };
        let digits = clause
            .strip_prefix('.')
            .map(|after| after.bytes().take_while(u8::is_ascii_digit).count());
        let (precision, after) = clause.split_at(digits.map_or(0, |digits| digits + 1));
        let precision = precision
            .trim_start_matches('.')
            .parse()
            .unwrap_or(DEFAULT_PRECISION)
            .min(MAX_PRECISION);
        let piece = match after.chars().next() {
            Some('%') if digits.is_none() => Piece::Text("%"),
            Some(_) if digits == Some(0) => return Some(Err(TemplateError::EmptyPrecision)),
            Some(verb) if "sdfebxXo".contains(verb) => Piece::Clause { verb, precision },
            Some(verb) => return Some(Err(TemplateError::UnknownVerb(verb))),
            None if digits.is_some() => return Some(Err(TemplateError::UnfinishedPrecision)),
            None => return Some(Err(TemplateError::Unfinished)),
        };
        rest = &after[1..];
        Some(Ok(piece))
    })
}

pub(super) fn fill(template: &str, values: &[Val]) -> Result<String, TemplateError> {
    let mut filled = String::new();
    let mut used = 0;
    for piece in pieces(template) {
        match piece? {
            Piece::Text(text) => filled += text,
            Piece::Clause { verb, precision } => {
                let value = values.get(used).ok_or(TemplateError::TooFewValues(used))?;
                filled += &show(verb, precision, value)
                    .ok_or_else(|| TemplateError::wrong_type(verb, value.type_name()))?;
                used += 1;
            }
        }
    }
    Ok(filled)
}

fn show(verb: char, precision: usize, value: &Val) -> Option<String> {
    let in_base = |is_negative: bool, magnitude: u64| {
        let digits = match verb {
            'b' => format!("{magnitude:b}"),
            'o' => format!("{magnitude:o}"),
            'x' => format!("{magnitude:x}"),
            'X' => format!("{magnitude:X}"),
            _ => magnitude.to_string(),
        };
        if is_negative {
            format!("-{digits}")
        } else {
            digits
        }
    };
    Some(match (verb, value) {
        _ if !accepts(verb, value.type_name()) => return None,
        ('s', Val::List(..) | Val::Map(_) | Val::Object(..)) => nested(value),
        ('s', _) => value.text(),
        ('f', Val::Double(number)) => with_commas(&format!("{number:.precision$}")),
        ('e', Val::Double(number)) => scientific(*number),
        (_, Val::Int(number)) => in_base(*number < 0, number.unsigned_abs()),
        (_, Val::Uint(number)) => in_base(false, *number),
        (_, Val::Bool(flag)) => u8::from(*flag).to_string(),
        ('x' | 'X', Val::String(text)) => hex(verb, text.as_bytes()),
        ('x' | 'X', Val::Bytes(bytes)) => hex(verb, bytes),
        _ => return None,
    })
}

fn hex(verb: char, bytes: &[u8]) -> String {
    let mut digits = String::new();
    for byte in bytes {
        _ = write!(digits, "{byte:02x}");
    }
    if verb == 'X' {
        digits.to_ascii_uppercase()
    } else {
        digits
    }
}

/// Groups the digits as cel-go's default locale does: `1,234.500000`.
fn with_commas(number: &str) -> String {
    let mut grouped = number.to_owned();
    let first_digit = usize::from(number.starts_with('-'));
    let point = number.find('.').unwrap_or(number.len());
    for at in (first_digit + 1..point)
        .rev()
        .filter(|at| (point - at).is_multiple_of(3))
    {
        grouped.insert(at, ',');
    }
    grouped
}

/// Writes a number such as `1.500000×10⁰³`, whatever precision the clause asks for.
fn scientific(number: f64) -> String {
    let text = format!("{number:.DEFAULT_PRECISION$e}");
    let Some((digits, exponent)) = text.split_once('e') else {
        return text;
    };
    let sign = if exponent.starts_with('-') { "⁻" } else { "" };
    let padded = format!("{:0>2}", exponent.trim_start_matches('-'));
    let raised = padded
        .bytes()
        .filter_map(|digit| "⁰¹²³⁴⁵⁶⁷⁸⁹".chars().nth(usize::from(digit - b'0')));
    format!("{digits}×10{sign}{}", raised.collect::<String>())
}

/// A value inside a list or a map, which is shown much as it would be written.
fn nested(value: &Val) -> String {
    match value {
        Val::String(text) => quote(text),
        Val::Bytes(_) => format!("b{}", quote(&value.text())),
        Val::Double(number) => format!("{number:.DEFAULT_PRECISION$}"),
        Val::Timestamp(_) => format!("timestamp(\"{}\")", value.text()),
        Val::Duration(_) => format!("duration(\"{}\")", value.text()),
        Val::List(items, _) => format!(
            "[{}]",
            items.iter().map(nested).collect::<Vec<_>>().join(", ")
        ),
        _ => value.entries().map_or_else(
            || value.text(),
            |entries| {
                let mut shown: Vec<_> = entries
                    .iter()
                    .map(|(key, value)| format!("{}:{}", nested(key), nested(value)))
                    .collect();
                shown.sort();
                format!("{{{}}}", shown.join(", "))
            },
        ),
    }
}
