//! The tree of an expression.
//!
//! The `cel` crate reads the grammar, with its macros off. Its tree is then put into ours, in which a macro such as
//! `all` stays what it is. cel-go expands macros to folds over a hidden variable, so the checker and the costs account
//! for that variable without its being here.

use std::sync::OnceLock;

use cel::common::ast::{CallExpr, EntryExpr, Expr, IdedExpr, LiteralValue, SourceInfo};
use regex::Regex;

use super::check::functions;
use super::problems::Problems;
use super::{Dialect, Error};
use crate::golang::regexp;

const MAX_CHARACTERS: usize = 100_000;
/// The types whose names have dots, and so look like selections.
pub(super) const DOTTED_TYPES: [&str; 4] =
    ["google.protobuf.Duration", "google.protobuf.Timestamp", "net.CIDR", "net.IP"];

#[derive(Debug)]
pub(super) struct Tree {
    pub(super) source: String,
    pub(super) root: Node,
    /// How many nodes there are.
    pub(super) size: usize,
}

#[derive(Debug)]
pub(super) struct Node {
    /// Counts from 0, to index what is found out about the nodes.
    pub(super) id: usize,
    /// Where an error about it points, in bytes.
    pub(super) offset: usize,
    pub(super) kind: Kind,
}

#[derive(Debug)]
pub(super) enum Kind {
    Literal(LiteralValue),
    Name(String),
    Select(Box<Select>),
    List(Vec<Element>),
    Map(Vec<(Node, Element)>),
    Call(Call),
    Loop(Box<Loop>),
    Let(Box<Let>),
    /// The making of a message, by the name of its type. No environment has one.
    Message(String),
}

#[derive(Debug)]
pub(super) struct Select {
    pub(super) operand: Node,
    pub(super) field: String,
    pub(super) mode: Selection,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Selection {
    /// `a.b`
    Plain,
    /// `a.?b`
    Optional,
    /// `has(a.b)`
    Test,
}

/// An item of a list, or a value of a map. After a `?`, it is an optional that is left out if it is empty.
#[derive(Debug)]
pub(super) struct Element {
    pub(super) value: Node,
    pub(super) is_optional: bool,
}

#[derive(Debug)]
pub(super) struct Call {
    /// With its namespace, as in `sets.contains`. Operators have names such as `_+_`.
    pub(super) function: String,
    /// Whether the first argument stands before the function's name.
    pub(super) has_receiver: bool,
    pub(super) arguments: Vec<Node>,
    /// The argument that is a regular expression, if it is a literal, once it has been needed.
    pub(super) pattern: OnceLock<Result<Regex, regexp::Error>>,
}

/// A macro that goes over a list or a map.
#[derive(Debug)]
pub(super) struct Loop {
    pub(super) action: Action,
    pub(super) range: Node,
    /// An item of the list or a key of the map. With `value`, an index or a key.
    pub(super) variable: String,
    pub(super) value: Option<String>,
    pub(super) filter: Option<Node>,
    pub(super) body: Node,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Action {
    All,
    Exists,
    /// Its condition is the filter.
    ExistsOne,
    /// `map`, `filter` and `transformList`.
    ToList,
    ToMap,
    /// `transformMapEntry`.
    MergeMaps,
    SortBy,
}

/// A macro that gives a value a name.
#[derive(Debug)]
pub(super) struct Let {
    pub(super) form: Binding,
    pub(super) variable: String,
    pub(super) value: Node,
    pub(super) body: Node,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Binding {
    Bind,
    OptMap,
    OptFlatMap,
}

impl Node {
    pub(super) fn children(&self) -> Vec<&Self> {
        match &self.kind {
            Kind::Literal(_) | Kind::Name(_) | Kind::Message(_) => Vec::new(),
            Kind::Select(select) => vec![&select.operand],
            Kind::List(items) => items.iter().map(|item| &item.value).collect(),
            Kind::Map(entries) => entries.iter().flat_map(|(key, element)| [key, &element.value]).collect(),
            Kind::Call(call) => call.arguments.iter().collect(),
            Kind::Loop(each) => [&each.range].into_iter().chain(&each.filter).chain([&each.body]).collect(),
            Kind::Let(binding) => vec![&binding.value, &binding.body],
        }
    }

    /// Its value, if it is a string literal.
    pub(super) fn as_text(&self) -> Option<&str> {
        if let Kind::Literal(LiteralValue::String(text)) = &self.kind { Some(text.inner()) } else { None }
    }

    /// Whether it reads `variable` from outside itself.
    pub(super) fn mentions(&self, variable: &str) -> bool {
        match &self.kind {
            Kind::Name(name) => name == variable,
            _ => self.children().iter().any(|child| child.mentions(variable)),
        }
    }

