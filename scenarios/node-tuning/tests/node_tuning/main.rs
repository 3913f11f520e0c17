//! The program and its library, against what was recorded from OpenShift's own operator.

mod render;
#[cfg(target_os = "linux")]
mod scripts;
mod webhook;

use std::path::{Path, PathBuf};

fn cases() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases")
}

fn read_json(path: &Path) -> serde_json::Value {
    serde_json::from_str(&std::fs::read_to_string(path).unwrap()).unwrap()
}
