//! ResourceQuota admission: charges a write to the quotas of its namespace, or refuses it.
//!
//! Only what the quota controller has put in a quota's status is enforced. A write is charged for
//! what it adds, and nothing is ever given back here: that too is the controller's job. It runs
//! after every other plugin and webhook, so that a refused write costs nothing.
//!
//! `usage` says what an object counts for, and `scopes` whether a quota covers it.
//!
//! Upstream: `k8s.io/apiserver/pkg/admission/plugin/resourcequota/controller.go`.

mod scopes;
mod usage;

use std::collections::BTreeSet;

use serde_json::Value;

use self::usage::Meter;
use super::plugins::forbidden;
use super::resources::Amounts;
use super::{Attributes, Operation};
use crate::json::Json;
use crate::registry::stored_as;
use crate::status::Result;

const QUOTAS: &str = "resourcequotas";

/// A quota that has a say in a write.
struct Quota {
    object: Value,
    /// Only the limits that the written kind can count against.
    hard: Amounts,
    used: Amounts,
}

/// Why a quota refuses a write.
#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error("failed quota: {quota}: must specify {missing}")]
    Unspecified { quota: String, missing: String },
    #[error("status unknown for quota: {quota}, resources: {resources}")]
    NotCounted { quota: String, resources: String },
    #[error("exceeded quota: {quota}, requested: {requested}, used: {used}, limited: {limited}")]
    Exceeded {
        quota: String,
        requested: String,
        used: String,
        limited: String,
    },
}

pub(super) fn charge(attributes: &Attributes) -> Result<()> {
    let call = &attributes.call;
    if call.namespace.is_empty()
        || call
            .server
            .store
            .lock()
            .all(QUOTAS, call.namespace)
            .next()
            .is_none()
    {
        return Ok(());
    }
    let Some(meter) = Meter::for_write(attributes) else {
        return Ok(());
    };
    // The lock keeps two concurrent writes from both getting the last of a quota.
    let _turn = call.server.controllers.lock();
    let charges = charges(attributes, meter)
        .map_err(|refusal| forbidden(call, &attributes.object.value, refusal))?;
    if call.dry_run {
        return Ok(());
    }
    for (name, charge) in charges {
        call.server
            .rewrite(stored_as(QUOTAS), call.namespace, &name, |quota| {
                let mut used = Amounts::read(quota.at("status.used"));
                used.add(&charge);
                quota.set(
                    "status.used",
                    Value::from_iter(used.0.iter().map(|(name, sum)| (name, sum.to_string()))),
                );
            });
    }
    Ok(())
}

/// What to add to each quota, by its name.
fn charges(attributes: &Attributes, meter: Meter) -> Result<Vec<(String, Amounts)>, Refusal> {
    let call = &attributes.call;
    let object = &attributes.object.value;
    let old = &attributes.old.value;
    let mut quotas = Vec::new();
    for quota in call.server.values(QUOTAS, call.namespace) {
        let mut hard = Amounts::read(quota.at("status.hard"));
        hard.0.retain(|name, _| meter.counts(name));
        if !hard.0.is_empty() && scopes::cover(&quota, meter, object) {
            let quota = Quota {
                hard,
                used: Amounts::read(quota.at("status.used")),
                object: quota,
            };
            quota.check_readiness(meter, object)?;
            quotas.push(quota);
        }
    }
    let now = call.server.clock.now();
    let mut charges = Vec::new();
    for quota in quotas {
        let mut charge = meter.usage(object, now);
        // An object that moves into a quota's scope is new to that quota.
        if matches!(attributes.operation, Operation::Update)
            && scopes::cover(&quota.object, meter, old)
        {
            for (name, paid) in meter.usage(old, now).0 {
                charge.0.entry(name).and_modify(|amount| *amount -= paid);
            }
        }
        charge
            .0
            .retain(|name, amount| amount.milli_value() > 0 && quota.hard.0.contains_key(name));
        // A status tells what has already happened, so it is counted but never refused.
        if call.subresource != "status" {
            quota.check_room(&charge)?;
        }
        if !charge.0.is_empty() {
            charges.push((quota.object.name().to_owned(), charge));
        }
    }
    Ok(charges)
}

impl Quota {
    /// Fails if the object does not say what the quota needs to know, or if the quota controller
    /// has not counted yet.
    fn check_readiness(&self, meter: Meter, object: &Value) -> Result<(), Refusal> {
        let quota = self.object.name().to_owned();
        let missing = if meter == Meter::Pod {
            self.unspecified(object)
        } else {
            Vec::new()
        };
        if !missing.is_empty() {
            return Err(Refusal::Unspecified {
                quota,
                missing: missing.join("; "),
            });
        }
        if self.hard.0.keys().any(|name| self.used.get(name).is_none()) {
            let resources: Vec<_> = self.hard.0.keys().map(String::as_str).collect();
            return Err(Refusal::NotCounted {
                quota,
                resources: resources.join(","),
            });
        }
        Ok(())
    }

    /// Under a quota on CPU or memory, every container must say how much it wants, unless the pod
    /// as a whole does.
    fn unspecified(&self, pod: &Value) -> Vec<String> {
        if pod.has("spec.resources.requests") || pod.has("spec.resources.limits") {
            return Vec::new();
        }
        let lines = self.hard.0.keys().filter_map(|name| {
            let (side, resource) = name.split_once('.').unwrap_or(("requests", name));
            let containers = pod
                .list("spec.containers")
                .iter()
                .chain(pod.list("spec.initContainers"));
            let silent =
                containers.filter(|container| container["resources"][side][resource].is_null());
            let silent = Vec::from_iter(
                silent
                    .map(|container| container.text("name"))
                    .collect::<BTreeSet<_>>(),
            );
            let is_required = ["cpu", "memory"].contains(&resource);
            (is_required && !silent.is_empty()).then(|| format!("{name} for: {}", silent.join(",")))
        });
        lines.collect()
    }

    fn check_room(&self, charge: &Amounts) -> Result<(), Refusal> {
        let of = |amounts: &Amounts, name: &str| amounts.get(name).unwrap_or_default();
        let is_exceeded =
            |name: &&String| of(&self.used, name) + of(charge, name) > of(&self.hard, name);
        let exceeded: Vec<_> = charge.0.keys().filter(is_exceeded).collect();
        if exceeded.is_empty() {
            return Ok(());
        }
        let list = |amounts: &Amounts| {
            exceeded
                .iter()
                .map(|name| format!("{name}={}", of(amounts, name)))
                .collect::<Vec<_>>()
                .join(",")
        };
        Err(Refusal::Exceeded {
            quota: self.object.name().to_owned(),
            requested: list(charge),
            used: list(&self.used),
            limited: list(&self.hard),
        })
    }
}
