//! Decides whether the node takes a pod that is bound to it.
//!
//! The checks go in the order of the real kubelet's admit handlers: memory pressure, sysctls,
//! topology, operating system, resources, node affinity, host ports and taints. A pod that passes
//! holds its share of the node until it ends. A rejection is final: the pod fails, and no scheduler
//! looks at it again. A critical pod that lacks only room preempts other pods.
//!
//! Upstream: `k8s.io/kubernetes/pkg/kubelet/kubelet.go`,
//! `k8s.io/kubernetes/pkg/kubelet/lifecycle/predicate.go`.
//!
//! Differences: disk and PID pressure are not modelled. There are no checks for AppArmor, for
//! `supplementalGroupsPolicy` or for a node that is shutting down.

use k8s_openapi::api::core::v1::{Pod, PodSpec, Taint};

use super::preemption::{self, Candidate, Lack};
use super::worker::{Admitted, Failure, Worker};
use super::{Kubelet, Work};
use crate::machinery::meta::Meta;
use crate::pod::PodExt;
use crate::pod::placement::{self, HostPort};
use crate::pod::resources::{Qos, Resources, Shortage};
use crate::version::Fact;

/// The sysctls that any pod may set.
const SAFE_SYSCTLS: [&str; 13] = [
    "kernel.shm_rmid_forced",
    "net.ipv4.ip_local_port_range",
    "net.ipv4.ip_local_reserved_ports",
    "net.ipv4.ip_unprivileged_port_start",
    "net.ipv4.ping_group_range",
    "net.ipv4.tcp_fin_timeout",
    "net.ipv4.tcp_keepalive_intvl",
    "net.ipv4.tcp_keepalive_probes",
    "net.ipv4.tcp_keepalive_time",
    "net.ipv4.tcp_notsent_lowat",
    "net.ipv4.tcp_rmem",
    "net.ipv4.tcp_syncookies",
    "net.ipv4.tcp_wmem",
];

/// The error is why the pod is rejected.
type Verdict = Result<(), Failure>;

fn reject(reason: &str, message: impl Into<String>) -> Verdict {
    Err(Failure::new(reason, message))
}

impl Kubelet {
    /// Books what the pod needs, or fails it.
    pub(super) fn admit(&self, worker: &mut Worker) {
        let Err(Failure { reason, message }) = self.check_and_book(worker) else {
            return;
        };
        tracing::debug!(
            pod = %worker.pod.key(),
            node = %self.machine.name,
            %reason,
            cause = %message,
            "rejected the pod"
        );
        self.release(worker);
        self.recorder
            .warning(&*worker.pod, &reason, message.clone());
        let prefix = if self.version().is(Fact::SaysPodWasRejected) {
            "Pod was rejected: "
        } else {
            "Pod "
        };
        worker.fail(&reason, format!("{prefix}{message}"));
    }

    /// Gives back all that the pod holds of the node.
    pub(super) fn release(&self, worker: &mut Worker) {
        if let Some(Admitted { request, grant }) = worker.admitted.take() {
            let mut state = self.state.lock();
            state.requested.subtract(&request);
            state.admitted -= 1;
            state.managers.release(grant);
        }
    }

    /// After a rejection the pod may still hold what it has been given so far.
    fn check_and_book(&self, worker: &mut Worker) -> Verdict {
        let pod = worker.pod.clone();
        let spec = pod.pod_spec();
        self.check_memory_pressure(worker)?;
        self.check_sysctls(spec)?;
        let request = Resources::of_pod(spec);
        {
            let mut state = self.state.lock();
            let grant = state.managers.admit(spec).map_err(|refusal| {
                let (reason, message) = refusal.explain(self.version());
                Failure::new(reason, message)
            })?;
            state.book(worker, request.clone(), grant);
        }
        check_os(&pod)?;
        let Some((lack, rejection)) = self.lack_of_room(&request) else {
            return self.check_placement(worker);
        };
        if !worker.is_critical() {
            return Err(rejection);
        }
        // No pod is preempted for one that could not run here anyway.
        self.check_placement(worker)?;
        self.preempt(worker, &lack)
    }

