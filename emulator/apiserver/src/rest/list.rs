//! Lists objects, with selectors, resource versions and pages.
//!
//! A `continue` token holds the version of the first page and the last key sent, so all pages show
//! the same moment. Watches share the reading of selectors and options.
//!
//! Upstream: `k8s.io/apiserver/pkg/endpoints/handlers/get.go`,
//! `k8s.io/apiserver/pkg/storage/continue.go`,
//! `k8s.io/apimachinery/pkg/apis/meta/internalversion/validation/validation.go`.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use http::Response;
use kubestage_sim::Body;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Page;
use crate::call::Call;
use crate::field::Report;
use crate::json::{self, Json};
use crate::registry::ServedResource;
use crate::request::Query;
use crate::selector::{FieldTerm, LabelSelector, parse_fields};
use crate::status::{ApiError, Result, Subject};
use crate::store::{Expired, FieldRequirement, FieldSource, Filter};
use crate::{convert, strategy};

/// Where the next page starts. Version 0 means the newest.
#[derive(Default, Serialize, Deserialize)]
struct Token {
    rv: u64,
    after: String,
}

impl Token {
    fn encode(&self) -> String {
        let mut bytes = Vec::new();
        json::write(&mut bytes, self);
        BASE64_URL_SAFE_NO_PAD.encode(bytes)
    }

    fn decode(text: &str) -> Result<Self> {
        let token = BASE64_URL_SAFE_NO_PAD
            .decode(text)
            .ok()
            .and_then(|bytes| serde_json::from_slice(&bytes).ok());
        token.ok_or_else(|| {
            ApiError::bad_request("invalid continue token: continue key is not valid")
        })
    }
}

pub(super) async fn list(call: Call<'_>) -> Result<Response<Body>> {
    call.format
        .list(call.resource, &page(&call).await?, call.server.clock.now())
}

pub(super) async fn page(call: &Call<'_>) -> Result<Page> {
    let query = call.query;
    let filter = filter(call)?;
    check_options(query, false)?;
    let asked = version_of(query).map_err(|error| {
        ApiError::bad_request(format_args!("invalid resource version: {}", error.message))
    })?;
    let limit = query
        .int("limit")?
        .and_then(|limit| usize::try_from(limit).ok())
        .filter(|limit| *limit > 0);
    let start = match (query.get("continue"), query.get("resourceVersionMatch")) {
        ("", "Exact") => Token {
            rv: asked,
            ..Token::default()
        },
        ("", "") if limit.is_some() => Token {
            rv: asked,
            ..Token::default()
        },
        ("", _) => Token::default(),
        _ if asked != 0 => {
            return Err(ApiError::bad_request(
                "specifying resource version is not allowed when using continue",
            ));
        }
        (token, _) => Token::decode(token)?,
    };
    // Version 0 asks the real server's cache, which does not page.
    let asks_cache = query.get("resourceVersion") == "0" && start.after.is_empty();
    let limit = if asks_cache { None } else { limit };
    reached(call, asked).await?;

    let mut page = {
        let mut store = call.server.store.lock();
        let resource_version = if start.rv == 0 {
            store.resource_version
        } else {
            start.rv
        };
        let matching = store.collection(&call.resource.collection).list(
            &filter,
            resource_version,
            &start.after,
        );
        let mut matching = matching.map_err(|Expired(_)| too_old(&start))?;
        let items: Vec<_> = matching
            .by_ref()
            .take(limit.unwrap_or(usize::MAX))
            .cloned()
            .collect();
        let has_more = matching.next().is_some();
        let last = items.last().filter(|_| has_more);
        let token = last.map(|last| {
            Token {
                rv: resource_version,
                after: last.key.to_string(),
            }
            .encode()
        });
        let remaining = (token.is_some() && !filter.is_selective()).then(|| 1 + matching.count());
        Page {
            items,
            resource_version,
            token,
            remaining,
        }
    };
    convert::view_all(call.server, call.resource, &mut page.items).await?;
    Ok(page)
}

fn too_old(start: &Token) -> ApiError {
    let message = match start.after.as_str() {
        "" => "The resourceVersion for the provided list is too old.",
        _ => {
            "The provided continue parameter is too old to display a consistent list result. \
              You can start a new list without the continue parameter."
        }
    };
    ApiError::new(410, "Expired", message)
}

/// The `resourceVersion` parameter, or 0.
pub(super) fn version_of(query: &Query) -> Result<u64> {
    match query.get("resourceVersion") {
        "" => Ok(0),
        text => text.parse().map_err(|_| {
            let cause = format!("strconv.ParseUint: parsing {text:?}: invalid syntax");
            ApiError::unclassified(format_args!(
                "resourceVersion: Invalid value: {text:?}: {cause}"
            ))
        }),
    }
}

