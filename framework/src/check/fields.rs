//! Refuses, before the run, a check on a field or a value that its kind cannot have.
//!
//! Such a check could never match, so under `never` or `absent` it would always pass. The patterns
//! and the CEL of a check are compared with the kind's schema, field by field.

use kubestage_sim::Quantity;
use serde_json::Value;

use super::{Check, Selection, ServedKind, Test, schema::Field};
use crate::input::{Data, Diagnostic, Node, is_deferred};

impl Check {
    pub(crate) fn validate(&self, resource: &ServedKind) -> Result<(), Diagnostic> {
        self.selection.validate(resource)?;
        self.test
            .as_ref()
            .map_or(Ok(()), |test| test.validate(resource))
    }
}

impl Selection {
    pub(crate) fn validate(&self, resource: &ServedKind) -> Result<(), Diagnostic> {
        if self.name.as_deref() == Some("") {
            return Err(self
                .node
                .near("resource")
                .error("the name after `/` is empty"));
        }
        self.filter
            .as_ref()
            .map_or(Ok(()), |filter| filter.validate(resource))
    }
}

impl Test {
    fn validate(&self, resource: &ServedKind) -> Result<(), Diagnostic> {
        if self.log.is_some() && !resource.has_logs() {
            return Err(self
                .node
                .key_error("log", "only pods, hosts and the install have a log"));
        }
        let root = Field::root(resource);
        if let Some(pattern) = self.node.get("matches") {
            root.fits(pattern)?;
        }
        if self.node.get("conditions").is_some() && root.descend(["status", "conditions"]).is_err()
        {
            return Err(self.node.key_error(
                "conditions",
                format!("a {} has no conditions", resource.kind),
            ));
        }
        for path in self
            .cel
            .iter()
            .flat_map(|(_, expression)| expression.paths("object"))
        {
            root.descend(path.iter().map(String::as_str))
                .map_err(|error| error.at(&self.node.near("cel").place))?;
        }
        for (field, text) in self.cel_comparisons() {
            let field = field
                .strip_prefix("object.")
                .and_then(|path| root.descend(path.split('.')).ok());
            if let Some(field) = field {
                field
                    .can_be(text)
                    .map_err(|error| error.at(&self.node.near("cel").place))?;
            }
        }
        self.typed_cel(&root, false).map(drop)
    }
}

/// The words that a schema allows, if it lists them.
pub(super) fn choices(schema: &Value) -> Option<Vec<&str>> {
    match (schema["enum"].as_array(), schema["oneOf"].as_array()) {
        (Some(words), _) => words
            .iter()
            .filter(|word| !word.is_null())
            .map(Value::as_str)
            .collect(),
        (_, Some(alternatives)) => alternatives
            .iter()
            .map(|alternative| alternative["const"].as_str())
            .collect(),
        _ => None,
    }
}

impl Field<'_> {
    /// Refuses text that is not among the field's choices. Empty text stands for a field that is
    /// left out.
    fn can_be(&self, text: &str) -> Result<(), Diagnostic> {
        match choices(self.schema).filter(|allowed| !text.is_empty() && !allowed.contains(&text)) {
            Some(allowed) => Err(Diagnostic::new(format!(
                "`{}` of a {} is never `{text}`",
                self.path, self.kind
            ))
            .suggest(text, allowed)),
            None => Ok(()),
        }
    }

    /// Refuses a `matches` pattern that no value of this field could match.
    fn fits(&self, pattern: &Node) -> Result<(), Diagnostic> {
        let is_regex = pattern.pairs().len() == 1
            && pattern
                .get("regex")
                .is_some_and(|regex| regex.text().is_some());
        let shape = if self.is("array") {
            Some("a list")
        } else if self.is("object") {
            Some("a map")
        } else if self.is_scalar() {
            Some("a single value")
        } else {
            None
        };
        let written = match &pattern.data {
            Data::Null => return Ok(()),
            Data::Text(text) if is_deferred(text) => return Ok(()),
            Data::List(_) => "a list",
            Data::Map(_) if !is_regex => "a map",
            _ => "a single value",
        };
        if let Some(shape) = shape
            && shape != written
        {
            return Err(pattern.error(format!(
                "`{}` of a {} is {shape}, so {written} can never match it",
                self.path, self.kind
            )));
        }
        let is_number = |text: &str| {
            text.parse::<Quantity>().is_ok() && text.contains(|c: char| c.is_ascii_digit())
        };
        let wanted = match (&pattern.data, pattern.text()) {
            (Data::Number(..) | Data::Text(_), _) if self.is("boolean") => {
                Some("true or false, without quotes")
            }
            (_, Some(text)) if self.is("integer") && !is_number(text) => Some("a number"),
            _ => None,
        };
        if let Some(wanted) = wanted {
            return Err(pattern.error(format!(
                "`{}` of a {} is {wanted}, so this can never match it",
                self.path, self.kind
            )));
        }
        if let Some(text) = pattern.text()
            && !pattern.to_value().is_boolean()
        {
            self.can_be(text)
                .map_err(|error| error.at(&pattern.place))?;
        }
        for item in pattern.items() {
            self.element().fits(item)?;
        }
        if !is_regex {
            for (key, value) in pattern.pairs() {
                let child = self
                    .child(&key.to_text())
                    .map_err(|error| error.at(&key.place))?;
                child.fits(value)?;
            }
        }
        Ok(())
    }
}
