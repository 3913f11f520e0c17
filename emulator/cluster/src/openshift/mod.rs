//! OpenShift as a [`Platform`]: its installer, and fakes of the operators that every cluster has.
//!
//! The [`installer`] renders manifests, and boots the machines on configs from the Machine Config
//! Operator (MCO, in [`mco`]). The Cluster Version Operator (CVO, in [`cvo`]) then applies each
//! component's manifests, and keeps them applied. A cluster from a dump starts through [`restore`]
//! instead.
//!
//! The MCO, [`kube_scheduler`] and [`multus`] run in pods ([`operand`]), so they stop when their
//! pods do. The other fakes, such as the [`service_ca`] and the Operator Lifecycle Manager (OLM, in
//! [`olm`]), are plain tasks. [`distribution`] tells the fakes of Kubernetes how OpenShift's nodes
//! differ.

mod context;
mod cvo;
mod distribution;
mod feature_gates;
#[cfg(test)]
mod harness;
mod installer;
mod kinds;
mod kube_scheduler;
mod latency;
mod mco;
mod multus;
mod node_sizing;
mod olm;
mod operand;
mod partitioning;
mod plugin;
mod podless;
mod projects;
pub(crate) mod restore;
mod service_ca;
mod single_node;
mod union;
mod units;
mod untyped;

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use kubestage_kubernetes::Programs;
use kubestage_kubernetes::host::Machine;
use kubestage_sim::Seed;

use crate::component::Linked;
use crate::platform::Platform;
use crate::progress::Progress;
use crate::{BoxError, Component, ManifestFile, NodeUpdate, Release, Site};
use context::Context;
pub(crate) use distribution::Build;
use installer::Installer;
pub(crate) use restore::Origin;

/// The components that every OpenShift cluster has.
pub(crate) const BUILT_IN_COMPONENTS: &[&str] = &["kube-scheduler", "machine-config", "multus"];

/// The parts of a cluster's configuration that OpenShift acts on.
pub(crate) struct Setup {
    pub release: Release,
    pub components: Vec<Arc<dyn Component>>,
    pub programs: Programs,
    pub site: Site,
    /// Only for a cluster that starts from a dump.
    pub origin: Option<Arc<Origin>>,
    pub real_controllers: bool,
    pub is_shared: bool,
}

pub(crate) struct OpenShift {
    is_shared: bool,
    context: Context,
    programs: Programs,
    progress: Progress,
}

impl OpenShift {
    /// The files that OpenShift adds to the token volume of every service account.
    pub fn token_files(seed: Seed) -> BTreeMap<String, String> {
        [(
            "service-ca.crt".to_owned(),
            service_ca::authority(seed).pem().to_owned(),
        )]
        .into()
    }

    /// Starts what needs no machine, and adds its own components to the user's.
    pub fn start(
        kubernetes: &kubestage_kubernetes::context::Context,
        setup: Setup,
        progress: Progress,
    ) -> Self {
        let Setup {
            release,
            components,
            programs,
            site,
            origin,
            real_controllers,
            is_shared,
        } = setup;
        // The scheduler operator's fake would replace a dump's static pods with its own.
        let has_scheduler_operator = origin.is_none();
        let context = Context::new(kubernetes, release, components, site, origin);
        let scheduler = has_scheduler_operator.then(|| kube_scheduler::component(&context));
        for component in [Arc::new(multus::Multus), mco::component(&context)]
            .into_iter()
            .chain(scheduler)
        {
            programs.add_software(Arc::new(Linked(component.clone())));
            context.add_component(component);
        }
        service_ca::start(&context, real_controllers);
        context.spawn("latency profile", latency::run(context.clone()));
        context.spawn(
            "workload partitioning",
            partitioning::admission::run(context.clone()),
        );
        Self {
            is_shared,
            context,
            programs,
            progress,
        }
    }
}

impl Platform for OpenShift {
    fn install(&self, day0: Vec<ManifestFile>) -> BoxFuture<'static, Result<(), BoxError>> {
        if self.context.baseline().is_some() {
            return restore::resume(
                self.context.of_fake(&installer::identity()),
                self.progress.clone(),
            )
            .boxed();
        }
        let installer = Installer {
            context: self.context.of_fake(&installer::identity()),
            programs: self.programs.clone(),
            machines: self.context.machines.all(),
            progress: self.progress.clone(),
            day0,
            is_shared: self.is_shared,
        };
        async move { installer.install().await }.boxed()
    }

    fn settle(&self) -> BoxFuture<'_, Result<(), BoxError>> {
        // If a dump was taken during a rollout, the scenario should see that rollout, so do not
        // wait for it.
        if self.context.baseline().is_some() {
            return std::future::ready(Ok(())).boxed();
        }
        installer::settle(&self.context).boxed()
    }

    fn node_updates(&self) -> Vec<NodeUpdate> {
        self.context.node_updates()
    }

    fn join(&self, machine: &Arc<Machine>) {
        installer::boot_from_cluster(&self.context, &self.progress, machine);
    }
}

impl Drop for OpenShift {
    /// Breaks the reference cycle between the context and OpenShift's own components.
    fn drop(&mut self) {
        self.context.forget_components();
    }
}
