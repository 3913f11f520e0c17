//! The most that an expression can cost.
//!
//! Each node gives its cost and what is known of the size of its value. A size comes from a
//! literal, from the function that made the value, or from the value's path in the schema. A value
//! of unknown size is taken to be endless.
//!
//! Upstream: `google/cel-go/checker/cost.go`.

use cel::common::ast::LiteralValue;

use super::calls::{self, Argument};
pub(in crate::cel) use super::path::Root;
use super::path::{Path, Step};
use super::{NEW_LIST, NEW_MAP, total};
use crate::cel::check::Checked;
use crate::cel::syntax::{Action, Binding, Call, Kind, Let, Loop, Node, Selection};
use crate::cel::types::Type;

pub(in crate::cel) fn estimate(root: &Node, checked: &Checked, start: Root) -> u64 {
    Estimator {
        checked,
        root: start,
        scope: Vec::new(),
    }
    .visit(root)
    .cost
}

/// How many characters, bytes, items or entries a value has.
#[derive(Clone, Copy)]
pub(super) struct Size {
    pub(super) least: u64,
    pub(super) most: u64,
}

impl Size {
    pub(super) const UNKNOWN: Self = Self::up_to(u64::MAX);

    const fn exactly(size: u64) -> Self {
        Self {
            least: size,
            most: size,
        }
    }

    pub(super) const fn up_to(most: u64) -> Self {
        Self { least: 0, most }
    }

    pub(super) fn either(self, other: Self) -> Self {
        Self {
            least: self.least.min(other.least),
            most: self.most.max(other.most),
        }
    }

    pub(super) fn plus(self, other: Self) -> Self {
        Self {
            least: self.least.saturating_add(other.least),
            most: self.most.saturating_add(other.most),
        }
    }
}

/// The sizes of what is inside a list or a map that the expression has made.
#[derive(Clone, Copy)]
struct Contents {
    keys: Size,
    values: Size,
}

impl Contents {
    fn either(a: Option<Self>, b: Option<Self>) -> Option<Self> {
        a.zip(b).map(|(a, b)| Self {
            keys: a.keys.either(b.keys),
            values: a.values.either(b.values),
        })
    }
}

#[derive(Clone, Default)]
struct Estimate<'a> {
    cost: u64,
    size: Option<Size>,
    path: Path<'a>,
    /// The size of a variable, for when its path says nothing.
    size_otherwise: Option<Size>,
    contents: Option<Contents>,
}

fn is_scalar(of_type: &Type) -> bool {
    match of_type {
        Type::Optional(inner) => is_scalar(inner),
        _ => matches!(
            of_type,
            Type::Bool | Type::Int | Type::Uint | Type::Double | Type::Duration | Type::Timestamp
        ),
    }
}

struct Estimator<'a> {
    checked: &'a Checked,
    root: Root<'a>,
    /// The variables of the macros around the node, the innermost last.
    scope: Vec<(&'a str, Estimate<'a>)>,
}

impl<'a> Estimator<'a> {
    fn size(&self, node: &Node, estimate: &Estimate) -> Option<Size> {
        let declared = || {
            estimate
                .path
                .follow(self.root)
                .map(|declared| Size::up_to(declared.max_size))
        };
        let scalar = || is_scalar(&self.checked.types[node.id]).then_some(Size::exactly(1));
        estimate
            .size
            .or_else(declared)
            .or_else(scalar)
            .or(estimate.size_otherwise)
    }

