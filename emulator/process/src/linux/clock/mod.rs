//! One virtual clock for a tokio runtime and any number of unmodified programs.
//!
//! - **Reading.** Each program gets a stand-in vDSO (`vdso`) that reads a page of shared memory (`page`).
//! - **Waiting.** A seccomp filter (`filter`) hands each system call with a timeout to the tracer (`tracer`), which
//!   takes the timeout off and ends the call itself when the virtual time has come (`waits`). Timers that send a
//!   signal or wake a descriptor are kept by the tracer altogether (`timers`).
//! - **Jumping.** A paused runtime moves its clock when it has nothing to do. Just before that, [`Lockstep`] serves the
//!   programs until they have nothing to do either (`idle`), and sets a timer for the first of their deadlines.
//!
//! The tracer is the runtime's own thread, so there is never a message under way between the two that either misses.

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
