//! A small client for tests, and the objects that they often need.
//!
//! It calls the server's service directly, with no socket between.

use http::{Request, Response, header};
use http_body_util::BodyExt;
use kubestage_apiserver::ApiServer;
use kubestage_sim::{Body, HttpService};
use serde_json::{Value, json};
use tower::ServiceExt;

pub const MAPS: &str = "/api/v1/namespaces/default/configmaps";
pub const PODS: &str = "/api/v1/namespaces/default/pods";
pub const JSON: &str = "application/json";
pub const MERGE: &str = "application/merge-patch+json";

#[derive(Clone)]
pub struct Client(pub HttpService);

impl Client {
    pub fn of_new_server() -> Self {
        Self(ApiServer::builder().build().admin_service())
    }

    pub async fn send(
        &self,
        method: &str,
        path: &str,
        content_type: &str,
        body: impl Into<Body>,
    ) -> Response<Body> {
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(header::CONTENT_TYPE, content_type);
        self.0
            .clone()
            .oneshot(request.body(body.into()).unwrap())
            .await
            .unwrap()
    }

    pub async fn call(
        &self,
        method: &str,
        path: &str,
        content_type: &str,
        body: &Value,
    ) -> (u16, Value) {
        read(
            self.send(method, path, content_type, body.to_string())
                .await,
        )
        .await
    }

    pub async fn get(&self, path: &str) -> (u16, Value) {
        read(self.send("GET", path, JSON, ()).await).await
    }

    pub async fn create(&self, path: &str, object: &Value) -> Value {
        let (code, created) = self.call("POST", path, JSON, object).await;
        assert_eq!(code, 201, "{created}");
        created
    }

    /// Creates the node that [`pod`] runs on.
    pub async fn create_node(&self) {
        let status = json!({"addresses": [{"type": "Hostname", "address": "n"}]});
        self.create(
            "/api/v1/nodes",
            &json!({"metadata": {"name": "n"}, "status": status}),
        )
        .await;
    }

    pub async fn watch(&self, path: &str) -> Events {
        Events::new(self.send("GET", path, JSON, ()).await.into_body())
    }
}

/// The status, and the body as JSON or else as a string.
pub async fn read(response: Response<Body>) -> (u16, Value) {
    let code = response.status().as_u16();
    let bytes = response.into_body().collect().await.unwrap().to_bytes();
    (
        code,
        serde_json::from_slice(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into()),
    )
}

/// The events of a watch, which come as one line of JSON each.
pub struct Events {
    body: Body,
    unread: Vec<u8>,
}

impl Events {
    pub fn new(body: Body) -> Self {
        Self {
            body,
            unread: Vec::new(),
        }
    }

    /// `None` once the watch has ended.
    pub async fn next(&mut self) -> Option<Value> {
        loop {
            if let Some(end) = self.unread.iter().position(|byte| *byte == b'\n') {
                let line: Vec<_> = self.unread.drain(..=end).collect();
                return Some(serde_json::from_slice(&line).unwrap());
            }
            self.unread
                .extend(self.body.frame().await?.ok()?.into_data().ok()?);
        }
    }
}

pub fn config_map(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data})
}

pub fn pod(name: &str) -> Value {
    json!({"metadata": {"name": name}, "spec": {"nodeName": "n", "containers": [{"name": "c", "image": "app:1"}]}})
}

pub fn version(object: &Value) -> &str {
    object["metadata"]["resourceVersion"].as_str().unwrap()
}
