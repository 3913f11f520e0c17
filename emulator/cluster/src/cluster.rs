//! A whole emulated cluster: the fakes, wired to one API server.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::FutureExt;
use kubestage_sim::{Clock, Network, Seed, Transport};
use parking_lot::Mutex;

use crate::context::{Context, Parts};
use crate::installer::{self, Installer, Progress};
use crate::runtime::{ExecutableImage, Gateway, Processes, Runtime};
use crate::{
    Component, ImageBehaviour, InstallPhase, InstallState, Machines, ManifestFile, NodeGroup, Release, SpecError, mco,
    multus,
};

/// What a [`Cluster`] is made of.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct ClusterConfig {
    /// The release to install.
    pub release: Release,
    /// The machines.
    pub nodes: Vec<NodeGroup>,
    /// What container images do, by name.
    pub images: BTreeMap<String, ImageBehaviour>,
    /// The software under test.
    pub components: Vec<Arc<dyn Component>>,
    /// What the user gives the installer.
    pub day0: Vec<ManifestFile>,
    /// Whether the API server comes with a real controller manager and scheduler, which then replace their fakes.
    pub real_controllers: bool,
    /// What lets it run the images that are executables, and the components' render commands.
    pub processes: Option<Processes>,
    /// The fakes that list and watch by themselves, by the names that faults aim at. The others share their watches,
    /// which saves memory, and which only a fault on `informers`, or on everyone, can hit.
    pub own_watches: BTreeSet<String>,
}

/// The fakes of one cluster. Dropping it stops them, and every container.
pub struct Cluster {
    context: Context,
    progress: Progress,
    real_controllers: bool,
    /// Until the install starts.
    day0: Mutex<Option<Vec<ManifestFile>>>,
}

impl Cluster {
    /// The components that every cluster has.
    pub const BUILT_IN_COMPONENTS: &[&str] = &["kube-scheduler", "machine-config", "multus"];

    /// Starts the fakes, with every machine off. Call it inside the runtime that they are to run on.
    pub fn start(
        config: ClusterConfig,
        clock: Clock,
        seed: Seed,
        transport: Transport,
        network: Network,
    ) -> Result<Self, SpecError> {
        let ClusterConfig { release, nodes, images, components, day0, real_controllers, processes, own_watches } =
            config;
        NodeGroup::validate_all(&nodes)?;
        images.values().try_for_each(ImageBehaviour::validate)?;
        if processes.is_none() && images.values().any(ImageBehaviour::is_executable) {
            let message = "an image can be a `program` or an `archive` only in a scenario's run".to_owned();
            return Err(SpecError { field: "images", message });
        }
        let runtime = processes.map(|processes| Runtime::new(processes, &transport, &images, &components, &release));
        let runtime = runtime.transpose()?.map(Arc::new);
        let parts = Parts { clock, seed, transport, network, release, nodes, images, components, runtime, own_watches };
        let context = Context::new(parts);
        context.add_component(Arc::new(multus::Multus));
        context.add_component(mco::component(&context));
        context.add_component(crate::kube_scheduler::component(&context));
        if !real_controllers {
            crate::controllers::start(&context);
            crate::scheduler::start(&context);
        }
        crate::service_ca::start(&context, real_controllers);
        crate::kubelet::start(&context);
        Ok(Self { context, progress: Progress::default(), real_controllers, day0: Mutex::new(Some(day0)) })
    }

    /// Power, host state and logs.
    pub fn machines(&self) -> &Machines {
        &self.context.machines
    }

    /// Starts the installer, unless it has been started. It returns at once.
    pub fn install(&self) {
        if let Some(day0) = self.day0.lock().take() {
            let context = self.context.of_fake(&installer::identity());
            let installer =
                Installer { context, progress: self.progress.clone(), day0, real_controllers: self.real_controllers };
            self.context.spawn("installer", installer.run());
        }
    }

    /// Installs the cluster, and waits until it has settled. The error says what it is stuck on.
    pub async fn ready(&self) -> Result<(), String> {
        self.install();
        match self.progress.ended().await {
            InstallState { phase: InstallPhase::Failed, message, .. } => Err(message),
            _ => installer::settle(&self.context).await,
        }
    }

    /// Whether the install is complete.
    pub fn is_installed(&self) -> bool {
        tokio::task::unconstrained(self.installed()).now_or_never().is_some()
    }

    /// Waits until the install is complete, which is never if it fails.
    pub async fn installed(&self) {
        if self.progress.ended().await.phase == InstallPhase::Failed {
            std::future::pending().await
        }
    }

    /// Each fake so far, with the plural name of each resource that it watches. For a fault to hit one of these
    /// watches alone, the fake must be among [`ClusterConfig::own_watches`].
    pub fn watches(&self) -> BTreeSet<(String, String)> {
        self.context.views.watches()
    }

    /// Whether one of the fakes acts as this user, such as `system:kube-scheduler`, and no linked program does.
    pub fn has_fake(&self, user: &str) -> bool {
        self.context.has_fake(user)
    }

    /// The images that are executables.
    pub fn executables(&self) -> Vec<ExecutableImage> {
        self.context.runtime.as_ref().map(|runtime| runtime.describe_executables()).unwrap_or_default()
    }

    /// The way to the API server for processes, if the cluster was set up to run any.
    pub fn gateway(&self) -> Option<&Gateway> {
        self.context.runtime.as_ref().map(|runtime| &runtime.gateway)
    }

    /// Waits until this machine has refused an executable its isolation, and says what it refused.
    pub async fn isolation_refused(&self) -> String {
        if let Some(runtime) = &self.context.runtime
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

impl Drop for Cluster {
    fn drop(&mut self) {
        self.context.shut_down();
    }
}
