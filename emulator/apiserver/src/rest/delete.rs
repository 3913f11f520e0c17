//! Deletes objects, with preconditions, grace periods, finalizers and propagation policies.
//!
//! A deletion first marks the object, and removes it only if nothing holds it back. Otherwise the
//! object goes with the later update that takes away its last finalizer. Dependents are left to the
//! garbage collector.
//!
//! Upstream: `k8s.io/apiserver/pkg/endpoints/handlers/delete.go`,
//! `k8s.io/apiserver/pkg/registry/rest/delete.go`,
//! `k8s.io/apiserver/pkg/registry/generic/registry/store.go`.

use std::sync::Arc;

use http::Response;
use jiff::{SignedDuration, Timestamp};
use kubestage_sim::Body;
use serde_json::{Value, json};

use super::{Page, Payload, list};
use crate::admission::{self, Operation};
use crate::call::Call;
use crate::field::Report;
use crate::helpers::set_deadline;
use crate::json::{self, Json};
use crate::ownership::Object;
use crate::schema::{builtin, normalize};
use crate::status::{self, ApiError, Result, Subject};
use crate::store::{ChangeKind, Stored};
use crate::{convert, crd, strategy};

const ORPHAN: &str = "orphan";
const FOREGROUND: &str = "foregroundDeletion";

pub(super) async fn serve(call: Call<'_>, payload: Payload<'_>) -> Result<Response<Body>> {
    let options = read_options(&call, payload)?;
    let call = Call {
        dry_run: options.has("dryRun"),
        ..call
    };
    if call.name.is_empty() {
        return delete_collection(call, &options).await;
    }
    let (stored, gone) = delete(call, &options).await?;
    if !gone || strategy::of(call.resource).returns_deleted {
        let code = if !gone && options["orphanDependents"] == false {
            202
        } else {
            200
        };
        return call.reply(code, stored).await;
    }
    let mut status = status::success();
    status["details"] = call.subject().details();
    status["details"]["uid"] = stored.value()["metadata"]["uid"].take();
    Ok(call.format.status(200, &status))
}

async fn delete_collection(call: Call<'_>, options: &Value) -> Result<Response<Body>> {
    let page = list::page(&call).await?;
    for item in &page.items {
        match delete(
            Call {
                name: item.name(),
                ..call
            },
            options,
        )
        .await
        {
            Err(error) if error.code != 404 => return Err(error),
            _ => {}
        }
    }
    call.format.list(
        call.resource,
        &Page {
            remaining: None,
            ..page
        },
        call.server.clock.now(),
    )
}

/// The options come from the body if there is one, and otherwise from the query.
fn read_options(call: &Call, payload: Payload) -> Result<Value> {
    let shape = builtin::meta("DeleteOptions");
    let query = call.query;
    let mut options = json!({});
    if payload.bytes.is_empty() {
        for value in query.all("dryRun") {
            options.push("dryRun", value);
        }
        options.set("gracePeriodSeconds", query.int("gracePeriodSeconds")?);
        options.set("propagationPolicy", query.find("propagationPolicy"));
        options.set("orphanDependents", query.switch("orphanDependents"));
        options.set("preconditions.uid", query.find("uid"));
    } else {
        options = payload
            .parse(&shape)?
            .map_err(ApiError::unclassified)?
            .value;
        normalize::without_defaults(&shape, &mut options).map_err(ApiError::bad_request)?;
    }
    check_options(options)
}

pub(super) fn check_options(mut options: Value) -> Result<Value> {
    options.set("kind", "DeleteOptions");
    options.set("apiVersion", "meta.k8s.io/v1");
    let report = Report::default();
    let root = report.root(&options);
    if let Some(policy) = root.find("propagationPolicy") {
        if root.has("orphanDependents") {
            policy.invalid("orphanDependents and deletionPropagation cannot be both set");
        }
        if !["Foreground", "Background", "Orphan"].contains(&policy.str()) {
            policy.unsupported(&["Foreground", "Background", "Orphan", "nil"]);
        }
    }
    if options.texts("dryRun").any(|value| value != "All") {
        root.get("dryRun").unsupported(&["All"]);
    }
    Subject::new("meta.k8s.io", "DeleteOptions", "").check(&report.errors.take())?;
    Ok(options)
}

/// Returns the object, and whether it is gone.
pub(super) async fn delete(call: Call<'_>, options: &Value) -> Result<(Arc<Stored>, bool)> {
    admission::mutate(
        call,
        Operation::Delete(options),
        &mut Object::default(),
        &Object::default(),
    )
    .await?;
    loop {
        let mut current = call.require()?;
        let old = convert::view(call.server, call.resource, current.clone())
            .await?
            .object();
        check_preconditions(&call, options, &old.value)?;
        admission::validate(call, Operation::Delete(options), &Object::default(), &old).await?;

        let mut new = old.clone();
        let gone = mark(&call, options, &mut new.value);
        if new.value != old.value {
            let marked = convert::for_storage(call.server, call.resource, &new).await?;
            let Some(marked) = call.commit(ChangeKind::Modified, &marked, current.resource_version)
            else {
                continue;
            };
            current = marked;
        }
        if !gone {
            return Ok((current, false));
        }
        if let Some(last) = call.commit(ChangeKind::Deleted, &current, current.resource_version) {
            return Ok((last, true));
        }
    }
}

