//! A device plugin for each resource of a machine.
//!
//! A plugin registers with the kubelet, lists its devices with their NUMA nodes, and is asked to
//! allocate some for a container. This one writes their names into a variable of the container,
//! where the rig reads them back. The messages have the field numbers of `deviceplugin/v1beta1`.
//!
//! Upstream: `k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1/api.pb.go`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use futures::future::BoxFuture;
use prost::Message;

use super::case::Devices;
use super::cri::{Variable, Wrapper};
use super::grpc::{self, Reply, SOCKET_SUFFIX, Server, Service};
use super::jail::OWN_FOLDER;

/// What the name of each plugin's variable starts with. The resource follows.
const VARIABLE: &str = "DEVICES_OF_";

#[derive(Clone, PartialEq, Message)]
struct Registration {
    #[prost(string, tag = "1")]
    version: String,
    #[prost(string, tag = "2")]
    endpoint: String,
    #[prost(string, tag = "3")]
    resource: String,
}

#[derive(Clone, PartialEq, Message)]
struct Device {
    #[prost(string, tag = "1")]
    id: String,
    #[prost(string, tag = "2")]
    health: String,
    #[prost(message, optional, tag = "3")]
    topology: Option<Wrapper>,
}

#[derive(Clone, PartialEq, Message)]
struct NumaNode {
    #[prost(int64, tag = "1")]
    id: i64,
}

#[derive(Clone, PartialEq, Message)]
struct Wanted {
    #[prost(string, repeated, tag = "1")]
    ids: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
struct Allocation {
    #[prost(message, repeated, tag = "1")]
    containers: Vec<Wanted>,
}

#[derive(Clone, PartialEq, Message)]
struct Granted {
    #[prost(btree_map = "string, string", tag = "1")]
    variables: BTreeMap<String, String>,
}

struct Plugin {
    resource: &'static str,
    /// The NUMA node of each device.
    places: Vec<Option<u32>>,
}

/// Starts the plugins, and registers them with the kubelet whose socket is in `folder`. `boot`
/// tells its starts apart.
pub async fn register(folder: &Path, devices: &[Devices], boot: usize) -> Result<Vec<Server>> {
    let resources: BTreeSet<_> = devices.iter().map(|it| it.name).collect();
    let mut servers = Vec::new();
    for (index, resource) in resources.into_iter().enumerate() {
        let own = devices.iter().filter(|it| it.name == resource);
        let places = own
            .flat_map(|it| std::iter::repeat_n(it.numa_node, it.count as usize))
            .collect();
        let endpoint = format!("{boot}-{index}{SOCKET_SUFFIX}");
        let seen_as = format!("{OWN_FOLDER}/device-plugins/{endpoint}");
        servers.push(Server::start(
            &folder.join(&endpoint),
            seen_as,
            Arc::new(Plugin { resource, places }),
        )?);
        let registration = Registration {
            version: "v1beta1".into(),
            endpoint,
            resource: resource.into(),
        };
        grpc::call(
            &folder.join("kubelet.sock"),
            "v1beta1.Registration/Register",
            &registration,
        )
        .await?;
    }
    Ok(servers)
}

/// The resource and the NUMA node of each device that a container with these variables was given.
pub fn given(variables: &[Variable]) -> Vec<(String, Option<u32>)> {
    let mut devices = Vec::new();
    for Variable { name, value } in variables {
        let Some(resource) = name.strip_prefix(VARIABLE) else {
            continue;
        };
        let node_of = |id: &str| id.split_once("-on-")?.1.parse().ok();
        devices.extend(
            value
                .split(',')
                .map(|id| (resource.to_owned(), node_of(id))),
        );
    }
    devices.sort();
    devices
}

impl Plugin {
    fn devices(&self) -> impl Iterator<Item = Device> {
        self.places
            .iter()
            .enumerate()
            .map(|(number, place)| Device {
                id: place.map_or(number.to_string(), |node| format!("{number}-on-{node}")),
                health: "Healthy".into(),
                topology: place.map(|node| Wrapper::of([NumaNode { id: node.into() }])),
            })
    }
}

impl Service for Plugin {
    fn call<'a>(&'a self, method: &'a str, request: Bytes) -> BoxFuture<'a, Result<Reply>> {
        let grant = |wanted: Wanted| Granted {
            variables: [(format!("{VARIABLE}{}", self.resource), wanted.ids.join(","))].into(),
        };
        Box::pin(async move {
            Ok(match method {
                "ListAndWatch" => Reply::Stream(Wrapper::of(self.devices()).encode_to_vec()),
                "Allocate" => Reply::of(&Wrapper::of(
                    Allocation::decode(request)?
                        .containers
                        .into_iter()
                        .map(grant),
                )),
                _ => Reply::empty(),
            })
        })
    }
}
