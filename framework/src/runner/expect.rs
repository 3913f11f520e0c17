//! Plays the step `expect`.
//!
//! A view of the check walks the journal from the runner's cursor, until the check holds or
//! `within` is over. With `for`, it must then go on holding. The view starts a little earlier than
//! the cursor, before the last actions, so that `false_passes` can tell whether those made any
//! difference.

use std::{sync::Arc, time::Duration};

use kubestage_sim::Span;

use super::{FAR, Result, Runner, await_kind, explain, false_passes::CheckHistory};
use crate::{
    check::{Certainty, Check, Purpose, View},
    input::{Node, escaped},
    journal::{Entry, GroupResource, Position},
    outcome::{Cause, Failure},
    scenario::{Action, DEFAULT_WITHIN, Step},
};

/// How long a pass must last that rests on fields which a controller may be about to write.
const CONFIRMATION: Duration = Duration::from_secs(1);
/// How long a check on the install itself goes on after the install has failed: enough to read its
/// log once more.
const LAST_LOOK: Duration = Duration::from_secs(3);
const INSTALL_FAILED: &str = "the install has failed, and the check has not passed";

impl Runner<'_> {
    pub(super) async fn expect(
        &mut self,
        step: &Step,
        check: &Arc<Check>,
        within: Duration,
        hold: Option<Duration>,
        save: Option<&str>,
    ) -> Result {
        let deadline = self.cursor.time + within;
        let resource = match self.resource_if_known(&check.selection) {
            Some(resource) => resource,
            None => tokio::select! {
                biased;
                found = await_kind(self.world, &check.selection, deadline) => found?,
                () = self.install_given_up(false) => return Err(Failure::new(Cause::Step, INSTALL_FAILED)),
            },
        };
        self.await_version(&resource, deadline).await?;
        // Starting before the last actions shows whether they had anything to do with the outcome.
        let start = self
            .false_passes
            .start()
            .filter(|_| !resource.is_pinned)
            .unwrap_or(self.cursor);
        let mut view = self.view(check.clone(), resource, Purpose::Wait, start)?;
        self.progress.waits_for(&view);
        let mut history = CheckHistory::default();
        history.note(&view);
        while view.step_before(self.cursor.index)? {
            history.note(&view);
        }
        view.position = self.cursor;
        history.waited = !view.holds();

        let is_of_install = view.resource.id == GroupResource::own("install");
        let waited = tokio::select! {
            biased;
            passed = await_pass(&mut view, &mut history, deadline) => {
                passed?.ok_or_else(|| format!("the check did not pass within {}", Span::from(within)))
            }
            () = self.install_given_up(is_of_install) => Err(INSTALL_FAILED.into()),
        };
        self.cursor = waited.map_err(|summary| explain::unmet(&view, summary))?;
        if let Some(hold) = hold {
            self.hold(&mut view, hold).await?;
        }
        if let Some(name) = save {
            self.save(name, &view, &step.node)?;
        }
        self.remember(&step.node, view, &history, hold, save.is_some());
        Ok(())
    }

    async fn hold(&mut self, view: &mut View, hold: Duration) -> Result {
        // A condition that stays as it is does not stop being true when the spec changes.
        view.purpose = Purpose::AsItStands;
        let since = self.cursor.time;
        while view.step_until(since + self.timing.scale(hold)).await? {
            if !view.holds() {
                let lasted = Span::from(view.position.time.saturating_sub(since));
                return Err(explain::unmet(
                    view,
                    format!(
                        "the check held for {lasted}, and not for {}",
                        Span::from(hold)
                    ),
                ));
            }
        }
        self.cursor = view.position;
        Ok(())
    }

    /// Ends once the install has failed, and it is no use to wait any longer. It never ends in a
    /// scenario that checks for such a failure.
    async fn install_given_up(&self, is_of_install: bool) {
        let is_about_failure = |step: &Step| match &step.action {
            Action::Expect { check, .. }
                if check.selection.kind.eq_ignore_ascii_case("install") =>
            {
                let text = step.node.near("expect").to_text();
                ["Failed", "message", "\"log\""]
                    .iter()
                    .any(|word| text.contains(word))
            }
            _ => false,
        };
        if !self.scenario.installs()
            || (!is_of_install && self.scenario.steps.iter().any(is_about_failure))
        {
            return std::future::pending().await;
        }
        let install = GroupResource::own("install");
        let key = (String::new(), "cluster".to_owned());
        // Each entry is parsed once. `wait_for_object` would parse them all again at every write to
        // the cluster.
        let mut index = self
            .world
            .journal
            .get(&install, &key)
            .map_or(0, |entry| entry.index);
        let has_failed = |entry: &Entry| entry.value()["phase"] == "Failed";
        let deadline = self.world.clock.elapsed() + FAR;
        while let Some(entry) = self
            .world
            .journal
            .wait(Some(&install), index, deadline)
            .await
        {
            if has_failed(&entry) {
                break;
            }
            index = entry.index + 1;
        }
        let patience = if is_of_install {
            LAST_LOOK
        } else {
            self.timing.scale(DEFAULT_WITHIN.into())
        };
        self.world.clock.sleep(patience).await;
    }

    fn save(&mut self, name: &str, view: &View, step: &Node) -> Result {
        let selected: Vec<_> = view.selected().collect();
        let [only] = selected.as_slice() else {
            return Err(explain::unmet(
                view,
                format!(
                    "`save` keeps one object, and {} are selected",
                    selected.len()
                ),
            ));
        };
        self.saved.save(
            name,
            escaped(&Node::from_value(&view.object_of(&only.entry), &step.place)),
        );
        Ok(())
    }
}

/// Walks on until the check passes, and gives the position at which it began to. A pass that is not
/// firm has to last for a while first.
async fn await_pass(
    view: &mut View,
    history: &mut CheckHistory,
    deadline: Duration,
) -> Result<Option<Position>> {
    let mut since: Option<Position> = None;
    loop {
        since = view.holds().then(|| since.unwrap_or(view.position));
        let limit = match since.map(|since| (since.time + CONFIRMATION, view.certainty())) {
            None => deadline,
            Some((_, Certainty::Firm)) => return Ok(Some(view.position)),
            Some((confirmed, Certainty::IfItLasts)) => confirmed,
            Some((confirmed, Certainty::IfNothingComes)) => confirmed.max(deadline),
        };
        if !view.step_until(limit).await? {
            return Ok(since);
        }
        history.note(view);
    }
}
