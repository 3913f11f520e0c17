//! Reads YAML as `sigs.k8s.io/yaml` does: by the rules of YAML 1.1, and then as JSON.
//!
//! So an unquoted key such as `on` is a boolean, and becomes the string `true`. The text is read
//! twice: once as events, for syntax errors and repeated keys with their lines, and once for its
//! value.
//!
//! Upstream: `sigs.k8s.io/yaml/yaml.go`.
//!
//! Differences: Rare syntax errors are worded differently.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;

use serde::Deserialize;
use serde::de::{self, MapAccess, SeqAccess};
use serde_json::Value;
use serde_saphyr::granit_parser::{ErrorKind, Event, Parser, ScalarStyle, ScanError, Span};

use super::{Duplicate, Map, ParseError, Parsed, number, parse, to_bytes};

/// Parses the first document. Of a repeated key, the last value counts.
pub(crate) fn parse_yaml(bytes: &[u8]) -> Result<Parsed, ParseError> {
    if let Ok(parsed) = parse(bytes) {
        return Ok(parsed);
    }
    let text = String::from_utf8_lossy(bytes);
    let mut survey = Survey::default();
    survey
        .read(&text)
        .map_err(|error| in_go_words(&error, &text))?;
    // The crate that reads the value knows only `true` and `false` as keys.
    let mut text = text.into_owned();
    for (place, truth) in survey.boolean_keys.into_iter().rev() {
        if text.get(place.clone()).and_then(boolean) == Some(truth) {
            text.replace_range(place, &truth.to_string());
        }
    }
    let mut options = serde_saphyr::Options::default();
    options.legacy_octal_numbers = true;
    options.with_snippet = false;
    options.duplicate_keys = serde_saphyr::DuplicateKeyPolicy::LastWins;
    let documents: Vec<Node> =
        serde_saphyr::from_slice_multiple_with_options(text.as_bytes(), options)
            .map_err(|error| ParseError::YamlValue(Box::new(error)))?;
    let first = documents
        .into_iter()
        .next()
        .map_or(Value::Null, |Node(value)| value);
    // Going through JSON gives both formats the same limit on depth.
    Ok(Parsed {
        value: parse(&to_bytes(&first))?.value,
        duplicates: survey.repeated,
    })
}

/// An apply patch counts as YAML even if it is JSON, and its repeated keys are reported as such.
pub(crate) fn repeated_yaml_keys(bytes: &[u8]) -> Vec<Duplicate> {
    let mut survey = Survey::default();
    match survey.read(&String::from_utf8_lossy(bytes)) {
        Ok(()) => survey.repeated,
        // Some JSON is not valid YAML. Its repeated keys go unreported.
        Err(_) => Vec::new(),
    }
}

/// A collection whose end has not been read yet. Keys are kept as Go prints them.
enum Open {
    Sequence,
    Mapping {
        seen: BTreeSet<String>,
        awaiting_value: Option<String>,
    },
}

/// What the events of a document tell about its keys.
#[derive(Default)]
struct Survey {
    open: Vec<Open>,
    repeated: Vec<Duplicate>,
    boolean_keys: Vec<(Range<usize>, bool)>,
}

impl Survey {
    fn read(&mut self, text: &str) -> Result<(), ScanError> {
        for item in Parser::new_from_str(text) {
            let (event, span) = item?;
            match event {
                Event::Scalar { .. } | Event::Alias { .. } => self.note(&event, span),
                Event::SequenceStart { .. } => {
                    self.note(&event, span);
                    self.open.push(Open::Sequence);
                }
                Event::MappingStart { .. } => {
                    self.note(&event, span);
                    self.open.push(Open::Mapping {
                        seen: BTreeSet::new(),
                        awaiting_value: None,
                    });
                }
                Event::MappingEnd { .. } | Event::SequenceEnd { .. } => drop(self.open.pop()),
                Event::DocumentEnd { .. } => break,
                _ => {}
            }
        }
        Ok(())
    }

