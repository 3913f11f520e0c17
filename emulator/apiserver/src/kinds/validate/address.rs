//! Checks IP addresses and CIDR ranges in fields.
//!
//! Old fields still take spellings that Go once read, such as leading zeros, and answer with a
//! warning. New ones take only the canonical spelling, which the `strict_` rules demand.
//!
//! Upstream: `k8s.io/apimachinery/pkg/util/validation/ip.go`.

use std::net::IpAddr;

use crate::field::{Field, Reason};
use crate::golang::net::Cidr;
use crate::json::Json;

const NO_IP: &str = "must be a valid IP address, (e.g. 10.9.8.7 or 2001:db8::ffff)";
const NO_CIDR: &str = "must be a valid CIDR value, (e.g. 10.9.8.0/24 or 2001:db8::/64)";
const NO_FAMILY: &str = "failed to check for dual stack with error:";
const FUTURE: &str = "will be considered invalid in a future Kubernetes release";

/// Reads an address whose numbers may have leading zeros. An IPv4 address inside an IPv6 one counts
/// as IPv4.
pub(super) fn parse_ip(text: &str) -> Option<IpAddr> {
    let ip = text
        .parse::<IpAddr>()
        .or_else(|_| without_leading_zeros(text).parse())
        .ok()?;
    Some(ip.to_canonical())
}

pub(super) fn parse_cidr(text: &str) -> Option<Cidr> {
    let cidr = Cidr::parse(&without_leading_zeros(text))?;
    let address = cidr.address.to_canonical();
    // A mapped IPv4 address takes the last 32 of the 128 bits.
    let is_mapped = address != cidr.address && cidr.prefix >= 96;
    Some(if is_mapped {
        Cidr {
            address,
            prefix: cidr.prefix - 96,
        }
    } else {
        cidr
    })
}

fn without_leading_zeros(text: &str) -> String {
    let mut result = String::new();
    for mut part in text.split_inclusive(['.', ':', '/']) {
        while part.starts_with('0') && part[1..].starts_with(|c: char| c.is_ascii_hexdigit()) {
            part = &part[1..];
        }
        result += part;
    }
    result
}

fn canonical_cidr(cidr: Cidr) -> String {
    format!("{}/{}", cidr.network(), cidr.prefix)
}

pub(super) fn ip(text: &str) -> Vec<String> {
    if parse_ip(text).is_some() {
        Vec::new()
    } else {
        vec![NO_IP.to_owned()]
    }
}

pub(super) fn cidr(text: &str) -> Vec<String> {
    if parse_cidr(text).is_some() {
        Vec::new()
    } else {
        vec![NO_CIDR.to_owned()]
    }
}

pub(super) fn strict_ip(text: &str) -> Vec<String> {
    let Some(ip) = parse_ip(text) else {
        return vec![NO_IP.to_owned()];
    };
    vec![match text.parse::<IpAddr>() {
        Err(_) => "must not have leading 0s".to_owned(),
        Ok(written) if written != ip => "must not be an IPv4-mapped IPv6 address".to_owned(),
        Ok(_) if text != ip.to_string() => format!("must be in canonical form (\"{ip}\")"),
        Ok(_) => return Vec::new(),
    }]
}

pub(super) fn strict_cidr(text: &str) -> Vec<String> {
    let Some(cidr) = parse_cidr(text) else {
        return vec![NO_CIDR.to_owned()];
    };
    vec![match parse_exactly(text) {
        None => "must not have leading 0s in IP or prefix length".to_owned(),
        Some(written) if written != cidr => "must not have an IPv4-mapped IPv6 address".to_owned(),
        Some(_) if cidr.address != cidr.network() => {
            "must not have bits set beyond the prefix length".to_owned()
        }
        Some(_) if text != canonical_cidr(cidr) => {
            format!("must be in canonical form ({:?})", canonical_cidr(cidr))
        }
        Some(_) => return Vec::new(),
    }]
}

/// Reads a range that has no leading zeros, in its address or in its prefix length.
fn parse_exactly(text: &str) -> Option<Cidr> {
    Cidr::parse(text).filter(|cidr| text.ends_with(&format!("/{}", cidr.prefix)))
}

/// An interface's address, with the length of its network's prefix.
pub(super) fn interface_address(text: &str) -> Vec<String> {
    vec![
        match parse_cidr(text).map(|cidr| format!("{}/{}", cidr.address, cidr.prefix)) {
            None => "must be a valid address in CIDR form, (e.g. 10.9.8.7/24 or 2001:db8::1/64)"
                .to_owned(),
            Some(canonical) if canonical != text => {
                format!("must be in canonical form ({canonical:?})")
            }
            Some(_) => return Vec::new(),
        },
    ]
}

