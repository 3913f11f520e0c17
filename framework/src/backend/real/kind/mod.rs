//! kind clusters, each of which serves one run after another.
//!
//! A cluster takes longer to boot than most runs take. So the process that starts the runs owns the
//! clusters, one in each [`Slot`], and gives a run only a [`Loan`]: the way to reach one. Before
//! the next run, [`clean_up`] brings the cluster back to what it was when new, and checks that it
//! is. A cluster that fails the check is replaced.

mod clean_up;
mod cluster;
mod inventory;

use std::{net::IpAddr, path::PathBuf};

use kubestage_sim::outside;
use serde::{Deserialize, Serialize};
use tower::BoxError;

use self::cluster::Cluster;
pub(super) use self::cluster::find;
use super::{Owner, Reached, existing};
use crate::{backend::BackendOptions, system::Interrupt};

/// How a run reaches the cluster that it may use.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Loan {
    kubeconfig: PathBuf,
    webhook_address: Option<IpAddr>,
}

/// The cluster belongs to the run alone, but it is the [`Slot`] that deletes it.
impl Owner for Loan {}

pub(super) async fn open(options: &BackendOptions) -> Result<Reached, BoxError> {
    let loan = options
        .loan
        .clone()
        .ok_or("the run was given no kind cluster")?;
    let config = existing::read(&loan.kubeconfig, None).await?;
    let webhook_address = loan.webhook_address;
    Ok(Reached {
        config,
        webhook_address,
        routes_by_endpoints: true,
        owner: Some(Box::new(loan)),
    })
}

/// Holds the kind cluster of one parallel job, and lends it to one run at a time. Dropping it
/// deletes the cluster.
#[derive(Default)]
pub(crate) struct Slot {
    cluster: Option<Cluster>,
}

impl Slot {
    /// Puts a clean cluster into `options`. Gives a note if the last one had to be replaced.
    pub(crate) fn lend(
        &mut self,
        options: &mut BackendOptions,
    ) -> Result<Option<String>, BoxError> {
        let mut note = None;
        let mut used = self.cluster.take().filter(|_| !options.fresh_cluster);
        if let Some(cluster) = &used
            && let Err(cause) = until_interrupted(cluster.clean_up())
        {
            note = Some(format!(
                "a new kind cluster was made, as the last run's could not be cleaned: {cause}"
            ));
            used = None;
        }
        let cluster = match used {
            Some(cluster) => cluster,
            None => until_interrupted(Cluster::create(options.image.as_deref()))?,
        };
        options.loan = Some(cluster.loan());
        self.cluster = Some(cluster);
        Ok(note)
    }
}

fn until_interrupted<T>(work: impl Future<Output = Result<T, BoxError>>) -> Result<T, BoxError> {
    outside::handle().block_on(async {
        tokio::select! {
            biased;
            () = Interrupt::wait() => Err("kind was interrupted".into()),
            done = work => done,
        }
    })
}
