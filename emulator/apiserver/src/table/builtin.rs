//! The columns of every built-in kind, as a table. Cells that take more than a path are computed in the modules beside it.
//!
//! Follows `pkg/printers/internalversion/printers.go`.

use jiff::Timestamp;
use serde_json::Value;

use super::cells::Cell::{self, *};
use super::cells::{NONE, UNSET};
use super::{Cells, cluster, column, network, pod, storage, workloads};
use crate::json::Json;
use crate::registry::Kind;

/// A heading, then `:type` unless it is a plain string, then any `:format`, then `+` if only the wide view shows it.
type Column = (&'static str, Cell);

const NAME: Column = ("Name:string:name", Text("metadata.name", ""));
const AGE: Column = ("Age", Since("metadata.creationTimestamp"));
const CONTAINERS: Column = ("Containers+", Joined("spec.template.spec.containers", "name", ""));
const IMAGES: Column = ("Images+", Joined("spec.template.spec.containers", "image", ""));
const SELECTOR: Column = ("Selector+", Selector("spec.selector"));

#[rustfmt::skip]
fn columns(kind: &str) -> &'static [Column] {
    match kind {
        "Pod" => &[
            NAME, ("Ready", Computed(pod::ready)), ("Status", Computed(pod::status)),
            ("Restarts", Computed(pod::restarts)), AGE,
            ("IP+", Text("status.podIP", NONE)), ("Node+", Text("spec.nodeName", NONE)),
            ("Nominated Node+", Text("status.nominatedNodeName", NONE)), ("Readiness Gates+", Computed(pod::gates)),
        ],
        "PodTemplate" => &[
            NAME, ("Containers", Joined("template.spec.containers", "name", "")),
            ("Images", Joined("template.spec.containers", "image", "")),
            ("Pod Labels", Labels("template.metadata.labels")),
        ],
        "Deployment" => &[
            NAME, ("Ready", Pair("status.readyReplicas", "spec.replicas")),
            ("Up-to-date", Number("status.updatedReplicas")),
            ("Available", Number("status.availableReplicas")), AGE, CONTAINERS, IMAGES, SELECTOR,
        ],
        "ReplicaSet" => &[
            NAME, ("Desired:integer", Number("spec.replicas")), ("Current:integer", Number("status.replicas")),
            ("Ready:integer", Number("status.readyReplicas")), AGE, CONTAINERS, IMAGES, SELECTOR,
        ],
        "ReplicationController" => &[
            NAME, ("Desired:integer", Number("spec.replicas")), ("Current:integer", Number("status.replicas")),
            ("Ready:integer", Number("status.readyReplicas")), AGE, CONTAINERS, IMAGES,
            ("Selector+", Labels("spec.selector")),
        ],
        "DaemonSet" => &[
            NAME, ("Desired:integer", Number("status.desiredNumberScheduled")),
            ("Current:integer", Number("status.currentNumberScheduled")),
            ("Ready:integer", Number("status.numberReady")),
            ("Up-to-date:integer", Number("status.updatedNumberScheduled")),
            ("Available:integer", Number("status.numberAvailable")),
            ("Node Selector", Labels("spec.template.spec.nodeSelector")),
            AGE, CONTAINERS, IMAGES, SELECTOR,
        ],
        "StatefulSet" => &[NAME, ("Ready", Pair("status.readyReplicas", "spec.replicas")), AGE, CONTAINERS, IMAGES],
        "Job" => &[
            NAME, ("Status", Computed(workloads::job_status)), ("Completions", Computed(workloads::job_completions)),
            ("Duration", Computed(workloads::job_duration)), AGE, CONTAINERS, IMAGES, SELECTOR,
        ],
        "CronJob" => &[
            NAME, ("Schedule", Text("spec.schedule", "")), ("Timezone", Text("spec.timeZone", NONE)),
            ("Suspend:boolean", Computed(workloads::suspended)), ("Active:integer", Count("status.active")),
            ("Last Schedule", Computed(workloads::last_schedule)), AGE,
            ("Containers+", Joined("spec.jobTemplate.spec.template.spec.containers", "name", "")),
            ("Images+", Joined("spec.jobTemplate.spec.template.spec.containers", "image", "")),
            ("Selector+", Selector("spec.jobTemplate.spec.selector")),
        ],
        "Service" => &[
            NAME, ("Type", Text("spec.type", "")), ("Cluster-IP", Text("spec.clusterIP", NONE)),
            ("External-IP", Computed(network::external_address)),
            ("Port(s)", Computed(network::service_ports)), AGE, ("Selector+", Labels("spec.selector")),
        ],
        "Endpoints" => &[NAME, ("Endpoints", Computed(network::endpoints)), AGE],
        "EndpointSlice" => &[
            NAME, ("AddressType", Text("addressType", "")), ("Ports", Computed(network::slice_ports)),
            ("Endpoints", Computed(network::slice_endpoints)), AGE,
        ],
        "Ingress" => &[
            NAME, ("Class", Text("spec.ingressClassName", NONE)), ("Hosts", Computed(network::ingress_hosts)),
            ("Address", Computed(network::ingress_address)), ("Ports", Computed(network::ingress_ports)), AGE,
        ],
        "IngressClass" => &[
            NAME, ("Controller", Text("spec.controller", "")), ("Parameters", Computed(network::class_parameters)), AGE,
        ],
        "ServiceCIDR" => &[NAME, ("CIDRs", Texts("spec.cidrs", "")), AGE],
        "IPAddress" => &[NAME, ("ParentRef", Computed(network::address_parent))],
        "NetworkPolicy" => &[NAME, ("Pod-Selector", Selector("spec.podSelector")), AGE],
        "Node" => &[
            NAME, ("Status", Computed(cluster::node_status)), ("Roles", Computed(cluster::node_roles)), AGE,
            ("Version", Text("status.nodeInfo.kubeletVersion", "")),
            ("Internal-IP+", Computed(|node, _| cluster::node_address(node, "InternalIP"))),
            ("External-IP+", Computed(|node, _| cluster::node_address(node, "ExternalIP"))),
            ("OS-Image+", Text("status.nodeInfo.osImage", "<unknown>")),
            ("Kernel-Version+", Text("status.nodeInfo.kernelVersion", "<unknown>")),
            ("Container-Runtime+", Text("status.nodeInfo.containerRuntimeVersion", "<unknown>")),
        ],
        "Namespace" => &[NAME, ("Status", Text("status.phase", "")), AGE],
        "ConfigMap" => &[
            NAME, ("Data", Computed(|map, _| (map.entries("data").count() + map.entries("binaryData").count()).into())),
            AGE,
        ],
        "Secret" => &[NAME, ("Type", Text("type", "")), ("Data", Count("data")), AGE],
        "ServiceAccount" => &[NAME, ("Secrets", Count("secrets")), AGE],
        "Event" => &[
            ("Last Seen", Computed(cluster::last_seen)), ("Type", Text("type", "")), ("Reason", Text("reason", "")),
            ("Object", Computed(cluster::event_object)), ("Subobject+", Text("involvedObject.fieldPath", "")),
            ("Source+", Computed(cluster::event_source)),
            ("Message", Computed(|event, _| event.text("message").trim().into())),
            ("First Seen+", Computed(cluster::first_seen)), ("Count+", Computed(cluster::event_count)),
            ("Name:string:name+", Text("metadata.name", "")),
        ],
        "PersistentVolumeClaim" => &[
            NAME, ("Status", Computed(storage::phase)), ("Volume", Text("spec.volumeName", "")),
            ("Capacity", Computed(storage::claim_capacity)), ("Access Modes", Computed(storage::claim_modes)),
            ("StorageClass", Computed(storage::class)),
            ("VolumeAttributesClass", Raw("spec.volumeAttributesClassName", UNSET)), AGE,
            ("VolumeMode+", Text("spec.volumeMode", UNSET)),
        ],
        "PersistentVolume" => &[
            NAME, ("Capacity", Text("spec.capacity.storage", "0")), ("Access Modes", Computed(storage::volume_modes)),
            ("Reclaim Policy", Text("spec.persistentVolumeReclaimPolicy", "")), ("Status", Computed(storage::phase)),
            ("Claim", Computed(storage::volume_claim)), ("StorageClass", Computed(storage::class)),
            ("VolumeAttributesClass", Raw("spec.volumeAttributesClassName", UNSET)),
            ("Reason", Text("status.reason", "")), AGE, ("VolumeMode+", Text("spec.volumeMode", UNSET)),
        ],
        "StorageClass" => &[
            (NAME.0, Computed(storage::class_name)), ("Provisioner", Text("provisioner", "")),
            ("ReclaimPolicy", Text("reclaimPolicy", "")), ("VolumeBindingMode", Text("volumeBindingMode", "")),
            ("AllowVolumeExpansion", Flag("allowVolumeExpansion")), AGE,
        ],
        "VolumeAttributesClass" => &[NAME, ("DriverName", Text("driverName", "")), AGE],
        "VolumeAttachment" => &[
            NAME, ("Attacher:string:name", Text("spec.attacher", "")),
            ("PV", Text("spec.source.persistentVolumeName", "")), ("Node", Text("spec.nodeName", "")),
            ("Attached:boolean", Flag("status.attached")), AGE,
        ],
        "CSINode" => &[NAME, ("Drivers:integer", Count("spec.drivers")), AGE],
        "DeviceClass" | "ResourceClaimTemplate" => &[NAME, AGE],
        "ResourceClaim" => &[NAME, ("State", Computed(storage::device_claim_state)), AGE],
        "ResourceSlice" => &[
            NAME, ("Node", Text("spec.nodeName", "")), ("Driver", Text("spec.driver", "")),
            ("Pool", Text("spec.pool.name", "")), AGE,
        ],
        "PodDisruptionBudget" => &[
            NAME, ("Min Available", Raw("spec.minAvailable", "N/A")),
            ("Max Unavailable", Raw("spec.maxUnavailable", "N/A")),
            ("Allowed Disruptions:integer", Number("status.disruptionsAllowed")), AGE,
        ],
        "RoleBinding" | "ClusterRoleBinding" => &[
            NAME, ("Role", Pair("roleRef.kind", "roleRef.name")), AGE,
            ("Users+", Computed(|binding, _| cluster::subjects(binding, "User"))),
            ("Groups+", Computed(|binding, _| cluster::subjects(binding, "Group"))),
            ("ServiceAccounts+", Computed(|binding, _| cluster::subjects(binding, "ServiceAccount"))),
        ],
        "HorizontalPodAutoscaler" => &[
            NAME, ("Reference", Pair("spec.scaleTargetRef.kind", "spec.scaleTargetRef.name")),
            ("Targets", Computed(workloads::autoscaler_targets)),
            ("MinPods", Raw("spec.minReplicas", UNSET)), ("MaxPods", Number("spec.maxReplicas")),
            ("Replicas", Number("status.currentReplicas")), AGE,
        ],
        "ResourceQuota" => &[
            NAME, ("Request", Computed(|quota, _| cluster::quota_usage(quota, false))),
            ("Limit", Computed(|quota, _| cluster::quota_usage(quota, true))), AGE,
        ],
        "ControllerRevision" => &[
            NAME, ("Controller", Computed(workloads::revision_owner)), ("Revision", Number("revision")), AGE,
        ],
        "CSIDriver" => &[
            NAME, ("AttachRequired:boolean", Flag("spec.attachRequired")),
            ("PodInfoOnMount:boolean", Flag("spec.podInfoOnMount")),
            ("StorageCapacity:boolean", Flag("spec.storageCapacity")),
            ("TokenRequests", Joined("spec.tokenRequests", "audience", UNSET)),
            ("RequiresRepublish:boolean", Flag("spec.requiresRepublish")),
            ("Modes", Texts("spec.volumeLifecycleModes", NONE)), AGE,
        ],
        "Lease" => &[NAME, ("Holder", Text("spec.holderIdentity", "")), AGE],
        "PriorityClass" => &[
            NAME, ("Value:integer", Number("value")), ("Global-Default:boolean", Flag("globalDefault")), AGE,
            ("PreemptionPolicy", Text("preemptionPolicy", "")),
        ],
        "RuntimeClass" => &[NAME, ("Handler", Text("handler", "")), AGE],
        "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => &[
            NAME, ("Webhooks:integer", Count("webhooks")), AGE,
        ],
        "ValidatingAdmissionPolicy" => &[
            NAME, ("Validations:integer", Count("spec.validations")), ("ParamKind", Computed(cluster::param_kind)), AGE,
        ],
        "ValidatingAdmissionPolicyBinding" => &[
            NAME, ("PolicyName", Text("spec.policyName", "")), ("ParamRef", Computed(cluster::param_ref)), AGE,
        ],
        "CertificateSigningRequest" => &[
            NAME, AGE, ("SignerName", Text("spec.signerName", NONE)), ("Requestor", Text("spec.username", "")),
            ("RequestedDuration", Computed(cluster::requested_duration)),
            ("Condition", Computed(cluster::request_condition)),
        ],
        "ComponentStatus" => &[
            NAME, ("Status", Computed(cluster::component_health)), ("Message", Joined("conditions", "message", "")),
            ("Error", Joined("conditions", "error", "")),
        ],
        "APIService" => &[
            NAME, ("Service", Computed(cluster::api_backend)), ("Available", Computed(cluster::api_availability)), AGE,
        ],
        "FlowSchema" => &[
            NAME, ("PriorityLevel", Text("spec.priorityLevelConfiguration.name", "")),
            ("MatchingPrecedence", Number("spec.matchingPrecedence")),
            ("DistinguisherMethod", Text("spec.distinguisherMethod.type", NONE)), AGE,
            ("MissingPL", Computed(|schema, _| schema.condition("Dangling")["status"].as_str().unwrap_or("?").into())),
        ],
        "PriorityLevelConfiguration" => &[
            NAME, ("Type", Text("spec.type", "")),
            ("NominalConcurrencyShares", Optional("spec.limited.nominalConcurrencyShares")),
            ("Queues", Optional("spec.limited.limitResponse.queuing.queues")),
            ("HandSize", Optional("spec.limited.limitResponse.queuing.handSize")),
            ("QueueLengthLimit", Optional("spec.limited.limitResponse.queuing.queueLengthLimit")), AGE,
        ],
        "Scale" => &[
            ("Name", NAME.1), ("Desired:integer", Number("spec.replicas")),
            ("Available:integer", Number("status.replicas")), AGE,
        ],
        _ => &[NAME, ("Created At:date", Text("metadata.creationTimestamp", ""))],
    }
}

pub(super) fn printer(kind: &Kind, now: Timestamp) -> (Vec<Value>, Cells) {
    let columns = columns(&kind.name);
    let definitions = columns.iter().map(|(heading, _)| {
        let mut parts = heading.trim_end_matches('+').split(':');
        let [name, of_type, format] = ["", "string", ""].map(|fallback| parts.next().unwrap_or(fallback));
        column(name, of_type, format, heading.ends_with('+').into())
    });
    (definitions.collect(), Box::new(move |object| columns.iter().map(|(_, cell)| cell.of(object, now)).collect()))
}
