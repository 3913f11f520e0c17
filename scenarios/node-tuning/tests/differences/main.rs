//! Runs the scenarios in this folder. They check what this operator does and OpenShift's does not, so they are kept
//! apart from the bundled suite, whose tuning scenarios hold for both.

use std::path::Path;
use std::process::Command;

fn passes(scenario: &str) {
    let kubestage = Path::new(env!("CARGO_BIN_EXE_node-tuning")).with_file_name("kubestage");
    assert!(kubestage.exists(), "`cargo test --workspace` builds {}", kubestage.display());
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/differences").join(scenario);
    let output = Command::new(kubestage).args(["run", "--strict"]).arg(file).output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{text}");
}

#[test]
fn deleted_kernel_arguments_are_put_back_before_a_pool_that_is_not_paused_notices() {
    passes("deleted-kernel-arguments.yaml");
}

#[test]
fn a_malformed_cpuset_that_got_past_the_webhook_is_reported_and_can_be_deleted() {
    passes("malformed-cpuset.yaml");
}
