//! The ptrace operations on one thread, which ptrace(2) calls a tracee.
//!
//! A tracee runs until something stops it, such as a signal or a call that the filter has caught.
//! The kernel reports each [`Stop`] through `waitpid`. The tracer may then read and change the
//! thread's registers and memory, and must resume it. On x86-64, `orig_rax` holds the number of a
//! system call and `rax` its result, which is a negative error number if it failed.
//!
//! Any operation fails if the thread has just been killed. The tracer then hears of its death, so
//! callers give up quietly.

#![allow(unsafe_code)]

use std::{
    fs,
    io::{IoSlice, IoSliceMut},
    time::Duration,
};

use nix::{
    errno::Errno,
    sys::{
        ptrace::{self, AddressType, Options},
        uio::{RemoteIoVec, process_vm_readv, process_vm_writev},
    },
    unistd::Pid,
};

pub(super) type Registers = libc::user_regs_struct;

/// Whether a SIGSTOP, which no mask holds back, arrived while the tracer was making system calls in
/// a thread. The tracer swallows it then, so it must be sent again.
pub(super) type MissedStop = std::cell::Cell<bool>;

/// What a stop at the start or end of a system call has in place of a signal.
const SYSCALL_STOP: i32 = libc::SIGTRAP | 0x80;

/// A thread that is being traced.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Tracee(pub i32);

/// Why a thread is reported.
pub(super) enum Stop {
    Died,
    /// The filter has caught a system call.
    Filtered,
    Syscall,
    /// It has made a thread or a process.
    Cloned,
    Exec,
    /// Its whole process is stopped, as by SIGSTOP.
    Suspended,
    /// It is new, was interrupted, or goes on after being suspended.
    Trapped,
    Signal(i32),
}

/// The kernel's two ways to write a length of time. Both have seconds and then a fraction, whose
/// unit is this many nanoseconds.
#[derive(Clone, Copy)]
pub(super) enum Unit {
    Timespec = 1,
    Timeval = 1000,
}

impl Unit {
    pub fn encode(self, time: Duration) -> Vec<u8> {
        let fraction = u64::from(time.subsec_nanos()) / self as u64;
        [time.as_secs().to_ne_bytes(), fraction.to_ne_bytes()].concat()
    }
}

/// The register that holds a system call's argument.
pub(super) fn argument(registers: &mut Registers, index: usize) -> &mut u64 {
    match index {
        0 => &mut registers.rdi,
        1 => &mut registers.rsi,
        2 => &mut registers.rdx,
        3 => &mut registers.r10,
        4 => &mut registers.r8,
        _ => &mut registers.r9,
    }
}

pub(super) fn arguments(registers: &Registers) -> [u64; 6] {
    [
        registers.rdi,
        registers.rsi,
        registers.rdx,
        registers.r10,
        registers.r8,
        registers.r9,
    ]
}

/// The next report about a thread that this thread traces, if one is waiting.
pub(super) fn next_stop() -> Option<(Tracee, Stop)> {
    let mut status = 0;
    // SAFETY: `status` is valid for writing. nix's wrapper would fail on real-time signals.
    let thread = unsafe {
        libc::waitpid(
            -1,
            &mut status,
            libc::WNOHANG | libc::__WALL | libc::__WNOTHREAD,
        )
    };
    // The upper bits of the status hold the ptrace event, if the stop is for one.
    let stop = match (status >> 16, libc::WSTOPSIG(status)) {
        _ if !libc::WIFSTOPPED(status) => Stop::Died,
        (0, SYSCALL_STOP) => Stop::Syscall,
        (0, signal) => Stop::Signal(signal),
        (libc::PTRACE_EVENT_SECCOMP, _) => Stop::Filtered,
        (libc::PTRACE_EVENT_EXEC, _) => Stop::Exec,
        (libc::PTRACE_EVENT_STOP, libc::SIGTRAP) => Stop::Trapped,
        (libc::PTRACE_EVENT_STOP, _) => Stop::Suspended,
        _ => Stop::Cloned,
    };
    (thread > 0).then_some((Tracee(thread), stop))
}

