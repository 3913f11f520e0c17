//! The Common Expression Language, with Kubernetes' functions.
//!
//! ```
//! use kubestage_apiserver::cel::Expression;
//! use serde_json::json;
//!
//! let check = Expression::compile("quantity(object.cpu).isGreaterThan(quantity('500m'))", &["object"])?;
//! assert_eq!(check.evaluate(&[("object", &json!({"cpu": "2"}))])?, true);
//! assert!(check.evaluate(&[("object", &json!({}))]).is_err_and(|error| error.is_missing_field()));
//! # Ok::<(), kubestage_apiserver::cel::Error>(())
//! ```
//!
//! An expression goes through the steps that it does in cel-go, and fails at each with the same
//! message:
//!
//! 1. `syntax` has the `cel` crate parse it, and makes a tree.
//! 2. `check` gives each node a type, from the `types` of the variables.
//! 3. `cost` estimates the most that it can cost.
//! 4. `eval` runs it, straight on the JSON, with the functions in `library`. Maps are visited in a
//!    fixed order.
//!
//! Three front ends choose the variables: `environment` for admission, `devices` for device
//! selectors, and `typed` for the checks of a scenario. The rules of a CRD get theirs from its
//! schema.
//!
//! Upstream: `k8s.io/apiserver/pkg/cel/environment/base.go`, `google/cel-go/cel/env.go`,
//! `program.go`.

mod check;
mod cost;
mod devices;
pub(crate) mod environment;
mod eval;
mod library;
mod paths;
mod problems;
mod syntax;
mod typed;
mod types;
mod value;

use std::sync::Arc;

use serde_json::Value;

use self::check::Checked;
pub(crate) use self::cost::REQUEST_LIMIT;
use self::cost::estimate::Root;
pub(crate) use self::devices::{DeviceSelectorError, check_device_selector};
pub(crate) use self::eval::Inputs;
pub(crate) use self::library::authorizer;
use self::syntax::{Kind, Node, Tree};
pub use self::typed::{Evaluation, Typed};
pub(crate) use self::types::{Declared, MAX_REQUEST, Type, is_identifier};
pub(crate) use self::value::Val;
use crate::golang::regexp;

/// Why an expression does not compile, or gives no value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The failures that callers treat in a way of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum ErrorKind {
    MissingField,
    WrongType,
    CostLimit,
    Other,
}

impl Error {
    fn new(message: impl ToString) -> Self {
        Self {
            kind: ErrorKind::Other,
            message: message.to_string(),
        }
    }

    fn no_such_key(key: &str) -> Self {
        Self {
            kind: ErrorKind::MissingField,
            message: format!("no such key: {key}"),
        }
    }

    fn out_of_bounds(index: &str) -> Self {
        Self {
            kind: ErrorKind::MissingField,
            message: format!("index out of bounds: {index}"),
        }
    }

    fn wrong_type(message: impl ToString) -> Self {
        Self {
            kind: ErrorKind::WrongType,
            message: message.to_string(),
        }
    }

    fn cost_limit() -> Self {
        let message = "operation cancelled: actual cost limit exceeded".to_owned();
        Self {
            kind: ErrorKind::CostLimit,
            message,
        }
    }

    /// Whether the expression selected a field, key or index that the value does not have.
    pub fn is_missing_field(&self) -> bool {
        self.kind == ErrorKind::MissingField
    }

    /// Whether a function was given a `dyn` of a type that it does not take.
    pub(crate) fn is_wrong_type(&self) -> bool {
        self.kind == ErrorKind::WrongType
    }

    /// Whether the run was stopped for costing too much.
    pub(crate) fn is_cost_limit(&self) -> bool {
        self.kind == ErrorKind::CostLimit
    }
}

/// What an expression may use.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Dialect {
    /// What Kubernetes 1.34 allows in a new rule or policy.
    Kubernetes,
    /// What `Kubernetes` allows, and `cel.bind`.
    Devices,
    /// What `Devices` allows, more functions of lists, and anything that works on plain JSON.
    Scenario,
}

