//! The keeper: the parent of one program, and of all that the program leaves behind.
//!
//! It gets a [`LaunchSpec`], forks, and lets the child enter its sandbox and become the program.
//! Then it waits for the program's end, for a request to stop it, or for its socket to close.
//! However it ends, it first kills every descendant. It is a subreaper, which means that the kernel
//! makes it the parent of any descendant whose own parent has died. So a daemon cannot get out of
//! its reach, by `setsid` or by forking twice.

#![allow(unsafe_code)]

use std::{
    convert::Infallible,
    ffi::OsStr,
    fs::{self, File},
    io::{self, Read},
    os::unix::{net::UnixStream, process::CommandExt},
};

use nix::{
    sys::{
        signal::{SigSet, Signal as NixSignal},
        signalfd::{SfdFlags, SignalFd},
    },
    unistd::{ForkResult, fork},
};
use rustix::{
    event::{PollFd, PollFlags, poll},
    process::{self, Pid, Signal, WaitOptions},
};
use serde::{Deserialize, Serialize};

use crate::{
    Command, Error,
    linux::{clock, helper, sandbox::Isolation},
};

/// What a keeper is to run.
#[derive(Serialize, Deserialize)]
pub(crate) struct LaunchSpec {
    pub command: Command,
    pub isolation: Option<Isolation>,
    pub on_virtual_time: bool,
}

/// What a keeper tells its parent: how the start went, and later the exit code.
#[derive(Serialize, Deserialize)]
pub(crate) enum Report {
    Started { pid: i32 },
    Failed(Error),
    Exited { code: i32 },
}

/// The whole life of a keeper.
pub(crate) fn keep(parent: UnixStream) -> io::Result<()> {
    let spec: LaunchSpec = helper::receive(&parent)?;
    process::set_child_subreaper(Some(process::getpid()))?;
    let mut blocked = SigSet::from(NixSignal::SIGCHLD);
    // A report to a parent that has gone must not end the keeper before it has cleaned up.
    blocked.add(NixSignal::SIGPIPE);
    blocked.thread_block()?;
    // A signalfd turns SIGCHLD into a descriptor, which can be polled together with the socket.
    let deaths = SignalFd::with_flags(&NixSignal::SIGCHLD.into(), SfdFlags::SFD_CLOEXEC)?;
    let outcome = match start(&spec) {
        Ok(program) => watch(program, &parent, &deaths).map(|code| Report::Exited { code }),
        Err(error) => Ok(Report::Failed(error)),
    };
    kill_descendants();
    helper::send(&parent, &outcome?)
}

/// Forks, and returns once the child has become the program.
fn start(spec: &LaunchSpec) -> Result<Pid, Error> {
    let prepared = spec
        .isolation
        .as_ref()
        .map(Isolation::prepare)
        .transpose()?;
    let (error_reader, error_writer) = io::pipe().map_err(Error::start)?;
    // SAFETY: a helper has only one thread.
    match unsafe { fork() }.map_err(Error::start)? {
        ForkResult::Child => {
            let entered = prepared.map_or(Ok(()), |prepared| prepared.enter(&spec.command));
            let Err(error) = entered.and_then(|()| become_program(spec));
            let _ = helper::send(&error_writer, &error);
            // SAFETY: `_exit` has no preconditions.
            unsafe { libc::_exit(127) }
        }
        ForkResult::Parent { child } => {
            drop(error_writer);
            // A successful `exec` closes the pipe with nothing in it.
            match helper::receive(&error_reader) {
                Ok(error) => Err(error),
                Err(_) => Pid::from_raw(child.as_raw())
                    .ok_or_else(|| Error::start("fork gave no process")),
            }
        }
    }
}

/// Replaces this process with the program. It returns only if that fails.
fn become_program(spec: &LaunchSpec) -> Result<Infallible, Error> {
    let Command {
        program,
        args,
        env,
        unset,
        directory,
    } = &spec.command;
    let mut command = std::process::Command::new(program);
    command.env_clear();
    if spec.isolation.is_none() {
        let is_withheld = |name: &OsStr| {
            name == helper::ROLE_VARIABLE || unset.iter().any(|its| name == its.as_str())
        };
        command.envs(std::env::vars_os().filter(|(name, _)| !is_withheld(name)));
    }
    command
        .args(args)
        .envs(env)
        .stdin(File::open("/dev/null").map_err(Error::start)?);
    if let Some(directory) = directory {
        std::env::set_current_dir(directory).map_err(|error| {
            Error::start(format_args!("chdir to {}: {error}", directory.display()))
        })?;
    }
    // The program dies with its keeper, even if the keeper is killed and cannot clean up.
    process::set_parent_process_death_signal(Some(Signal::KILL)).map_err(Error::start)?;
    SigSet::empty().thread_set_mask().map_err(Error::start)?;
    if spec.on_virtual_time {
        clock::install_filter()?;
    }
    let error = command.exec();
    Err(Error::start(format_args!(
        "exec {}: {error}",
        program.display()
    )))
}

/// Waits for the program's exit code. Each byte from the parent asks for a SIGTERM.
fn watch(program: Pid, mut parent: &UnixStream, deaths: &SignalFd) -> io::Result<i32> {
    helper::send(
        parent,
        &Report::Started {
            pid: program.as_raw_pid(),
        },
    )?;
    loop {
        let mut sources = [
            PollFd::new(parent, PollFlags::IN),
            PollFd::new(deaths, PollFlags::IN),
        ];
        rustix::io::retry_on_intr(|| poll(&mut sources, None))?;
        let [is_asked_to_stop, has_child_died] = sources.map(|source| !source.revents().is_empty());
        if is_asked_to_stop {
            parent.read_exact(&mut [0])?;
            process::kill_process(program, Signal::TERM)?;
        }
        if has_child_died {
            deaths.read_signal()?;
            // Orphans that the keeper has inherited end here too.
            while let Some((pid, status)) = process::wait(WaitOptions::NOHANG)? {
                if pid == program {
                    return Ok(status
                        .exit_status()
                        .unwrap_or_else(|| 128 + status.terminating_signal().unwrap_or(0)));
                }
            }
        }
    }
}

/// Kills the children. Their own children then become the keeper's, and are killed in the next
/// round.
fn kill_descendants() {
    // This fails once there is no child at all.
    while process::wait(WaitOptions::NOHANG).is_ok() {
        let children = children();
        for child in &children {
            let _ = process::kill_process(*child, Signal::KILL);
        }
        for child in children {
            let _ = process::waitpid(Some(child), WaitOptions::empty());
        }
    }
}

fn children() -> Vec<Pid> {
    let keeper = std::process::id().to_string();
    let is_child = |pid: &Pid| {
        let Ok(stat) = fs::read(format!("/proc/{}/stat", pid.as_raw_pid())) else {
            return false;
        };
        let stat = String::from_utf8_lossy(&stat);
        // After the name, in brackets, come the state and the parent.
        stat.rsplit_once(") ")
            .is_some_and(|(_, rest)| rest.split(' ').nth(1) == Some(&keeper))
    };
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries
        .filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
        .filter(is_child)
        .collect()
}
