//! What the supervisor tells about programs that virtual time does not quite fit.
//!
//! The tracer records a notice when it sees such a thing, once for each program. Most notices are
//! warnings. After some, the run cannot be trusted, and should be repeated in real time.

/// Something that a program did, about which virtual time cannot be exact. Each has the program's
/// name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Notice {
    /// It has worked for seconds without a pause, so time passes it faster and faster.
    #[error("{0} spins without ever waiting, so the clock was let run ahead of it")]
    Spins(String),
    /// It set a timeout on a socket, which the kernel counts in real time.
    #[error("{0} set SO_RCVTIMEO or SO_SNDTIMEO on a socket, and that timeout keeps real time")]
    SocketTimeout(String),
    /// It is a debugger, or runs under one.
    #[error("{0} uses ptrace, as a debugger does, and a program can have only one tracer")]
    Debugger(String),
    /// It set a timer that cannot be fired on this machine.
    #[error("{program} uses timerfd, which cannot follow virtual time on this machine: {cause}")]
    Timerfd {
        /// Its name.
        program: String,
        /// What the system refused.
        cause: String,
    },
}

impl Notice {
    /// Whether all that follows on virtual time is wrong.
    pub fn needs_real_time(&self) -> bool {
        matches!(self, Self::Debugger(_) | Self::Timerfd { .. })
    }
}
