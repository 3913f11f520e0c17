//! OpenShift's installer, from the manifests folder to a cluster whose operators are available.
//!
//! It adds the platform's manifests ([`platform`], [`stock`]) to the user's, runs each component's
//! offline render, and has the Machine Config Operator (MCO) render the masters' first config. It
//! then creates the manifests ([`sweep`]) and starts the Cluster Version Operator (CVO). Three
//! masters boot during the sweeps, but a single master boots only after them, because it is itself
//! the bootstrap machine ("bootstrap in place"). Workers get their config from the cluster. On a
//! timeout, [`diagnosis`] says what is stuck.
//!
//! Upstream: `openshift/installer/data/data/bootstrap/files/usr/local/bin/bootkube.sh.template`,
//! `openshift/cluster-bootstrap/pkg/start/start.go`.
//!
//! Differences: the API server is up from the start, and stays up through a single node's first
//! boot. A real machine reboots once during its first boot. Here that only takes time, and does not
//! add to the machine's count of reboots.

mod diagnosis;
mod platform;
mod stock;
mod sweep;

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Event, Node, ObjectReference};
use kubestage_kubernetes::diagnosis::FIRST_BOOT_UNIT;
use kubestage_kubernetes::host::Machine;
use kubestage_kubernetes::machinery::{Api, Key, meta};
use kubestage_kubernetes::pod::NodeExt;
use kubestage_kubernetes::{Programs, RenderInput};
use kubestage_openshift::config::{ClusterVersion, NodeConfig};
use kubestage_openshift::machineconfig::MachineConfigPool;
use kubestage_openshift::{Conditions, names};
use kubestage_sim::{Identity, Wait};
use serde_json::Value;
use tokio::time::timeout;

use crate::openshift::Context;
use crate::openshift::{Build, cvo, mco, olm, projects, single_node};
use crate::progress::Progress;
use crate::{BoxError, Day0, Hardware, InstallPhase, ManifestFile, Role};
pub(super) use diagnosis::{explain, troubles};
pub(super) use platform::{Shape, stock_objects};
use sweep::Pass;

const MINUTE: Duration = Duration::from_secs(60);
// How long each piece of work takes.
const RENDERS: Duration = MINUTE;
const TEMPORARY_CONTROL_PLANE: Duration = MINUTE.saturating_mul(2);
const CVO_START: Duration = Duration::from_secs(20);
/// Writing the disk, and the first boot that applies the OS image and the kernel arguments.
const FIRST_BOOT: Duration = MINUTE.saturating_mul(4);
// How long the installer waits before it gives up.
const CONTROL_PLANE_TIMEOUT: Duration = MINUTE.saturating_mul(20);
const MANIFESTS_TIMEOUT: Duration = MINUTE.saturating_mul(60);
const OPERATORS_TIMEOUT: Duration = MINUTE.saturating_mul(60);
const SETTLE_TIMEOUT: Duration = MINUTE.saturating_mul(240);
/// How long the pools must be quiet to count as settled. It is longer than the render and node
/// controllers' delays together.
const SETTLED_AFTER: Duration = Duration::from_secs(12);

/// One object in the manifests folder, under the name of its file.
#[derive(Clone)]
struct File {
    name: String,
    object: Value,
}

fn objects_of(files: &[ManifestFile]) -> Result<Vec<File>, BoxError> {
    let mut found = Vec::new();
    for file in files {
        found.extend(file.objects()?.into_iter().map(|object| File {
            name: file.name.clone(),
            object,
        }));
    }
    Ok(found)
}

pub(crate) fn identity() -> Identity {
    Identity::admin("system:admin").acting_for("installer")
}

pub(crate) struct Installer {
    pub context: Context,
    pub programs: Programs,
    /// The machines that the cluster starts with.
    pub machines: Vec<Arc<Machine>>,
    pub progress: Progress,
    pub day0: Vec<ManifestFile>,
    /// Whether other people use the cluster too.
    pub is_shared: bool,
}

