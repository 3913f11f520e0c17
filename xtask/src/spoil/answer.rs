//! A server's answer to a spoilt object, and how two answers differ.
//!
//! What each server chooses for itself, such as UIDs, times and addresses, is masked first.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::LazyLock;

use http::StatusCode;
use regex::Regex;
use serde_json::Value;

/// Values that differ from one server to the next. The samples' own times are before 2020.
static CHOSEN: LazyLock<Regex> = LazyLock::new(|| {
    let uid = "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}";
    let time = r"20[2-9]\d-\d\d-\d\dT[\d:.]+Z";
    let cluster_ip = r"\b10\.0\.\d+\.\d+";
    let node_port = r"\b3[012]\d{3}\b";
    Regex::new(&[uid, time, cluster_ip, node_port].join("|")).expect("the pattern is valid")
});

pub struct Answer {
    code: StatusCode,
    warnings: BTreeSet<String>,
    body: Value,
}

/// The kinds of difference, from the gravest to the slightest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Difference {
    /// We accept what the real server refuses.
    Accepted,
    /// We refuse what the real server accepts.
    Refused,
    /// Both accept it, and return different objects.
    Object,
    /// Both refuse it, with another status or for other fields.
    Fields,
    Warnings,
    /// Both refuse it for the same fields, in other words.
    Words,
}

impl Answer {
    pub fn new(code: StatusCode, warnings: BTreeSet<String>, text: &str) -> Self {
        // The mask must be good both inside a string and in place of a number.
        let masked = CHOSEN.replace_all(text, "30000");
        // The real server answers a panic in plain text, which becomes a null body here.
        let mut body = serde_json::from_str(&masked).unwrap_or(Value::Null);
        if let Some(metadata) = body.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.remove("resourceVersion");
            metadata.remove("managedFields");
        }
        Self {
            code,
            warnings,
            body,
        }
    }

    pub fn hung_up() -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, BTreeSet::new(), "")
    }

    pub fn is_accepted(&self) -> bool {
        self.code.is_success()
    }

    fn causes(&self) -> &[Value] {
        self.body["details"]["causes"]
            .as_array()
            .map_or(&[], Vec::as_slice)
    }

    /// The part of the answer that this kind of difference is about, one fact to a line.
    fn facts(&self, difference: Difference) -> BTreeSet<String> {
        let mut facts = BTreeSet::new();
        match difference {
            Difference::Object => leaves(&self.body, "", &mut facts),
            Difference::Warnings => facts.clone_from(&self.warnings),
            Difference::Fields => {
                facts.insert(self.code.to_string());
                facts.extend(
                    self.causes()
                        .iter()
                        .map(|cause| format!("{} {}", cause["field"], cause["reason"])),
                );
            }
            _ if self.is_accepted() => {}
            _ if self.causes().is_empty() => facts.extend([self.body["message"].to_string()]),
            _ => facts.extend(
                self.causes()
                    .iter()
                    .map(|cause| format!("{} {}", cause["field"], cause["message"])),
            ),
        }
        facts
    }
}

/// Adds each value at the ends of `value` to `found`, with its path.
fn leaves(value: &Value, path: &str, found: &mut BTreeSet<String>) {
    match value {
        Value::Object(map) if !map.is_empty() => {
            for (key, item) in map {
                leaves(item, &format!("{path}/{key}"), found);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                leaves(item, &format!("{path}/{index}"), found);
            }
        }
        _ => found.extend([format!("{path} = {value}")]),
    }
}

impl Difference {
    pub const ALL: [Self; 6] = [
        Self::Accepted,
        Self::Refused,
        Self::Object,
        Self::Fields,
        Self::Warnings,
        Self::Words,
    ];

    /// The gravest difference, if there is one.
    pub fn between(real: &Answer, ours: &Answer) -> Option<Self> {
        let candidates: &[Self] = match (real.is_accepted(), ours.is_accepted()) {
            (false, true) => return Some(Self::Accepted),
            (true, false) => return Some(Self::Refused),
            // A panic has no words to agree with.
            _ if real.body.is_null() => &[],
            _ if real.body == ours.body => &[Self::Warnings],
            (true, true) => &[Self::Object, Self::Warnings],
            (false, false) => &[Self::Fields, Self::Warnings, Self::Words],
        };
        candidates
            .iter()
            .copied()
            .find(|difference| real.facts(*difference) != ours.facts(*difference))
    }

    /// The facts that only one of the two answers has.
    pub fn explain(self, real: &Answer, ours: &Answer) -> String {
        let about = if self == Self::Fields {
            Self::Words
        } else {
            self
        };
        let real_facts = real.facts(about);
        let our_facts = ours.facts(about);
        let only_real = real_facts
            .difference(&our_facts)
            .map(|fact| format!("  real {}: {fact}\n", real.code.as_u16()));
        let only_ours = our_facts
            .difference(&real_facts)
            .map(|fact| format!("  ours {}: {fact}\n", ours.code.as_u16()));
        only_real.chain(only_ours).collect()
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Accepted => "wrongly accepted",
            Self::Refused => "wrongly refused",
            Self::Object => "another object",
            Self::Fields => "other fields blamed",
            Self::Warnings => "other warnings",
            Self::Words => "other words",
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn accepted(object: Value) -> Answer {
        Answer::new(StatusCode::CREATED, BTreeSet::new(), &object.to_string())
    }

    fn refused(field: &str, message: &str) -> Answer {
        let causes = json!([{"field": field, "reason": "FieldValueInvalid", "message": message}]);
        Answer {
            code: StatusCode::UNPROCESSABLE_ENTITY,
            ..accepted(json!({"details": {"causes": causes}}))
        }
    }

    #[test]
    fn each_kind_of_difference_is_told_apart() {
        let warned = Answer {
            warnings: ["careful".to_owned()].into(),
            ..accepted(json!({}))
        };
        for (real, ours, expected) in [
            (
                refused("a", "bad"),
                accepted(json!({})),
                Difference::Accepted,
            ),
            (
                accepted(json!({})),
                refused("a", "bad"),
                Difference::Refused,
            ),
            (
                accepted(json!({"spec": {"a": 1}})),
                accepted(json!({"spec": {}})),
                Difference::Object,
            ),
            (refused("a", "bad"), refused("b", "bad"), Difference::Fields),
            (warned, accepted(json!({})), Difference::Warnings),
            (
                refused("a", "bad"),
                refused("a", "wrong"),
                Difference::Words,
            ),
        ] {
            assert_eq!(Difference::between(&real, &ours), Some(expected));
        }
    }

    #[test]
    fn what_each_server_chooses_is_no_difference() {
        let service =
            |ip: &str, port: u16| accepted(json!({"spec": {"clusterIP": ip, "nodePort": port}}));
        assert_eq!(
            Difference::between(&service("10.0.0.7", 30001), &service("10.0.9.9", 32000)),
            None
        );
    }
}