    /// Whether cel-go works out its value once, before any run, which makes it free.
    pub(super) fn is_constant(&self) -> bool {
        let may_be = match &self.kind {
            Kind::Literal(_) | Kind::List(_) | Kind::Map(_) => true,
            Kind::Call(call) => functions::CONVERSIONS.contains(&call.function.as_str()),
            _ => false,
        };
        may_be && self.children().into_iter().all(Self::is_constant)
    }
}

pub(super) fn parse(source: &str, dialect: Dialect) -> Result<Tree, Error> {
    let length = source.chars().count();
    if length > MAX_CHARACTERS {
        let sizes = format!("size: {length}, limit {MAX_CHARACTERS}");
        return Err(Error::new(format_args!("ERROR: <input>:-1:0: expression code point size exceeds limit: {sizes}")));
    }
    let mut problems = Problems::new(source);
    let (root, positions) = match cel::Env::default().parser().parse_with_source_info(source) {
        Ok(parsed) => parsed,
        // Kubernetes allows 250 levels, for which this parser would need more stack than a thread is sure to have.
        Err(failure) if failure.errors.iter().any(|error| error.msg.contains("Recursion limit")) => {
            return Err(Error::new("ERROR: <input>:-1:0: expression recursion limit exceeded: 96"));
        }
        Err(failure) => {
            // After a syntax error, the parser also complains of the holes in its own tree.
            let has_cause = failure.errors.iter().any(|error| error.msg.starts_with("Syntax error"));
            for error in failure.errors.into_iter().filter(|error| !has_cause || error.msg.starts_with("Syntax error"))
            {
                problems.add_at(error.pos.0.unsigned_abs(), error.pos.1.unsigned_abs(), error.msg);
            }
            return Err(problems.into_error());
        }
    };
    let mut builder = Builder { positions: &positions, dialect, problems, size: 0 };
    let root = builder.node(root);
    builder.problems.into_result()?;
    Ok(Tree { source: source.to_owned(), root, size: builder.size })
}

/// The names in `a.b.c`, with their dots.
fn dotted_name(expression: &Expr) -> Option<String> {
    match expression {
        Expr::Ident(name) => Some(name.clone()),
        Expr::Select(select) => Some(format!("{}.{}", dotted_name(&select.operand.expr)?, select.field)),
        _ => None,
    }
}

struct Builder<'a> {
    positions: &'a SourceInfo,
    dialect: Dialect,
    problems: Problems<'a>,
    size: usize,
}

impl Builder<'_> {
    fn offset(&self, expression: &IdedExpr) -> usize {
        self.positions.offset_for(expression.id).map_or(0, |(start, _)| start as usize)
    }

    fn add(&mut self, offset: usize, kind: Kind) -> Node {
        self.size += 1;
        Node { id: self.size - 1, offset, kind }
    }

    fn node(&mut self, expression: IdedExpr) -> Node {
        let offset = self.offset(&expression);
        let is_type = |name: &String| DOTTED_TYPES.contains(&name.as_str());
        if let Some(name) = dotted_name(&expression.expr).filter(is_type) {
            return self.add(offset, Kind::Name(name));
        }
        let kind = match expression.expr {
            Expr::Literal(literal) => Kind::Literal(literal),
            Expr::Ident(name) => Kind::Name(name.trim_start_matches('.').to_owned()),
            Expr::Select(select) => {
                let operand = self.node(*select.operand);
                Kind::Select(Box::new(Select { operand, field: select.field, mode: Selection::Plain }))
            }
            Expr::List(list) => {
                let items = list.elements.into_iter().enumerate().map(|(at, item)| Element {
                    value: self.node(item),
                    is_optional: list.optional_indices.contains(&at),
                });
                Kind::List(items.collect())
            }
            Expr::Map(map) => {
                let entries = map.entries.into_iter().filter_map(|entry| {
                    let EntryExpr::MapEntry(entry) = entry.expr else { return None };
                    Some((self.node(entry.key), Element { value: self.node(entry.value), is_optional: entry.optional }))
                });
                Kind::Map(entries.collect())
            }
            Expr::Call(call) => self.call(call, offset),
            Expr::Struct(message) => Kind::Message(message.type_name),
            Expr::Comprehension(_) | Expr::Unspecified => Kind::Literal(LiteralValue::Null),
        };
        self.add(offset, kind)
    }

