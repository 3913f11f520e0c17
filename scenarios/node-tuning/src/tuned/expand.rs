//! Expands `${variable}` and `${f:function:argument}` in a profile's values.
//!
//! References nest, and the innermost is expanded first. An unknown variable stays as it is
//! written, and `\${` is a literal `${`.
//!
//! Upstream: `redhat-performance/tuned/tuned/profiles/variables.py`,
//! `redhat-performance/tuned/tuned/profiles/functions/parser.py`.
//!
//! Differences: an undefined variable in a kernel argument or a sysctl is an error.

use std::collections::BTreeMap;

use super::ini::{self, Options};
use super::{Error, functions};
use crate::Host;

/// The longest expansion. Without a limit, variables that double each other would fill the memory.
const MAX_LENGTH: usize = 1 << 20;

/// Why one value of a profile cannot be evaluated.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ValueError {
    #[error("{path}: {cause}")]
    Include { path: String, cause: std::io::Error },
    #[error("{path}, line {line}: {cause}")]
    IncludeSyntax {
        path: String,
        line: usize,
        cause: ini::Problem,
    },
    #[error("${{{0}}} is not defined")]
    Undefined(String),
    #[error("the value expands to more than 1 MiB")]
    TooLong,
    #[error("{name}: {cause}")]
    Function {
        name: String,
        cause: functions::Error,
    },
    #[error(transparent)]
    Pattern(functions::Error),
}
pub(super) struct Variables<'a> {
    host: &'a dyn Host,
    values: BTreeMap<String, String>,
}

impl<'a> Variables<'a> {
    pub fn new(host: &'a dyn Host) -> Self {
        Self {
            host,
            values: BTreeMap::new(),
        }
    }

    /// Evaluates a `[variables]` section in order. Its `include` names a file of further variables.
    pub fn define(&mut self, options: &Options) -> Result<(), Error> {
        for (name, value) in options {
            if name != "include" {
                self.values
                    .insert(name.clone(), self.expand("variables", name, value)?);
                continue;
            }
            let error = |cause| Error::value("variables", name, cause);
            let text = self.host.read_file(value).map_err(|cause| {
                error(ValueError::Include {
                    path: value.clone(),
                    cause,
                })
            })?;
            // The file has no section header. The one that is added here shifts its line numbers by
            // one.
            let sections = ini::parse(&format!("[variables]\n{text}")).map_err(
                |ini::SyntaxError { line, cause }| {
                    error(ValueError::IncludeSyntax {
                        path: value.clone(),
                        line: line - 1,
                        cause,
                    })
                },
            )?;
            for (name, value) in sections.values().flatten() {
                self.values
                    .insert(name.clone(), self.expand("variables", name, value)?);
            }
        }
        Ok(())
    }

    /// Expands a value. An unknown variable stays as written, which profiles use to see whether it
    /// is set.
    pub fn expand(&self, section: &str, key: &str, text: &str) -> Result<String, Error> {
        self.substitute(text)
            .map_err(|cause| Error::value(section, key, cause))
    }

    /// Expands a value that is bound for the kernel, which must not get a leftover `${name}`.
    pub fn resolve(&self, section: &str, key: &str, text: &str) -> Result<String, Error> {
        let value = self.expand(section, key, text)?;
        match value.split_once("${") {
            Some((_, rest)) if !text.contains("\\${") => {
                let cause =
                    ValueError::Undefined(rest.split('}').next().unwrap_or(rest).to_owned());
                Err(Error::value(section, key, cause))
            }
            _ => Ok(value),
        }
    }

    fn substitute(&self, text: &str) -> Result<String, ValueError> {
        let mut output = String::new();
        // Where in the output each unclosed `${` is, or `None` for an escaped one.
        let mut open: Vec<Option<usize>> = Vec::new();
        let mut rest = text;
        while let Some(next) = rest.chars().next() {
            let mut taken = next.len_utf8();
            if rest.starts_with("\\${") {
                open.push(None);
                output.push_str("${");
                taken = 3;
            } else if next == '}'
                && let Some(Some(start)) = open.pop()
            {
                let reference = output.split_off(start);
                output.push_str(&self.value_of(&reference[2..])?);
            } else {
                if rest.starts_with("${") {
                    open.push(Some(output.len()));
                }
                output.push(next);
            }
            if output.len() > MAX_LENGTH {
                return Err(ValueError::TooLong);
            }
            rest = &rest[taken..];
        }
        Ok(output)
    }

    fn value_of(&self, reference: &str) -> Result<String, ValueError> {
        let Some(call) = reference.strip_prefix("f:") else {
            return Ok(self
                .values
                .get(reference)
                .cloned()
                .unwrap_or_else(|| format!("${{{reference}}}")));
        };
        // `\:` is a colon inside an argument.
        let parts: Vec<_> = call
            .replace("\\:", "\0")
            .split(':')
            .map(|part| part.replace('\0', ":"))
            .collect();
        let args: Vec<_> = parts[1..].iter().map(String::as_str).collect();
        functions::call(&parts[0], &args, self.host).map_err(|cause| ValueError::Function {
            name: parts[0].clone(),
            cause,
        })
    }
}