fn check_preconditions(call: &Call, options: &Value, object: &Value) -> Result<()> {
    for (field, label, hint) in [
        ("uid", "UID", "deleted and then recreated"),
        ("resourceVersion", "ResourceVersion", "modified"),
    ] {
        let actual = object["metadata"].text(field);
        if let Some(wanted) = options["preconditions"][field]
            .as_str()
            .filter(|wanted| *wanted != actual)
        {
            return Err(call.resource.kind.subject(call.name).conflict(format_args!(
                "the {label} in the precondition ({wanted}) does not match the {label} in record ({actual}). \
                 The object might have been {hint}"
            )));
        }
    }
    Ok(())
}

/// Records on the object that its deletion was asked for, and says whether it can go at once.
fn mark(call: &Call, options: &Value, value: &mut Value) -> bool {
    let now = call.server.clock.now();
    match call.resource.collection.as_str() {
        "namespaces" if value.has("spec.finalizers") || !value.is_terminating() => {
            value.set_default("metadata.deletionTimestamp", json::timestamp(now));
            value.set("status.phase", "Terminating");
            set_propagation(call, options, value);
            return !value.has("spec.finalizers") && !value.has("metadata.finalizers");
        }
        crd::DEFINITIONS if !value.is_terminating() => {
            crd::begin_deletion(value, &json::timestamp(now));
            return false;
        }
        "pods" => {
            let is_in_effect = start_grace(options, value, now);
            if !is_in_effect {
                return false;
            }
        }
        _ => {}
    }
    set_propagation(call, options, value);
    let held = value.has("metadata.finalizers");
    let graceful = value.int("metadata.deletionGracePeriodSeconds") > 0;
    if held && !graceful {
        set_deadline(value, now, 0);
    }
    !held && !graceful
}

/// Starts or shortens a pod's grace period. False means that one is running and this request
/// changes nothing.
fn start_grace(options: &Value, pod: &mut Value, now: Timestamp) -> bool {
    let asked = options["gracePeriodSeconds"]
        .as_i64()
        .map(|grace| if grace < 0 { 1 } else { grace });
    if !pod.is_terminating() {
        let runs = pod.has("spec.nodeName")
            && !["Succeeded", "Failed"].contains(&pod.text("status.phase"));
        let grace = if runs {
            asked.unwrap_or(pod.int("spec.terminationGracePeriodSeconds"))
        } else {
            0
        };
        set_deadline(pod, now, grace);
        return true;
    }
    let running = pod.int("metadata.deletionGracePeriodSeconds");
    let Some(grace) = asked.filter(|grace| *grace < running) else {
        return running == 0;
    };
    let deadline: Timestamp = pod
        .text("metadata.deletionTimestamp")
        .parse()
        .unwrap_or(now);
    let start = deadline
        .saturating_sub(SignedDuration::from_secs(running))
        .unwrap_or(now);
    // The shorter period counts from the first deletion. If it has already run out, the pod gets at
    // most one more second.
    match now.duration_since(start).as_secs() > grace {
        true => set_deadline(pod, now, grace.min(1)),
        false => set_deadline(pod, start, grace),
    }
    true
}

/// Leaves the finalizer that tells the garbage collector what to do with dependents.
fn set_propagation(call: &Call, options: &Value, value: &mut Value) {
    let present = [ORPHAN, FOREGROUND]
        .into_iter()
        .find(|finalizer| value.lists("metadata.finalizers", finalizer));
    let orphans = strategy::of(call.resource).orphans_by_default;
    let wanted = match (
        options["orphanDependents"].as_bool(),
        options.text("propagationPolicy"),
    ) {
        _ if call.resource.collection == "events" => return,
        (Some(true), _) | (_, "Orphan") => Some(ORPHAN),
        (Some(false), _) | (_, "Background") => None,
        (_, "Foreground") => Some(FOREGROUND),
        _ => {
            if call.resource.collection == "jobs.batch"
                && options.text("propagationPolicy").is_empty()
            {
                call.warn(
                    "child pods are preserved by default when jobs are deleted; set propagationPolicy=Background \
                     to remove them or set propagationPolicy=Orphan to suppress this warning",
                );
            }
            present.or(orphans.then_some(ORPHAN))
        }
    };
    if wanted != present {
        value.retain("metadata.finalizers", |finalizer| {
            finalizer.as_str() != present
        });
        if let Some(finalizer) = wanted {
            value.push("metadata.finalizers", finalizer);
        }
    }
}
