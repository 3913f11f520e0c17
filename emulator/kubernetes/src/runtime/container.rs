//! One start of a container whose image is an executable, from its sandbox to its exit code.
//!
//! [`Start::run`] attaches the pod to the private network, writes its volumes, and starts the
//! process in a sandbox. Until the process ends it copies the output to the container's log, keeps
//! volumes and tokens current, and passes on the request to stop. A failure to start is an exit
//! with code 128 and the reason `StartError`.
//!
//! Upstream: `k8s.io/kubernetes/pkg/kubelet/kuberuntime/kuberuntime_container.go`,
//! `k8s.io/kubernetes/pkg/kubelet/envvars/envvars.go`.
//!
//! Differences: a changed volume is written at once, not at the pod's next sync. A Service gets the
//! variables `NAME_SERVICE_HOST`, `NAME_SERVICE_PORT`, `NAME_SERVICE_PORT_PORTNAME` and
//! `NAME_PORT`, but none of those that begin like `NAME_PORT_443_TCP`.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::ffi::OsString;
use std::io;
use std::net::Ipv4Addr;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret, Service};
use kubestage_process::{Command, Error, Folder, Handle, Image, Interface, Mount, Root, Sandbox};
use tokio::time::Instant;

use super::volumes::{Projected, ensure_token};
use super::{
    API_ADDRESS, Caller, Executable, Form, HostFiles, Projector, Runtime, dns, host_files,
};
use crate::container::{Ending, Launch};
use crate::machinery::Api;
use crate::machinery::meta::Meta;
use crate::pod::PodExt;

/// The user of a container that must not be root and names no other.
const SOME_USER: u32 = 65_532;
const IMAGE_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const TERMINATION_MESSAGE: &str = "termination-log";
const LONGEST_TERMINATION_MESSAGE: usize = 4096;

/// What the kubelet hands over for a start.
pub(crate) struct Start {
    pub launch: Launch,
    pub runtime: Arc<Runtime>,
    pub executable: Arc<Executable>,
    pub host: io::Result<Arc<HostFiles>>,
    pub kubelet: Api,
    pub projector: Projector,
    /// Is set once the program runs.
    pub exec: Arc<OnceLock<Exec>>,
}

/// The way to run a probe or a hook in a container.
pub(crate) struct Exec {
    handle: Handle,
    /// The container's own command, whose environment and working directory a probe or hook shares.
    command: Command,
}

/// Why a command in a container has failed.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ExecError {
    #[error(transparent)]
    NotStarted(Error),
    #[error("{output}")]
    Exited { output: String },
}

impl Exec {
    /// Runs the command `words` to its end.
    pub async fn run(&self, words: &[String]) -> Result<(), ExecError> {
        let mut command = self.command.clone();
        command.program = words.first().cloned().unwrap_or_default().into();
        command.args = words.iter().skip(1).cloned().collect();
        let mut process = self
            .handle
            .exec(command)
            .await
            .map_err(ExecError::NotStarted)?;
        let mut printed = String::new();
        let code = process.follow(|line| {
            if printed.len() < LONGEST_TERMINATION_MESSAGE {
                printed.extend([line, "\n"]);
            }
        });
        if code.await == 0 {
            Ok(())
        } else {
            Err(ExecError::Exited {
                output: printed.trim_end().to_owned(),
            })
        }
    }
}

impl Start {
    pub async fn run(mut self) -> Ending {
        ensure_token(&mut self.launch).await;
        self.executable.has_started.store(true, Ordering::Relaxed);
        match self.try_run().await {
            Ok(ending) => ending,
            Err(error) => {
                tracing::debug!(
                    pod = %self.launch.pod.key(),
                    container = %self.launch.spec.name,
                    %error,
                    "cannot start the executable"
                );
                let message = self.runtime.note(error).to_string();
                self.launch.log.write(&message);
                Ending {
                    reason: Some("StartError"),
                    message: Some(message),
                    ..Ending::with_code(128)
                }
            }
        }
    }

