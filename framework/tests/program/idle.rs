//! Time in which nothing happens is free, and nothing that looks can tell.

use std::collections::BTreeSet;

use libtest_mimic::Trial;
use regex::Regex;
use serde_json::Value;

use crate::{support::scenario, trials};

pub fn tests() -> Vec<Trial> {
    trials![
        a_run_is_the_same_whether_or_not_its_leases_are_watched,
        each_check_that_could_see_a_renewal_sees_them_all,
        a_check_that_could_not_costs_no_renewals,
        a_month_takes_few_renewals_and_ends_with_a_fresh_one,
        the_cluster_version_operator_wakes_for_a_change_and_for_a_fault,
    ]
}

const NODES: &str =
    "cluster: {kubernetes: '1.34', nodes: [{role: master}, {role: worker, count: 2}]}";
const READY: &str = "- expect: {resource: nodes, conditions: {Ready: 'True'}}";
const WATCH_LEASES: &str =
    "invariants: [{always: {resource: leases, namespace: kube-node-lease, count: {min: 1}}}]";

/// Each way in which a node falls silent. The odd times keep them off the beat of the renewals.
const TROUBLES: &str = "
steps:
  - sleep: 7m3s
  - fault: {type: powerLoss, node: worker-0, for: 3m}
  - expect: {resource: node/worker-0, conditions: {Ready: Unknown}}
  - sleep: 11m1s
  - fault: {type: partition, node: worker-1, for: 2m}
  - expect: {resource: node/worker-1, conditions: {Ready: Unknown}}
  - sleep: 9m7s
  - fault: {type: error, component: kubelet, resource: leases, nth: 40, times: 30}
  - expect: {resource: nodes, conditions: {Ready: Unknown}, where: {conditions: {Ready: Unknown}}}
  - sleep: 13m4s
  - fault: {type: delayWatch, resource: leases, for: 2m}
  - sleep: 8m2s
  - fault: {type: outage, for: 2m}
  - sleep: 6m6s
  - apply:
      apiVersion: admissionregistration.k8s.io/v1
      kind: ValidatingWebhookConfiguration
      metadata: {name: nobody-listens}
      webhooks:
        - name: leases.example.com
          clientConfig: {service: {name: none, namespace: default}}
          rules: [{operations: [UPDATE], apiGroups: ['*'], apiVersions: ['*'], resources: [leases]}]
          admissionReviewVersions: [v1]
          sideEffects: None
  - expect: {resource: nodes, conditions: {Ready: Unknown}, where: {conditions: {Ready: Unknown}}}
  - delete: validatingwebhookconfigurations/nobody-listens
  - sleep: 5m9s
  - reboot: worker-1
  - sleep: 10m
  - expect: {resource: nodes, conditions: {Ready: 'True'}, count: 3}";

/// The writes of a run that passes, without their resource versions, which count all writes.
struct Trace {
    renewals: Vec<Value>,
    others: Vec<Value>,
}

fn trace_of(text: &str, options: &str) -> Trace {
    let folder = scenario(text);
    folder
        .run(&format!("run s.yaml --out out {options}"))
        .exits(0);
    let trace = folder.read("out/s/trace.jsonl");
    let trace = Regex::new(r#""resourceVersion":"\d+""#)
        .unwrap()
        .replace_all(&trace, r#""resourceVersion":"""#);
    let writes = trace.lines().map(|line| line.parse::<Value>().unwrap());
    let (renewals, others) =
        writes.partition(|it| it["namespace"] == "kube-node-lease" && it["resource"] == "leases");
    Trace { renewals, others }
}

fn a_run_is_the_same_whether_or_not_its_leases_are_watched() {
    for seed in ["--seed 1", "--seed 2"] {
        let unwatched = trace_of(&format!("{NODES}{TROUBLES}"), seed);
        let watched = trace_of(&format!("{NODES}\n{WATCH_LEASES}{TROUBLES}"), seed);
        for (ours, theirs) in unwatched.others.iter().zip(&watched.others) {
            assert_eq!(ours, theirs);
        }
        assert_eq!(unwatched.others.len(), watched.others.len());

        let all: BTreeSet<String> = watched
            .renewals
            .iter()
            .map(|write| write["object"].to_string())
            .collect();
        for write in &unwatched.renewals {
            assert!(
                all.contains(&write["object"].to_string()),
                "no kubelet would have written {write}"
            );
        }
        assert!(
            unwatched.renewals.len() * 4 < all.len(),
            "{} of {}",
            unwatched.renewals.len(),
            all.len()
        );
    }
}

fn renewals_in_ten_minutes_with(step: &str) -> usize {
    let text = format!(
        "cluster: {{kubernetes: '1.34', topology: sno}}\nsteps:\n- sleep: 10m\n- {step}\n{READY}"
    );
    trace_of(&text, "").renewals.len()
}

fn each_check_that_could_see_a_renewal_sees_them_all() {
    for step in [
        "expect: {resource: lease/master-0, namespace: kube-node-lease}",
        "expect: {resource: Lease.coordination.k8s.io, namespace: '*'}",
        "expect: {resource: writes, where: {matches: {kind: Lease, verb: update}}, count: {min: 60}}",
        "expect: {resource: writes, where: {matches: {author: 'system:node:master-0'}}, count: {min: 60}}",
        "{fault: {type: staleList, resource: leases, by: 1m}, waive: [idle-fault]}",
    ] {
        assert!(renewals_in_ten_minutes_with(step) >= 60, "{step}");
    }
}

fn a_check_that_could_not_costs_no_renewals() {
    for step in [
        "expect: {resource: leases, namespace: kube-system}",
        "expect: {resource: writes, where: {matches: {kind: Node}}}",
        "expect: {resource: writes, namespace: default}",
    ] {
        assert!(renewals_in_ten_minutes_with(step) <= 3, "{step}");
    }
}

fn a_month_takes_few_renewals_and_ends_with_a_fresh_one() {
    let steps = "- sleep: 720h\n- fault: {type: dropWatch, resource: leases}";
    let Trace { renewals, .. } = trace_of(
        &format!("cluster: {{topology: sno}}\nsteps:\n{steps}\n{READY}"),
        "",
    );
    assert!(renewals.len() < 10, "{} renewals", renewals.len());
    let last = renewals.last().unwrap();
    assert!(
        last["object"]["spec"]["renewTime"]
            .as_str()
            .unwrap()
            .starts_with("2025-01-31"),
        "{last}"
    );
}

fn the_cluster_version_operator_wakes_for_a_change_and_for_a_fault() {
    let text = "cluster: {topology: sno}
steps:
  - sleep: 72h
  - patch: {resource: deploy/machine-config-operator, namespace: openshift-machine-config-operator, with: {spec: {replicas: 2}}}
  - expect: {resource: deploy/machine-config-operator, namespace: openshift-machine-config-operator, matches: {spec: {replicas: 1}}}
  - sleep: 72h
  - fault: {type: error, component: cluster-version-operator, verb: get, resource: deployments, nth: 100, times: 1000}
  - expect: {resource: clusterversion/version, conditions: {Failing: 'True'}, within: 6h}";
    scenario(text).run("run s.yaml").exits(0);
}
