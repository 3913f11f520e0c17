//! The table of what differs from one kind to the next when an object is written.
//!
//! The verbs in `rest` are the same for every kind. They get a [`Strategy`] from [`of`], and call
//! the functions that it names in `kinds`, `crd` and `admission`. Each entry starts from a common
//! strategy and lists only its differences. `selectable` has the fields that selectors may name.
//!
//! Upstream: `k8s.io/apiserver/pkg/registry/rest/create.go`, `update.go`,
//! `k8s.io/kubernetes/pkg/registry/core/pod/strategy.go`,
//! `k8s.io/apiextensions-apiserver/pkg/registry/customresource/strategy.go`.

mod selectable;

use std::sync::Arc;

use serde_json::Value;

use self::selectable::SelectableField;
use crate::admission::type_checks;
use crate::call::Call;
use crate::field::Field;
use crate::json::Json;
use crate::kinds::validate::{
    api_service, autoscaler, claim, cluster, config, cron_job, device_claims, device_slices,
    endpoints, event, flow_control, ingress, job, job_status, network, node, persistent_volume,
    pod, quota, rbac, storage, webhooks, workloads,
};
use crate::kinds::{gates, prepare, service, validate};
use crate::registry::ServedResource;
use crate::state::Server;
use crate::status::Result;
use crate::store::{ChangeKind, Store, Stored};
use crate::{crd, names};

/// As a path in a strategy: the whole object. For the generation that leaves out the metadata, and
/// for a write to `status` it leaves out the status.
const EVERYTHING: &str = "*";

/// Validates a write to a subresource, given the old object.
type SubresourceCheck = fn(&Field, &Value);

/// All that sets one kind apart from the others when it is written, selected or deleted.
#[derive(Clone, Copy)]
pub(crate) struct Strategy {
    /// The format of its objects' names.
    pub(crate) name: names::Rule,
    /// The fields whose change raises `metadata.generation`. Without any, the kind has no
    /// generation.
    generation: &'static [&'static str],
    /// What a field selector may name, beyond the name and the namespace.
    pub(crate) fields: &'static [SelectableField],
    /// What a write to `status` cannot change.
    status_keeps: &'static [&'static str],
    /// What a write to `status` does not come to own.
    pub(crate) status_ignores: &'static [&'static str],
    /// Whether a new object keeps the status that it was sent with.
    pub(crate) created_with_status: bool,
    /// Whether a PUT creates the object if it is missing.
    pub(crate) create_on_update: bool,
    /// Whether an update must carry a resource version.
    pub(crate) update_needs_version: bool,
    /// Whether a deletion answers with the object, and not with a Status.
    pub(crate) returns_deleted: bool,
    /// Whether a deletion that names no propagation policy orphans the dependents.
    pub(crate) orphans_by_default: bool,
    /// Where the kind has a pod's spec.
    pub(crate) pod_spec: Option<&'static str>,
    /// The fields outside that spec which belong to features that are off.
    pub(crate) gated_off: &'static [&'static str],
    /// Sets what the server decides, before validation. This and the next three get the old object
    /// too, on an update.
    pub(crate) prepare: fn(&Call, &mut Value, Option<&Value>) -> Result<()>,
    pub(crate) prepare_status: fn(&Call, &mut Value, &Value) -> Result<()>,
    pub(crate) validate: fn(&Field, Option<&Value>),
    pub(crate) validate_status: SubresourceCheck,
    /// The checks of subresources other than `status`. One that is not here is checked as an
    /// update.
    pub(crate) validate_parts: &'static [(&'static str, SubresourceCheck)],
    /// What the real server changes whenever it reads the object back, and so only after
    /// validation.
    pub(crate) finish: fn(&mut Value),
    /// Whether the object claims something that another has taken since it was prepared.
    pub(crate) collides: fn(&Store, &Stored) -> bool,
    /// The server's own reaction to a stored change.
    pub(crate) after_write: fn(&Server, &ServedResource, ChangeKind, &Arc<Stored>),
}

