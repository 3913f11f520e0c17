//! Lists the pods behind each Service, as Endpoints and as EndpointSlices.
//!
//! A sync finds the pods that the Service selects and that have an address. It groups them by the
//! port numbers that they serve, since a named target port can differ from pod to pod. Each group
//! is one subset of the Endpoints, and one slice for each hundred pods. A Service without a
//! selector is left to [`mirroring`](super::mirroring).
//!
//! Upstream: `k8s.io/kubernetes/pkg/controller/endpoint/endpoints_controller.go`,
//! `k8s.io/kubernetes/pkg/controller/endpointslice/endpointslice_controller.go`,
//! `k8s.io/endpointslice/reconciler.go`.
//!
//! Differences: one controller writes both kinds, and only for IPv4. Each sync shares the pods out
//! among the slices afresh, so a pod can move to another slice. The endpoints have no zones or
//! topology hints.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::FutureExt;
use k8s_openapi::api::core::v1::{
    EndpointAddress, EndpointPort, EndpointSubset, Endpoints, ObjectReference, Pod, Service,
    ServicePort, ServiceSpec,
};
use k8s_openapi::api::discovery::v1::{self as discovery, EndpointConditions, EndpointSlice};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::{Controller, gather};
use crate::context::Context;
use crate::machinery::labels::{self, Labels};
use crate::machinery::meta::{self, Meta};
use crate::machinery::{ApiResult, Deletion, Key};
use crate::pod::{self, ContainerType, PodExt};

pub(super) const SERVICE_NAME: &str = "kubernetes.io/service-name";
pub(super) const MANAGED_BY: &str = "endpointslice.kubernetes.io/managed-by";
const SLICE_SIZE: usize = 100;
/// Endpoints hold no more addresses than this.
const CAPACITY: usize = 1000;

pub(super) fn start(context: &Context) {
    let controller = Controller::new(context, "endpoint-controller");
    let services = controller.follow::<Service>();
    let queue = controller.queue.clone();
    let pods = controller.pods.clone();
    controller.pods.on_change(move |old, new| {
        let Some(pod) = new.or(old) else { return };
        // A change of a pod matters only if it changes one of these.
        let visible = |pod: &Arc<Pod>| {
            address(pod).map(|ip| {
                (
                    ip.to_owned(),
                    pod.is_ready(),
                    pod.is_deleting(),
                    pod.label_map().clone(),
                )
            })
        };
        let mut candidates = services.in_namespace(pod.namespace_str());
        candidates.retain(|service| selector(service).is_some());
        if candidates.is_empty() || old.and_then(visible) == new.and_then(visible) {
            return;
        }
        for service in candidates {
            let selects = |pod: &Arc<Pod>| {
                selector(&service)
                    .is_some_and(|wanted| labels::contains(pod.label_map(), Some(wanted)))
            };
            if old.into_iter().chain(new).any(selects) {
                queue.add_after(service.key(), gather(pods.count() / 10));
            }
        }
    });
    // Deleted Endpoints are made again if their Service still exists.
    let queue = controller.queue.clone();
    let services = controller.context.informer::<Service>();
    controller
        .context
        .informer::<Endpoints>()
        .on_delete(move |gone| {
            if services.get(&gone.key()).is_some() {
                queue.add(gone.key());
            }
        });
    controller.follow_owned::<Service, EndpointSlice>();
    controller.run(|controller, key| sync(controller, key).boxed());
}

/// The selector of a Service whose endpoints this controller keeps.
fn selector(service: &Service) -> Option<&Labels> {
    let spec = service
        .spec
        .as_ref()
        .filter(|spec| spec.type_.as_deref() != Some("ExternalName"))?;
    spec.selector
        .as_ref()
        .filter(|selector| !selector.is_empty())
}

fn address(pod: &Pod) -> Option<&str> {
    if pod.has_ended() {
        None
    } else {
        pod.status.as_ref()?.pod_ip.as_deref()
    }
}

/// A port that endpoints serve.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Port {
    pub name: Option<String>,
    pub number: i32,
    pub protocol: Option<String>,
    pub app_protocol: Option<String>,
}

/// Pods by the ports that they serve.
type Groups = BTreeMap<Vec<Port>, Vec<Arc<Pod>>>;

