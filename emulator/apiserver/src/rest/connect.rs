//! `exec`, `attach`, `portforward` and `proxy`, up to the moment at which a real server opens a
//! connection.
//!
//! The options are read, admission sees them as a CONNECT, and the target is looked up, each with
//! the real errors. A request that passes all that is refused by name, unless it is for a node's
//! [`journal`].
//!
//! Upstream: `k8s.io/kubernetes/pkg/registry/core/pod/strategy.go`,
//! `k8s.io/kubernetes/pkg/registry/core/node/strategy.go`,
//! `k8s.io/kubernetes/pkg/registry/core/service/storage/storage.go`.

use std::net::IpAddr;

use serde_json::{Value, json};

use super::journal;
use crate::admission::{self, Operation};
use crate::call::Call;
use crate::json::Json;
use crate::ownership::Object;
use crate::status::{ApiError, Result, Subject};

/// `path` is what follows `proxy` in the request's path.
pub(crate) async fn connect(
    call: Call<'_>,
    path: &str,
) -> Result<http::Response<kubestage_sim::Body>> {
    find_target(call, path).await?;
    if journal::is_asked_for(&call, path)
        && let Some(response) = journal::read(&call)?
    {
        return Ok(response);
    }
    Err(ApiError::bad_request(format_args!(
        "{}/{} is not supported: kubestage runs no containers and opens no connections to them",
        call.resource.plural, call.subresource
    )))
}

async fn find_target(call: Call<'_>, path: &str) -> Result<()> {
    if call.dry_run {
        return Err(ApiError::bad_request("dryRun is not supported"));
    }
    let mut options = Object::new(options(&call, path)?);
    let none = Object::default();
    admission::mutate(call, Operation::Connect, &mut options, &none).await?;
    admission::validate(call, Operation::Connect, &options, &none).await?;
    if call.subresource == "proxy" {
        return find_proxy_target(call);
    }
    let pod = call.require()?.value();
    if call.subresource != "portforward" {
        container(&pod, options.value.text("container"))?;
    }
    match pod.text("spec.nodeName") {
        "" => Err(ApiError::bad_request(format_args!(
            "pod {} does not have a host assigned",
            call.name
        ))),
        node => find_kubelet(&call, node),
    }
}

fn options(call: &Call, path: &str) -> Result<Value> {
    let query = call.query;
    let mut options = json!({});
    call.kind().label(&mut options);
    match call.subresource {
        "proxy" => options.set_non_empty("path", path),
        "portforward" => {
            for port in query.all("ports").flat_map(|list| list.split(',')) {
                options.push("ports", parse_port(port)?);
            }
        }
        _ => {
            for stream in ["stdin", "stdout", "stderr", "tty"]
                .into_iter()
                .filter(|stream| query.flag(stream))
            {
                options.set(stream, true);
            }
            options.set_non_empty("container", query.get("container"));
        }
    }
    if call.subresource == "exec" {
        let command: Vec<_> = query.all("command").collect();
        options["command"] = Some(command).filter(|command| !command.is_empty()).into();
    }
    Ok(options)
}

fn parse_port(text: &str) -> Result<u16> {
    let is_number = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    text.parse().ok().filter(|_| is_number).ok_or_else(|| {
        let cause = if is_number {
            "value out of range"
        } else {
            "invalid syntax"
        };
        ApiError::bad_request(format_args!(
            "cannot convert to []int32: strconv.ParseUint: parsing {text:?}: {cause}"
        ))
    })
}

/// The container that a request is for. The request need not name it if the pod has only one.
pub(super) fn container<'a>(pod: &'a Value, asked: &'a str) -> Result<&'a str> {
    let lists = [
        "spec.initContainers",
        "spec.containers",
        "spec.ephemeralContainers",
    ];
    let all: Vec<_> = lists
        .iter()
        .flat_map(|path| pod.list(path))
        .map(|container| container.text("name"))
        .collect();
    let name = pod.name();
    let problem = match (asked, pod.list("spec.containers")) {
        ("", [only]) => return Ok(only.text("name")),
        ("", _) => format!(
            "a container name must be specified for pod {name}, choose one of: [{}]",
            all.join(" ")
        ),
        _ if all.contains(&asked) => return Ok(asked),
        _ => format!("container {asked} is not valid for pod {name}"),
    };
    Err(ApiError::bad_request(problem))
}

