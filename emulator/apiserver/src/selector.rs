//! Parses label selectors and field selectors, with the API server's error messages.
//!
//! A label selector comes from the text of a query or from the JSON of an object, and is a list of
//! requirements that must all hold. `kubestage_sim::labels` decides whether one requirement
//! matches. A field selector is a list of terms, which the caller compares with the fields that the
//! resource lets a client select on.
//!
//! Upstream: `k8s.io/apimachinery/pkg/labels/selector.go`,
//! `k8s.io/apimachinery/pkg/fields/selector.go`.

use std::fmt;
use std::iter::Peekable;

use kubestage_sim::labels::Operator;
use serde_json::Value;

use crate::field::FieldError;
use crate::json::Json;
use crate::names;

/// A label selector.
#[derive(Clone, Debug, Default)]
pub struct LabelSelector(Vec<Requirement>);

#[derive(Clone, Debug)]
struct Requirement {
    key: String,
    operator: Operator,
    values: Vec<String>,
}

/// Why text is not a label selector.
#[derive(Debug, thiserror::Error)]
enum LabelSelectorError {
    #[error("found '{0}', expected: !, identifier, or 'end of string'")]
    ExpectedRequirement(String),
    #[error("found '{0}', expected: identifier after ','")]
    ExpectedRequirementAfterComma(String),
    #[error("found '{0}', expected: ',' or 'end of string'")]
    ExpectedComma(String),
    #[error("unable to parse requirement: {0}")]
    Requirement(#[from] RequirementError),
}

/// What is wrong with one requirement of a label selector.
#[derive(Debug, thiserror::Error)]
enum RequirementError {
    #[error("found '{0}', expected: identifier")]
    ExpectedIdentifier(String),
    #[error("found '{0}', expected: in, notin, =, ==, !=, gt, lt")]
    ExpectedOperator(String),
    #[error("found '{0}' expected: '('")]
    ExpectedList(String),
    #[error("found '{0}', expected: ',' or ')'")]
    UnclosedList(String),
    /// The key or a value is not one that a label can have.
    #[error("{0}")]
    Invalid(Box<FieldError>),
}

impl RequirementError {
    fn invalid(path: &str, value: &str, detail: &str) -> Self {
        Self::Invalid(Box::new(FieldError::invalid(path, value, detail)))
    }
}

impl LabelSelector {
    /// Reads a selector as kubectl writes it.
    pub fn parse(text: &str) -> Result<Self, String> {
        requirements(text)
            .map(Self)
            .map_err(|error| error.to_string())
    }

    /// Reads the `matchLabels` and `matchExpressions` of a valid object. Null selects everything.
    pub(crate) fn from_json(selector: &Value) -> Self {
        let labels = selector.entries("matchLabels");
        let labels = labels.map(|(key, value)| Requirement {
            key: key.clone(),
            operator: Operator::Equals,
            values: vec![value.text("").into()],
        });
        let expressions = selector.list("matchExpressions").iter().map(|expression| {
            let mut values: Vec<_> = expression.texts("values").map(str::to_owned).collect();
            values.sort();
            let operator = match Operator::named(expression.text("operator")) {
                // Validation refuses these in an object.
                None | Some(Operator::Gt | Operator::Lt) => Operator::In,
                Some(operator) => operator,
            };
            Requirement {
                key: expression.text("key").to_owned(),
                operator,
                values,
            }
        });
        let mut requirements: Vec<_> = labels.chain(expressions).collect();
        requirements.sort_by(|a, b| a.key.cmp(&b.key));
        Self(requirements)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether it selects the labels that `label` looks up.
    pub fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.0.iter().all(
            |Requirement {
                 key,
                 operator,
                 values,
             }| operator.matches(label(key), values),
        )
    }

