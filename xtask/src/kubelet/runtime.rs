//! A container runtime that runs nothing. It keeps a list of sandboxes and one of containers, and
//! notes what it is told.
//!
//! A container runs until it is stopped, unless its image is [`BRIEF`]. Every image is present.

use std::collections::BTreeMap;
use std::time::SystemTime;

use anyhow::Result;
use bytes::Bytes;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use prost::Message;
use tokio::sync::watch;

use super::cri::{
    self, CONTAINER_EXITED, CONTAINER_RUNNING, Number, SANDBOX_NOT_READY, Text, Wrapper,
};
use super::grpc::{Reply, Service};

/// The image of init containers, which exit with 0 as they start.
pub const BRIEF: &str = "example.com/brief:1";
/// The image of containers that have to be killed. Others stop with 0.
pub const STUBBORN: &str = "example.com/stubborn:1";
const POD_UID: &str = "io.kubernetes.pod.uid";
const CONTAINER_NAME: &str = "io.kubernetes.container.name";
/// The kubelet deletes every file whose path starts with a container's log path. This one is in its
/// jail.
const LOG_PATH: &str = "/var/log/container.log";

#[derive(Default)]
pub struct Runtime {
    state: Mutex<State>,
    /// While it is true, no sandbox gets ready.
    holds_sandboxes: watch::Sender<bool>,
}

#[derive(Default)]
struct State {
    last_id: u32,
    sandboxes: BTreeMap<String, cri::Sandbox>,
    containers: BTreeMap<String, Container>,
    /// The UIDs of the pods that a sandbox was asked for.
    asked_for: Vec<String>,
}

#[derive(Clone)]
pub struct Container {
    listed: cri::Container,
    exit_code: i32,
    pub variables: Vec<cri::Variable>,
    pub resources: cri::Resources,
}

impl Runtime {
    pub fn hold_sandboxes(&self, hold: bool) {
        self.holds_sandboxes.send_replace(hold);
    }

    /// Whether the kubelet has admitted the pod, and gone on to start it.
    pub fn was_asked_for(&self, uid: &str) -> bool {
        self.state.lock().asked_for.iter().any(|its| its == uid)
    }

    pub fn running(&self, uid: &str, name: &str) -> Option<Container> {
        let wanted = [
            (POD_UID.to_owned(), uid.to_owned()),
            (CONTAINER_NAME.to_owned(), name.to_owned()),
        ]
        .into();
        let state = self.state.lock();
        let mut running = state
            .containers
            .values()
            .filter(|it| it.listed.state == CONTAINER_RUNNING);
        running
            .find(|it| has_labels(&it.listed.labels, &wanted))
            .cloned()
    }

    /// Leaves what a runtime finds after a loss of power.
    pub fn lose_power(&self) {
        let mut state = self.state.lock();
        for sandbox in state.sandboxes.values_mut() {
            sandbox.state = SANDBOX_NOT_READY;
        }
        for container in state
            .containers
            .values_mut()
            .filter(|it| it.listed.state == CONTAINER_RUNNING)
        {
            container.listed.state = CONTAINER_EXITED;
            container.exit_code = 255;
        }
    }

    async fn run_sandbox(&self, request: cri::RunSandbox) -> Result<Reply> {
        let cri::SandboxConfig {
            metadata,
            labels,
            annotations,
        } = request.config.unwrap_or_default();
        self.state
            .lock()
            .asked_for
            .extend(labels.get(POD_UID).cloned());
        self.holds_sandboxes
            .subscribe()
            .wait_for(|hold| !hold)
            .await?;
        let mut state = self.state.lock();
        let id = state.next_id();
        let sandbox = cri::Sandbox {
            id: id.clone(),
            metadata,
            state: 0,
            created_at: now(),
            labels,
            annotations,
        };
        state.sandboxes.insert(id.clone(), sandbox);
        Ok(Reply::of(&Text::of(id)))
    }
}

