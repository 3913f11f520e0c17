//! The interpreter: everything that decides what gets evaluated. Plain functions are in the libraries.

use std::collections::BTreeMap;
use std::rc::Rc;

use cel::common::ast::{CallExpr, ComprehensionExpr, Expr, IdedExpr, LiteralValue};

use super::{Error, Val, identifier, kubernetes, library, map_entries};

/// Kubernetes' limit for one expression, in its units of about one step each.
const BUDGET: usize = 1_000_000;

pub(super) const TYPE_NAMES: [&str; 11] =
    ["bool", "int", "uint", "double", "string", "bytes", "list", "map", "null_type", "type", "optional_type"];
/// What comes before the dot in functions such as `sets.contains`.
pub(super) const NAMESPACES: [&str; 7] = ["optional", "sets", "strings", "lists", "format", "ip", "cel"];

pub(super) type Outcome<'a> = Result<Val<'a>, Error>;

pub(super) fn no_overload() -> Error {
    Error::new("no such overload")
}

pub(super) fn run<'a>(root: &'a IdedExpr, variables: &[(&'a str, Val<'a>)]) -> Outcome<'a> {
    run_reading(root, variables, Unset::Error).0
}

/// Also gives each `all` that was reached, and whether it had an item.
pub(super) fn run_reading<'a>(
    root: &'a IdedExpr,
    variables: &[(&'a str, Val<'a>)],
    unset: Unset,
) -> (Outcome<'a>, BTreeMap<u64, bool>) {
    let scope = variables.iter().map(|(name, value)| (*name, Ok(value.clone()))).collect();
    let mut interpreter = Interpreter { scope, spent: 0, unset, alls: BTreeMap::new() };
    let outcome = interpreter.eval(root);
    (outcome, interpreter.alls)
}

/// What it gives to select a field that is not set.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Unset {
    /// An error, as in Kubernetes.
    Error,
    /// An error, and so does a field that is null.
    OrNull,
    /// The default in its schema, unless that is text.
    Zero,
    /// The default in its schema.
    ZeroOrEmptyText,
}

struct Interpreter<'a> {
    /// A variable may hold an error, which `&&` and `||` can still overrule.
    scope: Vec<(&'a str, Outcome<'a>)>,
    spent: usize,
    unset: Unset,
    alls: BTreeMap<u64, bool>,
}

impl<'a> Interpreter<'a> {
    fn spend(&mut self, cost: usize) -> Result<(), Error> {
        self.spent += cost;
        if self.spent > BUDGET { Err(Error::new("operation cancelled: actual cost limit exceeded")) } else { Ok(()) }
    }

