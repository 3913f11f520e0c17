//! Turns a file into its runs: one for each variant, with included steps in place.

use std::path::Path;

use super::{Scope, Step, shapes::Variant};
use crate::input::{Data, Diagnostic, Files, Node, parse};

const MAX_INCLUDE_DEPTH: usize = 8;
const MAX_STEPS: usize = 10_000;

/// The document merged with each of its variants, by variant name; or as it is, if it has none.
pub(super) fn variants(document: &Node) -> Result<Vec<(Option<String>, Node)>, Diagnostic> {
    let mut base = document.clone();
    let Some(variants) = base.remove("variants") else { return Ok(vec![(None, base)]) };
    if variants.pairs().is_empty() {
        return Err(variants.error("`variants` must be a map from names to variants, with at least one"));
    }
    let merged = variants.entries().map(|(name, variant)| {
        if !matches!(variant.data, Data::Map(_) | Data::Null) {
            return Err(variant.error("a variant must be a map"));
        }
        if let Some((key, _)) = variant.entries().find(|(key, _)| !Variant::KEYS.contains(key)) {
            return Err(variant
                .key_error(key, format!("unknown key `{key}` in a variant"))
                .suggest(key, Variant::KEYS));
        }
        Ok((Some(name.to_owned()), with_variant(base.clone(), variant)))
    });
    merged.collect()
}

fn with_variant(mut base: Node, variant: &Node) -> Node {
    // These two are alternatives, so a variant's choice displaces the file's.
    for (chosen, other) in [("nodes", "topology"), ("topology", "nodes")] {
        if let (Some(cluster), Some(_)) =
            (base.get_mut("cluster"), variant.get("cluster").and_then(|it| it.get(chosen)))
        {
            cluster.remove(other);
        }
    }
    for (key, value) in variant.pairs() {
        let name = key.text().unwrap_or_default();
        match (base.get_mut(name).map(|node| &mut node.data), &value.data) {
            (Some(Data::List(items)), Data::List(_) | Data::Null)
                if ["steps", "invariants", "tags", "needs"].contains(&name) =>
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
    let merges = |old: &Node| matches!((&old.data, &value.data), (Data::Map(_), Data::Map(_))) && name != "day0";
    match map.get_mut(name) {
        Some(old) if merges(old) => value.pairs().iter().for_each(|(key, value)| merge_entry(old, key, value)),
        Some(old) => *old = value.clone(),
        None => {
            if let Data::Map(pairs) = &mut map.data {
                pairs.push((key.clone(), value.clone()));
            }
        }
    }
}

/// Compiles a list of steps, following `include`s.
pub(super) fn steps(list: &Node, scope: &mut Scope, files: &Files) -> Result<Vec<Step>, Diagnostic> {
    let mut steps = Vec::new();
    collect(list, scope, files, 0, &mut steps)?;
    Ok(steps)
}

fn collect(
    list: &Node,
    scope: &mut Scope,
    files: &Files,
    depth: usize,
    steps: &mut Vec<Step>,
) -> Result<(), Diagnostic> {
    list.read::<Vec<serde::de::IgnoredAny>>()?;
    for written in list.items() {
        if steps.len() >= MAX_STEPS {
            return Err(written.error(format!("the limit is {MAX_STEPS} steps")));
        }
        let node = scope.insert_values(written)?;
        if node.get("include").is_some() {
            include(&node, scope, files, depth, steps)?;
            continue;
        }
        let step = Step::compile(node.clone(), &scope.finish(&node)?, files)?;
        if let Some(name) = node.get("save").and_then(Node::text) {
            scope.promise(name);
        }
        steps.push(step);
    }
    Ok(())
}

fn include(
    step: &Node,
    scope: &mut Scope,
    files: &Files,
    depth: usize,
    steps: &mut Vec<Step>,
) -> Result<(), Diagnostic> {
    if let Some((key, _)) = step.entries().find(|(key, _)| !["include", "values", "name"].contains(key)) {
        return Err(step.key_error(key, format!("`{key}` cannot stand beside `include`")).suggest(key, ["values"]));
    }
    let name = step.near("include");
    if depth == MAX_INCLUDE_DEPTH {
        return Err(name.error(format!("includes go more than {MAX_INCLUDE_DEPTH} deep; does a file include itself?")));
    }
    let path = name.place.source.path.parent().unwrap_or(Path::new("")).join(name.read::<String>()?);
    let documents = parse(&files.read(&path).map_err(|error| error.at(&name.place))?)?;
    let [list @ Node { data: Data::List(_), .. }] = documents.as_slice() else {
        return Err(name.error(format!("{} must hold one list of steps", path.display())));
    };
    let mut inner = scope.clone();
    if let Some(values) = step.get("values") {
        inner.extend(values)?;
    }
    collect(list, &mut inner, files, depth + 1, steps)?;
    scope.adopt_promises(inner);
    Ok(())
}
