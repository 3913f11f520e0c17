//! Makes the scheduler's random cases from one seed.
//!
//! A case is a few nodes and pods of random sizes, to which two topics each add their labels,
//! taints or rules. Cases are small so that a person can work out why a verdict differs. None is
//! chosen or left out for its verdict.

use fastrand::Rng;
use serde_json::{Value, json};

const SEED: u64 = 1;
const CASES: usize = 300;
/// These come first, and use only fields that Kubernetes 1.17 has.
pub const CASES_FOR_ALL_VERSIONS: usize = 100;

const HOSTNAME: &str = "kubernetes.io/hostname";
const ZONE: &str = "topology.kubernetes.io/zone";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

/// A name for the case, and the function that adds the topic to it.
type Topic = (&'static str, fn(&mut Draft));
const TOPICS: [Topic; 13] = [
    ("resources", Draft::resources),
    ("devices", Draft::devices),
    ("taints", Draft::taints),
    ("selector", Draft::node_selector),
    ("names", Draft::node_names),
    ("ports", Draft::ports),
    ("affinity", Draft::pod_affinity),
    ("spread", |draft| draft.spread("DoNotSchedule")),
    ("soft-taints", Draft::soft_taints),
    ("soft-selector", Draft::soft_node_selector),
    ("soft-affinity", Draft::soft_pod_affinity),
    ("soft-spread", |draft| draft.spread("ScheduleAnyway")),
    ("replicas", Draft::replicas),
];

pub fn cases() -> Vec<Value> {
    let mut rng = Rng::with_seed(SEED);
    (0..CASES).map(|number| case(number, rng.fork())).collect()
}

/// The owner of the `replicas` topic's pods. The real scheduler looks it up for its selector.
pub fn replica_set() -> Value {
    let labels = json!({"owner": "web"});
    let template = json!({
        "metadata": {"labels": labels},
        "spec": {"containers": [{"name": "c", "image": "i"}]}
    });
    json!({
        "metadata": {"name": "web"},
        "spec": {"selector": {"matchLabels": labels}, "template": template}
    })
}

fn case(number: usize, mut rng: Rng) -> Value {
    let mut topics = TOPICS;
    rng.shuffle(&mut topics);
    let [(first, add_first), (second, add_second), ..] = topics;
    let mut draft = Draft::new(rng, number >= CASES_FOR_ALL_VERSIONS);
    add_first(&mut draft);
    add_second(&mut draft);
    json!({
        "name": format!("{number}-{first}+{second}"),
        "nodes": draft.nodes,
        "pods": draft.pods,
        "pod": draft.pod
    })
}

fn pick<T: Clone>(rng: &mut Rng, options: &[T]) -> T {
    options[rng.u8(..options.len() as u8) as usize].clone()
}

fn chance(rng: &mut Rng, percent: u8) -> bool {
    rng.u8(..100) < percent
}

/// Appends to a list that may not be there yet.
fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        _ => *list = json!([item]),
    }
}

fn node_size(rng: &mut Rng) -> Value {
    json!({
        "cpu": pick(rng, &["2", "4", "8"]),
        "memory": pick(rng, &["4Gi", "8Gi", "16Gi"]),
        "pods": "110"
    })
}

fn small_pod(rng: &mut Rng, name: &str) -> Value {
    let namespace = if chance(rng, 85) {
        "cases"
    } else {
        "cases-other"
    };
    let labels = json!({"app": pick(rng, &["p", "p", "q"]), "rev": pick(rng, &["1", "2"])});
    let mut container = json!({"name": "c", "image": "i"});
    if chance(rng, 75) {
        container["resources"]["requests"] = json!({
            "cpu": pick(rng, &["50m", "250m", "500m"]),
            "memory": pick(rng, &["128Mi", "512Mi", "1Gi"])
        });
    }
    json!({
        "metadata": {"name": name, "namespace": namespace, "labels": labels},
        "spec": {"containers": [container]}
    })
}

fn label_rule(rng: &mut Rng) -> Value {
    let rules = [
        json!({"key": ZONE, "operator": "In", "values": ["a"]}),
        json!({"key": ZONE, "operator": "NotIn", "values": ["a", "b"]}),
        json!({"key": "gen", "operator": "Exists"}),
        json!({"key": "gen", "operator": "DoesNotExist"}),
        json!({"key": "gen", "operator": "Gt", "values": ["1"]}),
        json!({"key": "gen", "operator": "Lt", "values": ["2"]}),
    ];
    pick(rng, &rules)
}

fn pod_term(rng: &mut Rng, has_newer_fields: bool) -> Value {
    let selector = json!({"matchLabels": {"app": pick(rng, &["p", "q"])}});
    let mut term = json!({"topologyKey": pick(rng, &[HOSTNAME, ZONE]), "labelSelector": selector});
    match rng.u8(..8) {
        0 => term["namespaces"] = json!(["cases", "cases-other"]),
        1 if has_newer_fields => term["namespaceSelector"] = json!({}),
        2 if has_newer_fields => term["matchLabelKeys"] = json!(["rev"]),
        3 if has_newer_fields => term["mismatchLabelKeys"] = json!(["rev"]),
        _ => {}
    }
    term
}

