//! The `binaries` backend: etcd and Kubernetes' control plane as processes on this machine.
//!
//! The programs are found in `$KUBEBUILDER_ASSETS` or on the `PATH`. They run in a private folder,
//! where each also writes its log, and the API server listens on a free port of loopback.

use std::{
    env,
    fs::{self, File},
    net::{Ipv4Addr, TcpListener},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tower::BoxError;

use super::{
    Owner, Reached,
    programs::{self, Setup},
};

/// etcd asks for no credentials, so it listens on sockets in a private folder. It wants them named
/// like hosts.
const ETCD: [&str; 2] = ["unix://clients:0", "unix://peers:0"];

const PROXY_VARIABLES: [&str; 4] = ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"];

/// Kills its programs when dropped.
struct Processes {
    running: Mutex<Vec<(&'static str, Child)>>,
    folder: PathBuf,
}

impl Processes {
    fn log(&self, program: &str) -> PathBuf {
        self.folder.join(format!("{program}.log"))
    }
}

impl Owner for Processes {
    fn ended(&self) -> BoxFuture<'_, Option<String>> {
        let mut running = self.running.lock();
        let ended = running
            .iter_mut()
            .find_map(|(program, child)| child.try_wait().ok()?.map(|_| *program));
        let report = ended.map(|program| match fs::read(self.log(program)) {
            Ok(log) => programs::exit_report(program, &log),
            Err(error) => format!("{program} ended, and its log cannot be read: {error}"),
        });
        Box::pin(std::future::ready(report))
    }
}

impl Drop for Processes {
    fn drop(&mut self) {
        for (_, child) in self.running.get_mut().iter_mut().rev() {
            // Either call fails only if the program has already ended.
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

pub(super) fn on_path(program: &str, first: Option<PathBuf>) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let mut files = first
        .into_iter()
        .chain(env::split_paths(&path))
        .map(|folder| folder.join(program));
    files
        .find(|file| file.is_file())
        .and_then(|file| std::path::absolute(file).ok())
}

pub(super) fn find(program: &str) -> Result<PathBuf, BoxError> {
    on_path(program, env::var_os("KUBEBUILDER_ASSETS").map(PathBuf::from)).ok_or_else(|| {
        format!(
            "{program} is neither in $KUBEBUILDER_ASSETS nor on PATH. The `binaries` backend needs {}. To get them: \
             `micromamba create -p DIR -c conda-forge kubernetes-server=1.34.3 etcd`, and put DIR/bin on PATH",
            programs::NAMES.join(", ")
        )
        .into()
    })
}

pub(super) async fn start(scratch: &Path) -> Result<Reached, BoxError> {
    let mut attempt = 1;
    loop {
        let folder = scratch.join(format!("control-plane-{attempt}"));
        match start_in(folder.clone()).await {
            // Another program may take the free port before the API server has bound it.
            Err(_) if attempt < 3 && has_lost_its_port(&folder) => attempt += 1,
            started => return started,
        }
    }
}

/// The API server exits with 1 whatever went wrong, so only its log tells this cause from the
/// others.
fn has_lost_its_port(folder: &Path) -> bool {
    let log = fs::read_to_string(folder.join("kube-apiserver.log"));
    log.is_ok_and(|log| log.contains("address already in use"))
}

async fn start_in(folder: PathBuf) -> Result<Reached, BoxError> {
    let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?
        .local_addr()?
        .port();
    let setup = Setup::new(port)?;
    fs::DirBuilder::new().mode(0o700).create(&folder)?;
    setup
        .files()
        .iter()
        .try_for_each(|(name, text)| fs::write(folder.join(name), text))?;

    let config = setup.config(port).await?;
    let processes = Processes {
        running: Mutex::default(),
        folder: folder.clone(),
    };
    for program in programs::NAMES {
        let mut command = Command::new(find(program)?);
        let output = File::create(processes.log(program))?;
        command
            .args(setup.arguments(program, ETCD, "127.0.0.1"))
            .current_dir(&folder)
            .stdin(Stdio::null());
        // These programs talk only to each other and to this process, so they must not use a proxy.
        for variable in PROXY_VARIABLES {
            command.env_remove(variable);
        }
        command.stdout(output.try_clone()?).stderr(output);
        let child = command
            .spawn()
            .map_err(|error| format!("cannot start {program}: {error}"))?;
        processes.running.lock().push((program, child));
        if let Some(path) = programs::sign_of_life(program) {
            programs::await_path(&config, path, || processes.ended()).await?;
        }
    }
    let webhook_address = Some(Ipv4Addr::LOCALHOST.into());
    Ok(Reached {
        config,
        webhook_address,
        routes_by_endpoints: true,
        owner: Some(Box::new(processes)),
    })
}
