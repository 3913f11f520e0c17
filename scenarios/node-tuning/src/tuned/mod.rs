//! Evaluates TuneD profiles, from their text to kernel arguments, sysctls and sysfs values.
//!
//! [`load`] merges a profile with its parents, which [`ini`] parses. [`expand`] then replaces the
//! variables in each value, and calls the [`functions`]. Evaluation only reads the machine, so the
//! agent and the offline render both use it.
//!
//! Upstream: `redhat-performance/tuned/tuned/plugins/plugin_bootloader.py`, `plugin_sysctl.py`,
//! `plugin_sysfs.py`.
//!
//! Differences: the sections of all other plugins are only listed as unsupported.

mod expand;
mod functions;
mod ini;
mod load;
mod processor;

use indexmap::IndexMap;
use kubestage_openshift::tuned::TunedProfile;

use crate::Host;
use crate::release::{Fact, Release};
use expand::{ValueError, Variables};
use load::Unit;
pub(crate) use load::texts_in_use;

/// Why a profile cannot be evaluated.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("there is no profile named {0:?}")]
    NotFound(String),
    #[error("profile {profile:?}, line {line}: {cause}")]
    Syntax {
        profile: String,
        line: usize,
        cause: ini::Problem,
    },
    #[error("profile {0:?} is nested too deeply in includes")]
    TooDeep(String),
    #[error("[{section}] {key}: {cause}")]
    Value {
        section: String,
        key: String,
        cause: Box<ValueError>,
    },
}

impl Error {
    fn value(section: &str, key: &str, cause: ValueError) -> Self {
        Self::Value {
            section: section.into(),
            key: key.into(),
            cause: Box::new(cause),
        }
    }
}

/// What a profile asks of a machine.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Evaluation {
    /// Kernel arguments, in order and with repeats.
    pub kernel_args: Vec<String>,
    /// A value may start with `>` or `<`, to only raise or only lower the parameter.
    pub sysctls: IndexMap<String, String>,
    /// Values by the path of their file.
    pub sysfs: IndexMap<String, String>,
    /// Sections that ask for something of a plugin that is not implemented.
    pub unsupported: Vec<String>,
}

/// Evaluates the profiles in `names`, which spaces separate. `custom` profiles shadow the built-in
/// ones.
pub(crate) fn evaluate(
    names: &str,
    custom: &[TunedProfile],
    host: &dyn Host,
    release: Release,
) -> Result<Evaluation, Error> {
    let mut units = load::merged(names, custom, host, release)?;
    let mut variables = Variables::new(host);
    if let Some(unit) = units.shift_remove("variables") {
        variables.define(&unit.options)?;
    }

    let mut evaluation = Evaluation::default();
    for (name, unit) in &units {
        if !is_active(name, unit, &variables, host)? {
            continue;
        }
        match unit.plugin.as_str() {
            "bootloader" => evaluation
                .kernel_args
                .extend(kernel_args(name, unit, &variables)?),
            "sysctl" => {
                for (key, value) in &unit.options {
                    evaluation
                        .sysctls
                        .insert(key.clone(), variables.resolve(name, key, unquote(value))?);
                }
            }
            "sysfs" if release.is(Fact::HAS_HARDWARE_TUNING) => {
                for (path, value) in &unit.options {
                    evaluation
                        .sysfs
                        .insert(path.clone(), variables.resolve(name, path, value)?);
                }
            }
            _ => evaluation.unsupported.push(name.clone()),
        }
    }
    Ok(evaluation)
}

/// Splits a command line into arguments. Double quotes keep spaces together, as they do for the
/// kernel.
pub(crate) fn split_kernel_args(line: &str) -> Vec<String> {
    let mut quoted = false;
    let words = line.split(|c: char| {
        quoted ^= c == '"';
        c.is_whitespace() && !quoted
    });
    words
        .filter(|word| !word.is_empty())
        .map(str::to_owned)
        .collect()
}

/// Whether a section is enabled, and its `uname_regex` and `cpuinfo_regex` match the machine.
fn is_active(
    name: &str,
    unit: &Unit,
    variables: &Variables,
    host: &dyn Host,
) -> Result<bool, Error> {
    let matches = |key: &str, pattern: &Option<String>, subject: &dyn Fn() -> String| match pattern
    {
        Some(pattern) => functions::search(&variables.expand(name, key, pattern)?, &subject())
            .map_err(|cause| Error::value(name, key, ValueError::Pattern(cause))),
        None => Ok(true),
    };
    let uname = || {
        format!(
            "Linux {} {}",
            host.kernel_release().unwrap_or_default(),
            processor::architecture(host)
        )
    };
    Ok(unit.enabled
        && matches("uname_regex", &unit.uname_regex, &uname)?
        && matches("cpuinfo_regex", &unit.cpuinfo_regex, &|| {
            processor::cpuinfo(host)
        })?)
}

/// Joins the `cmdline*` keys. As in TuneD, `-` removes words as they were written, before variables
/// are expanded.
fn kernel_args(name: &str, unit: &Unit, variables: &Variables) -> Result<Vec<String>, Error> {
    let mut words: Vec<&str> = Vec::new();
    for value in unit
        .options
        .iter()
        .filter(|(key, _)| key.starts_with("cmdline"))
        .map(|(_, value)| unquote(value))
    {
        match value.as_bytes() {
            [b'-', ..] => words.retain(|word| {
                !value[1..]
                    .split_whitespace()
                    .any(|removed| removed == *word)
            }),
            // A backslash lets a value start with `+`, `-` or another backslash.
            [b'+', ..] | [b'\\', b'\\' | b'+' | b'-', ..] => {
                words.extend(value[1..].split_whitespace())
            }
            _ => words.extend(value.split_whitespace()),
        }
    }
    Ok(split_kernel_args(&variables.resolve(
        name,
        "cmdline",
        &words.join(" "),
    )?))
}

fn unquote(value: &str) -> &str {
    value
        .strip_prefix('"')
        .and_then(|rest| rest.strip_suffix('"'))
        .unwrap_or(value)
}

#[cfg(test)]
mod tests;
