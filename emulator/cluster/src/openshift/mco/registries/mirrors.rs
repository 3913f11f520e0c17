//! Turns mirror sets, and lists of insecure and blocked registries, into the entries of
//! `registries.conf`.
//!
//! All the sets for one source become a single entry, with their mirrors in one list. An entry that
//! lies within another's scope inherits that entry's settings and mirrors.
//!
//! Upstream: `openshift/runtime-utils/pkg/registries/registries.go` (`EditRegistriesConfig`),
//! `topo.go`.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use kubestage_openshift::mirrors::{MirrorSourcePolicy, Mirrors};

use super::Error;
use super::conf::{DIGEST_ONLY, Mirror, Registry, TAG_ONLY};

/// Whether all the images of `inner` are among those of `outer`, which may be a wildcard.
pub(super) fn is_within(inner: &str, outer: &str) -> bool {
    match outer.strip_prefix('*') {
        Some(domain) => inner
            .split([':', '/'])
            .next()
            .is_some_and(|host| host.ends_with(domain)),
        None => inner
            .strip_prefix(outer)
            .is_some_and(|rest| rest.is_empty() || rest.starts_with('/')),
    }
}

/// The entries of `registries.conf`. Those with mirrors come first, in the order of their sources.
pub(super) fn registries(
    digests: &[Mirrors],
    tags: &[Mirrors],
    insecure: &[String],
    blocked: &[String],
) -> Result<Vec<Registry>, Error> {
    let mut registries = Vec::new();
    for (sets, pulls) in [(digests, DIGEST_ONLY), (tags, TAG_ONLY)] {
        for (source, sets) in by_source(sets) {
            let registry = entry(&mut registries, source);
            let avoids_source = |set: &&Mirrors| {
                set.mirror_source_policy == Some(MirrorSourcePolicy::NeverContactSource)
            };
            registry.blocked |= sets.iter().any(avoids_source);
            let mirror = |location: &str| Mirror {
                location: location.into(),
                insecure: false,
                pull_from_mirror: pulls.into(),
            };
            registry
                .mirrors
                .extend(joined(source, &sets).into_iter().map(mirror));
        }
    }
    let mirrored = registries.len();
    for scope in blocked.iter().chain(insecure) {
        entry(&mut registries, scope);
    }
    let is_among =
        |inner: &str, scopes: &[String]| scopes.iter().any(|outer| is_within(inner, outer));
    for registry in &mut registries {
        registry.insecure = is_among(registry.scope(), insecure);
        registry.blocked |= is_among(registry.scope(), blocked);
        for mirror in &mut registry.mirrors {
            mirror.insecure = is_among(&mirror.location, insecure);
        }
    }
    let (with_mirrors, without) = registries.split_at_mut(mirrored);
    for registry in without {
        inherit_mirrors(registry, with_mirrors)?;
    }
    Ok(registries)
}

/// Only the most specific entry counts for an image, so one that lies within a mirrored source
/// needs its mirrors too.
fn inherit_mirrors(registry: &mut Registry, mirrored: &[Registry]) -> Result<(), Error> {
    let Some(outer) = mirrored
        .iter()
        .find(|outer| is_within(registry.scope(), outer.scope()))
    else {
        return Ok(());
    };
    let Some(rest) = registry.scope().strip_prefix(outer.scope()) else {
        return Err(Error::WithinWildcard(outer.scope().into()));
    };
    let deeper = |mirror: &Mirror| Mirror {
        location: format!("{}{rest}", mirror.location),
        ..mirror.clone()
    };
    registry.mirrors = outer.mirrors.iter().map(deeper).collect();
    Ok(())
}

/// The entry for `scope`, which is added if there is none.
fn entry<'a>(registries: &'a mut Vec<Registry>, scope: &str) -> &'a mut Registry {
    let index = registries
        .iter()
        .position(|registry| registry.scope() == scope)
        .unwrap_or(registries.len());
    if index == registries.len() {
        let (prefix, location) = if scope.starts_with("*.") {
            (scope, "")
        } else {
            ("", scope)
        };
        registries.push(Registry {
            prefix: prefix.into(),
            location: location.into(),
            ..Registry::default()
        });
    }
    &mut registries[index]
}

/// Groups the sets by their source, and leaves out those that name no mirror but the source itself.
fn by_source(sets: &[Mirrors]) -> BTreeMap<&str, Vec<&Mirrors>> {
    let mut grouped: BTreeMap<&str, Vec<_>> = BTreeMap::new();
    for set in sets
        .iter()
        .filter(|set| set.mirrors.iter().any(|mirror| *mirror != set.source))
    {
        grouped.entry(&set.source).or_default().push(set);
    }
    grouped
}

/// Joins the sets' mirrors into one list, by a topological sort that keeps the order within each
/// set. Where that leaves a choice, or the sets disagree, the names decide.
fn joined<'a>(source: &'a str, sets: &[&'a Mirrors]) -> Vec<&'a str> {
    // For each place that is not in the list yet, those that must come before it.
    let mut waiting: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for set in sets {
        let mut places: Vec<&str> = set.mirrors.iter().map(String::as_str).collect();
        if !places.contains(&source) {
            places.push(source);
        }
        for (index, place) in places.iter().enumerate() {
            waiting
                .entry(place)
                .or_default()
                .extend(places[..index].last());
        }
    }
    let mut order = Vec::new();
    let mut ready = VecDeque::new();
    loop {
        ready.extend(
            waiting
                .extract_if(.., |_, earlier| earlier.is_empty())
                .map(|(place, _)| place),
        );
        // If nothing is ready, the sets contradict each other, and the first name breaks the cycle.
        let Some(next) = ready.pop_front().or_else(|| Some(waiting.pop_first()?.0)) else {
            break;
        };
        for earlier in waiting.values_mut() {
            earlier.remove(next);
        }
        order.push(next);
    }
    // The source is tried last anyway.
    order.pop_if(|last| *last == source);
    order
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn set(source: &str, mirrors: &[&str]) -> Mirrors {
        serde_json::from_value(json!({"source": source, "mirrors": mirrors})).unwrap()
    }

    #[test]
    fn sets_of_one_source_keep_their_order_unless_they_disagree() {
        let join = |one: &[&str], other: &[&str]| {
            joined("s", &[&set("s", one), &set("s", other)]).join(" ")
        };
        assert_eq!(join(&["c", "a"], &["b", "c"]), "b c a");
        assert_eq!(join(&["z"], &["y"]), "y z");
        assert_eq!(join(&["b", "a"], &["a", "b"]), "a b");
        assert_eq!(join(&["s", "a"], &["b"]), "b s a");
    }

    #[test]
    fn settings_and_mirrors_reach_into_nested_scopes() {
        let sets = [
            set("s.example/a", &["m.lab:5000/a"]),
            set("*.wild", &["w"]),
            set("alone", &["alone"]),
        ];
        let found = registries(&sets, &[], &["*.lab".into()], &["s.example/a/b".into()]).unwrap();
        assert_eq!(
            found.iter().map(Registry::scope).collect::<Vec<_>>(),
            ["*.wild", "s.example/a", "s.example/a/b", "*.lab"]
        );
        assert_eq!((&*found[0].prefix, &*found[0].location), ("*.wild", ""));
        assert!(!found[1].blocked && found[2].blocked && found[2].mirrors[0].insecure);
        assert_eq!(found[2].mirrors[0].location, "m.lab:5000/a/b");
        assert!(
            !is_within("s.example/ab", "s.example/a") && !is_within("s.example:80", "s.example")
        );
    }
}
