//! Replaces the references `$(name)` and `$(name.path)` in a scenario.
//!
//! A name is an entry of `values`, which is known when the file is loaded, or an object that a step
//! will `save`. A reference to a saved object is *deferred*: it stays as it is until its step runs.
//! So there are two passes. The first inserts values, and the last inserts what is left and turns
//! the escape `$$(` into `$(`.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use super::budget::Budget;
use crate::input::{
    Data, Diagnostic, Node,
    references::{REFERENCE, SEGMENTS},
};

/// The most text that references may insert into one value or step, since values that repeat values
/// grow exponentially.
const MAX_INSERTED: usize = 4 << 20;
const MAX_VALUES: usize = 10_000;
/// What names stand for.
#[derive(Clone, Debug, Default)]
pub(crate) struct Scope {
    known: BTreeMap<String, Arc<Definition>>,
    /// Every entry of `values` so far, also those that are out of scope by now.
    pub(super) written: Vec<Arc<Definition>>,
    /// Only for a file that is being read.
    budget: Option<Budget>,
    /// Names that get their meaning only when a step has run. References to them stay as they are.
    promised: BTreeSet<String>,
}

/// A name, and what it stands for.
#[derive(Debug)]
pub(super) struct Definition {
    pub(super) key: Node,
    pub(super) value: Node,
    used: AtomicBool,
}

impl Definition {
    pub(super) fn is_used(&self) -> bool {
        self.used.load(Ordering::Relaxed)
    }
}

struct Pass {
    /// The last pass turns `$$(` into `$(`.
    last: bool,
    inserted: usize,
}

impl Scope {
    pub(super) fn within(budget: &Budget) -> Self {
        Self {
            budget: Some(budget.clone()),
            ..Self::default()
        }
    }

    /// The scope of an included file, which starts with all that this one has.
    pub(super) fn inner(&self) -> Self {
        Self {
            known: self.known.clone(),
            written: Vec::new(),
            budget: self.budget.clone(),
            promised: self.promised.clone(),
        }
    }

    /// Adds the entries of a `values` map. Each may use those before it.
    pub(crate) fn extend(&mut self, values: &Node) -> Result<(), Diagnostic> {
        for (key, value) in values.map()? {
            if self.known.len() >= MAX_VALUES {
                return Err(key.error(format!("the limit is {MAX_VALUES} values")));
            }
            let definition = self.define(key.clone(), self.insert_values(value)?);
            self.written.push(definition);
        }
        Ok(())
    }

    /// Keeps an object under the name that a step's `save` gives.
    pub(crate) fn save(&mut self, name: &str, object: Node) {
        self.define(
            Node {
                place: object.place.clone(),
                data: Data::Text(name.to_owned()),
            },
            object,
        );
    }

    fn define(&mut self, key: Node, value: Node) -> Arc<Definition> {
        let name = key.to_text().into_owned();
        let definition = Arc::new(Definition {
            key,
            value,
            used: false.into(),
        });
        self.known.insert(name, definition.clone());
        definition
    }

    /// Notes a name that a step will save an object under.
    pub(crate) fn promise(&mut self, name: &str) {
        self.known.remove(name);
        self.promised.insert(name.to_owned());
    }

    /// Takes over what the steps of an included file promised, and the values that were written for
    /// it.
    pub(super) fn adopt(&mut self, inner: Self) {
        inner.promised.iter().for_each(|name| self.promise(name));
        self.written.extend(inner.written);
    }

    /// Replaces references, and leaves escapes for a later pass.
    pub(crate) fn insert_values(&self, node: &Node) -> Result<Node, Diagnostic> {
        self.substitute(
            node,
            &mut Pass {
                last: false,
                inserted: 0,
            },
        )
    }

    /// Replaces references and escapes.
    pub(crate) fn finish(&self, node: &Node) -> Result<Node, Diagnostic> {
        self.substitute(
            node,
            &mut Pass {
                last: true,
                inserted: 0,
            },
        )
    }

