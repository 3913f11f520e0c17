//! The functions of resource quantities, such as `quantity('500m').isLessThan(...)`.
//!
//! Upstream's `isInteger` and `asInteger` depend on how a quantity is stored, and so on how it was
//! written. An [`Amount`] carries that fact beside the value.
//!
//! Upstream: `k8s.io/apiserver/pkg/cel/library/quantity.go`.

use kubestage_sim::{Quantity, QuantityFormat};

use super::comparison;
use crate::cel::eval::Outcome;
use crate::cel::{Error, Val};

pub(in crate::cel) const QUANTITY: &str = "kubernetes.Quantity";

#[derive(Clone, Copy)]
pub(crate) struct Amount {
    pub(in crate::cel) quantity: Quantity,
    /// Kubernetes takes a quantity for an integer only if it stores it as one, which depends on how
    /// the quantity was written.
    is_kept_whole: bool,
}

impl Amount {
    fn whole(number: i64) -> Self {
        Self {
            quantity: Quantity::new(number, QuantityFormat::DecimalSi),
            is_kept_whole: true,
        }
    }

    /// Makes the quantity count as an integer whenever its value is one, however it was written.
    pub(in crate::cel) fn forget_spelling(&mut self) {
        self.is_kept_whole = true;
    }

    fn as_integer(self) -> Option<i64> {
        Some(self.quantity.value())
            .filter(|value| self.is_kept_whole && Self::whole(*value).quantity == self.quantity)
    }

    fn combine(self, name: &str, other: Self) -> Self {
        let quantity = if name == "add" {
            self.quantity + other.quantity
        } else {
            self.quantity - other.quantity
        };
        Self {
            quantity,
            is_kept_whole: self.is_kept_whole && other.is_kept_whole,
        }
    }
}

/// Whether Kubernetes stores the quantity as an integer. It stores `1000m` and `1.0` as fractions,
/// and `1.5Ki` and `100Ti` as decimals of arbitrary precision.
fn is_written_whole(text: &str) -> bool {
    let unsigned = text.trim_start_matches(['+', '-']);
    let suffix = unsigned.trim_start_matches(|each: char| each.is_ascii_digit() || each == '.');
    let number = &unsigned[..unsigned.len() - suffix.len()];
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits = whole.trim_start_matches('0').len().max(1) + fraction.len();
    let step = ["", "k", "M", "G", "T", "P", "E"]
        .iter()
        .position(|unit| unit.eq_ignore_ascii_case(suffix.trim_end_matches('i')));
    let exponent = match (suffix, step) {
        ("m", _) => return false,
        (_, Some(step)) if suffix.ends_with('i') => {
            return fraction.is_empty() && digits + 3 * step < 15;
        }
        (_, Some(step)) => Some(3 * step),
        _ => suffix.get(1..).and_then(|exponent| exponent.parse().ok()),
    };
    digits <= 18 && exponent.is_some_and(|exponent| exponent >= fraction.len())
}

pub(super) fn call<'a>(name: &str, arguments: &[Val<'a>]) -> Option<Outcome<'a>> {
    Some(Ok(match (name, arguments) {
        ("quantity", [Val::String(text)]) => {
            let amount = text.parse().map(|quantity| Amount {
                quantity,
                is_kept_whole: is_written_whole(text),
            });
            return Some(amount.map(Val::Quantity).map_err(Error::new));
        }
        ("isQuantity", [Val::String(text)]) => Val::Bool(text.parse::<Quantity>().is_ok()),
        ("sign", [Val::Quantity(amount)]) => {
            Val::Int(amount.quantity.cmp(&Amount::whole(0).quantity) as i64)
        }
        ("isInteger", [Val::Quantity(amount)]) => Val::Bool(amount.as_integer().is_some()),
        ("asInteger", [Val::Quantity(amount)]) => {
            return Some(
                amount
                    .as_integer()
                    .map(Val::Int)
                    .ok_or_else(|| Error::new("cannot convert value to integer")),
            );
        }
        ("asApproximateFloat", [Val::Quantity(amount)]) => Val::Double(amount.quantity.as_f64()),
        ("add" | "sub", [Val::Quantity(a), Val::Quantity(b)]) => Val::Quantity(a.combine(name, *b)),
        ("add" | "sub", [Val::Quantity(a), Val::Int(b)]) => {
            Val::Quantity(a.combine(name, Amount::whole(*b)))
        }
        (_, [Val::Quantity(a), Val::Quantity(b)]) => comparison(name, a.quantity.cmp(&b.quantity))?,
        _ => return None,
    }))
}
