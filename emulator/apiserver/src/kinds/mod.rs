//! What differs from one built-in kind to the next: defaults, preparation and validation.

pub(crate) mod defaults;
pub(crate) mod meta;
pub(crate) mod prepare;
pub(crate) mod service;
pub(crate) mod validate;
pub(crate) mod versions;

use std::sync::Arc;

use kubestage_sim::Quantity;
use serde_json::Value;

use self::validate::{batch, cluster, config, network, pod, policy, storage, webhooks, workloads};
use crate::crd;
use crate::field::Field;
use crate::json::Json;
use crate::names;
use crate::registry::Resource;
use crate::rest::Call;
use crate::server::Server;
use crate::status::Result;
use crate::store::{ChangeKind, Store, Stored};

/// As a path in the rules: all of an object but its metadata, or all but its status.
pub(crate) const EVERYTHING: &str = "*";

#[derive(Clone, Copy)]
pub(crate) struct Rules {
    pub(crate) name: names::Rule,
    /// The fields whose change raises `metadata.generation`. Without any, the kind has no generation.
    pub(crate) generation: &'static [&'static str],
    /// Field selectors beyond the name and namespace: `label`, or `label: path`.
    pub(crate) fields: &'static [&'static str],
    /// What a write to `status` cannot change, and what it does not come to own.
    pub(crate) status_keeps: &'static [&'static str],
    pub(crate) status_ignores: &'static [&'static str],
    pub(crate) created_with_status: bool,
    pub(crate) create_on_update: bool,
    pub(crate) update_needs_version: bool,
    /// Whether a deletion answers with the object, and not with a Status.
    pub(crate) returns_deleted: bool,
    pub(crate) orphans_by_default: bool,
    /// These get the old object too, on an update.
    pub(crate) prepare: fn(&Call, &mut Value, Option<&Value>) -> Result<()>,
    pub(crate) prepare_status: fn(&Call, &mut Value, &Value),
    pub(crate) validate: fn(&Field, Option<&Value>),
    pub(crate) validate_status: fn(&Field, &Value),
    /// Whether the object claims something that another has taken since it was prepared.
    pub(crate) collides: fn(&Store, &Stored) -> bool,
    /// The server's own reaction to a stored change.
    pub(crate) after_write: fn(&Server, &Resource, ChangeKind, &Arc<Stored>),
}

pub(crate) const PLAIN: Rules = Rules {
    name: names::dns_subdomain,
    generation: &[],
    fields: &[],
    status_keeps: &["spec"],
    status_ignores: &["spec"],
    created_with_status: false,
    create_on_update: false,
    update_needs_version: false,
    returns_deleted: false,
    orphans_by_default: false,
    prepare: |_, _, _| Ok(()),
    prepare_status: |_, _, _| {},
    validate: |_, _| {},
    validate_status: |_, _| {},
    collides: |_, _| false,
    after_write: |_, _, _, _| {},
};

const WITH_SPEC: Rules = Rules { generation: &["spec"], ..PLAIN };
const RETURNED: Rules = Rules { returns_deleted: true, ..PLAIN };
const RBAC: Rules = Rules { name: names::path_segment, create_on_update: true, ..PLAIN };
const VERSIONED: Rules = Rules { update_needs_version: true, ..PLAIN };
/// A write to `status` changes nothing else.
const STATUS_ONLY: Rules = Rules {
    status_keeps: &[
        "spec",
        "metadata.labels",
        "metadata.annotations",
        "metadata.finalizers",
        "metadata.ownerReferences",
    ],
    status_ignores: &["metadata", "spec"],
    ..WITH_SPEC
};

