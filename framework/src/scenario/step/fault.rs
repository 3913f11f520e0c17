//! The settings of a `fault` step. The explorer's plans and the library's faults are made of the
//! same.
//!
//! All types of fault share one struct, so that a fault is written as one flat map.
//! [`FaultType::keys`] says which keys each type needs and takes, and any other is refused.

use std::{fmt, num::NonZeroU64};

use kubestage_sim::{Span, Verb};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::input::{Diagnostic, Node};

/// Something that goes wrong.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct FaultSpec {
    #[serde(rename = "type")]
    pub(crate) kind: FaultType,
    /// Only this component or fake, such as `node-tuning` or `kubelet`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) component: Option<String>,
    /// The node that reboots, loses power or is cut off.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) node: Option<String>,
    /// Only requests for this kind.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) resource: Option<String>,
    /// Only this class of request. By default, writes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) verb: Option<Verb>,
    /// The first request to hit, counting from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) nth: Option<NonZeroU64>,
    /// How many requests to hit. By default one, or with `for`, all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) times: Option<NonZeroU64>,
    /// The HTTP status of an `error`. By default, 500.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) code: Option<u16>,
    /// The extra time of a `latency`, or the age of a `staleList`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) by: Option<Span>,
    /// How long after this step the fault starts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) after: Option<Span>,
    /// How long the fault lasts.
    #[serde(rename = "for", skip_serializing_if = "Option::is_none")]
    pub(crate) lasts: Option<Span>,
    /// A `webhookTimeout` passes over the steps' own writes, also where the API server would ignore
    /// it.
    #[serde(
        default,
        rename = "spareSteps",
        skip_serializing_if = "std::ops::Not::not"
    )]
    pub(crate) spare_steps: bool,
}

/// What goes wrong.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum FaultType {
    /// The component's containers are killed.
    Crash,
    /// The component is killed just before a write.
    CrashBeforeWrite,
    /// The component is killed just after a write took effect.
    CrashAfterWrite,
    /// A write takes effect, but its answer is lost.
    LostAnswer,
    /// A request is refused with `code`.
    Error,
    /// A request takes longer, `by` so much.
    Latency,
    /// Open watches break.
    DropWatch,
    /// Watches deliver nothing `for` a time, then catch up.
    DelayWatch,
    /// Watches deliver nothing `for` a time, then end with 410 Gone.
    ExpireWatch,
    /// A list shows an earlier state, older `by` so much.
    StaleList,
    /// The API server cannot be reached `for` a time.
    Outage,
    /// A node reboots.
    Reboot,
    /// A node loses power, `for` a time or for good.
    PowerLoss,
    /// A node is cut off the network, `for` a time or for good.
    Partition,
    /// Calls to webhooks time out.
    WebhookTimeout,
}

impl FaultType {
    /// The keys that it needs, and those that it may have besides `type` and `after`.
    fn keys(self) -> (&'static [&'static str], &'static [&'static str]) {
        match self {
            Self::Crash => (&["component"], &[]),
            Self::CrashBeforeWrite | Self::CrashAfterWrite => {
                (&["component"], &["resource", "nth", "times"])
            }
            Self::LostAnswer => (&[], &["component", "resource", "nth", "times", "for"]),
            Self::Error => (
                &[],
                &[
                    "component",
                    "resource",
                    "verb",
                    "nth",
                    "times",
                    "for",
                    "code",
                ],
            ),
            Self::Latency => (
                &["by"],
                &["component", "resource", "verb", "nth", "times", "for"],
            ),
            Self::DropWatch => (&[], &["component", "resource"]),
            Self::DelayWatch | Self::ExpireWatch => (&["for"], &["component", "resource"]),
            Self::StaleList => (&[], &["component", "resource", "nth", "times", "for", "by"]),
            Self::Outage => (&["for"], &["component"]),
            Self::Reboot => (&["node"], &[]),
            Self::PowerLoss | Self::Partition => (&["node"], &["for"]),
            Self::WebhookTimeout => (&[], &["times", "for", "spareSteps"]),
        }
    }
}