/// The port on which `pod` serves a Service's `port`, or `None` if it has no port of that name.
fn resolve(port: &ServicePort, pod: &Pod) -> Option<Port> {
    let number = match &port.target_port {
        None => port.port,
        Some(IntOrString::Int(number)) => *number,
        Some(IntOrString::String(name)) => {
            let lasting = pod::containers(pod.pod_spec())
                .filter(|(container_type, _)| *container_type != ContainerType::Init);
            let mut ports = lasting.flat_map(|(_, container)| container.ports.iter().flatten());
            ports
                .find(|own| own.name.as_ref() == Some(name) && own.protocol == port.protocol)?
                .container_port
        }
    };
    Some(Port {
        name: port.name.clone(),
        number,
        protocol: port.protocol.clone(),
        app_protocol: port.app_protocol.clone(),
    })
}

async fn sync(controller: &Controller, key: Key) -> ApiResult {
    let existing = controller.cache::<Endpoints>().await.get(&key);
    let Some(service) = controller.cache::<Service>().await.get(&key) else {
        let Some(existing) = existing else {
            return Ok(());
        };
        tracing::debug!(service = %key, "deleting the endpoints, as their service has gone");
        return controller
            .api
            .delete::<Endpoints>(&key, Deletion::of(&*existing))
            .await;
    };
    if service.is_deleting() {
        return Ok(());
    }
    let Some((spec, wanted)) = service.spec.as_ref().zip(selector(&service)) else {
        return Ok(());
    };
    let wanted = LabelSelector {
        match_labels: Some(wanted.clone()),
        match_expressions: None,
    };
    let mut groups = Groups::new();
    for pod in controller
        .pods
        .select(key.namespace(), &wanted)
        .into_iter()
        .filter(|pod| address(pod).is_some())
    {
        let ports: Vec<_> = spec
            .ports
            .iter()
            .flatten()
            .filter_map(|port| resolve(port, &pod))
            .collect();
        if !ports.is_empty() || spec.ports.as_ref().is_none_or(Vec::is_empty) {
            groups.entry(ports).or_default().push(pod);
        }
    }
    let mut labels = service.label_map().clone();
    if spec.cluster_ip.as_deref() == Some("None") {
        labels.insert("service.kubernetes.io/headless".to_owned(), String::new());
    }

    let mut endpoints = existing.as_deref().cloned().unwrap_or_else(|| Endpoints {
        metadata: meta::named(key.namespace(), key.name()),
        subsets: None,
    });
    endpoints.subsets =
        Some(subsets(&service, spec, &groups)).filter(|subsets| !subsets.is_empty());
    let mut own_labels = labels.clone();
    own_labels.insert(
        "endpoints.kubernetes.io/managed-by".into(),
        "endpoint-controller".into(),
    );
    endpoints.metadata.labels = Some(own_labels);
    if existing.as_deref() != Some(&endpoints) {
        tracing::debug!(service = %key, pods = groups.values().map(Vec::len).sum::<usize>(), "writing the endpoints, as the service or its pods have changed");
        match existing {
            Some(_) => controller.api.update(&endpoints).await?,
            None => controller.api.create(&endpoints).await?,
        };
    }
    write_slices(controller, &service, slices(&service, spec, groups, labels)).await
}

fn target(pod: &Pod) -> Option<ObjectReference> {
    Some(ObjectReference {
        api_version: None,
        resource_version: None,
        ..meta::reference(pod)
    })
}

/// A pod has a DNS name under a Service only if its `subdomain` names that Service.
fn hostname(service: &Service, pod: &Pod) -> Option<String> {
    let spec = pod.pod_spec();
    if spec.subdomain == service.metadata.name {
        spec.hostname.clone()
    } else {
        None
    }
}