    /// Takes in the start of a node. In a mapping, nodes are keys and values by turns.
    fn note(&mut self, event: &Event, span: Span) {
        let Some(Open::Mapping {
            seen,
            awaiting_value,
        }) = self.open.last_mut()
        else {
            return;
        };
        if let Some(key) = awaiting_value.take() {
            if !key.is_empty() && !seen.insert(key.clone()) {
                self.repeated.push(Duplicate::YamlKey {
                    line: span.start.line(),
                    key,
                });
            }
            return;
        }
        *awaiting_value = Some(match event {
            Event::Scalar {
                value,
                style: ScalarStyle::Plain { .. },
                tag: None,
                ..
            } => match boolean(value) {
                Some(truth) => {
                    self.boolean_keys
                        .extend(span.byte_range().map(|place| (place, truth)));
                    truth.to_string()
                }
                None if value == "<<" => String::new(),
                None if value.parse::<i64>().is_ok() => value.to_string(),
                None => format!("{value:?}"),
            },
            Event::Scalar { value, .. } => format!("{value:?}"),
            _ => String::new(),
        });
    }
}

fn boolean(text: &str) -> Option<bool> {
    match text {
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
            Some(true)
        }
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            Some(false)
        }
        _ => None,
    }
}

/// The common mistakes have Go's words, and the others the parser's own.
fn in_go_words(error: &ScanError, text: &str) -> ParseError {
    use ErrorKind::*;
    const IN_MAPPING: &str = "did not find expected ',' or '}'";
    const IN_SEQUENCE: &str = "did not find expected ',' or ']'";
    const NO_CONTENT: &str = "did not find expected node content";
    let line = error.marker().line();
    let line_breaks = text.matches('\n').count();
    // For a mistake in the order of tokens, Go counts lines from zero.
    let before = line.saturating_sub(1);
    let (line, problem) = match error.kind() {
        ExpectedBlockMappingKey => (before, "did not find expected key"),
        ExpectedBlockSequenceEntry => (before, "did not find expected '-' indicator"),
        ExpectedNodeContent => (before, NO_CONTENT),
        ExpectedFlowMappingSeparator => (before, IN_MAPPING),
        ExpectedFlowSequenceSeparator => (before, IN_SEQUENCE),
        InvalidColonPlacement => (before, IN_SEQUENCE),
        UnclosedFlowCollection { .. } if text.trim_end().ends_with(['[', '{', ',']) => {
            (line_breaks, NO_CONTENT)
        }
        UnclosedFlowCollection { open: '[', .. } => (line_breaks, IN_SEQUENCE),
        UnclosedFlowCollection { .. } => (line_breaks, IN_MAPPING),
        UnclosedQuotedScalar => (line_breaks + 1, "found unexpected end of stream"),
        MappingValueNotAllowed => (line, "mapping values are not allowed in this context"),
        // Go notices this on the next line.
        SimpleKeyExpected => (line + 1, "could not find expected ':'"),
        UnknownQuotedScalarEscape => (line, "found unknown escape character"),
        UnexpectedCharacter { .. } | TabNotAllowed | TabInBlockIndentation => {
            (line, "found character that cannot start any token")
        }
        _ => {
            return ParseError::YamlSyntax {
                line,
                problem: error.info().to_string(),
            };
        }
    };
    ParseError::YamlSyntax {
        line,
        problem: problem.to_owned(),
    }
}

/// A YAML node as JSON. Unlike a `Value`, it reads a key as whatever it looks like before making it
/// a string.
struct Node(Value);

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: de::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor).map(Self)
    }
}

struct NodeVisitor;

impl<'de> de::Visitor<'de> for NodeVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("YAML")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(number(value))
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut source: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(Node(item)) = source.next_element()? {
            items.push(item);
        }
        Ok(Value::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut source: A) -> Result<Value, A::Error> {
        let mut map = Map::new();
        while let Some((Node(key), Node(value))) = source.next_entry()? {
            let key = match key {
                Value::String(text) => text,
                Value::Bool(_) | Value::Number(_) => key.to_string(),
                other => {
                    return Err(de::Error::custom(format_args!(
                        "unsupported map key: {other}"
                    )));
                }
            };
            map.insert(key, value);
        }
        Ok(Value::Object(map))
    }
}
