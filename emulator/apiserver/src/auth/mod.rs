//! Finds out who makes a request, from bearer tokens and impersonation, and whether they may.
//!
//! `tokens` verifies the tokens of service accounts, and `rbac` decides by the stored roles. A
//! caller without a token is anonymous, and may read the server's health and version.
//!
//! Upstream: `k8s.io/apiserver/pkg/endpoints/filters/authentication.go`, `impersonation.go`,
//! `authorization.go`.
//!
//! Differences: No role can give an anonymous caller more. Any user of this machine can reach the
//! port, and a manifest under test must not be able to open the cluster to them. There are no
//! client certificates and no Node authorizer.

pub(crate) mod rbac;
pub(crate) mod tokens;

use std::borrow::Cow;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use http::HeaderMap;
use kubestage_sim::wire::websocket;

use crate::health;
use crate::request::user::{ANONYMOUS, AUTHENTICATED, UNAUTHENTICATED, split_service_account};
use crate::request::{TOKEN_PROTOCOL, Target, User, header, offered_protocols};
use crate::signing::ISSUER;
use crate::state::Server;
use crate::status::{ApiError, Result, Subject};

/// How a service tells who is the administrator.
#[derive(Clone)]
pub(crate) enum Credentials {
    /// Every caller is the administrator.
    Admin,
    /// The administrator is whoever bears this token.
    Bearer(Arc<str>),
}

/// Compares in a time that does not depend on where the two differ.
fn same_secret(a: &str, b: &str) -> bool {
    a.len() == b.len()
        && a.bytes()
            .zip(b.bytes())
            .fold(0, |difference, (a, b)| difference | (a ^ b))
            == 0
}

fn unauthorized() -> ApiError {
    ApiError::new(401, "Unauthorized", "Unauthorized")
}

/// The token in the `Authorization` header, or among the subprotocols of a WebSocket.
fn bearer_token(headers: &HeaderMap) -> Result<Option<Cow<'_, str>>> {
    let mut words = header(headers, http::header::AUTHORIZATION)
        .trim()
        .split(' ');
    let scheme = words.next().unwrap_or_default();
    let token = words.next().unwrap_or_default();
    if scheme.eq_ignore_ascii_case("bearer") && !token.is_empty() {
        return Ok(Some(token.into()));
    }
    if !websocket::is_requested(headers) {
        return Ok(None);
    }
    let offered: Vec<_> = offered_protocols(headers).collect();
    let encoded: Vec<_> = offered
        .iter()
        .filter_map(|protocol| protocol.strip_prefix(TOKEN_PROTOCOL))
        .collect();
    match encoded[..] {
        [] => Ok(None),
        // The server must name a subprotocol in its answer, and will not repeat the token.
        [token] if offered.len() > 1 => {
            let token = BASE64_URL_SAFE_NO_PAD
                .decode(token)
                .ok()
                .and_then(|bytes| String::from_utf8(bytes).ok());
            Ok(Some(token.ok_or_else(unauthorized)?.into()))
        }
        _ => Err(unauthorized()),
    }
}

/// The user on whose behalf `target` is asked for. That user has yet to be authorized.
pub(crate) fn identify(
    server: &Server,
    credentials: &Credentials,
    headers: &HeaderMap,
    target: &Target,
) -> Result<User> {
    let mut account = None;
    if let Credentials::Bearer(admin_token) = credentials {
        let Some(token) = bearer_token(headers)? else {
            return anonymous(headers, target);
        };
        if !same_secret(&token, admin_token) {
            let (bearer, _) =
                tokens::verify(server, &token, &[ISSUER]).map_err(|_| unauthorized())?;
            account = Some(bearer);
        }
    }
    Ok(match (impersonated(headers)?, account) {
        (Some(wanted), Some(account)) => {
            check_impersonation(&wanted, headers, |target| {
                authorize(server, &account, target)
            })?;
            wanted
        }
        (Some(user), None) | (None, Some(user)) => user,
        (None, None) => User::admin(),
    })
}

/// Refuses all but the public paths, without a look at any role.
fn anonymous(headers: &HeaderMap, target: &Target) -> Result<User> {
    let user = User::new(ANONYMOUS, [UNAUTHENTICATED]);
    if let Some(wanted) = impersonated(headers)? {
        check_impersonation(&wanted, headers, |target| Err(refusal(&user, target, "")))?;
    }
    let is_public = health::ENDPOINTS.contains(&target.path)
        || ["/version", "/version/"].contains(&target.path);
    if is_public && target.verb == "get" {
        Ok(user)
    } else {
        Err(refusal(&user, target, ""))
    }
}

