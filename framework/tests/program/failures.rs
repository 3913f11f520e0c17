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
        a_timeout_keeps_its_step_its_last_sight_and_its_trace,
        a_reboot_comes_with_its_cause_and_the_change_of_config,
        a_failed_render_says_why,
        a_failed_install_ends_the_wait_and_says_why,
        a_webhook_timeout_never_fails_a_step,
        a_hot_loop_is_found_in_kube_system_too,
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
    insta::assert_snapshot!(
        "failed_check",
        folder.run("run s.yaml --seed 7").exits(1).steady()
    );
}

fn a_broken_invariant_tells_who_broke_it() {
    let folder = scenario(
        "cluster: {release: 4.21, topology: sno}
invariants:
  - never: {resource: nodes, cel: object.spec.unschedulable}
steps:
  - patch: {resource: node/master-0, with: {spec: {unschedulable: true}}}",
    );
    insta::assert_snapshot!(
        "broken_invariant",
        folder.run("run s.yaml").exits(1).steady()
    );
}

fn a_refused_write_tells_the_servers_words() {
    let folder = scenario(
        "cluster: {release: 4.21, topology: none}\nsteps:\n  - apply: map.yaml\n  - expect: {resource: cm/Bad_Name}",
    );
    let folder = folder.with(
        "map.yaml",
        "# A comment.\napiVersion: v1\nkind: ConfigMap\nmetadata: {name: Bad_Name}",
    );
    insta::assert_snapshot!("refused_write", folder.run("run s.yaml").exits(1).steady());
}

fn a_warning_fails_only_under_strict() {
    let folder = scenario("steps:\n- expect: {resource: cm/never, absent: true}");
    folder
        .run("run s.yaml")
        .exits(0)
        .says("warning: s.yaml:2: no cm/never in namespace default has ever existed");
    folder
        .run("run s.yaml --strict")
        .exits(1)
        .says("a likely false pass");
}

fn with_component(name: &str) -> String {
    format!(
        "cluster: {{topology: sno}}\ncomponents: [{name}]\nsteps: [{{expect: {{resource: ns/default}}}}]"
    )
}

fn runs_that_panic_hang_or_die_fail_alone() {
    let names = ["panics-in-a-task", "aborts", "logs-an-error"];
    let folder = names.iter().fold(Folder::new(), |folder, name| {
        folder.with(&format!("{name}.yaml"), with_component(name))
    });
    let ran = folder
        .run("run .")
        .exits(1)
        .says("1 passed, 2 failed")
        .says("PASS    logs-an-error");
    ran.says("a component panicked: nobody awaits this task at ")
        .says("the run's process died, with signal: 6");
    scenario(&with_component("blocks-its-thread"))
        .run("run . --timeout 1s")
        .exits(1)
        .says("did not end within 1s of real time");
}

