//! A real etcd and kube-apiserver on loopback, for the tasks that compare kubestage with them.
//!
//! The programs come from `PATH`. They get free ports, and a temporary folder for their data, keys
//! and logs. One administrator authenticates with a token from a file. Dropping the
//! [`ControlPlane`] ends both programs and removes the folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use kube::config::Kubeconfig;
use kubestage_sim::resource::Resource;
use tempfile::TempDir;

use crate::command::{Background, eventually, find_program, free_port, output};

/// A client for the cluster of `kubeconfig`, which never goes through a proxy.
pub async fn client(kubeconfig: &Path) -> Result<kube::Client> {
    let kubeconfig = Kubeconfig::read_from(kubeconfig)?;
    let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await?;
    // HTTPS_PROXY would apply even to loopback.
    config.proxy_url = None;
    Ok(config.try_into()?)
}

/// The real control plane, configured as the one that the conformance cases are recorded from.
pub struct ControlPlane {
    pub apiserver: Background,
    pub etcd: Background,
    folder: TempDir,
}

impl ControlPlane {
    /// Without the ServiceAccount admission plugin, as no controller creates the default accounts.
    pub fn start() -> Result<Self> {
        Self::start_with(&["--disable-admission-plugins=ServiceAccount"])
    }

    /// With these flags for kube-apiserver, and otherwise its default admission plugins.
    pub fn start_with(flags: &[&str]) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let port = free_port()?;
        let etcd_url = format!("http://127.0.0.1:{}", free_port()?);
        write_credentials(folder.path(), port)?;
        let mut etcd = etcd_command(&etcd_url)?;
        let mut apiserver = apiserver_command(&etcd_url, port)?;
        etcd.current_dir(&folder);
        apiserver.current_dir(&folder).args(flags);
        let plane = Self {
            etcd: Background::start(&mut etcd, &folder.path().join("etcd.log"))?,
            apiserver: Background::start(&mut apiserver, &folder.path().join("apiserver.log"))?,
            folder,
        };
        eventually("kube-apiserver to be ready", || plane.get("/readyz"))?;
        Ok(plane)
    }

    /// Starts kube-controller-manager, and waits until it acts.
    pub fn start_controllers(&self) -> Result<Background> {
        let mut command = Command::new(find_program("kube-controller-manager")?);
        command.current_dir(&self.folder).args([
            "--kubeconfig=kubeconfig",
            "--leader-elect=false",
            "--secure-port=0",
            "--service-account-private-key-file=sa.key",
            "--root-ca-file=certs/apiserver.crt",
            // It creates this folder, by default under /usr.
            "--flex-volume-plugin-dir=flex",
        ]);
        let controllers = Background::start(&mut command, &self.path("controllers.log"))?;
        let default_account = Resource::new("v1", "serviceaccounts").object("default", "default");
        eventually("the controllers to start", || self.get(&default_account))?;
        Ok(controllers)
    }

    /// A path in the control plane's temporary folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.path("kubeconfig")
    }

    pub fn kubectl(&self) -> Command {
        let mut kubectl = Command::new("kubectl");
        kubectl
            .arg("--kubeconfig")
            .arg(self.kubeconfig())
            .arg("--cache-dir")
            .arg(self.path("cache"));
        kubectl
    }

    pub async fn client(&self) -> Result<kube::Client> {
        client(&self.kubeconfig()).await
    }

    pub fn get(&self, path: &str) -> Result<String> {
        output(self.kubectl().args(["get", "--raw", path]))
    }
}

/// Writes the key that signs service accounts' tokens, and the administrator's token and
/// kubeconfig.
fn write_credentials(folder: &Path, port: u16) -> Result<()> {
    // The recorded cases show which kind of key signs tokens, so it must be this kind.
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
    fs::write(folder.join("sa.key"), key.serialize_pem())?;
    fs::write(folder.join("sa.pub"), key.public_key_pem())?;
    let token = kubestage_sim::wire::new_secret();
    fs::write(
        folder.join("tokens.csv"),
        format!("{token},admin,1,system:masters\n"),
    )?;
    let kubeconfig = serde_json::json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "real", "cluster": {
            "server": format!("https://127.0.0.1:{port}"),
            "certificate-authority": folder.join("certs/apiserver.crt"),
        }}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": "real", "context": {"cluster": "real", "user": "admin"}}],
        "current-context": "real",
    });
    Ok(fs::write(
        folder.join("kubeconfig"),
        kubeconfig.to_string(),
    )?)
}

fn etcd_command(url: &str) -> Result<Command> {
    let peer = format!("http://127.0.0.1:{}", free_port()?);
    let mut etcd = Command::new(find_program("etcd")?);
    etcd.args(["--data-dir=etcd", "--unsafe-no-fsync"]).args([
        format!("--listen-client-urls={url}"),
        format!("--advertise-client-urls={url}"),
        format!("--listen-peer-urls={peer}"),
        format!("--initial-advertise-peer-urls={peer}"),
        format!("--initial-cluster=default={peer}"),
    ]);
    Ok(etcd)
}

fn apiserver_command(etcd_url: &str, port: u16) -> Result<Command> {
    let mut apiserver = Command::new(find_program("kube-apiserver")?);
    apiserver.args([
        format!("--etcd-servers={etcd_url}"),
        format!("--secure-port={port}"),
    ]);
    apiserver.args([
        "--cert-dir=certs",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        // A webhook Service without endpoints then fails before any cluster address is dialled.
        "--enable-aggregator-routing=true",
        "--service-cluster-ip-range=10.0.0.0/24",
        "--service-account-key-file=sa.pub",
        "--service-account-signing-key-file=sa.key",
        "--service-account-issuer=https://localhost",
        "--token-auth-file=tokens.csv",
        "--authorization-mode=RBAC",
        "--allow-privileged=true",
    ]);
    Ok(apiserver)
}
