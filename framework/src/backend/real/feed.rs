//! Fills the journal from a watch on every kind that the server has, and on each that a CRD adds.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures::{
    StreamExt,
    stream::{BoxStream, SelectAll},
};
use kube::{
    Api,
    api::{ApiResource, DynamicObject},
    runtime::watcher::{self, Event, watcher},
};
use serde_json::{Value, json};
use tower::BoxError;

use super::{Server, fence::Fence, items, text};
use crate::journal::{Change, GroupResource, Journal, ObjectKey, Subject, Verb};

const RETRY: Duration = Duration::from_millis(250);
const FIRST_LISTS: Duration = Duration::from_secs(60);

pub(super) struct Feed {
    server: Server,
    journal: Journal,
    fence: Fence,
    events: SelectAll<BoxStream<'static, (GroupResource, watcher::Result<Event<DynamicObject>>)>>,
    kinds: BTreeMap<GroupResource, Kind>,
}

struct Kind {
    resource: ApiResource,
    /// The last state of each object.
    objects: BTreeMap<ObjectKey, DynamicObject>,
    /// While a list comes in, the objects that it has not shown yet.
    unseen: BTreeSet<ObjectKey>,
    /// Whether its first list has come, or failed.
    tried: bool,
}

impl Feed {
    /// Returns once the journal has all that the cluster holds.
    pub(super) async fn start(server: &Server, journal: &Journal, fence: &Fence) -> Result<Self, BoxError> {
        let (server, journal, fence) = (server.clone(), journal.clone(), fence.clone());
        let mut feed = Self { server, journal, fence, events: SelectAll::new(), kinds: BTreeMap::new() };
        let groups = feed.server.get("/apis").await?;
        let versions = items(&groups["groups"]).map(|group| text(group, "/preferredVersion/groupVersion"));
        // Both groups of events are one resource.
        for api_version in versions.chain(["v1"]).filter(|it| !it.starts_with("events.k8s.io/")) {
            let root = if api_version == "v1" { "api" } else { "apis" };
            // An aggregated API that is down must not keep the others from being watched.
            let list = feed.server.get(&format!("/{root}/{api_version}")).await.unwrap_or_default();
            let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
            for resource in items(&list["resources"]).filter(|it| items(&it["verbs"]).any(|verb| verb == "watch")) {
                feed.watch(group, version, text(resource, "/kind"), text(resource, "/name"));
            }
        }
        let listed = async {
            while feed.kinds.values().any(|kind| !kind.tried) {
                feed.step().await;
            }
        };
        tokio::time::timeout(FIRST_LISTS, listed).await.map_err(|_| "the API server did not answer every list")?;
        Ok(feed)
    }

    pub(super) async fn run(mut self) {
        loop {
            self.step().await;
        }
    }

    fn watch(&mut self, group: &str, version: &str, kind: &str, plural: &str) {
        let id = GroupResource::new(group, plural);
        if self.kinds.contains_key(&id) {
            return;
        }
        let resource =
            ApiResource::from_gvk_with_plural(&kube::api::GroupVersionKind::gvk(group, version, kind), plural);
        let config = watcher::Config { field_selector: self.fence.selector(group, plural), ..Default::default() };
        let (api, its_id) = (Api::<DynamicObject>::all_with(self.server.0.clone(), &resource), id.clone());
        // A new CRD is served within moments, and its first objects may not last long. So there is no growing backoff.
        let events = watcher(api, config).then(move |event| {
            let id = its_id.clone();
            async move {
                if event.is_err() {
                    tokio::time::sleep(RETRY).await;
                }
                (id, event)
            }
        });
        self.events.push(events.boxed());
        self.kinds.insert(id, Kind { resource, objects: BTreeMap::new(), unseen: BTreeSet::new(), tried: false });
    }

    async fn step(&mut self) {
        let Some((id, event)) = self.events.next().await else { return std::future::pending().await };
        let Some(kind) = self.kinds.get_mut(&id) else { return };
        match event {
            Err(_) => kind.tried = true,
            Ok(Event::Init) => kind.unseen = kind.objects.keys().cloned().collect(),
            Ok(Event::InitDone) => {
                kind.tried = true;
                for key in std::mem::take(&mut kind.unseen) {
                    if let Some(gone) = kind.objects.remove(&key) {
                        self.journal.record(kind.change(&id, Verb::Delete, gone, ""));
                    }
                }
            }
            Ok(Event::Delete(object)) => {
                kind.objects.remove(&key(&object));
                self.journal.record(kind.change(&id, Verb::Delete, object, ""));
            }
            Ok(Event::Apply(object) | Event::InitApply(object)) => {
                let definition = (id.plural == "customresourcedefinitions").then(|| object.data.clone());
                kind.apply(&id, object, &self.journal);
                definition.into_iter().for_each(|definition| self.watch_defined(&definition));
            }
        }
    }

    fn watch_defined(&mut self, definition: &Value) {
        let established = crate::conditions::is_true(definition, "Established");
        let versions = items(&definition["spec"]["versions"]).filter(|version| version["served"] == true);
        if let Some(version) = versions.max_by_key(|version| version["storage"] == true).filter(|_| established) {
            let [group, kind, plural] =
                ["/spec/group", "/spec/names/kind", "/spec/names/plural"].map(|at| text(definition, at));
            self.watch(group, text(version, "/name"), kind, plural);
        }
    }
}

impl Kind {
    fn apply(&mut self, id: &GroupResource, object: DynamicObject, journal: &Journal) {
        self.unseen.remove(&key(&object));
        let change = match self.objects.insert(key(&object), object.clone()) {
            Some(old) if old.metadata.resource_version == object.metadata.resource_version => return,
            Some(old) if old.metadata.uid == object.metadata.uid => {
                // A watch does not say which subresource was written.
                let subresource = if outside_status(old) == outside_status(object.clone()) { "status" } else { "" };
                self.change(id, Verb::Update, object, subresource)
            }
            replaced => {
                replaced.into_iter().for_each(|old| journal.record(self.change(id, Verb::Delete, old, "")));
                self.change(id, Verb::Create, object, "")
            }
        };
        journal.record(change);
    }

    fn change<'a>(
        &self,
        id: &GroupResource,
        verb: Verb,
        mut object: DynamicObject,
        subresource: &'a str,
    ) -> Change<'a> {
        let ApiResource { api_version, kind, .. } = self.resource.clone();
        object.types = Some(kube::api::TypeMeta { api_version, kind: kind.clone() });
        let (namespace, name) = key(&object);
        Change {
            verb,
            subject: Subject { resource: id.clone(), kind, namespace, name },
            subresource,
            author: "",
            version: object.metadata.resource_version.as_ref().and_then(|it| it.parse().ok()).unwrap_or_default(),
            object: json!(object).to_string().into(),
        }
    }
}

fn key(object: &DynamicObject) -> ObjectKey {
    (object.metadata.namespace.clone().unwrap_or_default(), object.metadata.name.clone().unwrap_or_default())
}

fn outside_status(mut object: DynamicObject) -> (kube::api::ObjectMeta, Value) {
    (object.metadata.resource_version, object.metadata.managed_fields) = (None, None);
    object.data.as_object_mut().map(|fields| fields.remove("status"));
    (object.metadata, object.data)
}
