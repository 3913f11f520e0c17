//! Protects the objects that were in a cluster before the run, when the cluster is somebody else's.
//!
//! The run's requests all pass the gateway, which can refuse them. The requests of the cluster's
//! own scheduler and controllers do not. Those could put a waiting pod on an emulated node, or let
//! a ReplicaSet adopt a pod by its labels. So the cluster is refused if it has anything that they
//! would act on by themselves, and the run may have workloads only in namespaces that have nobody
//! else's. Each object is marked as foreign or not, so that reports can leave the foreign ones out.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use http::Method;
use parking_lot::Mutex;
use serde_json::Value;
use tower::BoxError;

use super::{Forbidden, Server, Write, items, restraints, text};
use crate::{
    journal::{Entry, GroupResource, Journal, Subject, Verb},
    object::conditions,
};

pub(super) struct Residents {
    journal: Journal,
    allows_daemon_sets: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Until the survey is done, every object that the journal gets counts as foreign.
    is_surveyed: bool,
    /// The UIDs of what was there before the run.
    earlier: BTreeSet<String>,
    /// The pods on real nodes, which the journal never has, by namespace and name.
    real_pods: BTreeSet<(String, String)>,
    /// Each namespace that was there, and one of its workloads if it has any.
    namespaces: BTreeMap<String, Option<String>>,
    /// The namespaces with a ResourceQuota, whose status counts objects of any kind.
    with_quota: BTreeSet<String>,
    /// The namespaces that the run has made, or has workloads in. Every new object there is taken
    /// to be the run's.
    own_namespaces: BTreeSet<String>,
    /// The labels by which the cluster's roles take in other roles.
    aggregating_labels: BTreeSet<String>,
    /// What the run has asked to create: the resource, the namespace, and the name or
    /// `generateName`.
    requested: BTreeSet<(GroupResource, String, String)>,
    /// Whether each object so far is foreign, by UID.
    verdicts: HashMap<String, bool>,
}

/// Whether objects of a kind are pods, or make, select, feed or limit them.
fn is_workload(group: &str, plural: &str) -> bool {
    const CORE: [&str; 7] = [
        "pods",
        "replicationcontrollers",
        "services",
        "endpoints",
        "persistentvolumeclaims",
        "resourcequotas",
        "limitranges",
    ];
    const GROUPS: [&str; 6] = [
        "apps",
        "batch",
        "policy",
        "autoscaling",
        "discovery.k8s.io",
        "networking.k8s.io",
    ];
    GROUPS.contains(&group) || (group.is_empty() && CORE.contains(&plural))
}

impl Residents {
    pub(super) fn new(journal: &Journal, allows_daemon_sets: bool) -> Self {
        Self {
            journal: journal.clone(),
            allows_daemon_sets,
            state: Mutex::default(),
        }
    }

    /// Takes stock, once the journal has what the cluster holds. The error says why a run cannot be
    /// kept from it.
    pub(super) async fn survey(&self, server: &Server) -> Result<(), BoxError> {
        let nodes = server.get("/api/v1/nodes").await?;
        let pods = server.get("/api/v1/pods").await?;
        let resources = self.journal.resources().into_iter();
        let entries = resources.flat_map(|resource| self.journal.latest(&resource, usize::MAX));
        let entries: Vec<_> = entries.filter(|entry| entry.verb != Verb::Delete).collect();
        let of_pods = items(&pods["items"]).filter_map(|pod| exposed_pod(pod, &nodes["items"]));
        if let Some(exposure) = of_pods
            .chain(entries.iter().filter_map(|entry| self.exposure(entry)))
            .next()
        {
            return Err(
                format!("{exposure}. Remove that, or use `--backend kind` or `binaries`").into(),
            );
        }

        let mut state = self.state.lock();
        for entry in &entries {
            if entry.resource.is("", "namespaces") {
                state.namespaces.entry(entry.name.clone()).or_default();
            }
            let is_the_api = entry.namespace == "default" && entry.name == "kubernetes";
            if !entry.namespace.is_empty()
                && is_workload(&entry.resource.group, &entry.resource.plural)
                && !is_the_api
            {
                state
                    .namespaces
                    .insert(entry.namespace.clone(), Some(entry.title()));
            }
            if entry.resource.is("", "resourcequotas") {
                state.with_quota.insert(entry.namespace.clone());
            }
            if entry.kind == "ClusterRole" {
                let role = entry.value();
                let selectors = items(&role["aggregationRule"]["clusterRoleSelectors"]);
                let labels = selectors.filter_map(|selector| selector["matchLabels"].as_object());
                state
                    .aggregating_labels
                    .extend(labels.flat_map(|labels| labels.keys().cloned()));
            }
        }
        for pod in items(&pods["items"]) {
            let namespace = text(pod, "/metadata/namespace");
            let name = text(pod, "/metadata/name");
            state.namespaces.insert(
                namespace.to_owned(),
                Some(format!("Pod/{name} in {namespace}")),
            );
            state
                .real_pods
                .insert((namespace.to_owned(), name.to_owned()));
        }
        for object in items(&pods["items"]).chain(items(&nodes["items"])) {
            state
                .verdicts
                .insert(text(object, "/metadata/uid").to_owned(), true);
        }
        // Events about nodes have the node's name for its UID.
        state.verdicts.extend(
            items(&nodes["items"]).map(|node| (text(node, "/metadata/name").to_owned(), true)),
        );
        if state.namespaces.get("default") == Some(&None) {
            state.own_namespaces.insert("default".to_owned());
        }
        state.earlier = state.verdicts.keys().cloned().collect();
        state.is_surveyed = true;
        Ok(())
    }

