//! The seccomp filter that hands the system calls which concern time to the tracer.
//!
//! seccomp lets a process install a small program that the kernel runs on the number and the
//! arguments of each of its system calls. Its children inherit the filter. Ours stops the thread
//! for the tracer if the call reads a virtual clock, has a timeout, sets a timer, or is one that
//! the tracer must know of. All other calls run at full speed.

use std::collections::BTreeMap;

use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule, TargetArch,
};

use super::{
    page::TimeBase,
    timers::TIMER_CALLS,
    waits::{FUTEX_COMMAND, FUTEX_WAITS, TIMED_CALLS, Timeout},
};
use crate::Error;

/// `futex_wait`, from Linux 6.7.
const SYS_FUTEX_WAIT: i64 = 455;
/// These calls have timeouts that the tracer cannot reach, so it answers that they do not exist.
/// They are new, and programs fall back to older ones.
pub(super) const WITHHELD_CALLS: [i64; 3] = [
    libc::SYS_io_uring_setup,
    libc::SYS_futex_waitv,
    SYS_FUTEX_WAIT,
];

/// Filters this thread, and all that it starts.
pub(crate) fn install_filter() -> Result<(), Error> {
    let program = compile().map_err(|error| Error::VirtualTime(error.to_string()))?;
    seccompiler::apply_filter(&program)
        .map_err(|error| Error::VirtualTime(format!("seccomp is refused: {error}")))
}

fn compile() -> Result<BpfProgram, BackendError> {
    let int = |index: usize, test, value| {
        SeccompCondition::new(index as u8, SeccompCmpArgLen::Dword, test, value)
    };
    let is_set = |index: usize| {
        SeccompCondition::new(index as u8, SeccompCmpArgLen::Qword, SeccompCmpOp::Ne, 0)
    };

    // A call is caught if any of its rules holds, or if it has none.
    // `Tracer::handle_call` says what becomes of each.
    let mut rules: BTreeMap<i64, Vec<SeccompRule>> = BTreeMap::new();
    let always = [
        libc::SYS_gettimeofday,
        libc::SYS_time,
        libc::SYS_connect,
        libc::SYS_listen,
        libc::SYS_ptrace,
        libc::SYS_sched_setaffinity,
    ];
    rules.extend(
        always
            .into_iter()
            .chain(TIMER_CALLS)
            .chain(WITHHELD_CALLS)
            .map(|call| (call, Vec::new())),
    );
    let mut catch = |call: i64, conditions: Vec<SeccompCondition>| {
        SeccompRule::new(conditions).map(|rule| rules.entry(call).or_default().push(rule))
    };
    for (call, index, timeout) in TIMED_CALLS {
        match timeout {
            _ if call == libc::SYS_futex => {
                for command in FUTEX_WAITS {
                    catch(
                        call,
                        vec![
                            int(1, SeccompCmpOp::MaskedEq(FUTEX_COMMAND), command as u64)?,
                            is_set(index)?,
                        ],
                    )?;
                }
            }
            Timeout::Milliseconds => {
                // Zero does not wait, and a negative timeout waits for ever. Neither needs the
                // tracer.
                catch(
                    call,
                    vec![
                        int(index, SeccompCmpOp::Gt, 0)?,
                        int(index, SeccompCmpOp::Le, i32::MAX as u64)?,
                    ],
                )?;
            }
            Timeout::Pointer(_) => catch(call, vec![is_set(index)?])?,
        }
    }
    for clock in (0..32).filter(|clock| TimeBase::of(*clock).is_some()) {
        catch(
            libc::SYS_clock_gettime,
            vec![int(0, SeccompCmpOp::Eq, clock)?],
        )?;
    }
    for option in [libc::SO_RCVTIMEO, libc::SO_SNDTIMEO] {
        let level = int(1, SeccompCmpOp::Eq, libc::SOL_SOCKET as u64)?;
        catch(
            libc::SYS_setsockopt,
            vec![level, int(2, SeccompCmpOp::Eq, option as u64)?],
        )?;
    }
    SeccompFilter::new(
        rules,
        SeccompAction::Allow,
        SeccompAction::Trace(0),
        TargetArch::x86_64,
    )?
    .try_into()
}