#[derive(Debug)]
struct Program {
    tree: Tree,
    dialect: Dialect,
    /// Whether each call can mean only one overload, indexed by the id of its node.
    is_resolved: Vec<bool>,
}

/// A parsed expression.
#[derive(Clone, Debug)]
pub struct Expression(Arc<Program>);

impl Expression {
    /// Parses `source`, and checks that it uses only known functions and these `variables`.
    pub fn compile(source: &str, variables: &[&str]) -> Result<Self, Error> {
        let variables: Vec<_> = variables.iter().map(|name| (*name, Type::Dyn)).collect();
        Ok(Compiled::with_dialect(source, Dialect::Scenario, &variables)?.expression)
    }

    /// The text that was compiled.
    pub fn source(&self) -> &str {
        &self.0.tree.source
    }

    /// Evaluates the expression with values for its variables.
    pub fn evaluate(&self, variables: &[(&str, &Value)]) -> Result<Value, Error> {
        let inputs = Inputs::new(
            variables
                .iter()
                .map(|(name, value)| (*name, Val::from_json(value, None))),
        );
        Ok(inputs.run(self).outcome?.to_json())
    }

    /// The longest chains of field names that the expression selects on `variable`.
    pub fn paths(&self, variable: &str) -> Vec<Vec<String>> {
        paths::selected(&self.0.tree.root, variable)
    }

    pub(crate) fn mentions(&self, variable: &str) -> bool {
        self.0.tree.root.mentions(variable)
    }
}

/// An expression whose types are right, with all that the checker found out.
pub(crate) struct Compiled {
    expression: Expression,
    checked: Checked,
}

impl Compiled {
    pub(crate) fn new(source: &str, variables: &[(&str, Type)]) -> Result<Self, Error> {
        Self::with_dialect(source, Dialect::Kubernetes, variables)
    }

    fn with_dialect(
        source: &str,
        dialect: Dialect,
        variables: &[(&str, Type)],
    ) -> Result<Self, Error> {
        let tree = syntax::parse(source, dialect)?;
        let checked = check::check(&tree, dialect, variables)?;
        let is_resolved = checked
            .overloads
            .iter()
            .map(|overloads| overloads.len() == 1)
            .collect();
        Ok(Self {
            expression: Expression(Arc::new(Program {
                tree,
                dialect,
                is_resolved,
            })),
            checked,
        })
    }

    /// The type of its value.
    pub(crate) fn result(&self) -> &Type {
        &self.checked.types[self.expression.0.tree.root.id]
    }

    /// The most that it can cost as a rule, on values that are as `declared`.
    pub(crate) fn cost(&self, declared: &Declared) -> u64 {
        self.estimate(Root {
            variable: None,
            declared,
        })
    }

    fn estimate(&self, root: Root) -> u64 {
        cost::estimate::estimate(&self.expression.0.tree.root, &self.checked, root)
    }

    /// The expression, ready to run. cel-go converts literals and compiles their patterns at this
    /// point, which can fail.
    pub(crate) fn instantiate(&self) -> Result<Expression, Error> {
        self.try_constants(&self.expression.0.tree.root)?;
        Ok(self.expression.clone())
    }

    /// Evaluates each constant part of `node`, and compiles each literal pattern, to find those
    /// that fail.
    fn try_constants(&self, node: &Node) -> Result<(), Error> {
        node.children()
            .into_iter()
            .try_for_each(|child| self.try_constants(child))?;
        let Kind::Call(call) = &node.kind else {
            return Ok(());
        };
        match (
            call.function.as_str(),
            call.arguments.get(1).and_then(Node::as_text),
        ) {
            ("matches" | "find" | "findAll", Some(pattern)) => {
                regexp::check(pattern).map_err(Error::new)
            }
            _ if node.is_constant() => Inputs::default()
                .run_reading(&self.expression, node, eval::Unset::Error)
                .outcome
                .map(drop),
            _ => Ok(()),
        }
    }
}
