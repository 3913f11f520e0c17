//! The explorer finds and shrinks each classic bug, and leaves the corrected controllers alone.

use libtest_mimic::Trial;

use crate::{
    support::{Folder, scenario, test},
    trials, widgets,
};

/// Enough to find each bug. `KUBESTAGE_EXPLORE_RUNS` raises it for the corrected twins.
const RUNS: &str = "64";

/// What must be among the findings of each controller.
const FINDINGS: [&str; 5] = [
    "there are 2 of configmaps/kept*, and 1 in the clean run",
    "there are 1 of configmaps/dropped, and 0 in the clean run",
    "data.size of configmaps/kept is \"2\", and \"1\" in the clean run",
    "there are 1 of configmaps/dropped, and 0 in the clean run",
    "a hot loop on Widget",
];

/// On plain Kubernetes, whose hundreds of runs start four times as fast. The other tests here
/// explore OpenShift.
fn life_of(controller: &str) -> Folder {
    let life = include_str!("widgets/life.yaml").replace("CONTROLLER", controller);
    scenario(&life.replace("cluster: {", "cluster: {kubernetes: '1.34', "))
}

pub fn tests() -> Vec<Trial> {
    let pairs = widgets::NAMES
        .into_iter()
        .zip(FINDINGS)
        .flat_map(|(name, finding)| {
            let found = test(
                module_path!(),
                &format!("{name}_is_found_and_shrunk"),
                move || is_found(name, finding),
            );
            let spared = test(
                module_path!(),
                &format!("{name}_corrected_raises_no_alarm"),
                move || {
                    let runs = std::env::var("KUBESTAGE_EXPLORE_RUNS").unwrap_or("24".into());
                    life_of(&format!("{name}-corrected"))
                        .run(&format!("explore s.yaml --runs {runs}"))
                        .exits(0)
                        .says("0 findings");
                },
            );
            [found, spared]
        });
    pairs
        .chain(trials![
            shards_split_the_plans,
            only_exact_kinds_and_paths_are_left_out,
            a_slow_loop_is_found_also_where_the_cluster_never_settles,
            a_slip_under_explore_is_refused,
            a_sites_folder_is_explored_in_the_order_in_which_it_is_applied,
        ])
        .collect()
}

fn is_found(controller: &str, description: &str) {
    let folder = life_of(controller);
    folder.run("run s.yaml --strict").exits(0);
    let ran = folder
        .run(&format!("explore s.yaml --runs {RUNS}"))
        .exits(1);
    let summary = folder.json("findings/explore.json");
    let mut findings = summary["scenarios"][0]["findings"]
        .as_array()
        .unwrap()
        .iter();
    let finding = findings
        .find(|finding| {
            finding["description"]
                .as_str()
                .unwrap()
                .contains(description)
        })
        .expect(&ran.text);
    assert_eq!(
        finding["faults"].as_array().unwrap().len(),
        1,
        "{}",
        ran.text
    );

    // The saved file stands alone: it fails elsewhere too, and passes with the corrected
    // controller.
    let saved = folder.read(finding["file"].as_str().unwrap());
    Folder::new()
        .with("saved.yaml", &saved)
        .run("run saved.yaml")
        .exits(1);
    let corrected = saved.replace(
        &format!(" {controller}\n"),
        &format!(" {controller}-corrected\n"),
    );
    if !saved.contains("generateName") {
        Folder::new()
            .with("saved.yaml", corrected)
            .run("run saved.yaml")
            .exits(0);
    }
}

fn only_exact_kinds_and_paths_are_left_out() {
    for (component, field) in [
        ("role", "rules of clusterroles"),
        ("reason", "data.reason of configmaps"),
    ] {
        let folder = scenario(&format!(
            "cluster: {{topology: sno}}\ncomponents: [{component}-tells-restarts]\nexplore: {{faults: [crashAfterWrite]}}\n\
             steps:\n- apply: {{apiVersion: v1, kind: ConfigMap, metadata: {{name: trigger}}}}\n- expect: {{resource: cm/trigger}}"
        ));
        folder.run("explore s.yaml --runs 2").exits(1).says(field);
        folder
            .run("run findings/s")
            .exits(1)
            .says("the state of a clean run");
    }
}

fn a_slow_loop_is_found_also_where_the_cluster_never_settles() {
    let folder = scenario(
        "cluster: {topology: sno}\ncomponents: [keeps-writing]\nimages: {fails: {run: 1s, exit: 1}}\nsteps:\n\
         - create: {apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {containers: [{name: c, image: fails}]}}\n  copies: 40\n\
         - expect: {resource: cm/tick, for: 1m}",
    );
    folder
        .run("explore s.yaml --runs 1")
        .exits(1)
        .says("ConfigMap/tick");
    folder.run("run findings/s").exits(1).says("did not settle");
}

fn a_slip_under_explore_is_refused() {
    let explore = |narrowing: &str| {
        scenario(&format!("cluster: {{topology: sno}}\nexplore: {narrowing}\nsteps: [{{expect: {{resource: ns}}}}]"))
            .run("explore s.yaml --runs 1")
    };
    explore("{components: [kubelt]}")
        .exits(2)
        .says("s.yaml:2:")
        .says("did you mean `kubelet`?");
    explore("{faults: [webhookTimeout]}")
        .exits(2)
        .says("nothing to aim `webhookTimeout` at");
}

fn shards_split_the_plans() {
    let folder = life_of("hot-loop-corrected");
    // Each shard makes the four clean runs too.
    folder
        .run("explore s.yaml --runs 5 --shard 1/2")
        .exits(0)
        .says("in 7 runs");
    folder
        .run("explore s.yaml --runs 5 --shard 2/2")
        .exits(0)
        .says("in 6 runs");
}

fn a_sites_folder_is_explored_in_the_order_in_which_it_is_applied() {
    let folder =
        scenario("cluster: {topology: none}\nsteps:\n- apply: site\n- expect: {resource: ns/shop}")
            .with(
                "site/a.yaml",
                "{apiVersion: v1, kind: ConfigMap, metadata: {name: prices, namespace: shop}}",
            )
            .with(
                "site/b.yaml",
                "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}",
            );
    folder
        .run("explore s.yaml --runs 1")
        .exits(0)
        .says("0 findings");
}
