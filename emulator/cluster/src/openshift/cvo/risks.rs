//! Conditional updates: each has risks, and is recommended only to a cluster that is exposed to
//! none.
//!
//! A risk has rules that say which clusters are exposed: all of them, or those where a PromQL query
//! gives 1.
//!
//! Upstream: `openshift/cluster-version-operator/pkg/cvo/availableupdates.go`,
//! `openshift/cluster-version-operator/pkg/clusterconditions/clusterconditions.go`,
//! `openshift/cluster-version-operator/pkg/clusterconditions/promql/promql.go`.
//!
//! Differences: no Prometheus runs here, so a scenario answers queries with a mock called
//! `prometheus`. Results are not cached.

use kubestage_openshift::config::{ClusterVersionStatus, ReleaseRef};
use kubestage_openshift::{Condition, ConditionStatus};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};

use super::Cvo;
use crate::release::Fact;

/// The field of the ClusterVersion's status.
pub(super) const FIELD: &str = "conditionalUpdates";
pub(super) const RECOMMENDED: &str = "Recommended";
const PROMETHEUS: &str = "http://prometheus.mock";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct ConditionalUpdate {
    pub release: ReleaseRef,
    risks: Vec<Risk>,
    #[serde(default)]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Risk {
    name: String,
    message: String,
    url: String,
    matching_rules: Vec<Rule>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type")]
enum Rule {
    Always,
    #[serde(rename = "PromQL")]
    PromQl {
        #[serde(default)]
        promql: Query,
    },
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Query {
    promql: String,
}

/// Prometheus' answer to an instant query.
#[derive(Deserialize)]
struct Answer {
    data: Samples,
}

#[derive(Deserialize)]
struct Samples {
    result: Vec<Sample>,
}

#[derive(Deserialize)]
struct Sample {
    /// A time, and a number as text.
    value: (f64, String),
}

#[derive(Debug, thiserror::Error)]
enum EvaluationError {
    #[error("executing PromQL query: {0}")]
    Request(super::graph::Error),
    #[error("invalid PromQL result length must be one, but is {0}")]
    Length(usize),
    #[error("invalid PromQL result (must be 0 or 1): {0}")]
    Value(String),
}

impl ConditionalUpdate {
    /// Keeps only the rules that this operator can evaluate.
    pub fn new(release: ReleaseRef, risks: &[Risk]) -> Self {
        let mut risks = risks.to_vec();
        for risk in &mut risks {
            risk.matching_rules.retain(|rule| match rule {
                Rule::Always => true,
                Rule::PromQl { promql } => !promql.promql.is_empty(),
                Rule::Unknown => false,
            });
        }
        Self {
            release,
            risks,
            conditions: Vec::new(),
        }
    }

    pub fn is_usable(&self) -> bool {
        self.risks
            .iter()
            .all(|risk| !risk.matching_rules.is_empty())
    }
}

/// The conditional updates that the status lists.
pub(super) fn shown_in(status: &ClusterVersionStatus) -> Vec<ConditionalUpdate> {
    status
        .other
        .get(FIELD)
        .and_then(|field| Vec::deserialize(field).ok())
        .unwrap_or_default()
}

impl Cvo {
    /// Evaluates the update's risks, and returns its condition `Recommended`.
    pub(super) async fn advice_on(&self, update: &ConditionalUpdate) -> Condition {
        let release = self.context.release();
        let has_exposure_reasons = release.is(Fact::HAS_EXPOSURE_REASONS);
        let mut reasons = Vec::new();
        let mut messages = Vec::new();
        let mut is_exposed = false;
        for risk @ Risk {
            name, message, url, ..
        } in &update.risks
        {
            match self.is_exposed_to(risk).await {
                Ok(false) => {}
                Ok(true) => {
                    is_exposed = true;
                    reasons.push(if has_exposure_reasons && !is_a_reason(name) {
                        "ExposedToRisks"
                    } else {
                        name
                    });
                    messages.push(format!("{message} {url}"));
                }
                Err(error) => {
                    reasons.push("EvaluationFailed");
                    messages.push(if release.is(Fact::DESCRIBES_UNKNOWN_RISKS) {
                        format!(
                            "Could not evaluate exposure to update risk {name} ({error})\n  \
                             {name} description: {message}\n  {name} URL: {url}"
                        )
                    } else {
                        format!("Exposure to {name} is unknown due to an evaluation failure: {error}\n{message} {url}")
                    });
                }
            }
        }
        reasons.dedup();
        let reason = match reasons[..] {
            [] => {
                return Condition::new(RECOMMENDED, true)
                    .reason(if has_exposure_reasons { "NotExposedToRisks" } else { "AsExpected" })
                    .message("The update is recommended, because none of the conditional update risks apply to this cluster.");
            }
            [only] => only,
            _ => "MultipleReasons",
        };
        let status = if is_exposed {
            ConditionStatus::False
        } else {
            ConditionStatus::Unknown
        };
        Condition::new(RECOMMENDED, status)
            .reason(reason)
            .message(messages.join("\n\n"))
    }

    /// The first rule that can be evaluated decides.
    async fn is_exposed_to(&self, risk: &Risk) -> Result<bool, EvaluationError> {
        let mut answer = Ok(false);
        for rule in &risk.matching_rules {
            answer = match rule {
                Rule::PromQl { promql } => self.evaluate(&promql.promql).await,
                Rule::Always => Ok(true),
                Rule::Unknown => continue,
            };
            if answer.is_ok() {
                break;
            }
        }
        answer
    }

    async fn evaluate(&self, query: &str) -> Result<bool, EvaluationError> {
        // A constant such as `vector(1)` needs no Prometheus.
        let argument = query
            .trim()
            .strip_prefix("vector(")
            .and_then(|rest| rest.strip_suffix(')'));
        let value = match argument.filter(|text| text.parse::<f64>().is_ok()) {
            Some(constant) => constant.to_owned(),
            None => self.ask_prometheus(query).await?,
        };
        match value.parse::<f64>() {
            Ok(0.0) => Ok(false),
            Ok(1.0) => Ok(true),
            _ => Err(EvaluationError::Value(value)),
        }
    }

    async fn ask_prometheus(&self, query: &str) -> Result<String, EvaluationError> {
        let url = format!(
            "{PROMETHEUS}/api/v1/query?query={}",
            utf8_percent_encode(query, NON_ALPHANUMERIC)
        );
        let answer = self.get_json::<Answer>(&url, PROMETHEUS).await;
        match &answer.map_err(EvaluationError::Request)?.data.result[..] {
            [Sample { value: (_, number) }] => Ok(number.clone()),
            samples => Err(EvaluationError::Length(samples.len())),
        }
    }
}

/// Whether Kubernetes allows `text` as a condition's reason.
fn is_a_reason(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text
            .chars()
            .all(|it| it.is_ascii_alphanumeric() || "_,:".contains(it))
        && !text.ends_with([',', ':'])
}
