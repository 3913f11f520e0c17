//! What each part of the language means. Every case has a twin that must fail, so that none passes
//! for free.

use libtest_mimic::Trial;

use crate::support::{scenario, test};

const MAP: &str =
    "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, labels: {app: x}}, data: {v: '1'}}";
const POD: &str = "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {restartPolicy: Never, containers: [{name: c, image: job}]}}";
const SET: &str = "patch: {resource: cm/a, with: {data: {v:";

/// A name; a scenario that passes; and a change to it, from and to, with a part of the failure that
/// this brings.
const CASES: &[(&str, &str, [&str; 3])] = &[
    (
        "expect_needs_every_selected_object",
        "steps:\n- {create: MAP, copies: 3}\n- label: {resource: cm/a-1, with: {app: y1}}\n\
         - expect: {resource: cm, selector: app=x, count: 2, matches: {metadata: {labels: {app: x}}}}",
        [
            "app=x, count: 2",
            "app, count: 3",
            "ConfigMap/a-1 in default: metadata.labels.app is \"y1\"",
        ],
    ),
    (
        "a_selector_that_matches_nothing_fails",
        "steps:\n- apply: MAP\n- expect: {resource: cm, selector: {app: x}}",
        ["selector: {app: x}", "selector: {app: z}", "no such object"],
    ),
    (
        "steps_state_order_in_time",
        "steps:\n- apply: MAP\n- SET '2'}}}\n- expect: {resource: cm/a, matches: {data: {v: '2'}}}",
        [
            "matches: {data: {v: '2'",
            "matches: {data: {v: '1'",
            "data.v is \"2\"",
        ],
    ),
    (
        "an_invariant_sees_a_passing_state",
        "invariants:\n- never: {resource: cm/a, matches: {data: {v: '3'}}}\nsteps:\n- apply: MAP\n- SET '2'}}}\n- SET '1'}}}",
        ["v: '3'", "v: '2'", "an invariant was broken"],
    ),
    (
        "always_waits_for_a_field_that_has_never_been_set",
        "invariants:\n- always: {resource: cm/a, cel: \"object.data.w == 'x'\"}\nsteps:\n- apply: MAP\n\
         - patch: {resource: cm/a, with: [{op: add, path: /data/w, value: x}]}",
        [
            "path: /data/w",
            "path: /data/u",
            "never had an object to judge",
        ],
    ),
    (
        "an_invariant_needs_an_object",
        "invariants:\n- never: {resource: cm/a, matches: {data: {v: '9'}}}\nsteps:\n- apply: MAP",
        ["cm/a", "cm/b", "never had an object to judge"],
    ),
    (
        "cel_waits_for_a_field",
        "cluster: {topology: sno}\nimages: {job: {run: 1m}}\nsteps:\n- apply: POD\n\
         - expect: {resource: pod/p, cel: 'object.status.containerStatuses[0].state.terminated.exitCode == 0'}",
        ["exitCode == 0", "exitCode == 1", "did not pass within 5m"],
    ),
    (
        "for_must_stay_true",
        "cluster: {topology: sno}\nimages: {job: {run: 1m}}\nsteps:\n- apply: POD\n\
         - expect: {resource: pod/p, matches: {status: {phase: Running}}, for: 30s}",
        ["for: 30s", "for: 2m", "and not for 2m"],
    ),
    (
        "saved_fields_are_inserted",
        "steps:\n- apply: MAP\n- {expect: {resource: cm/a}, save: first}\n\
         - apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: b}, data: {of: 'uid $(first.metadata.uid)', kept: '$$(HOME)'}}\n\
         - expect: {resource: cm/b, matches: {data: {of: {regex: '^uid [0-9a-f-]{36}$'}, kept: {regex: '^.\\(HOME\\)$'}}}}",
        [
            "first.metadata.uid",
            "first.metadata.uuid",
            "did you mean `uid`?",
        ],
    ),
    (
        "a_refusal_can_be_expected",
        "steps:\n- create: MAP\n- {create: MAP, rejected: {code: 409, message: already exists}}",
        ["- create: MAP\n", "", "was accepted"],
    ),
    (
        "a_refusal_must_be_the_one_named",
        "steps:\n- {delete: ns/default, rejected: {code: 403, message: {regex: may not be deleted}}}",
        ["403", "422", "refused for another cause"],
    ),
    (
        "a_write_needs_a_target",
        "steps:\n- apply: MAP\n- delete: {resource: cm, selector: app=x}\n- expect: {resource: cm/a, absent: true}",
        ["app=x", "app=z", "the step has no target"],
    ),
    (
        "taints_come_and_go",
        "cluster: {topology: sno}\nsteps:\n- taint: {resource: nodes, with: 'a=b:NoSchedule'}\n\
         - expect: {resource: nodes, matches: {spec: {taints: [{key: a, value: b}]}}}\n\
         - taint: {resource: node/master-0, with: a-}\n- expect: {resource: nodes, matches: {spec: {taints: []}}}",
        ["with: a-", "with: c-", "no taint `c`"],
    ),
    (
        "a_lagging_status_does_not_count",
        "steps:\n- apply: {apiVersion: machineconfiguration.openshift.io/v1, kind: MachineConfigPool, metadata: {name: p}, spec: {}}\n\
         - patch: {resource: mcp/p, subresource: status, with: {status: {observedGeneration: 1, conditions: [{type: Updated, status: 'True'}]}}}\n\
         - patch: {resource: mcp/p, with: {metadata: {labels: {a: b}}}}\n- expect: {resource: mcp/p, conditions: {Updated: true}, for: 1s}",
        [
            "metadata: {labels: {a: b}}",
            "spec: {paused: true}",
            "its status is of generation 1",
        ],
    ),
    (
        "the_trace_is_a_kind",
        "steps:\n- apply: MAP\n- SET '2'}}}\n\
         - expect: {resource: writes, where: {matches: {author: kubestage, kind: ConfigMap}}, count: 2}",
        ["count: 2", "count: 3", "2 selected"],
    ),
    (
        "mocks_record_their_calls",
        "cluster: {topology: sno}\nmocks: {bmc: [{method: POST, path: /reset, status: 204}]}\n\
         images: {job: {run: 1s, calls: [{method: POST, url: 'http://bmc.mock/reset?hard=yes'}]}}\nsteps:\n- apply: POD\n\
         - expect: {resource: requests, count: 1, matches: {mock: bmc, query: {hard: 'yes'}, status: 204}}",
        ["path: /reset", "path: /other", "status is 404"],
    ),
    (
        "hosts_reboot_and_keep_a_journal",
        "cluster: {topology: sno}\nsteps:\n- reboot: master-0\n- expect: {resource: hosts, matches: {reboots: 1}, log: System is rebooting}",
        ["reboot: master-0", "sleep: 1s", "reboots is 0"],
    ),
    (
        "a_check_that_held_before_the_write_is_doubted",
        "steps:\n- apply: MAP\n- label: {resource: cm/a, with: {k: v}}\n- expect: {resource: cm/a, matches: {data: {v: '1'}}, for: 1m}",
        [", for: 1m", "", "already held before the last write"],
    ),
    (
        "the_absence_of_what_never_was_is_doubted",
        "steps:\n- apply: MAP\n- delete: cm/a\n- expect: {resource: cm/a, absent: true, for: 1s}",
        ["resource: cm/a", "resource: cm/b", "has ever existed"],
    ),
    (
        "a_condition_type_never_seen_is_doubted",
        "cluster: {topology: sno}\ninvariants:\n- never: {resource: mcp/master, conditions: {Degraded: 'True'}}\nsteps: [{sleep: 1m}]",
        ["Degraded", "Degarded", "did you mean `Degraded`?"],
    ),
    (
        "a_fault_that_never_strikes_is_doubted",
        "cluster: {topology: sno}\nsteps:\n- fault: {type: error, component: kubelet, resource: leases}\n\
         - expect: {resource: nodes, conditions: {Ready: 'True'}, for: 1m}",
        ["component: kubelet", "component: kublet", "never struck"],
    ),
    (
        "a_stuck_clean_up_names_its_finalizer",
        "steps:\n- apply: MAP\n- patch: {resource: cm/a, with: {metadata: {finalizers: []}}}\n- expect: {resource: cm/a, for: 1s}",
        [
            "finalizers: []",
            "finalizers: [example.com/hold]",
            "waits for the finalizers [\"example.com/hold\"]",
        ],
    ),
    (
        "an_outage_ends_and_the_cluster_recovers",
        "cluster: {topology: sno}\nimages: {job: {run: 1s}}\nsteps:\n- fault: {type: outage, for: 1m}\n- apply: POD\n\
         - expect: {resource: pod/p, matches: {spec: {nodeName: null}}, for: 55s}\n\
         - expect: {resource: pod/p, matches: {status: {phase: Succeeded}}}",
        ["for: 1m", "for: 1ms", "and not for 55s"],
    ),
    (
        "included_steps_take_values",
        "steps:\n- apply: MAP\n- {include: has.yaml, values: {wanted: '1'}}",
        ["wanted: '1'", "wanted: '2'", "has.yaml:1"],
    ),
    (
        "variants_merge_maps_and_append_steps",
        "values: {wanted: '1'}\nsteps:\n- apply: MAP\nvariants:\n  plain: {steps: [{include: has.yaml}]}\n  \
         patched: {values: {wanted: '2'}, steps: [{SET '2'}}}}, {include: has.yaml}]}",
        ["wanted: '2'", "other: '2'", "1 passed, 1 failed"],
    ),
];

pub fn tests() -> Vec<Trial> {
    let run = |text: &str| {
        let text = text
            .replace("MAP", MAP)
            .replace("POD", POD)
            .replace("SET", SET);
        scenario(&text)
            .with(
                "has.yaml",
                "- expect: {resource: cm/a, matches: {data: {v: $(wanted)}}}",
            )
            .run("run . --strict")
    };
    let case =
        |&(name, text, [from, to, failure]): &(&'static str, &'static str, [&'static str; 3])| {
            test(module_path!(), name, move || {
                run(text).exits(0);
                assert!(text.contains(from));
                run(&text.replacen(from, to, 1)).exits(1).says(failure);
            })
        };
    CASES.iter().map(case).collect()
}
