//! Finds what keeps one of a payload's objects from counting as done.
//!
//! A ClusterOperator holds its run level until it is available, is not degraded, and reports the
//! versions in its manifest. An update does not wait for a Deployment, and fails on one only when
//! its rollout has given up. Each finding is a [`Trouble`], which [`verdict`](super::verdict) turns
//! into conditions.
//!
//! Upstream: `openshift/cluster-version-operator/pkg/cvo/internal/operatorstatus.go`,
//! `openshift/cluster-version-operator/lib/resourcebuilder/apps.go`,
//! `openshift/cluster-version-operator/pkg/payload/task.go`.
//!
//! Differences: an install also waits for the pods of Deployments and DaemonSets, and for an
//! operator that is still progressing to its version.

use std::time::Duration;

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use kubestage_kubernetes::machinery::rollout::{daemon_set_is_updated, deployment_is_up};
use kubestage_kubernetes::machinery::{ErrorExt, Key, Optional};
use kubestage_openshift::Conditions;
use kubestage_openshift::config::{ClusterOperator, ClusterOperatorStatus};
use serde::Deserialize;
use serde_json::Value;

use super::verdict::Failure;
use super::{apply, payload};
use crate::Release;
use crate::openshift::Context;
use crate::release::Fact;

const MINUTE: Duration = Duration::from_secs(60);
/// About as long as the real operator repeats a request.
const RETRIES: Duration = Duration::from_secs(25);

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Trouble {
    Operator {
        name: String,
        state: OperatorState,
    },
    /// An object could not be applied. At first this is reported as waiting on `what`, and later as
    /// `failure`. There is no `failure` if the API server did not answer at all, because on a
    /// single node the real operator would be down too.
    Unapplied {
        what: String,
        failure: Option<Failure>,
    },
    Workload(Failure),
    /// In an install, the pods of this component are not up yet.
    Starting(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum OperatorState {
    Degraded,
    NoVersions,
    NotAvailable,
    Updating,
}

impl Trouble {
    /// How long the trouble may last before it is reported as overdue. `None` if its report never
    /// changes.
    pub fn patience(&self, release: &Release) -> Option<Duration> {
        match self {
            Self::Operator {
                state: OperatorState::Degraded,
                ..
            } => Some(40 * MINUTE),
            Self::Operator {
                state: OperatorState::Updating,
                name,
            } if release.is(Fact::REPORTS_SLOW_OPERATORS) => Some(if name == "machine-config" {
                90 * MINUTE
            } else {
                30 * MINUTE
            }),
            Self::Unapplied {
                failure: Some(_), ..
            } => Some(RETRIES),
            _ => None,
        }
    }

    pub fn unapplied(component: &str, object: &Value, error: &apply::Error) -> Self {
        let title = payload::title(object);
        let failure = classify(error).map(|(reason, summary)| Failure {
            reason: reason.to_owned(),
            message: format!("Could not update {title}: {error}"),
            summary: summary.to_owned(),
        });
        Self::Unapplied {
            what: format!("{component} (could not update {title}: {error})"),
            failure,
        }
    }
}

/// The reason and the summary that the conditions give for an error. `None` if the API server did
/// not answer.
fn classify(error: &apply::Error) -> Option<(&'static str, &'static str)> {
    let code = match error {
        apply::Error::UnknownKind(_) => {
            return Some((
                "UpdatePayloadResourceTypeMissing",
                "a required extension is not available to update",
            ));
        }
        apply::Error::InvalidDeletion(_) => 400,
        apply::Error::Request(error) => error.code()?,
    };
    Some(match code {
        401 => (
            "UpdatePayloadClusterUnauthorized",
            "could not authenticate to the server",
        ),
        403 => (
            "UpdatePayloadResourceForbidden",
            "the server is rejecting updates",
        ),
        404 => (
            "UpdatePayloadResourceNotFound",
            "some resources could not be updated",
        ),
        409 => (
            "UpdatePayloadResourceConflict",
            "some resources could not be updated",
        ),
        422 => (
            "UpdatePayloadResourceInvalid",
            "some cluster configuration is invalid",
        ),
        429 => (
            "UpdatePayloadClusterOverloaded",
            "the control plane is overloaded and is not accepting updates",
        ),
        500 => (
            "UpdatePayloadClusterError",
            "the control plane is reporting an internal error",
        ),
        503 | 504 => (
            "UpdatePayloadClusterDown",
            "the control plane is down or not responding",
        ),
        _ => ("UpdatePayloadFailed", "the update could not be applied"),
    })
}

/// Judges an object in an update, or between updates.
pub(super) fn check(context: &Context, object: &Value, release: &Release) -> Option<Trouble> {
    match payload::kind(object) {
        "ClusterOperator" => {
            let name = payload::name(object);
            let state = Gate::of(context, object).state(release)?;
            Some(Trouble::Operator {
                name: name.to_owned(),
                state,
            })
        }
        "Deployment" => {
            stuck(&*context.informer::<Deployment>().get(&key(object))?).map(Trouble::Workload)
        }
        _ => None,
    }
}

/// Judges an object in an install, which a degraded operator does not hold up.
///
/// Unlike a real install, this one waits for pods, and for an operator that is still progressing to
/// its version. A scenario's first step relies on the software being up.
pub(super) fn check_start(
    context: &Context,
    component: &str,
    object: &Value,
    release: &Release,
) -> Option<Trouble> {
    let is_up = match payload::kind(object) {
        "ClusterOperator" => {
            let gate = Gate::of(context, object);
            let name = payload::name(object).to_owned();
            let state = gate.state(release)?;
            if state == OperatorState::NoVersions {
                return Some(Trouble::Operator { name, state });
            }
            let is_on_its_way =
                !gate.has_arrived() && gate.actual.conditions.is_true("Progressing");
            return (state == OperatorState::NotAvailable || is_on_its_way)
                .then_some(Trouble::Starting(name));
        }
        "Deployment" => context
            .informer::<Deployment>()
            .get(&key(object))
            .is_some_and(|it| deployment_is_up(&it)),
        "DaemonSet" => context
            .informer::<DaemonSet>()
            .get(&key(object))
            .is_some_and(|found| {
                let unavailable = found
                    .status
                    .as_ref()
                    .and_then(|status| status.number_unavailable);
                daemon_set_is_updated(&found) && unavailable.unwrap_or_default() == 0
            }),
        _ => true,
    };
    (!is_up).then(|| Trouble::Starting(component.to_owned()))
}

fn key(object: &Value) -> Key {
    Key::new(
        object["metadata"]["namespace"]
            .as_str()
            .unwrap_or("default"),
        payload::name(object),
    )
}

/// A ClusterOperator's status as its manifest wants it, and as it is.
struct Gate {
    wanted: ClusterOperatorStatus,
    actual: ClusterOperatorStatus,
}

impl Gate {
    fn of(context: &Context, manifest: &Value) -> Self {
        let versions = Vec::deserialize(&manifest["status"]["versions"]).unwrap_or_default();
        let found = context
            .informer::<ClusterOperator>()
            .named(payload::name(manifest));
        let actual = found
            .and_then(|operator| operator.status.clone())
            .unwrap_or_default();
        Self {
            wanted: ClusterOperatorStatus {
                versions,
                ..Default::default()
            },
            actual,
        }
    }

    /// `None` if the gate is open. A condition that is absent or unknown counts as bad, and
    /// `Progressing` plays no part.
    fn state(&self, release: &Release) -> Option<OperatorState> {
        if self.wanted.versions.is_empty() && release.is(Fact::NEEDS_OPERATOR_VERSIONS) {
            Some(OperatorState::NoVersions)
        } else if !self.actual.conditions.is_true("Available") {
            Some(OperatorState::NotAvailable)
        } else if !self.actual.conditions.is_false("Degraded") {
            Some(OperatorState::Degraded)
        } else {
            (!self.has_arrived()).then_some(OperatorState::Updating)
        }
    }

    fn has_arrived(&self) -> bool {
        self.wanted
            .versions
            .iter()
            .all(|operand| self.actual.version(&operand.name) == Some(&operand.version))
    }
}

/// The failure of a Deployment whose rollout has given up.
fn stuck(deployment: &Deployment) -> Option<Failure> {
    let key = Key::of(&deployment.metadata);
    let name = format!("{}/{}", key.namespace(), key.name());
    let conditions = deployment.status.as_ref()?.conditions.as_ref()?;
    let cause_of = |type_: &str, status: &str| {
        let is = |field: Option<&String>, wanted: &str| field.is_some_and(|text| text == wanted);
        let condition = conditions
            .iter()
            .find(|it| is(it.type_.given(), type_) && is(it.status.given(), status))?;
        Some((
            condition.reason.as_deref().unwrap_or_default(),
            condition.message.as_deref().unwrap_or_default(),
        ))
    };
    let cannot_roll_out = |message| Failure {
        reason: "WorkloadNotProgressing".into(),
        message,
        summary: format!("the workload {name} cannot roll out"),
    };
    if let Some((reason, message)) = cause_of("ReplicaFailure", "True") {
        return Some(cannot_roll_out(format!(
            "deployment {name} has a replica failure {reason}: {message}"
        )));
    }
    let (reason, message) = cause_of("Progressing", "False")?;
    if let Some((why, details)) = cause_of("Available", "False") {
        return Some(Failure {
            reason: "WorkloadNotAvailable".into(),
            message: format!(
                "deployment {name} is not available {why} ({details}) or progressing {reason} ({message})"
            ),
            summary: format!("the workload {name} has not yet successfully rolled out"),
        });
    }
    (reason == "ProgressDeadlineExceeded").then(|| {
        cannot_roll_out(format!(
            "deployment {name} is Progressing=False: {reason}: {message}"
        ))
    })
}
