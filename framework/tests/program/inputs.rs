//! Files as people save them read like clean ones.

use libtest_mimic::Trial;

use crate::{
    support::{Folder, scenario, test},
    trials,
};

const PAIR: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata:\n  text: |\n    one\n    two\n---\n\
    apiVersion: v1\nkind: ConfigMap\nmetadata: {name: b}\ndata: {text: \"one\\ntwo\\n\"}\n";
const OBJECT: &str = r#"{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "NAME"}, "data": {"text": "one\ntwo\n"}}"#;
const APPLIES_A_PAIR: &str = "steps:\n- apply: m.yaml\n\
    - expect: {resource: cm, where: {matches: {data: {text: \"one\\ntwo\\n\"}}}, count: 2}";

fn forms() -> Vec<(&'static str, Vec<u8>)> {
    let pair = format!(
        "{}, {}",
        OBJECT.replace("NAME", "a"),
        OBJECT.replace("NAME", "b")
    );
    let exported = "metadata: {name: a, namespace: default, uid: 0a, resourceVersion: '7', generation: 3, \
        creationTimestamp: '2024-01-01T00:00:00Z', managedFields: [{manager: kubectl, operation: Update}]}";
    let anchors = "kind: List\napiVersion: v1\nitems:\n- &a {apiVersion: v1, kind: ConfigMap, metadata: {name: a}, \
        data: {text: \"one\\ntwo\\n\"}}\n- {<<: *a, metadata: {name: b}}";
    vec![
        ("several_documents", PAIR.into()),
        (
            "empty_documents",
            format!("---\n# nothing\n---\n{PAIR}---\n...\n").into(),
        ),
        ("a_byte_order_mark", format!("\u{feff}{PAIR}").into()),
        (
            "long_comments",
            PAIR.replace("data:\n", &format!("data:\n{}", "# note\n".repeat(200)))
                .into(),
        ),
        ("crlf", PAIR.replace('\n', "\r\n").into()),
        (
            "utf_16",
            format!("\u{feff}{PAIR}")
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect(),
        ),
        (
            "a_json_list",
            format!("{{\n\t\"apiVersion\": \"v1\", \"kind\": \"List\",\n\t\"items\": [{pair}]\n}}")
                .into(),
        ),
        ("a_json_array", format!("[{pair}]").into()),
        (
            "server_fields",
            PAIR.replace("metadata: {name: a}", exported).into(),
        ),
        ("anchors", anchors.into()),
    ]
}

pub fn tests() -> Vec<Trial> {
    let manifests = forms().into_iter().map(|(name, bytes)| {
        test(module_path!(), &format!("a_manifest_with_{name}"), || {
            _ = scenario(APPLIES_A_PAIR)
                .with("m.yaml", bytes)
                .run("run . --strict")
                .exits(0)
        })
    });
    manifests
        .chain(trials![
            an_unquoted_release_keeps_its_zero,
            a_scenario_may_be_json_or_from_windows,
            a_new_scenario_passes
        ])
        .collect()
}

fn an_unquoted_release_keeps_its_zero() {
    let folder = scenario(
        "values: {release: 4.20}\ncluster: {release: 4.10}\nsteps: [{expect: {resource: ns}}]\n\
        variants: {direct: {}, by-value: {cluster: {release: $(release)}}}",
    );
    folder
        .run("list .")
        .exits(0)
        .says("s/direct    4.10.0")
        .says("s/by-value  4.20.0");
}

fn a_scenario_may_be_json_or_from_windows() {
    let folder = Folder::new()
        .with("a.json", r#"{"cluster": {"topology": "none"}, "steps": [{"expect": {"resource": "ns/default"}}]}"#)
        .with(
            "b.yml",
            "\u{feff}---\r\ncluster: {topology: none}\r\nsteps:\r\n  - expect: {resource: ns/default}\r\n---\r\n",
        );
    folder.run("run .").exits(0).says("2 passed");
}

fn a_new_scenario_passes() {
    let folder = Folder::new();
    folder.run("new first").exits(0);
    folder
        .run("run first.yaml --strict")
        .exits(0)
        .says("PASS    first");
    folder
        .run("new first")
        .exits(2)
        .says("cannot write first.yaml");
}
