//! Plain Kubernetes, nodes that come and go, and linked operators that take their process for their
//! own.

use libtest_mimic::Trial;

use crate::{support::scenario, trials};

pub fn tests() -> Vec<Trial> {
    trials![
        a_pods_stop_is_a_real_sigterm_with_its_grace_period,
        an_operator_that_exits_the_process_is_sent_to_program,
        a_finding_on_plain_kubernetes_replays_there,
        no_node_leaves_during_the_install,
        what_does_not_fit_the_cluster_is_refused_at_its_line,
    ]
}

fn a_pods_stop_is_a_real_sigterm_with_its_grace_period() {
    let text = "cluster: {kubernetes: '1.34', topology: sno}
components: [heeds-sigterm]
steps:
  - patch: {resource: deployment/heeds-sigterm, namespace: heeds-sigterm, with: {spec: {replicas: 0}}}
  - expect: {resource: cm/farewell, within: 11s}
  - expect: {resource: pods, namespace: heeds-sigterm, absent: true, within: 5s}";
    scenario(text)
        .run("run . --strict --verify-replay")
        .exits(0);
}

fn an_operator_that_exits_the_process_is_sent_to_program() {
    let text = "cluster: {kubernetes: '1.34', topology: none}\ncomponents: [exits]\nsteps: [{expect: {resource: ns/default}}]";
    scenario(text)
        .run("run .")
        .exits(1)
        .says("linked code that calls `exit` must run as a `program`");
}

fn a_finding_on_plain_kubernetes_replays_there() {
    let life = include_str!("widgets/life.yaml").replace("CONTROLLER", "not-idempotent");
    let folder = scenario(&life.replace("cluster: {", "cluster: {kubernetes: '1.30', "));
    folder
        .run("explore s.yaml --runs 60 --quirk no-policy-gate=true")
        .exits(1)
        .says("FOUND");
    folder
        .run("run findings")
        .exits(1)
        .says("Kubernetes 1.30.14: no quirks");
}

fn no_node_leaves_during_the_install() {
    let text = "cluster: {kubernetes: '1.34'}\nsteps: [{install: {}}, {leave: worker-2}, {expect: {resource: install}}]";
    scenario(text)
        .run("run .")
        .exits(1)
        .says("worker-2 cannot leave while the installer waits for it");
}

fn what_does_not_fit_the_cluster_is_refused_at_its_line() {
    let plain = "{kubernetes: '1.34', topology: sno}";
    for (cluster, step, line, expected) in [
        (
            "{kubernetes: '1.12'}",
            "sleep: 1s",
            1,
            "`1.12` is not a known version of Kubernetes",
        ),
        (
            "{release: 1.30}",
            "sleep: 1s",
            1,
            "for plain Kubernetes, write `kubernetes: \"1.30\"`",
        ),
        (
            "{release: '4.15', kubernetes: '1.34'}",
            "sleep: 1s",
            1,
            "give one of the two",
        ),
        (
            "{kubernetes: 1.30, quirks: {no-policy-gate: true}}",
            "sleep: 1s",
            1,
            "is a quirk of OpenShift",
        ),
        (
            "{nodes: [{role: master, kubelet: {maxPods: 5}}]}",
            "sleep: 1s",
            1,
            "put a KubeletConfig under `day0`",
        ),
        (
            "{topology: none}",
            "join: {role: worker}",
            3,
            "has no config to give a new one",
        ),
        (
            plain,
            "upgrade: '4.21'",
            3,
            "only OpenShift can be upgraded",
        ),
        (
            plain,
            "expect: {resource: machineconfigpools}",
            3,
            "machineconfigpools",
        ),
        (
            plain,
            "fault: {type: crash, component: multus}",
            3,
            "`multus` is no component",
        ),
        (
            plain,
            "join: {role: worker, names: [master-0]}",
            3,
            "already a node called `master-0`",
        ),
        (
            plain,
            "join: {role: worker, count: 4000000000}",
            3,
            "the limit is 10000 nodes",
        ),
        (
            plain,
            "leave: master-1",
            3,
            "the cluster has no node `master-1` by this step",
        ),
    ] {
        let text =
            format!("cluster: {cluster}\nsteps:\n- {step}\n- expect: {{resource: ns/default}}");
        scenario(&text)
            .run("check .")
            .exits(2)
            .says(&format!("s.yaml:{line}:"))
            .says(expected);
    }
}