const PLAIN: Strategy = Strategy {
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

const WITH_SPEC: Strategy = Strategy {
    generation: &["spec"],
    ..PLAIN
};
const WORKLOAD: Strategy = Strategy {
    pod_spec: Some("spec.template.spec"),
    validate_status: workloads::status,
    ..WITH_SPEC
};
const RETURNED: Strategy = Strategy {
    returns_deleted: true,
    ..PLAIN
};
const RBAC: Strategy = Strategy {
    name: names::path_segment,
    create_on_update: true,
    ..PLAIN
};
const VERSIONED: Strategy = Strategy {
    update_needs_version: true,
    ..PLAIN
};
/// A write to `status` changes nothing else.
const STATUS_ONLY: Strategy = Strategy {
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

const CUSTOM_RESOURCE: Strategy = Strategy {
    generation: &[EVERYTHING],
    status_keeps: &[EVERYTHING],
    update_needs_version: true,
    prepare: crd::refuse_while_terminating,
    after_write: crd::object_written,
    ..PLAIN
};

pub(crate) fn of(resource: &ServedResource) -> Strategy {
    if resource.definition.is_some() {
        return CUSTOM_RESOURCE;
    }
    let api_version = resource.kind.api_version.as_str();
    match resource.kind.name.as_str() {
        "Pod" => Strategy {
            fields: selectable::POD,
            status_keeps: &[
                "spec",
                "metadata.deletionTimestamp",
                "metadata.ownerReferences",
            ],
            status_ignores: &[
                "spec",
                "metadata.deletionTimestamp",
                "metadata.ownerReferences",
            ],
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
        "PodTemplate" => Strategy {
            generation: &["template"],
            pod_spec: Some("template.spec"),
            validate: pod::pod_template,
            ..RETURNED
        },
        "ReplicationController" => Strategy {
            fields: selectable::REPLICATION_CONTROLLER,
            orphans_by_default: true,
            validate: workloads::replication_controller,
            ..WORKLOAD
        },
        "Deployment" => Strategy {
            generation: &["spec", "metadata.annotations"],
            status_keeps: &["spec", "metadata.labels"],
            status_ignores: &["spec", "metadata.labels"],
            gated_off: &["status.terminatingReplicas"],
            validate: workloads::deployment,
            ..WORKLOAD
        },
        "ReplicaSet" => Strategy {
            gated_off: &["status.terminatingReplicas"],
            validate: workloads::replica_set,
            ..WORKLOAD
        },
        "DaemonSet" => Strategy {
            prepare: prepare::daemon_set,
            prepare_status: prepare::daemon_set_status,
            validate: workloads::daemon_set,
            ..WORKLOAD
        },
        "StatefulSet" => Strategy {
            name: names::dns_label,
            gated_off: &["spec.updateStrategy.rollingUpdate.maxUnavailable"],
            validate: workloads::stateful_set,
            ..WORKLOAD
        },
        "ControllerRevision" => Strategy {
            validate: workloads::controller_revision,
            ..PLAIN
        },
        "Job" => Strategy {
            fields: selectable::JOB,
            orphans_by_default: true,
            prepare: prepare::job,
            finish: prepare::job_labels,
            validate: job::job,
            validate_status: job_status::validate,
            ..WORKLOAD
        },
        "CronJob" => Strategy {
            pod_spec: Some("spec.jobTemplate.spec.template.spec"),
            validate: cron_job::cron_job,
            ..WITH_SPEC
        },
        "HorizontalPodAutoscaler" => Strategy {
            gated_off: &[
                "spec.behavior.scaleUp.tolerance",
                "spec.behavior.scaleDown.tolerance",
            ],
            validate: if api_version == "autoscaling/v1" {
                autoscaler::v1
            } else {
                autoscaler::v2
            },
            validate_status: autoscaler::status,
            ..PLAIN
        },
        "PodDisruptionBudget" => Strategy {
            name: names::path_segment,
            update_needs_version: true,
            validate: workloads::disruption_budget,
            validate_status: workloads::disruption_budget_status,
            ..WITH_SPEC
        },
        "Namespace" => Strategy {
            name: names::dns_label,
            fields: selectable::NAMESPACE,
            prepare: prepare::namespace,
            validate: cluster::namespace,
            validate_status: cluster::namespace_status,
            validate_parts: &[("finalize", cluster::namespace_finalizers)],
            ..PLAIN
        },
        "Node" => Strategy {
            fields: selectable::NODE,
            created_with_status: true,
            gated_off: &["spec.configSource", "status.config"],
            validate: node::node,
            validate_status: node::status,
            ..PLAIN
        },
        "ConfigMap" => Strategy {
            validate: config::config_map,
            ..PLAIN
        },
        "Secret" => Strategy {
            fields: selectable::SECRET,
            validate: config::secret,
            ..PLAIN
        },
        "ServiceAccount" => Strategy {
            prepare: prepare::service_account,
            validate: config::service_account,
            ..RETURNED
        },
        "LimitRange" => Strategy {
            create_on_update: true,
            prepare: prepare::limit_range,
            validate: quota::limit_range,
            ..PLAIN
        },
        "ResourceQuota" => Strategy {
            validate: quota::quota,
            validate_status: quota::quota_status,
            ..RETURNED
        },
        "Event" if api_version == "v1" => Strategy {
            name: names::path_segment,
            fields: selectable::CORE_EVENT,
            create_on_update: true,
            validate: event::core,
            ..PLAIN
        },
        "Event" => Strategy {
            fields: selectable::EVENT,
            create_on_update: true,
            validate: event::event,
            ..PLAIN
        },
        "Lease" => Strategy {
            create_on_update: true,
            gated_off: &["spec.strategy", "spec.preferredHolder"],
            validate: config::lease,
            ..VERSIONED
        },
        "Service" => Strategy {
            name: names::dns_1035_label,
            fields: selectable::SERVICE,
            create_on_update: true,
            prepare: service::prepare,
            finish: service::hide_traffic_policy,
            collides: service::collides,
            after_write: service::record_address,
            validate: validate::service::service,
            validate_status: validate::service::status,
            ..RETURNED
        },
        "Endpoints" => Strategy {
            create_on_update: true,
            validate: endpoints::endpoints,
            ..PLAIN
        },
        "EndpointSlice" => Strategy {
            generation: &[EVERYTHING, "metadata.labels"],
            gated_off: &["endpoints.*.deprecatedTopology"],
            validate: endpoints::slice,
            ..PLAIN
        },
        "Ingress" => Strategy {
            validate: ingress::ingress,
            validate_status: ingress::status,
            ..WITH_SPEC
        },
        "IngressClass" => Strategy {
            validate: ingress::class,
            ..WITH_SPEC
        },
        "NetworkPolicy" => Strategy {
            validate: network::policy,
            ..WITH_SPEC
        },
        "IPAddress" => Strategy {
            name: network::ip_address_name,
            validate: network::ip_address,
            ..PLAIN
        },
        "ServiceCIDR" => Strategy {
            generation: &[],
            created_with_status: true,
            validate: network::service_cidr,
            ..STATUS_ONLY
        },
        "PersistentVolume" => Strategy {
            prepare: prepare::volume,
            prepare_status: prepare::volume_status,
            validate: persistent_volume::volume,
            ..RETURNED
        },
        "PersistentVolumeClaim" => Strategy {
            prepare: prepare::claim,
            validate: claim::claim,
            validate_status: claim::status,
            ..RETURNED
        },
        "StorageClass" => Strategy {
            validate: storage::class,
            ..RETURNED
        },
        "CSIDriver" => Strategy {
            update_needs_version: true,
            returns_deleted: true,
            gated_off: &["spec.nodeAllocatableUpdatePeriodSeconds"],
            prepare: prepare::csi_driver,
            validate: storage::csi_driver,
            ..WITH_SPEC
        },
        "CSINode" => Strategy {
            update_needs_version: true,
            validate: storage::csi_node,
            ..RETURNED
        },
        "CSIStorageCapacity" => Strategy {
            validate: storage::capacity,
            ..PLAIN
        },
        "VolumeAttachment" => Strategy {
            generation: &[],
            update_needs_version: true,
            returns_deleted: true,
            gated_off: &[
                "status.attachError.errorCode",
                "status.detachError.errorCode",
            ],
            validate: storage::attachment,
            validate_status: storage::attachment_status,
            ..STATUS_ONLY
        },
        "VolumeAttributesClass" => Strategy {
            validate: storage::attributes_class,
            ..RETURNED
        },
        "ResourceClaim" => Strategy {
            generation: &[],
            returns_deleted: true,
            gated_off: gates::RESOURCE_CLAIM,
            prepare: prepare::resource_claim,
            prepare_status: prepare::resource_claim_status,
            validate: device_claims::claim,
            validate_status: device_claims::claim_status,
            ..STATUS_ONLY
        },
        "ResourceClaimTemplate" => Strategy {
            gated_off: gates::RESOURCE_CLAIM_TEMPLATE,
            prepare: prepare::resource_claim,
            validate: device_claims::template,
            ..RETURNED
        },
        "DeviceClass" => Strategy {
            returns_deleted: true,
            gated_off: &["spec.extendedResourceName"],
            validate: device_claims::class,
            ..WITH_SPEC
        },
        "ResourceSlice" => Strategy {
            fields: selectable::RESOURCE_SLICE,
            returns_deleted: true,
            gated_off: gates::RESOURCE_SLICE,
            validate: device_slices::slice,
            ..WITH_SPEC
        },
        "Role" | "ClusterRole" => Strategy {
            validate: rbac::role,
            ..RBAC
        },
        "RoleBinding" | "ClusterRoleBinding" => Strategy {
            validate: rbac::binding,
            ..RBAC
        },
        "PriorityClass" => Strategy {
            generation: &["value"],
            validate: cluster::priority_class,
            ..PLAIN
        },
        "RuntimeClass" => Strategy {
            create_on_update: true,
            validate: cluster::runtime_class,
            ..VERSIONED
        },
        "CertificateSigningRequest" => Strategy {
            name: names::path_segment,
            fields: selectable::SIGNING_REQUEST,
            prepare: prepare::signing_request,
            prepare_status: prepare::signing_status,
            validate: validate::certificates::request,
            validate_status: validate::certificates::status,
            validate_parts: &[("approval", validate::certificates::approval)],
            ..PLAIN
        },
        "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => Strategy {
            generation: &["webhooks"],
            validate: webhooks::configuration,
            ..VERSIONED
        },
        "ValidatingAdmissionPolicy" => Strategy {
            update_needs_version: true,
            validate: validate::admission_policies::policy,
            validate_status: validate::admission_policies::policy_status,
            after_write: type_checks::policy_written,
            ..STATUS_ONLY
        },
        "ValidatingAdmissionPolicyBinding" => Strategy {
            update_needs_version: true,
            validate: validate::admission_policies::binding,
            ..WITH_SPEC
        },
        "FlowSchema" => Strategy {
            validate: flow_control::schema,
            validate_status: flow_control::status,
            ..STATUS_ONLY
        },
        "PriorityLevelConfiguration" => Strategy {
            validate: flow_control::priority_level,
            validate_status: flow_control::status,
            ..STATUS_ONLY
        },
        "APIService" => Strategy {
            name: names::path_segment,
            generation: &[],
            update_needs_version: true,
            prepare: prepare::api_service,
            validate: api_service::api_service,
            validate_status: api_service::status,
            ..STATUS_ONLY
        },
        "CustomResourceDefinition" => Strategy {
            update_needs_version: true,
            prepare: crd::prepare,
            after_write: crd::definition_written,
            validate: crd::definition::validate,
            validate_status: crd::definition::validate_status,
            // Unlike the kinds around it, a definition lets a write to its status change the
            // metadata.
            status_keeps: &["spec"],
            ..STATUS_ONLY
        },
        _ => PLAIN,
    }
}

impl Strategy {
    pub(crate) fn has_generation(&self) -> bool {
        !self.generation.is_empty()
    }

    /// Whether an update from `old` to `new` raises the generation.
    pub(crate) fn raises_generation(&self, new: &Value, old: &Value) -> bool {
        fn content(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
            object.entries("").filter(|(key, _)| *key != "metadata")
        }
        self.generation.iter().any(|path| match *path {
            EVERYTHING => !content(new).eq(content(old)),
            path => new.at(path) != old.at(path),
        })
    }

    /// Puts back what a write to `status` cannot change.
    pub(crate) fn restore_after_status_write(&self, new: &mut Value, old: &Value) {
        if self.status_keeps != [EVERYTHING] {
            for path in self.status_keeps {
                new.copy_from(old, path);
            }
            return;
        }
        let status = new.unset("status");
        new.clone_from(old);
        new.unset("status");
        if let Some(status) = status {
            new["status"] = status;
        }
    }
}
