//! Looks up the overloads of a function by its name.
//!
//! The table in `signatures` is expanded once, to one overload for each name and each choice of
//! `T`. The checker then turns an overload's patterns into types for every call that it tries.
//!
//! Upstream: `google/cel-go/checker/env.go` (`AddFunctions`, `LookupFunction`).

use std::collections::HashMap;
use std::sync::LazyLock;

use super::Type;
pub(in crate::cel) use super::signatures::Pattern;
use super::signatures::{KUBERNETES, SCENARIOS};
use crate::cel::Dialect;

/// The functions that turn a value into another type.
pub(in crate::cel) const CONVERSIONS: [&str; 10] = [
    "bool",
    "bytes",
    "double",
    "duration",
    "dyn",
    "int",
    "string",
    "timestamp",
    "type",
    "uint",
];

/// One way to call a function. Its types stay patterns, because each call gets type variables of
/// its own.
pub(in crate::cel) struct Overload {
    pub(super) has_receiver: bool,
    parameters: &'static [Pattern],
    result: Pattern,
    /// The type that `T` stands for.
    choice: Pattern,
    is_for_scenarios: bool,
}

static OVERLOADS: LazyLock<HashMap<&str, Vec<Overload>>> = LazyLock::new(|| {
    let mut functions: HashMap<_, Vec<_>> = HashMap::new();
    for (table, is_for_scenarios) in [(KUBERNETES, false), (SCENARIOS, true)] {
        for signature in table {
            for &name in signature.names {
                let overloads = signature.choices.iter().map(|&choice| Overload {
                    has_receiver: signature.has_receiver,
                    parameters: signature.parameters,
                    result: signature.result,
                    choice,
                    is_for_scenarios,
                });
                functions.entry(name).or_default().extend(overloads);
            }
        }
    }
    functions
});

/// The overloads that `function` has in this dialect. An unknown function has none.
pub(in crate::cel) fn overloads(
    function: &str,
    dialect: Dialect,
) -> impl Iterator<Item = &'static Overload> + use<> {
    let all = OVERLOADS.get(function).into_iter().flatten();
    all.filter(move |overload| !overload.is_for_scenarios || dialect == Dialect::Scenario)
}

impl Overload {
    /// The parameter at this position, where the receiver is the first.
    pub(in crate::cel) fn parameter(&self, position: usize) -> Option<Pattern> {
        match self.parameters.get(position)? {
            Pattern::T => Some(self.choice),
            pattern => Some(*pattern),
        }
    }

    /// The types of the parameters, where `A` is the type variable with this number and `B` is the
    /// next.
    pub(super) fn parameter_types(&self, variable: usize) -> Vec<Type> {
        self.parameters
            .iter()
            .map(|pattern| self.instantiate(pattern, variable))
            .collect()
    }

    /// The type of the result, with the same variables as [`Self::parameter_types`].
    pub(super) fn result_type(&self, variable: usize) -> Type {
        self.instantiate(&self.result, variable)
    }

    fn instantiate(&self, pattern: &Pattern, variable: usize) -> Type {
        let part = |pattern| self.instantiate(pattern, variable);
        match *pattern {
            Pattern::A => Type::Variable(variable),
            Pattern::B => Type::Variable(variable + 1),
            Pattern::T => part(&self.choice),
            Pattern::Dyn => Type::Dyn,
            Pattern::Bool => Type::Bool,
            Pattern::Int => Type::Int,
            Pattern::Uint => Type::Uint,
            Pattern::Double => Type::Double,
            Pattern::String => Type::String,
            Pattern::Bytes => Type::Bytes,
            Pattern::Duration => Type::Duration,
            Pattern::Timestamp => Type::Timestamp,
            Pattern::List(item) => Type::list(part(item)),
            Pattern::Map(key, value) => Type::map(part(key), part(value)),
            Pattern::Optional(inner) => Type::optional(part(inner)),
            Pattern::Meta(inner) => Type::Meta(part(inner).into()),
            Pattern::Opaque(name) => Type::Opaque(name),
        }
    }
}
