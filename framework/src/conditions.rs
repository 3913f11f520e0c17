//! The `status.conditions` of an object of any kind.

use serde_json::Value;

pub(crate) fn of(object: &Value) -> impl DoubleEndedIterator<Item = &Value> {
    object["status"]["conditions"].as_array().into_iter().flatten()
}

/// The condition of this type, if it is true.
pub(crate) fn holding<'a>(object: &'a Value, name: &str) -> Option<&'a Value> {
    of(object).find(|condition| condition["type"] == name && condition["status"] == "True")
}

pub(crate) fn is_true(object: &Value, name: &str) -> bool {
    holding(object, name).is_some()
}
