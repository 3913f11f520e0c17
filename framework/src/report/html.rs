//! `report.html`: one file that needs no server and no network.
//!
//! The runs are embedded as JSON, and the script in `page/` draws them. It inserts all text as
//! text, so nothing from a scenario or a cluster can become markup.

use serde::Serialize;

use super::{Run, Summary, Timeline, failure_text};
use crate::outcome::RunReport;

#[derive(Serialize)]
struct Page<'a> {
    summary: String,
    runs: Vec<PageRun<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PageRun<'a> {
    #[serde(flatten)]
    report: &'a RunReport,
    release_text: String,
    failure_text: String,
    not_modelled_lines: Vec<String>,
    timeline: Option<&'a Timeline>,
}

pub(super) fn render(runs: &[Run<'_>], summary: Summary) -> serde_json::Result<String> {
    let runs = runs.iter().map(|&Run { report, timeline }| PageRun {
        report,
        release_text: report.release.to_string(),
        failure_text: failure_text(report),
        not_modelled_lines: report.not_modelled.lines(),
        timeline,
    });
    let page = Page {
        summary: summary.to_string(),
        runs: runs.collect(),
    };
    // With no `<` in it, no text can close the element that holds the data.
    let data = serde_json::to_string(&page)?.replace('<', "\\u003c");
    Ok(format!(
        include_str!("page/page.html"),
        style = include_str!("page/page.css"),
        script = include_str!("page/page.js"),
        data = data
    ))
}
