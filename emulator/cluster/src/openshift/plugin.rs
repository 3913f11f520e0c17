//! Stands in for an admission plugin of OpenShift's API server that changes new pods.
//!
//! Our API server knows nothing of OpenShift, and may be a real one, so such a plugin is a mutating
//! webhook here. It is registered only once a cluster needs it, so other clusters do not pay for
//! the call.

use std::time::Duration;

use axum::routing::post;
use axum::{Json, Router};
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use k8s_openapi::api::core::v1::Pod;
use kubestage_kubernetes::machinery::typed;
use kubestage_kubernetes::machinery::{ApiResult, Backoff};
use kubestage_sim::{Body, HttpService, Identity};
use serde_json::{Value, json};
use tower::ServiceExt;

use super::Context;
use crate::BoxError;

const RETRY: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(30));

pub(super) struct Plugin {
    /// One word, which names its configuration and its host.
    pub name: &'static str,
    /// The webhook's name, which appears in the API server's messages.
    pub webhook: &'static str,
    /// A CEL expression that selects the pods which it gets to see.
    pub condition: &'static str,
}

pub(super) fn identity() -> Identity {
    Identity::admin("system:apiserver")
}

/// The response that turns the pod `before` into `after`.
pub(super) fn patched(before: &Pod, after: &Pod) -> Result<Value, BoxError> {
    let patch = serde_json::to_vec(&json_patch::diff(&json!(before), &json!(after)))?;
    Ok(json!({"allowed": true, "patchType": "JSONPatch", "patch": k8s_openapi::ByteString(patch)}))
}

impl Plugin {
    /// Registers it, and serves it for ever. `answer` gives the response to an admission request.
    pub async fn serve<F>(&self, context: &Context, answer: fn(Context, Value) -> F)
    where
        F: Future<Output = Result<Value, BoxError>> + Send + 'static,
    {
        let own = context.clone();
        let webhook = self.webhook;
        let review = move |Json(review): Json<Value>| async move {
            let request = &review["request"];
            let failed = |error| {
                json!({
                    "allowed": false,
                    "status": {"code": 500, "message": format!("{webhook} {error}")}
                })
            };
            let mut response = answer(own, request.clone()).await.unwrap_or_else(failed);
            response["uid"] = request["uid"].clone();
            Json(json!({
                "apiVersion": "admission.k8s.io/v1",
                "kind": "AdmissionReview",
                "response": response
            }))
        };
        let service = ServiceExt::<http::Request<Body>>::map_err(
            Router::new().route("/", post(review)),
            BoxError::from,
        );
        let _listener = context
            .network
            .listen(self.host(), HttpService::new(service));
        let mut failures = 0;
        while self.register(context).await.is_err() {
            tokio::time::sleep(RETRY.after(failures)).await;
            failures += 1;
        }
        std::future::pending().await
    }

    /// The webhook's host. Every backend's API server can reach names that end in `.mock`.
    fn host(&self) -> String {
        format!("{}.openshift.mock", self.name)
    }

    async fn register(&self, context: &Context) -> ApiResult {
        let configuration = json!({
            // Webhooks are called in the order of their configurations' names, and a plugin comes
            // before them all.
            "metadata": {"name": format!("0-{}", self.name)},
            "webhooks": [{
                "name": self.webhook,
                "clientConfig": {"url": format!("https://{}/", self.host())},
                "rules": [{
                    "operations": ["CREATE"],
                    "apiGroups": [""],
                    "apiVersions": ["v1"],
                    "resources": ["pods"]
                }],
                "matchConditions": [{"name": self.name, "expression": self.condition}],
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
            }],
        });
        let configuration: MutatingWebhookConfiguration =
            typed(&configuration).map_err(kube::Error::SerdeError)?;
        context
            .api(identity(), "kube-apiserver")
            .unsynced()
            .ensure(&configuration)
            .await
    }
}
