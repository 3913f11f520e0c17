//! Expands `${variable}` and `${f:function:argument}`, innermost first.

use std::collections::BTreeMap;

use super::ini::{self, Options};
use super::{Error, functions};
use crate::Host;

/// Variables that double each other would otherwise fill the memory.
const MAX_LENGTH: usize = 1 << 20;

pub(super) struct Variables<'a> {
    host: &'a dyn Host,
    values: BTreeMap<String, String>,
}

impl<'a> Variables<'a> {
    pub fn new(host: &'a dyn Host) -> Self {
        Self { host, values: BTreeMap::new() }
    }

    /// Evaluates a `[variables]` section in order. Its `include` names a file of further variables.
    pub fn define(&mut self, options: &Options) -> Result<(), Error> {
        for (name, value) in options {
            if name != "include" {
                self.values.insert(name.clone(), self.expand("variables", name, value)?);
                continue;
            }
            let error = |cause| Error::Value { section: "variables".into(), key: name.clone(), cause };
            let text = self.host.read_file(value).map_err(|cause| error(format!("{value}: {cause}")))?;
            let sections = ini::parse(&format!("[variables]\n{text}"))
                .map_err(|(line, cause)| error(format!("{value}, line {}: {cause}", line - 1)))?;
            for (name, value) in sections.values().flatten() {
                self.values.insert(name.clone(), self.expand("variables", name, value)?);
            }
        }
        Ok(())
    }

    /// Expands a value. An unknown variable stays as written, which profiles use to see whether it is set.
    pub fn expand(&self, section: &str, key: &str, text: &str) -> Result<String, Error> {
        self.substitute(text).map_err(|cause| Error::Value { section: section.into(), key: key.into(), cause })
    }

    /// Expands a value that is bound for the kernel, which must not get a leftover `${name}`.
    pub fn resolve(&self, section: &str, key: &str, text: &str) -> Result<String, Error> {
        let value = self.expand(section, key, text)?;
        match value.split_once("${") {
            Some((_, rest)) if !text.contains("\\${") => {
                let cause = format!("${{{}}} is not defined", rest.split('}').next().unwrap_or(rest));
                Err(Error::Value { section: section.into(), key: key.into(), cause })
            }
            _ => Ok(value),
        }
    }

    fn substitute(&self, text: &str) -> Result<String, String> {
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
                return Err("the value expands to more than 1 MiB".into());
            }
            rest = &rest[taken..];
        }
        Ok(output)
    }

    fn value_of(&self, reference: &str) -> Result<String, String> {
        let Some(call) = reference.strip_prefix("f:") else {
            return Ok(self.values.get(reference).cloned().unwrap_or_else(|| format!("${{{reference}}}")));
        };
        // `\:` is a colon inside an argument.
        let parts: Vec<_> = call.replace("\\:", "\0").split(':').map(|part| part.replace('\0', ":")).collect();
        let args: Vec<_> = parts[1..].iter().map(String::as_str).collect();
        functions::call(&parts[0], &args, self.host).map_err(|cause| format!("{}: {cause}", parts[0]))
    }
}
