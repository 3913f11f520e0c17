//! A record of what a machine-config daemon has set out to do to its node.
//!
//! The daemons add one for each update that they begin. A plan reads them to say which drains and
//! reboots a change costs, and why.

use kubestage_kubernetes::host::Machine;

/// One move of a node from a rendered config to another. It is recorded when it begins, and may
/// never finish.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NodeUpdate {
    /// The name of the node.
    pub node: String,
    /// The name of the config that it moves to.
    pub config: String,
    /// Whether it takes a drain.
    pub drains: bool,
    /// Whether it takes a reboot.
    pub reboots: bool,
    /// What needs the reboot, a phrase for each sort of thing. Without a reboot, all that changes.
    pub causes: Vec<String>,
}

impl NodeUpdate {
    pub(crate) fn new(
        machine: &Machine,
        config: &str,
        drains: bool,
        reboots: bool,
        causes: Vec<String>,
    ) -> Self {
        Self {
            node: machine.name.clone(),
            config: config.to_owned(),
            drains,
            reboots,
            causes,
        }
    }
}
