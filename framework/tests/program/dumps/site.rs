//! Makes the must-gather of a site, and reads plans.
//!
//! Nothing in it is what the fakes would make: its configs have other files and names, its pods
//! other hashes, and it lacks the Secret, the account and the ReplicaSet that its workload needs.

use serde_json::{Value, json};

use crate::support::Folder;

pub const MCO: &str = "machineconfiguration.openshift.io";
pub const NIGHTLY: &str = "4.16.0-0.nightly-2024-05-01-111315";
pub const TAKEN_AT: &str = "2024-05-03T12:00:00Z";
pub const LONG_AGO: &str = "2024-05-02T08:00:00Z";

pub struct Site(pub Vec<Value>);

pub fn object(api_version: &str, kind: &str, key: &str, mut fields: Value) -> Value {
    let (namespace, name) = key.split_once('/').unwrap_or(("", key));
    fields["apiVersion"] = api_version.into();
    fields["kind"] = kind.into();
    fields["metadata"]["name"] = name.into();
    fields["metadata"]["uid"] = format!("uid-of-{name}-{kind}").into();
    fields["metadata"]["creationTimestamp"] = LONG_AGO.into();
    if !namespace.is_empty() {
        fields["metadata"]["namespace"] = namespace.into();
    }
    fields
}

pub fn owned_by(api_version: &str, kind: &str, name: &str) -> Value {
    let uid = format!("uid-of-{name}-{kind}");
    json!([{"apiVersion": api_version, "kind": kind, "name": name, "uid": uid, "controller": true}])
}

fn node(name: &str, role: &str) -> Value {
    let resources =
        json!({"cpu": "8", "memory": "32Gi", "ephemeral-storage": "100Gi", "pods": "250"});
    let labels =
        json!({format!("node-role.kubernetes.io/{role}"): "", "kubernetes.io/os": "linux"});
    let taint = (role == "master")
        .then(|| json!({"key": "node-role.kubernetes.io/master", "effect": "NoSchedule"}));
    let status = json!({
        "capacity": resources,
        "allocatable": resources,
        "conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": TAKEN_AT}],
        "nodeInfo": {"kubeletVersion": "v1.29.4+abc", "architecture": "amd64"},
    });
    let spec = json!({"taints": Vec::from_iter(taint)});
    object(
        "v1",
        "Node",
        name,
        json!({"metadata": {"labels": labels}, "spec": spec, "status": status}),
    )
}

/// A ready pod, which mounts a Secret.
pub fn pod(key: &str, node: &str, labels: Value, owners: Value) -> Value {
    let mut spec = pod_spec();
    spec["nodeName"] = node.into();
    let container = json!({
        "name": "main", "image": "example.com/shop:1", "imageID": "", "ready": true, "restartCount": 3,
        "state": {"running": {"startedAt": LONG_AGO}},
    });
    let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": LONG_AGO});
    let status =
        json!({"phase": "Running", "conditions": [ready], "containerStatuses": [container]});
    let metadata = json!({"labels": labels, "ownerReferences": owners});
    object(
        "v1",
        "Pod",
        key,
        json!({"metadata": metadata, "spec": spec, "status": status}),
    )
}

fn pod_spec() -> Value {
    let mount = json!({"name": "tls", "mountPath": "/tls"});
    json!({
        "serviceAccountName": "shop",
        "containers": [{"name": "main", "image": "example.com/shop:1", "volumeMounts": [mount]}],
        "volumes": [{"name": "tls", "secret": {"secretName": "shop-tls"}}],
    })
}

pub fn file(path: &str, source: &str) -> Value {
    json!({"path": path, "mode": 420, "overwrite": true, "contents": {"source": source}})
}

pub fn machine_config(name: &str, role: &str, spec: Value) -> Value {
    let metadata = json!({"name": name, "labels": {format!("{MCO}/role"): role}});
    json!({"apiVersion": format!("{MCO}/v1"), "kind": "MachineConfig", "metadata": metadata, "spec": spec})
}

pub fn kernel_argument(role: &str) -> Value {
    machine_config(
        &format!("99-{role}-audit"),
        role,
        json!({"kernelArguments": ["audit=1"]}),
    )
}

pub fn budget(spec: Value) -> Value {
    let metadata = json!({"name": "cart", "namespace": "shop"});
    let mut budget = json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata, "spec": spec});
    budget["spec"]["selector"] = json!({"matchLabels": {"app": "cart"}});
    budget
}

impl Site {
    /// One master, two workers, and the Deployment `shop/cart` with one pod, on `w1`.
    pub fn kubernetes() -> Self {
        let labels = json!({"app": "cart"});
        let template = json!({"metadata": {"labels": labels}, "spec": pod_spec()});
        let spec =
            json!({"replicas": 1, "selector": {"matchLabels": labels}, "template": template});
        let of_pod = json!({"app": "cart", "pod-template-hash": "7d9f"});
        Self(vec![
            node("m1", "master"),
            node("w1", "worker"),
            node("w2", "worker"),
            object("apps/v1", "Deployment", "shop/cart", json!({"spec": spec})),
            pod(
                "shop/cart-7d9f-abcde",
                "w1",
                of_pod,
                owned_by("apps/v1", "ReplicaSet", "cart-7d9f"),
            ),
        ])
    }