/// Waits for a resource version that the store has not reached. As on the real server, it is
/// refused after three seconds.
pub(super) async fn reached(call: &Call<'_>, version: u64) -> Result<()> {
    let current = || call.server.store.lock().resource_version;
    if version == 0 || version <= current() {
        return Ok(());
    }
    tokio::time::sleep(Duration::from_secs(3)).await;
    if version <= current() {
        return Ok(());
    }
    let error = ApiError::new(
        504,
        "Timeout",
        format_args!(
            "Timeout: Too large resource version: {version}, current: {}",
            current()
        ),
    );
    Err(error
        .with_cause(
            json!({"reason": "ResourceVersionTooLarge", "message": "Too large resource version"}),
        )
        .retry_after(1))
}

pub(super) fn filter(call: &Call) -> Result<Filter> {
    let resource = call.resource;
    let labels =
        LabelSelector::parse(call.query.get("labelSelector")).map_err(ApiError::bad_request)?;
    let mut fields = Vec::new();
    for FieldTerm {
        field,
        value,
        equal,
    } in parse_fields(call.query.get("fieldSelector")).map_err(ApiError::bad_request)?
    {
        fields.push(FieldRequirement {
            source: source_of(resource, field)?,
            value,
            equal,
        });
    }
    if !call.name.is_empty() {
        fields.push(FieldRequirement {
            source: FieldSource::path("metadata.name"),
            value: call.name.to_owned(),
            equal: true,
        });
    }
    Ok(Filter {
        labels,
        fields,
        of_pods: resource.collection == "pods",
        ..Filter::in_namespace(call.namespace)
    })
}

/// Where the field that a selector names is stored. It fails if the resource cannot be selected by
/// that field.
fn source_of(resource: &ServedResource, field: String) -> Result<FieldSource> {
    let selectable = strategy::of(resource).fields;
    if let Some(known) = selectable.iter().find(|known| known.label == field) {
        return Ok(known.source.clone());
    }
    let declared = resource
        .kind
        .custom()
        .map_or(&[][..], |version| version.spec.list("selectableFields"));
    let is_declared = declared
        .iter()
        .any(|each| each.text("jsonPath").strip_prefix('.') == Some(&field));
    let takes_namespace = resource.namespaced || selectable.is_empty();
    if field == "metadata.name" || (field == "metadata.namespace" && takes_namespace) || is_declared
    {
        return Ok(FieldSource::Path(field.into()));
    }
    Err(ApiError::bad_request(
        if selectable.is_empty() && resource.definition.is_none() {
            let known = r#"only "metadata.name", "metadata.namespace""#;
            format!("{field:?} is not a known field selector: {known}")
        } else if resource.collection == "jobs.batch" {
            format!("field label {field:?} not supported for Job")
        } else {
            format!("field label not supported: {field}")
        },
    ))
}

pub(super) fn check_options(query: &Query, watch: bool) -> Result<()> {
    let version = query.get("resourceVersion");
    let matching = query.get("resourceVersionMatch");
    let streams = query.find("sendInitialEvents").is_some();
    let options = json!({"resourceVersionMatch": matching});
    let report = Report::default();
    let options = report.root(&options);
    let field = options.get("resourceVersionMatch");
    if watch && streams && matching != "NotOlderThan" {
        field.forbidden("sendInitialEvents requires setting resourceVersionMatch to NotOlderThan");
    }
    if !matching.is_empty() {
        if watch && !streams {
            field.forbidden(
                "resourceVersionMatch is forbidden for watch unless sendInitialEvents is provided",
            );
        } else if !watch && version.is_empty() {
            field.forbidden("resourceVersionMatch is forbidden unless resourceVersion is provided");
        }
        if !query.get("continue").is_empty() {
            field.forbidden("resourceVersionMatch is forbidden when continue is provided");
        }
        field.one_of(if watch {
            &["NotOlderThan"]
        } else {
            &["Exact", "NotOlderThan", ""]
        });
        if !watch && matching == "Exact" && version == "0" {
            field.forbidden(r#"resourceVersionMatch "exact" is forbidden for resourceVersion "0""#);
        }
    }
    if streams && !watch {
        options
            .get("sendInitialEvents")
            .forbidden("sendInitialEvents is forbidden for list");
    }
    Subject::new("meta.k8s.io", "ListOptions", "").check(&report.errors.take())
}
