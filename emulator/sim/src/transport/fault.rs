//! Faults between a client and the API server.
//!
//! A [`Fault`] pairs an [`Effect`] with a filter on the client, the verb and the resource. The
//! transport keeps the faults in force in a list, and offers each request to them. This module only
//! decides which effect strikes; the connection carries it out.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use tokio::time::Instant;

use super::{Identity, RequestKind, Verb};

/// What a fault does to a request or watch that it hits.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Effect {
    /// The client crashes, and the request is never sent.
    CrashBefore,
    /// The request takes effect, and the client crashes before it hears so.
    CrashAfter,
    /// The request takes effect, and the connection breaks before the answer.
    LoseAnswer,
    /// The server answers with this HTTP status and does nothing.
    Status(u16),
    /// The request takes this much longer.
    Latency(Duration),
    /// The server cannot be reached, and open watches break.
    Outage,
    /// A list shows the collection as it was at this resource version.
    StaleList(u64),
    /// Open watches break.
    DropWatch,
    /// Watches deliver nothing for this long, and then catch up.
    DelayWatch(Duration),
    /// Watches deliver nothing for this long, and then end with 410 Gone, so the changes in between
    /// are never seen.
    ExpireWatch(Duration),
}

/// An [`Effect`] and the requests that it hits. A field left at `None` narrows nothing.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fault {
    /// What happens.
    pub effect: Effect,
    /// Only this [actor](crate::Identity::acting_for).
    pub actor: Option<String>,
    /// Only this class of request.
    pub verb: Option<Verb>,
    /// Only this resource, by its plural name.
    pub resource: Option<String>,
    /// How many matching requests pass unharmed first.
    pub skip: u64,
    /// How many requests are hit.
    pub times: Option<u64>,
    /// How long the fault lasts.
    pub lasts: Option<Duration>,
}

impl Fault {
    /// A fault that hits every request, for ever.
    pub fn new(effect: Effect) -> Self {
        Self {
            effect,
            actor: None,
            verb: None,
            resource: None,
            skip: 0,
            times: None,
            lasts: None,
        }
    }

    pub(super) fn aims_at(&self, client: &Identity, request: &RequestKind) -> bool {
        self.actor
            .as_ref()
            .is_none_or(|actor| client.fault_names().any(|name| name == actor))
            && self.verb.is_none_or(|verb| verb == request.verb)
            && self
                .resource
                .as_ref()
                .is_none_or(|resource| *resource == request.resource)
    }

    /// Whether it may hit the renewal of a Lease, or a watch of Leases.
    pub(super) fn may_hit_leases(&self) -> bool {
        self.resource
            .as_ref()
            .is_none_or(|resource| resource == "leases")
    }
}

/// Tells whether an injected fault has struck.
#[derive(Clone, Debug, Default)]
pub struct FaultHandle(Arc<AtomicU64>);

impl FaultHandle {
    /// How many requests and watches the fault has hit.
    pub fn hits(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    pub(super) fn record_hit(&self) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }
}

/// The faults in force.
#[derive(Default)]
pub(super) struct ActiveFaults(Vec<Entry>);

struct Entry {
    fault: Fault,
    since: Instant,
    handle: FaultHandle,
}

impl ActiveFaults {
    pub(super) fn arm(&mut self, mut fault: Fault, handle: FaultHandle) {
        match fault.effect {
            // This fault is over once the transport has broken the open watches.
            Effect::DropWatch => return,
            Effect::DelayWatch(hold) | Effect::ExpireWatch(hold) => {
                // Watches that open during the hold are held too.
                fault.verb = Some(Verb::Watch);
                fault.lasts = Some(hold);
            }
            Effect::StaleList(_) => fault.verb = Some(Verb::List),
            _ => {}
        }
        self.0.push(Entry {
            fault,
            since: Instant::now(),
            handle,
        });
    }

    pub(super) fn may_hit_leases(&self) -> bool {
        self.0.iter().any(|entry| entry.fault.may_hit_leases())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The effect on this request, if any. Every fault counts the request; the oldest that is due
    /// strikes.
    pub(super) fn strike(&mut self, client: &Identity, request: &RequestKind) -> Option<Effect> {
        self.0.retain(|Entry { fault, since, .. }| {
            fault.times != Some(0) && fault.lasts.is_none_or(|lasts| since.elapsed() < lasts)
        });
        let mut effect = None;
        for Entry {
            fault,
            since,
            handle,
        } in self
            .0
            .iter_mut()
            .filter(|entry| entry.fault.aims_at(client, request))
        {
            if fault.skip > 0 {
                fault.skip -= 1;
            } else if effect.is_none() {
                fault.times = fault.times.map(|times| times - 1);
                handle.record_hit();
                // A watch that opens late is held only for what remains of the hold.
                effect = Some(match fault.effect {
                    Effect::DelayWatch(hold) => {
                        Effect::DelayWatch(hold.saturating_sub(since.elapsed()))
                    }
                    Effect::ExpireWatch(hold) => {
                        Effect::ExpireWatch(hold.saturating_sub(since.elapsed()))
                    }
                    ref other => other.clone(),
                });
            }
        }
        effect
    }
}
