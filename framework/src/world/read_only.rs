//! Records the read-only kinds in the journal, and gives checks a way to read logs.
//!
//! The API does not show the state of a host, the CPUs that a pod was given, or how far the install
//! is. The cluster reports each change of those, and this turns it into an entry of `hosts`,
//! `podresources` or `install`, in the group `kubestage`. Checks then treat them like any other
//! kind.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use bytes::Bytes;
use kubestage_cluster::{
    Change as HostChange, Cluster, FileState, HostState, LogLine, Machines, Subscription,
};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::json;

use crate::journal::{Change, Entry, GroupResource, Journal, Logs, Subject, Verb};

#[derive(Clone)]
pub(crate) struct Recorder {
    journal: Journal,
}

/// A host's files as they were last recorded, and their JSON.
#[derive(Default)]
struct Disk {
    files: BTreeMap<String, FileState>,
    json: Option<String>,
}

impl Recorder {
    pub(crate) fn new(journal: &Journal) -> Self {
        Self {
            journal: journal.clone(),
        }
    }

    /// Records the install, the hosts and the pods' resources, as they are and at each change.
    pub(crate) fn follow(&self, cluster: &Cluster) -> Subscription {
        let recorder = self.clone();
        cluster.on_install_change(move |state| {
            recorder.record(
                Verb::Update,
                "install",
                "",
                "cluster",
                &BTreeMap::new(),
                state,
            )
        });
        let recorder = self.clone();
        let machines = cluster.machines().clone();
        let disks: Mutex<HashMap<String, Disk>> = Mutex::default();
        let on_change = move |change: &HostChange| match change {
            HostChange::Host { node } => match machines.host(node) {
                Ok(host) => {
                    recorder.record_host(host, disks.lock().entry(node.clone()).or_default())
                }
                Err(_) => recorder.remove(subject("hosts", "", node)),
            },
            HostChange::PodResources { namespace, name } => {
                match machines.pod_resources(namespace, name) {
                    Some(given) => recorder.record(
                        Verb::Update,
                        "podresources",
                        namespace,
                        name,
                        &given.labels,
                        &given,
                    ),
                    None => recorder.remove(subject("podresources", namespace, name)),
                }
            }
            _ => {}
        };
        cluster
            .machines()
            .names()
            .into_iter()
            .for_each(|node| on_change(&HostChange::Host { node }));
        cluster.machines().on_change(on_change)
    }

    /// Records `state` with the metadata that selections need, unless it is as before.
    pub(crate) fn record(
        &self,
        verb: Verb,
        plural: &'static str,
        namespace: &str,
        name: &str,
        labels: &BTreeMap<String, String>,
        state: &impl Serialize,
    ) {
        self.record_json(
            verb,
            subject(plural, namespace, name),
            with_metadata(namespace, name, labels, state),
        );
    }

    /// Files are nearly all of a host's JSON, and most changes leave them alone. So they are
    /// encoded only when they change.
    fn record_host(&self, mut host: HostState, disk: &mut Disk) {
        let files = std::mem::take(&mut host.files);
        if files != disk.files {
            *disk = Disk { files, json: None };
        }
        let files = disk.json.get_or_insert_with(|| {
            serde_json::to_string(&disk.files).expect("files are plain data")
        });
        let without_files = with_metadata("", &host.name, &host.labels, &host);
        // Put the files into the place of the empty field. Inside a string the quotes would be
        // escaped, so the text can only be that field.
        let (before, after) = without_files
            .split_once(r#""files":{}"#)
            .expect("a host always has the field `files`");
        self.record_json(
            Verb::Update,
            subject("hosts", "", &host.name),
            [before, r#""files":"#, files, after].concat(),
        );
    }

    fn record_json(&self, verb: Verb, subject: Subject, json: String) {
        let object = Bytes::from(json.into_bytes().into_boxed_slice());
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
        self.journal.record(Change {
            verb,
            subject,
            subresource: "",
            author: "",
            version: 0,
            object,
        });
    }
}

fn with_metadata(
    namespace: &str,
    name: &str,
    labels: &BTreeMap<String, String>,
    state: &impl Serialize,
) -> String {
    #[derive(Serialize)]
    struct WithMetadata<'a, T> {
        metadata: serde_json::Value,
        #[serde(flatten)]
        state: &'a T,
    }
    let metadata = json!({"name": name, "namespace": namespace, "labels": labels});
    serde_json::to_string(&WithMetadata { metadata, state })
        .expect("the read-only kinds are plain data")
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
    let starts = |container: String| {
        [true, false].map(|previous| machines.log(namespace, name, &container, previous))
    };
    machines
        .containers(namespace, name)
        .into_iter()
        .flat_map(starts)
        .flatten()
        .flatten()
        .collect()
}

pub(crate) fn logs(cluster: &Cluster) -> Logs {
    let machines = cluster.machines().clone();
    let install = cluster.install_log();
    let joined = |lines: Vec<LogLine>| lines.iter().flat_map(|line| [&line.text, "\n"]).collect();
    Arc::new(move |entry: &Entry| match entry.resource.plural.as_str() {
        "install" => install(),
        // A machine that has left the cluster has no log.
        "hosts" => machines
            .journal(&entry.name)
            .map_or_else(|_| String::new(), joined),
        _ => joined(pod_log(&machines, &entry.namespace, &entry.name)),
    })
}
