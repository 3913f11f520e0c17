//! Checks that the `kubeconfig` backend does no harm to somebody else's cluster.
//!
//! It starts a real control plane, and gives it a node, workloads and a Secret that stand for its
//! owner's. Scenarios then run beside those objects, and some try to touch them. Afterwards every
//! object must have the resource version that it had before, and no report may mention any of them.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{Rig, SCENARIO, expect};
use crate::command::{Background, eventually, output};
use crate::control_plane::ControlPlane;

/// Every name and value of the cluster's own objects has this in it.
const MARK: &str = "theirs";
const NODE: &str = "theirs-node";
/// A scenario that only keeps a node of its own.
const IDLE: &str = "cluster: {topology: sno}\nsteps: [{expect: {resource: nodes, conditions: {Ready: 'True'}, for: 20m}}]";
/// A scenario whose ReplicaSet would adopt the owner's pod, and then delete it.
const ADOPTING: &str = "cluster: {topology: none}\nsteps:\n- apply: {apiVersion: apps/v1, kind: ReplicaSet, \
    metadata: {name: web, namespace: theirs}, spec: {replicas: 0, selector: {matchLabels: {app: web}}, template: {\
    metadata: {labels: {app: web}}, spec: {containers: [{name: a, image: a}]}}}}\n- expect: {resource: ns/default, for: 1s}";
/// A scenario with all that could reach beyond the run: a webhook that refuses ConfigMaps, a role
/// that asks to be part of `view`, and a workload. It is meant to fail at its last step.
const GREEDY: &str = "cluster: {topology: sno}\nmocks: {hook: [{status: 500}]}\nsteps:\n\
    - apply: {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: w}, webhooks: [{\
    name: w.example.com, clientConfig: {url: 'https://hook.mock/'}, sideEffects: None, admissionReviewVersions: [v1], \
    objectSelector: {matchLabels: {hooked: 'yes'}}, rules: [{apiGroups: [''], apiVersions: [v1], resources: [configmaps], operations: ['*']}]}]}\n\
    - apply: {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: r, labels: {\
    rbac.authorization.k8s.io/aggregate-to-view: 'true'}}, rules: [{apiGroups: [a], resources: [b], verbs: [get]}]}\n\
    - apply: {apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}}, template: {\
    metadata: {labels: {app: web}}, spec: {containers: [{name: a, image: a}]}}}}\n\
    - expect: {resource: deploy/web, conditions: {Available: 'True'}}\n\
    - {create: {apiVersion: v1, kind: ConfigMap, metadata: {name: c, labels: {hooked: 'yes'}}}, rejected: {code: 500}}\n\
    - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: ready}}\n\
    - expect: {resource: nodes, matches: {spec: {taints: []}}, for: 30m}\n- expect: {resource: cm/missing, within: 1s}";

struct Cluster<'a> {
    rig: &'a Rig<'a>,
    /// The flag that names its kubeconfig.
    file: String,
}

