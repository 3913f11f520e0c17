//! Runs the fakes of OpenShift's own operators as the programs of pods.
//!
//! A [`Workload`] describes one such program, and makes its Deployment or DaemonSet. When a kubelet
//! starts its container, the fake gets an [`Operand`]: a client under the workload's service
//! account, and the release that the image's tag names. So a fake stops with its pod, and behaves
//! like the old release until an update replaces that pod.

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use k8s_openapi::api::core::v1::{Pod, PodSpec};
use kubestage_kubernetes::host::Machine;
use kubestage_kubernetes::machinery::meta::Meta;
use kubestage_kubernetes::machinery::rollout::{daemon_set_is_updated, deployment_is_up};
use kubestage_kubernetes::machinery::{Api, ApiResult, Key, Optional, Recorder, Resource};
use kubestage_openshift::config::{ClusterOperator, ClusterOperatorSpec};
use kubestage_openshift::{Condition, Conditions, names};
use kubestage_sim::Identity;
use serde_json::{Value, json};

use super::partitioning;
use crate::openshift::Context;
use crate::{BoxError, Container, Program, Release, Role};

const REGISTRY: &str = "kubestage.invalid";
const APP: &str = "k8s-app";

/// A program of the platform. Its image is tagged with the release that it is from.
#[derive(Clone, Copy)]
pub(crate) struct Workload {
    /// The name of its component, and of that component's ClusterOperator.
    pub component: &'static str,
    pub namespace: &'static str,
    pub name: &'static str,
}

/// One start of such a program.
pub(crate) struct Operand {
    pub context: Context,
    pub container: Container,
    /// The release of its image, which during an upgrade is not always the cluster's.
    pub release: Release,
    pub api: Api,
    pub events: Recorder,
    component: &'static str,
}

/// An image's tag that names no release.
#[derive(Debug, thiserror::Error)]
#[error("{0} is not a release")]
struct UnknownRelease(String);

impl Context {
    /// The release of a version. For the cluster's own version, it has the quirks that the scenario
    /// chose.
    pub fn release_named(&self, version: &str) -> Option<Release> {
        Some(self.release())
            .filter(|release| release.version() == version)
            .or_else(|| Release::nearest(version).ok())
    }
}

impl Workload {
    pub fn image(&self, release: &Release) -> String {
        format!("{REGISTRY}/{}:{release}", self.name)
    }