    fn call(&mut self, call: CallExpr, offset: usize) -> Kind {
        let CallExpr { func_name: mut function, mut target, args } = call;
        if let Some(namespace) = target.as_ref().and_then(|target| dotted_name(&target.expr)) {
            let qualified = format!("{namespace}.{function}");
            let is_bind = qualified == "cel.bind" && args.len() == 3 && self.dialect != Dialect::Kubernetes;
            if is_bind || functions::overloads(&qualified, self.dialect).next().is_some() {
                function = qualified;
                target = None;
            }
        }
        let has_receiver = target.is_some();
        let arguments = target.map(|target| *target).into_iter().chain(args).map(|each| self.node(each)).collect();
        let call = Call { function, has_receiver, arguments, pattern: OnceLock::new() };
        match (call.function.as_str(), has_receiver, call.arguments.len()) {
            ("has", false, 1) | ("_?._", false, 2) => self.selection(call.arguments),
            ("cel.bind", false, 3) => self.binding(Binding::Bind, call.arguments),
            ("optMap", true, 3) => self.binding(Binding::OptMap, call.arguments),
            ("optFlatMap", true, 3) => self.binding(Binding::OptFlatMap, call.arguments),
            ("all", true, 3 | 4) => self.repetition(Action::All, call, offset),
            ("exists", true, 3 | 4) => self.repetition(Action::Exists, call, offset),
            ("exists_one", true, 3 | 4) | ("existsOne", true, 4) => self.repetition(Action::ExistsOne, call, offset),
            ("existsOne", true, 3) if self.dialect == Dialect::Scenario => {
                self.repetition(Action::ExistsOne, call, offset)
            }
            ("filter", true, 3) | ("map", true, 3 | 4) | ("transformList", true, 4 | 5) => {
                self.repetition(Action::ToList, call, offset)
            }
            ("transformMap", true, 4 | 5) => self.repetition(Action::ToMap, call, offset),
            ("transformMapEntry", true, 4 | 5) => self.repetition(Action::MergeMaps, call, offset),
            ("sortBy", true, 3) if self.dialect == Dialect::Scenario => self.repetition(Action::SortBy, call, offset),
            _ => Kind::Call(call),
        }
    }

    /// `has(a.b)`, with one argument, or `a.?b`, with two.
    fn selection(&mut self, mut arguments: Vec<Node>) -> Kind {
        let operand = arguments.remove(0);
        if let Some(field) = arguments.first().and_then(Node::as_text) {
            return Kind::Select(Box::new(Select { operand, field: field.to_owned(), mode: Selection::Optional }));
        }
        match operand.kind {
            Kind::Select(select) if select.mode != Selection::Optional => {
                Kind::Select(Box::new(Select { mode: Selection::Test, ..*select }))
            }
            other => {
                self.problems.add(operand.offset, "invalid argument to has() macro");
                other
            }
        }
    }

    fn variable(&mut self, node: &Node, complaint: &str) -> String {
        if let Kind::Name(name) = &node.kind {
            return name.clone();
        }
        self.problems.add(node.offset, complaint);
        String::new()
    }

    /// There are three arguments. Only `cel.bind` has the variable before its value.
    fn binding(&mut self, form: Binding, mut arguments: Vec<Node>) -> Kind {
        let (position, complaint) = match form {
            Binding::Bind => (0, "cel.bind() variable names must be simple identifiers"),
            Binding::OptMap => (1, "optMap() variable name must be a simple identifier"),
            Binding::OptFlatMap => (1, "optFlatMap() variable name must be a simple identifier"),
        };
        let variable = self.variable(&arguments.remove(position), complaint);
        let value = arguments.remove(0);
        Kind::Let(Box::new(Let { form, variable, value, body: arguments.remove(0) }))
    }

    /// The arguments are the range, one or two variables, perhaps a filter, and the body.
    fn repetition(&mut self, action: Action, call: Call, offset: usize) -> Kind {
        let Call { function, mut arguments, .. } = call;
        let makes_list = matches!(function.as_str(), "map" | "filter");
        let complaint = if makes_list { "argument is not an identifier" } else { "argument must be a simple name" };
        let has_two_variables = !makes_list && arguments.len() > 3;
        let range = arguments.remove(0);
        let first = arguments.remove(0);
        let variable = self.variable(&first, complaint);
        let second = has_two_variables.then(|| arguments.remove(0));
        let value = second.as_ref().map(|second| self.variable(second, complaint));
        if let Some(second) = second.filter(|_| !variable.is_empty() && value.as_ref() == Some(&variable)) {
            self.problems.add(second.offset, format_args!("duplicate variable name: {variable}"));
        }
        // These two have a filter and no body: one keeps the item, and the other counts it.
        if function == "filter" {
            arguments.push(first);
        } else if action == Action::ExistsOne {
            arguments.push(self.add(offset, Kind::Literal(LiteralValue::Null)));
        }
        let filter = (arguments.len() == 2).then(|| arguments.remove(0));
        Kind::Loop(Box::new(Loop { action, range, variable, value, filter, body: arguments.remove(0) }))
    }
}
