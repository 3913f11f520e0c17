//! `kubestage compare`: the same runs on a real backend and on the emulator, side by side.
//!
//! Two runs agree if they get the same verdict, pass the same steps, and fail at the same place if
//! they fail. For those that differ, it prints each step's result on both.

use std::path::Path;

use super::{Done, Refusal, run::Run};
use crate::{
    backend::{BackendKind, BackendOptions},
    input::Diagnostic,
    job,
    outcome::{Exit, RunReport, Verdict},
    report::{self, failure_text},
    scenario::Registry,
    system::say,
};

#[derive(clap::Args)]
#[command(mut_arg("kind", |backend| backend.default_value("binaries")))]
pub(super) struct Compare {
    #[command(flatten)]
    run: Run,
}

impl Compare {
    pub(super) fn run(&self, registry: &Registry) -> Done {
        let backend = &self.run.backend;
        let name = self.run.backend.kind.to_string();
        if backend.kind == BackendKind::Emulator {
            return Err(Refusal::from(Diagnostic::new(
                "`compare` needs a real backend to compare the emulator with",
            )));
        }
        let under = |name: &str| self.run.out.as_deref().map(|out: &Path| out.join(name));
        if let Some(folder) = under("emulator") {
            report::remove_all(&folder);
        }
        let real = self
            .run
            .perform(registry, backend, under(&name).as_deref())?;
        if job::summary(&real).exit() == Exit::Interrupted {
            return Ok(Exit::Interrupted);
        }
        say("");
        let emulated = self.run.perform(
            registry,
            &BackendOptions::default(),
            under("emulator").as_deref(),
        )?;

        let pairs = emulated
            .iter()
            .zip(&real)
            .map(|(emulated, real)| (&emulated.report, &real.report));
        let (skipped, judged): (Vec<_>, Vec<_>) =
            pairs.partition(|(_, real)| real.verdict == Verdict::Skipped);
        let differing: Vec<_> = judged
            .iter()
            .filter(|(emulated, real)| !agree(emulated, real))
            .collect();
        for (emulated, real) in &differing {
            say(format_args!(
                "\nDIFFER  {}\n\n{}",
                emulated.name,
                side_by_side(emulated, real)
            ));
        }
        let agreeing = judged.len() - differing.len();
        let differing = differing.len();
        say(format_args!(
            "\nemulator and {name}: {agreeing} agree, {differing} differ, {} skipped",
            skipped.len()
        ));
        // Two runs that fail at the same step agree. One that could not be judged is reported as
        // `run` would.
        let exits = [&real, &emulated].map(|outcomes| job::summary(outcomes).exit());
        let unjudged = exits
            .into_iter()
            .find(|exit| !matches!(exit, Exit::Passed | Exit::Failed));
        Ok(unjudged.unwrap_or(if differing == 0 {
            Exit::Passed
        } else {
            Exit::Failed
        }))
    }
}

fn agree(one: &RunReport, other: &RunReport) -> bool {
    let course = |report: &RunReport| {
        let site = report
            .failure
            .as_ref()
            .and_then(|it| it.site.as_ref())
            .map(|site| (site.file.clone(), site.line));
        (
            report.verdict,
            report
                .steps
                .iter()
                .map(|step| step.passed)
                .collect::<Vec<_>>(),
            site,
        )
    };
    course(one) == course(other)
}

fn side_by_side(emulated: &RunReport, real: &RunReport) -> String {
    let row = |left: &str, right: &str, what: &str| format!("  {left:<9} {right:<11} {what}\n");
    let mut table = row(&emulated.backend, &real.backend, "step");
    let longer = if emulated.steps.len() >= real.steps.len() {
        emulated
    } else {
        real
    };
    for (index, step) in longer.steps.iter().enumerate() {
        let mark = |report: &RunReport| {
            report
                .steps
                .get(index)
                .map_or("-", |step| if step.passed { "ok" } else { "FAILED" })
        };
        table += &row(
            mark(emulated),
            mark(real),
            &format!("{}:{}  {}", step.site.file, step.site.line, step.title),
        );
    }
    table += &row(emulated.verdict.label(), real.verdict.label(), "verdict");
    for report in [emulated, real]
        .into_iter()
        .filter(|report| report.failure.is_some())
    {
        table += &format!("\n  on {}:\n{}", report.backend, failure_text(report));
    }
    table
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{input::Site, outcome::StepReport};

    fn report(backend: &str, verdict: Verdict, steps: &[bool]) -> RunReport {
        let step = |(line, passed): (_, &bool)| {
            let site = Site {
                file: "a.yaml".into(),
                line,
                ..Site::default()
            };
            StepReport {
                title: "expect".into(),
                site,
                start: 0.0,
                end: 0.0,
                passed: *passed,
            }
        };
        RunReport {
            backend: backend.into(),
            verdict,
            steps: (1..).zip(steps).map(step).collect(),
            ..RunReport::default()
        }
    }

    #[test]
    fn failures_agree_only_at_the_same_step_and_a_difference_shows_each_step() {
        let early = report("kind", Verdict::Failed, &[false]);
        let late = report("emulator", Verdict::Failed, &[true, false]);
        assert!(agree(&late, &late) && !agree(&late, &early));
        let expected = "  emulator  kind        step\n  ok        FAILED      a.yaml:1  expect\n  \
                        FAILED    -           a.yaml:2  expect\n  FAIL      FAIL        verdict\n";
        assert_eq!(side_by_side(&late, &early), expected);
    }
}
