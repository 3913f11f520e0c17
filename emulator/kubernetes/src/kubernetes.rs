//! Starts the fakes of one cluster, and adds and removes its machines.
//!
//! [`Kubernetes`] is what a platform holds on to. It starts the controllers and the scheduler at
//! once, and gives each machine that is added a kubelet, which runs whenever that machine is up.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Node;
use kubestage_sim::Identity;

use crate::context::{Context, Parts};
use crate::host::Machine;
use crate::kubelet::Kubelets;
use crate::machinery::{Deletion, ErrorExt, Key};
use crate::{BoxError, NodeGroup, Programs, SpecError, controllers, scheduler};

/// The running fakes. Dropping it stops them, and every container.
#[doc(hidden)]
pub struct Kubernetes {
    context: Context,
    programs: Programs,
    kubelets: Kubelets,
}

impl Kubernetes {
    /// Starts the fakes, with no machines. Call it inside the runtime that they are to run on.
    ///
    /// With `real_controllers`, the API server comes with a real controller manager and scheduler,
    /// which replace their fakes. `platform` is called before the kubelets start, to add fakes of
    /// its own.
    pub fn start<T>(
        parts: Parts,
        programs: Programs,
        real_controllers: bool,
        platform: impl FnOnce(&Context) -> T,
    ) -> (Self, T) {
        let context = Context::new(parts);
        if !real_controllers {
            controllers::start(&context);
            scheduler::start(&context);
        }
        let platform = platform(&context);
        let kubelets = Kubelets::new(&context, &programs);
        (
            Self {
                context,
                programs,
                kubelets,
            },
            platform,
        )
    }

    pub fn context(&self) -> &Context {
        &self.context
    }

    pub fn programs(&self) -> &Programs {
        &self.programs
    }

    /// Adds machines that are switched off. Each starts a kubelet whenever it has booted.
    pub fn add_machines(&self, group: &NodeGroup) -> Result<Vec<Arc<Machine>>, SpecError> {
        let machines = self
            .context
            .machines
            .add(group, &self.context.distribution())?;
        for machine in &machines {
            self.kubelets.add(machine);
        }
        Ok(machines)
    }

    /// Adds a machine whose kubelet runs the pods that name it, but registers no Node.
    pub(crate) fn add_standalone_machine(&self) -> Arc<Machine> {
        let machine = self
            .context
            .machines
            .add_standalone(self.context.distribution());
        self.kubelets.add(&machine);
        machine
    }

    /// Takes a machine away without a drain, and deletes its Node, as a cloud does with an instance
    /// that has ended.
    pub async fn remove_machine(&self, name: &str) -> Result<(), BoxError> {
        self.context.machines.remove(name)?;
        let api = self
            .context
            .api(
                Identity::admin("system:kubestage:machines").spared(),
                "kubestage",
            )
            .unsynced();
        let deleted = api
            .delete::<Node>(&Key::cluster(name), Deletion::default())
            .await;
        deleted.map_err(|error| format!("cannot delete node {name}: {}", error.message()).into())
    }
}

impl Drop for Kubernetes {
    fn drop(&mut self) {
        self.context.shut_down();
        self.programs.clear();
    }
}
