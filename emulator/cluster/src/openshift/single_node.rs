//! Takes the API server away while the only master is down, as it runs on that machine.
//!
//! Every fake and all software under test then get "connection refused", and their watches break. A scenario's own steps
//! still get through, so that it can look at the cluster meanwhile.

use std::sync::Arc;

use kubestage_kubernetes::host::Machine;

use super::Context;
use crate::{Power, Role};

/// Starts to follow `master`. Until its first boot is over, the installer's temporary API server stands in.
pub(super) fn follow(context: &Context, master: &Arc<Machine>) {
    let (transport, machines, mut power) =
        (context.transport.clone(), context.machines.clone(), master.power_changes());
    context.spawn("single node", async move {
        let _ = power.wait_for(|power| *power == Power::Running).await;
        while power.changed().await.is_ok() {
            // Another master may have joined since.
            let is_alone = machines.all().iter().filter(|machine| machine.role == Role::Master).count() == 1;
            transport.set_away(is_alone && *power.borrow_and_update() != Power::Running);
        }
    });
}
