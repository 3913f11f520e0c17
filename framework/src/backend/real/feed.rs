//! Fills the journal from a watch on every kind that the server has, and on each that a CRD adds.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures::{
    StreamExt,
    stream::{BoxStream, SelectAll},
};
use kube::{
    Api,
    api::{ApiResource, DynamicObject, GroupVersionKind},
    runtime::watcher::{self, Event, watcher},
};
use serde_json::Value;
use tower::BoxError;

use super::{Residents, Server, fence::Fence, items, objects, restraints, text};
use crate::{
    journal::{GroupResource, Journal, Verb},
    watched::Watched,
};

const RETRY: Duration = Duration::from_millis(250);
const FIRST_LISTS: Duration = Duration::from_secs(60);

pub(super) struct Feed {
    server: Server,
    journal: Journal,
    fence: Fence,
    residents: Option<Arc<Residents>>,
    events: SelectAll<BoxStream<'static, (GroupResource, watcher::Result<Event<DynamicObject>>)>>,
    kinds: BTreeMap<GroupResource, Kind>,
}

struct Kind {
    watched: Watched,
    /// How its first list went, once it has ended.
    first_list: Option<Result<(), String>>,
}

impl Feed {
    /// Returns once the journal has all that the cluster holds. `residents` is for a cluster that is somebody else's.
    pub(super) async fn start(
        server: &Server,
        journal: &Journal,
        fence: &Fence,
        residents: Option<Arc<Residents>>,
    ) -> Result<Self, BoxError> {
        let server = server.clone();
        let journal = journal.clone();
        let fence = fence.clone();
        let mut feed = Self { server, journal, fence, residents, events: SelectAll::new(), kinds: BTreeMap::new() };
        for api_version in objects::api_versions(&feed.server).await? {
            // An aggregated API that is down must not keep the others from being watched.
            for resource in objects::stored_kinds(&feed.server, &api_version).await.unwrap_or_default() {
                feed.watch(resource);
            }
        }
        let listed = async {
            while feed.kinds.values().any(|kind| kind.first_list.is_none()) {
                feed.step().await;
            }
        };
        tokio::time::timeout(FIRST_LISTS, listed).await.map_err(|_| "the API server did not answer every list")?;
        let mut failed = feed.kinds.iter().filter_map(|(id, kind)| Some((id, kind.first_list.clone()?.err()?)));
        if let Some((id, error)) = failed.next().filter(|_| feed.residents.is_some()) {
            return Err(
                format!("refusing the cluster: its {id} cannot be listed, and so not protected: {error}").into()
            );
        }
        Ok(feed)
    }

    pub(super) async fn run(mut self) {
        loop {
            self.step().await;
        }
    }

    fn watch(&mut self, resource: ApiResource) {
        let id = GroupResource::new(&resource.group, &resource.plural);
        if self.kinds.contains_key(&id) {
            return;
        }
        let field_selector = self.fence.selector(&resource.group, &resource.plural);
        let config = watcher::Config { field_selector, ..Default::default() };
        let api = Api::<DynamicObject>::all_with(self.server.0.clone(), &resource);
        let its_id = id.clone();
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
        self.kinds.insert(id.clone(), Kind { watched: Watched::new(id, resource), first_list: None });
    }

    async fn step(&mut self) {
        let Some((id, event)) = self.events.next().await else { return std::future::pending().await };
        let Some(kind) = self.kinds.get_mut(&id) else { return };
        let event = match event {
            Ok(event) => event,
            Err(error) => {
                kind.first_list.get_or_insert(Err(error.to_string()));
                return;
            }
        };
        if matches!(event, Event::InitDone) {
            kind.first_list = Some(Ok(()));
        }
        for (mut change, mut object) in kind.watched.take(event) {
            let foreign =
                self.residents.as_ref().is_some_and(|residents| residents.is_foreign(&change.subject, &object));
            if self.residents.is_some() && !foreign && restraints::conceal(&id, &mut object) {
                change.object = object.to_string().into();
            }
            let is_definition =
                id.is("apiextensions.k8s.io", "customresourcedefinitions") && change.verb != Verb::Delete;
            self.journal.record_as(change, foreign);
            if is_definition {
                self.watch_defined(&object);
            }
        }
    }

    fn watch_defined(&mut self, definition: &Value) {
        let established = crate::conditions::is_true(definition, "Established");
        let versions = items(&definition["spec"]["versions"]).filter(|version| version["served"] == true);
        if let Some(version) = versions.max_by_key(|version| version["storage"] == true).filter(|_| established) {
            let [group, kind, plural] =
                ["/spec/group", "/spec/names/kind", "/spec/names/plural"].map(|at| text(definition, at));
            let kind = GroupVersionKind::gvk(group, text(version, "/name"), kind);
            self.watch(ApiResource::from_gvk_with_plural(&kind, plural));
        }
    }
}
