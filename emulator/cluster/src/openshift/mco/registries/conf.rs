//! The file `registries.conf`, and which changes to it a node can take without a drain.
//!
//! The format is version 2 of containers-registries.conf(5). A change is safe if every running
//! container would still get the same image, as when a mirror for digests is added.
//!
//! Upstream: `openshift/machine-config-operator/pkg/daemon/drain.go`
//! (`isSafeContainerRegistryConfChanges`).

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub(super) const DIGEST_ONLY: &str = "digest-only";
pub(super) const TAG_ONLY: &str = "tag-only";

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(super) struct Conf {
    pub unqualified_search_registries: Vec<String>,
    #[serde(rename = "registry", skip_serializing_if = "Vec::is_empty")]
    pub registries: Vec<Registry>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(super) struct Registry {
    pub prefix: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub location: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub insecure: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub blocked: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub mirror_by_digest_only: bool,
    #[serde(rename = "mirror", skip_serializing_if = "Vec::is_empty")]
    pub mirrors: Vec<Mirror>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(super) struct Mirror {
    pub location: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub insecure: bool,
    pub pull_from_mirror: String,
}

/// A text that is no `registries.conf`.
#[derive(Debug, thiserror::Error)]
#[error("failed decoding TOML content from file {}: {}", super::REGISTRIES_CONF, .0.message())]
pub(in crate::openshift::mco) struct Unreadable(#[from] toml::de::Error);

/// Whether every running container would still get the same image under `new`, so that its node
/// needs no drain.
///
/// A file that is absent counts as an empty text.
pub(in crate::openshift::mco) fn is_safe_change(old: &str, new: &str) -> Result<bool, Unreadable> {
    let old: Conf = toml::from_str(old)?;
    let new: Conf = toml::from_str(new)?;
    let searches_the_same_first = new
        .unqualified_search_registries
        .starts_with(&old.unqualified_search_registries);
    let old = old.by_scope();
    let new = new.by_scope();
    let removes_none = old.keys().all(|scope| new.contains_key(scope));
    let each_is_safe = new.iter().all(|(scope, registry)| match old.get(scope) {
        Some(before) => registry.safely_replaces(before),
        None => registry.mirrors_only_digests(),
    });
    Ok(searches_the_same_first && removes_none && each_is_safe)
}

impl Conf {
    fn by_scope(&self) -> BTreeMap<&str, &Registry> {
        self.registries
            .iter()
            .map(|registry| (registry.scope(), registry))
            .collect()
    }
}

impl Registry {
    /// The start of the image names that the entry is for.
    pub fn scope(&self) -> &str {
        if self.prefix.is_empty() {
            &self.location
        } else {
            &self.prefix
        }
    }

    fn mirror(&self, location: &str) -> Option<&Mirror> {
        self.mirrors
            .iter()
            .find(|mirror| mirror.location == location)
    }

    /// A digest names the same image wherever it is pulled from, and a tag need not.
    fn mirrors_only_digests(&self) -> bool {
        if self.mirrors.is_empty() {
            return self.mirror_by_digest_only;
        }
        self.mirrors
            .iter()
            .all(|mirror| mirror.pull_from_mirror == DIGEST_ONLY)
    }

    fn safely_replaces(&self, old: &Self) -> bool {
        let is_the_same_place = self.prefix == old.prefix && self.location == old.location;
        let has_the_same_access = self.blocked == old.blocked && self.insecure == old.insecure;
        let keeps_its_mirrors = old
            .mirrors
            .iter()
            .all(|mirror| self.mirror(&mirror.location).is_some());
        let is_safe = |mirror: &Mirror| match old.mirror(&mirror.location) {
            _ if mirror.pull_from_mirror == DIGEST_ONLY => true,
            Some(before) => before.pull_from_mirror == mirror.pull_from_mirror,
            None => self.mirror_by_digest_only,
        };
        is_the_same_place
            && has_the_same_access
            && keeps_its_mirrors
            && self.mirrors.iter().all(is_safe)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SOURCE: &str = "[[registry]]\nlocation = 'source.example'\n";

    fn mirror(location: &str, pulls: &str) -> String {
        format!("[[registry.mirror]]\nlocation = '{location}'\npull-from-mirror = '{pulls}'\n")
    }

    fn is_safe(old: &str, new: &str) -> bool {
        is_safe_change(old, new).unwrap()
    }

    #[test]
    fn only_mirrors_of_digests_can_be_added_and_none_removed() {
        let one = format!("{SOURCE}{}", mirror("a", DIGEST_ONLY));
        let [digests, tags] =
            [DIGEST_ONLY, TAG_ONLY].map(|pulls| format!("{one}{}", mirror("b", pulls)));
        assert!(
            is_safe("", &one)
                && is_safe(&one, &digests)
                && is_safe(&tags, &digests)
                && is_safe(&tags, &tags)
        );
        assert!(!is_safe("", &tags) && !is_safe(&one, &tags) && !is_safe(&digests, &tags));
        assert!(!is_safe(&digests, &one) && !is_safe(&one, ""));
    }

    #[test]
    fn blocking_a_registry_or_trusting_it_blindly_is_not_safe() {
        for setting in ["blocked", "insecure"] {
            let changed = format!("{SOURCE}{setting} = true\n");
            assert!(!is_safe("", &changed) && !is_safe(SOURCE, &changed));
        }
    }

    #[test]
    fn search_registries_can_only_be_appended() {
        let search = |list| format!("unqualified-search-registries = [{list}]");
        assert!(is_safe(&search("'a'"), &search("'a', 'b'")));
        assert!(!is_safe(&search("'a'"), &search("'b', 'a'")) && !is_safe(&search("'a'"), ""));
    }

    #[test]
    fn a_text_that_is_no_toml_is_an_error() {
        let error = is_safe_change("", "[[registry").unwrap_err().to_string();
        assert!(error.starts_with(
            "failed decoding TOML content from file /etc/containers/registries.conf: "
        ));
    }
}
