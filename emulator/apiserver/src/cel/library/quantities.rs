//! Resource quantities, as in `apiserver/pkg/cel/library/quantity.go`.

use kubestage_sim::{Quantity, QuantityFormat};

use super::comparison;
use crate::cel::eval::Outcome;
use crate::cel::{Error, Val};

pub(in crate::cel) const QUANTITY: &str = "kubernetes.Quantity";

fn whole(number: i64) -> Quantity {
    Quantity::new(number, QuantityFormat::DecimalSi)
}

pub(super) fn call<'a>(name: &str, arguments: &[Val<'a>]) -> Option<Outcome<'a>> {
    let is_integer = |amount: &Quantity| whole(amount.value()) == *amount;
    Some(Ok(match (name, arguments) {
        ("quantity", [Val::String(text)]) => return Some(text.parse().map(Val::Quantity).map_err(Error::new)),
        ("isQuantity", [Val::String(text)]) => Val::Bool(text.parse::<Quantity>().is_ok()),
        ("sign", [Val::Quantity(amount)]) => Val::Int(amount.cmp(&whole(0)) as i64),
        ("isInteger", [Val::Quantity(amount)]) => Val::Bool(is_integer(amount)),
        ("asInteger", [Val::Quantity(amount)]) if is_integer(amount) => Val::Int(amount.value()),
        ("asInteger", [Val::Quantity(_)]) => return Some(Err(Error::new("cannot convert value to integer"))),
        ("asApproximateFloat", [Val::Quantity(amount)]) => Val::Double(amount.as_f64()),
        ("add", [Val::Quantity(a), Val::Quantity(b)]) => Val::Quantity(*a + *b),
        ("add", [Val::Quantity(a), Val::Int(b)]) => Val::Quantity(*a + whole(*b)),
        ("sub", [Val::Quantity(a), Val::Quantity(b)]) => Val::Quantity(*a - *b),
        ("sub", [Val::Quantity(a), Val::Int(b)]) => Val::Quantity(*a - whole(*b)),
        (_, [Val::Quantity(a), Val::Quantity(b)]) => comparison(name, a.cmp(b))?,
        _ => return None,
    }))
}
