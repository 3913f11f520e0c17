//! One step, compiled from its node.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use kubestage_cluster::{NodeGroup, Release};
use kubestage_sim::Span;
use regex::Regex;
use serde_json::{Value, json};

use super::{
    FaultSpec, Taint, is_deferred,
    shapes::Either,
    spec::{Cascade, Mocks, PatchType, RejectedSpec, StepSpec, TargetSpec},
};
use crate::{
    check::{Check, Selection, regex_of},
    input::{Diagnostic, Files, Manifest, Node, has_extension, manifests},
};

pub(crate) const DEFAULT_WITHIN: Span = Span::from_secs(5 * 60);
const DEFAULT_QUIET: Span = Span::from_secs(6 * 60);
const DEFAULT_SETTLE: Span = Span::from_secs(2 * 3600);
const DEFAULT_SCRIPT: Span = Span::from_secs(3600);
const MAX_COPIES: u32 = 200_000;

/// Each action, with the keys that may stand beside it.
const ACTIONS: [(&str, &[&str]); 17] = [
    ("apply", &["namespace", "rejected"]),
    ("create", &["namespace", "rejected", "copies"]),
    ("patch", &["rejected"]),
    ("label", &["rejected"]),
    ("taint", &["rejected"]),
    ("delete", &["rejected", "namespace"]),
    ("sleep", &[]),
    ("settle", &[]),
    ("install", &[]),
    ("upgrade", &["rejected"]),
    ("reboot", &[]),
    ("join", &[]),
    ("leave", &[]),
    ("fault", &[]),
    ("mock", &[]),
    ("script", &["within"]),
    ("expect", &["save"]),
];

#[derive(Clone, Debug)]
pub(crate) struct Step {
    /// With values inserted. References to saved objects and escapes are still there.
    pub(crate) node: Node,
    pub(crate) title: String,
    pub(crate) action: Action,
    pub(crate) rejected: Option<Rejection>,
}

#[derive(Clone, Debug)]
pub(crate) enum Action {
    Apply { objects: Vec<Manifest>, namespace: Option<String> },
    Create { objects: Vec<Manifest>, namespace: Option<String>, copies: Option<u32> },
    Patch { targets: Selection, patch: Value, patch_type: PatchType, subresource: Option<String> },
    Taint { targets: Selection, taints: Vec<Taint> },
    Delete { targets: Vec<Selection>, cascade: Cascade, within: Duration },
    Sleep(Duration),
    Settle { quiet: Duration, within: Duration },
    Install,
    Upgrade { to: String, force: bool },
    Reboot(Selection),
    Join(Box<NodeGroup>),
    Leave(String),
    Fault(FaultSpec),
    Mock(Mocks),
    Script { text: String, within: Duration },
    Expect { check: Arc<Check>, within: Duration, hold: Option<Duration>, save: Option<String> },
}

/// The refusal that a write must get.
#[derive(Clone, Debug)]
pub(crate) struct Rejection {
    pub(crate) code: Option<u16>,
    pub(crate) message: Option<Regex>,
}

impl Step {
    /// Compiles `finished`, which is `node` after its last substitution.
    pub(crate) fn compile(node: Node, finished: &Node, files: &Files) -> Result<Self, Diagnostic> {
        let mut spec: StepSpec = finished.read()?;
        let (word, body) = action_of(finished)?;
        let rejected =
            spec.rejected.take().map(|spec| Rejection::compile(spec, finished.near("rejected"))).transpose()?;
        let title = spec.name.take().unwrap_or_else(|| title(word, body, &spec));
        Ok(Self { node, title, action: Action::compile(spec, finished, body, files)?, rejected })
    }

    /// Whether it can fail for what the cluster does, and not only for a mistake.
    pub(crate) fn is_check(&self) -> bool {
        self.rejected.is_some() || matches!(self.action, Action::Expect { .. } | Action::Script { .. })
    }
}

/// The one action of a step, and its value.
fn action_of(step: &Node) -> Result<(&'static str, &Node), Diagnostic> {
    let mut present = ACTIONS.iter().filter_map(|(word, beside)| Some((*word, *beside, step.get(word)?)));
    let Some((word, beside, body)) = present.next() else {
        return Err(step.error("the step has no action").suggest("", ACTIONS.map(|(word, _)| word)));
    };
    if let Some((second, ..)) = present.next() {
        let error = step.key_error(second, format!("the step has both `{word}` and `{second}`"));
        return Err(error.help("start each action with a `-` of its own"));
    }
    match step.entries().find(|(key, _)| ![word, "name", "waive"].contains(key) && !beside.contains(key)) {
        Some((key, _)) => Err(step.key_error(key, format!("`{key}` cannot stand beside `{word}`"))),
        None => Ok((word, body)),
    }
}

