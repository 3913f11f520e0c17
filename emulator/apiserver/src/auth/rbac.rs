//! Role-based access control, read straight from the stored roles and bindings.
//!
//! Each decision walks the bindings that name the user, until a rule of one of their roles allows
//! the request. The same walk answers access reviews, and keeps users from granting more than they
//! hold.
//!
//! Upstream: `k8s.io/kubernetes/plugin/pkg/auth/authorizer/rbac/rbac.go`,
//! `k8s.io/kubernetes/pkg/registry/rbac/validation/rule.go`.
//!
//! Differences: There is no cache, so a change to a role takes effect at once.

use std::ops::ControlFlow;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::call::Call;
use crate::field::aggregate;
use crate::helpers::RBAC_GROUP;
use crate::json::Json;
use crate::request::user::split_service_account;
use crate::request::{Target, User};
use crate::state::Server;
use crate::status::{Result, Subject};
use crate::store::{Store, Stored, key};

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Rule {
    verbs: Vec<String>,
    api_groups: Vec<String>,
    resources: Vec<String>,
    resource_names: Vec<String>,
    #[serde(rename = "nonResourceURLs")]
    urls: Vec<String>,
}

struct Role(Vec<Rule>);

impl From<&Value> for Role {
    fn from(role: &Value) -> Self {
        Self(
            role.list("rules")
                .iter()
                .filter_map(|rule| Rule::deserialize(rule).ok())
                .collect(),
        )
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reference {
    kind: String,
    name: String,
    namespace: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Binding {
    subjects: Vec<Reference>,
    role_ref: Reference,
}

impl From<&Value> for Binding {
    fn from(binding: &Value) -> Self {
        // Only a custom kind in the RBAC group can have other types in these fields. It then binds
        // nobody.
        Self::deserialize(binding).unwrap_or_default()
    }
}

impl Rule {
    fn allows(&self, target: &Target) -> bool {
        let has =
            |list: &[String], wanted: &str| list.iter().any(|each| each == "*" || each == wanted);
        if target.resource.is_empty() {
            let fits = |url: &String| {
                url == target.path
                    || (url.ends_with('*') && target.path.starts_with(url.trim_end_matches('*')))
            };
            return has(&self.verbs, target.verb) && self.urls.iter().any(fits);
        }
        let fits = |resource: &String| match resource.split_once('/') {
            Some((parent, subresource)) => {
                subresource == target.subresource && (parent == "*" || parent == target.resource)
            }
            None => {
                resource == "*" || (resource == target.resource && target.subresource.is_empty())
            }
        };
        has(&self.verbs, target.verb)
            && has(&self.api_groups, target.group)
            && self.resources.iter().any(fits)
            && (self.resource_names.is_empty()
                || self.resource_names.iter().any(|name| name == target.name))
    }
}

fn find_role<'a>(store: &'a Store, reference: &Reference, namespace: &str) -> Option<&'a Stored> {
    let role = match reference.kind.as_str() {
        "Role" => store.get(
            "roles.rbac.authorization.k8s.io",
            &key(namespace, &reference.name),
        ),
        _ => store.get("clusterroles.rbac.authorization.k8s.io", &reference.name),
    };
    role.map(|role| &**role)
}

/// A binding that names the user.
struct Grant<'a> {
    binding: &'a Stored,
    subject: &'a Reference,
    role_ref: &'a Reference,
    role: Option<&'a Stored>,
}

impl Grant<'_> {
    fn allows(&self, target: &Target) -> bool {
        self.rules().iter().any(|rule| rule.allows(target))
    }
    fn rules(&self) -> &[Rule] {
        self.role.map_or(&[], |role| &role.typed::<Role>().0)
    }

    fn missing_role(&self) -> Option<String> {
        let missing = || {
            Subject::new(
                RBAC_GROUP,
                &self.role_ref.kind.to_lowercase(),
                &self.role_ref.name,
            )
            .not_found()
            .message
        };
        self.role.is_none().then(missing)
    }

    fn describe(&self) -> String {
        let name = self.binding.name();
        let namespace = self.binding.namespace();
        let subject = self.subject;
        let binding = match namespace {
            "" => format!("ClusterRoleBinding {name:?}"),
            _ => format!("RoleBinding \"{name}/{namespace}\""),
        };
        let who = match (subject.kind.as_str(), subject.namespace.as_str()) {
            ("ServiceAccount", "") => format!("{}/{namespace}", subject.name),
            ("ServiceAccount", own) => format!("{}/{own}", subject.name),
            _ => subject.name.clone(),
        };
        format!(
            "RBAC: allowed by {binding} of {} {:?} to {} {who:?}",
            self.role_ref.kind, self.role_ref.name, subject.kind
        )
    }
}

