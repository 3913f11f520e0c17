//! Kubernetes resource quantities such as `500m`, `64Mi` and `1e3`.
//!
//! A quantity is a whole number of billionths, so sums and comparisons are exact. It remembers
//! which family of suffixes it was written with, and prints in the canonical form that the API
//! server stores: `1.5Gi` becomes `1536Mi`.
//!
//! Upstream: `k8s.io/apimachinery/pkg/api/resource/quantity.go`, `suffix.go`.
//!
//! Differences: a number beyond about 10^29 is refused, where upstream has arbitrary precision.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::iter::Sum;
use std::ops::{Add, AddAssign, Mul, Neg, Sub, SubAssign};
use std::str::FromStr;

const NANOS_PER_UNIT: i128 = 1_000_000_000;
const NANOS_PER_MILLI: i128 = 1_000_000;
const BINARY_SUFFIXES: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
/// One for every third power of ten, from 10^-9.
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];

/// The family of suffixes that a [`Quantity`] prints with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum QuantityFormat {
    /// Powers of ten: `500m`, `2k`.
    #[default]
    DecimalSi,
    /// Powers of two: `64Mi`.
    BinarySi,
    /// Scientific notation: `12e6`.
    DecimalExponent,
}

/// Why a text is not a [`Quantity`]. The messages are the API server's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum QuantityError {
    /// Not a number followed by a suffix.
    #[error(
        "quantities must match the regular expression '^([+-]?[0-9.]+)([eEinumkKMGTP]*[-+]?[0-9]*)$'"
    )]
    Format,
    /// The suffix is not a known one.
    #[error("unable to parse quantity's suffix")]
    Suffix,
    /// The number is beyond about 10^29.
    #[error("unable to parse numeric part of quantity")]
    Numeric,
}

/// An exact amount with nine decimal places. Equality and order go by value, whatever the format.
///
/// ```
/// use kubestage_sim::Quantity;
///
/// let total = "1.5Gi".parse::<Quantity>()? + "512Mi".parse()?;
/// assert_eq!(total.to_string(), "2Gi");
/// # Ok::<(), kubestage_sim::QuantityError>(())
/// ```
#[derive(Clone, Copy, Default)]
pub struct Quantity {
    nanos: i128,
    format: QuantityFormat,
}

impl Quantity {
    /// Nothing. Adding to it takes on the other side's format.
    pub const ZERO: Self = Self {
        nanos: 0,
        format: QuantityFormat::DecimalSi,
    };

    /// A whole number of units.
    pub const fn new(value: i64, format: QuantityFormat) -> Self {
        Self {
            nanos: value as i128 * NANOS_PER_UNIT,
            format,
        }
    }

    /// A number of thousandths.
    pub const fn from_milli(milli: i64, format: QuantityFormat) -> Self {
        Self {
            nanos: milli as i128 * NANOS_PER_MILLI,
            format,
        }
    }

    /// The amount in whole units, rounded away from zero.
    pub fn value(self) -> i64 {
        self.scaled(NANOS_PER_UNIT)
    }

    /// The amount in thousandths, rounded away from zero.
    pub fn milli_value(self) -> i64 {
        self.scaled(NANOS_PER_MILLI)
    }

    /// The nearest floating-point number.
    pub fn as_f64(self) -> f64 {
        self.nanos as f64 / NANOS_PER_UNIT as f64
    }

    /// Whether the amount is zero.
    pub fn is_zero(self) -> bool {
        self.nanos == 0
    }

    /// Whether the amount has no fraction.
    pub fn is_whole(self) -> bool {
        self.nanos % NANOS_PER_UNIT == 0
    }

    /// The family of suffixes that the amount prints with.
    pub fn format(self) -> QuantityFormat {
        self.format
    }

    fn scaled(self, unit: i128) -> i64 {
        let rounded = self.nanos / unit + (self.nanos % unit).signum();
        rounded.clamp(i64::MIN.into(), i64::MAX.into()) as i64
    }
}

/// What a suffix multiplies its number by.
struct Suffix {
    format: QuantityFormat,
    power_of_ten: i64,
    power_of_two: u32,
}

impl Suffix {
    fn parse(suffix: &str) -> Result<Self, QuantityError> {
        if let Some(index) = DECIMAL_SUFFIXES.iter().position(|known| *known == suffix) {
            return Ok(Self {
                format: QuantityFormat::DecimalSi,
                power_of_ten: index as i64 * 3 - 9,
                power_of_two: 0,
            });
        }
        if let Some(index) = BINARY_SUFFIXES.iter().position(|known| *known == suffix) {
            return Ok(Self {
                format: QuantityFormat::BinarySi,
                power_of_ten: 0,
                power_of_two: index as u32 * 10,
            });
        }
        let after_letters = suffix.trim_start_matches(|c| "eEinumkKMGTP".contains(c));
        let digits = after_letters
            .strip_prefix(['+', '-'])
            .unwrap_or(after_letters);
        if !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(QuantityError::Format);
        }
        let exponent = suffix
            .strip_prefix(['e', 'E'])
            .ok_or(QuantityError::Suffix)?;
        let exponent: i32 = exponent.parse().map_err(|_| QuantityError::Suffix)?;
        Ok(Self {
            format: QuantityFormat::DecimalExponent,
            power_of_ten: exponent.into(),
            power_of_two: 0,
        })
    }
}

fn split_digits(text: &str) -> (&str, &str) {
    text.split_at(text.bytes().take_while(u8::is_ascii_digit).count())
}