impl super::Action {
    /// The component whose lists or watches this step's fault can hit. If that is a fake, it cannot
    /// share them.
    pub(crate) fn watcher_under_fault(&self) -> Option<String> {
        use FaultType::{DelayWatch, DropWatch, ExpireWatch, Outage, StaleList};
        let Self::Fault(fault) = self else {
            return None;
        };
        let hits_watches = matches!(
            fault.kind,
            DropWatch | DelayWatch | ExpireWatch | StaleList | Outage
        ) || matches!(fault.verb, Some(Verb::List | Verb::Watch));
        fault.component.clone().filter(|_| hits_watches)
    }
}

impl fmt::Display for FaultType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FaultSpec {
    pub(crate) fn new(kind: FaultType) -> Self {
        Self {
            kind,
            component: None,
            node: None,
            resource: None,
            verb: None,
            nth: None,
            times: None,
            code: None,
            by: None,
            after: None,
            lasts: None,
            spare_steps: false,
        }
    }

    /// Refuses keys that mean nothing for the fault's type. `node` is what it was read from.
    pub(crate) fn validate(&self, node: &Node) -> Result<(), Diagnostic> {
        let given: Vec<&str> = node.entries().map(|(key, _)| key).collect();
        self.check_keys(&given).map_err(|misfit| match &misfit {
            Misfit::Lacks { .. } => node.error(&misfit),
            Misfit::Idle { key, known, .. } => node
                .key_error(key, &misfit)
                .help(format!("its keys are {}", known.join(", "))),
            Misfit::Code => node.near("code").error(&misfit),
        })
    }

    /// Checks the keys that were `given` against the fault's type.
    pub(crate) fn check_keys(&self, given: &[&str]) -> Result<(), Misfit> {
        let (needed, optional) = self.kind.keys();
        if let Some(key) = needed.iter().find(|key| !given.contains(key)) {
            return Err(Misfit::Lacks {
                kind: self.kind,
                key,
            });
        }
        let known = [needed, optional, &["type", "after"]].concat();
        if let Some(key) = given.iter().find(|key| !known.contains(key)) {
            return Err(Misfit::Idle {
                kind: self.kind,
                key: (*key).to_owned(),
                known,
            });
        }
        if self.code.is_some_and(|code| !(400..600).contains(&code)) {
            return Err(Misfit::Code);
        }
        Ok(())
    }
}

/// How a fault's keys do not go with its type.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Misfit {
    #[error("a `{kind}` fault needs `{key}`")]
    Lacks { kind: FaultType, key: &'static str },
    #[error("`{key}` means nothing for a `{kind}` fault")]
    Idle {
        kind: FaultType,
        key: String,
        known: Vec<&'static str>,
    },
    #[error("the code of an error is from 400 to 599")]
    Code,
}

impl fmt::Display for FaultSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.kind)?;
        let verb = self.verb.map(|verb| format!("{verb:?}").to_lowercase());
        write_setting(f, "component", self.component.as_ref())?;
        write_setting(f, "node", self.node.as_ref())?;
        write_setting(f, "resource", self.resource.as_ref())?;
        write_setting(f, "verb", verb)?;
        write_setting(f, "nth", self.nth)?;
        write_setting(f, "times", self.times)?;
        write_setting(f, "code", self.code)?;
        write_setting(f, "by", self.by)?;
        write_setting(f, "after", self.after)?;
        write_setting(f, "for", self.lasts)
    }
}

fn write_setting(
    f: &mut fmt::Formatter<'_>,
    key: &str,
    value: Option<impl fmt::Display>,
) -> fmt::Result {
    match value {
        Some(value) => write!(f, " {key}={value}"),
        None => Ok(()),
    }
}
