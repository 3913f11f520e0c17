//! The string formats that a schema can ask for, as kube-openapi's `strfmt` judges them. Any other
//! accepts everything.
//!
//! Several are looser or stricter than the standards that they are named after.
//!
//! Upstream: `k8s.io/kube-openapi/pkg/validation/strfmt/default.go`, `duration.go`, `time.go`.

use std::net::{IpAddr, Ipv6Addr};
use std::sync::LazyLock;

use jiff::SignedDuration;
use regex::Regex;

use crate::golang::url::Url;
use crate::golang::{net, time};

/// The test for a format, if it is a known one. Hyphens in a format's name do not count.
fn checker(format: &str) -> Option<fn(&str) -> bool> {
    Some(match format.replace('-', "").as_str() {
        "datetime" => is_date_time,
        "date" => is_date,
        "duration" => |text| parse_duration(text).is_some(),
        "byte" => is_base64,
        "password" => |_| true,
        "ipv4" => |text| text.contains('.') && sloppy_ip(text).is_some(),
        "ipv6" => |text| text.parse::<Ipv6Addr>().is_ok(),
        "cidr" => is_cidr,
        "mac" => net::is_mac,
        "hostname" => is_hostname,
        "uri" => |text| Url::parse_request(text).is_ok(),
        "email" => is_email,
        "uuid" => |text| uuid_digits(text).is_some(),
        "uuid3" => |text| uuid_digits(text).is_some_and(|digits| digits[12..].starts_with('3')),
        "uuid4" => |text| is_uuid_with_variant(text, '4'),
        "uuid5" => |text| is_uuid_with_variant(text, '5'),
        "bsonobjectid" => |text| is_hex(text, 24),
        "isbn" => |text| is_isbn_10(text) || is_isbn_13(text),
        "isbn10" => is_isbn_10,
        "isbn13" => is_isbn_13,
        "creditcard" => is_credit_card,
        "ssn" => |text| time::has_layout(&text.replace(' ', "-"), "000-00-0000"),
        "hexcolor" => |text| {
            [3, 6]
                .iter()
                .any(|length| is_hex(text.strip_prefix('#').unwrap_or(text), *length))
        },
        "rgbcolor" => is_rgb_color,
        _ => return None,
    })
}

pub(crate) fn is_known(format: &str) -> bool {
    !format.is_empty() && checker(format).is_some()
}

pub(crate) fn accepts(format: &str, text: &str) -> bool {
    checker(format).is_none_or(|check| check(text))
}

fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_date(text: &str) -> bool {
    time::has_layout(text, "0000-00-00") && text.parse::<jiff::civil::Date>().is_ok()
}

/// RFC 3339, more loosely: any character may start the fraction, and the offset may have any
/// digits.
fn is_date_time(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    let mut parts = text.split('t');
    let (Some(date), Some((clock, rest))) = (
        parts.next(),
        parts.next().and_then(|time| time.split_at_checked(8)),
    ) else {
        return false;
    };
    let with_offset = rest.split_at_checked(rest.len().saturating_sub(6));
    let with_offset =
        with_offset.filter(|(_, offset)| time::has_layout(&offset.replacen('-', "+", 1), "+00:00"));
    let fraction = rest
        .strip_suffix('z')
        .or(with_offset.map(|(fraction, _)| fraction));
    is_date(date)
        && time::has_layout(clock, "00:00:00")
        && clock
            .split(':')
            .zip(["23", "59", "59"])
            .all(|(part, most)| part <= most)
        && fraction.is_some_and(|fraction| {
            fraction.is_empty() || is_digits(&fraction[fraction.ceil_char_boundary(1)..])
        })
}

