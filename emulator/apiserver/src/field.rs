//! Field paths, validation errors, and a cursor that ties the two to a value.

use std::cell::RefCell;
use std::fmt::{self, Display};

use serde_json::{Value, json};

use crate::golang;
use crate::json::{Json, NULL};
use crate::schema::Shape;
use crate::schema::quote::Quoted;

/// A path into an object. It lives on the stack and is spelled out only for an error.
#[derive(Clone, Copy)]
pub(crate) struct Path<'a> {
    parent: Option<&'a Path<'a>>,
    step: Step<'a>,
}

#[derive(Clone, Copy)]
enum Step<'a> {
    Child(&'a str),
    Key(&'a str),
    Index(usize),
}

impl<'a> Path<'a> {
    pub(crate) const ROOT: Path<'static> = Path { parent: None, step: Step::Child("") };

    pub(crate) fn child(&'a self, name: &'a str) -> Self {
        Self { parent: Some(self), step: Step::Child(name) }
    }

    pub(crate) fn key(&'a self, key: &'a str) -> Self {
        Self { parent: Some(self), step: Step::Key(key) }
    }

    pub(crate) fn index(&'a self, index: usize) -> Self {
        Self { parent: Some(self), step: Step::Index(index) }
    }

    pub(crate) fn parent(&self) -> &'a Self {
        self.parent.unwrap_or(&Path::ROOT)
    }

    pub(crate) fn is_root(&self) -> bool {
        self.parent.is_none()
    }

    /// The shape of what is at this path below `root`, and whether Go keeps it behind a pointer.
    fn shape_in<'s>(&self, root: &'s Shape) -> Option<(&'s Shape, bool)> {
        let Some(parent) = self.parent else { return Some((root, false)) };
        let mut found = parent.shape_in(root)?;
        match self.step {
            Step::Index(_) => found = (&found.0.as_list()?.items, false),
            Step::Key(key) => found = (found.0.member(key)?, false),
            Step::Child(names) => {
                for name in names.split('.') {
                    let property = found.0.as_struct()?.property(name)?;
                    found = (&property.shape, property.encoding.pointer);
                }
            }
        }
        Some(found)
    }

    /// The path without its indexes and keys.
    pub(crate) fn names(&self) -> String {
        let parent = self.parent.map(Path::names).unwrap_or_default();
        match self.step {
            Step::Child(name) if parent.is_empty() => name.to_owned(),
            Step::Child(name) => format!("{parent}.{name}"),
            _ => parent,
        }
    }
}