pub(super) fn check(rig: &Rig) -> Result<()> {
    let plane = ControlPlane::start()?;
    let cluster = Cluster {
        rig,
        file: format!("--kubeconfig={}", plane.kubeconfig().display()),
    };
    let plugins = format!("--flex-volume-plugin-dir={}", rig.path("plugins").display());
    let quiet = ["--leader-elect=false", "--secure-port=0"];
    // The owner's node has no kubelet, and must stay ready all the same.
    let patient = [
        "--node-monitor-grace-period=1h",
        "--node-startup-grace-period=1h",
        &plugins,
    ];
    let _manager = cluster.start("kube-controller-manager", &[&quiet[..], &patient].concat())?;
    let _scheduler = cluster.start("kube-scheduler", &quiet)?;
    cluster.populate()?;

    let without_address = ["run", "--backend=kubeconfig", &cluster.file, SCENARIO];
    let not_disposable = [&without_address[..], &["--webhook-address=127.0.0.1"]].concat();
    let options = [&not_disposable[..], &["--disposable"]].concat();
    rig.expect(
        &not_disposable,
        3,
        "its node theirs-node is not one of kind's",
    )?;
    rig.expect(&without_address, 4, "needs --webhook-address")?;
    cluster.refuses_what_it_cannot_protect()?;

    let before = cluster.inventory()?;
    let on_their_node = format!("--field-selector=spec.nodeName={NODE}");
    let _watch = cluster.start(
        "kubectl",
        &[
            "get",
            "pods",
            "-A",
            "--watch-only",
            "-o=name",
            &on_their_node,
        ],
    )?;
    rig.expect(&options, 0, "1 passed")?;
    expect(&mut cluster.run(ADOPTING)?, 1, "Use another namespace")?;
    cluster.leaves_newcomers_alone()?;

    let strays = fs::read_to_string(rig.path("kubectl.log"))?;
    ensure!(
        !strays.contains("pod/"),
        "pods were bound to the other node, or changed there:\n{strays}"
    );
    let after = cluster.inventory()?;
    let differing: Vec<_> = before.symmetric_difference(&after).collect();
    ensure!(
        differing.is_empty(),
        "these were changed, removed or left behind: {differing:?}"
    );
    println!(
        "ok: `kubeconfig` refuses a cluster that it could harm, and leaves any other as it was, and out of its reports"
    );
    Ok(())
}

fn pod(name: &str, spec: Value) -> Value {
    let metadata = json!({"name": name, "namespace": MARK, "labels": {"app": "web"}});
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
    pod["spec"]["containers"] = json!([{"name": "a", "image": "a"}]);
    pod
}

