//! A dump lacks much, and some of it is spoilt. The cluster runs all the same, and says what it has
//! assumed.

use flate2::{Compression, write::GzEncoder};
use libtest_mimic::Trial;
use serde_json::{Value, json};

use super::site::{Site, kernel_argument, object, owned_by, pod};
use crate::support::{Folder, Ran};
use crate::trials;

pub fn tests() -> Vec<Trial> {
    trials![
        objects_keep_their_identity_and_nothing_is_collected,
        a_pod_whose_operator_is_not_there_comes_back_after_a_drain,
        a_token_without_its_account_stays,
        what_a_scrubber_has_spoilt_is_mended,
        a_rollout_gets_past_scrubbed_addresses_and_times,
        redacted_files_are_the_same_in_each_config,
        pods_alone_are_a_dump,
        a_machine_has_the_layout_of_its_sysinfo,
    ]
}

/// Runs `steps` on the dump, after it has been left alone for a while.
#[track_caller]
pub fn passes(folder: Folder, steps: &str) -> Ran {
    folder
        .with(
            "s.yaml",
            format!("cluster: {{from: dump}}\nsteps:\n- sleep: 15m\n{steps}"),
        )
        .run("run s.yaml --timeout 2m")
        .exits(0)
}

fn operated_pod() -> Value {
    pod(
        "shop/db-0",
        "w2",
        json!({"app": "db"}),
        owned_by("example.com/v1", "Database", "db"),
    )
}

fn objects_keep_their_identity_and_nothing_is_collected() {
    let orphan = pod(
        "shop/web-0",
        "w2",
        json!({"app": "web"}),
        owned_by("apps/v1", "StatefulSet", "web"),
    );
    let steps = "- expect: {resource: pods, namespace: shop, count: 3}\n\
        - expect:\n    resource: pod/cart-7d9f-abcde\n    namespace: shop\n    conditions: {Ready: 'True'}\n    matches:\n      \
        metadata: {uid: uid-of-cart-7d9f-abcde-Pod, creationTimestamp: '2024-05-02T08:00:00Z'}\n      \
        status: {containerStatuses: [{restartCount: 3, state: {running: {startedAt: '2024-05-02T08:00:00Z'}}}]}\n";
    for site in [Site::kubernetes(), Site::openshift()] {
        let ran = passes(site.with([operated_pod(), orphan.clone()]).folder(), steps);
        ran.says("so nothing is collected. Their kinds: Database, StatefulSet")
            .says("Secret (1)");
    }
}

fn a_pod_whose_operator_is_not_there_comes_back_after_a_drain() {
    let plan = Site::openshift()
        .with([operated_pod()])
        .plan(&[kernel_argument("worker")], "", 0);
    assert_eq!(plan.0["outages"][0]["workload"], "Database shop/db");
    assert_eq!(plan.0["outages"][0]["comesBack"], true);
}

fn a_token_without_its_account_stays() {
    let annotations = json!({"kubernetes.io/service-account.name": "gone", "kubernetes.io/service-account.uid": "u"});
    let fields = json!({"metadata": {"annotations": annotations}, "type": "kubernetes.io/service-account-token"});
    let site = Site::kubernetes().with([object("v1", "Secret", "shop/token", fields)]);
    passes(
        site.folder(),
        "- expect: {resource: secret/token, namespace: shop, matches: {metadata: {name: token}}}",
    );
}

fn what_a_scrubber_has_spoilt_is_mended() {
    let service = |key| {
        object(
            "v1",
            "Service",
            key,
            json!({"spec": {"clusterIP": "x.x.x.x", "ports": [{"port": 80}]}}),
        )
    };
    let schema = json!({"type": "object", "properties": {"size": {"type": "integer"}, "password": "REDACTED"}});
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}});
    let names = json!({"kind": "Vault", "plural": "vaults"});
    let spec =
        json!({"group": "example.com", "names": names, "scope": "Cluster", "versions": [version]});
    let crd = object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        "vaults.example.com",
        json!({"spec": spec}),
    );
    let site = Site::kubernetes().with([service("shop/a"), service("shop/b"), crd]);
    let steps = "- expect: {resource: services, namespace: shop, count: 2}\n\
        - create: {apiVersion: example.com/v1, kind: Vault, metadata: {name: v}, size: 1, password: 7}";
    passes(site.folder(), steps).lacks("warning");
}