/// Visits the cluster's bindings that name `user`, and then those of `namespace`, until `visit`
/// breaks.
fn visit_grants<T>(
    server: &Server,
    user: &User,
    namespace: &str,
    mut visit: impl FnMut(Grant) -> ControlFlow<T>,
) -> Option<T> {
    let store = server.store.lock();
    let account = split_service_account(&user.name);
    let local = (!namespace.is_empty())
        .then(|| store.all("rolebindings.rbac.authorization.k8s.io", namespace));
    for binding in store
        .all("clusterrolebindings.rbac.authorization.k8s.io", "")
        .chain(local.into_iter().flatten())
    {
        let Binding { subjects, role_ref } = binding.typed();
        let names_user = |subject: &&Reference| match subject.kind.as_str() {
            "User" => subject.name == user.name,
            "Group" => user.is_in(&subject.name),
            _ => {
                let home = if subject.namespace.is_empty() {
                    binding.namespace()
                } else {
                    &subject.namespace
                };
                account == Some((home, &subject.name))
            }
        };
        let Some(subject) = subjects.iter().find(names_user) else {
            continue;
        };
        let role = find_role(&store, role_ref, namespace);
        if let ControlFlow::Break(found) = visit(Grant {
            binding,
            subject,
            role_ref,
            role,
        }) {
            return Some(found);
        }
    }
    None
}

pub(crate) fn allows(server: &Server, user: &User, target: &Target) -> bool {
    let check = |grant: Grant| match grant.allows(target) {
        true => ControlFlow::Break(()),
        false => ControlFlow::Continue(()),
    };
    user.is_admin() || visit_grants(server, user, target.namespace, check).is_some()
}

pub(crate) struct Decision {
    pub(crate) allowed: bool,
    pub(crate) reason: String,
}

/// As [`allows`], with the binding that allowed it or the roles that are missing.
pub(crate) fn decide(server: &Server, user: &User, target: &Target) -> Decision {
    if user.is_admin() {
        return Decision {
            allowed: true,
            reason: String::new(),
        };
    }
    let mut missing = Vec::new();
    let granted = visit_grants(server, user, target.namespace, |grant| {
        missing.extend(grant.missing_role());
        match grant.allows(target) {
            true => ControlFlow::Break(grant.describe()),
            false => ControlFlow::Continue(()),
        }
    });
    let trouble = (!missing.is_empty()).then(|| format!("RBAC: {}", aggregate(missing)));
    Decision {
        allowed: granted.is_some(),
        reason: granted.or(trouble).unwrap_or_default(),
    }
}

/// The status of a SelfSubjectRulesReview.
pub(crate) fn rules_review(server: &Server, user: &User, namespace: &str) -> Value {
    let mut status = json!({"resourceRules": [], "nonResourceRules": [], "incomplete": false});
    let mut missing = Vec::new();
    visit_grants(server, user, namespace, |grant| {
        missing.extend(grant.missing_role());
        for rule in grant
            .role
            .map(Stored::value)
            .unwrap_or_default()
            .list("rules")
        {
            status.push(
                if rule.has("resources") {
                    "resourceRules"
                } else {
                    "nonResourceRules"
                },
                rule.clone(),
            );
        }
        ControlFlow::<()>::Continue(())
    });
    status.set(
        "evaluationError",
        (!missing.is_empty()).then(|| aggregate(missing)),
    );
    status
}

