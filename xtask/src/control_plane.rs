//! A real etcd and kube-apiserver on loopback, and the child processes that go with them.

use std::fs::{self, File};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use kube::config::Kubeconfig;
use tempfile::TempDir;

/// A program running in the background, which ends when this is dropped.
pub struct Background(pub Child);

impl Background {
    /// Starts `command` with its output going to `log`.
    pub fn start(command: &mut Command, log: &Path) -> Result<Self> {
        let log = File::create(log)?;
        let child = command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn();
        Ok(Self(child.with_context(|| format!("cannot start {}", command.get_program().display()))?))
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        // Either call fails only if the program has already ended.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Runs `command` to its end and returns what it printed.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot start {}", command.get_program().display()))?;
    ensure!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// Repeats `attempt` until it succeeds, for at most a minute.
pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        match attempt() {
            Ok(value) => return Ok(value),
            Err(error) if Instant::now() > deadline => return Err(error.context(format!("gave up waiting for {what}"))),
            Err(_) => std::thread::sleep(Duration::from_millis(50)),
        }
    }
}

/// Where `program` is on `PATH`.
pub fn find_program(program: &str) -> Result<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    match std::env::split_paths(&path).map(|folder| folder.join(program)).find(|file| file.is_file()) {
        Some(file) => Ok(file),
        None => bail!("{program} is not on PATH; docs/fidelity.md says where to get it"),
    }
}

pub fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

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
        let file = |name: &str| folder.path().join(name);
        let port = free_port()?;
        let client = free_port()?;
        let peer = free_port()?;
        let client = format!("http://127.0.0.1:{client}");
        let peer = format!("http://127.0.0.1:{peer}");
        let mut secret = [0; 16];
        ring::rand::SecureRandom::fill(&ring::rand::SystemRandom::new(), &mut secret).ok().context("no entropy")?;
        let token = format!("{:032x}", u128::from_le_bytes(secret));
        // The recorded cases show the kind of key that signs tokens.
        let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        fs::write(file("sa.key"), key.serialize_pem())?;
        fs::write(file("sa.pub"), key.public_key_pem())?;
        fs::write(file("tokens.csv"), format!("{token},admin,1,system:masters\n"))?;
        fs::write(
            file("kubeconfig"),
            serde_json::to_vec(&serde_json::json!({
                "apiVersion": "v1",
                "kind": "Config",
                "clusters": [{"name": "real", "cluster": {
                    "server": format!("https://127.0.0.1:{port}"),
                    "certificate-authority": file("certs/apiserver.crt"),
                }}],
                "users": [{"name": "admin", "user": {"token": token}}],
                "contexts": [{"name": "real", "context": {"cluster": "real", "user": "admin"}}],
                "current-context": "real",
            }))?,
        )?;

        let mut etcd = Command::new(find_program("etcd")?);
        etcd.current_dir(&folder).args(["--data-dir=etcd", "--unsafe-no-fsync"]).args([
            format!("--listen-client-urls={client}"),
            format!("--advertise-client-urls={client}"),
            format!("--listen-peer-urls={peer}"),
            format!("--initial-advertise-peer-urls={peer}"),
            format!("--initial-cluster=default={peer}"),
        ]);
        let mut apiserver = Command::new(find_program("kube-apiserver")?);
        apiserver.current_dir(&folder).args([format!("--etcd-servers={client}"), format!("--secure-port={port}")]);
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
        apiserver.args(flags);
        let plane = Self {
            etcd: Background::start(&mut etcd, &file("etcd.log"))?,
            apiserver: Background::start(&mut apiserver, &file("apiserver.log"))?,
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
        eventually("the controllers to start", || self.get("/api/v1/namespaces/default/serviceaccounts/default"))?;
        Ok(controllers)
    }

    /// A place in the folder that goes with the control plane.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.path("kubeconfig")
    }

    pub fn kubectl(&self) -> Command {
        let mut kubectl = Command::new("kubectl");
        kubectl.arg("--kubeconfig").arg(self.kubeconfig()).arg("--cache-dir").arg(self.path("cache"));
        kubectl
    }

    pub async fn client(&self) -> Result<kube::Client> {
        client(&self.kubeconfig()).await
    }

    pub fn get(&self, path: &str) -> Result<String> {
        output(self.kubectl().args(["get", "--raw", path]))
    }
}
