//! The real code that a cluster's containers can run.
//!
//! Most images run no code: the kubelet plays a script for them. The others either belong to a
//! piece of [`Software`] that is linked into this program, or are mapped to an executable, which
//! the [`Runtime`] starts in a sandbox. The platform fills in [`Programs`], and each kubelet looks
//! there whenever it starts a container.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::container::Software;
use crate::runtime::Runtime;

/// The linked programs and the executables of one cluster. Clones share them.
#[doc(hidden)]
#[derive(Clone, Default)]
pub struct Programs {
    software: Arc<Mutex<Vec<Arc<dyn Software>>>>,
    runtime: Option<Arc<Runtime>>,
}

impl Programs {
    /// Starts with no linked software. Only a run that has executables has a `runtime`.
    pub fn new(runtime: Option<Arc<Runtime>>) -> Self {
        Self {
            software: Arc::default(),
            runtime,
        }
    }

    pub fn runtime(&self) -> Option<&Arc<Runtime>> {
        self.runtime.as_ref()
    }

    /// The linked software, in the order in which it was added.
    pub fn software(&self) -> Vec<Arc<dyn Software>> {
        self.software.lock().clone()
    }

    pub fn add_software(&self, software: Arc<dyn Software>) {
        self.software.lock().push(software);
    }

    /// Drops the linked software, which may hold the cluster's context and so keep it alive.
    pub(crate) fn clear(&self) {
        let software = std::mem::take(&mut *self.software.lock());
        drop(software);
    }
}