    /// A node that is short of memory takes no BestEffort pod, unless that is critical or tolerates
    /// the pressure.
    fn check_memory_pressure(&self, worker: &Worker) -> Verdict {
        let spec = worker.pod.pod_spec();
        if !self.is_under_pressure() || worker.is_critical() || Qos::of(spec) != Qos::BestEffort {
            return Ok(());
        }
        let key = "node.kubernetes.io/memory-pressure".to_owned();
        let taint = Taint {
            key,
            effect: "NoSchedule".into(),
            ..Taint::default()
        };
        if placement::is_tolerated(spec, &taint) {
            return Ok(());
        }
        reject("Evicted", "The node had condition: [MemoryPressure]. ")
    }

    fn check_sysctls(&self, spec: &PodSpec) -> Verdict {
        let allowed = |name: &str| {
            let mut patterns = SAFE_SYSCTLS.into_iter().chain(
                self.settings
                    .allowed_unsafe_sysctls
                    .iter()
                    .map(String::as_str),
            );
            patterns.any(|pattern| {
                pattern
                    .strip_suffix('*')
                    .map_or(pattern == name, |prefix| name.starts_with(prefix))
            })
        };
        let mut sysctls = spec
            .security_context
            .iter()
            .flat_map(|context| context.sysctls.iter().flatten());
        match sysctls.find(|sysctl| !allowed(&sysctl.name.replace('/', "."))) {
            Some(sysctl) => reject(
                "SysctlForbidden",
                format!("forbidden sysctl: \"{}\" not allowlisted", sysctl.name),
            ),
            None => Ok(()),
        }
    }

    /// What the node lacks for `request`, which is already booked, and the rejection that an
    /// ordinary pod gets for that.
    fn lack_of_room(&self, request: &Resources) -> Option<(Lack, Failure)> {
        let state = self.state.lock();
        let mut used = state.requested.clone();
        let mut allocatable = self.settings.allocatable.clone();
        let mut request = request.clone();
        used.subtract(&request);
        // Extended resources may have been put on the Node by hand. One that it does not list is
        // not checked.
        let extended: Vec<_> = request
            .others
            .keys()
            .filter(|name| name.contains('/') && allocatable.get(name) == 0)
            .cloned()
            .collect();
        for name in extended {
            let node = self.nodes.named(&self.machine.name);
            let listed = Resources::of(
                node.as_ref()
                    .and_then(|node| node.status.as_ref()?.allocatable.as_ref()),
            )
            .get(&name);
            allocatable.set(&name, if listed == 0 { i64::MAX } else { listed });
        }
        request.set("pods", 1);
        used.set("pods", state.admitted - 1);
        let mut shortages: Vec<_> = request.shortages(&used, &allocatable).collect();
        // The kubelet checks the number of pods first, and reports only the first shortage.
        shortages.sort_by_key(|shortage| shortage.name != "pods");
        let Shortage {
            name,
            requested,
            used,
            capacity,
        } = shortages.first()?;
        let message = format!(
            "Node didn't have enough resource: {name}, requested: {requested}, used: {used}, capacity: {capacity}"
        );
        let missing = |short: &Shortage| {
            short
                .requested
                .saturating_sub(short.capacity.saturating_sub(short.used))
        };
        let lack = Lack(
            shortages
                .iter()
                .map(|short| (short.name.to_owned(), missing(short)))
                .collect(),
        );
        Some((lack, Failure::new(&format!("OutOf{name}"), message)))
    }

