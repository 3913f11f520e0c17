//! Brings JSON into the form that it has after a trip through a Go struct: checked for types,
//! without unknown or empty fields, with canonical quantities and times, and with defaults.
//!
//! One walk by the kind's shape does all of that in place.
//!
//! Upstream: `sigs.k8s.io/json/internal/golang/encoding/json/decode.go`,
//! `k8s.io/apimachinery/pkg/api/resource/quantity.go`.
//!
//! Differences: An empty list or map is the same as a missing one, except in the fields of
//! `KEPT_WHEN_EMPTY`. The error for a wrong type says `string` for Go's named string types.

use kubestage_sim::{Quantity, QuantityError};
use serde_json::Value;

use super::builtin::JSON_SCHEMA;
use super::{Scalar, Shape, Struct};
use crate::field_error::Path;
use crate::json::{self, Map};
use crate::schema::DecodeError;

/// Go tells an empty list or map from a missing one until it stores the object. For these fields
/// the difference decides whether the object is refused, so it is kept.
const KEPT_WHEN_EMPTY: [(&str, &str); 2] = [
    ("io.k8s.api.core.v1.PodSpec", "overhead"),
    ("io.k8s.api.autoscaling.v2.HPAScalingRules", "policies"),
];

/// Normalizes `value` and returns the paths of the unknown fields that it dropped.
pub(crate) fn with_defaults(shape: &Shape, value: &mut Value) -> Result<Vec<String>, DecodeError> {
    run(shape, value, true)
}

pub(crate) fn without_defaults(
    shape: &Shape,
    value: &mut Value,
) -> Result<Vec<String>, DecodeError> {
    run(shape, value, false)
}

fn run(shape: &Shape, value: &mut Value, defaults: bool) -> Result<Vec<String>, DecodeError> {
    let mut walk = Walk {
        defaults,
        unknown: Vec::new(),
    };
    walk.value(shape, value, &Path::ROOT, "")?;
    Ok(walk.unknown)
}

struct Walk {
    defaults: bool,
    unknown: Vec<String>,
}

impl Walk {
    /// `owner` is the struct that holds the value, for errors.
    fn value(
        &mut self,
        shape: &Shape,
        value: &mut Value,
        path: &Path,
        owner: &str,
    ) -> Result<(), DecodeError> {
        if value.is_null() {
            *value = zero(shape);
        }
        match (shape, &mut *value) {
            (Shape::Any, _) | (_, Value::Null) => Ok(()),
            (Shape::Scalar(scalar), _) => self.scalar(*scalar, value, path, owner),
            (Shape::List(list), Value::Array(items)) => {
                items.iter_mut().enumerate().try_for_each(|(index, item)| {
                    self.value(&list.items, item, &path.index(index), owner)
                })
            }
            (Shape::Object(object), Value::Object(map)) => {
                map.iter_mut()
                    .try_for_each(|(key, item)| match &object.values {
                        Some(values @ Shape::Named(..)) => {
                            self.value(values, item, &path.child(key), owner)
                        }
                        values => self.value(
                            values.as_ref().unwrap_or(&Shape::Any),
                            item,
                            &path.key(key),
                            owner,
                        ),
                    })
            }
            (Shape::Named(named, _), Value::Object(map)) => {
                let definition = named.definition();
                self.fields(definition, map, path)?;
                if let Some(set_defaults) = definition.set_defaults.filter(|_| self.defaults) {
                    set_defaults(value);
                }
                Ok(())
            }
            _ => Err(mismatch(&go_name(shape), value, path, owner)),
        }
    }

    /// Normalizes the fields of a struct and drops those that Go would not write. It then adds
    /// those that Go always writes, and the defaults.
    fn fields(
        &mut self,
        definition: &Struct,
        map: &mut Map,
        path: &Path,
    ) -> Result<(), DecodeError> {
        let mut outcome = Ok(());
        map.retain(|key, value| {
            // The error of a patch quotes the object, so the rest of it stays.
            if outcome.is_err() {
                return true;
            }
            let Some(property) = definition.property(key) else {
                self.unknown.push(path.child(key).to_string());
                return false;
            };
            if value.is_null() {
                return false;
            }
            outcome = self.value(&property.shape, value, &path.child(key), definition.name);
            let is_set =
                property.encoding.pointer && !value.is_null() || !is_empty(&property.shape, value);
            is_set || KEPT_WHEN_EMPTY.contains(&(definition.name, key))
        });
        outcome?;
        for property in &definition.properties {
            let default = property.default.as_ref().filter(|_| self.defaults);
            if (property.encoding.always || default.is_some())
                && json::member(map, &property.name).is_none()
            {
                let mut value = default.cloned().unwrap_or_default();
                if !property.encoding.pointer {
                    self.value(&property.shape, &mut value, path, definition.name)?;
                }
                map.insert(property.name.clone(), value);
            }
        }
        Ok(())
    }

