//! Validates pods and pod templates.
//!
//! `spec` checks what the two share, and hands its larger parts to `container`, `volume`,
//! `placement` and `security`. A pod has a few more rules, since admission has completed it.
//! `update` and `status` say what may change afterwards, and `warnings` has the advice that refuses
//! nothing.
//!
//! Upstream: `k8s.io/kubernetes/pkg/apis/core/validation/validation.go`.

mod annotations;
mod container;
mod env;
pub(super) mod placement;
mod probe;
mod security;
mod spec;
pub(crate) mod status;
pub(crate) mod update;
mod volume;
mod warnings;

use serde_json::Value;

pub(crate) use self::annotations::{APP_ARMOR_PREFIX, app_armor_profile};
use crate::field::Field;
use crate::json::Json;
use crate::kinds::meta;

/// The lists of containers, in the order in which they start.
pub(crate) const CONTAINER_LISTS: [&str; 3] =
    ["initContainers", "containers", "ephemeralContainers"];

/// What a pod spec is a part of.
#[derive(Clone, Copy)]
enum Holder<'a> {
    Pod(&'a Value),
    /// A template. That of a StatefulSet has the templates of the claims that its pods will get as
    /// volumes.
    Template(Option<&'a [Value]>),
}

fn each_container(spec: &Field, mut visit: impl FnMut(&Field)) {
    for list in &CONTAINER_LISTS {
        spec.each(list, &mut visit);
    }
}

pub(crate) fn pod(pod: &Field, old: Option<&Value>) {
    if let Some(old) = old {
        return update::pod(pod, old);
    }
    whole(pod);
    let spec = pod.get("spec");
    spec.forbid_all(&["ephemeralContainers"], "cannot be set on create");
    if spec.has("schedulingGates") {
        spec.forbid_all(
            &["nodeName"],
            "cannot be set until all schedulingGates have been cleared",
        );
    }
    annotations::match_fields(pod);
    super::warn_of_odd_name(pod, "the Pod's hostname");
    warnings::warn(pod);
}

/// The rules that hold for a pod both when it is created and after a change.
fn whole(pod: &Field) {
    let spec = pod.get("spec");
    annotations::validate(&pod.get("metadata.annotations"), spec.value);
    spec::validate(&spec, Holder::Pod(pod.value));
    if !spec.has("serviceAccountName") {
        spec.each("volumes", |volume| {
            volume.each("projected.sources", |source| {
                source.forbid_all(
                    &["serviceAccountToken"],
                    "must not be specified when serviceAccountName is not set",
                );
            });
        });
    }
    each_container(&spec, |container| {
        if container.text("image").trim() != container.text("image") {
            container
                .get("image")
                .invalid("must not have leading or trailing whitespace");
        }
    });
}

pub(crate) fn pod_template(object: &Field, old: Option<&Value>) {
    template(&object.get("template"));
    if super::is_new_generation(object, old) {
        warn_of_template(&object.get("template"));
    }
}

pub(super) fn template(template: &Field) {
    any_template(template, Holder::Template(None));
}

/// The template of a StatefulSet, whose pods get a hostname and a volume for each of these claims.
pub(super) fn stateful_template(template: &Field, claims: &[Value]) {
    any_template(template, Holder::Template(Some(claims)));
}

fn any_template(template: &Field, holder: Holder) {
    let spec = template.get("spec");
    let annotations = template
        .get("annotations")
        .with(template.value.at("metadata.annotations"));
    meta::labels(
        &template
            .get("labels")
            .with(template.value.at("metadata.labels")),
    );
    meta::annotations(&annotations);
    annotations::validate(&annotations, spec.value);
    spec::validate(&spec, holder);
    annotations::match_fields(template);
    spec.forbid_all(
        &["ephemeralContainers"],
        "ephemeral containers not allowed in pod template",
    );
}

pub(super) fn warn_of_template(template: &Field) {
    warnings::warn(template);
    annotations::warn_of_app_armor(template);
}
