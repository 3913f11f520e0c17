//! Lists the tests, and has what they share.
//!
//! This executable is also the guest that makes the system calls, so it has a `main` of its own in
//! place of Rust's test harness. That also lets it skip the tests whose ptrace or namespaces this
//! machine refuses.

mod clock;
mod guest;
mod images;
mod sandboxes;

use std::{process::ExitCode, time::SystemTime};

use kubestage_process::{Command, Fabric, Supervisor};
use libtest_mimic::{Arguments, Trial};

/// Where this is set, a machine that refuses ptrace or user namespaces fails the tests rather than
/// skips them.
const REQUIRED: &str = "KUBESTAGE_REQUIRE_ISOLATION";

pub fn main() -> ExitCode {
    let mut args = std::env::args().skip(1);
    if args.next().as_deref() == Some("guest") {
        guest::run(&args.next().unwrap());
        return ExitCode::SUCCESS;
    }
    let is_required = std::env::var_os(REQUIRED).is_some();
    let no_clock = !is_required && Supervisor::check_virtual_time().is_err();
    let no_sandbox =
        no_clock || (!is_required && Fabric::new(&Supervisor::on_real_time()).is_err());
    let mut trials = images::trials();
    trials.extend(
        clock::trials()
            .into_iter()
            .map(|trial| trial.with_ignored_flag(no_clock)),
    );
    trials.extend(
        sandboxes::trials()
            .into_iter()
            .map(|trial| trial.with_ignored_flag(no_sandbox)),
    );
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

fn trial(name: impl Into<String>, test: impl FnOnce() + Send + 'static) -> Trial {
    Trial::test(name, || {
        test();
        Ok(())
    })
}

macro_rules! trials {
    ($($test:ident),* $(,)?) => { vec![$($crate::linux::trial(stringify!($test), $test)),*] };
}
use trials;

/// Runs `body` on a paused runtime, in a thread of its own, since that thread becomes a tracer.
fn on_virtual_time<T: Send>(body: impl AsyncFnOnce(Supervisor) -> T + Send) -> T {
    let scratch = tempfile::tempdir().unwrap();
    let run = || {
        let supervisor = Supervisor::on_virtual_time(SystemTime::now(), scratch.path()).unwrap();
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        supervisor.attach(runtime.enable_time().start_paused(true));
        runtime.build().unwrap().block_on(body(supervisor))
    };
    std::thread::scope(|scope| scope.spawn(run).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn shell(script: &str) -> Command {
    let mut command = Command::new("sh", ["-c".to_owned(), script.to_owned()]);
    command.set("PATH", std::env::var_os("PATH").unwrap());
    command
}

fn guest(name: &str) -> Command {
    Command::new(
        std::env::current_exe().unwrap(),
        ["guest".to_owned(), name.to_owned()],
    )
}

/// The exit code of a process, and all that it printed.
async fn outcome(mut process: kubestage_process::Process) -> (i32, String) {
    let mut lines = Vec::new();
    let code = process.follow(|line| lines.push(line.to_owned())).await;
    (code, lines.join("\n"))
}
