//! A whole emulated cluster: the fakes, wired to one API server.
//!
//! [`Cluster::start`] checks a [`ClusterConfig`], starts the fakes of Kubernetes with every machine
//! off, and picks the platform of the release. Nothing boots until the install is started, so a
//! caller can set up its watches and faults first. The cluster does not own the API server, and
//! reaches it through a [`Transport`] like any other client.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::FutureExt;
use kubestage_kubernetes::context::{Context, Parts};
use kubestage_kubernetes::{Kubernetes, Programs, Runtime};
use kubestage_sim::{Clock, Network, Seed, Transport};
use parking_lot::Mutex;

use crate::component::{Linked, owner};
use crate::openshift::{self, OpenShift};
use crate::plain::PlainKubernetes;
use crate::platform::Platform;
use crate::progress::Progress;
use crate::{
    BoxError, Component, ExecutableImage, Gateway, ImageBehaviour, InstallPhase, InstallState,
    Machines, ManifestFile, NodeGroup, Processes, Release, Site, SpecError,
};
use crate::{NodeUpdate, Snapshot, distribution};

/// What a [`Cluster`] is made of.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct ClusterConfig {
    /// The release to install, which decides the platform.
    pub release: Release,
    /// The machines.
    pub nodes: Vec<NodeGroup>,
    /// What container images do, by name.
    pub images: BTreeMap<String, ImageBehaviour>,
    /// The software under test.
    pub components: Vec<Arc<dyn Component>>,
    /// What the user gives the installer.
    pub day0: Vec<ManifestFile>,
    /// Whether the API server comes with a real controller manager and scheduler, which then
    /// replace their fakes.
    pub real_controllers: bool,
    /// Whether other people use the cluster too. Then it gets no default StorageClass.
    pub is_shared: bool,
    /// What lets it run the images that are executables, and the components' render commands.
    pub processes: Option<Processes>,
    /// The fakes that list and watch by themselves, by the names that faults use for them. The
    /// other fakes share their watches to save memory, and only a fault on `informers`, or on every
    /// client, hits a shared watch.
    pub own_watches: BTreeSet<String>,
    /// What is known beforehand of the objects that the user will bring after the install.
    #[doc(hidden)]
    pub site: Site,
    /// The dump that the API server's store was filled from, for a cluster that is not installed.
    /// `release` and `nodes` must be those of the dump.
    #[doc(hidden)]
    pub snapshot: Option<Arc<Snapshot>>,
}

impl ClusterConfig {
    fn validate(&self) -> Result<(), SpecError> {
        NodeGroup::validate_all(&self.nodes)?;
        self.nodes
            .iter()
            .try_for_each(|group| self.release.can_run(group))?;
        self.images
            .values()
            .try_for_each(ImageBehaviour::validate)?;
        if self.processes.is_none() && self.images.values().any(ImageBehaviour::is_executable) {
            return Err(SpecError::new(
                "images",
                "an image can be a `program` or an `archive` only in a scenario's run",
            ));
        }
        Ok(())
    }
}

/// The fakes of one cluster. Dropping it stops them, and every container.
pub struct Cluster {
    kubernetes: Kubernetes,
    platform: Box<dyn Platform>,
    release: Release,
    progress: Progress,
    /// The user's manifests for the installer. Starting the install takes them, so it starts only
    /// once.
    day0: Mutex<Option<Vec<ManifestFile>>>,
}

impl Cluster {
    /// The components that every OpenShift cluster has.
    pub const BUILT_IN_COMPONENTS: &[&str] = openshift::BUILT_IN_COMPONENTS;

    /// Starts the fakes, with every machine off. Call it inside the runtime that they are to run
    /// on.
    pub fn start(
        config: ClusterConfig,
        clock: Clock,
        seed: Seed,
        transport: Transport,
        network: Network,
    ) -> Result<Self, SpecError> {
        config.validate()?;
        let ClusterConfig {
            release,
            nodes,
            images,
            components,
            day0,
            real_controllers,
            is_shared,
            processes,
            own_watches,
            site,
            snapshot,
        } = config;

        let owner = |image: &str| owner(image, &components, &release);
        let runtime =
            processes.map(|processes| Runtime::new(processes, &transport, &images, owner));
        let runtime = runtime.transpose()?.map(Arc::new);
        let has_programs = runtime.is_some() || !components.is_empty();
        let token_files = if release.is_openshift() {
            OpenShift::token_files(seed)
        } else {
            BTreeMap::new()
        };
        let distribution = distribution::of(&release);
        let restored = snapshot
            .as_ref()
            .map(|snapshot| snapshot.kubernetes.clone())
            .unwrap_or_default();
        let parts = Parts {
            clock,
            seed,
            transport,
            network,
            distribution,
            images,
            token_files,
            own_watches,
            restored,
        };

        let programs = Programs::new(runtime);
        let progress = Progress::default();
        let start_platform = |context: &Context| -> Box<dyn Platform> {
            components
                .iter()
                .for_each(|component| programs.add_software(Arc::new(Linked(component.clone()))));
            let programs = programs.clone();
            let release = release.clone();
            let progress = progress.clone();
            if release.is_openshift() {
                let origin = snapshot
                    .as_ref()
                    .and_then(|snapshot| snapshot.openshift.clone());
                let setup = openshift::Setup {
                    release,
                    components,
                    programs,
                    site,
                    origin,
                    real_controllers,
                    is_shared,
                };
                Box::new(OpenShift::start(context, setup, progress))
            } else {
                Box::new(PlainKubernetes {
                    context: context.clone(),
                    programs,
                    release,
                    components,
                    progress,
                    is_shared,
                })
            }
        };
        let (kubernetes, platform) =
            Kubernetes::start(parts, programs.clone(), real_controllers, start_platform);
        for group in &nodes {
            kubernetes.add_machines(group)?;
        }
        if !release.is_openshift() && has_programs && kubernetes.context().machines.all().is_empty()
        {
            kubestage_kubernetes::plain::run_without_nodes(&kubernetes);
        }
        Ok(Self {
            kubernetes,
            platform,
            release,
            progress,
            day0: Mutex::new(Some(day0)),
        })
    }

