//! The files of `--out`, and the commands that only print.

use std::{
    io::{BufRead, BufReader},
    process::Stdio,
};

use libtest_mimic::Trial;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::{
    support::{Folder, Ran, scenario},
    trials,
};

pub fn tests() -> Vec<Trial> {
    trials![
        a_seed_decides_the_trace,
        users_text_stays_text,
        users_text_cannot_steer_a_terminal_or_a_ci_log,
        junit_names_each_seed_and_holds_only_characters_of_xml,
        a_refusal_replaces_the_reports_of_an_earlier_run,
        report_json_keeps_its_shape,
        an_interrupt_still_writes_the_reports,
        shards_cover_every_run_once,
        the_schema_and_the_listings_print,
    ]
}

fn a_seed_decides_the_trace() {
    let folder = scenario(
        "cluster: {topology: compact}\nsteps: [{reboot: master-1}, {expect: {resource: hosts/master-1, matches: {reboots: 1}}}]",
    );
    let trace = |seed: u32| {
        folder
            .run(&format!("run s.yaml --seed {seed} --out out"))
            .exits(0);
        folder.read("out/s/trace.jsonl")
    };
    let first = trace(1);
    assert!(first == trace(1) && first != trace(2));
    let writes: Vec<Value> = first.lines().map(|line| line.parse().unwrap()).collect();
    assert!(writes.is_sorted_by_key(|write| write["time"].as_f64()));
    assert!(
        writes
            .iter()
            .any(|write| write["author"] == "system:node:master-1" && write["kind"] == "Node")
    );
}

