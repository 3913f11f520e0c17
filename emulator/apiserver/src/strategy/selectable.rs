//! The fields that a field selector may name, for each built-in kind that has more than its name
//! and namespace.
//!
//! A selector's label is not always the path in the stored object, so each entry says where the
//! value is.
//!
//! Upstream: `k8s.io/kubernetes/pkg/apis/core/v1/conversion.go`,
//! `k8s.io/kubernetes/pkg/registry/core/pod/strategy.go`,
//! `k8s.io/kubernetes/pkg/registry/core/event/strategy.go`.

use crate::store::FieldSource;

pub(crate) struct SelectableField {
    /// What a selector calls the field.
    pub(crate) label: &'static str,
    pub(crate) source: FieldSource,
}

/// A field whose label is its path.
const fn plain(path: &'static str) -> SelectableField {
    stored_at(path, path)
}

const fn stored_at(label: &'static str, path: &'static str) -> SelectableField {
    SelectableField {
        label,
        source: FieldSource::path(path),
    }
}

/// A number or a boolean, which reads as `zero` when it is unset.
const fn or_zero(label: &'static str, path: &'static str, zero: &'static str) -> SelectableField {
    SelectableField {
        label,
        source: FieldSource::PathOrZero { path, zero },
    }
}

pub(super) const POD: &[SelectableField] = &[
    plain("spec.nodeName"),
    stored_at("spec.host", "spec.nodeName"),
    plain("spec.restartPolicy"),
    plain("spec.schedulerName"),
    plain("spec.serviceAccountName"),
    or_zero("spec.hostNetwork", "spec.hostNetwork", "false"),
    plain("status.phase"),
    plain("status.podIP"),
    SelectableField {
        label: "status.podIPs",
        source: FieldSource::AlwaysEmpty,
    },
    plain("status.nominatedNodeName"),
];

pub(super) const REPLICATION_CONTROLLER: &[SelectableField] = &[plain("status.replicas")];

pub(super) const JOB: &[SelectableField] = &[or_zero("status.successful", "status.succeeded", "0")];

pub(super) const NAMESPACE: &[SelectableField] = &[plain("status.phase")];

pub(super) const NODE: &[SelectableField] =
    &[or_zero("spec.unschedulable", "spec.unschedulable", "false")];

pub(super) const SECRET: &[SelectableField] = &[plain("type")];

pub(super) const SERVICE: &[SelectableField] = &[plain("spec.clusterIP"), plain("spec.type")];

pub(super) const RESOURCE_SLICE: &[SelectableField] =
    &[plain("spec.nodeName"), plain("spec.driver")];

pub(super) const SIGNING_REQUEST: &[SelectableField] = &[plain("spec.signerName")];

pub(super) const CORE_EVENT: &[SelectableField] = &[
    plain("involvedObject.kind"),
    plain("involvedObject.namespace"),
    plain("involvedObject.name"),
    plain("involvedObject.uid"),
    plain("involvedObject.apiVersion"),
    plain("involvedObject.resourceVersion"),
    plain("involvedObject.fieldPath"),
    plain("reason"),
    plain("reportingComponent"),
    SelectableField {
        label: "source",
        source: FieldSource::FirstOf(["source.component", "reportingComponent"]),
    },
    plain("type"),
];

/// The labels are those of `events.k8s.io`, but the objects are stored as core Events.
pub(super) const EVENT: &[SelectableField] = &[
    stored_at("regarding.kind", "involvedObject.kind"),
    stored_at("regarding.namespace", "involvedObject.namespace"),
    stored_at("regarding.name", "involvedObject.name"),
    stored_at("regarding.uid", "involvedObject.uid"),
    stored_at("regarding.apiVersion", "involvedObject.apiVersion"),
    stored_at(
        "regarding.resourceVersion",
        "involvedObject.resourceVersion",
    ),
    stored_at("regarding.fieldPath", "involvedObject.fieldPath"),
    plain("reason"),
    stored_at("reportingController", "reportingComponent"),
    plain("type"),
];