fn title(word: &str, body: &Node, spec: &StepSpec) -> String {
    let object = || Some(format!("{}/{}", body.get("kind")?.text()?, body.get("metadata")?.get("name")?.text()?));
    let named = body.text().or_else(|| body.get("resource").or_else(|| body.get("to"))?.text());
    let named = named.and_then(|text| text.lines().next());
    let subject = spec.fault.as_ref().map(ToString::to_string).or_else(|| named.map(str::to_owned)).or_else(object);
    subject.map_or_else(|| word.to_owned(), |subject| format!("{word} {subject}"))
}

impl Action {
    fn compile(spec: StepSpec, step: &Node, body: &Node, files: &Files) -> Result<Self, Diagnostic> {
        let namespace = spec.namespace;
        Ok(if spec.apply.is_some() {
            let objects = manifests(body, files)?;
            if let Some(unnamed) = objects.iter().find(|object| object.field("/metadata/name").is_empty()) {
                return Err(
                    Diagnostic::new("`apply` needs a name; use `create` with `generateName`").at(unnamed.place())
                );
            }
            Self::Apply { objects, namespace }
        } else if spec.create.is_some() {
            let copies = spec.copies.map(u32::from);
            if copies > Some(MAX_COPIES) {
                return Err(step.near("copies").error(format!("the limit is {MAX_COPIES} copies")));
            }
            Self::Create { objects: manifests(body, files)?, namespace, copies }
        } else if let Some(target) = spec.patch {
            let targets = targets(body, "patch", &["with", "type", "subresource"], None)?;
            let patch = with(body)?.to_value();
            let natural = match &patch {
                Value::Object(_) => PatchType::Merge,
                Value::Array(_) => PatchType::Json,
                _ => return Err(with(body)?.error("a patch is a map, or a list of JSON patch operations")),
            };
            Self::Patch {
                targets,
                patch,
                patch_type: target.patch_type.unwrap_or(natural),
                subresource: target.subresource,
            }
        } else if spec.label.is_some() {
            let targets = targets(body, "label", &["with"], None)?;
            with(body)?.read::<BTreeMap<String, Value>>()?;
            let labels: Value = with(body)?.entries().map(|(key, value)| (key, value.text())).collect();
            let patch = json!({"metadata": {"labels": labels}});
            Self::Patch { targets, patch, patch_type: PatchType::Merge, subresource: None }
        } else if spec.taint.is_some() {
            Self::Taint {
                targets: targets(body, "taint", &["with"], Some("nodes"))?,
                taints: Taint::compile(with(body)?)?,
            }
        } else if let Some(target) = spec.delete {
            deletion(target, body, namespace.as_deref(), files)?
        } else if let Some(span) = spec.sleep {
            Self::Sleep(span.into())
        } else if let Some(settle) = spec.settle {
            let quiet = settle.quiet.unwrap_or(DEFAULT_QUIET);
            let within = settle.within.unwrap_or(DEFAULT_SETTLE);
            Self::Settle { quiet: quiet.into(), within: within.into() }
        } else if let Some(upgrade) = spec.upgrade {
            let (to, force) = match upgrade {
                Either::Short(to) => (to, false),
                Either::Full(spec) => (spec.to, spec.force),
            };
            if !is_deferred(&to) {
                to.parse::<Release>().map_err(|error| body.near("to").error(error))?;
            }
            Self::Upgrade { to, force }
        } else if let Some(target) = spec.reboot {
            Self::Reboot(match target {
                Either::Short(name) if name.contains('/') => Selection::named(body, &name, None),
                Either::Short(name) => Selection::named(body, &format!("nodes/{name}"), None),
                Either::Full(_) => targets(body, "reboot", &[], Some("nodes"))?,
            })
        } else if let Some(group) = spec.join {
            Self::Join(Box::new(group))
        } else if let Some(name) = spec.leave {
            // As for `reboot`, the name may come with its kind.
            let is_node = |(kind, _): &(&str, &str)| ["node", "nodes", "no"].contains(kind);
            Self::Leave(name.split_once('/').filter(is_node).map_or(&*name, |(_, name)| name).to_owned())
        } else if let Some(fault) = spec.fault {
            fault.validate(body)?;
            Self::Fault(fault)
        } else if let Some(mocks) = spec.mock {
            Self::Mock(mocks)
        } else if let Some(text) = spec.script {
            Self::Script { text, within: spec.within.unwrap_or(DEFAULT_SCRIPT).into() }
        } else if let Some(check) = spec.expect {
            let within = check.within.unwrap_or(DEFAULT_WITHIN).into();
            let hold = check.hold.map(Into::into);
            Self::Expect { check: Check::compile(body)?.into(), within, hold, save: spec.save }
        } else {
            assert!(spec.install.is_some());
            Self::Install
        })
    }

