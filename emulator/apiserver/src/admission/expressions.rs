//! Runs the CEL of policies and of webhooks' match conditions.
//!
//! The variables come from the `request` of an AdmissionReview, and `authorizer` asks RBAC. Each
//! group of expressions shares a budget of cost. `cel::environment` compiles them.
//!
//! Upstream: `k8s.io/apiserver/pkg/admission/plugin/cel/activation.go`, `condition.go`,
//! `k8s.io/apiserver/pkg/admission/plugin/webhook/matchconditions/matcher.go`.

use serde_json::Value;

use crate::auth::rbac;
use crate::call::Call;
use crate::cel::authorizer::{Access, Authorizer, Decision};
use crate::cel::{self, Expression, Inputs, Val};
use crate::field::aggregate;
use crate::request::{Target, User};

/// The most that all the match conditions of a policy or a webhook may cost.
const CONDITIONS_LIMIT: u64 = 2_500_000;

impl Authorizer for Call<'_> {
    fn requested(&self) -> Access {
        Access {
            group: self.resource.kind.group.clone(),
            resource: self.resource.plural.clone(),
            subresource: self.subresource.to_owned(),
            namespace: if self.resource.collection == "namespaces" {
                self.name
            } else {
                self.namespace
            }
            .to_owned(),
            name: self.name.to_owned(),
            ..Access::default()
        }
    }

    fn decide(&self, verb: &str, access: &Access) -> Decision {
        let Access {
            service_account,
            path,
            group,
            resource,
            subresource,
            namespace,
            name,
        } = access;
        // Such an account has not logged in, so it is not in `system:authenticated`.
        let account = service_account.as_ref().map(|(namespace, name)| {
            let groups = [
                "system:serviceaccounts",
                &format!("system:serviceaccounts:{namespace}"),
            ];
            User::new(&format!("system:serviceaccount:{namespace}:{name}"), groups)
        });
        let target = Target {
            verb,
            path,
            group,
            resource,
            subresource,
            namespace,
            name,
            ..Target::default()
        };
        let decision = rbac::decide(self.server, account.as_ref().unwrap_or(self.user), &target);
        Decision {
            is_allowed: decision.allowed,
            reason: decision.reason,
        }
    }
}

/// The values of the variables, from the `request` of an AdmissionReview.
pub(super) fn inputs<'a>(
    request: &'a Value,
    parameters: &'a Value,
    namespace: &'a Value,
) -> Inputs<'a> {
    let objects = [
        ("object", &request["object"]),
        ("oldObject", &request["oldObject"]),
    ];
    let context = [
        ("request", request),
        ("params", parameters),
        ("namespaceObject", namespace),
    ];
    Inputs::new(
        objects
            .into_iter()
            .chain(context)
            .map(|(name, value)| (name, Val::from_json(value, None))),
    )
}

#[derive(Debug, thiserror::Error)]
pub(super) enum RunError {
    #[error(
        "validation failed due to running out of cost budget, no further validation rules will be run"
    )]
    OutOfBudget,
    #[error("expression '{source_text}' resulted in error: {cause}")]
    Failed {
        source_text: String,
        cause: cel::Error,
    },
    #[error("{}", aggregate(.0))]
    Several(Vec<RunError>),
}

/// What is left for a group of expressions to spend.
pub(super) struct Budget(pub(super) u64);

impl Budget {
    /// Runs the expressions in turn. If they cost too much, none of their outcomes count.
    pub(super) fn run_all<'a>(
        &mut self,
        inputs: &Inputs<'a>,
        expressions: impl IntoIterator<Item = &'a Expression>,
    ) -> Result<Vec<Result<Val<'a>, RunError>>, RunError> {
        let mut outcomes = Vec::new();
        for expression in expressions {
            let run = inputs.run(expression);
            self.0 = self.0.checked_sub(run.cost).ok_or(RunError::OutOfBudget)?;
            outcomes.push(run.outcome.map_err(|cause| RunError::Failed {
                source_text: expression.source().to_owned(),
                cause,
            }));
        }
        Ok(outcomes)
    }
}

/// Whether all match conditions hold. One that is false overrules errors in the others.
pub(super) fn conditions_hold<'a>(
    conditions: &'a [Expression],
    inputs: &Inputs<'a>,
) -> Result<bool, RunError> {
    let outcomes = Budget(CONDITIONS_LIMIT).run_all(inputs, conditions)?;
    if outcomes
        .iter()
        .any(|outcome| matches!(outcome, Ok(Val::Bool(false))))
    {
        return Ok(false);
    }
    let errors: Vec<_> = outcomes.into_iter().filter_map(Result::err).collect();
    if errors.is_empty() {
        Ok(true)
    } else {
        Err(RunError::Several(errors))
    }
}