    /// Visits a node, and settles its size before anything else can change its path.
    fn measure(&mut self, node: &'a Node) -> Estimate<'a> {
        let estimate = self.visit(node);
        Estimate {
            size: self.size(node, &estimate),
            ..estimate
        }
    }

    fn visit(&mut self, node: &'a Node) -> Estimate<'a> {
        let free = Estimate::default();
        match &node.kind {
            Kind::Literal(literal) => {
                let size = match literal {
                    LiteralValue::String(text) => text.inner().chars().count(),
                    LiteralValue::Bytes(bytes) => bytes.inner().len(),
                    _ => 1,
                };
                Estimate {
                    size: Some(Size::exactly(size as u64)),
                    ..free
                }
            }
            Kind::Name(name) => match self.scope.iter().rev().find(|(each, _)| each == name) {
                Some((_, variable)) => Estimate {
                    cost: 1,
                    ..variable.clone()
                },
                None => Estimate {
                    cost: 1,
                    path: Path::default().then(Step::Name(name)),
                    ..free
                },
            },
            Kind::Select(select) if select.mode == Selection::Optional => Estimate {
                cost: total([self.visit(&select.operand).cost, 1]),
                ..free
            },
            Kind::Select(select) if select.mode == Selection::Test => Estimate {
                cost: self.visit(&select.operand).cost,
                ..free
            },
            Kind::Select(select) => {
                let operand = self.visit(&select.operand);
                let is_charged = matches!(
                    self.checked.types[select.operand.id],
                    Type::Map(..) | Type::Object(_)
                );
                let path = operand.path.then(Step::Name(&select.field));
                Estimate {
                    cost: total([operand.cost, is_charged.into()]),
                    path,
                    ..free
                }
            }
            Kind::List(items) => {
                let (cost, values) = self.elements(items.iter().map(|item| &item.value));
                let contents = Some(Contents {
                    keys: Size::exactly(1),
                    values,
                });
                Estimate {
                    cost: total([cost, NEW_LIST]),
                    size: Some(Size::exactly(items.len() as u64)),
                    contents,
                    ..free
                }
            }
            Kind::Map(entries) => {
                let (of_keys, keys) = self.elements(entries.iter().map(|(key, _)| key));
                let (of_values, values) =
                    self.elements(entries.iter().map(|(_, element)| &element.value));
                let size = Some(Size::exactly(entries.len() as u64));
                Estimate {
                    cost: total([of_keys, of_values, NEW_MAP]),
                    size,
                    contents: Some(Contents { keys, values }),
                    ..free
                }
            }
            Kind::Call(call) => self.call(node, call),
            Kind::Loop(each) => self.repeat(each),
            Kind::Let(binding) => self.bind(binding),
            Kind::Message(_) => free,
        }
    }

    /// The cost of all the nodes, and a size that holds for each.
    fn elements(&mut self, nodes: impl Iterator<Item = &'a Node>) -> (u64, Size) {
        let estimates: Vec<_> = nodes.map(|node| self.measure(node)).collect();
        let sizes = estimates
            .iter()
            .map(|each| each.size.unwrap_or(Size::UNKNOWN));
        (
            sum(&estimates),
            sizes.reduce(Size::either).unwrap_or(Size::exactly(0)),
        )
    }

    fn call(&mut self, node: &'a Node, call: &'a Call) -> Estimate<'a> {
        // cel-go visits the receiver last. The order matters only to paths that share their
        // storage.
        let (receiver, others) = call.arguments.split_at(call.has_receiver.into());
        let mut parts: Vec<_> = others
            .iter()
            .chain(receiver)
            .map(|each| self.measure(each))
            .collect();
        parts.rotate_right(receiver.len());
        let mut result = Estimate {
            cost: sum(&parts),
            ..Estimate::default()
        };
        match (call.function.as_str(), &parts[..]) {
            ("_&&_" | "_||_", _) => return result,
            ("dyn", [inner]) => {
                return Estimate {
                    cost: total([inner.cost, 1]),
                    path: result.path,
                    ..inner.clone()
                };
            }
            ("_?_:_", [condition, a, b]) => {
                result.cost = total([condition.cost, a.cost.max(b.cost)]);
                result.size = Some(
                    a.size
                        .unwrap_or(Size::UNKNOWN)
                        .either(b.size.unwrap_or(Size::UNKNOWN)),
                );
                result.contents = Contents::either(a.contents, b.contents);
                return result;
            }
            ("_[_]", [container, _])
                if !matches!(self.checked.types[call.arguments[0].id], Type::Optional(_)) =>
            {
                result.size = container.contents.map(|contents| contents.values);
                result.path = container.path.then(Step::Elements);
            }
            ("_+_", [a, b]) => result.contents = Contents::either(a.contents, b.contents),
            _ => {}
        }
        let arguments = call.arguments.iter().zip(&parts).map(|(node, part)| {
            let elements = part
                .path
                .follow(self.root)
                .and_then(|declared| declared.elements.as_deref());
            let item_size = elements.map_or(u64::MAX, |elements| elements.max_size);
            Argument {
                node,
                of_type: &self.checked.types[node.id],
                size: part.size,
                item_size,
            }
        });
        let arguments: Vec<_> = arguments.collect();
        let mut worst = 0;
        for overload in &self.checked.overloads[node.id] {
            let (cost, size) = calls::price(call, overload, &arguments);
            worst = worst.max(cost);
            result.size = result.size.into_iter().chain(size).reduce(Size::either);
        }
        result.cost = total([result.cost, worst]);
        result.size = self.size(node, &result);
        result
    }

    fn repeat(&mut self, each: &'a Loop) -> Estimate<'a> {
        let range = self.visit(&each.range);
        let is_list = matches!(self.checked.types[each.range.id], Type::List(_));
        let variable = |step, size_otherwise| Estimate {
            path: range.path.then(step),
            size_otherwise,
            ..Estimate::default()
        };
        let key = || {
            variable(
                if is_list { Step::Indexes } else { Step::Keys },
                range.contents.map(|inside| inside.keys),
            )
        };
        let value = || variable(Step::Elements, range.contents.map(|inside| inside.values));
        let outer = self.scope.len();
        self.scope.push((
            &each.variable,
            if is_list && each.value.is_none() {
                value()
            } else {
                key()
            },
        ));
        self.scope
            .extend(each.value.as_deref().map(|name| (name, value())));
        let filter = each
            .filter
            .as_ref()
            .map_or(0, |filter| self.visit(filter).cost);
        let body = self.measure(&each.body);
        self.scope.truncate(outer);
        // cel-go's accumulator variable has a cost: once to start it and read it at the end, and
        // again for each item.
        let (once, for_each) = match each.action {
            Action::All => (1, 3),
            Action::Exists => (1, 4),
            Action::ExistsOne => (2, 2),
            Action::ToList | Action::SortBy => (NEW_LIST + 1, NEW_LIST + 2),
            Action::ToMap => (NEW_MAP + 1, 3),
            Action::MergeMaps => (NEW_MAP + 1, 2),
        };
        let count = self.size(&each.range, &range).unwrap_or(Size::UNKNOWN);
        let cost = total([
            range.cost,
            once,
            count
                .most
                .saturating_mul(total([for_each, filter, body.cost])),
        ]);
        let is_test = matches!(
            each.action,
            Action::All | Action::Exists | Action::ExistsOne
        );
        let values = Size::up_to(body.size.unwrap_or(Size::UNKNOWN).most);
        let contents = (each.action == Action::ToList).then_some(Contents {
            keys: Size::exactly(1),
            values,
        });
        Estimate {
            cost,
            size: Some(if is_test { Size::exactly(1) } else { count }),
            contents,
            ..Estimate::default()
        }
    }

    fn bind(&mut self, binding: &'a Let) -> Estimate<'a> {
        let value = self.measure(&binding.value);
        let is_plain = binding.form == Binding::Bind;
        let variable = Estimate {
            size: None,
            size_otherwise: value.size,
            ..value.clone()
        };
        self.scope.push((
            &binding.variable,
            if is_plain {
                variable
            } else {
                Estimate::default()
            },
        ));
        let body = self.measure(&binding.body);
        self.scope.pop();
        let cost = total([NEW_LIST, value.cost, body.cost]);
        if is_plain {
            return Estimate {
                cost,
                path: Path::default(),
                ..body
            };
        }
        // cel-go evaluates the optional twice, to test it and to unwrap it. `optMap` then wraps the
        // result again.
        let calls = if binding.form == Binding::OptMap {
            3
        } else {
            2
        };
        Estimate {
            cost: total([cost, value.cost, calls]),
            ..Estimate::default()
        }
    }
}

fn sum(estimates: &[Estimate]) -> u64 {
    estimates
        .iter()
        .fold(0, |sum, each| sum.saturating_add(each.cost))
}