    fn scalar(
        &mut self,
        scalar: Scalar,
        value: &mut Value,
        path: &Path,
        owner: &str,
    ) -> Result<(), DecodeError> {
        let fits_32_bits =
            |number: &serde_json::Number| number.as_i64().is_some_and(|n| i32::try_from(n).is_ok());
        match (scalar, &mut *value) {
            (Scalar::Json, _)
            | (Scalar::String | Scalar::IntOrString, Value::String(_))
            | (Scalar::Bool | Scalar::SchemaOrBool, Value::Bool(_))
            | (Scalar::Double, Value::Number(_))
            | (Scalar::WrappedStrings | Scalar::SchemaOrStrings, Value::Array(_)) => {}
            (Scalar::Int32 | Scalar::IntOrString, Value::Number(number))
                if fits_32_bits(number) => {}
            (Scalar::Int64, Value::Number(number)) if number.is_i64() => {}
            (Scalar::Bytes, Value::String(text)) => {
                *text = json::encode_base64(json::decode_base64(text)?)
            }
            (Scalar::Time | Scalar::MicroTime, Value::String(text)) => *value = time(text, scalar)?,
            (Scalar::Quantity | Scalar::ResourceQuantity, _) => {
                let round = scalar == Scalar::ResourceQuantity && self.defaults;
                let canonical = match &*value {
                    Value::String(text) => quantity(text.trim(), round)?,
                    other => quantity(&other.to_string(), round)?,
                };
                *value = canonical.into();
            }
            (Scalar::SchemaOrArray, Value::Array(items)) => {
                items
                    .iter_mut()
                    .try_for_each(|item| self.value(&JSON_SCHEMA, item, path, owner))?;
            }
            (
                Scalar::SchemaOrArray | Scalar::SchemaOrBool | Scalar::SchemaOrStrings,
                Value::Object(_),
            ) => {
                // Go decodes these with a decoder of their own, which does not report unknown
                // fields.
                let known = self.unknown.len();
                self.value(&JSON_SCHEMA, value, path, owner)?;
                self.unknown.truncate(known);
            }
            _ => {
                return Err(mismatch(
                    &go_name(&Shape::Scalar(scalar)),
                    value,
                    path,
                    owner,
                ));
            }
        }
        Ok(())
    }
}

fn zero(shape: &Shape) -> Value {
    match shape {
        Shape::Named(..) => Value::Object(Map::new()),
        Shape::Scalar(Scalar::String | Scalar::Bytes) => "".into(),
        Shape::Scalar(Scalar::Bool) => false.into(),
        Shape::Scalar(Scalar::Int32 | Scalar::Int64 | Scalar::Double | Scalar::IntOrString) => {
            0.into()
        }
        Shape::Scalar(Scalar::Quantity | Scalar::ResourceQuantity) => "0".into(),
        _ => Value::Null,
    }
}

fn is_empty(shape: &Shape, value: &Value) -> bool {
    match (shape, value) {
        (_, Value::Null) => true,
        (Shape::Named(..) | Shape::Scalar(Scalar::Json | Scalar::IntOrString), _) => false,
        (_, Value::Bool(flag)) => !flag,
        (_, Value::Number(number)) => number.as_i64() == Some(0),
        (_, Value::String(text)) => text.is_empty(),
        (_, Value::Array(items)) => items.is_empty(),
        (_, Value::Object(map)) => map.is_empty(),
    }
}

/// The canonical form of a time.
fn time(text: &str, scalar: Scalar) -> Result<Value, DecodeError> {
    let micro = scalar == Scalar::MicroTime;
    let fraction = text
        .split_once('.')
        .map(|(_, rest)| rest.bytes().take_while(u8::is_ascii_digit).count());
    let well_formed = text.as_bytes().get(10) == Some(&b'T') && (!micro || fraction == Some(6));
    let Some(time) = text.parse::<jiff::Timestamp>().ok().filter(|_| well_formed) else {
        let layout = if micro {
            "2006-01-02T15:04:05.000000Z07:00"
        } else {
            "2006-01-02T15:04:05Z07:00"
        };
        let (rest, expected) = match (
            text.get(..4)
                .is_some_and(|year| year.parse::<u16>().is_ok()),
            text.get(19..),
        ) {
            (false, _) => (text, "2006"),
            (true, Some(rest)) => (
                rest,
                if micro && fraction != Some(6) {
                    ".000000"
                } else {
                    "Z07:00"
                },
            ),
            (true, None) => (text.get(10..).unwrap_or_default(), "T"),
        };
        return Err(DecodeError::Time {
            text: text.to_owned(),
            layout,
            rest: rest.to_owned(),
            expected,
        });
    };
    Ok(match (text.starts_with("0001-01-01T00:00:00"), micro) {
        (true, _) => Value::Null,
        (false, true) => format!("{time:.6}").into(),
        (false, false) => json::timestamp(time).into(),
    })
}