impl Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(parent) = self.parent else { return Ok(()) };
        match self.step {
            Step::Child(name) if parent.is_root() => f.write_str(name),
            Step::Child(name) => write!(f, "{parent}.{name}"),
            Step::Key(key) => write!(f, "{parent}[{key}]"),
            Step::Index(index) => write!(f, "{parent}[{index}]"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reason {
    Required,
    Invalid,
    TypeInvalid,
    NotSupported,
    Forbidden,
    Duplicate,
    NotFound,
    TooLong,
    TooMany,
    Internal,
}

impl Reason {
    fn words(self) -> &'static str {
        match self {
            Self::Required => "Required value",
            Self::Invalid | Self::TypeInvalid => "Invalid value",
            Self::NotSupported => "Unsupported value",
            Self::Forbidden => "Forbidden",
            Self::Duplicate => "Duplicate value",
            Self::NotFound => "Not found",
            Self::TooLong => "Too long",
            Self::TooMany => "Too many",
            Self::Internal => "Internal error",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct FieldError {
    pub(crate) reason: Reason,
    pub(crate) field: String,
    pub(crate) message: String,
}

impl FieldError {
    pub(crate) fn new(reason: Reason, field: impl Display, value: Option<&Value>, detail: impl Display) -> Self {
        Self::quoting(reason, field, value.map(golang::show).unwrap_or_default(), detail)
    }

    /// With the bad value as text, which is empty if the error shows none.
    fn quoting(reason: Reason, field: impl Display, value: String, detail: impl Display) -> Self {
        let mut message = reason.words().to_owned();
        for part in [value, detail.to_string()] {
            if !part.is_empty() {
                message = format!("{message}: {part}");
            }
        }
        let field = field.to_string();
        Self { reason, field: if field.is_empty() { "<nil>".to_owned() } else { field }, message }
    }

    pub(crate) fn invalid(field: impl Display, value: impl Into<Value>, detail: impl Display) -> Self {
        Self::new(Reason::Invalid, field, Some(&value.into()), detail)
    }

    pub(crate) fn to_cause(&self) -> Value {
        let reason = match self.reason {
            Reason::Internal => "InternalError".to_owned(),
            other => format!("FieldValue{other:?}"),
        };
        json!({"reason": reason, "message": self.message, "field": self.field})
    }
}

impl Display for FieldError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.field, self.message)
    }
}

/// Several problems in one line: `a`, or `[a, b]`.
pub(crate) fn aggregate(problems: impl IntoIterator<Item = impl Display>) -> String {
    let mut seen = std::collections::BTreeSet::new();
    let lines = problems.into_iter().map(|problem| problem.to_string());
    let lines: Vec<_> = lines.filter(|line| seen.insert(line.clone())).collect();
    if lines.len() == 1 { lines.join("") } else { format!("[{}]", lines.join(", ")) }
}

/// What validation found.
#[derive(Default)]
pub(crate) struct Report {
    pub(crate) errors: RefCell<Vec<FieldError>>,
    pub(crate) warnings: RefCell<Vec<String>>,
}

impl Report {
    pub(crate) fn root<'a>(&'a self, value: &'a Value) -> Field<'a> {
        Field { value, path: Path::ROOT, report: self, object: None }
    }

    /// The root of a built-in object, whose errors quote values as Go would.
    pub(crate) fn built_in<'a>(&'a self, object: &'a Typed<'a>) -> Field<'a> {
        Field { object: Some(object), ..self.root(object.value) }
    }

    pub(crate) fn warn(&self, text: impl Display) {
        self.warnings.borrow_mut().push(text.to_string());
    }

    pub(crate) fn add(&self, error: FieldError) {
        self.errors.borrow_mut().push(error);
    }

    pub(crate) fn count(&self) -> usize {
        self.errors.borrow().len()
    }
}

/// An object with its shape.
pub(crate) struct Typed<'a> {
    pub(crate) value: &'a Value,
    pub(crate) shape: &'a Shape,
}

/// A value under validation. Its methods record errors against its path.
#[derive(Clone, Copy)]
pub(crate) struct Field<'a> {
    pub(crate) value: &'a Value,
    pub(crate) path: Path<'a>,
    pub(crate) report: &'a Report,
    pub(crate) object: Option<&'a Typed<'a>>,
}

impl<'a> Field<'a> {
    /// The field at a dotted path below this one.
    pub(crate) fn get(&'a self, path: &'a str) -> Self {
        Self { value: self.value.at(path), path: self.path.child(path), ..*self }
    }

    /// The field with this name, which may contain dots.
    pub(crate) fn child(&'a self, name: &'a str) -> Self {
        Self { value: &self.value[name], path: self.path.child(name), ..*self }
    }

    /// The field at a dotted path, if it is set.
    pub(crate) fn find(&'a self, path: &'a str) -> Option<Self> {
        Some(self.get(path)).filter(Self::is_set)
    }

    pub(crate) fn key(&'a self, key: &'a str) -> Self {
        Self { value: &self.value[key], path: self.path.key(key), ..*self }
    }

    pub(crate) fn index(&'a self, index: usize) -> Self {
        Self { value: self.value.get(index).unwrap_or(&NULL), path: self.path.index(index), ..*self }
    }

    /// The same path, with another value.
    pub(crate) fn with(&self, value: &'a Value) -> Self {
        Self { value, ..*self }
    }

    /// The same value, under the name that Kubernetes gives it in errors.
    pub(crate) fn renamed(&self, name: &'a str) -> Self {
        Self { path: self.path.parent().child(name), ..*self }
    }

    /// The same value, blamed on the list or struct that holds it.
    pub(crate) fn on_parent(&self) -> Self {
        Self { path: *self.path.parent(), ..*self }
    }

    /// The same value, blamed on a path from the object's root.
    pub(crate) fn moved_to(&self, path: &'a str) -> Self {
        Self { path: Path::ROOT.child(path), ..*self }
    }

