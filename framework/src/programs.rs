//! Outside programs: components in any language, as processes with a kubeconfig and a webhook certificate.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io,
    net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream},
    path::{Path, PathBuf},
    process::Stdio,
    time::{Duration, Instant},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use kubestage_apiserver::https::Certificate;
use kubestage_sim::{Identity, Transport, outside};
use serde_json::{Value, json};
use tokio::process::{Child, Command};
use tokio_util::task::AbortOnDropHandle;
use tower::BoxError;

use crate::{
    endpoint::Endpoint,
    input::Manifest,
    outcome::{Cause, Failure},
    runner,
    scenario::{OutsideProgram, folder_name},
    world::World,
};

/// In real time.
const WEBHOOK_PATIENCE: Duration = Duration::from_secs(30);
const FIRST_RESTART: Duration = Duration::from_millis(100);
const LONGEST_RESTART: Duration = Duration::from_secs(5);
const LOG_LINES_SHOWN: usize = 5;

/// One outside program, with all that it is given. Dropping it kills the process.
pub(crate) struct Program {
    spec: OutsideProgram,
    variables: BTreeMap<&'static str, String>,
    webhook: SocketAddr,
    ca_bundle: String,
    log: PathBuf,
    supervisor: Option<AbortOnDropHandle<()>>,
    _endpoint: Endpoint,
}

impl Program {
    /// Writes the program's kubeconfig and certificate under `scratch`. Its log is to go into `logs`.
    pub(crate) fn prepare(spec: &OutsideProgram, world: &World, scratch: &Path, logs: &Path) -> Result<Self, BoxError> {
        let file_name = folder_name(&spec.name.replace('/', "_"));
        let home = scratch.join("programs").join(&file_name);
        let (kubeconfig, certificates) = (home.join("kubeconfig"), home.join("k8s-webhook-server/serving-certs"));
        fs::create_dir_all(&certificates)?;
        fs::create_dir_all(logs)?;
        let certificate = Certificate::generate(&["127.0.0.1", "localhost"])?;
        fs::write(certificates.join("tls.crt"), &certificate.certificate_pem)?;
        fs::write(certificates.join("tls.key"), &certificate.key_pem)?;
        let endpoint = Endpoint::open(world.control_plane.service.clone(), &spec.name, &kubeconfig)?;
        let webhook = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let text = |path: &Path| path.display().to_string();
        let variables = [
            ("KUBECONFIG", text(&kubeconfig)),
            ("TMPDIR", text(&home)),
            ("KUBESTAGE_WEBHOOK_HOST", webhook.ip().to_string()),
            ("KUBESTAGE_WEBHOOK_PORT", webhook.port().to_string()),
            ("KUBESTAGE_WEBHOOK_CERT_DIR", text(&certificates)),
        ];
        let (log, ca_bundle) =
            (logs.join(file_name.with_added_extension("log")), BASE64_STANDARD.encode(&certificate.ca_pem));
        File::create(&log)?;
        Ok(Self {
            spec: spec.clone(),
            variables: variables.into(),
            webhook,
            ca_bundle,
            log,
            supervisor: None,
            _endpoint: endpoint,
        })
    }

    /// Its manifests, with every webhook pointed from its Service to the program.
    pub(crate) fn manifests(&self) -> Vec<Manifest> {
        let mut manifests = self.spec.manifests.clone();
        for config in manifests.iter_mut().flat_map(|manifest| service_webhooks(&mut manifest.object)) {
            let path = config["service"]["path"].as_str().unwrap_or_default();
            *config = json!({"url": format!("https://{}{path}", self.webhook), "caBundle": self.ca_bundle});
        }
        manifests
    }