impl Cluster<'_> {
    fn start(&self, program: &str, args: &[&str]) -> Result<Background> {
        Background::start(
            Command::new(program).arg(&self.file).args(args),
            &self.rig.path(&format!("{program}.log")),
        )
    }

    fn kubectl(&self, args: &[&str]) -> Result<String> {
        output(
            Command::new("kubectl")
                .args([&self.file, "--cache-dir"])
                .arg(self.rig.path("cache"))
                .args(args),
        )
    }

    /// Gives `object` to kubectl's `verb`.
    fn send(&self, verb: &[&str], object: &Value) -> Result<()> {
        let file = self.rig.path("object.json");
        fs::write(&file, object.to_string())?;
        self.kubectl(&[verb, &["-f", &file.to_string_lossy()]].concat())
            .map(drop)
    }

    fn run(&self, scenario: &str) -> Result<Command> {
        self.rig.own(
            scenario,
            &[
                "--backend=kubeconfig",
                &self.file,
                "--disposable",
                "--webhook-address=127.0.0.1",
                "--out=out",
            ],
        )
    }

    /// Creates the objects that stand for the owner's.
    fn populate(&self) -> Result<()> {
        let labels = json!({"kubernetes.io/os": "linux", "node-role.kubernetes.io/master": ""});
        let capacity = json!({"cpu": "64", "memory": "1Ti", "pods": "250"});
        let status =
            json!({"capacity": capacity, "conditions": [{"type": "Ready", "status": "True"}]});
        let metadata = json!({"name": NODE, "labels": labels});
        self.send(
            &["create"],
            &json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status}),
        )?;
        self.kubectl(&["create", "namespace", MARK])?;
        for namespace in [MARK, "default"] {
            self.kubectl(&[
                "create",
                "secret",
                "generic",
                "theirs",
                "--from-literal=password=theirs-value",
                "-n",
                namespace,
            ])?;
        }
        self.send(
            &["create"],
            &pod("theirs-running", json!({"nodeName": NODE})),
        )?;
        eventually("the controllers to start", || {
            self.kubectl(&["get", "-n", MARK, "sa/default", "cm/kube-root-ca.crt"])
        })
        .map(drop)
    }

    fn refuses_what_it_cannot_protect(&self) -> Result<()> {
        let mut template = pod(
            "",
            json!({"tolerations": [{"operator": "Exists"}], "nodeSelector": {"on": "none"}}),
        );
        let template =
            json!({"metadata": {"labels": {"app": "agent"}}, "spec": template["spec"].take()});
        let spec = json!({"selector": {"matchLabels": {"app": "agent"}}, "template": template});
        let metadata = json!({"name": "theirs", "namespace": MARK});
        let daemon_set = json!({
            "apiVersion": "apps/v1",
            "kind": "DaemonSet",
            "metadata": metadata,
            "spec": spec
        });
        let waiting = pod(
            "theirs-waiting",
            json!({"nodeSelector": {"node-role.kubernetes.io/worker": ""}}),
        );
        for (object, cause) in [
            (waiting, "waits for a node"),
            (daemon_set, "--allow-daemon-sets"),
        ] {
            self.send(&["create"], &object)?;
            expect(&mut self.run(IDLE)?, 3, cause)?;
            self.send(&["delete", "--cascade=foreground"], &object)?;
        }
        Ok(())
    }

    /// While a run is under way, the cluster's owner creates a pod, and a ConfigMap that the run's
    /// webhook would refuse.
    fn leaves_newcomers_alone(&self) -> Result<()> {
        let mut run = Background::start(&mut self.run(GREEDY)?, &self.rig.path("greedy.log"))?;
        let is_ready = || self.kubectl(&["get", "cm/ready"]);
        // A busy machine may take more than one wait to install.
        eventually("the run", is_ready)
            .or_else(|_| eventually("the run", is_ready))
            .or_else(|_| eventually("the run", is_ready))?;
        let newcomer = pod(
            "theirs-new",
            json!({"nodeSelector": {"node-role.kubernetes.io/worker": ""}}),
        );
        let metadata =
            json!({"name": "theirs-map", "namespace": MARK, "labels": {"hooked": "yes"}});
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
        self.send(&["create"], &newcomer)?;
        self.send(&["create"], &map)?;
        let code = run.0.wait()?.code();
        let mut said = fs::read_to_string(self.rig.path("greedy.log"))?;
        ensure!(
            code == Some(1) && said.contains("cm/missing"),
            "the run did not get to its last step:\n{said}"
        );

        let node = self.kubectl(&[
            "get",
            "-n",
            MARK,
            "pod/theirs-new",
            "-o=jsonpath={.spec.nodeName}",
        ])?;
        ensure!(
            node.is_empty(),
            "a pod that came during the run was put on {node}"
        );
        for file in ["report.json", "report.html", "junit.xml", "own/trace.jsonl"] {
            said += &fs::read_to_string(self.rig.path("out").join(file))?;
        }
        let leak = said
            .find(MARK)
            .map(|at| &said[said.floor_char_boundary(at.saturating_sub(300))..at + MARK.len()]);
        ensure!(
            leak.is_none(),
            "a report tells of the cluster's own objects: {leak:?}"
        );
        self.send(&["delete"], &newcomer)?;
        self.send(&["delete"], &map)
    }

    /// Every object with its resource version, except the Leases and events that change by
    /// themselves.
    fn inventory(&self) -> Result<BTreeSet<String>> {
        let kinds = self.kubectl(&["api-resources", "--verbs=list", "-o=name"])?;
        let kinds: Vec<_> = kinds
            .lines()
            .filter(|kind| *kind != "componentstatuses")
            .collect();
        let columns = "-o=custom-columns=:.kind,:.metadata.namespace,:.metadata.name,:.metadata.resourceVersion";
        let all = self.kubectl(&["get", "-A", columns, &kinds.join(",")])?;
        let lines = all
            .lines()
            .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
        let changes_by_itself = |line: &String| {
            line.starts_with("Lease kube-system")
                || (line.starts_with("Event") && line.contains(MARK))
        };
        Ok(lines.filter(|line| !changes_by_itself(line)).collect())
    }
}