    /// Whether the labels of `object` match.
    pub(crate) fn selects(&self, object: &Value) -> bool {
        self.matches(|key| object.at("metadata.labels")[key].as_str())
    }
}

impl fmt::Display for LabelSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (
            index,
            Requirement {
                key,
                operator,
                values,
            },
        ) in self.0.iter().enumerate()
        {
            f.write_str(if index == 0 { "" } else { "," })?;
            let values = values.join(",");
            match operator {
                Operator::Equals => write!(f, "{key}={values}"),
                Operator::In => write!(f, "{key} in ({values})"),
                Operator::NotIn => write!(f, "{key} notin ({values})"),
                Operator::Exists => write!(f, "{key}"),
                Operator::DoesNotExist => write!(f, "!{key}"),
                Operator::Gt => write!(f, "{key}>{values}"),
                Operator::Lt => write!(f, "{key}<{values}"),
            }?;
        }
        Ok(())
    }
}

const SYMBOLS: [char; 7] = ['=', '!', '(', ')', ',', '>', '<'];

fn is_identifier(token: &str) -> bool {
    !token.is_empty() && !token.starts_with(SYMBOLS)
}

/// Splits text into identifiers and symbols. The parser reads the end of the text as the empty
/// token.
fn tokens(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        text = text.trim_ascii_start();
        let length = match text.find(|c: char| c.is_ascii_whitespace() || SYMBOLS.contains(&c)) {
            Some(0) if text.starts_with("==") || text.starts_with("!=") => 2,
            Some(0) => 1,
            end => end.unwrap_or(text.len()),
        };
        let (token, rest) = text.split_at(length);
        text = rest;
        (!token.is_empty()).then_some(token)
    })
}

fn requirements(text: &str) -> Result<Vec<Requirement>, LabelSelectorError> {
    let mut tokens = tokens(text).peekable();
    let mut requirements = Vec::new();
    while let Some(&token) = tokens.peek() {
        if token != "!" && !is_identifier(token) {
            return Err(LabelSelectorError::ExpectedRequirement(token.to_owned()));
        }
        requirements.push(requirement(&mut tokens)?);
        let Some(separator) = tokens.next() else {
            break;
        };
        if separator != "," {
            return Err(LabelSelectorError::ExpectedComma(separator.to_owned()));
        }
        let next = tokens.peek().copied().unwrap_or_default();
        if next != "!" && !is_identifier(next) {
            return Err(LabelSelectorError::ExpectedRequirementAfterComma(
                next.to_owned(),
            ));
        }
    }
    Ok(requirements)
}

/// Reads one requirement, such as `!key`, `key=value` or `key in (a, b)`.
fn requirement<'a>(
    tokens: &mut Peekable<impl Iterator<Item = &'a str>>,
) -> Result<Requirement, RequirementError> {
    let negated = tokens.next_if_eq(&"!").is_some();
    let key = tokens.next().unwrap_or_default();
    if !is_identifier(key) {
        return Err(RequirementError::ExpectedIdentifier(key.to_owned()));
    }
    let problems = names::qualified_name(key);
    if !problems.is_empty() {
        return Err(RequirementError::invalid("", key, &problems.join("; ")));
    }
    let requirement = |operator, values| {
        Ok(Requirement {
            key: key.to_owned(),
            operator,
            values,
        })
    };
    if negated {
        return requirement(Operator::DoesNotExist, Vec::new());
    }
    let Some(operator) = tokens.next_if(|token| *token != ",") else {
        return requirement(Operator::Exists, Vec::new());
    };
    let values = match operator {
        "in" | "notin" => value_list(tokens)?,
        "=" | "==" | "!=" | ">" | "<" => vec![single_value(tokens)?],
        _ => return Err(RequirementError::ExpectedOperator(operator.to_owned())),
    };
    for (index, value) in values.iter().enumerate() {
        let problems = names::label_value(value);
        if !problems.is_empty() {
            return Err(RequirementError::invalid(
                &format!("values[{index}][{key}]"),
                value,
                &problems.join("; "),
            ));
        }
    }
    match operator {
        ">" => requirement(Operator::Gt, vec![integer(&values[0])?]),
        "<" => requirement(Operator::Lt, vec![integer(&values[0])?]),
        "notin" | "!=" => requirement(Operator::NotIn, values),
        _ => requirement(Operator::In, values),
    }
}