    /// Starts the process, keeps it running, and waits until it listens if it has a webhook.
    pub(crate) async fn start(&mut self, transport: &Transport) -> runner::Result {
        let (mut command, node) = (self.command(), &self.spec.node);
        let child = spawn(&mut command, &self.log);
        let child = child
            .map_err(|error| node.near("command").error(format!("cannot start `{}`: {error}", self.spec.command[0])))?;
        let supervisor = supervise(command, child, self.log.clone(), transport.clone(), self.spec.name.clone());
        self.supervisor = Some(AbortOnDropHandle::new(tokio::spawn(supervisor)));
        let has_webhook = self.spec.manifests.clone().iter_mut().any(|it| !service_webhooks(&mut it.object).is_empty());
        let started = Instant::now();
        while has_webhook && TcpStream::connect(self.webhook).is_err() {
            if started.elapsed() > WEBHOOK_PATIENCE {
                let summary =
                    format!("`{}` has webhooks, but does not listen on $KUBESTAGE_WEBHOOK_PORT", self.spec.name);
                return Err(Failure { site: Some(node.place.site()), ..*Failure::new(Cause::Install, summary) }.into());
            }
            pause(Duration::from_millis(10)).await;
        }
        Ok(())
    }

    fn command(&self) -> Command {
        let expand = |text: &String| {
            self.variables.iter().fold(text.clone(), |text, (name, value)| text.replace(&format!("$({name})"), value))
        };
        let folder = std::path::absolute(&self.spec.folder).unwrap_or_else(|_| self.spec.folder.clone());
        let program = &self.spec.command[0];
        let mut command = Command::new(if program.contains('/') { folder.join(program) } else { program.into() });
        command
            .args(self.spec.command[1..].iter().map(expand))
            .current_dir(folder)
            .stdin(Stdio::null())
            .kill_on_drop(true);
        // Clients prefer the cluster that they run in to a kubeconfig.
        command.env_remove("KUBERNETES_SERVICE_HOST").env_remove(crate::job::WORKER_VARIABLE);
        command.envs(&self.variables).envs(self.spec.env.iter().map(|(name, value)| (name, expand(value))));
        command
    }

    /// The end of its log, each line under its name.
    pub(crate) fn last_lines(&self) -> Vec<String> {
        let log = String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned();
        let log = anstream::adapter::strip_str(&log).to_string();
        let lines: Vec<String> = log.lines().map(|line| format!("{}: {line}", self.spec.name)).collect();
        lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].to_vec()
    }
}

/// The client configurations in a webhook configuration or a CRD that name a Service.
fn service_webhooks(object: &mut Value) -> Vec<&mut Value> {
    let mut configs: Vec<&mut Value> = if object["webhooks"].is_array() {
        object["webhooks"]
            .as_array_mut()
            .into_iter()
            .flatten()
            .filter_map(|webhook| webhook.get_mut("clientConfig"))
            .collect()
    } else {
        object.pointer_mut("/spec/conversion/webhook/clientConfig").into_iter().collect()
    };
    configs.retain(|config| config["service"].is_object());
    configs
}

fn spawn(command: &mut Command, log: &Path) -> io::Result<Child> {
    let (log, _inside) = (File::options().append(true).open(log)?, outside::handle().enter());
    command.stdout(log.try_clone()?).stderr(log).spawn()
}

/// Waits in real time, whichever clock this runtime has.
async fn pause(duration: Duration) {
    let _ = outside::handle().spawn(async move { tokio::time::sleep(duration).await }).await;
}

async fn supervise(mut command: Command, mut child: Child, log: PathBuf, transport: Transport, name: String) {
    let mut backoff = FIRST_RESTART;
    loop {
        // The connection is only there for a `crash` fault to find.
        let connection = transport.connect(Identity::admin(&name).acting_for(&name));
        tokio::select! {
            biased;
            () = connection.crashed() => drop(child.start_kill()),
            _ = child.wait() => {}
        }
        let status = child.wait().await.map_or_else(|error| error.to_string(), |status| status.to_string());
        let note = format!("[kubestage: the program ended with {status}, and is started again]\n");
        let _ =
            File::options().append(true).open(&log).and_then(|mut log| io::Write::write_all(&mut log, note.as_bytes()));
        child = loop {
            pause(backoff).await;
            backoff = (backoff * 2).min(LONGEST_RESTART);
            if let Ok(child) = spawn(&mut command, &log) {
                break child;
            }
        };
    }
}