    /// A program that runs `main`, if `image` is this workload's. Its events give `source` as their
    /// reporter.
    pub fn program<F>(
        self,
        context: &Context,
        image: &str,
        source: &'static str,
        main: fn(Operand) -> F,
    ) -> Option<Program>
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        let version = image
            .strip_prefix(&format!("{REGISTRY}/{}:", self.name))?
            .to_owned();
        let context = context.clone();
        Some(Program::new(move |container| {
            let operand = self.start(&context, container, &version, source);
            async move { main(operand?).await }
        }))
    }

    fn start(
        self,
        cluster: &Context,
        container: Container,
        version: &str,
        source: &str,
    ) -> Result<Operand, UnknownRelease> {
        let account = Identity::admin(format!(
            "system:serviceaccount:{}:{}",
            self.namespace, self.name
        ));
        let identity = account
            .acting_for(self.component)
            .also_known_as(self.name)
            .on_node(container.node_name());
        let context = cluster.of_fake(&identity);
        let release = context
            .release_named(version)
            .ok_or_else(|| UnknownRelease(version.to_owned()))?;
        let api = context.api(identity, self.name);
        let events = context.recorder(&api, source, Some(container.node_name()));
        container.log(format!("Version: {release}"));
        Ok(Operand {
            context,
            container,
            release,
            api,
            events,
            component: self.component,
        })
    }

    pub fn owns(&self, pod: &Pod) -> bool {
        pod.label(APP) == Some(self.name)
    }

    /// The Namespace, Deployment and ClusterOperator of a component that has this workload as its
    /// operator.
    pub fn operator(&self, context: &Context, release: &Release) -> Value {
        let labels = json!({"pod-security.kubernetes.io/enforce": "privileged"});
        let metadata = json!({
            "name": self.namespace,
            "labels": labels,
            "annotations": partitioning::namespace_annotations()
        });
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
        let mut operator = ClusterOperator::new(self.component, ClusterOperatorSpec {});
        operator
            .status
            .get_or_insert_default()
            .set_version("operator", release.version());
        json!({
            "apiVersion": "v1",
            "kind": "List",
            "items": [namespace, self.deployment(context, release), operator]
        })
    }

    /// Keeps a Deployment of this at the operand's release, and says whether it has rolled out.
    pub async fn run_on_a_master(&self, by: &Operand) -> ApiResult<bool> {
        let found = by.context.informer::<Deployment>().get(&self.key());
        let pod = found
            .as_ref()
            .and_then(|found| found.spec.given()?.template.spec.as_ref());
        if pod.and_then(|pod| self.image_in(by, pod)) == Some(self.image(&by.release)) {
            return Ok(found.is_some_and(|found| deployment_is_up(&found)));
        }
        self.put(
            by,
            Resource::of::<Deployment>(),
            found.is_some(),
            self.deployment(&by.context, &by.release),
        )
        .await
    }

    /// Keeps a DaemonSet of this at the operand's release, and says whether it has rolled out.
    pub async fn run_everywhere(&self, by: &Operand) -> ApiResult<bool> {
        let found = by.context.informer::<DaemonSet>().get(&self.key());
        let pod = found
            .as_ref()
            .and_then(|found| found.spec.given()?.template.spec.as_ref());
        if pod.and_then(|pod| self.image_in(by, pod)) == Some(self.image(&by.release)) {
            return Ok(found.is_some_and(|found| daemon_set_is_updated(&found)));
        }
        let mut wanted = self.manifest("DaemonSet", &by.release, "system-node-critical");
        wanted["spec"]["updateStrategy"] =
            json!({"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": "10%"}});
        let pod = &mut wanted["spec"]["template"]["spec"];
        pod["hostNetwork"] = json!(true);
        pod["tolerations"] = json!([{"operator": "Exists"}]);
        self.put(by, Resource::of::<DaemonSet>(), found.is_some(), wanted)
            .await
    }

    /// The image whose program its container in `pod` runs.
    fn image_in(&self, by: &Operand, pod: &PodSpec) -> Option<String> {
        let own = pod
            .containers
            .iter()
            .find(|container| container.name == self.name)?;
        Some(by.context.restored().image_of(own).to_owned())
    }

    /// Creates or patches the workload. Returns false, since it has yet to roll out.
    async fn put(
        &self,
        by: &Operand,
        resource: Resource,
        exists: bool,
        wanted: Value,
    ) -> ApiResult<bool> {
        tracing::debug!(
            workload = self.name,
            release = %by.release,
            exists,
            "deploying an operand"
        );
        if exists {
            by.api.patch_raw(resource, &self.key(), "", &wanted).await?;
        } else {
            by.api
                .create_raw(resource, self.namespace, wanted.to_string().into())
                .await?;
        }
        Ok(false)
    }

    pub fn key(&self) -> Key {
        Key::new(self.namespace, self.name)
    }

    fn deployment(&self, context: &Context, release: &Release) -> Value {
        let mut deployment = self.manifest("Deployment", release, "system-cluster-critical");
        // These programs hold no leases, so an old one must end before a new one starts.
        deployment["spec"]["strategy"] = json!({"type": "Recreate"});
        if context.baseline().is_some() {
            // A server-side apply cannot remove the dump's `rollingUpdate`, which `Recreate`
            // forbids. Without a surge, a rolling update has nearly the same effect.
            deployment["spec"]["strategy"] = json!({
                "type": "RollingUpdate",
                "rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}
            });
        }
        let pod = &mut deployment["spec"]["template"]["spec"];
        if context
            .machines
            .all()
            .iter()
            .any(|machine| machine.role == Role::Master)
        {
            pod["nodeSelector"][names::MASTER_ROLE] = json!("");
        }
        let leave_after = |key| {
            json!({
                "key": key,
                "operator": "Exists",
                "effect": "NoExecute",
                "tolerationSeconds": 120
            })
        };
        pod["tolerations"] = json!([
            {"key": names::MASTER_ROLE, "operator": "Exists", "effect": "NoSchedule"},
            leave_after("node.kubernetes.io/unreachable"),
            leave_after("node.kubernetes.io/not-ready"),
        ]);
        deployment
    }

    fn manifest(&self, kind: &str, release: &Release, priority: &str) -> Value {
        let resources = json!({"requests": {"memory": "50Mi"}});
        let pod = json!({
            "nodeSelector": {Machine::LABEL: "true"},
            "priorityClassName": priority,
            "containers": [{
                "name": self.name,
                "image": self.image(release),
                "resources": resources
            }],
        });
        let labels = json!({APP: self.name});
        let metadata = json!({"labels": labels, "annotations": partitioning::pod_annotations()});
        json!({
            "apiVersion": "apps/v1",
            "kind": kind,
            "metadata": {"name": self.name, "namespace": self.namespace},
            "spec": {
                "selector": {"matchLabels": labels},
                "template": {"metadata": metadata, "spec": pod}
            },
        })
    }
}

impl Operand {
    pub fn log(&self, line: impl AsRef<str>) {
        self.container.log(line);
    }

    /// Writes the component's ClusterOperator, with this release as its version if it has `arrived`
    /// there.
    pub async fn report(&self, conditions: [Condition; 4], arrived: bool) -> ApiResult {
        let Some(found) = self
            .context
            .informer::<ClusterOperator>()
            .named(self.component)
        else {
            return self
                .api
                .ensure(&ClusterOperator::new(
                    self.component,
                    ClusterOperatorSpec {},
                ))
                .await;
        };
        let mut updated = (*found).clone();
        let status = updated.status.get_or_insert_default();
        conditions
            .into_iter()
            .for_each(|condition| status.conditions.set(condition, self.context.clock.now()));
        if arrived {
            status.set_version("operator", self.release.version());
        }
        if updated != *found {
            tracing::debug!(
                operator = self.component,
                release = %self.release,
                arrived,
                "reporting a ClusterOperator's status"
            );
            self.api.update_status(&updated).await?;
        }
        Ok(())
    }
}
