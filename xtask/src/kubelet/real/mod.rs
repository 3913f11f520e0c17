//! Plays a case on a real kubelet.
//!
//! One API server serves all cases, each with a `node` and a namespace for its `pods`. Pods name
//! their node, so there is no scheduler. After each step the rig waits until every pod runs or has
//! ended, so no result depends on how fast the machine is.

mod node;
mod pods;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::time::{Instant, sleep};

use self::node::{Node, Started};
use self::pods::Pods;
use super::case::{Case, Outcome, Step};
use super::jail;
use crate::command::output;
use crate::control_plane::ControlPlane;

/// Only a kubelet that is stuck takes so long, however busy the machine is.
const TIMEOUT: Duration = Duration::from_secs(180);
const POLL: Duration = Duration::from_millis(300);

/// A real kubelet's program.
pub struct Kubelet {
    program: PathBuf,
    pub minor: u32,
}

impl Kubelet {
    pub fn at(program: PathBuf) -> Result<Self> {
        let program = std::path::absolute(program)?;
        let shown = output(Command::new(&program).arg("--version"))?;
        let minor = shown.split('.').nth(1).and_then(|minor| minor.parse().ok());
        Ok(Self {
            minor: minor.with_context(|| format!("kubelet --version printed {shown:?}"))?,
            program,
        })
    }
}

pub struct Rig {
    plane: ControlPlane,
    client: kube::Client,
    /// Where each kubelet's log goes.
    logs: PathBuf,
}

impl Rig {
    pub async fn start(logs: &Path) -> Result<Self> {
        jail::check()?;
        let plane = ControlPlane::start()?;
        Ok(Self {
            client: plane.client().await?,
            plane,
            logs: logs.to_owned(),
        })
    }

    pub async fn play(&self, case: &Case, kubelet: &Kubelet) -> Result<Outcome> {
        let mut node = Node::new(self, case, kubelet)?;
        if let Started::Refused(words) = node.boot().await? {
            return Ok(Outcome::Exited(words));
        }
        let allocatable = node.register_plugins().await?;
        let mut pods = Pods::new(self, case).await?;
        let mut after_steps = Vec::new();
        for step in &case.steps {
            after_steps.push(match step {
                Step::Create(new) => pods.create(&node, new).await?,
                Step::Delete(name) => pods.delete(name).await.map(|()| Vec::new())?,
                Step::Reboot => {
                    node.lose_power().await?;
                    if let Started::Refused(words) = node.boot().await? {
                        bail!("the kubelet did not start again: {words}");
                    }
                    // A plugin runs in a pod, so it comes after the pods that were there.
                    let states = pods.settle(&node).await?;
                    node.register_plugins().await?;
                    states
                }
            });
        }
        Ok(Outcome::Ran {
            allocatable,
            after_steps,
        })
    }
}

/// Repeats `look` until it finds something.
async fn until<T>(what: &str, mut look: impl AsyncFnMut() -> Result<Option<T>>) -> Result<T> {
    let deadline = Instant::now() + TIMEOUT;
    while Instant::now() < deadline {
        if let Some(found) = look().await? {
            return Ok(found);
        }
        sleep(POLL).await;
    }
    bail!("gave up waiting for {what}")
}
