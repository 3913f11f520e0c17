//! Every bundled scenario, as a test.

use std::process::ExitCode;

use kubestage::Stage;
use kubestage_scenarios::NodeTuning;

fn main() -> ExitCode {
    Stage::new().component(NodeTuning).test("suite")
}
