//! Finds what lies behind a failure on an OpenShift cluster: what the install, the pools and the
//! operators say, how rendered configs differ, and why each node rebooted.

use std::{collections::BTreeMap, sync::Arc};

use kubestage_openshift::names::DAEMON_REASON;
use serde_json::Value;

use super::config_diff;
use crate::{
    journal::{Entry, GroupResource, Journal, seconds},
    object::conditions,
    outcome::{Failure, Reboot},
};

const MACHINE_CONFIG: &str = "machineconfiguration.openshift.io";
/// The kinds whose conditions tell why a cluster is stuck. Those that are nearest to a cause come
/// first.
const TELLING_KINDS: [(&str, &str); 4] = [
    (MACHINE_CONFIG, "machineconfigpools"),
    (MACHINE_CONFIG, "kubeletconfigs"),
    ("config.openshift.io", "clusteroperators"),
    ("config.openshift.io", "clusterversions"),
];
const MAX_TROUBLES: usize = 8;

/// Every reboot of a run, in order.
pub(crate) fn reboots(journal: &Journal) -> Vec<Reboot> {
    #[derive(serde::Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Host {
        reboots: u32,
        reboot_cause: Option<String>,
    }
    let mut counts: BTreeMap<String, u32> = BTreeMap::new();
    let mut found = Vec::new();
    for entry in journal.entries(Some(&GroupResource::own("hosts"))) {
        let Some(host) = entry.read::<Host>() else {
            continue;
        };
        let reboots_before = counts.insert(entry.name.clone(), host.reboots).unwrap_or(0);
        if host.reboots > reboots_before {
            let cause = host.reboot_cause.unwrap_or_default();
            found.push(Reboot {
                node: entry.name.clone(),
                time: seconds(entry.time),
                cause,
            });
        }
    }
    found
}

/// Adds the cluster's troubles and the differences between configs. `first_step` is in cluster
/// seconds.
pub(crate) fn add_causes(failure: &mut Failure, journal: &Journal, first_step: f64) {
    let install = journal
        .current(&GroupResource::own("install"))
        .next()
        .map_or(Value::Null, |entry| entry.value());
    let mut troubles = Vec::new();
    troubles.extend(
        install["message"]
            .as_str()
            .map(|message| ("the install failed".to_owned(), message.to_owned())),
    );
    // In a cluster without machines no operator ever comes up, and saying so would explain nothing.
    if journal
        .current(&GroupResource::own("hosts"))
        .next()
        .is_some()
    {
        for entry in TELLING_KINDS
            .iter()
            .flat_map(|(group, plural)| journal.current(&GroupResource::new(group, plural)))
        {
            let object = entry.value();
            let explained = conditions::troubles(&object)
                .filter(|it| conditions::reason_and_message(it).is_some());
            troubles.extend(
                explained.map(|condition| (entry.title(), conditions::describe(condition))),
            );
        }
    }
    for node in journal.current(&GroupResource::new("", "nodes")) {
        let object = node.value();
        let reason = object["metadata"]["annotations"][DAEMON_REASON]
            .as_str()
            .filter(|reason| !reason.is_empty());
        troubles.extend(reason.map(|reason| (node.title(), reason.to_owned())));
    }
    // An operator mostly repeats the message of its pool, and a pool that of its node. Each message
    // is shown once.
    let mut said = failure
        .last_seen
        .iter()
        .fold(failure.summary.clone(), |said, seen| said + &seen.text);
    for (subject, text) in troubles {
        if failure.troubles.len() < MAX_TROUBLES && !said.contains(&text) {
            said += &text;
            failure.troubles.push(format!("{subject}: {text}"));
        }
    }
    let pools = journal.current(&GroupResource::new(MACHINE_CONFIG, "machineconfigpools"));
    failure.config_differences = pools
        .filter_map(|pool| difference(&pool, &install, journal, first_step))
        .take(2)
        .collect();
}

/// How the config that a pool wants differs from the installer's, or else from the one it wanted
/// before its last change.
fn difference(
    pool: &Arc<Entry>,
    install: &Value,
    journal: &Journal,
    first_step: f64,
) -> Option<String> {
    let configs = journal.latest(
        &GroupResource::new(MACHINE_CONFIG, "machineconfigs"),
        usize::MAX,
    );
    let spec_of = |name: &str| {
        Some(configs.iter().find(|config| config.name == name)?.value()["spec"].take())
    };
    let wanted_by = |pool: &Entry| {
        Some(
            pool.value()["spec"]["configuration"]["name"]
                .as_str()?
                .to_owned(),
        )
    };
    let wanted = wanted_by(pool)?;

    let mut offline = install["bootstrapConfigs"].as_array().into_iter().flatten();
    let offline = offline.find(|config| config["pool"] == *pool.name);
    let never_rendered =
        offline.filter(|config| config["name"].as_str().and_then(spec_of).is_none());
    let (heading, old) =
        match never_rendered.filter(|_| !conditions::is_true(&pool.value(), "Updated")) {
            Some(config) => (
                format!("from the installer's {}", config["name"].as_str()?),
                config["spec"].clone(),
            ),
            None => {
                // Walk back to the last state in which the pool wanted another config.
                let mut changed_at = pool.time;
                let mut earlier = None;
                for entry in journal.before(pool).into_iter().rev() {
                    earlier = wanted_by(&entry).filter(|name| *name != wanted);
                    if earlier.is_some() {
                        break;
                    }
                    changed_at = entry.time;
                }
                if seconds(changed_at) < first_step {
                    return None;
                }
                let earlier = earlier?;
                (format!("from {earlier}"), spec_of(&earlier)?)
            }
        };
    let lines = config_diff::lines(&old, &spec_of(&wanted)?);
    Some(lines.iter().fold(
        format!("pool {}: {heading} to {wanted}", pool.name),
        |text, line| format!("{text}\n  {line}"),
    ))
}
