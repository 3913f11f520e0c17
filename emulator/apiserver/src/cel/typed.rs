//! An expression that a test puts to objects of one kind.
//!
//! It differs from a CRD's rule in three ways. It reads plain JSON, so a struct can be indexed like
//! a map and numbers of different types compare. A field that is null counts as one that is not
//! set. And a field that is not set can be read as its zero value, which is how Kubernetes leaves
//! it out.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::eval::Unset;
use super::{Declared, Dialect, Error, Expression, Inputs, Type, Val, check};
use crate::schema::structural::Schema;

/// An [`Expression`] whose types agree with the schema of its one variable.
pub struct Typed {
    expression: Expression,
    variable: String,
    schema: Schema,
}

/// What [`Typed::evaluate`] found.
#[derive(Debug)]
#[non_exhaustive]
pub struct Evaluation {
    /// The result. A field that is null or not set gives an error that [is a missing
    /// field](Error::is_missing_field).
    pub value: Result<Value, Error>,
    /// Each `all`, or `!exists` of a filter, that was reached, by a number that stands for its
    /// place, and whether it had any item to look at.
    pub alls: BTreeMap<u64, bool>,
}

impl Expression {
    /// Checks that the expression gives true or false when `variable` has this OpenAPI `schema`,
    /// which has no references.
    ///
    /// The `default` of a property is the zero value that it has when it is left out.
    pub fn typed(&self, variable: &str, schema: &Value) -> Result<Typed, Error> {
        let schema = Schema::deserialize(schema).map_err(Error::new)?;
        let tree = &self.0.tree;
        let checked = check::check(
            tree,
            Dialect::Scenario,
            &[(variable, Declared::of_plain(&schema).of_type)],
        )?;
        let result = &checked.types[tree.root.id];
        if !matches!(result, Type::Bool | Type::Dyn) {
            return Err(Error::new(format_args!(
                "the expression gives {result}, not true or false"
            )));
        }
        Ok(Typed {
            expression: self.clone(),
            variable: variable.to_owned(),
            schema,
        })
    }
}

impl Typed {
    /// Evaluates the expression. With `zeros`, a field that is left out has its zero value.
    ///
    /// Text is the exception: it reads as empty only in `size()` and beside `''`. Otherwise
    /// `nodeName != 'a'` would be true of a pod that has no node yet.
    pub fn evaluate(&self, object: &Value, zeros: bool) -> Evaluation {
        let inputs = Inputs::new([(
            self.variable.as_str(),
            Val::from_json(object, Some(&self.schema)),
        )]);
        let unset = if zeros { Unset::Zero } else { Unset::OrNull };
        let run = inputs.run_reading(&self.expression, &self.expression.0.tree.root, unset);
        Evaluation {
            value: run.outcome.map(|value| value.to_json()),
            alls: run.alls,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn typed(source: &str) -> Result<Typed, Error> {
        let item = json!({"type": "object", "properties": {"name": {"type": "string"}}});
        let schema = json!({"type": "object", "properties": {
            "ready": {"type": "integer", "default": 0},
            "node": {"type": "string", "default": ""},
            "items": {"type": "array", "items": item, "default": []},
        }});
        Expression::compile(source, &["object"])?.typed("object", &schema)
    }

    fn with_zeros(source: &str) -> Option<Value> {
        typed(source)
            .unwrap()
            .evaluate(&json!({"items": null}), true)
            .value
            .ok()
    }

    #[test]
    fn only_what_can_never_be_right_is_refused() {
        for right in [
            "object['ready'] == 1.0",
            "'ready' in object",
            "object.items == [{'name': 'a'}]",
        ] {
            assert!(typed(right).is_ok(), "{right}");
        }
        for wrong in [
            "object.ready == '1'",
            "object.items.exists(i, i['name'] == true)",
            "object.ready",
        ] {
            assert!(typed(wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn a_quantity_is_an_integer_however_it_is_written() {
        assert_eq!(
            with_zeros("quantity('1.5Ki').asInteger() == 1536"),
            Some(true.into())
        );
    }

    #[test]
    fn a_field_that_is_left_out_has_its_zero_value_but_is_still_not_there() {
        assert_eq!(
            with_zeros("object.ready == 0 && size(object.items) == 0 && !has(object.ready)"),
            Some(true.into())
        );
        assert_eq!(
            with_zeros("object.node == '' && object.ready == null"),
            Some(true.into())
        );
        assert_eq!(with_zeros("object.node != 'a'"), None);
    }
}
