//! Checks the names and types of an expression before it runs, with the verdicts and messages of
//! cel-go.
//!
//! One walk gives each node a type, and notes which overloads each call may mean. It takes those
//! from `functions` and `signatures`, and works out type variables with `unify`. It goes on after a
//! mistake, so that all of them are reported. If there was none, `literals` looks at the values
//! that are written out.
//!
//! Upstream: `google/cel-go/checker/checker.go`.

pub(super) mod functions;
mod literals;
mod signatures;
mod unify;

use std::fmt::Display;

use cel::common::ast::LiteralValue;

use self::functions::Overload;
use self::unify::{Variables, wider};
use super::library::{authorizer, network};
use super::problems::Problems;
use super::syntax::{Action, Binding, Call, Element, Kind, Let, Loop, Node, Selection, Tree};
use super::types::{Type, escape};
use super::{Dialect, Error};

/// What the checker found out, by the ids of the nodes.
pub(super) struct Checked {
    pub(super) types: Vec<Type>,
    /// For a call, the overloads that fit its arguments. With a `dyn` among those, there can be
    /// several.
    pub(super) overloads: Vec<Vec<&'static Overload>>,
}

pub(super) fn check(
    tree: &Tree,
    dialect: Dialect,
    variables: &[(&str, Type)],
) -> Result<Checked, Error> {
    let mut checker = Checker {
        dialect,
        scope: variables.to_vec(),
        variables: Variables::default(),
        problems: Problems::new(&tree.source),
        found: Checked {
            types: vec![Type::Dyn; tree.size],
            overloads: vec![Vec::new(); tree.size],
        },
    };
    checker.visit(&tree.root);
    let Checker {
        variables,
        mut problems,
        mut found,
        ..
    } = checker;
    for of_type in &mut found.types {
        *of_type = variables.settle(of_type);
    }
    if problems.is_empty() && dialect != Dialect::Scenario {
        literals::check(&tree.root, &found.types, &mut problems);
    }
    problems.into_result().map(|()| found)
}

/// The type that a name such as `int` stands for.
pub(super) fn named_type(name: &str) -> Option<Type> {
    use Type::*;
    let simple = [
        Bool, Int, Uint, Double, String, Bytes, Null, Duration, Timestamp,
    ];
    let composed = [
        Type::list(Dyn),
        Type::map(Dyn, Dyn),
        Type::optional(Dyn),
        Meta(Dyn.into()),
    ];
    let addresses = [Opaque(network::IP), Opaque(network::CIDR)];
    simple
        .into_iter()
        .chain(composed)
        .chain(addresses)
        .find(|of_type| of_type.name() == name)
}

/// The type as plain JSON has it, where a struct is a map, all numbers are alike, and anything can
/// be null.
fn as_plain(of_type: &Type) -> Type {
    match of_type {
        Type::Object(_) => Type::map(Type::String, Type::Dyn),
        Type::Uint | Type::Double => Type::Int,
        Type::Null => Type::Dyn,
        _ => of_type.with_parts(as_plain),
    }
}

/// What a macro goes over.
struct RangeType {
    /// The type of a list's indexes, or of a map's keys.
    key: Type,
    /// The type of a list's items, or of a map's values.
    value: Type,
    is_list: bool,
}
struct Checker<'a> {
    dialect: Dialect,
    /// The innermost variable is the last.
    scope: Vec<(&'a str, Type)>,
    variables: Variables,
    problems: Problems<'a>,
    found: Checked,
}

impl<'a> Checker<'a> {
    fn refuse(&mut self, node: &Node, message: impl Display) -> Type {
        self.problems.add(node.offset, message);
        Type::Error
    }

    fn undeclared(&mut self, node: &Node, name: &str) -> Type {
        self.refuse(
            node,
            format_args!("undeclared reference to '{name}' (in container '')"),
        )
    }

