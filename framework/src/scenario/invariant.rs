//! Compiles an invariant: a check that must hold, or must never pass, for the whole of a run.
//!
//! `never` has two short forms, which are spelt out here. With only a `where`, it forbids the
//! objects that pass that. With only a selection, it forbids the objects themselves.

use std::sync::Arc;

use crate::{
    check::{Bounds, Check, CheckSpec},
    input::{Diagnostic, Key, Node, schema_only},
    outcome::WarningKind,
};

const KEYS: [Key; 3] = [
    Key::of::<CheckSpec>(
        "never",
        "Fails as soon as any one selected object passes the check.",
    ),
    Key::of::<CheckSpec>(
        "always",
        "Fails as soon as a selected object does not pass the check. A new object is given time to get its fields.",
    ),
    Key::of::<Vec<WarningKind>>(
        "waive",
        "Warnings that are not to be given for this invariant.",
    ),
];

schema_only!(InvariantSpec, |generator| Key::object_schema(
    "Something that must hold throughout.",
    &KEYS,
    generator
));

#[derive(Clone, Debug)]
pub(crate) struct Invariant {
    pub(crate) node: Node,
    /// `never`, as against `always`.
    pub(crate) forbids: bool,
    pub(crate) check: Arc<Check>,
}

impl Invariant {
    pub(super) fn compile(node: &Node) -> Result<Self, Diagnostic> {
        node.check_keys(&KEYS)?;
        node.read_key::<Vec<WarningKind>>("waive")?;
        let (forbids, body) = match (node.get("never"), node.get("always")) {
            (Some(body), None) => (true, body),
            (None, Some(body)) => (false, body),
            _ => {
                let error = node.error("an invariant has either `never` or `always`");
                return Err(error.help("start each with a `-` of its own"));
            }
        };
        if let Some(key) = ["within", "for"]
            .into_iter()
            .find(|key| body.get(key).is_some())
        {
            return Err(body.key_error(
                key,
                format!("an invariant holds throughout, so it takes no `{key}`"),
            ));
        }
        let mut check = Check::compile(body)?;
        if check.test.is_none() && check.count.is_none() {
            if !forbids {
                let help = "to say that an object is always there, add `count: {min: 1}`";
                return Err(body.error("the invariant has no check").help(help));
            }
            match check.selection.filter.take() {
                Some(filter) => check.test = Some(filter),
                None => check.count = Some(Bounds::AT_LEAST_ONE),
            }
        }
        Ok(Self {
            node: node.clone(),
            forbids,
            check: check.into(),
        })
    }
}
