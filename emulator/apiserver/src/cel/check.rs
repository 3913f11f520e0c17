//! Checks an expression before it runs: its names, its types as far as a schema gives them, and its worst cost.

use std::fmt::{self, Display};
use std::rc::Rc;

use cel::common::ast::{CallExpr, ComprehensionExpr, Expr, IdedExpr, LiteralValue};

use super::eval::{NAMESPACES, TYPE_NAMES, is_pair_macro};
use super::kubernetes::check_format;
use super::value::unescape;
use super::{Error, Expression, children, identifier, map_entries};
use crate::schema::structural::{Schema, TYPE_FIELDS};

/// What fits in a request, which bounds everything that a schema leaves unbounded.
pub(crate) const MAX_REQUEST: u64 = 3 << 20;

/// Functions by the type of their result. `same` is the receiver's type, and `item` that of its items.
const FUNCTIONS: [(&str, &str); 14] = [
    (
        "bool",
        "bool contains startsWith endsWith matches hasValue isSorted isQuantity isInteger isGreaterThan isLessThan \
         isURL isIP isCIDR ip.isCanonical isUnspecified isLoopback isLinkLocalUnicast isLinkLocalMulticast \
         isGlobalUnicast containsIP containsCIDR isSemver sets.contains sets.intersects sets.equivalent allowed \
         errored",
    ),
    (
        "int",
        "int size indexOf lastIndexOf sign asInteger compareTo family prefixLength major minor patch getFullYear \
         getMonth getDayOfYear getDayOfMonth getDate getDayOfWeek getHours getMinutes getSeconds getMilliseconds",
    ),
    ("uint", "uint"),
    ("double", "double asApproximateFloat"),
    (
        "string",
        "string find lowerAscii upperAscii trim strings.quote charAt substring replace format join getScheme getHost \
         getHostname getPort getEscapedPath",
    ),
    ("bytes", "bytes"),
    ("timestamp", "timestamp"),
    ("duration", "duration"),
    ("kubernetes.Quantity", "quantity add sub"),
    ("strings", "split findAll"),
    ("same", "reverse sort distinct slice or"),
    ("item", "sum min max value orValue"),
    (
        "dyn",
        "dyn type url getQuery ip cidr masked semver flatten first last lists.range optional.none optional.of \
         optional.ofNonZeroValue optional.unwrap unwrapOpt format.named validate",
    ),
    // The authorizer's methods are known by name, and fail when they are run.
    ("dyn", "group resource subresource namespace name path serviceAccount check reason error"),
];

