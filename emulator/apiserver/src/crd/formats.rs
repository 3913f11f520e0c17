//! The string formats that a schema can ask for. Any other format accepts everything.

use std::net::{Ipv4Addr, Ipv6Addr};

use crate::{json, names};

fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub(crate) fn accepts(format: &str, text: &str) -> bool {
    match format {
        "date-time" | "datetime" => {
            text.get(10..11).is_some_and(|t| t.eq_ignore_ascii_case("t")) && text.parse::<jiff::Timestamp>().is_ok()
        }
        "date" => text.len() == 10 && text.parse::<jiff::civil::Date>().is_ok(),
        "duration" => crate::cel::parse_duration(text).is_some() || is_wordy_duration(text),
        "byte" => !text.is_empty() && json::decode_base64(text).is_ok(),
        "ipv4" => text.parse::<Ipv4Addr>().is_ok(),
        "ipv6" => text.parse::<Ipv6Addr>().is_ok(),
        "cidr" => names::Cidr::parse(text).is_some(),
        "mac" => {
            [6, 8, 20].contains(&text.split([':', '-']).count()) && text.split([':', '-']).all(|part| is_hex(part, 2))
        }
        "hostname" => {
            text.len() <= 255 && text.to_lowercase().split('.').all(|label| names::dns_label(label).is_empty())
        }
        "uri" => crate::cel::is_url(text),
        "email" => text
            .split_once('@')
            .is_some_and(|(user, host)| !user.is_empty() && !host.is_empty() && !host.contains(['@', ' '])),
        "uuid" => is_hex(&text.replace('-', ""), 32),
        "uuid3" | "uuid4" | "uuid5" => accepts("uuid", text) && text.replace('-', "").get(12..13) == format.get(4..),
        "bsonobjectid" => is_hex(text, 24),
        "hexcolor" => [3, 6].iter().any(|length| is_hex(text.strip_prefix('#').unwrap_or(text), *length)),
        "k8s-short-name" => names::dns_label(text).is_empty(),
        "k8s-long-name" => names::dns_subdomain(text).is_empty(),
        _ => true,
    }
}

/// Such as `3 days` or `1w`.
fn is_wordy_duration(text: &str) -> bool {
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let words = ["nano", "micro", "milli", "sec", "min", "hour", "day", "week"];
    let (has_number, unit) = (unit.len() < text.len(), unit.trim().to_lowercase());
    has_number
        && (["ns", "us", "ms", "s", "m", "h", "hr", "d", "w", "wk"].contains(&&*unit)
            || words.iter().any(|word| unit.starts_with(word)))
}
