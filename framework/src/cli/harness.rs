//! Scenarios as the tests of `cargo test` and nextest.

use std::{path::Path, process::ExitCode};

use libtest_mimic::{Arguments, Trial};

use super::{Selection, refuse};
use crate::{
    Stage,
    input::Diagnostic,
    job::{self, Job, Settings, quoted},
    outcome::Verdict,
    report::failure_text,
    scenario::{Scenario, folder_name},
};

pub(crate) fn harness(stage: &Stage, path: &Path) -> ExitCode {
    let arguments = Arguments::from_args();
    let Ok(seed) = std::env::var("KUBESTAGE_SEED").ok().map(|seed| seed.parse()).transpose() else {
        return refuse(&Diagnostic::new("KUBESTAGE_SEED must be a whole number")).print().into();
    };
    match Selection::of(path).load_to_run(stage, false, true) {
        Ok(scenarios) => {
            libtest_mimic::run(&arguments, scenarios.iter().map(|scenario| trial(scenario, seed)).collect()).exit_code()
        }
        Err(refusal) => refusal.print().into(),
    }
}

fn trial(scenario: &Scenario, seed: Option<u64>) -> Trial {
    let show_secrets = std::env::var_os("KUBESTAGE_SHOW_SECRETS").is_some();
    let mut job = Job::new(scenario, &Settings { strict: true, show_secrets, ..Settings::default() }, seed);
    job.out = std::env::var_os("KUBESTAGE_OUT").map(|out| Path::new(&out).join(folder_name(&scenario.name)));
    job.report.command = format!("KUBESTAGE_SEED={} cargo test -- --exact {}", job.report.seed, quoted(&scenario.name));
    Trial::test(&scenario.name, move || {
        let report = job::execute(&job).report;
        if report.verdict == Verdict::Passed {
            Ok(())
        } else {
            Err(format!("{}\n{}", report.release, failure_text(&report)).into())
        }
    })
}