    /// What the cluster's own controllers would do to an object once the run has nodes, claims or
    /// volumes.
    fn exposure(&self, entry: &Entry) -> Option<String> {
        let phase = || entry.value()["status"]["phase"].take();
        let danger = match (entry.resource.group.as_str(), entry.resource.plural.as_str()) {
            ("apps", "daemonsets") if !self.allows_daemon_sets => restraints::tolerates_emulated_nodes(
                &entry.value()["spec"]["template"]["spec"],
            )
            .then_some(
                "tolerates every taint, and would get pods on the emulated nodes; `--allow-daemon-sets` accepts that",
            ),
            ("", "persistentvolumes") => {
                (phase() == "Available").then_some("is free, and a claim of the run could bind it")
            }
            ("", "persistentvolumeclaims") => {
                (phase() == "Pending").then_some("is unbound, and could get a volume of the run")
            }
            _ => None,
        };
        Some(format!("its {} {}", entry.title(), danger?))
    }

    /// The namespaces that were there, but for `default`, which scenarios use.
    pub(super) fn hidden_namespaces(&self) -> Vec<String> {
        self.state
            .lock()
            .namespaces
            .keys()
            .filter(|name| *name != "default")
            .cloned()
            .collect()
    }

    /// The namespaces that were there, and may have somebody else's objects written in them.
    pub(super) fn foreign_namespaces(&self) -> Vec<String> {
        let state = self.state.lock();
        state
            .namespaces
            .keys()
            .filter(|name| !state.own_namespaces.contains(*name))
            .cloned()
            .collect()
    }

    pub(super) fn is_aggregating(&self, label: &str) -> bool {
        self.state.lock().aggregating_labels.contains(label)
    }

    pub(super) fn was_there(&self, uid: &str) -> bool {
        self.state.lock().earlier.contains(uid)
    }

    /// Refuses a write that would reach somebody else's object. Of any other write, notes what it
    /// may create.
    pub(super) fn admit(&self, write: &Write) -> Result<(), Forbidden> {
        let Write {
            method,
            target,
            body,
            ..
        } = write;
        let resource = GroupResource::new(&target.group, &target.plural).stored_as();
        let key = (target.namespace.clone(), target.name.clone());
        let mut state = self.state.lock();
        let hits_a_foreign_object = if !target.name.is_empty() {
            let is_a_real_pod = resource.is("", "pods") && state.real_pods.contains(&key);
            is_a_real_pod
                || self
                    .journal
                    .get(&resource, &key)
                    .is_some_and(|entry| entry.foreign)
        } else if method == Method::DELETE {
            let mut all = self.journal.latest(&resource, usize::MAX).into_iter();
            all.any(|entry| {
                entry.foreign && entry.verb != Verb::Delete && entry.namespace == target.namespace
            })
        } else {
            false
        };
        if hits_a_foreign_object {
            return Err(Forbidden::ForeignObject {
                resource,
                name: target.name.clone(),
            });
        }
        if !write.whole || !target.subresource.is_empty() {
            return Ok(());
        }
        if state.with_quota.contains(&target.namespace) && target.plural != "events" {
            return Err(Forbidden::ForeignQuota {
                namespace: target.namespace.clone(),
            });
        }
        if is_workload(&resource.group, &resource.plural) && !target.namespace.is_empty() {
            if let Some(Some(workload)) = state.namespaces.get(&target.namespace) {
                return Err(Forbidden::ForeignWorkload {
                    resource,
                    workload: workload.clone(),
                });
            }
            state.own_namespaces.insert(target.namespace.clone());
        }
        for name in [
            &target.name,
            text(body, "/metadata/name"),
            text(body, "/metadata/generateName"),
        ] {
            state
                .requested
                .insert((resource.clone(), target.namespace.clone(), name.to_owned()));
        }
        Ok(())
    }