/// `digits * 10^exponent * 2^shift` rounded up, or `None` if that overflows.
fn magnitude(
    digits: impl DoubleEndedIterator<Item = u8>,
    exponent: i64,
    shift: u32,
) -> Option<i128> {
    // Long multiplication from the lowest digit keeps a long fraction exact.
    let mut total = 0_i128;
    let mut carry = 0_i128;
    let mut inexact = false;
    let mut digits = digits.rev();
    for place in exponent.. {
        match digits.next() {
            Some(digit) => carry += i128::from(digit - b'0') << shift,
            None if carry == 0 => break,
            None => {}
        }
        let digit = carry % 10;
        carry /= 10;
        if digit != 0 && place < 0 {
            inexact = true;
        } else if digit != 0 {
            let place_value = 10_i128.checked_pow(place.try_into().ok()?)?;
            total = total.checked_add(place_value.checked_mul(digit)?)?;
        }
    }
    total.checked_add(inexact.into())
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        if text.is_empty() {
            return Err(QuantityError::Format);
        }
        let (whole, rest) = split_digits(text.strip_prefix(['+', '-']).unwrap_or(text));
        let (fraction, suffix) = rest.strip_prefix('.').map_or(("", rest), split_digits);
        let Suffix {
            format,
            power_of_ten,
            power_of_two,
        } = Suffix::parse(suffix)?;
        // The digits are read without their point, and counted in billionths.
        let exponent = power_of_ten + 9 - fraction.len() as i64;
        let nanos = magnitude(
            whole.bytes().chain(fraction.bytes()),
            exponent,
            power_of_two,
        );
        let nanos = if format == QuantityFormat::BinarySi {
            // Upstream caps a binary quantity at the largest 64-bit integer.
            nanos
                .unwrap_or(i128::MAX)
                .min(i128::from(i64::MAX) * NANOS_PER_UNIT)
        } else {
            nanos.ok_or(QuantityError::Numeric)?
        };
        Ok(Self {
            nanos: if text.starts_with('-') { -nanos } else { nanos },
            format,
        })
    }
}

/// The canonical form: no fraction, and the largest suffix that loses nothing.
impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_zero() {
            return f.write_str("0");
        }
        if self.format == QuantityFormat::BinarySi
            && self.is_whole()
            && (self.nanos / NANOS_PER_UNIT).abs() >= 1024
        {
            let mut amount = self.nanos / NANOS_PER_UNIT;
            let mut index = 0;
            while amount % 1024 == 0 && index + 1 < BINARY_SUFFIXES.len() {
                amount /= 1024;
                index += 1;
            }
            return write!(f, "{amount}{}", BINARY_SUFFIXES[index]);
        }
        let scientific = self.format == QuantityFormat::DecimalExponent;
        let mut amount = self.nanos;
        let mut index = 0;
        while amount % 1000 == 0 && (scientific || index + 1 < DECIMAL_SUFFIXES.len()) {
            amount /= 1000;
            index += 1;
        }
        match index as i32 * 3 - 9 {
            0 => write!(f, "{amount}"),
            exponent if scientific => write!(f, "{amount}e{exponent}"),
            _ => write!(f, "{amount}{}", DECIMAL_SUFFIXES[index]),
        }
    }
}

impl fmt::Debug for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl PartialEq for Quantity {
    fn eq(&self, other: &Self) -> bool {
        self.nanos == other.nanos
    }
}

impl Eq for Quantity {}

impl Hash for Quantity {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.nanos.hash(state);
    }
}

impl Ord for Quantity {
    fn cmp(&self, other: &Self) -> Ordering {
        self.nanos.cmp(&other.nanos)
    }
}

impl PartialOrd for Quantity {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let format = if self.is_zero() {
            other.format
        } else {
            self.format
        };
        Self {
            nanos: self.nanos.saturating_add(other.nanos),
            format,
        }
    }
}

impl Neg for Quantity {
    type Output = Self;

    fn neg(self) -> Self {
        Self {
            nanos: self.nanos.saturating_neg(),
            ..self
        }
    }
}

impl Sub for Quantity {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.add(other.neg())
    }
}

impl Mul<i64> for Quantity {
    type Output = Self;

    fn mul(self, factor: i64) -> Self {
        Self {
            nanos: self.nanos.saturating_mul(factor.into()),
            ..self
        }
    }
}

impl AddAssign for Quantity {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Quantity {
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl Sum for Quantity {
    fn sum<I: Iterator<Item = Self>>(quantities: I) -> Self {
        quantities.fold(Self::ZERO, Add::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn quantity(text: &str) -> Quantity {
        text.parse().unwrap()
    }

    #[test]
    fn quantities_print_in_canonical_form() {
        for (text, canonical) in [
            ("0.5", "500m"),
            ("1000m", "1"),
            ("1024Mi", "1Gi"),
            ("1.5Gi", "1536Mi"),
            ("0.5Ki", "512"),
            ("0.1Ki", "102400m"),
            ("1E", "1E"),
            ("1e4", "10e3"),
            ("2000", "2k"),
            ("0.0000000001", "1n"),
            ("-1.5", "-1500m"),
            ("0Gi", "0"),
            ("9Ei", "9223372036854775807"),
        ] {
            assert_eq!(quantity(text).to_string(), canonical, "{text}");
        }
    }

    #[test]
    fn whole_and_milli_values_round_up() {
        assert_eq!(
            (quantity("1001m").value(), quantity("1500u").milli_value()),
            (2, 2)
        );
    }

    #[test]
    fn bad_text_names_its_fault() {
        for (text, error) in [
            ("", QuantityError::Format),
            ("1Gb", QuantityError::Format),
            ("1K", QuantityError::Suffix),
            ("1e99", QuantityError::Numeric),
        ] {
            assert_eq!(text.parse::<Quantity>(), Err(error), "{text}");
        }
    }
}
