//! Addresses as Go's `net` and `net/netip` read them.
//!
//! Rust accepts the same IP addresses as `netip`, zones apart, but does not say what is wrong with
//! the others. So Rust parses, and a refused address is gone over again to find Go's complaint.
//!
//! Upstream: `net/netip/netip.go`.

use std::fmt::{self, Display};
use std::net::{IpAddr, Ipv4Addr};

pub(crate) struct Address {
    pub(crate) ip: IpAddr,
    pub(crate) has_zone: bool,
}

#[derive(Debug, thiserror::Error)]
pub(crate) struct AddressError {
    text: String,
    problem: &'static str,
    /// The text from where the problem is, or nothing.
    at: String,
}

impl Display for AddressError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ParseAddr({:?}): {}", self.text, self.problem)?;
        if self.at.is_empty() {
            Ok(())
        } else {
            write!(f, " (at {:?})", self.at)
        }
    }
}

/// What is wrong, and the text from there on if Go quotes it.
type Complaint<'a> = (&'static str, &'a str);

pub(crate) fn parse_address(text: &str) -> Result<Address, AddressError> {
    let (bare, zone) = text
        .split_once('%')
        .map_or((text, None), |(bare, zone)| (bare, Some(zone)));
    let (problem, at) = match (
        text.chars().find(|each| ".:%".contains(*each)),
        bare.parse::<IpAddr>(),
    ) {
        (Some('.'), Ok(ip)) if zone.is_none() => {
            return Ok(Address {
                ip,
                has_zone: false,
            });
        }
        (Some('.'), _) => complain_of_v4(text),
        (Some(':'), _) if zone == Some("") => ("zone must be a non-empty string", ""),
        (Some(':'), Ok(ip)) => {
            return Ok(Address {
                ip,
                has_zone: zone.is_some(),
            });
        }
        (Some(':'), Err(_)) => complain_of_v6(bare),
        (Some(_), _) => ("missing IPv6 address", ""),
        (None, _) => ("unable to parse IP", ""),
    };
    Err(AddressError {
        text: text.to_owned(),
        problem,
        at: at.to_owned(),
    })
}

fn complain_of_v4(text: &str) -> Complaint<'_> {
    let mut rest = text;
    let mut dots = 0;
    loop {
        let (digits, after) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
        if digits.len() > 1 && digits.starts_with('0') {
            return ("IPv4 field has octet with leading zero", "");
        } else if !digits.is_empty() && digits.parse::<u8>().is_err() {
            return ("IPv4 field has value >255", "");
        } else if after.is_empty() {
            return ("IPv4 address too short", "");
        }
        let Some(next) = after.strip_prefix('.') else {
            return ("unexpected character", after);
        };
        if digits.is_empty() || next.is_empty() {
            return ("IPv4 field must have at least one digit", after);
        } else if dots == 3 {
            return ("IPv4 address too long", "");
        }
        dots += 1;
        rest = next;
    }
}

fn complain_of_v6(text: &str) -> Complaint<'_> {
    let mut has_gap = text.starts_with("::");
    let mut rest = text.strip_prefix("::").unwrap_or(text);
    let mut groups = 0;
    while groups < 8 {
        let (digits, after) = rest.split_at(rest.bytes().take_while(u8::is_ascii_hexdigit).count());
        if digits.len() > 4 {
            return ("each group must have 4 or less digits", rest);
        } else if digits.is_empty() {
            return (
                "each colon-separated field must have at least one digit",
                rest,
            );
        } else if after.starts_with('.') {
            return match groups {
                _ if !has_gap && groups != 6 => (
                    "embedded IPv4 address must replace the final 2 fields of the address",
                    rest,
                ),
                7 => (
                    "too many hex fields to fit an embedded IPv4 at the end of the address",
                    rest,
                ),
                _ if rest.parse::<Ipv4Addr>().is_err() => complain_of_v4(rest),
                _ => ("the :: must expand to at least one field of zeros", ""),
            };
        }
        groups += 1;
        rest = match after.strip_prefix(':') {
            None if after.is_empty() => "",
            None => return ("unexpected character, want colon", after),
            Some("") => return ("colon must be followed by more characters", after),
            Some(next) if !next.starts_with(':') => next,
            Some(next) if has_gap => return ("multiple :: in address", next),
            Some(next) => {
                has_gap = true;
                &next[1..]
            }
        };
        if rest.is_empty() {
            break;
        }
    }
    if !rest.is_empty() {
        ("trailing garbage after address", rest)
    } else if groups < 8 {
        ("address string too short", "")
    } else {
        ("the :: must expand to at least one field of zeros", "")
    }
}

