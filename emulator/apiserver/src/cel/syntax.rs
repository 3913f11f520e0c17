//! Parses an expression into a tree.
//!
//! The `cel` crate reads the grammar, with its macros off. Its tree is then put into ours, in which
//! a macro such as `all` stays a node of its own. cel-go expands macros to folds over a hidden
//! accumulator variable, so the checker and the costs account for that variable although the tree
//! does not have it.
//!
//! Upstream: `google/cel-go/parser/parser.go`, `macro.go`.
//!
//! Differences: an expression may nest 96 levels deep, not 250. Some syntax errors list more
//! expected tokens.

use std::sync::OnceLock;

use cel::common::ast::{CallExpr, EntryExpr, Expr, IdedExpr, LiteralValue, SourceInfo};
use regex::Regex;

use super::check::functions;
use super::problems::Problems;
use super::{Dialect, Error};
use crate::golang::regexp;

const MAX_CHARACTERS: usize = 100_000;
/// The types whose names have dots, and so look like selections.
const DOTTED_TYPES: [&str; 4] = [
    "google.protobuf.Duration",
    "google.protobuf.Timestamp",
    "net.CIDR",
    "net.IP",
];

#[derive(Debug)]
pub(super) struct Tree {
    pub(super) source: String,
    pub(super) root: Node,
    /// How many nodes there are.
    pub(super) size: usize,
}

#[derive(Debug)]
pub(super) struct Node {
    /// Counts from 0. The checker's tables are indexed by it.
    pub(super) id: usize,
    /// The byte of the source at which an error about this node points.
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
    /// The construction of a protobuf message, by the name of its type. No environment declares
    /// one.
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

/// An item of a list, or a value of a map. After a `?`, it is an optional that is left out if it is
/// empty.
#[derive(Debug)]
pub(super) struct Element {
    pub(super) value: Node,
    pub(super) is_optional: bool,
}

#[derive(Debug)]
pub(super) struct Call {
    /// The name with its namespace, as in `sets.contains`. Operators have names such as `_+_`.
    pub(super) function: String,
    /// Whether the first argument stands before the function's name.
    pub(super) has_receiver: bool,
    pub(super) arguments: Vec<Node>,
    /// The compiled form of a regular expression that is a literal argument. It is filled on first
    /// use.
    pub(super) pattern: OnceLock<Result<Regex, regexp::Error>>,
}

/// A macro that goes over a list or a map.
#[derive(Debug)]
pub(super) struct Loop {
    pub(super) action: Action,
    pub(super) range: Node,
    /// The name for an item of the list or a key of the map. If there is a `value` too, this names
    /// an index or a key.
    pub(super) variable: String,
    pub(super) value: Option<String>,
    pub(super) filter: Option<Node>,
    pub(super) body: Node,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Action {
    All,
    Exists,
    /// The condition of `exists_one` is kept as the loop's filter.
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
            Kind::Map(entries) => entries
                .iter()
                .flat_map(|(key, element)| [key, &element.value])
                .collect(),
            Kind::Call(call) => call.arguments.iter().collect(),
            Kind::Loop(each) => [&each.range]
                .into_iter()
                .chain(&each.filter)
                .chain([&each.body])
                .collect(),
            Kind::Let(binding) => vec![&binding.value, &binding.body],
        }
    }

    /// Its value, if it is a string literal.
    pub(super) fn as_text(&self) -> Option<&str> {
        if let Kind::Literal(LiteralValue::String(text)) = &self.kind {
            Some(text.inner())
        } else {
            None
        }
    }

    /// Whether the name `variable` appears in it.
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
        return Err(Error::new(format_args!(
            "ERROR: <input>:-1:0: expression code point size exceeds limit: {sizes}"
        )));
    }
    let problems = Problems::new(source);
    let (root, positions) = match cel::Env::default().parser().parse_with_source_info(source) {
        Ok(parsed) => parsed,
        Err(failure) => return Err(parse_error(failure, problems)),
    };
    let mut builder = Builder {
        positions: &positions,
        dialect,
        problems,
        size: 0,
    };
    let root = builder.node(root);
    builder.problems.into_result()?;
    Ok(Tree {
        source: source.to_owned(),
        root,
        size: builder.size,
    })
}

