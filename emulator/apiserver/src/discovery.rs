//! Answers every path that is not a resource.
//!
//! Discovery is built from the registry for each request, in both its older and its aggregated
//! form. Requests for health checks, OpenAPI and the keys of service account tokens are passed on
//! to their modules.
//!
//! Upstream: `k8s.io/apiserver/pkg/endpoints/discovery/root.go`, `group.go`, `version.go`,
//! `k8s.io/apiserver/pkg/endpoints/discovery/aggregated/handler.go`.
//!
//! Differences: A request for protobuf is answered with JSON.

use std::collections::BTreeSet;
use std::sync::Arc;

use http::Response;
use http::request::Parts;
use kubestage_sim::Body;
use serde_json::{Value, json};

use crate::auth::tokens;
use crate::format::{Format, JSON, Media, Offer, response};
use crate::json::{self, Json};
use crate::registry::{BUILTIN, Kind, ServedResource, split_api_version};
use crate::request::{Query, Target, header};
use crate::schema::Shape;
use crate::state::Server;
use crate::status::{ApiError, Result};
use crate::{aggregation, health, openapi, signing};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
const DOCUMENTS: Offer = Offer {
    protobuf: true,
    table: false,
    streams: false,
};
const KEY_SET: &str = "application/jwk-set+json";
const TEXT: &str = "text/plain; charset=utf-8";

/// The resources of one API version of a group.
pub(crate) type GroupVersion = Vec<Arc<ServedResource>>;

/// The answer for an unknown path in `group`: a Status below a built-in group, and plain text
/// elsewhere.
pub(crate) fn not_found(group: &str) -> Result<Response<Body>> {
    let is_builtin = BUILTIN.iter().any(|resource| resource.kind.group == group);
    if is_builtin {
        Err(ApiError::unknown_path())
    } else {
        Ok(page_not_found())
    }
}

fn page_not_found() -> Response<Body> {
    response(404, TEXT, "404 page not found\n")
}

/// The answer for an API that another server should give.
pub(crate) fn unavailable() -> Response<Body> {
    response(503, TEXT, "service unavailable\n")
}

/// The host and port that the client used. An in-process request has none, so the Service's name
/// stands in.
fn own_address(parts: &Parts) -> &str {
    match parts
        .uri
        .authority()
        .map_or(header(&parts.headers, http::header::HOST), |authority| {
            authority.as_str()
        }) {
        "" => "kubernetes.default.svc",
        address => address,
    }
}

/// Fails unless an `Accept` header allows the only media type that a document has.
fn offer_only(media: &str, accept: &str) -> Result<()> {
    let mut wanted = accept
        .split(',')
        .filter_map(|clause| clause.split(';').next())
        .map(str::trim);
    if wanted.any(|wanted| ["", "*/*", "application/*", media].contains(&wanted)) {
        return Ok(());
    }
    let error = ApiError::new(
        406,
        "NotAcceptable",
        format!("406: Not Acceptable\n\nAvailable representations: {media}"),
    );
    Err(ApiError {
        details: json!({}),
        ..error
    })
}

