//! Mistakes are refused before anything runs, with their place.

use libtest_mimic::Trial;

use crate::{
    support::{Folder, scenario, test},
    trials,
};

const EXPECT: &str = "- expect: {resource: ns/default}";

/// A name, the scenario's text, the line to point at, and a part of the message.
const MISTAKES: &[(&str, &str, usize, &str)] = &[
    (
        "a_miscapitalised_key",
        "Steps:\n- expect: {resource: ns}",
        1,
        "did you mean `steps`?",
    ),
    (
        "a_miscapitalised_check",
        "steps:\n- expect:\n    resource: ns\n    Matches: {a: 1}",
        4,
        "did you mean `matches`?",
    ),
    (
        "a_repeated_key",
        "steps:\n- expect:\n    resource: ns\n    resource: pods",
        4,
        "the key `resource` is repeated",
    ),
    (
        "no_check",
        "name: idle\nsteps:\n- sleep: 1m",
        1,
        "`idle` checks nothing",
    ),
    (
        "two_actions",
        "steps:\n- sleep: 1m\n  expect: {resource: ns}",
        3,
        "both `sleep` and `expect`",
    ),
    (
        "a_key_beside_the_wrong_action",
        "steps:\n- expect: {resource: ns}\n  copies: 2",
        3,
        "`copies` cannot stand beside `expect`",
    ),
    (
        "an_empty_check",
        "steps:\n- expect:\n    resource: ns\n    matches:",
        4,
        "`matches` is empty",
    ),
    (
        "a_kind_in_never",
        "invariants:\n- never: {resource: machineconfigpols, conditions: {Degraded: 'True'}}",
        2,
        "did you mean `machineconfigpools`?",
    ),
    (
        "a_kind_in_absent",
        "steps:\n- expect: {resource: podz/a, absent: true}",
        2,
        "did you mean `pods`?",
    ),
    (
        "a_field_in_never",
        "invariants:\n- never:\n    resource: pods\n    matches: {status: {phaze: Failed}}",
        4,
        "did you mean `phase`?",
    ),
    (
        "a_field_of_a_custom_kind",
        "invariants:\n- never: {resource: mcp, matches: {status: {degradedMachinesCount: 1}}}",
        2,
        "did you mean `degradedMachineCount`?",
    ),
    (
        "a_field_in_a_list",
        "invariants:\n- never: {resource: pods, matches: {spec: {containers: [{imag: a}]}}}",
        2,
        "no field `spec.containers[].imag`",
    ),
    (
        "a_field_in_where",
        "steps:\n- expect: {resource: nodes, where: {matches: {spec: {cordoned: true}}}, absent: true}",
        2,
        "no field `spec.cordoned`",
    ),
    (
        "a_field_in_cel",
        "invariants:\n- never: {resource: nodes, cel: object.spec.unscheduleable}",
        2,
        "did you mean `unschedulable`?",
    ),
    (
        "a_field_of_a_host",
        "invariants:\n- never: {resource: hosts, matches: {reboot: 1}}",
        2,
        "did you mean `reboots`?",
    ),
    (
        "a_map_for_a_list",
        "invariants:\n- never: {resource: nodes, matches: {spec: {taints: {key: a}}}}",
        2,
        "is a list",
    ),
    (
        "a_value_outside_an_enum",
        "invariants:\n- never: {resource: install, matches: {phase: failed}}",
        2,
        "did you mean `Failed`?",
    ),
    (
        "conditions_of_a_kind_without",
        "steps:\n- expect: {resource: cm/a, conditions: {Ready: 'True'}}",
        2,
        "has no conditions",
    ),
    (
        "a_condition_status",
        "steps:\n- expect: {resource: nodes, conditions: {Ready: Ture}}",
        2,
        "did you mean `True`?",
    ),
    (
        "a_log_of_a_kind_without",
        "steps:\n- expect: {resource: cm/a, log: x}",
        2,
        "only pods, hosts and the install",
    ),
    (
        "broken_cel",
        "steps:\n- expect: {resource: ns, cel: 'object.'}",
        2,
        "invalid CEL",
    ),
    (
        "a_broken_regex",
        "steps:\n- expect: {resource: pods, log: '('}",
        2,
        "invalid regular expression",
    ),
    (
        "a_broken_selector",
        "steps:\n- expect: {resource: pods, selector: 'a in ('}",
        2,
        "invalid selector",
    ),
    (
        "a_duration_without_a_unit",
        "steps:\n- expect: {resource: ns, within: 30}",
        2,
        "not a length of time",
    ),
    (
        "a_check_beside_absent",
        "steps:\n- expect: {resource: pods, absent: true, matches: {spec: {nodeName: a}}}",
        2,
        "under `where`",
    ),
    (
        "a_count_that_anything_meets",
        "steps:\n- expect: {resource: pods, count: {min: 0}}",
        2,
        "any number of objects would pass",
    ),
    (
        "an_unknown_value",
        "values: {pool: worker}\nsteps:\n- expect: {resource: mcp/$(pol)}",
        3,
        "did you mean `pool`?",
    ),
    (
        "a_late_install",
        "steps:\n- expect: {resource: ns}\n- install: {}",
        3,
        "only be the first step",
    ),
    (
        "a_missing_file",
        "steps:\n- apply: nowhere.yaml\n- expect: {resource: ns}",
        2,
        "nowhere.yaml: No such file",
    ),
    (
        "an_unknown_kind_to_apply",
        "steps:\n- apply: {apiVersion: v1, kind: Deployment, metadata: {name: a}}\n- expect: {resource: ns}",
        2,
        "did you mean `apps/v1`?",
    ),
    (
        "a_write_to_a_read_only_kind",
        "steps:\n- delete: hosts/master-0\n- expect: {resource: ns}",
        2,
        "read-only",
    ),
    (
        "a_bare_rejected",
        "steps:\n- delete: ns/default\n  rejected: {}",
        3,
        "needs a `code` or a `message`",
    ),
    (
        "an_unknown_release",
        "cluster: {release: 4.1}\nsteps:\n- expect: {resource: ns}",
        1,
        "release 4.1 is not known",
    ),
    (
        "an_unknown_quirk",
        "cluster: {quirks: {webhook-fail-closed: true}}\nsteps:\n- expect: {resource: ns}",
        1,
        "did you mean `webhook-fails-closed`?",
    ),
    (
        "an_unknown_component",
        "components: [abort]\nsteps:\n- expect: {resource: ns}",
        1,
        "did you mean `aborts`?",
    ),
    (
        "a_patch_without_a_target",
        "components: [{name: aborts, patches: [{resource: svc/a, with: {}}]}]\nsteps:\n- expect: {resource: ns}",
        1,
        "has no target",
    ),
    (
        "an_unknown_node",
        "cluster: {topology: sno}\nsteps:\n- reboot: master-1\n- expect: {resource: ns}",
        3,
        "no node `master-1`",
    ),
    (
        "impossible_hardware",
        "cluster:\n  nodes:\n  - role: master\n    hardware: {cpus: 0}\nsteps:\n- expect: {resource: ns}",
        4,
        "cpus",
    ),
    (
        "too_many_nodes",
        "cluster:\n  nodes: [{role: worker, count: 99999}]\nsteps:\n- expect: {resource: ns}",
        2,
        "the limit is 10000 nodes",
    ),
    (
        "a_key_that_a_fault_has_no_use_for",
        "steps:\n- fault: {type: outage, for: 1m, code: 500}\n- expect: {resource: ns}",
        2,
        "`code` means nothing",
    ),
    (
        "a_later_language",
        "version: 2\nfuture: true\nsteps:\n- expect: {resource: ns}",
        1,
        "reads version 1",
    ),
    (
        "a_key_in_a_variant",
        "steps:\n- expect: {resource: ns}\nvariants:\n  a: {step: []}",
        4,
        "did you mean `steps`?",
    ),
];

