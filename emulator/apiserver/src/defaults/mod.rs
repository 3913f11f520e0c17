//! The default values of built-in kinds, by Go type.
//!
//! `schema::normalize` calls a type's function wherever that type occurs, after the functions of
//! the type's own fields. Defaults that the OpenAPI schema states come from the generated table
//! instead.
//!
//! Upstream: `k8s.io/kubernetes/pkg/apis/core/v1/defaults.go`,
//! `k8s.io/kubernetes/pkg/apis/apps/v1/defaults.go`,
//! `k8s.io/kubernetes/pkg/apis/batch/v1/defaults.go`.

mod image;

use serde_json::{Value, json};

use crate::helpers::{self, RBAC_GROUP, TEMPLATE_GENERATION};
use crate::json::{self, Json};

/// Sets each missing field.
macro_rules! fill {
    ($($path:literal = $default:tt),+) => {
        |value: &mut Value| {
            $(if !value.has($path) {
                value.set($path, json!($default));
            })+
        }
    };
}

/// The function that sets the defaults of the Go type with this OpenAPI name, if it has any.
pub(crate) fn for_type(name: &str) -> Option<fn(&mut Value)> {
    let name = name.trim_start_matches("io.k8s.api.");
    let name = name
        .split_once(".pkg.apis.")
        .map_or(name, |(_, short)| short);
    Some(match name {
        "core.v1.Pod" => pod,
        "core.v1.PodSpec" => pod_spec,
        "core.v1.PodStatus" => |status| mirror_first(status, "podIP", "podIPs", "ip"),
        "core.v1.Container" | "core.v1.EphemeralContainer" => container,
        "core.v1.Probe" => {
            fill!(
                "timeoutSeconds" = 1,
                "periodSeconds" = 10,
                "successThreshold" = 1,
                "failureThreshold" = 3
            )
        }
        "core.v1.HTTPGetAction" => fill!("path" = "/", "scheme" = "HTTP"),
        "core.v1.GRPCAction" => fill!("service" = ""),
        "core.v1.ObjectFieldSelector" => fill!("apiVersion" = "v1"),
        "core.v1.FileKeySelector" => fill!("optional" = false),
        "core.v1.Volume" => |volume| {
            if volume.entries("").all(|(key, _)| key == "name") {
                volume.set("emptyDir", json!({}));
            }
        },
        "core.v1.SecretVolumeSource"
        | "core.v1.ConfigMapVolumeSource"
        | "core.v1.DownwardAPIVolumeSource"
        | "core.v1.ProjectedVolumeSource" => fill!("defaultMode" = 0o644),
        "core.v1.AzureDiskVolumeSource" => fill!("readOnly" = false),
        "core.v1.HostPathVolumeSource" => fill!("type" = ""),
        "core.v1.ServiceAccountTokenProjection" | "authentication.v1.TokenRequestSpec" => {
            fill!("expirationSeconds" = 3600)
        }
        "core.v1.ReplicationController" => replication_controller,
        "core.v1.Namespace" => namespace,
        "core.v1.NamespaceStatus" => fill!("phase" = "Active"),
        "core.v1.NodeSpec" => |spec| mirror_first(spec, "podCIDR", "podCIDRs", ""),
        "core.v1.NodeStatus" => {
            |status| status.set_default("allocatable", status.at("capacity").clone())
        }
        "core.v1.Secret" => secret,
        "core.v1.ServiceSpec" => service,
        "core.v1.Service" => load_balancer_status,
        "core.v1.ServicePort" => |port| {
            if port["targetPort"] == 0 || port["targetPort"] == "" {
                port["targetPort"] = port["port"].clone();
            }
            port.set_default("protocol", "TCP");
        },
        "core.v1.EndpointPort" | "networking.v1.NetworkPolicyPort" => fill!("protocol" = "TCP"),
        "core.v1.LimitRangeItem" => limit_range_item,
        "core.v1.PersistentVolume" => fill!(
            "status.phase" = "Pending",
            "spec.persistentVolumeReclaimPolicy" = "Retain",
            "spec.volumeMode" = "Filesystem"
        ),
        "core.v1.PersistentVolumeClaim" => fill!("status.phase" = "Pending"),
        "core.v1.PersistentVolumeClaimSpec" => fill!("volumeMode" = "Filesystem"),
        "apps.v1.DeploymentSpec" => deployment,
        "apps.v1.DaemonSet" => daemon_set,
        "apps.v1.StatefulSetSpec" => stateful_set,
        "apps.v1.ReplicaSetSpec" => fill!("replicas" = 1),
        "batch.v1.Job" => job,
        "batch.v1.PodFailurePolicyOnPodConditionsPattern" => |pattern| {
            if pattern["status"] == "" {
                pattern["status"] = "True".into();
            }
        },
        "batch.v1.CronJobSpec" => fill!(
            "concurrencyPolicy" = "Allow",
            "suspend" = false,
            "successfulJobsHistoryLimit" = 3,
            "failedJobsHistoryLimit" = 1
        ),
        "autoscaling.v1.HorizontalPodAutoscalerSpec" => fill!("minReplicas" = 1),
        "autoscaling.v2.HorizontalPodAutoscalerSpec" => fill!(
            "minReplicas" = 1,
            "metrics" = [
                {"type": "Resource", "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 80}}},
            ]
        ),
        "autoscaling.v2.HorizontalPodAutoscalerBehavior" => fill!(
            "scaleUp.stabilizationWindowSeconds" = 0,
            "scaleUp.selectPolicy" = "Max",
            "scaleUp.policies" = [
                {"type": "Pods", "value": 4, "periodSeconds": 15},
                {"type": "Percent", "value": 100, "periodSeconds": 15},
            ],
            "scaleDown.selectPolicy" = "Max",
            "scaleDown.policies" = [{"type": "Percent", "value": 100, "periodSeconds": 15}]
        ),
        "discovery.v1.EndpointPort" => fill!("name" = "", "protocol" = "TCP"),
        "networking.v1.NetworkPolicySpec" => |spec| {
            spec.set_default(
                "policyTypes",
                if spec.has("egress") {
                    json!(["Ingress", "Egress"])
                } else {
                    json!(["Ingress"])
                },
            );
        },
        "networking.v1.IngressClassParametersReference" => fill!("scope" = "Cluster"),
        "rbac.v1.RoleRef" => |reference| {
            if reference["apiGroup"] == "" {
                reference["apiGroup"] = RBAC_GROUP.into();
            }
        },
        "rbac.v1.Subject" => |subject| {
            if ["User", "Group"].contains(&subject.text("kind")) {
                subject.set_default("apiGroup", RBAC_GROUP);
            }
        },
        "scheduling.v1.PriorityClass" => fill!("preemptionPolicy" = "PreemptLowerPriority"),
        "storage.v1.StorageClass" => fill!(
            "reclaimPolicy" = "Delete",
            "volumeBindingMode" = "Immediate"
        ),
        "storage.v1.CSIDriverSpec" => fill!(
            "attachRequired" = true,
            "podInfoOnMount" = false,
            "storageCapacity" = false,
            "fsGroupPolicy" = "ReadWriteOnceWithFSType",
            "volumeLifecycleModes" = ["Persistent"],
            "requiresRepublish" = false,
            "seLinuxMount" = false
        ),
        "resource.v1.ExactDeviceRequest" | "resource.v1.DeviceSubRequest" => |request| {
            request.set_default("allocationMode", "ExactCount");
            if request["allocationMode"] == "ExactCount" {
                request.set_default("count", 1);
            }
        },
        "admissionregistration.v1.ValidatingWebhook" => webhook,
        "admissionregistration.v1.MutatingWebhook" => |hook| {
            webhook(hook);
            hook.set_default("reinvocationPolicy", "Never");
        },
        "admissionregistration.v1.RuleWithOperations"
        | "admissionregistration.v1.NamedRuleWithOperations" => {
            fill!("scope" = "*")
        }
        "admissionregistration.v1.ValidatingAdmissionPolicySpec" => fill!("failurePolicy" = "Fail"),
        "admissionregistration.v1.MatchResources" => {
            fill!(
                "matchPolicy" = "Equivalent",
                "namespaceSelector" = {},
                "objectSelector" = {}
            )
        }
        "admissionregistration.v1.ServiceReference"
        | "apiextensions.v1.ServiceReference"
        | "apiregistration.v1.ServiceReference" => {
            fill!("port" = 443)
        }
        "flowcontrol.v1.FlowSchemaSpec" => |spec| {
            if spec.int("matchingPrecedence") == 0 {
                spec.set("matchingPrecedence", 1000);
            }
        },
        "flowcontrol.v1.LimitedPriorityLevelConfiguration" => {
            fill!("nominalConcurrencyShares" = 30, "lendablePercent" = 0)
        }
        "flowcontrol.v1.ExemptPriorityLevelConfiguration" => {
            fill!("nominalConcurrencyShares" = 0, "lendablePercent" = 0)
        }
        "flowcontrol.v1.QueuingConfiguration" => |queuing| {
            for (key, default) in [("queues", 64), ("handSize", 8), ("queueLengthLimit", 50)] {
                if queuing[key] == 0 {
                    queuing[key] = default.into();
                }
            }
        },
        "apiextensions.v1.CustomResourceDefinition" => definition,
        _ => return None,
    })
}

/// Keeps an old single field and the list that replaced it in step. The single one wins.
fn mirror_first(value: &mut Value, single: &str, list: &str, key: &str) {
    let first = value.at(list)[0].at(key).clone();
    if !value.has(single) {
        value.set(single, first);
    } else if first != value[single] {
        let item = if key.is_empty() {
            value[single].clone()
        } else {
            json!({key: value[single]})
        };
        value.set(list, vec![item]);
    }
}

/// These defaults apply to a Pod, but not to a pod template.
fn pod(pod: &mut Value) {
    pod.set_default("spec.enableServiceLinks", true);
    if pod.int("spec.terminationGracePeriodSeconds") < 0 {
        pod.set("spec.terminationGracePeriodSeconds", 1);
    }
    let host_network = pod.flag("spec.hostNetwork");
    for path in ["spec.containers", "spec.initContainers"] {
        for container in pod.list_mut(path) {
            request_the_limits(container);
            for port in container
                .list_mut("ports")
                .iter_mut()
                .filter(|port| host_network && port["containerPort"] != 0)
            {
                port.set_default("hostPort", port.int("containerPort"));
            }
        }
    }
    if pod.has("spec.resources.limits") || pod.has("spec.resources.requests") {
        pod_resources(&mut pod["spec"]);
    }
}

/// A pod with resources of its own is limited to its containers' huge pages. If it has limits, it
/// requests what its containers do, or else those limits.
fn pod_resources(spec: &mut Value) {
    let containers = spec
        .list("containers")
        .iter()
        .chain(spec.list("initContainers"));
    let limited = containers.flat_map(|container| container.entries("resources.limits"));
    let pages: Vec<_> = limited
        .map(|(name, _)| name.clone())
        .filter(|name| name.starts_with("hugepages-"))
        .collect();
    for name in pages {
        if spec["resources"]["requests"].get(&name).is_none() {
            default_to_containers(spec, "limits", &name);
        }
    }
    let Some(Value::Object(limits)) = spec.at_mut("resources.limits").cloned() else {
        return;
    };
    default_to_containers(spec, "requests", "cpu");
    default_to_containers(spec, "requests", "memory");
    for (name, limit) in limits {
        if name == "cpu" || name == "memory" || name.starts_with("hugepages-") {
            spec.slot("resources.requests").set_default(&name, limit);
        }
    }
}

fn default_to_containers(spec: &mut Value, side: &str, name: &str) {
    if let Some(amount) = helpers::aggregate_of_containers(spec, side, name) {
        spec["resources"][side].set_default(name, amount.to_string());
    }
}

fn request_the_limits(holder: &mut Value) {
    if let Some(Value::Object(limits)) = holder.at_mut("resources.limits").cloned() {
        for (name, limit) in limits {
            let request = &mut holder["resources"]["requests"][name];
            if request.is_null() {
                *request = limit;
            }
        }
    }
}

fn pod_spec(spec: &mut Value) {
    let fill = fill!(
        "dnsPolicy" = "ClusterFirst",
        "restartPolicy" = "Always",
        "securityContext" = {},
        "terminationGracePeriodSeconds" = 30,
        "schedulerName" = "default-scheduler"
    );
    fill(spec);
    if let Some(account) = ["serviceAccountName", "serviceAccount"]
        .into_iter()
        .find_map(|key| spec.get(key))
        .cloned()
    {
        spec.set("serviceAccountName", account.clone());
        spec.set("serviceAccount", account);
    }
}

fn container(container: &mut Value) {
    if !container.has("imagePullPolicy") {
        let is_latest = image::is_latest(container.text("image"));
        container.set(
            "imagePullPolicy",
            if is_latest { "Always" } else { "IfNotPresent" },
        );
    }
    container.set_default("terminationMessagePath", "/dev/termination-log");
    container.set_default("terminationMessagePolicy", "File");
}

fn replication_controller(controller: &mut Value) {
    let labels = controller.at("spec.template.metadata.labels").clone();
    controller.set_default("spec.selector", labels.clone());
    controller.set_default("metadata.labels", labels);
}

fn namespace(namespace: &mut Value) {
    if !namespace.name().is_empty() {
        namespace["metadata"]["labels"]["kubernetes.io/metadata.name"] = namespace.name().into();
    }
}

fn secret(secret: &mut Value) {
    secret.set_default("type", "Opaque");
    for (key, text) in secret.unset("stringData").unwrap_or_default().entries("") {
        secret["data"][key] = json::encode_base64(text.text("")).into();
    }
}

fn service(spec: &mut Value) {
    spec.set_default("type", "ClusterIP");
    spec.set_default("sessionAffinity", "None");
    if spec["sessionAffinity"] == "None" {
        spec.unset("sessionAffinityConfig");
    } else if spec["sessionAffinity"] == "ClientIP" {
        spec.set_default("sessionAffinityConfig.clientIP.timeoutSeconds", 10800);
    }
    if helpers::is_external(spec) {
        spec.set_default("externalTrafficPolicy", "Cluster");
    }
    if spec["type"] != "ExternalName" {
        spec.set_default("internalTrafficPolicy", "Cluster");
    }
    if spec["type"] == "LoadBalancer" {
        spec.set_default("allocateLoadBalancerNodePorts", true);
    }
}

fn load_balancer_status(service: &mut Value) {
    if service.text("spec.type") == "LoadBalancer" {
        let with_ip = service
            .list_mut("status.loadBalancer.ingress")
            .iter_mut()
            .filter(|ingress| ingress.has("ip"));
        for ingress in with_ip {
            ingress.set_default("ipMode", "VIP");
        }
    }
}

fn limit_range_item(item: &mut Value) {
    if item["type"] != "Container" {
        return;
    }
    for (from, to) in [
        ("max", "default"),
        ("default", "defaultRequest"),
        ("min", "defaultRequest"),
    ] {
        for (name, amount) in item.at(from).clone().entries("") {
            if item.at(to)[name].is_null() {
                item[to][name] = amount.clone();
            }
        }
    }
}

fn deployment(spec: &mut Value) {
    let fill = fill!(
        "replicas" = 1,
        "strategy.type" = "RollingUpdate",
        "revisionHistoryLimit" = 10,
        "progressDeadlineSeconds" = 600
    );
    fill(spec);
    if spec.text("strategy.type") == "RollingUpdate" {
        spec.set_default("strategy.rollingUpdate.maxUnavailable", "25%");
        spec.set_default("strategy.rollingUpdate.maxSurge", "25%");
    }
}

fn daemon_set(set: &mut Value) {
    set.set_default("spec.revisionHistoryLimit", 10);
    set.set_default("spec.updateStrategy.type", "RollingUpdate");
    if set.text("spec.updateStrategy.type") == "RollingUpdate" {
        set.set_default("spec.updateStrategy.rollingUpdate.maxUnavailable", 1);
    }
    if let Some(rolling) = set.at_mut("spec.updateStrategy.rollingUpdate") {
        rolling.set_default("maxUnavailable", 0);
        rolling.set_default("maxSurge", 0);
    }
    if set.annotation(TEMPLATE_GENERATION).is_none() {
        set["metadata"]["annotations"][TEMPLATE_GENERATION] = "0".into();
    }
}

fn stateful_set(spec: &mut Value) {
    let fill = fill!(
        "replicas" = 1,
        "revisionHistoryLimit" = 10,
        "podManagementPolicy" = "OrderedReady",
        "persistentVolumeClaimRetentionPolicy.whenDeleted" = "Retain",
        "persistentVolumeClaimRetentionPolicy.whenScaled" = "Retain"
    );
    fill(spec);
    if !spec.has("updateStrategy.type") {
        spec.set("updateStrategy.type", "RollingUpdate");
        spec.set_default("updateStrategy.rollingUpdate", json!({}));
    }
    if spec.text("updateStrategy.type") == "RollingUpdate"
        && spec.has("updateStrategy.rollingUpdate")
    {
        spec.set_default("updateStrategy.rollingUpdate.partition", 0);
    }
    for claim in spec.list_mut("volumeClaimTemplates") {
        claim.set("apiVersion", "v1");
        claim.set("kind", "PersistentVolumeClaim");
    }
}

fn job(job: &mut Value) {
    if !job.has("spec.parallelism") {
        job.set_default("spec.completions", 1);
    }
    job.set_default(
        "spec.backoffLimit",
        if job.has("spec.backoffLimitPerIndex") {
            i32::MAX
        } else {
            6
        },
    );
    job.set_default(
        "spec.podReplacementPolicy",
        if job.has("spec.podFailurePolicy") {
            "Failed"
        } else {
            "TerminatingOrFailed"
        },
    );
    job.set_default(
        "metadata.labels",
        job.at("spec.template.metadata.labels").clone(),
    );
    let fill = fill!(
        "spec.parallelism" = 1,
        "spec.completionMode" = "NonIndexed",
        "spec.suspend" = false,
        "spec.manualSelector" = false
    );
    fill(job);
}

fn webhook(hook: &mut Value) {
    let fill = fill!(
        "failurePolicy" = "Fail",
        "matchPolicy" = "Equivalent",
        "namespaceSelector" = {},
        "objectSelector" = {},
        "timeoutSeconds" = 10
    );
    fill(hook);
}

fn definition(definition: &mut Value) {
    let kind = definition.text("spec.names.kind").to_owned();
    if !kind.is_empty() {
        definition.set_default("spec.names.singular", kind.to_lowercase());
        definition.set_default("spec.names.listKind", format!("{kind}List"));
    }
    definition.set_default("spec.conversion", json!({"strategy": "None"}));
    // The real server's internal type has no struct for the webhook, so an empty one is lost.
    if !definition.has("spec.conversion.webhook.clientConfig")
        && !definition.has("spec.conversion.webhook.conversionReviewVersions")
    {
        definition.unset("spec.conversion.webhook");
    }
    if let Some(version) = helpers::storage_version(definition).map(str::to_owned) {
        definition.set_default("status.storedVersions", vec![version]);
    }
}
