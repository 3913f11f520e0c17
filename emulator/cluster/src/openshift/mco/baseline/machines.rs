//! Gives each machine of a dump the disk of its rendered config, and the state in which its daemon
//! left it.
//!
//! A dump has no disks, so they are rebuilt from the configs that each Node's annotations name. A
//! machine that was rebooting for an update finishes that reboot. If the real daemon was degraded,
//! its reason is written to the disk, and the fake daemon goes on reporting it.
//!
//! Upstream: none, as no real cluster starts from a dump.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Node;
use kubestage_kubernetes::host::{DiskImage, Machine};
use kubestage_kubernetes::machinery::meta::Meta;
use kubestage_kubernetes::pod::NodeExt;
use kubestage_openshift::machineconfig::MachineConfig;
use kubestage_openshift::names;
use serde::{Deserialize, Serialize};

use crate::openshift::mco::changes::{self, Parsed};
use crate::openshift::mco::{State, daemon, disk, disruption};
use crate::openshift::{Build, Context, multus};
use crate::{BoxError, NodeUpdate, Power};

/// Holds a [`FoundFailure`].
pub(in crate::openshift::mco) const FOUND_FAILURE: &str =
    "/etc/machine-config-daemon/kubestage-failure.json";
/// Part of the real daemon's reason for a stuck drain. That failure is not recorded, because the
/// fake runs into it again if its cause remains.
const STUCK_DRAIN: &str = "failed to drain";
/// Parts of the real daemon's reasons for drift. The daemon checks the disk before each update, so
/// a new config does not cure these.
const DRIFT: [&str; 3] = ["on-disk state", "content mismatch", "mode mismatch"];

/// Why the real daemon was degraded. The cause was on the node's disk, which a dump does not have.
#[derive(Serialize, Deserialize)]
pub(in crate::openshift::mco) struct FoundFailure {
    pub reason: String,
    /// The config that the daemon failed to reach. `None` if no other config would cure the
    /// failure.
    pub on_the_way_to: Option<String>,
}

/// Each rendered config, parsed once.
struct Rendered<'a> {
    context: &'a Context,
    parsed: BTreeMap<String, Arc<Parsed>>,
}

impl Rendered<'_> {
    fn get(&mut self, name: Option<&str>) -> Result<Option<Arc<Parsed>>, BoxError> {
        let Some(config) =
            name.and_then(|name| self.context.informer::<MachineConfig>().named(name))
        else {
            return Ok(None);
        };
        Ok(Some(
            match self.parsed.entry(config.name_str().to_owned()) {
                Entry::Occupied(known) => known.get().clone(),
                Entry::Vacant(place) => {
                    let parsed = Parsed::new(MachineConfig::clone(&config));
                    let parsed = parsed.map_err(|error| {
                        format!("cannot read the dump's {}: {error}", place.key())
                    })?;
                    place.insert(Arc::new(parsed)).clone()
                }
            },
        ))
    }
}

pub(in crate::openshift) async fn resume_machines(
    context: &Context,
    machines: &[Arc<Machine>],
) -> Result<(), BoxError> {
    context.informer::<MachineConfig>().synced().await;
    let mut rendered = Rendered {
        context,
        parsed: BTreeMap::new(),
    };
    for machine in machines {
        let node = context.informer::<Node>().named(&machine.name);
        let Some((node, origin)) = node.zip(context.restored().origins.get(&machine.name)) else {
            continue;
        };
        let current = rendered.get(node.annotation(names::CURRENT_CONFIG))?;
        let desired = rendered.get(node.annotation(names::DESIRED_CONFIG))?;
        let is_working = State::of(&node) == Some(State::Working);
        let update = current
            .as_ref()
            .zip(desired)
            .filter(|(old, new)| is_working && old.name() != new.name());

        match (&update, &current) {
            (Some((_, new)), _) if has_rebooted_into(&node, new.name()) => {
                write(context, machine, None, new)?
            }
            (_, Some(current)) => write(context, machine, None, current)?,
            // No pool manages this node.
            _ => {}
        }
        machine.resume(origin.clone());
        multus::write_configuration(machine);
        note_failure(machine, &node);
        if let Some((old, new)) = update
            && origin.power == Power::Off
        {
            write(context, machine, Some(old), &new)?;
            let causes =
                changes::reboot_causes(old, &new, &disruption::defaults(&context.release()));
            machine.reboot(&daemon::reboot_message(old.name(), new.name(), &causes));
            context.note_update(NodeUpdate::new(machine, new.name(), false, true, causes));
        }
    }
    Ok(())
}

/// Whether a node that is updating has already rebooted. If so, it is still starting, or has asked
/// to be uncordoned.
fn has_rebooted_into(node: &Node, config: &str) -> bool {
    let is_drained = node.annotation(names::LAST_APPLIED_DRAIN) == Some(&format!("drain-{config}"));
    let asks_for_uncordon =
        node.annotation(names::DESIRED_DRAIN) == Some(&format!("uncordon-{config}"));
    asks_for_uncordon || (is_drained && node.status_of("Ready") == "False")
}

fn write(
    context: &Context,
    machine: &Machine,
    old: Option<&Parsed>,
    new: &Parsed,
) -> Result<(), BoxError> {
    let old = old.map_or_else(
        || Ok(DiskImage::default()),
        |old| disk::image(&old.ignition),
    )?;
    machine.replace(&old, disk::image(&new.ignition)?);
    let version = new
        .config
        .annotation(names::RELEASE_IMAGE_VERSION)
        .unwrap_or_default();
    let release = context
        .release_named(version)
        .unwrap_or_else(|| context.release());
    machine.stage(disk::deployment(&new.config.spec, Build::of(&release)));
    daemon::write_ssh_keys(machine, new);
    daemon::write_current_config(machine, new);
    Ok(())
}

fn note_failure(machine: &Machine, node: &Node) {
    // A real daemon wrote this reason, and its text is all that a dump has of the cause.
    let reason = node.annotation(names::DAEMON_REASON).unwrap_or_default();
    if State::of(node) != Some(State::Degraded) || reason.contains(STUCK_DRAIN) {
        return;
    }
    let is_drift = DRIFT.iter().any(|phrase| reason.contains(phrase));
    let on_the_way_to = if is_drift {
        None
    } else {
        node.annotation(names::DESIRED_CONFIG).map(str::to_owned)
    };
    let failure = FoundFailure {
        reason: reason.to_owned(),
        on_the_way_to,
    };
    machine.write_file(FOUND_FAILURE, 0o644, serde_json::json!(failure).to_string());
}
