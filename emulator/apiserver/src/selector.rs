//! Label and field selectors.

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

impl LabelSelector {
    /// Reads a selector as kubectl writes it.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut tokens = tokens(text).peekable();
        let mut requirements = Vec::new();
        while let Some(&token) = tokens.peek() {
            if token != "!" && !is_identifier(token) {
                return Err(format!("found '{token}', expected: !, identifier, or 'end of string'"));
            }
            requirements
                .push(requirement(&mut tokens).map_err(|error| format!("unable to parse requirement: {error}"))?);
            match (tokens.next(), tokens.peek().copied().unwrap_or_default()) {
                (None, _) => {}
                (Some(","), next) if next == "!" || is_identifier(next) => {}
                (Some(","), next) => return Err(format!("found '{next}', expected: identifier after ','")),
                (Some(other), _) => return Err(format!("found '{other}', expected: ',' or 'end of string'")),
            }
        }
        Ok(Self(requirements))
    }

    /// From the `matchLabels` and `matchExpressions` of a valid object. Null selects everything.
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
            Requirement { key: expression.text("key").to_owned(), operator, values }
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
        self.0.iter().all(|Requirement { key, operator, values }| operator.matches(label(key), values))
    }

    /// Whether the labels of `object` match.
    pub(crate) fn selects(&self, object: &Value) -> bool {
        self.matches(|key| object.at("metadata.labels")[key].as_str())
    }
}

impl fmt::Display for LabelSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, Requirement { key, operator, values }) in self.0.iter().enumerate() {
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

fn tokens(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        text = text.trim_ascii_start();
        let length = match text.find(|c: char| c.is_ascii_whitespace() || SYMBOLS.contains(&c)) {
            Some(0) if text.starts_with("==") || text.starts_with("!=") => 2,
            Some(0) => 1,
            end => end.unwrap_or(text.len()),
        };
        let token;
        (token, text) = text.split_at(length);
        Some(token).filter(|token| !token.is_empty())
    })
}

fn requirement<'a>(tokens: &mut Peekable<impl Iterator<Item = &'a str>>) -> Result<Requirement, String> {
    let negated = tokens.next_if_eq(&"!").is_some();
    let key = tokens.next().unwrap_or_default();
    if !is_identifier(key) {
        return Err(format!("found '{key}', expected: identifier"));
    }
    if let problems @ [_, ..] = &names::qualified_name(key)[..] {
        return Err(FieldError::invalid("", key, problems.join("; ")).to_string());
    }
    let requirement = |operator, values| Ok(Requirement { key: key.to_owned(), operator, values });
    let Some(operator) = tokens.next_if(|token| !negated && *token != ",") else {
        return requirement(if negated { Operator::DoesNotExist } else { Operator::Exists }, Vec::new());
    };
    let values = match operator {
        "in" | "notin" => value_list(tokens)?,
        "=" | "==" | "!=" | ">" | "<" => match tokens.next_if(|token| *token != ",") {
            Some(token) if !is_identifier(token) => return Err(format!("found '{token}', expected: identifier")),
            token => vec![token.unwrap_or_default().to_owned()],
        },
        _ => return Err(format!("found '{operator}', expected: in, notin, =, ==, !=, gt, lt")),
    };
    for (index, value) in values.iter().enumerate() {
        if let problems @ [_, ..] = &names::label_value(value)[..] {
            return Err(
                FieldError::invalid(format!("values[{index}][{key}]"), &**value, problems.join("; ")).to_string()
            );
        }
    }
    let bound = || match values[0].parse::<i64>() {
        Ok(bound) => Ok(vec![bound.to_string()]),
        Err(_) => {
            let detail = "for 'Gt', 'Lt' operators, the value must be an integer";
            Err(FieldError::invalid("values[0]", &*values[0], detail).to_string())
        }
    };
    match operator {
        ">" => requirement(Operator::Gt, bound()?),
        "<" => requirement(Operator::Lt, bound()?),
        "notin" | "!=" => requirement(Operator::NotIn, values),
        _ => requirement(Operator::In, values),
    }
}

/// `(a, b)`, where a gap stands for the empty value.
fn value_list<'a>(tokens: &mut Peekable<impl Iterator<Item = &'a str>>) -> Result<Vec<String>, String> {
    match tokens.next().unwrap_or_default() {
        "(" => {}
        other => return Err(format!("found '{other}' expected: '('")),
    }
    let mut values = Vec::new();
    loop {
        values.push(tokens.next_if(|token| is_identifier(token)).unwrap_or_default().to_owned());
        match tokens.next().unwrap_or_default() {
            "," => {}
            ")" => return Ok(values),
            other => return Err(format!("found '{other}', expected: ',' or ')'")),
        }
    }
}

/// One term of a field selector.
#[derive(Clone, Debug)]
pub(crate) struct FieldTerm {
    pub(crate) field: String,
    pub(crate) value: String,
    pub(crate) equal: bool,
}

pub(crate) fn parse_fields(text: &str) -> Result<Vec<FieldTerm>, String> {
    let mut escaped = false;
    let terms = text.split(|c| {
        let splits = c == ',' && !escaped;
        escaped = c == '\\' && !escaped;
        splits
    });
    let terms = terms.filter(|term| !term.is_empty()).map(|term| {
        let (field, value) =
            term.split_once('=').ok_or_else(|| format!("invalid selector: '{text}'; can't understand '{term}'"))?;
        let (field, value, equal) = match field.strip_suffix('!') {
            Some(field) => (field, value, false),
            None => (field, value.strip_prefix('=').unwrap_or(value), true),
        };
        Ok(FieldTerm { field: field.to_owned(), value: unescape(value)?, equal })
    });
    terms.collect()
}

fn unescape(text: &str) -> Result<String, String> {
    let mut value = String::new();
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        value.push(match c {
            '\\' => match chars.next() {
                Some(c @ ('\\' | ',' | '=')) => c,
                other => {
                    let other = other.map(String::from).unwrap_or_default();
                    return Err(format!("invalid field selector: invalid escape sequence: \\{other}"));
                }
            },
            '=' => return Err("invalid field selector: unescaped character in value: 61".to_owned()),
            c => c,
        });
    }
    Ok(value)
}
