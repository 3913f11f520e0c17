//! Checks the values that are written out in an expression whose types are right: durations, times,
//! patterns, the templates of `format`, and that a list or a map does not mix types. These are the
//! validators that Kubernetes turns on in cel-go.
//!
//! Upstream: `google/cel-go/cel/validator.go`, `google/cel-go/ext/formatting.go`.

use super::Type;
use crate::cel::library::template::{self, Piece, TemplateError};
use crate::cel::problems::Problems;
use crate::cel::syntax::{Call, Element, Kind, Node};
use crate::golang::{regexp, time};

pub(super) fn check(root: &Node, types: &[Type], problems: &mut Problems) {
    Literals { types, problems }.visit(root, false);
}

struct Literals<'a, 'source> {
    types: &'a [Type],
    problems: &'a mut Problems<'source>,
}

impl Literals<'_, '_> {
    /// `may_mix` is true anywhere inside a call of `format`, where a list may hold several types.
    fn visit(&mut self, node: &Node, mut may_mix: bool) {
        match &node.kind {
            Kind::Call(call) if call.function == "format" => {
                self.template(node, call);
                may_mix = true;
            }
            Kind::Call(call) => self.argument(call),
            Kind::List(items) if !may_mix => {
                let items = items
                    .iter()
                    .map(|item| (&item.value, self.element_type(item)));
                self.refuse_mixture(items.collect(), 1);
            }
            Kind::Map(entries) if !may_mix => {
                let keys = entries
                    .iter()
                    .map(|(key, _)| (key, self.types[key.id].clone()));
                self.refuse_mixture(keys.collect(), usize::MAX);
                let values = entries
                    .iter()
                    .map(|(_, value)| (&value.value, self.element_type(value)));
                self.refuse_mixture(values.collect(), usize::MAX);
            }
            _ => {}
        }
        for child in node.children() {
            self.visit(child, may_mix);
        }
    }

    fn element_type(&self, element: &Element) -> Type {
        match &self.types[element.value.id] {
            Type::Optional(inner) if element.is_optional => (**inner).clone(),
            other => other.clone(),
        }
    }

    /// Reports up to `limit` elements whose type is not that of the first.
    fn refuse_mixture(&mut self, elements: Vec<(&Node, Type)>, limit: usize) {
        let Some((_, first)) = elements.first() else {
            return;
        };
        for (node, found) in elements
            .iter()
            .filter(|(_, of_type)| of_type != first)
            .take(limit)
        {
            self.problems.add(
                node.offset,
                format_args!("expected type '{first}' but found '{found}'"),
            );
        }
    }

    /// Checks the first argument inside the brackets, if it is a literal. In
    /// `matches(text, pattern)` that is the text and not the pattern, as it is upstream.
    fn argument(&mut self, call: &Call) {
        let Some(argument) = call.arguments.get(usize::from(call.has_receiver)) else {
            return;
        };
        let Some(text) = argument.as_text() else {
            return;
        };
        let is_valid = match call.function.as_str() {
            "duration" => time::parse_duration(text).is_some(),
            "timestamp" => time::parse_rfc3339(text).is_some() && !text.starts_with("0000"),
            "matches" => regexp::check(text).is_ok(),
            _ => true,
        };
        if !is_valid {
            self.problems.add(
                argument.offset,
                format_args!("invalid {} argument", call.function),
            );
        }
    }

    /// The part of `value` that the formatting verb cannot show, if there is one.
    fn unfit<'n>(&self, verb: char, value: &'n Node) -> Option<&'n Node> {
        match &self.types[value.id] {
            Type::Dyn => None,
            of_type if !template::accepts(verb, of_type.name()) => Some(value),
            _ if !matches!(value.kind, Kind::List(_) | Kind::Map(_)) => None,
            _ => value
                .children()
                .into_iter()
                .find_map(|part| self.unfit(verb, part)),
        }
    }

    /// Checks a call of `format` whose template and list of values are both literals.
    fn template(&mut self, node: &Node, call: &Call) {
        let [
            text,
            Node {
                kind: Kind::List(values),
                ..
            },
        ] = &call.arguments[..]
        else {
            return;
        };
        let Some(text) = text.as_text() else { return };
        let mut used = 0;
        for piece in template::pieces(text) {
            let verb = match piece {
                Ok(Piece::Text(_)) => continue,
                Ok(Piece::Clause { verb, .. }) => verb,
                Err(error) => return self.problems.add(node.offset, error),
            };
            let Some(Element { value, .. }) = values.get(used) else {
                return self
                    .problems
                    .add(node.offset, TemplateError::TooFewValues(used));
            };
            if let Some(wrong) = self.unfit(verb, value) {
                return self.problems.add(
                    wrong.offset,
                    TemplateError::wrong_type(verb, self.types[wrong.id].name()),
                );
            }
            used += 1;
        }
        if values.len() > used {
            let counts = format!("(expected {used}, got {})", values.len());
            self.problems.add(
                node.offset,
                format_args!("too many arguments supplied to string.format {counts}"),
            );
        }
    }
}
