//! Lets the controller continue from the configs that a real one made, in a cluster from a dump.
//!
//! Our templates are not upstream's, and our merge need not give the same bytes. Left alone, the
//! fake would replace all that it generates, and so reboot every node. So it applies only its
//! *changes*. For each generated or rendered config it remembers what the real controller made, and
//! what it would have made itself from the same input. When its own result later changes,
//! [`rebase`] applies that change to the real config.
//!
//! [`Configs`] records the rendered configs before the cluster starts. The generated ones are
//! learnt in the controller's first pass, which ends before anything may change their input.
//! [`machines`] rebuilds the nodes' disks, and [`redacted`] fills in contents that were removed
//! from the dump.
//!
//! Upstream: none, as no real cluster starts from a dump.

mod configs;
mod machines;
mod rebase;
mod redacted;

use std::collections::BTreeMap;
use std::sync::Arc;

use kube::ResourceExt;
use kubestage_kubernetes::machinery::meta::{self, Meta};
use kubestage_openshift::machineconfig::{MachineConfig, MachineConfigSpec};
use kubestage_openshift::names;
use parking_lot::Mutex;
use tokio::sync::watch;

use super::merge::{self, Rendered};
use crate::Release;
use crate::openshift::Origin;
pub(crate) use configs::Configs;
pub(in crate::openshift) use machines::resume_machines;
pub(super) use machines::{FOUND_FAILURE, FoundFailure};
use rebase::rebase;
pub(in crate::openshift) use redacted::fill_redacted;

/// What one cluster's controller knows of the dump. It outlasts the controller's pods.
pub(crate) struct Baseline {
    pub origin: Arc<Origin>,
    generated: Mutex<BTreeMap<String, Generated>>,
    is_learnt: watch::Sender<bool>,
}

/// One generated config, at the time of the dump.
struct Generated {
    ours: MachineConfigSpec,
    /// Absent if the real controller made none of this name, or the dump lacks it.
    theirs: Option<MachineConfigSpec>,
}

/// What to do about a config that the controller has generated.
pub(super) enum Action {
    Leave,
    Write(Box<MachineConfig>),
    Delete,
}

impl Baseline {
    pub fn new(origin: Arc<Origin>) -> Self {
        Self {
            origin,
            generated: Mutex::default(),
            is_learnt: watch::Sender::new(false),
        }
    }

    /// Waits until the controller has seen all that the dump has.
    pub async fn learnt(&self) {
        drop(
            self.is_learnt
                .subscribe()
                .wait_for(|is_learnt| *is_learnt)
                .await,
        );
    }

    pub(super) fn finish_learning(&self) {
        self.is_learnt.send_replace(true);
    }

    /// Whether `release` is the one that ran when the dump was made.
    pub fn is_first_release(&self, release: &Release) -> bool {
        release.version() == self.origin.release.version()
    }

    /// Whether the dump has configs from this version of the controller.
    pub(super) fn knows_builder(&self, version: &str) -> bool {
        self.origin.configs.builders.contains(version)
    }

    /// Decides what to write instead of `wanted`. `found` is the config of that name in the
    /// cluster, and `release` is the controller's.
    pub(super) fn decide(
        &self,
        mut wanted: MachineConfig,
        found: Option<&MachineConfig>,
        release: &Release,
    ) -> Action {
        let is_rendered = wanted.annotation(names::RELEASE_IMAGE_VERSION).is_some();
        let is_first_release = self.is_first_release(release);
        let mut generated = self.generated.lock();
        if !is_rendered && !*self.is_learnt.borrow() {
            // The real controller may not have handled a new KubeletConfig yet. Its config then
            // counts as a change.
            let source = meta::controller(&wanted.metadata);
            let is_pending = found.is_none()
                && source.is_some_and(|it| !self.origin.configs.handled.contains(&it.uid));
            if !is_pending {
                let first = Generated {
                    ours: wanted.spec.clone(),
                    theirs: found.map(|found| found.spec.clone()),
                };
                generated.entry(wanted.name_any()).or_insert(first);
            }
        }
        match generated.get(wanted.name_str()) {
            Some(Generated { ours, theirs: None }) if *ours == wanted.spec => {
                return if found.is_some() {
                    Action::Delete
                } else {
                    Action::Leave
                };
            }
            Some(Generated {
                ours,
                theirs: Some(theirs),
            }) => wanted.spec = rebase(ours, &wanted.spec, theirs),
            _ => {}
        }
        if !is_rendered && !is_first_release {
            // Real templates name their release's operating system, which would keep the nodes on
            // it.
            wanted.spec.os_image_url.clear();
            wanted.spec.base_os_extensions_container_image.clear();
        }
        let is_unchanged = found.is_some_and(|found| found.spec == wanted.spec);
        if is_unchanged && is_first_release {
            Action::Leave
        } else {
            Action::Write(Box::new(wanted))
        }
    }

    /// Like [`merge::render`], but relative to the dump's rendered config. A pool that the dump
    /// lacks starts from that of the workers.
    pub(super) fn render(
        &self,
        pool: &str,
        sources: &[&MachineConfig],
        release: &Release,
    ) -> Result<Rendered, merge::Error> {
        let Configs {
            pools,
            unreadable,
            builders,
            ..
        } = &self.origin.configs;
        let is_unreadable =
            |source: &MachineConfig| unreadable.get(source.name_str()) == Some(&source.spec);
        let readable: Vec<&MachineConfig> = sources
            .iter()
            .copied()
            .filter(|source| !is_unreadable(source))
            .collect();
        let merged = merge::merge(&readable, release, builders)?;
        let Some(start) = pools.get(pool).or_else(|| pools.get("worker")) else {
            return Ok(merge::name(pool, merged, sources, release));
        };
        let mut rendered = merge::name(
            pool,
            rebase(&start.merged, &merged, &start.rendered.spec),
            sources,
            release,
        );
        if rendered.config.spec.os_image_url == start.rendered.spec.os_image_url {
            rendered
                .config
                .annotations_mut()
                .remove(merge::OS_IMAGE_OVERRIDDEN);
        }
        if pools.contains_key(pool) && merged == start.merged {
            rendered.configuration.name = start.rendered.name_any();
            rendered.config =
                MachineConfig::new(start.rendered.name_str(), start.rendered.spec.clone());
            rendered
                .config
                .metadata
                .annotations
                .clone_from(&start.rendered.metadata.annotations);
        }
        Ok(rendered)
    }
}
