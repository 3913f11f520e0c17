//! The most that one call can cost, apart from its arguments, and how large its result can be.
//!
//! The estimator asks this for each overload that the call may mean, with the bounds that it knows
//! for the arguments. The prices are close to those in `actual` but not the same, as upstream's are
//! not.
//!
//! Upstream: `k8s.io/apiserver/pkg/cel/library/cost.go`, `google/cel-go/checker/cost.go`.

use cel::common::ast::LiteralValue;

use super::estimate::Size;
use super::{AUTHORIZATION, scale, scan, scan_twice, search, total};
use crate::cel::check::functions::{Overload, Pattern};
use crate::cel::library::{formats, network};
use crate::cel::syntax::{Call, Kind, Node};
use crate::cel::types::Type;

/// The cost of comparing two addresses of up to 16 bytes.
const ADDRESS_COMPARISON: u64 = 4;

pub(super) struct Argument<'a> {
    pub(super) node: &'a Node,
    pub(super) of_type: &'a Type,
    pub(super) size: Option<Size>,
    /// The size of its largest item, as far as the schema says.
    pub(super) item_size: u64,
}

/// The worst cost of the call, and the size of its result if the function bounds that. The
/// arguments start with the receiver, and fit the overload.
pub(super) fn price(
    call: &Call,
    overload: &Overload,
    arguments: &[Argument],
) -> (u64, Option<Size>) {
    let size = |at: usize| {
        arguments
            .get(at)
            .and_then(|argument| argument.size)
            .unwrap_or(Size::UNKNOWN)
    };
    let takes_string = |at: usize| matches!(overload.parameter(at), Some(Pattern::String));
    let takes_list = |at: usize| matches!(overload.parameter(at), Some(Pattern::List(_)));
    let takes_bytes = matches!(overload.parameter(0), Some(Pattern::Bytes));
    let is_on_text = takes_string(0) || takes_bytes;
    let Size { least, most: first } = size(0);
    let second = size(1).most;
    let cost = match call.function.as_str() {
        "_+_" if is_on_text => {
            return (
                scan(size(0).plus(size(1)).most),
                Some(size(0).plus(size(1))),
            );
        }
        "_+_" if takes_list(0) => return (1, Some(size(0).plus(size(1)))),
        "bytes" if takes_string(0) => {
            return (
                scan(first),
                Some(Size {
                    least,
                    most: first.saturating_mul(4),
                }),
            );
        }
        "string" if takes_bytes => {
            return (
                scan(first),
                Some(Size {
                    least: least / 4,
                    most: first,
                }),
            );
        }
        "strings.quote" => {
            return (
                scan(first),
                Some(Size {
                    least: total([least, 2]),
                    most: total([first, first, 2]),
                }),
            );
        }
        "url" | "lowerAscii" | "upperAscii" | "substring" | "trim" => {
            return (scan(first), Some(size(0)));
        }
        "replace" => return (scan_twice(first), Some(replaced(size(0), size(1), size(2)))),
        "split" => {
            return (
                scan_twice(first),
                Some(Size::up_to(
                    arguments.get(2).and_then(limit).unwrap_or(first),
                )),
            );
        }
        "find" | "findAll" => return (search(first, second), Some(Size::up_to(first))),
        "join" => {
            let items = if *arguments[0].of_type == Type::Dyn {
                0
            } else {
                first.saturating_mul(arguments[0].item_size)
            };
            let separators = if arguments.len() > 1 {
                second.saturating_mul(first.saturating_sub(1))
            } else {
                0
            };
            let joined = total([items, separators]);
            return (scan(joined), Some(Size::up_to(joined)));
        }
        "_==_" => opaque_equality(&arguments[0], &arguments[1]).unwrap_or(scan(first.min(second))),
        "_!=_" => scan(first.min(second)),
        "_<_" | "_<=_" | "_>_" | "_>=_" if is_on_text => scan(first.min(second)),
        "@in" if takes_list(1) => second,
        "startsWith" | "endsWith" => scan(second),
        "contains" => scan(first).saturating_mul(scan(second)),
        "matches" if call.has_receiver => search(first, second),
        "isSorted" | "sum" | "min" | "max" | "indexOf" | "lastIndexOf" => {
            match arguments[0].of_type.parts().first() {
                Some(Type::String | Type::Bytes) => {
                    first.saturating_mul(total([1, scan(arguments[0].item_size)]))
                }
                Some(_) => first,
                None => scan(first),
            }
        }
        "sets.contains" | "sets.intersects" => total([first.saturating_mul(second), 1]),
        "sets.equivalent" => total([scale(first.saturating_mul(second), 2.0), 1]),
        "format" | "cidr" | "isIP" | "isCIDR" | "quantity" | "isQuantity" | "semver"
        | "isSemver" => scan(first),
        "ip" if !call.has_receiver => scan(first),
        "ip.isCanonical" => scan_twice(first),
        "containsIP" => total([
            ADDRESS_COMPARISON,
            if takes_string(1) { scan(second) } else { 0 },
        ]),
        "containsCIDR" => total([
            ADDRESS_COMPARISON,
            3,
            if takes_string(1) { scan(second) } else { 0 },
        ]),
        // Any format is taken to be a pattern of 128 characters.
        "validate" => scale(scan(second), 32.0),
        "check" => AUTHORIZATION,
        "fieldSelector" | "labelSelector" => super::actual::selector(second),
        _ => 1,
    };
    (cost, None)
}

/// The size of a text after `replace`.
fn replaced(text: Size, old: Size, new: Size) -> Size {
    // An empty string is found between all the characters.
    let length = |text: u64, old: u64, new: u64, stays: bool| match old {
        0 => total([text, text.saturating_add(1).saturating_mul(new)]),
        _ if stays => text,
        _ => text.div_ceil(old).saturating_mul(new),
    };
    Size {
        least: length(text.least, old.most, new.least, old.most <= new.least),
        most: length(text.most, old.least, new.most, new.most <= old.least),
    }
}

/// The limit that is given to `split`, if it is a literal. A negative one becomes a huge number,
/// and so sets no limit.
fn limit(argument: &Argument) -> Option<u64> {
    if let Kind::Literal(LiteralValue::Int(limit)) = &argument.node.kind {
        Some(limit.cast_unsigned())
    } else {
        None
    }
}

/// Kubernetes prices `==` on its own types, but not `!=`.
fn opaque_equality(left: &Argument, right: &Argument) -> Option<u64> {
    match left.of_type {
        _ if left.of_type != right.of_type => None,
        Type::Opaque(network::URL) => Some(scan(right.size.map_or(1, |size| size.most))),
        Type::Opaque(formats::FORMAT) => Some(scan(64)),
        Type::Opaque(_) => Some(1),
        _ => None,
    }
}
