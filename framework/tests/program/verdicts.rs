//! Verdicts that are easy to get wrong. Each right scenario passes under `--strict`, and has a twin
//! that must not.

use libtest_mimic::Trial;

use crate::support::{scenario, test};

/// What the cases abbreviate.
const PARTS: [(&str, &str); 11] = [
    ("SNO", "cluster: {topology: sno}"),
    (
        "MAP",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: web, labels: {app: web}}, data: {k: v}}",
    ),
    (
        "POD",
        "{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: web, image: web}]}}",
    ),
    (
        "DEPLOYMENT",
        "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 3, TEMPLATE}}",
    ),
    (
        "SET",
        "{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: web}, spec: {replicas: 3, TEMPLATE}}",
    ),
    (
        "TEMPLATE",
        "selector: {matchLabels: {app: web}}, \
         template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: web}]}}",
    ),
    (
        "REBOOTING",
        "{apiVersion: machineconfiguration.openshift.io/v1, kind: MachineConfig, spec: {kernelArguments: [a=b]}, \
         metadata: {name: 99-a, labels: {machineconfiguration.openshift.io/role: master}}}",
    ),
    (
        "DIALS",
        "- apply: {apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: dials.example.com}, \
         spec: {group: example.com, scope: Namespaced, names: {kind: Dial, plural: dials}, versions: [\
         {name: v1, storage: false, VERSION}, {name: v2, storage: true, VERSION}]}}\n\
         - apply: {apiVersion: example.com/v2, kind: Dial, metadata: {name: d}, spec: {size: 1}}",
    ),
    (
        "VERSION",
        "served: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, properties: {\
         spec: {type: object, properties: {size: {type: integer}}}, status: {type: object, \
         x-kubernetes-preserve-unknown-fields: true, properties: {ready: {type: integer}}}}}}",
    ),
    (
        "STATUS",
        "- patch:\n    resource: dial/d\n    subresource: status\n    with:\n      status:",
    ),
    (
        "RESIZE",
        "- patch: {resource: dial/d, with: {spec: {size: 2}}}",
    ),
];

