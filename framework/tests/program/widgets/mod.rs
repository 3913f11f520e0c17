//! Five small kube-rs controllers, each with a classic bug and a corrected twin, for the explorer
//! to tell apart.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, future::BoxFuture};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client, CustomResource, CustomResourceExt, Resource, ResourceExt,
    api::{ObjectMeta, Patch, PatchParams},
    runtime::{
        Controller, WatchStreamExt,
        controller::Action,
        reflector::{self, ObjectRef, Store},
        watcher,
    },
};
use kubestage::Operator;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const FINALIZER: &str = "example.com/record";

#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "example.com",
    version = "v1",
    kind = "Widget",
    namespaced,
    status = "WidgetStatus"
)]
struct WidgetSpec {
    size: u32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct WidgetStatus {
    size: Option<u32>,
    retries: Option<u32>,
}

struct Context {
    buggy: bool,
    widgets: Api<Widget>,
    records: Api<ConfigMap>,
    cached_records: Store<ConfigMap>,
}

type Outcome = Result<(), kube::Error>;
type Reconcile = for<'a> fn(&'a Widget, &'a Context) -> BoxFuture<'a, Outcome>;

/// Each controller as `NAME`, and its twin as `NAME-corrected`.
pub const NAMES: [&str; 5] = [
    "not-idempotent",
    "early-finalizer",
    "stale-cache",
    "edge-triggered",
    "hot-loop",
];

pub fn all() -> Vec<Operator> {
    let reconcilers: [Reconcile; 5] = [
        |widget, context| Box::pin(not_idempotent(widget, context)),
        |widget, context| Box::pin(early_finalizer(widget, context)),
        |widget, context| Box::pin(stale_cache(widget, context)),
        |widget, context| Box::pin(edge_triggered(widget, context)),
        |widget, context| Box::pin(hot_loop(widget, context)),
    ];
    let operator = |name: &'static str, reconcile: Reconcile, buggy: bool| {
        let full_name = if buggy {
            name.to_owned()
        } else {
            format!("{name}-corrected")
        };
        let main = move |container: kubestage::Container| {
            run(
                container.client(),
                reconcile,
                buggy,
                name == "edge-triggered",
            )
        };
        Operator::new(full_name, main).object(&Widget::crd())
    };
    NAMES
        .into_iter()
        .zip(reconcilers)
        .flat_map(|(name, reconcile)| [true, false].map(|buggy| operator(name, reconcile, buggy)))
        .collect()
}

async fn run(
    client: Client,
    reconcile: Reconcile,
    buggy: bool,
    sweeps: bool,
) -> Result<(), kubestage::BoxError> {
    let widgets = Api::namespaced(client.clone(), "default");
    let records = Api::namespaced(client, "default");
    let (cached_records, writer) = reflector::store();
    tokio::spawn(
        watcher(records.clone(), watcher::Config::default())
            .default_backoff()
            .reflect(writer)
            .for_each(|_| async {}),
    );
    cached_records.wait_until_ready().await?;
    let context = Arc::new(Context {
        buggy,
        widgets: widgets.clone(),
        records,
        cached_records,
    });
    if sweeps && buggy {
        tokio::spawn(delete_records_on_events(context.clone()));
    }
    let reconcile = move |widget: Arc<Widget>, context: Arc<Context>| async move {
        // After a restart, the cache may show a past that has already been acted on.
        let widget = if context.buggy {
            Some(widget)
        } else {
            context
                .widgets
                .get_opt(&widget.name_any())
                .await?
                .map(Arc::new)
        };
        if let Some(widget) = widget {
            reconcile(&widget, &context).await?;
        }
        Ok(Action::await_change())
    };
    let retry = |_, _: &kube::Error, _| Action::requeue(Duration::from_secs(5));
    Controller::new(widgets, watcher::Config::default())
        .run(reconcile, retry, context)
        .for_each(|_| async {})
        .await;
    Ok(())
}

fn record(widget: &Widget, owned: bool) -> ConfigMap {
    let metadata = ObjectMeta {
        name: Some(widget.name_any()),
        labels: Some([("widget".to_owned(), widget.name_any())].into()),
        owner_references: widget
            .controller_owner_ref(&())
            .filter(|_| owned)
            .map(|owner| vec![owner]),
        ..ObjectMeta::default()
    };
    ConfigMap {
        metadata,
        data: Some([("size".to_owned(), widget.spec.size.to_string())].into()),
        ..ConfigMap::default()
    }
}

fn tolerating<T>(code: u16, result: Result<T, kube::Error>) -> Outcome {
    match result {
        Err(kube::Error::Api(status)) if status.code == code => Ok(()),
        other => other.map(drop),
    }
}

