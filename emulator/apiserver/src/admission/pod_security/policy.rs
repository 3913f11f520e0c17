//! The `pod-security.kubernetes.io` labels of a namespace: for each mode, a level and the version
//! of its checks.
//!
//! A missing label means `privileged` or `latest`.
//!
//! Upstream: `k8s.io/pod-security-admission/api/helpers.go`.

use std::fmt;

use crate::field::FieldError;

#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub(super) enum Level {
    #[default]
    Privileged,
    Baseline,
    Restricted,
}

/// Which release's checks apply. A namespace is pinned so that an upgrade does not start to refuse
/// its pods.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub(super) enum Version {
    /// The minor number of a release, which may lie in the future.
    Pinned(i64),
    #[default]
    Latest,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Standard {
    pub(super) level: Level,
    pub(super) version: Version,
}

pub(super) struct Policy {
    pub(super) enforce: Standard,
    pub(super) warn: Standard,
}

impl Level {
    const ALL: [Self; 3] = [Self::Privileged, Self::Baseline, Self::Restricted];

    fn name(self) -> &'static str {
        match self {
            Self::Privileged => "privileged",
            Self::Baseline => "baseline",
            Self::Restricted => "restricted",
        }
    }
}

impl Version {
    fn parse(text: &str) -> Option<Self> {
        if text == "latest" {
            return Some(Self::Latest);
        }
        let digits = text.strip_prefix("v1.")?;
        let minor: i64 = digits.parse().ok()?;
        // Printing the number again and comparing refuses signs and leading zeros.
        (minor >= 0 && minor.to_string() == digits).then_some(Self::Pinned(minor))
    }

    /// Whether what came with Kubernetes 1.`minor` applies.
    pub(super) fn has(self, minor: i64) -> bool {
        self >= Self::Pinned(minor)
    }
}

impl fmt::Display for Standard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.version {
            Version::Pinned(minor) => write!(f, "{}:v1.{minor}", self.level.name()),
            Version::Latest => write!(f, "{}:latest", self.level.name()),
        }
    }
}

/// The two labels of one mode.
struct Mode {
    level: &'static str,
    version: &'static str,
}

const ENFORCE: Mode = Mode {
    level: "pod-security.kubernetes.io/enforce",
    version: "pod-security.kubernetes.io/enforce-version",
};
const AUDIT: Mode = Mode {
    level: "pod-security.kubernetes.io/audit",
    version: "pod-security.kubernetes.io/audit-version",
};
const WARN: Mode = Mode {
    level: "pod-security.kubernetes.io/warn",
    version: "pod-security.kubernetes.io/warn-version",
};

impl Mode {
    fn read<'a>(
        &self,
        label: &impl Fn(&str) -> Option<&'a str>,
        errors: &mut Vec<FieldError>,
    ) -> Standard {
        let mut standard = Standard::default();
        let mut refuse = |key, text, detail| {
            errors.push(FieldError::invalid(
                format_args!("metadata.labels[{key}]"),
                text,
                detail,
            ))
        };
        if let Some(text) = label(self.level) {
            match Level::ALL.into_iter().find(|level| level.name() == text) {
                Some(level) => standard.level = level,
                None => refuse(
                    self.level,
                    text,
                    "must be one of privileged, baseline, restricted",
                ),
            }
        }
        if let Some(text) = label(self.version) {
            match Version::parse(text) {
                Some(version) => standard.version = version,
                None => refuse(self.version, text, r#"must be "latest" or "v1.x""#),
            }
        }
        standard
    }
}

impl Policy {
    /// What the labels ask for, and what is wrong with them.
    pub(super) fn read<'a>(label: impl Fn(&str) -> Option<&'a str>) -> (Self, Vec<FieldError>) {
        let mut errors = Vec::new();
        let enforce = ENFORCE.read(&label, &mut errors);
        AUDIT.read(&label, &mut errors);
        let mut warn = WARN.read(&label, &mut errors);
        // Without this, the author of a Deployment would not learn that its pods will be refused.
        if label(WARN.level).is_none() {
            warn.level = enforce.level;
            if label(WARN.version).is_none() {
                warn.version = enforce.version;
            }
        }
        (Self { enforce, warn }, errors)
    }
}
