//! One step of a scenario, compiled.
//!
//! A step is a map with one *action*, such as `apply` or `expect`, and some keys that may stand
//! beside it. `syntax` has a row for each action, and parses the step into an [`Action`]. The rest
//! of the framework sees only that enum.
//!
//! A step is compiled when its file is loaded. If it names fields of a saved object, those are not
//! known by then, so the runner compiles it again with them in place.

mod action;
mod fault;
mod rejection;
mod syntax;
mod taint;

pub(crate) use action::{Action, Cascade, Effect, PatchType};
pub(crate) use fault::FaultSpec;
pub use fault::FaultType;
pub(crate) use rejection::Rejection;
pub(crate) use syntax::{DEFAULT_WITHIN, StepSpec};
pub(crate) use taint::Taint;

use crate::{
    input::{Diagnostic, Files, Node},
    outcome::WarningKind,
};

#[derive(Clone, Debug)]
pub(crate) struct Step {
    /// With values inserted. References to saved objects and escapes are still there.
    pub(crate) node: Node,
    pub(crate) title: String,
    pub(crate) action: Action,
    pub(crate) rejected: Option<Rejection>,
}

impl Step {
    /// Compiles `finished`, which is `node` after its last substitution.
    pub(crate) fn compile(node: Node, finished: &Node, files: &Files) -> Result<Self, Diagnostic> {
        let written = syntax::Written::of(finished, files)?;
        finished.read_key::<Vec<WarningKind>>("waive")?;
        let name = finished.read_key("name")?;
        let rejected = finished
            .get("rejected")
            .map(Rejection::compile)
            .transpose()?;
        let action = written.parse()?;
        let title = name.unwrap_or_else(|| title(written.word(), written.body, &action));
        Ok(Self {
            node,
            title,
            action,
            rejected,
        })
    }

    /// Whether it can fail for what the cluster does, and not only for a mistake.
    pub(crate) fn is_check(&self) -> bool {
        self.rejected.is_some()
            || matches!(self.action, Action::Expect { .. } | Action::Script { .. })
    }
}

/// What reports call a step that has no `name`: its action, and what that is about.
fn title(word: &str, body: &Node, action: &Action) -> String {
    if let Action::Fault(fault) = action {
        return format!("{word} {fault}");
    }
    let named = body.get("resource").or(body.get("to")).unwrap_or(body);
    if let Some(first_line) = named.text().and_then(|text| text.lines().next()) {
        return format!("{word} {first_line}");
    }
    let kind = body.get("kind").and_then(Node::text);
    let name = body
        .get("metadata")
        .and_then(|metadata| metadata.get("name")?.text());
    match (kind, name) {
        (Some(kind), Some(name)) => format!("{word} {kind}/{name}"),
        _ => word.to_owned(),
    }
}