    /// Whether it only waits or looks.
    pub(crate) fn is_passive(&self) -> bool {
        matches!(self, Self::Expect { .. } | Self::Sleep(_) | Self::Settle { .. })
    }

    /// The objects that it sends.
    pub(crate) fn objects(&self) -> &[Manifest] {
        match self {
            Self::Apply { objects, .. } | Self::Create { objects, .. } => objects,
            _ => &[],
        }
    }

    /// The selections that it writes to.
    pub(crate) fn targets(&self) -> &[Selection] {
        match self {
            Self::Patch { targets, .. } | Self::Taint { targets, .. } | Self::Reboot(targets) => {
                std::slice::from_ref(targets)
            }
            Self::Delete { targets, .. } => targets,
            _ => &[],
        }
    }
}

/// The selection of a write, which may have the keys in `extra` too.
fn targets(body: &Node, word: &str, extra: &[&str], default_kind: Option<&str>) -> Result<Selection, Diagnostic> {
    let selects = |key: &str| ["resource", "namespace", "selector", "where"].contains(&key);
    if let Some((key, _)) = body.entries().find(|(key, _)| !selects(key) && !extra.contains(key)) {
        return Err(body.key_error(key, format!("`{key}` means nothing for `{word}`")));
    }
    Selection::compile(body, default_kind)
}

fn with(body: &Node) -> Result<&Node, Diagnostic> {
    body.get("with").ok_or_else(|| body.error("the key `with` is missing"))
}

fn deletion(
    target: Either<TargetSpec>,
    body: &Node,
    namespace: Option<&str>,
    files: &Files,
) -> Result<Action, Diagnostic> {
    let (targets, cascade, within) = match target {
        Either::Full(spec) => {
            let mut selection = targets(body, "delete", &["cascade", "within"], None)?;
            selection.namespace = selection.namespace.or(namespace.map(str::to_owned));
            (vec![selection], spec.cascade, spec.within)
        }
        Either::Short(name) if has_extension(name.as_ref(), &["yaml", "yml", "json"]) || name.ends_with('/') => {
            let objects = manifests(body, files)?;
            (objects.iter().rev().map(|object| Selection::of_manifest(body, object, namespace)).collect(), None, None)
        }
        Either::Short(name) => (vec![Selection::named(body, &name, namespace)], None, None),
    };
    Ok(Action::Delete {
        targets,
        cascade: cascade.unwrap_or_default(),
        within: within.unwrap_or(DEFAULT_WITHIN).into(),
    })
}

impl std::fmt::Display for Rejection {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let code = self.code.map(|code| format!(" with code {code}")).unwrap_or_default();
        let message = self.message.as_ref().map(|regex| format!(" whose message has /{regex}/")).unwrap_or_default();
        write!(f, "a refusal{code}{message}")
    }
}

impl Rejection {
    /// Whether a refusal is the one that it asks for.
    pub(crate) fn fits(&self, code: u16, message: &str) -> bool {
        self.code.is_none_or(|wanted| wanted == code) && self.message.as_ref().is_none_or(|it| it.is_match(message))
    }

    fn compile(spec: RejectedSpec, node: &Node) -> Result<Self, Diagnostic> {
        if spec.code.is_none() && spec.message.is_none() {
            return Err(node.error("`rejected` needs a `code` or a `message`, or any mistake in the write would pass"));
        }
        let message = node.get("message").map(|message| match (message.text(), message.get("regex")) {
            (Some(part), _) => Regex::new(&regex::escape(part)).map_err(|error| message.error(error)),
            (_, Some(pattern)) if message.pairs().len() == 1 => regex_of(pattern, false),
            _ => Err(message.error("expected a part of the message, or `{regex: ...}`")),
        });
        Ok(Self { code: spec.code, message: message.transpose()? })
    }
}
