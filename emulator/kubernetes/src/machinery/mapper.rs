//! Finds where a manifest's object lives in the API, as a client without Rust types must.
//!
//! The [`Mapper`] asks discovery about one group version at a time, and keeps the answer until its
//! caller asks it to refresh. So the caller decides how soon a new CRD can be used.
//!
//! Upstream: `k8s.io/client-go/restmapper/discovery.go`.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIResource, APIResourceList};
use serde_json::Value;

use crate::machinery::{Api, Key, Resource};

/// The kinds of each group version, as of its last [refresh](Mapper::refresh).
#[derive(Default)]
pub struct Mapper(BTreeMap<String, Vec<APIResource>>);

/// Discovery has not listed the kind of a manifest. The words are kubectl's.
#[derive(Debug, thiserror::Error)]
#[error("no matches for kind {kind:?} in version {api_version:?}")]
pub struct UnknownKind {
    kind: String,
    api_version: String,
}

fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object
        .pointer(pointer)
        .and_then(Value::as_str)
        .unwrap_or_default()
}

impl Mapper {
    /// Asks discovery about the group version of `object`. If the request fails, that group version
    /// counts as having no kinds.
    pub async fn refresh(&mut self, api: &Api, object: &Value) {
        let api_version = text(object, "/apiVersion");
        let root = if api_version.contains('/') {
            "apis"
        } else {
            "api"
        };
        let list = api
            .read(format!("/{root}/{api_version}"))
            .await
            .and_then(|list| list.parse::<APIResourceList>());
        self.0.insert(
            api_version.to_owned(),
            list.map(|list| list.resources).unwrap_or_default(),
        );
    }

    pub fn has_asked_about(&self, object: &Value) -> bool {
        self.0.contains_key(text(object, "/apiVersion"))
    }

    /// The resource and the key of `object`. A namespaced object that names no namespace goes to
    /// `default`.
    pub fn locate(&self, object: &Value) -> Result<(Resource, Key), UnknownKind> {
        let api_version = text(object, "/apiVersion");
        let kind = text(object, "/kind");
        let mut kinds = self.0.get(api_version).into_iter().flatten();
        let found = kinds.find(|found| found.kind == kind && !found.name.contains('/'));
        let found = found.ok_or_else(|| UnknownKind {
            kind: kind.to_owned(),
            api_version: api_version.to_owned(),
        })?;
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let namespace = match text(object, "/metadata/namespace") {
            _ if !found.namespaced => "",
            "" => "default",
            namespace => namespace,
        };
        let group = group.to_owned().into();
        let version = version.to_owned().into();
        let plural = found.name.clone().into();
        Ok((
            Resource {
                group,
                version,
                plural,
            },
            Key::new(namespace, text(object, "/metadata/name")),
        ))
    }
}