fn asked_groups(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    headers
        .get_all("impersonate-group")
        .into_iter()
        .filter_map(|group| str::from_utf8(group.as_bytes()).ok())
}

/// The user that the `Impersonate-*` headers name, if there are any.
fn impersonated(headers: &HeaderMap) -> Result<Option<User>> {
    let mut user = User::new(header(headers, "impersonate-user"), asked_groups(headers));
    user.uid = header(headers, "impersonate-uid").to_owned();
    for (name, value) in headers {
        if let Some(key) = name.as_str().strip_prefix("impersonate-extra-") {
            let key = percent_encoding::percent_decode_str(key)
                .decode_utf8_lossy()
                .into_owned();
            user.extra
                .entry(key)
                .or_default()
                .push(String::from_utf8_lossy(value.as_bytes()).into_owned());
        }
    }
    if user.name.is_empty() {
        let asked = !user.groups.is_empty() || !user.uid.is_empty() || !user.extra.is_empty();
        return if asked {
            Err(ApiError::unclassified(
                "requested impersonation without impersonating a user",
            ))
        } else {
            Ok(None)
        };
    }
    if let Some((namespace, name)) =
        split_service_account(&user.name).filter(|_| user.groups.is_empty())
    {
        user.groups = User::service_account(namespace, name).groups;
    }
    if !user.is_in(AUTHENTICATED) && !user.is_in(UNAUTHENTICATED) {
        user.groups.push(
            if user.name == ANONYMOUS {
                UNAUTHENTICATED
            } else {
                AUTHENTICATED
            }
            .to_owned(),
        );
    }
    Ok(Some(user))
}

/// The caller needs the verb `impersonate` on the user, and on each group, extra value and UID that
/// it asks for.
fn check_impersonation(
    wanted: &User,
    headers: &HeaderMap,
    authorize: impl Fn(&Target) -> Result<()>,
) -> Result<()> {
    let may = |target: Target| {
        authorize(&Target {
            verb: "impersonate",
            ..target
        })
    };
    let core = Target::default();
    let authentication = Target {
        group: "authentication.k8s.io",
        ..Target::default()
    };
    may(match split_service_account(&wanted.name) {
        Some((namespace, name)) => Target {
            resource: "serviceaccounts",
            namespace,
            name,
            ..core
        },
        None => Target {
            resource: "users",
            name: &wanted.name,
            ..core
        },
    })?;
    for name in asked_groups(headers) {
        may(Target {
            resource: "groups",
            name,
            ..core
        })?;
    }
    for (subresource, values) in &wanted.extra {
        for name in values {
            may(Target {
                resource: "userextras",
                subresource,
                name,
                ..authentication
            })?;
        }
    }
    if wanted.uid.is_empty() {
        Ok(())
    } else {
        may(Target {
            resource: "uids",
            name: &wanted.uid,
            ..authentication
        })
    }
}

pub(crate) fn authorize(server: &Server, user: &User, target: &Target) -> Result<()> {
    if rbac::allows(server, user, target) {
        return Ok(());
    }
    Err(refusal(
        user,
        target,
        &rbac::decide(server, user, target).reason,
    ))
}

fn refusal(user: &User, target: &Target, reason: &str) -> ApiError {
    let Target {
        verb,
        path,
        group,
        resource,
        subresource,
        namespace,
        name,
        ..
    } = *target;
    let full = if subresource.is_empty() {
        resource.to_owned()
    } else {
        format!("{resource}/{subresource}")
    };
    let object = match (resource, namespace) {
        ("", _) => format!("path {path:?}"),
        (_, "") => format!("resource {full:?} in API group {group:?} at the cluster scope"),
        _ => format!("resource {full:?} in API group {group:?} in the namespace {namespace:?}"),
    };
    let reason = if reason.is_empty() {
        String::new()
    } else {
        format!(": {reason}")
    };
    Subject::new(group, resource, name).forbidden(format_args!(
        "User {:?} cannot {verb} {object}{reason}",
        user.name
    ))
}
