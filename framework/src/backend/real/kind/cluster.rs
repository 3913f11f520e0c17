//! One kind cluster, from `kind create` to `kind delete`.
//!
//! Only its control plane is wanted. So once it is up, its add-ons and its Node are deleted, and a
//! scenario meets no node, pod or StorageClass but its own. The node's kubelet goes on running the
//! control plane from static pods. That kubelet registers only when it starts, and without its Node
//! it makes neither a lease nor mirror pods.

use std::{
    fs,
    net::IpAddr,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Command, Stdio},
};

use kubestage_apiserver::https;
use tempfile::TempDir;
use tower::BoxError;

use super::{Loan, clean_up, inventory::Inventory};
use crate::backend::real::{Server, binaries, existing, objects::Id, programs};

/// No network plugin or kube-proxy, since nothing runs there. No leader election, since a busy
/// machine would lose it.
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
            leader-elect: "false"
        scheduler:
          extraArgs:
            leader-elect: "false"
"#;

/// Clusters boot one at a time. Together they starve each other, and kubeadm gives up on them.
static BOOTING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

/// Where kind puts its volume provisioner.
const STORAGE_NAMESPACE: &str = "local-path-storage";

pub(in crate::backend::real) fn find() -> Result<PathBuf, BoxError> {
    binaries::on_path("kind", None)
        .ok_or_else(|| "kind is not on PATH; see https://kind.sigs.k8s.io".into())
}

/// A cluster that is up.
pub(super) struct Cluster {
    handle: Handle,
    server: Server,
    webhook_address: Option<IpAddr>,
    /// What it held before its first run.
    when_new: Inventory,
}

impl Cluster {
    pub(super) async fn create(image: Option<&str>) -> Result<Self, BoxError> {
        let name = format!("kubestage-{}", &https::new_secret()[..8]);
        let folder = tempfile::Builder::new().prefix("kubestage-").tempdir()?;
        let handle = Handle {
            program: find()?,
            name,
            folder,
        };
        handle.create(image).await?;

        let config = existing::read(&handle.kubeconfig(), None).await?;
        // The controller manager makes this account, so it is at work by then.
        let account = "/api/v1/namespaces/default/serviceaccounts/default";
        programs::await_path(&config, account, || std::future::ready(None)).await?;
        let server = Server::new(config)?;
        let nodes = server.get("/api/v1/nodes").await?;
        let webhook_address = existing::kind_bridge(&nodes["items"]);
        let stripped = clean_up::strip(&server, is_unwanted).await;
        let when_new =
            stripped.map_err(|cause| format!("cannot take kind's add-ons out: {cause}"))?;
        Ok(Self {
            handle,
            server,
            webhook_address,
            when_new,
        })
    }

    pub(super) fn loan(&self) -> Loan {
        Loan {
            kubeconfig: self.handle.kubeconfig(),
            webhook_address: self.webhook_address,
        }
    }

    /// Undoes what the last run did. The error says what could not be undone.
    pub(super) async fn clean_up(&self) -> Result<(), BoxError> {
        clean_up::restore(&self.server, &self.when_new).await
    }
}

/// Whether an object of a new cluster belongs to its node or its add-ons.
fn is_unwanted(id: &Id) -> bool {
    match id.plural.as_str() {
        "nodes" | "csinodes" | "pods" | "deployments" | "replicasets" | "storageclasses" => true,
        // These expire by themselves, which would look like a run's doing.
        "events" | "certificatesigningrequests" => true,
        "leases" => id.namespace == "kube-node-lease",
        "services" | "endpoints" | "endpointslices" => id.namespace != "default",
        "namespaces" => id.name == STORAGE_NAMESPACE,
        _ => id.namespace == STORAGE_NAMESPACE,
    }
}

/// What kind knows a cluster by. Dropping it deletes the cluster, also one that never came up.
struct Handle {
    program: PathBuf,
    name: String,
    folder: TempDir,
}

impl Handle {
    fn kubeconfig(&self) -> PathBuf {
        self.folder.path().join("kubeconfig")
    }

    fn command(&self, verb: &str) -> Command {
        let mut command = Command::new(&self.program);
        command
            .args([verb, "cluster", "--name", &self.name])
            .stdin(Stdio::null());
        // Naming the kubeconfig keeps kind away from the user's own.
        command.arg("--kubeconfig").arg(self.kubeconfig());
        // In a group of its own, Ctrl-C cannot cut a deletion short.
        command.process_group(0);
        command
    }

    async fn create(&self, image: Option<&str>) -> Result<(), BoxError> {
        let config = self.folder.path().join("kind.yaml");
        fs::write(&config, CONFIG)?;
        let mut create = tokio::process::Command::from(self.command("create"));
        create.arg("--config").arg(config).kill_on_drop(true);
        create.args(image.iter().flat_map(|image| ["--image", image]));
        let _turn = BOOTING.lock().await;
        let output = create.output().await?;
        if !output.status.success() {
            return Err(programs::exit_report("kind create cluster", &output.stderr).into());
        }
        Ok(())
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        if !self
            .command("delete")
            .output()
            .is_ok_and(|output| output.status.success())
        {
            eprintln!("cannot delete the kind cluster {}", self.name);
        }
    }
}