    async fn try_run(&self) -> Result<Ending, Error> {
        let Self {
            launch, runtime, ..
        } = self;
        let failed = |error: &io::Error| Error::Start(error.to_string());
        let host = self.host.as_ref().map_err(failed)?;
        let interface = runtime.attach(&launch.context, launch.pod_ip)?;
        runtime
            .places
            .send_modify(|places| drop(places.insert(launch.pod_ip, launch.machine.clone())));
        let caller = runtime.gateway.admit(launch.identity(), launch.pod_ip);
        // A program that mounts the kubelet's kubeconfig from its node acts as that node.
        let node = format!("system:node:{}", launch.machine.name);
        let as_kubelet = caller.acting_as(&node, &["system:nodes".into(), "system:masters".into()]);
        caller.accept_as(host.kubelet_token.clone(), as_kubelet);

        let mut projected = Projected::new(runtime, launch).map_err(|error| failed(&error))?;
        let renew_in = projected.renew_tokens(launch, &self.kubelet, &caller).await;
        launch.context.informer::<ConfigMap>().synced().await;
        launch.context.informer::<Service>().synced().await;
        projected
            .refresh(&self.projector)
            .map_err(|error| failed(&error))?;
        let sandbox = self
            .sandbox(&projected, host)
            .map_err(|error| failed(&error))?;
        let command = self.command()?;
        let name = format!("`{}`", launch.actor);
        let started = runtime.processes.supervisor.spawn_isolated(
            &name,
            command.clone(),
            sandbox,
            interface.clone(),
        );
        let mut process = started.await?;
        self.exec.get_or_init(|| Exec {
            handle: process.handle(),
            command,
        });

        let terminator = process.handle();
        let terminate = async {
            launch.stop.signalled().await;
            terminator.terminate();
            std::future::pending::<Infallible>().await
        };
        let mut ending = tokio::select! {
            biased;
            () = caller.crashed() => Ending::by_fault(),
            code = process.follow(|line| launch.log.write(line)) => Ending::with_code(code),
            never = terminate => match never {},
            never = self.keep_current(&mut projected, &caller, renew_in) => match never {},
            never = self.follow_partitions(&interface) => match never {},
        };
        ending.message = self.termination_message(projected.folder(), ending.code);
        Ok(ending)
    }

    /// Keeps the volumes and tokens current. A real kubelet takes up to a minute or two over a
    /// change.
    async fn keep_current(
        &self,
        projected: &mut Projected,
        caller: &Caller,
        renew_in: Option<Duration>,
    ) -> Infallible {
        let context = &self.launch.context;
        let mut config_maps = context.informer::<ConfigMap>().changes();
        let mut secrets = context.informer::<Secret>().changes();
        let mut pod = context.informer::<Pod>().changes_of(&self.launch.pod.key());
        let mut renew_at = renew_in.map(|wait| Instant::now() + wait);
        loop {
            tokio::select! {
                Ok(()) = config_maps.changed() => {}
                Ok(()) = secrets.changed() => {}
                Ok(()) = pod.changed() => {}
                () = tokio::time::sleep_until(renew_at.unwrap_or_else(Instant::now)), if renew_at.is_some() => {
                    let wait = projected.renew_tokens(&self.launch, &self.kubelet, caller).await;
                    renew_at = wait.map(|wait| Instant::now() + wait);
                }
                else => std::future::pending().await,
            }
            match projected.refresh(&self.projector) {
                Ok(true) => self.runtime.processes.supervisor.touch(),
                Ok(false) => {}
                Err(error) => self
                    .launch
                    .machine
                    .log("kubelet", &format!("failed to update a volume: {error}")),
            }
        }
    }

    /// Cuts the pod's interface off whenever its machine is cut off.
    async fn follow_partitions(&self, interface: &Interface) -> Infallible {
        let mut connected = self.launch.machine.connection_changes();
        loop {
            let routed = *connected.borrow_and_update();
            if let Err(error) = interface.set_routed(routed) {
                self.runtime.note(Error::Isolation(error.to_string()));
            }
            if connected.changed().await.is_err() {
                return std::future::pending().await;
            }
        }
    }