/// A name; a right scenario; and a change to it, from and to, with a part of what is then said.
const CASES: &[(&str, &str, [&str; 3])] = &[
    // Fields that are left out.
    (
        "always_reads_a_count_that_goes_as_zero",
        "SNO\ninvariants:\n- always: {resource: deploy/web, cel: object.status.availableReplicas >= 1}\n\
         - always: {resource: deploy/web, cel: object.status.unavailableReplicas <= 3}\n\
         steps:\n- apply: DEPLOYMENT\n- sleep: 1m\n- sleep: 2m",
        [
            "sleep: 2m",
            "reboot: master-0",
            "status.availableReplicas is not set",
        ],
    ),
    (
        "never_reads_a_count_that_goes_as_zero",
        "SNO\ninvariants:\n- never: {resource: sts/web, matches: {status: {readyReplicas: 0}}}\n\
         steps:\n- apply: SET\n- sleep: 1m\n- patch: {resource: sts/web, with: {spec: {replicas: 1}}}",
        ["replicas: 1", "replicas: 0", "an invariant was broken"],
    ),
    (
        "a_custom_kinds_schema_gives_zeros_too",
        "invariants:\n- always: {resource: dial/d, cel: object.status.ready > 0}\n\
         steps:\nDIALS\nSTATUS {ready: 2}\nSTATUS {ready: 1}",
        ["ready: 1", "ready: null", "an invariant was broken"],
    ),
    (
        "an_object_that_was_there_gets_no_time_to_start",
        "SNO\ninvariants:\n- always: {resource: nodes, matches: {spec: {unschedulable: false}}}\nsteps: [{sleep: 1m}]",
        ["false", "true", "spec.unschedulable is false, not true"],
    ),
    (
        "an_object_that_never_gets_its_field_is_named",
        "SNO\ninvariants:\n- always: {resource: deploy, cel: object.status.readyReplicas >= 1}\nsteps:\n- apply: DEPLOYMENT\n\
         - {create: DEPLOYMENT, copies: 1}\n- patch: {resource: deploy/web-0, with: {spec: {replicas: 2}}}",
        [
            "replicas: 2",
            "replicas: 0",
            "Deployment/web-0 in default never kept this invariant",
        ],
    ),
    (
        "zero_false_and_empty_can_be_expected",
        "SNO\nsteps:\n- apply: POD\n- expect: {resource: pod/web, cel: \"size(object.metadata.finalizers) == 0\", \
         matches: {spec: {hostNetwork: false, subdomain: '', containers: [{stdin: false}]}}}",
        [
            "stdin: false",
            "securityContext: {privileged: false}",
            "has no element for",
        ],
    ),
    (
        "zeros_of_a_status_that_is_yet_to_be_written_do_not_pass",
        "SNO\nimages: {web: {}}\nsteps:\n- apply: DEPLOYMENT\n\
         - expect: {resource: deploy/web, cel: object.status.readyReplicas == object.status.replicas}",
        [
            "{web: {}}",
            "{web: {pullError: denied}}",
            "did not pass within 5m",
        ],
    ),
    (
        "text_that_is_not_set_is_not_yet",
        "SNO\nsteps:\n- apply: POD\n- expect: {resource: pod/web, cel: \"object.spec.nodeName != 'worker-0'\"}",
        ["worker-0", "master-0", "did not pass within 5m"],
    ),
    (
        "null_is_not_yet",
        "SNO\nsteps:\n- apply: {apiVersion: v1, kind: Service, metadata: {name: web}, spec: {selector: {app: web}, ports: [{port: 80}]}}\n\
         - apply: DEPLOYMENT\n- expect: {resource: endpointslices, selector: kubernetes.io/service-name=web, cel: size(object.endpoints) == 3}",
        ["== 3", "== 4", "did not pass within 5m"],
    ),
    // What goes.
    (
        "a_field_that_goes_breaks_always",
        "invariants:\n- always: {resource: cm/web, cel: \"object.metadata.labels.app == 'web'\"}\n\
         steps:\n- apply: MAP\n- label: {resource: cm/web, with: {other: null}}",
        ["other", "app", "what it had is gone"],
    ),
    (
        "a_condition_that_goes_breaks_always",
        "invariants:\n- always: {resource: dial/d, conditions: {Ready: 'True'}}\n\
         steps:\nDIALS\nSTATUS {conditions: [{type: Ready, status: 'True'}]}\nSTATUS {ready: null}",
        [
            "ready: null",
            "conditions: null",
            "it has no Ready condition",
        ],
    ),
    (
        "a_named_object_that_goes_breaks_always",
        "invariants:\n- always: {resource: cm, selector: app=web, matches: {data: {k: v}}}\nsteps:\n- apply: MAP\n- delete: cm/web",
        ["cm, selector: app=web", "cm/web", "it was deleted"],
    ),
    // Time.
    (
        "a_count_in_a_burst_is_doubted_although_a_write_follows",
        "SNO\nsteps:\n- apply: DEPLOYMENT\n- expect: {resource: pods, selector: app=web, count: 3}\n- apply: MAP",
        ["count: 3", "count: 2", "only on the way to 3"],
    ),
    (
        "a_count_among_slow_steps_is_doubted",
        "SNO\nsteps:\n- apply: SET\n- expect: {resource: pods, selector: app=web, count: {min: 2}}",
        ["{min: 2}", "2", "only on the way to 3"],
    ),
    (
        "a_last_count_is_doubted_however_slowly_it_moves_on",
        "SNO\nimages: {slow: {run: 3m}}\nsteps:\n- apply: {apiVersion: batch/v1, kind: Job, metadata: {name: j}, spec: {completions: 3, \
         template: {spec: {restartPolicy: Never, containers: [{name: c, image: slow}]}}}}\n\
         - expect: {resource: pods, count: 2}\n- expect: {resource: job/j, conditions: {Complete: 'True'}, within: 1h}",
        [
            "\n- expect: {resource: job/j, conditions: {Complete: 'True'}, within: 1h}",
            "",
            "only on the way to 3",
        ],
    ),
    (
        "a_falling_count_is_doubted",
        "SNO\nsteps:\n- apply: SET\n- sleep: 1m\n- patch: {resource: sts/web, with: {spec: {replicas: 1}}}\n\
         - expect: {resource: pods, selector: app=web, count: 1}",
        ["count: 1", "count: 2", "only on the way to 1"],
    ),
    (
        "counts_in_a_row_state_an_order",
        "SNO\nsteps:\n- apply: SET\n- expect: {resource: pods, count: 1}\n- expect: {resource: pods, count: 3}",
        ["pods, count: 3", "pod/web-2", "only on the way to 3"],
    ),
    (
        "the_state_from_before_a_fault_is_doubted",
        "SNO\nsteps:\n- fault: {type: powerLoss, node: master-0}\n- expect: {resource: nodes, conditions: {Ready: Unknown}}",
        [
            "Unknown",
            "'True'",
            "already held before the last write or fault",
        ],
    ),
    (
        "a_short_wait_does_not_hide_the_old_state",
        "SNO\nsteps:\n- fault: {type: partition, node: master-0}\n- sleep: 10s\n- expect: {resource: nodes, conditions: {Ready: Unknown}}",
        ["Unknown", "'True'", "stopped being true"],
    ),
    (
        "a_short_for_does_not_hide_the_old_state",
        "SNO\nsteps:\n- apply: REBOOTING\n- expect: {resource: mcp/master, conditions: {Updated: 'False'}, for: 1s}",
        ["'False'", "'True'", "stopped being true"],
    ),
    (
        "invariants_outlast_the_last_write",
        "SNO\ninvariants:\n- always: {resource: hosts, matches: {reboots: 0}}\nsteps:\n- apply: MAP",
        ["MAP", "REBOOTING", "an invariant was broken, at"],
    ),
    (
        "invariants_outlast_a_wait_that_is_too_short",
        "SNO\ninvariants:\n- {always: {resource: hosts, matches: {reboots: 0}}, waive: [broken-later]}\n\
         steps:\n- apply: REBOOTING\n- sleep: 2s",
        [", waive: [broken-later]", "", "broken after the last step"],
    ),
    // A status that lags.
    (
        "a_lagging_status_hides_nothing_from_an_invariant",
        "invariants:\n- never: {resource: dial/d, conditions: {Degraded: 'True'}}\n\
         steps:\nDIALS\nSTATUS {observedGeneration: 1}\nRESIZE\nSTATUS {conditions: [{type: Degraded, status: 'False'}]}",
        ["'False'", "'True'", "an invariant was broken"],
    ),
    (
        "a_condition_that_is_written_after_the_spec_counts",
        "steps:\nDIALS\nSTATUS {observedGeneration: 1, conditions: [{type: Degraded, status: 'True', reason: Old}]}\nRESIZE\n\
         STATUS {conditions: [{type: Degraded, status: 'True', reason: New}]}\n\
         - expect: {resource: dial/d, conditions: {Degraded: {reason: {regex: .}}}, for: 1m}",
        ["New", "Old", "its status is of generation 1"],
    ),
    (
        "a_lagging_status_hides_nothing_from_where",
        "steps:\nDIALS\nSTATUS {observedGeneration: 1, conditions: [{type: Degraded, status: 'False'}]}\nRESIZE\n\
         - expect: {resource: dials, where: {conditions: {Degraded: 'True'}}, absent: true, for: 1m}",
        ["'False'", "'True'", "did not pass within 5m"],
    ),
    (
        "a_lagging_status_does_not_break_for",
        "SNO\nsteps:\n- apply: REBOOTING\n- expect: {resource: mcp/master, conditions: {Degraded: 'False'}, for: 30m}",
        ["Degraded", "Updating", "and not for 30m"],
    ),
    // CEL.
    (
        "cel_is_typed_by_the_schema",
        "SNO\ninvariants:\n- never: {resource: nodes, cel: \"object['status'].allocatable.cpu == '0' || object.metadata.generation == 7.0\"}",
        [
            "'0'",
            "0",
            "no matching overload for '_==_' applied to '(string, int)'",
        ],
    ),
    (
        "cel_knows_the_fields_behind_a_filter",
        "SNO\ninvariants:\n- never: {resource: nodes, cel: \"object.status.conditions.filter(c, c.type == 'Ready').exists(c, c.reason == 'X')\"}",
        ["c.reason", "c.raeson", "undefined field 'raeson'"],
    ),
    (
        "all_over_nothing_is_doubted",
        "SNO\nsteps:\n- apply: POD\n- expect: {resource: pod/web, cel: \"object.spec.containers.filter(c, c.name == 'web').all(c, c.image == 'web')\"}",
        [
            "name == 'web'",
            "name == 'wbe'",
            "has only had an empty list",
        ],
    ),
    (
        "none_of_a_filter_that_selects_nothing_is_doubted",
        "SNO\nsteps:\n- apply: POD\n- expect: {resource: pod/web, cel: \"!object.spec.containers.filter(c, c.name == 'web').exists(c, c.image == 'old')\"}",
        [
            "name == 'web'",
            "name == 'wbe'",
            "has only had an empty list",
        ],
    ),
    (
        "all_waits_for_a_list_that_is_not_there_yet",
        "SNO\nimages: {web: {}}\nsteps:\n- apply: POD\n- expect: {resource: pod/web, cel: \"object.status.containerStatuses.all(c, c.ready)\"}",
        [
            "{web: {}}",
            "{web: {pullError: denied}}",
            "did not pass within 5m",
        ],
    ),
    (
        "cel_knows_the_choices_of_a_field",
        "SNO\ninvariants:\n- never: {resource: pods, cel: \"object.status.phase == 'Failed'\"}\nsteps: [{apply: POD}]",
        [
            "Failed",
            "Error",
            "`status.phase` of a Pod is never `Error`",
        ],
    ),
    (
        "a_pattern_is_typed_too",
        "SNO\ninvariants:\n- never: {resource: mcp, matches: {spec: {paused: true}}}",
        ["true", "'true'", "true or false, without quotes"],
    ),
    // What is written and has no effect.
    (
        "a_key_that_all_but_exists_is_doubted",
        "invariants:\n- never: {resource: cm, cel: \"object.metadata.labels.tier == 'web'\"}\nsteps: [{apply: MAP}]",
        ["tier", "ap", "did you mean `app`?"],
    ),
    (
        "a_value_that_all_but_exists_is_doubted",
        "SNO\ninvariants:\n- never: {resource: pods, cel: \"object.spec.containers.filter(c, c.name == 'db').exists(c, c.image == 'web')\"}\n\
         steps: [{apply: POD}]",
        ["'db'", "'wbe'", "did you mean `web`?"],
    ),
    (
        "a_where_that_all_but_selects_is_doubted",
        "steps:\n- apply: MAP\n- expect: {resource: cm, where: {matches: {metadata: {name: db}}}, absent: true, for: 1m}",
        ["name: db", "name: wbe", "did you mean `web`?"],
    ),
    (
        "text_after_a_separator_is_refused",
        "cluster: {topology: none}\nsteps:\n- expect: {resource: ns/default}\n---\n# the end",
        [
            "# the end",
            "- expect: {resource: cm/a}",
            "cuts this off from the scenario",
        ],
    ),
    (
        "a_value_of_a_variant_is_for_that_variant",
        "values: {a: ns, shared: &anchor {resource: ns}}\nsteps: [{expect: *anchor}]\n\
         variants: {one: {steps: [{expect: {resource: $(a)}}]}, two: {values: {}}}",
        [
            "values: {}",
            "values: {a: cm}",
            "nothing uses the value `a`",
        ],
    ),
    (
        "a_value_of_an_include_is_for_that_file",
        "values: {kind: ns}\nsteps:\n- {include: kind.yaml, values: {kind: $(kind)}}",
        [
            "{kind: $(kind)}",
            "{knid: $(kind)}",
            "nothing uses the value `knid`",
        ],
    ),
    (
        "an_image_may_be_for_one_variant",
        "SNO\nimages: {web: {run: 1m}}\nsteps: [{expect: {resource: ns}}]\nvariants: {with: {steps: [{apply: POD}]}, without: {}}",
        [
            "{web: {run",
            "{wbe: {run",
            "no pod has had the image `wbe`; did you mean `web`?",
        ],
    ),
    (
        "a_mock_that_nothing_calls_is_doubted",
        "SNO\nmocks: {bmc: [{status: 204}]}\nimages: {web: {calls: [{method: GET, url: 'http://bmc.mock/'}]}}\n\
         steps:\n- apply: POD\n- expect: {resource: pod/web, conditions: {Ready: 'True'}}",
        ["{bmc:", "{bcm:", "nothing has called the mock `bcm`"],
    ),
    (
        "a_mock_may_be_checked_to_get_no_call",
        "mocks: {bmc: [{status: 204}]}\nsteps:\n- apply: MAP\n- expect: {resource: requests, absent: true, for: 1m}",
        ["requests", "secrets", "nothing has called the mock `bmc`"],
    ),
    (
        "a_component_needs_a_machine",
        "SNO\ncomponents: [logs-an-error]\nsteps: [{expect: {resource: ns}}]",
        [
            "SNO",
            "cluster: {topology: none}",
            "`logs-an-error` never runs",
        ],
    ),
    (
        "writes_have_a_namespace",
        "steps:\n- apply: MAP\n- expect: {resource: writes, namespace: default, where: {matches: {name: web}}, count: 1}",
        ["default", "kube-system", "did not pass"],
    ),
    (
        "a_namespace_needs_a_kind_that_has_one",
        "steps:\n- expect: {resource: sa, namespace: default}",
        ["sa,", "ns,", "a Namespace is in no namespace"],
    ),
    (
        "a_namespace_beside_objects_is_for_some_of_them",
        "steps:\n- {apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: default}}, namespace: default}\n\
         - expect: {resource: cm/a}",
        [
            "namespace: default}\n",
            "namespace: kube-system}\n",
            "`namespace` has no effect",
        ],
    ),
    (
        "a_version_is_read_as_the_server_converts_it",
        "invariants:\n- always: {resource: dials.v1.example.com, matches: {apiVersion: example.com/v1}}\nsteps:\nDIALS\n\
         - patch: {resource: dials.v1.example.com/d, with: {spec: {size: 2}}}\n\
         - expect: {resource: dials.v1.example.com/d, matches: {apiVersion: example.com/v1, spec: {size: 2}}}",
        [
            "expect: {resource: dials.v1",
            "expect: {resource: dials.v2",
            "apiVersion is \"example.com/v2\"",
        ],
    ),
    (
        "a_built_in_kind_has_versions_too",
        "steps:\n- apply: {apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: h}, \
         spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}\n\
         - expect: {resource: hpa.v1.autoscaling/h, matches: {spec: {targetCPUUtilizationPercentage: 80}}}",
        [
            "hpa.v1",
            "hpa.v2",
            "no field `spec.targetCPUUtilizationPercentage`",
        ],
    ),
    (
        "a_slip_under_explore_is_doubted",
        "SNO\nexplore: {components: [kubelet]}\nsteps: [{expect: {resource: ns}}]",
        ["kubelet", "kubelt", "did you mean `kubelet`?"],
    ),
    (
        "a_slow_loop_is_doubted",
        "SNO\ncomponents: [keeps-writing]\nwaive: [slow-loop]\nsteps: [{expect: {resource: cm/tick}}]",
        [
            "waive: [slow-loop]\n",
            "",
            "writes ConfigMap/tick in default about every 2s, and does not stop",
        ],
    ),
    (
        "a_slow_loop_is_doubted_whatever_its_author_is_called",
        "SNO\ncomponents: [my-machine-config]\nwaive: [slow-loop]\nsteps: [{expect: {resource: cm/tick}}]",
        [
            "waive: [slow-loop]\n",
            "",
            "writes ConfigMap/tick in default about every 2s, and does not stop",
        ],
    ),
    // Ordinary tests.
    (
        "several_writes_may_have_several_checks",
        "steps:\n- apply: MAP\n- {create: MAP, copies: 1}\n- label: {resource: cm/web, with: {a: b}}\n\
         - expect: {resource: cm/web, matches: {data: {k: v}}}\n- expect: {resource: cm/web-0}\n- expect: {resource: cm, selector: a=b}",
        [
            "\n- expect: {resource: cm, selector: a=b}",
            "",
            "already held",
        ],
    ),
    (
        "what_stayed_as_it_was_may_be_checked_after_a_wait",
        "steps:\n- apply: MAP\n- sleep: 1m\n- expect: {resource: ns/default}",
        ["- sleep: 1m\n", "", "already held"],
    ),
    (
        "never_may_name_a_condition_of_the_kind",
        "SNO\ninvariants:\n- never: {resource: deploy/web, conditions: {ReplicaFailure: 'True'}}\nsteps:\n- apply: DEPLOYMENT",
        ["ReplicaFailure", "Failed", "has had a condition `Failed`"],
    ),
    (
        "never_may_name_any_condition_of_a_custom_kind_but_a_slip",
        "invariants:\n- never: {resource: dial/d, conditions: {Jammed: 'True'}}\nsteps:\nDIALS",
        ["Jammed", "Degarded", "did you mean `Degraded`?"],
    ),
    (
        "something_may_stay_absent",
        "invariants:\n- always: {resource: cm/web-1, absent: true}\n- never: {resource: secrets}\n\
         - never: {resource: pods, matches: {metadata: {name: stray}}}\n\
         steps:\n- apply: MAP\n- {create: MAP, copies: 1}\n- expect: {resource: cm/other, absent: true, for: 1m}",
        [
            "cm/other",
            "cm/wbe",
            "did you mean ConfigMap/web in default?",
        ],
    ),
    (
        "a_bare_never_forbids_its_objects",
        "invariants:\n- never: {resource: cm, selector: app=db}\nsteps:\n- apply: MAP",
        ["app=db", "app=web", "an invariant was broken"],
    ),
    (
        "what_was_refused_or_is_yet_to_come_may_be_absent",
        "steps:\n- expect: {resource: cm/web, absent: true}\n- apply: MAP\n\
         - {create: {apiVersion: v1, kind: ConfigMap, metadata: {name: Bad}}, rejected: {code: 422}}\n\
         - expect: {resource: cm/Bad, absent: true}",
        ["cm/Bad", "cm/unheard-of", "has ever existed"],
    ),
    (
        "a_waiver_is_for_one_step_and_one_kind",
        "steps:\n- apply: MAP\n- {expect: {resource: ns/default}, waive: [already-held]}",
        ["already-held", "empty-all", "add `waive: [already-held]`"],
    ),
    (
        "a_scenario_may_end_with_a_dead_node",
        "SNO\nsteps:\n- apply: MAP\n- patch: {resource: cm/web, with: {metadata: {finalizers: [example.com/hold]}}}\n\
         - apply: {apiVersion: machineconfiguration.openshift.io/v1, kind: KubeletConfig, metadata: {name: k}, spec: {\
         machineConfigPoolSelector: {matchLabels: {pools.operator.machineconfiguration.openshift.io/master: ''}}, \
         kubeletConfig: {reservedSystemCPUs: '64'}}}\n- sleep: 30m\n- expect: {resource: hosts, matches: {reboots: 1}}",
        ["'64'", "'0'", "the clean-up is stuck"],
    ),
    (
        "the_clean_up_can_be_switched_off",
        "cleanUp: false\nsteps:\n- apply: MAP\n- patch: {resource: cm/web, with: {metadata: {finalizers: [example.com/hold]}}}\n\
         - expect: {resource: cm/web, for: 1m}",
        ["false", "true", "the clean-up is stuck"],
    ),
];

pub fn tests() -> Vec<Trial> {
    let run = |text: &str| {
        let text = PARTS.iter().fold(text.to_owned(), |text, (name, part)| {
            text.replace(name, part)
        });
        scenario(&text)
            .with("kind.yaml", "- expect: {resource: $(kind)}")
            .run("run s.yaml --strict")
    };
    let case =
        |&(name, text, [from, to, said]): &(&'static str, &'static str, [&'static str; 3])| {
            test(module_path!(), name, move || {
                run(text).exits(0);
                assert!(text.contains(from));
                let twin = run(&text.replacen(from, to, 1)).says(said);
                assert!(matches!(twin.code, Some(1 | 2)), "{}", twin.text);
            })
        };
    CASES.iter().map(case).collect()
}