fn subsets(service: &Service, spec: &ServiceSpec, groups: &Groups) -> Vec<EndpointSubset> {
    let everyone = spec.publish_not_ready_addresses == Some(true);
    let subsets = groups.iter().map(|(ports, pods)| {
        let addresses = |ready: bool| {
            let listed = pods.iter().filter(|pod| everyone || !pod.is_deleting());
            let listed = listed.filter(|pod| (everyone || pod.is_ready()) == ready);
            let listed = listed.take(CAPACITY).map(|pod| EndpointAddress {
                ip: address(pod).unwrap_or_default().to_owned(),
                hostname: hostname(service, pod),
                node_name: pod.pod_spec().node_name.clone(),
                target_ref: target(pod),
            });
            Some(listed.collect::<Vec<_>>()).filter(|listed| !listed.is_empty())
        };
        let ports = ports.iter().cloned().map(
            |Port {
                 name,
                 number,
                 protocol,
                 app_protocol,
             }| EndpointPort {
                name,
                port: number,
                protocol,
                app_protocol,
            },
        );
        let ports = Some(ports.collect::<Vec<_>>()).filter(|ports| !ports.is_empty());
        EndpointSubset {
            addresses: addresses(true),
            not_ready_addresses: addresses(false),
            ports,
        }
    });
    subsets
        .filter(|subset| subset.addresses.is_some() || subset.not_ready_addresses.is_some())
        .collect()
}

/// The slices that the Service should have. One with no pods still has a slice, which is empty.
#[allow(
    clippy::useless_conversion,
    reason = "which fields are optional depends on the version of k8s-openapi"
)]
fn slices(
    service: &Service,
    spec: &ServiceSpec,
    groups: Groups,
    mut labels: Labels,
) -> Vec<EndpointSlice> {
    labels.insert(SERVICE_NAME.to_owned(), service.name_str().to_owned());
    labels.insert(
        MANAGED_BY.to_owned(),
        "endpointslice-controller.k8s.io".to_owned(),
    );
    let metadata = ObjectMeta {
        generate_name: Some(format!("{}-", service.name_str())),
        namespace: service.metadata.namespace.clone(),
        owner_references: Some(vec![meta::controller_reference(service)]),
        labels: Some(labels),
        ..ObjectMeta::default()
    };
    let empty = EndpointSlice {
        metadata,
        address_type: "IPv4".to_owned(),
        ..EndpointSlice::default()
    };
    let endpoint = |pod: &Arc<Pod>| discovery::Endpoint {
        addresses: address(pod).map(str::to_owned).into_iter().collect(),
        conditions: Some(EndpointConditions {
            ready: Some(
                spec.publish_not_ready_addresses == Some(true)
                    || (pod.is_ready() && !pod.is_deleting()),
            ),
            serving: Some(pod.is_ready()),
            terminating: Some(pod.is_deleting()),
        }),
        hostname: hostname(service, pod),
        node_name: pod.pod_spec().node_name.clone(),
        target_ref: target(pod),
        ..discovery::Endpoint::default()
    };
    let mut slices = Vec::new();
    for (ports, pods) in groups {
        let ports = slice_ports(ports);
        let filled = |pods: &[Arc<Pod>]| EndpointSlice {
            endpoints: pods.iter().map(endpoint).collect::<Vec<_>>().into(),
            ports: ports.clone(),
            ..empty.clone()
        };
        slices.extend(pods.chunks(SLICE_SIZE).map(filled));
    }
    if slices.is_empty() {
        vec![empty]
    } else {
        slices
    }
}

pub(super) fn slice_ports(ports: Vec<Port>) -> Option<Vec<discovery::EndpointPort>> {
    let ports = ports.into_iter().map(
        |Port {
             name,
             number,
             protocol,
             app_protocol,
         }| discovery::EndpointPort {
            name: Some(name.unwrap_or_default()),
            port: Some(number),
            protocol,
            app_protocol,
        },
    );
    Some(ports.collect::<Vec<_>>()).filter(|ports| !ports.is_empty())
}

/// Reuses the Service's slices in order, then creates those that are missing or deletes those that
/// are left over.
async fn write_slices(
    controller: &Controller,
    service: &Service,
    wanted: Vec<EndpointSlice>,
) -> ApiResult {
    let mut existing = controller
        .cache::<EndpointSlice>()
        .await
        .by_controller()
        .get(service.uid_str())
        .into_iter();
    for mut slice in wanted {
        let Some(old) = existing.next() else {
            controller.api.create(&slice).await?;
            continue;
        };
        slice.metadata = ObjectMeta {
            labels: slice.metadata.labels,
            ..old.metadata.clone()
        };
        if slice != *old {
            controller.api.update(&slice).await?;
        }
    }
    for surplus in existing {
        controller
            .api
            .delete::<EndpointSlice>(&surplus.key(), Deletion::of(&*surplus))
            .await?;
    }
    Ok(())
}