impl Installer {
    /// Runs the whole install, and returns when every node is ready and the ClusterVersion is
    /// available.
    pub async fn install(&self) -> Result<(), BoxError> {
        let Self {
            context, progress, ..
        } = self;
        let in_place = self.machines(Role::Master).count() == 1;
        progress.enter(InstallPhase::Rendering);
        context.clock.work(RENDERS).await;
        let files = self.render(in_place).await?;
        progress.log("Rendering MCO manifests...");
        let manifests: Vec<_> = files
            .iter()
            .map(|file| (file.name.as_str(), &file.object))
            .collect();
        let configs = mco::bootstrap(&manifests, &context.release())?;

        progress.update(|state| {
            state.phase = InstallPhase::Bootstrapping;
            state.bootstrap_configs = configs.describe();
        });
        context.clock.work(TEMPORARY_CONTROL_PLANE).await;
        // Without masters, the workers take their place as the machines that the operators start
        // on.
        let first = if self.machines(Role::Master).next().is_some() {
            Role::Master
        } else {
            Role::Worker
        };
        for machine in self.machines(first) {
            mco::provision(context, machine, Some(&configs)).await?;
        }
        let api = context.api(identity(), "cluster-bootstrap").unsynced();
        self.bootstrap(&api, &files, first, in_place).await?;
        progress.update(|state| {
            state.phase = InstallPhase::Installing;
            state.bootstrap_complete = true;
        });

        // In place, the only machine has been running the bootstrap, so no pod could start until
        // now.
        if in_place {
            self.machines(first)
                .for_each(|machine| single_node::follow(context, machine));
            self.machines(first).for_each(|machine| self.boot(machine));
        }
        if first == Role::Master {
            self.machines(Role::Worker)
                .for_each(|machine| boot_from_cluster(context, progress, machine));
        }
        self.await_operators().await
    }

    /// Creates the manifests and starts the CVO. Unless the bootstrap is in place, the machines of
    /// the role `first` boot meanwhile.
    async fn bootstrap(
        &self,
        api: &Api,
        files: &[File],
        first: Role,
        in_place: bool,
    ) -> Result<(), BoxError> {
        let Self {
            context, progress, ..
        } = self;
        let mut first_pass = Pass::new(api, progress, files);
        first_pass.sweep().await;
        start_stock_fakes(context, self.is_shared);
        self.start_cvo();
        if !in_place {
            self.machines(first).for_each(|machine| self.boot(machine));
            if !self.await_control_plane(&mut first_pass).await {
                let mut causes = first_pass.errors;
                causes.extend(diagnosis::troubles(context, self.machines(first)));
                return Err(diagnosis::explain(
                    "timed out waiting for two control plane nodes",
                    &causes,
                )
                .into());
            }
        }
        self.announce(
            api,
            "bootstrap-success",
            "Required control plane pods have been created",
        )
        .await;
        // The second pass starts from all the files again, so it brings back what was deleted
        // meanwhile.
        let mut second_pass = Pass::new(api, progress, files);
        if timeout(self.patience(MANIFESTS_TIMEOUT), second_pass.finish())
            .await
            .is_err()
        {
            return Err(
                diagnosis::explain("timed out creating manifests", &second_pass.errors).into(),
            );
        }
        // Create the default node settings last. Earlier, they could take the place of the user's,
        // from which the masters' config was rendered.
        if let Err(error) = api
            .ensure(&NodeConfig::new(names::CLUSTER, Default::default()))
            .await
        {
            progress.log(format!(
                "Failed to create the default node settings: {error}"
            ));
        }
        self.announce(
            api,
            "bootstrap-finished",
            "Bootstrap control plane has been torn down",
        )
        .await;
        progress.log("bootkube.service complete");
        Ok(())
    }