    /// Those of these fields that are set.
    pub(crate) fn find_all(&'a self, paths: &'a [&'a str]) -> impl Iterator<Item = Self> {
        paths.iter().filter_map(|path| self.find(path))
    }

    pub(crate) fn items(&'a self) -> impl Iterator<Item = Self> {
        (0..self.value.list("").len()).map(|index| self.index(index))
    }

    pub(crate) fn entries(&'a self) -> impl Iterator<Item = (&'a str, Self)> {
        self.value.entries("").map(|(key, value)| (key.as_str(), Self { value, path: self.path.key(key), ..*self }))
    }

    /// Visits each item of the list at `path`.
    pub(crate) fn each(&self, path: &str, mut visit: impl FnMut(&Field)) {
        self.get(path).items().for_each(|item| visit(&item));
    }

    pub(crate) fn str(&self) -> &'a str {
        self.value.as_str().unwrap_or_default()
    }

    pub(crate) fn int(&self) -> i64 {
        self.value.as_i64().unwrap_or_default()
    }

    pub(crate) fn text(&self, path: &str) -> &'a str {
        self.value.text(path)
    }

    pub(crate) fn has(&self, path: &str) -> bool {
        self.value.has(path)
    }

    pub(crate) fn is_set(&self) -> bool {
        !self.value.is_null()
    }

    /// The length of a list, map or string.
    pub(crate) fn len(&self) -> usize {
        match self.value {
            Value::Array(items) => items.len(),
            Value::Object(map) => map.len(),
            _ => self.str().len(),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub(crate) fn error(&self, reason: Reason, value: Option<&Value>, detail: impl Display) {
        self.error_showing(reason, &value.map(|value| self.quote(value)).unwrap_or_default(), detail);
    }

    /// For the few errors that show something other than a part of the object.
    pub(crate) fn error_showing(&self, reason: Reason, shown: &str, detail: impl Display) {
        self.report.add(FieldError::quoting(reason, self.path, shown.to_owned(), detail));
    }

    /// A part of the object as errors show it. Go has no unset string or number, but for one behind a pointer.
    fn quote(&self, value: &Value) -> String {
        let Some(object) = self.object else { return golang::show(value) };
        let by_path = self.path.shape_in(object.shape);
        let shape = match value {
            Value::Null => by_path.filter(|(_, pointer)| !pointer).map(|(shape, _)| shape),
            Value::Array(_) | Value::Object(_) => {
                object.shape.of_part(object.value, value).or(by_path.map(|(shape, _)| shape))
            }
            _ => None,
        };
        shape.map_or_else(|| golang::show(value), |shape| Quoted { shape, value }.to_string())
    }

    /// The lines that differ between `old` and `new`, which are versions of this field, as errors show them.
    pub(crate) fn changes(&self, old: &Value, new: &Value) -> String {
        let shape = self.object.and_then(|object| self.path.shape_in(object.shape));
        let shape = shape.map_or(&Shape::Any, |(shape, _)| shape);
        Quoted { shape, value: old }.diff(&Quoted { shape, value: new })
    }

    pub(crate) fn required(&self, detail: impl Display) {
        self.error(Reason::Required, None, detail);
    }

    pub(crate) fn forbidden(&self, detail: impl Display) {
        self.error(Reason::Forbidden, None, detail);
    }

    pub(crate) fn invalid(&self, detail: impl Display) {
        self.error(Reason::Invalid, Some(self.value), detail);
    }

    pub(crate) fn invalid_value(&self, value: impl Into<Value>, detail: impl Display) {
        self.error(Reason::Invalid, Some(&value.into()), detail);
    }

    /// Invalid, without showing the value.
    pub(crate) fn refuse(&self, detail: impl Display) {
        self.error(Reason::Invalid, None, detail);
    }

    pub(crate) fn duplicate(&self) {
        self.error(Reason::Duplicate, Some(self.value), "");
    }

    pub(crate) fn not_found(&self) {
        self.error(Reason::NotFound, Some(self.value), "");
    }

    pub(crate) fn too_long(&self, limit: usize) {
        let unit = if limit == 1 { "byte" } else { "bytes" };
        self.error(Reason::TooLong, None, format_args!("may not be more than {limit} {unit}"));
    }

    pub(crate) fn at_most_bytes(&self, limit: usize) {
        if self.len() > limit {
            self.too_long(limit);
        }
    }

    pub(crate) fn at_most_items(&self, limit: usize) {
        if self.len() > limit {
            let unit = if limit == 1 { "item" } else { "items" };
            self.error(Reason::TooMany, Some(&self.len().into()), format_args!("must have at most {limit} {unit}"));
        }
    }

    pub(crate) fn unsupported(&self, supported: &[impl AsRef<str>]) {
        let supported: Vec<_> = supported.iter().map(|value| format!("{:?}", value.as_ref())).collect();
        let empty = Value::from("");
        let value = if self.is_set() { self.value } else { &empty };
        self.error(Reason::NotSupported, Some(value), format_args!("supported values: {}", supported.join(", ")));
    }

    pub(crate) fn warn(&self, text: impl Display) {
        self.report.warn(format_args!("{}: {text}", self.path));
    }

    /// Records an error if the field is missing or empty, and says whether it is there.
    pub(crate) fn require(&self) -> bool {
        self.require_because("")
    }

    pub(crate) fn require_because(&self, detail: impl Display) -> bool {
        let present = !self.is_empty() || self.value.is_number() || self.value.is_boolean() || self.value.is_object();
        if !present {
            self.required(detail);
        }
        present
    }

    pub(crate) fn require_all(&self, paths: &[&str]) {
        for path in paths {
            self.get(path).require();
        }
    }

    /// None of the fields at these paths may be set.
    pub(crate) fn forbid_all(&self, paths: &[&str], detail: impl Display) {
        self.find_all(paths).for_each(|field| field.forbidden(&detail));
    }

    /// The field must be one of `supported`, even if it is missing.
    pub(crate) fn one_of(&self, supported: &[&str]) {
        if !supported.contains(&self.str()) {
            self.unsupported(supported);
        }
    }

    pub(crate) fn optional_one_of(&self, supported: &[&str]) {
        if self.is_set() {
            self.one_of(supported);
        }
    }

    pub(crate) fn required_one_of(&self, supported: &[&str]) {
        if self.require() {
            self.one_of(supported);
        }
    }

    /// Records each problem that `rule` finds with `text`.
    pub(crate) fn check_text(&self, text: &str, rule: impl Fn(&str) -> Vec<String>) {
        rule(text).into_iter().for_each(|problem| self.invalid_value(text, problem));
    }

    pub(crate) fn check(&self, rule: impl Fn(&str) -> Vec<String>) {
        self.check_text(self.str(), rule);
    }

    pub(crate) fn check_optional(&self, rule: impl Fn(&str) -> Vec<String>) {
        if !self.is_empty() {
            self.check(rule);
        }
    }

    /// For a field that may be left out, but may not be set to an empty string.
    pub(crate) fn check_if_set(&self, rule: impl Fn(&str) -> Vec<String>) {
        if self.is_set() {
            self.check(rule);
        }
    }

    pub(crate) fn check_required(&self, rule: impl Fn(&str) -> Vec<String>) {
        if self.require() {
            self.check(rule);
        }
    }

    pub(crate) fn non_negative(&self) {
        if self.int() < 0 {
            self.invalid("must be greater than or equal to 0");
        }
    }

    pub(crate) fn positive(&self) {
        self.at_least(1, "must be greater than zero");
    }

    pub(crate) fn at_least(&self, lowest: i64, detail: impl Display) {
        if self.int() < lowest {
            self.invalid_value(self.int(), detail);
        }
    }

    pub(crate) fn at_most(&self, highest: i64, detail: impl Display) {
        if self.int() > highest {
            self.invalid(detail);
        }
    }

    pub(crate) fn between(&self, low: i64, high: i64) {
        if !(low..=high).contains(&self.int()) {
            self.invalid_value(self.int(), format_args!("must be between {low} and {high}, inclusive"));
        }
    }

    /// The field at `path` must be what it is in `old`.
    pub(crate) fn immutable(&self, path: &str, old: &Value) {
        self.get(path).unchanged_from(old.at(path));
    }

    pub(crate) fn unchanged_from(&self, old: &Value) {
        if self.value != old {
            self.invalid("field is immutable");
        }
    }
}
