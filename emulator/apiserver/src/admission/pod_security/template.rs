//! What the checks of both levels share: ways to search a pod, and the wording of what they find.
//!
//! A search returns `None` if nothing is at fault, so a check can end at that point with `?`.
//!
//! Upstream: `k8s.io/pod-security-admission/policy/visitor.go`, `helpers.go`.

use std::collections::BTreeSet;
use std::fmt;

use serde_json::Value;

use crate::json::Json;

/// A check that a pod fails.
pub(super) struct Violation {
    /// The check, in a few words.
    pub(super) reason: &'static str,
    /// Who is at fault, and how.
    detail: String,
}

impl Violation {
    pub(super) fn new(reason: &'static str, detail: impl fmt::Display) -> Self {
        Self {
            reason,
            detail: detail.to_string(),
        }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.reason, self.detail)
    }
}

/// The containers or volumes that are at fault. It prints as `container "a"` or
/// `containers "a", "b"`.
pub(super) struct Culprits<'a> {
    noun: &'static str,
    pub(super) names: Vec<&'a str>,
}

impl<'a> Culprits<'a> {
    fn among(noun: &'static str, guilty: impl Iterator<Item = &'a Value>) -> Option<Self> {
        let names: Vec<_> = guilty.map(|item| item.text("name")).collect();
        (!names.is_empty()).then_some(Self { noun, names })
    }

    /// A sentence such as `containers "a", "b" use hostPort 80`.
    pub(super) fn using(&self, what: &str) -> String {
        format!(
            "{self} {} {what}",
            if self.names.len() == 1 { "uses" } else { "use" }
        )
    }
}

impl fmt::Display for Culprits<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {}",
            plural(self.noun, self.names.len()),
            quoted(&self.names)
        )
    }
}

pub(super) fn plural(noun: &str, count: usize) -> String {
    if count == 1 {
        noun.to_owned()
    } else {
        format!("{noun}s")
    }
}

/// The items in quotes, with commas between them. As upstream, it escapes nothing in an item.
pub(super) fn quoted(items: impl IntoIterator<Item = impl fmt::Display>) -> String {
    items
        .into_iter()
        .map(|item| format!("\"{item}\""))
        .collect::<Vec<_>>()
        .join(", ")
}

/// A pod or a pod template: anything with a pod's `metadata` and `spec`.
#[derive(Clone, Copy)]
pub(super) struct Template<'a>(pub(super) &'a Value);

impl<'a> Template<'a> {
    pub(super) fn containers(self) -> impl Iterator<Item = &'a Value> {
        let lists = [
            "spec.initContainers",
            "spec.containers",
            "spec.ephemeralContainers",
        ];
        lists.into_iter().flat_map(move |path| self.0.list(path))
    }

    pub(super) fn pod_context(self) -> &'a Value {
        self.0.at("spec.securityContext")
    }

    /// The security context of the pod, and then that of each container.
    pub(super) fn contexts(self) -> impl Iterator<Item = &'a Value> {
        std::iter::once(self.pod_context()).chain(
            self.containers()
                .map(|container| &container["securityContext"]),
        )
    }

    pub(super) fn containers_where(self, guilty: impl Fn(&Value) -> bool) -> Option<Culprits<'a>> {
        Culprits::among(
            "container",
            self.containers().filter(|container| guilty(container)),
        )
    }

    pub(super) fn containers_with_context(
        self,
        guilty: impl Fn(&Value) -> bool,
    ) -> Option<Culprits<'a>> {
        self.containers_where(|container| guilty(&container["securityContext"]))
    }

    pub(super) fn volumes_where(self, guilty: impl Fn(&Value) -> bool) -> Option<Culprits<'a>> {
        Culprits::among(
            "volume",
            self.0
                .list("spec.volumes")
                .iter()
                .filter(|volume| guilty(volume)),
        )
    }

    /// Whose security context is at fault: `pod`, `container "a"`, or `pod and container "a"`.
    pub(super) fn setters(self, guilty: impl Fn(&Value) -> bool) -> Option<String> {
        match (
            guilty(self.pod_context()),
            self.containers_with_context(&guilty),
        ) {
            (true, Some(containers)) => Some(format!("pod and {containers}")),
            (true, None) => Some("pod".to_owned()),
            (false, containers) => containers.map(|containers| containers.to_string()),
        }
    }

    /// Who sets a seccomp or AppArmor profile that confines nothing, and the types of those
    /// profiles.
    pub(super) fn unconfined(self, profile: &str) -> Option<(String, BTreeSet<&'a str>)> {
        let is_unconfined = |context: &Value| {
            context.has(profile)
                && !["RuntimeDefault", "Localhost"].contains(&context[profile].text("type"))
        };
        let types = self
            .contexts()
            .filter(|context| is_unconfined(context))
            .map(|each| each[profile].text("type"));
        Some((self.setters(is_unconfined)?, types.collect()))
    }

    /// The complaint about containers that add capabilities other than `allowed`.
    pub(super) fn added_capabilities(self, allowed: &[&str]) -> Option<String> {
        let is_extra = |name: &&str| !allowed.contains(name);
        let who = self.containers_with_context(|context| {
            context.texts("capabilities.add").any(|it| is_extra(&it))
        })?;
        let extra: BTreeSet<_> = self
            .contexts()
            .flat_map(|context| context.texts("capabilities.add"))
            .filter(is_extra)
            .collect();
        Some(format!(
            "{who} must not include {} in securityContext.capabilities.add",
            quoted(extra)
        ))
    }
}
