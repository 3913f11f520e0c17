//! Sets of field paths, in the form that `managedFields` stores them.
//!
//! A set is a tree, so its operations recurse over the steps that two sets share.
//!
//! Upstream: `sigs.k8s.io/structured-merge-diff/v6/fieldpath/set.go`, `serialize.go`.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::json::{self, Json};

/// A tree of paths. Each step is `f:name`, `k:{"key":...}` or `v:value`. No branch is empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct FieldSet {
    /// Whether the path that ends here is in the set.
    pub(super) member: bool,
    pub(super) children: BTreeMap<String, FieldSet>,
}

impl FieldSet {
    pub(super) fn leaf() -> Self {
        Self {
            member: true,
            children: BTreeMap::new(),
        }
    }

    pub(super) fn from_json(value: &Value) -> Option<Self> {
        let mut set = Self::default();
        for (step, child) in value.as_object()? {
            if step == "." {
                set.member = true;
            } else if step.as_bytes().get(1) == Some(&b':') {
                let child = Self::from_json(child)?;
                set.children.insert(
                    step.clone(),
                    if child.is_empty() {
                        Self::leaf()
                    } else {
                        child
                    },
                );
            } else {
                return None;
            }
        }
        Some(set)
    }

    pub(super) fn write(&self, out: &mut Vec<u8>) {
        out.push(b'{');
        if self.member && !self.children.is_empty() {
            out.extend_from_slice(br#"".":{},"#);
        }
        for (index, (step, child)) in self.children.iter().enumerate() {
            if index > 0 {
                out.push(b',');
            }
            json::write(out, step);
            out.push(b':');
            child.write(out);
        }
        out.push(b'}');
    }

    /// The set that holds only the path through these field names.
    pub(super) fn of_path(path: &str) -> Self {
        path.rsplit('.').fold(Self::leaf(), |child, name| Self {
            member: false,
            children: BTreeMap::from([(field_step(name), child)]),
        })
    }

    pub(super) fn is_empty(&self) -> bool {
        !self.member && self.children.is_empty()
    }

    /// Adds a branch unless it is empty, making its step only then.
    pub(super) fn graft(&mut self, step: impl FnOnce() -> String, child: Self) {
        if !child.is_empty() {
            self.children.insert(step(), child);
        }
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.member |= other.member;
        for (step, theirs) in &other.children {
            match self.children.get_mut(step) {
                Some(ours) => ours.add(theirs),
                None => drop(self.children.insert(step.clone(), theirs.clone())),
            }
        }
    }

    pub(super) fn subtract(&mut self, other: &Self) {
        self.member &= !other.member;
        self.children.retain(|step, ours| {
            if let Some(theirs) = other.children.get(step) {
                ours.subtract(theirs);
            }
            !ours.is_empty()
        });
    }

    /// Removes the field at a dotted path, with everything below it.
    pub(super) fn remove_tree(&mut self, path: &str) {
        let (name, rest) = path.split_once('.').unwrap_or((path, ""));
        self.children.retain(|step, child| {
            if step.strip_prefix("f:") != Some(name) {
                return true;
            }
            child.remove_tree(rest);
            !rest.is_empty() && !child.is_empty()
        });
    }

    pub(super) fn intersection(&self, other: &Self) -> Self {
        let mut common = Self {
            member: self.member && other.member,
            ..Self::default()
        };
        for (step, theirs) in &other.children {
            if let Some(ours) = self.children.get(step) {
                common.graft(|| step.clone(), ours.intersection(theirs));
            }
        }
        common
    }

    pub(super) fn includes(&self, other: &Self) -> bool {
        (self.member || !other.member)
            && other.children.iter().all(|(step, theirs)| {
                self.children
                    .get(step)
                    .is_some_and(|ours| ours.includes(theirs))
            })
    }

    /// Every path, spelled as in `.spec.containers[name="c"].image`. Shorter ones come first.
    pub(super) fn paths(&self) -> Vec<String> {
        let members = self
            .children
            .iter()
            .filter(|(_, child)| child.member)
            .map(|(step, _)| spell(step));
        let deeper = self
            .children
            .iter()
            .flat_map(|(step, child)| child.paths().into_iter().map(|rest| spell(step) + &rest));
        members.chain(deeper).collect()
    }
}

pub(super) fn field_step(name: &str) -> String {
    ["f:", name].concat()
}

/// A step as messages show it: `.name`, `[key="value"]` or `[=value]`.
pub(super) fn spell(step: &str) -> String {
    match step.split_at_checked(2).unwrap_or_default() {
        ("k:", keys) => {
            // A client may have written this step. If its keys are not JSON, none are shown.
            let keys: Value = serde_json::from_str(keys).unwrap_or_default();
            let keys: Vec<_> = keys
                .entries("")
                .map(|(key, value)| format!("{key}={value}"))
                .collect();
            format!("[{}]", keys.join(","))
        }
        ("v:", value) => format!("[={value}]"),
        (_, name) => format!(".{name}"),
    }
}
