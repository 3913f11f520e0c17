//! Which writes a webhook or a policy applies to, and how it sees them.
//!
//! A write must match one of the rules, and the selectors of its namespace and its object. A rule
//! may match in another version of the resource, and the objects are then converted to that.
//!
//! Upstream: `k8s.io/apiserver/pkg/admission/plugin/webhook/predicates/rules/rules.go`,
//! `k8s.io/apiserver/pkg/admission/plugin/webhook/predicates/namespace/matcher.go`,
//! `k8s.io/apiserver/pkg/admission/plugin/webhook/request/admissionreview.go`.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Attributes, Operation};
use crate::call::Call;
use crate::convert;
use crate::json::Json;
use crate::ownership::Object;
use crate::registry::{Kind, ServedResource};
use crate::selector::LabelSelector;
use crate::status::Result;

fn names_resource(rule: &Value, call: &Call) -> bool {
    rule.texts("resources").any(|each| {
        let (resource, subresource) = each.split_once('/').unwrap_or((each, ""));
        (resource == "*" || resource == call.resource.plural)
            && (subresource == "*" || subresource == call.subresource)
    })
}

/// Whether any of the rules could match the call, in whatever version. This is the cheap first
/// test.
pub(super) fn may_match(rules: &[Value], call: &Call) -> bool {
    rules.iter().any(|rule| names_resource(rule, call))
}

impl Attributes<'_> {
    /// The version of the resource in which one of `rules` matches. Unless the match `policy` is
    /// `Exact`, that may be another version than the request's.
    pub(super) fn matching_version(
        &self,
        rules: &[Value],
        policy: &str,
    ) -> Option<Arc<ServedResource>> {
        let call = &self.call;
        let matches = |resource: &&Arc<ServedResource>| {
            rules.iter().any(|rule| {
                let has = |list, wanted| rule.lists(list, "*") || rule.lists(list, wanted);
                has("operations", self.operation.name())
                    && has("apiGroups", &resource.kind.group)
                    && has("apiVersions", &resource.kind.version)
                    && names_resource(rule, call)
                    && rule["scope"]
                        != if resource.namespaced {
                            "Cluster"
                        } else {
                            "Namespaced"
                        }
                    && (!rule.has("resourceNames") || rule.lists("resourceNames", call.name))
            })
        };
        let registry = call.server.registry.read();
        let equivalent = registry
            .all()
            .filter(|other| policy != "Exact" && other.collection == call.resource.collection);
        std::iter::once(call.resource)
            .chain(equivalent)
            .find(matches)
            .cloned()
    }

    /// Whether the `namespaceSelector` and `objectSelector` of `config` select the write.
    pub(super) fn is_selected(&self, config: &Value) -> bool {
        let call = &self.call;
        let objects = [&self.object.value, &self.old.value];
        let [namespaces, labels] = ["namespaceSelector", "objectSelector"]
            .map(|key| LabelSelector::from_json(&config[key]));
        let in_namespace = match call.namespace {
            _ if namespaces.is_empty() => true,
            "" if call.resource.collection != "namespaces" => true,
            "" => objects
                .iter()
                .find(|object| !object.is_null())
                .is_none_or(|namespace| namespaces.selects(namespace)),
            name => call
                .server
                .get("namespaces", "", name)
                .is_some_and(|namespace| namespaces.matches(|key| namespace.label(key))),
        };
        in_namespace
            && (labels.is_empty()
                || objects
                    .iter()
                    .any(|object| !object.is_null() && labels.selects(object)))
    }

    /// The kind that the object has for a reviewer of `resource`.
    pub(super) fn kind_in<'a>(&self, resource: &'a ServedResource) -> &'a Kind {
        resource
            .subresource(self.call.subresource)
            .map_or(&resource.kind, |subresource| &subresource.kind)
    }

    /// The `request` of an AdmissionReview, with the objects in the version of `resource`.
    pub(super) async fn request(&self, resource: &ServedResource) -> Result<Value> {
        let call = &self.call;
        let kind = self.kind_in(resource);
        let gvk =
            |kind: &Kind| json!({"group": kind.group, "version": kind.version, "kind": kind.name});
        let gvr = |of: &ServedResource| {
            json!({
                "group": of.kind.group,
                "version": of.kind.version,
                "resource": of.plural
            })
        };
        let [mut object, mut old] = [self.object, self.old].map(Object::to_json);
        if kind.api_version != call.kind().api_version {
            let mut present: Vec<_> = [&mut object, &mut old]
                .into_iter()
                .filter(|object| !object.is_null())
                .collect();
            convert::convert(call.server, resource, &mut present, kind).await?;
        }
        let options = match self.operation {
            Operation::Create => call.options("CreateOptions"),
            Operation::Update => call.options("UpdateOptions"),
            Operation::Delete(options) => options.clone(),
            Operation::Connect => Value::Null,
        };
        let mut request = json!({
            "kind": gvk(kind), "resource": gvr(resource), "requestKind": gvk(call.kind()),
            "requestResource": gvr(call.resource),
            "operation": self.operation.name(), "userInfo": call.user.to_json(), "dryRun": call.dry_run,
            "options": options,
        });
        request["object"] = object;
        request["oldObject"] = old;
        let namespace = if call.resource.collection == "namespaces" {
            call.name
        } else {
            call.namespace
        };
        for (key, value) in [
            ("name", if call.in_bulk { "" } else { call.name }),
            ("namespace", namespace),
            ("subResource", call.subresource),
            ("requestSubResource", call.subresource),
        ] {
            request.set_non_empty(key, value);
        }
        Ok(request)
    }
}
