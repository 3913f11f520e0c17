//! The cursor with which validation walks an object.
//!
//! A [`Field`] is a value together with its path. Its methods step down into the value, or record
//! an error against that path in a shared [`Report`]. So validation reads as a list of demands,
//! such as `spec.get("replicas").non_negative()`, and finds every error in one pass.
//!
//! Upstream: `k8s.io/apimachinery/pkg/util/validation/field/errors.go`.

use std::cell::RefCell;
use std::fmt::Display;

use serde_json::Value;

use crate::field_error::Step;
pub(crate) use crate::field_error::{FieldError, Path, Reason, aggregate};
use crate::golang;
use crate::json::{Json, NULL};
use crate::schema::Shape;
use crate::schema::quote::Quoted;

/// What validation found.
#[derive(Default)]
pub(crate) struct Report {
    pub(crate) errors: RefCell<Vec<FieldError>>,
    pub(crate) warnings: RefCell<Vec<String>>,
}

impl Report {
    pub(crate) fn root<'a>(&'a self, value: &'a Value) -> Field<'a> {
        Field {
            value,
            path: Path::ROOT,
            report: self,
            object: None,
        }
    }

    /// The root of a built-in object, whose errors quote values as Go would.
    pub(crate) fn built_in<'a>(&'a self, object: &'a Typed<'a>) -> Field<'a> {
        Field {
            object: Some(object),
            ..self.root(object.value)
        }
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

