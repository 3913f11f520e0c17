//! The `authorizer` variable, with which a policy asks what a user may do.
//!
//! A chain such as `authorizer.group('apps').resource('deployments').check('get')` builds an
//! [`Access`], one method at a time. `check` then passes it to the [`Authorizer`] of whoever runs
//! the expression.
//!
//! Upstream: `k8s.io/apiserver/pkg/cel/library/authz.go`.

use std::rc::Rc;

use crate::cel::eval::Outcome;
use crate::cel::{Error, Val};
use crate::names;

pub(crate) const AUTHORIZER: &str = "kubernetes.authorization.Authorizer";
pub(in crate::cel) const PATH_CHECK: &str = "kubernetes.authorization.PathCheck";
pub(in crate::cel) const GROUP_CHECK: &str = "kubernetes.authorization.GroupCheck";
pub(crate) const RESOURCE_CHECK: &str = "kubernetes.authorization.ResourceCheck";
pub(in crate::cel) const DECISION: &str = "kubernetes.authorization.Decision";

/// What an authorization check is about: a path, or else a resource.
#[derive(Clone, Default)]
pub(crate) struct Access {
    /// The namespace and name of the service account to check. `None` checks the user who makes the
    /// request.
    pub(crate) service_account: Option<(String, String)>,
    pub(crate) path: String,
    pub(crate) group: String,
    pub(crate) resource: String,
    pub(crate) subresource: String,
    pub(crate) namespace: String,
    pub(crate) name: String,
}

pub(crate) struct Decision {
    pub(crate) is_allowed: bool,
    pub(crate) reason: String,
}

pub(crate) trait Authorizer {
    /// What the request under review is about.
    fn requested(&self) -> Access;
    fn decide(&self, verb: &str, access: &Access) -> Decision;
}

/// How far a check has been built, which decides the methods that it has.
#[derive(Clone, Copy)]
pub(crate) enum Stage {
    Start,
    Path,
    Group,
    Resource,
}

impl Stage {
    pub(in crate::cel) fn type_name(self) -> &'static str {
        match self {
            Self::Start => AUTHORIZER,
            Self::Path => PATH_CHECK,
            Self::Group => GROUP_CHECK,
            Self::Resource => RESOURCE_CHECK,
        }
    }
}

pub(in crate::cel) fn start<'a>() -> Val<'a> {
    Val::Access(Stage::Start, Rc::default())
}

pub(in crate::cel) fn request_resource<'a>(authorizer: &dyn Authorizer) -> Val<'a> {
    Val::Access(Stage::Resource, Rc::new(authorizer.requested()))
}

pub(super) fn call<'a>(
    name: &str,
    arguments: &[Val<'a>],
    authorizer: &dyn Authorizer,
) -> Option<Outcome<'a>> {
    Some(Ok(match (name, arguments) {
        ("allowed", [Val::Decision(decision)]) => Val::Bool(decision.is_allowed),
        ("reason", [Val::Decision(decision)]) => Val::string(&decision.reason),
        // Roles are read from memory, which cannot fail.
        ("errored", [Val::Decision(_)]) => Val::Bool(false),
        ("error", [Val::Decision(_)]) => Val::string(""),
        (
            "check",
            [
                Val::Access(Stage::Path | Stage::Resource, access),
                Val::String(verb),
            ],
        ) => Val::Decision(Rc::new(authorizer.decide(verb, access))),
        (
            "serviceAccount",
            [
                Val::Access(Stage::Start, _),
                Val::String(namespace),
                Val::String(name),
            ],
        ) => {
            return Some(service_account(namespace, name));
        }
        ("path" | "resource", [Val::Access(..), Val::String(text)]) if text.trim().is_empty() => {
            return Some(Err(Error::new(format_args!("{name} must not be empty"))));
        }
        // RBAC ignores selectors.
        (
            "fieldSelector" | "labelSelector",
            [check @ Val::Access(Stage::Resource, _), Val::String(_)],
        ) => check.clone(),
        (_, [Val::Access(stage, access), Val::String(text)]) => {
            let mut access = Access::clone(access);
            let (next, part) = match (stage, name) {
                (Stage::Start, "path") => (Stage::Path, &mut access.path),
                (Stage::Start, "group") => (Stage::Group, &mut access.group),
                (Stage::Group, "resource") => (Stage::Resource, &mut access.resource),
                (Stage::Resource, "subresource") => (Stage::Resource, &mut access.subresource),
                (Stage::Resource, "namespace") => (Stage::Resource, &mut access.namespace),
                (Stage::Resource, "name") => (Stage::Resource, &mut access.name),
                _ => return None,
            };
            *part = text.to_string();
            Val::Access(next, Rc::new(access))
        }
        _ => return None,
    }))
}

fn service_account<'a>(namespace: &str, name: &str) -> Outcome<'a> {
    if !names::dns_subdomain(name).is_empty() {
        return Err(Error::new("Invalid service account name"));
    } else if !names::dns_label(namespace).is_empty() {
        return Err(Error::new("Invalid service account namespace"));
    }
    let service_account = Some((namespace.to_owned(), name.to_owned()));
    Ok(Val::Access(
        Stage::Start,
        Rc::new(Access {
            service_account,
            ..Access::default()
        }),
    ))
}
