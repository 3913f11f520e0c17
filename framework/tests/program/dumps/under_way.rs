//! A dump that was taken in the middle of a rollout, or of a cluster in trouble, goes on from
//! there.

use std::collections::BTreeMap;

use libtest_mimic::Trial;
use serde_json::{Value, json};

use super::site::{
    LONG_AGO, MCO, Plan, Site, TAKEN_AT, budget, kernel_argument, list, object, pod,
};
use crate::support::Folder;
use crate::trials;

pub fn tests() -> Vec<Trial> {
    trials![
        a_rollout_goes_on_from_any_moment,
        an_update_goes_on_unless_an_operator_has_long_been_degraded,
        a_degraded_node_stays_so,
        a_node_that_has_long_been_unready_stalls_its_pool,
        a_crashing_pod_goes_on_using_up_its_budget,
        masters_wait_for_their_guards,
    ]
}

/// The objects of a traced run as they were just after the first write that `is_last` holds for.
fn objects_at(trace: &str, is_last: impl Fn(&Value) -> bool) -> Site {
    let mut objects = BTreeMap::new();
    for line in trace.lines() {
        let entry: Value = line.parse().unwrap();
        let key = ["group", "kind", "namespace", "name"].map(|field| entry[field].to_string());
        if entry["verb"] == "delete" {
            objects.remove(&key);
        } else if entry["group"] != "kubestage.io" && entry["kind"] != "CustomResourceDefinition" {
            objects.insert(key, entry["object"].clone());
        }
        if is_last(&entry["object"]) {
            return Site(objects.into_values().collect());
        }
    }
    panic!("the run never came to that")
}

fn a_rollout_goes_on_from_any_moment() {
    let folder = Folder::new().with("change.json", list(&[kernel_argument("worker")]));
    let whole = Plan::of(
        &folder,
        "--release 4.20 -f change.json --out out --show-secrets",
        0,
    );
    assert_eq!(
        whole.costs(),
        ["worker-0 1 1", "worker-1 1 1", "worker-2 1 1"]
    );
    let trace = folder.read("out/plan/trace.jsonl");
    let [second, third] = [1, 2].map(|index| whole.0["order"][index].as_str().unwrap());
    let left = |of_second: &str| {
        let mut costs = vec![format!("{second} {of_second}"), format!("{third} 1 1")];
        costs.sort();
        costs
    };
    let is_cordoned =
        |it: &Value| it["metadata"]["name"] == second && it["spec"]["unschedulable"] == true;
    let is_silent = |it: &Value| {
        it["status"]["conditions"]
            .to_string()
            .contains("NodeStatusUnknown")
    };

    let unrendered = objects_at(&trace, |it| it["metadata"]["name"] == "99-worker-audit");
    assert_eq!(unrendered.plan(&[], "", 0).costs(), whole.costs());
    assert_eq!(
        objects_at(&trace, is_cordoned).plan(&[], "", 0).costs(),
        left("1 1")
    );
    assert_eq!(
        objects_at(&trace, |it| is_cordoned(it) && is_silent(it))
            .plan(&[], "", 0)
            .costs(),
        left("0 1")
    );
    let is_starting = |it: &Value| {
        it["status"]["conditions"]
            .to_string()
            .contains("KubeletNotReady")
    };
    let rebooted = objects_at(&trace, |it| is_cordoned(it) && is_starting(it));
    assert_eq!(rebooted.plan(&[], "", 0).costs(), [format!("{third} 1 1")]);
}