fn a_rollout_gets_past_scrubbed_addresses_and_times() {
    let placeholder = json!({"ip": "x.x.x.x"});
    let site = Site::openshift().edit("Node", "w1", |node| {
        node["metadata"]["creationTimestamp"] = "2024-05-02 08:00:00+00:00".into();
        node["spec"]["podCIDR"] = "x.x.x.x/24".into();
        node["status"]["addresses"] = json!([{"type": "InternalIP", "address": "x.x.x.x"}]);
    });
    let site = site.edit("Pod", "cart-7d9f-abcde", |pod| {
        pod["status"]["podIP"] = "x.x.x.x".into();
        pod["status"]["podIPs"] = json!([placeholder, placeholder]);
    });
    let site = site.edit("Deployment", "cart", |cart| {
        cart["spec"]["template"]["spec"]["hostAliases"] = json!([placeholder])
    });
    let plan = site.plan(&[kernel_argument("worker")], "", 0);
    assert_eq!(plan.costs(), ["w1 1 1", "w2 1 1"]);
    plan.has(
        "assumptions",
        "are replaced. The kinds: Deployment, Node, Pod",
    );
}

fn redacted_files_are_the_same_in_each_config() {
    let site = Site::openshift().edit_worker_config(|config| {
        let placeholder = json!({"_REDACTED": "This field has been redacted", "length": 7});
        config["storage"]["files"][0]["contents"] = placeholder.clone();
        config["systemd"]["units"] =
            json!([{"name": "site.service", "enabled": true, "contents": placeholder}]);
    });
    let plan = site.plan(&[kernel_argument("worker")], "", 0);
    assert_eq!(
        plan.0["nodes"][3]["causes"],
        json!(["kernel arguments added: audit=1"])
    );
    assert_eq!(plan.0["warnings"], json!([]));
}

fn pods_alone_are_a_dump() {
    let plan = Site(vec![operated_pod()]).plan(&[], "", 0);
    plan.costs_nothing().has(
        "assumptions",
        "nodes that only pods name are ready, and large: w2",
    );
}

/// Eight CPUs that alternate between two sockets, with two threads in a core.
fn sysinfo() -> Vec<u8> {
    let mut files = vec![("node/node0/cpulist".to_owned(), "0,2,4,6".to_owned())];
    files.push(("node/node1/cpulist".to_owned(), "1,3,5,7".to_owned()));
    for cpu in 0..8 {
        files.push((
            format!("cpu/cpu{cpu}/topology/physical_package_id"),
            (cpu % 2).to_string(),
        ));
        files.push((
            format!("cpu/cpu{cpu}/topology/core_id"),
            (cpu % 4 / 2).to_string(),
        ));
    }
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (name, text) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        archive
            .append_data(
                &mut header,
                format!("sys/devices/system/{name}"),
                text.as_bytes(),
            )
            .unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap()
}

fn a_machine_has_the_layout_of_its_sysinfo() {
    let folder = Site::openshift()
        .folder()
        .with("dump/other-image/nodes/w1/sysinfo.tgz", sysinfo());
    let steps = "- expect: {resource: hosts/w1, cel: \"object.numaNodes.map(node, node.cpus) == ['0,2,4,6', '1,3,5,7']\"}\n\
        - expect: {resource: hosts/w2, cel: \"object.numaNodes.map(node, node.cpus) == ['0-7']\"}";
    passes(folder, steps).says("one thread in a core: m1, m2, m3, w2");
}
