//! The device manager: it gives out the devices that plugins offer, near the NUMA nodes of a hint.
//!
//! The devices of a resource are known by their numbers. A resource whose devices have no locality
//! gives no hints.
//!
//! Upstream: `k8s.io/kubernetes/pkg/kubelet/cm/devicemanager/manager.go`, `topology_hints.go`.
//!
//! Differences: among equally suitable devices, the real manager asks the plugin for its preference
//! or takes any. This one takes the lowest number.

use std::collections::{BTreeMap, BTreeSet};

use super::hint::{self, Mask, Offer};
use super::refusal::{AllocationError, Refusal};

/// The devices of one resource.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Devices {
    /// The NUMA nodes of each device, by its number. A device on no node has no locality.
    pub places: Vec<Mask>,
    pub in_use: BTreeSet<usize>,
    /// Whether the kubelet remembers the resource from before a reboot, and its plugin has not
    /// registered again.
    pub awaits_plugin: bool,
}

pub(crate) type DeviceManager = BTreeMap<String, Devices>;

impl Devices {
    pub(super) fn hints(&self, nodes: Mask, request: usize, reusable: &BTreeSet<usize>) -> Offer {
        if self.awaits_plugin || self.places.iter().all(|place| place.width() == 0) {
            return None;
        }
        let free: Vec<_> = self.free().map(|device| self.places[device]).collect();
        let reusable: Vec<_> = reusable.iter().map(|device| self.places[*device]).collect();
        Some(hint::generate(
            nodes,
            request,
            &self.places,
            &free,
            &reusable,
        ))
    }

    /// Takes reusable devices, then those in `mask`, then those on other nodes, then those with no
    /// locality.
    pub(super) fn allocate(
        &mut self,
        resource: &str,
        request: usize,
        mask: Option<Mask>,
        reusable: &BTreeSet<usize>,
    ) -> Result<BTreeSet<usize>, Refusal> {
        if self.awaits_plugin {
            return Err(AllocationError::NoHealthyDevices {
                resource: resource.to_owned(),
            }
            .into());
        }
        let mut free: Vec<_> = self.free().collect();
        let needed = request.saturating_sub(reusable.len());
        if free.len() < needed {
            return Err(AllocationError::TooFewDevices {
                resource: resource.to_owned(),
                needed,
                available: free.len(),
            }
            .into());
        }
        if let Some(mask) = mask {
            free.sort_by_key(|device| {
                (
                    !self.places[*device].meets(mask),
                    self.places[*device].width() == 0,
                )
            });
        }
        let taken: BTreeSet<_> = reusable.iter().copied().chain(free).take(request).collect();
        self.in_use.extend(&taken);
        Ok(taken)
    }

    fn free(&self) -> impl Iterator<Item = usize> {
        (0..self.places.len()).filter(|device| !self.in_use.contains(device))
    }
}
