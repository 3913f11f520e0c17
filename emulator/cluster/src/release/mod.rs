//! Releases of OpenShift and of plain Kubernetes, and how they differ.
//!
//! No fake compares version numbers. It asks a [`Release`] whether a [`Fact`] is true of it, or
//! whether it has a [`Quirk`], which is a known bug that a scenario can switch on or off.
//!
//! [`table`] lists OpenShift's releases, and [`plain`] those of Kubernetes. A version without a row
//! of its own takes the nearest earlier row of its minor. [`capabilities`] and [`feature_gates`]
//! are further tables by minor, and [`nearest`] matches the version of a real cluster.

mod capabilities;
mod facts;
mod feature_gates;
mod nearest;
mod plain;
mod quirk;
mod table;

use std::{collections::BTreeSet, fmt, str::FromStr};

use kubestage_kubernetes::version;

use crate::{NodeGroup, SpecError};
pub(crate) use facts::Fact;
pub(crate) use feature_gates::Maturity;
pub use quirk::Quirk;
use table::{DEFAULT_VERSION, FIXED_BY, ROWS, Row};

const IMAGE: &str = "kubestage.invalid/release";

/// Why a release or quirk was not found.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ReleaseError {
    /// The text is no version.
    #[error("`{0}` is not a release; write it like \"4.15\" or \"4.15.2\"")]
    Malformed(String),
    /// The table has no such minor.
    #[error("release {0} is not known; the releases go from 4.4 to 4.22")]
    UnknownMinor(String),
    /// A nightly or a release candidate must have a row of its own, and this one has none.
    #[error("pre-release {0} is not known; it must match a row of `kubestage releases` exactly")]
    UnknownPreRelease(String),
    /// The text is no version of Kubernetes that is modelled.
    #[error(
        "`{0}` is not a known version of Kubernetes; they go from \"1.17\" to \"1.34\", with or without a patch"
    )]
    UnknownKubernetes(String),
    /// No quirk has this name.
    #[error("unknown quirk `{0}`")]
    UnknownQuirk(String),
}

/// A release of OpenShift, or of [plain Kubernetes](Release::plain): its version, its Kubernetes
/// version and its quirks.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Release {
    is_openshift: bool,
    version: String,
    minor: u32,
    patch: u32,
    row: &'static str,
    kubernetes: (u32, u32),
    quirks: BTreeSet<Quirk>,
}

/// The parts of `4.MINOR[.PATCH[-PRE]]`.
struct Version {
    minor: u32,
    patch: Option<u32>,
    pre_release: bool,
}

impl Version {
    fn parse(text: &str) -> Option<Self> {
        let (numbers, pre_release) = text
            .split_once('-')
            .map_or((text, false), |(numbers, _)| (numbers, true));
        let numbers: Vec<u32> = numbers
            .split('.')
            .map(|number| number.parse().ok())
            .collect::<Option<_>>()?;
        match numbers[..] {
            [4, minor] if !pre_release => Some(Self {
                minor,
                patch: None,
                pre_release,
            }),
            [4, minor, patch] => Some(Self {
                minor,
                patch: Some(patch),
                pre_release,
            }),
            _ => None,
        }
    }
}

impl Release {
    /// Every OpenShift release in the table, oldest minor first.
    pub fn all() -> impl Iterator<Item = Self> {
        ROWS.iter().filter_map(|row| row.version.parse().ok())
    }

    /// False for plain Kubernetes.
    pub fn is_openshift(&self) -> bool {
        self.is_openshift
    }

    /// Checks that the machines of `group` can be nodes of this release.
    pub fn can_run(&self, group: &NodeGroup) -> Result<(), SpecError> {
        if self.is_openshift && !group.kubelet.is_empty() {
            let message =
                "`kubelet` is for plain Kubernetes; on OpenShift, put a KubeletConfig under `day0`";
            return Err(SpecError::new("kubelet", message));
        }
        Ok(())
    }

    /// The version that the cluster reports, such as `4.15.7`.
    pub fn version(&self) -> &str {
        &self.version
    }

    /// The image of its payload, by digest as `oc` wants it.
    pub fn image(&self) -> String {
        let digest = ring::digest::digest(&ring::digest::SHA256, self.version.as_bytes());
        let digest: String = digest
            .as_ref()
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        format!("{IMAGE}:{}@sha256:{digest}", self.version)
    }

    /// The release whose payload is `image`.
    pub fn from_image(image: &str) -> Option<Self> {
        image
            .strip_prefix(IMAGE)?
            .strip_prefix(':')?
            .split('@')
            .next()?
            .parse()
            .ok()
    }

    /// The 15 of 4.15, or the 34 of 1.34.
    pub fn minor(&self) -> u32 {
        self.minor
    }

