//! What a failure tells, and that one run's trouble stays its own.

use libtest_mimic::Trial;

use crate::{
    support::{Folder, scenario},
    trials,
};

pub fn tests() -> Vec<Trial> {
    trials![
        a_failed_check_tells_what_it_saw_and_what_else_was_wrong,
        a_broken_invariant_tells_who_broke_it,
        a_refused_write_tells_the_servers_words,
        a_warning_fails_only_under_strict,
        runs_that_panic_hang_or_die_fail_alone,
        verify_replay_names_the_first_difference,
    ]
}

fn a_failed_check_tells_what_it_saw_and_what_else_was_wrong() {
    let folder = scenario(
        "name: web
cluster: {release: 4.21, topology: sno}
components: [logs-an-error]
steps:
  - apply:
      apiVersion: v1
      kind: Pod
      metadata: {name: web}
      spec: {nodeSelector: {disk: ssd}, containers: [{name: web, image: web}]}
  - expect:
      resource: pod/web
      matches: {status: {phase: Running}}
      within: 2m",
    );
    insta::assert_snapshot!("failed_check", folder.run("run s.yaml --seed 7").exits(1).steady());
}

fn a_broken_invariant_tells_who_broke_it() {
    let folder = scenario(
        "cluster: {release: 4.21, topology: sno}
invariants:
  - never: {resource: nodes, cel: object.spec.unschedulable}
steps:
  - patch: {resource: node/master-0, with: {spec: {unschedulable: true}}}",
    );
    insta::assert_snapshot!("broken_invariant", folder.run("run s.yaml").exits(1).steady());
}

fn a_refused_write_tells_the_servers_words() {
    let folder = scenario(
        "cluster: {release: 4.21, topology: none}\nsteps:\n  - apply: map.yaml\n  - expect: {resource: cm/Bad_Name}",
    );
    let folder = folder.with("map.yaml", "# A comment.\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: Bad_Name}");
    insta::assert_snapshot!("refused_write", folder.run("run s.yaml").exits(1).steady());
}

fn a_warning_fails_only_under_strict() {
    let folder = scenario("steps:\n- expect: {resource: cm/never, absent: true}");
    folder.run("run s.yaml").exits(0).says("warning: s.yaml:2: no cm/never in namespace default has ever existed");
    folder.run("run s.yaml --strict").exits(1).says("a likely false pass");
}

fn with_component(name: &str) -> String {
    format!("cluster: {{topology: sno}}\ncomponents: [{name}]\nsteps: [{{expect: {{resource: ns/default}}}}]")
}

fn runs_that_panic_hang_or_die_fail_alone() {
    let names = ["panics-in-a-task", "aborts", "logs-an-error"];
    let folder =
        names.iter().fold(Folder::new(), |folder, name| folder.with(&format!("{name}.yaml"), with_component(name)));
    let ran = folder.run("run .").exits(1).says("1 passed, 2 failed").says("PASS    logs-an-error");
    ran.says("a component panicked: nobody awaits this task at ").says("the run's process died, with signal: 6");
    scenario(&with_component("blocks-its-thread"))
        .run("run . --timeout 1s")
        .exits(1)
        .says("did not end within 1s of real time");
}

fn verify_replay_names_the_first_difference() {
    scenario(&with_component("logs-an-error")).run("run . --verify-replay").exits(0);
    let ran = scenario(&with_component("writes-its-pid")).run("run . --verify-replay").exits(1);
    ran.says("two runs of one seed differ").says("second run: create of ConfigMap/pid, with data.pid = ");
}
