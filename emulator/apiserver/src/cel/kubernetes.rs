//! Kubernetes' own CEL functions: quantities, URLs, addresses, semantic versions and named formats.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::rc::Rc;

use kubestage_sim::QuantityFormat;

use super::eval::Outcome;
use super::{Error, Val};
use crate::crd::formats;
use crate::names;

pub(super) const URL: &str = "kubernetes.URL";
pub(super) const SEMVER: &str = "kubernetes.Semver";
pub(super) const FORMAT: &str = "kubernetes.NamedFormat";

pub(super) fn call<'a>(name: &str, arguments: &[Val<'a>]) -> Option<Outcome<'a>> {
    [quantity, address, url, semver, format].iter().find_map(|family| family(name, arguments))
}

fn comparison<'a>(name: &str, order: Ordering) -> Option<Val<'a>> {
    match name {
        "isGreaterThan" => Some(Val::Bool(order.is_gt())),
        "isLessThan" => Some(Val::Bool(order.is_lt())),
        "compareTo" => Some(Val::Int(order as i64)),
        _ => None,
    }
}

fn quantity<'a>(name: &str, arguments: &[Val<'a>]) -> Option<Outcome<'a>> {
    use Val::*;
    let whole = |number: &i64| kubestage_sim::Quantity::new(*number, QuantityFormat::DecimalSi);
    let is_integer = |amount: &kubestage_sim::Quantity| whole(&amount.value()) == *amount;
    Some(Ok(match (name, arguments) {
        ("quantity", [String(text)]) => return Some(text.parse().map(Quantity).map_err(Error::new)),
        ("isQuantity", [String(text)]) => Bool(text.parse::<kubestage_sim::Quantity>().is_ok()),
        ("sign", [Quantity(amount)]) => Int(amount.cmp(&whole(&0)) as i64),
        ("isInteger", [Quantity(amount)]) => Bool(is_integer(amount)),
        ("asInteger", [Quantity(amount)]) if is_integer(amount) => Int(amount.value()),
        ("asInteger", [Quantity(_)]) => return Some(Err(Error::new("cannot convert value to integer"))),
        ("asApproximateFloat", [Quantity(amount)]) => Double(amount.as_f64()),
        ("add", [Quantity(a), Quantity(b)]) => Quantity(*a + *b),
        ("add", [Quantity(a), Int(b)]) => Quantity(*a + whole(b)),
        ("sub", [Quantity(a), Quantity(b)]) => Quantity(*a - *b),
        ("sub", [Quantity(a), Int(b)]) => Quantity(*a - whole(b)),
        (_, [Quantity(a), Quantity(b)]) => comparison(name, a.cmp(b))?,
        _ => return None,
    }))
}