    /// The release at which something starts. A bare minor stands for its first release here, and
    /// not for its newest row.
    pub fn first_of(text: &str) -> Result<Self, ReleaseError> {
        let is_bare_minor = Version::parse(text).is_some_and(|version| version.patch.is_none());
        if is_bare_minor {
            format!("{text}.0").parse()
        } else {
            text.parse()
        }
    }

    /// Whether it is `first` or a later release of the same platform. A pre-release counts as its
    /// release.
    pub fn is_at_least(&self, first: &Self) -> bool {
        self.is_openshift == first.is_openshift
            && (self.minor, self.patch) >= (first.minor, first.patch)
    }

    /// The row of the release table that stands for this version.
    pub fn row(&self) -> &str {
        self.row
    }

    /// The minor and patch of its Kubernetes: `(34, 3)` for 1.34.3.
    pub fn kubernetes(&self) -> (u32, u32) {
        self.kubernetes
    }

    /// Its Kubernetes, to ask about [`version::Fact`]s.
    pub(crate) fn upstream(&self) -> version::Version {
        let (minor, patch) = self.kubernetes;
        version::Version::new(minor, patch)
    }

    /// Its Kubernetes version as a kubelet reports it, such as `v1.34.3`.
    pub fn kubernetes_version(&self) -> String {
        format!("v1.{}.{}", self.kubernetes.0, self.kubernetes.1)
    }

    /// Whether a quirk is on.
    pub fn has(&self, quirk: Quirk) -> bool {
        self.quirks.contains(&quirk)
    }

    /// The quirks that are on.
    pub fn quirks(&self) -> impl Iterator<Item = Quirk> + '_ {
        self.quirks.iter().copied()
    }

    /// The same release with one quirk switched.
    #[must_use]
    pub fn with(mut self, quirk: Quirk, on: bool) -> Self {
        if on {
            self.quirks.insert(quirk);
        } else {
            self.quirks.remove(&quirk);
        }
        self
    }
}

impl Default for Release {
    fn default() -> Self {
        DEFAULT_VERSION
            .parse()
            .expect("the table has the default release")
    }
}

impl FromStr for Release {
    type Err = ReleaseError;

    /// A bare minor takes its newest row, a z-stream the nearest earlier one, and a pre-release
    /// only its own.
    fn from_str(text: &str) -> Result<Self, ReleaseError> {
        let wanted =
            Version::parse(text).ok_or_else(|| ReleaseError::Malformed(text.to_owned()))?;
        let stands_for = |row: &&Row| {
            Version::parse(row.version).is_some_and(|its| {
                !its.pre_release
                    && its.minor == wanted.minor
                    && wanted.patch.is_none_or(|patch| its.patch <= Some(patch))
            })
        };
        let row = if wanted.pre_release {
            ROWS.iter()
                .find(|row| row.version == text)
                .ok_or_else(|| ReleaseError::UnknownPreRelease(text.to_owned()))
        } else {
            ROWS.iter()
                .rfind(stands_for)
                .ok_or_else(|| ReleaseError::UnknownMinor(text.to_owned()))
        }?;
        let mut release = Self {
            is_openshift: true,
            version: if wanted.patch.is_some() {
                text
            } else {
                row.version
            }
            .to_owned(),
            minor: wanted.minor,
            patch: wanted
                .patch
                .or(Version::parse(row.version).and_then(|its| its.patch))
                .unwrap_or_default(),
            row: row.version,
            kubernetes: row.kubernetes,
            quirks: row.quirks.iter().copied().collect(),
        };
        for (quirk, fix) in FIXED_BY {
            if !release.is(*fix) {
                release.quirks.insert(*quirk);
            }
        }
        Ok(release)
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.version)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row_of(text: &str) -> &'static str {
        text.parse::<Release>().unwrap().row
    }

    #[test]
    fn a_minor_takes_its_newest_row_and_a_z_stream_the_nearest_earlier_one() {
        assert_eq!(row_of("4.9"), "4.9.19");
        assert_eq!(row_of("4.9.18"), "4.9.0");
        assert_eq!(row_of("4.9.40"), "4.9.19");
        assert_eq!(row_of("4.10"), "4.10.0");
        assert_eq!(row_of("4.15.0-rc.0"), "4.15.0-rc.0");
        assert_eq!("4.9.40".parse::<Release>().unwrap().version(), "4.9.40");
    }

    #[test]
    fn every_minor_has_a_base_row_and_the_default_has_the_api_servers_kubernetes() {
        for minor in 4..=22 {
            assert_eq!(row_of(&format!("4.{minor}.0")), format!("4.{minor}.0"));
        }
        assert_eq!(Release::default().kubernetes_version(), "v1.34.3");
        assert_eq!(Release::all().count(), ROWS.len());
    }

    #[test]
    fn unknown_releases_are_refused() {
        for text in [
            "4.1",
            "4.23",
            "3.11",
            "4",
            "latest",
            "4.15.0-rc.9",
            "4.15-rc.0",
            "",
        ] {
            assert!(text.parse::<Release>().is_err(), "{text}");
        }
    }
}
