//! Device plugins that come back after a reboot.
//!
//! A plugin runs in a pod, so it registers only after the kubelet is up and has admitted the pods
//! that were on the node. The kubelet still knows the resource from its checkpoint, with no healthy
//! device, so it rejects the pods that need one. This is the effect of `readCheckpoint`.
//!
//! Upstream: `k8s.io/kubernetes/pkg/kubelet/cm/devicemanager/manager.go`.
//!
//! Differences: no plugin really runs. The devices come back after the delay that the scenario
//! gives them in `registersAfter`.

use std::collections::BTreeMap;
use std::time::Duration;

use super::Kubelet;
use super::numa::Managers;
use crate::Hardware;
use crate::version::Fact;

/// How long the plugin of each resource takes, for those that take any time.
fn delays(hardware: &Hardware) -> BTreeMap<&str, Duration> {
    let mut delays = BTreeMap::<&str, Duration>::new();
    for device in hardware
        .devices
        .iter()
        .filter(|device| !device.plugin_delay().is_zero())
    {
        let delay = delays.entry(&device.name).or_default();
        *delay = device.plugin_delay().max(*delay);
    }
    delays
}

/// Withholds the devices of a machine that has rebooted, until their plugins register. A kubelet
/// before 1.27 trusts its checkpoint, so nothing is withheld from it.
pub(super) fn await_after_reboot(hardware: &Hardware, managers: &mut Managers) {
    let delays = delays(hardware);
    for (resource, devices) in &mut managers.devices {
        devices.awaits_plugin = delays.contains_key(resource.as_str())
            && managers.version.is(Fact::NeedsHealthyDevices);
    }
}

impl Kubelet {
    /// The resources whose plugins are not back yet.
    pub(super) fn awaited_plugins(&self) -> Vec<String> {
        let state = self.state.lock();
        let awaited = state
            .managers
            .devices
            .iter()
            .filter(|(_, devices)| devices.awaits_plugin);
        awaited.map(|(resource, _)| resource.clone()).collect()
    }

    /// Lets each awaited plugin register after its delay.
    pub(super) async fn register_plugins(&self) {
        let delays = delays(&self.machine.hardware);
        let register = async |resource: String| {
            self.context
                .clock
                .work(delays.get(resource.as_str()).copied().unwrap_or_default())
                .await;
            tracing::debug!(
                node = %self.machine.name,
                %resource,
                "the device plugin has registered again"
            );
            self.machine.log(
                "kubelet",
                &format!("Got registration request from device plugin with resource {resource}"),
            );
            self.state
                .lock()
                .managers
                .devices
                .entry(resource)
                .or_default()
                .awaits_plugin = false;
            self.node_changed.notify_one();
        };
        futures::future::join_all(self.awaited_plugins().into_iter().map(register)).await;
    }
}
