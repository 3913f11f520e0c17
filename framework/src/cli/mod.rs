//! The `kubestage` command line.
//!
//! clap parses the arguments, and each subcommand has a module here. Most of them load scenarios
//! (`select`), make jobs of them, and write reports. A command that cannot go on returns a
//! [`Refusal`], which is printed in one place and sets the exit code.

mod authoring;
mod compare;
mod explore;
mod harness;
mod plan;
mod refusal;
mod run;
mod select;
mod serve;

use std::ffi::{OsStr, OsString};

use clap::{CommandFactory, Parser, Subcommand};
pub(crate) use harness::harness;
use refusal::Refusal;
use run::quirk;
use select::{Selection, Shard, parallelism, prepare_folder};

use crate::{outcome::Exit, scenario::Registry, system::say};

/// End-to-end tests for Kubernetes and OpenShift operators, on an emulated cluster
#[derive(Parser)]
#[command(name = "kubestage", version, after_help = EXIT_CODES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

const EXIT_CODES: &str = "Exit codes: 0 passed, 1 a scenario failed or a change is blocked, 2 invalid input, 3 the backend broke, 4 nothing was run.";

#[derive(Subcommand)]
enum Command {
    /// Run scenarios
    Run(run::Run),
    /// Run scenarios under many seeds and faults, and shrink what fails
    Explore(explore::Explore),
    /// Run scenarios on a real backend and on the emulator, and show where they differ
    Compare(compare::Compare),
    /// Play a change on a dump or a topology, and tell what it costs and what blocks it
    Plan(plan::Command),
    /// Serve a cluster over HTTPS, for kubectl, helm or a program of your own
    Serve(serve::Serve),
    /// Find the mistakes in scenarios without running them
    Check(Selection),
    /// List scenarios
    List(Selection),
    /// Write a scenario to start from
    New(authoring::New),
    /// Print the JSON Schema of scenario files, for editors
    Schema,
    /// List the releases of OpenShift and of plain Kubernetes, with their quirks
    Releases,
    /// List the quirks, with the reports that they come from
    Quirks,
    /// Print completions for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

pub(crate) fn main(registry: &Registry) -> Exit {
    let arguments = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        Err(error) => return unparsed(&error),
    };
    let done = match arguments.command {
        Command::Run(run) => run.run(registry),
        Command::Explore(explore) => explore.run(registry),
        Command::Compare(compare) => compare.run(registry),
        Command::Plan(plan) => plan.run(registry),
        Command::Serve(serve) => serve.run(registry),
        Command::Check(selection) => authoring::check(&selection, registry),
        Command::List(selection) => authoring::list(&selection, registry),
        Command::New(new) => new.run(),
        Command::Schema => print(format!("{:#}", crate::scenario::json_schema())),
        Command::Releases => print(authoring::releases()),
        Command::Quirks => print(authoring::quirks()),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "kubestage", &mut script);
            print(String::from_utf8_lossy(&script).into_owned())
        }
    };
    done.unwrap_or_else(Refusal::print)
}

/// How a command ends.
type Done = Result<Exit, Refusal>;

fn print(text: String) -> Done {
    say(text.trim_end());
    Ok(Exit::Passed)
}

/// Prints the help, or a mistake in the arguments. For `run --out`, it also replaces the reports,
/// so that CI does not read an earlier run's.
fn unparsed(error: &clap::Error) -> Exit {
    let _ = error.print();
    if !error.use_stderr() {
        return Exit::Passed;
    }
    let words: Vec<OsString> = std::env::args_os().skip(1).collect();
    let after_flag = words
        .windows(2)
        .find(|pair| pair[0] == "--out")
        .map(|pair| pair[1].as_os_str());
    let in_flag = words
        .iter()
        .find_map(|word| word.to_str()?.strip_prefix("--out="))
        .map(OsStr::new);
    let out = after_flag
        .or(in_flag)
        .filter(|out| !out.as_encoded_bytes().starts_with(b"-"));
    let is_run = words.first().is_some_and(|command| command == "run");
    if is_run && let Some(out) = out {
        let text = error.render().to_string();
        let cause = text
            .lines()
            .next()
            .unwrap_or_default()
            .trim_start_matches("error: ");
        Refusal::new(Exit::InvalidInput, cause).write_reports(out.as_ref());
    }
    Exit::InvalidInput
}
