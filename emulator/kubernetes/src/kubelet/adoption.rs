//! A kubelet on a machine of a dump: it takes over the pods that run there, and keeps what the real
//! one reported.
//!
//! The emulated machine is not exactly the real one, so its kubelet would compute other figures for
//! the same node. Those differences must not look like the effect of a change. So the kubelet
//! remembers what it computed at its first start, and for as long as it computes the same, it
//! reports what the dump has.
//!
//! Upstream: none. A real kubelet finds its running containers by asking the runtime.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use k8s_openapi::api::core::v1::{
    ConfigMap, ContainerStatus, Node, NodeStatus, NodeSystemInfo, Pod, Secret,
};
use tokio::time::Instant;

use super::Kubelet;
use super::containers::{PodContainer, containers_of};
use super::numa::{Grant, Managers};
use super::process::Process;
use super::settings::{ConfigError, Settings};
use super::worker::{Sandbox, Stage, Worker};
use crate::ImageBehaviour;
use crate::context::Context;
use crate::distribution::KubeletSetup;
use crate::host::Found;
use crate::host::{Machine, System};
use crate::machinery::meta::Meta;
use crate::machinery::{Key, conditions};
use crate::pod::resources::{ResourceList, Resources};
use crate::pod::{self, ContainerType, PodExt};

/// What the first kubelet of a machine computed. It outlasts a boot.
#[derive(Default)]
pub(super) struct FirstStart {
    /// Whether a kubelet has run on the machine yet.
    pub is_over: bool,
    /// Whether it accepted its configuration. The real kubelet did, so an error here is the model's
    /// mistake.
    outcome: Option<Result<(), ConfigError>>,
    capacity: Option<Resources>,
    allocatable: Option<Resources>,
    /// The UID of each static pod that is a file on the disk.
    static_pods: Option<BTreeMap<Key, String>>,
}

impl FirstStart {
    /// Takes what the kubelet has made of its configuration, and corrects it by the dump.
    pub fn correct(
        &mut self,
        machine: &Machine,
        system: &System,
        outcome: Result<(Settings, Managers), ConfigError>,
    ) -> Result<(Settings, Managers), ConfigError> {
        let Some(origin) = machine.origin() else {
            return outcome;
        };
        let first_outcome = self
            .outcome
            .get_or_insert_with(|| outcome.as_ref().map(drop).map_err(Clone::clone));
        let (mut settings, managers) = match outcome {
            Err(why) if first_outcome.as_ref().err() == Some(&why) => {
                machine.log(
                    "kubestage",
                    &format!("the kubelet runs with its defaults, in place of: {why}"),
                );
                KubeletSetup::default().apply(&machine.hardware, system)?
            }
            outcome => outcome?,
        };
        restore_unchanged(
            &mut settings.capacity,
            &mut self.capacity,
            origin.status.capacity.as_ref(),
        );
        restore_unchanged(
            &mut settings.allocatable,
            &mut self.allocatable,
            origin.status.allocatable.as_ref(),
        );
        Ok((settings, managers))
    }

    /// Adds the static pods of the dump to those `from_files`. A file counts only once it has
    /// changed.
    pub fn add_static_pods(&mut self, machine: &Machine, from_files: &mut BTreeMap<Key, Arc<Pod>>) {
        let Some(origin) = machine.origin() else {
            return;
        };
        let uids = || {
            from_files
                .iter()
                .map(|(key, pod)| (key.clone(), pod.uid_str().to_owned()))
                .collect()
        };
        let first = self.static_pods.get_or_insert_with(uids);
        for pod in &origin.static_pods {
            let key = pod.key();
            if from_files.get(&key).map(|pod| pod.uid_str()) == first.get(&key).map(String::as_str)
            {
                from_files.insert(key, pod.clone());
            }
        }
    }
}

/// Replaces each `computed` amount by the `reported` one, if it is still what the `first` kubelet
/// computed.
fn restore_unchanged(
    computed: &mut Resources,
    first: &mut Option<Resources>,
    reported: Option<&ResourceList>,
) {
    let first = first.get_or_insert_with(|| computed.clone());
    if reported.is_none() {
        return;
    }
    let reported = Resources::of(reported);
    let names: BTreeSet<&str> = first
        .iter()
        .chain(reported.iter())
        .map(|(name, _)| name)
        .collect();
    for name in names {
        if computed.get(name) == first.get(name) {
            computed.set(name, reported.get(name));
        }
    }
}

/// Waits for the caches that the kubelet reads when it takes over a pod.
pub(super) async fn await_caches(context: &Context) {
    context.informer::<Pod>().synced().await;
    context.informer::<Node>().synced().await;
    context.informer::<ConfigMap>().synced().await;
    context.informer::<Secret>().synced().await;
}