    fn command(&self) -> Result<Command, Error> {
        let launch = &self.launch;
        let mut command = match &self.executable.form {
            Form::Program(program) => {
                let mut command = Command::new(
                    program,
                    launch.command.iter().skip(1).chain(&launch.args).cloned(),
                );
                command.set("PATH", std::env::var_os("PATH").unwrap_or_default());
                command.directory = Some(self.runtime.processes.directory.clone());
                command
            }
            Form::Archive(image) => image_command(image, &launch.command, &launch.args)?,
        };
        command
            .env
            .entry("HOME".into())
            .or_insert_with(|| "/tmp".into());
        let variables = service_variables(launch)
            .into_iter()
            .chain(launch.env.clone());
        command
            .env
            .extend(variables.map(|(name, value)| (name, OsString::from(value))));
        if let Some(directory) = launch
            .spec
            .working_dir
            .as_ref()
            .filter(|directory| !directory.is_empty())
        {
            command.directory = Some(std::path::Path::new("/").join(directory));
        }
        Ok(command)
    }

    fn sandbox(&self, projected: &Projected, host: &HostFiles) -> io::Result<Sandbox> {
        let Launch { pod, spec, .. } = &self.launch;
        let own = spec.security_context.clone().unwrap_or_default();
        let shared = pod.pod_spec().security_context.clone().unwrap_or_default();
        let mut sandbox = Sandbox::default();
        sandbox.hostname = self.hostname().chars().take(63).collect();
        sandbox.root = self.runtime.root_of(
            &self.executable,
            own.read_only_root_filesystem != Some(true),
        );
        if let Form::Archive(image) = &self.executable.form {
            let (user, group) = image.user_and_group()?;
            sandbox.user = user;
            sandbox.group = group;
        }
        if sandbox.user == 0 && own.run_as_non_root.or(shared.run_as_non_root) == Some(true) {
            sandbox.user = SOME_USER;
        }
        let id = |id: Option<i64>| id.and_then(|id| u32::try_from(id).ok());
        sandbox.user = id(own.run_as_user.or(shared.run_as_user)).unwrap_or(sandbox.user);
        sandbox.group = id(own.run_as_group.or(shared.run_as_group)).unwrap_or(sandbox.group);

        sandbox.mounts = host_files::kernel_mounts(host.folder(), own.privileged == Some(true))?;
        let mut add_file = |name: &str, target: &str, text: &str| {
            projected.folder().write(name, text.as_bytes(), 0o666)?;
            sandbox.mounts.push(
                Mount::read_only(projected.folder().path().join(name), target).writable(true),
            );
            Ok::<_, io::Error>(())
        };
        add_file(
            "resolv.conf",
            "/etc/resolv.conf",
            &dns::resolv_conf(pod.namespace_str()),
        )?;
        add_file("hosts", "/etc/hosts", &self.hosts())?;
        if matches!(self.executable.form, Form::Program(_)) {
            // The real host's `nsswitch.conf` may name a resolver that the sandbox lacks.
            add_file(
                "nsswitch.conf",
                "/etc/nsswitch.conf",
                "passwd: files\ngroup: files\nhosts: files dns\n",
            )?;
        }
        add_file(
            TERMINATION_MESSAGE,
            spec.termination_message_path
                .as_deref()
                .unwrap_or("/dev/termination-log"),
            "",
        )?;
        sandbox
            .mounts
            .extend(projected.mounts(&self.runtime, &self.launch, host)?);
        Ok(sandbox)
    }

    fn hostname(&self) -> &str {
        let spec = self.launch.pod.pod_spec();
        match &spec.hostname {
            _ if spec.host_network == Some(true) => &self.launch.machine.name,
            Some(hostname) => hostname,
            None => self.launch.pod.name_str(),
        }
    }

