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
//! The `cel` crate parses. Evaluation is done here, straight on the JSON: it has to follow a schema's
//! types, visit maps in a fixed order, and fail with Kubernetes' messages.

pub(crate) mod check;
mod eval;
mod kubernetes;
mod library;
mod typed;
mod value;

use std::sync::Arc;

use cel::common::ast::{EntryExpr, Expr, IdedExpr, LiteralValue, SourceInfo};
use serde_json::Value;

pub(crate) use self::kubernetes::is_url;
pub(crate) use self::library::{parse_duration, regex};
pub use self::typed::{Evaluation, Typed};
pub(crate) use self::value::Val;

/// The parser recurses once for each operator of a chain.
const MAX_OPERATORS: usize = 1000;
const MAX_DEPTH: usize = 250;

/// Why an expression does not compile, or gives no value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
}

impl Error {
    fn new(message: impl ToString) -> Self {
        Self { message: message.to_string() }
    }

    /// Whether the expression selected a field, key or index that the value does not have.
    pub fn is_missing_field(&self) -> bool {
        self.message.starts_with("no such key") || self.message.starts_with("index out of bounds")
    }
}

/// A parsed expression.
#[derive(Clone, Debug)]
pub struct Expression(Arc<(IdedExpr, SourceInfo)>);

impl Expression {
    /// Parses `source`, and checks that it uses only known functions and these `variables`.
    pub fn compile(source: &str, variables: &[&str]) -> Result<Self, Error> {
        let expression = Self::parse(source)?;
        check::check(&expression, &variables.iter().map(|name| (*name, check::Type::Dyn)).collect::<Vec<_>>())?;
        Ok(expression)
    }

    pub(crate) fn parse(source: &str) -> Result<Self, Error> {
        let too_deep = || Error::new("ERROR: <input>:-1:0: expression recursion limit exceeded: 250");
        if source.matches(['+', '-', '*', '/', '%', '.', '[', '<', '>', '=', '!']).count() > MAX_OPERATORS {
            return Err(too_deep());
        }
        let parser = cel::parser::Parser::new().enable_optional_syntax(true);
        let parsed = parser
            .parse_with_source_info(source)
            .map_err(|errors| Error::new(errors.to_string().replace("\n|", "\n |")))?;
        if depth(&parsed.0) > MAX_DEPTH { Err(too_deep()) } else { Ok(Self(Arc::new(parsed))) }
    }

    /// The text that was compiled.
    pub fn source(&self) -> &str {
        &self.0.1.source
    }

    /// Evaluates the expression with values for its variables.
    pub fn evaluate(&self, variables: &[(&str, &Value)]) -> Result<Value, Error> {
        let variables: Vec<_> = variables.iter().map(|(name, value)| (*name, Val::from_json(value, None))).collect();
        Ok(self.run(&variables)?.to_json())
    }

    pub(crate) fn run<'a>(&'a self, variables: &[(&'a str, Val<'a>)]) -> Result<Val<'a>, Error> {
        eval::run(&self.0.0, variables)
    }

    /// The longest chains of field names that the expression selects on `variable`.
    pub fn paths(&self, variable: &str) -> Vec<Vec<String>> {
        let mut paths = Vec::new();
        collect_paths(&self.0.0, variable, &mut paths);
        paths.retain(|path| !path.is_empty());
        paths
    }

    pub(crate) fn mentions(&self, variable: &str) -> bool {
        fn mentions(node: &IdedExpr, variable: &str) -> bool {
            matches!(&node.expr, Expr::Ident(name) if name == variable)
                || children(node).iter().any(|child| mentions(child, variable))
        }
        mentions(&self.0.0, variable)
    }
}

fn children(node: &IdedExpr) -> Vec<&IdedExpr> {
    match &node.expr {
        Expr::Call(call) => call.target.as_deref().into_iter().chain(&call.args).collect(),
        Expr::Comprehension(each) => {
            vec![&each.iter_range, &each.accu_init, &each.loop_cond, &each.loop_step, &each.result]
        }
        Expr::List(list) => list.elements.iter().collect(),
        Expr::Map(map) => map_entries(map).flat_map(|(key, value, _)| [key, value]).collect(),
        Expr::Select(select) => vec![&select.operand],
        _ => Vec::new(),
    }
}

/// The keys and values of a map literal, and whether each is optional.
fn map_entries(map: &cel::common::ast::MapExpr) -> impl Iterator<Item = (&IdedExpr, &IdedExpr, bool)> {
    map.entries.iter().filter_map(|entry| match &entry.expr {
        EntryExpr::MapEntry(entry) => Some((&entry.key, &entry.value, entry.optional)),
        EntryExpr::StructField(_) => None,
    })
}

fn identifier(node: &IdedExpr) -> Option<&str> {
    if let Expr::Ident(name) = &node.expr { Some(name) } else { None }
}

fn depth(node: &IdedExpr) -> usize {
    1 + children(node).into_iter().map(depth).max().unwrap_or(0)
}

/// The names by which `node` is reached from `variable`. Indexes into lists add none.
fn path_from(node: &IdedExpr, variable: &str) -> Option<Vec<String>> {
    let (parent, name) = match &node.expr {
        Expr::Ident(name) => return (name == variable).then(Vec::new),
        Expr::Select(select) => (&*select.operand, Some(select.field.clone())),
        Expr::Call(call) if ["_[_]", "_[?_]", "_?._"].contains(&call.func_name.as_str()) => {
            match &call.args.get(1)?.expr {
                Expr::Literal(LiteralValue::String(name)) => (&call.args[0], Some(name.inner().to_owned())),
                Expr::Literal(LiteralValue::Int(_)) => (&call.args[0], None),
                _ => return None,
            }
        }
        _ => return None,
    };
    Some(path_from(parent, variable)?.into_iter().chain(name).collect())
}

fn collect_paths(node: &IdedExpr, variable: &str, paths: &mut Vec<Vec<String>>) {
    if let Some(path) = path_from(node, variable) {
        return paths.push(path);
    }
    if let Expr::Comprehension(each) = &node.expr
        && let Some(list) = path_from(&each.iter_range, variable)
    {
        let mut inner = Vec::new();
        collect_paths(&each.loop_step, &each.iter_var, &mut inner);
        paths.extend(inner.into_iter().filter(|path| !path.is_empty()).map(|path| [list.clone(), path].concat()));
    }
    children(node).into_iter().for_each(|child| collect_paths(child, variable, paths));
}