    fn context(&self) -> &Context {
        self.kubernetes.context()
    }

    /// Power, host state and logs.
    pub fn machines(&self) -> &Machines {
        &self.context().machines
    }

    /// Starts the installer, unless it has been started. It returns at once.
    pub fn install(&self) {
        if let Some(day0) = self.day0.lock().take() {
            let install = self.platform.install(day0);
            let progress = self.progress.clone();
            self.context()
                .spawn("installer", async move { progress.end(install.await) });
        }
    }

    /// Installs the cluster, and waits until it has settled. The error says what it is stuck on.
    pub async fn ready(&self) -> Result<(), String> {
        self.install();
        match self.progress.ended().await {
            InstallState {
                phase: InstallPhase::Failed,
                message,
                ..
            } => Err(message),
            _ => self
                .platform
                .settle()
                .await
                .map_err(|error| error.to_string()),
        }
    }

    /// Adds machines, and gives their names. It returns at once, while they boot and register their
    /// Nodes.
    pub fn join(&self, group: &NodeGroup) -> Result<Vec<String>, SpecError> {
        self.release.can_run(group)?;
        self.install();
        let machines = self.kubernetes.add_machines(group)?;
        machines
            .iter()
            .for_each(|machine| self.platform.join(machine));
        Ok(machines
            .iter()
            .map(|machine| machine.name.clone())
            .collect())
    }

    /// Takes a machine away for good, without a drain, and deletes its Node. The install must have
    /// ended.
    pub async fn leave(&self, node: &str) -> Result<(), BoxError> {
        if tokio::task::unconstrained(self.progress.ended())
            .now_or_never()
            .is_none()
        {
            return Err(format!("{node} cannot leave while the installer waits for it").into());
        }
        self.kubernetes.remove_machine(node).await
    }

    /// Whether the install is complete.
    pub fn is_installed(&self) -> bool {
        tokio::task::unconstrained(self.installed())
            .now_or_never()
            .is_some()
    }

    /// Waits until the install is complete, which is never if it fails.
    pub async fn installed(&self) {
        if self.progress.ended().await.phase == InstallPhase::Failed {
            std::future::pending().await
        }
    }

    /// Each fake so far, with the plural name of each resource that it watches. For a fault to hit
    /// one of these watches alone, the fake must be among [`ClusterConfig::own_watches`].
    pub fn watches(&self) -> BTreeSet<(String, String)> {
        self.context().views.watches()
    }

    /// Whether one of the fakes acts as this user, such as `system:kube-scheduler`, and no linked
    /// program does.
    pub fn has_fake(&self, user: &str) -> bool {
        self.context().has_fake(user)
    }

    /// What the machine-config daemons have set out to do so far, in order.
    #[doc(hidden)]
    pub fn node_updates(&self) -> Vec<NodeUpdate> {
        self.platform.node_updates()
    }

    /// The images that are executables.
    pub fn executables(&self) -> Vec<ExecutableImage> {
        self.kubernetes
            .programs()
            .runtime()
            .map(|runtime| runtime.describe_executables())
            .unwrap_or_default()
    }

    /// The gateway through which processes reach the API server, if the cluster was set up to run
    /// any.
    pub fn gateway(&self) -> Option<&Gateway> {
        self.kubernetes
            .programs()
            .runtime()
            .map(|runtime| &runtime.gateway)
    }

    /// Waits until this machine has refused an executable its isolation, and says what it refused.
    pub async fn isolation_refused(&self) -> String {
        if let Some(runtime) = self.kubernetes.programs().runtime()
            && let Ok(why) = runtime.refusal.subscribe().wait_for(Option::is_some).await
        {
            return why.clone().unwrap_or_default();
        }
        std::future::pending().await
    }

    /// Calls `observer` with the state of the install, now and at each change.
    pub fn on_install_change(&self, observer: impl Fn(&InstallState) + Send + Sync + 'static) {
        self.progress.observe(Box::new(observer));
    }

    /// Gives what the installer has printed, whenever it is called.
    pub fn install_log(&self) -> impl Fn() -> String + Send + Sync + use<> {
        let progress = self.progress.clone();
        move || progress.text()
    }
}
