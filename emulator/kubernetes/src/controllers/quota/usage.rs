//! The names that a quota can limit, and how much of each an object uses.
//!
//! [`Source`] tells from a limit's name which objects must be counted for it. [`Usage`] adds those
//! objects up. Its amounts are quantities and not plain numbers, since the status shows them in the
//! units that the objects have.
//!
//! Upstream: `k8s.io/kubernetes/pkg/quota/v1/evaluator/core/pods.go`, `services.go`,
//! `persistent_volume_claims.go`, `resource_claims.go`.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{
    PersistentVolumeClaim, Pod, PodSpec, ResourceRequirements, Service,
};
use kubestage_sim::{Quantity, QuantityFormat};
use serde::Deserialize;

use crate::controllers::resource_claims::ResourceClaim;
use crate::controllers::volumes::class_name;
use crate::machinery::meta;
use crate::machinery::typed;
use crate::pod::resources::ResourceList;
use crate::pod::{self, ContainerType, PodExt};

/// A pod's resources whose limits a quota can bound too, and whose requests it may name without
/// `requests.`.
const STANDARD: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];
const HUGE_PAGES: &str = "hugepages-";
const OF_STORAGE_CLASS: &str = ".storageclass.storage.k8s.io/";
const OF_DEVICE_CLASS: &str = ".deviceclass.resource.k8s.io/devices";
const RESOURCE_CLAIMS: &str = "count/resourceclaims.resource.k8s.io";
/// The most devices that a claim can get, and so the charge for a request for all.
const ALL_DEVICES: usize = 32;

/// The objects that use what a limit names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Source<'a> {
    Pods,
    Services,
    VolumeClaims,
    ResourceClaims,
    /// Objects of which only the number counts. `limit` is the limit's whole name, as some kinds
    /// have two.
    Objects {
        limit: &'a str,
        group: &'a str,
        plural: &'a str,
    },
    Unknown,
}

impl<'a> Source<'a> {
    pub fn of(limit: &'a str) -> Self {
        let of_class = limit.split_once(OF_STORAGE_CLASS).map(|(_, name)| name);
        match limit {
            "pods" | "count/pods" => Self::Pods,
            "services" | "count/services" | "services.nodeports" | "services.loadbalancers" => {
                Self::Services
            }
            "persistentvolumeclaims" | "count/persistentvolumeclaims" | "requests.storage" => {
                Self::VolumeClaims
            }
            "configmaps" | "replicationcontrollers" | "resourcequotas" | "secrets" => {
                Self::Objects {
                    limit,
                    group: "",
                    plural: limit,
                }
            }
            _ if matches!(
                of_class,
                Some("persistentvolumeclaims" | "requests.storage")
            ) =>
            {
                Self::VolumeClaims
            }
            _ if limit == RESOURCE_CLAIMS || limit.ends_with(OF_DEVICE_CLASS) => {
                Self::ResourceClaims
            }
            _ if is_of_pods(limit) => Self::Pods,
            _ => limit
                .strip_prefix("count/")
                .map_or(Self::Unknown, |resource| {
                    let (plural, group) = resource.split_once('.').unwrap_or((resource, ""));
                    Self::Objects {
                        limit,
                        group,
                        plural,
                    }
                }),
        }
    }
}

fn is_of_pods(limit: &str) -> bool {
    if let Some(resource) = limit.strip_prefix("limits.") {
        return STANDARD.contains(&resource);
    }
    let requested = limit.strip_prefix("requests.");
    let is_extended =
        requested.is_some_and(|name| name.contains('/') && !name.contains("kubernetes.io/"));
    let resource = requested.unwrap_or(limit);
    is_extended || STANDARD.contains(&resource) || resource.starts_with(HUGE_PAGES)
}

/// Amounts by name.
#[derive(Clone, Default)]
pub(super) struct Usage(BTreeMap<String, Quantity>);

impl Usage {
    /// The amounts of a stored object. The API server refuses a text that is no quantity, and one
    /// from a dump counts as zero.
    fn of(list: Option<&ResourceList>) -> Self {
        let entries = list.into_iter().flatten();
        Self(
            entries
                .map(|(name, text)| (name.clone(), text.0.parse().unwrap_or_default()))
                .collect(),
        )
    }

    pub fn get(&self, name: &str) -> Quantity {
        self.0.get(name).copied().unwrap_or_default()
    }

    fn add(&mut self, name: &str, amount: Quantity) {
        *self.0.entry(name.to_owned()).or_default() += amount;
    }

    pub fn add_count(&mut self, name: &str, count: usize) {
        self.add(
            name,
            Quantity::new(
                count.try_into().unwrap_or(i64::MAX),
                QuantityFormat::DecimalSi,
            ),
        );
    }