fn a_timeout_keeps_its_step_its_last_sight_and_its_trace() {
    // Idle time costs nothing, so something has to keep happening.
    let pod = "{restartPolicy: Never, containers: [{name: main, image: tick}]}";
    let every_minute = format!(
        "{{schedule: '* * * * *', jobTemplate: {{spec: {{template: {{spec: {pod}}}}}}}, concurrencyPolicy: Replace}}"
    );
    // One run is only long, and the other is stuck in a component.
    for (component, within) in [("logs-an-error", "400000m"), ("blocks-on-a-map", "1h")] {
        let folder = scenario(&format!(
            "cluster: {{topology: sno}}\ncomponents: [{component}]\nsteps:\n\
             - apply: {{apiVersion: batch/v1, kind: CronJob, metadata: {{name: tick}}, spec: {every_minute}}}\n\
             - apply: {{apiVersion: v1, kind: ConfigMap, metadata: {{name: block}}, data: {{k: v}}}}\n\
             - expect: {{resource: cm/block, matches: {{data: {{k: w}}}}, within: {within}}}"
        ));
        let ran = folder
            .run("run s.yaml --timeout 5s --out out")
            .exits(1)
            .says("did not end within 5s of real time");
        ran.says("--> s.yaml:6").says("data.k is \"v\", not \"w\"");
        assert!(
            folder
                .read("out/s/trace.jsonl")
                .contains(r#""name":"block""#)
        );
    }
}

fn machine_config(spec: &str) -> String {
    let metadata = "{name: 99-a, labels: {machineconfiguration.openshift.io/role: master}}";
    format!(
        "{{apiVersion: machineconfiguration.openshift.io/v1, kind: MachineConfig, metadata: {metadata}, spec: {spec}}}"
    )
}

fn a_reboot_comes_with_its_cause_and_the_change_of_config() {
    let with_file = |text: &str| {
        let file = format!(
            "{{path: /etc/a.conf, mode: 420, contents: {{source: 'data:,same%0A{text}%0A'}}}}"
        );
        machine_config(&format!(
            "{{config: {{ignition: {{version: 3.2.0}}, storage: {{files: [{file}]}}}}}}"
        ))
    };
    let folder = scenario(&format!(
        "cluster: {{topology: sno, day0: {}}}\nsteps:\n- apply: {}\n- expect: {{resource: hosts, matches: {{reboots: 0}}, for: 1h}}",
        with_file("old"),
        with_file("new")
    ));
    let ran = folder
        .run("run s.yaml --out out")
        .exits(1)
        .says("reboots:   master-0 at ");
    ran.says("~ file /etc/a.conf")
        .says("- old\n")
        .says("+ new\n");
    let reboots = &folder.json("out/report.json")["runs"][0]["reboots"];
    assert!(
        reboots[0]["cause"]
            .as_str()
            .unwrap()
            .contains("/etc/a.conf"),
        "{reboots}"
    );
}

fn a_failed_render_says_why() {
    let config = machine_config("{config: {ignition: {version: 9.9.9}}}");
    let text = format!(
        "cluster: {{topology: sno}}\nsteps:\n- apply: {config}\n- expect: {{resource: hosts, matches: {{reboots: 1}}}}"
    );
    scenario(&text)
        .run("run s.yaml")
        .exits(1)
        .says("MachineConfigPool/master: RenderDegraded is True (")
        .says("version");
}

fn a_failed_install_ends_the_wait_and_says_why() {
    let config = machine_config("{config: {ignition: {version: 9.9.9}}}");
    for check in [
        "resource: install, matches: {phase: Complete}",
        "resource: nodes",
        "resource: mcp",
    ] {
        let folder = scenario(&format!(
            "cluster: {{topology: sno, day0: {config}}}\nsteps:\n- install: {{}}\n- expect: {{{check}, within: 9h}}"
        ));
        folder
            .run("run s.yaml --out out")
            .exits(1)
            .says("the install has failed")
            .says("version");
        assert!(
            folder.json("out/report.json")["runs"][0]["clusterSeconds"].as_f64() < Some(3600.0)
        );
    }
}

fn a_webhook_timeout_never_fails_a_step() {
    let run = |policy: &str, fault: &str, rejected: &str| {
        scenario(&format!(
            "mocks: {{hook: [{{status: 500}}]}}\ncleanUp: false\nsteps:\n\
             - apply: {{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {{name: w}}, \
             webhooks: [{{name: w.example.com, clientConfig: {{url: 'https://hook.mock/'}}, failurePolicy: {policy}, sideEffects: None, \
             admissionReviewVersions: [v1], rules: [{{apiGroups: [''], apiVersions: [v1], resources: [secrets], operations: [CREATE]}}]}}]}}\n\
             - fault: {{type: webhookTimeout{fault}}}\n\
             - {{create: {{apiVersion: v1, kind: Secret, metadata: {{name: s}}}}{rejected}}}\n- expect: {{resource: requests, count: 1}}"
        ))
        .run("run s.yaml")
    };
    // The mock's own refusal shows that the write has reached it.
    run("Fail", "", ", rejected: {message: an error on the server}")
        .exits(0)
        .says("never struck");
    run("Fail", "", ", rejected: {message: deadline exceeded}")
        .exits(1)
        .says("requests: count 1");
    run("Ignore", "", "").exits(1).says("requests: count 1");
    run("Ignore", ", spareSteps: true", "")
        .exits(0)
        .says("never struck");
}

fn a_hot_loop_is_found_in_kube_system_too() {
    scenario(&with_component("kube-system"))
        .run("run .")
        .exits(1)
        .says("a hot loop on ConfigMap");
}

fn verify_replay_names_the_first_difference() {
    scenario(&with_component("logs-an-error"))
        .run("run . --verify-replay")
        .exits(0);
    let ran = scenario(&with_component("writes-its-pid"))
        .run("run . --verify-replay")
        .exits(1);
    ran.says("two runs of one seed differ")
        .says("second run: create of ConfigMap/pid, with data.pid = ");
}
