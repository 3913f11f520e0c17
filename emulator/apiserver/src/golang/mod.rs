//! What Go's standard library accepts, and how it words a refusal.
//!
//! Kubernetes hands patterns, URLs, addresses and durations straight to Go, and passes Go's errors
//! on to the client. Rust's own parsers draw the lines a little differently, so these modules draw
//! them where Go does.
//!
//! This module prints values as `fmt` does. Each of the others is named after the Go package that
//! it imitates.
//!
//! Upstream: `strconv/quote.go`.

pub(crate) mod net;
pub(crate) mod regexp;
pub(crate) mod time;
pub(crate) mod url;

use serde_json::Value;

/// A float as Go's `%v` prints it: the shortest digits, with an exponent from a million on.
pub(crate) fn float_text(number: f64) -> String {
    if number.is_infinite() {
        return if number > 0.0 { "+Inf" } else { "-Inf" }.to_owned();
    }
    let scientific = format!("{number:e}");
    let parts = scientific
        .split_once('e')
        .and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?)));
    match parts {
        Some((digits, exponent)) if !(-4..6).contains(&exponent) => {
            format!("{digits}e{exponent:+03}")
        }
        _ => number.to_string(),
    }
}

/// A value as a validation error shows it: a string as `%q` does, a number as `%v` does, and
/// anything else as JSON.
pub(crate) fn show(value: &Value) -> String {
    match value {
        Value::String(text) => quote(text),
        Value::Number(number) if number.is_f64() => float_text(number.as_f64().unwrap_or_default()),
        other => escape_json(&other.to_string()),
    }
}

/// Go's JSON is safe to embed in HTML.
pub(crate) fn escape_json(json: &str) -> String {
    json.replace('<', r"\u003c")
        .replace('>', r"\u003e")
        .replace('&', r"\u0026")
}

/// The characters that have escapes of one letter, and those letters.
pub(crate) fn short_escapes() -> impl Iterator<Item = (char, char)> {
    "\x07\x08\x0c\n\r\t\x0b\\".chars().zip("abfnrtv\\".chars())
}

/// A string as Go would write it, with escapes for what cannot be seen.
fn quote(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        let code = u32::from(character);
        let is_invisible =
            matches!(code, 0xad | 0x200b..=0x200f | 0x202a..=0x202e | 0x2060..=0x206f | 0xfeff);
        match short_escapes()
            .chain([('"', '"')])
            .find(|(each, _)| *each == character)
        {
            Some((_, letter)) => quoted.extend(['\\', letter]),
            None if character.is_ascii_control() => quoted += &format!("\\x{code:02x}"),
            None if is_invisible
                || character.is_control()
                || (character.is_whitespace() && character != ' ') =>
            {
                quoted += &format!("\\u{code:04x}");
            }
            None => quoted.push(character),
        }
    }
    quoted + "\""
}
