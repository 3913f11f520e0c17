//! The operations at a path, in terms that both versions of OpenAPI share. `routes` says which
//! there are.
//!
//! `v2` and `v3` then write them, each in its own form.
//!
//! Upstream: `k8s.io/kube-openapi/pkg/builder/openapi.go`.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::GVK;

pub(super) type Names = &'static [&'static str];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Parameter {
    name: &'static str,
    place: Place,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Path,
    Query,
}

impl Parameter {
    pub(super) fn in_query(name: &'static str) -> Self {
        Self {
            name,
            place: Place::Query,
        }
    }

    /// Two objects: one with the parameter's name and place, and one with its type. The versions of
    /// OpenAPI combine them differently.
    pub(super) fn describe(self) -> (Value, Value) {
        let of_type = match self.name {
            "allowWatchBookmarks"
            | "follow"
            | "force"
            | "insecureSkipTLSVerifyBackend"
            | "orphanDependents" => "boolean",
            "ignoreStoreReadErrorWithClusterBreakingPotential"
            | "previous"
            | "sendInitialEvents" => "boolean",
            "stderr" | "stdin" | "stdout" | "timestamps" | "tty" | "watch" => "boolean",
            "gracePeriodSeconds" | "limit" | "limitBytes" | "ports" | "sinceSeconds" => "integer",
            "tailLines" | "timeoutSeconds" => "integer",
            _ => "string",
        };
        let place = match self.place {
            Place::Path => json!({"name": self.name, "in": "path", "required": true}),
            Place::Query => json!({"name": self.name, "in": "query"}),
        };
        (place, json!({"type": of_type, "uniqueItems": true}))
    }
}

#[derive(Clone, Default)]
pub(super) struct Operation {
    pub(super) method: &'static str,
    pub(super) id: String,
    pub(super) tag: String,
    /// What it does, and to which kind. Discovery has neither.
    pub(super) action: Option<(&'static str, Value)>,
    pub(super) parameters: BTreeSet<Parameter>,
    pub(super) consumes: Names,
    pub(super) produces: Names,
    /// The name of the request's schema.
    pub(super) body: Option<String>,
    /// The name of the response's schema. Without one, the response is text.
    pub(super) answer: Option<String>,
    /// Status codes of success beyond 200.
    pub(super) codes: &'static [u16],
}

impl Operation {
    /// The fields that both versions write alike. `success` holds what a successful response has
    /// beyond a description.
    pub(super) fn describe(&self, success: &Value) -> Value {
        let mut operation = json!({"operationId": self.id, "tags": [self.tag]});
        operation["responses"]["401"] = json!({"description": "Unauthorized"});
        for code in [200].iter().chain(self.codes) {
            let mut response = success.clone();
            response["description"] = http::StatusCode::from_u16(*code)
                .ok()
                .and_then(|it| it.canonical_reason())
                .into();
            operation["responses"][code.to_string()] = response;
        }
        if let Some((action, kind)) = &self.action {
            operation["x-kubernetes-action"] = (*action).into();
            operation[GVK] = kind.clone();
        }
        operation
    }

    /// A deletion can do without its options.
    pub(super) fn needs_body(&self) -> bool {
        self.method != "delete"
    }
}

#[derive(Clone)]
pub(super) struct PathItem {
    pub(super) path: String,
    /// The parameters that all of its operations take. The operations list only the others.
    pub(super) parameters: BTreeSet<Parameter>,
    pub(super) operations: Vec<Operation>,
}

impl PathItem {
    pub(super) fn new(path: String, mut operations: Vec<Operation>) -> Option<Self> {
        let each = operations
            .iter()
            .map(|operation| operation.parameters.clone());
        let mut parameters = each.reduce(|common, own| &common & &own)?;
        for operation in &mut operations {
            operation.parameters.retain(|own| !parameters.contains(own));
        }
        let in_path = ["name", "namespace", "path"]
            .into_iter()
            .filter(|name| path.contains(&format!("{{{name}}}")));
        parameters.extend(in_path.map(|name| Parameter {
            name,
            place: Place::Path,
        }));
        Some(Self {
            path,
            parameters,
            operations,
        })
    }

    /// A path that only answers a GET with one document, as those of discovery do.
    pub(super) fn of_document(
        path: &str,
        id: &str,
        tag: &str,
        answer: Option<String>,
        produces: Names,
    ) -> Self {
        let consumes = if answer.is_some() { produces } else { &[] };
        let get = Operation {
            method: "get",
            id: id.into(),
            tag: tag.into(),
            consumes,
            produces,
            answer,
            ..Operation::default()
        };
        Self {
            path: path.to_owned(),
            parameters: BTreeSet::new(),
            operations: vec![get],
        }
    }
}
