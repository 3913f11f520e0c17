//! Judges one step: what the server answered, against the recording and the step's mark of a known
//! difference.
//!
//! A mark names the places where the emulator differs. It excuses nothing else, and each place must
//! still differ. So a step can neither get worse nor get better without its mark being rewritten.

use std::fmt;

use serde::Deserialize;
use serde_json::Value;

use super::keys::ABSENT;

/// A step's `differs`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KnownDifference {
    /// The places that differ. Each includes what lies below it, and `.` is the whole body.
    at: Vec<String>,
    why: String,
}

struct Difference {
    place: String,
    want: Value,
    got: Value,
}

impl Difference {
    fn lies_in(&self, place: &str) -> bool {
        if place == "." {
            return !self.place.starts_with('@');
        }
        self.place
            .strip_prefix(place)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: want {}, got {}", self.place, self.want, self.got)
    }
}

/// One line for each thing that is wrong with a step.
pub fn problems(want: &Value, got: &Value, mark: Option<&KnownDifference>) -> Vec<String> {
    let mut found = Vec::new();
    compare(want, got, "", &mut found);
    let Some(mark) = mark else {
        return found.iter().map(Difference::to_string).collect();
    };

    let is_known = |difference: &Difference| mark.at.iter().any(|place| difference.lies_in(place));
    let mut lines: Vec<_> = found
        .iter()
        .filter(|it| !is_known(it))
        .map(Difference::to_string)
        .collect();
    for place in &mark.at {
        if !found.iter().any(|difference| difference.lies_in(place)) {
            lines.push(format!(
                "{place}: now agrees, so take it out of `differs` ({})",
                mark.why
            ));
        }
    }
    if mark.at.is_empty() || mark.why.is_empty() {
        lines.push("`differs` must say where and why".to_owned());
    }
    lines
}

fn compare(want: &Value, got: &Value, at: &str, found: &mut Vec<Difference>) {
    let absent = Value::from(ABSENT);
    match (want, got) {
        (Value::Object(want), Value::Object(got)) => {
            for key in want
                .keys()
                .chain(got.keys().filter(|key| !want.contains_key(*key)))
            {
                let place = format!("{at}.{key}");
                compare(
                    want.get(key).unwrap_or(&absent),
                    got.get(key).unwrap_or(&absent),
                    &place,
                    found,
                );
            }
        }
        (Value::Array(want), Value::Array(got)) if want.len() == got.len() => {
            for (index, (want, got)) in want.iter().zip(got).enumerate() {
                compare(want, got, &format!("{at}[{index}]"), found);
            }
        }
        _ if want == got => {}
        _ => {
            let place = Some(at.trim_start_matches('.'))
                .filter(|place| !place.is_empty())
                .unwrap_or(".");
            found.push(Difference {
                place: place.to_owned(),
                want: want.clone(),
                got: got.clone(),
            });
        }
    }
}
