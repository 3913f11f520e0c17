//! Validates Roles, ClusterRoles and their bindings.
//!
//! This checks only their form, and that a binding keeps its `roleRef`. Whether the writer may
//! grant those rights is checked elsewhere, as escalation.
//!
//! Upstream: `k8s.io/kubernetes/pkg/apis/rbac/validation/validation.go`.

use serde_json::Value;

use crate::field::Field;
use crate::helpers::RBAC_GROUP;
use crate::kinds::meta;
use crate::names;

pub(crate) fn role(object: &Field, _: Option<&Value>) {
    object.each("rules", |rule| {
        let need = |key, problem| {
            let list = rule.get(key);
            if list.is_empty() {
                list.required(problem);
            }
        };
        need("verbs", "verbs must contain at least one value");
        let Some(urls) = rule.find("nonResourceURLs") else {
            need(
                "apiGroups",
                "resource rules must supply at least one api group",
            );
            need(
                "resources",
                "resource rules must supply at least one resource",
            );
            return;
        };
        if object.text("kind") == "Role" {
            urls.invalid("namespaced rules cannot apply to non-resource URLs");
        }
        if ["apiGroups", "resources", "resourceNames"]
            .iter()
            .any(|key| rule.has(key))
        {
            urls.invalid("rules cannot apply to both regular resources and non-resource URLs");
        }
    });
    if let Some(aggregation) = object.find("aggregationRule") {
        let selectors = aggregation.get("clusterRoleSelectors");
        if selectors.is_empty() {
            selectors.required(
                "at least one clusterRoleSelector required if aggregationRule is non-nil",
            );
        }
        for selector in selectors.items() {
            let is_valid = super::passes(&selector, meta::label_selector);
            if !is_valid {
                selector.invalid_value(Value::Null, "invalid label selector.");
            }
        }
    }
}

pub(crate) fn binding(object: &Field, old: Option<&Value>) {
    let namespaced = object.text("kind") == "RoleBinding";
    let role = object.get("roleRef");
    role.get("apiGroup").one_of(&[RBAC_GROUP]);
    role.get("kind").one_of(if namespaced {
        &["Role", "ClusterRole"]
    } else {
        &["ClusterRole"]
    });
    role.get("name").check_required(names::path_segment);
    object.each("subjects", |subject| {
        subject.get("name").require();
        match subject.text("kind") {
            "ServiceAccount" => {
                subject.get("name").check_optional(names::dns_subdomain);
                subject.get("apiGroup").one_of(&[""]);
                if !namespaced {
                    subject.get("namespace").require();
                }
            }
            "User" | "Group" => subject.get("apiGroup").one_of(&[RBAC_GROUP]),
            _ => subject
                .get("kind")
                .unsupported(&["ServiceAccount", "User", "Group"]),
        }
    });
    if old.is_some_and(|old| old["roleRef"] != *role.value) {
        role.invalid("cannot change roleRef");
    }
}
