//! Every path of the API with its operations, worked out from the verbs of each resource.
//!
//! Generators name their methods after an operation's id, and kubectl looks an operation up by its
//! kind to learn which parameters and patches it takes.
//!
//! Upstream: `k8s.io/apiserver/pkg/endpoints/installer.go`,
//! `k8s.io/apiextensions-apiserver/pkg/controller/openapi/builder/builder.go`.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};

use super::operations::{Names, Operation, Parameter, PathItem};
use super::{META, path_of, schemas};
use crate::format::{JSON, PROTOBUF, YAML};
use crate::registry::{Kind, ServedResource};
use crate::strategy;

const ANY: Names = &["*/*"];
const BUILTIN_MEDIA: Names = &[JSON, YAML, PROTOBUF];
const CUSTOM_MEDIA: Names = &[JSON, YAML];
const STREAM_MEDIA: Names = &[
    JSON,
    YAML,
    PROTOBUF,
    "application/json;stream=watch",
    "application/vnd.kubernetes.protobuf;stream=watch",
];
const JSON_PATCH: &str = "application/json-patch+json";
const MERGE_PATCH: &str = "application/merge-patch+json";
const APPLY_PATCH: &str = "application/apply-patch+yaml";

const WRITE: Names = &["dryRun", "fieldManager", "fieldValidation"];
const DELETE: Names = &[
    "dryRun",
    "gracePeriodSeconds",
    "ignoreStoreReadErrorWithClusterBreakingPotential",
    "orphanDependents",
    "propagationPolicy",
];
const SELECT: Names = &[
    "continue",
    "fieldSelector",
    "labelSelector",
    "limit",
    "resourceVersion",
    "resourceVersionMatch",
    "sendInitialEvents",
    "timeoutSeconds",
];
const WATCH: Names = &["allowWatchBookmarks", "watch"];
const STREAMS: Names = &["container", "stderr", "stdin", "stdout", "tty"];
const LOG: Names = &[
    "container",
    "follow",
    "insecureSkipTLSVerifyBackend",
    "limitBytes",
    "previous",
    "sinceSeconds",
    "stream",
    "tailLines",
    "timestamps",
];

fn meta(name: &str) -> Option<String> {
    Some(format!("{META}.{name}"))
}

fn query(lists: &[Names]) -> BTreeSet<Parameter> {
    lists
        .iter()
        .copied()
        .flatten()
        .copied()
        .map(Parameter::in_query)
        .collect()
}

/// `rbac.authorization` gives `RbacAuthorization`.
fn pascal_case(text: &str) -> String {
    let words = text
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter_map(|word| word.split_at_checked(1));
    words
        .map(|(first, rest)| first.to_uppercase() + rest)
        .collect()
}

/// A group as it appears in ids, and as it appears in tags.
fn group_names(group: &str) -> (String, String) {
    let name = pascal_case(if group.is_empty() {
        "core"
    } else {
        group.strip_suffix(".k8s.io").unwrap_or(group)
    });
    let tag = name
        .split_at_checked(1)
        .map(|(first, rest)| first.to_lowercase() + rest)
        .unwrap_or_default();
    (name, tag)
}

pub(super) fn of_server() -> Vec<PathItem> {
    let version = Some("io.k8s.apimachinery.pkg.version.Info".to_owned());
    let configuration = "getServiceAccountIssuerOpenIDConfiguration";
    let keys = "getServiceAccountIssuerOpenIDKeyset";
    vec![
        PathItem::of_document(
            "/api/",
            "getCoreAPIVersions",
            "core",
            meta("APIVersions"),
            BUILTIN_MEDIA,
        ),
        PathItem::of_document(
            "/apis/",
            "getAPIVersions",
            "apis",
            meta("APIGroupList"),
            BUILTIN_MEDIA,
        ),
        PathItem::of_document("/version/", "getCodeVersion", "version", version, &[JSON]),
        PathItem::of_document(
            "/.well-known/openid-configuration/",
            configuration,
            "WellKnown",
            None,
            &[JSON],
        ),
        PathItem::of_document(
            "/openid/v1/jwks/",
            keys,
            "openid",
            None,
            &["application/jwk-set+json"],
        ),
    ]
}

/// The discovery path of the group that `member` is in. The groups of custom resources have none
/// described.
pub(super) fn of_group(member: &ServedResource) -> Option<PathItem> {
    let group = &member.kind.group;
    let (name, tag) = group_names(group);
    let id = format!("get{name}APIGroup");
    (member.definition.is_none() && !group.is_empty()).then(|| {
        PathItem::of_document(
            &format!("/apis/{group}/"),
            &id,
            &tag,
            meta("APIGroup"),
            BUILTIN_MEDIA,
        )
    })
}

