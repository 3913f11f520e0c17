//! The Cluster Version Operator (CVO): installs a release, moves the cluster to other releases, and
//! reports on both in the ClusterVersion.
//!
//! A release's payload is the manifests of all its components. The operator runs as several
//! concurrent tasks. Each fills in its part of a [`State`], from which a single writer builds the
//! status.
//!
//! | Task | Uses |
//! |---|---|
//! | [`requests`] accepts or refuses `spec.desiredUpdate` | [`preconditions`] |
//! | [`rollout`] applies the accepted release, and keeps it applied | [`payload`], [`sync`], [`verdict`] |
//! | [`upgradeable`] gathers the reasons to stay on this minor release | [`admin_acks`] |
//! | [`updates`] lists the releases that the cluster could move to | [`graph`], [`risks`] |
//!
//! Upstream: `openshift/cluster-version-operator/pkg/cvo/cvo.go`.
//!
//! Differences: the operator has no pod, and every release counts as signed.

mod admin_acks;
mod apply;
mod capabilities;
mod graph;
mod health;
mod inclusion;
mod payload;
mod preconditions;
mod requests;
mod risks;
mod rollout;
mod status;
mod sync;
mod take_over;
#[cfg(test)]
mod tests;
mod updates;
mod upgradeable;
mod verdict;

use std::sync::Arc;
use std::time::Duration;

use kubestage_kubernetes::machinery::{Api, Key, Passes, Recorder};
use kubestage_openshift::config::{ClusterVersion, ReleaseRef};
use kubestage_openshift::names;
use kubestage_sim::{Identity, Wait};
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::sync::{Notify, watch};

use super::restore;
use crate::openshift::podless::Podless;
use crate::openshift::{Context, feature_gates};
use crate::release::Fact;
use crate::{Architecture, Release};
pub(super) use admin_acks::gates_key as admin_gates_key;
use status::State;
pub(crate) use upgradeable::caught_up;

const NAME: &str = "cluster-version-operator";

/// A release that the cluster is to run.
#[derive(Clone, Debug, PartialEq)]
struct Target {
    release: Release,
    image: String,
    /// Every release counts as signed, but only that of an update has its signature checked.
    verified: bool,
    /// The preconditions that warned, or were forced past.
    accepted_risks: String,
}

impl Target {
    fn of(release: Release) -> Self {
        Self {
            image: release.image(),
            release,
            verified: false,
            accepted_risks: String::new(),
        }
    }

    fn restored(found: &restore::Target) -> Self {
        let restore::Target {
            release,
            image,
            verified,
            accepted_risks,
            ..
        } = found;
        Self {
            release: release.clone(),
            image: image.clone(),
            verified: *verified,
            accepted_risks: accepted_risks.clone(),
        }
    }

    fn reference(&self) -> ReleaseRef {
        ReleaseRef {
            version: self.release.version().into(),
            image: self.image.clone(),
            ..ReleaseRef::default()
        }
    }
}

struct Cvo {
    context: Context,
    api: Api,
    events: Recorder,
    /// Stands for the config operator, which a release brings up before any other.
    feature_gates: feature_gates::Reporter,
    podless: [Podless; 2],
    /// How often the operator polls for changes that no watch tells it about.
    interval: Duration,
    /// How often it applies the payload again while no update runs.
    reconcile_interval: Duration,
    /// The release that has passed its preconditions.
    accepted: watch::Sender<Target>,
    /// Asks for `Upgradeable` to be recomputed before its interval has passed.
    recompute_upgradeable: Notify,
    state: Mutex<State>,
    state_changes: watch::Sender<bool>,
}

/// Installs the cluster's release, and then runs until the cluster stops.
pub(crate) async fn run(context: Context) {
    run_from(context, None).await;
}

