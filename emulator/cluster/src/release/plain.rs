//! The versions of plain Kubernetes: every minor that the fake kubelet and scheduler model.
//!
//! Any patch of those minors is accepted. Such a release has only the quirks that are flaws of
//! Kubernetes itself.

use kubestage_kubernetes::distribution::Flaw;
use kubestage_kubernetes::plain::Plain;

use super::{Quirk, Release, ReleaseError};

/// Oldest first, each with the patch that its bare minor stands for.
const VERSIONS: [&str; 18] = [
    "1.17.17", "1.18.20", "1.19.16", "1.20.15", "1.21.14", "1.22.17", "1.23.17", "1.24.17",
    "1.25.16", "1.26.15", "1.27.16", "1.28.15", "1.29.15", "1.30.14", "1.31.14", "1.32.11",
    "1.33.7", "1.34.3",
];

/// The minor and the patch of `[v]1.MINOR[.PATCH]`.
fn numbers(text: &str) -> Option<(u32, Option<u32>)> {
    let after_major = text.strip_prefix('v').unwrap_or(text).strip_prefix("1.")?;
    match after_major.split_once('.') {
        Some((minor, patch)) => Some((minor.parse().ok()?, Some(patch.parse().ok()?))),
        None => Some((after_major.parse().ok()?, None)),
    }
}

impl Release {
    /// Plain Kubernetes, with nothing of OpenShift, in a version such as `1.34` or `1.21.8`.
    pub fn plain(version: &str) -> Result<Self, ReleaseError> {
        let unknown = || ReleaseError::UnknownKubernetes(version.to_owned());
        let (minor, patch) = numbers(version).ok_or_else(unknown)?;
        let row = VERSIONS
            .into_iter()
            .find(|row| numbers(row).is_some_and(|(its, _)| its == minor));
        let row = row.ok_or_else(unknown)?;
        let patch = patch.or_else(|| numbers(row)?.1).ok_or_else(unknown)?;
        let version = format!("1.{minor}.{patch}");
        let mut release = Self {
            is_openshift: false,
            version,
            minor,
            patch,
            row,
            kubernetes: (minor, patch),
            quirks: Default::default(),
        };
        release.quirks.extend(
            Plain::flaws_of(release.upstream())
                .into_iter()
                .map(Quirk::of),
        );
        Ok(release)
    }

    /// Every minor of plain Kubernetes, oldest first.
    pub fn all_plain() -> impl Iterator<Item = Self> {
        VERSIONS
            .into_iter()
            .filter_map(|version| Self::plain(version).ok())
    }

    /// What the fakes of Kubernetes need to know of this plain release.
    pub(crate) fn plain_build(&self) -> Plain {
        let flaws = Flaw::ALL
            .into_iter()
            .filter(|flaw| self.has(Quirk::of(*flaw)));
        Plain::new(self.upstream(), flaws.collect())
    }
}

impl Quirk {
    /// The quirk that switches a flaw of Kubernetes' own fakes.
    pub(crate) const fn of(flaw: Flaw) -> Self {
        match flaw {
            Flaw::LateCpuAllocation => Self::LateCpuAllocation,
            Flaw::RuntimeNestsCgroups => Self::RuntimeNestsCgroups,
            Flaw::LegacyEventRecorder => Self::LegacyEventRecorder,
        }
    }

    /// Whether it is in a part that plain Kubernetes does not have.
    pub fn needs_openshift(self) -> bool {
        Flaw::ALL.into_iter().all(|flaw| Self::of(flaw) != self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_minor_takes_the_patch_of_its_row() {
        let version = |text| Release::plain(text).unwrap().kubernetes_version();
        assert_eq!(
            ["1.34", "v1.21.8", "1.30"].map(version),
            ["v1.34.3", "v1.21.8", "v1.30.14"]
        );
        for text in ["1.16", "1.35", "4.15", "1", "1.34.x", "1.34.3.1", ""] {
            assert!(Release::plain(text).is_err(), "{text}");
        }
    }

    #[test]
    fn there_is_a_minor_for_that_of_every_openshift_release_up_to_the_default() {
        let plain: Vec<u32> = Release::all_plain()
            .map(|release| release.minor())
            .collect();
        let mut releases =
            Release::all().filter(|release| release.minor() <= Release::default().minor());
        assert!(releases.all(|release| plain.contains(&release.kubernetes().0)));
    }

    #[test]
    fn only_the_oldest_minor_has_a_quirk() {
        let quirky: Vec<Release> = Release::all_plain()
            .filter(|release| release.quirks().next().is_some())
            .collect();
        assert_eq!(quirky, [Release::plain("1.17").unwrap()]);
        assert!(quirky[0].has(Quirk::LateCpuAllocation));
    }
}
