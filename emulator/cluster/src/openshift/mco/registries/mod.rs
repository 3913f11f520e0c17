//! The files that mirror sets and `image.config/cluster` stand for: `registries.conf`,
//! `policy.json` and the list of search registries.
//!
//! Each file replaces the stock one, and is written only if a setting asks for it. So a user's own
//! `registries.conf` holds until there is a mirror set. [`conf`] has the file's format, and
//! [`mirrors`] builds its entries.
//!
//! Upstream:
//! `openshift/machine-config-operator/pkg/controller/container-runtime-config/container_runtime_config_controller.go`
//! (`registriesConfigIgnition`), `helpers.go`.
//!
//! Differences: these are only files, and change no image pull.

mod conf;
mod mirrors;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use kubestage_openshift::config::RegistrySources;
use kubestage_openshift::ignition::File;
use kubestage_openshift::mirrors::{
    ImageContentSourcePolicy, ImageDigestMirrorSet, ImageTagMirrorSet, MIRROR_PATTERN,
    MirrorSourcePolicy, Mirrors, SOURCE_PATTERN,
};
use regex::Regex;
use serde_json::{Value, json};

use super::stock::file;
use crate::Release;
use crate::release::Fact;
use conf::Conf;
pub(super) use conf::is_safe_change;
use mirrors::is_within;

pub(super) const REGISTRIES_CONF: &str = "/etc/containers/registries.conf";
const POLICY: &str = "/etc/containers/policy.json";
const SEARCH_REGISTRIES: &str = "/etc/containers/registries.conf.d/01-image-searchRegistries.conf";
const ACCEPT: &str = "insecureAcceptAnything";
const REJECT: &str = "reject";
const IN_CONF: &str = "could not update registries config with new changes";
const IN_POLICY: &str = "could not update policy json with new changes";

/// Why the settings give no files.
#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("{IN_CONF}: invalid entry for {0} registries {1:?}")]
    Scope(&'static str, String),
    #[error("{IN_CONF}: invalid format for {0} {1:?}")]
    Format(&'static str, String),
    #[error(
        "{IN_CONF}: conflicting mirrorSourcePolicy is set for the same source {0:?} in imagedigestmirrorsets, \
         imagetagmirrorsets, or imagecontentsourcepolicies"
    )]
    TwoPolicies(String),
    #[error(
        "{IN_CONF}: cannot set mirrorSourcePolicy: NeverContactSource if the source {0:?} is one of the mirrors"
    )]
    SourceAmongMirrors(String),
    #[error("{IN_CONF}: internal error: mirrorsAdjustedForNestedScope for a wildcard scope {0:?}")]
    WithinWildcard(String),
    #[error("{IN_CONF}: {0}")]
    Encoding(#[from] toml::ser::Error),
    #[error("{IN_POLICY}: invalid entry for allowed registries {0:?}")]
    AllowedScope(String),
    #[error(
        "{IN_POLICY}: invalid images config: only one of AllowedRegistries or BlockedRegistries may be specified"
    )]
    AllowedAndBlocked,
}

/// All that the cluster says about registries.
#[derive(Default)]
pub(super) struct Settings {
    sources: RegistrySources,
    digests: Vec<Mirrors>,
    tags: Vec<Mirrors>,
}

impl Settings {
    pub fn new(
        sources: RegistrySources,
        digest_sets: impl IntoIterator<Item = ImageDigestMirrorSet>,
        tag_sets: impl IntoIterator<Item = ImageTagMirrorSet>,
        policies: impl IntoIterator<Item = ImageContentSourcePolicy>,
    ) -> Self {
        let digests = digest_sets
            .into_iter()
            .flat_map(|set| set.spec.image_digest_mirrors);
        let older = policies
            .into_iter()
            .flat_map(|policy| policy.spec.repository_digest_mirrors);
        let tags = tag_sets
            .into_iter()
            .flat_map(|set| set.spec.image_tag_mirrors);
        Self {
            sources,
            digests: digests.chain(older.map(Mirrors::from)).collect(),
            tags: tags.collect(),
        }
    }

