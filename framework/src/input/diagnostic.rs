//! A mistake in a user's file: what is wrong, where, and what might put it right.
//!
//! Every error about input is a [`Diagnostic`]. It holds its [`Place`], a range of bytes in the
//! file's text, and is printed with a snippet of that text, as a compiler's errors are. Reports
//! keep only a [`Site`]: the file's name, the line and an excerpt.

use std::{fmt, ops::Range, path::PathBuf, sync::Arc};

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use serde::{Deserialize, Serialize};

use crate::system::printable;

/// The most lines that an excerpt shows.
const EXCERPT_LINES: usize = 12;

/// The text of one file.
#[derive(Debug)]
pub(crate) struct Source {
    pub(crate) path: PathBuf,
    pub(crate) text: String,
}

/// A range of bytes in a file.
#[derive(Clone, Debug)]
pub(crate) struct Place {
    pub(crate) source: Arc<Source>,
    pub(crate) range: Range<usize>,
}

/// A place as reports keep it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Site {
    pub(crate) file: String,
    pub(crate) line: usize,
    /// The whole lines that the place covers.
    pub(crate) excerpt: String,
}

impl Place {
    pub(crate) fn new(source: &Arc<Source>, start: usize, end: usize) -> Self {
        let start = source.text.floor_char_boundary(start);
        Self {
            source: source.clone(),
            range: start..source.text.floor_char_boundary(end.max(start)),
        }
    }

    pub(crate) fn text(&self) -> &str {
        &self.source.text[self.range.clone()]
    }

    pub(crate) fn site(&self) -> Site {
        let text = &self.source.text;
        let start = text[..self.range.start]
            .rfind('\n')
            .map_or(0, |newline| newline + 1);
        let end = self.range.start + self.text().trim_end().len();
        let end = text[end..]
            .find('\n')
            .map_or(text.len(), |newline| end + newline);
        Site {
            file: self.source.path.display().to_string(),
            line: text[..start].matches('\n').count() + 1,
            excerpt: text[start..end]
                .lines()
                .take(EXCERPT_LINES)
                .collect::<Vec<_>>()
                .join("\n"),
        }
    }
}

/// What is wrong, where, and what might put it right.
#[derive(Clone, Debug)]
pub(crate) struct Diagnostic {
    pub(crate) message: String,
    pub(crate) place: Option<Place>,
    pub(crate) help: Option<String>,
}

impl Diagnostic {
    pub(crate) fn new(message: impl fmt::Display) -> Self {
        Self {
            message: message.to_string(),
            place: None,
            help: None,
        }
    }

    /// Points at `place`, unless a closer one is already known.
    pub(crate) fn at(mut self, place: &Place) -> Self {
        self.place.get_or_insert_with(|| place.clone());
        self
    }

    pub(crate) fn help(mut self, help: impl fmt::Display) -> Self {
        self.help = Some(help.to_string());
        self
    }

    /// Offers the nearest of `known` to the mistaken `word`, or all of them if they are few.
    pub(crate) fn suggest<'a>(self, word: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let known: Vec<&str> = known.into_iter().collect();
        match nearest(word, known.iter().copied()) {
            Some(near) => self.help(format!("did you mean `{near}`?")),
            None if (1..=24).contains(&known.len()) => {
                self.help(format!("the choices are {}", known.join(", ")))
            }
            None => self,
        }
    }

    /// The message with its snippet, in colour. Print it through `anstream`, which strips that for
    /// a pipe.
    pub(crate) fn styled(&self) -> String {
        self.render(&Renderer::styled())
    }

    /// The message and the help on one line, for where there is no room for a snippet.
    pub(crate) fn one_line(&self) -> String {
        match &self.help {
            Some(help) => format!("{}; {help}", self.message),
            None => self.message.clone(),
        }
    }
    /// The same mistake, with `change` made to its own text and to that of its file.
    pub(crate) fn rewritten(&self, change: impl Fn(&str) -> String) -> Self {
        let place = self.place.as_ref().map(|Place { source, range }| {
            let changed = Arc::new(Source {
                path: source.path.clone(),
                text: change(&source.text),
            });
            let line = source.text[..range.start].matches('\n').count();
            let line_start = |text: &str| {
                text.split_inclusive('\n')
                    .take(line)
                    .map(str::len)
                    .sum::<usize>()
            };
            let start = range.start - line_start(&source.text) + line_start(&changed.text);
            Place::new(&changed, start, start + range.len())
        });
        Self {
            message: change(&self.message),
            place,
            help: self.help.as_deref().map(change),
        }
    }

    fn render(&self, renderer: &Renderer) -> String {
        let mut group =
            annotate_snippets::Group::with_title(Level::ERROR.primary_title(&self.message));
        if let Some(place) = &self.place {
            let first_line = place.text().lines().next().unwrap_or_default();
            let span = place.range.start..place.range.start + first_line.len();
            let snippet = Snippet::source(&place.source.text)
                .path(printable(&place.source.path.to_string_lossy()));
            group = group.element(snippet.annotation(AnnotationKind::Primary.span(span)));
        }
        if let Some(help) = &self.help {
            group = group.element(Level::HELP.message(help));
        }
        renderer.render(&[group])
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(&Renderer::plain()))
    }
}

impl std::error::Error for Diagnostic {}

/// The candidate that `word` is most likely a typo for. The candidate that `word` is most likely a
/// typo for. Case counts only between candidates that are equally near.
pub(crate) fn nearest<'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let lowercase = word.to_lowercase();
    let score = |candidate: &'a str| {
        let ignoring_case = strsim::osa_distance(&lowercase, &candidate.to_lowercase());
        (
            ignoring_case,
            strsim::osa_distance(word, candidate),
            candidate,
        )
    };
    let (typos, _, best) = candidates.into_iter().map(score).min()?;
    let most_typos = word.len().div_ceil(3).min(3);
    (typos <= most_typos).then_some(best)
}
