//! Runs an outside program: a `command` component, as a process on this machine.
//!
//! The program gets a kubeconfig, and a certificate and a port for its webhooks, whose
//! configurations are pointed at that port. If it ends, or a fault kills it, it is started again
//! after a backoff, as a pod's container would be.

use std::{
    fs,
    net::{Ipv4Addr, SocketAddr, TcpListener},
    path::Path,
    sync::Arc,
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use kubestage_apiserver::https::Certificate;
use kubestage_cluster::ProgramHealth;
use kubestage_process::{Command, Stream, Supervisor};
use kubestage_sim::{Clock, Identity};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;
use tower::BoxError;

use super::{Home, Outside, log::Log};
use crate::{
    input::Manifest,
    outcome::{Cause, Failure},
    scenario::{OutsideProgram, folder_name},
};

const WEBHOOK_PATIENCE: Duration = Duration::from_secs(120);
const FIRST_RESTART: Duration = Duration::from_secs(1);
const LONGEST_RESTART: Duration = Duration::from_secs(60);
/// The exit codes of a program that a fault killed, and of one that could not be started.
const KILLED: i32 = 137;
const NOT_STARTED: i32 = 128;

/// One outside program, with all that it is given. Dropping it kills the process.
pub(crate) struct Program {
    spec: OutsideProgram,
    webhook: SocketAddr,
    ca_bundle: String,
    supervised: Arc<Supervised>,
    running: Mutex<Option<AbortOnDropHandle<()>>>,
}

/// What the task that keeps the program running needs, and what it tells.
struct Supervised {
    supervisor: Supervisor,
    clock: Clock,
    home: Home,
    command: Command,
    log: Mutex<Log>,
    health: Mutex<ProgramHealth>,
}

impl Program {
    /// Writes the program's kubeconfig and certificate. It is to run in `directory`, with its log
    /// in `logs`.
    pub(crate) fn prepare(
        spec: &OutsideProgram,
        outside: &Outside,
        clock: &Clock,
        directory: &Path,
        logs: &Path,
    ) -> Result<Self, BoxError> {
        let file_name = folder_name(&spec.name.replace('/', "_"));
        let identity = Identity::admin(&spec.name).acting_for(&spec.name);
        let home = outside.home(&Path::new("programs").join(&file_name), identity)?;
        let certificates = home.folder.join("k8s-webhook-server/serving-certs");
        let certificate = Certificate::generate(&["127.0.0.1", "localhost"])?;
        fs::create_dir_all(&certificates)?;
        fs::write(certificates.join("tls.crt"), &certificate.certificate_pem)?;
        fs::write(certificates.join("tls.key"), &certificate.key_pem)?;
        let webhook = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;

        let mut variables = vec![
            ("KUBESTAGE_WEBHOOK_HOST", webhook.ip().to_string()),
            ("KUBESTAGE_WEBHOOK_PORT", webhook.port().to_string()),
            (
                "KUBESTAGE_WEBHOOK_CERT_DIR",
                certificates.display().to_string(),
            ),
        ];
        variables.extend(
            home.variables()
                .map(|(name, path)| (name, path.display().to_string())),
        );
        let expand = |text: &String| {
            variables.iter().fold(text.clone(), |text, (name, value)| {
                text.replace(&format!("$({name})"), value)
            })
        };
        let mut command = home.command(
            &spec.program.path,
            spec.args.iter().map(expand).collect(),
            directory,
        );
        variables
            .iter()
            .for_each(|(name, value)| command.set(name, value));
        spec.env
            .iter()
            .for_each(|(name, value)| command.set(name, expand(value)));

        fs::create_dir_all(logs)?;
        let log = Log::create(logs.join(file_name.with_added_extension("log")))?;
        let mut health = ProgramHealth::default();
        health.component.clone_from(&spec.name);
        health.name = format!("`{}`", spec.name);
        let supervisor = outside.supervisor.clone();
        let supervised = Supervised {
            supervisor,
            clock: clock.clone(),
            home,
            command,
            log: log.into(),
            health: health.into(),
        };
        let ca_bundle = BASE64_STANDARD.encode(&certificate.ca_pem);
        Ok(Self {
            spec: spec.clone(),
            webhook,
            ca_bundle,
            supervised: Arc::new(supervised),
            running: Mutex::default(),
        })
    }

    pub(crate) fn spec(&self) -> &OutsideProgram {
        &self.spec
    }

    /// Its manifests, with every webhook pointed from its Service to the program.
    pub(crate) fn manifests(&self) -> Vec<Manifest> {
        let mut manifests = self.spec.manifests.clone();
        for config in manifests
            .iter_mut()
            .flat_map(|manifest| service_webhooks(&mut manifest.object))
        {
            let path = config["service"]["path"].as_str().unwrap_or_default();
            *config = json!({
                "url": format!("https://{}{path}", self.webhook),
                "caBundle": self.ca_bundle
            });
        }
        manifests
    }

    /// Starts the process, keeps it running, and waits until it listens if it has a webhook.
    pub(crate) async fn start(&self) -> crate::outcome::Result {
        self.supervised.health.lock().up_since = Some(self.supervised.clock.elapsed());
        *self.running.lock() = Some(AbortOnDropHandle::new(tokio::spawn(
            self.supervised.clone().keep_running(),
        )));
        let has_webhook = self
            .spec
            .manifests
            .clone()
            .iter_mut()
            .any(|it| !service_webhooks(&mut it.object).is_empty());
        let listening = async {
            while has_webhook
                && Stream::to_loopback(&self.supervised.supervisor, self.webhook.port())
                    .await
                    .is_err()
            {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        tokio::time::timeout(WEBHOOK_PATIENCE, listening)
            .await
            .map_err(|_| {
                let summary = format!(
                    "`{}` has webhooks, but does not listen on $KUBESTAGE_WEBHOOK_PORT",
                    self.spec.name
                );
                Failure {
                    site: Some(self.spec.node.place.site()),
                    ..*Failure::new(Cause::Install, summary)
                }
                .into()
            })
    }

    pub(crate) fn health(&self) -> ProgramHealth {
        self.supervised.health.lock().clone()
    }

    /// The end of its log.
    pub(crate) fn last_lines(&self) -> Vec<String> {
        self.supervised.log.lock().last_lines()
    }
}

impl Supervised {
    async fn keep_running(self: Arc<Self>) {
        let mut backoff = FIRST_RESTART;
        loop {
            let started = self.clock.elapsed();
            self.health.lock().up_since = Some(started);
            let caller = self.home.admit();
            let crash = tokio::select! {
                biased;
                () = caller.crashed() => None,
                code = self.run() => Some(code),
            };
            drop(caller);
            let now = self.clock.elapsed();
            self.health.lock().up_since = None;
            if let Some(code) = crash {
                self.health
                    .lock()
                    .crashed(now, code, self.log.lock().last_lines());
            }
            let code = crash.unwrap_or(KILLED);
            self.log.lock().note(&format!(
                "[kubestage: the program ended with exit code {code}, and is started again]"
            ));
            if crash.is_none() || now - started > LONGEST_RESTART {
                backoff = FIRST_RESTART;
            }
            self.clock.sleep(backoff).await;
            backoff = (backoff * 2).min(LONGEST_RESTART);
        }
    }

    async fn run(&self) -> i32 {
        let name = self.health.lock().name.clone();
        match self.supervisor.spawn(&name, self.command.clone()).await {
            Ok(mut process) => process.follow(|line| self.log.lock().write(line)).await,
            Err(error) => {
                self.log.lock().write(&error.to_string());
                NOT_STARTED
            }
        }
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
        object
            .pointer_mut("/spec/conversion/webhook/clientConfig")
            .into_iter()
            .collect()
    };
    configs.retain(|config| config["service"].is_object());
    configs
}