    /// The files of `99-<pool>-generated-registries`.
    pub fn files(&self, release: &Release) -> Result<Vec<File>, Error> {
        let RegistrySources {
            insecure_registries: insecure,
            container_runtime_search_registries: search,
            ..
        } = &self.sources;
        let image = release.image();
        let payload = image.split([':', '@']).next().unwrap_or_default();
        let mut blocked = self.sources.blocked_registries.clone();
        // The cluster must be able to pull its own release.
        blocked.retain(|scope| !is_within(payload, scope) || self.has_open_mirror(payload));

        let mut files = Vec::new();
        if !(insecure.is_empty()
            && blocked.is_empty()
            && self.digests.is_empty()
            && self.tags.is_empty())
        {
            self.validate(release)?;
            let registries = mirrors::registries(&self.digests, &self.tags, insecure, &blocked)?;
            let conf = Conf {
                unqualified_search_registries: stock_search_registries(),
                registries,
            };
            files.push(file(REGISTRIES_CONF, toml::to_string(&conf)?));
        }
        if !(blocked.is_empty() && self.sources.allowed_registries.is_empty()) {
            files.push(self.policy(&blocked, payload)?);
        }
        if !search.is_empty() {
            let conf = Conf {
                unqualified_search_registries: search.clone(),
                registries: Vec::new(),
            };
            files.push(file(SEARCH_REGISTRIES, toml::to_string(&conf)?));
        }
        Ok(files)
    }

    fn has_open_mirror(&self, repository: &str) -> bool {
        let is_open = |mirror: &String| {
            !self
                .sources
                .blocked_registries
                .iter()
                .any(|scope| is_within(mirror, scope))
        };
        self.digests
            .iter()
            .any(|set| is_within(repository, &set.source) && set.mirrors.iter().any(is_open))
    }

    fn validate(&self, release: &Release) -> Result<(), Error> {
        for (list, scopes) in [
            ("insecure", &self.sources.insecure_registries),
            ("blocked", &self.sources.blocked_registries),
        ] {
            if let Some(scope) = scopes.iter().find(|scope| !is_scope(scope)) {
                return Err(Error::Scope(list, scope.clone()));
            }
        }
        let mut never_contacts = BTreeMap::new();
        for set in self.digests.iter().chain(&self.tags) {
            if release.is(Fact::CHECKS_MIRROR_NAMES) {
                check_names(set)?;
            }
            let avoids_source =
                set.mirror_source_policy == Some(MirrorSourcePolicy::NeverContactSource);
            if *never_contacts.entry(&set.source).or_insert(avoids_source) != avoids_source {
                return Err(Error::TwoPolicies(set.source.clone()));
            }
            if avoids_source && set.mirrors.contains(&set.source) {
                return Err(Error::SourceAmongMirrors(set.source.clone()));
            }
        }
        Ok(())
    }

    fn policy(&self, blocked: &[String], payload: &str) -> Result<File, Error> {
        let allowed = &self.sources.allowed_registries;
        if !allowed.is_empty() && !blocked.is_empty() {
            return Err(Error::AllowedAndBlocked);
        }
        if let Some(scope) = allowed.iter().find(|scope| !is_scope(scope)) {
            return Err(Error::AllowedScope(scope.clone()));
        }
        let mut scopes: BTreeMap<&str, Value> = BTreeMap::new();
        scopes.extend(
            allowed
                .iter()
                .map(|scope| (scope.as_str(), requirement(ACCEPT))),
        );
        scopes.extend(
            blocked
                .iter()
                .map(|scope| (scope.as_str(), requirement(REJECT))),
        );
        // The policy goes by an image's name, even when a mirror serves it.
        if blocked.iter().any(|scope| is_within(payload, scope)) {
            scopes.insert(payload, requirement(ACCEPT));
        }
        let mut policy = stock_policy();
        if !allowed.is_empty() {
            policy["default"] = requirement(REJECT);
        }
        policy["transports"]["docker"] = json!(scopes);
        // The transport `atomic` takes no scope deeper than host/namespace/name.
        scopes.retain(|scope, _| scope.matches('/').count() < 3);
        policy["transports"]["atomic"] = json!(scopes);
        policy.sort_all_objects();
        Ok(file(POLICY, format!("{policy:#}")))
    }
}