impl Kubelet {
    /// Takes over the containers that `reported` shows, if the dump found that pod on this boot.
    /// Returns whether it did.
    pub(super) fn adopt(&self, worker: &mut Worker, reported: Option<&Pod>) -> bool {
        if !self.machine.is_as_found() {
            return false;
        }
        let Some((origin, reported)) = self.machine.origin().zip(reported) else {
            return false;
        };
        let Some((found, status)) = origin
            .pods
            .get(reported.uid_str())
            .zip(reported.status.as_ref())
        else {
            return false;
        };
        let pod = worker.pod.clone();
        // A real process cannot be taken over, so it is started.
        let behaviour =
            |container: PodContainer<'_>| self.context.behaviour(container.spec.image.as_deref()?);
        if containers_of(&pod)
            .filter_map(behaviour)
            .any(|behaviour| behaviour.is_executable())
        {
            return false;
        }
        // Nothing would work without the platform's own fakes, so those run even where the real
        // program fails.
        let has_a_fake = containers_of(&pod).any(|container| self.is_aliased(container.spec));
        if *found == Found::Stuck && has_a_fake {
            return false;
        }

        tracing::debug!(
            pod = %pod.key(),
            node = %self.machine.name,
            ?found,
            "taking over the pod from the dump"
        );
        self.book(worker);
        worker.sandbox = Sandbox::Ready;
        worker.initialized = reported.phase() == "Running";
        worker.found = Some(*found);
        for container in containers_of(&pod) {
            let mut statuses = pod::container_statuses(status);
            let earlier = statuses
                .find(|earlier| earlier.name == container.spec.name)
                .cloned()
                .unwrap_or_default();
            let stage = self.stage_as_found(worker, container, &earlier, *found);
            let slot = &mut worker.slots[container.index];
            slot.starts = earlier.restart_count.saturating_add(1);
            slot.last = earlier
                .last_state
                .and_then(|last| last.terminated)
                .map(Box::new);
            slot.stage = stage;
        }
        true
    }

    /// The real kubelet has admitted the pod, so it holds its share even if that does not fit here.
    fn book(&self, worker: &mut Worker) {
        let spec = worker.pod.pod_spec();
        let request = Resources::of_pod(spec);
        let mut state = self.state.lock();
        let mut grant = state
            .managers
            .admit(spec)
            .unwrap_or_else(|_| Grant::of_nothing(worker.slots.len()));
        if let Some(last) = worker.slots.len().checked_sub(1) {
            // Its init containers have ended, so their memory is free.
            state.managers.free_init_memory(&mut grant, last);
        }
        state.book(worker, request, grant);
    }

    fn stage_as_found(
        &self,
        worker: &Worker,
        container: PodContainer<'_>,
        status: &ContainerStatus,
        found: Found,
    ) -> Stage {
        let state = status.state.clone().unwrap_or_default();
        match (state.terminated, state.running) {
            (Some(how), _) => Stage::Ended {
                how: Box::new(how),
                at: Instant::now(),
            },
            (None, None) if found == Found::Stuck => Stage::Idle,
            (None, None) if container.type_ == ContainerType::Init => Stage::Ended {
                how: Box::default(),
                at: Instant::now(),
            },
            (None, running) => {
                let mut process = self.process_as_found(worker, container, status, found);
                if let Some(started) = running.and_then(|running| running.started_at) {
                    process.started = started.0;
                }
                Stage::Running(Box::new(process))
            }
        }
    }

    fn process_as_found(
        &self,
        worker: &Worker,
        container: PodContainer<'_>,
        status: &ContainerStatus,
        found: Found,
    ) -> Process {
        let id = status
            .container_id
            .as_deref()
            .and_then(|id| id.rsplit('/').next());
        let id = id.map_or_else(|| self.container_id(), str::to_owned);
        let image = container.spec.image.clone().unwrap_or_default();
        let mut process = self.plan(container, &ImageBehaviour::default(), id, image);
        process.mark_started();
        process.mark_ready(found != Found::Stuck || status.ready);
        if found == Found::Stuck {
            return process;
        }
        let address = worker.address.unwrap_or(self.machine.address);
        match self.main_of(self.context.restored().image_of(container.spec)) {
            Some(main) => {
                // The real container had its environment, so a reference that the dump cannot
                // resolve must not stop it.
                let variables = self
                    .environment(container.pod, container.spec, &address.to_string())
                    .unwrap_or_default();
                self.start_program(container, &mut process, main, address, variables);
            }
            // A Job's container ends soon.
            None => self.follow_script(container, &mut process, Arc::default(), 0),
        }
        if let Some(exit) = &process.exit {
            self.wake_at(container.pod, exit.at);
        }
        process
    }

    /// Puts into `status` what the real kubelet reported, as far as that still holds.
    pub(super) fn keep_reported(&self, status: &mut NodeStatus) {
        let Some(origin) = self.machine.origin() else {
            return;
        };
        if origin.status.addresses.is_some() {
            status.addresses.clone_from(&origin.status.addresses);
        }
        if let Some(info) = &origin.status.node_info
            && self.machine.runs_its_first_system()
        {
            status.node_info = Some(NodeSystemInfo {
                boot_id: self.system.boot_id.clone(),
                ..info.clone()
            });
        }
        if !self.machine.is_as_found() {
            return;
        }
        for condition in status.conditions.iter_mut().flatten() {
            let reported = conditions::find(&origin.status.conditions, &condition.type_);
            // The emulated node may run short of memory by itself.
            let is_own_trouble = condition.type_ == "MemoryPressure" && condition.status == "True";
            if !is_own_trouble && let Some(reported) = reported {
                condition.status.clone_from(&reported.status);
                condition.reason.clone_from(&reported.reason);
                condition.message.clone_from(&reported.message);
            }
        }
    }
}