    fn mismatch(&mut self, node: &Node, wanted: &Type, found: &Type) -> Type {
        self.refuse(
            node,
            format_args!("expected type '{wanted}' but found '{found}'"),
        )
    }

    fn variable(&self, name: &str) -> Option<Type> {
        self.scope
            .iter()
            .rev()
            .find(|(each, _)| *each == name)
            .map(|(_, of_type)| of_type.clone())
    }

    fn visit(&mut self, node: &'a Node) -> Type {
        let of_type = match &node.kind {
            Kind::Literal(literal) => match literal {
                LiteralValue::Null => Type::Null,
                LiteralValue::Boolean(_) => Type::Bool,
                LiteralValue::Int(_) => Type::Int,
                LiteralValue::UInt(_) => Type::Uint,
                LiteralValue::Double(_) => Type::Double,
                LiteralValue::String(_) => Type::String,
                LiteralValue::Bytes(_) => Type::Bytes,
            },
            Kind::Name(name) => {
                let known = self
                    .variable(name)
                    .or_else(|| Some(Type::Meta(named_type(name)?.into())));
                known.unwrap_or_else(|| self.undeclared(node, name))
            }
            Kind::Select(select) => {
                let operand = self.visit(&select.operand);
                let member = self.select(node, &operand, &select.field);
                match select.mode {
                    Selection::Test => Type::Bool,
                    Selection::Optional
                        if !matches!(self.variables.resolve(&operand), Type::Optional(_)) =>
                    {
                        Type::optional(member)
                    }
                    _ => member,
                }
            }
            Kind::List(items) => {
                let mut item_type = None;
                for item in items {
                    item_type = Some(self.element(item_type, item));
                }
                Type::list(item_type.unwrap_or_else(|| self.variables.fresh()))
            }
            Kind::Map(entries) => self.map(entries),
            Kind::Call(call) => self.call(node, call),
            Kind::Loop(each) => self.repeat(node, each),
            Kind::Let(binding) => self.bind(node, binding),
            Kind::Message(name) => self.undeclared(node, name),
        };
        self.found.types[node.id] = of_type.clone();
        of_type
    }

    fn select(&mut self, node: &Node, operand: &Type, field: &str) -> Type {
        match self.variables.resolve(operand) {
            Type::Dyn | Type::Any | Type::Error => Type::Dyn,
            unknown @ Type::Variable(_) => {
                self.variables.fit(&Type::Dyn, &unknown);
                Type::Dyn
            }
            Type::Optional(inner) => Type::optional(self.select(node, &inner, field)),
            Type::Map(_, value) => (*value).clone(),
            Type::Object(object) => match object.field(field) {
                Some(declared) => declared.of_type.clone(),
                None if object.is_open => Type::Dyn,
                None => self.refuse(node, format_args!("undefined field '{field}'")),
            },
            Type::Opaque(name) if name.starts_with("kubernetes.") => {
                // `authorizer.requestResource` is a variable of its own, with a dot in its name.
                let dotted = self
                    .variable(&format!("authorizer.{field}"))
                    .filter(|_| name == authorizer::AUTHORIZER);
                dotted.unwrap_or_else(|| {
                    self.refuse(
                        node,
                        format_args!("unexpected failed resolution of '{name}'"),
                    )
                })
            }
            other => {
                self.refuse(
                    node,
                    format_args!("type '{other}' does not support field selection"),
                );
                Type::Dyn
            }
        }
    }

    /// The type of the elements of a literal, after one more of type `next`. A mixture is `dyn`
    /// here, and `literals` refuses it later.
    fn join(&mut self, so_far: Option<Type>, next: Type) -> Type {
        match so_far {
            None => next,
            Some(so_far) if self.variables.fit(&so_far, &next) => wider(&so_far, &next).clone(),
            Some(_) => Type::Dyn,
        }
    }

