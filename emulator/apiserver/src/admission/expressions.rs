//! What the CEL of policies and of webhooks' match conditions can see, when it is compiled and when it runs.
//!
//! It follows `apiserver/pkg/admission/plugin/cel`. The objects are `dyn`, as one expression serves many kinds.

use serde_json::Value;

use crate::auth::{User, rbac};
use crate::cel::authorizer::{AUTHORIZER, Access, Authorizer, Decision, RESOURCE_CHECK};
use crate::cel::{self, Compiled, Expression, Inputs, Type, Val};
use crate::field::aggregate;
use crate::rest::Call;
use crate::web::Target;

/// The most that all the match conditions of a policy or a webhook may cost.
const CONDITIONS_LIMIT: u64 = 2_500_000;

/// The variables that an expression may use, with their types.
#[derive(Clone)]
pub(crate) struct Environment {
    variables: Vec<(&'static str, Type)>,
    /// A policy's own variables so far, if it has any.
    composed: Option<Vec<(String, Type)>>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum CompileError {
    #[error("compilation failed: {0}")]
    Check(cel::Error),
    #[error("must evaluate to {wanted} but got {found}")]
    Result { wanted: String, found: String },
    #[error("program instantiation failed: {0}")]
    Instantiation(cel::Error),
}

impl Environment {
    pub(crate) fn new(has_parameters: bool) -> Self {
        Self::typed(Type::Dyn, has_parameters.then_some(Type::Dyn))
    }

    pub(super) fn typed(object: Type, parameters: Option<Type>) -> Self {
        let mut variables = vec![
            ("object", object.clone()),
            ("oldObject", object),
            ("request", request_type()),
            ("namespaceObject", namespace_type()),
            ("authorizer", Type::Opaque(AUTHORIZER)),
            ("authorizer.requestResource", Type::Opaque(RESOURCE_CHECK)),
        ];
        variables.extend(parameters.map(|parameters| ("params", parameters)));
        Self { variables, composed: None }
    }

    pub(crate) fn with_variables(self) -> Self {
        Self { composed: Some(Vec::new()), ..self }
    }

    pub(crate) fn without(&self, variable: &str) -> Self {
        let mut smaller = self.clone();
        smaller.variables.retain(|(name, _)| *name != variable);
        smaller
    }

    pub(super) fn check(&self, source: &str) -> Result<Compiled, cel::Error> {
        let mut variables = self.variables.clone();
        if let Some(composed) = &self.composed {
            let fields = composed.iter().map(|(name, of_type)| (name.as_str(), of_type.clone()));
            variables.push(("variables", Type::object("kubernetes.variables", fields)));
        }
        Compiled::new(source, &variables)
    }

    /// Compiles an expression that must have one of the `wanted` types.
    pub(crate) fn compile(&self, source: &str, wanted: &[Type]) -> Result<Expression, CompileError> {
        let compiled = self.check(source).map_err(CompileError::Check)?;
        if !wanted.contains(compiled.result()) {
            let names = wanted.iter().map(Type::full_name).collect::<Vec<_>>().join(" ");
            let wanted = if wanted.len() == 1 { names } else { format!("one of [{names}]") };
            return Err(CompileError::Result { wanted, found: compiled.result().full_name() });
        }
        compiled.instantiate().map_err(CompileError::Instantiation)
    }

    /// Compiles one of a policy's variables, which later expressions may then use even if it is wrong.
    pub(crate) fn define(&mut self, name: &str, source: &str) -> Result<Expression, CompileError> {
        let compiled = self.check(source).map_err(CompileError::Check);
        let of_type = compiled.as_ref().map_or(Type::Dyn, |compiled| variable_type(compiled.result()));
        self.composed.get_or_insert_default().push((name.to_owned(), of_type));
        compiled?.instantiate().map_err(CompileError::Instantiation)
    }
}

/// A variable keeps its type only as far as that is made of scalars, lists and maps.
fn variable_type(of_type: &Type) -> Type {
    match of_type {
        Type::List(item) => Type::list(variable_type(item)),
        Type::Map(key, value) => Type::map(variable_type(key), variable_type(value)),
        Type::Object(_) | Type::Opaque(_) | Type::Optional(_) | Type::Meta(_) => Type::Dyn,
        scalar => scalar.clone(),
    }
}

/// An object type with fields that are strings, and others.
fn object<const N: usize>(name: &str, strings: &str, others: [(&str, Type); N]) -> Type {
    let strings = strings.split_whitespace().map(|field| (field, Type::String));
    Type::object(&format!("kubernetes.{name}"), strings.chain(others))
}

fn request_type() -> Type {
    let kind = object("GroupVersionKind", "group version kind", []);
    let resource = object("GroupVersionResource", "group version resource", []);
    let strings = Type::list(Type::String);
    let user =
        object("UserInfo", "username uid", [("groups", strings.clone()), ("extra", Type::map(Type::String, strings))]);
    let others = [
        ("kind", kind.clone()),
        ("requestKind", kind),
        ("resource", resource.clone()),
        ("requestResource", resource),
        ("userInfo", user),
        ("dryRun", Type::Bool),
        ("options", Type::Dyn),
    ];
    object("AdmissionRequest", "subResource requestSubResource name namespace operation", others)
}

fn namespace_type() -> Type {
    let finalizers = ("finalizers", Type::list(Type::String));
    let of_metadata = [
        ("labels", Type::map(Type::String, Type::String)),
        ("annotations", Type::map(Type::String, Type::String)),
        ("creationTimestamp", Type::Timestamp),
        ("deletionTimestamp", Type::Timestamp),
        ("deletionGracePeriodSeconds", Type::Int),
        ("generation", Type::Int),
        finalizers.clone(),
    ];
    let condition =
        object("NamespaceCondition", "status type message reason", [("lastTransitionTime", Type::Timestamp)]);
    let parts = [
        ("metadata", object("NamespaceMetadata", "name generateName namespace UID resourceVersion", of_metadata)),
        ("spec", object("NamespaceSpec", "", [finalizers])),
        ("status", object("NamespaceStatus", "phase", [("conditions", Type::list(condition))])),
    ];
    object("Namespace", "", parts)
}

impl Authorizer for Call<'_> {
    fn requested(&self) -> Access {
        Access {
            group: self.resource.kind.group.clone(),
            resource: self.resource.plural.clone(),
            subresource: self.subresource.to_owned(),
            namespace: if self.resource.collection == "namespaces" { self.name } else { self.namespace }.to_owned(),
            name: self.name.to_owned(),
            ..Access::default()
        }
    }

    fn decide(&self, verb: &str, access: &Access) -> Decision {
        let Access { service_account, path, group, resource, subresource, namespace, name } = access;
        // Such an account has not logged in, so it is not in `system:authenticated`.
        let account = service_account.as_ref().map(|(namespace, name)| {
            let groups = ["system:serviceaccounts", &format!("system:serviceaccounts:{namespace}")];
            User::new(&format!("system:serviceaccount:{namespace}:{name}"), groups)
        });
        let target = Target { verb, path, group, resource, subresource, namespace, name, ..Target::default() };
        let decision = rbac::decide(self.server, account.as_ref().unwrap_or(self.user), &target);
        Decision { is_allowed: decision.allowed, reason: decision.reason }
    }
}

/// The values of the variables, from the `request` of an AdmissionReview.
pub(super) fn inputs<'a>(request: &'a Value, parameters: &'a Value, namespace: &'a Value) -> Inputs<'a> {
    let objects = [("object", &request["object"]), ("oldObject", &request["oldObject"])];
    let context = [("request", request), ("params", parameters), ("namespaceObject", namespace)];
    Inputs::new(objects.into_iter().chain(context).map(|(name, value)| (name, Val::from_json(value, None))))
}

