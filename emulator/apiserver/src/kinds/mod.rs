//! What differs from one built-in kind to the next: defaults, preparation and validation.

mod autoscaler_v1;
pub(crate) mod certificates;
pub(crate) mod defaults;
pub(crate) mod gates;
mod image;
pub(crate) mod meta;
pub(crate) mod prepare;
pub(crate) mod service;
pub(crate) mod validate;
pub(crate) mod versions;

use std::sync::Arc;

use kubestage_sim::{Quantity, QuantityError, QuantityFormat};
use serde_json::Value;

use self::validate::{
    api_service, autoscaler, claim, cluster, config, cron_job, device_claims, device_slices, endpoints, event,
    flow_control, ingress, job, job_status, network, node, persistent_volume, pod, quota, rbac, storage, webhooks,
    workloads,
};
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

/// Validates a write to a subresource, given the old object.
type SubresourceCheck = fn(&Field, &Value);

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
    /// Where the kind has a pod's spec, and its other fields that belong to features that are off.
    pub(crate) pod_spec: Option<&'static str>,
    pub(crate) gated_off: &'static [&'static str],
    /// These get the old object too, on an update.
    pub(crate) prepare: fn(&Call, &mut Value, Option<&Value>) -> Result<()>,
    pub(crate) prepare_status: fn(&Call, &mut Value, &Value) -> Result<()>,
    pub(crate) validate: fn(&Field, Option<&Value>),
    pub(crate) validate_status: SubresourceCheck,
    /// The checks of subresources other than `status`. One that is not here is checked as an update.
    pub(crate) validate_parts: &'static [(&'static str, SubresourceCheck)],
    /// What the real server changes whenever it reads the object back, and so only after validation.
    pub(crate) finish: fn(&mut Value),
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
    pod_spec: None,
    gated_off: &[],
    prepare: |_, _, _| Ok(()),
    prepare_status: |_, _, _| Ok(()),
    validate: |_, _| {},
    validate_status: |_, _| {},
    validate_parts: &[],
    finish: |_| {},
    collides: |_, _| false,
    after_write: |_, _, _, _| {},
};