#[derive(Clone)]
pub(crate) enum Type<'a> {
    Dyn,
    /// A scalar by its name. Strings and bytes have a greatest length.
    Simple(&'static str, u64),
    /// The items, and the most that there can be.
    List(Rc<Type<'a>>, u64),
    Map(Rc<Type<'a>>, u64),
    Object(&'a Schema),
    /// The `metadata` of a resource, of which rules see only the names.
    Metadata,
    Optional(Rc<Type<'a>>),
}

const BOOL: Type = Type::Simple("bool", 1);

/// The fewest bytes that a value of the schema takes as JSON.
pub(crate) fn least_size(schema: &Schema) -> u64 {
    match (schema.r#type.as_str(), schema.format.as_str()) {
        ("boolean", _) => 4,
        ("string", "date-time") => 21,
        ("string", "date") => 12,
        ("string" | "array", _) => 2,
        ("object", _) => {
            let required = schema
                .required
                .iter()
                .filter_map(|key| Some((key, schema.properties.get(key).filter(|each| each.default.is_none())?)));
            2 + required.map(|(key, property)| key.len() as u64 + 4 + least_size(property)).sum::<u64>()
        }
        _ => 1,
    }
}

impl<'a> Type<'a> {
    pub(crate) fn of(schema: &'a Schema) -> Self {
        let bound = |declared: Option<usize>, each: u64| declared.map_or((MAX_REQUEST - 2) / each, |most| most as u64);
        match (schema.r#type.as_str(), schema.format.as_str(), schema.items.as_deref(), schema.values.as_deref()) {
            ("boolean", ..) => BOOL,
            ("integer", ..) => Self::Simple("int", 1),
            ("number", ..) => Self::Simple("double", 1),
            ("string", "date" | "date-time", ..) => Self::Simple("timestamp", 1),
            ("string", "duration", ..) => Self::Simple("duration", 1),
            ("string", "byte", ..) => Self::Simple("bytes", bound(schema.max_length, 1)),
            ("string", ..) => {
                let longest = schema.r#enum.iter().map(|value| value.as_str().map_or(0, str::len)).max();
                Self::Simple("string", bound(schema.max_length.map(|most| most.saturating_mul(4)).or(longest), 1))
            }
            ("array", _, Some(items), _) => {
                Self::List(Rc::new(Self::of(items)), bound(schema.max_items, least_size(items) + 1))
            }
            ("object", _, _, Some(values)) => {
                Self::Map(Rc::new(Self::of(values)), bound(schema.max_properties, least_size(values) + 6))
            }
            ("object", ..) => Self::Object(schema),
            _ => Self::Dyn,
        }
    }

    pub(crate) fn is(&self, name: &str) -> bool {
        matches!(self, Self::Simple(own, _) if *own == name)
    }

    fn size(&self) -> u64 {
        match self {
            Self::Simple(_, size) | Self::List(_, size) | Self::Map(_, size) => *size,
            _ => 1,
        }
    }

    /// The cost of reading it once.
    fn scan(&self) -> u64 {
        self.size().div_ceil(10)
    }

    fn item(&self) -> Self {
        match self {
            Self::List(item, _) | Self::Map(item, _) | Self::Optional(item) => (**item).clone(),
            _ => Self::Dyn,
        }
    }

    /// The type as plain JSON has it, where a struct is a map and all numbers are alike.
    fn as_plain(&self) -> Self {
        match self {
            Self::Object(_) => Self::Map(Rc::new(Self::Dyn), 1),
            Self::Simple("uint" | "double", size) => Self::Simple("int", *size),
            Self::List(item, size) => Self::List(Rc::new(item.as_plain()), *size),
            Self::Map(value, size) => Self::Map(Rc::new(value.as_plain()), *size),
            Self::Optional(inner) => Self::Optional(Rc::new(inner.as_plain())),
            other => other.clone(),
        }
    }

    fn agrees_with(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Dyn | Self::Simple("null", _), _) | (_, Self::Dyn | Self::Simple("null", _)) => true,
            (Self::Simple(a, _), Self::Simple(b, _)) => a == b,
            (Self::List(a, _), Self::List(b, _))
            | (Self::Map(a, _), Self::Map(b, _))
            | (Self::Optional(a), Self::Optional(b)) => a.agrees_with(b),
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }
}

impl Display for Type<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dyn => f.write_str("dyn"),
            Self::Simple(name, _) => f.write_str(name),
            Self::List(item, _) => write!(f, "list({item})"),
            Self::Map(value, _) => write!(f, "map(string, {value})"),
            Self::Object(_) | Self::Metadata => f.write_str("object"),
            Self::Optional(inner) => write!(f, "optional_type({inner})"),
        }
    }
}

/// The type of the result, and the most that computing it can cost.
pub(crate) fn check<'a>(
    expression: &'a Expression,
    variables: &[(&'a str, Type<'a>)],
) -> Result<(Type<'a>, u64), Error> {
    Checker { expression, scope: variables.to_vec(), problems: Vec::new(), cost: 0, plain: false }.run()
}

/// The type of the result, where `variable` is plain JSON that follows `schema`.
pub(super) fn check_plain<'a>(
    expression: &'a Expression,
    variable: &'a str,
    schema: &'a Schema,
) -> Result<Type<'a>, Error> {
    let scope = vec![(variable, Type::of(schema))];
    let (result, _) = Checker { expression, scope, problems: Vec::new(), cost: 0, plain: true }.run()?;
    Ok(result)
}

struct Checker<'a> {
    expression: &'a Expression,
    scope: Vec<(&'a str, Type<'a>)>,
    problems: Vec<String>,
    cost: u64,
    /// Whether to allow all that works on plain JSON, which is more than Kubernetes allows in a rule.
    plain: bool,
}

impl<'a> Checker<'a> {
    fn run(mut self) -> Result<(Type<'a>, u64), Error> {
        let result = self.visit(&self.expression.0.0);
        if self.problems.is_empty() { Ok((result, self.cost)) } else { Err(Error::new(self.problems.join("\n"))) }
    }

    fn spend(&mut self, cost: u64) {
        self.cost = self.cost.saturating_add(cost);
    }

