//! Copies the Endpoints that somebody keeps for a Service without a selector into EndpointSlices.
//!
//! There is one slice for each set of ports and each family of addresses, and the Endpoints own
//! them. Endpoints that are only a leader's lock, or that ask to be skipped, get none.
//!
//! Upstream:
//! `k8s.io/kubernetes/pkg/controller/endpointslicemirroring/endpointslicemirroring_controller.go`,
//! `reconciler.go`, `utils.go`.

use std::collections::BTreeMap;
use std::net::IpAddr;

use futures::FutureExt;
use k8s_openapi::api::core::v1::{EndpointAddress, Endpoints, Service};
use k8s_openapi::api::discovery::v1::{Endpoint, EndpointConditions, EndpointSlice};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::Controller;
use super::endpoints::{MANAGED_BY, Port, SERVICE_NAME, slice_ports};
use crate::context::Context;
use crate::machinery::meta::{self, Meta};
use crate::machinery::{ApiResult, Deletion, Key};

const MANAGER: &str = "endpointslicemirroring-controller.k8s.io";
const SKIP: &str = "endpointslice.kubernetes.io/skip-mirror";
/// Marks Endpoints that are only a lock.
const LEADER: &str = "control-plane.alpha.kubernetes.io/leader";
const NOT_COPIED: [&str; 2] = [
    "endpoints.kubernetes.io/last-change-trigger-time",
    "kubectl.kubernetes.io/last-applied-configuration",
];
/// The most addresses of one subset that are mirrored.
const CAPACITY: usize = 1000;

pub(super) fn start(context: &Context) {
    let controller = Controller::new(context, "endpointslicemirroring-controller")
        .reporting_as("endpoint-slice-mirroring-controller");
    controller.follow::<Endpoints>();
    controller.follow::<Service>();
    controller.follow_owned::<Endpoints, EndpointSlice>();
    controller.run(|controller, key| sync(controller, key).boxed());
}

/// The index value of a mirrored slice, which is its Service's key. That also finds the slices of
/// earlier Endpoints of the same name, which an owner's UID would not.
fn mirrored_service(slice: &EndpointSlice) -> Vec<String> {
    match slice.label(SERVICE_NAME) {
        Some(name) if slice.label(MANAGED_BY) == Some(MANAGER) => {
            vec![Key::new(slice.namespace_str(), name).to_string()]
        }
        _ => Vec::new(),
    }
}

async fn sync(controller: &Controller, key: Key) -> ApiResult {
    let service = controller.cache::<Service>().await.get(&key);
    let has_no_selector =
        service.is_some_and(|it| it.spec.as_ref().is_some_and(|spec| spec.selector.is_none()));
    let endpoints = controller
        .cache::<Endpoints>()
        .await
        .get(&key)
        .filter(|endpoints| {
            has_no_selector
                && endpoints.label(SKIP) != Some("true")
                && endpoints.annotation(LEADER).is_none()
        });
    let wanted = endpoints
        .map(|endpoints| slices(controller, &endpoints))
        .unwrap_or_default();
    let mut existing = controller
        .cache::<EndpointSlice>()
        .await
        .index("mirrors", mirrored_service)
        .get(&key.to_string());
    existing.retain(|slice| !slice.is_deleting());

    for mut slice in wanted {
        // The address type of a slice cannot be changed.
        let reusable = existing
            .iter()
            .enumerate()
            .filter(|(_, old)| old.address_type == slice.address_type);
        let best = reusable
            .min_by_key(|(_, old)| old.ports != slice.ports)
            .map(|(position, _)| position);
        let Some(old) = best.map(|position| existing.remove(position)) else {
            tracing::debug!(endpoints = %key, "creating a slice to mirror the endpoints");
            controller.api.create(&slice).await?;
            continue;
        };
        let ObjectMeta {
            labels,
            annotations,
            owner_references,
            ..
        } = slice.metadata;
        slice.metadata = ObjectMeta {
            labels,
            annotations,
            owner_references,
            ..old.metadata.clone()
        };
        if slice != *old {
            tracing::debug!(
                endpoints = %key,
                slice = old.name_str(),
                "updating a slice, as the endpoints have changed"
            );
            controller.api.update(&slice).await?;
        }
    }
    for surplus in existing {
        tracing::debug!(
            endpoints = %key,
            slice = surplus.name_str(),
            "deleting a slice that mirrors nothing"
        );
        controller
            .api
            .delete::<EndpointSlice>(&surplus.key(), Deletion::of(&*surplus))
            .await?;
    }
    Ok(())
}

