//! The columns of every built-in kind, as a table. Cells that take more than a path are computed in
//! the modules beside it.
//!
//! Upstream: `k8s.io/kubernetes/pkg/printers/internalversion/printers.go`.
//!
//! Differences: Columns have no descriptions.

use jiff::Timestamp;
use serde_json::Value;

use super::cells::Cell::{self, *};
use super::cells::{NONE, UNSET};
use super::{Cells, cluster, column, network, pod, storage, workloads};
use crate::json::Json;
use crate::registry::Kind;

type Column = (Heading, Cell);

#[derive(Clone, Copy)]
struct Heading {
    name: &'static str,
    of_type: &'static str,
    format: &'static str,
    /// Whether only `kubectl get -o wide` shows the column.
    is_wide: bool,
}

impl Heading {
    const fn wide(self) -> Self {
        Self {
            is_wide: true,
            ..self
        }
    }
}

const fn string(name: &'static str) -> Heading {
    Heading {
        name,
        of_type: "string",
        format: "",
        is_wide: false,
    }
}

const fn integer(name: &'static str) -> Heading {
    Heading {
        of_type: "integer",
        ..string(name)
    }
}

const fn boolean(name: &'static str) -> Heading {
    Heading {
        of_type: "boolean",
        ..string(name)
    }
}

const fn date(name: &'static str) -> Heading {
    Heading {
        of_type: "date",
        ..string(name)
    }
}

/// A column of names, in front of which kubectl may put the kind.
const fn names(name: &'static str) -> Heading {
    Heading {
        format: "name",
        ..string(name)
    }
}

const NAME: Column = (names("Name"), Text("metadata.name", ""));
const AGE: Column = (string("Age"), Since("metadata.creationTimestamp"));
const CONTAINERS: Column = (
    string("Containers").wide(),
    Joined("spec.template.spec.containers", "name", ""),
);
const IMAGES: Column = (
    string("Images").wide(),
    Joined("spec.template.spec.containers", "image", ""),
);
const SELECTOR: Column = (string("Selector").wide(), Selector("spec.selector"));