    fn problem(&mut self, node: &IdedExpr, message: impl Display) -> Type<'a> {
        let source = self.expression.source();
        let offset = self.expression.0.1.offset_for(node.id).map_or(0, |(start, _)| start as usize);
        let before = &source[..source.floor_char_boundary(offset)];
        let (line, column) =
            (before.matches('\n').count(), before.rsplit('\n').next().map_or(0, |line| line.chars().count()));
        let (text, dots) = (source.lines().nth(line).unwrap_or_default(), ".".repeat(column));
        self.problems.push(format!("ERROR: <input>:{}:{}: {message}\n | {text}\n | {dots}^", line + 1, column + 1));
        Type::Dyn
    }

    fn undeclared(&mut self, node: &IdedExpr, name: &str) -> Type<'a> {
        self.problem(node, format_args!("undeclared reference to '{name}' (in container '')"))
    }

    fn variable(&self, name: &str) -> Option<Type<'a>> {
        self.scope.iter().rev().find(|(each, _)| *each == name).map(|(_, of_type)| of_type.clone())
    }

    /// Checks `bodies` with more variables, as if they ran `times` times.
    fn repeat(&mut self, bindings: Vec<(&'a str, Type<'a>)>, bodies: &[&'a IdedExpr], times: u64) -> Type<'a> {
        let (outer, before) = (self.scope.len(), std::mem::take(&mut self.cost));
        self.scope.extend(bindings);
        let result = bodies.iter().fold(Type::Dyn, |_, body| self.visit(body));
        self.scope.truncate(outer);
        self.cost = self.cost.saturating_mul(times).saturating_add(before);
        result
    }

    fn visit(&mut self, node: &'a IdedExpr) -> Type<'a> {
        match &node.expr {
            Expr::Literal(literal) => match literal {
                LiteralValue::Null => Type::Simple("null", 1),
                LiteralValue::Boolean(_) => BOOL,
                LiteralValue::Int(_) => Type::Simple("int", 1),
                LiteralValue::UInt(_) => Type::Simple("uint", 1),
                LiteralValue::Double(_) => Type::Simple("double", 1),
                LiteralValue::String(text) => Type::Simple("string", text.inner().len() as u64),
                LiteralValue::Bytes(bytes) => Type::Simple("bytes", bytes.inner().len() as u64),
            },
            Expr::Ident(name) => {
                self.spend(1);
                let type_name = TYPE_NAMES.contains(&name.as_str()).then_some(Type::Dyn);
                self.variable(name).or(type_name).unwrap_or_else(|| self.undeclared(node, name))
            }
            Expr::Select(select) => {
                let operand = self.visit(&select.operand);
                let member = self.select(node, &operand, &select.field);
                self.spend((!select.test).into());
                if select.test { BOOL } else { member }
            }
            Expr::List(list) => {
                self.spend(10);
                let items: Vec<_> = list.elements.iter().map(|item| self.visit(item)).collect();
                let longest = items
                    .iter()
                    .max_by_key(|item| item.size())
                    .filter(|longest| items.iter().all(|item| item.agrees_with(longest)));
                Type::List(
                    Rc::new(longest.filter(|_| list.optional_indices.is_empty()).cloned().unwrap_or(Type::Dyn)),
                    items.len() as u64,
                )
            }
            Expr::Map(map) => {
                self.spend(30);
                children(node).into_iter().for_each(|child| drop(self.visit(child)));
                Type::Map(Rc::new(Type::Dyn), map_entries(map).count() as u64)
            }
            Expr::Comprehension(each) => self.fold(each),
            Expr::Call(call) => self.call(node, call),
            Expr::Struct(object) => self.undeclared(node, &object.type_name),
            Expr::Unspecified => Type::Dyn,
        }
    }

    fn select(&mut self, node: &IdedExpr, operand: &Type<'a>, field: &str) -> Type<'a> {
        let text = Type::Simple("string", MAX_REQUEST - 2);
        let found = match operand {
            Type::Dyn | Type::Map(..) => Some(operand.item()),
            Type::Optional(inner) => Some(Type::Optional(Rc::new(self.select(node, inner, field)))),
            Type::Metadata => ["name", "generateName"].contains(&field).then_some(text),
            Type::Object(schema) if schema.is_resource && field == "metadata" => Some(Type::Metadata),
            Type::Object(schema) if schema.is_resource && TYPE_FIELDS.contains(&field) => Some(text),
            Type::Object(schema) => {
                let unknown = (self.plain && schema.preserves_unknown).then_some(Type::Dyn);
                schema.properties.get(&*unescape(field)).map(Type::of).or(unknown)
            }
            other => return self.problem(node, format_args!("type '{other}' does not support field selection")),
        };
        found.unwrap_or_else(|| self.problem(node, format_args!("undefined field '{field}'")))
    }

    fn fold(&mut self, each: &'a ComprehensionExpr) -> Type<'a> {
        let (range, start) = (self.visit(&each.iter_range), self.visit(&each.accu_init));
        let item = if matches!(range, Type::Map(..)) { Type::Simple("string", 0) } else { range.item() };
        let bindings = vec![(&*each.accu_var, start.clone()), (&*each.iter_var, item)];
        let sum = match self.repeat(bindings, &[&each.loop_cond, &each.loop_step], range.size()) {
            Type::List(item, _) => Type::List(item, range.size()),
            _ => start,
        };
        self.repeat(vec![(&each.accu_var, sum)], &[&each.result], 1)
    }

    fn call(&mut self, node: &'a IdedExpr, call: &'a CallExpr) -> Type<'a> {
        let (name, target) = (call.func_name.as_str(), call.target.as_deref());
        let namespace =
            target.and_then(identifier).filter(|name| NAMESPACES.contains(name) && self.variable(name).is_none());
        let variables = |count| {
            call.args.iter().take(count).filter_map(identifier).map(|name| (name, Type::Dyn)).collect::<Vec<_>>()
        };
        match (name, target, &call.args[..]) {
            ("bind", _, [variable, value, body]) if namespace == Some("cel") => {
                let bindings = identifier(variable).map(|name| (name, self.visit(value))).into_iter().collect();
                self.repeat(bindings, &[body], 1)
            }
            ("optMap" | "optFlatMap" | "sortBy", Some(target), [_, body]) => {
                let times = self.visit(target).size();
                self.repeat(variables(1), &[body], times);
                Type::Dyn
            }
            (_, Some(target), [_, _, bodies @ ..]) if is_pair_macro(name) && !bodies.is_empty() => {
                let (range, mut bindings) = (self.visit(target), variables(2));
                bindings.iter_mut().skip(1).for_each(|(_, of_type)| *of_type = range.item());
                self.repeat(bindings, &bodies.iter().collect::<Vec<_>>(), range.size());
                if name.starts_with("transform") { Type::Dyn } else { BOOL }
            }
            ("_?._", None, [operand, IdedExpr { expr: Expr::Literal(LiteralValue::String(field)), .. }]) => {
                let operand = self.visit(operand);
                match self.select(node, &operand, field.inner()) {
                    optional @ Type::Optional(_) => optional,
                    plain => Type::Optional(Rc::new(plain)),
                }
            }
            _ => {
                let arguments = target.filter(|_| namespace.is_none()).into_iter().chain(&call.args);
                let arguments: Vec<_> = arguments.map(|argument| self.visit(argument)).collect();
                let name = namespace.map_or(name.to_owned(), |namespace| format!("{namespace}.{name}"));
                if let ("_[_]", true, [object @ Type::Object(_), _]) = (name.as_str(), self.plain, &arguments[..])
                    && let Some(Expr::Literal(LiteralValue::String(field))) = call.args.last().map(|key| &key.expr)
                {
                    return self.select(node, object, field.inner());
                }
                let resolve = if name.contains(['_', '@']) { operator } else { function };
                let mut resolved = resolve(&name, &arguments);
                if self.plain && matches!(resolved, Some(None)) {
                    resolved = resolve(&name, &arguments.iter().map(Type::as_plain).collect::<Vec<_>>());
                }
                match resolved {
                    Some(Some((result, cost))) => {
                        self.spend(cost);
                        result
                    }
                    Some(None) => {
                        let mut types: Vec<_> = arguments.iter().map(Type::to_string).collect();
                        let receiver =
                            if target.is_some() && namespace.is_none() { types.remove(0) + "." } else { String::new() };
                        self.problem(
                            node,
                            format_args!(
                                "found no matching overload for '{name}' applied to '{receiver}({})'",
                                types.join(", ")
                            ),
                        )
                    }
                    None => self.undeclared(node, &name),
                }
            }
        }
    }
}

/// `None` for an unknown name, and `Some(None)` for arguments that do not fit. Otherwise the result and the cost.
type Resolved<'a> = Option<Option<(Type<'a>, u64)>>;

fn operator<'a>(name: &str, arguments: &[Type<'a>]) -> Resolved<'a> {
    let is_number = |of_type: &Type| ["int", "uint", "double"].iter().any(|name| of_type.is(name));
    let is_time = |of_type: &Type| of_type.is("timestamp") || of_type.is("duration");
    let known =
        |a: &Type<'a>, b: &Type<'a>| if matches!(a, Type::Dyn) || a.size() < b.size() { b.clone() } else { a.clone() };
    Some(match (name, arguments) {
        ("_&&_" | "_||_", _) => arguments.iter().all(|each| each.agrees_with(&BOOL)).then_some((BOOL, 0)),
        ("!_" | "@not_strictly_false", [operand]) => operand.agrees_with(&BOOL).then_some((BOOL, 1)),
        ("_?_:_", [condition, a, b]) => (condition.agrees_with(&BOOL) && a.agrees_with(b)).then(|| (known(a, b), 0)),
        ("_==_" | "_!=_", [a, b]) => a.agrees_with(b).then(|| (BOOL, a.scan().min(b.scan()))),
        ("_<_" | "_<=_" | "_>_" | "_>=_", [a, b]) => {
            (a.agrees_with(b) || (is_number(a) && is_number(b))).then(|| (BOOL, a.scan().min(b.scan())))
        }
        ("@in", [item, list @ Type::List(..)]) => item.agrees_with(&list.item()).then(|| (BOOL, list.size())),
        ("@in", [_, container]) => matches!(container, Type::Map(..) | Type::Dyn).then_some((BOOL, 1)),
        ("_[?_]", [container, _]) | ("_[_]", [container @ Type::Optional(_), _]) => {
            Some((Type::Dyn, container.scan().min(1)))
        }
        ("_[_]", [container, _]) => {
            matches!(container, Type::List(..) | Type::Map(..) | Type::Dyn).then(|| (container.item(), 1))
        }
        ("-_", [operand]) => Some((operand.clone(), 1)),
        (_, [a, b]) if is_time(a) && is_time(b) => Some((Type::Dyn, 1)),
        ("_+_", [a @ Type::Simple(name @ ("string" | "bytes"), _), b]) => {
            let sum = Type::Simple(name, a.size().saturating_add(b.size()));
            a.agrees_with(b).then(|| (sum.clone(), sum.scan()))
        }
        ("_+_", [a @ Type::List(..), b @ Type::List(..)]) => a
            .agrees_with(b)
            .then(|| (Type::List(Rc::new(known(&a.item(), &b.item())), a.size().saturating_add(b.size())), 1)),
        (_, [Type::Dyn, _] | [_, Type::Dyn]) => Some((Type::Dyn, 1)),
        (_, [a, b]) => (a.agrees_with(b) && is_number(a)).then(|| (a.clone(), 1)),
        _ => None,
    })
}

