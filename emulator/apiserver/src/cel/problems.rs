//! Collects what is wrong with an expression, for the parser and the checker.
//!
//! The problems become one error, shown as cel-go shows it: in the order of the text, each with its
//! line and a caret.
//!
//! Upstream: `google/cel-go/common/errors.go`, `error.go`.

use std::fmt::Display;

use super::Error;

const MAX_SHOWN: usize = 100;

struct Problem {
    /// Both count from 1, and the column counts characters.
    line: usize,
    column: usize,
    message: String,
}

pub(super) struct Problems<'a> {
    source: &'a str,
    found: Vec<Problem>,
}

impl<'a> Problems<'a> {
    pub(super) fn new(source: &'a str) -> Self {
        Self {
            source,
            found: Vec::new(),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.found.is_empty()
    }

    pub(super) fn add_at(&mut self, line: usize, column: usize, message: impl Display) {
        self.found.push(Problem {
            line,
            column,
            message: message.to_string(),
        });
    }

    /// Adds a problem at a byte of the source.
    pub(super) fn add(&mut self, offset: usize, message: impl Display) {
        let before = &self.source[..self.source.floor_char_boundary(offset)];
        let column = before
            .chars()
            .rev()
            .take_while(|each| *each != '\n')
            .count();
        self.add_at(before.matches('\n').count() + 1, column + 1, message);
    }

    pub(super) fn into_result(self) -> Result<(), Error> {
        if self.is_empty() {
            Ok(())
        } else {
            Err(self.into_error())
        }
    }

    pub(super) fn into_error(mut self) -> Error {
        let hidden = self.found.len().saturating_sub(MAX_SHOWN);
        self.found.truncate(MAX_SHOWN);
        self.found
            .sort_by_key(|problem| (problem.line, problem.column));
        let mut shown: Vec<_> = self
            .found
            .iter()
            .map(|problem| self.show(problem))
            .collect();
        if hidden > 0 {
            shown.push(format!("{hidden} more errors were truncated"));
        }
        Error::new(shown.join("\n"))
    }

    fn show(&self, problem: &Problem) -> String {
        let Problem {
            line,
            column,
            message,
        } = problem;
        let heading = format!("ERROR: <input>:{line}:{column}: {message}");
        let Some(text) = self
            .source
            .split('\n')
            .nth(line.saturating_sub(1))
            .filter(|_| !self.source.is_empty())
        else {
            return heading;
        };
        // cel-go puts full-width marks under characters that are not ASCII.
        let mut characters = text.chars();
        let before = characters.by_ref().take(column.saturating_sub(1));
        let dots: String = before
            .map(|each| if each.is_ascii() { '.' } else { '\u{ff0e}' })
            .collect();
        let caret = if characters.next().is_none_or(|each| each.is_ascii()) {
            '^'
        } else {
            '\u{ff3e}'
        };
        format!(
            "{heading}\n | {}\n | {dots}{caret}",
            text.replace('\t', " ")
        )
    }
}