impl Context {
    async fn create(&self, record: &ConfigMap) -> Outcome {
        match self.records.create(&Default::default(), record).await {
            Err(kube::Error::Api(status)) if status.reason == "AlreadyExists" => Ok(()),
            other => other.map(drop),
        }
    }

    async fn apply(&self, record: &ConfigMap) -> Outcome {
        let name = record.name_any();
        let mut record = record.clone();
        // A write that was held up must not undo a later one.
        if !self.buggy {
            let Some(found) = self.records.get_opt(&name).await? else {
                return self
                    .records
                    .create(&Default::default(), &record)
                    .await
                    .map(drop);
            };
            record.metadata.resource_version = found.metadata.resource_version;
        }
        self.records
            .patch(
                &name,
                &PatchParams::apply("widgets").force(),
                &Patch::Apply(record),
            )
            .await
            .map(drop)
    }

    async fn delete(&self, name: &str) -> Outcome {
        tolerating(404, self.records.delete(name, &Default::default()).await)
    }

    async fn report(&self, widget: &Widget, status: Value) -> Outcome {
        let mut patch = json!({"status": status});
        if !self.buggy {
            patch["metadata"] = json!({"resourceVersion": widget.resource_version()});
        }
        self.widgets
            .patch_status(
                &widget.name_any(),
                &Default::default(),
                &Patch::Merge(patch),
            )
            .await
            .map(drop)
    }

    async fn done(&self, widget: &Widget) -> Outcome {
        self.report(widget, json!({"size": widget.spec.size})).await
    }

    async fn set_finalizers(&self, widget: &Widget, finalizers: &[&str]) -> Outcome {
        let patch = json!({"metadata": {"resourceVersion": widget.resource_version(), "finalizers": finalizers}});
        self.widgets
            .patch(
                &widget.name_any(),
                &Default::default(),
                &Patch::Merge(patch),
            )
            .await
            .map(drop)
    }
}

/// Makes a record under a generated name, and only then notes that it has.
async fn not_idempotent(widget: &Widget, context: &Context) -> Outcome {
    if widget.status.is_none() {
        let mut record = record(widget, true);
        if context.buggy {
            record.metadata.generate_name = record.metadata.name.take();
        }
        context.create(&record).await?;
    }
    context.done(widget).await
}

/// Lets the widget go before its record is deleted.
async fn early_finalizer(widget: &Widget, context: &Context) -> Outcome {
    match (
        widget.metadata.deletion_timestamp.is_some(),
        widget.finalizers().is_empty(),
    ) {
        (true, _) if context.buggy => {
            context.set_finalizers(widget, &[]).await?;
            context.delete(&widget.name_any()).await
        }
        (true, _) => {
            context.delete(&widget.name_any()).await?;
            tolerating(404, context.set_finalizers(widget, &[]).await)
        }
        (false, true) => context.set_finalizers(widget, &[FINALIZER]).await,
        (false, false) => {
            // No finalizer covers a create that was held up until after the widget's end.
            context.apply(&record(widget, !context.buggy)).await?;
            context.done(widget).await
        }
    }
}

/// Keeps the widget's first size in its record, and trusts its cache on whether there is one.
async fn stale_cache(widget: &Widget, context: &Context) -> Outcome {
    if context
        .cached_records
        .get(&ObjectRef::new(&widget.name_any()).within("default"))
        .is_none()
    {
        let record = record(widget, true);
        if context.buggy {
            context.apply(&record).await?
        } else {
            context.create(&record).await?
        }
    }
    context.done(widget).await
}

/// Leaves the record's deletion to a handler of the widget's delete event, in place of an owner
/// reference.
async fn edge_triggered(widget: &Widget, context: &Context) -> Outcome {
    context.apply(&record(widget, !context.buggy)).await?;
    context.done(widget).await
}

async fn delete_records_on_events(context: Arc<Context>) {
    let mut events = watcher(context.widgets.clone(), watcher::Config::default())
        .default_backoff()
        .boxed();
    while let Some(event) = events.next().await {
        if let Ok(watcher::Event::Delete(widget)) = event {
            while context.delete(&widget.name_any()).await.is_err() {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    }
}

/// Once a write has failed, counts every reconcile in the status, which brings on the next.
async fn hot_loop(widget: &Widget, context: &Context) -> Outcome {
    let written = context.apply(&record(widget, true)).await;
    let retries = widget.status.as_ref().and_then(|status| status.retries);
    if context.buggy && (written.is_err() || retries.is_some()) {
        context
            .report(widget, json!({"retries": retries.unwrap_or(0) + 1}))
            .await?;
    }
    written?;
    context.done(widget).await
}
