//! The Cluster Version Operator: installs a release's payload, moves the cluster to other releases, and reports on both
//! in the ClusterVersion.
//!
//! Its tasks each fill in their part of a [`State`], from which one writer builds the status.

mod apply;
mod graph;
mod inclusion;
mod payload;
mod requests;
mod rollout;
mod status;
mod upgradeable;

use std::sync::Arc;
use std::time::Duration;

use kubestage_openshift::config::{ClusterOperator, ClusterVersion, ReleaseRef};
use kubestage_openshift::names;
use kubestage_sim::Identity;
use parking_lot::Mutex;
use status::State;
use tokio::sync::watch;

use crate::Release;
use crate::openshift::Context;
use crate::openshift::feature_gates;
use crate::release::Fact;
use kubestage_kubernetes::machinery::{Api, Key, Passes, Recorder};

const NAME: &str = "cluster-version-operator";

/// A release that the cluster is to run.
#[derive(Clone, Debug, PartialEq)]
struct Target {
    release: Release,
    image: String,
    /// Signatures are checked for updates, unless they are forced.
    verified: bool,
    /// The failed preconditions that were forced past.
    accepted_risks: String,
}

impl Target {
    fn of(release: Release) -> Self {
        Self { image: release.image(), release, verified: false, accepted_risks: String::new() }
    }

    fn reference(&self) -> ReleaseRef {
        ReleaseRef { version: self.release.version().into(), image: self.image.clone(), ..ReleaseRef::default() }
    }
}

struct Cvo {
    context: Context,
    api: Api,
    events: Recorder,
    /// Stands for the config operator, which a release brings up before any other.
    feature_gates: feature_gates::Reporter,
    /// How often it looks again at what does not wake it.
    interval: Duration,
    /// The release that has passed its preconditions.
    accepted: watch::Sender<Target>,
    state: Mutex<State>,
    state_changes: watch::Sender<bool>,
}

/// Installs the cluster's release, and then runs for good.
pub(crate) async fn run(context: Context) {
    let identity = Identity::admin(NAME);
    let context = context.of_fake(&identity);
    let api = context.api(identity, NAME);
    let release = context.release();
    let seconds = if release.is(Fact::DRAWS_SYNC_INTERVAL) { context.seed.rng(NAME).u64(120..240) } else { 120 };
    let target = Target::of(release);
    let cvo = Cvo {
        events: context.recorder(&api, NAME, None),
        feature_gates: feature_gates::Reporter::new(&context),
        interval: context.allowance(Duration::from_secs(seconds)),
        state: Mutex::new(State::new(target.clone())),
        state_changes: watch::Sender::new(true),
        accepted: watch::Sender::new(target),
        context,
        api,
    };
    tokio::join!(
        biased;
        cvo.roll_out(),
        cvo.admit_requests(),
        cvo.aggregate(),
        cvo.fetch_updates(),
        cvo.report(),
        cvo.feature_gates.run(),
    );
}

/// Waits until the ClusterVersion no longer shows a block that an operator has lifted, as it can just after an install.
pub(crate) async fn caught_up(context: &Context) {
    let operators = context.informer::<ClusterOperator>();
    let is_current = |version: &Arc<ClusterVersion>| {
        let mut shown = version.status.iter().flat_map(|status| &status.conditions);
        !shown.any(upgradeable::is_own) || !upgradeable::conditions(&version.spec, &operators.list()).is_empty()
    };
    let versions = context.informer::<ClusterVersion>();
    versions.wait_for(&Key::cluster(names::VERSION), |version| version.filter(is_current)).await;
}

impl Cvo {
    fn update(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.state.lock());
        self.state_changes.send_replace(true);
    }

    /// Waits until `test` gives something for the ClusterVersion.
    async fn when<T>(&self, test: impl Fn(&Arc<ClusterVersion>) -> Option<T>) -> T {
        let versions = self.context.informer::<ClusterVersion>();
        versions.wait_for(&Key::cluster(names::VERSION), |version| test(&version?)).await
    }

    async fn version(&self) -> Arc<ClusterVersion> {
        self.when(|version| Some(version.clone())).await
    }

    /// Operators' changes wake nothing here. So a brief `Upgradeable=False` is usually missed, and a lasting one is late.
    async fn aggregate(&self) {
        self.when(|version| status::last_completed(version).map(drop)).await;
        loop {
            self.context.clock.sleep(self.interval).await;
            let version = self.version().await;
            let conditions = upgradeable::conditions(&version.spec, &self.context.informer::<ClusterOperator>().list());
            if self.state.lock().upgradeable != conditions {
                self.update(|state| state.upgradeable = conditions);
            }
        }
    }

    async fn report(&self) {
        let inputs = [self.context.informer::<ClusterVersion>().changes(), self.state_changes.subscribe()];
        let mut passes = Passes::new(Duration::from_millis(500), inputs);
        loop {
            passes.next().await;
            let found = self.version().await;
            let status = self.state.lock().status(&found, &self.context.release(), self.context.clock.now());
            if found.status.as_ref() != Some(&status) {
                let updated = ClusterVersion { status: Some(status), ..(*found).clone() };
                passes.finish(self.api.update_status(&updated).await.map(drop));
            }
        }
    }
}