/// Go's durations, or else the sum of all the numbers with units that are anywhere in the text,
/// such as `3 days`.
pub(crate) fn parse_duration(text: &str) -> Option<SignedDuration> {
    const SECOND: i64 = 1_000_000_000;
    /// The short names of a unit, how its long names start, and its nanoseconds.
    const UNITS: [(&[&str], &str, i64); 8] = [
        (&["ns"], "nano", 1),
        (&["us", "µs"], "micro", 1_000),
        (&["ms"], "milli", 1_000_000),
        (&["s"], "sec", SECOND),
        (&["m"], "min", 60 * SECOND),
        (&["h", "hr"], "hour", 3_600 * SECOND),
        (&["d"], "day", 86_400 * SECOND),
        (&["w", "wk"], "week", 604_800 * SECOND),
    ];
    if let Some(duration) = time::parse_duration(text) {
        return Some(duration);
    }
    let mut total = None;
    let mut rest = text;
    while let Some(start) = rest.find(|each: char| each.is_ascii_digit()) {
        let after = rest[start..].trim_start_matches(|each: char| each.is_ascii_digit());
        let digits = &rest[start..rest.len() - after.len()];
        let after = after.trim_ascii_start();
        rest = after.trim_start_matches(|each: char| each.is_ascii_alphabetic() || each == 'µ');
        let word = after[..after.len() - rest.len()].to_ascii_lowercase();
        if let Some((.., nanos)) = UNITS
            .iter()
            .find(|(short, long, _)| short.contains(&&*word) || word.starts_with(long))
        {
            total = Some(
                digits
                    .parse::<i64>()
                    .ok()?
                    .wrapping_mul(*nanos)
                    .wrapping_add(total.unwrap_or(0)),
            );
        }
    }
    total.map(SignedDuration::from_nanos)
}

fn is_base64(text: &str) -> bool {
    let digits = text
        .strip_suffix("==")
        .or(text.strip_suffix('='))
        .unwrap_or(text);
    !text.is_empty()
        && text.len().is_multiple_of(4)
        && digits
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'+' || byte == b'/')
}

/// An address whose numbers may have leading zeros.
fn sloppy_ip(text: &str) -> Option<IpAddr> {
    let numbers = text.split_inclusive(['.', ':']).map(|number| {
        let zeros = number.len() - number.trim_start_matches('0').len();
        let is_zero = !number[zeros..].starts_with(|next: char| next.is_ascii_hexdigit());
        &number[zeros.saturating_sub(is_zero.into())..]
    });
    numbers.collect::<String>().parse().ok()
}

fn is_cidr(text: &str) -> bool {
    let Some((address, length)) = text.split_once('/').filter(|(_, length)| is_digits(length))
    else {
        return false;
    };
    let bits = sloppy_ip(address).map(|ip| if ip.is_ipv4() { 32 } else { 128 });
    bits.zip(length.parse::<u32>().ok())
        .is_some_and(|(bits, length)| length <= bits)
}

/// A name without dots may have a hyphen only in second place. One with dots must end with two or
/// more letters.
fn is_hostname(text: &str) -> bool {
    static WORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^[0-9\pS\pL-]+$").expect("the pattern is valid"));
    let is_word = |text: &str| text.len() <= 63 && !text.starts_with('-') && WORD.is_match(text);
    let Some((labels, top)) = text.rsplit_once('.') else {
        return is_word(text) && !text.chars().skip(2).any(|each| each == '-');
    };
    text.len() <= 255
        && labels
            .split('.')
            .all(|label| is_word(label) && !label.ends_with('-'))
        && is_word(top)
        && top.chars().count() >= 2
        && top.chars().all(char::is_alphabetic)
}

/// `someone@host`, perhaps in angle brackets after a name, or before a comment.
fn is_email(text: &str) -> bool {
    let is_atom = |atom: &str| {
        !atom.is_empty()
            && atom.chars().all(|each| {
                !each.is_ascii() || (each.is_ascii_graphic() && !"()<>[]:;@\\,\"".contains(each))
            })
    };
    let is_quoted = |text: &str| text.len() > 2 && text.starts_with('"') && text.ends_with('"');
    let is_name = |name: &str| is_quoted(name) || name.split_whitespace().all(is_atom);
    let text = text
        .strip_suffix(')')
        .and_then(|text| text.split_once('('))
        .map_or(text, |(before, _)| before)
        .trim();
    let bracketed = text
        .strip_suffix('>')
        .and_then(|text| text.rsplit_once('<'))
        .filter(|(name, _)| is_name(name.trim()));
    let Some((user, host)) = bracketed
        .map_or(text, |(_, address)| address)
        .rsplit_once('@')
    else {
        return false;
    };
    let literal = host
        .strip_prefix('[')
        .and_then(|host| host.strip_suffix(']'));
    (is_quoted(user) || user.split('.').all(is_atom))
        && literal.map_or_else(
            || host.split('.').all(is_atom),
            |address| address.parse::<IpAddr>().is_ok(),
        )
}

