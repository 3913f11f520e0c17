//! The kinds that a release serves, and the rules that its schemas add.
//!
//! [`kubestage_openshift::crds`] has every kind of any release, each in its most lenient form. This
//! module leaves out the kinds that a release lacks, and tightens the schemas as that release does.
//! The installer creates the result, and an update's payload brings what has [`changed`] since.
//!
//! Upstream: the validation markers in `openshift/api/config/v1/types_feature.go`,
//! `types_cluster_version.go`, `types_image.go`, `types_node.go`,
//! `openshift/api/machineconfiguration/v1/types.go`.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSON, JSONSchemaProps, ValidationRule,
};
use kube::ResourceExt;

use crate::Release;
use crate::release::Fact;

/// The kinds that only some releases have, by the name of their CRD.
const NEWER_KINDS: &[(&str, Fact)] = &[
    (
        "imagedigestmirrorsets.config.openshift.io",
        Fact::HAS_MIRROR_SETS,
    ),
    (
        "imagetagmirrorsets.config.openshift.io",
        Fact::HAS_MIRROR_SETS,
    ),
    (
        "machineconfignodes.machineconfiguration.openshift.io",
        Fact::HAS_MACHINE_CONFIG_NODES,
    ),
    (
        "machineconfigurations.operator.openshift.io",
        Fact::HAS_DISRUPTION_POLICIES,
    ),
];

/// What some releases demand of one field.
struct Rule {
    crd: &'static str,
    /// The names that lead to the field from the top of the object.
    path: &'static [&'static str],
    when: Fact,
    tighten: fn(&mut JSONSchemaProps),
}

const RULES: &[Rule] = &[
    Rule {
        crd: "nodes.config.openshift.io",
        path: &["spec", "cgroupMode"],
        when: Fact::LACKS_CGROUP_V1,
        tighten: |field| field.enum_ = Some(choices(["v2", ""])),
    },
    Rule {
        crd: "containerruntimeconfigs.machineconfiguration.openshift.io",
        path: &["spec", "containerRuntimeConfig", "defaultRuntime"],
        when: Fact::API_KNOWS_THE_RUNTIMES,
        tighten: |field| field.enum_ = Some(choices(["crun", "runc"])),
    },
    Rule {
        crd: "kubeletconfigs.machineconfiguration.openshift.io",
        path: &["spec", "logLevel"],
        when: Fact::KUBELET_LOG_LEVELS_START_AT_ZERO,
        tighten: |field| {
            field.minimum = Some(0.0);
            field.maximum = Some(10.0);
        },
    },
    Rule {
        crd: "images.config.openshift.io",
        path: &["spec", "registrySources"],
        when: Fact::API_REFUSES_ALLOWED_WITH_BLOCKED,
        tighten: |field| {
            field.x_kubernetes_validations = Some(vec![ValidationRule {
                rule: "!(has(self.blockedRegistries) && has(self.allowedRegistries))".into(),
                message: Some(
                    "Only one of blockedRegistries or allowedRegistries may be set".into(),
                ),
                ..ValidationRule::default()
            }]);
        },
    },
    Rule {
        crd: "featuregates.config.openshift.io",
        path: &["spec"],
        when: Fact::FEATURE_SETS_ARE_PERMANENT,
        tighten: |spec| {
            demand(
                spec,
                "!has(oldSelf.featureSet) || has(self.featureSet)",
                ".spec.featureSet cannot be removed",
            )
        },
    },
    Rule {
        crd: "featuregates.config.openshift.io",
        path: &["spec", "featureSet"],
        when: Fact::FEATURE_SETS_ARE_PERMANENT,
        tighten: |field| {
            field.enum_ = Some(choices([
                "CustomNoUpgrade",
                "DevPreviewNoUpgrade",
                "TechPreviewNoUpgrade",
                "",
            ]));
            for set in [
                "CustomNoUpgrade",
                "DevPreviewNoUpgrade",
                "TechPreviewNoUpgrade",
            ] {
                demand(
                    field,
                    &format!("oldSelf != '{set}' || self == oldSelf"),
                    &format!("{set} may not be changed"),
                );
            }
        },
    },
    Rule {
        crd: "clusterversions.config.openshift.io",
        path: &[],
        when: Fact::BAREMETAL_NEEDS_MACHINE_API,
        tighten: |version| demand_capability(version, "baremetal", "MachineAPI"),
    },
    Rule {
        crd: "clusterversions.config.openshift.io",
        path: &[],
        when: Fact::MARKETPLACE_NEEDS_OLM,
        tighten: |version| demand_capability(version, "marketplace", "OperatorLifecycleManager"),
    },
];

