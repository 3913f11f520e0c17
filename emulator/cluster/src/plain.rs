//! Plain Kubernetes as a [`Platform`]: a component is its manifests, applied once.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use kubestage_kubernetes::context::Context;
use kubestage_kubernetes::host::Machine;
use kubestage_kubernetes::plain::{self, Installer};

use crate::platform::Platform;
use crate::progress::Progress;
use crate::{BoxError, Component, InstallPhase, ManifestFile, Release};

#[derive(Clone)]
pub(crate) struct PlainKubernetes {
    pub context: Context,
    pub release: Release,
    pub components: Vec<Arc<dyn Component>>,
    pub progress: Progress,
    pub is_shared: bool,
}

impl Platform for PlainKubernetes {
    fn install(&self, mut manifests: Vec<ManifestFile>) -> BoxFuture<'static, Result<(), BoxError>> {
        let Self { context, release, components, progress, is_shared } = self.clone();
        let machines = context.machines.all();
        async move {
            progress.enter(InstallPhase::Installing);
            for component in components {
                manifests.extend(component.manifests(&release)?);
            }
            let lines = progress.clone();
            let log = Box::new(move |line| lines.log(line));
            Installer { context, machines, manifests, is_shared, log }.run().await?;
            progress.update(|state| state.bootstrap_complete = true);
            Ok(())
        }
        .boxed()
    }

    fn settle(&self) -> BoxFuture<'_, Result<(), String>> {
        std::future::ready(Ok(())).boxed()
    }

    fn join(&self, machine: &Arc<Machine>) {
        plain::boot(machine);
    }
}