pub(crate) fn rules(api_version: &str, kind: &str) -> Rules {
    match kind {
        "Pod" => Rules {
            fields: &[
                "spec.nodeName",
                "spec.host: spec.nodeName",
                "spec.restartPolicy",
                "spec.schedulerName",
                "spec.serviceAccountName",
                "spec.hostNetwork: spec.hostNetwork|=false",
                "status.phase",
                "status.podIP",
                "status.podIPs: =",
                "status.nominatedNodeName",
            ],
            status_keeps: &["spec", "metadata.deletionTimestamp", "metadata.ownerReferences"],
            status_ignores: &["spec", "metadata.deletionTimestamp", "metadata.ownerReferences"],
            returns_deleted: true,
            prepare: prepare::pod,
            prepare_status: prepare::pod_status,
            validate: pod::pod,
            validate_status: pod::status,
            ..WITH_SPEC
        },
        "PodTemplate" => Rules { generation: &["template"], validate: pod::template, ..RETURNED },
        "ReplicationController" => Rules {
            fields: &["status.replicas"],
            orphans_by_default: true,
            validate: workloads::replication_controller,
            validate_status: workloads::status,
            ..WITH_SPEC
        },
        "Deployment" => Rules {
            generation: &["spec", "metadata.annotations"],
            status_keeps: &["spec", "metadata.labels"],
            status_ignores: &["spec", "metadata.labels"],
            validate: workloads::deployment,
            validate_status: workloads::status,
            ..PLAIN
        },
        "ReplicaSet" => Rules { validate: workloads::replica_set, validate_status: workloads::status, ..WITH_SPEC },
        "DaemonSet" => Rules {
            prepare: prepare::daemon_set,
            validate: workloads::daemon_set,
            validate_status: workloads::status,
            ..WITH_SPEC
        },
        "StatefulSet" => Rules {
            name: names::dns_label,
            validate: workloads::stateful_set,
            validate_status: workloads::status,
            ..WITH_SPEC
        },
        "ControllerRevision" => Rules { validate: workloads::controller_revision, ..PLAIN },
        "Job" => Rules {
            fields: &["status.successful: status.succeeded|=0"],
            orphans_by_default: true,
            prepare: prepare::job,
            validate: batch::job,
            validate_status: batch::job_status,
            ..WITH_SPEC
        },
        "CronJob" => Rules { validate: batch::cron_job, ..WITH_SPEC },
        "HorizontalPodAutoscaler" => Rules { validate: workloads::autoscaler, ..PLAIN },
        "PodDisruptionBudget" => Rules {
            name: names::path_segment,
            update_needs_version: true,
            validate: workloads::disruption_budget,
            validate_status: workloads::disruption_budget_status,
            ..WITH_SPEC
        },
        "Namespace" => Rules {
            name: names::dns_label,
            fields: &["status.phase"],
            prepare: prepare::namespace,
            validate: cluster::namespace,
            validate_status: cluster::namespace_status,
            ..PLAIN
        },
        "Node" => Rules {
            fields: &["spec.unschedulable: spec.unschedulable|=false"],
            created_with_status: true,
            validate: cluster::node,
            validate_status: cluster::node_status,
            ..PLAIN
        },
        "ConfigMap" => Rules { validate: config::config_map, ..PLAIN },
        "Secret" => Rules { fields: &["type"], validate: config::secret, ..PLAIN },
        "ServiceAccount" => Rules { prepare: prepare::service_account, ..RETURNED },
        "LimitRange" => Rules { create_on_update: true, validate: config::limit_range, ..PLAIN },
        "ResourceQuota" => Rules { validate: config::quota, ..RETURNED },
        "Event" => Rules {
            name: if api_version == "v1" { names::path_segment } else { names::dns_subdomain },
            fields: if api_version == "v1" { versions::CORE_EVENT_FIELDS } else { versions::EVENT_FIELDS },
            create_on_update: true,
            validate: config::event,
            ..PLAIN
        },
        "Lease" => Rules { create_on_update: true, validate: config::lease, ..VERSIONED },
        "Service" => Rules {
            name: names::dns_1035_label,
            fields: &["spec.clusterIP", "spec.type"],
            create_on_update: true,
            prepare: service::prepare,
            collides: service::collides,
            after_write: service::record_address,
            validate: network::service,
            validate_status: network::service_status,
            ..RETURNED
        },
        "Endpoints" => Rules { create_on_update: true, validate: network::endpoints, ..PLAIN },
        "EndpointSlice" => {
            Rules { generation: &[EVERYTHING, "metadata.labels"], validate: network::endpoint_slice, ..PLAIN }
        }
        "Ingress" => Rules { validate: network::ingress, ..WITH_SPEC },
        "IngressClass" => Rules { validate: network::ingress_class, ..WITH_SPEC },
        "NetworkPolicy" => Rules { validate: network::network_policy, ..WITH_SPEC },
        "IPAddress" => Rules { name: names::ip, ..PLAIN },
        "PersistentVolume" => Rules {
            prepare: prepare::volume,
            prepare_status: prepare::volume_status,
            validate: storage::volume,
            ..RETURNED
        },
        "PersistentVolumeClaim" => Rules { prepare: prepare::claim, validate: storage::claim, ..RETURNED },
        "StorageClass" => Rules { validate: storage::class, ..RETURNED },
        "CSIDriver" => Rules { update_needs_version: true, ..RETURNED },
        "CSINode" | "VolumeAttachment" => Rules { update_needs_version: true, ..RETURNED },
        "VolumeAttributesClass" | "ResourceClaim" | "ResourceClaimTemplate" => RETURNED,
        "DeviceClass" => Rules { returns_deleted: true, ..WITH_SPEC },
        "ResourceSlice" => Rules { fields: &["spec.nodeName", "spec.driver"], returns_deleted: true, ..WITH_SPEC },
        "Role" | "ClusterRole" => Rules { validate: policy::role, ..RBAC },
        "RoleBinding" | "ClusterRoleBinding" => Rules { validate: policy::binding, ..RBAC },
        "PriorityClass" => Rules { generation: &["value"], validate: cluster::priority_class, ..PLAIN },
        "RuntimeClass" => Rules { create_on_update: true, validate: cluster::runtime_class, ..VERSIONED },
        "CertificateSigningRequest" => Rules {
            name: names::path_segment,
            fields: &["spec.signerName"],
            prepare: prepare::signing_request,
            prepare_status: prepare::signing_status,
            validate: policy::signing_request,
            validate_status: policy::signing_status,
            ..PLAIN
        },
        "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => {
            Rules { generation: &["webhooks"], validate: webhooks::configuration, ..VERSIONED }
        }
        "ValidatingAdmissionPolicy" => Rules {
            update_needs_version: true,
            validate: validate::admission_policies::policy,
            after_write: crate::admission::type_checks::policy_written,
            ..STATUS_ONLY
        },
        "ValidatingAdmissionPolicyBinding" => {
            Rules { update_needs_version: true, validate: validate::admission_policies::binding, ..WITH_SPEC }
        }
        "FlowSchema" | "PriorityLevelConfiguration" => STATUS_ONLY,
        "APIService" => Rules {
            name: names::path_segment,
            generation: &[],
            update_needs_version: true,
            prepare: prepare::api_service,
            ..STATUS_ONLY
        },
        "CustomResourceDefinition" => Rules {
            update_needs_version: true,
            prepare: crd::prepare,
            after_write: crd::definition_written,
            validate: crd::definition::validate,
            validate_status: crd::definition::stored_versions,
            ..STATUS_ONLY
        },
        _ => PLAIN,
    }
}

