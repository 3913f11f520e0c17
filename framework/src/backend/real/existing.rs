//! The `kubeconfig` backend: a cluster that exists already, and that the user names.
//!
//! A run adds nodes, CRDs and webhooks, so the cluster is refused unless it is plainly a throwaway
//! one: local, without OpenShift, and with no nodes but kind's. `--disposable` overrides that.

use std::{net::IpAddr, path::Path};

use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::Value;
use tower::BoxError;

use super::{Reached, Server, address_facing, fence::EMULATED, items, text};
use crate::backend::BackendOptions;

pub(super) async fn open(options: &BackendOptions) -> Result<Reached, BoxError> {
    let path = options
        .kubeconfig
        .as_deref()
        .ok_or("the `kubeconfig` backend needs --kubeconfig")?;
    let config = read(path, options.context.clone()).await?;
    let server = Server::new(config.clone())?;
    let groups = server.get("/apis").await?;
    let nodes = server.get("/api/v1/nodes").await?;
    if items(&nodes["items"]).any(|node| !node["metadata"]["labels"][EMULATED].is_null()) {
        return Err(format!(
            "the cluster has nodes labelled {EMULATED}, from a run that is under way or was killed"
        )
        .into());
    }
    let host = config.cluster_url.host().unwrap_or_default();
    if !options.disposable
        && let Some(doubt) = doubt(host, &groups["groups"], &nodes["items"])
    {
        let advice =
            "A run adds nodes, CRDs and webhooks to it. If that can do no harm, pass --disposable";
        return Err(format!(
            "refusing the cluster at {}: {doubt}. {advice}",
            config.cluster_url
        )
        .into());
    }
    Ok(Reached {
        config,
        webhook_address: None,
        routes_by_endpoints: false,
        owner: None,
    })
}

pub(super) async fn read(path: &Path, context: Option<String>) -> Result<kube::Config, BoxError> {
    let unusable = |error| format!("cannot use {}: {error}", path.display());
    let file = Kubeconfig::read_from(path).map_err(unusable)?;
    let options = KubeConfigOptions {
        context,
        ..Default::default()
    };
    Ok(kube::Config::from_custom_kubeconfig(file, &options)
        .await
        .map_err(unusable)?)
}

pub(super) fn is_loopback(host: &str) -> bool {
    host == "localhost"
        || host
            .trim_matches(['[', ']'])
            .parse()
            .is_ok_and(|address: IpAddr| address.is_loopback())
}

/// Why the cluster may be one that somebody relies on. Loopback alone proves nothing, as it can be
/// a tunnel.
fn doubt(host: &str, groups: &Value, nodes: &Value) -> Option<String> {
    if items(groups).any(|group| text(group, "/name").ends_with(".openshift.io")) {
        return Some(
            "it is an OpenShift cluster, whose own operators would act on the run's MachineConfigs"
                .into(),
        );
    }
    if !is_loopback(host) {
        return Some("it is not on this machine".into());
    }
    let other = items(nodes).find(|node| !text(node, "/spec/providerID").starts_with("kind://"))?;
    Some(format!(
        "its node {} is not one of kind's",
        text(other, "/metadata/name")
    ))
}

/// This machine's address on the network of kind's nodes.
pub(super) fn kind_bridge(nodes: &Value) -> Option<IpAddr> {
    let mut addresses = items(nodes).flat_map(|node| items(&node["status"]["addresses"]));
    address_facing(addresses.find_map(|address| address["address"].as_str()?.parse().ok())?).ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::doubt;

    #[test]
    fn only_a_local_cluster_with_no_node_but_kinds_is_taken_as_disposable() {
        let node =
            |provider: &str| json!([{"metadata": {"name": "n"}, "spec": {"providerID": provider}}]);
        assert_eq!(doubt("127.0.0.1", &json!([]), &json!([])), None);
        assert_eq!(doubt("[::1]", &json!([]), &node("kind://docker/a/b")), None);
        assert!(
            doubt("127.0.0.1", &json!([]), &node("aws:///i-1"))
                .unwrap()
                .contains("node n")
        );
        assert!(
            doubt("api.example.com", &json!([]), &json!([]))
                .unwrap()
                .contains("not on this machine")
        );
        assert!(
            doubt(
                "localhost",
                &json!([{"name": "config.openshift.io"}]),
                &json!([])
            )
            .unwrap()
            .contains("OpenShift")
        );
    }
}
