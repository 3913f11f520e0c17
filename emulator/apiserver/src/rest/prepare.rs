//! The stage between mutating and validating admission.
//!
//! The server sets what only it may set, such as the UID and the generation, and puts back what the
//! request may not change. It then validates the object. The kind's strategy gives the details of
//! each step.
//!
//! Upstream: `k8s.io/apiserver/pkg/registry/rest/create.go`, `update.go`.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::call::Call;
use crate::field::{Report, Typed};
use crate::json::Json;
use crate::kinds::{gates, meta};
use crate::status::{Result, Subject};
use crate::{crd, strategy};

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
            if !is_new {
                repeated.push(owner.text("uid").to_owned());
            }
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
        let strategy = strategy::of(self.resource);
        value.set("metadata.uid", self.server.new_uid());
        value.set("metadata.creationTimestamp", self.server.now());
        if self.resource.subresource("status").is_some() && !strategy.created_with_status {
            value.copy_from(kind.zero(), "status");
        }
        if strategy.has_generation() {
            value.set("metadata.generation", 1);
        }
        self.drop_gated_off(value, true);
        (strategy.prepare)(self, value, None)?;
        self.validate(value, None)?;
        (strategy.finish)(value);
        Ok(())
    }

    pub(super) fn prepare_update(&self, value: &mut Value, old: &Value) -> Result<()> {
        let strategy = strategy::of(self.resource);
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
            strategy.restore_after_status_write(value, old);
            (strategy.prepare_status)(self, value, old)?;
        } else {
            if self.resource.subresource("status").is_some() && self.subresource != "approval" {
                value.copy_from(old, "status");
            }
            (strategy.prepare)(self, value, Some(old))?;
            if strategy.raises_generation(value, old) {
                value.set("metadata.generation", old.int("metadata.generation") + 1);
            }
        }
        self.validate(value, Some(old))?;
        (strategy.finish)(value);
        Ok(())
    }

    /// Drops the fields of features that are off.
    fn drop_gated_off(&self, value: &mut Value, is_new: bool) {
        let strategy = strategy::of(self.resource);
        for path in strategy.gated_off {
            gates::drop_field(value, path);
        }
        // A write to `status` gets the old spec back.
        if self.subresource == "status" {
            return;
        }
        let Some(spec) = strategy.pod_spec.and_then(|path| value.at_mut(path)) else {
            return;
        };
        gates::drop_from_pod_spec(spec);
        // An empty overhead matters only to the admission of a new pod, which refuses it.
        let is_new_pod = is_new && strategy.pod_spec == Some("spec");
        if !is_new_pod && spec.entries("overhead").next().is_none() {
            spec.unset("overhead");
        }
    }

    fn validate(&self, value: &Value, old: Option<&Value>) -> Result<()> {
        let kind = &self.resource.kind;
        let strategy = strategy::of(self.resource);
        let report = Report::default();
        let typed = Typed {
            value,
            shape: kind.shape(),
        };
        let object = if kind.custom().is_some() {
            report.root(value)
        } else {
            report.built_in(&typed)
        };
        meta::validate(
            &object.get("metadata"),
            self.resource,
            strategy.name,
            old.map(|old| &old["metadata"]),
        );
        let of_part = strategy
            .validate_parts
            .iter()
            .find(|(name, _)| *name == self.subresource);
        match (kind.custom(), old, of_part) {
            (Some(version), ..) => {
                let excused =
                    crd::validate_object(version, kind, &object, old, self.subresource == "status");
                self.warnings.lock().extend(excused);
            }
            (None, Some(old), _) if self.subresource == "status" => {
                (strategy.validate_status)(&object, old)
            }
            (None, Some(old), Some((_, validate))) => validate(&object, old),
            (None, ..) => (strategy.validate)(&object, old),
        }
        Subject::new(
            &self.resource.storage_kind().group,
            value.text("kind"),
            value.name(),
        )
        .check(&report.errors.take())?;
        self.warnings.lock().append(&mut report.warnings.take());
        Ok(())
    }
}