impl Service for Runtime {
    fn call<'a>(&'a self, method: &'a str, request: Bytes) -> BoxFuture<'a, Result<Reply>> {
        Box::pin(async move {
            match method {
                "RunPodSandbox" => self.run_sandbox(Message::decode(request)?).await,
                "ImageStatus" => {
                    // The kubelet names the image to CreateContainer by the id that it is given
                    // here.
                    let asked = Wrapper::decode(request)?.parts.concat();
                    Ok(Reply::of(&Wrapper::of([cri::Image {
                        id: Text::decode(&*asked)?.value,
                        size: 1,
                    }])))
                }
                _ if method.contains("PodSandbox") => {
                    self.state.lock().about_sandboxes(method, request)
                }
                _ if method.contains("Container") => {
                    self.state.lock().about_containers(method, request)
                }
                _ => Ok(about_itself(method)),
            }
        })
    }
}

fn about_itself(method: &str) -> Reply {
    match method {
        "Version" => Reply::of(&cri::Version {
            version: "0.1.0".into(),
            runtime_name: "rig".into(),
            runtime_version: "1.0.0".into(),
            runtime_api_version: "v1".into(),
        }),
        "Status" => {
            let conditions = ["RuntimeReady", "NetworkReady"].map(|kind| cri::Condition {
                kind: kind.into(),
                status: true,
            });
            Reply::of(&Wrapper::of([Wrapper::of(conditions)]))
        }
        "RuntimeConfig" => Reply::of(&Wrapper::of([Number {
            value: cri::CGROUPFS,
        }])),
        "ImageFsInfo" => {
            let used_bytes = Some(Number { value: 1 });
            let only = Some(cri::Filesystem {
                timestamp: now(),
                id: Some(Text::of("/var/lib")),
                used_bytes,
            });
            Reply::of(&cri::Filesystems {
                of_images: only.clone(),
                of_containers: only,
            })
        }
        _ => Reply::empty(),
    }
}

impl State {
    fn next_id(&mut self) -> String {
        self.last_id += 1;
        format!("{:064x}", self.last_id)
    }

    fn about_sandboxes(&mut self, method: &str, request: Bytes) -> Result<Reply> {
        match method {
            "ListPodSandbox" => {
                let filter = cri::ListSandboxes::decode(request)?
                    .filter
                    .unwrap_or_default();
                let passes = |it: &&cri::Sandbox| {
                    is_or_any(&it.id, &filter.id)
                        && filter
                            .state
                            .as_ref()
                            .is_none_or(|state| state.value == it.state)
                        && has_labels(&it.labels, &filter.labels)
                };
                return Ok(Reply::of(&Wrapper::of(
                    self.sandboxes.values().filter(passes).cloned(),
                )));
            }
            "PodSandboxStatus" => {
                let Some(sandbox) = self.sandboxes.get(&Text::decode(request)?.value) else {
                    return Ok(Reply::NotFound);
                };
                let cri::Sandbox {
                    id,
                    metadata,
                    state,
                    created_at,
                    labels,
                    annotations,
                } = sandbox.clone();
                // The address is from a range that is kept for documentation. Nothing dials it.
                let network = Some(Text::of("192.0.2.1"));
                let status = cri::SandboxStatus {
                    id,
                    metadata,
                    state,
                    created_at,
                    network,
                    labels,
                    annotations,
                };
                return Ok(Reply::of(&Wrapper::of([status])));
            }
            "StopPodSandbox" => {
                self.sandboxes
                    .entry(Text::decode(request)?.value)
                    .and_modify(|it| it.state = SANDBOX_NOT_READY);
            }
            "RemovePodSandbox" => drop(self.sandboxes.remove(&Text::decode(request)?.value)),
            _ => {}
        }
        Ok(Reply::empty())
    }

