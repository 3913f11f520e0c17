//! Notices that a real control plane has died.
//!
//! Checks read the journal, and a dead control plane only makes that stand still. A `for` or an
//! invariant would then pass, and any other check would blame the scenario. So the run probes the
//! API server throughout, and once more at the end.

use std::time::Duration;

use futures::future::BoxFuture;
use tokio::time::{sleep, timeout};

use super::Attachment;

const INTERVAL: Duration = Duration::from_secs(2);
/// A server that is starved of CPU is slow, and may fail a request, but not so many in a row.
const TRIES: usize = 3;
const PATIENCE: Duration = Duration::from_secs(20);
/// To answer this, the server needs etcd too.
const PROBE: &str = "/api/v1/namespaces/default";

/// Held for a control plane that belongs to the run alone. If the run started the control plane,
/// dropping this stops it.
pub(super) trait Owner: Send + Sync {
    /// The end of the log of a program that has stopped, if one is known to have.
    fn ended(&self) -> BoxFuture<'_, Option<String>> {
        Box::pin(std::future::ready(None))
    }
}

impl Attachment {
    /// Why the run cannot go on, if that is so.
    pub(crate) async fn fault(&self) -> Option<String> {
        if let Some(harm) = self
            .gateway
            .residents
            .as_ref()
            .and_then(|residents| residents.stray_pod())
        {
            return Some(harm);
        }
        let mut cause = String::new();
        for _ in 0..TRIES {
            if let Some(owner) = &self.owner
                && let Some(exit_report) = owner.ended().await
            {
                return Some(format!("the control plane has died: {exit_report}"));
            }
            cause = match timeout(PATIENCE, self.gateway.server.get(PROBE)).await {
                Ok(Ok(_)) => return None,
                Ok(Err(error)) => error.to_string(),
                Err(_) => "it does not answer".to_owned(),
            };
            sleep(INTERVAL / 2).await;
        }
        Some(format!("the control plane has died: {cause}"))
    }

    /// Ends when there is a [fault](Self::fault).
    pub(crate) async fn broken(&self) -> String {
        loop {
            sleep(INTERVAL).await;
            if let Some(cause) = self.fault().await {
                return cause;
            }
        }
    }
}
