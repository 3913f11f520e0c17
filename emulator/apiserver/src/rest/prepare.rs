//! The stage between the two kinds of admission: what the server itself sets, and validation.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Call;
use crate::field::{Report, Typed};
use crate::json::Json;
use crate::kinds::{self, gates, meta};
use crate::status::{ApiError, Result, Subject};

/// Metadata that only the server sets.
pub(super) const SYSTEM_FIELDS: [&str; 5] = [
    "metadata.uid",
    "metadata.creationTimestamp",
    "metadata.deletionTimestamp",
    "metadata.deletionGracePeriodSeconds",
    "metadata.selfLink",
];

impl Call<'_> {
    pub(super) fn drop_repeated_owners(&self, value: &mut Value, after_admission: bool) {
        if value.list("metadata.ownerReferences").len() < 2 {
            return;
        }
        let mut seen = BTreeSet::new();
        let mut repeated = Vec::new();
        value.retain("metadata.ownerReferences", |owner| {
            let is_new = seen.insert(owner.to_string());
            repeated.extend((!is_new).then(|| owner.text("uid").to_owned()));
            is_new
        });
        if !repeated.is_empty() {
            self.warn(format!(
                ".metadata.ownerReferences contains duplicate entries{}; API server dedups owner references in \
                 1.20+, and may reject such requests as early as 1.24; please fix your requests; duplicate UID(s) \
                 observed: {}",
                if after_admission { " after mutating admission happens" } else { "" },
                repeated.join(", ")
            ));
        }
    }

    pub(super) fn prepare_create(&self, value: &mut Value) -> Result<()> {
        let kind = &self.resource.kind;
        let rules = &self.resource.rules;
        value.set("metadata.uid", self.server.new_uid());
        value.set("metadata.creationTimestamp", self.server.now());
        if self.resource.subresource("status").is_some() && !rules.created_with_status {
            value.copy_from(kind.zero(), "status");
        }
        if !rules.generation.is_empty() {
            value.set("metadata.generation", 1);
        }
        self.drop_gated_off(value, true);
        (rules.prepare)(self, value, None)?;
        self.validate(value, None)?;
        (rules.finish)(value);
        Ok(())
    }

    pub(super) fn prepare_update(&self, value: &mut Value, old: &Value) -> Result<()> {
        let rules = &self.resource.rules;
        for path in ["metadata.generation", "metadata.creationTimestamp"] {
            value.copy_from(old, path);
        }
        for path in ["metadata.uid", "metadata.deletionGracePeriodSeconds"] {
            if !value.has(path) {
                value.copy_from(old, path);
            }
        }
        if old.is_terminating() {
            value.copy_from(old, "metadata.deletionTimestamp");
        }
        self.drop_gated_off(value, false);
        if self.subresource == "status" {
            kinds::restore(value, old, rules.status_keeps);
            (rules.prepare_status)(self, value, old)?;
        } else {
            if self.resource.subresource("status").is_some() && self.subresource != "approval" {
                value.copy_from(old, "status");
            }
            (rules.prepare)(self, value, Some(old))?;
            if rules.generation.iter().any(|path| kinds::differs(value, old, path)) {
                value.set("metadata.generation", old.int("metadata.generation") + 1);
            }
        }
        self.validate(value, Some(old))?;
        (rules.finish)(value);
        Ok(())
    }

    fn drop_gated_off(&self, value: &mut Value, is_new: bool) {
        let rules = &self.resource.rules;
        rules.gated_off.iter().for_each(|path| gates::drop_field(value, path));
        // A write to `status` gets the old spec back.
        if let Some(spec) = rules.pod_spec.filter(|_| self.subresource != "status").and_then(|path| value.at_mut(path))
        {
            gates::drop_from_pod_spec(spec);
            // An empty overhead matters only to the admission of a new pod, which refuses it.
            let is_admitted = is_new && rules.pod_spec == Some("spec");
            if !is_admitted && spec.entries("overhead").next().is_none() {
                spec.unset("overhead");
            }
        }
    }

    fn validate(&self, value: &Value, old: Option<&Value>) -> Result<()> {
        let kind = &self.resource.kind;
        let rules = &self.resource.rules;
        let report = Report::default();
        let typed = Typed { value, shape: kind.shape() };
        let object = if kind.custom().is_some() { report.root(value) } else { report.built_in(&typed) };
        meta::validate(&object.get("metadata"), self.resource, old.map(|old| &old["metadata"]));
        let of_part = rules.validate_parts.iter().find(|(name, _)| *name == self.subresource);
        match (kind.custom(), old, of_part) {
            (Some(version), ..) => {
                let excused = version.validate(kind, &object, old, self.subresource == "status");
                self.warnings.lock().extend(excused);
            }
            (None, Some(old), _) if self.subresource == "status" => (rules.validate_status)(&object, old),
            (None, Some(old), Some((_, validate))) => validate(&object, old),
            (None, ..) => (rules.validate)(&object, old),
        }
        Subject::new(&self.resource.storage_kind().group, value.text("kind"), value.name())
            .check(&report.errors.take())?;
        self.warnings.lock().append(&mut report.warnings.take());
        Ok(())
    }

    /// etcd's own limit on a value, which the real server passes on.
    pub(super) fn check_size(stored: &crate::store::Stored) -> Result<()> {
        if stored.json.len() > 3 << 19 {
            Err(ApiError::unclassified("etcdserver: request is too large"))
        } else {
            Ok(())
        }
    }
}