    fn element(&mut self, so_far: Option<Type>, element: &'a Element) -> Type {
        let of_type = match self.visit(&element.value) {
            Type::Optional(inner) if element.is_optional => (*inner).clone(),
            other if element.is_optional && !other.is_dynamic() => {
                self.mismatch(&element.value, &Type::optional(other.clone()), &other);
                other
            }
            other => other,
        };
        self.join(so_far, of_type)
    }

    fn map(&mut self, entries: &'a [(Node, Element)]) -> Type {
        let mut keys = None;
        let mut values = None;
        for (key, value) in entries {
            let of_key = self.visit(key);
            keys = Some(self.join(keys, of_key));
            values = Some(self.element(values, value));
        }
        Type::map(
            keys.unwrap_or_else(|| self.variables.fresh()),
            values.unwrap_or_else(|| self.variables.fresh()),
        )
    }

    /// Visits a node that must be a `bool`, and returns whether it is one.
    fn condition(&mut self, node: &'a Node) -> bool {
        let of_type = self.visit(node);
        let fits = self.variables.fit(&of_type, &Type::Bool);
        if !fits {
            self.mismatch(node, &Type::Bool, &of_type);
        }
        fits
    }

    fn call(&mut self, node: &Node, call: &'a Call) -> Type {
        if let ("_&&_" | "_||_", [left, right]) = (call.function.as_str(), &call.arguments[..]) {
            // Visit both sides, so that the mistakes of each are reported.
            let left_fits = self.condition(left);
            let right_fits = self.condition(right);
            return if left_fits && right_fits {
                Type::Bool
            } else {
                Type::Error
            };
        }
        let arguments: Vec<_> = call
            .arguments
            .iter()
            .map(|argument| self.visit(argument))
            .collect();
        // A scenario may index a struct like a map, as in `object['spec']`.
        if self.dialect == Dialect::Scenario
            && let ("_[_]", [object @ Type::Object(_), _]) =
                (call.function.as_str(), &arguments[..])
            && let Some(field) = call.arguments[1].as_text()
        {
            return self.select(node, object, &escape(field));
        }
        self.apply(node, &call.function, call.has_receiver, &arguments)
    }

    /// The result type of calling `function`. Reports a problem if no overload takes these
    /// arguments.
    fn apply(
        &mut self,
        node: &Node,
        function: &str,
        has_receiver: bool,
        arguments: &[Type],
    ) -> Type {
        if functions::overloads(function, self.dialect)
            .next()
            .is_none()
        {
            return self.undeclared(node, function);
        }
        let mut result = self.resolve(node, function, has_receiver, arguments);
        if result.is_none() && self.dialect == Dialect::Scenario {
            let plain: Vec<_> = arguments
                .iter()
                .map(|each| as_plain(&self.variables.resolve(each)))
                .collect();
            result = self.resolve(node, function, has_receiver, &plain);
        }
        result.unwrap_or_else(|| {
            let mut names: Vec<_> = arguments
                .iter()
                .map(|each| self.variables.settle(each).to_string())
                .collect();
            let receiver = if has_receiver {
                names.remove(0) + "."
            } else {
                String::new()
            };
            let signature = format!("{receiver}({})", names.join(", "));
            self.refuse(
                node,
                format_args!(
                    "found no matching overload for '{function}' applied to '{signature}'"
                ),
            )
        })
    }

    /// The result type of the overloads that fit the arguments, which is `dyn` if they disagree.
    fn resolve(
        &mut self,
        node: &Node,
        function: &str,
        has_receiver: bool,
        arguments: &[Type],
    ) -> Option<Type> {
        let mut result: Option<Type> = None;
        for overload in functions::overloads(function, self.dialect)
            .filter(|each| each.has_receiver == has_receiver)
        {
            // Each attempt gets type variables of its own for the `A` and `B` of the signature.
            let variable = self.variables.reserve(2);
            if self
                .variables
                .fit_all(arguments, &overload.parameter_types(variable))
            {
                self.found.overloads[node.id].push(overload);
                let gives = self.variables.resolve(&overload.result_type(variable));
                result = Some(if result.is_none_or(|other| other == gives) {
                    gives
                } else {
                    Type::Dyn
                });
            }
        }
        result
    }

