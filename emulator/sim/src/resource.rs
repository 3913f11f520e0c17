//! The name of a resource of the Kubernetes API, and the paths at which it is served.
//!
//! Every client here builds its request paths through [`Resource`], so that all of them escape
//! names alike and know that the core group lives under `/api` and every other group under `/apis`.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// What is escaped in one segment of a path. A colon is common in the names of roles, and needs no
/// escape.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b':');

/// A resource in one version of one API group, such as `deployments` in `apps/v1`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Resource {
    /// The API group, which is empty for the core group.
    pub group: Cow<'static, str>,
    /// The version within the group.
    pub version: Cow<'static, str>,
    /// The resource's name in paths.
    pub plural: Cow<'static, str>,
}

impl Resource {
    /// The resource of a kind that has a Rust type.
    pub fn of<K: kube::Resource<DynamicType = ()>>() -> Self {
        Self {
            group: K::group(&()),
            version: K::version(&()),
            plural: K::plural(&()),
        }
    }

    /// The resource `plural` in an `apiVersion` as objects write it: `v1` or `apps/v1`.
    pub fn new(api_version: &str, plural: &str) -> Self {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        Self {
            group: group.to_owned().into(),
            version: version.to_owned().into(),
            plural: plural.to_owned().into(),
        }
    }

    /// The path of the discovery document that lists the resources of `api_version`.
    pub fn discovery(api_version: &str) -> String {
        Self::new(api_version, "").root()
    }

    /// The path of the collection in `namespace`, or across the cluster if `namespace` is empty.
    pub fn collection(&self, namespace: &str) -> String {
        let root = self.root();
        let plural = &self.plural;
        match namespace {
            "" => format!("{root}/{plural}"),
            _ => format!(
                "{root}/namespaces/{}/{plural}",
                utf8_percent_encode(namespace, ESCAPED)
            ),
        }
    }

    /// The path of one object. A cluster-scoped object has an empty `namespace`.
    pub fn object(&self, namespace: &str, name: &str) -> String {
        format!(
            "{}/{}",
            self.collection(namespace),
            utf8_percent_encode(name, ESCAPED)
        )
    }

    fn root(&self) -> String {
        let version = utf8_percent_encode(&self.version, ESCAPED);
        match &*self.group {
            "" => format!("/api/{version}"),
            group => format!("/apis/{group}/{version}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::apps::v1::Deployment;

    use super::*;

    #[test]
    fn the_core_group_has_a_root_of_its_own() {
        assert_eq!(Resource::new("v1", "nodes").collection(""), "/api/v1/nodes");
        assert_eq!(
            Resource::of::<Deployment>().object("a", "b"),
            "/apis/apps/v1/namespaces/a/deployments/b"
        );
        assert_eq!(Resource::discovery("apps/v1"), "/apis/apps/v1");
    }

    #[test]
    fn a_name_cannot_leave_its_segment() {
        let pods = Resource::new("v1", "pods");
        assert_eq!(
            pods.object("a/b", "c:d?e"),
            "/api/v1/namespaces/a%2Fb/pods/c:d%3Fe"
        );
    }
}