/// Like [`run`], on a cluster from a dump. It sends to `has_taken_over` once it has created what
/// the dump lacked.
pub(crate) async fn take_over(context: Context, has_taken_over: oneshot::Sender<()>) {
    run_from(context, Some(has_taken_over)).await;
}

async fn run_from(context: Context, has_taken_over: Option<oneshot::Sender<()>>) {
    let identity = Identity::admin(NAME);
    let context = context.of_fake(&identity);
    let api = context.api(identity, NAME);
    let release = context.release();
    // The real operator picks a random interval between two and four minutes when it starts.
    let drawn = Duration::from_secs(context.seed.rng(NAME).u64(120..240));
    let interval = if release.is(Fact::DRAWS_SYNC_INTERVAL) {
        drawn
    } else {
        Duration::from_secs(120)
    };
    let found = context.baseline().map(|baseline| &baseline.origin.target);
    let target = found.map_or_else(|| Target::of(release), Target::restored);
    let mut state = State::new(target.clone(), architecture(&context));
    state.progress.complete = found.is_some_and(|found| found.is_reached);
    let cvo = Cvo {
        events: context.recorder(&api, NAME, None),
        feature_gates: feature_gates::Reporter::new(&context),
        podless: Podless::all(&context),
        interval: context.clock.time_for(Wait::Pause, interval),
        reconcile_interval: context.clock.time_for(Wait::Pause, drawn),
        recompute_upgradeable: Notify::new(),
        state: Mutex::new(state),
        state_changes: watch::Sender::new(true),
        accepted: watch::Sender::new(target),
        context,
        api,
    };
    tokio::join!(
        biased;
        cvo.roll_out(has_taken_over),
        cvo.admit_requests(),
        cvo.aggregate(),
        cvo.fetch_updates(),
        cvo.report(),
        cvo.feature_gates.run(),
        futures::future::join_all(cvo.podless.iter().map(Podless::run)),
    );
}

/// The payload's architecture, which is that of the masters.
fn architecture(context: &Context) -> Architecture {
    let machines = context.machines.all();
    let master = machines
        .iter()
        .find(|machine| machine.role == crate::Role::Master);
    master
        .map(|master| master.hardware.architecture)
        .unwrap_or_default()
}

impl Cvo {
    fn update(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.lock());
        self.state_changes.send_replace(true);
    }

    /// Sets one part of the state. It wakes the status's writer only if that is a change.
    fn set<T: PartialEq>(&self, part: impl FnOnce(&mut State) -> &mut T, value: T) {
        let mut state = self.state.lock();
        let part = part(&mut state);
        if *part != value {
            *part = value;
            self.state_changes.send_replace(true);
        }
    }

    /// Waits until `test` returns `Some` for the ClusterVersion.
    async fn when<T>(&self, test: impl Fn(&Arc<ClusterVersion>) -> Option<T>) -> T {
        let versions = self.context.informer::<ClusterVersion>();
        versions
            .wait_for(&Key::cluster(names::VERSION), |version| test(&version?))
            .await
    }

    async fn version(&self) -> Arc<ClusterVersion> {
        self.when(|version| Some(version.clone())).await
    }

    /// Waits until the history has a completed release.
    async fn installed(&self) {
        self.when(|version| status::last_completed(version).map(drop))
            .await;
    }

    /// Writes the ClusterVersion's status whenever it differs from the state.
    async fn report(&self) {
        let inputs = [
            self.context.informer::<ClusterVersion>().changes(),
            self.state_changes.subscribe(),
        ];
        let mut passes = Passes::new(Duration::from_millis(500), inputs);
        loop {
            passes.next().await;
            let found = self.version().await;
            let status =
                self.state
                    .lock()
                    .status(&found, &self.context.release(), self.context.clock.now());
            if found.status.as_ref() != Some(&status) {
                let updated = ClusterVersion {
                    status: Some(status),
                    ..(*found).clone()
                };
                passes.finish(self.api.update_status(&updated).await.map(drop));
            }
        }
    }
}
