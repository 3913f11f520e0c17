//! Tests a small operator with scenario files: `cargo test --workspace --example greeter`.
//!
//! In your own crate this file is a test target with `harness = false`.

mod operator;

use std::process::ExitCode;

use kube::CustomResourceExt;
use kubestage::{Operator, Stage};

fn main() -> ExitCode {
    let greeter = Operator::new("greeter", |container| async move {
        operator::run(container.client()).await;
        Ok(())
    });
    let scenarios = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/greeter/scenarios");
    Stage::new()
        .component(greeter.object(&operator::Greeting::crd()))
        .test(scenarios)
}
