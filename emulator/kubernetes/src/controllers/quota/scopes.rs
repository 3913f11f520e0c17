//! Which pods and claims a quota's scopes take in.
//!
//! A quota can name scopes directly and through a selector. An object counts only if it is within
//! all of them.
//!
//! Upstream: `k8s.io/kubernetes/pkg/quota/v1/evaluator/core/pods.go`,
//! `persistent_volume_claims.go`.

use k8s_openapi::api::core::v1::{
    PersistentVolumeClaim, Pod, PodAffinityTerm, PodSpec, ResourceQuotaSpec,
    ScopedResourceSelectorRequirement, WeightedPodAffinityTerm,
};

use crate::machinery::labels;
use crate::pod::PodExt;
use crate::pod::resources::Qos;

pub(super) struct Scopes(Vec<ScopedResourceSelectorRequirement>);

impl Scopes {
    /// The scopes of `scopes` and of `scopeSelector` together.
    pub fn of(spec: &ResourceQuotaSpec) -> Self {
        let named = spec
            .scopes
            .iter()
            .flatten()
            .map(|name| ScopedResourceSelectorRequirement {
                scope_name: name.clone(),
                operator: "Exists".to_owned(),
                values: None,
            });
        let selected = spec
            .scope_selector
            .iter()
            .flat_map(|selector| selector.match_expressions.iter().flatten());
        Self(named.chain(selected.cloned()).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn take_pod(&self, pod: &Pod) -> bool {
        let spec = pod.pod_spec();
        self.0.iter().all(|scope| match scope.scope_name.as_str() {
            "Terminating" => spec.active_deadline_seconds.is_some(),
            "NotTerminating" => spec.active_deadline_seconds.is_none(),
            "BestEffort" => Qos::of(spec) == Qos::BestEffort,
            "NotBestEffort" => Qos::of(spec) != Qos::BestEffort,
            "PriorityClass" => selects(scope, spec.priority_class_name.as_deref()),
            "CrossNamespacePodAffinity" => looks_at_other_namespaces(spec),
            _ => false,
        })
    }

    /// While a volume is being modified, its claim counts for the class that it leaves and the one
    /// that it goes to.
    pub fn take_claim(&self, claim: &PersistentVolumeClaim) -> bool {
        let status = claim.status.as_ref();
        let asked = claim
            .spec
            .as_ref()
            .and_then(|spec| spec.volume_attributes_class_name.as_deref());
        let current =
            status.and_then(|status| status.current_volume_attributes_class_name.as_deref());
        let change = status.and_then(|status| status.modify_volume_status.as_ref());
        let target =
            change.and_then(|change| change.target_volume_attributes_class_name.as_deref());
        let mut classes: Vec<_> = [asked, current, target]
            .into_iter()
            .filter(Option::is_some)
            .collect();
        if classes.is_empty() {
            classes.push(None);
        }
        self.0.iter().all(|scope| {
            scope.scope_name == "VolumeAttributesClass"
                && classes.iter().any(|class| selects(scope, *class))
        })
    }
}

fn selects(scope: &ScopedResourceSelectorRequirement, class: Option<&str>) -> bool {
    labels::satisfies(
        class.filter(|class| !class.is_empty()),
        &scope.operator,
        scope.values.as_deref(),
    )
}

fn looks_at_other_namespaces(spec: &PodSpec) -> bool {
    let Some(affinity) = &spec.affinity else {
        return false;
    };
    let attracts = affinity.pod_affinity.as_ref().is_some_and(|rules| {
        any_crosses(
            rules
                .required_during_scheduling_ignored_during_execution
                .as_deref(),
            rules
                .preferred_during_scheduling_ignored_during_execution
                .as_deref(),
        )
    });
    let repels = affinity.pod_anti_affinity.as_ref().is_some_and(|rules| {
        any_crosses(
            rules
                .required_during_scheduling_ignored_during_execution
                .as_deref(),
            rules
                .preferred_during_scheduling_ignored_during_execution
                .as_deref(),
        )
    });
    attracts || repels
}

fn any_crosses(
    required: Option<&[PodAffinityTerm]>,
    preferred: Option<&[WeightedPodAffinityTerm]>,
) -> bool {
    let preferred = preferred
        .into_iter()
        .flatten()
        .map(|weighted| &weighted.pod_affinity_term);
    let mut terms = required.into_iter().flatten().chain(preferred);
    terms.any(|term| {
        term.namespace_selector.is_some()
            || term
                .namespaces
                .as_ref()
                .is_some_and(|names| !names.is_empty())
    })
}