pub fn tests() -> Vec<Trial> {
    let table = MISTAKES.iter().map(|(name, text, line, message)| {
        test(module_path!(), name, move || {
            _ = scenario(text)
                .run("run .")
                .exits(2)
                .says(&format!("s.yaml:{line}:"))
                .says(message)
        })
    });
    let others = trials![
        a_mistake_shows_its_line_and_the_likely_word,
        nothing_to_run_has_its_own_exit_code,
        two_scenarios_may_not_share_a_name,
        a_file_may_not_include_itself,
        oversized_input_is_refused,
        what_multiplies_has_a_limit,
        an_argument_that_selects_nothing_is_named,
        files_of_kustomize_and_helm_are_no_scenarios_and_no_manifests,
    ];
    table.chain(others).collect()
}

fn a_mistake_shows_its_line_and_the_likely_word() {
    let ran = scenario(
        "steps:\n  - expect:\n      resource: mcp/worker\n      condition: {Updated: \"True\"}",
    )
    .run("check s.yaml");
    insta::assert_snapshot!("mistake", ran.exits(2).text);
}

fn nothing_to_run_has_its_own_exit_code() {
    let folder = Folder::new().with(
        "only/map.yaml",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}",
    );
    folder
        .run("run only")
        .exits(4)
        .says("there is no scenario in only");
    folder
        .run("run only/map.yaml")
        .exits(2)
        .says("this is not a scenario");
    let folder = scenario(&format!("steps:\n{EXPECT}"));
    folder.run("run . --filter other").exits(4);
    folder.run("run . --tag other").exits(4);
    folder.run("run . --shard 2/2").exits(4);
    folder
        .run("run elsewhere")
        .exits(2)
        .says("cannot read elsewhere");
}

