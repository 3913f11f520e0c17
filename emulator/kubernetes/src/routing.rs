//! Routes the HTTP calls that containers make.
//!
//! A host named `NAME.NAMESPACE.svc` leads to a ready endpoint of that Service, which DNS and
//! kube-proxy do on a real cluster. Any other host is looked up on the emulated network as it is. A
//! machine that is cut off reaches nothing.
//!
//! Upstream: `k8s.io/kubernetes/pkg/proxy/iptables/proxier.go`.
//!
//! Differences: the first ready address in the Endpoints takes every call, where kube-proxy picks
//! one at random for each connection.

use http::{Request, Response};
use k8s_openapi::api::core::v1::{Endpoints, Service};
use kubestage_sim::{Body, NetworkError};
use tower::BoxError;

use crate::context::Context;
use crate::host::Machine;
use crate::machinery::Key;

/// Sends `request` from a container on the machine `from`.
pub(crate) async fn call(
    context: &Context,
    from: &Machine,
    request: Request<Body>,
) -> Result<Response<Body>, BoxError> {
    let uri = request.uri();
    let host = uri.host().unwrap_or_default();
    let port = uri
        .port_u16()
        .unwrap_or(if uri.scheme_str() == Some("https") {
            443
        } else {
            80
        });
    let mut address = format!("{host}:{port}");
    if !from.is_connected() {
        return Err(format!("dial tcp {address}: connect: network is unreachable").into());
    }
    let service = host
        .trim_end_matches(".cluster.local")
        .strip_suffix(".svc")
        .and_then(|name| name.split_once('.'));
    if let Some((name, namespace)) = service {
        let context = &context.shared_view();
        context.informer::<Service>().synced().await;
        context.informer::<Endpoints>().synced().await;
        address = endpoint(context, &Key::new(namespace, name), port)
            .ok_or(NetworkError::Refused(address))?;
    }
    Ok(context.network.call_at(&address, request).await?)
}

/// The address of a ready pod behind a Service's port.
pub(crate) fn endpoint(context: &Context, service: &Key, port: u16) -> Option<String> {
    let endpoints = context.informer::<Endpoints>().get(service)?;
    let service = context.informer::<Service>().get(service)?;
    let name = &service
        .spec
        .as_ref()?
        .ports
        .iter()
        .flatten()
        .find(|served| served.port == i32::from(port))?
        .name;
    endpoints.subsets.iter().flatten().find_map(|subset| {
        let target = subset
            .ports
            .iter()
            .flatten()
            .find(|target| target.name == *name)?;
        Some(format!(
            "{}:{}",
            subset.addresses.as_ref()?.first()?.ip,
            target.port
        ))
    })
}
