//! Who makes a request: bearer tokens and impersonation.

pub(crate) mod rbac;
pub(crate) mod tokens;

use std::collections::BTreeMap;
use std::sync::Arc;

use http::HeaderMap;
use serde_json::{Value, json};

use crate::json::Json;
use crate::server::Server;
use crate::status::{ApiError, Result, Subject};
use crate::web::{Target, header};

const MASTERS: &str = "system:masters";
const AUTHENTICATED: &str = "system:authenticated";
const UNAUTHENTICATED: &str = "system:unauthenticated";

#[derive(Clone)]
pub(crate) enum Credentials {
    /// Every caller is the administrator.
    Admin,
    /// The administrator is whoever bears this token.
    Bearer(Arc<str>),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct User {
    pub(crate) name: String,
    pub(crate) uid: String,
    pub(crate) groups: Vec<String>,
    pub(crate) extra: BTreeMap<String, Vec<String>>,
}

impl User {
    pub(crate) fn new<'a>(name: &str, groups: impl IntoIterator<Item = &'a str>) -> Self {
        Self { name: name.to_owned(), groups: groups.into_iter().map(str::to_owned).collect(), ..Self::default() }
    }

    fn service_account(namespace: &str, name: &str) -> Self {
        let groups = ["system:serviceaccounts", &format!("system:serviceaccounts:{namespace}"), AUTHENTICATED];
        Self::new(&format!("system:serviceaccount:{namespace}:{name}"), groups)
    }

    fn is_in(&self, group: &str) -> bool {
        self.groups.iter().any(|each| each == group)
    }

    pub(crate) fn is_admin(&self) -> bool {
        self.is_in(MASTERS)
    }

    pub(crate) fn to_json(&self) -> Value {
        let mut user = json!({"username": self.name, "groups": self.groups});
        user.set("uid", Some(self.uid.as_str()).filter(|uid| !uid.is_empty()));
        user.set("extra", (!self.extra.is_empty()).then(|| json!(self.extra)));
        user
    }
}

/// The namespace and name in a service account's user name.
fn split_service_account(user: &str) -> Option<(&str, &str)> {
    user.strip_prefix("system:serviceaccount:")?.split_once(':').filter(|(_, name)| !name.contains(':'))
}

/// Compares in a time that does not depend on where the two differ.
fn same_secret(a: &str, b: &str) -> bool {
    a.len() == b.len() && a.bytes().zip(b.bytes()).fold(0, |difference, (a, b)| difference | (a ^ b)) == 0
}

pub(crate) fn identify(server: &Server, credentials: &Credentials, headers: &HeaderMap) -> Result<User> {
    let mut account = None;
    if let Credentials::Bearer(admin_token) = credentials {
        let (scheme, token) = header(headers, http::header::AUTHORIZATION).split_once(' ').unwrap_or_default();
        let unauthorized = || ApiError::new(401, "Unauthorized", "Unauthorized");
        if !scheme.eq_ignore_ascii_case("bearer") || token.is_empty() {
            return Err(unauthorized());
        } else if !same_secret(token, admin_token) {
            account = Some(tokens::verify(server, token, &[tokens::ISSUER]).map_err(|_| unauthorized())?.0);
        }
    }
    Ok(match (impersonated(headers)?, account) {
        (Some(target), Some(account)) => {
            check_impersonation(server, &account, &target, headers)?;
            target
        }
        (Some(user), None) | (None, Some(user)) => user,
        (None, None) => User { uid: "1".to_owned(), ..User::new("admin", [MASTERS, AUTHENTICATED]) },
    })
}

fn asked_groups(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    headers.get_all("impersonate-group").into_iter().filter_map(|group| str::from_utf8(group.as_bytes()).ok())
}

fn impersonated(headers: &HeaderMap) -> Result<Option<User>> {
    let mut user = User::new(header(headers, "impersonate-user"), asked_groups(headers));
    user.uid = header(headers, "impersonate-uid").to_owned();
    for (name, value) in headers {
        if let Some(key) = name.as_str().strip_prefix("impersonate-extra-") {
            let key = percent_encoding::percent_decode_str(key).decode_utf8_lossy().into_owned();
            user.extra.entry(key).or_default().push(String::from_utf8_lossy(value.as_bytes()).into_owned());
        }
    }
    if user.name.is_empty() {
        let asked = !user.groups.is_empty() || !user.uid.is_empty() || !user.extra.is_empty();
        return if asked {
            Err(ApiError::unclassified("requested impersonation without impersonating a user"))
        } else {
            Ok(None)
        };
    }
    if let Some((namespace, name)) = split_service_account(&user.name).filter(|_| user.groups.is_empty()) {
        user.groups = User::service_account(namespace, name).groups;
    }
    if !user.is_in(AUTHENTICATED) && !user.is_in(UNAUTHENTICATED) {
        user.groups.push(if user.name == "system:anonymous" { UNAUTHENTICATED } else { AUTHENTICATED }.to_owned());
    }
    Ok(Some(user))
}

fn check_impersonation(server: &Server, user: &User, wanted: &User, headers: &HeaderMap) -> Result<()> {
    let may = |target: Target| authorize(server, user, &Target { verb: "impersonate", ..target });
    let (core, authentication) = (Target::default(), Target { group: "authentication.k8s.io", ..Target::default() });
    may(match split_service_account(&wanted.name) {
        Some((namespace, name)) => Target { resource: "serviceaccounts", namespace, name, ..core },
        None => Target { resource: "users", name: &wanted.name, ..core },
    })?;
    asked_groups(headers).try_for_each(|name| may(Target { resource: "groups", name, ..core }))?;
    for (subresource, values) in &wanted.extra {
        values
            .iter()
            .try_for_each(|name| may(Target { resource: "userextras", subresource, name, ..authentication }))?;
    }
    if wanted.uid.is_empty() { Ok(()) } else { may(Target { resource: "uids", name: &wanted.uid, ..authentication }) }
}

pub(crate) fn authorize(server: &Server, user: &User, target: &Target) -> Result<()> {
    if rbac::allows(server, user, target) {
        return Ok(());
    }
    let Target { verb, path, group, resource, subresource, namespace, name, .. } = *target;
    let full = if subresource.is_empty() { resource.to_owned() } else { format!("{resource}/{subresource}") };
    let object = match (resource, namespace) {
        ("", _) => format!("path {path:?}"),
        (_, "") => format!("resource {full:?} in API group {group:?} at the cluster scope"),
        _ => format!("resource {full:?} in API group {group:?} in the namespace {namespace:?}"),
    };
    let reason = rbac::decide(server, user, target).reason;
    let reason = if reason.is_empty() { reason } else { format!(": {reason}") };
    Err(Subject::new(group, resource, name)
        .forbidden(format_args!("User {:?} cannot {verb} {object}{reason}", user.name)))
}
