//! The node agent: applies its node's Profile, and reports the result and the kernel arguments.
//!
//! It speaks the protocol of OpenShift's own agent, so it works under either operator. The result
//! goes into the Profile's status. The kernel arguments reboot a whole pool, so they go into an
//! annotation on the Node, which only that node's kubelet may write.
//!
//! `apply` and `sysfs` change the host, and `defer` decides whether a change waits for a reboot.
//!
//! Upstream: `openshift/cluster-node-tuning-operator/pkg/tuned/controller.go`, `status.go`.

mod apply;
pub(crate) mod defer;
mod sysfs;

use std::sync::Arc;

use axum::BoxError;
use futures::future::BoxFuture;
use k8s_openapi::api::core::v1::Node;
use kube::Client;
use kube::api::ObjectMeta;
use kubestage_openshift::tuned::{Profile, ProfileSpec};
use kubestage_openshift::{Condition, Conditions, names};
use serde_json::json;
use tokio::sync::watch;

use crate::Host;
use crate::cache::{Cache, Scope};
use crate::release::Release;
use crate::write::{self, Pace, Writer};
use apply::Outcome;
use defer::Deferral;

/// Where the agent's pod mounts the machine's file system.
pub(crate) const ROOT: &str = "/host";
/// The kubelet's credentials, on the machine and in the agent's pod alike.
pub const KUBELET_KUBECONFIG: &str = "/var/lib/kubelet/kubeconfig";

/// Makes a client. It is called for each use, because the kubelet's certificate is rotated.
pub(crate) type Connect =
    Box<dyn Fn() -> BoxFuture<'static, Result<Client, BoxError>> + Send + Sync>;

/// The agent's settings.
#[derive(Clone, Debug, clap::Args)]
#[group(id = "agent")]
#[non_exhaustive]
pub struct Config {
    /// The node that this agent runs on.
    #[arg(long, env = "OCP_NODE_NAME")]
    pub node_name: String,
    /// The agent's own image, which applies the saved profile early in the next boot.
    #[arg(long, env = "CLUSTER_NODE_TUNED_IMAGE")]
    pub image: Option<String>,
    /// The release of OpenShift whose built-in TuneD profiles to use. Without one, 4.15.
    #[arg(long, env = "RELEASE_VERSION")]
    pub release_version: Option<String>,
}

impl Config {
    /// The settings for a node.
    pub fn new(node_name: impl Into<String>) -> Self {
        Self {
            node_name: node_name.into(),
            image: None,
            release_version: None,
        }
    }

    fn release(&self) -> Release {
        self.release_version
            .as_deref()
            .map(Release::of)
            .unwrap_or_default()
    }
}

/// Runs the agent until the future is dropped.
pub async fn run(client: Client, host: Arc<dyn Host>, config: Config) {
    run_with(client, None, host, config).await;
}

/// As [`run`], but the Node is annotated through `node_client`, if there is one.
pub(crate) async fn run_with(
    client: Client,
    node_client: Option<Connect>,
    host: Arc<dyn Host>,
    config: Config,
) {
    let changes = watch::Sender::new(());
    let (profiles, feed) = Cache::<Profile>::new(
        &client,
        Scope::OWN.named(&config.node_name),
        |_| (),
        &changes,
    );
    let mut agent = Agent {
        writer: Writer(client),
        node_client,
        host,
        config,
        applied: None,
    };
    let mut pace = Pace::new(&changes);
    let work = async {
        loop {
            let pass = match profiles.get(&agent.config.node_name) {
                Some(profile) => agent.sync(&profile).await,
                None => Ok(()),
            };
            pace.after(pass).await;
        }
    };
    futures::future::join(feed, work).await;
}

/// Applies the profile that the agent last saved on this host, without an API server.
///
/// Returns the profile's name, or `None` if none was saved.
pub fn apply_saved(host: &dyn Host) -> std::io::Result<Option<String>> {
    let Some(spec) = apply::saved(host)? else {
        return Ok(None);
    };
    let outcome = apply::apply(host, &spec, &spec, &Config::new(""));
    if outcome.errors.is_empty() {
        Ok(Some(spec.config.tuned_profile))
    } else {
        Err(std::io::Error::other(outcome.errors.join("; ")))
    }
}

struct Agent {
    writer: Writer,
    node_client: Option<Connect>,
    host: Arc<dyn Host>,
    config: Config,
    applied: Option<Applied>,
}

/// The Profile that was last applied, and how far its result has been reported.
struct Applied {
    /// The Profile's UID. If the Profile was recreated, the Node may have been too, and needs its
    /// annotation again.
    uid: Option<String>,
    spec: ProfileSpec,
    deferral: Option<Deferral>,
    /// The name of the profile that stays in force, while `spec` waits for a reboot.
    held_back: Option<String>,
    outcome: Outcome,
    annotated: bool,
    /// The generation for which the status was last written.
    reported: Option<i64>,
}

