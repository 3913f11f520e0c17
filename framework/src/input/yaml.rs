//! Parses YAML and JSON into [`Node`]s, reading scalars as kubectl does.
//!
//! The parser gives each value with its location, as a `Raw`, and `place` turns that into a node.
//! Limits on size and depth stop a small file whose aliases would expand to gigabytes.

use std::{fmt, sync::Arc};

use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Number;
use serde_saphyr::{Location, Spanned};

use super::{Data, Diagnostic, Node, Place, Source};

/// The most values in a file, counting those that aliases repeat.
const MAX_NODES: usize = 250_000;
const MAX_DEPTH: usize = 64;

/// The documents of a file, without the empty ones.
pub(crate) fn parse(source: &Arc<Source>) -> Result<Vec<Node>, Diagnostic> {
    // Comments are switched off here, as another crate of the user's may have enabled the parser's
    // feature for them. With it, a few dozen comments in a row are an error.
    let mut options = serde_saphyr::options! { legacy_octal_numbers: true, with_snippet: false, emit_comments: false };
    options.alias_limits.max_total_replayed_events = MAX_NODES;
    let budget = options.budget.get_or_insert_default();
    budget.max_nodes = MAX_NODES;
    budget.max_depth = MAX_DEPTH;
    budget.max_documents = MAX_NODES;
    budget.enforce_alias_anchor_ratio = false;
    let documents: Vec<Spanned<Raw>> =
        serde_saphyr::from_str_multiple_with_options(&source.text, options)
            .map_err(|error| explain(source, &error))?;
    let nodes = documents.into_iter().map(|raw| place(source, raw));
    Ok(nodes
        .filter(|node| !matches!(node.data, Data::Null))
        .collect())
}

fn explain(source: &Arc<Source>, error: &serde_saphyr::Error) -> Diagnostic {
    let rendered = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
    // Cut the location off the message, as the snippet shows it.
    let cause = rendered
        .rsplit_once(" at line ")
        .map_or(rendered.as_str(), |(cause, _)| cause);
    let diagnostic = match error.original_error() {
        serde_saphyr::Error::DuplicateMappingKey { key: Some(key), .. } => {
            Diagnostic::new(format!("the key `{key}` is repeated"))
        }
        _ if is_over_a_limit(error) => {
            Diagnostic::new("the file is too large or too deep").help(format!(
                "the limits are {MAX_NODES} values, with aliases expanded, and {MAX_DEPTH} levels"
            ))
        }
        _ => Diagnostic::new(format!("invalid YAML: {cause}")),
    };
    diagnostic.at(&error.location().map_or_else(
        || Place::new(source, 0, 0),
        |location| locate(source, &location),
    ))
}

fn is_over_a_limit(error: &serde_saphyr::Error) -> bool {
    use serde_saphyr::Error::{
        AliasReplayCounterOverflow, AliasReplayLimitExceeded, AliasReplayStackDepthExceeded,
    };
    let is_of_aliases = matches!(
        error.original_error(),
        AliasReplayCounterOverflow { .. }
            | AliasReplayLimitExceeded { .. }
            | AliasReplayStackDepthExceeded { .. }
    );
    is_of_aliases || error.budget_breach().is_some()
}
fn locate(source: &Arc<Source>, location: &Location) -> Place {
    let span = location.span();
    let by_chars = || {
        source
            .text
            .char_indices()
            .nth(span.offset() as usize)
            .map_or(source.text.len(), |(byte, _)| byte)
    };
    let start = span
        .byte_offset()
        .map_or_else(by_chars, |byte| byte as usize);
    Place::new(source, start, start + span.byte_len().unwrap_or(0) as usize)
}

fn place(source: &Arc<Source>, raw: Spanned<Raw>) -> Node {
    let mut at = locate(source, &raw.defined);
    let spelling = |canonical: String| {
        if at.text().is_empty() {
            canonical
        } else {
            at.text().to_owned()
        }
    };
    let data = match raw.value {
        Raw::Null => Data::Null,
        Raw::Bool(flag) => Data::Bool(flag, spelling(flag.to_string())),
        Raw::Number(number) => Data::Number(number.clone(), spelling(number.to_string())),
        Raw::Text(text) => Data::Text(text),
        Raw::List(items) => Data::List(items.into_iter().map(|item| place(source, item)).collect()),
        Raw::Map(pairs) => {
            let key = |key: Spanned<String>| Node {
                place: locate(source, &key.defined),
                data: Data::Text(key.value),
            };
            Data::Map(
                pairs
                    .into_iter()
                    .map(|(name, value)| (key(name), place(source, value)))
                    .collect(),
            )
        }
    };
    // The parser gives only where a collection starts.
    let end = match &data {
        Data::List(items) => items.iter().map(|item| item.place.range.end).max(),
        Data::Map(pairs) => pairs
            .iter()
            .map(|(key, value)| key.place.range.end.max(value.place.range.end))
            .max(),
        _ => None,
    };
    at.range.end = at.range.end.max(end.unwrap_or(0));
    Node { place: at, data }
}

enum Raw {
    Null,
    Bool(bool),
    Number(Number),
    Text(String),
    List(Vec<Spanned<Raw>>),
    Map(Vec<(Spanned<String>, Spanned<Raw>)>),
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(RawVisitor)
    }
}

struct RawVisitor;

impl<'de> Visitor<'de> for RawVisitor {
    type Value = Raw;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    fn visit_unit<E>(self) -> Result<Raw, E> {
        Ok(Raw::Null)
    }

    fn visit_none<E>(self) -> Result<Raw, E> {
        Ok(Raw::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Raw, E> {
        Ok(Raw::Bool(flag))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Raw, E> {
        Ok(Raw::Number(number.into()))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Raw, E> {
        Ok(Raw::Number(number.into()))
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Raw, E> {
        // kubectl sends `1.0` and `1e3` as integers.
        if number.fract() == 0.0 && number.abs() < 9e15 {
            return self.visit_i64(number as i64);
        }
        Number::from_f64(number)
            .map(Raw::Number)
            .ok_or_else(|| E::custom("the number is not finite"))
    }

    fn visit_str<E>(self, text: &str) -> Result<Raw, E> {
        Ok(Raw::Text(text.to_owned()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Raw, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(Raw::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut pairs: A) -> Result<Raw, A::Error> {
        std::iter::from_fn(|| pairs.next_entry().transpose())
            .collect::<Result<_, _>>()
            .map(Raw::Map)
    }
}
