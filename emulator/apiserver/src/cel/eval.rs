//! The interpreter, which decides what gets evaluated and in which order. Plain functions are in
//! `library`.
//!
//! It walks the tree, and adds up the cost as cel-go would. There, reading a variable costs 1, and
//! so does each field or index after it. What is made of literals alone is free.
//!
//! Upstream: `google/cel-go/interpreter/interpretable.go`, `attributes.go`, `runtimecost.go`.
//!
//! Differences: after a call that fails, the cost of a run may be off by a few units. A run is also
//! stopped when it has allocated too much.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use cel::common::ast::LiteralValue;

use super::cost::{self, CALL_LIMIT, NEW_LIST, NEW_MAP};
use super::library::authorizer::{self, Authorizer};
use super::library::{self, no_overload};
use super::syntax::{Action, Binding, Call, Element, Kind, Let, Loop, Node, Select, Selection};
use super::{Dialect, Error, Expression, Program, Val};

/// Some calls on `dyn` values cost 1 whatever they make, so the cost alone does not bound the
/// memory that a run takes.
const MAX_BYTES: usize = 1 << 30;

pub(crate) type Outcome<'a> = Result<Val<'a>, Error>;

/// The values that expressions can read. Each of a policy's variables is evaluated at most once for
/// all the expressions that share these inputs.
#[derive(Default)]
pub(crate) struct Inputs<'a> {
    values: Vec<(&'a str, Val<'a>)>,
    variables: &'a [(String, Expression)],
    known_variables: RefCell<BTreeMap<&'a str, Outcome<'a>>>,
    /// What evaluating a policy's variables has cost, and has not yet been added to the cost of a
    /// run.
    uncharged: Cell<u64>,
    authorizer: Option<&'a dyn Authorizer>,
}

/// The result of one run of an expression.
pub(crate) struct Run<'a> {
    pub(crate) outcome: Outcome<'a>,
    pub(crate) cost: u64,
    /// Each `all` that was reached, and whether it had an item. Only a scenario's run records
    /// these.
    pub(super) alls: BTreeMap<u64, bool>,
}

impl<'a> Inputs<'a> {
    pub(crate) fn new(values: impl IntoIterator<Item = (&'a str, Val<'a>)>) -> Self {
        Self {
            values: values.into_iter().collect(),
            ..Self::default()
        }
    }

    pub(crate) fn with_variables(mut self, variables: &'a [(String, Expression)]) -> Self {
        self.values.push(("variables", Val::Variables));
        Self { variables, ..self }
    }

    pub(crate) fn with_authorizer(mut self, authorizer: &'a dyn Authorizer) -> Self {
        self.values.push(("authorizer", authorizer::start()));
        Self {
            authorizer: Some(authorizer),
            ..self
        }
    }

    pub(crate) fn run(&self, expression: &'a Expression) -> Run<'a> {
        self.run_reading(expression, &expression.0.tree.root, Unset::Error)
    }

    /// Runs `node` of the expression, reading fields that are not set as `unset` says.
    pub(super) fn run_reading(
        &self,
        expression: &'a Expression,
        node: &'a Node,
        unset: Unset,
    ) -> Run<'a> {
        let program = &*expression.0;
        let alls = BTreeMap::new();
        let mut interpreter = Interpreter {
            inputs: self,
            program,
            scope: Vec::new(),
            spent: 0,
            bytes: 0,
            unset,
            alls,
        };
        let outcome = interpreter.eval(node);
        // `||` can overrule any error except the cost limit, so check the limit again at the end.
        let outcome = interpreter.check_limits().and(outcome);
        Run {
            outcome,
            cost: interpreter.spent + self.uncharged.take(),
            alls: interpreter.alls,
        }
    }