/// Adds a rule in CEL.
fn demand(field: &mut JSONSchemaProps, rule: &str, message: &str) {
    let rule = ValidationRule {
        rule: rule.into(),
        message: Some(message.into()),
        ..ValidationRule::default()
    };
    field
        .x_kubernetes_validations
        .get_or_insert_default()
        .push(rule);
}

/// Adds the rule that a ClusterVersion which adds `capability` to the baseline `None` must add
/// `needed` too, or have it already.
fn demand_capability(version: &mut JSONSchemaProps, capability: &str, needed: &str) {
    let choice = "self.spec.capabilities";
    let shown = "self.status.capabilities";
    let baseline = format!("{choice}.baselineCapabilitySet");
    let added = format!("{choice}.additionalEnabledCapabilities");
    let enabled = format!("{shown}.enabledCapabilities");
    let is_added = format!(
        "has({choice}) && has({baseline}) && {baseline} == 'None' && has({added}) && '{capability}' in {added}"
    );
    let is_enabled =
        format!("has(self.status) && has({shown}) && has({enabled}) && '{needed}' in {enabled}");
    let rule = format!("!({is_added}) || '{needed}' in {added} || ({is_enabled})");
    let message = format!(
        "the `{capability}` capability requires the `{needed}` capability, which is neither explicitly or implicitly \
         enabled in this cluster, please enable the `{needed}` capability"
    );
    demand(version, &rule, &message);
}

/// The CRDs of the platform in `release`.
pub(super) fn crds(release: &Release) -> Vec<CustomResourceDefinition> {
    let mut crds = kubestage_openshift::crds();
    crds.retain(|crd| {
        NEWER_KINDS
            .iter()
            .all(|(name, fact)| *name != crd.name_any() || release.is(*fact))
    });
    for rule in RULES.iter().filter(|rule| release.is(rule.when)) {
        let crd = crds.iter_mut().find(|crd| crd.name_any() == rule.crd);
        if let Some(field) = crd.and_then(|crd| field(crd, rule.path)) {
            (rule.tighten)(field);
        }
    }
    crds
}

/// The CRDs of `release` that `installed` lacks, or has in another form.
pub(super) fn changed(installed: &Release, release: &Release) -> Vec<CustomResourceDefinition> {
    let mut facts = NEWER_KINDS
        .iter()
        .map(|(_, fact)| *fact)
        .chain(RULES.iter().map(|rule| rule.when));
    if facts.all(|fact| installed.is(fact) == release.is(fact)) {
        return Vec::new();
    }
    let old = crds(installed);
    crds(release)
        .into_iter()
        .filter(|crd| !old.contains(crd))
        .collect()
}

fn field<'a>(
    crd: &'a mut CustomResourceDefinition,
    path: &[&str],
) -> Option<&'a mut JSONSchemaProps> {
    let top = crd
        .spec
        .versions
        .first_mut()?
        .schema
        .as_mut()?
        .open_api_v3_schema
        .as_mut()?;
    path.iter().try_fold(top, |schema, name| {
        schema.properties.as_mut()?.get_mut(*name)
    })
}

fn choices<const N: usize>(values: [&str; N]) -> Vec<JSON> {
    values.map(|value| JSON(value.into())).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_update_brings_the_new_kinds_and_every_tightened_schema() {
        let changed = changed(&"4.12".parse().unwrap(), &"4.22".parse().unwrap());
        let mut found: Vec<_> = changed.iter().map(ResourceExt::name_any).collect();
        let mut expected: Vec<_> = NEWER_KINDS
            .iter()
            .map(|(name, _)| *name)
            .chain(RULES.iter().map(|rule| rule.crd))
            .collect();
        found.sort();
        expected.sort_unstable();
        expected.dedup();
        assert_eq!(found, expected);
    }
}
