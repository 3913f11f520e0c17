//! The identity that a request acts under, and the names and groups that Kubernetes reserves.
//!
//! A member of `system:masters` is an administrator, for whom no role is looked up.
//!
//! Upstream: `k8s.io/apiserver/pkg/authentication/user/user.go`,
//! `k8s.io/apiserver/pkg/authentication/serviceaccount/util.go`.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::json::Json;

const MASTERS: &str = "system:masters";

pub(crate) const AUTHENTICATED: &str = "system:authenticated";

pub(crate) const UNAUTHENTICATED: &str = "system:unauthenticated";

pub(crate) const ANONYMOUS: &str = "system:anonymous";

#[derive(Clone, Debug, Default)]
pub(crate) struct User {
    pub(crate) name: String,
    pub(crate) uid: String,
    pub(crate) groups: Vec<String>,
    pub(crate) extra: BTreeMap<String, Vec<String>>,
}

impl User {
    pub(crate) fn new<'a>(name: &str, groups: impl IntoIterator<Item = &'a str>) -> Self {
        Self {
            name: name.to_owned(),
            groups: groups.into_iter().map(str::to_owned).collect(),
            ..Self::default()
        }
    }

    pub(crate) fn admin() -> Self {
        Self {
            uid: "1".to_owned(),
            ..Self::new("admin", [MASTERS, AUTHENTICATED])
        }
    }

    pub(crate) fn service_account(namespace: &str, name: &str) -> Self {
        let groups = [
            "system:serviceaccounts",
            &format!("system:serviceaccounts:{namespace}"),
            AUTHENTICATED,
        ];
        Self::new(&format!("system:serviceaccount:{namespace}:{name}"), groups)
    }

    pub(crate) fn is_in(&self, group: &str) -> bool {
        self.groups.iter().any(|each| each == group)
    }

    pub(crate) fn is_admin(&self) -> bool {
        self.is_in(MASTERS)
    }

    pub(crate) fn to_json(&self) -> Value {
        let mut user = json!({"username": self.name, "groups": self.groups});
        user.set_non_empty("uid", &self.uid);
        user.set("extra", (!self.extra.is_empty()).then(|| json!(self.extra)));
        user
    }
}

/// The namespace and name in a service account's user name.
pub(crate) fn split_service_account(user: &str) -> Option<(&str, &str)> {
    user.strip_prefix("system:serviceaccount:")?
        .split_once(':')
        .filter(|(_, name)| !name.contains(':'))
}
