//! The `node-tuning` program as an outside program, and a paused cluster as kubectl would meet it.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::Path,
    process::{Command, Stdio},
};

use crate::{built, kubestage};

const SETTINGS: [(&str, &str); 2] = [
    ("RELEASE_VERSION", "4.16.0"),
    ("CLUSTER_NODE_TUNED_IMAGE", "agent"),
];

/// The processes whose command line has `mark`.
pub fn processes_with(mark: &str) -> Vec<String> {
    let lines = fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| fs::read(entry.ok()?.path().join("cmdline")).ok());
    lines
        .map(|line| String::from_utf8_lossy(&line).into_owned())
        .filter(|line| line.contains(mark))
        .collect()
}

#[test]
fn an_outside_operator_gets_a_cluster_a_webhook_and_restarts() {
    let folder = tempfile::tempdir().unwrap();
    let manifests = Command::new(built("node-tuning"))
        .arg("manifests")
        .envs(SETTINGS)
        .output()
        .unwrap();
    fs::write(folder.path().join("install.yaml"), manifests.stdout).unwrap();
    fs::write(
        folder.path().join("outside.yaml"),
        include_str!("outside.yaml"),
    )
    .unwrap();
    std::os::unix::fs::symlink(built("node-tuning"), folder.path().join("node-tuning")).unwrap();

    let (code, text) = kubestage(
        folder.path(),
        "run outside.yaml --strict --timeout 3m --out out",
    );
    assert!(
        code == Some(0) && text.contains("cannot be replayed"),
        "{text}"
    );
    let log = fs::read_to_string(folder.path().join("out/outside/node-tuning.log")).unwrap();
    assert!(
        log.contains("is started again") && log.contains("INFO"),
        "{log}"
    );
    assert_eq!(
        processes_with(&folder.path().display().to_string()),
        [""; 0]
    );
}

#[test]
fn a_failure_shows_the_programs_output_and_leaves_none_of_its_children() {
    let folder = tempfile::tempdir().unwrap();
    let mark = format!("86399.{}", std::process::id());
    let scenario = format!(
        "cluster: {{topology: none}}\n\
         components: [{{name: script, command: [sh, -c, 'test -s $KUBECONFIG && echo $WORD; sleep {mark} & wait'], env: {{WORD: hello}}}}]\n\
         steps: [{{expect: {{resource: cm/none, within: 1s}}}}]"
    );
    fs::write(folder.path().join("s.yaml"), scenario).unwrap();
    let (code, text) = kubestage(folder.path(), "run s.yaml");
    assert!(code == Some(1) && text.contains("script: hello"), "{text}");
    assert_eq!(processes_with(&mark), [""; 0]);

    fs::write(
        folder.path().join("s.yaml"),
        "cluster: {topology: none}\ncomponents: [{command: ./missing}]\nsteps: [{expect: {resource: ns}}]",
    )
    .unwrap();
    let (code, text) = kubestage(folder.path(), "run s.yaml");
    assert!(
        code == Some(2) && text.contains("cannot start `./missing`"),
        "{text}"
    );
}

#[test]
fn a_run_that_is_out_of_real_time_tells_the_step_that_it_was_in() {
    let folder = tempfile::tempdir().unwrap();
    let scenario = "cluster: {kubernetes: '1.34', topology: none}\n\
                    clock: real\n\
                    components: [{name: idle, command: [sleep, '600']}]\n\
                    steps:\n- expect: {resource: cm/none, within: 1h}";
    fs::write(folder.path().join("s.yaml"), scenario).unwrap();
    let (code, text) = kubestage(folder.path(), "run s.yaml --timeout 5s");
    assert!(
        code == Some(1) && text.contains("did not end within 5s") && text.contains("s.yaml:5"),
        "{text}"
    );
}

#[test]
fn a_paused_cluster_is_served_until_the_interrupt() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(
        folder.path().join("s.yaml"),
        "cluster: {topology: sno}\nsteps: [{expect: {resource: cm/none}}]",
    )
    .unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_kubestage"));
    let mut paused = command
        .current_dir(&folder)
        .args(["run", "s.yaml", "--pause-on-failure"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(paused.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    let path = lines
        .find_map(|line| Some(line.split_once("KUBECONFIG=")?.1.to_owned()))
        .unwrap();

    let renewals = tokio::runtime::Runtime::new().unwrap().block_on(async {
        let kubeconfig = kube::config::Kubeconfig::read_from(&path).unwrap();
        let config = kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default())
            .await
            .unwrap();
        let leases = kube::Api::<k8s_openapi::api::coordination::v1::Lease>::namespaced(
            config.try_into().unwrap(),
            "kube-node-lease",
        );
        let before = leases.get("master-0").await.unwrap().spec;
        tokio::time::sleep(std::time::Duration::from_millis(300)).await;
        [before, leases.get("master-0").await.unwrap().spec]
    });
    assert_eq!(renewals[0], renewals[1], "the clock should stand still");

    Command::new("sh")
        .args(["-c", &format!("kill -INT {}", paused.id())])
        .status()
        .unwrap();
    assert_eq!(paused.wait().unwrap().code(), Some(1));
    assert!(!Path::new(&path).exists());
}