/// Fails unless the node exists and has an address.
pub(super) fn find_kubelet(call: &Call, name: &str) -> Result<()> {
    // The real server words this with the resource of the request, so it may speak of a pod with
    // the node's name.
    let node = call
        .server
        .get("nodes", "", name)
        .ok_or_else(|| call.resource.subject(name).not_found())?;
    match node.value().list("status.addresses") {
        [] => Err(ApiError::unclassified(
            "no preferred addresses found; known addresses: []",
        )),
        _ => Ok(()),
    }
}

/// A proxy's target is written `NAME`, `NAME:PORT` or `SCHEME:NAME:PORT`.
fn find_proxy_target(call: Call) -> Result<()> {
    let (name, port) = match call.name.split(':').collect::<Vec<_>>()[..] {
        [name] => (name, ""),
        [name, port] | ["" | "http" | "https", name, port] if !name.is_empty() => (name, port),
        _ => {
            return Err(ApiError::bad_request(format_args!(
                "invalid {} request {:?}",
                call.resource.singular, call.name
            )));
        }
    };
    let target = Call { name, ..call };
    match call.resource.plural.as_str() {
        "nodes" => find_kubelet(&call, name),
        "services" => find_endpoint(&target, port, call.name),
        _ => match target.require()?.value().at("status.podIPs")[0]
            .text("ip")
            .parse::<IpAddr>()
        {
            Ok(address) if is_global_unicast(address) => Ok(()),
            _ => Err(ApiError::bad_request("address not allowed")),
        },
    }
}

fn is_global_unicast(address: IpAddr) -> bool {
    let is_local = match address {
        IpAddr::V4(address) => address.is_link_local() || address.is_broadcast(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    };
    !(is_local || address.is_loopback() || address.is_multicast() || address.is_unspecified())
}

/// `port` is the name or the number of one of the Service's ports.
fn find_endpoint(call: &Call, port: &str, as_written: &str) -> Result<()> {
    let unavailable = |message: String| ApiError::new(503, "ServiceUnavailable", message);
    let name = call.name;
    let mut port_name = port.to_owned();
    if let Ok(number) = port.parse::<i64>() {
        let service = call.require()?.value();
        let found = service
            .list("spec.ports")
            .iter()
            .find(|each| each["port"] == number);
        let found = found.ok_or_else(|| {
            unavailable(format!(
                "no service port {number} found for service {name:?}"
            ))
        })?;
        port_name = found.text("name").to_owned();
    }
    let endpoints = call.server.get("endpoints", call.namespace, name);
    let endpoints = endpoints
        .ok_or_else(|| Subject::new("", "services", name).not_found())?
        .value();
    let is_pod = |address: &Value| {
        let pod = call
            .server
            .get("pods", call.namespace, address.text("targetRef.name"));
        address.text("targetRef.namespace") == call.namespace
            && pod.is_some_and(|pod| {
                pod.value()
                    .list("status.podIPs")
                    .iter()
                    .any(|own| own["ip"] == address["ip"])
            })
    };
    let serves = |subset: &Value| {
        subset
            .list("ports")
            .iter()
            .any(|each| each.text("name") == port_name)
            && subset.list("addresses").iter().any(is_pod)
    };
    match endpoints.list("subsets") {
        [] => Err(unavailable(format!(
            "no endpoints available for service {name:?}"
        ))),
        subsets if subsets.iter().any(serves) => Ok(()),
        _ => Err(unavailable(format!(
            "no endpoints available for service {as_written:?}"
        ))),
    }
}