pub(crate) fn serve(
    server: &Server,
    target: &Target,
    parts: &Parts,
    query: &Query,
) -> Result<Response<Body>> {
    let segments: Vec<_> = target.path.trim_matches('/').split('/').collect();
    let accept = header(&parts.headers, http::header::ACCEPT);
    if let Some(report) = health::report(target.path, query) {
        return Ok(response(200, TEXT, report));
    }
    let document = match segments[..] {
        ["apis", group, version] if aggregation::is_remote(server, group, version) => {
            return Ok(unavailable());
        }
        ["api" | "apis", ..]
        | ["version"]
        | [".well-known", "openid-configuration"]
        | ["openid", "v1", "jwks"]
            if target.verb != "get" =>
        {
            return Err(ApiError::method_not_allowed());
        }
        [".well-known", "openid-configuration"] => {
            signing::openid_configuration(own_address(parts))
        }
        ["openid", "v1", "jwks"] => {
            offer_only(KEY_SET, accept)?;
            return Ok(response(
                200,
                KEY_SET,
                json::to_bytes(&tokens::key(server).key_set()),
            ));
        }
        ["openapi", ..] => {
            return Ok(openapi::serve(server, &segments[1..], &parts.headers)
                .unwrap_or_else(page_not_found));
        }
        ["version"] => version(),
        [root @ ("api" | "apis")] if wants_aggregated(accept) => {
            return Ok(response(
                200,
                AGGREGATED,
                json::to_bytes(&aggregated_list(server, root)),
            ));
        }
        ["api"] => {
            json!({
                "kind": "APIVersions", "versions": ["v1"],
                "serverAddressByClientCIDRs": [{
                    "clientCIDR": "0.0.0.0/0",
                    "serverAddress": own_address(parts)
                }],
            })
        }
        ["apis"] => {
            let groups = server.registry.read().groups();
            let named: Value = groups[1..].iter().map(|group| api_group(group)).collect();
            json!({"kind": "APIGroupList", "apiVersion": "v1", "groups": named})
        }
        ["apis", name] => {
            let groups = server.registry.read().groups();
            let Some(group) = groups.iter().find(|group| group_name(group) == name) else {
                return Ok(page_not_found());
            };
            let mut document = api_group(group);
            document["kind"] = "APIGroup".into();
            document["apiVersion"] = "v1".into();
            document
        }
        ["api", _] | ["apis", _, _] => {
            let api_version = segments[1..].join("/");
            let Some(mut list) = resource_list(server, &api_version) else {
                return not_found(split_api_version(&api_version).0);
            };
            list.set("apiVersion", (segments[0] == "apis").then_some("v1"));
            list
        }
        ["" | "index.html"] => json!({"paths": index(server)}),
        ["version", ..] => return Err(ApiError::unknown_path()),
        _ => return Ok(page_not_found()),
    };
    let mut format = Format::default();
    match segments[0] {
        // Protobuf is answered with JSON, which clients read by its content type.
        "api" | "apis" if Format::negotiate(accept, DOCUMENTS)?.media == Media::Yaml => {
            format.media = Media::Yaml
        }
        "version" | ".well-known" => offer_only(JSON, accept)?,
        _ => {}
    }
    Ok(format.value(200, &Shape::Any, &document))
}

fn version() -> Value {
    json!({
        "major": "1", "minor": "34", "emulationMajor": "1", "emulationMinor": "34",
        "minCompatibilityMajor": "1", "minCompatibilityMinor": "33",
        "gitVersion": "v1.34.3", "gitCommit": "", "gitTreeState": "", "buildDate": "1970-01-01T00:00:00Z",
        "goVersion": "", "compiler": "kubestage", "platform": "linux/amd64",
    })
}

/// The aggregated form of discovery. `/api` has only the core group, and `/apis` has all the
/// others.
fn aggregated_list(server: &Server, root: &str) -> Value {
    let groups = server.registry.read().groups();
    let listed = if root == "api" {
        &groups[..1]
    } else {
        &groups[1..]
    };
    let items: Value = listed.iter().map(|group| aggregated_group(group)).collect();
    json!({
        "kind": "APIGroupDiscoveryList",
        "apiVersion": "apidiscovery.k8s.io/v2",
        "metadata": {},
        "items": items
    })
}

/// The APIResourceList of one version of a group, if anything is served in it.
fn resource_list(server: &Server, api_version: &str) -> Option<Value> {
    let registry = server.registry.read();
    let served = registry
        .all()
        .filter(|each| each.kind.api_version == api_version && each.is_discoverable());
    let resources: Vec<_> = served
        .flat_map(|resource| api_resources(resource))
        .collect();
    if resources.is_empty() {
        return None;
    }
    Some(json!({"kind": "APIResourceList", "groupVersion": api_version, "resources": resources}))
}

fn group_name(group: &[GroupVersion]) -> &str {
    &group[0][0].kind.group
}
fn wants_aggregated(accept: &str) -> bool {
    accept.split(',').any(|clause| {
        let parameters: Vec<_> = clause.split(';').map(str::trim).collect();
        ["g=apidiscovery.k8s.io", "v=v2", "as=APIGroupDiscoveryList"]
            .iter()
            .all(|each| parameters.contains(each))
    })
}