    fn variable(&self, name: &str) -> Option<Outcome<'a>> {
        if let Some(known) = self.known_variables.borrow().get(name) {
            return Some(known.clone());
        }
        let (name, expression) = self.variables.iter().find(|(each, _)| each == name)?;
        // The checker lets a variable see only those before it, but `dyn(variables)` gets around
        // that. This placeholder makes a variable that reads itself fail instead of recursing.
        self.known_variables
            .borrow_mut()
            .insert(name, Err(Error::no_such_key(name)));
        let Run { outcome, cost, .. } = self.run(expression);
        self.uncharged.set(cost);
        let failure = |cause| {
            Error::new(format_args!(
                "composited variable {name:?} fails to evaluate: {cause}"
            ))
        };
        let outcome = outcome.map_err(failure);
        self.known_variables
            .borrow_mut()
            .insert(name, outcome.clone());
        Some(outcome)
    }
}

/// The result of selecting a field that is not set.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Unset {
    /// An error, as in Kubernetes.
    Error,
    /// An error, also for a field that is null.
    OrNull,
    /// The default in its schema, unless that is text.
    Zero,
    /// The default in its schema.
    ZeroOrEmptyText,
}

struct Interpreter<'a, 'inputs> {
    inputs: &'inputs Inputs<'a>,
    program: &'a Program,
    /// The variables of the macros around the node. One may hold an error, which `&&` and `||` can
    /// still overrule.
    scope: Vec<(&'a str, Outcome<'a>)>,
    spent: u64,
    bytes: usize,
    unset: Unset,
    alls: BTreeMap<u64, bool>,
}

/// Whether cel-go takes the node for an attribute: a variable with fields and indexes. Reading the
/// variable is free when one attribute is inside another.
fn is_attribute(node: &Node) -> bool {
    match &node.kind {
        Kind::Name(_) | Kind::Select(_) => true,
        Kind::Call(call) => matches!(call.function.as_str(), "_[_]" | "_[?_]"),
        _ => false,
    }
}

