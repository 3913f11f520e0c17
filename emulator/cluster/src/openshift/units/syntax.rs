//! Parses the text of a systemd unit as Ignition does when it validates a config.
//!
//! Ignition's parser is looser than systemd's: it skips whatever comes before the first section,
//! and knows no section or key by name. The errors have its wording.
//!
//! Upstream: `coreos/go-systemd/v22/unit/deserialize.go`.

/// The longest line that systemd reads.
const LINE_MAX: usize = 2048;

/// Why a text is no unit. Ignition puts `invalid unit content: ` before it.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum SyntaxError {
    #[error("unable to find end of section")]
    UnclosedSection,
    #[error("found garbage after section name {section}: {garbage:?}")]
    GarbageAfterSection { section: String, garbage: String },
    #[error("unexpected newline encountered while parsing option name")]
    NoValue,
    #[error("EOF")]
    NoValueAtEnd,
    #[error("line too long (max {LINE_MAX} bytes)")]
    LineTooLong,
}

/// One `Key=value`, with continued lines joined by a space.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Setting {
    pub section: String,
    pub key: String,
    pub value: String,
}

/// The settings of a unit or a drop-in, in order.
pub(crate) fn parse(text: &str) -> Result<Vec<Setting>, SyntaxError> {
    let mut settings = Vec::new();
    let mut section: Option<&str> = None;
    let mut rest = text;
    while let Some(next) = rest.chars().next() {
        if rest
            .bytes()
            .take_while(|byte| !b"\r\n".contains(byte))
            .nth(LINE_MAX - 1)
            .is_some()
        {
            return Err(SyntaxError::LineTooLong);
        }
        match (next, section) {
            ('#' | ';', _) => {
                // Skip the comment.
                take_continued(&mut rest);
            }
            ('[', _) => section = Some(take_section(&mut rest)?),
            (_, Some(section)) if !next.is_whitespace() => {
                let key = take_key(&mut rest)?.to_owned();
                let value = take_continued(&mut rest);
                settings.push(Setting {
                    section: section.to_owned(),
                    key,
                    value,
                });
            }
            _ => rest = &rest[next.len_utf8()..],
        }
    }
    Ok(settings)
}

fn take_line<'a>(rest: &mut &'a str) -> &'a str {
    let (line, after) = rest.split_once('\n').unwrap_or((rest, ""));
    *rest = after;
    line.trim_end_matches('\r')
}

/// A line, and those that a backslash joins to it.
fn take_continued(rest: &mut &str) -> String {
    let mut joined = String::new();
    loop {
        let line = take_line(rest);
        let Some(start) = line.strip_suffix('\\') else {
            joined.push_str(line);
            return joined.trim().to_owned();
        };
        joined.push_str(start);
        joined.push(' ');
    }
}

/// A section's name may run over several lines, so a missing bracket often shows as garbage after a
/// later one.
fn take_section<'a>(rest: &mut &'a str) -> Result<&'a str, SyntaxError> {
    let (section, after) = rest[1..]
        .split_once(']')
        .ok_or(SyntaxError::UnclosedSection)?;
    *rest = after;
    match take_line(rest).trim() {
        "" => Ok(section),
        garbage => Err(SyntaxError::GarbageAfterSection {
            section: section.to_owned(),
            garbage: garbage.to_owned(),
        }),
    }
}

fn take_key<'a>(rest: &mut &'a str) -> Result<&'a str, SyntaxError> {
    let end = rest
        .find(['=', '\r', '\n'])
        .ok_or(SyntaxError::NoValueAtEnd)?;
    let (key, after) = rest.split_at(end);
    *rest = after.strip_prefix('=').ok_or(SyntaxError::NoValue)?;
    Ok(key.trim())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_continued_lines_and_a_preamble_are_read() {
        let text = "stray\n# [not a section \\\nnor this\n[Service]\r\n; note\n ExecStart = /bin/a \\\n b=c\nEmpty=\n";
        let settings = parse(text).unwrap();
        let found: Vec<_> = settings
            .iter()
            .map(|it| (&*it.section, &*it.key, &*it.value))
            .collect();
        assert_eq!(
            found,
            [
                ("Service", "ExecStart", "/bin/a   b=c"),
                ("Service", "Empty", "")
            ]
        );
    }

    #[test]
    fn each_fault_has_its_error() {
        let long = format!("[Unit]\nA={}\n", "a".repeat(LINE_MAX));
        for (text, error) in [
            ("[Unit\nDescription", "unable to find end of section"),
            (
                "[Unit] x\n",
                r#"found garbage after section name Unit: "x""#,
            ),
            (
                "[Unit]\nDescription\n",
                "unexpected newline encountered while parsing option name",
            ),
            ("[Unit]\nDescription", "EOF"),
            (&long, "line too long (max 2048 bytes)"),
        ] {
            assert_eq!(parse(text).unwrap_err().to_string(), error);
        }
    }
}