/// Nobody may hand out, through a role or a binding, more than they hold.
pub(crate) fn check_escalation(call: &Call, object: &Value, old: Option<&Value>) -> Result<()> {
    let server = call.server;
    let user = call.user;
    let namespace = call.namespace;
    let content = ["rules", "subjects", "roleRef", "aggregationRule"];
    if user.is_admin()
        || old.is_some_and(|old| content.iter().all(|field| old[field] == object[field]))
    {
        return Ok(());
    }
    let target = Target {
        group: RBAC_GROUP,
        namespace,
        ..Target::default()
    };
    let rules = if object.has("roleRef") {
        let role_ref = Binding::from(object).role_ref;
        let resource = &format!("{}s", role_ref.kind.to_lowercase());
        if allows(
            server,
            user,
            &Target {
                verb: "bind",
                resource,
                name: &role_ref.name,
                ..target
            },
        ) {
            return Ok(());
        }
        let rules = find_role(&server.store.lock(), &role_ref, namespace)
            .map(|role| role.typed::<Role>().0.clone());
        rules.ok_or_else(|| call.resource.subject(&role_ref.name).not_found())?
    } else {
        let escalate = Target {
            verb: "escalate",
            resource: &call.resource.plural,
            name: call.name,
            ..target
        };
        if allows(server, user, &escalate) {
            return Ok(());
        }
        Role::from(object).0
    };
    let mut lacking: Vec<_> = rules
        .iter()
        .flat_map(|rule| not_held(server, user, namespace, rule))
        .collect();
    lacking.sort();
    lacking.dedup();
    if !lacking.is_empty() {
        let holder = format!("user {:?} (groups={})", user.name, quoted(&user.groups));
        let cause = format!(
            "{holder} is attempting to grant RBAC permissions not currently held:\n{}",
            lacking.join("\n")
        );
        return Err(call.resource.subject(object.name()).forbidden(cause));
    }
    let everything = Target {
        verb: "*",
        group: "*",
        resource: "*",
        ..Target::default()
    };
    if object.has("aggregationRule") && !allows(server, user, &everything) {
        let cause = "must have cluster-admin privileges to use the aggregationRule";
        return Err(call.resource.subject(object.name()).forbidden(cause));
    }
    Ok(())
}

/// A list as Go's `%q` prints it.
fn quoted(list: &[impl AsRef<str>]) -> String {
    format!(
        "[{}]",
        list.iter()
            .map(|each| format!("{:?}", each.as_ref()))
            .collect::<Vec<_>>()
            .join(" ")
    )
}

/// The parts of a rule that the user does not hold, one line each.
fn not_held(server: &Server, user: &User, namespace: &str, rule: &Rule) -> Vec<String> {
    let denied = |target: Target| -> Vec<&String> {
        rule.verbs
            .iter()
            .filter(|verb| {
                !allows(
                    server,
                    user,
                    &Target {
                        verb,
                        namespace,
                        ..target
                    },
                )
            })
            .collect()
    };
    let mut lines = Vec::new();
    for (group, full) in rule
        .api_groups
        .iter()
        .flat_map(|group| rule.resources.iter().map(move |resource| (group, resource)))
    {
        let (resource, subresource) = full.split_once('/').unwrap_or((full, ""));
        let unnamed = rule.resource_names.is_empty().then_some("");
        for name in rule
            .resource_names
            .iter()
            .map(String::as_str)
            .chain(unnamed)
        {
            let verbs = denied(Target {
                group,
                resource,
                subresource,
                name,
                ..Target::default()
            });
            if !verbs.is_empty() {
                let names = if name.is_empty() {
                    String::new()
                } else {
                    format!(", ResourceNames:[{name:?}]")
                };
                lines.push(format!(
                    "{{APIGroups:[{group:?}], Resources:[{full:?}]{names}, Verbs:{}}}",
                    quoted(&verbs)
                ));
            }
        }
    }
    for path in &rule.urls {
        let verbs = denied(Target {
            path,
            ..Target::default()
        });
        lines.extend(
            verbs
                .iter()
                .map(|verb| format!("{{NonResourceURLs:[{path:?}], Verbs:[{verb:?}]}}")),
        );
    }
    lines
}
