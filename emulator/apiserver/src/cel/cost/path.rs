//! Where in a schema a value comes from, which says how large it can be.
//!
//! cel-go keeps these paths in slices, and extends them with `append`, which writes in place while
//! there is room. So extending a path can change another that was made from the same one: in
//! `self.rules.all(r, r.ports.all(p, r.name != ''))` the inner loop is counted by the size of
//! `r.name`. Whether a real CRD fits its budget can depend on that, so paths here share their
//! storage in the same way.
//!
//! Upstream: `google/cel-go/checker/cost.go`,
//! `k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel/compilation.go`.

use std::cell::RefCell;
use std::rc::Rc;

use crate::cel::types::{Declared, Type};

#[derive(Clone, Copy)]
pub(super) enum Step<'a> {
    /// A variable, or a field.
    Name(&'a str),
    /// The items of a list, or the values of a map.
    Elements,
    Keys,
    Indexes,
}

#[derive(Clone, Default)]
pub(super) struct Path<'a> {
    /// Stands for the array behind a Go slice, so its length is the slice's capacity.
    storage: Rc<RefCell<Vec<Step<'a>>>>,
    length: usize,
}

/// What paths start from.
#[derive(Clone, Copy)]
pub(in crate::cel) struct Root<'a> {
    /// The name of the variable that `declared` describes. A CRD's rule gives none, because there
    /// any first step is taken for `self`.
    pub(in crate::cel) variable: Option<&'a str>,
    pub(in crate::cel) declared: &'a Declared,
}

impl<'a> Path<'a> {
    /// The path with one more step. Like `append`, this copies the storage only when it is full.
    pub(super) fn then(&self, step: Step<'a>) -> Self {
        let mut storage = self.storage.clone();
        if storage.borrow().len() == self.length {
            let mut grown = storage.borrow().clone();
            grown.resize((2 * self.length).max(1), step);
            storage = Rc::new(RefCell::new(grown));
        }
        storage.borrow_mut()[self.length] = step;
        Self {
            storage,
            length: self.length + 1,
        }
    }

    /// What the schema says of the value at the end of the path.
    pub(super) fn follow<'r>(&self, root: Root<'r>) -> Option<&'r Declared> {
        let storage = self.storage.borrow();
        let (first, rest) = storage[..self.length].split_first()?;
        if root
            .variable
            .is_some_and(|variable| !matches!(first, Step::Name(name) if *name == variable))
        {
            return None;
        }
        rest.iter()
            .try_fold(root.declared, |at, step| match (step, &at.of_type) {
                (Step::Elements, _) => at.elements.as_deref(),
                (Step::Keys, _) => at.keys.as_deref(),
                (Step::Name(name), Type::Object(object)) => object.escaped_field(name),
                // Among maps, only a device's attributes have a known size when read as `map.key`.
                (Step::Name(_), _) => at
                    .elements
                    .as_deref()
                    .filter(|values| values.of_type == Type::Any),
                (Step::Indexes, _) => None,
            })
    }
}