/// Checks a CIDR in a field that takes the old spellings, and warns of those.
pub(super) fn check_cidr(field: &Field) {
    field.check(cidr);
    warn_of_cidr(field);
}

pub(super) fn warn_of_ip(field: &Field) {
    let text = field.str();
    let Some(ip) = parse_ip(text) else { return };
    if text.parse() != Ok(ip) {
        field.warn(format_args!(
            "non-standard IP address {text:?} {FUTURE}: use \"{ip}\""
        ));
    } else if ip.is_ipv6() && text != ip.to_string() {
        field.warn(format_args!(
            "IPv6 address {text:?} should be in RFC 5952 canonical format (\"{ip}\")"
        ));
    }
}

pub(super) fn warn_of_cidr(field: &Field) {
    let text = field.str();
    let Some(cidr) = parse_cidr(text) else { return };
    let canonical = canonical_cidr(cidr);
    let has_host_bits = cidr.address != cidr.network();
    if has_host_bits {
        let single = format!(
            "{}/{}",
            cidr.address,
            if cidr.address.is_ipv4() { 32 } else { 128 }
        );
        let choice = format!("should be {canonical:?} or {single:?}?");
        field.warn(format_args!(
            "CIDR value {text:?} is ambiguous in this context ({choice})"
        ));
    }
    if parse_exactly(text) != Some(cidr) {
        field.warn(format_args!(
            "non-standard CIDR value {text:?} {FUTURE}: use {canonical:?}"
        ));
    } else if !has_host_bits && text != canonical {
        field.warn(format_args!(
            "IPv6 CIDR value {text:?} should be in RFC 5952 canonical format ({canonical:?})"
        ));
    }
}

/// Requires an address that traffic may be sent to.
pub(super) fn routable(field: &Field) {
    let Some(ip) = parse_ip(field.str()) else {
        return field.invalid("must be a valid IP address");
    };
    let (is_link_local, is_link_local_multicast) = match ip {
        IpAddr::V4(ip) => (ip.is_link_local(), matches!(ip.octets(), [224, 0, 0, _])),
        IpAddr::V6(ip) => (
            ip.is_unicast_link_local(),
            ip.segments()[0] & 0xff0f == 0xff02,
        ),
    };
    if ip.is_unspecified() {
        field.invalid(format_args!("may not be unspecified ({})", field.str()));
    } else if ip.is_loopback() {
        field.invalid("may not be in the loopback range (127.0.0.0/8, ::1/128)");
    } else if is_link_local {
        field.invalid("may not be in the link-local range (169.254.0.0/16, fe80::/10)");
    } else if is_link_local_multicast {
        field.invalid("may not be in the link-local multicast range (224.0.0.0/24, ff02::/10)");
    }
}

pub(super) fn not_an_ip(host: &Field) {
    if parse_ip(host.str()).is_some() {
        host.invalid("must be a DNS name, not an IP address");
    }
}

/// A list of several ranges must have exactly one of each IP family.
pub(super) fn one_cidr_per_family(list: &Field) {
    let unreadable = list
        .value
        .texts("")
        .enumerate()
        .find(|(_, text)| parse_cidr(text).is_none());
    if let Some((index, text)) = unreadable
        && list.len() > 1
    {
        let cause = format!("invalid CIDR[{index}]: <nil> (invalid CIDR address: {text})");
        list.error(
            Reason::Internal,
            None,
            format_args!("invalid PodCIDRs. failed to check with dual stack with error:{cause}"),
        );
    }
    one_per_family(
        list,
        list.value
            .texts("")
            .map(|text| Some(parse_cidr(text)?.address))
            .collect(),
        "CIDR",
    );
}

/// A list of several addresses must have exactly one of each IP family. `key` is the field in which
/// an item has its address.
pub(super) fn one_ip_per_family(list: &Field, key: &str) {
    let addresses: Vec<_> = list.items().map(|item| parse_ip(item.text(key))).collect();
    if let Some(index) = addresses.iter().position(Option::is_none)
        && list.len() > 1
    {
        list.error(
            Reason::Internal,
            None,
            format_args!(
                "{NO_FAMILY}invalid IP[{index}]: {}",
                list.value[index].text(key)
            ),
        );
    }
    one_per_family(list, addresses, "IP");
}

fn one_per_family(list: &Field, addresses: Vec<Option<IpAddr>>, noun: &str) {
    match addresses[..] {
        [] | [_] => {}
        [Some(first), Some(second)] if first.is_ipv4() != second.is_ipv4() => {}
        _ => list.invalid(format_args!(
            "may specify no more than one {noun} for each IP family"
        )),
    }
}
