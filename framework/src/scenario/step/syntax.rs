//! How each step is written, and its parsing.
//!
//! [`ACTIONS`] has one row for each action: its key with the help that editors show, the keys that
//! may stand beside it, and the function that parses it. The errors about unknown and misplaced
//! keys, and the JSON Schema, all come from that table.

use std::{collections::BTreeMap, num::NonZeroU32};

use kubestage_cluster::{NodeGroup, Release};
use kubestage_sim::Span;
use schemars::JsonSchema;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::{Action, Cascade, FaultSpec, PatchType, Taint, rejection::RejectedSpec};
use crate::{
    check::{Check, CheckSpec, Selection},
    input::{
        Diagnostic, Either, Files, Key, Node, Scalar, has_extension, is_deferred, manifests,
        schema_only,
    },
    outcome::WarningKind,
    scenario::{Mocks, spec::Objects},
};

pub(crate) const DEFAULT_WITHIN: Span = Span::from_secs(5 * 60);
const DEFAULT_QUIET: Span = Span::from_secs(6 * 60);
const DEFAULT_SETTLE: Span = Span::from_secs(2 * 3600);
const DEFAULT_SCRIPT: Span = Span::from_secs(3600);
const MAX_COPIES: u32 = 200_000;

type Parsed = Result<Action, Diagnostic>;

/// How one action is written.
struct Syntax {
    key: Key,
    /// Which of [`OTHER_KEYS`] may stand beside it. `name` and `waive` always may.
    beside: &'static [&'static str],
    parse: fn(&Written<'_>) -> Parsed,
}

const ACTIONS: &[Syntax] = &[
    Syntax {
        key: Key::of::<Objects>("apply", "Creates or updates objects, by server-side apply."),
        beside: &["namespace", "rejected"],
        parse: apply,
    },
    Syntax {
        key: Key::of::<Objects>("create", "Creates objects, and fails if one exists."),
        beside: &["namespace", "rejected", "copies"],
        parse: create,
    },
    Syntax {
        key: Key::of::<TargetSpec>("patch", "Patches the selected objects."),
        beside: &["rejected"],
        parse: patch,
    },
    Syntax {
        key: Key::of::<TargetSpec>(
            "label",
            "Sets labels on the selected objects; `null` removes one.",
        ),
        beside: &["rejected"],
        parse: label,
    },
    Syntax {
        key: Key::of::<TargetSpec>(
            "taint",
            "Taints the selected nodes, as kubectl writes it: `key=value:NoSchedule`, or with a `-` at the end to remove.",
        ),
        beside: &["rejected"],
        parse: taint,
    },
    Syntax {
        key: Key::of::<Either<TargetSpec>>(
            "delete",
            "Deletes the selected objects, or those of a file, and waits until they are gone.",
        ),
        beside: &["rejected", "namespace"],
        parse: delete,
    },
    Syntax {
        key: Key::of::<Span>("sleep", "Lets cluster time pass."),
        beside: &[],
        parse: sleep,
    },
    Syntax {
        key: Key::of::<SettleSpec>(
            "settle",
            "Waits until nothing but heartbeats has been written for a while.",
        ),
        beside: &[],
        parse: settle,
    },
    Syntax {
        key: Key::of::<Empty>(
            "install",
            "Powers the machines on and starts the installer. Only as the first step; returns at once.",
        ),
        beside: &[],
        parse: install,
    },
    Syntax {
        key: Key::of::<Either<UpgradeSpec>>(
            "upgrade",
            "Asks for another release; returns at once.",
        ),
        beside: &["rejected"],
        parse: upgrade,
    },
    Syntax {
        key: Key::of::<Either<TargetSpec>>(
            "reboot",
            "Reboots a node by name, or the selected nodes; returns at once.",
        ),
        beside: &[],
        parse: reboot,
    },
    Syntax {
        key: Key::of::<NodeGroup>(
            "join",
            "Adds a group of machines, which boot and register their nodes; returns at once.",
        ),
        beside: &[],
        parse: join,
    },
    Syntax {
        key: Key::of::<String>(
            "leave",
            "Takes a node's machine away for good, without a drain, and deletes the Node.",
        ),
        beside: &[],
        parse: leave,
    },
    Syntax {
        key: Key::of::<FaultSpec>("fault", "Injects a fault; returns at once."),
        beside: &[],
        parse: fault,
    },
    Syntax {
        key: Key::of::<Mocks>("mock", "Replaces the answers of declared mocks."),
        beside: &[],
        parse: mock,
    },
    Syntax {
        key: Key::of::<String>(
            "script",
            "Runs in `sh -e` with the cluster's KUBECONFIG, and fails on an exit code other than 0.",
        ),
        beside: &["within"],
        parse: script,
    },
    Syntax {
        key: Key::of::<CheckSpec>("expect", "Waits until a check passes."),
        beside: &["save"],
        parse: expect,
    },
];

