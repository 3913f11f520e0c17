//! Whether the node takes a pod that is bound to it. A refusal is final.

use k8s_openapi::api::core::v1::PodSpec;

use super::worker::Worker;
use super::{Kubelet, Work};
use crate::machinery::meta::Meta;
use crate::pod::PodExt;
use crate::pod::placement::{self, HostPort};
use crate::pod::resources::{Qos, Resources};
use crate::version::Fact;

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

/// A reason and a message.
type Verdict = Result<(), (String, String)>;

fn refuse(reason: &str, message: impl Into<String>) -> Verdict {
    Err((reason.to_owned(), message.into()))
}

impl Kubelet {
    /// Books what the pod needs, or fails it.
    pub(super) fn admit(&self, worker: &mut Worker) {
        let Err((reason, message)) = self.judge(worker) else { return };
        self.release(worker);
        self.recorder.warning(&*worker.pod, &reason, message.clone());
        let prefix = if self.version().is(Fact::SaysPodWasRejected) { "Pod was rejected: " } else { "Pod " };
        worker.fail(&reason, format!("{prefix}{message}"));
    }

    pub(super) fn release(&self, worker: &mut Worker) {
        if let Some((request, grant)) = worker.holds.take() {
            let mut state = self.state.lock();
            state.requested.subtract(&request);
            state.admitted -= 1;
            state.managers.release(grant);
        }
    }

    fn judge(&self, worker: &mut Worker) -> Verdict {
        let pod = worker.pod.clone();
        let spec = pod.pod_spec();
        if self.is_under_pressure() && !worker.is_critical() && Qos::of(spec) == Qos::BestEffort {
            let key = "node.kubernetes.io/memory-pressure".to_owned();
            let taint = k8s_openapi::api::core::v1::Taint { key, effect: "NoSchedule".into(), ..Default::default() };
            if !placement::is_tolerated(spec, &taint) {
                return refuse("Evicted", "The node had condition: [MemoryPressure]. ");
            }
        }
        self.check_sysctls(spec)?;
        let request = Resources::of_pod(spec);
        {
            let mut state = self.state.lock();
            let grant = state.managers.admit(spec).map_err(|refusal| refusal.explain(self.version()));
            worker.holds = Some((request.clone(), grant.map_err(|(reason, message)| (reason.to_owned(), message))?));
            state.requested.add(&request);
            state.admitted += 1;
        }
        while let Err(shortage) = self.check_room(&request) {
            if !worker.is_critical() || !self.preempt_one() {
                return Err(shortage);
            }
        }
        self.check_placement(worker)
    }

    fn check_sysctls(&self, spec: &PodSpec) -> Verdict {
        let allowed = |name: &str| {
            let mut patterns =
                SAFE_SYSCTLS.into_iter().chain(self.settings.allowed_unsafe_sysctls.iter().map(String::as_str));
            patterns.any(|pattern| pattern.strip_suffix('*').map_or(pattern == name, |prefix| name.starts_with(prefix)))
        };
        let mut sysctls = spec.security_context.iter().flat_map(|context| context.sysctls.iter().flatten());
        match sysctls.find(|sysctl| !allowed(&sysctl.name.replace('/', "."))) {
            Some(sysctl) => refuse("SysctlForbidden", format!("forbidden sysctl: \"{}\" not allowlisted", sysctl.name)),
            None => Ok(()),
        }
    }

    /// `request` is already booked.
    fn check_room(&self, request: &Resources) -> Verdict {
        let state = self.state.lock();
        let (mut used, mut allocatable, mut request) =
            (state.requested.clone(), self.settings.allocatable.clone(), request.clone());
        used.subtract(&request);
        // Extended resources may have been put on the Node by hand. One that it does not list is not checked.
        let extended: Vec<_> =
            request.others.keys().filter(|name| name.contains('/') && allocatable.get(name) == 0).cloned().collect();
        for name in extended {
            let node = self.nodes.named(&self.machine.name);
            let listed =
                Resources::of(node.as_ref().and_then(|node| node.status.as_ref()?.allocatable.as_ref())).get(&name);
            allocatable.set(&name, if listed == 0 { i64::MAX } else { listed });
        }
        request.set("pods", 1);
        used.set("pods", state.admitted - 1);
        let Some(short) = request.shortages(&used, &allocatable).min_by_key(|shortage| shortage.name != "pods") else {
            return Ok(());
        };
        refuse(
            &format!("OutOf{}", short.name),
            format!(
                "Node didn't have enough resource: {}, requested: {}, used: {}, capacity: {}",
                short.name, short.requested, short.used, short.capacity
            ),
        )
    }

    /// Makes room for a critical pod by failing the ordinary pod of the lowest class that asks for the most.
    fn preempt_one(&self) -> bool {
        let mut workers = self.workers.lock();
        let ordinary = workers.values_mut().filter(|worker| worker.holds.is_some() && !worker.is_critical());
        let victim = ordinary.filter(|worker| Qos::of(worker.pod.pod_spec()) != Qos::BestEffort).max_by_key(|worker| {
            let request = worker.holds.as_ref().map(|(request, _)| (request.memory, request.cpu));
            (Qos::of(worker.pod.pod_spec()) == Qos::Burstable, request)
        });
        let Some(victim) = victim else { return false };
        let message = "Preempted in order to admit critical pod";
        self.recorder.warning(&*victim.pod, "Preempting", message);
        victim.fail("Preempting", message.to_owned());
        self.release(victim);
        self.work.add(Work::Pod(victim.pod.key()));
        true
    }

    fn check_placement(&self, worker: &Worker) -> Verdict {
        let (spec, node) = (worker.pod.pod_spec(), self.nodes.named(&self.machine.name));
        let failed = |name: &str, why: &str| refuse(name, format!("Predicate {name} failed: {why}"));
        if node.as_ref().is_some_and(|node| !placement::wants(spec, node)) {
            return failed("NodeAffinity", "node(s) didn't match Pod's node affinity/selector");
        }
        let taken = |port: &HostPort| {
            let workers = self.workers.lock();
            let others = workers.values().filter(|other| other.holds.is_some());
            others.flat_map(|other| HostPort::of(other.pod.pod_spec())).any(|theirs| theirs.clashes(port))
        };
        if HostPort::of(spec).iter().any(taken) {
            return failed("NodePorts", "node(s) didn't have free ports for the requested pod ports");
        }
        if !worker.is_static
            && node.is_some_and(|node| placement::untolerated(spec, &node, &["NoExecute"]).next().is_some())
        {
            return failed("TaintToleration", "node(s) had taints that the pod didn't tolerate");
        }
        if spec.os.as_ref().is_some_and(|os| os.name != "linux") {
            return refuse("PodOSNotSupported", "Failed to admit pod as the OS field doesn't match node OS");
        }
        Ok(())
    }
}
