//! Feeds the read-only kinds into the journal, and reads logs for checks.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use kubestage_cluster::{Change as HostChange, Cluster, LogLine, Machines, Subscription};
use serde::Serialize;
use serde_json::json;

use crate::{
    check::Logs,
    journal::{Change, Entry, GroupResource, Journal, Subject, Verb},
};

#[derive(Clone)]
pub(crate) struct Probes {
    journal: Journal,
}

impl Probes {
    pub(crate) fn new(journal: &Journal) -> Self {
        Self { journal: journal.clone() }
    }

    /// Records the install, the hosts and the pods' resources, as they are and at each change.
    pub(crate) fn follow(&self, cluster: &Cluster) -> Subscription {
        let probes = self.clone();
        cluster.on_install_change(move |state| {
            probes.record(Verb::Update, "install", ("", "cluster"), &BTreeMap::new(), state)
        });
        let (probes, machines) = (self.clone(), cluster.machines().clone());
        let on_change = move |change: &HostChange| match change {
            HostChange::Host { node } => {
                if let Ok(host) = machines.host(node) {
                    probes.record(Verb::Update, "hosts", ("", node), &host.labels, &host);
                }
            }
            HostChange::PodResources { namespace, name } => match machines.pod_resources(namespace, name) {
                Some(given) => probes.record(Verb::Update, "podresources", (namespace, name), &given.labels, &given),
                None => probes.remove(subject("podresources", namespace, name)),
            },
            _ => {}
        };
        cluster.machines().names().into_iter().for_each(|node| on_change(&HostChange::Host { node }));
        cluster.machines().on_change(on_change)
    }

    /// Records `state` with the metadata that selections need, unless it is as before.
    pub(crate) fn record(
        &self,
        verb: Verb,
        plural: &'static str,
        (namespace, name): (&str, &str),
        labels: &BTreeMap<String, String>,
        state: &impl Serialize,
    ) {
        #[derive(Serialize)]
        struct WithMetadata<'a, T> {
            metadata: serde_json::Value,
            #[serde(flatten)]
            state: &'a T,
        }
        let metadata = json!({"name": name, "namespace": namespace, "labels": labels});
        let object =
            Bytes::from(serde_json::to_vec(&WithMetadata { metadata, state }).unwrap_or_default().into_boxed_slice());
        let subject = subject(plural, namespace, name);
        match self.journal.get(&subject.resource, &subject.key()) {
            None => self.append(Verb::Create, subject, object),
            Some(last) if last.object.json() != object => self.append(verb, subject, object),
            Some(_) => {}
        }
    }

    fn remove(&self, subject: Subject) {
        if let Some(last) = self.journal.get(&subject.resource, &subject.key()) {
            self.append(Verb::Delete, subject, last.object.json());
        }
    }

    fn append(&self, verb: Verb, subject: Subject, object: Bytes) {
        self.journal.record(Change { verb, subject, subresource: "", author: "", version: 0, object });
    }
}

fn subject(plural: &str, namespace: &str, name: &str) -> Subject {
    Subject {
        resource: GroupResource::own(plural),
        kind: plural.into(),
        namespace: namespace.into(),
        name: name.into(),
    }
}

/// The lines of every container of a pod, those of the start before the last included.
pub(crate) fn pod_log(machines: &Machines, namespace: &str, name: &str) -> Vec<LogLine> {
    let starts = |container: String| [true, false].map(|previous| machines.log(namespace, name, &container, previous));
    machines.containers(namespace, name).into_iter().flat_map(starts).flatten().flatten().collect()
}

pub(crate) fn logs(cluster: &Cluster) -> Logs {
    let (machines, install) = (cluster.machines().clone(), cluster.install_log());
    let joined = |lines: Vec<LogLine>| lines.iter().flat_map(|line| [&line.text, "\n"]).collect();
    Arc::new(move |entry: &Entry| match entry.resource.plural.as_str() {
        "install" => install(),
        "hosts" => joined(machines.journal(&entry.name).unwrap_or_default()),
        _ => joined(pod_log(&machines, &entry.namespace, &entry.name)),
    })
}