/// The keys of a step that are no action. An `include` has been replaced by its steps before they
/// are parsed.
const OTHER_KEYS: [Key; 9] = [
    Key::of::<String>("name", "What reports call the step."),
    Key::of::<Vec<WarningKind>>("waive", "Warnings that are not to be given for this step."),
    Key::of::<Span>(
        "within",
        "Beside `script`: how much cluster time it may take. By default, 1h.",
    ),
    Key::of::<String>(
        "include",
        "Runs the steps of another file, which holds a list of steps.",
    ),
    Key::of::<BTreeMap<String, Value>>("values", "Beside `include`: values for that file alone."),
    Key::of::<String>(
        "namespace",
        "Beside `apply` or `create`: the namespace of objects that name none.",
    ),
    Key::of::<NonZeroU32>(
        "copies",
        "Beside `create`: makes this many at once, named NAME-0, NAME-1 and so on.",
    ),
    Key::of::<RejectedSpec>(
        "rejected",
        "Beside a write: expects the API server to refuse it.",
    ),
    Key::of::<String>(
        "save",
        "Beside `expect`: keeps its one object, for `$(NAME.path.to.field)`.",
    ),
];

/// What a write has besides its selection. Each action takes only some of these.
const WRITE_KEYS: [Key; 5] = [
    Key::of::<Value>("with", "The patch, the labels or the taints."),
    Key::of::<PatchType>(
        "type",
        "For `patch`. By default a map is a merge patch and a list a JSON patch.",
    ),
    Key::of::<String>("subresource", "For `patch`: `status` or `scale`, say."),
    Key::of::<Cascade>(
        "cascade",
        "For `delete`: what becomes of dependents. By default, `background`.",
    ),
    Key::of::<Span>("within", "For `delete`: how long to wait. By default, 5m."),
];

fn step_keys() -> Vec<Key> {
    ACTIONS
        .iter()
        .map(|action| action.key)
        .chain(OTHER_KEYS)
        .collect()
}

fn target_keys() -> Vec<Key> {
    Selection::KEYS.into_iter().chain(WRITE_KEYS).collect()
}

schema_only!(StepSpec, |generator| {
    Key::object_schema(
        "One action, and the keys that may stand beside it.",
        &step_keys(),
        generator,
    )
});
schema_only!(TargetSpec, |generator| Key::object_schema(
    "The objects that a step acts on.",
    &target_keys(),
    generator
));

/// Takes no keys.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Empty {}

/// When the cluster counts as settled.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SettleSpec {
    /// How long nothing may be written. By default, 6m, which outlasts the longest usual backoff.
    #[serde(rename = "for")]
    quiet: Option<Span>,
    /// How long writes may go on. By default, 2h.
    within: Option<Span>,
}

/// An update of the cluster.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct UpgradeSpec {
    /// A release. It need not be in the update graph.
    #[schemars(with = "Scalar")]
    to: String,
    /// Goes ahead although preconditions fail.
    #[serde(default)]
    force: bool,
}

/// A step as it is written, with its action found.
pub(super) struct Written<'a> {
    syntax: &'static Syntax,
    /// The whole map.
    step: &'a Node,
    /// The value under the action's key.
    pub(super) body: &'a Node,
    files: &'a Files,
}