    fn range(&mut self, range: &'a Node) -> RangeType {
        let of_type = self.visit(range);
        let map = |key, value| RangeType {
            key,
            value,
            is_list: false,
        };
        match self.variables.resolve(&of_type) {
            Type::List(item) => RangeType {
                key: Type::Int,
                value: (*item).clone(),
                is_list: true,
            },
            Type::Map(key, value) => map((*key).clone(), (*value).clone()),
            Type::Object(_) if self.dialect == Dialect::Scenario => map(Type::String, Type::Dyn),
            unknown @ (Type::Dyn | Type::Error | Type::Variable(_)) => {
                self.variables.fit(&Type::Dyn, &unknown);
                map(Type::Dyn, Type::Dyn)
            }
            other => {
                let problem = "cannot be range of a comprehension (must be list, map, or dynamic)";
                self.refuse(
                    range,
                    format_args!("expression of type '{other}' {problem}"),
                );
                map(Type::Error, Type::Error)
            }
        }
    }

    fn repeat(&mut self, node: &Node, each: &'a Loop) -> Type {
        let RangeType {
            key,
            value,
            is_list,
        } = self.range(&each.range);
        let outer = self.scope.len();
        let first = if is_list && each.value.is_none() {
            &value
        } else {
            &key
        };
        self.scope.push((&each.variable, first.clone()));
        self.scope
            .extend(each.value.as_deref().map(|name| (name, value.clone())));
        let filter = each.filter.as_ref().map(|filter| self.visit(filter));
        let result = match each.action {
            Action::All | Action::Exists => {
                self.condition(&each.body);
                Type::Bool
            }
            Action::ExistsOne => Type::Bool,
            Action::ToList => Type::list(self.visit(&each.body)),
            Action::ToMap => Type::map(key, self.visit(&each.body)),
            Action::MergeMaps => {
                let merged = Type::map(self.variables.fresh(), self.variables.fresh());
                let entries = self.visit(&each.body);
                if !self.variables.fit(&entries, &merged) {
                    let signature = format!(
                        "({}, {})",
                        self.variables.settle(&merged),
                        self.variables.settle(&entries)
                    );
                    let problem = "found no matching overload for 'cel.@mapInsert' applied to";
                    self.refuse(node, format_args!("{problem} '{signature}'"));
                }
                merged
            }
            Action::SortBy => {
                self.visit(&each.body);
                Type::list(value)
            }
        };
        self.scope.truncate(outer);
        // cel-go expands a filter to `filter ? next : accumulator`, so a filter that is not a
        // `bool` is reported as a wrong use of `?:`.
        if let Some(filter) = filter {
            let gathered = if each.action == Action::ExistsOne {
                Type::Int
            } else {
                result.clone()
            };
            self.apply(node, "_?_:_", false, &[filter, gathered.clone(), gathered]);
        }
        self.variables.resolve(&result)
    }

    fn bind(&mut self, node: &Node, binding: &'a Let) -> Type {
        let mut value = self.visit(&binding.value);
        if binding.form != Binding::Bind {
            self.apply(node, "hasValue", true, std::slice::from_ref(&value));
            value = self.apply(node, "value", true, &[value]);
        }
        self.scope.push((&binding.variable, value));
        let body = self.visit(&binding.body);
        self.scope.pop();
        match binding.form {
            Binding::Bind => body,
            Binding::OptMap => Type::optional(body),
            Binding::OptFlatMap => {
                let none = Type::optional(self.variables.fresh());
                self.apply(node, "_?_:_", false, &[Type::Bool, body, none])
            }
        }
    }
}
