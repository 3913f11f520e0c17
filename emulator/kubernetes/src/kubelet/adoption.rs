//! A kubelet on a machine of a dump: it takes over the pods that run there, and keeps what the real
//! one reported.
//!
//! The emulated machine is not exactly the real one, so its kubelet would come to other figures for
//! the same node. Those differences must not look like the effect of a change. So the kubelet
//! remembers what it came to at its first start, and for as long as it comes to the same, it
//! reports what the dump has.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use k8s_openapi::api::core::v1::{ConfigMap, ContainerStatus, Node, NodeStatus, Pod, Secret};
use tokio::time::Instant;

use super::Kubelet;
use super::containers::{Member, members};
use super::numa::{Grant, Managers};
use super::process::Process;
use super::settings::Settings;
use super::worker::{Sandbox, Stage, Worker};
use crate::ImageBehaviour;
use crate::context::Context;
use crate::distribution::KubeletSetup;
use crate::host::Found;
use crate::host::{Machine, System};
use crate::machinery::Key;
use crate::machinery::meta::Meta;
use crate::pod::resources::Resources;
use crate::pod::{Part, PodExt};

/// What the first kubelet of a machine came to. It outlasts a boot.
#[derive(Default)]
pub(super) struct FirstStart {
    /// Whether a kubelet has run on the machine yet.
    pub is_over: bool,
    /// Why it would not have started, though the real one ran.
    refusal: Option<Option<String>>,
    /// Its capacity and its allocatable.
    resources: Option<(Resources, Resources)>,
    /// The UID of each static pod that is a file on the disk.
    static_pods: Option<BTreeMap<Key, String>>,
}

impl FirstStart {
    /// Takes what the kubelet has made of its configuration, and corrects it by the dump.
    pub fn correct(
        &mut self,
        machine: &Machine,
        system: &System,
        outcome: Result<(Settings, Managers), String>,
    ) -> Result<(Settings, Managers), String> {
        let Some(origin) = machine.origin() else { return outcome };
        let first_refusal = self.refusal.get_or_insert_with(|| outcome.as_ref().err().cloned());
        let (mut settings, managers) = match outcome {
            Err(why) if first_refusal.as_ref() == Some(&why) => {
                machine.log("kubestage", &format!("the kubelet runs with its defaults, in place of: {why}"));
                KubeletSetup::default().apply(&machine.hardware, system)?
            }
            outcome => outcome?,
        };
        let first = self.resources.get_or_insert_with(|| (settings.capacity.clone(), settings.allocatable.clone()));
        let pairs = [
            (&mut settings.capacity, &first.0, &origin.status.capacity),
            (&mut settings.allocatable, &first.1, &origin.status.allocatable),
        ];
        for (now, first, reported) in pairs.into_iter().filter(|(.., reported)| reported.is_some()) {
            let reported = Resources::of(reported.as_ref());
            let names: BTreeSet<&str> = first.iter().chain(reported.iter()).map(|(name, _)| name).collect();
            for name in names {
                if now.get(name) == first.get(name) {
                    now.set(name, reported.get(name));
                }
            }
        }
        Ok((settings, managers))
    }

    /// Adds the static pods of the dump to those `from_files`. A file counts only once it has
    /// changed.
    pub fn add_static_pods(&mut self, machine: &Machine, from_files: &mut BTreeMap<Key, Arc<Pod>>) {
        let Some(origin) = machine.origin() else { return };
        let uids = || from_files.iter().map(|(key, pod)| (key.clone(), pod.uid_str().to_owned())).collect();
        let first = self.static_pods.get_or_insert_with(uids);
        for pod in &origin.static_pods {
            let key = pod.key();
            if from_files.get(&key).map(|pod| pod.uid_str()) == first.get(&key).map(String::as_str) {
                from_files.insert(key, pod.clone());
            }
        }
    }
}

/// Waits for all that taking over a pod reads.
pub(super) async fn await_caches(context: &Context) {
    context.informer::<Pod>().synced().await;
    context.informer::<Node>().synced().await;
    context.informer::<ConfigMap>().synced().await;
    context.informer::<Secret>().synced().await;
}