/// `registries.conf` and `policy.json` as they are without any setting.
pub(super) fn stock_files() -> [File; 2] {
    let search = format!(
        "unqualified-search-registries = ['{}']\n",
        stock_search_registries().join("', '")
    );
    [
        file(REGISTRIES_CONF, search),
        file(POLICY, format!("{:#}", stock_policy())),
    ]
}

fn stock_search_registries() -> Vec<String> {
    vec!["registry.access.redhat.com".into(), "docker.io".into()]
}

fn stock_policy() -> Value {
    json!({
        "default": requirement(ACCEPT),
        "transports": {"docker-daemon": {"": requirement(ACCEPT)}}
    })
}

fn requirement(kind: &str) -> Value {
    json!([{"type": kind}])
}

/// A wildcard may only stand for the start of a host's name.
fn is_scope(scope: &str) -> bool {
    match scope.strip_prefix("*.") {
        Some(domain) => !domain.contains(['/', '@', ':', '*']),
        None => !scope.is_empty() && !scope.contains('*'),
    }
}

/// Checks the names of a source and its mirrors. The API server does that for a mirror set, but not
/// for an ImageContentSourcePolicy, and not before the install.
fn check_names(set: &Mirrors) -> Result<(), Error> {
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [SOURCE_PATTERN, MIRROR_PATTERN].map(|text| Regex::new(text).expect("the pattern is valid"))
    });
    let [source, mirror] = &*PATTERNS;
    if !source.is_match(&set.source) {
        return Err(Error::Format("source", set.source.clone()));
    }
    match set.mirrors.iter().find(|name| !mirror.is_match(name)) {
        Some(name) => Err(Error::Format("mirror", name.clone())),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The text of each file by its name, or the error.
    fn files(sources: Value, digests: Value) -> Result<BTreeMap<String, String>, String> {
        let sources = serde_json::from_value(sources).unwrap();
        let settings = Settings {
            sources,
            digests: serde_json::from_value(digests).unwrap(),
            tags: Vec::new(),
        };
        let files = settings
            .files(&Release::default())
            .map_err(|error| error.to_string())?;
        Ok(files
            .iter()
            .map(|file| (file.path.clone(), file.text().unwrap()))
            .collect())
    }

    #[test]
    fn the_registry_of_the_release_is_blocked_only_if_a_mirror_serves_it() {
        let blocked = json!({"blockedRegistries": ["kubestage.invalid"]});
        assert_eq!(files(blocked.clone(), json!([])), Ok(BTreeMap::new()));
        let mirrored = files(
            blocked,
            json!([{"source": "kubestage.invalid/release", "mirrors": ["m.example/r"]}]),
        );
        let policy: Value = mirrored.unwrap()[POLICY].parse().unwrap();
        let expected = json!({
            "kubestage.invalid": requirement(REJECT),
            "kubestage.invalid/release": requirement(ACCEPT)
        });
        assert_eq!(policy["transports"]["docker"], expected);
    }

    #[test]
    fn the_first_set_of_digests_is_a_safe_change_from_the_stock_file() {
        let new = files(
            json!({}),
            json!([{"source": "s.example", "mirrors": ["m.example"]}]),
        )
        .unwrap();
        assert!(is_safe_change(&stock_files()[0].text().unwrap(), &new[REGISTRIES_CONF]).unwrap());
    }

    #[test]
    fn malformed_names_are_refused() {
        let ends = |sources, digests, end: &str| {
            assert!(files(sources, digests).unwrap_err().ends_with(end), "{end}")
        };
        ends(
            json!({"insecureRegistries": ["*.a/b"]}),
            json!([]),
            r#"insecure registries "*.a/b""#,
        );
        ends(
            json!({"allowedRegistries": ["a*"]}),
            json!([]),
            r#"allowed registries "a*""#,
        );
        ends(
            json!({}),
            json!([{"source": "a/b:tag"}]),
            r#"invalid format for source "a/b:tag""#,
        );
        ends(
            json!({}),
            json!([{"source": "a", "mirrors": ["https://b"]}]),
            r#"for mirror "https://b""#,
        );
        let never_contacts =
            json!([{"source": "a", "mirrors": ["a"], "mirrorSourcePolicy": "NeverContactSource"}]);
        ends(json!({}), never_contacts, "is one of the mirrors");
    }
}