fn address<'a>(name: &str, arguments: &[Val<'a>]) -> Option<Outcome<'a>> {
    use Val::*;
    let ip = |text: &str| {
        text.parse::<IpAddr>()
            .map_err(|_| Error::new(format_args!("IP Address {text:?} parse error during conversion from string")))
    };
    let cidr = |text: &str| {
        names::Cidr::parse(text).ok_or_else(|| Error::new("network address parse error during conversion from string"))
    };
    let covers =
        |outer: &names::Cidr, inner: names::Cidr| Bool(outer.prefix <= inner.prefix && outer.contains(inner.address));
    let is_link_local = |ip: &IpAddr| match ip {
        IpAddr::V4(ip) => ip.is_link_local(),
        IpAddr::V6(ip) => ip.is_unicast_link_local(),
    };
    Some(match (name, arguments) {
        ("ip", [String(text)]) => ip(text).map(Ip),
        ("isIP", [String(text)]) => Ok(Bool(ip(text).is_ok())),
        ("ip.isCanonical", [String(text)]) => ip(text).map(|ip| Bool(ip.to_string() == **text)),
        ("family", [Ip(ip)]) => Ok(Int(if ip.is_ipv4() { 4 } else { 6 })),
        ("isUnspecified", [Ip(ip)]) => Ok(Bool(ip.is_unspecified())),
        ("isLoopback", [Ip(ip)]) => Ok(Bool(ip.is_loopback())),
        ("isLinkLocalUnicast", [Ip(ip)]) => Ok(Bool(is_link_local(ip))),
        ("isLinkLocalMulticast", [Ip(IpAddr::V4(ip))]) => Ok(Bool(ip.octets()[..3] == [224, 0, 0])),
        ("isLinkLocalMulticast", [Ip(IpAddr::V6(ip))]) => Ok(Bool(ip.segments()[0] & 0xff0f == 0xff02)),
        ("isGlobalUnicast", [Ip(ip)]) => {
            let is_broadcast = *ip == IpAddr::from([255; 4]);
            Ok(Bool(
                !(ip.is_unspecified() || ip.is_loopback() || ip.is_multicast() || is_link_local(ip) || is_broadcast),
            ))
        }
        ("cidr", [String(text)]) => cidr(text).map(Cidr),
        ("isCIDR", [String(text)]) => Ok(Bool(cidr(text).is_ok())),
        ("containsIP", [Cidr(range), Ip(ip)]) => Ok(Bool(range.contains(*ip))),
        ("containsIP", [Cidr(range), String(text)]) => ip(text).map(|ip| Bool(range.contains(ip))),
        ("containsCIDR", [Cidr(outer), Cidr(inner)]) => Ok(covers(outer, *inner)),
        ("containsCIDR", [Cidr(outer), String(text)]) => cidr(text).map(|inner| covers(outer, inner)),
        ("ip", [Cidr(range)]) => Ok(Ip(range.address)),
        ("masked", [Cidr(range)]) => Ok(Cidr(names::Cidr { address: range.network(), ..*range })),
        ("prefixLength", [Cidr(range)]) => Ok(Int(range.prefix.into())),
        _ => return None,
    })
}

/// The scheme, host, path and query of an absolute URL or path.
fn split_url(text: &str) -> Option<[&str; 4]> {
    let is_scheme = |scheme: &str| {
        scheme.starts_with(|c: char| c.is_ascii_alphabetic())
            && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
    };
    let text = text.split('#').next()?;
    let (scheme, rest) = if text.starts_with('/') {
        ("", text)
    } else {
        text.split_once(':').filter(|(scheme, _)| is_scheme(scheme))?
    };
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (authority, path) = match rest.strip_prefix("//").filter(|_| !scheme.is_empty()) {
        Some(rest) => rest.split_at(rest.find('/').unwrap_or(rest.len())),
        None => ("", rest),
    };
    let host = authority.rsplit('@').next()?;
    (!host.contains(' ') && split_port(host).1.bytes().all(|byte| byte.is_ascii_digit()))
        .then_some([scheme, host, path, query])
}

fn split_port(host: &str) -> (&str, &str) {
    host.rsplit_once(':').filter(|_| !host.ends_with(']')).unwrap_or((host, ""))
}

pub(crate) fn is_url(text: &str) -> bool {
    split_url(text).is_some()
}

fn url<'a>(name: &str, arguments: &[Val<'a>]) -> Option<Outcome<'a>> {
    let [scheme, host, path, query] = match (name, arguments) {
        ("isURL", [Val::String(text)]) => return Some(Ok(Val::Bool(is_url(text)))),
        ("url", [Val::String(text)]) if is_url(text) => return Some(Ok(Val::Opaque(URL, text.clone()))),
        ("url", [Val::String(text)]) => {
            return Some(Err(Error::new(format_args!(
                "URL parse error during conversion from string: parse {text:?}: invalid URI for request"
            ))));
        }
        (_, [Val::Opaque(URL, text)]) => split_url(text)?,
        _ => return None,
    };
    Some(Ok(match name {
        "getScheme" => Val::string(scheme),
        "getHost" => Val::string(host),
        "getHostname" => Val::string(split_port(host).0.trim_matches(['[', ']'])),
        "getPort" => Val::string(split_port(host).1),
        "getEscapedPath" => Val::string(path.replace(' ', "%20")),
        "getQuery" => {
            let mut values: BTreeMap<_, Vec<_>> = BTreeMap::new();
            form_urlencoded::parse(query.as_bytes())
                .for_each(|(key, value)| values.entry(key).or_default().push(Val::string(value)));
            Val::Map(Rc::new(values.into_iter().map(|(key, values)| (Val::string(key), Val::list(values))).collect()))
        }
        _ => return None,
    }))
}

