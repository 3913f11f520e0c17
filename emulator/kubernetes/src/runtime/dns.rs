//! The cluster's name server, for executables.
//!
//! It answers from the cached Services and Endpoints, with the names of the Kubernetes DNS
//! specification. It also knows the names of mocks and of machines. Every other name does not
//! exist, so no look-up leaves the emulator.
//!
//! Upstream: `coredns/coredns/plugin/kubernetes/kubernetes.go`.
//!
//! Differences: there are only A records, so an `ExternalName` Service does not resolve. An
//! endpoint has a name of its own under its Service only if it has a hostname.

use std::net::Ipv4Addr;
use std::sync::Arc;

use k8s_openapi::api::core::v1::{Endpoints, Service};
use kubestage_process::Datagrams;
use simple_dns::rdata::RData;
use simple_dns::{CLASS, Packet, PacketFlag, RCODE, ResourceRecord, TYPE};

use super::{API_ADDRESS, DNS_ADDRESS, Runtime};
use crate::context::Context;
use crate::machinery::Key;

const TIME_TO_LIVE: u32 = 5;
/// More would not fit in one datagram.
const MOST_ANSWERS: usize = 24;

/// The `/etc/resolv.conf` of a pod in `namespace`.
pub(super) fn resolv_conf(namespace: &str) -> String {
    let search = format!("{namespace}.svc.cluster.local svc.cluster.local cluster.local");
    format!("search {search}\nnameserver {DNS_ADDRESS}\noptions ndots:5\n")
}

pub(super) async fn serve(runtime: Arc<Runtime>, context: Context, socket: Datagrams) {
    context.informer::<Service>().synced().await;
    context.informer::<Endpoints>().synced().await;
    let mut buffer = [0; 4096];
    while let Ok((length, client)) = socket.receive(&mut buffer).await {
        if let Some(answer) = answer(&buffer[..length], |name| runtime.resolve(&context, name)) {
            // The client may have gone.
            let _ = socket.send(&answer, client).await;
        }
    }
}

fn answer(query: &[u8], resolve: impl Fn(&str) -> Vec<Ipv4Addr>) -> Option<Vec<u8>> {
    let query = Packet::parse(query).ok()?;
    let question = query.questions.first()?;
    let addresses = resolve(&question.qname.to_string().to_ascii_lowercase());
    let mut reply = Packet::new_reply(query.id());
    reply.set_flags(
        PacketFlag::AUTHORITATIVE_ANSWER
            | PacketFlag::RECURSION_DESIRED
            | PacketFlag::RECURSION_AVAILABLE,
    );
    reply.questions.push(question.clone());
    if addresses.is_empty() {
        *reply.rcode_mut() = RCODE::NameError;
    } else if question.qtype == TYPE::A.into() {
        let record = |address: Ipv4Addr| {
            ResourceRecord::new(
                question.qname.clone(),
                CLASS::IN,
                TIME_TO_LIVE,
                RData::A(address.into()),
            )
        };
        reply
            .answers
            .extend(addresses.into_iter().take(MOST_ANSWERS).map(record));
    }
    reply.build_bytes_vec_compressed().ok()
}

impl Runtime {
    fn resolve(&self, context: &Context, name: &str) -> Vec<Ipv4Addr> {
        let labels: Vec<&str> = name.split('.').collect();
        match labels[..] {
            ["kubernetes", "default", "svc", "cluster", "local"] => vec![API_ADDRESS],
            [service, namespace, "svc", "cluster", "local"] => {
                of_service(context, &Key::new(namespace, service), None)
            }
            [host, service, namespace, "svc", "cluster", "local"] => {
                of_service(context, &Key::new(namespace, service), Some(host))
            }
            [dashed, _, "pod", "cluster", "local"] => {
                dashed.replace('-', ".").parse().into_iter().collect()
            }
            [.., "mock"] if context.network.serves(name) => vec![self.mock_address(name)],
            _ => context
                .machines
                .get(name)
                .map(|machine| machine.address)
                .into_iter()
                .collect(),
        }
    }
}

/// A Service's own address, or if it is headless or `hostname` is given, those of its ready
/// endpoints.
fn of_service(context: &Context, service: &Key, hostname: Option<&str>) -> Vec<Ipv4Addr> {
    let cluster_ip = context
        .informer::<Service>()
        .get(service)
        .and_then(|found| found.spec.as_ref()?.cluster_ip.as_ref()?.parse().ok());
    if let Some(address) = cluster_ip
        && hostname.is_none()
    {
        return vec![address];
    }
    let endpoints = context.informer::<Endpoints>().get(service);
    let subsets = endpoints
        .iter()
        .flat_map(|endpoints| endpoints.subsets.iter().flatten());
    let ready = subsets.flat_map(|subset| subset.addresses.iter().flatten());
    let named =
        ready.filter(|address| hostname.is_none() || address.hostname.as_deref() == hostname);
    named
        .filter_map(|address| address.ip.parse().ok())
        .collect()
}
