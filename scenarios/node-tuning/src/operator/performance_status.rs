//! The status of a PerformanceProfile.
//!
//! A profile is `Available` once its objects are in place, whether or not they have rolled out. It
//! is `Degraded` if they cannot be made, or if the KubeletConfig, the pool or a node's agent
//! reports a failure.
//!
//! Upstream:
//! `openshift/cluster-node-tuning-operator/pkg/performanceprofile/controller/performanceprofile/status/status.go`.
//!
//! Differences: the last condition in a KubeletConfig's list counts. OpenShift's operator takes the
//! newest by its time, and the first of those from the same second, so it can stay `Degraded` after
//! a quick correction.

use kube::ResourceExt;
use kubestage_openshift::config::CgroupMode;
use kubestage_openshift::machineconfig::MachineConfigPool;
use kubestage_openshift::names::NODE_TUNING_NAMESPACE;
use kubestage_openshift::performance::latest::PerformanceProfile;
use kubestage_openshift::{Condition, Conditions};

use super::Operator;
use crate::generate::{self, Names};
use crate::release::Fact;
use crate::write::Error;

/// Why a profile is not available.
pub(super) struct Degraded {
    reason: &'static str,
    message: String,
}

impl Degraded {
    pub fn new(reason: &'static str, message: String) -> Self {
        Self { reason, message }
    }

    fn unless_empty(reason: &'static str, lines: Vec<String>) -> Result<(), Self> {
        if lines.is_empty() {
            Ok(())
        } else {
            Err(Self::new(reason, lines.join("\n")))
        }
    }
}

impl Operator {
    /// Looks for failures downstream of the generated objects. A rollout that is merely slow is not
    /// one.
    pub(super) fn check_rollout(
        &self,
        profile: &PerformanceProfile,
        pool: &MachineConfigPool,
    ) -> Result<(), Degraded> {
        let kubelet_config = self.kubelet_configs.get(&Names::of(profile).performance);
        let newest = kubelet_config
            .as_ref()
            .and_then(|config| config.status.as_ref()?.conditions.last());
        if let Some(failure) = newest.filter(|condition| condition.type_ == "Failure") {
            return Err(Degraded::new(
                "KubeletConfig failure",
                failure.message.clone(),
            ));
        }

        let mut lines = Vec::new();
        let conditions = pool
            .status
            .as_ref()
            .map(|status| status.conditions.clone())
            .unwrap_or_default();
        for failure in ["NodeDegraded", "RenderDegraded"]
            .into_iter()
            .filter_map(|type_| conditions.find_true(type_))
        {
            lines.extend(describe(
                &format!("Machine config pool {}", pool.name_any()),
                failure,
            ));
        }
        Degraded::unless_empty("MCPDegraded", lines)?;

        let mut lines = Vec::new();
        for node in self.nodes.list() {
            if !generate::selects_node(profile, &node) {
                continue;
            }
            let tuning = self.profiles.get(&node.name_any());
            let Some(status) = tuning.as_ref().and_then(|tuning| tuning.status.as_ref()) else {
                continue;
            };
            if let Some(why) = status.conditions.find_true("Degraded")
                && status.conditions.is_false("Applied")
            {
                lines.extend(describe(&format!("Tuned {}", node.name_any()), why));
            }
        }
        Degraded::unless_empty("TunedProfileDegraded", lines)
    }

    pub(super) async fn report_profile(
        &self,
        profile: &PerformanceProfile,
        health: Result<(), Degraded>,
    ) -> Result<(), Error> {
        let healthy = health.is_ok();
        let mut available = Condition::new("Available", healthy);
        let mut degraded = Condition::new("Degraded", !healthy);
        match health {
            Ok(()) if !self.release.is(Fact::FORCES_CGROUP_V1) => {}
            Ok(()) if self.cgroup_mode() == CgroupMode::V1 => {
                available.message = "cgroup=v1;".into()
            }
            Ok(()) => available.message = "cgroup=v2;".into(),
            Err(why) => degraded = degraded.reason(why.reason).message(why.message),
        }

        let names = Names::of(profile);
        let mut updated = profile.clone();
        let status = updated.status.get_or_insert_default();
        status.tuned = Some(format!("{NODE_TUNING_NAMESPACE}/{}", names.tuned));
        status.runtime_class = Some(names.performance);
        let now = jiff::Timestamp::now();
        let gist = |condition: &Condition| {
            (
                condition.status,
                condition.reason.clone(),
                condition.message.clone(),
            )
        };
        for mut new in [
            available,
            Condition::new("Upgradeable", healthy),
            Condition::new("Progressing", false),
            degraded,
        ] {
            if status.conditions.find(&new.type_).map(gist) != Some(gist(&new)) {
                new.last_heartbeat_time =
                    Some(k8s_openapi::apimachinery::pkg::apis::meta::v1::Time(now));
                status.conditions.set(new, now);
            }
        }
        if updated == *profile {
            Ok(())
        } else {
            self.writer.update_status(&updated).await
        }
    }
}

fn describe(subject: &str, condition: &Condition) -> Vec<String> {
    let parts = [
        ("Reason", &condition.reason),
        ("Message", &condition.message),
    ];
    let lines = parts.iter().filter(|(_, text)| !text.is_empty());
    let lines: Vec<_> = lines
        .map(|(part, text)| format!("{subject} Degraded {part}: {text}."))
        .collect();
    if lines.is_empty() {
        vec![format!("{subject} is degraded.")]
    } else {
        lines
    }
}