/// The canonical form of a quantity. With `round`, it is rounded up to thousandths.
fn quantity(text: &str, round: bool) -> Result<String, QuantityError> {
    let mut amount = match text.parse::<Quantity>() {
        Ok(amount) => amount,
        Err(QuantityError::Numeric) => return huge_quantity(text).ok_or(QuantityError::Numeric),
        Err(error) => return Err(error),
    };
    let milli = amount.milli_value();
    if round
        && milli.unsigned_abs() < i64::MAX as u64
        && Quantity::from_milli(milli, amount.format()) != amount
    {
        amount = Quantity::from_milli(milli, amount.format());
    } else if keeps_its_spelling(text) {
        return Ok(text.to_owned());
    }
    Ok(amount.to_string())
}

/// The canonical form of a quantity that is too large to compute with. Its exponent becomes a
/// multiple of three.
fn huge_quantity(text: &str) -> Option<String> {
    let Some((number, exponent)) = text
        .split_once(['e', 'E'])
        .filter(|(_, exponent)| !exponent.is_empty() && !keeps_its_spelling(text))
    else {
        return Some(text.to_owned());
    };
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let sign = if whole.starts_with('-') { "-" } else { "" };
    let digits = format!("{whole}{fraction}");
    let digits = digits.trim_start_matches(['+', '-', '0']);
    let significant = digits.trim_end_matches('0');
    let shift = (digits.len() - significant.len()) as i64 - fraction.len() as i64;
    let exponent = exponent.parse::<i64>().ok()?.checked_add(shift)?;
    let padding = exponent.rem_euclid(3);
    Some(format!(
        "{sign}{significant}{}e{}",
        "0".repeat(padding as usize),
        exponent.checked_sub(padding)?
    ))
}

/// Kubernetes takes a decimal quantity to be canonical already if its last digit stands for a power
/// of a thousand, as in `1.250` and `1.5e4`, unless it ends in three zeros.
fn keeps_its_spelling(text: &str) -> bool {
    let Some((whole, rest)) = text.split_once('.') else {
        return false;
    };
    let (fraction, suffix) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
    let exponent = match suffix {
        "n" => Some(-9),
        "u" => Some(-6),
        "m" => Some(-3),
        "" | "k" | "M" | "G" | "T" | "P" | "E" => Some(0),
        _ => suffix
            .strip_prefix(['e', 'E'])
            .and_then(|exponent| exponent.parse::<i64>().ok()),
    };
    let whole = whole.trim_start_matches(['+', '-', '0']);
    let digits = format!("{whole}{fraction}");
    let scale = exponent.and_then(|exponent| exponent.checked_sub(fraction.len() as i64));
    let is_thousands = scale.is_some_and(|scale| scale % 3 == 0 && scale >= -9);
    is_thousands && !whole.is_empty() && digits.len() <= 18 && !digits.ends_with("000")
}

/// What Go calls the type of this shape.
fn go_name(shape: &Shape) -> String {
    match shape {
        Shape::Named(named, _) => named
            .name
            .rmatch_indices('.')
            .nth(1)
            .map_or("", |(at, _)| &named.name[at + 1..])
            .into(),
        Shape::List(list) => format!("[]{}", go_name(&list.items)),
        Shape::Object(map) => match &map.values {
            Some(Shape::Scalar(Scalar::ResourceQuantity)) => "v1.ResourceList".to_owned(),
            values => format!(
                "map[string]{}",
                values.as_ref().map(go_name).unwrap_or_default()
            ),
        },
        Shape::Scalar(Scalar::Bool) => "bool".to_owned(),
        Shape::Scalar(Scalar::Int32 | Scalar::IntOrString) => "int32".to_owned(),
        Shape::Scalar(Scalar::Int64) => "int64".to_owned(),
        Shape::Scalar(Scalar::Double) => "float64".to_owned(),
        Shape::Scalar(Scalar::Bytes) => "[]uint8".to_owned(),
        _ => "string".to_owned(),
    }
}

fn mismatch(wanted: &str, value: &Value, path: &Path, owner: &str) -> DecodeError {
    let found = match value {
        Value::Number(number) if wanted.starts_with("int") => format!("number {number}"),
        other => json::type_name(other).to_owned(),
    };
    let place = match owner.rsplit('.').next().filter(|owner| !owner.is_empty()) {
        Some(owner) => format!("struct field {owner}.{}", path.names()),
        None => "value".to_owned(),
    };
    DecodeError::WrongType {
        found,
        place,
        wanted: wanted.to_owned(),
    }
}