    fn start_cvo(&self) {
        let delay = self.context.clock.work(CVO_START);
        let context = self.context.clone();
        self.context.spawn("cvo", async move {
            delay.await;
            cvo::run(context).await;
        });
    }

    /// Runs each component's offline render.
    ///
    /// Returns the manifests folder with their output, in the order of the files' names.
    async fn render(&self, in_place: bool) -> Result<Vec<File>, BoxError> {
        let mut files = objects_of(&self.day0)?;
        platform::add_to(&mut files, &Shape::of(&self.context), self.context.site());
        let release = self.context.release();
        let default_hardware = Hardware::default();
        let master = if in_place {
            self.machines(Role::Master).next()
        } else {
            None
        };
        let hardware = master.map_or(&default_hardware, |master| &master.hardware);
        for component in self.context.components() {
            files.sort_by(|a, b| a.name.cmp(&b.name));
            let is_crd = |file: &&File| file.name.starts_with("0000_03_");
            let given = files
                .iter()
                .filter(|file| !is_crd(file))
                .map(|file| ManifestFile::of(&file.name, &file.object));
            let given = given.collect::<Result<Vec<_>, _>>()?;
            let day0 = Day0::new(&given, &release, in_place, hardware);
            let rendered = match (component.render_command(&day0), self.programs.runtime()) {
                (Some(command), Some(runtime)) if runtime.can_run(&command) => {
                    let input = RenderInput {
                        files: &given,
                        hardware,
                        distribution: Build::of(&release),
                    };
                    runtime.render(&self.context, &command, &input).await
                }
                _ => component.render(&day0),
            };
            let rendered = rendered
                .map_err(|error| format!("the render of {} failed: {error}", component.name()))?;
            rendered.iter().for_each(|file| {
                self.progress
                    .log(format!("{} wrote {}", component.name(), file.name))
            });
            files.extend(objects_of(&rendered)?);
        }
        files.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(files)
    }

    fn machines(&self, role: Role) -> impl Iterator<Item = &Arc<Machine>> {
        self.machines
            .iter()
            .filter(move |machine| machine.group.role == role)
    }

    /// Brings up, in the background, a machine that has its config from the bootstrap.
    fn boot(&self, machine: &Arc<Machine>) {
        let context = self.context.clone();
        let machine = machine.clone();
        self.context.spawn(
            "first boot",
            async move { first_boot(&context, &machine).await },
        );
    }

    /// Keeps sweeping until two masters have joined, and says whether they did in time.
    async fn await_control_plane(&self, pass: &mut Pass<'_>) -> bool {
        let masters: Vec<&Arc<Machine>> = self.machines(Role::Master).take(2).collect();
        let sweeps = async {
            pass.finish().await;
            std::future::pending().await
        };
        tokio::select! {
            biased;
            joined = timeout(self.patience(CONTROL_PLANE_TIMEOUT), self.await_ready(&masters)) => joined.is_ok(),
            never = sweeps => never,
        }
    }

    async fn await_ready(&self, machines: &[&Arc<Machine>]) {
        let nodes = self.context.informer::<Node>();
        for machine in machines {
            tracing::debug!(
                node = machine.name,
                "the install waits for a node to be ready"
            );
            nodes
                .wait_for(&Key::new("", &machine.name), |node| {
                    node.filter(|node| is_ready(node))
                })
                .await;
        }
    }

