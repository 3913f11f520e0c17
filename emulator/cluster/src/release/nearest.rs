//! Finds the release that stands for the version of a real cluster.
//!
//! A scenario must name a known release, because a typo there would test the wrong thing. A dump's
//! version is a given, so it takes the nearest row of the release table, even if it is a nightly or
//! newer than the table.

use super::{Release, ReleaseError};

/// The numbers at the start of a version such as `4.9.0-0.nightly-2021` or `v1.29.3+k3s1`.
fn numbers(version: &str) -> Option<(u32, u32, u32)> {
    let mut parts = version
        .trim_start_matches('v')
        .split(['.', '-', '+'])
        .map(str::parse);
    Some((
        parts.next()?.ok()?,
        parts.next()?.ok()?,
        parts.next().and_then(Result::ok).unwrap_or_default(),
    ))
}

impl Release {
    /// A release of OpenShift that reports exactly this version. A nightly behaves as the release
    /// that it leads to, and a version that is newer than the table as its last row.
    pub(crate) fn nearest(version: &str) -> Result<Self, ReleaseError> {
        if let Ok(known) = version.parse() {
            return Ok(known);
        }
        let (major, minor, patch) =
            numbers(version).ok_or_else(|| ReleaseError::Malformed(version.to_owned()))?;
        let newest = Self::all().last().unwrap_or_default();
        let like = if (major, minor) > (4, newest.minor) {
            newest
        } else {
            format!("{major}.{minor}.{patch}").parse()?
        };
        Ok(Self {
            version: version.to_owned(),
            ..like
        })
    }

    /// The newest release of OpenShift whose kubelet is of the same minor.
    pub(crate) fn with_kubelet(version: &str) -> Result<Self, ReleaseError> {
        let unknown = || ReleaseError::UnknownKubernetes(version.to_owned());
        let (_, minor, _) = numbers(version).ok_or_else(unknown)?;
        let row = Self::all()
            .filter(|release| release.kubernetes.0 <= minor)
            .last()
            .ok_or_else(unknown)?;
        format!("4.{}", row.minor).parse()
    }

    /// Plain Kubernetes of a kubelet's version, without what its vendor has added to that.
    pub(crate) fn nearest_plain(version: &str) -> Result<Self, ReleaseError> {
        let (_, minor, patch) =
            numbers(version).ok_or_else(|| ReleaseError::UnknownKubernetes(version.to_owned()))?;
        match Self::all_plain().last() {
            Some(newest) if minor > newest.minor => Ok(newest),
            _ => Self::plain(&format!("1.{minor}.{patch}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_real_version_keeps_its_name_and_takes_the_nearest_row() {
        for (version, row) in [
            ("4.9.0-0.nightly-2021-09-10-170926", "4.9.0"),
            ("4.15.0-0.okd-2024-03-10-010116", "4.15.0"),
            ("4.15.0-rc.0", "4.15.0-rc.0"),
            ("4.15.31", "4.15.2"),
            ("4.30.1", "4.22.0"),
        ] {
            let release = Release::nearest(version).unwrap();
            assert_eq!((release.version(), release.row()), (version, row));
        }
        assert!(Release::nearest("4.1.0").is_err() && Release::nearest("latest").is_err());
    }

    #[test]
    fn a_kubelets_version_names_a_release_of_either_platform() {
        assert_eq!(
            Release::with_kubelet("v1.31.6").unwrap().version(),
            "4.18.0"
        );
        assert_eq!(
            Release::with_kubelet("v1.22.0-rc.0+75ee307")
                .unwrap()
                .version(),
            "4.9.19"
        );
        for (kubelet, version) in [
            ("v1.29.3-eks-ae9a62a", "1.29.3"),
            ("v1.30.2+k3s1", "1.30.2"),
            ("v1.40.0", "1.34.3"),
        ] {
            assert_eq!(Release::nearest_plain(kubelet).unwrap().version(), version);
        }
    }
}
