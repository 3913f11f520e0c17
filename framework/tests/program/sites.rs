//! A real site's files: operators' kinds, the installer's own files, and what is said of all that
//! nothing acts on.

use libtest_mimic::Trial;
use serde_json::json;

use crate::{
    support::{Folder, scenario},
    trials,
};

const APPLIES_SITE: &str = "steps:\n- apply: site\n- expect: {resource: ns/default, for: 1s}";
const INSTALL_CONFIG: &str = "apiVersion: v1\nbaseDomain: example.com\nmetadata: {name: a}\n\
    controlPlane: {replicas: 1, architecture: arm64}\ncompute: [{replicas: 2, hyperthreading: Disabled}]\n";

pub fn tests() -> Vec<Trial> {
    trials![
        check_lists_every_mistake_of_a_folder,
        a_misspelt_field_at_day_0_gets_a_note,
        only_a_file_must_escape_its_data_urls,
        an_operators_kind_needs_its_subscription,
        an_unknown_operator_brings_the_kinds_that_the_files_have,
        what_nothing_acts_on_is_in_every_report,
        a_stock_kind_leaves_its_name_to_the_users,
        the_users_crd_stands_in_place_of_the_platforms,
        the_installers_files_describe_the_machines,
        mistakes_in_the_installers_files_are_refused,
    ]
}

fn object(api_version: &str, kind: &str, spec: &str) -> String {
    format!(
        "{{apiVersion: {api_version}, kind: {kind}, metadata: {{name: a, namespace: default}}, spec: {spec}}}"
    )
}

fn subscription(package: &str) -> String {
    object(
        "operators.coreos.com/v1alpha1",
        "Subscription",
        &format!("{{name: {package}, source: a, sourceNamespace: a}}"),
    )
}

fn crd(group: &str, kind: &str, scope: &str, spec_schema: &str) -> String {
    let plural = format!("{}s", kind.to_lowercase());
    format!(
        "{{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {{name: {plural}.{group}}}, \
        spec: {{group: {group}, scope: {scope}, names: {{kind: {kind}, plural: {plural}}}, versions: [{{name: v1, \
        served: true, storage: true, schema: {{openAPIV3Schema: {{type: object, properties: {{spec: {spec_schema}}}}}}}}}]}}}}"
    )
}

fn check_lists_every_mistake_of_a_folder() {
    let pool = "apiVersion: machineconfiguration.openshift.io/v1\nkind: MachineConfigPool\nmetadata: {name: $pool}\n\
        spec:\n  pased: true\n  paused: \"yes\"\n";
    let ran = scenario(APPLIES_SITE)
        .with("site/a.yaml", "kind: [")
        .with(
            "site/b.yaml",
            "{apiVersion: v1, kind: ConfigMap}\n---\n{apiVersion: v1, kind: Secrett, metadata: {name: a}}",
        )
        .with("site/c.yaml", pool)
        .with("site/d.yaml", object("v1", "Service", "{ports: [{port: 80, targetPort: web, protocl: TCP}]}"))
        .run("check s.yaml")
        .exits(2)
        .says("invalid YAML")
        .says("the object has no `metadata`")
        .says("did you mean `Secret`?")
        .says("`$pool` is not a valid name")
        .says("site/c.yaml:5:")
        .says("did you mean `paused`?")
        .says("`spec.paused` of a MachineConfigPool must be true or false")
        .says("a Service has no field `spec.ports[].protocl`");
    assert_eq!(ran.text.matches("error:").count(), 7, "{}", ran.text);
}

fn a_misspelt_field_at_day_0_gets_a_note() {
    let folder = scenario(
        "cluster: {topology: none, day0: m.yaml}\nsteps: [{expect: {resource: cm/a}}]",
    )
    .with(
        "m.yaml",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: default}, dat: {}}",
    );
    folder
        .run("run s.yaml --strict")
        .exits(0)
        .says("note: m.yaml:1: a ConfigMap has no field `dat`");
}

fn only_a_file_must_escape_its_data_urls() {
    let config = "{apiVersion: machineconfiguration.openshift.io/v1, kind: MachineConfig, \
        metadata: {name: a, labels: {machineconfiguration.openshift.io/role: master}}, spec: {config: \
        {ignition: {version: 3.2.0}, storage: {files: [{path: /etc/a, contents: {source: 'data:,[a] b%0A'}}]}}}}";
    let has_the_file = "steps: [{expect: {resource: hosts, matches: {files: {/etc/a: {contents: \"[a] b\\n\"}}}}}]";
    let installing = |day0: &str| {
        scenario(&format!(
            "cluster: {{topology: sno, day0: {day0}}}\n{has_the_file}"
        ))
    };
    installing(config).run("run s.yaml").exits(0);
    installing("m.yaml")
        .with("m.yaml", config)
        .run("run s.yaml")
        .exits(1)
        .says("needs a percent escape");
}

fn an_operators_kind_needs_its_subscription() {
    let site = |kind| {
        scenario(APPLIES_SITE).with("site/a.yaml", object("ptp.openshift.io/v1", kind, "{}"))
    };
    site("PtpConfig")
        .run("check .")
        .exits(2)
        .says("a Subscription to `ptp-operator`");
    let subscribed = |kind| site(kind).with("site/b.yaml", subscription("ptp-operator"));
    subscribed("PtpConfg")
        .run("check .")
        .exits(2)
        .says("did you mean `PtpConfig`?");
    subscribed("ClockChain")
        .run("run .")
        .exits(0)
        .says("ClockChain.ptp.openshift.io");
}