/// The 32 digits of a UUID, each of whose hyphens may be left out.
fn uuid_digits(text: &str) -> Option<String> {
    let mut rest = text;
    for (length, may_have_hyphen) in [(8, true), (4, true), (4, true), (4, true), (12, false)] {
        let (_, after) = rest
            .split_at_checked(length)
            .filter(|(group, _)| is_hex(group, length))?;
        rest = after
            .strip_prefix('-')
            .filter(|_| may_have_hyphen)
            .unwrap_or(after);
    }
    rest.is_empty()
        .then(|| text.replace('-', "").to_ascii_lowercase())
}

fn is_uuid_with_variant(text: &str, version: char) -> bool {
    uuid_digits(text).is_some_and(|digits| {
        digits[12..].starts_with(version) && digits[16..].starts_with(['8', '9', 'a', 'b'])
    })
}

/// The digits of a book's number, of which the last may be an X for 10.
fn isbn_digits(text: &str, length: usize) -> Option<Vec<u32>> {
    let characters = text
        .chars()
        .filter(|each| *each != '-' && !each.is_ascii_whitespace())
        .enumerate();
    let digits = characters.map(|(at, each)| {
        if each == 'X' && at == 9 && length == 10 {
            Some(10)
        } else {
            each.to_digit(10)
        }
    });
    digits
        .collect::<Option<Vec<_>>>()
        .filter(|digits| digits.len() == length)
}

fn is_isbn_10(text: &str) -> bool {
    isbn_digits(text, 10).is_some_and(|digits| {
        digits
            .iter()
            .zip(1..)
            .map(|(digit, weight)| digit * weight)
            .sum::<u32>()
            % 11
            == 0
    })
}

fn is_isbn_13(text: &str) -> bool {
    let weights = [1, 3].into_iter().cycle();
    isbn_digits(text, 13).is_some_and(|digits| {
        digits
            .iter()
            .zip(weights)
            .map(|(digit, weight)| digit * weight)
            .sum::<u32>()
            % 10
            == 0
    })
}

/// A number of a known issuer that passes the Luhn check. Whatever is not a digit is ignored.
fn is_credit_card(text: &str) -> bool {
    let digits: Vec<_> = text.chars().filter_map(|each| each.to_digit(10)).collect();
    let has_issuer = matches!(
        (digits.len(), &digits[..]),
        (13 | 16, [4, ..])
            | (
                16,
                [5, 1..=5, ..] | [6, 0, 1, 1, ..] | [6, 5, ..] | [3, 5, ..]
            )
            | (15, [3, 4 | 7, ..] | [2, 1, 3, 1, ..] | [1, 8, 0, 0, ..])
            | (14, [3, 0, 0..=5, ..] | [3, 6 | 8, ..])
    );
    let doubled = digits
        .iter()
        .rev()
        .zip([1, 2].into_iter().cycle())
        .map(|(digit, factor)| digit * factor);
    has_issuer && doubled.map(|number| number / 10 + number % 10).sum::<u32>() % 10 == 0
}

fn is_rgb_color(text: &str) -> bool {
    let is_level = |level: &str| {
        level
            .parse::<u8>()
            .is_ok_and(|number| number.to_string() == level)
    };
    let levels = text
        .strip_prefix("rgb(")
        .and_then(|text| text.strip_suffix(')'))
        .map(|inside| inside.split(','));
    levels.is_some_and(|levels| {
        levels.clone().count() == 3 && levels.map(str::trim_ascii).all(is_level)
    })
}
