//! Sets up a plain cluster as its administrator would: boots the machines, waits for the nodes, and
//! applies manifests.
//!
//! Manifests are applied as by `kubectl apply`, again and again until all are in. So their order
//! does not matter, and an object may wait for its CRD or for its webhook's pod. An object that is
//! invalid in itself fails the install at once. At the end the installer gives the workloads time
//! to become ready, but goes on if they do not.

use std::sync::Arc;
use std::time::Duration;

use http::Request;
use http::header::CONTENT_TYPE;
use k8s_openapi::api::apps::v1::{DaemonSet, Deployment, StatefulSet};
use k8s_openapi::api::core::v1::{Node, PodSpec, ServiceAccount};
use kubestage_sim::{Identity, Wait};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use super::{standalone, storage};
use crate::context::Context;
use crate::diagnosis::{explain, of_nodes_and_pods};
use crate::host::Machine;
use crate::machinery::meta::Meta;
use crate::machinery::typed;
use crate::machinery::{Api, ApiResult, ErrorExt, Key, Mapper, Object, rollout};
use crate::pod::NodeExt;
use crate::{BoxError, ManifestFile, Programs, Role};

/// The limit of each wait: for the nodes after their boot, for manifests that keep failing, and for
/// the workloads.
const PATIENCE: Duration = Duration::from_secs(600);
/// The pause after a sweep that left something to do.
const PAUSE: Duration = Duration::from_secs(1);
const NOT_READY: &str = "node.kubernetes.io/not-ready";

/// One install.
pub struct Installer {
    pub context: Context,
    pub programs: Programs,
    /// The machines to boot, which must all be switched off.
    pub machines: Vec<Arc<Machine>>,
    pub manifests: Vec<ManifestFile>,
    /// Whether others use the cluster too. Their claims must not fall to a default StorageClass of
    /// ours.
    pub is_shared: bool,
    pub log: Box<dyn Fn(String) + Send + Sync>,
}

/// An object, and the name of the file that it came in.
struct Manifest<'a> {
    file: &'a str,
    object: Value,
}

/// Why a manifest could not be applied, in the server's words.
enum Refusal {
    /// The object is invalid in itself.
    Permanent(String),
    /// Another object may have to come first.
    Temporary(String),
}

/// Gives a new machine its kubelet's configuration, and switches it on.
pub fn boot(machine: &Arc<Machine>) {
    let config = format!("{:#}\n", machine.group.kubelet.document());
    machine.write_file(machine.system().os.kubelet_config, 0o644, config);
    machine.power_on();
}

impl Installer {
    /// The error says what the install is stuck on.
    pub async fn run(mut self) -> Result<(), BoxError> {
        let identity = Identity::admin("kubernetes-admin").acting_for("installer");
        storage::start(&self.context);
        self.context = self.context.of_fake(&identity);
        let api = self.context.api(identity, "kubectl").unsynced();
        let mut manifests = vec![Manifest {
            file: "the default StorageClass",
            object: storage::class(!self.is_shared),
        }];
        for file in &self.manifests {
            manifests.extend(file.objects()?.into_iter().map(|object| Manifest {
                file: &file.name,
                object,
            }));
        }

        self.machines.iter().for_each(boot);
        let longest_boot = self
            .machines
            .iter()
            .map(|machine| machine.hardware.boot.duration())
            .max();
        if timeout(
            longest_boot.unwrap_or_default() * 2 + self.patience(),
            self.await_nodes(),
        )
        .await
        .is_err()
        {
            return Err(self.stuck("not every node is ready", Vec::new()));
        }
        if self
            .machines
            .iter()
            .all(|machine| machine.role == Role::Master)
        {
            self.untaint_masters(&api)
                .await
                .map_err(|error| format!("cannot untaint: {}", error.message()))?;
        }
        self.apply_all(&api, &manifests).await?;
        // A pod that never comes up does not fail the install, as the scenario may be about just
        // that.
        if timeout(self.patience(), self.await_workloads(&manifests))
            .await
            .is_err()
        {
            (self.log)(
                self.stuck("going on, though not every pod is ready", Vec::new())
                    .to_string(),
            );
        }
        Ok(())
    }

    fn patience(&self) -> Duration {
        self.context.clock.time_for(Wait::Deadline, PATIENCE)
    }

    fn stuck(&self, summary: &str, mut causes: Vec<String>) -> BoxError {
        causes.extend(of_nodes_and_pods(&self.context, &self.machines));
        explain(summary, &causes).into()
    }

    /// Waits until a pod could be created and scheduled.
    async fn await_nodes(&self) {
        let takes_pods = |node: &Node| {
            node.status_of("Ready") == "True" && node.taints().iter().all(|it| it.key != NOT_READY)
        };
        for machine in &self.machines {
            self.await_object(&Key::cluster(&machine.name), takes_pods)
                .await;
            (self.log)(format!("node/{} is ready", machine.name));
        }
        self.await_object(&Key::new("default", "default"), |_: &ServiceAccount| true)
            .await;
    }

    async fn await_object<K: Object>(&self, key: &Key, is_done: impl Fn(&K) -> bool) {
        self.context
            .informer::<K>()
            .wait_for(key, |found| found.filter(|found| is_done(found)))
            .await;
    }