    fn substitute(&self, node: &Node, pass: &mut Pass) -> Result<Node, Diagnostic> {
        let data = match &node.data {
            Data::Text(text) if text.contains("$(") => {
                return self.substitute_text(node, text, pass);
            }
            Data::List(items) => Data::List(
                items
                    .iter()
                    .map(|item| self.substitute(item, pass))
                    .collect::<Result<_, _>>()?,
            ),
            Data::Map(pairs) => {
                let mut pair = |(key, value): &(Node, Node)| {
                    let name = Data::Text(self.substitute(key, pass)?.to_text().into_owned());
                    Ok((
                        Node {
                            place: key.place.clone(),
                            data: name,
                        },
                        self.substitute(value, pass)?,
                    ))
                };
                Data::Map(
                    pairs
                        .iter()
                        .map(&mut pair)
                        .collect::<Result<_, Diagnostic>>()?,
                )
            }
            other => other.clone(),
        };
        Ok(Node {
            place: node.place.clone(),
            data,
        })
    }

    fn substitute_text(
        &self,
        node: &Node,
        text: &str,
        pass: &mut Pass,
    ) -> Result<Node, Diagnostic> {
        let mut result = String::new();
        let mut done = 0;
        for reference in REFERENCE.captures_iter(text) {
            let whole = reference.get_match();
            result.push_str(&text[done..whole.start()]);
            done = whole.end();
            let Some(name) = reference.name("name") else {
                result.push_str(if pass.last { "$(" } else { "$$(" });
                continue;
            };
            let found = self
                .look_up(name.as_str(), &reference["path"])
                .map_err(|error| error.at(&node.place))?;
            let Some(value) = found else {
                result.push_str(whole.as_str());
                continue;
            };
            let value = if pass.last {
                self.substitute(value, pass)?
            } else {
                value.clone()
            };
            let inserted = value.to_text();
            pass.inserted += inserted.len();
            if pass.inserted > MAX_INSERTED {
                return Err(node.error(format!(
                    "references insert more than {} MiB here",
                    MAX_INSERTED >> 20
                )));
            }
            self.budget
                .iter()
                .try_for_each(|budget| budget.spend_copy(&value, node))?;
            if whole.len() == text.len() {
                // On its own, a reference keeps its type. A scalar is reported where it is used.
                let place = if value.text().is_some() {
                    node.place.clone()
                } else {
                    value.place
                };
                return Ok(Node {
                    place,
                    data: value.data,
                });
            }
            result.push_str(&inserted);
        }
        Ok(Node {
            place: node.place.clone(),
            data: Data::Text(result + &text[done..]),
        })
    }

    /// `None` for a name that is only promised.
    fn look_up(&self, name: &str, path: &str) -> Result<Option<&Node>, Diagnostic> {
        let Some(definition) = self.known.get(name) else {
            if self.promised.contains(name) {
                return Ok(None);
            }
            let error = Diagnostic::new(format!(
                "`$({name})` is neither a value nor an object saved by an earlier step"
            ));
            let names = self.known.keys().chain(&self.promised).map(String::as_str);
            return Err(match crate::input::nearest(name, names) {
                Some(near) => error.help(format!("did you mean `{near}`?")),
                None => error.help(format!("to keep the text as it is, write `$$({name})`")),
            });
        };
        definition.used.store(true, Ordering::Relaxed);
        let mut node = &definition.value;
        for segment in SEGMENTS.captures_iter(path) {
            let key = segment
                .iter()
                .skip(1)
                .flatten()
                .next()
                .map_or("", |key| key.as_str());
            let item = key
                .parse()
                .ok()
                .and_then(|index: usize| node.items().get(index));
            node = node.get(key).or(item).ok_or_else(|| {
                let error = Diagnostic::new(format!(
                    "`$({name}{path})` has no value: there is no `{key}`"
                ));
                error.suggest(key, node.entries().map(|(key, _)| key))
            })?;
        }
        Ok(Some(node))
    }
}
