//! A kind cluster for one run. It supplies only the control plane: its one node runs nothing of the scenario's.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Stdio,
};

use http::Method;
use kubestage_apiserver::https;
use serde_json::Value;
use tower::BoxError;

use super::{Owner, Reached, Server, binaries, existing, programs};
use crate::{backend::BackendOptions, job::Interrupt};

/// Without a network plugin or kube-proxy, kind has no DaemonSet that would take up room on the emulated nodes.
const CONFIG: &str = r#"kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
networking:
  apiServerAddress: 127.0.0.1
  disableDefaultCNI: true
  kubeProxyMode: none
nodes:
  - role: control-plane
    kubeadmConfigPatches:
      - |
        kind: ClusterConfiguration
        apiServer:
          extraArgs:
            enable-aggregator-routing: "true"
            disable-admission-plugins: ServiceAccount
        controllerManager:
          extraArgs:
            kube-api-qps: "500"
            kube-api-burst: "500"
            allocate-node-cidrs: "false"
"#;

/// These would be scheduled to the emulated nodes.
const ADD_ONS: [&str; 2] = [
    "/apis/apps/v1/namespaces/kube-system/deployments/coredns",
    "/apis/apps/v1/namespaces/local-path-storage/deployments/local-path-provisioner",
];

/// Deletes the cluster when dropped, also one that never came up.
struct Cluster {
    program: PathBuf,
    name: String,
    kubeconfig: PathBuf,
}

impl Cluster {
    /// Naming the kubeconfig keeps kind away from the user's own.
    fn command(&self, verb: &str) -> std::process::Command {
        let mut command = std::process::Command::new(&self.program);
        command
            .args([verb, "cluster", "--name", &self.name, "--kubeconfig"])
            .arg(&self.kubeconfig)
            .stdin(Stdio::null());
        command
    }
}

impl Owner for Cluster {}

impl Drop for Cluster {
    fn drop(&mut self) {
        if !self.command("delete").output().is_ok_and(|output| output.status.success()) {
            eprintln!("cannot delete the kind cluster {}", self.name);
        }
    }
}

pub(super) fn find() -> Result<PathBuf, BoxError> {
    binaries::on_path("kind", None).ok_or_else(|| "kind is not on PATH; see https://kind.sigs.k8s.io".into())
}

pub(super) async fn start(options: &BackendOptions, scratch: &Path) -> Result<Reached, BoxError> {
    let name = format!("kubestage-{}", &https::new_secret()[..8]);
    let cluster = Cluster { program: find()?, name, kubeconfig: scratch.join("kind.kubeconfig") };
    fs::write(scratch.join("kind.yaml"), CONFIG)?;
    let mut create = tokio::process::Command::from(cluster.command("create"));
    create.arg("--config").arg(scratch.join("kind.yaml")).kill_on_drop(true);
    create.args(options.image.iter().flat_map(|image| ["--image", image]));
    let output = tokio::select! {
        output = create.output() => output?,
        () = Interrupt::wait() => return Err("kind was interrupted".into()),
    };
    if !output.status.success() {
        return Err(programs::last_words("kind create cluster", &output.stderr).into());
    }

    let config = existing::read(&cluster.kubeconfig, None).await?;
    programs::await_path(&config, "/api/v1/namespaces/default/serviceaccounts/default", || std::future::ready(None))
        .await?;
    let server = Server::new(config.clone())?;
    for add_on in ADD_ONS {
        server.call(Method::DELETE, add_on, &Value::Null).await?;
    }
    let webhook_address = existing::kind_bridge(&server.get("/api/v1/nodes").await?["items"]);
    Ok(Reached { config, webhook_address, routes_by_endpoints: true, owner: Some(Box::new(cluster)) })
}
