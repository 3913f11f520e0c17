//! Works out type variables, such as the type of the items of `[]`, from the places where they are
//! used.
//!
//! A variable is bound to the first type that it meets. If it later meets a more general one that
//! fits, such as `dyn`, it widens to that.
//!
//! Upstream: `google/cel-go/checker/types.go`, `mapping.go`.

use std::mem::discriminant;

use super::Type;

#[derive(Default)]
pub(super) struct Variables {
    /// The type that each variable is bound to, by the variable's number.
    bound: Vec<Option<Type>>,
    /// The bindings that the current call of `fit_all` has changed, with their earlier values, so
    /// that it can undo them.
    changes: Vec<(usize, Option<Type>)>,
}

impl Variables {
    /// Makes `count` new variables, and gives the number of the first.
    pub(super) fn reserve(&mut self, count: usize) -> usize {
        self.bound.resize(self.bound.len() + count, None);
        self.bound.len() - count
    }

    pub(super) fn fresh(&mut self) -> Type {
        Type::Variable(self.reserve(1))
    }

    /// Whether each type fits its partner. Variables are bound only if all of them do.
    pub(super) fn fit_all(&mut self, found: &[Type], wanted: &[Type]) -> bool {
        let fits = found.len() == wanted.len()
            && found.iter().zip(wanted).all(|(a, b)| self.attempt(a, b));
        let changes = self.changes.drain(..);
        if !fits {
            for (variable, before) in changes.rev() {
                self.bound[variable] = before;
            }
        }
        fits
    }

    pub(super) fn fit(&mut self, found: &Type, wanted: &Type) -> bool {
        self.fit_all(std::slice::from_ref(found), std::slice::from_ref(wanted))
    }

    /// The type with what is known of its variables filled in.
    pub(super) fn resolve(&self, of_type: &Type) -> Type {
        match of_type {
            Type::Variable(variable) => self.bound[*variable]
                .as_ref()
                .map_or(of_type.clone(), |each| self.resolve(each)),
            _ => of_type.with_parts(|part| self.resolve(part)),
        }
    }

    /// Like `resolve`, but gives `dyn` for a variable that is still unbound.
    pub(super) fn settle(&self, of_type: &Type) -> Type {
        match of_type {
            Type::Variable(variable) => self.bound[*variable]
                .as_ref()
                .map_or(Type::Dyn, |each| self.settle(each)),
            _ => of_type.with_parts(|part| self.settle(part)),
        }
    }

    /// Whether the two types fit each other. Binds variables as it goes, even if the answer is no.
    fn attempt(&mut self, a: &Type, b: &Type) -> bool {
        let is_nullable = |of_type: &Type| {
            use Type::*;
            matches!(
                of_type,
                Null | Object(_) | Opaque(_) | Optional(_) | Duration | Timestamp
            )
        };
        match (a, b) {
            _ if a == b => true,
            (other, Type::Variable(variable))
                if self.bound[*variable].is_some() || !self.occurs(*variable, other) =>
            {
                self.bind(*variable, other)
            }
            (Type::Variable(variable), other) => self.bind(*variable, other),
            (_, Type::Variable(_)) => false,
            (Type::Dyn | Type::Any | Type::Error, _) | (_, Type::Dyn | Type::Any | Type::Error) => {
                true
            }
            (Type::Null, other) | (other, Type::Null) => is_nullable(other),
            (Type::Meta(_), Type::Meta(_)) => true,
            (Type::List(a), Type::List(b)) | (Type::Optional(a), Type::Optional(b)) => {
                self.attempt(a, b)
            }
            (Type::Map(key, value), Type::Map(other_key, other_value)) => {
                self.attempt(key, other_key) && self.attempt(value, other_value)
            }
            _ => false,
        }
    }

    fn bind(&mut self, variable: usize, of_type: &Type) -> bool {
        let before = self.bound[variable].clone();
        let wider = match &before {
            Some(known) if !self.attempt(of_type, known) => return false,
            Some(known) => wider(of_type, known),
            None => of_type,
        };
        if self.occurs(variable, wider) {
            return before.is_some();
        }
        let replaced = self.bound[variable].replace(wider.clone());
        self.changes.push((variable, replaced));
        true
    }

    /// Whether `variable` appears inside a type. Binding it to that type would make an infinite
    /// one.
    fn occurs(&self, variable: usize, within: &Type) -> bool {
        match within {
            Type::Variable(other) if *other == variable => true,
            Type::Variable(other) => self.bound[*other]
                .as_ref()
                .is_some_and(|each| self.occurs(variable, each)),
            _ => within
                .parts()
                .into_iter()
                .any(|part| self.occurs(variable, part)),
        }
    }
}

/// The more general of two types that fit each other.
pub(super) fn wider<'a>(a: &'a Type, b: &'a Type) -> &'a Type {
    if is_as_general(a, b) { a } else { b }
}

fn is_as_general(a: &Type, b: &Type) -> bool {
    match a {
        Type::Dyn | Type::Any | Type::Variable(_) => true,
        _ if discriminant(a) != discriminant(b) => false,
        Type::Meta(_) => true,
        _ => a
            .parts()
            .into_iter()
            .zip(b.parts())
            .all(|(a, b)| is_as_general(a, b)),
    }
}