fn two_scenarios_may_not_share_a_name() {
    let text = format!("name: same\nsteps:\n{EXPECT}");
    scenario(&text)
        .with("t.yaml", &text)
        .run("check .")
        .exits(2)
        .says("two scenarios are named `same`");
}

fn a_file_may_not_include_itself() {
    scenario("steps:\n- include: loop.yaml")
        .with("loop.yaml", "- include: loop.yaml")
        .run("check .")
        .exits(2)
        .says("include itself");
}

fn what_multiplies_has_a_limit() {
    let variants = |count: usize| {
        (0..count)
            .map(|number| format!("  v{number}: {{}}\n"))
            .collect::<String>()
    };
    let check = |text: String| {
        scenario(&text)
            .with("many.yaml", "- sleep: 1s\n".repeat(1000))
            .run("check s.yaml")
            .exits(2)
    };
    check(format!("steps:\n{EXPECT}\nvariants:\n{}", variants(1001)))
        .says("the limit is 1000 variants");
    check(format!(
        "steps:\n{EXPECT}\n- include: many.yaml\nvariants:\n{}",
        variants(51)
    ))
    .says("50000 steps in all the variants");
    let large = format!("values: {{a: {}}}\nsteps:\n{EXPECT}\n", "x".repeat(3 << 20));
    check(format!(
        "{large}{}",
        "- {sleep: 1s, name: $(a)}\n".repeat(30)
    ))
    .says("the limit of 64 MiB");
    check(format!("{large}variants:\n{}", variants(30))).says("the limit of 64 MiB");
    scenario(&format!("steps:\n{EXPECT}"))
        .run("run . --seeds 100001")
        .exits(2)
        .says("100000");
    scenario(&format!("steps:\n{EXPECT}\nvariants:\n{}", variants(11)))
        .run("run . --seeds 100000")
        .exits(2)
        .says("1000000 runs");
}

fn an_argument_that_selects_nothing_is_named() {
    let folder = scenario(&format!("tags: [a]\nsteps:\n{EXPECT}")).with("empty/notes.txt", "");
    let cases = [
        ("s.yaml empty", "there is no scenario in empty"),
        (
            ". --filter s --filter other",
            "`--filter other` selects no scenario",
        ),
        (". --tag a --tag b", "`--tag b` selects no scenario"),
    ];
    for (arguments, cause) in cases {
        folder
            .run(&format!("run {arguments}"))
            .exits(0)
            .says(&format!("warning: {cause}"));
        folder
            .run(&format!("run {arguments} --strict"))
            .exits(2)
            .says(cause);
    }
    folder
        .run("run . s.yaml --strict")
        .exits(0)
        .says("1 passed");
}

fn files_of_kustomize_and_helm_are_no_scenarios_and_no_manifests() {
    let folder = |applied: &str| {
        scenario(&format!("steps:\n- apply: {applied}\n{EXPECT}"))
            .with(
                "config/kustomization.yaml",
                "resources: [map.yaml]\nimages: [{name: a, newTag: b}]",
            )
            .with(
                "config/map.yaml",
                "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}",
            )
            .with(
                "chart/Chart.yaml",
                "{apiVersion: v2, name: chart, version: 1.0.0}",
            )
            .with("chart/values.yaml", "cluster: {name: a}")
            .with(
                "chart/templates/map.yaml",
                "{{- if .Values.cluster }}\nkind: ConfigMap\n{{- end }}",
            )
            .with("compose.yaml", "version: '3'\nservices: {}")
    };
    folder("config/map.yaml")
        .run("check .")
        .exits(0)
        .says("1 scenario, no mistakes");
    folder("config").run("check .").exits(0);
    let above = folder("all").with("all/base/kustomization.yaml", "resources: []");
    above
        .run("check .")
        .exits(2)
        .says("s.yaml:2:")
        .says("name the folder whose kustomization");
    folder("chart/templates")
        .run("check .")
        .exits(2)
        .says("helm template --include-crds ./chart > manifests.yaml");
}

fn oversized_input_is_refused() {
    Folder::new()
        .with("s.yaml", "#".repeat(5 << 20))
        .run("check .")
        .exits(2)
        .says("limit of 4 MiB");
    let laughs: String = (1..12)
        .map(|n| format!("  a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9)))
        .collect();
    scenario(&format!("values:\n  a0: &a0 [x]\n{laughs}steps:\n{EXPECT}"))
        .run("check .")
        .exits(2)
        .says("with aliases expanded");
    let laughs: String = (1..12)
        .map(|n| format!("  a{n}: '{}'\n", format!("$(a{})", n - 1).repeat(9)))
        .collect();
    scenario(&format!("values:\n  a0: x\n{laughs}steps:\n{EXPECT}"))
        .run("check .")
        .exits(2)
        .says("references insert more");
    scenario(&format!(
        "values: {{a: {}{}}}",
        "[".repeat(5000),
        "]".repeat(5000)
    ))
    .run("check .")
    .exits(2)
    .says("s.yaml:1:");
}