impl Kubelet {
    /// Takes over the containers that `reported` shows, if the dump found that pod on this boot.
    /// Says whether it did.
    pub(super) fn adopt(&self, worker: &mut Worker, reported: Option<&Pod>) -> bool {
        let origin = self.machine.origin().filter(|_| self.machine.is_as_found());
        let Some((origin, reported)) = origin.zip(reported) else { return false };
        let Some((found, status)) = origin.pods.get(reported.uid_str()).zip(reported.status.as_ref()) else {
            return false;
        };
        let pod = worker.pod.clone();
        // A real process cannot be taken over, so it is started.
        let behaviour = |member: Member<'_>| self.context.behaviour(member.spec.image.as_deref()?);
        if members(&pod).filter_map(behaviour).any(|behaviour| behaviour.is_executable()) {
            return false;
        }
        // Nothing would work without the platform's own fakes, so those run even where the real
        // program fails.
        let has_a_fake = members(&pod).any(|member| self.is_aliased(member.spec));
        if *found == Found::Stuck && has_a_fake {
            return false;
        }

        self.book(worker);
        worker.sandbox = Sandbox::Ready;
        worker.initialized = reported.phase() == "Running";
        worker.found = Some(*found);
        for member in members(&pod) {
            let mut statuses =
                [&status.init_container_statuses, &status.container_statuses].into_iter().flatten().flatten();
            let earlier = statuses.find(|earlier| earlier.name == member.spec.name).cloned().unwrap_or_default();
            let stage = self.stage_as_found(worker, member, &earlier, *found);
            let slot = &mut worker.slots[member.index];
            slot.starts = earlier.restart_count.saturating_add(1);
            slot.last = earlier.last_state.and_then(|last| last.terminated).map(Box::new);
            slot.stage = stage;
        }
        true
    }

    /// The real kubelet has admitted the pod, so it holds its share even if that does not fit here.
    fn book(&self, worker: &mut Worker) {
        let spec = worker.pod.pod_spec();
        let request = Resources::of_pod(spec);
        let mut state = self.state.lock();
        let mut grant = state.managers.admit(spec).unwrap_or_else(|_| Grant::of_nothing(worker.slots.len()));
        if let Some(last) = worker.slots.len().checked_sub(1) {
            // Its init containers have ended, so their memory is free.
            state.managers.free_init_memory(&mut grant, last);
        }
        state.requested.add(&request);
        state.admitted += 1;
        worker.holds = Some((request, grant));
    }

    fn stage_as_found(&self, worker: &Worker, member: Member<'_>, status: &ContainerStatus, found: Found) -> Stage {
        let state = status.state.clone().unwrap_or_default();
        match (state.terminated, state.running) {
            (Some(how), _) => Stage::Ended { how: Box::new(how), at: Instant::now() },
            (None, None) if found == Found::Stuck => Stage::Idle,
            (None, None) if member.part == Part::Init => Stage::Ended { how: Box::default(), at: Instant::now() },
            (None, running) => {
                let mut process = self.process_as_found(worker, member, status, found);
                if let Some(started) = running.and_then(|running| running.started_at) {
                    process.started = started.0;
                }
                Stage::Running(Box::new(process))
            }
        }
    }

    fn process_as_found(&self, worker: &Worker, member: Member<'_>, status: &ContainerStatus, found: Found) -> Process {
        let id = status.container_id.as_deref().and_then(|id| id.rsplit('/').next());
        let id = id.map_or_else(|| self.container_id(), str::to_owned);
        let image = member.spec.image.clone().unwrap_or_default();
        let mut process = self.plan(member, &ImageBehaviour::default(), id, image);
        process.mark_started();
        process.mark_ready(found != Found::Stuck || status.ready);
        if found == Found::Stuck {
            return process;
        }
        let address = worker.address.unwrap_or(self.machine.address);
        match self.main_of(self.context.restored().image_of(member.spec)) {
            Some(main) => {
                let variables = self.environment(member.pod, member.spec, &address.to_string()).unwrap_or_default();
                self.start_program(member, &mut process, main, address, variables);
            }
            // A Job's container ends soon.
            None => self.follow_script(member, &mut process, Arc::default(), 0),
        }
        process.exit.iter().for_each(|exit| self.wake_at(member.pod, exit.at));
        process
    }

    /// Puts into `status` what the real kubelet reported, as far as that still holds.
    pub(super) fn keep_reported(&self, status: &mut NodeStatus) {
        let Some(origin) = self.machine.origin() else { return };
        if origin.status.addresses.is_some() {
            status.addresses.clone_from(&origin.status.addresses);
        }
        if let Some(info) = origin.status.node_info.as_ref().filter(|_| self.machine.runs_its_first_system()) {
            status.node_info = Some(info.clone());
            status.node_info.iter_mut().for_each(|info| info.boot_id.clone_from(&self.system.boot_id));
        }
        if !self.machine.is_as_found() {
            return;
        }
        for condition in status.conditions.iter_mut().flatten() {
            let reported = origin.status.conditions.iter().flatten().find(|it| it.type_ == condition.type_);
            // The emulated node may run short of memory by itself.
            let is_own_trouble = condition.type_ == "MemoryPressure" && condition.status == "True";
            if let Some(reported) = reported.filter(|_| !is_own_trouble) {
                condition.status.clone_from(&reported.status);
                condition.reason.clone_from(&reported.reason);
                condition.message.clone_from(&reported.message);
            }
        }
    }
}