    /// Stops other pods to make room for a critical one, or none if that would not be enough.
    fn preempt(&self, critical: &Worker, lack: &Lack) -> Verdict {
        let mut workers = self.workers.lock();
        let candidates: Vec<_> = workers
            .values()
            .filter_map(|worker| as_candidate(worker, critical))
            .collect();
        let victims = match preemption::victims(&candidates, lack) {
            Ok(victims) => victims,
            Err(Lack(uncovered)) => {
                let list: Vec<_> = uncovered
                    .iter()
                    .map(|(name, amount)| format!("(res: {name}, q: {amount}), "))
                    .collect();
                let message = format!(
                    "Unexpected error while attempting to recover from admission failure: preemption: error finding a set \
                     of pods to preempt: no set of running pods found to reclaim resources: [{}]",
                    list.concat()
                );
                return reject("UnexpectedAdmissionError", message);
            }
        };
        for Candidate { key, .. } in victims {
            let Some(victim) = workers.get_mut(key) else {
                continue;
            };
            tracing::debug!(
                pod = %key,
                node = %self.machine.name,
                critical_pod = %critical.pod.key(),
                "preempting the pod for a critical one"
            );
            let message = "Preempted in order to admit critical pod";
            self.recorder.warning(&*victim.pod, "Preempting", message);
            victim.fail("Preempting", message.to_owned());
            victim.is_preempted = true;
            self.release(victim);
            self.work.add(Work::Pod(key.clone()));
        }
        Ok(())
    }

    /// Checks again what the scheduler's filters have checked: node affinity, host ports and
    /// NoExecute taints.
    fn check_placement(&self, worker: &Worker) -> Verdict {
        let spec = worker.pod.pod_spec();
        let node = self.nodes.named(&self.machine.name);
        let failed =
            |name: &str, why: &str| reject(name, format!("Predicate {name} failed: {why}"));
        if node
            .as_ref()
            .is_some_and(|node| !placement::wants(spec, node))
        {
            return failed(
                "NodeAffinity",
                "node(s) didn't match Pod's node affinity/selector",
            );
        }
        let taken = |port: &HostPort| {
            let workers = self.workers.lock();
            let others = workers.values().filter(|other| other.admitted.is_some());
            others
                .flat_map(|other| HostPort::of(other.pod.pod_spec()))
                .any(|theirs| theirs.clashes(port))
        };
        if HostPort::of(spec).iter().any(taken) {
            return failed(
                "NodePorts",
                "node(s) didn't have free ports for the requested pod ports",
            );
        }
        let is_untolerated = |node: &_| {
            placement::untolerated(spec, node, &["NoExecute"])
                .next()
                .is_some()
        };
        if !worker.is_static && node.as_deref().is_some_and(is_untolerated) {
            return failed(
                "TaintToleration",
                "node(s) had taints that the pod didn't tolerate",
            );
        }
        Ok(())
    }
}

fn check_os(pod: &Pod) -> Verdict {
    if pod
        .label_map()
        .get("kubernetes.io/os")
        .is_some_and(|os| os != "linux")
    {
        let message =
            "Failed to admit pod as the `kubernetes.io/os` label doesn't match node label";
        return reject("PodOSSelectorNodeLabelDoesNotMatch", message);
    }
    if pod
        .pod_spec()
        .os
        .as_ref()
        .is_some_and(|os| os.name != "linux")
    {
        return reject(
            "PodOSNotSupported",
            "Failed to admit pod as the OS field doesn't match node OS",
        );
    }
    Ok(())
}

/// The `critical` pod may preempt any ordinary pod, and a critical one of a lower priority.
fn as_candidate(worker: &Worker, critical: &Worker) -> Option<Candidate> {
    let priorities = worker
        .pod
        .pod_spec()
        .priority
        .zip(critical.pod.pod_spec().priority);
    let may_go = !worker.is_critical() || priorities.is_some_and(|(its, other)| its < other);
    if !may_go {
        return None;
    }
    let mut request = worker.admitted.as_ref()?.request.clone();
    request.set("pods", 1);
    Some(Candidate {
        key: worker.pod.key(),
        class: Qos::of(worker.pod.pod_spec()),
        request,
    })
}
