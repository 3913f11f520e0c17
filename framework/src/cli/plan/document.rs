//! The scenario that a plan is made from, and the one that `--save` writes.
//!
//! Both name the user's files, and hold no copy of them or of the dump. The saved one adds checks
//! of what the plan found, so that it fails once the change comes to cost something else.

use std::path::{Path, PathBuf};

use kubestage_sim::Span;
use serde_json::{Map, Value, json};

use crate::{
    input::{Manifest, dump::Dump},
    plan::{BlockerKind, Plan},
    scenario::path_from,
};

pub(super) const NAME: &str = "plan";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
/// How long a saved scenario waits beyond the plan's end, to see that nothing more happens.
const MARGIN_MINUTES: u64 = 10;

/// What the command line says.
#[derive(Default)]
pub(super) struct Document {
    /// The keys of `cluster`, but for `from`.
    pub cluster: Map<String, Value>,
    pub from: Option<PathBuf>,
    /// `components`, and with them perhaps `images` and `workingDir`.
    pub software: Map<String, Value>,
    pub files: Vec<PathBuf>,
    /// Steps that come before the files are applied.
    pub removals: Vec<Value>,
    /// The value of an `upgrade` step.
    pub upgrade: Option<Value>,
    pub seed: u64,
}

impl Document {
    /// The scenario to run. Its paths start at the working folder.
    pub fn to_run(&self) -> Value {
        let is_up = json!({
            "name": "the cluster is up",
            "expect": {"resource": "install", "matches": {"phase": "Complete"}}
        });
        let mut document = self.with_steps(Path::new("."), [is_up], []);
        document["name"] = NAME.into();
        document
    }

    /// The scenario to save in `folder`, with checks of what `plan` found.
    pub fn to_save(&self, folder: &Path, plan: &Plan) -> Value {
        let minutes = plan.seconds as u64 / 60 + MARGIN_MINUTES;
        let mut checks = vec![json!({"sleep": Span::from_secs(minutes * 60).to_string()})];
        for node in &plan.nodes {
            let host = json!({
                "resource": format!("hosts/{}", node.name),
                "matches": {"reboots": node.reboots_in_all}
            });
            checks.push(json!({"expect": host}));
        }
        checks.extend(plan.end_checks());
        let mut document = self.with_steps(folder, [], checks);
        document["description"] = format!("What `kubestage plan` found. {}", plan.summary()).into();
        document
    }

    fn with_steps(
        &self,
        folder: &Path,
        first: impl IntoIterator<Item = Value>,
        last: impl IntoIterator<Item = Value>,
    ) -> Value {
        let mut cluster = self.cluster.clone();
        cluster.extend(
            self.from
                .iter()
                .map(|dump| ("from".to_owned(), path_from(folder, dump).into())),
        );
        let files: Vec<String> = self
            .files
            .iter()
            .map(|file| path_from(folder, file))
            .collect();
        let mut steps: Vec<Value> = first.into_iter().chain(self.removals.clone()).collect();
        steps.extend((!files.is_empty()).then(|| json!({"apply": files})));
        steps.extend(
            self.upgrade
                .iter()
                .map(|upgrade| json!({"upgrade": upgrade})),
        );
        steps.extend(last);
        let mut document = json!({
            "version": 1,
            "seed": self.seed,
            "cluster": cluster,
            "cleanUp": false,
            "steps": steps
        });
        for (key, value) in &self.software {
            document[key] = value.clone();
        }
        document
    }
}

impl Plan {
    /// Checks that each pool has finished or is stuck, and that each budget which blocks still
    /// does.
    fn end_checks(&self) -> Vec<Value> {
        let mut checks = Vec::new();
        for (pool, is_updated) in &self.pools {
            let conditions = json!({"Updated": if *is_updated { "True" } else { "False" }});
            checks.push(
                json!({"expect": {"resource": format!("mcp/{pool}"), "conditions": conditions}}),
            );
        }
        for blocker in self
            .blockers
            .iter()
            .filter(|blocker| blocker.kind == BlockerKind::Budget)
        {
            let Some((namespace, name)) = blocker
                .object
                .rsplit(' ')
                .next()
                .and_then(|key| key.split_once('/'))
            else {
                continue;
            };
            let exhausted = json!({"status": {"disruptionsAllowed": 0}});
            checks.push(json!({"expect": {
                "resource": format!("pdb/{name}"),
                "namespace": namespace,
                "matches": exhausted
            }}));
        }
        if let Some(version) = &self.final_release {
            let cel = format!(
                "object.status.history.filter(entry, entry.state == 'Completed')[0].version == '{version}'"
            );
            checks.push(json!({"expect": {"resource": "clusterversion/version", "cel": cel}}));
        }
        checks
    }
}

/// The step that removes the fields which an object had when it was last given to `kubectl apply`,
/// and lacks now.
///
/// kubectl would remove them. A server-side apply does not, as nothing in a dump is kubestage's
/// own.
pub(super) fn removal(manifest: &Manifest, dump: &Dump) -> Option<Value> {
    let name = manifest.field("/metadata/name");
    let namespace = manifest.field("/metadata/namespace");
    let is_it = |object: &&Value| {
        let metadata = &object["metadata"];
        let its_namespace = metadata["namespace"].as_str().unwrap_or_default();
        let is_in_place =
            its_namespace == namespace || (namespace.is_empty() && its_namespace == "default");
        metadata["name"] == name
            && is_in_place
            && object["kind"] == manifest.kind()
            && object["apiVersion"] == manifest.object["apiVersion"]
    };
    let found = dump.snapshot.objects().find(is_it)?;
    let last: Value =
        serde_json::from_str(found["metadata"]["annotations"][LAST_APPLIED].as_str()?).ok()?;
    let mut patch = nulls(&last, &manifest.object);
    patch.remove("status");
    if let Some(Value::Object(metadata)) = patch.get_mut("metadata") {
        metadata.retain(|key, _| ["labels", "annotations"].contains(&key.as_str()));
    }
    patch.retain(|_, value| *value != json!({}));
    let group = if manifest.group().is_empty() {
        String::new()
    } else {
        format!(".{}", manifest.group())
    };
    let mut target = json!({
        "resource": format!("{}{group}/{name}", manifest.kind().to_lowercase()),
        "with": patch
    });
    if let Some(namespace) = found["metadata"].get("namespace") {
        target["namespace"] = namespace.clone();
    }
    (!patch.is_empty())
        .then(|| json!({"name": format!("remove what {name} no longer has"), "patch": target}))
}

/// A merge patch that removes what `old` has and `new` lacks. Of a map it removes only the keys
/// that `old` names.
fn nulls(old: &Value, new: &Value) -> Map<String, Value> {
    let removed = |(key, value): (&String, &Value)| {
        let patch = match value {
            Value::Object(_)
                if key == "labels" || key == "annotations" || new.get(key).is_some() =>
            {
                Value::Object(Some(nulls(value, &new[key])).filter(|inner| !inner.is_empty())?)
            }
            _ if new.get(key).is_none() && !value.is_null() => Value::Null,
            _ => return None,
        };
        Some((key.clone(), patch))
    };
    old.as_object()
        .into_iter()
        .flatten()
        .filter_map(removed)
        .collect()
}