pub(super) fn of_version(resources: &[Arc<ServedResource>]) -> Vec<PathItem> {
    let kind = &resources[0].kind;
    let (group, tag) = group_names(&kind.group);
    let prefix = group + &pascal_case(&kind.version);
    let tag = format!("{tag}_{}", kind.version);
    let mut items = Vec::new();
    if kind.custom().is_none() {
        let path = format!("/{}/", path_of(kind));
        let id = format!("get{prefix}APIResources");
        items.push(PathItem::of_document(
            &path,
            &id,
            &tag,
            meta("APIResourceList"),
            BUILTIN_MEDIA,
        ));
    }
    for resource in resources {
        let main = Route {
            resource,
            prefix: &prefix,
            tag: &tag,
            subresource: "",
            kind: &resource.kind,
            verbs: &resource.verbs,
        };
        items.extend(main.resource_paths().into_iter().flatten());
        for each in &resource.subresources {
            let route = Route {
                subresource: &each.name,
                kind: &each.kind,
                verbs: &each.verbs,
                ..main
            };
            items.extend(route.subresource_paths().into_iter().flatten());
        }
    }
    items
}

/// A resource, or one of its subresources.
#[derive(Clone, Copy)]
struct Route<'a> {
    resource: &'a ServedResource,
    /// The group and version, as in ids.
    prefix: &'a str,
    tag: &'a str,
    subresource: &'a str,
    kind: &'a Kind,
    verbs: &'a [String],
}

