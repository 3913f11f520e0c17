//! Expands a scenario's file into its runs: one for each variant, with included steps in place.
//!
//! A variant is merged into the file as YAML, before anything is compiled: maps merge, and lists of
//! steps, invariants and tags append. An `include` is replaced by the steps of its file, under the
//! values that it gives them.

use std::path::Path;

use super::{
    Scope, Step,
    budget::{Budget, MAX_STEPS, MAX_VARIANTS},
    spec::VARIANT_KEYS,
};
use crate::input::{Data, Diagnostic, Files, Node, parse};

const MAX_INCLUDE_DEPTH: usize = 8;

/// The names and the entries of a document's variants. Without any, it is one run with no variant's
/// name.
pub(super) fn variants(document: &Node) -> Result<Vec<Option<(&str, &Node)>>, Diagnostic> {
    let Some(variants) = document.get("variants") else {
        return Ok(vec![None]);
    };
    if variants.pairs().is_empty() {
        return Err(
            variants.error("`variants` must be a map from names to variants, with at least one")
        );
    }
    if variants.pairs().len() > MAX_VARIANTS {
        return Err(document.key_error("variants", format!("the limit is {MAX_VARIANTS} variants")));
    }
    let known = VARIANT_KEYS.map(|key| key.name);
    for (_, variant) in variants.entries() {
        if !matches!(variant.data, Data::Map(_) | Data::Null) {
            return Err(variant.error("a variant must be a map"));
        }
        if let Some((key, _)) = variant.entries().find(|(key, _)| !known.contains(key)) {
            let error = variant.key_error(key, format!("unknown key `{key}` in a variant"));
            return Err(error.suggest(key, known));
        }
    }
    Ok(variants.entries().map(Some).collect())
}

/// A document without its `variants`, merged with one of them.
pub(super) fn with_variant(mut base: Node, variant: &Node) -> Node {
    // The keys of each pair are alternatives, so a variant that has one removes the other from the
    // file.
    for (chosen, other) in [
        ("nodes", "topology"),
        ("topology", "nodes"),
        ("kubernetes", "release"),
        ("release", "kubernetes"),
    ] {
        if let (Some(cluster), Some(_)) = (
            base.get_mut("cluster"),
            variant.get("cluster").and_then(|it| it.get(chosen)),
        ) {
            cluster.remove(other);
        }
    }
    for (key, value) in variant.pairs() {
        let name = key.text().unwrap_or_default();
        match (base.get_mut(name).map(|node| &mut node.data), &value.data) {
            (Some(Data::List(items)), Data::List(_) | Data::Null)
                if ["steps", "invariants", "tags", "needs", "waive"].contains(&name) =>
            {
                items.extend(value.items().iter().cloned());
            }
            (Some(_), Data::Null) => {}
            _ => merge_entry(&mut base, key, value),
        }
    }
    base
}

fn merge_entry(map: &mut Node, key: &Node, value: &Node) {
    let name = key.text().unwrap_or_default();
    // Merging one inline object into another would make a third that nobody wrote.
    let merges = |old: &Node| {
        matches!((&old.data, &value.data), (Data::Map(_), Data::Map(_))) && name != "day0"
    };
    match map.get_mut(name) {
        Some(old) if merges(old) => value
            .pairs()
            .iter()
            .for_each(|(key, value)| merge_entry(old, key, value)),
        Some(old) => *old = value.clone(),
        None => {
            if let Data::Map(pairs) = &mut map.data {
                pairs.push((key.clone(), value.clone()));
            }
        }
    }
}

/// Compiles a list of steps, following `include`s.
pub(super) fn steps(
    list: &Node,
    scope: &mut Scope,
    files: &Files,
    budget: &Budget,
) -> Result<Vec<Step>, Diagnostic> {
    let mut expansion = Expansion {
        files,
        budget,
        steps: Vec::new(),
    };
    expansion.collect(list, scope, 0)?;
    Ok(expansion.steps)
}

struct Expansion<'a> {
    files: &'a Files,
    budget: &'a Budget,
    steps: Vec<Step>,
}

impl Expansion<'_> {
    fn collect(&mut self, list: &Node, scope: &mut Scope, depth: usize) -> Result<(), Diagnostic> {
        list.read::<Vec<serde::de::IgnoredAny>>()?;
        for written in list.items() {
            if self.steps.len() >= MAX_STEPS {
                return Err(written.error(format!("the limit is {MAX_STEPS} steps")));
            }
            self.budget.spend_step(written)?;
            let node = scope.insert_values(written)?;
            if node.get("include").is_some() {
                self.include(&node, scope, depth)?;
                continue;
            }
            let step = Step::compile(node.clone(), &scope.finish(&node)?, self.files)?;
            let from_files = step
                .action
                .objects()
                .iter()
                .filter(|manifest| manifest.file.is_some());
            self.budget.spend_bytes(
                from_files
                    .map(|manifest| manifest.place().range.len())
                    .sum(),
                written,
            )?;
            if let Some(name) = node.get("save").and_then(Node::text) {
                scope.promise(name);
            }
            self.steps.push(step);
        }
        Ok(())
    }

    fn include(&mut self, step: &Node, scope: &mut Scope, depth: usize) -> Result<(), Diagnostic> {
        if let Some((key, _)) = step
            .entries()
            .find(|(key, _)| !["include", "values", "name"].contains(key))
        {
            let error = step.key_error(key, format!("`{key}` cannot stand beside `include`"));
            return Err(error.suggest(key, ["values"]));
        }
        let name = step.near("include");
        if depth == MAX_INCLUDE_DEPTH {
            let message = format!(
                "includes go more than {MAX_INCLUDE_DEPTH} deep; does a file include itself?"
            );
            return Err(name.error(message));
        }
        let path = name
            .place
            .source
            .path
            .parent()
            .unwrap_or(Path::new(""))
            .join(name.read::<String>()?);
        let source = self
            .files
            .read(&path)
            .map_err(|error| error.at(&name.place))?;
        self.budget.spend_bytes(source.text.len(), name)?;
        let documents = parse(&source)?;
        let [
            list @ Node {
                data: Data::List(_),
                ..
            },
        ] = documents.as_slice()
        else {
            return Err(name.error(format!("{} must hold one list of steps", path.display())));
        };
        let mut inner = scope.inner();
        if let Some(values) = step.get("values") {
            inner.extend(values)?;
        }
        self.collect(list, &mut inner, depth + 1)?;
        scope.adopt(inner);
        Ok(())
    }
}
