//! Follows a profile's includes, and merges the sections that it finds.
//!
//! Parents are loaded first, and a profile's own keys then override theirs. A section can also
//! `replace` its parent's, or `drop` single keys. A custom profile hides the built-in one of its
//! name, and can include it.
//!
//! Upstream: `redhat-performance/tuned/tuned/profiles/loader.py`, `merger.py`, `unit.py`.
//!
//! Differences: only the profiles in [`BUILT_IN`] are built in.

use indexmap::IndexMap;
use kubestage_openshift::tuned::TunedProfile;

use super::Error;
use super::expand::Variables;
use super::ini::{self, Options};
use crate::Host;
use crate::release::{Fact, Release};

const MAX_DEPTH: usize = 64;

const BUILT_IN: [(&str, &str); 8] = [
    (
        "cpu-partitioning",
        include_str!("../../assets/profiles/cpu-partitioning.conf"),
    ),
    (
        "latency-performance",
        include_str!("../../assets/profiles/latency-performance.conf"),
    ),
    (
        "network-latency",
        include_str!("../../assets/profiles/network-latency.conf"),
    ),
    (
        "openshift",
        include_str!("../../assets/profiles/openshift.conf"),
    ),
    (
        "openshift-control-plane",
        include_str!("../../assets/profiles/openshift-control-plane.conf"),
    ),
    (
        "openshift-node",
        include_str!("../../assets/profiles/openshift-node.conf"),
    ),
    (
        "throughput-performance",
        include_str!("../../assets/profiles/throughput-performance.conf"),
    ),
    (
        "virtual-guest",
        include_str!("../../assets/profiles/virtual-guest.conf"),
    ),
];

/// `network-latency` as it was before TuneD 2.21, written as a profile that overrides the built-in
/// one.
const OLD_NETWORK_LATENCY: (&str, &str) = (
    "network-latency",
    "[main]\ninclude=network-latency\n[bootloader]\ncmdline_network_latency=skew_tick=1\n",
);

/// A section: the options for one instance of a plugin.
#[derive(Debug, Default)]
pub(super) struct Unit {
    pub plugin: String,
    pub enabled: bool,
    pub uname_regex: Option<String>,
    pub cpuinfo_regex: Option<String>,
    pub options: Options,
}

/// The sections of the named profiles and all their parents, merged.
pub(super) fn merged(
    names: &str,
    custom: &[TunedProfile],
    host: &dyn Host,
    release: Release,
) -> Result<IndexMap<String, Unit>, Error> {
    let mut loader = Loader::new(custom, host, release);
    loader.load_all(names)?;
    Ok(loader.units)
}

/// The texts of the named profiles and of their parents, as far as they can be followed.
pub(crate) fn texts_in_use<'a>(
    names: &str,
    custom: &'a [TunedProfile],
    host: &'a dyn Host,
) -> Vec<&'a str> {
    let mut loader = Loader::new(custom, host, Release::default());
    drop(loader.load_all(names));
    loader
        .files
        .iter()
        .filter(|file| file.loaded)
        .map(|file| file.text)
        .collect()
}

struct File<'a> {
    name: &'a str,
    text: &'a str,
    loaded: bool,
}

struct Loader<'a> {
    /// Custom profiles first. Each loads once, so one that includes its own name reaches the
    /// built-in profile.
    files: Vec<File<'a>>,
    host: &'a dyn Host,
    units: IndexMap<String, Unit>,
}

impl<'a> Loader<'a> {
    fn new(custom: &'a [TunedProfile], host: &'a dyn Host, release: Release) -> Self {
        let custom = custom
            .iter()
            .map(|profile| (profile.name.as_str(), profile.data.as_str()));
        let older = (!release.is(Fact::HAS_TUNED_2_21)).then_some(OLD_NETWORK_LATENCY);
        let files = custom
            .chain(older)
            .chain(BUILT_IN)
            .map(|(name, text)| File {
                name,
                text,
                loaded: false,
            });
        Self {
            files: files.collect(),
            host,
            units: IndexMap::new(),
        }
    }

    fn load_all(&mut self, names: &str) -> Result<(), Error> {
        if names.trim().is_empty() {
            return Err(Error::NotFound(String::new()));
        }
        names
            .split_whitespace()
            .try_for_each(|name| self.load(name, 0))
    }

    fn load(&mut self, reference: &str, depth: usize) -> Result<(), Error> {
        let (name, optional) = reference
            .strip_prefix('-')
            .map_or((reference, false), |name| (name, true));
        if depth > MAX_DEPTH {
            return Err(Error::TooDeep(name.into()));
        }
        let known = self.files.iter().any(|file| file.name == name);
        let Some(file) = self
            .files
            .iter_mut()
            .find(|file| file.name == name && !file.loaded)
        else {
            return if known || optional {
                Ok(())
            } else {
                Err(Error::NotFound(name.into()))
            };
        };
        file.loaded = true;
        let mut sections =
            ini::parse(file.text).map_err(|ini::SyntaxError { line, cause }| Error::Syntax {
                profile: name.into(),
                line,
                cause,
            })?;

        if let Some(include) = sections
            .shift_remove("main")
            .as_ref()
            .and_then(|main| main.get("include"))
        {
            let parents = Variables::new(self.host).expand("main", "include", include)?;
            list(&parents).try_for_each(|parent| self.load(parent, depth + 1))?;
        }
        for (section, options) in sections {
            self.merge(section, options);
        }
        Ok(())
    }

    fn merge(&mut self, section: String, mut options: Options) {
        let mut flag = |key| {
            options
                .shift_remove(key)
                .map(|value| matches!(value.as_str(), "true" | "True" | "1"))
        };
        let replace = flag("replace");
        let enabled = flag("enabled");
        let plugin = options
            .shift_remove("type")
            .unwrap_or_else(|| section.clone());
        let unit = self.units.entry(section).or_default();
        if replace == Some(true) {
            *unit = Unit::default();
        }
        unit.plugin = plugin;
        unit.enabled = enabled.unwrap_or(true);
        unit.uname_regex = options
            .shift_remove("uname_regex")
            .or(unit.uname_regex.take());
        unit.cpuinfo_regex = options
            .shift_remove("cpuinfo_regex")
            .or(unit.cpuinfo_regex.take());
        options.shift_remove("priority");
        for key in list(&options.shift_remove("drop").unwrap_or_default()) {
            unit.options.shift_remove(key);
        }
        unit.options.extend(options);
    }
}

fn list(text: &str) -> impl Iterator<Item = &str> {
    text.split([',', ';'])
        .map(str::trim)
        .filter(|item| !item.is_empty())
}