fn columns(kind: &str) -> Vec<Column> {
    match kind {
        "Pod" => vec![
            NAME,
            (string("Ready"), Computed(pod::ready)),
            (string("Status"), Computed(pod::status)),
            (string("Restarts"), Computed(pod::restarts)),
            AGE,
            (string("IP").wide(), Text("status.podIP", NONE)),
            (string("Node").wide(), Text("spec.nodeName", NONE)),
            (
                string("Nominated Node").wide(),
                Text("status.nominatedNodeName", NONE),
            ),
            (string("Readiness Gates").wide(), Computed(pod::gates)),
        ],
        "PodTemplate" => vec![
            NAME,
            (
                string("Containers"),
                Joined("template.spec.containers", "name", ""),
            ),
            (
                string("Images"),
                Joined("template.spec.containers", "image", ""),
            ),
            (string("Pod Labels"), Labels("template.metadata.labels")),
        ],
        "Deployment" => vec![
            NAME,
            (
                string("Ready"),
                Pair("status.readyReplicas", "spec.replicas"),
            ),
            (string("Up-to-date"), Number("status.updatedReplicas")),
            (string("Available"), Number("status.availableReplicas")),
            AGE,
            CONTAINERS,
            IMAGES,
            SELECTOR,
        ],
        "ReplicaSet" => vec![
            NAME,
            (integer("Desired"), Number("spec.replicas")),
            (integer("Current"), Number("status.replicas")),
            (integer("Ready"), Number("status.readyReplicas")),
            AGE,
            CONTAINERS,
            IMAGES,
            SELECTOR,
        ],
        "ReplicationController" => vec![
            NAME,
            (integer("Desired"), Number("spec.replicas")),
            (integer("Current"), Number("status.replicas")),
            (integer("Ready"), Number("status.readyReplicas")),
            AGE,
            CONTAINERS,
            IMAGES,
            (string("Selector").wide(), Labels("spec.selector")),
        ],
        "DaemonSet" => vec![
            NAME,
            (integer("Desired"), Number("status.desiredNumberScheduled")),
            (integer("Current"), Number("status.currentNumberScheduled")),
            (integer("Ready"), Number("status.numberReady")),
            (
                integer("Up-to-date"),
                Number("status.updatedNumberScheduled"),
            ),
            (integer("Available"), Number("status.numberAvailable")),
            (
                string("Node Selector"),
                Labels("spec.template.spec.nodeSelector"),
            ),
            AGE,
            CONTAINERS,
            IMAGES,
            SELECTOR,
        ],
        "StatefulSet" => {
            vec![
                NAME,
                (
                    string("Ready"),
                    Pair("status.readyReplicas", "spec.replicas"),
                ),
                AGE,
                CONTAINERS,
                IMAGES,
            ]
        }
        "Job" => vec![
            NAME,
            (string("Status"), Computed(workloads::job_status)),
            (string("Completions"), Computed(workloads::job_completions)),
            (string("Duration"), Computed(workloads::job_duration)),
            AGE,
            CONTAINERS,
            IMAGES,
            SELECTOR,
        ],
        "CronJob" => vec![
            NAME,
            (string("Schedule"), Text("spec.schedule", "")),
            (string("Timezone"), Text("spec.timeZone", NONE)),
            (boolean("Suspend"), Computed(workloads::suspended)),
            (integer("Active"), Count("status.active")),
            (string("Last Schedule"), Computed(workloads::last_schedule)),
            AGE,
            (
                string("Containers").wide(),
                Joined("spec.jobTemplate.spec.template.spec.containers", "name", ""),
            ),
            (
                string("Images").wide(),
                Joined(
                    "spec.jobTemplate.spec.template.spec.containers",
                    "image",
                    "",
                ),
            ),
            (
                string("Selector").wide(),
                Selector("spec.jobTemplate.spec.selector"),
            ),
        ],
        "Service" => vec![
            NAME,
            (string("Type"), Text("spec.type", "")),
            (string("Cluster-IP"), Text("spec.clusterIP", NONE)),
            (string("External-IP"), Computed(network::external_address)),
            (string("Port(s)"), Computed(network::service_ports)),
            AGE,
            (string("Selector").wide(), Labels("spec.selector")),
        ],
        "Endpoints" => vec![
            NAME,
            (string("Endpoints"), Computed(network::endpoints)),
            AGE,
        ],
        "EndpointSlice" => vec![
            NAME,
            (string("AddressType"), Text("addressType", "")),
            (string("Ports"), Computed(network::slice_ports)),
            (string("Endpoints"), Computed(network::slice_endpoints)),
            AGE,
        ],
        "Ingress" => vec![
            NAME,
            (string("Class"), Text("spec.ingressClassName", NONE)),
            (string("Hosts"), Computed(network::ingress_hosts)),
            (string("Address"), Computed(network::ingress_address)),
            (string("Ports"), Computed(network::ingress_ports)),
            AGE,
        ],
        "IngressClass" => vec![
            NAME,
            (string("Controller"), Text("spec.controller", "")),
            (string("Parameters"), Computed(network::class_parameters)),
            AGE,
        ],
        "ServiceCIDR" => vec![NAME, (string("CIDRs"), Texts("spec.cidrs", "")), AGE],
        "IPAddress" => vec![
            NAME,
            (string("ParentRef"), Computed(network::address_parent)),
        ],
        "NetworkPolicy" => vec![
            NAME,
            (string("Pod-Selector"), Selector("spec.podSelector")),
            AGE,
        ],
        "Node" => vec![
            NAME,
            (string("Status"), Computed(cluster::node_status)),
            (string("Roles"), Computed(cluster::node_roles)),
            AGE,
            (
                string("Version"),
                Text("status.nodeInfo.kubeletVersion", ""),
            ),
            (
                string("Internal-IP").wide(),
                Computed(|node, _| cluster::node_address(node, "InternalIP")),
            ),
            (
                string("External-IP").wide(),
                Computed(|node, _| cluster::node_address(node, "ExternalIP")),
            ),
            (
                string("OS-Image").wide(),
                Text("status.nodeInfo.osImage", "<unknown>"),
            ),
            (
                string("Kernel-Version").wide(),
                Text("status.nodeInfo.kernelVersion", "<unknown>"),
            ),
            (
                string("Container-Runtime").wide(),
                Text("status.nodeInfo.containerRuntimeVersion", "<unknown>"),
            ),
        ],
        "Namespace" => vec![NAME, (string("Status"), Text("status.phase", "")), AGE],
        "ConfigMap" => vec![
            NAME,
            (
                string("Data"),
                Computed(|map, _| {
                    (map.entries("data").count() + map.entries("binaryData").count()).into()
                }),
            ),
            AGE,
        ],
        "Secret" => vec![
            NAME,
            (string("Type"), Text("type", "")),
            (string("Data"), Count("data")),
            AGE,
        ],
        "ServiceAccount" => vec![NAME, (string("Secrets"), Count("secrets")), AGE],
        "Event" => vec![
            (string("Last Seen"), Computed(cluster::last_seen)),
            (string("Type"), Text("type", "")),
            (string("Reason"), Text("reason", "")),
            (string("Object"), Computed(cluster::event_object)),
            (
                string("Subobject").wide(),
                Text("involvedObject.fieldPath", ""),
            ),
            (string("Source").wide(), Computed(cluster::event_source)),
            (
                string("Message"),
                Computed(|event, _| event.text("message").trim().into()),
            ),
            (string("First Seen").wide(), Computed(cluster::first_seen)),
            (string("Count").wide(), Computed(cluster::event_count)),
            (names("Name").wide(), Text("metadata.name", "")),
        ],
        "PersistentVolumeClaim" => vec![
            NAME,
            (string("Status"), Computed(storage::phase)),
            (string("Volume"), Text("spec.volumeName", "")),
            (string("Capacity"), Computed(storage::claim_capacity)),
            (string("Access Modes"), Computed(storage::claim_modes)),
            (string("StorageClass"), Computed(storage::class)),
            (
                string("VolumeAttributesClass"),
                Raw("spec.volumeAttributesClassName", UNSET),
            ),
            AGE,
            (string("VolumeMode").wide(), Text("spec.volumeMode", UNSET)),
        ],
        "PersistentVolume" => vec![
            NAME,
            (string("Capacity"), Text("spec.capacity.storage", "0")),
            (string("Access Modes"), Computed(storage::volume_modes)),
            (
                string("Reclaim Policy"),
                Text("spec.persistentVolumeReclaimPolicy", ""),
            ),
            (string("Status"), Computed(storage::phase)),
            (string("Claim"), Computed(storage::volume_claim)),
            (string("StorageClass"), Computed(storage::class)),
            (
                string("VolumeAttributesClass"),
                Raw("spec.volumeAttributesClassName", UNSET),
            ),
            (string("Reason"), Text("status.reason", "")),
            AGE,
            (string("VolumeMode").wide(), Text("spec.volumeMode", UNSET)),
        ],
        "StorageClass" => vec![
            (NAME.0, Computed(storage::class_name)),
            (string("Provisioner"), Text("provisioner", "")),
            (string("ReclaimPolicy"), Text("reclaimPolicy", "")),
            (string("VolumeBindingMode"), Text("volumeBindingMode", "")),
            (string("AllowVolumeExpansion"), Flag("allowVolumeExpansion")),
            AGE,
        ],
        "VolumeAttributesClass" => vec![NAME, (string("DriverName"), Text("driverName", "")), AGE],
        "VolumeAttachment" => vec![
            NAME,
            (names("Attacher"), Text("spec.attacher", "")),
            (string("PV"), Text("spec.source.persistentVolumeName", "")),
            (string("Node"), Text("spec.nodeName", "")),
            (boolean("Attached"), Flag("status.attached")),
            AGE,
        ],
        "CSINode" => vec![NAME, (integer("Drivers"), Count("spec.drivers")), AGE],
        "DeviceClass" | "ResourceClaimTemplate" => vec![NAME, AGE],
        "ResourceClaim" => vec![
            NAME,
            (string("State"), Computed(storage::device_claim_state)),
            AGE,
        ],
        "ResourceSlice" => vec![
            NAME,
            (string("Node"), Text("spec.nodeName", "")),
            (string("Driver"), Text("spec.driver", "")),
            (string("Pool"), Text("spec.pool.name", "")),
            AGE,
        ],
        "PodDisruptionBudget" => vec![
            NAME,
            (string("Min Available"), Raw("spec.minAvailable", "N/A")),
            (string("Max Unavailable"), Raw("spec.maxUnavailable", "N/A")),
            (
                integer("Allowed Disruptions"),
                Number("status.disruptionsAllowed"),
            ),
            AGE,
        ],
        "RoleBinding" | "ClusterRoleBinding" => vec![
            NAME,
            (string("Role"), Pair("roleRef.kind", "roleRef.name")),
            AGE,
            (
                string("Users").wide(),
                Computed(|binding, _| cluster::subjects(binding, "User")),
            ),
            (
                string("Groups").wide(),
                Computed(|binding, _| cluster::subjects(binding, "Group")),
            ),
            (
                string("ServiceAccounts").wide(),
                Computed(|binding, _| cluster::subjects(binding, "ServiceAccount")),
            ),
        ],
        "HorizontalPodAutoscaler" => vec![
            NAME,
            (
                string("Reference"),
                Pair("spec.scaleTargetRef.kind", "spec.scaleTargetRef.name"),
            ),
            (string("Targets"), Computed(workloads::autoscaler_targets)),
            (string("MinPods"), Raw("spec.minReplicas", UNSET)),
            (string("MaxPods"), Number("spec.maxReplicas")),
            (string("Replicas"), Number("status.currentReplicas")),
            AGE,
        ],
        "ResourceQuota" => vec![
            NAME,
            (
                string("Request"),
                Computed(|quota, _| cluster::quota_usage(quota, false)),
            ),
            (
                string("Limit"),
                Computed(|quota, _| cluster::quota_usage(quota, true)),
            ),
            AGE,
        ],
        "ControllerRevision" => vec![
            NAME,
            (string("Controller"), Computed(workloads::revision_owner)),
            (string("Revision"), Number("revision")),
            AGE,
        ],
        "CSIDriver" => vec![
            NAME,
            (boolean("AttachRequired"), Flag("spec.attachRequired")),
            (boolean("PodInfoOnMount"), Flag("spec.podInfoOnMount")),
            (boolean("StorageCapacity"), Flag("spec.storageCapacity")),
            (
                string("TokenRequests"),
                Joined("spec.tokenRequests", "audience", UNSET),
            ),
            (boolean("RequiresRepublish"), Flag("spec.requiresRepublish")),
            (string("Modes"), Texts("spec.volumeLifecycleModes", NONE)),
            AGE,
        ],
        "Lease" => vec![
            NAME,
            (string("Holder"), Text("spec.holderIdentity", "")),
            AGE,
        ],
        "PriorityClass" => vec![
            NAME,
            (integer("Value"), Number("value")),
            (boolean("Global-Default"), Flag("globalDefault")),
            AGE,
            (string("PreemptionPolicy"), Text("preemptionPolicy", "")),
        ],
        "RuntimeClass" => vec![NAME, (string("Handler"), Text("handler", "")), AGE],
        "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => {
            vec![NAME, (integer("Webhooks"), Count("webhooks")), AGE]
        }
        "ValidatingAdmissionPolicy" => vec![
            NAME,
            (integer("Validations"), Count("spec.validations")),
            (string("ParamKind"), Computed(cluster::param_kind)),
            AGE,
        ],
        "ValidatingAdmissionPolicyBinding" => vec![
            NAME,
            (string("PolicyName"), Text("spec.policyName", "")),
            (string("ParamRef"), Computed(cluster::param_ref)),
            AGE,
        ],
        "CertificateSigningRequest" => vec![
            NAME,
            AGE,
            (string("SignerName"), Text("spec.signerName", NONE)),
            (string("Requestor"), Text("spec.username", "")),
            (
                string("RequestedDuration"),
                Computed(cluster::requested_duration),
            ),
            (string("Condition"), Computed(cluster::request_condition)),
        ],
        "ComponentStatus" => vec![
            NAME,
            (string("Status"), Computed(cluster::component_health)),
            (string("Message"), Joined("conditions", "message", "")),
            (string("Error"), Joined("conditions", "error", "")),
        ],
        "APIService" => vec![
            NAME,
            (string("Service"), Computed(cluster::api_backend)),
            (string("Available"), Computed(cluster::api_availability)),
            AGE,
        ],
        "FlowSchema" => vec![
            NAME,
            (
                string("PriorityLevel"),
                Text("spec.priorityLevelConfiguration.name", ""),
            ),
            (
                string("MatchingPrecedence"),
                Number("spec.matchingPrecedence"),
            ),
            (
                string("DistinguisherMethod"),
                Text("spec.distinguisherMethod.type", NONE),
            ),
            AGE,
            (
                string("MissingPL"),
                Computed(|schema, _| {
                    schema.condition("Dangling")["status"]
                        .as_str()
                        .unwrap_or("?")
                        .into()
                }),
            ),
        ],
        "PriorityLevelConfiguration" => vec![
            NAME,
            (string("Type"), Text("spec.type", "")),
            (
                string("NominalConcurrencyShares"),
                Optional("spec.limited.nominalConcurrencyShares"),
            ),
            (
                string("Queues"),
                Optional("spec.limited.limitResponse.queuing.queues"),
            ),
            (
                string("HandSize"),
                Optional("spec.limited.limitResponse.queuing.handSize"),
            ),
            (
                string("QueueLengthLimit"),
                Optional("spec.limited.limitResponse.queuing.queueLengthLimit"),
            ),
            AGE,
        ],
        "Scale" => vec![
            (string("Name"), NAME.1),
            (integer("Desired"), Number("spec.replicas")),
            (integer("Available"), Number("status.replicas")),
            AGE,
        ],
        _ => vec![
            NAME,
            (date("Created At"), Text("metadata.creationTimestamp", "")),
        ],
    }
}

pub(super) fn printer(kind: &Kind, now: Timestamp) -> (Vec<Value>, Cells) {
    let columns = columns(&kind.name);
    let definitions = columns.iter().map(|(heading, _)| {
        column(
            heading.name,
            heading.of_type,
            heading.format,
            heading.is_wide.into(),
        )
    });
    let definitions = definitions.collect();
    (
        definitions,
        Box::new(move |object| {
            columns
                .iter()
                .map(|(_, cell)| cell.of(object, now))
                .collect()
        }),
    )
}
