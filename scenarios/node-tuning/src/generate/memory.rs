//! Adds up amounts of memory that are written as Kubernetes quantities.
//!
//! The sum is written in the canonical form that Go's `resource.Quantity` would give it, so that
//! the KubeletConfig has the same text as that of OpenShift's operator.
//!
//! Upstream: `k8s.io/apimachinery/pkg/api/resource/quantity.go` (`Add`, `CanonicalizeBytes`).

const BINARY: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
const DECIMAL: [&str; 7] = ["", "k", "M", "G", "T", "P", "E"];

/// A text that is no quantity of bytes.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not an amount of memory")]
pub(crate) struct NotAnAmount(String);

/// The sum in canonical form, in the notation of the first amount that is not zero.
pub(super) fn sum(amounts: &[&str]) -> Result<String, NotAnAmount> {
    let mut total = 0u128;
    let mut binary = false;
    for amount in amounts {
        let bytes = bytes(amount).ok_or_else(|| NotAnAmount((*amount).to_owned()))?;
        if total == 0 {
            binary = amount.ends_with('i');
        }
        total += u128::from(bytes);
    }
    let (base, suffixes) = if binary {
        (1024, BINARY)
    } else {
        (1000, DECIMAL)
    };
    let mut suffix = "";
    for larger in &suffixes[1..] {
        if total == 0 || !total.is_multiple_of(base) {
            break;
        }
        total /= base;
        suffix = larger;
    }
    Ok(format!("{total}{suffix}"))
}

/// The bytes of an amount such as `1.5Gi`, `500M` or `1e9`, rounded up.
fn bytes(amount: &str) -> Option<u64> {
    let (number, suffix) = amount.split_at(
        amount
            .find(|c: char| c.is_alphabetic())
            .unwrap_or(amount.len()),
    );
    let scale = |base: u128, suffixes: [&str; 7]| {
        Some(base.pow(suffixes.iter().position(|s| *s == suffix)? as u32))
    };
    let exponent = || 10u128.checked_pow(suffix.strip_prefix(['e', 'E'])?.parse().ok()?);
    let unit = scale(1024, BINARY)
        .or_else(|| scale(1000, DECIMAL))
        .or_else(exponent)?;
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    digits
        .checked_mul(unit)?
        .div_ceil(10u128.checked_pow(fraction.len() as u32)?)
        .try_into()
        .ok()
}

#[cfg(test)]
mod tests {
    use super::sum;

    #[test]
    fn sums_are_canonical() {
        assert_eq!(sum(&["500Mi", "1.5Gi", "12Mi"]).unwrap(), "2Gi");
        assert_eq!(sum(&["500M", "1e9", "100M"]).unwrap(), "1600M");
        assert_eq!(sum(&["500Mi", "1G", "100Mi"]).unwrap(), "1629145600");
        assert_eq!(
            sum(&["500Mi", "5%"]).unwrap_err().to_string(),
            r#""5%" is not an amount of memory"#
        );
    }
}