/// A case in the making.
struct Draft {
    rng: Rng,
    has_newer_fields: bool,
    nodes: Vec<Value>,
    pods: Vec<Value>,
    pod: Value,
}

impl Draft {
    fn new(mut rng: Rng, has_newer_fields: bool) -> Self {
        // Nodes of one size often tie.
        let common_size = chance(&mut rng, 40).then(|| node_size(&mut rng));
        let node_count = rng.u8(2..=4);
        let mut nodes = Vec::new();
        for index in 0..node_count {
            let name = format!("n{index}");
            let mut labels = json!({HOSTNAME: name});
            if chance(&mut rng, 80) {
                labels[ZONE] = pick(&mut rng, &["a", "b", "c"]).into();
            }
            if chance(&mut rng, 50) {
                labels["gen"] = pick(&mut rng, &["1", "2"]).into();
            }
            let size = common_size.clone().unwrap_or_else(|| node_size(&mut rng));
            nodes.push(json!({
                "metadata": {"name": name, "labels": labels},
                "status": {"allocatable": size}
            }));
        }
        let mut pods = Vec::new();
        for index in 0..rng.u8(1..=5) {
            let mut pod = small_pod(&mut rng, &format!("p{index}"));
            pod["spec"]["nodeName"] = format!("n{}", rng.u8(..node_count)).into();
            if chance(&mut rng, 10) {
                pod["status"]["phase"] = pick(&mut rng, &["Succeeded", "Failed"]).into();
            }
            pods.push(pod);
        }
        let pod = small_pod(&mut rng, "subject");
        Self {
            rng,
            has_newer_fields,
            nodes,
            pods,
            pod,
        }
    }

    fn resources(&mut self) {
        let rng = &mut self.rng;
        let large = |rng: &mut Rng, name: &str| {
            let amounts = json!({
                "cpu": pick(rng, &["1", "2", "5"]),
                "memory": pick(rng, &["1Gi", "3Gi", "9Gi"])
            });
            json!({
                "name": name,
                "image": "i",
                "resources": {pick(rng, &["requests", "limits"]): amounts}
            })
        };
        for pod in self.pods.iter_mut().chain([&mut self.pod]) {
            push(&mut pod["spec"]["containers"], large(rng, "large"));
        }
        if chance(rng, 40) {
            let mut init = large(rng, "init");
            if self.has_newer_fields && rng.bool() {
                init["restartPolicy"] = "Always".into();
            }
            self.pod["spec"]["initContainers"] = json!([init]);
        }
        for node in &mut self.nodes {
            if chance(rng, 25) {
                node["status"]["allocatable"]["pods"] = "1".into();
            }
        }
    }

    fn devices(&mut self) {
        let rng = &mut self.rng;
        let (resource, unit) = pick(
            rng,
            &[
                ("example.com/nic", ""),
                ("hugepages-1Gi", "Gi"),
                ("ephemeral-storage", "Gi"),
            ],
        );
        for node in &mut self.nodes {
            if chance(rng, 70) {
                node["status"]["allocatable"][resource] = format!("{}{unit}", rng.u8(1..=3)).into();
            }
        }
        for pod in self.pods.iter_mut().chain([&mut self.pod]) {
            // Huge pages are accepted only beside CPU or memory.
            let limits = json!({resource: format!("{}{unit}", rng.u8(1..=2)), "cpu": "100m"});
            push(
                &mut pod["spec"]["containers"],
                json!({"name": "d", "image": "i", "resources": {"limits": limits}}),
            );
        }
    }