/// Whether the field at `path` differs. [`EVERYTHING`] leaves out the metadata.
pub(crate) fn differs(value: &Value, old: &Value, path: &str) -> bool {
    fn content(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
        object.entries("").filter(|(key, _)| *key != "metadata")
    }
    if path == EVERYTHING { !content(value).eq(content(old)) } else { value.at(path) != old.at(path) }
}

/// Puts back the old values at `paths`. [`EVERYTHING`] leaves out the status.
pub(crate) fn restore(value: &mut Value, old: &Value, paths: &[&str]) {
    if paths == [EVERYTHING] {
        let status = value.unset("status");
        value.clone_from(old);
        value.unset("status");
        status.into_iter().for_each(|status| value["status"] = status);
    } else {
        paths.iter().for_each(|path| value.copy_from(old, path));
    }
}

/// A normalized quantity; zero if missing.
pub(crate) fn quantity(value: &Value) -> Quantity {
    value.text("").parse().unwrap_or_default()
}

/// Adds or replaces a condition. Its transition time moves only if its status does.
pub(crate) fn set_condition(object: &mut Value, mut condition: Value, now: &str) {
    condition["lastTransitionTime"] = now.into();
    match object.list_mut("status.conditions").iter_mut().find(|each| each["type"] == condition["type"]) {
        Some(existing) => {
            if existing["status"] == condition["status"] {
                condition["lastTransitionTime"] = existing["lastTransitionTime"].take();
            }
            *existing = condition;
        }
        None => object.push("status.conditions", condition),
    }
}
