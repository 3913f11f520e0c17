//! `junit.xml`, with a test case for each run.
//!
//! GitLab keeps one result for each class and name, so a seed is part of the name. Jenkins reads a
//! class as a Java one, with its package before the last dot, so the class is the file's path with
//! dots for slashes and without its ending.

use std::{
    path::{Component, Path},
    time::Duration,
};

use quick_junit::{NonSuccessKind, Report, SerializeError, TestCase, TestCaseStatus, TestSuite};

use super::failure_text;
use crate::outcome::{RunReport, Verdict};

pub(super) fn render(runs: &[&RunReport], name_seeds: bool) -> Result<String, SerializeError> {
    let mut suite = TestSuite::new("kubestage");
    suite.add_test_cases(runs.iter().map(|run| case(run, name_seeds)));
    suite.set_time(Duration::from_secs_f64(
        runs.iter().map(|run| run.real_seconds).sum(),
    ));
    let mut report = Report::new("kubestage");
    report.add_test_suite(suite);
    // XML forbids these two characters, and they are the only forbidden ones that the writer lets
    // through.
    Ok(report
        .to_string()?
        .replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}"))
}

fn class(file: &str) -> String {
    let path = Path::new(file).with_extension("");
    let names = path
        .components()
        .filter(|part| matches!(part, Component::Normal(_)));
    let names: Vec<String> = names
        .map(|name| name.as_os_str().to_string_lossy().replace('.', "_"))
        .collect();
    if names.is_empty() {
        "kubestage".to_owned()
    } else {
        names.join(".")
    }
}

fn case(run: &RunReport, name_seed: bool) -> TestCase {
    let mut status = match run.verdict {
        Verdict::Passed => TestCaseStatus::success(),
        Verdict::Failed => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Verdict::Skipped => TestCaseStatus::skipped(),
        Verdict::Invalid | Verdict::Broken | Verdict::Interrupted => {
            TestCaseStatus::non_success(NonSuccessKind::Error)
        }
    };
    match (&run.failure, &run.skip_reason) {
        (Some(failure), _) => status
            .set_message(&failure.summary)
            .set_description(failure_text(run)),
        (_, Some(reason)) => status.set_message(reason),
        _ => status.set_message("the run was not reached"),
    };
    let name = if name_seed {
        format!("{} (seed {})", run.name, run.seed)
    } else {
        run.name.clone()
    };
    let mut case = TestCase::new(name, status);
    case.set_classname(class(&run.file))
        .set_time(Duration::from_secs_f64(run.real_seconds));
    case.extra.insert("file".into(), run.file.as_str().into());
    let seed = run.seed.to_string();
    let release = run.release.to_string();
    case.add_properties([
        ("seed", seed.as_str()),
        ("backend", &run.backend),
        ("release", &release),
    ]);
    let warnings = run.warnings.iter().map(|warning| format!("{warning}\n"));
    let not_modelled = run
        .not_modelled
        .lines()
        .into_iter()
        .map(|line| format!("not modelled: {line}\n"));
    let output: String = warnings.chain(not_modelled).collect();
    if !output.is_empty() {
        case.set_system_out(output);
    }
    case
}