/// The paths that `/` lists.
fn index(server: &Server) -> BTreeSet<String> {
    let fixed = [
        "/.well-known/openid-configuration",
        "/api",
        "/apis",
        "/apis/",
        "/openapi/v2",
        "/openapi/v3",
        "/openapi/v3/",
        "/openid/v1/jwks",
        "/version",
    ];
    let mut paths: BTreeSet<_> = fixed
        .into_iter()
        .map(str::to_owned)
        .chain(health::paths())
        .collect();
    let groups = server.registry.read().groups();
    for version in groups.iter().flatten() {
        let path = format!("/{}", openapi::path_of(&version[0].kind));
        paths.extend(path.rsplit_once('/').map(|(group, _)| group.to_owned()));
        paths.insert(path);
    }
    paths
}

fn api_group(group: &[GroupVersion]) -> Value {
    let kinds = group.iter().map(|version| &version[0].kind);
    let versions: Value = kinds
        .map(|kind| json!({"groupVersion": kind.api_version, "version": kind.version}))
        .collect();
    json!({"name": group_name(group), "preferredVersion": versions[0], "versions": versions})
}

fn with_aliases(mut entry: Value, resource: &ServedResource) -> Value {
    for (key, names) in [
        ("shortNames", &resource.short_names),
        ("categories", &resource.categories),
    ] {
        if !names.is_empty() {
            entry.set(key, names.clone());
        }
    }
    entry
}

fn api_resources(resource: &ServedResource) -> Vec<Value> {
    let entry = |name: &str, singular: &str, kind: &Kind, verbs: &[String]| {
        let mut entry = json!({
            "name": name, "singularName": singular, "namespaced": resource.namespaced, "kind": kind.name,
            "verbs": verbs,
        });
        if kind.api_version != resource.kind.api_version {
            entry["group"] = kind.group.as_str().into();
            entry["version"] = kind.version.as_str().into();
        }
        entry
    };
    let mut main = with_aliases(
        entry(
            &resource.plural,
            &resource.singular,
            &resource.kind,
            &resource.verbs,
        ),
        resource,
    );
    main.set_non_empty("storageVersionHash", &resource.storage_version_hash);
    let subresources = resource.subresources.iter().map(|sub| {
        entry(
            &format!("{}/{}", resource.plural, sub.name),
            "",
            &sub.kind,
            &sub.verbs,
        )
    });
    std::iter::once(main).chain(subresources).collect()
}

fn aggregated_group(group: &[GroupVersion]) -> Value {
    let versions = group.iter().map(|resources| {
        let entries: Value = resources
            .iter()
            .map(|resource| aggregated_resource(resource))
            .collect();
        json!({"version": resources[0].kind.version, "resources": entries, "freshness": "Current"})
    });
    let mut entry = json!({"metadata": {}, "versions": versions.collect::<Value>()});
    entry.set_non_empty("metadata.name", group_name(group));
    entry
}

fn aggregated_resource(resource: &ServedResource) -> Value {
    // A built-in kind leaves out the group and version where they are those of the resource.
    let is_custom = resource.definition.is_some();
    let response_kind =
        |kind: &Kind| match is_custom || kind.api_version != resource.kind.api_version {
            true => json!({"group": kind.group, "version": kind.version, "kind": kind.name}),
            false => json!({"group": "", "version": "", "kind": kind.name}),
        };
    let mut entry = json!({
        "resource": resource.plural, "singularResource": resource.singular,
        "responseKind": response_kind(&resource.kind),
        "scope": if resource.namespaced { "Namespaced" } else { "Cluster" }, "verbs": resource.verbs,
    });
    for sub in &resource.subresources {
        entry.push(
            "subresources",
            json!({
                "subresource": sub.name,
                "responseKind": response_kind(&sub.kind),
                "verbs": sub.verbs
            }),
        );
    }
    with_aliases(entry, resource)
}
