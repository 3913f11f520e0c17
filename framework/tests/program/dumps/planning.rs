//! What `plan` tells of a change.

use libtest_mimic::Trial;
use serde_json::json;

use super::site::{
    MCO, NIGHTLY, Plan, Site, budget, file, kernel_argument, list, machine_config, object,
};
use crate::support::Folder;
use crate::trials;

pub fn tests() -> Vec<Trial> {
    trials![
        no_change_costs_nothing,
        a_kernel_argument_reboots_each_worker_once,
        an_ssh_key_reboots_none,
        a_budget_that_allows_no_eviction_is_named,
        a_pod_that_fits_nowhere_blocks,
        a_paused_pool_blocks,
        an_operators_gate_refuses_an_update,
        an_update_reboots_every_node_once,
        a_merge_that_differs_gets_a_warning_and_reboots_nothing,
        a_field_that_the_change_drops_is_removed,
        what_nothing_acts_on_is_named,
        a_saved_plan_passes_until_the_cost_changes,
        the_readme_shows_what_a_plan_prints,
        a_new_scenario_on_a_dump_passes,
        a_dump_excludes_the_keys_that_describe_a_cluster,
    ]
}

fn no_change_costs_nothing() {
    for (site, release) in [(Site::openshift(), NIGHTLY), (Site::kubernetes(), "1.29.4")] {
        let plan = site.plan(&[], "", 0);
        plan.costs_nothing();
        assert_eq!(plan.0["release"], release);
        assert_eq!(plan.0["warnings"], json!([]));
    }
}

fn a_kernel_argument_reboots_each_worker_once() {
    let plan = Site::openshift().plan(&[kernel_argument("worker")], "--boot 10m", 0);
    assert_eq!(plan.costs(), ["w1 1 1", "w2 1 1"]);
    assert_eq!(
        plan.0["nodes"][3]["causes"],
        json!(["kernel arguments added: audit=1"])
    );
    assert_eq!(plan.0["order"].as_array().unwrap().len(), 2);
    // One boot follows the other.
    assert!(
        (1200.0..1500.0).contains(&plan.0["seconds"].as_f64().unwrap()),
        "{:#}",
        plan.0
    );
    assert_eq!(plan.0["outages"][0]["workload"], "Deployment shop/cart");
    assert_eq!(plan.0["outages"][0]["comesBack"], true);
}

fn an_ssh_key_reboots_none() {
    let user = json!({"name": "core", "sshAuthorizedKeys": ["ssh-ed25519 AAAAC3Example"]});
    let config = json!({"ignition": {"version": "3.2.0"}, "passwd": {"users": [user]}});
    let plan = Site::openshift().plan(
        &[machine_config(
            "99-key",
            "worker",
            json!({"config": config}),
        )],
        "",
        0,
    );
    plan.costs_nothing().has("nodes", "SSH keys changed");
}

fn a_budget_that_allows_no_eviction_is_named() {
    let site = Site::openshift().with([budget(json!({"minAvailable": 1}))]);
    let plan = site.plan(&[kernel_argument("worker")], "", 1);
    assert_eq!(plan.blockers(), ["budget: PodDisruptionBudget shop/cart"]);
    assert_eq!(plan.costs()[0], "w1 1 0");
}

fn a_pod_that_fits_nowhere_blocks() {
    let site = Site::kubernetes();
    let mut cart = site.0[3].clone();
    cart["metadata"] = json!({"name": "cart", "namespace": "shop"});
    cart["spec"]["template"]["spec"]["containers"][0]["resources"] =
        json!({"requests": {"cpu": "9"}});
    let plan = site.plan(&[cart], "", 1);
    assert_eq!(plan.blockers(), ["unschedulable: Deployment shop/cart"]);
    plan.has("blockers", "Insufficient cpu");
}

fn a_paused_pool_blocks() {
    let site = Site::openshift().edit("MachineConfigPool", "worker", |pool| {
        pool["spec"]["paused"] = true.into()
    });
    assert_eq!(
        site.plan(&[kernel_argument("worker")], "", 1).blockers(),
        ["pausedPool: MachineConfigPool worker"]
    );
}

fn an_operators_gate_refuses_an_update() {
    let conditions = json!([
        {"type": "Available", "status": "True"},
        {"type": "Upgradeable", "status": "False", "reason": "OldDriver", "message": "replace the driver first"},
    ]);
    let storage = object(
        "config.openshift.io/v1",
        "ClusterOperator",
        "storage",
        json!({"status": {"conditions": conditions}}),
    );
    let plan = Site::openshift()
        .with([storage])
        .plan(&[], "--upgrade 4.17", 1);
    assert_eq!(plan.blockers(), ["upgradeGate: ClusterVersion version"]);
    plan.costs_nothing()
        .has("blockers", "replace the driver first");
}