const WITH_SPEC: Rules = Rules { generation: &["spec"], ..PLAIN };
const WORKLOAD: Rules = Rules { pod_spec: Some("spec.template.spec"), validate_status: workloads::status, ..WITH_SPEC };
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
            validate_status: pod::status::validate,
            validate_parts: &[
                ("ephemeralcontainers", pod::update::ephemeral_containers),
                ("resize", pod::update::resize),
            ],
            pod_spec: Some("spec"),
            gated_off: gates::POD_STATUS,
            ..WITH_SPEC
        },
        "PodTemplate" => Rules {
            generation: &["template"],
            pod_spec: Some("template.spec"),
            validate: pod::pod_template,
            ..RETURNED
        },
        "ReplicationController" => Rules {
            fields: &["status.replicas"],
            orphans_by_default: true,
            validate: workloads::replication_controller,
            ..WORKLOAD
        },
        "Deployment" => Rules {
            generation: &["spec", "metadata.annotations"],
            status_keeps: &["spec", "metadata.labels"],
            status_ignores: &["spec", "metadata.labels"],
            gated_off: &["status.terminatingReplicas"],
            validate: workloads::deployment,
            ..WORKLOAD
        },
        "ReplicaSet" => {
            Rules { gated_off: &["status.terminatingReplicas"], validate: workloads::replica_set, ..WORKLOAD }
        }
        "DaemonSet" => Rules {
            prepare: prepare::daemon_set,
            prepare_status: prepare::daemon_set_status,
            validate: workloads::daemon_set,
            ..WORKLOAD
        },
        "StatefulSet" => Rules {
            name: names::dns_label,
            gated_off: &["spec.updateStrategy.rollingUpdate.maxUnavailable"],
            validate: workloads::stateful_set,
            ..WORKLOAD
        },
        "ControllerRevision" => Rules { validate: workloads::controller_revision, ..PLAIN },
        "Job" => Rules {
            fields: &["status.successful: status.succeeded|=0"],
            orphans_by_default: true,
            prepare: prepare::job,
            finish: prepare::job_labels,
            validate: job::job,
            validate_status: job_status::validate,
            ..WORKLOAD
        },
        "CronJob" => {
            Rules { pod_spec: Some("spec.jobTemplate.spec.template.spec"), validate: cron_job::cron_job, ..WITH_SPEC }
        }
        "HorizontalPodAutoscaler" => Rules {
            gated_off: &["spec.behavior.scaleUp.tolerance", "spec.behavior.scaleDown.tolerance"],
            validate: if api_version == "autoscaling/v1" { autoscaler::v1 } else { autoscaler::v2 },
            validate_status: autoscaler::status,
            ..PLAIN
        },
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
            validate_parts: &[("finalize", cluster::namespace_finalizers)],
            ..PLAIN
        },
        "Node" => Rules {
            fields: &["spec.unschedulable: spec.unschedulable|=false"],
            created_with_status: true,
            gated_off: &["spec.configSource", "status.config"],
            validate: node::node,
            validate_status: node::status,
            ..PLAIN
        },
        "ConfigMap" => Rules { validate: config::config_map, ..PLAIN },
        "Secret" => Rules { fields: &["type"], validate: config::secret, ..PLAIN },
        "ServiceAccount" => Rules { prepare: prepare::service_account, validate: config::service_account, ..RETURNED },
        "LimitRange" => {
            Rules { create_on_update: true, prepare: prepare::limit_range, validate: quota::limit_range, ..PLAIN }
        }
        "ResourceQuota" => Rules { validate: quota::quota, validate_status: quota::quota_status, ..RETURNED },
        "Event" if api_version == "v1" => Rules {
            name: names::path_segment,
            fields: versions::CORE_EVENT_FIELDS,
            create_on_update: true,
            validate: event::core,
            ..PLAIN
        },
        "Event" => Rules { fields: versions::EVENT_FIELDS, create_on_update: true, validate: event::event, ..PLAIN },
        "Lease" => Rules {
            create_on_update: true,
            gated_off: &["spec.strategy", "spec.preferredHolder"],
            validate: config::lease,
            ..VERSIONED
        },
        "Service" => Rules {
            name: names::dns_1035_label,
            fields: &["spec.clusterIP", "spec.type"],
            create_on_update: true,
            prepare: service::prepare,
            finish: service::hide_traffic_policy,
            collides: service::collides,
            after_write: service::record_address,
            validate: validate::service::service,
            validate_status: validate::service::status,
            ..RETURNED
        },
        "Endpoints" => Rules { create_on_update: true, validate: endpoints::endpoints, ..PLAIN },
        "EndpointSlice" => Rules {
            generation: &[EVERYTHING, "metadata.labels"],
            gated_off: &["endpoints.*.deprecatedTopology"],
            validate: endpoints::slice,
            ..PLAIN
        },
        "Ingress" => Rules { validate: ingress::ingress, validate_status: ingress::status, ..WITH_SPEC },
        "IngressClass" => Rules { validate: ingress::class, ..WITH_SPEC },
        "NetworkPolicy" => Rules { validate: network::policy, ..WITH_SPEC },
        "IPAddress" => Rules { name: network::ip_address_name, validate: network::ip_address, ..PLAIN },
        "ServiceCIDR" => {
            Rules { generation: &[], created_with_status: true, validate: network::service_cidr, ..STATUS_ONLY }
        }
        "PersistentVolume" => Rules {
            prepare: prepare::volume,
            prepare_status: prepare::volume_status,
            validate: persistent_volume::volume,
            ..RETURNED
        },
        "PersistentVolumeClaim" => {
            Rules { prepare: prepare::claim, validate: claim::claim, validate_status: claim::status, ..RETURNED }
        }
        "StorageClass" => Rules { validate: storage::class, ..RETURNED },
        "CSIDriver" => Rules {
            update_needs_version: true,
            returns_deleted: true,
            gated_off: &["spec.nodeAllocatableUpdatePeriodSeconds"],
            prepare: prepare::csi_driver,
            validate: storage::csi_driver,
            ..WITH_SPEC
        },
        "CSINode" => Rules { update_needs_version: true, validate: storage::csi_node, ..RETURNED },
        "CSIStorageCapacity" => Rules { validate: storage::capacity, ..PLAIN },
        "VolumeAttachment" => Rules {
            generation: &[],
            update_needs_version: true,
            returns_deleted: true,
            gated_off: &["status.attachError.errorCode", "status.detachError.errorCode"],
            validate: storage::attachment,
            validate_status: storage::attachment_status,
            ..STATUS_ONLY
        },
        "VolumeAttributesClass" => Rules { validate: storage::attributes_class, ..RETURNED },
        "ResourceClaim" => Rules {
            generation: &[],
            returns_deleted: true,
            gated_off: gates::RESOURCE_CLAIM,
            prepare: prepare::resource_claim,
            prepare_status: prepare::resource_claim_status,
            validate: device_claims::claim,
            validate_status: device_claims::claim_status,
            ..STATUS_ONLY
        },
        "ResourceClaimTemplate" => Rules {
            gated_off: gates::RESOURCE_CLAIM_TEMPLATE,
            prepare: prepare::resource_claim,
            validate: device_claims::template,
            ..RETURNED
        },
        "DeviceClass" => Rules {
            returns_deleted: true,
            gated_off: &["spec.extendedResourceName"],
            validate: device_claims::class,
            ..WITH_SPEC
        },
        "ResourceSlice" => Rules {
            fields: &["spec.nodeName", "spec.driver"],
            returns_deleted: true,
            gated_off: gates::RESOURCE_SLICE,
            validate: device_slices::slice,
            ..WITH_SPEC
        },
        "Role" | "ClusterRole" => Rules { validate: rbac::role, ..RBAC },
        "RoleBinding" | "ClusterRoleBinding" => Rules { validate: rbac::binding, ..RBAC },
        "PriorityClass" => Rules { generation: &["value"], validate: cluster::priority_class, ..PLAIN },
        "RuntimeClass" => Rules { create_on_update: true, validate: cluster::runtime_class, ..VERSIONED },
        "CertificateSigningRequest" => Rules {
            name: names::path_segment,
            fields: &["spec.signerName"],
            prepare: prepare::signing_request,
            prepare_status: prepare::signing_status,
            validate: validate::certificates::request,
            validate_status: validate::certificates::status,
            validate_parts: &[("approval", validate::certificates::approval)],
            ..PLAIN
        },
        "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => {
            Rules { generation: &["webhooks"], validate: webhooks::configuration, ..VERSIONED }
        }
        "ValidatingAdmissionPolicy" => Rules {
            update_needs_version: true,
            validate: validate::admission_policies::policy,
            validate_status: validate::admission_policies::policy_status,
            after_write: crate::admission::type_checks::policy_written,
            ..STATUS_ONLY
        },
        "ValidatingAdmissionPolicyBinding" => {
            Rules { update_needs_version: true, validate: validate::admission_policies::binding, ..WITH_SPEC }
        }
        "FlowSchema" => Rules { validate: flow_control::schema, validate_status: flow_control::status, ..STATUS_ONLY },
        "PriorityLevelConfiguration" => {
            Rules { validate: flow_control::priority_level, validate_status: flow_control::status, ..STATUS_ONLY }
        }
        "APIService" => Rules {
            name: names::path_segment,
            generation: &[],
            update_needs_version: true,
            prepare: prepare::api_service,
            validate: api_service::api_service,
            validate_status: api_service::status,
            ..STATUS_ONLY
        },
        "CustomResourceDefinition" => Rules {
            update_needs_version: true,
            prepare: crd::prepare,
            after_write: crd::definition_written,
            validate: crd::definition::validate,
            validate_status: crd::definition::validate_status,
            // Unlike the kinds around it, a definition lets a write to its status change the metadata.
            status_keeps: &["spec"],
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

/// A normalized quantity; zero if missing. One too large to hold counts as the largest that Kubernetes computes with.
pub(crate) fn quantity(value: &Value) -> Quantity {
    let text = value.text("");
    match text.parse() {
        Ok(amount) => amount,
        Err(QuantityError::Numeric) => {
            Quantity::new(if text.starts_with('-') { i64::MIN } else { i64::MAX }, QuantityFormat::DecimalSi)
        }
        Err(_) => Quantity::ZERO,
    }
}

/// The most of a resource that a pod's containers need at one time, if any names it. `side` is `requests` or `limits`.
pub(crate) fn aggregate_of_containers(spec: &Value, side: &str, name: &str) -> Option<Quantity> {
    let amount = |container: &Value| container["resources"][side].get(name).map(quantity);
    let mut sidecars = Quantity::ZERO;
    let mut while_starting = None;
    for container in spec.list("initContainers") {
        let Some(own) = amount(container) else { continue };
        while_starting = while_starting.max(Some(sidecars + own));
        if container["restartPolicy"] == "Always" {
            sidecars += own;
        }
    }
    let regular = spec.list("containers").iter().filter_map(amount).reduce(|sum, own| sum + own);
    while_starting.max(regular.map(|regular| regular + sidecars))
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