impl<'a> Written<'a> {
    /// Finds the one action of a step, and refuses any key that does not go with it.
    pub(super) fn of(step: &'a Node, files: &'a Files) -> Result<Self, Diagnostic> {
        step.check_keys(&step_keys())?;
        let mut present = ACTIONS
            .iter()
            .filter_map(|syntax| Some((syntax, step.get(syntax.key.name)?)));
        let Some((syntax, body)) = present.next() else {
            return Err(step
                .error("the step has no action")
                .suggest("", ACTIONS.iter().map(|action| action.key.name)));
        };
        let word = syntax.key.name;
        if let Some((second, _)) = present.next() {
            let second = second.key.name;
            let error =
                step.key_error(second, format!("the step has both `{word}` and `{second}`"));
            return Err(error.help("start each action with a `-` of its own"));
        }
        for (key, _) in step.entries() {
            if ![word, "name", "waive"].contains(&key) && !syntax.beside.contains(&key) {
                return Err(step.key_error(key, format!("`{key}` cannot stand beside `{word}`")));
            }
        }
        Ok(Self {
            syntax,
            step,
            body,
            files,
        })
    }

    pub(super) fn word(&self) -> &'static str {
        self.syntax.key.name
    }

    pub(super) fn parse(&self) -> Parsed {
        (self.syntax.parse)(self)
    }

    /// The selection of a write. Its map may also have those of [`WRITE_KEYS`] that are in `extra`.
    fn targets(&self, extra: &[&str], default_kind: Option<&str>) -> Result<Selection, Diagnostic> {
        self.body.check_keys(&target_keys())?;
        for (key, _) in self.body.entries() {
            let selects = Selection::KEYS.iter().any(|its| its.name == key);
            if !selects && !extra.contains(&key) {
                return Err(self
                    .body
                    .key_error(key, format!("`{key}` means nothing for `{}`", self.word())));
            }
        }
        Selection::compile(self.body, default_kind)
    }

    fn with(&self) -> Result<&Node, Diagnostic> {
        self.body
            .get("with")
            .ok_or_else(|| self.body.error("the key `with` is missing"))
    }

    /// The text of an action that is written in its short form, or `None` if it is a map.
    fn short_form(&self) -> Result<Option<String>, Diagnostic> {
        Ok(match self.body.read::<Either<IgnoredAny>>()? {
            Either::Short(text) => Some(text),
            Either::Full(_) => None,
        })
    }
}

fn apply(written: &Written<'_>) -> Parsed {
    let objects = manifests(written.body, written.files)?;
    if let Some(unnamed) = objects
        .iter()
        .find(|object| object.field("/metadata/name").is_empty())
    {
        return Err(
            Diagnostic::new("`apply` needs a name; use `create` with `generateName`")
                .at(unnamed.place()),
        );
    }
    Ok(Action::Apply {
        objects,
        namespace: written.step.read_key("namespace")?,
    })
}

fn create(written: &Written<'_>) -> Parsed {
    let copies = written
        .step
        .read_key::<NonZeroU32>("copies")?
        .map(u32::from);
    if copies > Some(MAX_COPIES) {
        return Err(written
            .step
            .near("copies")
            .error(format!("the limit is {MAX_COPIES} copies")));
    }
    let objects = manifests(written.body, written.files)?;
    Ok(Action::Create {
        objects,
        namespace: written.step.read_key("namespace")?,
        copies,
    })
}

fn patch(written: &Written<'_>) -> Parsed {
    let targets = written.targets(&["with", "type", "subresource"], None)?;
    let with = written.with()?;
    let patch = with.to_value();
    let default_type = match &patch {
        Value::Object(_) => PatchType::Merge,
        Value::Array(_) => PatchType::Json,
        _ => return Err(with.error("a patch is a map, or a list of JSON patch operations")),
    };
    let patch_type = written.body.read_key("type")?.unwrap_or(default_type);
    Ok(Action::Patch {
        targets,
        patch,
        patch_type,
        subresource: written.body.read_key("subresource")?,
    })
}

fn label(written: &Written<'_>) -> Parsed {
    let targets = written.targets(&["with"], None)?;
    // A label's value is text as it was spelt, even if it looks like a number.
    let labels: Value = written
        .with()?
        .map()?
        .iter()
        .map(|(key, value)| (key.to_text(), value.text()))
        .collect();
    let patch = json!({"metadata": {"labels": labels}});
    Ok(Action::Patch {
        targets,
        patch,
        patch_type: PatchType::Merge,
        subresource: None,
    })
}

