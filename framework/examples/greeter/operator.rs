//! An ordinary kube-rs operator, which knows nothing of kubestage: each Greeting gets a ConfigMap.
//!
//! The controller applies the ConfigMap with the Greeting as its owner, and then records in the
//! status whom it has greeted.

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api, Client, CustomResource, Resource, ResourceExt,
    api::{ObjectMeta, Patch, PatchParams},
    runtime::{Controller, controller::Action, watcher},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

#[derive(CustomResource, Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "example.com",
    version = "v1",
    kind = "Greeting",
    namespaced,
    status = "GreetingStatus"
)]
pub struct GreetingSpec {
    pub name: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct GreetingStatus {
    pub greeted: String,
}

pub async fn run(client: Client) {
    let retry = |_, _: &kube::Error, _| Action::requeue(Duration::from_secs(5));
    Controller::new(
        Api::<Greeting>::all(client.clone()),
        watcher::Config::default(),
    )
    .owns(
        Api::<ConfigMap>::all(client.clone()),
        watcher::Config::default(),
    )
    .run(reconcile, retry, Arc::new(client))
    .for_each(|outcome| async move {
        if let Err(error) = outcome {
            tracing::warn!("{error}");
        }
    })
    .await;
}

async fn reconcile(greeting: Arc<Greeting>, client: Arc<Client>) -> Result<Action, kube::Error> {
    let name = greeting.name_any();
    let namespace = greeting.namespace().unwrap_or_default();
    let owner_references = greeting.controller_owner_ref(&()).map(|owner| vec![owner]);
    let card = ConfigMap {
        metadata: ObjectMeta {
            name: Some(name.clone()),
            owner_references,
            ..ObjectMeta::default()
        },
        data: Some([("text".to_owned(), format!("Hello, {}!", greeting.spec.name))].into()),
        ..ConfigMap::default()
    };
    let cards = Api::<ConfigMap>::namespaced(Client::clone(&client), &namespace);
    cards
        .patch(
            &name,
            &PatchParams::apply("greeter").force(),
            &Patch::Apply(card),
        )
        .await?;
    let greetings = Api::<Greeting>::namespaced(Client::clone(&client), &namespace);
    let status = Patch::Merge(json!({"status": {"greeted": greeting.spec.name}}));
    greetings
        .patch_status(&name, &PatchParams::default(), &status)
        .await?;
    // A ConfigMap that comes and goes while the watch is down leaves no event, so look again now
    // and then.
    Ok(Action::requeue(Duration::from_secs(120)))
}
