//! The INI dialect of `tuned.conf`.

use indexmap::IndexMap;

pub(super) type Options = IndexMap<String, String>;

/// Reads sections in order. A section or key that is repeated keeps its first position and its last value.
///
/// An error is a line number and a cause.
pub(super) fn parse(text: &str) -> Result<IndexMap<String, Options>, (usize, &'static str)> {
    let mut sections: IndexMap<String, Options> = IndexMap::new();
    let mut section: Option<usize> = None;
    // The position and indentation of the last key, which a line indented further continues.
    let mut open: Option<(usize, usize)> = None;

    for (number, raw) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
        let line = without_comment(raw).trim();
        if line.is_empty() || line.starts_with(';') {
            continue;
        }
        let indent = raw.len() - raw.trim_start().len();
        if let (Some(section), Some((key, key_indent))) = (section, open)
            && indent > key_indent
        {
            let value: &mut String = &mut sections[section][key];
            value.push('\n');
            value.push_str(line);
        } else if let Some(header) = line.strip_prefix('[') {
            let (name, _) = header.rsplit_once(']').ok_or((number, "the section's name has no closing ]"))?;
            let entry = sections.entry(name.to_owned());
            section = Some(entry.index());
            entry.or_default();
            open = None;
        } else {
            let options: &mut Options =
                &mut sections[section.ok_or((number, "a key comes before the first [section]"))?];
            let (key, value) = line.split_once('=').ok_or((number, "expected key=value"))?;
            open = Some((options.insert_full(key.trim().to_owned(), value.trim().to_owned()).0, indent));
        }
    }
    Ok(sections)
}

/// A `#` starts a comment at the beginning of a line or after a space.
fn without_comment(line: &str) -> &str {
    let mut starts = line.match_indices('#').map(|(at, _)| at);
    starts.find(|at| line[..*at].chars().next_back().is_none_or(char::is_whitespace)).map_or(line, |at| &line[..at])
}