fn function<'a>(name: &str, arguments: &[Type<'a>]) -> Resolved<'a> {
    let named_format = || name.strip_prefix("format.").and_then(|name| check_format(name, "")).map(|_| "dyn");
    let listed = FUNCTIONS.iter().find(|(_, names)| names.split_whitespace().any(|each| each == name));
    let result = listed.map(|(result, _)| *result).or_else(named_format)?;
    let (receiver, other) = (arguments.first().unwrap_or(&Type::Dyn), arguments.get(1).unwrap_or(&Type::Dyn));
    let text = Type::Simple("string", receiver.size());
    let fits = match name {
        "contains" | "startsWith" | "endsWith" | "matches" | "find" | "split" | "quantity" | "isQuantity" | "url"
        | "isURL" => receiver.agrees_with(&text) && other.agrees_with(&text),
        "lowerAscii" | "upperAscii" | "trim" | "substring" | "replace" => receiver.agrees_with(&text),
        "size" => matches!(receiver, Type::Dyn | Type::List(..) | Type::Map(..) | Type::Simple("string" | "bytes", _)),
        "hasValue" | "value" | "orValue" => matches!(receiver, Type::Dyn | Type::Optional(_)),
        _ => true,
    };
    let cost = match name {
        "contains" => receiver.scan().saturating_mul(other.scan()),
        "matches" | "find" | "findAll" => {
            receiver.size().saturating_add(1).div_ceil(10).saturating_mul(other.size().div_ceil(4))
        }
        "startsWith" | "endsWith" => other.scan(),
        "split" | "replace" => receiver.size().div_ceil(5),
        "isSorted" | "sum" | "min" | "max" => receiver.size(),
        "size" | "int" | "double" | "hasValue" | "value" | "orValue" | "type" => 1,
        _ if name.starts_with("sets.") => receiver.size().saturating_mul(other.size()),
        _ => receiver.scan(),
    };
    let result = match result {
        "dyn" => Type::Dyn,
        "same" => receiver.clone(),
        "item" => receiver.item(),
        "string" => text,
        "strings" => Type::List(Rc::new(Type::Simple("string", 1)), receiver.size()),
        simple => Type::Simple(simple, 1),
    };
    Some(fits.then_some((result, cost)))
}
