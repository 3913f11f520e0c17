//! Fills the journal of a run on a real API server.
//!
//! A real server does not report its writes, as the emulator's does. So this watches every kind
//! that the server has, and each kind that a CRD adds later. A watch does not say who wrote an
//! object, so these entries have no author.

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
use crate::journal::{GroupResource, Journal, Verb, Watched};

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
    /// How the kind's first list went, once it has ended.
    first_list: Option<Result<(), watcher::Error>>,
}

impl Feed {
    /// Returns once the journal has all that the cluster holds. `residents` is for a cluster that
    /// is somebody else's.
    pub(super) async fn start(
        server: &Server,
        journal: &Journal,
        fence: &Fence,
        residents: Option<Arc<Residents>>,
    ) -> Result<Self, BoxError> {
        let server = server.clone();
        let journal = journal.clone();
        let fence = fence.clone();
        let mut feed = Self {
            server,
            journal,
            fence,
            residents,
            events: SelectAll::new(),
            kinds: BTreeMap::new(),
        };
        for api_version in objects::api_versions(&feed.server).await? {
            // An aggregated API that is down must not keep the others from being watched.
            let Ok(resources) = objects::stored_kinds(&feed.server, &api_version).await else {
                continue;
            };
            for resource in resources {
                feed.watch(resource);
            }
        }
        let listed = async {
            while feed.kinds.values().any(|kind| kind.first_list.is_none()) {
                feed.step().await;
            }
        };
        tokio::time::timeout(FIRST_LISTS, listed)
            .await
            .map_err(|_| "the API server did not answer every list")?;
        for (id, kind) in &feed.kinds {
            if feed.residents.is_some()
                && let Some(Err(error)) = &kind.first_list
            {
                return Err(format!(
                    "refusing the cluster: its {id} cannot be listed, and so not protected: {error}"
                )
                .into());
            }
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
        let config = watcher::Config {
            field_selector,
            ..Default::default()
        };
        let api = Api::<DynamicObject>::all_with(self.server.0.clone(), &resource);
        let its_id = id.clone();
        // A failed watch is retried at a fixed, short interval. A new CRD is served within moments,
        // and a growing backoff could miss its first objects.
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
        self.kinds.insert(
            id.clone(),
            Kind {
                watched: Watched::new(id, resource),
                first_list: None,
            },
        );
    }

    async fn step(&mut self) {
        let Some((id, event)) = self.events.next().await else {
            return std::future::pending().await;
        };
        let Some(kind) = self.kinds.get_mut(&id) else {
            return;
        };
        let event = match event {
            Ok(event) => event,
            Err(error) => {
                kind.first_list.get_or_insert(Err(error));
                return;
            }
        };
        if matches!(event, Event::InitDone) {
            kind.first_list = Some(Ok(()));
        }
        for (mut change, mut object) in kind.watched.take(event) {
            let foreign = self
                .residents
                .as_ref()
                .is_some_and(|residents| residents.is_foreign(&change.subject, &object));
            if self.residents.is_some() && !foreign {
                let may_have_changed = restraints::conceal(&id, &mut object);
                if may_have_changed {
                    change.object = object.to_string().into();
                }
            }
            let is_definition = id.is("apiextensions.k8s.io", "customresourcedefinitions")
                && change.verb != Verb::Delete;
            self.journal.record_as(change, foreign);
            if is_definition {
                self.watch_defined(&object);
            }
        }
    }

    fn watch_defined(&mut self, definition: &Value) {
        if !crate::object::conditions::is_true(definition, "Established") {
            return;
        }
        // Prefer the storage version, which needs no conversion webhook.
        let served =
            items(&definition["spec"]["versions"]).filter(|version| version["served"] == true);
        let Some(version) = served.max_by_key(|version| version["storage"] == true) else {
            return;
        };
        let group = text(definition, "/spec/group");
        let kind = GroupVersionKind::gvk(
            group,
            text(version, "/name"),
            text(definition, "/spec/names/kind"),
        );
        self.watch(ApiResource::from_gvk_with_plural(
            &kind,
            text(definition, "/spec/names/plural"),
        ));
    }
}
