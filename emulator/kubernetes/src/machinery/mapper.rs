//! Finds where a manifest's object lives in the API, as a client without Rust types must.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIResource, APIResourceList};
use serde_json::Value;

use crate::machinery::{Api, Key, Resource};

/// The kinds of each group version, as of its last [refresh](Mapper::refresh).
#[derive(Default)]
pub struct Mapper(BTreeMap<String, Vec<APIResource>>);

fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

impl Mapper {
    /// Asks discovery about the group version of `object`. One that is not served has no kinds.
    pub async fn refresh(&mut self, api: &Api, object: &Value) {
        let api_version = text(object, "/apiVersion");
        let root = if api_version.contains('/') { "apis" } else { "api" };
        let list = api.read(format!("/{root}/{api_version}")).await.and_then(|list| list.parse::<APIResourceList>());
        self.0.insert(api_version.to_owned(), list.map(|list| list.resources).unwrap_or_default());
    }

    pub fn has_asked_about(&self, object: &Value) -> bool {
        self.0.contains_key(text(object, "/apiVersion"))
    }

    pub fn locate(&self, object: &Value) -> Result<(Resource, Key), String> {
        let api_version = text(object, "/apiVersion");
        let kind = text(object, "/kind");
        let mut kinds = self.0.get(api_version).into_iter().flatten();
        let found = kinds.find(|found| found.kind == kind && !found.name.contains('/'));
        let found = found.ok_or_else(|| format!("no matches for kind {kind:?} in version {api_version:?}"))?;
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let namespace = match text(object, "/metadata/namespace") {
            _ if !found.namespaced => "",
            "" => "default",
            namespace => namespace,
        };
        let group = group.to_owned().into();
        let version = version.to_owned().into();
        let plural = found.name.clone().into();
        Ok((Resource { group, version, plural }, Key::new(namespace, text(object, "/metadata/name"))))
    }
}