#[allow(
    clippy::useless_conversion,
    reason = "which fields are optional depends on the version of k8s-openapi"
)]
fn slices(controller: &Controller, endpoints: &Endpoints) -> Vec<EndpointSlice> {
    let mut groups = BTreeMap::<(&str, Vec<Port>), BTreeMap<IpAddr, Endpoint>>::new();
    let mut skipped = 0;
    for subset in endpoints.subsets.iter().flatten() {
        let ports = subset.ports.iter().flatten().cloned();
        let ports = ports.map(|port| Port {
            name: port.name,
            number: port.port,
            protocol: port.protocol,
            app_protocol: port.app_protocol,
        });
        let mut ports: Vec<Port> = ports.collect();
        ports.sort();
        let ready = subset
            .addresses
            .iter()
            .flatten()
            .map(|address| (address, true));
        let not_ready = subset
            .not_ready_addresses
            .iter()
            .flatten()
            .map(|address| (address, false));
        let addresses = ready.chain(not_ready);
        skipped += addresses.clone().count().saturating_sub(CAPACITY);
        for (address, is_ready) in addresses.take(CAPACITY) {
            let Ok(ip) = address.ip.parse::<IpAddr>() else {
                continue;
            };
            let family = if ip.is_ipv4() { "IPv4" } else { "IPv6" };
            groups
                .entry((family, ports.clone()))
                .or_default()
                .insert(ip, endpoint(ip, address, is_ready));
        }
    }
    if skipped > 0 {
        let message = format!(
            "A max of {CAPACITY} addresses can be mirrored to EndpointSlices per Endpoints subset. \
             {skipped} addresses were skipped"
        );
        controller
            .recorder
            .warning(endpoints, "TooManyAddressesToMirror", message);
    }
    let slices = groups
        .into_iter()
        .map(|((family, ports), members)| EndpointSlice {
            metadata: slice_metadata(endpoints),
            address_type: family.to_owned(),
            endpoints: members.into_values().collect::<Vec<_>>().into(),
            ports: slice_ports(ports),
        });
    slices.collect()
}

fn endpoint(ip: IpAddr, address: &EndpointAddress, is_ready: bool) -> Endpoint {
    Endpoint {
        addresses: vec![ip.to_string()],
        conditions: Some(EndpointConditions {
            ready: Some(is_ready),
            ..EndpointConditions::default()
        }),
        hostname: address.hostname.clone(),
        node_name: address.node_name.clone(),
        target_ref: address.target_ref.clone(),
        ..Endpoint::default()
    }
}

fn slice_metadata(endpoints: &Endpoints) -> ObjectMeta {
    let mut metadata = meta::from_template(Some(&endpoints.metadata), endpoints);
    metadata.generate_name = Some(format!("{}-", endpoints.name_str()));
    let labels = metadata.labels.get_or_insert_default();
    labels.insert(SERVICE_NAME.to_owned(), endpoints.name_str().to_owned());
    labels.insert(MANAGED_BY.to_owned(), MANAGER.to_owned());
    let mut annotations = metadata.annotations.take().unwrap_or_default();
    annotations.retain(|key, _| !NOT_COPIED.contains(&key.as_str()));
    metadata.annotations = Some(annotations).filter(|annotations| !annotations.is_empty());
    metadata
}
