//! Starts the container of an image that has a program: a component's linked one, or an executable.
//!
//! Either kind gets two tasks, which end with the container. One runs the program, through
//! [`crate::container`] or [`crate::runtime`], and reports its exit. The other is its [`Prober`].
//!
//! Upstream: `k8s.io/kubernetes/pkg/kubelet/kuberuntime/kuberuntime_container.go`,
//! `k8s.io/kubernetes/pkg/kubelet/prober/prober_manager.go`.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::{Arc, OnceLock};

use k8s_openapi::api::core::v1::Container;

use super::Kubelet;
use super::containers::PodContainer;

use super::probes::Prober;
use super::process::Process;
use crate::container::{Launch, Stop};
use crate::machinery::meta::Meta;
use crate::pod::expand;
use crate::runtime::{Executable, HostFiles, Projector, Runtime, Start};
use crate::tasks::TaskGuard;
use crate::{ImageBehaviour, Program};

/// What runs in a container.
pub(super) enum Main {
    Linked { program: Program, component: String },
    Executable(Arc<Runtime>, Arc<Executable>),
}

impl Kubelet {
    /// The program of an image, if it has one. Anything that the scenario says of the image, other
    /// than how long its pull takes, replaces a component's program.
    pub(super) fn main_of(&self, image: &str) -> Option<Main> {
        match self.context.behaviour(image) {
            Some(behaviour) if behaviour.is_executable() => {
                let runtime = self.programs.runtime()?;
                Some(Main::Executable(
                    runtime.clone(),
                    runtime.executable(image)?.clone(),
                ))
            }
            Some(script)
                if **script
                    != (ImageBehaviour {
                        pull: script.pull,
                        ..ImageBehaviour::default()
                    }) =>
            {
                None
            }
            _ => self.programs.software().iter().find_map(|component| {
                Some(Main::Linked {
                    program: component.program(image)?,
                    component: component.name().to_owned(),
                })
            }),
        }
    }

    /// Whether a platform's fake runs in this container, in the place of a dump's real program.
    pub(super) fn is_aliased(&self, container: &Container) -> bool {
        self.context
            .restored()
            .aliases
            .iter()
            .any(|alias| alias.container == container.name)
    }

    pub(super) fn start_program(
        &self,
        container: PodContainer<'_>,
        process: &mut Process,
        main: Main,
        pod_ip: Ipv4Addr,
        env: BTreeMap<String, String>,
    ) {
        let PodContainer { pod, spec, .. } = container;
        let expanded = |words: &Option<Vec<String>>| {
            words
                .iter()
                .flatten()
                .map(|word| expand(word, &env))
                .collect()
        };
        let stop = Stop::default();
        let mut launch = Launch {
            context: self.context.clone(),
            machine: self.machine.clone(),
            pod: pod.clone(),
            spec: spec.clone(),
            pod_ip,
            actor: String::new(),
            command: expanded(&spec.command),
            args: expanded(&spec.args),
            mounts: BTreeMap::new(),
            log: process.log.clone(),
            stop: stop.clone(),
            env,
        };
        let mut exec = None;
        let (component, task) = match main {
            Main::Linked { program, component } => {
                launch.actor.clone_from(&component);
                // The volumes were checked before the sandbox was made. If a source has gone since,
                // the program gets no files.
                launch.mounts = self.volumes(pod, Some(spec)).unwrap_or_default();
                (
                    component,
                    self.run_to_exit(container, &process.id, async move {
                        Some(launch.run(program).await)
                    }),
                )
            }
            Main::Executable(runtime, executable) => {
                let component = executable.actor.clone();
                launch.actor.clone_from(&component);
                stop.heed();
                let cell = Arc::new(OnceLock::new());
                exec = Some(cell.clone());
                let start = Start {
                    launch,
                    host: self.host_files(&runtime),
                    kubelet: self.api.clone(),
                    projector: self.projector(container),
                    exec: cell,
                    runtime,
                    executable,
                };
                (
                    component,
                    self.run_to_exit(
                        container,
                        &process.id,
                        async move { Some(start.run().await) },
                    ),
                )
            }
        };
        self.context
            .machines
            .program_started(&pod.key(), &spec.name, &component, &process.image);
        let mut probed = spec.clone();
        if self.is_aliased(spec) {
            // The fake does not answer where the real program does.
            probed.startup_probe = None;
            probed.readiness_probe = None;
            probed.liveness_probe = None;
            probed.lifecycle = None;
        }
        let spec = &probed;
        let prober = Prober {
            context: self.context.clone(),
            runtime: self.programs.runtime().cloned(),
            recorder: self.recorder.clone(),
            pod: pod.clone(),
            spec: spec.clone(),
            address: pod_ip,
            since: process.since,
            update: Box::new(self.updater(container, &process.id)),
            stop: stop.clone(),
            exec,
        };
        process.hand_to_program(
            spec,
            stop,
            [task, TaskGuard(self.context.spawn("probes", prober.run()))],
        );
    }

    /// The machine's files, which are laid out for the first executable of each boot.
    fn host_files(&self, runtime: &Arc<Runtime>) -> std::io::Result<Arc<HostFiles>> {
        let mut host_files = self.host_files.lock();
        if let Some(files) = &*host_files {
            return Ok(files.clone());
        }
        let files = runtime.host_files(&self.context, &self.machine)?;
        *host_files = Some(files.clone());
        Ok(files)
    }

    /// Lets the runtime ask what a volume of this pod should hold, with the pod's latest labels and
    /// annotations.
    fn projector(&self, container: PodContainer<'_>) -> Projector {
        let kubelet = self.this.clone();
        let started_as = container.pod.clone();
        Box::new(move |volume| {
            let kubelet = kubelet.upgrade()?;
            let current = kubelet
                .pods
                .get(&started_as.key())
                .filter(|pod| pod.uid_str() == started_as.uid_str());
            kubelet
                .volume_for_executable(current.as_ref().unwrap_or(&started_as), volume)
                .ok()
        })
    }
}
