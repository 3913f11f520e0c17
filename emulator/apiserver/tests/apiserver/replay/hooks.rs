//! An HTTPS webhook whose answers a case scripts.
//!
//! One listener on loopback serves all cases, each under paths of its own. It keeps the reviews
//! that it receives, so that a step can check them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::{Request, Response};
use kubestage_apiserver::https::Front;
use kubestage_sim::{Body, HttpService};
use parking_lot::Mutex;
use serde_json::{Value, json};

/// The webhook at one path: how it answers, and the reviews that it has received.
#[derive(Default)]
pub struct Hook {
    pub script: Value,
    pub calls: Vec<Value>,
}

pub struct Hooks {
    pub front: Front,
    pub by_path: Arc<Mutex<BTreeMap<String, Hook>>>,
}

impl Hooks {
    pub async fn start() -> Self {
        let by_path = Arc::<Mutex<BTreeMap<String, Hook>>>::default();
        let hooks = by_path.clone();
        let service = tower::service_fn(move |request: Request<Body>| {
            let hooks = hooks.clone();
            let path = request.uri().path().to_owned();
            async move {
                let review: Value = serde_json::from_slice(
                    &axum::body::to_bytes(request.into_body(), usize::MAX).await?,
                )?;
                let script = {
                    let mut hooks = hooks.lock();
                    let hook = hooks.entry(path).or_default();
                    hook.calls.push(review.clone());
                    hook.script.clone()
                };
                tokio::time::sleep(Duration::from_secs_f64(
                    script["delay"].as_f64().unwrap_or(0.0),
                ))
                .await;
                let response =
                    Response::builder().status(script["code"].as_u64().unwrap_or(200) as u16);
                Ok(response
                    .header("content-type", "application/json")
                    .body(answer(&script, &review).to_string().into())?)
            }
        });
        Self {
            front: Front::bind(HttpService::new(service), 0).await.unwrap(),
            by_path,
        }
    }
}

/// The answer to an admission or conversion review. It allows or converts, unless the script
/// overrides that.
fn answer(script: &Value, review: &Value) -> Value {
    let request = &review["request"];
    let mut response = json!({"uid": request["uid"], "allowed": true});
    if let Some(target) = request["desiredAPIVersion"].as_str() {
        let renames = &script["rename"][target.rsplit('/').next().unwrap()];
        let converted = request["objects"]
            .as_array()
            .unwrap()
            .iter()
            .cloned()
            .map(|mut object| {
                let fields = object["spec"].as_object().into_iter().flatten();
                object["spec"] = fields
                    .map(|(key, value)| (renames[key].as_str().unwrap_or(key), value.clone()))
                    .collect();
                object["apiVersion"] = target.into();
                object
            });
        response = json!({
            "uid": request["uid"], "result": {"status": "Success"}, "convertedObjects": converted.collect::<Value>(),
        });
    }
    if let Some(patch) = script.get("patch") {
        response["patchType"] = "JSONPatch".into();
        response["patch"] = BASE64_STANDARD.encode(patch.to_string()).into();
    }
    for (key, value) in script["response"].as_object().into_iter().flatten() {
        response[key] = value.clone();
    }
    json!({"apiVersion": review["apiVersion"], "kind": review["kind"], "response": response})
}