/// The shape of what is at `path` below `root`, and whether Go keeps it behind a pointer.
fn shape_at<'s>(root: &'s Shape, path: &Path) -> Option<(&'s Shape, bool)> {
    let Some((parent, step)) = path.split_last() else {
        return Some((root, false));
    };
    let (mut shape, _) = shape_at(root, parent)?;
    match step {
        Step::Index(_) => Some((&shape.as_list()?.items, false)),
        Step::Key(key) => Some((shape.member(key)?, false)),
        Step::Child(names) => {
            let mut is_pointer = false;
            for name in names.split('.') {
                let property = shape.as_struct()?.property(name)?;
                shape = &property.shape;
                is_pointer = property.encoding.pointer;
            }
            Some((shape, is_pointer))
        }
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
    /// The whole object, if it is of a built-in kind.
    pub(crate) object: Option<&'a Typed<'a>>,
}

impl<'a> Field<'a> {
    /// The field at a dotted path below this one.
    pub(crate) fn get(&'a self, path: &'a str) -> Self {
        Self {
            value: self.value.at(path),
            path: self.path.child(path),
            ..*self
        }
    }

    /// The field with this name, which may contain dots.
    pub(crate) fn child(&'a self, name: &'a str) -> Self {
        Self {
            value: &self.value[name],
            path: self.path.child(name),
            ..*self
        }
    }

    /// The field at a dotted path, if it is set.
    pub(crate) fn find(&'a self, path: &'a str) -> Option<Self> {
        Some(self.get(path)).filter(Self::is_set)
    }

    pub(crate) fn key(&'a self, key: &'a str) -> Self {
        Self {
            value: &self.value[key],
            path: self.path.key(key),
            ..*self
        }
    }

    pub(crate) fn index(&'a self, index: usize) -> Self {
        Self {
            value: self.value.get(index).unwrap_or(&NULL),
            path: self.path.index(index),
            ..*self
        }
    }

    /// The same path, with another value.
    pub(crate) fn with(&self, value: &'a Value) -> Self {
        Self { value, ..*self }
    }

    /// The same value, under the name that Kubernetes gives it in errors.
    pub(crate) fn renamed(&self, name: &'a str) -> Self {
        Self {
            path: self.path.parent().child(name),
            ..*self
        }
    }

    /// The same value, blamed on the list or struct that holds it.
    pub(crate) fn on_parent(&self) -> Self {
        Self {
            path: *self.path.parent(),
            ..*self
        }
    }

    /// The same value, blamed on a path from the object's root.
    pub(crate) fn moved_to(&self, path: &'a str) -> Self {
        Self {
            path: Path::ROOT.child(path),
            ..*self
        }
    }

    /// The fields at those of `paths` that are set.
    pub(crate) fn find_all(&'a self, paths: &'a [&'a str]) -> impl Iterator<Item = Self> {
        paths.iter().filter_map(|path| self.find(path))
    }

    pub(crate) fn items(&'a self) -> impl Iterator<Item = Self> {
        (0..self.value.list("").len()).map(|index| self.index(index))
    }

    pub(crate) fn entries(&'a self) -> impl Iterator<Item = (&'a str, Self)> {
        self.value.entries("").map(|(key, value)| {
            (
                key.as_str(),
                Self {
                    value,
                    path: self.path.key(key),
                    ..*self
                },
            )
        })
    }

    /// Visits each item of the list at `path`.
    pub(crate) fn each(&self, path: &str, mut visit: impl FnMut(&Field)) {
        for item in self.get(path).items() {
            visit(&item);
        }
    }

    /// Visits the field at `path`, if it is set.
    pub(crate) fn if_set(&self, path: &str, visit: impl FnOnce(&Field)) {
        if let Some(field) = self.find(path) {
            visit(&field);
        }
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
        self.error_showing(
            reason,
            &value.map(|value| self.quote(value)).unwrap_or_default(),
            detail,
        );
    }

    /// For the few errors that show something other than a part of the object.
    pub(crate) fn error_showing(&self, reason: Reason, shown: &str, detail: impl Display) {
        self.report.add(FieldError::quoting(
            reason,
            self.path,
            shown.to_owned(),
            detail,
        ));
    }

    /// A part of the object as errors show it. An unset string or number shows as Go's zero value,
    /// unless it is behind a pointer.
    fn quote(&self, value: &Value) -> String {
        let Some(object) = self.object else {
            return golang::show(value);
        };
        let by_path = shape_at(object.shape, &self.path);
        let shape = match value {
            Value::Null => by_path
                .filter(|(_, pointer)| !pointer)
                .map(|(shape, _)| shape),
            Value::Array(_) | Value::Object(_) => object
                .shape
                .of_part(object.value, value)
                .or(by_path.map(|(shape, _)| shape)),
            _ => None,
        };
        shape.map_or_else(
            || golang::show(value),
            |shape| Quoted { shape, value }.to_string(),
        )
    }

    /// The lines that differ between `old` and `new`, which are versions of this field, as errors
    /// show them.
    pub(crate) fn changes(&self, old: &Value, new: &Value) -> String {
        let shape = self
            .object
            .and_then(|object| shape_at(object.shape, &self.path));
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

    /// Records that the field is invalid, without showing its value.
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
        self.error(
            Reason::TooLong,
            None,
            format_args!("may not be more than {limit} {unit}"),
        );
    }

    pub(crate) fn at_most_bytes(&self, limit: usize) {
        if self.len() > limit {
            self.too_long(limit);
        }
    }

    pub(crate) fn at_most_items(&self, limit: usize) {
        if self.len() > limit {
            let unit = if limit == 1 { "item" } else { "items" };
            self.error(
                Reason::TooMany,
                Some(&self.len().into()),
                format_args!("must have at most {limit} {unit}"),
            );
        }
    }

    pub(crate) fn unsupported(&self, supported: &[impl AsRef<str>]) {
        let supported: Vec<_> = supported
            .iter()
            .map(|value| format!("{:?}", value.as_ref()))
            .collect();
        let empty = Value::from("");
        let value = if self.is_set() { self.value } else { &empty };
        self.error(
            Reason::NotSupported,
            Some(value),
            format_args!("supported values: {}", supported.join(", ")),
        );
    }

    pub(crate) fn warn(&self, text: impl Display) {
        self.report.warn(format_args!("{}: {text}", self.path));
    }

    /// Records an error if the field is missing or empty, and says whether it is there.
    pub(crate) fn require(&self) -> bool {
        self.require_because("")
    }

    pub(crate) fn require_because(&self, detail: impl Display) -> bool {
        let present = !self.is_empty()
            || self.value.is_number()
            || self.value.is_boolean()
            || self.value.is_object();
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
        for field in self.find_all(paths) {
            field.forbidden(&detail);
        }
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
        for problem in rule(text) {
            self.invalid_value(text, problem);
        }
    }

    pub(crate) fn check(&self, rule: impl Fn(&str) -> Vec<String>) {
        self.check_text(self.str(), rule);
    }

    /// Applies `rule` unless the field is missing or empty.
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
            self.invalid_value(
                self.int(),
                format_args!("must be between {low} and {high}, inclusive"),
            );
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
