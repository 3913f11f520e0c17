//! Plain Kubernetes as a [`Platform`].
//!
//! The install boots the machines, and applies the user's and the components' manifests once.
//! Nothing repairs or updates them afterwards. On a cluster from a dump the machines resume
//! instead, and only the manifests are applied.

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use kubestage_kubernetes::Programs;
use kubestage_kubernetes::context::Context;
use kubestage_kubernetes::host::Machine;
use kubestage_kubernetes::plain::{self, Installer};

use crate::platform::Platform;
use crate::progress::Progress;
use crate::{BoxError, Component, InstallPhase, ManifestFile, Release};

/// Long enough for the controllers to have seen all of a dump before anything changes it.
const TAKE_OVER: std::time::Duration = std::time::Duration::from_secs(5);

#[derive(Clone)]
pub(crate) struct PlainKubernetes {
    pub context: Context,
    pub programs: Programs,
    pub release: Release,
    pub components: Vec<Arc<dyn Component>>,
    pub progress: Progress,
    pub is_shared: bool,
}

impl Platform for PlainKubernetes {
    fn install(
        &self,
        mut manifests: Vec<ManifestFile>,
    ) -> BoxFuture<'static, Result<(), BoxError>> {
        let Self {
            context,
            programs,
            release,
            components,
            progress,
            is_shared,
        } = self.clone();
        let machines = context.machines.all();
        async move {
            progress.enter(InstallPhase::Installing);
            for component in components {
                manifests.extend(component.manifests(&release)?);
            }
            let lines = progress.clone();
            let log = Box::new(move |line| lines.log(line));
            if context.restored().origins.is_empty() {
                Installer {
                    context,
                    programs,
                    machines,
                    manifests,
                    is_shared,
                    log,
                }
                .run()
                .await?;
            } else {
                machines
                    .iter()
                    .for_each(|machine| resume(&context, machine));
                context.clock.sleep(TAKE_OVER).await;
                if !manifests.is_empty() {
                    // The dump has its own storage classes, so ours must not be the default.
                    Installer {
                        context,
                        programs,
                        machines: Vec::new(),
                        manifests,
                        is_shared: true,
                        log,
                    }
                    .run()
                    .await?;
                }
            }
            progress.update(|state| state.bootstrap_complete = true);
            Ok(())
        }
        .boxed()
    }

    fn settle(&self) -> BoxFuture<'_, Result<(), BoxError>> {
        std::future::ready(Ok(())).boxed()
    }

    fn join(&self, machine: &Arc<Machine>) {
        plain::boot(machine);
    }
}

fn resume(context: &Context, machine: &Arc<Machine>) {
    if let Some(origin) = context.restored().origins.get(&machine.name) {
        machine.resume(origin.clone());
    }
}
