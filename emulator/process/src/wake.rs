//! The flag by which the runtime says that it may have woken a program.
//!
//! On virtual time, the clock may jump only while every program is idle, and finding that out is
//! expensive. So the supervisor looks at the programs only when one of their deadlines has come, or
//! when this flag is raised. Every socket and pipe that leads to a program holds the flag, and
//! raises it when it is used.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

/// Clones are the same flag. On real time nothing reads it.
#[derive(Clone, Default)]
pub(crate) struct WakeFlag(Arc<AtomicBool>);

impl WakeFlag {
    pub fn raise(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Lowers the flag, and says whether it was raised.
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    pub fn take(&self) -> bool {
        self.0.swap(false, Ordering::Relaxed)
    }
}
