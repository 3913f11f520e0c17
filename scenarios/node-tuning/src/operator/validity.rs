//! Checks the Tuneds against each other, and says in each one's status whether it is `Valid`.
//!
//! Two Tuneds may give different texts to one profile name. Older releases then use the first text.
//! Newer ones mark both Tuneds as invalid, and change no Profile until the conflict is resolved.
//!
//! Upstream: `openshift/cluster-node-tuning-operator/pkg/operator/validator.go`.

use std::sync::Arc;

use kubestage_openshift::tuned::{Tuned, TunedProfile};
use kubestage_openshift::{Condition, Conditions};

use super::Operator;
use super::tuning::Pass;
use crate::recommend;
use crate::release::Fact;

impl Operator {
    /// Returns whether the Profiles must stay as they are. `texts` has the first definition of each
    /// name.
    pub(super) async fn check_tuneds(
        &self,
        tuneds: &[Arc<Tuned>],
        texts: &[TunedProfile],
        pass: &mut Pass,
    ) -> bool {
        let definitions = tuneds.iter().flat_map(|tuned| &tuned.spec.profile);
        let disputed: Vec<_> = definitions
            .filter(|its| !texts.contains(its))
            .map(|its| &its.name)
            .collect();
        let validates = self.release.is(Fact::VALIDATES_TUNEDS);
        for name in &disputed {
            let outcome = if validates {
                "no Profile changes until that is mended"
            } else {
                "using the first"
            };
            pass.warnings.insert(format!(
                "TuneD profile {name:?} has two definitions; {outcome}"
            ));
        }
        if !validates {
            return false;
        }
        for tuned in tuneds {
            let mut updated = Tuned::clone(tuned);
            updated
                .status
                .get_or_insert_default()
                .conditions
                .set(validity(tuned, &disputed), jiff::Timestamp::now());
            if updated != **tuned {
                pass.note(self.writer.update_status(&updated).await);
            }
        }
        !disputed.is_empty()
    }
}

fn validity(tuned: &Tuned, disputed: &[&String]) -> Condition {
    let invalid = Condition::new("Valid", false).reason("InvalidConfiguration");
    if let Some(profile) = tuned
        .spec
        .profile
        .iter()
        .find(|profile| disputed.contains(&&profile.name))
    {
        return invalid.message(format!(
            "Duplicate TuneD profile {:?} with conflicting content detected.",
            profile.name
        ));
    }
    // Matching on pod labels is only deprecated, so the rule still takes effect.
    if tuned
        .spec
        .recommend
        .iter()
        .any(|entry| recommend::uses_pod_labels(&entry.match_))
    {
        return invalid.message("Deprecated pod label matching detected.");
    }
    Condition::new("Valid", true).reason("AsExpected")
}
