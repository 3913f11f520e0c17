//! Parses the INI dialect of `tuned.conf`.
//!
//! A file is `[section]` headers and `key=value` lines. A line that is indented further than its
//! key continues the value. Order is kept, because it decides the order of the kernel arguments.
//!
//! Upstream: `redhat-performance/tuned/tuned/profiles/loader.py`, which sets the options of
//! Python's `configparser`.

use indexmap::IndexMap;

pub(super) type Options = IndexMap<String, String>;

/// A line that cannot be parsed.
#[derive(Debug)]
pub(super) struct SyntaxError {
    pub line: usize,
    pub cause: Problem,
}

/// What is wrong with a line.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Problem {
    #[error("the section's name has no closing ]")]
    UnclosedSection,
    #[error("a key comes before the first [section]")]
    NoSection,
    #[error("expected key=value")]
    NoValue,
}

/// Reads sections in order. A section or key that is repeated keeps its first position and its last
/// value.
pub(super) fn parse(text: &str) -> Result<IndexMap<String, Options>, SyntaxError> {
    let mut sections: IndexMap<String, Options> = IndexMap::new();
    let mut section: Option<usize> = None;
    // The position and indentation of the last key, which a line indented further continues.
    let mut open: Option<(usize, usize)> = None;

    for (number, raw) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
        let line = without_comment(raw).trim();
        if line.is_empty() || line.starts_with(';') {
            continue;
        }
        let error = |cause| SyntaxError {
            line: number,
            cause,
        };
        let indent = raw.len() - raw.trim_start().len();
        if let Some(section) = section
            && let Some((key, key_indent)) = open
            && indent > key_indent
        {
            let value: &mut String = &mut sections[section][key];
            value.push('\n');
            value.push_str(line);
        } else if let Some(header) = line.strip_prefix('[') {
            let (name, _) = header
                .rsplit_once(']')
                .ok_or(error(Problem::UnclosedSection))?;
            let entry = sections.entry(name.to_owned());
            section = Some(entry.index());
            entry.or_default();
            open = None;
        } else {
            let options: &mut Options = &mut sections[section.ok_or(error(Problem::NoSection))?];
            let (key, value) = line.split_once('=').ok_or(error(Problem::NoValue))?;
            let (position, _) = options.insert_full(key.trim().to_owned(), value.trim().to_owned());
            open = Some((position, indent));
        }
    }
    Ok(sections)
}

/// A `#` starts a comment at the beginning of a line or after a space.
fn without_comment(line: &str) -> &str {
    let mut starts = line.match_indices('#').map(|(at, _)| at);
    starts
        .find(|at| {
            line[..*at]
                .chars()
                .next_back()
                .is_none_or(char::is_whitespace)
        })
        .map_or(line, |at| &line[..at])
}