impl Applied {
    fn new(profile: &Profile, host: &dyn Host, config: &Config) -> Self {
        let held_back = defer::held_back(host, profile);
        Self {
            uid: profile.metadata.uid.clone(),
            spec: profile.spec.clone(),
            deferral: Deferral::of(profile),
            outcome: apply::apply(
                host,
                held_back.as_ref().unwrap_or(&profile.spec),
                &profile.spec,
                config,
            ),
            held_back: held_back.map(|spec| spec.config.tuned_profile),
            annotated: false,
            reported: None,
        }
    }

    fn is_for(&self, profile: &Profile) -> bool {
        self.spec == profile.spec
            && self.uid == profile.metadata.uid
            && self.deferral == Deferral::of(profile)
    }
}

impl Agent {
    async fn sync(&mut self, profile: &Profile) -> Result<(), write::Error> {
        self.applied.take_if(|applied| !applied.is_for(profile));
        let applied = self
            .applied
            .get_or_insert_with(|| Applied::new(profile, &*self.host, &self.config));

        // Annotate the Node first. The operator takes the status as proof that the annotation is
        // current.
        if let Some(args) = &applied.outcome.kernel_args
            && !applied.annotated
        {
            let metadata = ObjectMeta {
                name: Some(self.config.node_name.clone()),
                ..ObjectMeta::default()
            };
            let patch =
                json!({"metadata": {"annotations": {names::TUNED_BOOTCMDLINE: args.join(" ")}}});
            let writer = match &self.node_client {
                Some(connect) => Writer(connect().await.map_err(|error| {
                    write::Error::new(
                        "getting the Node's credentials".into(),
                        kube::Error::Service(error),
                    )
                })?),
                None => self.writer.clone(),
            };
            writer
                .patch(
                    &Node {
                        metadata,
                        ..Node::default()
                    },
                    patch,
                )
                .await?;
            applied.annotated = true;
        }

        let mut updated = profile.clone();
        let status = updated.status.get_or_insert_default();
        let wanted = &profile.spec.config.tuned_profile;
        status
            .tuned_profile
            .clone_from(applied.held_back.as_ref().unwrap_or(wanted));
        let conditions = if applied.held_back.is_some() {
            waiting(wanted)
        } else {
            conditions(&applied.outcome)
        };
        for condition in conditions {
            status.conditions.set(condition, jiff::Timestamp::now());
        }
        // OpenShift's own CRD drops `observedGeneration`, so remember what was written instead of
        // writing it again and again.
        let generation = profile.metadata.generation.unwrap_or_default();
        let is_stamped =
            status.observed_generation == generation || applied.reported == Some(generation);
        if is_stamped && updated == *profile {
            return Ok(());
        }
        updated.status.get_or_insert_default().observed_generation = generation;
        self.writer.update_status(&updated).await?;
        applied.reported = Some(generation);
        Ok(())
    }
}

fn waiting(profile: &str) -> [Condition; 2] {
    let applied =
        format!("The TuneD daemon profile is waiting for the next node restart: {profile}");
    let degraded = format!("Profile will be applied at the next node restart: {profile}");
    [
        Condition::new("Applied", false)
            .reason(defer::HELD)
            .message(applied),
        Condition::new("Degraded", true)
            .reason("TunedDeferredUpdate")
            .message(degraded),
    ]
}

fn conditions(outcome: &Outcome) -> [Condition; 2] {
    let applied = match outcome.kernel_args {
        Some(_) => Condition::new("Applied", true)
            .reason("AsExpected")
            .message("The profile is applied."),
        None => Condition::new("Applied", false)
            .reason("Failed")
            .message("The profile cannot be evaluated."),
    };
    let mut notes = [&outcome.errors[..], &outcome.overridden[..]].concat();
    if !outcome.unsupported.is_empty() {
        let sections: Vec<_> = outcome
            .unsupported
            .iter()
            .map(|section| format!("[{section}]"))
            .collect();
        notes.push(format!(
            "not applied, as the agent has no plugin for them: {}",
            sections.join(", ")
        ));
    }
    let (degraded, reason) = if !outcome.errors.is_empty() {
        (true, "TunedError")
    } else if !outcome.overridden.is_empty() {
        (true, "TunedSysctlOverride")
    } else if !notes.is_empty() {
        (false, "TunedWarning")
    } else {
        (false, "AsExpected")
    };
    [
        applied,
        Condition::new("Degraded", degraded)
            .reason(reason)
            .message(notes.join("; ")),
    ]
}