#[derive(Debug, thiserror::Error)]
pub(super) enum RunError {
    #[error("validation failed due to running out of cost budget, no further validation rules will be run")]
    OutOfBudget,
    #[error("expression '{source_text}' resulted in error: {cause}")]
    Failed { source_text: String, cause: cel::Error },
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
        let run = |expression: &'a Expression| {
            let run = inputs.run(expression);
            self.0 = self.0.checked_sub(run.cost).ok_or(RunError::OutOfBudget)?;

            Ok(run.outcome.map_err(|cause| RunError::Failed { source_text: expression.source().to_owned(), cause }))
        };
        expressions.into_iter().map(run).collect()
    }
}

/// Whether all match conditions hold. One that is false overrules errors in the others.
pub(super) fn conditions_hold<'a>(conditions: &'a [Expression], inputs: &Inputs<'a>) -> Result<bool, RunError> {
    let outcomes = Budget(CONDITIONS_LIMIT).run_all(inputs, conditions)?;
    if outcomes.iter().any(|outcome| matches!(outcome, Ok(Val::Bool(false)))) {
        return Ok(false);
    }
    let errors: Vec<_> = outcomes.into_iter().filter_map(Result::err).collect();
    if errors.is_empty() { Ok(true) } else { Err(RunError::Several(errors)) }
}