/// A version in the order of precedence: its numbers, whether it is a release, and its pre-release parts.
type Precedence<'a> = (Vec<i64>, bool, Vec<Result<u64, &'a str>>);

fn parse_semver(text: &str) -> Option<Precedence<'_>> {
    let text = text.split('+').next()?;
    let (core, pre) = text.split_once('-').map_or((text, None), |(core, pre)| (core, Some(pre)));
    let numbers: Vec<i64> = core
        .split('.')
        .map(|part| part.parse().ok().filter(|number: &i64| number.to_string() == part))
        .collect::<Option<_>>()?;
    let parts: Vec<_> = pre.into_iter().flat_map(|pre| pre.split('.')).map(|part| part.parse().or(Err(part))).collect();
    (numbers.len() == 3 && !parts.contains(&Err(""))).then_some((numbers, pre.is_none(), parts))
}

fn semver<'a>(name: &str, arguments: &[Val<'a>]) -> Option<Outcome<'a>> {
    use Val::*;
    Some(Ok(match (name, arguments) {
        ("semver" | "isSemver", [String(text), rest @ ..]) => {
            let mut text = text.to_string();
            if matches!(rest, [Bool(true)]) {
                let (core, suffix) = text.split_at(text.find(['-', '+']).unwrap_or(text.len()));
                let parts = core.trim_start_matches('v').split('.').chain(["0"; 2]).take(3);
                let parts: Vec<_> = parts
                    .map(|part| part.parse::<u64>().map_or(part.to_owned(), |number| number.to_string()))
                    .collect();
                text = parts.join(".") + suffix;
            }
            match (name, parse_semver(&text).is_some()) {
                ("isSemver", valid) => Bool(valid),
                (_, true) => Opaque(SEMVER, text.into()),
                (_, false) => return Some(Err(Error::new("No Major.Minor.Patch elements found"))),
            }
        }
        (_, [Opaque(SEMVER, text)]) => {
            Int(parse_semver(text)?.0[["major", "minor", "patch"].iter().position(|part| *part == name)?])
        }
        (_, [Opaque(SEMVER, a), Opaque(SEMVER, b)]) => comparison(name, parse_semver(a).cmp(&parse_semver(b)))?,
        _ => return None,
    }))
}

/// The complaints of a named format about `text`, or `None` if there is no such format.
pub(super) fn check_format(name: &str, text: &str) -> Option<Vec<String>> {
    let schema_format =
        |format| if formats::accepts(format, text) { Vec::new() } else { vec![format!("invalid {name}")] };
    let (name, text) = match name.strip_suffix("Prefix").filter(|name| name.starts_with("dns")) {
        Some(name) => (name, text.strip_suffix('-').map_or(text.to_owned(), |stem| format!("{stem}a"))),
        None => (name, text.to_owned()),
    };
    Some(match name {
        "dns1123Label" => names::dns_label(&text),
        "dns1123Subdomain" => names::dns_subdomain(&text),
        "dns1035Label" => names::dns_1035_label(&text),
        "qualifiedName" => names::qualified_name(&text),
        "labelValue" => names::label_value(&text),
        "uri" | "uuid" | "byte" | "date" | "datetime" => schema_format(name),
        _ => return None,
    })
}

fn format<'a>(name: &str, arguments: &[Val<'a>]) -> Option<Outcome<'a>> {
    let named = |name: &str| check_format(name, "").map(|_| Val::Opaque(FORMAT, name.to_owned().into()));
    Some(Ok(match (name, arguments) {
        ("format.named", [Val::String(name)]) => Val::optional(named(name)),
        ("validate", [Val::Opaque(FORMAT, name), Val::String(text)]) => {
            let problems = Some(check_format(name, text)?).filter(|problems| !problems.is_empty());
            Val::optional(problems.map(|problems| Val::list(problems.into_iter().map(Val::string))))
        }
        (_, []) => named(name.strip_prefix("format.")?)?,
        _ => return None,
    }))
}
