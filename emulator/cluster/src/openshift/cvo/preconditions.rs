//! The checks that a requested release must pass before an update starts.
//!
//! The running release decides which checks there are. A check can block the update or only warn,
//! and `force` turns a block into a warning. The checks read the ClusterVersion's stored status,
//! which lags behind the operators.
//!
//! Upstream: `openshift/cluster-version-operator/pkg/payload/precondition/precondition.go`,
//! `openshift/cluster-version-operator/pkg/payload/precondition/clusterversion/rollback.go`,
//! `gianthop.go`, `upgradeable.go`, `recommendedupdate.go`.

use kubestage_openshift::config::{
    ClusterOperator, ClusterVersion, ClusterVersionSpec, ClusterVersionStatus,
};
use kubestage_openshift::{ConditionStatus, Conditions};
use semver::Version;

use super::risks::{self, RECOMMENDED};
use super::status;
use super::upgradeable::{self, UPGRADEABLE};
use crate::Release;
use crate::release::Fact;

/// The result of all the checks. Each text lists every objection.
pub(super) enum Outcome {
    Passed,
    /// The update goes ahead, since the objections only warn, or it is forced.
    Warned(String),
    Blocked(String),
}

struct Objection {
    reason: String,
    message: String,
    blocks: bool,
}

fn block(reason: &str, message: impl Into<String>) -> Option<Objection> {
    Some(Objection {
        reason: reason.to_owned(),
        message: message.into(),
        blocks: true,
    })
}

fn warn(reason: &str, message: String) -> Option<Objection> {
    Some(Objection {
        reason: reason.to_owned(),
        message,
        blocks: false,
    })
}

pub(super) struct Checks<'a> {
    running: &'a Release,
    spec: &'a ClusterVersionSpec,
    status: &'a ClusterVersionStatus,
    etcd: Option<&'a ClusterOperator>,
    /// The release that the cluster works towards.
    current: Version,
    /// The newest release that the cluster has fully applied.
    completed: Version,
    target: Version,
}

impl<'a> Checks<'a> {
    /// Returns `None` if the cluster has no version to compare `target` with. The caller then skips
    /// the checks, so as not to block an update that would repair the version.
    pub fn new(
        running: &'a Release,
        version: &'a ClusterVersion,
        etcd: Option<&'a ClusterOperator>,
        target: &Release,
    ) -> Option<Self> {
        let status = version.status.as_ref()?;
        Some(Self {
            running,
            spec: &version.spec,
            status,
            etcd,
            current: status
                .desired
                .version
                .parse()
                .or_else(|_| running.version().parse())
                .ok()?,
            completed: status::last_completed(version)?.parse().ok()?,
            target: target.version().parse().ok()?,
        })
    }

    pub fn run(&self, force: bool) -> Outcome {
        let only_if = |fact, check: fn(&Self) -> Option<Objection>| {
            if self.running.is(fact) {
                check(self)
            } else {
                None
            }
        };
        let all = [
            (
                "ClusterVersionRollback",
                only_if(Fact::REFUSES_ROLLBACKS, Self::rollback),
            ),
            (
                "ClusterVersionGiantHop",
                only_if(Fact::REFUSES_SKIPPED_MINORS, Self::giant_hop),
            ),
            ("ClusterVersionUpgradeable", self.upgradeable()),
            (
                "EtcdRecentBackup",
                only_if(Fact::ASKS_FOR_ETCD_BACKUP, Self::etcd_backup),
            ),
            (
                "ClusterVersionRecommendedUpdate",
                only_if(Fact::WARNS_OF_UNRECOMMENDED_UPDATES, Self::recommended),
            ),
        ];
        let mut lines = Vec::new();
        let mut is_blocked = false;
        for (name, objection) in all {
            let Some(Objection {
                reason,
                message,
                blocks,
            }) = objection
            else {
                continue;
            };
            lines.push(format!(
                "Precondition {name:?} failed because of {reason:?}: {message}"
            ));
            is_blocked |= blocks;
        }
        let text = match &lines[..] {
            [] => return Outcome::Passed,
            [only] => only.clone(),
            several => format!(
                "Multiple precondition checks failed:\n* {}",
                several.join("\n* ")
            ),
        };
        match (is_blocked, force) {
            (false, _) => Outcome::Warned(text),
            (true, true) => Outcome::Warned(format!("Forced through blocking failures: {text}")),
            (true, false) => Outcome::Blocked(text),
        }
    }

    fn rollback(&self) -> Option<Objection> {
        let Self {
            current,
            target,
            status,
            ..
        } = self;
        if target >= current {
            return None;
        }
        let refuse = |why: &str| {
            block(
                "LowDesiredVersion",
                format!("{target} is less than the current target {current}{why}"),
            )
        };
        if !self.running.is(Fact::ALLOWS_PATCH_ROLLBACK) {
            return refuse(", but rollbacks and downgrades are not recommended");
        }
        let entry = status
            .history
            .iter()
            .find(|entry| entry.image != status.desired.image);
        match entry.and_then(|entry| Some((entry.version.parse::<Version>().ok()?, &entry.image))) {
            None => refuse(", and the cluster has no previous Semantic Version"),
            Some((previous, image)) if previous != *target => refuse(&format!(
                ", and the only supported rollback is to the cluster's previous version {previous} ({image})"
            )),
            Some((previous, _)) if previous.minor == current.minor => None,
            Some(_) => refuse(
                " and matches the cluster's previous version, but rollbacks that change major or minor versions are not \
                 recommended",
            ),
        }
    }

