//! The functions of IP addresses, CIDR ranges and URLs.
//!
//! The parsers in `golang` read the text, so that the errors have Go's wording. Kubernetes then
//! refuses an address with a zone, and an IPv4 address that is mapped into IPv6.
//!
//! Upstream: `k8s.io/apiserver/pkg/cel/library/ip.go`, `cidr.go`, `urls.go`.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::rc::Rc;

use crate::cel::eval::Outcome;
use crate::cel::{Error, Val};
use crate::golang::net::{self, parse_address, parse_prefix};
use crate::golang::url::Url;

pub(in crate::cel) const IP: &str = "net.IP";
pub(in crate::cel) const CIDR: &str = "net.CIDR";
pub(in crate::cel) const URL: &str = "kubernetes.URL";

fn refuse_mapped(ip: IpAddr, text: &str) -> Result<(), Error> {
    let is_mapped = ip.to_canonical() != ip;
    if is_mapped {
        Err(Error::new(format_args!(
            "IPv4-mapped IPv6 address {text:?} is not allowed"
        )))
    } else {
        Ok(())
    }
}

fn ip(text: &str) -> Result<IpAddr, Error> {
    let failure = |cause| {
        Error::new(format_args!(
            "IP Address {text:?} parse error during conversion from string: {cause}"
        ))
    };
    let address = parse_address(text).map_err(failure)?;
    if address.has_zone {
        return Err(Error::new(format_args!(
            "IP address {text:?} with zone value is not allowed"
        )));
    }
    refuse_mapped(address.ip, text).map(|()| address.ip)
}

/// Parses a range. Kubernetes wraps a parse error twice in the same words.
fn cidr(text: &str) -> Result<net::Cidr, Error> {
    let failure = |cause: Error| {
        Error::new(format_args!(
            "network address parse error during conversion from string: {cause}"
        ))
    };
    let range = parse_prefix(text).map_err(|cause| failure(failure(Error::new(cause))))?;
    refuse_mapped(range.address, text)
        .map_err(failure)
        .map(|()| range)
}

fn is_link_local(ip: &IpAddr) -> bool {
    match ip {
        IpAddr::V4(ip) => ip.is_link_local(),
        IpAddr::V6(ip) => ip.is_unicast_link_local(),
    }
}

pub(super) fn address<'a>(name: &str, arguments: &[Val<'a>]) -> Option<Outcome<'a>> {
    use Val::*;
    let covers = |outer: &net::Cidr, inner: net::Cidr| {
        Bool(outer.prefix <= inner.prefix && outer.contains(inner.address))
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
        ("isLinkLocalMulticast", [Ip(IpAddr::V6(ip))]) => {
            Ok(Bool(ip.segments()[0] & 0xff0f == 0xff02))
        }
        ("isGlobalUnicast", [Ip(ip)]) => {
            let is_broadcast = *ip == IpAddr::from([255; 4]);
            let is_special =
                ip.is_unspecified() || ip.is_loopback() || ip.is_multicast() || is_link_local(ip);
            Ok(Bool(!is_special && !is_broadcast))
        }
        ("cidr", [String(text)]) => cidr(text).map(Cidr),
        ("isCIDR", [String(text)]) => Ok(Bool(cidr(text).is_ok())),
        ("containsIP", [Cidr(range), Ip(ip)]) => Ok(Bool(range.contains(*ip))),
        ("containsIP", [Cidr(range), String(text)]) => ip(text)
            .map(|ip| Bool(range.contains(ip)))
            .map_err(|_| super::no_overload()),
        ("containsCIDR", [Cidr(outer), Cidr(inner)]) => Ok(covers(outer, *inner)),
        ("containsCIDR", [Cidr(outer), String(text)]) => {
            cidr(text).map(|inner| covers(outer, inner))
        }
        ("ip", [Cidr(range)]) => Ok(Ip(range.address)),
        ("masked", [Cidr(range)]) => Ok(Cidr(net::Cidr {
            address: range.network(),
            ..*range
        })),
        ("prefixLength", [Cidr(range)]) => Ok(Int(range.prefix.into())),
        _ => return None,
    })
}

pub(super) fn url<'a>(name: &str, arguments: &[Val<'a>]) -> Option<Outcome<'a>> {
    Some(Ok(match (name, arguments) {
        ("isURL", [Val::String(text)]) => Val::Bool(Url::parse_request(text).is_ok()),
        ("url", [Val::String(text)]) => {
            // The URL of a request has no fragment, so parse the text again to split that off.
            let url = Url::parse_request(text).and_then(|_| Url::parse(text));
            let failure = |cause| {
                Error::new(format_args!(
                    "URL parse error during conversion from string: {cause}"
                ))
            };
            return Some(
                url.map(|url| Val::Url(Rc::new(url), text.clone()))
                    .map_err(failure),
            );
        }
        ("getScheme", [Val::Url(url, _)]) => Val::string(&url.scheme),
        ("getHost", [Val::Url(url, _)]) => Val::string(&url.host),
        ("getHostname", [Val::Url(url, _)]) => Val::string(url.split_host().0),
        ("getPort", [Val::Url(url, _)]) => Val::string(url.split_host().1),
        ("getEscapedPath", [Val::Url(url, _)]) => Val::string(url.escaped_path()),
        ("getQuery", [Val::Url(url, _)]) => {
            let mut values: BTreeMap<_, Vec<_>> = BTreeMap::new();
            for (key, value) in url.parameters() {
                values.entry(key).or_default().push(Val::string(value));
            }
            Val::Map(Rc::new(
                values
                    .into_iter()
                    .map(|(key, values)| (Val::string(key), Val::list(values)))
                    .collect(),
            ))
        }
        _ => return None,
    }))
}