    /// Without workers, pods must run on the masters. A taint that a group asks for itself stays.
    async fn untaint_masters(&self, api: &Api) -> ApiResult {
        let role_taints = self.context.distribution().master_taints();
        for machine in &self.machines {
            let Some(node) = self.context.informer::<Node>().named(&machine.name) else {
                continue;
            };
            let is_of_group = |key: &str| machine.group.taints.iter().any(|taint| taint.key == key);
            let mut kept = node.taints().to_vec();
            kept.retain(|taint| {
                is_of_group(&taint.key) || !role_taints.contains(&taint.key.as_str())
            });
            api.patch::<Node>(&node.key(), &json!({"spec": {"taints": kept}}))
                .await?;
        }
        Ok(())
    }

    async fn apply_all(&self, api: &Api, manifests: &[Manifest<'_>]) -> Result<(), BoxError> {
        let deadline = Instant::now() + self.patience();
        let mut mapper = Mapper::default();
        let mut pending: Vec<&Manifest<'_>> = manifests.iter().collect();
        loop {
            let mut errors = Vec::new();
            for manifest in std::mem::take(&mut pending) {
                let title = manifest.title();
                match apply(api, &mut mapper, &manifest.object).await {
                    Ok(()) => (self.log)(format!("{title} applied")),
                    Err(Refusal::Permanent(why)) => {
                        return Err(format!("{}: {title}: {why}", manifest.file).into());
                    }
                    Err(Refusal::Temporary(why)) => {
                        tracing::debug!(
                            manifest = %title,
                            error = %why,
                            "will apply the manifest again"
                        );
                        errors.push(format!("{}: {title}: {why}", manifest.file));
                        pending.push(manifest);
                    }
                }
            }
            if pending.is_empty() {
                return Ok(());
            }
            if Instant::now() >= deadline {
                return Err(self.stuck("timed out applying manifests", errors));
            }
            sleep(PAUSE).await;
        }
    }

    async fn await_workloads(&self, manifests: &[Manifest<'_>]) {
        for Manifest { object, .. } in manifests
            .iter()
            .filter(|manifest| manifest.object["apiVersion"] == "apps/v1")
        {
            // Without nodes, only a pod that has a program ever runs.
            let pod = typed::<PodSpec>(&object["spec"]["template"]["spec"]);
            let has_program =
                |pod: PodSpec| standalone::has_program(&self.context, &self.programs, &pod);
            if self.context.machines.all().is_empty() && !pod.is_ok_and(has_program) {
                continue;
            }
            let text = |field: &str| object["metadata"][field].as_str();
            let key = Key::new(
                text("namespace").unwrap_or("default"),
                text("name").unwrap_or_default(),
            );
            match object["kind"].as_str() {
                Some("Deployment") => {
                    self.await_object::<Deployment>(&key, rollout::deployment_is_up)
                        .await
                }
                Some("StatefulSet") => {
                    self.await_object::<StatefulSet>(&key, rollout::stateful_set_is_up)
                        .await
                }
                Some("DaemonSet") => self.await_object(&key, daemon_set_is_up).await,
                _ => {}
            }
        }
    }
}

impl Manifest<'_> {
    fn title(&self) -> String {
        let kind = self.object["kind"]
            .as_str()
            .unwrap_or_default()
            .to_lowercase();
        format!(
            "{kind}/{}",
            self.object["metadata"]["name"].as_str().unwrap_or_default()
        )
    }
}

fn daemon_set_is_up(daemon_set: &DaemonSet) -> bool {
    let is_ready = daemon_set
        .status
        .as_ref()
        .is_some_and(|it| it.number_ready >= it.desired_number_scheduled);
    is_ready && rollout::daemon_set_is_updated(daemon_set)
}

/// Creates an object, or patches the one that exists. An unknown field is refused, as by kubectl.
async fn apply(api: &Api, mapper: &mut Mapper, object: &Value) -> Result<(), Refusal> {
    if mapper.locate(object).is_err() {
        mapper.refresh(api, object).await;
    }
    let (resource, key) = mapper
        .locate(object)
        .map_err(|unknown| Refusal::Temporary(unknown.to_string()))?;
    let collection = resource.collection(key.namespace());
    let query = "fieldManager=kubectl&fieldValidation=Strict";
    let send = async |request: http::request::Builder, format: &str| {
        let request = request
            .header(CONTENT_TYPE, format)
            .body(object.to_string().into());
        api.client()
            .request_text(request.map_err(kube::Error::HttpError)?)
            .await
    };
    let mut answer = send(
        Request::post(format!("{collection}?{query}")),
        "application/json",
    )
    .await;
    if answer.as_ref().is_err_and(ErrorExt::is_already_exists) {
        let path = format!("{collection}/{}?{query}", key.name());
        answer = send(Request::patch(path), "application/merge-patch+json").await;
    }
    match answer {
        Ok(_) => Ok(()),
        Err(kube::Error::Api(status)) if [400, 422].contains(&status.code) => {
            Err(Refusal::Permanent(status.message))
        }
        Err(error) => Err(Refusal::Temporary(error.message())),
    }
}
