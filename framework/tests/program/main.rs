//! Tests of the command line. This file is the program under test too, with components that
//! misbehave on purpose.

mod dumps;
mod exploring;
mod failures;
mod idle;
mod inputs;
mod kubernetes;
mod kustomize;
mod language;
mod misfits;
mod mistakes;
mod reports;
mod secrets;
mod sites;
mod support;
mod verdicts;
mod widgets;

use std::process::ExitCode;

use kubestage::Stage;
use libtest_mimic::Arguments;

fn main() -> ExitCode {
    if std::env::var_os(support::AS_PROGRAM).is_some() {
        return widgets::all()
            .into_iter()
            .chain(misfits::all())
            .fold(Stage::new(), Stage::component)
            .main();
    }
    let modules = [
        dumps::tests,
        exploring::tests,
        failures::tests,
        idle::tests,
        inputs::tests,
        kubernetes::tests,
        kustomize::tests,
        language::tests,
        mistakes::tests,
        reports::tests,
        secrets::tests,
        sites::tests,
        verdicts::tests,
    ];
    libtest_mimic::run(
        &Arguments::from_args(),
        modules.into_iter().flat_map(|tests| tests()).collect(),
    )
    .exit_code()
}
