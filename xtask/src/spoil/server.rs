//! One of the two API servers, and the requests that the check sends to it.
//!
//! The real server and ours get the same requests. A valid sample is really stored, so that it can
//! be updated. A spoilt one is only ever a dry run, so each trial finds the server as the one
//! before it did.

use std::collections::BTreeSet;
use std::fmt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use http::{Method, Request, header};
use kubestage_sim::resource::Resource;
use serde_json::{Value, json};

use super::Trial;
use super::answer::Answer;
use super::samples::Sample;
use crate::control_plane;

const JSON: &str = "application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";
const JSON_PATCH: &str = "application/json-patch+json";

/// A kind that the server stores, from its discovery.
#[derive(Clone, PartialEq)]
pub struct StoredKind {
    pub api_version: String,
    pub name: String,
    resource: Resource,
    namespaced: bool,
    pub subresources: BTreeSet<String>,
}

/// How a spoilt object is sent.
#[derive(Clone, Copy)]
pub enum Write {
    Create,
    Update,
    Subresource(&'static str),
}

pub struct Server(kube::Client);

impl StoredKind {
    fn collection(&self, namespace: &str) -> String {
        self.resource.collection(self.scope(namespace))
    }

    fn object(&self, namespace: &str, name: &str) -> String {
        self.resource.object(self.scope(namespace), name)
    }

    /// Every sample has a namespace, which a cluster-scoped kind leaves out of its paths.
    fn scope<'a>(&self, namespace: &'a str) -> &'a str {
        if self.namespaced { namespace } else { "" }
    }
}

impl Write {
    pub const SUBRESOURCES: [&str; 4] = ["status", "approval", "resize", "ephemeralcontainers"];

    /// Whether this write can change the field at this JSON pointer. The servers ignore or refuse
    /// the others wholesale.
    pub fn can_change(self, pointer: &str) -> bool {
        let is_status = pointer.starts_with("/status");
        match self {
            Self::Create | Self::Update => !is_status,
            Self::Subresource("resize") => {
                pointer.contains("/resources") || pointer.contains("/resizePolicy")
            }
            Self::Subresource("ephemeralcontainers") => {
                pointer.starts_with("/spec/ephemeralContainers")
            }
            Self::Subresource(_) => is_status || pointer.starts_with("/metadata"),
        }
    }
}

impl fmt::Display for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::Subresource(name) => name,
        })
    }
}

impl Server {
    pub async fn connect(kubeconfig: &Path) -> Result<Self> {
        Ok(Self(control_plane::client(kubeconfig).await?))
    }

    /// The built-in kinds that the server stores, which are those that can be watched.
    pub async fn stored_kinds(&self) -> Result<Vec<StoredKind>> {
        let mut lists = vec![self.0.list_core_api_resources("v1").await?];
        for version in self
            .0
            .list_api_groups()
            .await?
            .groups
            .iter()
            .flat_map(|group| &group.versions)
        {
            lists.push(
                self.0
                    .list_api_group_resources(&version.group_version)
                    .await?,
            );
        }
        let mut kinds = Vec::new();
        for list in &lists {
            let stored = list
                .resources
                .iter()
                .filter(|entry| entry.verbs.iter().any(|verb| verb == "watch"));
            for entry in stored {
                let below = format!("{}/", entry.name);
                let subresources = list
                    .resources
                    .iter()
                    .filter_map(|other| other.name.strip_prefix(&below));
                kinds.push(StoredKind {
                    api_version: list.group_version.clone(),
                    name: entry.kind.clone(),
                    resource: Resource::new(&list.group_version, &entry.name),
                    namespaced: entry.namespaced,
                    subresources: subresources.map(str::to_owned).collect(),
                });
            }
        }
        Ok(kinds)
    }

    pub async fn get(&self, path: &str) -> Result<String> {
        Ok(self
            .0
            .request_text(Request::get(path).body(Vec::new())?)
            .await?)
    }

    pub async fn create_namespace(&self, sample: &Sample) -> Result<()> {
        if sample.kind.namespaced {
            let namespace = json!({"metadata": {"name": sample.namespace}});
            let path = Resource::new("v1", "namespaces").collection("");
            self.write(Method::POST, &path, JSON, &namespace).await?;
        }
        Ok(())
    }

    /// Stores the whole sample, and returns it as stored.
    pub async fn store(&self, sample: &Sample) -> Result<Value> {
        let collection = sample.kind.collection(&sample.namespace);
        let object = sample.kind.object(&sample.namespace, sample.name());
        let mut stored = self
            .write(Method::POST, &collection, JSON, &sample.to_create())
            .await?;
        for (subresource, part) in [
            ("ephemeralcontainers", "/spec/ephemeralContainers"),
            ("status", "/status"),
        ] {
            if sample.object.pointer(part).is_some() {
                let path = format!("{object}/{subresource}");
                stored = self
                    .write(Method::PATCH, &path, MERGE_PATCH, &sample.object)
                    .await?;
            }
        }
        if sample.kind.name == "CustomResourceDefinition" {
            stored = self.established(&object).await?;
        }
        Ok(stored)
    }

    /// The real server writes the status of a definition a moment after it has stored it.
    async fn established(&self, path: &str) -> Result<Value> {
        for _ in 0..600 {
            let definition: Value = serde_json::from_str(&self.get(path).await?)?;
            let mut conditions = definition["status"]["conditions"]
                .as_array()
                .into_iter()
                .flatten();
            if conditions.any(|condition| {
                condition["type"] == "Established" && condition["status"] == "True"
            }) {
                return Ok(definition);
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        bail!("{path} is not established after a minute")
    }

    pub async fn send(&self, trial: &Trial<'_>) -> Result<Answer> {
        let sample = trial.sample;
        let subresource = match trial.write {
            Write::Create => {
                let collection = sample.kind.collection(&sample.namespace);
                let object = trial.edit.applied_to(sample.to_create())?;
                return self
                    .request(
                        Method::POST,
                        &format!("{collection}?dryRun=All"),
                        JSON,
                        &object,
                    )
                    .await;
            }
            Write::Update => String::new(),
            Write::Subresource(name) => format!("/{name}"),
        };
        let object = sample.kind.object(&sample.namespace, sample.name());
        let path = format!("{object}{subresource}?dryRun=All");
        self.request(Method::PATCH, &path, JSON_PATCH, &trial.edit.to_patch())
            .await
    }

    /// A request that must succeed.
    async fn write(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: &Value,
    ) -> Result<Value> {
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(header::CONTENT_TYPE, content_type);
        let reply = self
            .0
            .request(request.body(serde_json::to_vec(body)?)?)
            .await;
        reply.with_context(|| format!("{path} refuses a valid object"))
    }

    async fn request(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: &Value,
    ) -> Result<Answer> {
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(header::CONTENT_TYPE, content_type);
        let response = self
            .0
            .send(request.body(serde_json::to_vec(body)?.into())?)
            .await?;
        let (head, body) = response.into_parts();
        let warnings = head.headers.get_all(header::WARNING).iter();
        let warnings = warnings
            .map(|text| String::from_utf8_lossy(text.as_bytes()).into_owned())
            .collect();
        Ok(Answer::new(
            head.status,
            warnings,
            &String::from_utf8_lossy(&body.collect_bytes().await?),
        ))
    }
}