impl Tracee {
    pub fn pid(self) -> Pid {
        Pid::from_raw(self.0)
    }

    /// Starts to trace it and all that it starts. They are killed when the tracer ends, however it
    /// does.
    pub fn seize(self) -> nix::Result<()> {
        let follow = Options::PTRACE_O_TRACECLONE
            | Options::PTRACE_O_TRACEFORK
            | Options::PTRACE_O_TRACEVFORK;
        let stops = Options::PTRACE_O_TRACEEXEC
            | Options::PTRACE_O_TRACESECCOMP
            | Options::PTRACE_O_TRACESYSGOOD;
        ptrace::seize(self.pid(), follow | stops | Options::PTRACE_O_EXITKILL)
    }

    /// Lets it go on, with `signal` unless that is 0.
    pub fn resume(self, signal: i32) -> nix::Result<()> {
        self.request(libc::PTRACE_CONT as _, 0, signal as usize)
    }

    /// Lets it go on until its system call ends.
    pub fn resume_until_return(self) -> nix::Result<()> {
        ptrace::syscall(self.pid(), None)
    }

    /// Leaves it suspended until it gets SIGCONT.
    pub fn stay_suspended(self) -> nix::Result<()> {
        self.request(libc::PTRACE_LISTEN as _, 0, 0)
    }

    pub fn interrupt(self) -> nix::Result<()> {
        ptrace::interrupt(self.pid())
    }

    /// The thread that a `Cloned` stop has made, or the ID that it had before an `Exec`.
    pub fn other_thread(self) -> nix::Result<Self> {
        ptrace::getevent(self.pid()).map(|thread| Self(thread as i32))
    }

    pub fn registers(self) -> nix::Result<Registers> {
        ptrace::getregs(self.pid())
    }

    pub fn set_registers(self, registers: &Registers) -> nix::Result<()> {
        ptrace::setregs(self.pid(), *registers)
    }

    /// Skips the system call that the filter caught, and makes it return `result`. The kernel skips
    /// a call whose number is -1.
    pub fn skip_call(self, registers: &Registers, result: i64) -> nix::Result<()> {
        self.set_registers(&Registers {
            orig_rax: u64::MAX,
            rax: result as u64,
            ..*registers
        })
    }

    /// Makes the thread run a system call for the tracer. `registers` must point at a `syscall`
    /// instruction, and the thread must be stopped at the end of another call.
    pub fn inject(
        self,
        registers: &Registers,
        number: i64,
        arguments: &[u64],
        missed: &MissedStop,
    ) -> nix::Result<u64> {
        let mut registers = Registers {
            rax: number as u64,
            ..*registers
        };
        for (index, value) in arguments.iter().enumerate() {
            *argument(&mut registers, index) = *value;
        }
        self.set_registers(&registers)?;
        // The thread stops once as the call starts, and once as it ends.
        self.run_to_syscall_stop(missed)?;
        self.run_to_syscall_stop(missed)?;
        match self.registers()?.rax as i64 {
            error @ -4095..0 => Err(Errno::from_raw(-error as i32)),
            result => Ok(result as u64),
        }
    }

    /// Runs it to the start or end of a system call, and waits for that.
    pub fn run_to_syscall_stop(self, missed: &MissedStop) -> nix::Result<()> {
        loop {
            self.resume_until_return()?;
            match self.wait_for_report() {
                (libc::CLD_TRAPPED, SYSCALL_STOP) => return Ok(()),
                (libc::CLD_TRAPPED, libc::SIGSTOP) => missed.set(true),
                (libc::CLD_TRAPPED, _) => {}
                _ => return Err(Errno::ESRCH),
            }
        }
    }

