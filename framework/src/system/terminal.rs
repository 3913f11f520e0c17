//! The one way to the terminal.
//!
//! Text from files and from the cluster must stay text there, and in a CI system's log. So control
//! characters are replaced, and whatever a CI system would take for a command is broken up.

use std::{fmt::Display, io::Write, sync::LazyLock};

use regex::Regex;

/// What GitHub Actions, Azure Pipelines and TeamCity take for a command: `::` at the start of a
/// line, or `##` and a bracket.
static COMMAND: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?m)(?<line>^(?:[^\S\n]|\x1b\[[0-9;]*m)*:):|##(?<bracket>(?i:vso|teamcity)?\[)";
    Regex::new(pattern).expect("a valid pattern")
});

/// Prints a line of plain text. A closed pipe, as after `| head`, is no error.
pub(crate) fn say(text: impl Display) {
    say_styled(&printable(&text.to_string()));
}

/// Prints a line whose parts are [`printable`], with its colours only for a terminal.
pub(crate) fn say_styled(text: &str) {
    let _ = writeln!(anstream::stdout().lock(), "{}", without_commands(text));
}

/// Prints a line whose parts are [`printable`] to the standard error.
pub(crate) fn complain(styled: &str) {
    let _ = writeln!(anstream::stderr().lock(), "{}", without_commands(styled));
}

/// Prints a warning of plain text to the standard error.
pub(crate) fn warn(text: impl Display) {
    complain(&printable(&format!("warning: {text}")));
}

/// `text` without the characters that steer a terminal, or turn the line around.
pub(crate) fn printable(text: &str) -> String {
    let steers = |c: char| {
        (c.is_control() && c != '\n' && c != '\t')
            || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    text.replace(steers, "\u{fffd}")
}

fn without_commands(text: &str) -> String {
    let split = |found: &regex::Captures| match found.name("line") {
        Some(start) => format!("{} :", start.as_str()),
        None => format!("# #{}", &found["bracket"]),
    };
    COMMAND.replace_all(text, split).into_owned()
}

/// Lays rows out in columns, as kubectl does.
pub(crate) fn table<const N: usize>(
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> String {
    let rows: Vec<[String; N]> = [header.map(str::to_owned)]
        .into_iter()
        .chain(rows)
        .collect();
    let width = |column: usize| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
            + 2
    };
    let widths: Vec<usize> = (0..N).map(width).collect();
    let line = |row: &[String; N]| {
        row.iter()
            .zip(&widths)
            .map(|(cell, width)| format!("{cell:<width$}"))
            .collect::<String>()
    };
    rows.iter()
        .map(|row| line(row).trim_end().to_owned() + "\n")
        .collect()
}
