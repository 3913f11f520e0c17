//! `report.html`: one file, whose script draws the runs from embedded JSON and inserts all text as text.

use serde::Serialize;

use super::{Summary, Timeline, failure_text};
use crate::{job::Outcome, outcome::RunReport};

#[derive(Serialize)]
struct Page<'a> {
    summary: String,
    runs: Vec<Run<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Run<'a> {
    #[serde(flatten)]
    report: &'a RunReport,
    release_text: String,
    failure_text: String,
    not_modelled_lines: Vec<String>,
    timeline: Option<&'a Timeline>,
}

pub(super) fn render(outcomes: &[Outcome]) -> serde_json::Result<String> {
    let runs = outcomes.iter().map(|Outcome { report, timeline, .. }| Run {
        report,
        release_text: report.release.to_string(),
        failure_text: failure_text(report),
        not_modelled_lines: report.not_modelled.lines(),
        timeline: timeline.as_ref(),
    });
    let page = Page { summary: Summary::of(outcomes).to_string(), runs: runs.collect() };
    // With no `<` in it, no text can close the element that holds the data.
    let data = serde_json::to_string(&page)?.replace('<', "\\u003c");
    Ok(format!(
        include_str!("page/page.html"),
        style = include_str!("page/page.css"),
        script = include_str!("page/page.js"),
        data = data
    ))
}
