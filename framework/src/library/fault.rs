//! Faults for a test that is written in Rust.
//!
//! A [`Fault`] is a builder for the same settings as a scenario's `fault` step. It is checked by
//! the same rules, and injected by the same code.

use std::{num::NonZeroU64, sync::Arc, time::Duration};

use kubestage_cluster::SpecError;
use kubestage_sim::Verb;

use crate::{
    runner::{self, Injected},
    scenario::{FaultSpec, FaultType},
    world::World,
};

/// Something that goes wrong. Its settings are the keys of a scenario's `fault`, and each type
/// takes the same ones.
///
/// ```
/// use kubestage::{Fault, FaultType};
///
/// let conflict = Fault::new(FaultType::Error).component("mine").resource("configmaps").code(409);
/// ```
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct Fault(FaultSpec);

/// A fault that has been put in force. It stays so when this is dropped.
pub struct InjectedFault(pub(super) Arc<Injected>);

impl InjectedFault {
    /// Whether it has hit anything yet. A test that does not ask may pass because its fault missed.
    pub fn has_struck(&self) -> bool {
        self.0.has_struck()
    }
}

impl Fault {
    /// A fault with no setting yet.
    pub fn new(kind: FaultType) -> Self {
        Self(FaultSpec::new(kind))
    }

    /// Only this component or fake, such as `kubelet`.
    pub fn component(self, name: impl Into<String>) -> Self {
        Self(FaultSpec {
            component: Some(name.into()),
            ..self.0
        })
    }

    /// The node that reboots, loses power or is cut off.
    pub fn node(self, name: impl Into<String>) -> Self {
        Self(FaultSpec {
            node: Some(name.into()),
            ..self.0
        })
    }

    /// Only requests for this kind, as kubectl names it.
    pub fn resource(self, kind: impl Into<String>) -> Self {
        Self(FaultSpec {
            resource: Some(kind.into()),
            ..self.0
        })
    }

    /// Only this class of request. By default, writes.
    pub fn verb(self, verb: Verb) -> Self {
        Self(FaultSpec {
            verb: Some(verb),
            ..self.0
        })
    }

    /// The first request to hit, counting from 1.
    pub fn nth(self, nth: NonZeroU64) -> Self {
        Self(FaultSpec {
            nth: Some(nth),
            ..self.0
        })
    }

    /// How many requests to hit. By default one, or all for as long as it [lasts](Self::lasting).
    pub fn times(self, times: NonZeroU64) -> Self {
        Self(FaultSpec {
            times: Some(times),
            ..self.0
        })
    }

    /// The HTTP status of an error. By default, 500.
    pub fn code(self, code: u16) -> Self {
        Self(FaultSpec {
            code: Some(code),
            ..self.0
        })
    }

    /// The extra time of a latency, or the age of a stale list.
    pub fn by(self, span: Duration) -> Self {
        Self(FaultSpec {
            by: Some(span.into()),
            ..self.0
        })
    }

    /// How long after its injection it starts.
    pub fn after(self, delay: Duration) -> Self {
        Self(FaultSpec {
            after: Some(delay.into()),
            ..self.0
        })
    }

    /// How long it lasts. In a scenario this is `for`.
    pub fn lasting(self, span: Duration) -> Self {
        Self(FaultSpec {
            lasts: Some(span.into()),
            ..self.0
        })
    }

    /// Checks it against its type and the cluster, and spells its kind as a plural.
    pub(super) fn resolve(self, world: &World) -> Result<FaultSpec, SpecError> {
        let mut spec = self.0;
        let settings = serde_json::json!(spec);
        let given = settings
            .as_object()
            .into_iter()
            .flat_map(|settings| settings.keys().map(String::as_str));
        spec.check_keys(&given.collect::<Vec<_>>())
            .map_err(|misfit| SpecError::new("fault", misfit.to_string()))?;
        if let Some(node) = &spec.node {
            world
                .cluster
                .machines()
                .host(node)
                .map_err(|error| SpecError::new("node", error.to_string()))?;
        }
        if let Some(word) = &mut spec.resource {
            let unknown =
                |_| SpecError::new("resource", format!("the cluster has no kind `{word}`"));
            *word = runner::catalog_of(world)
                .named(word)
                .map_err(unknown)?
                .id
                .plural
                .clone();
        }
        Ok(spec)
    }
}
