//! Runs the examples of the manual, with one test for each page.
//!
//! [`Page`] runs what it can by itself. A test adds the files that the page takes its reader to
//! have, and checks the other blocks. Commands that build or install something are not run: the
//! test says which check covers them. Pages that need kubectl or a real control plane are ignored
//! here, and `.ci/run` runs them.

mod page;

use std::{collections::BTreeMap, fs, os::unix::fs::symlink, process::Command};

use serde_json::{Value, json};

use self::page::{Page, checkout};
use crate::built;

fn parse(yaml: &str) -> Value {
    serde_saphyr::from_str(yaml).unwrap()
}

/// Adds what `make build build-installer` leaves in a kubebuilder project.
fn add_kubebuilder_project(page: &Page) {
    page.copy_in("kubebuilder");
    let read = |file| fs::read_to_string(page.path(file)).unwrap();
    page.write(
        "dist/install.yaml",
        read("config/crd/bases/memcacheds.yaml") + "---\n" + &read("config/manager.yaml"),
    );
    link(page, "bin/manager", "examples/manager");
}

fn link(page: &Page, file: &str, program: &str) {
    fs::create_dir_all(page.path(file).parent().unwrap()).unwrap();
    symlink(built(program), page.path(file)).unwrap();
}

#[test]
fn every_page_with_a_code_block_has_a_test() {
    let manual = fs::read_dir(checkout("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    for path in manual.filter(|path| path.extension().is_some_and(|ending| ending == "md")) {
        let opening = format!(
            "Page::open(\"docs/{}\")",
            path.file_name().unwrap().display()
        );
        let has_block = fs::read_to_string(&path).unwrap().contains("```");
        assert!(
            !has_block || include_str!("mod.rs").contains(&opening),
            "no test has {opening}"
        );
    }
}

#[test]
fn readme() {
    let mut page = Page::open("README.md");
    // `.ci/run` runs the tests, and `cargo xtask package` installs the program.
    page.take("cargo xtask e2e");
    // `the_readme_shows_what_a_plan_prints` runs it, where the framework's tests make a dump.
    page.take("$ kubestage plan");
    let fixed = page
        .take("# not-ready.yaml")
        .replace("4.15.0-0.nightly-2023-10-27-135451", "4.15.2");
    page.write("fixed.yaml", fixed);
    page.succeeds("kubestage run fixed.yaml --strict");
    add_kubebuilder_project(&page);
    page.follow();
}

#[test]
fn pages_that_need_no_other_file() {
    Page::open("docs/kubernetes.md").follow();
    Page::open("docs/platform.md").follow();
    Page::open("docs/scenarios.md").follow();
    Page::open("docs/tutorial.md").follow();
}

#[test]
fn your_operator() {
    let mut page = Page::open("docs/your-operator.md");
    page.take("make build");
    add_kubebuilder_project(&page);
    // Several faults lose the Service, and which of them is found first depends on the operator.
    let session = page.take("$ kubestage explore");
    let lines: Vec<_> = session
        .lines()
        .filter(|line| !line.contains("shrunk to"))
        .collect();
    page.prints(&lines.join("\n"));
    page.follow();
}

#[test]
fn programs() {
    let page = Page::open("docs/programs.md");
    page.copy_in("programs");
    page.write_program(
        "bin/mine",
        r#"if [ "$1" = render ]; then cp rendered.yaml "$5"; else exec sleep infinity; fi"#,
    );
    // An image as `docker save` writes it, with this machine's `sleep` and the libraries that it
    // needs.
    page.write(
        "manifest.json",
        json!([{"Config": "config.json", "Layers": ["layer.tar"]}]).to_string(),
    );
    page.write(
        "config.json",
        json!({"config": {"Entrypoint": ["/bin/sleep", "infinity"]}}).to_string(),
    );
    page.succeeds("tar -hcf layer.tar /bin/sleep $(ldd /bin/sleep | grep -o '/[^ ]*')");
    page.succeeds("tar -cf agent.tar manifest.json config.json layer.tar");
    link(&page, "target/debug/node-tuning", "node-tuning");
    page.follow();
}

#[test]
fn upgrades() {
    let page = Page::open("docs/upgrades.md");
    page.copy_in("versions");
    page.write_program("bin/mine-1", "exec sleep infinity");
    page.write_program("bin/mine-2", "exec sleep infinity");
    page.follow();
}

#[test]
fn sites() {
    let page = Page::open("docs/sites.md");
    page.copy_in("site");
    page.follow();
}

#[test]
fn nodes() {
    let mut page = Page::open("docs/nodes.md");
    // `.ci/run` installs these programs, and runs that task with fewer cases.
    page.take("micromamba create");
    page.follow();
}

#[test]
fn library() {
    let mut page = Page::open("docs/library.md");
    page.leave_rust_to_rustdoc();
    // The bundled suite is such a target.
    let target = page.take("[[test]]").replace("scenarios", "suite");
    assert!(include_str!("../../../Cargo.toml").contains(&target));
    page.follow();
}

#[test]
fn dumps() {
    let mut page = Page::open("docs/dumps.md");
    page.copy_in("dump");
    // The last version of each object in a trace makes a dump.
    page.succeeds("kubestage run source.yaml --out out");
    let mut objects = BTreeMap::new();
    for line in fs::read_to_string(page.path("out/source/trace.jsonl"))
        .unwrap()
        .lines()
    {
        let write: Value = line.parse().unwrap();
        let uid = write["object"]["metadata"]["uid"].to_string();
        if write["verb"] == "delete" {
            objects.remove(&uid);
        } else {
            objects.insert(uid, write["object"].clone());
        }
    }
    let items: Vec<Value> = objects.into_values().collect();
    page.write(
        "must-gather/all.json",
        json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string(),
    );
    page.succeeds("tar -czf must-gather.tar.gz must-gather");

    let commands = page.take("kubestage plan");
    page.succeeds(&format!(
        "{commands}until [ -e k ]; do kill -0 $!; sleep 1; done; kubestage run bug.yaml"
    ));
    page.follow();
}

#[test]
fn explore() {
    let mut page = Page::open("docs/explore.md");
    let workflow = parse(&page.take("strategy:"));
    let shard = workflow["strategy"]["matrix"]["shard"][3].to_string();
    let command = workflow["steps"][0]["run"].as_str().unwrap();
    page.succeeds(
        &command
            .replace("${{ matrix.shard }}", &shard)
            .replace("--runs 4000", "--runs 4"),
    );

    let job = page.take("apiVersion: batch/v1");
    page.write("job.yaml", &job);
    page.write(
        "applies.yaml",
        "steps: [{apply: job.yaml}, {expect: {resource: pods, count: 8}}]",
    );
    page.succeeds("kubestage run applies.yaml");
    let job = parse(&job);
    let command = job["spec"]["template"]["spec"]["containers"][0]["command"][2]
        .as_str()
        .unwrap();
    let command = command
        .replace("/scenarios", "narrowed.yaml")
        .replace(" /findings", " findings");
    page.succeeds(&format!(
        "JOB_COMPLETION_INDEX=7; {}",
        command.replace("--runs 8000", "--runs 16")
    ));
    page.follow();
}

#[test]
fn install() {
    let mut page = Page::open("docs/install.md");
    // `cargo xtask package` runs it.
    page.take("cargo install");
    page.succeeds("kubestage new scenarios/first; kubestage new test/scenarios/first");

    // `cargo xtask dist` runs the image. Here its arguments go to the program itself.
    let version = env!("CARGO_PKG_VERSION");
    let docker = page.take("docker run");
    let (_, arguments) = docker
        .split_once(&format!(" kubestage:{version} "))
        .unwrap();
    page.succeeds(&format!("kubestage {arguments}"));

    let step = &parse(&page.take("- uses:"))[1];
    assert!(
        step["uses"]
            .as_str()
            .unwrap()
            .ends_with(&format!("@v{version}"))
    );
    let action = parse(&fs::read_to_string(checkout("action.yml")).unwrap());
    let mut script = String::from("export RUNNER_TEMP=. GITHUB_STEP_SUMMARY=summary");
    for (name, input) in action["inputs"].as_object().unwrap() {
        let value = step["with"].get(name).unwrap_or(&input["default"]);
        script.push_str(&format!(" {}={value}", name.to_uppercase()));
    }
    symlink(checkout(".github/action/run.sh"), page.path("run.sh")).unwrap();
    page.succeeds(&format!("{script}; ./run.sh; grep '1 passed' summary"));
    page.follow();
}

#[test]
fn the_step_in_the_guide_to_recorded_cases_is_a_recorded_step() {
    let mut page = Page::open("emulator/apiserver/cases/README.md");
    let shown: Value = page.take("{").parse().unwrap();
    let files = fs::read_dir(checkout("emulator/apiserver/cases"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let mut steps = Vec::new();
    for file in files.filter(|path| path.extension().is_some_and(|ending| ending == "json")) {
        let cases: Vec<Value> = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
        steps.extend(
            cases
                .iter()
                .flat_map(|case| case["steps"].as_array().unwrap().clone()),
        );
    }
    assert!(steps.contains(&shown), "no case has the step {shown}");
}

#[test]
#[ignore = "needs kubectl"]
fn fidelity() {
    let mut page = Page::open("docs/fidelity.md");
    // `.ci/run` installs these programs.
    page.take("micromamba create");
    page.follow();
}

#[test]
#[ignore = "needs etcd and Kubernetes' own programs"]
fn backends() {
    Page::open("docs/backends.md").follow();
}

#[test]
#[ignore = "needs kubectl"]
fn node_tuning() {
    let mut page = Page::open("docs/node-tuning.md");
    let serve = "kubestage serve --kubeconfig kubeconfig --topology none &\n\
                 until [ -e kubeconfig ]; do kill -0 $!; sleep 1; done";
    let install = page.take("node-tuning manifests");
    page.succeeds(&format!(
        "{serve}\n{install}kubectl get crd performanceprofiles.performance.openshift.io"
    ));

    // Our operator stands in for OpenShift's, whose Deployment has the agent's image in its fifth
    // variable.
    let options = [
        "manifests",
        "--image",
        "IMAGE-IN-ITS-DEPLOYMENT",
        "--release-version",
        "0.0.1-snapshot",
    ];
    let manifests = String::from_utf8(
        Command::new(built("node-tuning"))
            .args(options)
            .output()
            .unwrap()
            .stdout,
    )
    .unwrap();
    let fillers = "- {name: A}\n            - {name: B}\n            - {name: C}\n            ";
    let image = "- {name: CLUSTER_NODE_TUNED_IMAGE";
    page.write(
        "CHECKOUT/manifests/all.yaml",
        manifests.replace(image, &format!("{fillers}{image}")),
    );
    link(&page, "target/debug/node-tuning", "node-tuning");
    let software = page.take("# upstream.yaml");
    page.write(
        "with.yaml",
        software.replace("OPERATOR-PROGRAM", "node-tuning"),
    );
    page.succeeds("kubestage run --with with.yaml --filter tuning/custom-pool");
    page.follow();
}
