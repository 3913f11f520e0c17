//! Finds in a dump which release runs, and which one the cluster is moving to.
//!
//! The two differ in the middle of an update. The target is the newest entry of the
//! ClusterVersion's history. The running release is that of the Machine Config Operator, which is
//! looked for in several places because a dump may be partial.

use kubestage_kubernetes::machinery::Key;
use kubestage_kubernetes::machinery::meta::Meta;
use kubestage_kubernetes::restore::Objects;
use kubestage_openshift::config::{
    ClusterOperator, ClusterVersion, ClusterVersionStatus, UpdateState,
};
use kubestage_openshift::machineconfig::{MachineConfig, MachineConfigPool};
use kubestage_openshift::names;
use serde_json::{Value, json};

use crate::{Release, ReleaseError};

/// The newest entry of the ClusterVersion's history.
#[derive(Debug)]
pub(crate) struct Target {
    pub release: Release,
    pub image: String,
    pub verified: bool,
    pub accepted_risks: String,
    pub is_reached: bool,
}

/// Gives a ClusterVersion the required fields that a trimmed dump may lack. Their values do not
/// matter to the fakes.
pub(super) fn fill_required(version: &mut Value) {
    let fill = |part: &mut Value, defaults: Value| {
        let Value::Object(fields) = part else { return };
        let Value::Object(defaults) = defaults else {
            return;
        };
        for (name, value) in defaults {
            fields.entry(name).or_insert(value);
        }
    };
    fill(version, json!({"spec": {}}));
    fill(
        &mut version["spec"],
        json!({"clusterID": "00000000-0000-4000-8000-000000000000"}),
    );
    fill(
        &mut version["status"],
        json!({"desired": {}, "observedGeneration": 0, "versionHash": ""}),
    );
    for entry in version
        .pointer_mut("/status/history")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
    {
        fill(
            entry,
            json!({"image": "", "startedTime": "1970-01-01T00:00:00Z", "verified": false}),
        );
    }
}

fn status(objects: &Objects) -> Option<ClusterVersionStatus> {
    objects
        .get::<ClusterVersion>(&Key::cluster(names::VERSION))?
        .status
}

/// The version of the Machine Config Operator, which is the last to be updated.
pub(crate) fn version(objects: &Objects) -> Option<String> {
    let status = status(objects).unwrap_or_default();
    let newest = status
        .history
        .first()
        .map_or(&status.desired.version, |entry| &entry.version);
    let completed = status
        .history
        .iter()
        .find(|entry| entry.state == UpdateState::Completed);
    let rendered = rendered_by(objects);
    // In order of trust. The newest release runs already if it has rendered the masters' target.
    let candidates = [
        rendered.clone().filter(|rendered| rendered == newest),
        completed.map(|entry| entry.version.clone()),
        Some(newest.clone()),
        rendered,
        reported_by_operators(objects),
    ];
    candidates
        .into_iter()
        .flatten()
        .find(|version| !version.is_empty())
}

/// The release that has rendered the masters' target.
fn rendered_by(objects: &Objects) -> Option<String> {
    let pool = objects.get::<MachineConfigPool>(&Key::cluster("master"))?;
    let config = objects.get::<MachineConfig>(&Key::cluster(&pool.spec.configuration.name))?;
    config
        .annotation(names::RELEASE_IMAGE_VERSION)
        .map(str::to_owned)
}

fn reported_by_operators(objects: &Objects) -> Option<String> {
    let mut operators = objects.list::<ClusterOperator>();
    operators.sort_by_key(|operator| operator.name_str() != "machine-config");
    operators.iter().find_map(|operator| {
        operator
            .status
            .as_ref()?
            .version("operator")
            .map(str::to_owned)
    })
}

/// The release that the cluster has reached or is moving to. A ClusterVersion without a history
/// gets one in which `running` is installed.
pub(super) fn target(objects: &mut Objects, running: &Release) -> Result<Target, ReleaseError> {
    let mut history = status(objects).unwrap_or_default().history;
    // An update that an old release has refused has an entry too, but no version yet.
    history.retain(|entry| !entry.version.is_empty());
    if let Some(newest) = history.into_iter().next() {
        return Ok(Target {
            release: Release::nearest(&newest.version)?,
            is_reached: newest.state == UpdateState::Completed,
            image: newest.image,
            verified: newest.verified,
            accepted_risks: newest.accepted_risks,
        });
    }
    let version = running.version();
    let image = running.image();
    let time = objects
        .newest_time()
        .unwrap_or_default()
        .strftime("%Y-%m-%dT%H:%M:%SZ")
        .to_string();
    let entry = json!({
        "state": "Completed", "version": version, "image": image, "verified": false,
        "startedTime": time, "completionTime": time,
    });
    for object in objects.raw_mut::<ClusterVersion>().values_mut() {
        object["status"] = json!({
            "desired": {"version": version, "image": image}, "history": [entry],
            "observedGeneration": 1, "versionHash": "", "availableUpdates": null,
        });
    }
    Ok(Target {
        release: running.clone(),
        image,
        verified: false,
        accepted_risks: String::new(),
        is_reached: true,
    })
}
