//! Makes each scenario a test of `cargo test` and nextest, for `Stage::test`.
//!
//! libtest-mimic reads the test runner's arguments and prints the results. Each test is one job,
//! run with `--strict`. A test binary takes no flags of ours, so the settings come from environment
//! variables.

use std::{path::Path, process::ExitCode};

use libtest_mimic::{Arguments, Trial};

use super::{Refusal, Selection};
use crate::{
    input::Diagnostic,
    job::{self, Job, Settings},
    outcome::Verdict,
    report::failure_text,
    scenario::{Registry, Scenario, folder_name},
    system::quoted,
};

pub(crate) fn harness(registry: &Registry, path: &Path) -> ExitCode {
    let arguments = Arguments::from_args();
    let Ok(seed) = std::env::var("KUBESTAGE_SEED")
        .ok()
        .map(|seed| seed.parse())
        .transpose()
    else {
        return Refusal::from(Diagnostic::new("KUBESTAGE_SEED must be a whole number"))
            .print()
            .into();
    };
    match Selection::of(path).load_to_run(registry, false, true) {
        Ok(scenarios) => libtest_mimic::run(
            &arguments,
            scenarios
                .iter()
                .map(|scenario| trial(scenario, seed))
                .collect(),
        )
        .exit_code(),
        Err(refusal) => refusal.print().into(),
    }
}

fn trial(scenario: &Scenario, seed: Option<u64>) -> Trial {
    let show_secrets = std::env::var_os("KUBESTAGE_SHOW_SECRETS").is_some();
    let mut job = Job::new(
        scenario,
        &Settings {
            strict: true,
            show_secrets,
            ..Settings::default()
        },
        seed,
    );
    job.out = std::env::var_os("KUBESTAGE_OUT")
        .map(|out| Path::new(&out).join(folder_name(&scenario.name)));
    job.report.command = format!(
        "KUBESTAGE_SEED={} cargo test -- --exact {}",
        job.report.seed,
        quoted(&scenario.name)
    );
    Trial::test(&scenario.name, move || {
        let report = job::execute(&job).report;
        if report.verdict == Verdict::Passed {
            Ok(())
        } else {
            Err(format!("{}\n{}", report.release, failure_text(&report)).into())
        }
    })
}