#[derive(Debug, thiserror::Error)]
#[error("netip.ParsePrefix({text:?}): {problem}")]
pub(crate) struct PrefixError {
    text: String,
    problem: PrefixProblem,
}

#[derive(Debug, thiserror::Error)]
enum PrefixProblem {
    #[error("no '/'")]
    NoSlash,
    #[error(transparent)]
    Address(AddressError),
    #[error("IPv6 zones cannot be present in a prefix")]
    Zone,
    #[error("bad bits after slash: {0:?}")]
    Length(String),
    #[error("prefix length out of range")]
    TooLong,
}

pub(crate) fn parse_prefix(text: &str) -> Result<Cidr, PrefixError> {
    let error = |problem| PrefixError {
        text: text.to_owned(),
        problem,
    };
    let (address, bits) = text
        .rsplit_once('/')
        .ok_or_else(|| error(PrefixProblem::NoSlash))?;
    let address = parse_address(address).map_err(|cause| error(PrefixProblem::Address(cause)))?;
    if address.has_zone {
        return Err(error(PrefixProblem::Zone));
    }
    let length = bits
        .parse::<u64>()
        .ok()
        .filter(|length| length.to_string() == bits);
    let length = length.ok_or_else(|| error(PrefixProblem::Length(bits.to_owned())))?;
    if length > if address.ip.is_ipv4() { 32 } else { 128 } {
        return Err(error(PrefixProblem::TooLong));
    }
    Ok(Cidr {
        address: address.ip,
        prefix: length as u32,
    })
}

/// A hardware address of 6, 8 or 20 bytes: in pairs of digits between colons or hyphens, or in
/// fours between dots.
pub(crate) fn is_mac(text: &str) -> bool {
    [(':', 2), ('-', 2), ('.', 4)]
        .into_iter()
        .any(|(separator, width)| {
            let is_group = |group: &str| {
                group.len() == width && group.bytes().all(|byte| byte.is_ascii_hexdigit())
            };
            text.split(separator).all(is_group)
                && [12, 16, 40].contains(&(text.split(separator).count() * width))
        })
}

/// A range of addresses, such as `10.0.0.0/16`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Cidr {
    pub(crate) address: IpAddr,
    pub(crate) prefix: u32,
}

impl Cidr {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (address, prefix) = text.split_once('/')?;
        let cidr = Self {
            address: address.parse().ok()?,
            prefix: prefix.parse().ok()?,
        };
        (cidr.prefix <= if cidr.address.is_ipv4() { 32 } else { 128 }).then_some(cidr)
    }

    /// The first address of the range.
    pub(crate) fn network(self) -> IpAddr {
        match self.address {
            IpAddr::V4(ip) => (ip.to_bits() & !u32::MAX.checked_shr(self.prefix).unwrap_or(0))
                .to_be_bytes()
                .into(),
            IpAddr::V6(ip) => (ip.to_bits() & !u128::MAX.checked_shr(self.prefix).unwrap_or(0))
                .to_be_bytes()
                .into(),
        }
    }

    pub(crate) fn contains(self, address: IpAddr) -> bool {
        Self { address, ..self }.network() == self.network()
    }
}