    /// Whether an object is somebody else's. The first answer for it stays.
    pub(super) fn is_foreign(&self, subject: &Subject, object: &Value) -> bool {
        let mut state = self.state.lock();
        let uid = text(object, "/metadata/uid");
        if let Some(known) = state.verdicts.get(uid) {
            return *known;
        }
        let names = [&subject.name, text(object, "/metadata/generateName")]
            .into_iter()
            .filter(|name| !name.is_empty());
        let mut requests = names.map(|name| {
            (
                subject.resource.clone(),
                subject.namespace.clone(),
                name.to_owned(),
            )
        });
        let owners = items(&object["metadata"]["ownerReferences"]).map(|owner| text(owner, "/uid"));
        let mut anchors = owners.chain([text(object, "/involvedObject/uid")]);
        let namespace = if subject.kind == "PersistentVolume" {
            text(object, "/spec/claimRef/namespace")
        } else {
            &subject.namespace
        };
        let is_requested = requests.any(|request| state.requested.contains(&request));
        let has_a_foreign_owner = anchors.any(|anchor| state.verdicts.get(anchor) == Some(&true));
        let looks_foreign = has_a_foreign_owner || !state.own_namespaces.contains(namespace);
        let foreign = !state.is_surveyed || (looks_foreign && !is_requested);
        if !foreign && subject.resource.is("", "namespaces") {
            state.own_namespaces.insert(subject.name.clone());
        }
        state.verdicts.insert(uid.to_owned(), foreign);
        foreign
    }

    /// Reports a foreign pod that has been put on an emulated node since the survey, in spite of
    /// the node's taint.
    pub(super) fn stray_pod(&self) -> Option<String> {
        let nodes: Vec<_> = self
            .journal
            .current(&GroupResource::new("", "nodes"))
            .collect();
        let is_stray = |entry: &Entry| {
            let pod = entry.value();
            let of_a_daemon_set = items(&pod["metadata"]["ownerReferences"])
                .any(|owner| owner["kind"] == "DaemonSet");
            nodes
                .iter()
                .any(|node| pod["spec"]["nodeName"] == *node.name)
                && !(of_a_daemon_set && self.allows_daemon_sets)
        };
        let mut pods = self
            .journal
            .latest(&GroupResource::new("", "pods"), usize::MAX)
            .into_iter();
        let stray =
            pods.find(|entry| entry.foreign && entry.verb != Verb::Delete && is_stray(entry))?;
        Some(format!(
            "the run was stopped, as somebody else's pod in {} was put on an emulated node",
            stray.namespace
        ))
    }
}

/// What would happen to a pod once the run has nodes.
fn exposed_pod(pod: &Value, nodes: &Value) -> Option<String> {
    let name = text(pod, "/spec/nodeName");
    let danger = match items(nodes).find(|node| node["metadata"]["name"] == name) {
        _ if name.is_empty() && ["Succeeded", "Failed"].contains(&text(pod, "/status/phase")) => {
            return None;
        }
        None if name.is_empty() => {
            "waits for a node, and the scheduler would try the emulated ones for it"
        }
        None => "is bound to a node that does not exist, and an emulated one could take it over",
        // The controller manager holds back evictions only while no node at all is ready.
        Some(node) if !conditions::is_true(node, "Ready") => {
            "is on a node that is not ready, and could be evicted"
        }
        Some(_) => return None,
    };
    Some(format!(
        "its Pod/{} in {} {danger}",
        text(pod, "/metadata/name"),
        text(pod, "/metadata/namespace")
    ))
}