fn taint(written: &Written<'_>) -> Parsed {
    let targets = written.targets(&["with"], Some("nodes"))?;
    Ok(Action::Taint {
        targets,
        taints: Taint::compile(written.with()?)?,
    })
}

fn delete(written: &Written<'_>) -> Parsed {
    let body = written.body;
    let namespace: Option<String> = written.step.read_key("namespace")?;
    let targets = match written.short_form()? {
        Some(name)
            if has_extension(name.as_ref(), &["yaml", "yml", "json"]) || name.ends_with('/') =>
        {
            // The objects of a file go in reverse order, as later ones may need earlier ones.
            let objects = manifests(body, written.files)?;
            objects
                .iter()
                .rev()
                .map(|object| Selection::of_manifest(body, object, namespace.as_deref()))
                .collect()
        }
        Some(name) => vec![Selection::named(body, &name, namespace.as_deref())],
        None => {
            let mut selection = written.targets(&["cascade", "within"], None)?;
            selection.namespace = selection.namespace.or(namespace);
            vec![selection]
        }
    };
    let cascade = body.read_key("cascade")?.unwrap_or(Cascade::Background);
    let within = body.read_key("within")?.unwrap_or(DEFAULT_WITHIN);
    Ok(Action::Delete {
        targets,
        cascade,
        within: within.into(),
    })
}

fn sleep(written: &Written<'_>) -> Parsed {
    Ok(Action::Sleep(written.body.read::<Span>()?.into()))
}

fn settle(written: &Written<'_>) -> Parsed {
    let SettleSpec { quiet, within } = written.body.read()?;
    Ok(Action::Settle {
        quiet: quiet.unwrap_or(DEFAULT_QUIET).into(),
        within: within.unwrap_or(DEFAULT_SETTLE).into(),
    })
}

fn install(written: &Written<'_>) -> Parsed {
    written.body.read::<Empty>()?;
    Ok(Action::Install)
}

fn upgrade(written: &Written<'_>) -> Parsed {
    let UpgradeSpec { to, force } = match written.body.read()? {
        Either::<UpgradeSpec>::Short(to) => UpgradeSpec { to, force: false },
        Either::Full(spec) => spec,
    };
    if !is_deferred(&to) {
        to.parse::<Release>()
            .map_err(|error| written.body.near("to").error(error))?;
    }
    Ok(Action::Upgrade { to, force })
}

fn reboot(written: &Written<'_>) -> Parsed {
    Ok(Action::Reboot(match written.short_form()? {
        Some(name) if name.contains('/') => Selection::named(written.body, &name, None),
        Some(name) => Selection::named(written.body, &format!("nodes/{name}"), None),
        None => written.targets(&[], Some("nodes"))?,
    }))
}

fn join(written: &Written<'_>) -> Parsed {
    Ok(Action::Join(written.body.read()?))
}

fn leave(written: &Written<'_>) -> Parsed {
    let text: String = written.body.read()?;
    // As for `reboot`, the name may come with its kind.
    let name = match text.split_once('/') {
        Some(("node" | "nodes" | "no", name)) => name,
        _ => &text,
    };
    Ok(Action::Leave(name.to_owned()))
}

fn fault(written: &Written<'_>) -> Parsed {
    let fault: FaultSpec = written.body.read()?;
    fault.validate(written.body)?;
    Ok(Action::Fault(fault))
}

fn mock(written: &Written<'_>) -> Parsed {
    Ok(Action::Mock(written.body.read()?))
}

fn script(written: &Written<'_>) -> Parsed {
    let within = written.step.read_key("within")?.unwrap_or(DEFAULT_SCRIPT);
    Ok(Action::Script {
        text: written.body.read()?,
        within: within.into(),
    })
}

fn expect(written: &Written<'_>) -> Parsed {
    let check = Check::compile(written.body)?.into();
    let within = written
        .body
        .read_key("within")?
        .unwrap_or(DEFAULT_WITHIN)
        .into();
    let hold = written.body.read_key::<Span>("for")?.map(Into::into);
    Ok(Action::Expect {
        check,
        within,
        hold,
        save: written.step.read_key("save")?,
    })
}
