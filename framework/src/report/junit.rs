//! `junit.xml`.

use std::time::Duration;

use quick_junit::{NonSuccessKind, Report, SerializeError, TestCase, TestCaseStatus, TestSuite};

use super::failure_text;
use crate::outcome::{RunReport, Verdict};

pub(super) fn render(runs: &[&RunReport]) -> Result<String, SerializeError> {
    let mut suite = TestSuite::new("kubestage");
    suite.add_test_cases(runs.iter().map(|run| case(run)));
    suite.set_time(Duration::from_secs_f64(runs.iter().map(|run| run.real_seconds).sum()));
    let mut report = Report::new("kubestage");
    report.add_test_suite(suite);
    report.to_string()
}

fn case(run: &RunReport) -> TestCase {
    let mut status = match run.verdict {
        Verdict::Passed => TestCaseStatus::success(),
        Verdict::Failed => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Verdict::Skipped => TestCaseStatus::skipped(),
        Verdict::Invalid | Verdict::Broken | Verdict::Interrupted => TestCaseStatus::non_success(NonSuccessKind::Error),
    };
    match (&run.failure, &run.skip_reason) {
        (Some(failure), _) => status.set_message(&failure.summary).set_description(failure_text(run)),
        (_, Some(reason)) => status.set_message(reason),
        _ => status.set_message("the run was not reached"),
    };
    let mut case = TestCase::new(&run.name, status);
    case.set_classname(&run.file).set_time(Duration::from_secs_f64(run.real_seconds));
    let (seed, release) = (run.seed.to_string(), run.release.to_string());
    case.add_properties([("seed", seed.as_str()), ("backend", &run.backend), ("release", &release)]);
    let warnings = run
        .warnings
        .iter()
        .map(|warning| format!("{}:{}: {}\n", warning.site.file, warning.site.line, warning.message));
    if !run.warnings.is_empty() {
        case.set_system_out(warnings.collect::<String>());
    }
    case
}