    fn variable(&self, name: &str) -> Option<&Outcome<'a>> {
        self.scope.iter().rev().find(|(each, _)| *each == name).map(|(_, value)| value)
    }

    fn with(&mut self, bindings: impl IntoIterator<Item = (&'a str, Outcome<'a>)>, body: &'a IdedExpr) -> Outcome<'a> {
        let outer = self.scope.len();
        self.scope.extend(bindings);
        let outcome = self.eval(body);
        self.scope.truncate(outer);
        outcome
    }

    fn eval(&mut self, node: &'a IdedExpr) -> Outcome<'a> {
        self.spend(1)?;
        match &node.expr {
            Expr::Literal(literal) => Ok(match literal {
                LiteralValue::Null => Val::Null,
                LiteralValue::Boolean(flag) => Val::Bool(**flag),
                LiteralValue::Int(number) => Val::Int(**number),
                LiteralValue::UInt(number) => Val::Uint(**number),
                LiteralValue::Double(number) => Val::Double(**number),
                LiteralValue::String(text) => Val::String(text.inner().into()),
                LiteralValue::Bytes(bytes) => Val::Bytes(bytes.inner().into()),
            }),
            Expr::Ident(name) => match self.variable(name) {
                Some(value) => value.clone(),
                None if TYPE_NAMES.contains(&name.as_str()) => Ok(Val::Type(name)),
                None => Err(Error::new(format_args!("no such attribute(s): {name}"))),
            },
            Expr::Select(select) => {
                let (operand, name) = (self.eval(&select.operand)?, Val::String(select.field.as_str().into()));
                match (select.test, self.select(&operand, &name, select.test)?) {
                    (true, Val::Optional(found)) => Ok(Val::Bool(found.is_some())),
                    (_, found) => Ok(found),
                }
            }
            Expr::List(list) => {
                let items = list
                    .elements
                    .iter()
                    .enumerate()
                    .map(|(at, item)| self.element(item, list.optional_indices.contains(&at)));
                Ok(Val::list(items.collect::<Result<Vec<_>, _>>()?.into_iter().flatten()))
            }
            Expr::Map(map) => {
                let mut entries = Vec::new();
                for (key, value, optional) in map_entries(map) {
                    entries.extend(Some(self.eval(key)?).zip(self.element(value, optional)?));
                }
                Ok(Val::Map(Rc::new(entries)))
            }
            Expr::Comprehension(comprehension) => self.fold(comprehension, false),
            Expr::Call(call) => self.call(call),
            Expr::Struct(_) | Expr::Unspecified => Err(Error::new("unsupported expression")),
        }
    }

    fn select(&self, operand: &Val<'a>, key: &Val, optional: bool) -> Outcome<'a> {
        let found = index(operand, key, optional);
        let is_unset = found.as_ref().map_or_else(Error::is_missing_field, |value| matches!(value, Val::Null));
        if self.unset == Unset::Error || !is_unset {
            return found;
        }
        let missing = || found.clone().err().unwrap_or_else(|| Error::new(format_args!("no such key: {}", key.text())));
        let Val::Object(_, Some(schema)) = operand else { return Err(missing()) };
        let field = schema.properties.get(&key.text()).ok_or_else(missing)?;
        let zero = match self.unset {
            Unset::ZeroOrEmptyText => field.default.as_ref(),
            Unset::Zero => field.default.as_ref().filter(|zero| !zero.is_string()),
            Unset::Error | Unset::OrNull => None,
        };
        zero.map(|zero| Val::from_json(zero, Some(field))).ok_or_else(missing)
    }

    /// Evaluates an argument of `call`, where a comparison with null or with empty text asks about a field that is not set.
    fn argument(&mut self, call: &'a CallExpr, argument: &'a IdedExpr) -> Outcome<'a> {
        let outer = self.unset;
        if !matches!(outer, Unset::Zero | Unset::ZeroOrEmptyText) {
            return self.eval(argument);
        }
        let compares_with = |wanted: fn(&LiteralValue) -> bool| {
            let is_wanted = |each: &IdedExpr| matches!(&each.expr, Expr::Literal(literal) if wanted(literal));
            ["_==_", "_!=_"].contains(&call.func_name.as_str()) && call.args.iter().any(is_wanted)
        };
        let with_null = compares_with(|literal| matches!(literal, LiteralValue::Null));
        let with_empty_text =
            compares_with(|literal| matches!(literal, LiteralValue::String(text) if text.inner().is_empty()));
        self.unset = match () {
            () if with_null => Unset::OrNull,
            () if with_empty_text || call.func_name == "size" => Unset::ZeroOrEmptyText,
            () => Unset::Zero,
        };
        let outcome = self.eval(argument);
        self.unset = outer;
        match outcome {
            Err(error) if with_null && error.is_missing_field() => Ok(Val::Null),
            outcome => outcome,
        }
    }

    fn note_all(&mut self, range: &IdedExpr, items: usize) {
        if self.unset != Unset::Error {
            *self.alls.entry(range.id).or_default() |= items > 0;
        }
    }

    fn element(&mut self, node: &'a IdedExpr, optional: bool) -> Result<Option<Val<'a>>, Error> {
        Ok(match self.eval(node)? {
            Val::Optional(inner) if optional => inner.as_deref().cloned(),
            value => Some(value),
        })
    }

    /// Runs a macro such as `all` or `filter`. `is_negated` says that a `!` stands right before it.
    fn fold(&mut self, each: &'a ComprehensionExpr, is_negated: bool) -> Outcome<'a> {
        let range = self.eval(&each.iter_range)?;
        let mut sum = self.eval(&each.accu_init);
        let pairs = pairs(&range)?;
        // Of the macros, only `all` starts from true.
        let is_all = matches!(sum, Ok(Val::Bool(true)));
        // `!exists` is an `all` too. But of a plain list, it is the ordinary way to say that an item is not there.
        let is_filtered = matches!(each.iter_range.expr, Expr::Comprehension(_));
        let is_none_of_a_filter = is_negated && is_filtered && matches!(sum, Ok(Val::Bool(false)));
        if is_all || is_none_of_a_filter {
            self.note_all(&each.iter_range, pairs.len());
        }
        for (key, value) in pairs {
            let item = if matches!(range, Val::List(..)) { value } else { key };
            if matches!(self.with([(&*each.accu_var, sum.clone())], &each.loop_cond), Ok(Val::Bool(false))) {
                break;
            }
            sum = self.with([(&*each.accu_var, sum), (&*each.iter_var, Ok(item))], &each.loop_step);
            self.spend(1)?;
        }
        self.with([(&*each.accu_var, sum)], &each.result)
    }

    fn call(&mut self, call: &'a CallExpr) -> Outcome<'a> {
        let (name, target) = (call.func_name.as_str(), call.target.as_deref());
        let namespace =
            target.and_then(identifier).filter(|name| NAMESPACES.contains(name) && self.variable(name).is_none());
        match (name, target, &call.args[..]) {
            ("_&&_" | "_||_", None, [left, right]) => {
                let decisive = name == "_||_";
                logic(decisive, [left, right].into_iter().map(|side| self.eval(side)))
            }
            ("_?_:_", None, [condition, then, otherwise]) => match self.eval(condition)? {
                Val::Bool(holds) => self.eval(if holds { then } else { otherwise }),
                _ => Err(no_overload()),
            },
            ("!_", None, [IdedExpr { expr: Expr::Comprehension(each), .. }]) => match self.fold(each, true)? {
                Val::Bool(holds) => Ok(Val::Bool(!holds)),
                _ => Err(no_overload()),
            },
            ("@not_strictly_false", None, [inner]) => Ok(Val::Bool(!matches!(self.eval(inner), Ok(Val::Bool(false))))),
            ("_[_]" | "_[?_]" | "_?._", None, [operand, key]) => {
                let operand = self.eval(operand)?;
                let key = self.eval(key)?;
                self.select(&operand, &key, name != "_[_]")
            }
            ("bind", _, [variable, value, body]) if namespace == Some("cel") => {
                let binding = (identifier(variable).ok_or_else(no_overload)?, self.eval(value));
                self.with([binding], body)
            }
            ("or" | "orValue", Some(target), [fallback]) => match self.eval(target)? {
                Val::Optional(Some(inner)) if name == "orValue" => Ok((*inner).clone()),
                Val::Optional(None) => self.eval(fallback),
                other => Ok(other),
            },
            ("optMap" | "optFlatMap", Some(target), [variable, body]) => {
                let Val::Optional(Some(inner)) = self.eval(target)? else { return Ok(Val::Optional(None)) };
                let mapped =
                    self.with([(identifier(variable).ok_or_else(no_overload)?, Ok((*inner).clone()))], body)?;
                Ok(if name == "optMap" { Val::optional(Some(mapped)) } else { mapped })
            }
            ("sortBy", Some(target), [variable, key]) => {
                let (variable, mut keyed) = (identifier(variable).ok_or_else(no_overload)?, Vec::new());
                for (_, item) in pairs(&self.eval(target)?)? {
                    keyed.push((self.with([(variable, Ok(item.clone()))], key)?, item));
                }
                library::sort_by_key(keyed)
            }
            (_, Some(target), [first, second, rest @ ..]) if is_pair_macro(name) && !rest.is_empty() => {
                let variables = identifier(first).zip(identifier(second)).ok_or_else(no_overload)?;
                let range = self.eval(target)?;
                if name == "all" {
                    self.note_all(target, pairs(&range)?.len());
                }
                self.over_pairs(name, &range, variables, rest)
            }
            _ => {
                let arguments = target.filter(|_| namespace.is_none()).into_iter().chain(&call.args);
                let arguments = arguments.map(|each| self.argument(call, each)).collect::<Result<Vec<_>, _>>()?;
                let qualified = namespace.map(|namespace| format!("{namespace}.{name}"));
                let name = qualified.as_deref().unwrap_or(name);
                let outcome = library::call(name, &arguments).or_else(|| kubernetes::call(name, &arguments));
                let value = outcome.ok_or_else(no_overload)??;
                self.spend(value.weight())?;
                Ok(value)
            }
        }
    }

    /// The macros that take two variables: an index or key, and a value.
    fn over_pairs(
        &mut self,
        name: &str,
        range: &Val<'a>,
        (first, second): (&'a str, &'a str),
        body: &'a [IdedExpr],
    ) -> Outcome<'a> {
        let pairs = pairs(range)?;
        let mut eval = |(key, value): &(Val<'a>, Val<'a>), node| {
            self.with([(first, Ok(key.clone())), (second, Ok(value.clone()))], node)
        };
        let (Some(last), filter) = (body.last(), body.first().filter(|_| body.len() == 2)) else {
            return Err(no_overload());
        };
        if name == "all" || name == "exists" {
            return logic(name == "exists", pairs.iter().map(|pair| eval(pair, last)));
        }
        let mut results = Vec::new();
        for pair in &pairs {
            if filter.map(|filter| eval(pair, filter)).transpose()?.is_none_or(|keep| matches!(keep, Val::Bool(true))) {
                results.push((pair.0.clone(), eval(pair, last)?));
            }
        }
        Ok(match name {
            "transformList" => Val::list(results.into_iter().map(|(_, value)| value)),
            "transformMap" => Val::Map(Rc::new(results)),
            "transformMapEntry" => {
                Val::Map(Rc::new(results.iter().filter_map(|(_, entry)| entry.entries()).flatten().collect()))
            }
            _ => Val::Bool(results.iter().filter(|(_, holds)| matches!(holds, Val::Bool(true))).count() == 1),
        })
    }
}

pub(super) fn is_pair_macro(name: &str) -> bool {
    matches!(
        name,
        "all" | "exists" | "existsOne" | "exists_one" | "transformList" | "transformMap" | "transformMapEntry"
    )
}

/// `||` if `decisive` is true, and `&&` otherwise. A decisive operand overrules errors in the others.
fn logic<'a>(decisive: bool, operands: impl Iterator<Item = Outcome<'a>>) -> Outcome<'a> {
    let mut outcome = Ok(Val::Bool(!decisive));
    for operand in operands {
        match operand {
            Ok(Val::Bool(value)) if value == decisive => return Ok(Val::Bool(decisive)),
            Ok(Val::Bool(_)) => {}
            other => outcome = outcome.and(other).and_then(|_| Err(no_overload())),
        }
    }
    outcome
}

fn pairs<'a>(range: &Val<'a>) -> Result<Vec<(Val<'a>, Val<'a>)>, Error> {
    match range {
        Val::List(items, _) => Ok((0..).map(Val::Int).zip(items.iter().cloned()).collect()),
        other => other.entries().ok_or_else(no_overload),
    }
}

/// Selects a field, key or item. Once a chain is optional it stays so.
fn index<'a>(operand: &Val<'a>, key: &Val, optional: bool) -> Outcome<'a> {
    let found = match (operand, key) {
        (Val::Optional(None), _) => return Ok(Val::Optional(None)),
        (Val::Optional(Some(inner)), _) => return index(inner, key, true),
        (Val::List(items, _), Val::Int(at)) => usize::try_from(*at).ok().and_then(|at| items.get(at)).cloned(),
        (Val::Map(_) | Val::Object(..) | Val::Null, _) => operand.lookup(key),
        _ => return Err(no_overload()),
    };
    match found {
        _ if optional => Ok(Val::optional(found)),
        Some(value) => Ok(value),
        None if matches!(operand, Val::List(..)) => {
            Err(Error::new(format_args!("index out of bounds: {}", key.text())))
        }
        None => Err(Error::new(format_args!("no such key: {}", key.text()))),
    }
}
