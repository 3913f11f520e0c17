//! Finds misspelt keys and values in a test that nothing has passed.
//!
//! A schema rules out wrong field names before the run, but it cannot know labels, names and most
//! values. In a `never` or a `where`, a typo in those matches nothing, and looks just like a
//! healthy cluster. So the test's words are compared with those of the objects that it has judged,
//! and a near miss is reported.

use serde_json::Value;

use super::{Test, schema::Field};

/// Whether two words differ by one typo. Names such as `web-1` and `web-2`, or `shard-a` and
/// `shard-b`, are siblings and no typos.
pub(super) fn is_typo(written: &str, known: &str) -> bool {
    let letters = |word: &str| word.replace(|c: char| c.is_ascii_digit(), "");
    let differ_in_last = written.len() == known.len()
        && written
            .bytes()
            .rev()
            .skip(1)
            .eq(known.bytes().rev().skip(1));
    let is_near =
        written.len().abs_diff(known.len()) <= 1 && strsim::osa_distance(written, known) == 1;
    written.len().max(known.len()) > 2
        && is_near
        && letters(written) != letters(known)
        && !differ_in_last
}

/// A word of `test` that none of `objects` has, with the one that they have in its place.
pub(super) fn find(test: &Test, root: &Field, objects: &[Value]) -> Option<(String, String)> {
    let near = |written: &str, known: Vec<&str>| {
        let meant = known
            .iter()
            .find(|known| is_typo(written, known))
            .filter(|_| !known.contains(&written))?;
        Some((written.to_owned(), (*meant).to_owned()))
    };
    let in_keys = test.paths().into_iter().find_map(|path| {
        let is_declared = |depth: usize| {
            let parent = root.descend(path[..depth].iter().map(String::as_str));
            parent.is_ok_and(|parent| parent.declares(&path[depth]))
        };
        (0..path.len())
            .filter(|depth| !is_declared(*depth))
            .find_map(|depth| {
                let maps = objects
                    .iter()
                    .flat_map(|object| values_at(object, &path[..depth]))
                    .filter_map(Value::as_object);
                near(
                    &path[depth],
                    maps.flat_map(|map| map.keys().map(String::as_str))
                        .collect(),
                )
            })
    });
    in_keys.or_else(|| {
        test.compared_texts()
            .into_iter()
            .find_map(|(key, written)| {
                let mut known = Vec::new();
                objects
                    .iter()
                    .for_each(|object| texts_under(object, &key, &mut known));
                near(&written, known)
            })
    })
}

/// The values that a chain of field names leads to, through any lists.
pub(super) fn values_at<'a>(value: &'a Value, path: &[String]) -> Vec<&'a Value> {
    match (value, path) {
        (Value::Null, _) => Vec::new(),
        (Value::Array(items), _) => items
            .iter()
            .flat_map(|item| values_at(item, path))
            .collect(),
        (_, []) => vec![value],
        (_, [key, rest @ ..]) => values_at(&value[key], rest),
    }
}

/// Collects the text of every field named `key`, at any depth.
fn texts_under<'a>(value: &'a Value, key: &str, found: &mut Vec<&'a str>) {
    found.extend(value[key].as_str());
    let fields = value.as_object().into_iter().flat_map(|map| map.values());
    fields
        .chain(value.as_array().into_iter().flatten())
        .for_each(|inner| texts_under(inner, key, found));
}