    async fn await_operators(&self) -> Result<(), BoxError> {
        let versions = self.context.informer::<ClusterVersion>();
        let key = Key::new("", names::VERSION);
        let available = |version: &Arc<ClusterVersion>| {
            version
                .status
                .as_ref()
                .is_some_and(|it| it.conditions.is_true("Available"))
        };
        let machines: Vec<&Arc<Machine>> = self.machines.iter().collect();
        let installed = async {
            self.await_ready(&machines).await;
            versions
                .wait_for(&key, |version| version.filter(available))
                .await;
        };
        if timeout(self.patience(OPERATORS_TIMEOUT), installed)
            .await
            .is_ok()
        {
            return Ok(());
        }
        let waiting = versions.get(&key).filter(|version| !available(version));
        let cause = waiting.and_then(|version| {
            Some(
                version
                    .status
                    .as_ref()?
                    .conditions
                    .find("Progressing")?
                    .message
                    .clone(),
            )
        });
        let summary = format!(
            "failed to initialize the cluster: {}",
            cause.as_deref().unwrap_or("not every node is ready")
        );
        Err(diagnosis::explain(&summary, &diagnosis::troubles(&self.context, machines)).into())
    }

    /// Records one of the events by which the bootstrap reports its progress.
    async fn announce(&self, api: &Api, name: &str, message: &str) {
        let event = Event {
            metadata: meta::named("kube-system", name),
            involved_object: ObjectReference {
                namespace: Some("kube-system".into()),
                ..Default::default()
            },
            message: Some(message.to_owned()),
            ..Default::default()
        };
        if let Err(error) = api.ensure(&event).await {
            self.progress
                .log(format!("Failed to send the event {name}: {error}"));
        }
    }

    fn patience(&self, limit: Duration) -> Duration {
        self.context.clock.time_for(Wait::Deadline, limit)
    }
}

/// Starts the fakes of the Operator Lifecycle Manager (OLM) and of Projects. Call it once their
/// kinds are served, or each new CRD would make them repeat their discovery.
pub(super) fn start_stock_fakes(context: &Context, is_shared: bool) {
    olm::start(context, context.site().operator_crds.clone());
    // On a shared cluster, deleting a Project must not delete somebody else's namespace.
    if !is_shared && !context.site().later_crds.contains(projects::CRD) {
        projects::start(context);
    }
}

/// Brings a machine up in the background, on the config that the cluster serves it.
pub(super) fn boot_from_cluster(context: &Context, progress: &Progress, machine: &Arc<Machine>) {
    let own = context.clone();
    let progress = progress.clone();
    let machine = machine.clone();
    context.spawn("first boot", async move {
        if let Err(error) = mco::provision(&own, &machine, None).await {
            machine.log(FIRST_BOOT_UNIT, &format!("got no config: {error}"));
            return progress.log(format!("{} got no config: {error}", machine.name));
        }
        first_boot(&own, &machine).await;
    });
}

async fn first_boot(context: &Context, machine: &Arc<Machine>) {
    context.clock.work(FIRST_BOOT).await;
    tracing::debug!(node = machine.name, "powering on after the first boot");
    machine.power_on();
}

fn is_ready(node: &Node) -> bool {
    node.status_of("Ready") == "True"
}

/// Waits until no pool has been updating for a while. An install can end with a reboot still to
/// come.
pub(crate) async fn settle(context: &Context) -> Result<(), BoxError> {
    if context.machines.all().is_empty() {
        return Ok(());
    }
    let pools = context.informer::<MachineConfigPool>();
    let updating = || {
        let busy = |pool: &Arc<MachineConfigPool>| {
            pool.status
                .as_ref()
                .is_none_or(|it| it.conditions.is_true("Updating"))
        };
        pools
            .list()
            .into_iter()
            .find(busy)
            .and_then(|pool| pool.metadata.name.clone())
    };
    let settled = async {
        let mut changes = pools.changes();
        while timeout(SETTLED_AFTER, changes.changed()).await.is_ok() || updating().is_some() {}
        cvo::caught_up(context).await;
    };
    let timed_out = timeout(
        context.clock.time_for(Wait::Deadline, SETTLE_TIMEOUT),
        settled,
    )
    .await;
    timed_out.map_err(|_| {
        let summary = format!("pool {} is still updating", updating().unwrap_or_default());
        diagnosis::explain(
            &summary,
            &diagnosis::troubles(context, &context.machines.all()),
        )
        .into()
    })
}