/// The canonical form of the number after `>` or `<`.
fn integer(value: &str) -> Result<String, RequirementError> {
    let Ok(number) = value.parse::<i64>() else {
        let detail = "for 'Gt', 'Lt' operators, the value must be an integer";
        return Err(RequirementError::invalid("values[0]", value, detail));
    };
    Ok(number.to_string())
}

/// Reads the value after an operator such as `=`. It is empty if the requirement ends there.
fn single_value<'a>(
    tokens: &mut Peekable<impl Iterator<Item = &'a str>>,
) -> Result<String, RequirementError> {
    match tokens.next_if(|token| *token != ",") {
        None => Ok(String::new()),
        Some(token) if is_identifier(token) => Ok(token.to_owned()),
        Some(token) => Err(RequirementError::ExpectedIdentifier(token.to_owned())),
    }
}
/// Reads `(a, b)`, where a gap stands for the empty value.
fn value_list<'a>(
    tokens: &mut Peekable<impl Iterator<Item = &'a str>>,
) -> Result<Vec<String>, RequirementError> {
    let opening = tokens.next().unwrap_or_default();
    if opening != "(" {
        return Err(RequirementError::ExpectedList(opening.to_owned()));
    }
    let mut values = Vec::new();
    loop {
        let value = tokens
            .next_if(|token| is_identifier(token))
            .unwrap_or_default();
        values.push(value.to_owned());
        match tokens.next().unwrap_or_default() {
            "," => {}
            ")" => return Ok(values),
            other => return Err(RequirementError::UnclosedList(other.to_owned())),
        }
    }
}

/// One term of a field selector.
#[derive(Clone, Debug)]
pub(crate) struct FieldTerm {
    pub(crate) field: String,
    pub(crate) value: String,
    /// True for `=` and `==`, and false for `!=`.
    pub(crate) equal: bool,
}

/// Why text is not a field selector.
#[derive(Debug, thiserror::Error)]
pub(crate) enum FieldSelectorError {
    #[error("invalid selector: '{selector}'; can't understand '{term}'")]
    NoOperator { selector: String, term: String },
    /// Holds the character after the backslash, or nothing at the end of the value.
    #[error("invalid field selector: invalid escape sequence: \\{0}")]
    InvalidEscape(String),
    /// Go prints the character `=` as its number.
    #[error("invalid field selector: unescaped character in value: 61")]
    UnescapedEquals,
}

pub(crate) fn parse_fields(text: &str) -> Result<Vec<FieldTerm>, FieldSelectorError> {
    let mut terms = Vec::new();
    for term in split_terms(text)
        .into_iter()
        .filter(|term| !term.is_empty())
    {
        let Some((field, value)) = term.split_once('=') else {
            return Err(FieldSelectorError::NoOperator {
                selector: text.to_owned(),
                term: term.to_owned(),
            });
        };
        terms.push(match field.strip_suffix('!') {
            Some(field) => FieldTerm {
                field: field.to_owned(),
                value: unescape(value)?,
                equal: false,
            },
            None => {
                let value = value.strip_prefix('=').unwrap_or(value);
                FieldTerm {
                    field: field.to_owned(),
                    value: unescape(value)?,
                    equal: true,
                }
            }
        });
    }
    Ok(terms)
}

/// Splits a field selector at the commas that no backslash escapes.
fn split_terms(text: &str) -> Vec<&str> {
    let mut terms = Vec::new();
    let mut start = 0;
    let mut is_escaped = false;
    for (at, character) in text.char_indices() {
        if character == ',' && !is_escaped {
            terms.push(&text[start..at]);
            start = at + 1;
        }
        is_escaped = character == '\\' && !is_escaped;
    }
    terms.push(&text[start..]);
    terms
}

fn unescape(text: &str) -> Result<String, FieldSelectorError> {
    let mut value = String::new();
    let mut chars = text.chars();
    while let Some(character) = chars.next() {
        match character {
            '\\' => match chars.next() {
                Some(escaped @ ('\\' | ',' | '=')) => value.push(escaped),
                other => {
                    return Err(FieldSelectorError::InvalidEscape(
                        other.into_iter().collect(),
                    ));
                }
            },
            '=' => return Err(FieldSelectorError::UnescapedEquals),
            _ => value.push(character),
        }
    }
    Ok(value)
}
