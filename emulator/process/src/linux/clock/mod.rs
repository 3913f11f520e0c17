//! One virtual clock for a tokio runtime and any number of unmodified programs.
//!
//! It rests on ptrace, the system call that debuggers use. With it one thread, the tracer, can stop
//! the threads of other processes, and read and change their registers and memory (`tracee`).
//!
//! - **Reading.** Programs read the time through the vDSO, a small library that the kernel maps
//!   into every process. Each program gets a replacement for it (`vdso`) that reads a page of
//!   shared memory (`page`).
//! - **Waiting.** A seccomp filter (`filter`), which the kernel runs on every system call, hands
//!   each call with a timeout to the tracer (`tracer`). The tracer takes the timeout off, and ends
//!   the call itself when the virtual time has come (`waits`). Timers that send a signal or wake a
//!   descriptor are kept by the tracer altogether (`timers`).
//! - **Jumping.** A paused runtime moves its clock when it has nothing to do. Just before that,
//!   [`Lockstep`] serves the programs until they have nothing to do either (`idle`), and sets a
//!   timer for the first of their deadlines.
//!
//! The tracer is the runtime's own thread, so no message between the two can be under way when the
//! clock jumps. `go` saves jumps for Go programs, and `elsewhere` stands in for all of this on
//! other processors.

#[cfg(not(target_arch = "x86_64"))]
mod elsewhere;
#[cfg(target_arch = "x86_64")]
mod filter;
#[cfg(target_arch = "x86_64")]
mod go;
#[cfg(target_arch = "x86_64")]
mod idle;
#[cfg(target_arch = "x86_64")]
mod lockstep;
#[cfg(target_arch = "x86_64")]
mod page;
#[cfg(target_arch = "x86_64")]
mod timers;
#[cfg(target_arch = "x86_64")]
mod tracee;
#[cfg(target_arch = "x86_64")]
mod tracer;
#[cfg(target_arch = "x86_64")]
mod vdso;
#[cfg(target_arch = "x86_64")]
mod waits;

#[cfg(not(target_arch = "x86_64"))]
pub(crate) use elsewhere::{Lockstep, install_filter};
#[cfg(target_arch = "x86_64")]
pub(crate) use {filter::install_filter, lockstep::Lockstep};

/// Where a sandbox has the clock's page.
pub(crate) const PAGE_IN_SANDBOX: &str = "/dev/cluster-clock";
