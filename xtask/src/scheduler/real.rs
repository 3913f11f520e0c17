//! Gets verdicts from a real kube-scheduler, on a control plane of its own version.
//!
//! The node that a pod is bound to says too little, as ties are broken at random. So the scheduler
//! runs with its scores in the log, and the verdict is every node that has the highest. No verdict
//! is asked for twice.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::apps::v1::ReplicaSet;
use k8s_openapi::api::core::v1::{Namespace, Node, Pod};
use kube::api::{DeleteParams, Patch};
use kube::{Api, Client, ResourceExt};
use regex::Regex;
use serde_json::{from_value, json};

use super::{Case, Verdict, generate};
use crate::command::{Background, find_program};
use crate::control_plane::ControlPlane;

const TIMEOUT: Duration = Duration::from_secs(60);
/// How a node's total is logged: up to Kubernetes 1.20, and since.
const SCORE_LINE: &str =
    r#"(?:Host |final score for pod".* node=")([^" ]+)(?: => Score |" score=)(-?[0-9]+)"#;

pub struct RealScheduler {
    client: Client,
    namespaces: BTreeSet<String>,
    log: File,
    score_line: Regex,
    has_logged_scores: bool,
    probes: usize,
    _scheduler: Background,
    _plane: ControlPlane,
}

impl RealScheduler {
    pub async fn start(version: &str, cases: &[Case]) -> Result<Self> {
        let minor: u32 = version
            .split('.')
            .nth(1)
            .context("the version has no minor")?
            .parse()?;
        // Nodes and pods are to be stored as the cases give them.
        let mut flags =
            vec!["--disable-admission-plugins=ServiceAccount,TaintNodesByCondition,RuntimeClass"];
        // Old versions also listen without TLS or credentials, unless told not to.
        if minor < 20 {
            flags.push("--insecure-port=0");
        }
        let plane = ControlPlane::start_with(&flags)?;

        let mut command = Command::new(find_program("kube-scheduler")?);
        command.arg("--kubeconfig").arg(plane.kubeconfig());
        command.args([
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=1000",
            "--kube-api-burst=1000",
        ]);
        if minor < 23 {
            command.arg("--port=0");
        }
        command.arg("--vmodule=generic_scheduler=10,schedule_one=10");
        let log = plane.path("scheduler.log");

        let client = plane.client().await?;
        let pods = cases
            .iter()
            .flat_map(|case| case.pods.iter().chain([&case.pod]));
        let namespaces: BTreeSet<_> = pods.filter_map(ResourceExt::namespace).collect();
        for name in &namespaces {
            let namespace: Namespace = from_value(json!({"metadata": {"name": name}}))?;
            Api::all(client.clone())
                .create(&Default::default(), &namespace)
                .await?;
            let owner: ReplicaSet = from_value(generate::replica_set())?;
            Api::namespaced(client.clone(), name)
                .create(&Default::default(), &owner)
                .await?;
        }
        Ok(Self {
            _scheduler: Background::start(&mut command, &log)?,
            _plane: plane,
            client,
            namespaces,
            log: File::open(log)?,
            score_line: Regex::new(SCORE_LINE)?,
            has_logged_scores: false,
            probes: 0,
        })
    }

    /// Whether any score was found in the log. If none was, the log has a new form, and every tie
    /// was taken for a clear choice.
    pub fn has_logged_scores(&self) -> bool {
        self.has_logged_scores
    }

    pub async fn judge(&mut self, case: &Case) -> Result<Verdict> {
        let nodes = Api::<Node>::all(self.client.clone());
        for node in &case.nodes {
            nodes.create(&Default::default(), node).await?;
        }
        for pod in &case.pods {
            self.create(pod).await?;
        }
        self.catch_up(case.nodes.len()).await?;

        // Skip what was logged before this case's pod.
        self.new_scores()?;
        let verdict = match self.submit(&case.pod).await? {
            Verdict::Nodes(bound) => Verdict::Nodes(self.best_nodes(bound)?),
            refusal => refusal,
        };

        // Old versions lose track of a node's pods if the node goes first.
        for namespace in &self.namespaces {
            let pods = Api::<Pod>::namespaced(self.client.clone(), namespace);
            pods.delete_collection(
                &DeleteParams::default().grace_period(0),
                &Default::default(),
            )
            .await?;
        }
        self.catch_up(case.nodes.len()).await?;
        nodes
            .delete_collection(&Default::default(), &Default::default())
            .await?;
        self.catch_up(0).await?;
        Ok(verdict)
    }

