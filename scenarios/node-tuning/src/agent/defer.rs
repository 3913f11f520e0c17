//! Holds a change of profile until the node's next reboot, if its Tuned asks for that.
//!
//! The operator copies the Tuned's annotation to the Profile. The agent always saves the newest
//! spec on the disk, and keeps the one in force under `/run`. A reboot empties `/run`, and so puts
//! the saved spec in force.
//!
//! Upstream: `openshift/cluster-node-tuning-operator/pkg/tuned/controller.go`.

use kube::ResourceExt;
use kubestage_openshift::tuned::{Profile, ProfileSpec};

use super::apply;
use crate::{Host, tuned};

/// The annotation on a Tuned, and on the Profiles that it recommends.
pub(crate) const DEFERRED: &str = "tuned.openshift.io/deferred";
/// The reason of a Profile's `Applied` while its change is held.
pub(crate) const HELD: &str = "Deferred";

/// Which changes wait for a reboot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Deferral {
    Always,
    /// Changes to the text of the profile in force, but not a switch to another profile.
    Update,
}

impl Deferral {
    /// `never`, and any unknown value, defers nothing.
    pub fn of(object: &impl ResourceExt) -> Option<Self> {
        let value = object.annotations().get(DEFERRED)?;
        [Self::Always, Self::Update]
            .into_iter()
            .find(|deferral| deferral.name() == value)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Always => "always",
            Self::Update => "update",
        }
    }
}

/// The spec that stays in force, if that of `profile` must wait for a reboot. Nothing is deferred
/// on a node that has never been tuned.
pub(super) fn held_back(host: &dyn Host, profile: &Profile) -> Option<ProfileSpec> {
    let deferral = Deferral::of(profile)?;
    let in_force = apply::in_force(host)?;
    let wanted = &profile.spec;
    let must_wait = if wanted.config.tuned_profile == in_force.config.tuned_profile {
        let name = &wanted.config.tuned_profile;
        tuned::texts_in_use(name, &wanted.profile, host)
            != tuned::texts_in_use(name, &in_force.profile, host)
    } else {
        deferral == Deferral::Always
    };
    must_wait.then_some(in_force)
}
