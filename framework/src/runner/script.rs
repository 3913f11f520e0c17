//! Plays the step `script`.
//!
//! The text runs in `sh -e`, on the cluster's clock, with a kubeconfig for the steps' own user. If
//! it fails or takes too long, the failure has the last lines that it printed.

use std::{collections::VecDeque, path::Path, time::Duration};

use kubestage_sim::{Identity, Span};

use super::{Result, Runner, USER};
use crate::outcome::{Cause, Failure, Sighting};

const LINES_SHOWN: usize = 20;

impl Runner<'_> {
    /// Runs `text` in a shell that stops at the first command that fails.
    pub(super) async fn script(&mut self, text: &str, within: Duration) -> Result {
        let broken = |cause: &dyn std::fmt::Display| {
            Failure::new(Cause::Backend, format!("cannot run a script: {cause}"))
        };
        let outside = self
            .world
            .outside
            .as_ref()
            .ok_or_else(|| broken(&"this run has no processes"))?;
        let folder = format!("script-{}", self.progress.reached());
        let home = outside
            .home(folder.as_ref(), Identity::admin(USER).spared())
            .map_err(|error| broken(&error))?;
        let _caller = home.admit();
        let args = vec!["-e".to_owned(), "-c".to_owned(), text.to_owned()];
        let command = home.command(Path::new("sh"), args, &self.scenario.directory);
        let mut process = outside
            .supervisor
            .spawn("a script", command)
            .await
            .map_err(|error| broken(&error))?;

        let mut lines = VecDeque::new();
        let ended = process.follow(|line| {
            lines.push_back(anstream::adapter::strip_str(line).to_string());
            lines.drain(..lines.len().saturating_sub(LINES_SHOWN));
        });
        let summary = match tokio::time::timeout(within, ended).await {
            Ok(0) => return Ok(()),
            Ok(code) => format!("the script exited with {code}"),
            Err(_) => format!("the script did not end within {}", Span::from(within)),
        };
        let mut failure = Failure::new(Cause::Step, summary);
        failure.last_seen.push(Sighting {
            text: Vec::from(lines).join("\n"),
            ..Sighting::default()
        });
        Err(failure)
    }
}