    fn add_all(&mut self, other: &Self) {
        for (name, amount) in other.0.iter() {
            self.add(name, *amount);
        }
    }

    fn raise_to(&mut self, other: &Self) {
        for (name, amount) in &other.0 {
            if *amount > self.get(name) {
                self.0.insert(name.clone(), *amount);
            }
        }
    }

    /// A pod that has ended, or should have gone by `now`, counts only for `count/pods`.
    pub fn add_pod(&mut self, pod: &Pod, now: Timestamp) {
        self.add_count("count/pods", 1);
        let grace = pod
            .metadata
            .deletion_grace_period_seconds
            .unwrap_or_default();
        let deleted = pod.metadata.deletion_timestamp.as_ref();
        if pod.has_ended()
            || deleted.is_some_and(|deleted| meta::remaining(now, deleted.0, grace).is_none())
        {
            return;
        }
        self.add_count("pods", 1);
        let spec = pod.pod_spec();
        let overhead = Self::of(spec.overhead.as_ref());
        let mut requests = Self::peak(spec, |resources| resources.requests.as_ref());
        requests.add_all(&overhead);
        for (name, amount) in requests.0 {
            self.add(&format!("requests.{name}"), amount);
            if STANDARD.contains(&name.as_str()) || name.starts_with(HUGE_PAGES) {
                self.add(&name, amount);
            }
        }
        for (name, amount) in Self::peak(spec, |resources| resources.limits.as_ref()).0 {
            self.add(&format!("limits.{name}"), amount + overhead.get(&name));
        }
    }

    /// The most that a pod's containers have at any one time, or what the pod itself says in their
    /// place.
    fn peak(spec: &PodSpec, side: fn(&ResourceRequirements) -> Option<&ResourceList>) -> Self {
        let mut lasting = Self::default();
        let mut peak = Self::default();
        for (container_type, container) in pod::containers(spec) {
            let mut needs = lasting.clone();
            needs.add_all(&Self::of(container.resources.as_ref().and_then(side)));
            peak.raise_to(&needs);
            if container_type != ContainerType::Init {
                lasting = needs;
            }
        }
        peak.0
            .extend(Self::of(spec.resources.as_ref().and_then(side)).0);
        peak
    }

    pub fn add_service(&mut self, service: &Service) {
        self.add_count("services", 1);
        self.add_count("count/services", 1);
        let Some(spec) = &service.spec else { return };
        self.add_count(
            "services.loadbalancers",
            usize::from(spec.type_.as_deref() == Some("LoadBalancer")),
        );
        self.add_count(
            "services.nodeports",
            spec.ports
                .iter()
                .flatten()
                .filter(|port| port.node_port.is_some())
                .count(),
        );
    }

    pub fn add_volume_claim(&mut self, claim: &PersistentVolumeClaim) {
        let requests = claim
            .spec
            .as_ref()
            .and_then(|spec| spec.resources.as_ref()?.requests.as_ref());
        let mut size = Self::of(requests);
        size.raise_to(&Self::of(
            claim
                .status
                .as_ref()
                .and_then(|status| status.allocated_resources.as_ref()),
        ));
        self.add_count("count/persistentvolumeclaims", 1);
        let of_class = class_name(claim).map(|class| format!("{class}{OF_STORAGE_CLASS}"));
        for prefix in of_class.into_iter().chain([String::new()]) {
            self.add_count(&format!("{prefix}persistentvolumeclaims"), 1);
            self.add(&format!("{prefix}requests.storage"), size.get("storage"));
        }
    }

    /// A request with alternatives is charged, in each class, for the largest of them.
    pub fn add_resource_claim(&mut self, claim: &ResourceClaim) {
        self.add_count(RESOURCE_CLAIMS, 1);
        // A claim need not have any requests.
        let Ok(requests) = typed::<Vec<DeviceRequest>>(&claim.spec["devices"]["requests"]) else {
            return;
        };
        for request in requests {
            let mut largest = Self::default();
            for choice in request.exactly.into_iter().chain(request.first_available) {
                let count = if choice.allocation_mode == "All" {
                    ALL_DEVICES
                } else {
                    choice.count
                };
                let mut devices = Self::default();
                devices.add_count(
                    &format!("{}{OF_DEVICE_CLASS}", choice.device_class_name),
                    count,
                );
                largest.raise_to(&devices);
            }
            self.add_all(&largest);
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DeviceRequest {
    exactly: Option<Devices>,
    first_available: Vec<Devices>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Devices {
    device_class_name: String,
    allocation_mode: String,
    count: usize,
}