    fn about_containers(&mut self, method: &str, request: Bytes) -> Result<Reply> {
        match method {
            "CreateContainer" => return Ok(self.create(Message::decode(request)?)),
            "ListContainers" => {
                return Ok(self.list(
                    &cri::ListContainers::decode(request)?
                        .filter
                        .unwrap_or_default(),
                ));
            }
            "ContainerStatus" => {
                let container = self.containers.get(&Text::decode(request)?.value);
                return Ok(
                    container.map_or(Reply::NotFound, |it| Reply::of(&Wrapper::of([it.status()])))
                );
            }
            "StartContainer" => {
                self.containers
                    .entry(Text::decode(request)?.value)
                    .and_modify(Container::start);
            }
            "StopContainer" => {
                self.containers
                    .entry(Text::decode(request)?.value)
                    .and_modify(Container::stop);
            }
            "UpdateContainerResources" => {
                let cri::UpdateResources { id, resources } = Message::decode(request)?;
                // The CPU manager sends only the cpuset.
                self.containers.entry(id).and_modify(|it| {
                    it.resources.cpuset_cpus = resources.unwrap_or_default().cpuset_cpus
                });
            }
            "RemoveContainer" => drop(self.containers.remove(&Text::decode(request)?.value)),
            _ => {}
        }
        Ok(Reply::empty())
    }

    fn create(&mut self, request: cri::CreateContainer) -> Reply {
        let cri::ContainerConfig {
            metadata,
            image,
            variables,
            labels,
            annotations,
            linux,
        } = request.config.unwrap_or_default();
        let id = self.next_id();
        let listed = cri::Container {
            id: id.clone(),
            sandbox: request.sandbox,
            metadata,
            image,
            image_ref: "present".into(),
            state: 0,
            created_at: now(),
            labels,
            annotations,
        };
        let resources = linux.and_then(|linux| linux.resources).unwrap_or_default();
        self.containers.insert(
            id.clone(),
            Container {
                listed,
                exit_code: 0,
                variables,
                resources,
            },
        );
        Reply::of(&Text::of(id))
    }

    fn list(&self, filter: &cri::ContainerFilter) -> Reply {
        let passes = |it: &&cri::Container| {
            is_or_any(&it.id, &filter.id)
                && is_or_any(&it.sandbox, &filter.sandbox)
                && filter
                    .state
                    .as_ref()
                    .is_none_or(|state| state.value == it.state)
                && has_labels(&it.labels, &filter.labels)
        };
        Reply::of(&Wrapper::of(
            self.containers
                .values()
                .map(|it| &it.listed)
                .filter(passes)
                .cloned(),
        ))
    }
}

impl Container {
    fn start(&mut self) {
        self.listed.state = if self.has_image(BRIEF) {
            CONTAINER_EXITED
        } else {
            CONTAINER_RUNNING
        };
    }

    fn stop(&mut self) {
        if self.listed.state == CONTAINER_RUNNING && self.has_image(STUBBORN) {
            self.exit_code = 137;
        }
        self.listed.state = CONTAINER_EXITED;
    }

    fn has_image(&self, name: &str) -> bool {
        self.listed
            .image
            .as_ref()
            .is_some_and(|image| image.value == name)
    }

    fn status(&self) -> cri::ContainerStatus {
        let cri::Container {
            id,
            metadata,
            image,
            image_ref,
            state,
            created_at,
            labels,
            annotations,
            ..
        } = self.listed.clone();
        cri::ContainerStatus {
            id,
            metadata,
            state,
            created_at,
            started_at: created_at,
            finished_at: if state == CONTAINER_EXITED {
                created_at
            } else {
                0
            },
            exit_code: self.exit_code,
            image,
            image_ref,
            labels,
            annotations,
            log_path: LOG_PATH.to_owned(),
        }
    }
}

fn is_or_any(value: &str, filter: &str) -> bool {
    filter.is_empty() || filter == value
}

fn has_labels(labels: &BTreeMap<String, String>, wanted: &BTreeMap<String, String>) -> bool {
    wanted
        .iter()
        .all(|(key, value)| labels.get(key) == Some(value))
}

/// The time, in nanoseconds since 1970.
fn now() -> i64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .expect("the clock is past 1970")
        .as_nanos() as i64
}