    /// Waits until the thread stops or dies, and gives the code and the status that waitid(2)
    /// reports. A death is only looked at here, and left for the tracer to collect.
    fn wait_for_report(self) -> (i32, i32) {
        let flags = libc::WEXITED | libc::WSTOPPED | libc::WNOWAIT | libc::__WALL;
        // SAFETY: all zeroes is a valid `siginfo_t`, and it is valid for writing.
        unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            loop {
                let result = libc::waitid(libc::P_PID, self.0 as u32, &mut info, flags);
                if result == 0 || Errno::last() != Errno::EINTR {
                    return (info.si_code, info.si_status());
                }
            }
        }
    }

    /// Blocks every signal, and gives the mask that it had.
    pub fn block_signals(self) -> nix::Result<u64> {
        let mut mask = 0_u64;
        self.request(
            libc::PTRACE_GETSIGMASK as _,
            size_of::<u64>(),
            (&raw mut mask).expose_provenance(),
        )?;
        self.set_signal_mask(u64::MAX)?;
        Ok(mask)
    }

    pub fn set_signal_mask(self, mask: u64) -> nix::Result<()> {
        self.request(
            libc::PTRACE_SETSIGMASK as _,
            size_of::<u64>(),
            (&raw const mask).expose_provenance(),
        )
    }

    /// Whether the signal that it is stopped for comes from the processor or the kernel, and not
    /// from `kill`.
    pub fn has_faulted(self) -> bool {
        ptrace::getsiginfo(self.pid()).is_ok_and(|info| info.si_code > 0)
    }

    /// Whether its process has a handler for `signal`.
    pub fn catches(self, signal: i32) -> bool {
        let status = self.status();
        let caught = field(&status, "SigCgt:").and_then(|mask| u64::from_str_radix(mask, 16).ok());
        caught.is_some_and(|mask| mask >> (signal - 1) & 1 == 1)
    }

    /// The text of `/proc/PID/status`, for [`field`]. It is empty once the thread is gone.
    pub fn status(self) -> String {
        String::from_utf8_lossy(&fs::read(format!("/proc/{}/status", self.0)).unwrap_or_default())
            .into_owned()
    }

    /// Reads a word of its memory, which may be code.
    pub fn peek(self, address: u64) -> nix::Result<u64> {
        ptrace::read(self.pid(), address as AddressType).map(|word| word as u64)
    }

    /// Writes a word of its memory, even to code that is read-only.
    pub fn poke(self, address: u64, word: u64) -> nix::Result<()> {
        ptrace::write(self.pid(), address as AddressType, word as i64)
    }

    pub fn read<const N: usize>(self, address: u64) -> nix::Result<[u8; N]> {
        let mut bytes = [0; N];
        let there = RemoteIoVec {
            base: address as usize,
            len: N,
        };
        process_vm_readv(self.pid(), &mut [IoSliceMut::new(&mut bytes)], &[there])?;
        Ok(bytes)
    }

    pub fn write(self, address: u64, bytes: &[u8]) -> nix::Result<()> {
        let there = RemoteIoVec {
            base: address as usize,
            len: bytes.len(),
        };
        process_vm_writev(self.pid(), &[IoSlice::new(bytes)], &[there]).map(drop)
    }

    /// Reads a length of time. It fails on one that the kernel would refuse.
    pub fn read_time(self, address: u64, unit: Unit) -> nix::Result<Duration> {
        let words = u128::from_le_bytes(self.read(address)?);
        let seconds = u64::try_from(words as i64).map_err(|_| Errno::EINVAL)?;
        let nanos = ((words >> 64) as u64).saturating_mul(unit as u64);
        if nanos < 1_000_000_000 {
            Ok(Duration::new(seconds, nanos as u32))
        } else {
            Err(Errno::EINVAL)
        }
    }

    /// Writes a length of time, unless `address` is null.
    pub fn write_time(self, address: u64, unit: Unit, time: Duration) -> nix::Result<()> {
        if address == 0 {
            Ok(())
        } else {
            self.write(address, &unit.encode(time))
        }
    }

    /// For the requests that nix lacks, or whose signal it cannot name.
    fn request(self, request: libc::c_long, address: usize, data: usize) -> nix::Result<()> {
        // SAFETY: where a request takes a pointer, its caller passes one to a live value of the
        // right size.
        Errno::result(unsafe { libc::syscall(libc::SYS_ptrace, request, self.0, address, data) })
            .map(drop)
    }
}

/// The value on the line of a `/proc` file that starts with `name`. Of several values, it is the
/// last.
pub(super) fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines()
        .find_map(|line| line.strip_prefix(name))?
        .split_whitespace()
        .next_back()
}
