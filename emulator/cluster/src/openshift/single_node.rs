//! Takes the API server away while the only master reboots, as it runs on that machine.
//!
//! Every fake and all software under test then get "connection refused", and their watches break. A
//! scenario's own steps still get through, so that it can look at the cluster meanwhile.
//!
//! Differences: a loss of power leaves the API server up, so that a single node is enough to see
//! what the control plane does about a lost one.

use std::sync::Arc;

use kubestage_kubernetes::host::Machine;

use super::Context;
use crate::{Power, Role};

/// Starts to follow `master`. Through its first boot, the installer's temporary API server stands
/// in.
pub(super) fn follow(context: &Context, master: &Arc<Machine>) {
    let own = context.clone();
    let mut changes = master.power_changes();
    context.spawn("single node", async move {
        while changes
            .wait_for(|power| *power == Power::Running)
            .await
            .is_ok()
        {
            let Ok(next) = changes
                .wait_for(|power| *power != Power::Running)
                .await
                .map(|power| *power)
            else {
                return;
            };
            // Another master may have joined since.
            let is_alone = own
                .machines
                .all()
                .iter()
                .filter(|machine| machine.role == Role::Master)
                .count()
                == 1;
            if next == Power::Booting && is_alone {
                tracing::debug!("the API server is down while the only master reboots");
                own.transport.set_away(true);
                drop(changes.wait_for(|power| *power != Power::Booting).await);
                own.transport.set_away(false);
                // Real controllers restart with the machine, so they have no backoff to wait for.
                own.informers().retry_now();
            }
        }
    });
}