    fn hosts(&self) -> String {
        let mut hosts = format!(
            "{} localhost\n{} {}\n",
            Ipv4Addr::LOCALHOST,
            self.launch.pod_ip,
            self.hostname()
        );
        for alias in self.launch.pod.pod_spec().host_aliases.iter().flatten() {
            hosts += &format!(
                "{} {}\n",
                alias.ip,
                alias.hostnames.as_deref().unwrap_or_default().join(" ")
            );
        }
        hosts
    }

    fn termination_message(&self, folder: &Folder, code: i32) -> Option<String> {
        let mut message =
            String::from_utf8_lossy(&folder.read(TERMINATION_MESSAGE).ok()?).into_owned();
        let policy = self.launch.spec.termination_message_policy.as_deref();
        if message.is_empty() && code != 0 && policy == Some("FallbackToLogsOnError") {
            message = self.launch.log.last_lines(80).join("\n");
        }
        let start =
            message.ceil_char_boundary(message.len().saturating_sub(LONGEST_TERMINATION_MESSAGE));
        Some(message.split_off(start)).filter(|message| !message.is_empty())
    }
}

impl Runtime {
    pub(super) fn root_of(&self, executable: &Executable, writable: bool) -> Root {
        match &executable.form {
            Form::Program(program) => self.machine_root(program),
            Form::Archive(image) => Root::Image {
                folder: image.root.path().to_owned(),
                writable,
            },
        }
    }
}

/// What an image runs, given a container's `command` and `args`. They replace its entrypoint and
/// its default arguments.
pub(super) fn image_command(
    image: &Image,
    command: &[String],
    args: &[String],
) -> Result<Command, Error> {
    let words = match (command, args) {
        ([], []) => [&image.entrypoint[..], &image.cmd].concat(),
        ([], args) => [&image.entrypoint, args].concat(),
        (command, args) => [command, args].concat(),
    };
    let (program, args) = words
        .split_first()
        .ok_or_else(|| Error::Start("no command specified".into()))?;
    let mut command = Command::new(program, args.to_vec());
    command.set("PATH", IMAGE_PATH);
    for (name, value) in image.env.iter() {
        command.set(name, value);
    }
    command.directory = image
        .directory
        .as_ref()
        .map(|directory| std::path::Path::new("/").join(directory));
    Ok(command)
}

/// The variables that tell where the API server is, and the Services of the pod's namespace.
fn service_variables(launch: &Launch) -> BTreeMap<String, String> {
    let mut variables = BTreeMap::new();
    let mut add = |service: &str, host: &str, ports: &[(Option<&str>, i32)]| {
        let as_variable = |name: &str| name.to_ascii_uppercase().replace('-', "_");
        let Some((_, first)) = ports.first() else {
            return;
        };
        let prefix = as_variable(service);
        variables.insert(format!("{prefix}_SERVICE_HOST"), host.to_owned());
        variables.insert(format!("{prefix}_SERVICE_PORT"), first.to_string());
        variables.insert(format!("{prefix}_PORT"), format!("tcp://{host}:{first}"));
        for (name, port) in ports {
            if let Some(name) = name {
                variables.insert(
                    format!("{prefix}_SERVICE_PORT_{}", as_variable(name)),
                    port.to_string(),
                );
            }
        }
    };
    if launch.pod.pod_spec().enable_service_links != Some(false) {
        for service in launch
            .context
            .informer::<Service>()
            .in_namespace(launch.pod.namespace_str())
        {
            let Some(spec) = &service.spec else { continue };
            let ports: Vec<_> = spec
                .ports
                .iter()
                .flatten()
                .map(|port| (port.name.as_deref(), port.port))
                .collect();
            if let Some(host) = spec.cluster_ip.as_deref().filter(|host| *host != "None") {
                add(service.name_str(), host, &ports);
            }
        }
    }
    add(
        "kubernetes",
        &API_ADDRESS.to_string(),
        &[(Some("https"), 443)],
    );
    variables
}
