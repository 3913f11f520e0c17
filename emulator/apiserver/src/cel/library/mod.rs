//! The functions and operators, as they run.
//!
//! Each module has a family of them. A family looks at the name and the arguments, of which the
//! receiver is the first, and gives `None` if the call is not one of its own. A call that no family
//! takes fails with "no such overload". `check/signatures.rs` has their types.
//!
//! Upstream: `k8s.io/apiserver/pkg/cel/environment/base.go`.

pub(crate) mod authorizer;
mod conversions;
pub(super) mod formats;
mod lists;
pub(super) mod network;
mod operators;
pub(super) mod quantities;
mod strings;
pub(super) mod template;
mod time;
pub(super) mod versions;

use std::cmp::Ordering;

use self::authorizer::Authorizer;
pub(super) use self::lists::{gather, index, pairs};
use super::eval::Outcome;
use super::syntax::Call;
use super::{Error, Val};

/// No function builds anything longer.
const MAX_LENGTH: usize = 10 << 20;

pub(super) fn no_overload() -> Error {
    Error::wrong_type("no such overload")
}

pub(super) fn call<'a>(
    call: &Call,
    arguments: &[Val<'a>],
    authorizer: Option<&dyn Authorizer>,
) -> Outcome<'a> {
    let name = call.function.as_str();
    let families = [
        operators::call,
        conversions::call,
        strings::call,
        lists::call,
        time::call,
        quantities::call,
        network::address,
        network::url,
        versions::call,
        formats::call,
    ];
    let outcome = families.iter().find_map(|family| family(name, arguments));
    let outcome = outcome.or_else(|| strings::search(call, arguments));
    let outcome = outcome.or_else(|| authorizer::call(name, arguments, authorizer?));
    outcome.unwrap_or_else(|| Err(mismatch(name, arguments)))
}

/// The error for a call that fits no overload. cel-go gives more or less detail, depending on how
/// far its dispatch got before it failed.
fn mismatch(name: &str, arguments: &[Val]) -> Error {
    use Val::*;
    let first = arguments.first();
    let is_number = matches!(first, Some(Int(_) | Uint(_) | Double(_)));
    let is_text_or_time = matches!(first, Some(String(_) | Timestamp(_) | Duration(_)));
    let got_further = match name {
        "@in" | "!_" | "-_" | "contains" | "startsWith" | "endsWith" | "matches" => true,
        "size" => is_text_or_time,
        "_%_" => is_text_or_time || matches!(first, Some(Int(_) | Uint(_))),
        "_+_" => is_text_or_time || is_number || matches!(first, Some(List(..) | Bytes(_))),
        "_-_" | "_*_" | "_/_" => is_text_or_time || is_number,
        "_<_" | "_<=_" | "_>_" | "_>=_" => {
            is_text_or_time || is_number || matches!(first, Some(Bool(_) | Bytes(_)))
        }
        _ => {
            let types: Vec<_> = arguments.iter().map(Val::type_name).collect();
            return Error::wrong_type(format_args!(
                "no such overload: {name}({})",
                types.join(", ")
            ));
        }
    };
    if got_further {
        no_overload()
    } else {
        Error::wrong_type(format_args!("no such overload: {name}"))
    }
}

/// The methods that compare quantities, and versions.
fn comparison<'a>(name: &str, order: Ordering) -> Option<Val<'a>> {
    match name {
        "isGreaterThan" => Some(Val::Bool(order.is_gt())),
        "isLessThan" => Some(Val::Bool(order.is_lt())),
        "compareTo" => Some(Val::Int(order as i64)),
        _ => None,
    }
}
