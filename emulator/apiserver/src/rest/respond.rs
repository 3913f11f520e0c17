//! Writes objects and lists in the view that the client asked for.
//!
//! A list is put together from the stored bytes of its items, which are not parsed unless a table
//! is wanted.
//!
//! Upstream: `k8s.io/apiserver/pkg/endpoints/handlers/response.go`.

use std::sync::Arc;

use bytes::Bytes;
use http::Response;
use kubestage_sim::Body;
use serde_json::json;

use crate::format::{Format, Media, View, not_acceptable};
use crate::json::{self, Json};
use crate::registry::{Kind, ServedResource};
use crate::schema::{Shape, builtin};
use crate::status::Result;
use crate::store::Stored;
use crate::table;

/// One page of a list.
#[derive(Default)]
pub(super) struct Page {
    pub(super) items: Vec<Arc<Stored>>,
    pub(super) resource_version: u64,
    /// The `continue` token, if more pages follow.
    pub(super) token: Option<String>,
    pub(super) remaining: Option<usize>,
}

impl Format {
    /// One object as JSON, in the chosen view.
    pub(super) fn object_json(
        self,
        kind: &Kind,
        object: &Arc<Stored>,
        now: jiff::Timestamp,
    ) -> Result<Bytes> {
        match self.view {
            View::Whole => Ok(object.json.clone()),
            View::Metadata => {
                let mut out = Vec::new();
                self.write_metadata(&mut out, object);
                Ok(out.into())
            }
            View::MetadataList => Err(not_acceptable(format!(
                "you requested PartialObjectMetadataList, but the requested object is not a list (*{})",
                go_type(kind)
            ))),
            View::Table => {
                let metadata = json!({"resourceVersion": object.resource_version.to_string()});
                Ok(json::to_bytes(&table::render(
                    self,
                    kind,
                    std::slice::from_ref(object),
                    metadata,
                    now,
                ))
                .into())
            }
        }
    }

    pub(super) fn object(
        self,
        code: u16,
        kind: &Kind,
        object: &Arc<Stored>,
        now: jiff::Timestamp,
    ) -> Result<Response<Body>> {
        Ok(self.respond(code, kind.shape(), self.object_json(kind, object, now)?))
    }

    fn write_items(self, out: &mut Vec<u8>, items: &[Arc<Stored>], custom: bool) {
        if self.view == View::MetadataList && items.is_empty() {
            out.extend_from_slice(b"null");
            return;
        }
        out.push(b'[');
        for (index, item) in items.iter().enumerate() {
            if index > 0 {
                out.push(b',');
            }
            match self.view {
                View::MetadataList => self.write_metadata(out, item),
                _ if custom => out.extend_from_slice(&item.json),
                // The items of a built-in list do not repeat their kind.
                _ => {
                    out.push(b'{');
                    out.extend_from_slice(item.body());
                }
            }
        }
        out.push(b']');
    }

    pub(super) fn list(
        self,
        resource: &ServedResource,
        page: &Page,
        now: jiff::Timestamp,
    ) -> Result<Response<Body>> {
        let custom = resource.definition.is_some() && self.view == View::Whole;
        let mut metadata = json!({});
        // A list of objects that are not stored, such as ComponentStatuses, has no version.
        metadata.set(
            "resourceVersion",
            (page.resource_version > 0).then(|| page.resource_version.to_string()),
        );
        metadata.set(
            "continue",
            page.token.clone().or_else(|| custom.then(String::new)),
        );
        metadata.set("remainingItemCount", page.remaining);
        let (kind, api_version) = match self.view {
            View::Whole => (
                resource.list_kind.as_str(),
                resource.kind.api_version.as_str(),
            ),
            View::MetadataList => ("PartialObjectMetadataList", self.meta_version()),
            View::Table => {
                return Ok(self.value(
                    200,
                    &Shape::Any,
                    &table::render(self, &resource.kind, &page.items, metadata, now),
                ));
            }
            View::Metadata => {
                let message =
                    "you requested PartialObjectMetadata, but the requested object is a list";
                return Err(not_acceptable(format!(
                    "{message} (*{}List)",
                    go_type(&resource.kind)
                )));
            }
        };
        let mut out = Vec::with_capacity(
            256 + page
                .items
                .iter()
                .map(|item| item.json.len() + 1)
                .sum::<usize>(),
        );
        out.extend_from_slice(
            format!(
                r#"{{"kind":"{kind}","apiVersion":"{api_version}","metadata":{metadata},"items":"#
            )
            .as_bytes(),
        );
        self.write_items(&mut out, &page.items, custom);
        out.push(b'}');
        let shape = match resource.kind.shape() {
            Shape::Named(named, _) if self.media == Media::Protobuf => {
                builtin::shape(&format!("{}List", named.name))
            }
            _ => Shape::Any,
        };
        Ok(self.respond(200, &shape, out.into()))
    }
}

/// The name of the Go type that holds objects of `kind`, for errors.
fn go_type(kind: &Kind) -> String {
    let package = kind
        .group
        .split('.')
        .next()
        .filter(|package| !package.is_empty())
        .unwrap_or("core");
    if kind.custom().is_some() {
        "unstructured.Unstructured".to_owned()
    } else {
        format!("{package}.{}", kind.name)
    }
}