fn an_update_reboots_every_node_once() {
    let plan = Site::openshift().plan(&[], "--upgrade 4.17", 0);
    assert_eq!(
        plan.costs(),
        ["m1 1 1", "m2 1 1", "m3 1 1", "w1 1 1", "w2 1 1"]
    );
    plan.has("finalRelease", "4.17.")
        .has("nodes", "OS image changed");
}

fn a_merge_that_differs_gets_a_warning_and_reboots_nothing() {
    let site = Site::openshift().edit("MachineConfig", "rendered-worker-1", |config| {
        config["spec"]["config"]["storage"]["files"][0] = file("/etc/site.conf", "data:,b");
    });
    let plan = site.plan(&[], "", 0);
    plan.costs_nothing()
        .has("warnings", "differs from rendered-worker-1")
        .has("warnings", "/etc/site.conf");
}

fn a_field_that_the_change_drops_is_removed() {
    let site = Site::openshift().edit("MachineConfigPool", "worker", |pool| {
        let applied = json!({"spec": {"paused": true}}).to_string();
        pool["metadata"]["annotations"] =
            json!({"kubectl.kubernetes.io/last-applied-configuration": applied});
        pool["spec"]["paused"] = true.into();
    });
    let metadata = json!({"name": "worker"});
    let pool = json!({"apiVersion": format!("{MCO}/v1"), "kind": "MachineConfigPool", "metadata": metadata, "spec": {}});
    assert_eq!(
        site.plan(&[pool, kernel_argument("worker")], "", 0).costs(),
        ["w1 1 1", "w2 1 1"]
    );
}

fn what_nothing_acts_on_is_named() {
    let profile = |isolated: &str| {
        let spec = json!({"cpu": {"reserved": "0", "isolated": isolated}});
        json!({"apiVersion": "performance.openshift.io/v2", "kind": "PerformanceProfile", "metadata": {"name": "p"}, "spec": spec})
    };
    let gadget = object("example.com/v1", "Gadget", "shop/g", json!({}));
    let plan = Site::openshift()
        .with([profile("1-3"), gadget])
        .plan(&[profile("1-7")], "", 0);
    assert_eq!(
        plan.0["ignoredInChange"],
        json!(["PerformanceProfile.performance.openshift.io"])
    );
    plan.has("ignored", "Gadget.example.com");

    let widget =
        json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "w"}});
    let folder = Folder::new().with("w.json", widget.to_string());
    folder
        .run("plan --topology sno -f w.json")
        .exits(2)
        .says("it comes with `--component not-idempotent`");
}

fn a_saved_plan_passes_until_the_cost_changes() {
    let folder = Site::openshift()
        .folder()
        .with("change.json", list(&[kernel_argument("worker")]));
    let plan = Plan::of(
        &folder,
        "--from dump -f change.json --out out --save saved/plan.yaml",
        0,
    );
    assert_eq!(folder.json("out/plan.json"), plan.0);
    assert!(folder.read("out/report.html").contains("99-worker-audit"));
    folder.run("run saved/plan.yaml").exits(0).says("assumed: ");
    let folder = folder.with("change.json", list(&[kernel_argument("master")]));
    folder.run("run saved/plan.yaml").exits(1).says("hosts/m1");
}

fn the_readme_shows_what_a_plan_prints() {
    let readme = include_str!("../../../../README.md");
    let (_, example) = readme
        .split_once("$ kubestage plan --from must-gather -f audit.yaml\n")
        .unwrap();
    let shown = example
        .lines()
        .take_while(|line| *line != "```")
        .filter(|line| !line.ends_with("..."));
    let folder = Site::openshift()
        .folder()
        .with("audit.yaml", list(&[kernel_argument("worker")]));
    let printed = folder.run("plan --from dump -f audit.yaml").exits(0).text;
    // Any change to the fakes would move the times.
    let time = regex::Regex::new(r"\b(\d+[ms])+ *").unwrap();
    for line in shown {
        assert!(
            time.replace_all(&printed, "")
                .contains(&*time.replace_all(line, "")),
            "`{line}` is not in:\n{printed}"
        );
    }
}

fn a_new_scenario_on_a_dump_passes() {
    let folder = Site::openshift().folder();
    folder.run("new bugs/first.yaml --from dump").exits(0);
    assert!(folder.read("bugs/first.yaml").contains("../dump"));
    folder.run("run bugs/first.yaml").exits(0);
}

fn a_dump_excludes_the_keys_that_describe_a_cluster() {
    let folder = Site::kubernetes().folder().with(
        "s.yaml",
        "cluster: {from: dump, topology: sno}\nsteps: [{sleep: 1s}]",
    );
    folder
        .run("check s.yaml")
        .exits(2)
        .says("topology")
        .says("s.yaml:1");
    let folder = folder.with("notes/a.txt", "text");
    folder
        .run("plan --from notes")
        .exits(2)
        .says("cannot use notes as a dump: it holds no Kubernetes objects");
}