/// Rewords the parser's errors as cel-go's. The `cel` crate gives its errors no kind, so only their
/// text tells them apart.
fn parse_error(failure: cel::ParseErrors, mut problems: Problems) -> Error {
    // Kubernetes allows 250 levels, for which this parser would need more stack than a thread is
    // sure to have.
    if failure
        .errors
        .iter()
        .any(|error| error.msg.contains("Recursion limit"))
    {
        return Error::new("ERROR: <input>:-1:0: expression recursion limit exceeded: 96");
    }
    // After a syntax error, the parser also complains of the holes in its own tree. Leave those
    // out.
    let is_syntax_error = |error: &cel::ParseError| error.msg.starts_with("Syntax error");
    let mut errors = failure.errors;
    if errors.iter().any(is_syntax_error) {
        errors.retain(is_syntax_error);
    }
    for error in errors {
        problems.add_at(
            error.pos.0.unsigned_abs(),
            error.pos.1.unsigned_abs(),
            error.msg,
        );
    }
    problems.into_error()
}
/// The names in `a.b.c`, with their dots.
fn dotted_name(expression: &Expr) -> Option<String> {
    match expression {
        Expr::Ident(name) => Some(name.clone()),
        Expr::Select(select) => Some(format!(
            "{}.{}",
            dotted_name(&select.operand.expr)?,
            select.field
        )),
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
        self.positions
            .offset_for(expression.id)
            .map_or(0, |(start, _)| start as usize)
    }

    fn add(&mut self, offset: usize, kind: Kind) -> Node {
        self.size += 1;
        Node {
            id: self.size - 1,
            offset,
            kind,
        }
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
                Kind::Select(Box::new(Select {
                    operand,
                    field: select.field,
                    mode: Selection::Plain,
                }))
            }
            Expr::List(list) => {
                let items = list
                    .elements
                    .into_iter()
                    .enumerate()
                    .map(|(at, item)| Element {
                        value: self.node(item),
                        is_optional: list.optional_indices.contains(&at),
                    });
                Kind::List(items.collect())
            }
            Expr::Map(map) => {
                let entries = map.entries.into_iter().filter_map(|entry| {
                    let EntryExpr::MapEntry(entry) = entry.expr else {
                        return None;
                    };
                    Some((
                        self.node(entry.key),
                        Element {
                            value: self.node(entry.value),
                            is_optional: entry.optional,
                        },
                    ))
                });
                Kind::Map(entries.collect())
            }
            Expr::Call(call) => self.call(call, offset),
            Expr::Struct(message) => Kind::Message(message.type_name),
            Expr::Comprehension(_) | Expr::Unspecified => Kind::Literal(LiteralValue::Null),
        };
        self.add(offset, kind)
    }

    /// Makes a call, or the macro that has its name and number of arguments.
    fn call(&mut self, call: CallExpr, offset: usize) -> Kind {
        let CallExpr {
            func_name: mut function,
            mut target,
            args,
        } = call;
        // The parser reads `sets.contains(a, b)` as a method of a variable named `sets`.
        if let Some(namespace) = target.as_ref().and_then(|target| dotted_name(&target.expr)) {
            let qualified = format!("{namespace}.{function}");
            let is_bind =
                qualified == "cel.bind" && args.len() == 3 && self.dialect != Dialect::Kubernetes;
            if is_bind
                || functions::overloads(&qualified, self.dialect)
                    .next()
                    .is_some()
            {
                function = qualified;
                target = None;
            }
        }
        let has_receiver = target.is_some();
        let arguments = target
            .map(|target| *target)
            .into_iter()
            .chain(args)
            .map(|each| self.node(each))
            .collect();
        let call = Call {
            function,
            has_receiver,
            arguments,
            pattern: OnceLock::new(),
        };
        match (call.function.as_str(), has_receiver, call.arguments.len()) {
            ("has", false, 1) | ("_?._", false, 2) => self.selection(call.arguments),
            ("cel.bind", false, 3) => self.binding(Binding::Bind, call.arguments),
            ("optMap", true, 3) => self.binding(Binding::OptMap, call.arguments),
            ("optFlatMap", true, 3) => self.binding(Binding::OptFlatMap, call.arguments),
            ("all", true, 3 | 4) => self.repetition(Action::All, call, offset),
            ("exists", true, 3 | 4) => self.repetition(Action::Exists, call, offset),
            ("exists_one", true, 3 | 4) | ("existsOne", true, 4) => {
                self.repetition(Action::ExistsOne, call, offset)
            }
            ("existsOne", true, 3) if self.dialect == Dialect::Scenario => {
                self.repetition(Action::ExistsOne, call, offset)
            }
            ("filter", true, 3) | ("map", true, 3 | 4) | ("transformList", true, 4 | 5) => {
                self.repetition(Action::ToList, call, offset)
            }
            ("transformMap", true, 4 | 5) => self.repetition(Action::ToMap, call, offset),
            ("transformMapEntry", true, 4 | 5) => self.repetition(Action::MergeMaps, call, offset),
            ("sortBy", true, 3) if self.dialect == Dialect::Scenario => {
                self.repetition(Action::SortBy, call, offset)
            }
            _ => Kind::Call(call),
        }
    }

    /// `has(a.b)`, with one argument, or `a.?b`, with two.
    fn selection(&mut self, mut arguments: Vec<Node>) -> Kind {
        let operand = arguments.remove(0);
        if let Some(field) = arguments.first().and_then(Node::as_text) {
            return Kind::Select(Box::new(Select {
                operand,
                field: field.to_owned(),
                mode: Selection::Optional,
            }));
        }
        match operand.kind {
            Kind::Select(select) if select.mode != Selection::Optional => {
                Kind::Select(Box::new(Select {
                    mode: Selection::Test,
                    ..*select
                }))
            }
            other => {
                self.problems
                    .add(operand.offset, "invalid argument to has() macro");
                other
            }
        }
    }

    /// The name that a macro's argument declares. Reports `complaint` if the argument is not a
    /// plain name.
    fn variable(&mut self, node: &Node, complaint: &str) -> String {
        if let Kind::Name(name) = &node.kind {
            return name.clone();
        }
        self.problems.add(node.offset, complaint);
        String::new()
    }

    /// Makes a binding from its three arguments. Only `cel.bind` has the variable before its value.
    fn binding(&mut self, form: Binding, mut arguments: Vec<Node>) -> Kind {
        let (position, complaint) = match form {
            Binding::Bind => (0, "cel.bind() variable names must be simple identifiers"),
            Binding::OptMap => (1, "optMap() variable name must be a simple identifier"),
            Binding::OptFlatMap => (1, "optFlatMap() variable name must be a simple identifier"),
        };
        let variable = self.variable(&arguments.remove(position), complaint);
        let value = arguments.remove(0);
        Kind::Let(Box::new(Let {
            form,
            variable,
            value,
            body: arguments.remove(0),
        }))
    }

    /// Makes a loop. The arguments are the range, one or two variables, perhaps a filter, and the
    /// body.
    fn repetition(&mut self, action: Action, call: Call, offset: usize) -> Kind {
        let Call {
            function,
            mut arguments,
            ..
        } = call;
        let makes_list = matches!(function.as_str(), "map" | "filter");
        let complaint = if makes_list {
            "argument is not an identifier"
        } else {
            "argument must be a simple name"
        };
        let has_two_variables = !makes_list && arguments.len() > 3;
        let range = arguments.remove(0);
        let first = arguments.remove(0);
        let variable = self.variable(&first, complaint);
        let mut value = None;
        if has_two_variables {
            let second = arguments.remove(0);
            let name = self.variable(&second, complaint);
            if !variable.is_empty() && name == variable {
                self.problems.add(
                    second.offset,
                    format_args!("duplicate variable name: {variable}"),
                );
            }
            value = Some(name);
        }
        // `filter` and `exists_one` are written with a filter and no body, so give them one. The
        // first keeps the item, and the second only counts it.
        if function == "filter" {
            arguments.push(first);
        } else if action == Action::ExistsOne {
            arguments.push(self.add(offset, Kind::Literal(LiteralValue::Null)));
        }
        let filter = if arguments.len() == 2 {
            Some(arguments.remove(0))
        } else {
            None
        };
        Kind::Loop(Box::new(Loop {
            action,
            range,
            variable,
            value,
            filter,
            body: arguments.remove(0),
        }))
    }
}
