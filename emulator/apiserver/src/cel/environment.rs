//! The variables that the CEL of admission policies and of webhooks' match conditions can use, with
//! their types.
//!
//! Validation compiles an expression here to check it, and admission to run it. The objects are
//! `dyn`, as one expression serves many kinds.
//!
//! Upstream: `k8s.io/apiserver/pkg/admission/plugin/cel/compile.go`, `composition.go`.

use super::authorizer::{AUTHORIZER, RESOURCE_CHECK};
use super::{Compiled, Error, Expression, Type};

/// The variables that an expression may use, with their types.
#[derive(Clone)]
pub(crate) struct Environment {
    variables: Vec<(&'static str, Type)>,
    /// The names and types of the policy's own variables that are defined so far. `None` where
    /// there can be none.
    composed: Option<Vec<(String, Type)>>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum CompileError {
    #[error("compilation failed: {0}")]
    Check(Error),
    #[error("must evaluate to {wanted} but got {found}")]
    Result { wanted: String, found: String },
    #[error("program instantiation failed: {0}")]
    Instantiation(Error),
}

impl Environment {
    pub(crate) fn new(has_parameters: bool) -> Self {
        Self::typed(Type::Dyn, has_parameters.then_some(Type::Dyn))
    }

    /// An environment in which the objects have a known type, and not `dyn`.
    pub(crate) fn typed(object: Type, parameters: Option<Type>) -> Self {
        let mut variables = vec![
            ("object", object.clone()),
            ("oldObject", object),
            ("request", request_type()),
            ("namespaceObject", namespace_type()),
            ("authorizer", Type::Opaque(AUTHORIZER)),
            ("authorizer.requestResource", Type::Opaque(RESOURCE_CHECK)),
        ];
        variables.extend(parameters.map(|parameters| ("params", parameters)));
        Self {
            variables,
            composed: None,
        }
    }

    pub(crate) fn with_variables(self) -> Self {
        Self {
            composed: Some(Vec::new()),
            ..self
        }
    }

    pub(crate) fn without(&self, variable: &str) -> Self {
        let mut smaller = self.clone();
        smaller.variables.retain(|(name, _)| *name != variable);
        smaller
    }

    pub(crate) fn check(&self, source: &str) -> Result<Compiled, Error> {
        let mut variables = self.variables.clone();
        if let Some(composed) = &self.composed {
            let fields = composed
                .iter()
                .map(|(name, of_type)| (name.as_str(), of_type.clone()));
            variables.push(("variables", Type::object("kubernetes.variables", fields)));
        }
        Compiled::new(source, &variables)
    }

    /// Compiles an expression that must have one of the `wanted` types.
    pub(crate) fn compile(
        &self,
        source: &str,
        wanted: &[Type],
    ) -> Result<Expression, CompileError> {
        let compiled = self.check(source).map_err(CompileError::Check)?;
        if !wanted.contains(compiled.result()) {
            let names = wanted
                .iter()
                .map(Type::full_name)
                .collect::<Vec<_>>()
                .join(" ");
            let wanted = if wanted.len() == 1 {
                names
            } else {
                format!("one of [{names}]")
            };
            return Err(CompileError::Result {
                wanted,
                found: compiled.result().full_name(),
            });
        }
        compiled.instantiate().map_err(CompileError::Instantiation)
    }

    /// Compiles one of a policy's variables, which later expressions may then use even if it is
    /// wrong.
    pub(crate) fn define(&mut self, name: &str, source: &str) -> Result<Expression, CompileError> {
        let compiled = self.check(source).map_err(CompileError::Check);
        let of_type = compiled
            .as_ref()
            .map_or(Type::Dyn, |compiled| variable_type(compiled.result()));
        self.composed
            .get_or_insert_default()
            .push((name.to_owned(), of_type));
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

/// An object type. The fields in `strings` are strings, and `others` have the types given.
fn object<const N: usize>(name: &str, strings: &[&str], others: [(&str, Type); N]) -> Type {
    let strings = strings.iter().map(|field| (*field, Type::String));
    Type::object(&format!("kubernetes.{name}"), strings.chain(others))
}

fn request_type() -> Type {
    let kind = object("GroupVersionKind", &["group", "version", "kind"], []);
    let resource = object(
        "GroupVersionResource",
        &["group", "version", "resource"],
        [],
    );
    let strings = Type::list(Type::String);
    let user = object(
        "UserInfo",
        &["username", "uid"],
        [
            ("groups", strings.clone()),
            ("extra", Type::map(Type::String, strings)),
        ],
    );
    let others = [
        ("kind", kind.clone()),
        ("requestKind", kind),
        ("resource", resource.clone()),
        ("requestResource", resource),
        ("userInfo", user),
        ("dryRun", Type::Bool),
        ("options", Type::Dyn),
    ];
    object(
        "AdmissionRequest",
        &[
            "subResource",
            "requestSubResource",
            "name",
            "namespace",
            "operation",
        ],
        others,
    )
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
    let condition = object(
        "NamespaceCondition",
        &["status", "type", "message", "reason"],
        [("lastTransitionTime", Type::Timestamp)],
    );
    let parts = [
        (
            "metadata",
            object(
                "NamespaceMetadata",
                &[
                    "name",
                    "generateName",
                    "namespace",
                    "UID",
                    "resourceVersion",
                ],
                of_metadata,
            ),
        ),
        ("spec", object("NamespaceSpec", &[], [finalizers])),
        (
            "status",
            object(
                "NamespaceStatus",
                &["phase"],
                [("conditions", Type::list(condition))],
            ),
        ),
    ];
    object("Namespace", &[], parts)
}