impl<'a> Interpreter<'a, '_> {
    fn spend(&mut self, cost: u64) -> Result<(), Error> {
        self.spent = self.spent.saturating_add(cost);
        self.check_limits()
    }

    fn check_limits(&self) -> Result<(), Error> {
        if self.spent > CALL_LIMIT || self.bytes > MAX_BYTES {
            Err(Error::cost_limit())
        } else {
            Ok(())
        }
    }

    fn eval(&mut self, node: &'a Node) -> Outcome<'a> {
        match &node.kind {
            Kind::Literal(literal) => Ok(match literal {
                LiteralValue::Null => Val::Null,
                LiteralValue::Boolean(flag) => Val::Bool(**flag),
                LiteralValue::Int(number) => Val::Int(**number),
                LiteralValue::UInt(number) => Val::Uint(**number),
                LiteralValue::Double(number) => Val::Double(**number),
                LiteralValue::String(text) => Val::String(text.inner().into()),
                LiteralValue::Bytes(bytes) => Val::Bytes(bytes.inner().into()),
            }),
            Kind::Name(name) => self.name(name),
            Kind::Select(select) => self.select(select),
            Kind::List(items) => {
                self.spend(if node.is_constant() { 0 } else { NEW_LIST })?;
                let mut list = Vec::with_capacity(items.len());
                for item in items {
                    list.extend(self.element(item)?);
                }
                Ok(Val::list(list))
            }
            Kind::Map(entries) => {
                self.spend(if node.is_constant() { 0 } else { NEW_MAP })?;
                let mut map: Vec<(Val, Val)> = Vec::new();
                for (key, value) in entries {
                    let key = self.eval(key)?;
                    map.retain(|(earlier, _)| !earlier.equals(&key));
                    map.extend(self.element(value)?.map(|value| (key, value)));
                }
                Ok(Val::Map(Rc::new(map)))
            }
            Kind::Call(call) => self.call(node, call),
            Kind::Loop(each) => self.repeat(each, false),
            Kind::Let(binding) => self.bind(binding),
            Kind::Message(_) => Err(Error::new("unsupported expression")),
        }
    }

    /// Evaluates a branch of `?:`, or an index, and refunds the cost of reading its variable.
    fn eval_inside_attribute(&mut self, node: &'a Node) -> Outcome<'a> {
        let outcome = self.eval(node);
        self.spent = self.spent.saturating_sub(is_attribute(node).into());
        outcome
    }

    /// Evaluates what a field or an index is taken from. cel-go charges 1 to turn anything else
    /// into an attribute.
    fn eval_operand(&mut self, node: &'a Node) -> Outcome<'a> {
        self.spend((!is_attribute(node)).into())?;
        self.eval(node)
    }

    fn name(&mut self, name: &'a str) -> Outcome<'a> {
        let local = self
            .scope
            .iter()
            .rev()
            .find(|(each, _)| *each == name)
            .map(|(_, value)| value.clone());
        let given = || {
            self.inputs
                .values
                .iter()
                .find(|(each, _)| *each == name)
                .map(|(_, value)| Ok(value.clone()))
        };
        match local.or_else(given) {
            Some(outcome) => {
                self.spend(1)?;
                outcome?.readable()
            }
            None if super::check::named_type(name).is_some() => Ok(Val::Type(name)),
            None => Err(Error::new(format_args!("no such attribute(s): {name}"))),
        }
    }

    fn select(&mut self, select: &'a Select) -> Outcome<'a> {
        let operand = self.eval_operand(&select.operand)?;
        let special = match (&operand, self.inputs.authorizer) {
            (Val::Variables, _) => self.variable(&select.field),
            (Val::Access(..), Some(authorizer)) => {
                Some(Ok(authorizer::request_resource(authorizer)))
            }
            _ => None,
        };
        let found = match special {
            Some(outcome) if select.mode == Selection::Plain => outcome?,
            Some(outcome) => Val::optional(Some(outcome?)),
            None => self.member(
                &operand,
                &Val::String(select.field.as_str().into()),
                select.mode != Selection::Plain,
            )?,
        };
        match found {
            Val::Optional(found) if select.mode == Selection::Test => {
                Ok(Val::Bool(found.is_some()))
            }
            Val::Optional(None) => Ok(found),
            _ => {
                self.spend(1)?;
                Ok(found)
            }
        }
    }

    /// Evaluates one of a policy's variables. That is a run of its own, which must not be charged
    /// for the variables that this run has read so far.
    fn variable(&mut self, name: &str) -> Option<Outcome<'a>> {
        let uncharged = self.inputs.uncharged.take();
        let outcome = self.inputs.variable(name);
        self.inputs.uncharged.update(|cost| cost + uncharged);
        outcome
    }

    /// Selects a field, key or index, and treats one that is not set as `self.unset` says.
    fn member(&self, operand: &Val<'a>, key: &Val, optional: bool) -> Outcome<'a> {
        let found = library::index(operand, key, optional).and_then(Val::readable);
        let is_unset = found
            .as_ref()
            .map_or_else(Error::is_missing_field, |value| matches!(value, Val::Null));
        if self.unset == Unset::Error || !is_unset {
            return found;
        }
        if !matches!(
            operand,
            Val::Object(..) | Val::Map(_) | Val::List(..) | Val::Null
        ) {
            // No later state of the object would make this right, so a scenario should not wait for
            // one.
            return Err(no_overload());
        }
        let missing = || {
            found
                .clone()
                .err()
                .unwrap_or_else(|| Error::no_such_key(&key.text()))
        };
        let Val::Object(_, Some(schema)) = operand else {
            return Err(missing());
        };
        let field = schema.properties.get(&key.text()).ok_or_else(missing)?;
        let zero = match self.unset {
            Unset::ZeroOrEmptyText => field.default.as_ref(),
            Unset::Zero => field.default.as_ref().filter(|zero| !zero.is_string()),
            Unset::Error | Unset::OrNull => None,
        };
        zero.map(|zero| Val::from_json(zero, Some(field)))
            .ok_or_else(missing)
    }

    /// Evaluates an argument of `call`. In a scenario, a comparison with null or with empty text is
    /// a way to ask whether a field is set, so it changes how an unset field reads.
    fn argument(&mut self, call: &'a Call, argument: &'a Node) -> Outcome<'a> {
        let outer = self.unset;
        if !matches!(outer, Unset::Zero | Unset::ZeroOrEmptyText) {
            return self.eval(argument);
        }
        let compares_with = |is_wanted: fn(&Node) -> bool| {
            ["_==_", "_!=_"].contains(&call.function.as_str())
                && call.arguments.iter().any(is_wanted)
        };
        let with_null =
            compares_with(|each| matches!(each.kind, Kind::Literal(LiteralValue::Null)));
        let with_empty_text = compares_with(|each| each.as_text() == Some(""));
        self.unset = if with_null {
            Unset::OrNull
        } else if with_empty_text || call.function == "size" {
            Unset::ZeroOrEmptyText
        } else {
            Unset::Zero
        };
        let outcome = self.eval(argument);
        self.unset = outer;
        match outcome {
            Err(error) if with_null && error.is_missing_field() => Ok(Val::Null),
            outcome => outcome,
        }
    }

    fn element(&mut self, element: &'a Element) -> Result<Option<Val<'a>>, Error> {
        Ok(match self.eval(&element.value)? {
            Val::Optional(inner) if element.is_optional => inner.as_deref().cloned(),
            value => Some(value),
        })
    }

    fn condition(&mut self, node: &'a Node) -> Result<bool, Error> {
        if let Val::Bool(holds) = self.eval(node)? {
            Ok(holds)
        } else {
            Err(no_overload())
        }
    }

    fn call(&mut self, node: &'a Node, call: &'a Call) -> Outcome<'a> {
        match (call.function.as_str(), &call.arguments[..]) {
            (operator @ ("_&&_" | "_||_"), sides) => logic(
                operator == "_||_",
                sides.iter().map(|side| self.condition(side)),
            ),
            ("_?_:_", [condition, then, otherwise]) => {
                let branch = if self.condition(condition)? {
                    then
                } else {
                    otherwise
                };
                self.eval_inside_attribute(branch)
            }
            (
                "!_",
                [
                    Node {
                        kind: Kind::Loop(each),
                        ..
                    },
                ],
            ) => match self.repeat(each, true)? {
                Val::Bool(holds) => {
                    self.spend(1)?;
                    Ok(Val::Bool(!holds))
                }
                _ => Err(no_overload()),
            },
            (operator @ ("_[_]" | "_[?_]"), [operand, key]) => {
                let operand = self.eval_operand(operand)?;
                let key = self.eval_inside_attribute(key)?;
                self.spend(1)?;
                self.member(&operand, &key, operator == "_[?_]")
            }
            (function @ ("or" | "orValue"), [optional, fallback]) => match self.eval(optional)? {
                Val::Optional(Some(inner)) if function == "orValue" => Ok((*inner).clone()),
                Val::Optional(None) => self.eval(fallback),
                other => Ok(other),
            },
            _ => self.call_library(node, call),
        }
    }

    fn call_library(&mut self, node: &'a Node, call: &'a Call) -> Outcome<'a> {
        let mut values = Vec::with_capacity(call.arguments.len());
        let mut failure = None;
        for argument in &call.arguments {
            // cel-go charges for a call with up to two arguments, and for both of them, even if one
            // fails.
            values.push(match self.argument(call, argument) {
                Ok(value) => value,
                Err(error) if call.arguments.len() > 2 || error.is_cost_limit() => {
                    return Err(error);
                }
                Err(error) => {
                    failure.get_or_insert(error);
                    Val::Null
                }
            });
        }
        let is_resolved = self.program.is_resolved[node.id];
        let is_free = match (call.function.as_str(), &call.arguments[..]) {
            (
                "@in",
                [
                    _,
                    list @ Node {
                        kind: Kind::List(_),
                        ..
                    },
                ],
            ) => is_resolved && list.is_constant(),
            _ => node.is_constant(),
        };
        let price = |result| {
            if is_free {
                0
            } else {
                cost::actual::price(call, is_resolved, &values, result)
            }
        };
        // Charge first, so that a call that costs far too much is never made.
        let advance = price(None);
        self.spend(advance)?;
        if let Some(failure) = failure {
            return Err(failure);
        }
        let mut value = library::call(call, &values, self.inputs.authorizer)?;
        if let (Val::Quantity(amount), Dialect::Scenario) = (&mut value, self.program.dialect) {
            amount.forget_spelling();
        }
        self.bytes += value.weight();
        if cost::actual::depends_on_result(&call.function) {
            self.spent -= advance;
            self.spend(price(Some(&value)))?;
        }
        Ok(value)
    }

    fn bind(&mut self, binding: &'a Let) -> Outcome<'a> {
        let value = match (self.eval(&binding.value), binding.form) {
            (outcome, Binding::Bind) => outcome,
            (Ok(Val::Optional(Some(inner))), _) => Ok((*inner).clone()),
            (outcome, _) => return outcome.and(Ok(Val::Optional(None))),
        };
        self.scope.push((&binding.variable, value));
        let body = self.eval(&binding.body);
        self.scope.pop();
        if binding.form == Binding::OptMap {
            Ok(Val::optional(Some(body?)))
        } else {
            body
        }
    }

    /// Runs a macro such as `all` or `filter`. `is_negated` says that a `!` stands right before it.
    fn repeat(&mut self, each: &'a Loop, is_negated: bool) -> Outcome<'a> {
        let range = self.eval(&each.range)?;
        let is_list = matches!(range, Val::List(..));
        let pairs = library::pairs(&range)?;
        // A scenario is told of each `all` that held only because it had no items. `!exists` of a
        // filter counts as an `all`. `!exists` of a plain list does not, as it is the ordinary way
        // to say that an item is not there.
        let is_none_of_a_filter =
            is_negated && each.action == Action::Exists && matches!(each.range.kind, Kind::Loop(_));
        if self.unset != Unset::Error && (each.action == Action::All || is_none_of_a_filter) {
            *self.alls.entry(each.range.id as u64).or_default() |= !pairs.is_empty();
        }
        let mut remaining = pairs.into_iter();
        let steps = remaining.by_ref().map(|(key, value)| {
            let outer = self.scope.len();
            let first = if is_list && each.value.is_none() {
                value.clone()
            } else {
                key
            };
            self.scope.push((&each.variable, Ok(first.clone())));
            self.scope
                .extend(each.value.as_deref().map(|name| (name, Ok(value))));
            let made = self.step(each);
            self.scope.truncate(outer);
            Ok(made?.map(|made| (first, made)))
        });
        let outcome = if let Action::All | Action::Exists = each.action {
            let as_condition = |step| {
                if let Some((_, Val::Bool(holds))) = step {
                    Ok(holds)
                } else {
                    Err(no_overload())
                }
            };
            logic(
                each.action == Action::Exists,
                steps.map(|step: Result<_, Error>| step.and_then(as_condition)),
            )
        } else {
            let kept = steps
                .filter_map(Result::transpose)
                .collect::<Result<_, _>>();
            kept.and_then(|kept| library::gather(each.action, kept))
        };
        // cel-go reads the result from its accumulator variable. A loop that ends early has also
        // tested that variable once more.
        let cost = match each.action {
            Action::All if remaining.len() > 0 => 3,
            Action::Exists if remaining.len() > 0 => 4,
            Action::ExistsOne => 2,
            _ => 1,
        };
        self.spend(cost)?;
        outcome
    }

    /// The body's value for one item, unless the filter drops the item. The costs here are those of
    /// cel-go's accumulator variable.
    fn step(&mut self, each: &'a Loop) -> Result<Option<Val<'a>>, Error> {
        if let Some(filter) = &each.filter
            && !self.condition(filter)?
        {
            self.check_limits()?;
            return Ok(None);
        }
        self.spend(match each.action {
            Action::All | Action::ToMap => 3,
            Action::Exists => 4,
            Action::ToList | Action::SortBy if !each.body.is_constant() => NEW_LIST + 2,
            _ => 2,
        })?;
        self.eval(&each.body).map(Some)
    }
}

/// Evaluates `||` if `decisive` is true, and `&&` otherwise. A decisive operand overrules errors in
/// the others.
fn logic<'a>(decisive: bool, operands: impl Iterator<Item = Result<bool, Error>>) -> Outcome<'a> {
    let mut failure = None;
    for operand in operands {
        match operand {
            Ok(value) if value == decisive => return Ok(Val::Bool(decisive)),
            Ok(_) => {}
            Err(error) if error.is_cost_limit() => return Err(error),
            Err(error) => failure = failure.or(Some(error)),
        }
    }
    failure.map_or(Ok(Val::Bool(!decisive)), Err)
}
