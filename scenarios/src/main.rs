//! The `kubestage` program: the framework, with node tuning as a component and the bundled suite.
//!
//! The framework has the whole command line. This file only adds the component, and the scenarios
//! under `suite`, which are built into the executable. A program for another operator has the same
//! shape.

use std::{path::PathBuf, process::ExitCode};

use include_dir::{Dir, include_dir};
use kubestage::Stage;
use kubestage_scenarios::NodeTuning;

/// With the system's allocator, a fifth of a run's time goes on allocating.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

static SUITE: Dir<'static> = include_dir!("$CARGO_MANIFEST_DIR/suite");

/// The path and the content of every file under `folder`.
fn files(folder: &'static Dir<'static>) -> Vec<(PathBuf, &'static [u8])> {
    let own = folder
        .files()
        .map(|file| (file.path().to_owned(), file.contents()));
    own.chain(folder.dirs().flat_map(files)).collect()
}

fn main() -> ExitCode {
    Stage::new()
        .component(NodeTuning)
        .suite(files(&SUITE))
        .main()
}
