//! Finds modules that import each other in a circle.
//!
//! It looks at the top-level modules of one crate, and at the paths that start with `crate::` in
//! their text. Comments and tests are left out, as a link or a test may point anywhere. A name that
//! the crate's root re-exports counts as one of the module that it comes from.

use std::collections::{BTreeMap, BTreeSet};

/// The modules that each top-level module imports from.
type Graph<'a> = BTreeMap<&'a str, BTreeSet<String>>;

/// One circle among a crate's modules, such as `a -> b -> a`. Each source has its path below `src`,
/// and its text.
pub(super) fn circle(sources: &[(&str, &str)]) -> Option<String> {
    let root = sources
        .iter()
        .find(|(path, _)| *path == "lib.rs")
        .map_or("", |(_, text)| text);
    let origins = re_exports(&code_of(root));
    let mut graph = Graph::new();
    for (path, text) in sources
        .iter()
        .filter(|(path, _)| *path != "lib.rs" && !super::is_test(path))
    {
        let module = path.split(['/', '.']).next()?;
        for name in imported_names(&code_of(text)) {
            let imported = origins.get(&name).cloned().unwrap_or(name);
            if imported != module {
                graph.entry(module).or_default().insert(imported);
            }
        }
    }
    let mut cleared = BTreeSet::new();
    graph
        .keys()
        .find_map(|module| search(&graph, module, &mut Vec::new(), &mut cleared))
}

/// Walks depth first. `path` leads to `module`, and `cleared` has the modules from which no circle
/// can be reached.
fn search<'a>(
    graph: &'a Graph,
    module: &'a str,
    path: &mut Vec<&'a str>,
    cleared: &mut BTreeSet<&'a str>,
) -> Option<String> {
    if let Some(start) = path.iter().position(|earlier| *earlier == module) {
        return Some(format!("{} -> {module}", path[start..].join(" -> ")));
    }
    if cleared.contains(module) {
        return None;
    }
    path.push(module);
    for imported in graph.get(module).into_iter().flatten() {
        if let Some(circle) = search(graph, imported, path, cleared) {
            return Some(circle);
        }
    }
    path.pop();
    cleared.insert(module);
    None
}

/// A file without its comment lines and its tests.
fn code_of(text: &str) -> String {
    let lines = super::without_tests(text).lines();
    lines
        .filter(|line| !line.trim_start().starts_with("//"))
        .collect::<Vec<_>>()
        .join("\n")
}

fn is_in_a_name(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn first_name(text: &str) -> &str {
    text.trim_start()
        .split(|character| !is_in_a_name(character))
        .next()
        .unwrap_or("")
}

/// The first name of each path after `crate::`. For `crate::{a::b, c}` those are `a` and `c`.
fn imported_names(code: &str) -> Vec<String> {
    code.split("crate::")
        .skip(1)
        .flat_map(paths)
        .map(|path| first_name(path).to_owned())
        .collect()
}

/// The paths in the braces that `text` starts with, or else `text` itself.
fn paths(text: &str) -> Vec<&str> {
    if !text.starts_with('{') {
        return vec![text];
    }
    let mut paths = Vec::new();
    let mut depth = 0;
    let mut start = 1;
    for (index, character) in text.char_indices() {
        match character {
            '{' => depth += 1,
            '}' => depth -= 1,
            _ => {}
        }
        if depth == 0 || (depth == 1 && character == ',') {
            paths.push(&text[start..index]);
            start = index + 1;
        }
        if depth == 0 {
            break;
        }
    }
    paths
}

/// The module that each type in the root's `use` statements comes from.
fn re_exports(root: &str) -> BTreeMap<String, String> {
    let mut origins = BTreeMap::new();
    for statement in root.split(';') {
        let Some((_, tree)) = statement.split_once("use ") else {
            continue;
        };
        for path in paths(tree) {
            let names = path.split(|character| !is_in_a_name(character));
            for name in names.filter(|name| name.starts_with(char::is_uppercase)) {
                origins.insert(name.to_owned(), first_name(path).to_owned());
            }
        }
    }
    origins
}

#[cfg(test)]
mod tests {
    use super::circle;

    #[test]
    fn a_circle_is_found_through_nested_imports_and_re_exports() {
        let sources = [
            ("lib.rs", "pub use c::{Other, Thing};"),
            ("a/deep.rs", "use crate::{b::{x, y}, Thing};"),
            ("b.rs", "use std::fmt;"),
            ("c.rs", "fn f() { crate::a::g() }"),
        ];
        assert_eq!(circle(&sources).unwrap(), "a -> c -> a");
    }

    #[test]
    fn comments_and_tests_make_no_circle() {
        let sources = [
            ("a.rs", "use crate::b;"),
            (
                "b/mod.rs",
                "//! See [`crate::a`].\n#[cfg(test)]\nmod tests {\n    use crate::a;\n}",
            ),
            ("b/tests.rs", "use crate::a;"),
        ];
        assert_eq!(circle(&sources), None);
    }
}
