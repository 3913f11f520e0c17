//! Reads the `status.conditions` of an object of any kind, from its JSON.
//!
//! Checks, failure reports and plans all look at conditions, of kinds that have no Rust type here.
//! They rely only on the fields that all conditions have: `type`, `status`, `reason` and `message`.

use serde_json::Value;

pub(crate) fn of(object: &Value) -> impl DoubleEndedIterator<Item = &Value> {
    object["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten()
}

/// The condition of this type, if it is true.
pub(crate) fn holding<'a>(object: &'a Value, name: &str) -> Option<&'a Value> {
    of(object).find(|condition| condition["type"] == name && condition["status"] == "True")
}

pub(crate) fn is_true(object: &Value, name: &str) -> bool {
    holding(object, name).is_some()
}

/// `TYPE is STATUS (REASON: MESSAGE)`.
pub(crate) fn describe(condition: &Value) -> String {
    let text = |key: &str| condition[key].as_str().unwrap_or("empty");
    let details = reason_and_message(condition)
        .map(|details| format!(" ({details})"))
        .unwrap_or_default();
    format!("{} is {}{details}", text("type"), text("status"))
}

/// `REASON: MESSAGE` of a condition or a status, as far as it has them.
pub(crate) fn reason_and_message(holder: &Value) -> Option<String> {
    let parts = ["reason", "message"]
        .into_iter()
        .filter_map(|key| holder[key].as_str());
    let parts: Vec<&str> = parts.filter(|part| !part.is_empty()).collect();
    (!parts.is_empty()).then(|| parts.join(": "))
}

/// The conditions that tell of trouble, by the names that such conditions usually have.
pub(crate) fn troubles(object: &Value) -> impl Iterator<Item = &Value> {
    const BAD_IF_TRUE: [&str; 6] = [
        "Degraded", "Failed", "Failing", "Failure", "Error", "Stalled",
    ];
    const BAD_IF_NOT: [&str; 4] = ["Ready", "Available", "PodScheduled", "ReleaseAccepted"];
    of(object).filter(|condition| {
        let name = condition["type"].as_str().unwrap_or_default();
        match condition["status"] == "True" {
            true => BAD_IF_TRUE.iter().any(|ending| name.ends_with(ending)),
            false => BAD_IF_NOT.contains(&name),
        }
    })
}