impl Route<'_> {
    fn is_custom(self) -> bool {
        self.resource.definition.is_some()
    }

    /// The path of the collection, with `between` after the version.
    fn path(self, between: &str, in_namespace: bool) -> String {
        let namespace = if in_namespace {
            "/namespaces/{namespace}"
        } else {
            ""
        };
        format!(
            "/{}{between}{namespace}/{}",
            path_of(&self.resource.kind),
            self.resource.plural
        )
    }

    fn resource_paths(self) -> Vec<Option<PathItem>> {
        let namespaced = self.resource.namespaced;
        let collection = self.path("", namespaced);
        let mut items = vec![
            self.item(
                format!("{collection}/{{name}}"),
                &["get", "update", "patch", "delete"],
            ),
            self.item(collection, &["list", "create", "deletecollection"]),
        ];
        let across_namespaces = |path, verb| {
            let mut operation = self.operation(verb).filter(|_| namespaced)?;
            operation.id = operation.id.replacen("Namespaced", "", 1) + "ForAllNamespaces";
            PathItem::new(path, vec![operation])
        };
        items.push(across_namespaces(self.path("", false), "list"));
        if !self.is_custom() {
            let watched = self.path("/watch", namespaced);
            items.push(self.item(format!("{watched}/{{name}}"), &["watch"]));
            items.push(self.item(watched, &["watchlist"]));
            items.push(across_namespaces(self.path("/watch", false), "watchlist"));
        }
        items
    }

    fn subresource_paths(self) -> Vec<Option<PathItem>> {
        let path = format!(
            "{}/{{name}}/{}",
            self.path("", self.resource.namespaced),
            self.subresource
        );
        let connections = |methods: Names, options: &[Names], suffix| {
            methods
                .iter()
                .map(|method| self.connection(method, options, suffix))
                .collect()
        };
        let streams = &["get", "post"];
        match self.subresource {
            "exec" => vec![PathItem::new(
                path,
                connections(streams, &[STREAMS, &["command"]], ""),
            )],
            "attach" => vec![PathItem::new(path, connections(streams, &[STREAMS], ""))],
            "portforward" => vec![PathItem::new(path, connections(streams, &[&["ports"]], ""))],
            "proxy" => {
                let methods = &["get", "put", "post", "delete", "options", "head", "patch"];
                let with_path = PathItem::new(
                    format!("{path}/{{path}}"),
                    connections(methods, &[&["path"]], "WithPath"),
                );
                vec![
                    with_path,
                    PathItem::new(path, connections(methods, &[&["path"]], "")),
                ]
            }
            _ => vec![self.item(path, &["get", "create", "update", "patch"])],
        }
    }

    fn item(self, path: String, verbs: Names) -> Option<PathItem> {
        PathItem::new(
            path,
            verbs
                .iter()
                .filter_map(|verb| self.operation(verb))
                .collect(),
        )
    }

    /// An id runs `{verb}{group and version}{adjective}{Namespaced}{kind}{subresource}{suffix}`.
    fn id(self, verb: &str, adjective: &str, suffix: &str) -> String {
        let scope = if self.resource.namespaced {
            "Namespaced"
        } else {
            ""
        };
        let subresource = pascal_case(self.subresource);
        [
            verb,
            self.prefix,
            adjective,
            scope,
            &self.resource.kind.name,
            &subresource,
            suffix,
        ]
        .concat()
    }

    fn action(self, name: &'static str) -> Option<(&'static str, Value)> {
        // The scale of a custom resource is filed under the resource's own kind.
        let kind = if self.is_custom() {
            &self.resource.kind
        } else {
            self.kind
        };
        Some((
            name,
            json!({"group": kind.group, "version": kind.version, "kind": kind.name}),
        ))
    }

    fn connection(self, method: &'static str, options: &[Names], suffix: &str) -> Operation {
        Operation {
            method,
            id: self.id("connect", &pascal_case(method), suffix),
            tag: self.tag.to_owned(),
            action: self.action("connect"),
            parameters: query(options),
            consumes: ANY,
            produces: ANY,
            ..Operation::default()
        }
    }

    /// `None` if the route lacks the verb. `watchlist` is the watch of a collection.
    fn operation(self, verb: &'static str) -> Option<Operation> {
        if !self
            .verbs
            .iter()
            .any(|own| own == verb || (own == "watch" && verb == "watchlist"))
        {
            return None;
        }
        let is_custom = self.is_custom();
        let schema = schemas::name_of(self.kind);
        let base = |method, id, action, options: &[Names]| Operation {
            method,
            id,
            tag: self.tag.to_owned(),
            action: self.action(action),
            parameters: &query(options) | &query(&[&["pretty"]]),
            consumes: if is_custom { CUSTOM_MEDIA } else { ANY },
            produces: if is_custom {
                CUSTOM_MEDIA
            } else {
                BUILTIN_MEDIA
            },
            answer: schema.clone(),
            ..Operation::default()
        };
        let id = |verb| self.id(verb, "", "");
        Some(match verb {
            "get" if self.subresource == "log" => Operation {
                produces: &["text/plain", JSON, YAML, PROTOBUF],
                answer: None,
                ..base("get", id("read"), verb, &[LOG])
            },
            "get" if is_custom => base("get", id("read"), verb, &[&["resourceVersion"]]),
            "get" => base("get", id("read"), verb, &[]),
            "list" => Operation {
                produces: if is_custom {
                    CUSTOM_MEDIA
                } else {
                    STREAM_MEDIA
                },
                answer: schemas::list_name_of(self.resource),
                ..base("get", id("list"), verb, &[SELECT, WATCH])
            },
            "watch" | "watchlist" => Operation {
                produces: STREAM_MEDIA,
                answer: meta("WatchEvent"),
                ..base(
                    "get",
                    self.id("watch", "", if verb == "watch" { "" } else { "List" }),
                    verb,
                    &[SELECT, WATCH],
                )
            },
            "create" => Operation {
                body: schema.clone(),
                codes: &[201, 202],
                ..base("post", id("create"), "post", &[WRITE])
            },
            "update" => Operation {
                body: schema.clone(),
                codes: &[201],
                ..base("put", id("replace"), "put", &[WRITE])
            },
            "patch" if is_custom => Operation {
                consumes: &[JSON_PATCH, MERGE_PATCH, APPLY_PATCH],
                body: meta("Patch"),
                ..base("patch", id("patch"), verb, &[WRITE, &["force"]])
            },
            "patch" => Operation {
                consumes: &[
                    JSON_PATCH,
                    MERGE_PATCH,
                    "application/strategic-merge-patch+json",
                    APPLY_PATCH,
                ],
                body: meta("Patch"),
                codes: &[201],
                ..base("patch", id("patch"), verb, &[WRITE, &["force"]])
            },
            "delete" => Operation {
                body: meta("DeleteOptions"),
                answer: if strategy::of(self.resource).returns_deleted {
                    schema.clone()
                } else {
                    meta("Status")
                },
                codes: &[202],
                ..base("delete", id("delete"), verb, &[DELETE])
            },
            _ => Operation {
                body: meta("DeleteOptions").filter(|_| !is_custom),
                answer: meta("Status"),
                ..base(
                    "delete",
                    self.id("delete", "Collection", ""),
                    verb,
                    &[SELECT, if is_custom { WATCH } else { DELETE }],
                )
            },
        })
    }
}
