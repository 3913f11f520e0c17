//! The status condition that all of these APIs share.
//!
//! Upstream has a separate type for each API, with nearly the same fields. Here one [`Condition`]
//! serves them all, and [`Conditions`] looks one up in a list or sets it.
//!
//! Upstream: `openshift/api/config/v1/types_cluster_operator.go`
//! (`ClusterOperatorStatusCondition`).

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::is_default;

/// Whether a condition holds.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ConditionStatus {
    True,
    False,
    #[default]
    Unknown,
}

impl From<bool> for ConditionStatus {
    fn from(holds: bool) -> Self {
        if holds { Self::True } else { Self::False }
    }
}

/// One aspect of an object's state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// The aspect, such as `Available`.
    #[serde(rename = "type")]
    pub type_: String,
    /// Whether it holds.
    pub status: ConditionStatus,
    /// The cause, for programs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: String,
    /// The cause, for people.
    #[serde(default, skip_serializing_if = "is_default")]
    pub message: String,
    /// When the status last changed.
    #[serde(skip_serializing_if = "is_default")]
    pub last_transition_time: Option<Time>,
    /// When the condition was last written. Only performance profiles have it.
    #[serde(skip_serializing_if = "is_default")]
    pub last_heartbeat_time: Option<Time>,
}

impl Condition {
    /// A condition without reason, message or times.
    pub fn new(type_: impl Into<String>, status: impl Into<ConditionStatus>) -> Self {
        Self {
            type_: type_.into(),
            status: status.into(),
            ..Self::default()
        }
    }

    /// Sets the reason.
    pub fn reason(self, reason: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
            ..self
        }
    }

    /// Sets the message.
    pub fn message(self, message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            ..self
        }
    }
}

/// A list of conditions with at most one of each type.
pub trait Conditions {
    /// The condition of a type.
    fn find(&self, type_: &str) -> Option<&Condition>;

    /// Adds or replaces a condition. Its transition time becomes `now` only if its status changes.
    fn set(&mut self, condition: Condition, now: Timestamp);

    /// Drops the condition of a type.
    fn unset(&mut self, type_: &str);

    /// The condition of a type, if its status is `True`.
    fn find_true(&self, type_: &str) -> Option<&Condition> {
        self.find(type_)
            .filter(|condition| condition.status == ConditionStatus::True)
    }

    /// The condition of a type, if its status is `False`.
    fn find_false(&self, type_: &str) -> Option<&Condition> {
        self.find(type_)
            .filter(|condition| condition.status == ConditionStatus::False)
    }

    /// Whether the condition is present and `True`.
    fn is_true(&self, type_: &str) -> bool {
        self.find_true(type_).is_some()
    }

    /// Whether the condition is present and `False`.
    fn is_false(&self, type_: &str) -> bool {
        self.find_false(type_).is_some()
    }
}

impl Conditions for Vec<Condition> {
    fn find(&self, type_: &str) -> Option<&Condition> {
        self.iter().find(|condition| condition.type_ == type_)
    }

    fn set(&mut self, mut condition: Condition, now: Timestamp) {
        // The API keeps whole seconds; finer times would make a stored status differ from itself.
        condition.last_transition_time = Timestamp::from_second(now.as_second()).ok().map(Time);
        match self.iter_mut().find(|old| old.type_ == condition.type_) {
            Some(old) => {
                if old.status == condition.status && old.last_transition_time.is_some() {
                    condition.last_transition_time = old.last_transition_time.take();
                }
                *old = condition;
            }
            None => self.push(condition),
        }
    }

    fn unset(&mut self, type_: &str) {
        self.retain(|condition| condition.type_ != type_);
    }
}