    fn taints(&mut self) {
        let rng = &mut self.rng;
        for node in &mut self.nodes {
            for key in ["t", "u"] {
                if chance(rng, 65) {
                    let effect = pick(rng, &["NoSchedule", "NoExecute"]);
                    let taint =
                        json!({"key": key, "value": pick(rng, &["", "x"]), "effect": effect});
                    push(&mut node["spec"]["taints"], taint);
                }
            }
            if chance(rng, 20) {
                node["spec"]["unschedulable"] = true.into();
            }
        }
        let tolerations = [
            json!({"key": "t", "operator": "Exists"}),
            json!({"key": "u", "value": "x"}),
            json!({"operator": "Exists", "effect": "NoExecute"}),
            json!({"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}),
        ];
        push(
            &mut self.pod["spec"]["tolerations"],
            pick(rng, &tolerations),
        );
    }

    fn soft_taints(&mut self) {
        let rng = &mut self.rng;
        for node in &mut self.nodes {
            for key in ["v", "w"] {
                if chance(rng, 40) {
                    push(
                        &mut node["spec"]["taints"],
                        json!({"key": key, "effect": "PreferNoSchedule"}),
                    );
                }
            }
        }
        if chance(rng, 30) {
            push(
                &mut self.pod["spec"]["tolerations"],
                json!({"key": "v", "operator": "Exists"}),
            );
        }
    }

    fn require_nodes(&mut self, term: Value) {
        push(
            &mut self.pod["spec"]["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"],
            term,
        );
    }

    fn node_selector(&mut self) {
        if chance(&mut self.rng, 40) {
            self.pod["spec"]["nodeSelector"] = json!({ZONE: pick(&mut self.rng, &["a", "b"])});
        }
        for _ in 0..self.rng.u8(1..=2) {
            let rules: Vec<_> = (0..self.rng.u8(1..=2))
                .map(|_| label_rule(&mut self.rng))
                .collect();
            self.require_nodes(json!({"matchExpressions": rules}));
        }
    }

    fn node_names(&mut self) {
        let rule = |rng: &mut Rng| {
            let name = pick(rng, &["n0", "n0", "n1", "n1", "missing"]);
            json!({
                "key": "metadata.name",
                "operator": pick(rng, &["In", "In", "NotIn"]),
                "values": [name]
            })
        };
        let rules: Vec<_> = (0..pick(&mut self.rng, &[1, 1, 2]))
            .map(|_| rule(&mut self.rng))
            .collect();
        self.require_nodes(json!({"matchFields": rules}));
    }

    fn soft_node_selector(&mut self) {
        for _ in 0..self.rng.u8(1..=3) {
            let preference = json!({"matchExpressions": [label_rule(&mut self.rng)]});
            let term = json!({"weight": self.rng.u8(1..=100), "preference": preference});
            push(
                &mut self.pod["spec"]["affinity"]["nodeAffinity"][PREFERRED],
                term,
            );
        }
    }

    fn ports(&mut self) {
        let rng = &mut self.rng;
        for pod in self.pods.iter_mut().chain([&mut self.pod]) {
            let mut port = json!({"containerPort": 80, "hostPort": pick(rng, &[80, 80, 80, 81])});
            match rng.u8(..8) {
                0 => port["protocol"] = "UDP".into(),
                1 | 2 => port["hostIP"] = pick(rng, &["127.0.0.1", "127.0.0.2", "0.0.0.0"]).into(),
                _ => {}
            }
            pod["spec"]["containers"][0]["ports"] = json!([port]);
        }
    }

    /// Gives the pod to place, and some of the others, a term of affinity or anti-affinity.
    fn add_pod_terms(&mut self, list: &str, wrap: fn(&mut Rng, Value) -> Value) {
        let rng = &mut self.rng;
        let mut chosen = vec![&mut self.pod];
        for pod in &mut self.pods {
            if chance(rng, 35) {
                chosen.push(pod);
            }
        }
        for pod in chosen {
            let kind = pick(rng, &["podAffinity", "podAntiAffinity"]);
            let term = pod_term(rng, self.has_newer_fields);
            push(&mut pod["spec"]["affinity"][kind][list], wrap(rng, term));
        }
    }

    fn pod_affinity(&mut self) {
        self.add_pod_terms(REQUIRED, |_, term| term);
    }

    fn soft_pod_affinity(&mut self) {
        self.add_pod_terms(
            PREFERRED,
            |rng, term| json!({"weight": rng.u8(1..=100), "podAffinityTerm": term}),
        );
    }

    fn spread(&mut self, when_unsatisfiable: &str) {
        let rng = &mut self.rng;
        let mut constraint = json!({
            "maxSkew": pick(rng, &[1, 1, 2]), "topologyKey": pick(rng, &[HOSTNAME, ZONE]),
            "whenUnsatisfiable": when_unsatisfiable, "labelSelector": {"matchLabels": {"app": "p"}},
        });
        if self.has_newer_fields {
            match rng.u8(..6) {
                0 if when_unsatisfiable == "DoNotSchedule" => constraint["minDomains"] = 4.into(),
                1 => constraint["nodeAffinityPolicy"] = "Ignore".into(),
                2 => constraint["nodeTaintsPolicy"] = "Honor".into(),
                3 => constraint["matchLabelKeys"] = json!(["rev"]),
                _ => {}
            }
        }
        push(
            &mut self.pod["spec"]["topologySpreadConstraints"],
            constraint,
        );
    }

    /// Pods of one ReplicaSet, which the scheduler spreads by default.
    fn replicas(&mut self) {
        let owner = json!({
            "apiVersion": "apps/v1",
            "kind": "ReplicaSet",
            "name": "web",
            "uid": "1",
            "controller": true
        });
        let mut chosen = vec![&mut self.pod];
        for pod in &mut self.pods {
            if chance(&mut self.rng, 70) {
                chosen.push(pod);
            }
        }
        for pod in chosen {
            pod["metadata"]["namespace"] = "cases".into();
            pod["metadata"]["labels"]["owner"] = "web".into();
            pod["metadata"]["ownerReferences"] = json!([owner]);
        }
    }
}
