//! What one requirement of a label selector means.
//!
//! A selector is a list of requirements, each with a key, an [`Operator`] and values, and all of
//! them must hold. The API server reads selectors from queries and JSON, and the fakes from typed
//! objects. Both judge each requirement here, as do node selectors and the scopes of quotas, which
//! have the same operators.
//!
//! Upstream: `k8s.io/apimachinery/pkg/labels/selector.go`.

use std::cmp::Ordering;

/// How a requirement compares a label with its values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    /// The label has the one value. A selector's `matchLabels` is made of these.
    Equals,
    /// The label has one of the values.
    In,
    /// The label is absent, or has none of the values.
    NotIn,
    /// The label is present.
    Exists,
    /// The label is absent.
    DoesNotExist,
    /// The label is an integer above the one value.
    Gt,
    /// The label is an integer below the one value.
    Lt,
}

impl Operator {
    /// The operator that an object calls `name`, as in `matchExpressions`.
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "In" => Some(Self::In),
            "NotIn" => Some(Self::NotIn),
            "Exists" => Some(Self::Exists),
            "DoesNotExist" => Some(Self::DoesNotExist),
            "Gt" => Some(Self::Gt),
            "Lt" => Some(Self::Lt),
            _ => None,
        }
    }

    /// Whether a label meets the requirement. `label` is its value, or `None` if the object lacks
    /// it.
    pub fn matches(self, label: Option<&str>, values: &[String]) -> bool {
        let is_listed = || values.iter().any(|value| Some(value.as_str()) == label);
        match self {
            Self::Equals | Self::In => is_listed(),
            Self::NotIn => !is_listed(),
            Self::Exists => label.is_some(),
            Self::DoesNotExist => label.is_none(),
            Self::Gt => compare_integers(label, values) == Some(Ordering::Greater),
            Self::Lt => compare_integers(label, values) == Some(Ordering::Less),
        }
    }
}

/// There is no order unless the label and the only value are both integers.
fn compare_integers(label: Option<&str>, values: &[String]) -> Option<Ordering> {
    let [bound] = values else { return None };
    let label: i64 = label?.parse().ok()?;
    let bound: i64 = bound.parse().ok()?;
    Some(label.cmp(&bound))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_absent_label_meets_only_the_negative_operators() {
        let values = ["1".to_owned()];
        let met = |name: &&str| Operator::named(name).unwrap().matches(None, &values);
        let names = ["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"];
        assert_eq!(
            names.into_iter().filter(met).collect::<Vec<_>>(),
            ["NotIn", "DoesNotExist"]
        );
    }

    #[test]
    fn labels_are_ordered_as_integers_or_not_at_all() {
        let values = ["9".to_owned()];
        assert!(Operator::Gt.matches(Some("10"), &values));
        assert!(!Operator::Gt.matches(Some("a"), &values));
        assert!(!Operator::Lt.matches(Some("a"), &values));
    }
}