    /// The same with three masters, on a nightly.
    pub fn openshift() -> Self {
        let mut site = Self::kubernetes().with([node("m2", "master"), node("m3", "master")]);
        for node in site.0.iter_mut().filter(|object| object["kind"] == "Node") {
            let is_master = node["metadata"]["name"].as_str().unwrap().starts_with('m');
            let config = if is_master {
                "rendered-master-1"
            } else {
                "rendered-worker-1"
            };
            node["metadata"]["annotations"] = json!({
                format!("{MCO}/currentConfig"): config,
                format!("{MCO}/desiredConfig"): config,
                format!("{MCO}/state"): "Done",
            });
        }
        let image = "example.com/release:1";
        let entry = json!({"state": "Completed", "version": NIGHTLY, "image": image, "startedTime": LONG_AGO});
        let status = json!({"desired": {"version": NIGHTLY, "image": image}, "history": [entry]});
        let fields = json!({"spec": {"clusterID": "2d8b6f0e-5b3c-4c57-9a41-0c5a1f3e7d10"}, "status": status});
        let version = object(
            "config.openshift.io/v1",
            "ClusterVersion",
            "version",
            fields,
        );
        site.with([version])
            .with(pool("master"))
            .with(pool("worker"))
    }

    pub fn with(mut self, objects: impl IntoIterator<Item = Value>) -> Self {
        self.0.extend(objects);
        self
    }

    pub fn edit(mut self, kind: &str, name: &str, change: impl FnOnce(&mut Value)) -> Self {
        change(
            self.0
                .iter_mut()
                .find(|it| it["kind"] == kind && it["metadata"]["name"] == name)
                .unwrap(),
        );
        self
    }

    /// Changes the workers' source and their rendered config alike.
    pub fn edit_worker_config(self, change: impl Fn(&mut Value)) -> Self {
        let change = |config: &mut Value| change(&mut config["spec"]["config"]);
        self.edit("MachineConfig", "00-worker", change).edit(
            "MachineConfig",
            "rendered-worker-1",
            change,
        )
    }

    /// Has it in `dump`, a file for each object.
    pub fn folder(&self) -> Folder {
        let add = |folder: Folder, (index, object): (usize, &Value)| {
            folder.with(
                &format!("dump/image/{index}.yaml"),
                serde_saphyr::to_string(object).unwrap(),
            )
        };
        self.0.iter().enumerate().fold(Folder::new(), add)
    }

    /// Plans `change` with `flags`, and expects the exit code.
    #[track_caller]
    pub fn plan(&self, change: &[Value], flags: &str, code: i32) -> Plan {
        let folder = self.folder().with("change.json", list(change));
        let files = if change.is_empty() {
            ""
        } else {
            "-f change.json"
        };
        Plan::of(&folder, &format!("--from dump {files} {flags}"), code)
    }
}

pub fn list(objects: &[Value]) -> String {
    json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string()
}

/// A pool, its one source, and its rendered config.
fn pool(role: &str) -> [Value; 3] {
    let api_version = format!("{MCO}/v1");
    let config = json!({"ignition": {"version": "3.4.0"}, "storage": {"files": [file("/etc/site.conf", "data:,a")]}});
    let spec = json!({"config": config, "osImageURL": "example.com/os:1"});
    let source = format!("00-{role}");
    let rendered = format!("rendered-{role}-1");
    let configuration = json!({"name": rendered, "source": [{"name": source}]});
    let pool = json!({
        "metadata": {"labels": {format!("pools.operator.{MCO}/{role}"): ""}},
        "spec": {
            "configuration": configuration,
            "machineConfigSelector": {"matchLabels": {format!("{MCO}/role"): role}},
            "nodeSelector": {"matchLabels": {format!("node-role.kubernetes.io/{role}"): ""}},
        },
        "status": {"configuration": configuration, "conditions": null},
    });
    [
        object(&api_version, "MachineConfigPool", role, pool),
        object(
            &api_version,
            "MachineConfig",
            &source,
            machine_config(&source, role, spec.clone()),
        ),
        object(
            &api_version,
            "MachineConfig",
            &rendered,
            json!({"spec": spec}),
        ),
    ]
}

/// What `plan --json` prints.
pub struct Plan(pub Value);

impl Plan {
    #[track_caller]
    pub fn of(folder: &Folder, arguments: &str, code: i32) -> Self {
        let output = folder
            .command(&format!("plan --json {arguments}"))
            .output()
            .unwrap();
        let json = output.stdout.clone();
        crate::support::Ran::from(output).exits(code);
        Self(serde_json::from_slice(&json).unwrap())
    }

    /// Each node that is drained or rebooted, as `NAME DRAINS REBOOTS`.
    pub fn costs(&self) -> Vec<String> {
        let nodes = self.0["nodes"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|it| it["drains"] != 0 || it["reboots"] != 0);
        nodes
            .map(|it| {
                format!(
                    "{} {} {}",
                    it["name"].as_str().unwrap(),
                    it["drains"],
                    it["reboots"]
                )
            })
            .collect()
    }

    /// Each as `KIND: OBJECT`.
    pub fn blockers(&self) -> Vec<String> {
        let all = self.0["blockers"].as_array().unwrap().iter();
        all.map(|it| {
            format!(
                "{}: {}",
                it["kind"].as_str().unwrap(),
                it["object"].as_str().unwrap()
            )
        })
        .collect()
    }

    #[track_caller]
    pub fn has(&self, field: &str, part: &str) -> &Self {
        assert!(
            self.0[field].to_string().contains(part),
            "`{part}` is not in {field} of {:#}",
            self.0
        );
        self
    }

    #[track_caller]
    pub fn costs_nothing(&self) -> &Self {
        assert!(
            self.costs().is_empty() && self.0["stoppedPods"] == 0,
            "{:#}",
            self.0
        );
        self
    }
}
