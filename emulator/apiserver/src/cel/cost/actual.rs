//! What one call costs when it runs, given its arguments and its result.
//!
//! Most prices grow with the size of an argument. Kubernetes prices its own functions by name, so
//! they come first here, and cel-go prices the standard ones by overload.
//!
//! Upstream: `k8s.io/apiserver/pkg/cel/library/cost.go`,
//! `google/cel-go/interpreter/runtimecost.go`.

use super::{AUTHORIZATION, NEW_LIST, scale, scan, scan_twice, search, total};
use crate::cel::Val;
use crate::cel::syntax::Call;

/// The cost of one call. `is_resolved` says that the checker found just one overload. Without that,
/// cel-go charges 1 for any of its own functions.
pub(in crate::cel) fn price(
    call: &Call,
    is_resolved: bool,
    arguments: &[Val],
    result: Option<&Val>,
) -> u64 {
    let at = |index: usize| arguments.get(index).map_or(0, size);
    let is_text =
        |index: usize| matches!(arguments.get(index), Some(Val::String(_) | Val::Bytes(_)));
    let parsing = || {
        if is_resolved && is_text(1) {
            scan(at(1))
        } else {
            0
        }
    };
    match (call.function.as_str(), arguments) {
        ("check", _) => AUTHORIZATION,
        ("fieldSelector" | "labelSelector", _) => selector(at(1)),
        ("isSorted" | "sum" | "min" | "max" | "indexOf" | "lastIndexOf", [first, ..]) => {
            traversal(first)
        }
        (
            "url" | "lowerAscii" | "upperAscii" | "substring" | "trim" | "cidr" | "isIP" | "isCIDR",
            _,
        )
        | ("quantity" | "isQuantity" | "semver" | "isSemver", _)
        | ("ip", [Val::String(_)]) => scan(at(0)),
        ("replace" | "split" | "ip.isCanonical", _) => scan_twice(at(0)),
        ("join", _) => scan_twice(result.map_or(1, size)),
        ("find" | "findAll", _) => search(at(0), at(1)),
        ("containsIP", _) => scan_twice(at(0)) + parsing(),
        ("containsCIDR", _) => scan_twice(at(0)) + scan(at(0)) + 1 + parsing(),
        ("validate", [Val::Format(format), _]) => search(at(1), format.pattern_size),
        ("_==_", [Val::Ip(_) | Val::Cidr(_), _]) => 1,
        ("sets.contains" | "sets.intersects", _) => 1 + at(0) * at(1),
        ("sets.equivalent", _) => 1 + 2 * at(0) * at(1),
        ("distinct" | "sort", _) => 1 + at(0) * at(0).min(1000),
        ("lists.range" | "flatten" | "reverse" | "slice", _) => 1 + result.map_or(0, size),
        _ if !is_resolved => 1,
        ("startsWith" | "endsWith" | "strings.quote" | "format", _)
        | ("bytes", [Val::String(_)])
        | ("string", [Val::Bytes(_)]) => scan(at(0)),
        ("@in", [_, Val::List(..)]) => at(1),
        ("_==_" | "_!=_", _) => scan(at(0).min(at(1))),
        ("_<_" | "_<=_" | "_>_" | "_>=_", _) if is_text(0) => scan(at(0).min(at(1))),
        ("_+_", _) if is_text(0) => scan(at(0) + at(1)),
        ("matches", _) if call.has_receiver => search(at(0), at(1)),
        ("contains", _) => scan(at(0)) * scan(at(1)),
        _ => 1,
    }
}

/// The cost of parsing a selector, which may have a requirement for every two characters.
pub(super) fn selector(length: u64) -> u64 {
    total([NEW_LIST, scan(length), scale(scale(length, 0.5), 50.0)])
}

fn size(value: &Val) -> u64 {
    match value {
        Val::Optional(Some(inner)) => size(inner),
        Val::Ip(ip) if ip.is_ipv4() => 4,
        Val::Ip(_) => 16,
        Val::Cidr(range) => range.prefix.div_ceil(8).into(),
        _ => value.size().map_or(1, |size| size as u64),
    }
}

/// The cost of reading all that is in a value.
fn traversal(value: &Val) -> u64 {
    match value {
        Val::String(text) => text.len() as u64 / 10,
        Val::Bytes(bytes) => bytes.len() as u64 / 10,
        Val::List(items, _) => items.iter().map(traversal).sum(),
        _ => value.entries().map_or(1, |entries| {
            entries
                .iter()
                .map(|(key, value)| traversal(key) + traversal(value))
                .sum()
        }),
    }
}

/// Whether [`price`] needs the result to give the whole cost.
pub(in crate::cel) fn depends_on_result(function: &str) -> bool {
    matches!(
        function,
        "join" | "lists.range" | "flatten" | "reverse" | "slice"
    )
}
