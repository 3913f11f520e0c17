//! The taints of a `taint` step.
//!
//! They are written as for `kubectl taint`, or as the maps that a Node has. Each either adds a
//! taint, in place of one with the same key and effect, or removes one.

use k8s_openapi::api::core::v1 as core;
use serde::Deserialize;

use crate::input::{Data, Diagnostic, Node};

const EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", "NoExecute"];

/// A taint to add or to remove.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Taint {
    key: String,
    value: Option<String>,
    effect: Option<String>,
    #[serde(skip)]
    remove: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("it has no taint `{key}` to remove")]
pub(crate) struct NoSuchTaint {
    key: String,
}
impl Taint {
    /// Reads kubectl's `key=value:Effect` and `key[:Effect]-`, a map, or a list of those.
    pub(super) fn compile(node: &Node) -> Result<Vec<Self>, Diagnostic> {
        let taint = match &node.data {
            Data::List(items) if items.is_empty() => {
                return Err(node.error("the list of taints is empty"));
            }
            Data::List(items) => {
                return Ok(items
                    .iter()
                    .map(Self::compile)
                    .collect::<Result<Vec<_>, _>>()?
                    .concat());
            }
            Data::Text(text) => Self::parse(text),
            _ => node.read()?,
        };
        match taint.effect.as_deref() {
            None if !taint.remove => {
                Err(node.error("the taint needs an effect, as in `key=value:NoSchedule`"))
            }
            Some(effect) if !EFFECTS.contains(&effect) => Err(node
                .error(format!("unknown taint effect `{effect}`"))
                .suggest(effect, EFFECTS)),
            _ => Ok(vec![taint]),
        }
    }

    fn parse(text: &str) -> Self {
        let (text, remove) = text
            .strip_suffix('-')
            .map_or((text, false), |rest| (rest, true));
        let (pair, effect) = text.split_once(':').map_or((text, None), |(pair, effect)| {
            (pair, Some(effect.to_owned()))
        });
        let (key, value) = pair
            .split_once('=')
            .map_or((pair, None), |(key, value)| (key, Some(value.to_owned())));
        Self {
            key: key.to_owned(),
            value,
            effect,
            remove,
        }
    }

    /// Changes a node's taints. Removing one that is not there is an error, as with kubectl.
    pub(crate) fn apply_to(&self, taints: &mut Vec<core::Taint>) -> Result<(), NoSuchTaint> {
        let before = taints.len();
        taints.retain(|its| {
            its.key != self.key
                || self
                    .effect
                    .as_ref()
                    .is_some_and(|effect| *effect != its.effect)
        });
        if !self.remove {
            let key = self.key.clone();
            let value = self.value.clone();
            let effect = self.effect.clone().expect("a taint to add has an effect");
            taints.push(core::Taint {
                key,
                value,
                effect,
                ..Default::default()
            });
        } else if taints.len() == before {
            return Err(NoSuchTaint {
                key: self.key.clone(),
            });
        }
        Ok(())
    }
}
