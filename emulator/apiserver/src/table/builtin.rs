//! The columns of built-in kinds.

use jiff::Timestamp;
use serde_json::Value;

use super::{Cells, age, column, duration, pod};
use crate::json::Json;
use crate::registry::Kind;
use crate::selector::LabelSelector;

pub(super) const NONE: &str = "<none>";

/// Where a cell comes from.
#[derive(Clone, Copy)]
enum Cell {
    /// The text at a path, or a fallback.
    Text(&'static str, &'static str),
    Number(&'static str),
    /// Whatever is at a path, or else a text.
    Raw(&'static str, &'static str),
    Flag(&'static str),
    Count(&'static str),
    /// One key of each item of a list, joined by commas, or a fallback.
    Joined(&'static str, &'static str, &'static str),
    /// `first/second`.
    Pair(&'static str, &'static str),
    Since(&'static str),
    Selector(&'static str),
    Labels(&'static str),
    Computed(fn(&Value, Timestamp) -> Value),
}

use Cell::*;

/// A heading, then `:type` unless it is a string, then `+` if only the wide view shows it.
type Column = (&'static str, Cell);

const NAME: Column = ("Name", Text("metadata.name", ""));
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
            NAME, ("Status", Computed(job_status)), ("Completions", Pair("status.succeeded", "spec.completions")),
            ("Duration", Computed(job_duration)), AGE, CONTAINERS, IMAGES, SELECTOR,
        ],
        "CronJob" => &[
            NAME, ("Schedule", Text("spec.schedule", "")), ("Timezone", Text("spec.timeZone", NONE)),
            ("Suspend:boolean", Computed(|job, _| if job.flag("spec.suspend") { "True" } else { "False" }.into())),
            ("Active:integer", Count("status.active")),
            ("Last Schedule", Computed(|job, now| age(job.at("status.lastScheduleTime"), now).replace("<unknown>", NONE).into())),
            AGE,
            ("Containers+", Joined("spec.jobTemplate.spec.template.spec.containers", "name", "")),
            ("Images+", Joined("spec.jobTemplate.spec.template.spec.containers", "image", "")),
            ("Selector+", Selector("spec.jobTemplate.spec.selector")),
        ],
        "Service" => &[
            NAME, ("Type", Text("spec.type", "")), ("Cluster-IP", Text("spec.clusterIP", NONE)),
            ("External-IP", Computed(external_address)),
            ("Port(s)", Computed(service_ports)), AGE, ("Selector+", Labels("spec.selector")),
        ],
        "Endpoints" => &[NAME, ("Endpoints", Computed(endpoints)), AGE],
        "EndpointSlice" => &[
            NAME, ("AddressType", Text("addressType", "")), ("Ports", Joined("ports", "port", "<unset>")),
            ("Endpoints", Computed(|slice, _| first_three(slice.list("endpoints").iter().flat_map(|each| each.texts("addresses")), "<unset>"))),
            AGE,
        ],
        "Ingress" => &[
            NAME, ("Class", Text("spec.ingressClassName", NONE)), ("Hosts", Joined("spec.rules", "host", "*")),
            ("Address", Joined("status.loadBalancer.ingress", "ip", "")),
            ("Ports", Computed(|ingress, _| if ingress.has("spec.tls") { "80, 443" } else { "80" }.into())), AGE,
        ],
        "IngressClass" => &[
            NAME, ("Controller", Text("spec.controller", "")), ("Parameters", Text("spec.parameters.name", NONE)), AGE,
        ],
        "NetworkPolicy" => &[NAME, ("Pod-Selector", Selector("spec.podSelector")), AGE],
        "Node" => &[
            NAME, ("Status", Computed(node_status)), ("Roles", Computed(node_roles)), AGE,
            ("Version", Text("status.nodeInfo.kubeletVersion", "")),
            ("Internal-IP+", Computed(|node, _| node_address(node, "InternalIP"))),
            ("External-IP+", Computed(|node, _| node_address(node, "ExternalIP"))),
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
            ("Last Seen", Computed(|event, now| age(first_of(event, &["series.lastObservedTime", "lastTimestamp", "firstTimestamp", "eventTime"]), now).into())),
            ("Type", Text("type", "")), ("Reason", Text("reason", "")), ("Object", Computed(event_object)),
            ("Subobject+", Computed(|event, _| first_of(event, &["involvedObject", "regarding"]).text("fieldPath").into())),
            ("Source+", Computed(event_source)),
            ("Message", Computed(|event, _| first_of(event, &["message", "note"]).text("").trim().into())),
            ("First Seen+", Computed(|event, now| age(first_of(event, &["firstTimestamp", "eventTime"]), now).into())),
            ("Count+", Computed(|event, _| first_of(event, &["series.count", "count"]).int("").max(1).into())),
            ("Name+", Text("metadata.name", "")),
        ],
        "PersistentVolumeClaim" => &[
            NAME, ("Status", Computed(storage_phase)), ("Volume", Text("spec.volumeName", "")),
            ("Capacity", Text("status.capacity.storage", "")),
            ("Access Modes", Computed(|claim, _| access_modes(&claim["status"]))),
            ("StorageClass", Text("spec.storageClassName", "")),
            ("VolumeAttributesClass", Text("spec.volumeAttributesClassName", "<unset>")), AGE,
            ("VolumeMode+", Text("spec.volumeMode", "<unset>")),
        ],
        "PersistentVolume" => &[
            NAME, ("Capacity", Text("spec.capacity.storage", "")),
            ("Access Modes", Computed(|volume, _| access_modes(&volume["spec"]))),
            ("Reclaim Policy", Text("spec.persistentVolumeReclaimPolicy", "")), ("Status", Computed(storage_phase)),
            ("Claim", Computed(|volume, _| crate::store::key(volume.text("spec.claimRef.namespace"), volume.text("spec.claimRef.name")).into())),
            ("StorageClass", Text("spec.storageClassName", "")),
            ("VolumeAttributesClass", Text("spec.volumeAttributesClassName", "<unset>")),
            ("Reason", Text("status.reason", "")), AGE, ("VolumeMode+", Text("spec.volumeMode", "<unset>")),
        ],
        "StorageClass" => &[
            NAME, ("Provisioner", Text("provisioner", "")), ("ReclaimPolicy", Text("reclaimPolicy", "")),
            ("VolumeBindingMode", Text("volumeBindingMode", "")),
            ("AllowVolumeExpansion", Flag("allowVolumeExpansion")), AGE,
        ],
        "PodDisruptionBudget" => &[
            NAME, ("Min Available", Raw("spec.minAvailable", "N/A")),
            ("Max Unavailable", Raw("spec.maxUnavailable", "N/A")),
            ("Allowed Disruptions:integer", Number("status.disruptionsAllowed")), AGE,
        ],
        "RoleBinding" | "ClusterRoleBinding" => &[
            NAME, ("Role", Pair("roleRef.kind", "roleRef.name")), AGE,
            ("Users+", Computed(|binding, _| subjects(binding, "User"))),
            ("Groups+", Computed(|binding, _| subjects(binding, "Group"))),
            ("ServiceAccounts+", Computed(|binding, _| subjects(binding, "ServiceAccount"))),
        ],
        "HorizontalPodAutoscaler" => &[
            NAME, ("Reference", Pair("spec.scaleTargetRef.kind", "spec.scaleTargetRef.name")),
            ("Targets", Computed(autoscaler_targets)),
            ("MinPods", Raw("spec.minReplicas", "<unset>")), ("MaxPods", Number("spec.maxReplicas")),
            ("Replicas", Number("status.currentReplicas")), AGE,
        ],
        "ResourceQuota" => &[
            NAME, ("Request", Computed(|quota, _| quota_usage(quota, false))),
            ("Limit", Computed(|quota, _| quota_usage(quota, true))), AGE,
        ],
        "ControllerRevision" => &[
            NAME, ("Controller", Joined("metadata.ownerReferences", "name", NONE)), ("Revision", Number("revision")),
            AGE,
        ],
        "CSIDriver" => &[
            NAME, ("AttachRequired:boolean", Flag("spec.attachRequired")),
            ("PodInfoOnMount:boolean", Flag("spec.podInfoOnMount")),
            ("StorageCapacity:boolean", Flag("spec.storageCapacity")),
            ("TokenRequests", Joined("spec.tokenRequests", "audience", "<unset>")),
            ("RequiresRepublish:boolean", Flag("spec.requiresRepublish")),
            ("Modes", Computed(|driver, _| join(driver.texts("spec.volumeLifecycleModes"), NONE))), AGE,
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
        _ => &[NAME, ("Created At:date", Text("metadata.creationTimestamp", ""))],
    }
}

pub(super) fn printer(kind: &Kind, now: Timestamp) -> (Vec<Value>, Cells) {
    let columns = columns(&kind.name);
    let definitions = columns.iter().map(|(heading, _)| {
        let plain = heading.trim_end_matches('+');
        let (name, of_type) = plain.split_once(':').unwrap_or((plain, "string"));
        column(name, of_type, if name == "Name" { "name" } else { "" }, heading.ends_with('+').into())
    });
    (definitions.collect(), Box::new(move |object| columns.iter().map(|(_, cell)| cell.of(object, now)).collect()))
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.as_i64().unwrap_or(0).to_string(), str::to_owned)
}

fn or(text: String, fallback: &str) -> Value {
    if text.is_empty() { fallback.into() } else { text.into() }
}

fn join(parts: impl Iterator<Item = impl Into<String>>, fallback: &str) -> Value {
    or(parts.map(Into::into).collect::<Vec<_>>().join(","), fallback)
}

impl Cell {
    fn of(self, object: &Value, now: Timestamp) -> Value {
        match self {
            Text(path, fallback) => or(object.text(path).to_owned(), fallback),
            Number(path) => object.int(path).into(),
            Raw(path, fallback) => {
                if object.has(path) {
                    plain(object.at(path)).into()
                } else {
                    fallback.into()
                }
            }
            Flag(path) => object.flag(path).into(),
            Count(path) => (object.list(path).len() + object.entries(path).count()).into(),
            Joined(path, key, fallback) => {
                join(object.list(path).iter().filter_map(|item| item.get(key)).map(plain), fallback)
            }
            Pair(first, second) => format!("{}/{}", plain(object.at(first)), plain(object.at(second))).into(),
            Since(path) => age(object.at(path), now).into(),
            Selector(path) => or(LabelSelector::from_json(object.at(path)).to_string(), NONE),
            Labels(path) => join(object.entries(path).map(|(key, value)| format!("{key}={}", value.text(""))), NONE),
            Computed(compute) => compute(object, now),
        }
    }
}

fn first_of<'a>(object: &'a Value, paths: &[&str]) -> &'a Value {
    paths.iter().map(|path| object.at(path)).find(|value| !value.is_null()).unwrap_or(&crate::json::NULL)
}

fn first_three(parts: impl Iterator<Item = impl Into<String>>, fallback: &str) -> Value {
    let parts: Vec<String> = parts.map(Into::into).collect();
    if parts.len() > 3 {
        format!("{} + {} more...", parts[..3].join(","), parts.len() - 3).into()
    } else {
        join(parts.into_iter(), fallback)
    }
}

fn autoscaler_targets(autoscaler: &Value, _: Timestamp) -> Value {
    let shown = |side: &Value| {
        side["averageUtilization"]
            .as_i64()
            .map(|percent| format!("{percent}%"))
            .or(side["averageValue"].as_str().map(str::to_owned))
    };
    let targets = autoscaler.list("spec.metrics").iter().enumerate().filter_map(|(index, metric)| {
        let current = shown(autoscaler.at("status.currentMetrics")[index].at("resource.current"))
            .unwrap_or("<unknown>".to_owned());
        Some(format!("{}: {current}/{}", metric.text("resource.name"), shown(metric.at("resource.target"))?))
    });
    or(targets.collect::<Vec<_>>().join(", "), NONE)
}

fn quota_usage(quota: &Value, limits: bool) -> Value {
    let entries = quota.entries("status.hard").filter(|(name, _)| name.starts_with("limits.") == limits);
    let entries =
        entries.map(|(name, hard)| format!("{name}: {}/{}", plain(&quota["status"]["used"][name]), plain(hard)));
    entries.collect::<Vec<_>>().join(", ").into()
}

fn job_status(job: &Value, _: Timestamp) -> Value {
    let holding =
        |types: [&'static str; 2]| types.into_iter().find(|of_type| job.condition(of_type)["status"] == "True");
    let terminating = job.is_terminating().then_some("Terminating");
    holding(["Complete", "Failed"])
        .or(terminating)
        .or(holding(["Suspended", "FailureTarget"]))
        .unwrap_or("Running")
        .into()
}

fn job_duration(job: &Value, now: Timestamp) -> Value {
    let time = |path| job.text(path).parse::<Timestamp>().ok();
    let end = time("status.completionTime").unwrap_or(now);
    time("status.startTime").map(|start| duration(end.as_second() - start.as_second())).unwrap_or_default().into()
}

fn external_address(service: &Value, _: Timestamp) -> Value {
    let balancers =
        service.list("status.loadBalancer.ingress").iter().map(|each| first_of(each, &["ip", "hostname"]).text(""));
    match service.text("spec.type") {
        "ExternalName" => service.text("spec.externalName").into(),
        of_type => join(
            balancers.chain(service.texts("spec.externalIPs")),
            if of_type == "LoadBalancer" { "<pending>" } else { NONE },
        ),
    }
}

fn service_ports(service: &Value, _: Timestamp) -> Value {
    let ports = service.list("spec.ports").iter().map(|port| match port["nodePort"].as_i64() {
        Some(node_port) => format!("{}:{node_port}/{}", port["port"], port.text("protocol")),
        None => format!("{}/{}", port["port"], port.text("protocol")),
    });
    join(ports, NONE)
}

fn endpoints(endpoints: &Value, _: Timestamp) -> Value {
    let pairs = endpoints.list("subsets").iter().flat_map(|subset| {
        subset.list("ports").iter().flat_map(|port| {
            subset.list("addresses").iter().map(move |each| format!("{}:{}", each.text("ip"), port["port"]))
        })
    });
    first_three(pairs, if endpoints.has("subsets") { "" } else { NONE })
}

fn node_status(node: &Value, _: Timestamp) -> Value {
    let ready = match node.condition("Ready").text("status") {
        "True" => "Ready",
        "" => "Unknown",
        _ => "NotReady",
    };
    join([ready].into_iter().chain(node.flag("spec.unschedulable").then_some("SchedulingDisabled")), "")
}

fn node_roles(node: &Value, _: Timestamp) -> Value {
    join(node.entries("metadata.labels").filter_map(|(key, _)| key.strip_prefix("node-role.kubernetes.io/")), NONE)
}

fn node_address(node: &Value, of_type: &str) -> Value {
    node.list("status.addresses")
        .iter()
        .find(|address| address["type"] == of_type)
        .map_or(NONE, |address| address.text("address"))
        .into()
}

fn event_object(event: &Value, _: Timestamp) -> Value {
    let object = first_of(event, &["involvedObject", "regarding"]);
    format!("{}/{}", object.text("kind").to_lowercase(), object.text("name")).trim_end_matches('/').into()
}

fn event_source(event: &Value, _: Timestamp) -> Value {
    let parts =
        [&["source.component", "reportingComponent", "reportingController"][..], &["source.host", "reportingInstance"]];
    parts.map(|paths| first_of(event, paths).text("")).join(", ").trim_end_matches(", ").into()
}

fn storage_phase(object: &Value, _: Timestamp) -> Value {
    if object.is_terminating() { "Terminating" } else { object.text("status.phase") }.into()
}

fn access_modes(holder: &Value) -> Value {
    let known =
        [("ReadWriteOnce", "RWO"), ("ReadOnlyMany", "ROX"), ("ReadWriteMany", "RWX"), ("ReadWriteOncePod", "RWOP")];
    join(known.into_iter().filter(|(mode, _)| holder.lists("accessModes", mode)).map(|(_, short)| short), "")
}

fn subjects(binding: &Value, kind: &str) -> Value {
    let names = binding.list("subjects").iter().filter(|subject| subject["kind"] == kind).map(|subject| match kind {
        "ServiceAccount" => format!("{}/{}", subject.text("namespace"), subject.text("name")),
        _ => subject.text("name").to_owned(),
    });
    names.collect::<Vec<_>>().join(", ").into()
}
