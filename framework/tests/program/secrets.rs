//! Secrets' values and tokens stay out of all that a run prints and writes, unless they are asked
//! for.

use std::{fs, path::Path};

use base64::{Engine, prelude::BASE64_STANDARD};
use libtest_mimic::Trial;

use crate::{support::scenario, trials};

const PASSWORD: &str = "correct-horse-battery";
const TOKEN: &str = "eyJhbGciOiJub25lIn0.eyJzdWIiOiJzb21lYm9keSJ9.c2lnbmF0dXJl";

pub fn tests() -> Vec<Trial> {
    trials![
        a_value_is_hidden_wherever_it_is_copied,
        a_short_value_and_a_long_one_are_hidden_too,
        a_change_of_a_value_still_shows_in_the_trace,
        a_mistake_does_not_show_the_secret_beside_it,
        what_processes_print_is_hidden,
    ]
}

/// The text of every file in and below `folder`.
pub fn all_text(folder: &Path) -> String {
    let read = |entry: fs::DirEntry| match entry.path() {
        path if path.is_dir() => all_text(&path),
        path => fs::read_to_string(path).unwrap(),
    };
    fs::read_dir(folder)
        .unwrap()
        .map(Result::unwrap)
        .map(read)
        .collect()
}

/// Runs a scenario that fails, and sees that only `--show-secrets` lets each of `values` out.
fn hides(text: &str, values: &[&str]) {
    let folder = scenario(text);
    let output = |flag: &str| {
        folder
            .run(&format!("run s.yaml --out out {flag}"))
            .exits(1)
            .text
            + &all_text(&folder.path("out"))
    };
    let hidden = output("");
    let shown = output("--show-secrets");
    for value in values {
        let leak = hidden.lines().find(|line| line.contains(value));
        assert!(leak.is_none(), "{value} is in {:.2000}", leak.unwrap());
        assert!(shown.contains(value), "{value} is never shown");
    }
}

fn secret(data: &str) -> String {
    format!("{{apiVersion: v1, kind: Secret, metadata: {{name: db}}, stringData: {{{data}}}}}")
}

fn a_value_is_hidden_wherever_it_is_copied() {
    let text = format!(
        "steps:\n- apply: {}\n\
         - apply: {{apiVersion: v1, kind: ConfigMap, metadata: {{name: copy}}, data: {{url: 'db://u:{PASSWORD}@h', t: {TOKEN}}}}}\n\
         - expect: {{resource: cm/copy, cel: size(object.data) == 0}}",
        secret(&format!("password: {PASSWORD}"))
    );
    hides(&text, &[PASSWORD, &BASE64_STANDARD.encode(PASSWORD), TOKEN]);
}

fn a_short_value_and_a_long_one_are_hidden_too() {
    let long: String = (0..100).map(|number| format!("k{number}x")).collect();
    for check in [
        "cel: size(object.data) == 0",
        "matches: {data: {pin: AAAA}}",
        "matches: {data: {zkey: AAAA}}",
    ] {
        let text = format!(
            "steps:\n- apply: {}\n- expect: {{resource: secret/db, {check}}}",
            secret(&format!("pin: Zq7, zkey: {long}"))
        );
        hides(
            &text,
            &[
                "Zq7",
                &BASE64_STANDARD.encode("Zq7"),
                &long[..20],
                &BASE64_STANDARD.encode(&long)[..20],
            ],
        );
    }
}

fn a_change_of_a_value_still_shows_in_the_trace() {
    let steps = ["a: one", "a: two", "a: two, b: one"]
        .map(|data| format!("- apply: {}\n", secret(data)))
        .concat();
    let folder = scenario(&format!("steps:\n{steps}- expect: {{resource: secret/db}}"));
    folder.run("run s.yaml --out out").exits(0);
    let trace = folder.read("out/s/trace.jsonl");
    assert!(
        trace.contains(r#""data":{"a":"[redacted 1]"}"#)
            && trace.contains(r#"{"a":"[redacted 2]","b":"[redacted 1]"}"#)
    );
}

fn a_mistake_does_not_show_the_secret_beside_it() {
    let folder = scenario(&format!(
        "steps:\n- {{apply: {}, nmae: x}}",
        secret(&format!("password: {PASSWORD}"))
    ));
    let ran = folder
        .run("run s.yaml --out out")
        .exits(2)
        .says("did you mean `name`?");
    assert!(!(ran.text + &all_text(&folder.path("out"))).contains(PASSWORD));
}

fn what_processes_print_is_hidden() {
    let text = format!(
        "components: [{{name: talker, command: [sh, -c, 'echo {PASSWORD}; exec sleep 1000']}}]\n\
         steps:\n- apply: {}\n- script: grep token \"$KUBECONFIG\" | cut -c 1-60 | tail -n 1; exit 1",
        secret(&format!("password: {PASSWORD}"))
    );
    hides(&text, &[PASSWORD]);
    scenario(&text)
        .run("run s.yaml")
        .exits(1)
        .says(r#""token": "[redacted]"#);
}
