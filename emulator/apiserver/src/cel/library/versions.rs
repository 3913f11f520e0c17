//! The functions of semantic versions, such as `semver('1.2.3').major()`.
//!
//! The parser is written out here, because its errors must have the wording of the `blang/semver`
//! package that Kubernetes uses.
//!
//! Upstream: `k8s.io/apiserver/pkg/cel/library/semverlib.go`.

use std::cmp::Ordering;
use std::rc::Rc;

use super::comparison;
use crate::cel::eval::Outcome;
use crate::cel::{Error, Val};

pub(in crate::cel) const SEMVER: &str = "kubernetes.Semver";

pub(crate) struct Version {
    pub(in crate::cel) text: String,
    /// Major, minor and patch.
    numbers: [u64; 3],
    pre_release: Vec<Identifier>,
}

/// One dotted part of a pre-release. A number sorts before any word.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Identifier {
    Number(u64),
    Word(String),
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_word(text: &str) -> bool {
    text.bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

fn number(digits: &str, what: &str) -> Result<u64, Error> {
    if !is_digits(digits) {
        return Err(Error::new(format_args!(
            "Invalid character(s) found in {} {digits:?}",
            what.to_lowercase()
        )));
    } else if digits.len() > 1 && digits.starts_with('0') {
        return Err(Error::new(format_args!(
            "{what} must not contain leading zeroes {digits:?}"
        )));
    }
    let problem = if digits.is_empty() {
        "invalid syntax"
    } else {
        "value out of range"
    };
    digits.parse().map_err(|_| {
        Error::new(format_args!(
            "strconv.ParseUint: parsing {digits:?}: {problem}"
        ))
    })
}

fn identifier(text: &str) -> Result<Identifier, Error> {
    match text {
        "" => Err(Error::new("Prerelease is empty")),
        _ if is_digits(text) => number(text, "Numeric PreRelease version").map(Identifier::Number),
        _ if is_word(text) => Ok(Identifier::Word(text.to_owned())),
        _ => Err(Error::new(format_args!(
            "Invalid character(s) found in prerelease {text:?}"
        ))),
    }
}

/// The text before `mark`, and the dotted parts after it.
fn split_suffix(text: &str, mark: char) -> (&str, Vec<&str>) {
    text.split_once(mark)
        .map_or((text, Vec::new()), |(before, after)| {
            (before, after.split('.').collect())
        })
}

impl Version {
    fn parse(text: &str) -> Result<Self, Error> {
        let [major, minor, rest] = text.splitn(3, '.').collect::<Vec<_>>()[..] else {
            return Err(Error::new(if text.is_empty() {
                "Version string empty"
            } else {
                "No Major.Minor.Patch elements found"
            }));
        };
        let (rest, build) = split_suffix(rest, '+');
        let (patch, pre_release) = split_suffix(rest, '-');
        let numbers = [
            number(major, "Major number")?,
            number(minor, "Minor number")?,
            number(patch, "Patch number")?,
        ];
        let pre_release = pre_release
            .into_iter()
            .map(identifier)
            .collect::<Result<_, _>>()?;
        match build
            .into_iter()
            .find(|part| part.is_empty() || !is_word(part))
        {
            None => Ok(Self {
                text: text.to_owned(),
                numbers,
                pre_release,
            }),
            Some("") => Err(Error::new("Build meta data is empty")),
            Some(part) => Err(Error::new(format_args!(
                "Invalid character(s) found in build meta data {part:?}"
            ))),
        }
    }

    /// Allows a `v`, leading zeros, and a missing minor or patch.
    fn parse_loosely(text: &str) -> Result<Self, Error> {
        let mut parts: Vec<_> = text
            .strip_prefix('v')
            .unwrap_or(text)
            .splitn(3, '.')
            .collect();
        if parts.len() < 3 && parts.last().is_some_and(|last| last.contains(['+', '-'])) {
            return Err(Error::new(
                "short version cannot contain PreRelease/Build meta data",
            ));
        }
        parts.resize(3, "0");
        let parts = parts.into_iter().map(|part| {
            let bare = if part.len() > 1 {
                part.trim_start_matches('0')
            } else {
                part
            };
            let needs_zero =
                part.len() > 1 && !bare.starts_with(|first: char| first.is_ascii_digit());
            if needs_zero {
                format!("0{bare}")
            } else {
                bare.to_owned()
            }
        });
        Self::parse(&parts.collect::<Vec<_>>().join("."))
    }

    /// A release comes after its pre-releases.
    pub(in crate::cel) fn compare(&self, other: &Self) -> Ordering {
        let rank = |version: &Self| (version.numbers, version.pre_release.is_empty());
        rank(self)
            .cmp(&rank(other))
            .then_with(|| self.pre_release.cmp(&other.pre_release))
    }
}

pub(super) fn call<'a>(name: &str, arguments: &[Val<'a>]) -> Option<Outcome<'a>> {
    Some(Ok(match (name, arguments) {
        ("semver" | "isSemver", [Val::String(text), rest @ ..]) => {
            let version = if let [Val::Bool(true)] = rest {
                Version::parse_loosely(text)
            } else {
                Version::parse(text)
            };
            if name == "semver" {
                return Some(version.map(|version| Val::Version(Rc::new(version))));
            }
            Val::Bool(version.is_ok())
        }
        (_, [Val::Version(version)]) => {
            let position = ["major", "minor", "patch"]
                .iter()
                .position(|part| *part == name)?;
            Val::Int(version.numbers[position].cast_signed())
        }
        (_, [Val::Version(a), Val::Version(b)]) => comparison(name, a.compare(b))?,
        _ => return None,
    }))
}
