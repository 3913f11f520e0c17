//! The simple paths in a definition, such as `.spec.ports['a.b']`: a rule's `fieldPath`, and a
//! selectable field.
//!
//! A path is followed through the schema, so it is valid only if it ends at a declared field.
//!
//! Upstream: `k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel/validation.go`.

use crate::golang::short_escapes;
use crate::schema::structural::Schema;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Notation {
    DotsOnly,
    DotsAndBrackets,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum PathError {
    #[error("array notation is not allowed")]
    Bracket,
    #[error("unexpected end of JSON path")]
    Unfinished,
    #[error("expected [ or . but got: {0}")]
    Unexpected(String),
    #[error("does not refer to a valid field")]
    NoSuchField,
}

/// The path as errors show it, and the schema at its end.
pub(super) fn follow<'a>(
    path: &str,
    root: &'a Schema,
    notation: Notation,
) -> Result<(String, &'a Schema), PathError> {
    let mut shown = String::new();
    let mut schema = root;
    let mut rest = path;
    while !rest.is_empty() {
        let (name, after) = step(rest, notation)?;
        rest = after;
        if schema.properties.is_empty() {
            shown += &format!("[{name}]");
            schema = schema.values.as_deref().ok_or(PathError::NoSuchField)?;
        } else {
            shown += &if shown.is_empty() {
                name.clone()
            } else {
                format!(".{name}")
            };
            schema = schema.properties.get(&name).ok_or(PathError::NoSuchField)?;
        }
    }
    Ok((shown, schema))
}

/// The first name in `path`, and what follows it.
fn step(path: &str, notation: Notation) -> Result<(String, &str), PathError> {
    fn word(text: &str) -> (&str, &str) {
        text.split_at(text.find(['.', '[', ']']).unwrap_or(text.len()))
    }
    if let Some(rest) = path.strip_prefix('.') {
        let (name, after) = word(rest);
        return if rest.is_empty() {
            Err(PathError::Unfinished)
        } else {
            Ok((name.to_owned(), after))
        };
    } else if !path.starts_with('[') {
        return Err(PathError::Unexpected(
            if path.starts_with(']') {
                "]"
            } else {
                word(path).0
            }
            .to_owned(),
        ));
    } else if notation == Notation::DotsOnly {
        return Err(PathError::Bracket);
    }
    let mut characters = path
        .strip_prefix("['")
        .ok_or(PathError::Unfinished)?
        .chars();
    let mut name = String::new();
    loop {
        match characters.next().ok_or(PathError::Unfinished)? {
            '\'' => {
                return Ok((
                    name,
                    characters
                        .as_str()
                        .strip_prefix(']')
                        .ok_or(PathError::Unfinished)?,
                ));
            }
            '\\' => {
                let letter = characters.next();
                let escape = short_escapes()
                    .chain([('\'', '\'')])
                    .find(|(_, each)| Some(*each) == letter);
                name.push(escape.ok_or(PathError::NoSuchField)?.0);
            }
            plain => name.push(plain),
        }
    }
}