fn an_update_goes_on_unless_an_operator_has_long_been_degraded() {
    let degraded_since = |time: &str| {
        let site = Site::openshift().edit("ClusterVersion", "version", |version| {
            let target = json!({"version": "4.17.3", "image": "example.com/release:2"});
            let entry =
                json!({"state": "Partial", "version": "4.17.3", "image": target["image"], "startedTime": LONG_AGO});
            version["spec"]["desiredUpdate"] = target.clone();
            version["status"]["desired"] = target;
            version["status"]["history"].as_array_mut().unwrap().insert(0, entry);
        });
        let conditions = json!([
            {"type": "Available", "status": "True"},
            {"type": "Degraded", "status": "True", "message": "a member is down", "lastTransitionTime": time},
        ]);
        let status = json!({"status": {"conditions": conditions}});
        // The second has a fake.
        site.with(["etcd", "kube-apiserver"].map(|name| {
            object(
                "config.openshift.io/v1",
                "ClusterOperator",
                name,
                status.clone(),
            )
        }))
    };
    let recovered = degraded_since(TAKEN_AT).plan(&[], "", 0);
    assert_eq!(
        recovered.costs(),
        ["m1 1 1", "m2 1 1", "m3 1 1", "w1 1 1", "w2 1 1"]
    );
    assert_eq!(recovered.0["finalRelease"], "4.17.3");
    let stuck = degraded_since(LONG_AGO).plan(&[], "", 1);
    assert_eq!(stuck.blockers(), ["upgrade: ClusterVersion version"]);
    stuck.has("blockers", "kube-apiserver").has(
        "assumptions",
        "stay so, unless the cause is modelled: etcd, kube-apiserver",
    );
}

fn a_degraded_node_stays_so() {
    let site = Site::openshift().edit("Node", "w2", |node| {
        let annotations = &mut node["metadata"]["annotations"];
        annotations[format!("{MCO}/state")] = "Degraded".into();
        annotations[format!("{MCO}/reason")] =
            "content mismatch for file \"/etc/site.conf\"".into();
    });
    let plan = site.plan(&[kernel_argument("worker")], "", 1);
    assert_eq!(plan.blockers(), ["degradedPool: MachineConfigPool worker"]);
    plan.has("blockers", "content mismatch");
    assert_eq!(plan.0["nodes"][4]["reboots"], 0);
}

fn a_node_that_has_long_been_unready_stalls_its_pool() {
    let site = Site::openshift().edit("Node", "w2", |node| {
        node["status"]["conditions"][0]["status"] = "False".into();
        node["status"]["conditions"][0]["lastTransitionTime"] = LONG_AGO.into();
    });
    let plan = site.plan(&[kernel_argument("worker")], "", 1);
    assert_eq!(plan.blockers(), ["stalledPool: MachineConfigPool worker"]);
    plan.has("blockers", "not ready: w2");
}

fn a_crashing_pod_goes_on_using_up_its_budget() {
    let healthy = || {
        let site = Site::openshift().edit("Deployment", "cart", |cart| {
            cart["spec"]["replicas"] = 2.into()
        });
        let first = &site.0[4]["metadata"];
        let second = pod(
            "shop/cart-7d9f-fghij",
            "m1",
            first["labels"].clone(),
            first["ownerReferences"].clone(),
        );
        site.with([second, budget(json!({"maxUnavailable": 1}))])
    };
    healthy().plan(&[kernel_argument("worker")], "", 0);
    let crashing = healthy().edit("Pod", "cart-7d9f-fghij", |pod| {
        pod["status"]["conditions"][0]["status"] = "False".into();
        pod["status"]["containerStatuses"][0]["ready"] = false.into();
        pod["status"]["containerStatuses"][0]["state"] =
            json!({"waiting": {"reason": "CrashLoopBackOff"}});
    });
    let plan = crashing.plan(&[kernel_argument("worker")], "", 1);
    assert_eq!(plan.blockers(), ["budget: PodDisruptionBudget shop/cart"]);
}

fn masters_wait_for_their_guards() {
    let guard = |node| {
        pod(
            &format!("openshift-etcd/etcd-guard-{node}"),
            node,
            json!({"app": "guard"}),
            json!([]),
        )
    };
    let spec = json!({"minAvailable": 2, "selector": {"matchLabels": {"app": "guard"}}});
    let budget = object(
        "policy/v1",
        "PodDisruptionBudget",
        "openshift-etcd/guard",
        json!({"spec": spec}),
    );
    let mut site = Site::openshift()
        .with(["m1", "m2", "m3"].map(guard))
        .with([budget]);
    for pod in site
        .0
        .iter_mut()
        .filter(|it| it["metadata"]["labels"]["app"] == "guard")
    {
        pod["spec"]["tolerations"] = json!([{"operator": "Exists"}]);
    }
    assert_eq!(
        site.plan(&[kernel_argument("master")], "", 0).costs(),
        ["m1 1 1", "m2 1 1", "m3 1 1"]
    );
}