fn users_text_stays_text() {
    let name = "../</script><b>'&\"$HOME";
    let folder = scenario(&format!(
        "name: {}\ndescription: \"\\x1b]]>\"\nsteps: [{{expect: {{resource: cm/a}}}}]",
        json!(name)
    ));
    // A shell reads the two quoted parts as one word, which is the name.
    folder
        .run("run s.yaml --out out")
        .exits(1)
        .says(r#" --filter="../</script><b>'&\""'$HOME' "#);

    assert_eq!(folder.json("out/report.json")["runs"][0]["name"], name);
    assert!(
        !folder.read("out/report.html").contains("<b>")
            && !folder.read("out/junit.xml").contains("<b>")
    );
    assert!(
        folder
            .path("out/_../_/script__b_____HOME/trace.jsonl")
            .exists()
    );
}

fn users_text_cannot_steer_a_terminal_or_a_ci_log() {
    let text = r#""\e[31m\n::error::a\n  ::stop-commands::b ##[error]c ##vso[task.complete]\r\u009b\u202e""#;
    let folder = Folder::new()
        .with("a\x1b[2J\n::error::.yaml", format!(
            "name: '::error::n'\ndescription: {text}\ntags: [{text}]\ncluster: {{topology: none}}\nvalues: {{{text}: 1}}\n\
             steps:\n- expect: {{resource: cm, selector: a=b, namespace: {text}}}"
        ))
        .with("wrong/b.yaml", format!("components: [{text}]\nsteps: [{{expect: {{resource: ns}}}}]"))
        .with("wrong/c.yaml", format!("values: {{{text}: 1}}\nsteps: [{{expect: {{resource: $(x)}}}}]"));
    for command in [
        "run . --filter ::",
        "list . --filter ::",
        "check . --filter ::",
        "explore . --runs 1 --filter ::",
        "run wrong",
    ] {
        // The files with mistakes would stop the others.
        let is_wrong = command.contains("wrong");
        let hidden = folder.path(if is_wrong { "wrong" } else { ".wrong" });
        let _ = std::fs::rename(
            folder.path(if is_wrong { ".wrong" } else { "wrong" }),
            hidden,
        );
        let output = folder
            .command(command)
            .env_remove("NO_COLOR")
            .env("CLICOLOR_FORCE", "1")
            .output()
            .unwrap();
        let text = Ran::from(output).says("error").text;
        assert!(
            !text.contains("\x1b[2J") && !text.contains("\x1b[31m\n"),
            "{command}: {text:?}"
        );
        let plain = anstream::adapter::strip_str(&text).to_string();
        assert!(
            !text.contains(['\r', '\u{9b}', '\u{202e}'])
                && !plain.contains("##[")
                && !plain.contains("##vso["),
            "{text:?}"
        );
        assert!(
            !plain
                .lines()
                .any(|line| line.trim_start().starts_with("::")),
            "{command}: {plain}"
        );
    }
}

fn junit_names_each_seed_and_holds_only_characters_of_xml() {
    let text = "cluster: {topology: none}\nsteps: [{expect: {resource: ns/default, matches: {metadata: {name: \"a\\uFFFF\\0b\"}}}}]";
    let folder = Folder::new().with("e2e/v1.2/web.yaml", text);
    folder
        .run("run ./e2e --seed 4 --seeds 2 --out out")
        .exits(1);
    let xml = folder.read("out/junit.xml");
    for seed in [4, 5] {
        assert!(
            xml.contains(&format!(
                r#"<testcase name="web (seed {seed})" classname="e2e.v1_2.web""#
            )),
            "{xml}"
        );
    }
    assert!(!xml.contains(['\u{ffff}', '\0']), "{xml}");
}

fn a_refusal_replaces_the_reports_of_an_earlier_run() {
    let folder =
        scenario("steps: [{expect: {resource: ns/default}}]").with("wrong.yaml", "stpes: []");
    let cases = [
        ("wrong.yaml", 2, "stpes"),
        ("nowhere.yaml", 2, "cannot read"),
        ("s.yaml --seeds 0", 2, "--seeds"),
        ("s.yaml --tag other", 4, "is selected"),
    ];
    for (arguments, code, cause) in cases {
        folder.run("run s.yaml --out out").exits(0);
        folder
            .run(&format!("run {arguments} --out out"))
            .exits(code);
        let xml = folder.read("out/junit.xml");
        assert!(
            xml.contains(r#"errors="1""#) && xml.contains(cause),
            "{xml}"
        );
        assert_eq!(folder.json("out/report.json")["summary"]["passed"], 0);
        assert!(folder.read("out/report.html").contains(cause));
    }
}

/// Stored reports must keep their meaning, so this may gain keys and never lose one.
fn report_json_keeps_its_shape() {
    fn shape(value: &Value) -> Value {
        match value {
            Value::Object(map) => map
                .iter()
                .map(|(key, value)| (key.clone(), shape(value)))
                .collect(),
            Value::Array(items) => items.iter().take(1).map(shape).collect(),
            Value::String(_) => "text".into(),
            Value::Number(_) => "number".into(),
            other => other.clone(),
        }
    }
    let folder = scenario(
        "steps:\n- expect: {resource: cm/a, absent: true}\n- expect: {resource: ns/default, matches: {status: {phase: Terminating}}}",
    );
    folder.run("run s.yaml --out out").exits(1);
    assert!(
        folder
            .read("out/junit.xml")
            .contains(r#"<failure message="the check did not pass within 5m">"#)
    );
    insta::assert_snapshot!(
        "report_json",
        format!("{:#}", shape(&folder.json("out/report.json")))
    );
}

fn an_interrupt_still_writes_the_reports() {
    let quick = "cluster: {topology: none}\nsteps: [{expect: {resource: ns/default}}]";
    let stuck = "cluster: {topology: sno}\ncomponents: [blocks-its-thread]\nsteps: [{expect: {resource: ns/default}}]";
    let folder = Folder::new()
        .with("a.yaml", quick)
        .with("b.yaml", stuck)
        .with("c.yaml", quick);
    let mut running = folder
        .command("run . --jobs 1 --out out")
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(running.stdout.take().unwrap()).lines();
    assert!(lines.next().unwrap().unwrap().starts_with("PASS    a"));
    kill_process(Pid::from_child(&running), Signal::INT).unwrap();
    assert_eq!(running.wait().unwrap().code(), Some(130));
    let summary = &folder.json("out/report.json")["summary"];
    assert_eq!(
        (&summary["passed"], &summary["interrupted"]),
        (&json!(1), &json!(2))
    );
    assert!(folder.path("out/report.html").exists() && folder.path("out/junit.xml").exists());
}

fn shards_cover_every_run_once() {
    let folder =
        scenario("steps: [{expect: {resource: ns/default}}]\nvariants: {a: {}, b: {}, c: {}}");
    folder
        .run("run . --shard 1/2")
        .exits(0)
        .says("s/a")
        .says("s/c")
        .says("2 passed");
    folder
        .run("run . --shard 2/2")
        .exits(0)
        .says("s/b")
        .says("1 passed");
    folder.run("run . --shard 0/2").exits(2);
}

fn the_schema_and_the_listings_print() {
    let folder = Folder::new();
    let schema: Value = folder.run("schema").exits(0).text.parse().unwrap();
    assert_eq!(schema["additionalProperties"], false);
    assert!(schema["definitions"]["StepSpec"]["properties"]["expect"]["description"].is_string());
    folder.run("releases").exits(0).says("4.15.0-rc.0");
    folder.run("quirks").exits(0).says("webhook-fails-closed");
    folder
        .run("completions bash")
        .exits(0)
        .says("--pause-on-failure");
}