#[cfg(test)]
mod tests {
    use kubestage_sim::Clock;
    use serde_json::json;

    use super::{super::Target, *};
    use crate::journal::Change;

    /// A cluster that has these objects from before the run: each one's resource, kind, namespace
    /// and phase.
    fn residents(objects: &[(&str, &str, &str, &str)]) -> Residents {
        let journal = Journal::new(Clock::real());
        for (plural, kind, namespace, phase) in objects {
            let subject = Subject {
                resource: GroupResource::new("", plural),
                kind: kind.to_string(),
                namespace: namespace.to_string(),
                name: "theirs".into(),
            };
            let object = json!({"status": {"phase": phase}}).to_string().into();
            let change = Change {
                verb: Verb::Create,
                subject,
                subresource: "",
                author: "",
                version: 1,
                object,
            };
            journal.record_as(change, true);
        }
        Residents::new(&journal, false)
    }

    fn admit(residents: &Residents, method: Method, path: &str) -> Result<(), Forbidden> {
        residents.admit(&Write {
            method,
            target: Target::of(path),
            body: json!({}),
            whole: true,
        })
    }

    #[tokio::test]
    async fn no_write_reaches_an_earlier_object() {
        let residents = residents(&[
            ("configmaps", "ConfigMap", "a", ""),
            ("events", "Event", "a", ""),
        ]);
        for (method, path) in [
            (Method::PUT, "/api/v1/namespaces/a/configmaps/theirs"),
            (Method::DELETE, "/api/v1/namespaces/a/configmaps/theirs"),
            (Method::DELETE, "/api/v1/namespaces/a/configmaps"),
            (
                Method::PATCH,
                "/apis/events.k8s.io/v1/namespaces/a/events/theirs",
            ),
        ] {
            assert!(
                matches!(
                    admit(&residents, method, path),
                    Err(Forbidden::ForeignObject { .. })
                ),
                "{path}"
            );
        }
        assert_eq!(
            admit(
                &residents,
                Method::PUT,
                "/api/v1/namespaces/a/configmaps/ours"
            ),
            Ok(())
        );
        assert_eq!(
            admit(
                &residents,
                Method::DELETE,
                "/api/v1/namespaces/b/configmaps"
            ),
            Ok(())
        );
    }

    #[tokio::test]
    async fn nothing_but_events_is_created_under_an_earlier_quota() {
        let residents = residents(&[]);
        residents.state.lock().with_quota.insert("a".into());
        let refusal = Forbidden::ForeignQuota {
            namespace: "a".into(),
        };
        assert_eq!(
            admit(&residents, Method::POST, "/api/v1/namespaces/a/secrets"),
            Err(refusal)
        );
        assert_eq!(
            admit(&residents, Method::POST, "/api/v1/namespaces/a/events"),
            Ok(())
        );
        assert_eq!(
            admit(&residents, Method::POST, "/api/v1/namespaces/b/secrets"),
            Ok(())
        );
    }

    #[tokio::test]
    async fn volumes_and_claims_are_safe_only_when_bound() {
        let exposure = |plural: &str, phase: &str| {
            let residents = residents(&[(plural, "Kind", "", phase)]);
            residents.exposure(&residents.journal.since(0)[0])
        };
        assert!(
            exposure("persistentvolumes", "Available")
                .unwrap()
                .contains("is free")
        );
        assert!(
            exposure("persistentvolumeclaims", "Pending")
                .unwrap()
                .contains("is unbound")
        );
        assert_eq!(exposure("persistentvolumes", "Bound"), None);
        assert_eq!(exposure("persistentvolumeclaims", "Bound"), None);
    }

    #[test]
    fn a_pod_is_safe_only_on_a_real_node_that_is_ready() {
        let node = |name: &str, ready: &str| {
            json!({
                "metadata": {"name": name},
                "status": {"conditions": [{"type": "Ready", "status": ready}]}
            })
        };
        let nodes = json!([node("up", "True"), node("down", "Unknown")]);
        let exposure = |node: &str| exposed_pod(&json!({"spec": {"nodeName": node}}), &nodes);
        assert_eq!(exposure("up"), None);
        assert!(exposure("").unwrap().contains("waits for a node"));
        assert!(exposure("master-0").unwrap().contains("does not exist"));
        assert!(exposure("down").unwrap().contains("not ready"));
    }
}