    /// Refuses to skip a minor release. Upstream also refuses another major version, but the
    /// release table has none.
    fn giant_hop(&self) -> Option<Objection> {
        let Self {
            current, target, ..
        } = self;
        if target.minor <= current.minor + 1 {
            return None;
        }
        let message = format!(
            "{target} is more than one minor version beyond the current target {current} (4.{} > 4.({}+1)), and only \
             updates within the current minor version or to the next minor version are supported.",
            target.minor, current.minor
        );
        block("MultipleMinorVersionsUpdate", message)
    }

    fn upgradeable(&self) -> Option<Objection> {
        let Self {
            running,
            current,
            completed,
            target,
            status,
            ..
        } = self;
        let shown = status.conditions.find_false(UPGRADEABLE)?;
        let from = if running.is(Fact::COMPARES_WITH_DESIRED_RELEASE) {
            current
        } else {
            completed
        };
        if target.minor > from.minor {
            return block(&shown.reason, &shown.message);
        }
        if let Some(overrides) = upgradeable::overrides(self.spec, running) {
            if !running.is(Fact::LETS_PATCHES_PASS_OVERRIDES) {
                return block(&overrides.reason, overrides.message);
            }
            let message = format!(
                "Retarget from {current} to {target} is not blocked by {}. But the cluster-version operator is not \
                 managing these resources; they are currently the responsibility of the agent that set the overrides: {}",
                overrides.reason, overrides.message
            );
            return warn(&overrides.reason, message);
        }
        let is_changing_minor =
            status.conditions.is_true("Progressing") && completed.minor < current.minor;
        if is_changing_minor
            && target.minor == current.minor
            && running.is(Fact::GATES_ON_UPDATE_IN_PROGRESS)
        {
            let kind = if running.is(Fact::SPEAKS_OF_MAJOR_VERSIONS) {
                "version"
            } else {
                "level"
            };
            let message = format!(
                "Retarget to {target} while a minor {kind} update from {completed} to {current} is in progress"
            );
            return warn("MinorVersionClusterUpdateInProgress", message);
        }
        None
    }

    /// Demands a recent backup before a minor update. The emulator has no etcd operator, so this
    /// applies only if a scenario brings a ClusterOperator `etcd`.
    fn etcd_backup(&self) -> Option<Objection> {
        if self.target.minor <= self.completed.minor {
            return None;
        }
        match self
            .etcd?
            .status
            .as_ref()
            .and_then(|status| status.conditions.find("RecentBackup"))
        {
            None => block(
                "EtcdRecentBackupNotSet",
                "RecentBackup: etcd backup condition is not set.",
            ),
            Some(backup) if backup.status == ConditionStatus::True => None,
            Some(backup) => block(&backup.reason, format!("RecentBackup: {}", backup.message)),
        }
    }

    fn recommended(&self) -> Option<Objection> {
        let Self {
            current,
            target,
            status,
            ..
        } = self;
        let wanted = target.to_string();
        if status
            .available_updates
            .iter()
            .flatten()
            .any(|update| update.version == wanted)
        {
            return None;
        }
        let conditional = risks::shown_in(status)
            .into_iter()
            .find(|update| update.release.version == wanted);
        if let Some(advice) = conditional
            .as_ref()
            .and_then(|update| update.conditions.find(RECOMMENDED))
        {
            let reason = &advice.reason;
            let why = &advice.message;
            let subject = format!("Update from {current} to {target} is");
            return match advice.status {
                ConditionStatus::True => None,
                ConditionStatus::False => {
                    warn(reason, format!("{subject} not recommended:\n\n{why}"))
                }
                ConditionStatus::Unknown => warn(
                    reason,
                    format!("{subject} Recommended=Unknown: {reason}: {why}"),
                ),
            };
        }
        let unknown =
            format!("so the recommended status of updating from {current} to {target} is unknown.");
        if self.spec.channel.is_empty() {
            return warn(
                "NoChannel",
                format!("Configured channel is unset, {unknown}"),
            );
        }
        let message = match status.conditions.find("RetrievedUpdates") {
            None => format!("No RetrievedUpdates, {unknown}"),
            Some(retrieved) if retrieved.status == ConditionStatus::True => format!(
                "RetrievedUpdates=True ({}), so the update from {current} to {target} is probably neither recommended \
                 nor supported.",
                retrieved.reason
            ),
            Some(retrieved) => format!("RetrievedUpdates=False ({}), {unknown}", retrieved.reason),
        };
        warn("UnknownUpdate", message)
    }
}
