//! What a step does, as an enum.
//!
//! Three matches over [`Action`] have an arm for every variant, so the compiler shows what a new
//! one needs. [`Action::footprint`] tells the rest of the framework what the step touches, the
//! validator checks it against the cluster, and the runner carries it out.

use std::{sync::Arc, time::Duration};

use kubestage_cluster::NodeGroup;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{FaultSpec, Taint};
use crate::{
    check::{Check, Selection},
    input::Manifest,
    scenario::Mocks,
};

/// A `label` step is a [`Patch`](Self::Patch). Every other action has a variant of its name.
#[derive(Clone, Debug)]
pub(crate) enum Action {
    Apply {
        objects: Vec<Manifest>,
        namespace: Option<String>,
    },
    Create {
        objects: Vec<Manifest>,
        namespace: Option<String>,
        copies: Option<u32>,
    },
    Patch {
        targets: Selection,
        patch: Value,
        patch_type: PatchType,
        subresource: Option<String>,
    },
    Taint {
        targets: Selection,
        taints: Vec<Taint>,
    },
    Delete {
        targets: Vec<Selection>,
        cascade: Cascade,
        within: Duration,
    },
    Sleep(Duration),
    Settle {
        quiet: Duration,
        within: Duration,
    },
    Install,
    Upgrade {
        to: String,
        force: bool,
    },
    Reboot(Selection),
    Join(Box<NodeGroup>),
    Leave(String),
    Fault(FaultSpec),
    Mock(Mocks),
    Script {
        text: String,
        within: Duration,
    },
    Expect {
        check: Arc<Check>,
        within: Duration,
        hold: Option<Duration>,
        save: Option<String>,
    },
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum PatchType {
    Merge,
    Json,
    Strategic,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all(deserialize = "lowercase"))]
pub(crate) enum Cascade {
    #[default]
    Background,
    Foreground,
    Orphan,
}

/// What a step does to the cluster, as far as the checks after it are concerned.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Effect {
    /// It only waits or looks.
    Waits,
    /// It asks for a change. Several such steps in a row count as one change.
    Changes,
    /// It breaks something.
    Disrupts,
    /// It sets something up, and no check is expected to follow from that alone.
    Prepares,
    /// It may do anything.
    Unknown,
}

/// What a step touches.
pub(crate) struct Footprint<'a> {
    pub(crate) effect: Effect,
    /// The objects that it sends.
    pub(crate) objects: &'a [Manifest],
    /// The selections that it acts on.
    pub(crate) targets: &'a [Selection],
    /// Whether a machine comes or goes, which the control plane takes a while to notice.
    pub(crate) involves_machines: bool,
}

impl Action {
    pub(crate) fn footprint(&self) -> Footprint<'_> {
        let only = |effect| Footprint {
            effect,
            objects: &[],
            targets: &[],
            involves_machines: false,
        };
        let of_machines = |effect| Footprint {
            involves_machines: true,
            ..only(effect)
        };
        match self {
            Self::Apply { objects, .. } | Self::Create { objects, .. } => Footprint {
                objects,
                ..only(Effect::Changes)
            },
            Self::Patch { targets, .. } | Self::Taint { targets, .. } => Footprint {
                targets: std::slice::from_ref(targets),
                ..only(Effect::Changes)
            },
            Self::Delete { targets, .. } => Footprint {
                targets,
                ..only(Effect::Changes)
            },
            Self::Upgrade { .. } => only(Effect::Changes),
            Self::Join(_) => of_machines(Effect::Changes),
            Self::Reboot(targets) => Footprint {
                targets: std::slice::from_ref(targets),
                ..of_machines(Effect::Disrupts)
            },
            Self::Leave(_) => of_machines(Effect::Disrupts),
            Self::Fault(fault) => Footprint {
                involves_machines: fault.node.is_some(),
                ..only(Effect::Disrupts)
            },
            Self::Mock(_) | Self::Install => only(Effect::Prepares),
            Self::Script { .. } => only(Effect::Unknown),
            Self::Expect { .. } | Self::Sleep(_) | Self::Settle { .. } => only(Effect::Waits),
        }
    }

    /// Whether it only waits or looks.
    pub(crate) fn is_passive(&self) -> bool {
        self.footprint().effect == Effect::Waits
    }

    /// The objects that it sends.
    pub(crate) fn objects(&self) -> &[Manifest] {
        self.footprint().objects
    }

    /// The selections that it acts on.
    pub(crate) fn targets(&self) -> &[Selection] {
        self.footprint().targets
    }
}
