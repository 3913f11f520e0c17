//! Prints runs on the terminal as they end.
//!
//! A run that passes gets one line, and its warnings and notes. A failure also gets the scenario's
//! excerpt, what was expected and last seen, the cluster's troubles, and the command that replays
//! it. The other reports use the same text, through [`failure_text`].

use std::{fmt::Write as _, io::IsTerminal, time::Duration};

use clap::builder::styling::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressStyle};
use kubestage_sim::Span;
use parking_lot::Mutex;

use crate::{
    input::Site,
    outcome::{ClockKind, Failure, Reboot, RunReport, Sighting, Verdict, Warning},
    system::{printable, say_styled},
};

const REBOOTS_SHOWN: usize = 8;
const DIM: Style = Style::new().dimmed();
const BOLD: Style = Style::new().bold();

/// Prints runs as they end, under a progress bar if there is a terminal.
pub(crate) struct Console {
    bar: ProgressBar,
    running: Mutex<Vec<String>>,
    name_width: usize,
    show_seeds: bool,
}

impl Console {
    /// `may_pause` is for `--pause-on-failure`, whose own text a progress bar would write over.
    pub(crate) fn new<'a>(
        runs: impl ExactSizeIterator<Item = &'a RunReport>,
        show_seeds: bool,
        may_pause: bool,
    ) -> Self {
        let wanted = std::io::stderr().is_terminal() && !may_pause;
        let bar = if wanted {
            ProgressBar::new(runs.len() as u64)
        } else {
            ProgressBar::hidden()
        };
        bar.set_style(
            ProgressStyle::with_template("{spinner} {pos}/{len} {elapsed} {wide_msg}")
                .expect("a valid template"),
        );
        bar.enable_steady_tick(Duration::from_millis(120));
        let name_width = runs
            .map(|run| run.name.chars().count())
            .max()
            .unwrap_or(0)
            .min(60);
        Self {
            bar,
            running: Mutex::default(),
            name_width,
            show_seeds,
        }
    }

    pub(crate) fn started(&self, report: &RunReport) {
        // In real time a run takes minutes, and a log should show what it is waiting for.
        let is_worth_a_line = self.bar.is_hidden() || !report.notes.is_empty();
        if report.clock == ClockKind::Real && report.skip_reason.is_none() && is_worth_a_line {
            let line = format!(
                "{DIM}START{DIM:#}   {}{}",
                printable(&report.name),
                notes(report)
            );
            self.bar.suspend(|| say_styled(&line));
        }
        let mut running = self.running.lock();
        running.push(report.name.clone());
        self.bar.set_message(printable(&running.join(", ")));
    }

    /// Counts a run, and prints nothing.
    pub(crate) fn advance(&self, report: &RunReport) {
        let mut running = self.running.lock();
        if let Some(index) = running.iter().position(|name| *name == report.name) {
            running.remove(index);
        }
        self.bar.set_message(printable(&running.join(", ")));
        self.bar.inc(1);
    }

    pub(crate) fn finished(&self, report: &RunReport) {
        self.advance(report);
        let colour = match report.verdict {
            Verdict::Passed => AnsiColor::Green,
            Verdict::Skipped | Verdict::Interrupted => AnsiColor::Yellow,
            _ => AnsiColor::Red,
        };
        let style = colour.on_default().bold();
        let width = self.name_width;
        let mut text = format!(
            "{style}{:<7}{style:#} {:<width$}",
            report.verdict.label(),
            printable(&report.name)
        );
        if let Some(reason) = &report.skip_reason {
            let _ = write!(text, "  {reason}");
        } else {
            let seed = if self.show_seeds {
                format!("  seed {:<3}", report.seed)
            } else {
                String::new()
            };
            let cluster = clock(report.cluster_seconds);
            let real = report.real_seconds;
            let _ = write!(
                text,
                "{seed}  cluster {cluster:>8}  real {real:>5.2}s  {DIM}{}{DIM:#}",
                report.release
            );
            text += match report.clock {
                _ if report.replayable => "",
                ClockKind::Virtual => " (with real processes, so it cannot be replayed exactly)",
                ClockKind::Real => " (in real time, so it cannot be replayed)",
            };
            text += &notes(report);
            for line in report.not_modelled.lines() {
                let _ = write!(text, "\n  {DIM}not modelled{DIM:#}: {}", printable(&line));
            }
        }
        let is_the_failure = |warning: &Warning| {
            let failure = report.failure.as_ref();
            failure.is_some_and(|it| {
                it.site.as_ref() == Some(&warning.site) && it.summary.ends_with(&warning.message)
            })
        };
        for warning in report
            .warnings
            .iter()
            .filter(|warning| !is_the_failure(warning))
        {
            let style = AnsiColor::Yellow.on_default();
            let _ = write!(
                text,
                "\n  {style}warning{style:#}: {}",
                printable(&warning.to_string())
            );
        }
        if report.failure.is_some() && report.verdict != Verdict::Interrupted {
            let _ = write!(text, "\n\n{}", styled_failure(report));
        }
        self.bar.suspend(|| say_styled(&text));
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

fn notes(report: &RunReport) -> String {
    let style = AnsiColor::Yellow.on_default();
    report
        .notes
        .iter()
        .map(|note| format!("\n  {style}note{style:#}: {}", printable(note)))
        .collect()
}

/// Cluster seconds, to the second.
fn clock(seconds: f64) -> Span {
    Span::from_secs(seconds as u64)
}

/// A run's failure in full, without colour.
pub(crate) fn failure_text(report: &RunReport) -> String {
    anstream::adapter::strip_str(&styled_failure(report)).to_string()
}

fn styled_failure(report: &RunReport) -> String {
    let Some(failure) = &report.failure else {
        return String::new();
    };
    let Failure {
        summary,
        site,
        time,
        expected,
        last_seen,
        warning_events,
        unready_pods,
        component_errors,
        ..
    } = failure;
    let when = if *time > 0.0 {
        format!(", at {} of cluster time", clock(*time))
    } else {
        String::new()
    };
    let mut lines = summary.lines().map(printable);
    let mut text = format!(
        "  {BOLD}{}{BOLD:#}{when}\n",
        lines.next().unwrap_or_default()
    );
    text.extend(lines.map(|line| format!("    {line}\n")));
    text += &site.as_ref().map(excerpt).unwrap_or_default();
    let again = if report.replayable {
        "replay"
    } else {
        "run again"
    };
    let sections: [(&str, Vec<String>); 9] = [
        ("expected", expected.iter().cloned().collect()),
        ("last seen", last_seen.iter().map(sighting).collect()),
        ("cluster", failure.troubles.clone()),
        ("configs", failure.config_differences.clone()),
        ("reboots", reboots(&report.reboots)),
        ("warnings", warning_events.clone()),
        ("unready", unready_pods.clone()),
        ("errors", component_errors.clone()),
        (again, vec![report.command.clone()]),
    ];
    for (label, entries) in sections {
        for (index, line) in entries.iter().flat_map(|entry| entry.lines()).enumerate() {
            let label = if index == 0 {
                format!("{label}:")
            } else {
                String::new()
            };
            let _ = writeln!(text, "  {BOLD}{label:<10}{BOLD:#} {}", printable(line));
        }
    }
    text
}

fn excerpt(site: &Site) -> String {
    let lines = site
        .excerpt
        .lines()
        .zip(site.line..)
        .map(|(line, number)| format!("  {DIM}{number:>4} |{DIM:#} {}\n", printable(line)));
    format!(
        "    {DIM}-->{DIM:#} {}:{}\n{}",
        printable(&site.file),
        site.line,
        lines.collect::<String>()
    )
}

fn reboots(reboots: &[Reboot]) -> Vec<String> {
    let line = |reboot: &Reboot| {
        format!(
            "{} at {}: {}",
            reboot.node,
            clock(reboot.time),
            reboot.cause
        )
    };
    let more = reboots.len().saturating_sub(REBOOTS_SHOWN);
    let rest = (more > 0).then(|| format!("and {more} more, which the reports of `--out` have"));
    reboots
        .iter()
        .take(REBOOTS_SHOWN)
        .map(line)
        .chain(rest)
        .collect()
}

fn sighting(seen: &Sighting) -> String {
    match (&seen.author, seen.time) {
        (Some(author), Some(time)) => format!(
            "{}\n  last written by {author} at {}",
            seen.text,
            clock(time)
        ),
        (None, Some(time)) => format!("{}\n  last changed at {}", seen.text, clock(time)),
        _ => seen.text.clone(),
    }
}