    fn best_nodes(&mut self, bound: Vec<String>) -> Result<Vec<String>> {
        let scores = self.new_scores()?;
        // If only one node fits, the scheduler scores nothing.
        let Some(top) = scores.iter().map(|(_, score)| *score).max() else {
            return Ok(bound);
        };
        self.has_logged_scores = true;
        let mut best: Vec<_> = scores
            .into_iter()
            .filter(|(_, score)| *score == top)
            .map(|(node, _)| node)
            .collect();
        best.sort();
        ensure!(
            bound.iter().all(|node| best.contains(node)),
            "it went to {bound:?}, but the log favours {best:?}"
        );
        Ok(best)
    }

    /// The scores that were logged since the last call.
    fn new_scores(&mut self) -> Result<Vec<(String, i64)>> {
        let mut text = String::new();
        self.log.read_to_string(&mut text)?;
        self.score_line
            .captures_iter(&text)
            .map(|line| Ok((line[1].to_owned(), line[2].parse()?)))
            .collect()
    }

    /// Waits until the scheduler has seen every earlier write.
    ///
    /// It submits pods that fit nowhere. Pods arrive in order, so a refusal shows that all earlier
    /// ones have been seen, and its message says how many nodes have.
    async fn catch_up(&mut self, nodes: usize) -> Result<()> {
        let wanted = if nodes == 0 {
            "no nodes available".to_owned()
        } else {
            format!("0/{nodes} nodes")
        };
        let started = Instant::now();
        loop {
            self.probes += 1;
            let probe: Pod = from_value(json!({
                "metadata": {
                    "name": format!("probe-{}", self.probes),
                    "namespace": self.namespaces.first()
                },
                "spec": {
                    "nodeSelector": {"no-such": "label"},
                    "containers": [{"name": "c", "image": "i"}]
                },
            }))?;
            let verdict = self.submit(&probe).await?;
            self.api(&probe)?
                .delete(&probe.name_any(), &Default::default())
                .await?;
            if matches!(&verdict, Verdict::Message(message) if message.starts_with(&wanted)) {
                return Ok(());
            }
            ensure!(
                started.elapsed() < TIMEOUT,
                "the scheduler should see {nodes} nodes, but says {verdict:?}"
            );
        }
    }

    fn api(&self, pod: &Pod) -> Result<Api<Pod>> {
        Ok(Api::namespaced(
            self.client.clone(),
            &pod.namespace().context("a pod has no namespace")?,
        ))
    }

    async fn create(&self, pod: &Pod) -> Result<()> {
        let api = self.api(pod)?;
        api.create(&Default::default(), pod).await?;
        // A create ignores the status.
        if let Some(status) = &pod.status {
            api.patch_status(
                &pod.name_any(),
                &Default::default(),
                &Patch::Merge(json!({"status": status})),
            )
            .await?;
        }
        Ok(())
    }

    /// Creates a pod, and waits until it is bound or refused.
    async fn submit(&self, pod: &Pod) -> Result<Verdict> {
        self.create(pod).await?;
        let started = Instant::now();
        loop {
            tokio::time::sleep(Duration::from_millis(5)).await;
            let pod = self.api(pod)?.get(&pod.name_any()).await?;
            if let Some(node) = pod.spec.and_then(|spec| spec.node_name) {
                return Ok(Verdict::Nodes(vec![node]));
            }
            let mut conditions = pod
                .status
                .into_iter()
                .flat_map(|status| status.conditions)
                .flatten();
            if let Some(refusal) =
                conditions.find(|it| it.type_ == "PodScheduled" && it.status == "False")
            {
                return Ok(Verdict::Message(refusal.message.unwrap_or_default()));
            }
            ensure!(started.elapsed() < TIMEOUT, "the scheduler gave no verdict");
        }
    }
}