fn an_unknown_operator_brings_the_kinds_that_the_files_have() {
    let site = |package, api_version, kind| {
        let folder =
            scenario(APPLIES_SITE).with("site/a.yaml", object(api_version, kind, "{any: thing}"));
        folder.with("site/b.yaml", subscription(package))
    };
    site("storage", "ocs.openshift.io/v1", "Store")
        .run("run .")
        .exits(0)
        .says("kinds Store.ocs.openshift.io, Sub");
    site("ptp-operator", "ocs.openshift.io/v1", "Store")
        .run("check .")
        .exits(2);
    site("storage", "route.openshfit.io/v1", "Route")
        .run("check .")
        .exits(2)
        .says("`route.openshift.io/v1`");
    site("storage", "config.openshift.io/v1", "Store")
        .run("check .")
        .exits(2);
}

fn what_nothing_acts_on_is_in_every_report() {
    scenario("steps: [{expect: {resource: proxy/cluster}}]")
        .run("run .")
        .exits(0)
        .lacks("not modelled");
    let folder = scenario(
        "steps:\n\
        - patch: {resource: proxy/cluster, with: {spec: {noProxy: example.com}}}\n\
        - patch: {resource: scheduler/cluster, with: {spec: {defaultNodeSelector: a=b}}}\n\
        - patch: {resource: scheduler/cluster, with: {spec: {defaultSelector: a=b}}}\n  \
          rejected: {message: defaultSelector}",
    );
    let line = "not modelled: kinds Proxy.config.openshift.io";
    folder
        .run("run . --out out")
        .exits(0)
        .says(line)
        .says("not modelled: fields Scheduler.spec.defaultNodeSelector");
    assert_eq!(
        folder.json("out/report.json")["runs"][0]["notModelled"]["kinds"],
        json!(["Proxy.config.openshift.io"])
    );
    assert!(folder.read("out/junit.xml").contains(line));
    assert!(
        folder
            .read("out/report.html")
            .contains("kinds Proxy.config.openshift.io")
    );
}

fn a_stock_kind_leaves_its_name_to_the_users() {
    scenario(
        "invariants: [{never: {resource: routes, matches: {spec: {size: 2}}}}]\n\
        steps:\n- apply: [crd.yaml, route.yaml]\n- expect: {resource: route/a}",
    )
    .with(
        "crd.yaml",
        crd(
            "example.com",
            "Route",
            "Namespaced",
            "{type: object, properties: {size: {type: integer}}}",
        ),
    )
    .with("route.yaml", object("example.com/v1", "Route", "{size: 2}"))
    .run("run s.yaml")
    .exits(1)
    .says("an invariant was broken");
}

fn the_users_crd_stands_in_place_of_the_platforms() {
    // An update to 4.13 brings this kind, so the user's CRD must hold against the payload too.
    let schema = "{type: object, required: [mine], properties: {mine: {type: string}}}";
    scenario(
        "cluster: {release: '4.12', topology: sno, day0: crd.yaml}\nsteps:\n- upgrade: {to: '4.13', force: true}\n\
        - expect: {resource: clusterversion/version, matches: {status: {history: [{version: 4.13.0, state: Completed}]}}, within: 3h}\n\
        - apply: {apiVersion: config.openshift.io/v1, kind: ImageTagMirrorSet, metadata: {name: a}, spec: {}}\n  \
          rejected: {message: 'spec.mine: Required value'}",
    )
    .with("crd.yaml", crd("config.openshift.io", "ImageTagMirrorSet", "Cluster", schema))
    .run("run s.yaml")
    .exits(0);
}

fn installing(cluster: &str, steps: &str) -> Folder {
    scenario(&format!(
        "cluster: {{day0: site, {cluster}}}\nsteps:\n{steps}"
    ))
    .with("site/install-config.yaml", INSTALL_CONFIG)
}

fn the_installers_files_describe_the_machines() {
    let steps = "- expect: {resource: hosts/first, matches: {role: master, architecture: arm64, onlineCpus: 0-7}}\n\
        - expect: {resource: hosts/second, matches: {role: worker, architecture: amd64, kernelArguments: [nosmt]}}\n\
        - expect: {resource: nodes, count: 3}";
    let agent = "kind: AgentConfig\nrendezvousIP: 192.0.2.1\nhosts: [{hostname: second}, {hostname: first, role: master}]";
    installing(
        "nodes: [{role: master, hardware: {cpus: 8}}, {role: worker, count: 2}]",
        steps,
    )
    .with("site/agent-config.yaml", agent)
    .run("run s.yaml")
    .exits(0)
    .says("not modelled: settings agent-config.rendezvousIP");
}

fn mistakes_in_the_installers_files_are_refused() {
    let steps = "- expect: {resource: nodes}";
    let refuses = |folder: Folder, cause: &str| folder.run("check s.yaml").exits(2).says(cause);
    refuses(
        installing("topology: compact", steps),
        "the number of masters is 3 here, and 1 in the install config",
    );
    let with = |more: &str| {
        installing("", steps).with(
            "site/install-config.yaml",
            format!("{INSTALL_CONFIG}{more}"),
        )
    };
    refuses(
        with("cpuPartitionMode: AllNodes"),
        "did you mean `cpuPartitioningMode`?",
    );
    refuses(
        with("pullSecret: hunter2hunter2\nfips: hunter2hunter2"),
        "[redacted]",
    )
    .lacks("hunter2");
    let two_masters = "kind: AgentConfig\nhosts: [{role: master}, {role: master}]";
    refuses(
        with("").with("site/agent-config.yaml", two_masters),
        "no replica left for this host",
    );
    refuses(
        scenario(APPLIES_SITE).with("site/install-config.yaml", INSTALL_CONFIG),
        "goes under `cluster.day0`",
    );
}
