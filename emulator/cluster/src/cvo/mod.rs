//! The Cluster Version Operator: applies a release's payload, and reports on it in the ClusterVersion.

mod payload;

use std::collections::BTreeMap;
use std::time::Duration;

use kubestage_openshift::config::{ClusterVersion, ClusterVersionStatus, ReleaseRef, UpdateHistory, UpdateState};
use kubestage_openshift::{Condition, Conditions, names};
use kubestage_sim::Identity;
use serde_json::Value;
use tokio::sync::watch;

use crate::Release;
use crate::context::Context;
use crate::installer::Mapper;
use crate::machinery::{Api, Backoff, Key, meta};

const NAME: &str = "cluster-version-operator";
const RETRY: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(30));

/// What each unfinished component is held up by.
type Waiting = watch::Sender<BTreeMap<String, String>>;

/// Installs the cluster's release: all components at once, each one's manifests in order.
pub(crate) async fn run(context: Context) {
    let (api, release) = (context.api(Identity::admin(NAME), NAME), context.release());
    let payload = match payload::load(&context, &release) {
        Ok(payload) => payload,
        Err(error) => return report(&context, &api, &release, Some(format!("the payload is invalid: {error}"))).await,
    };
    let waiting = Waiting::new(payload.keys().map(|name| (name.clone(), name.clone())).collect());
    let components = payload.iter().map(|(name, objects)| install(&context, &api, name, objects, &waiting));
    let status = async {
        let mut changes = waiting.subscribe();
        loop {
            let causes: Vec<String> = changes.borrow_and_update().values().cloned().collect();
            let cause = (!causes.is_empty()).then(|| format!("waiting on {}", causes.join(", ")));
            report(&context, &api, &release, cause).await;
            if causes.is_empty() || changes.changed().await.is_err() {
                return;
            }
        }
    };
    futures::future::join(futures::future::join_all(components), status).await;
}

async fn install(context: &Context, api: &Api, name: &str, objects: &[Value], waiting: &Waiting) {
    let held_by =
        |cause: String| _ = waiting.send_if_modified(|all| all.insert(name.to_owned(), cause.clone()) != Some(cause));
    let mut mapper = Mapper::default();
    for object in objects {
        let mut failures = 0;
        while let Err(error) = payload::apply(api, &mut mapper, object).await {
            held_by(format!("{name} (could not update {}: {error})", payload::title(object)));
            context.clock.sleep(RETRY.after(failures)).await;
            failures += 1;
        }
    }
    held_by(name.to_owned());
    for object in objects {
        payload::ready(context, object, &context.release()).await;
    }
    waiting.send_modify(|all| _ = all.remove(name));
}

/// Writes the ClusterVersion's status: installed, or else still `unfinished`.
async fn report(context: &Context, api: &Api, release: &Release, unfinished: Option<String>) {
    let (versions, key) = (context.informer::<ClusterVersion>(), Key::new("", names::VERSION));
    for failures in 0.. {
        let mut version = ClusterVersion::clone(&*versions.wait_for(&key, |version| version).await);
        version.status = Some(status(&version, release, unfinished.as_deref(), context.clock.now()));
        if api.update_status(&version).await.is_ok() {
            return;
        }
        context.clock.sleep(RETRY.after(failures)).await;
    }
}

fn status(
    old: &ClusterVersion,
    release: &Release,
    unfinished: Option<&str>,
    now: jiff::Timestamp,
) -> ClusterVersionStatus {
    let (version, done) = (release.version(), unfinished.is_none());
    let mut status = old.status.clone().unwrap_or_default();
    status.desired = ReleaseRef { version: version.to_owned(), image: release.image(), ..Default::default() };
    status.observed_generation = old.metadata.generation.unwrap_or_default();
    status.history = vec![UpdateHistory {
        state: if done { UpdateState::Completed } else { UpdateState::Partial },
        started_time: status.history.first().map_or_else(|| meta::time(now), |entry| entry.started_time.clone()),
        completion_time: done.then(|| meta::time(now)),
        version: version.to_owned(),
        image: release.image(),
        verified: false,
        accepted_risks: String::new(),
    }];
    let (available, progressing) = match unfinished {
        Some(cause) => (String::new(), format!("Working towards {version}: {cause}")),
        None => (format!("Done applying {version}"), format!("Cluster version is {version}")),
    };
    status.conditions.set(Condition::new("Available", done).message(available), now);
    status.conditions.set(Condition::new("Failing", false), now);
    status.conditions.set(Condition::new("Progressing", !done).message(progressing), now);
    status
}
