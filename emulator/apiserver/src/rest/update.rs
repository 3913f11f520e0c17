//! Changes an object, for a PUT and for every kind of PATCH.
//!
//! No lock is held meanwhile, as admission may wait for webhooks. If another write comes first, the
//! edit is made again on the newer object. An update that changes nothing is not stored, and one
//! that releases a terminating object deletes it.
//!
//! Upstream: `k8s.io/apiserver/pkg/endpoints/handlers/update.go`,
//! `k8s.io/apiserver/pkg/registry/generic/registry/store.go`.

use std::sync::Arc;

use futures::FutureExt;
use serde_json::Value;

use super::edit::Edit;
use super::{create, scale};
use crate::admission::{self, Operation};
use crate::call::Call;
use crate::field::FieldError;
use crate::json::Json;
use crate::ownership::{Object, entry};
use crate::request::Target;
use crate::status::{ApiError, Result};
use crate::store::{ChangeKind, Stored};
use crate::{auth, convert, strategy};

/// Returns the object, and whether it was created.
pub(super) async fn update(call: Call<'_>, edit: &Edit<'_>) -> Result<(Arc<Stored>, bool)> {
    let warned = call.warnings.lock().len();
    loop {
        // Only the warnings of the last attempt count.
        call.warnings.lock().truncate(warned);
        match call.current() {
            Some(current) => {
                if let Some(stored) = attempt(call, edit, current).await? {
                    return Ok((stored, false));
                }
            }
            None => match create_instead(call, edit).boxed().await {
                // Another request has created the object meanwhile, so update that one.
                Err(error) if error.reason == "AlreadyExists" && call.current().is_some() => {}
                created => return Ok((created?, true)),
            },
        }
    }
}

/// Creates the object that an update does not find. An apply may always do so, and a PUT only for
/// some kinds.
async fn create_instead(call: Call<'_>, edit: &Edit<'_>) -> Result<Arc<Stored>> {
    if let Edit::Replace(sent) = edit {
        check_uid(&call, &sent.value, "")?;
    }
    let may_create = matches!(edit, Edit::Apply(_)) || strategy::of(call.resource).create_on_update;
    if !call.subresource.is_empty() || !may_create {
        return Err(call.subject().not_found());
    }
    let mut object = edit.produce(&call, None)?;
    let group = &*call.resource.kind.group;
    let resource = &*call.resource.plural;
    let target = Target {
        verb: "create",
        group,
        resource,
        namespace: call.namespace,
        name: call.name,
        ..Target::default()
    };
    auth::authorize(call.server, call.user, &target)?;
    create::clear_system_fields(&mut object.value);
    object.value.unset("metadata.resourceVersion");
    create::create(call, object).await
}

fn check_uid(call: &Call, sent: &Value, actual: &str) -> Result<()> {
    match sent.text("metadata.uid") {
        uid if uid.is_empty() || uid == actual => Ok(()),
        uid => Err(call.uid_conflict(uid, actual)),
    }
}

impl Call<'_> {
    pub(super) fn uid_conflict(&self, wanted: &str, actual: &str) -> ApiError {
        let group = if self.resource.definition.is_some() {
            format!("{}/", self.resource.kind.group)
        } else {
            String::new()
        };
        self.subject().conflict(format_args!(
            "StorageError: invalid object, Code: 4, Key: /registry/{group}{}/{}, ResourceVersion: 0, \
             AdditionalErrorMsg: Precondition failed: UID in precondition: {wanted}, UID in object meta: {actual}",
            self.resource.plural,
            crate::store::key(self.namespace, self.name)
        ))
    }
}

/// Makes the edit on `current` and stores the result. `None` means that another write came first.
async fn attempt(
    call: Call<'_>,
    edit: &Edit<'_>,
    current: Arc<Stored>,
) -> Result<Option<Arc<Stored>>> {
    let old = convert::view(call.server, call.resource, current.clone())
        .await?
        .object();
    let old_scale = (call.subresource == "scale").then(|| scale::for_update(&call, &old));
    let before = old_scale.as_ref().unwrap_or(&old);
    if let Edit::Replace(sent) = edit {
        check_uid(&call, &sent.value, old.value.text("metadata.uid"))?;
    }
    let mut new = edit.produce(&call, Some(before))?;
    if matches!(edit, Edit::Replace(_)) {
        call.drop_repeated_owners(&mut new.value, false);
    }
    admission::mutate(call, Operation::Update, &mut new, before).await?;
    call.drop_repeated_owners(&mut new.value, true);
    let mut new_scale = None;
    if old_scale.is_some() {
        let parent = scale::applied_to(&call, &new, &old)?;
        new_scale = Some(std::mem::replace(&mut new, parent));
    }

    check_version(&call, &mut new.value, current.resource_version)?;
    call.prepare_update(&mut new.value, &old.value)?;
    admission::validate(
        call,
        Operation::Update,
        new_scale.as_ref().unwrap_or(&new),
        before,
    )
    .await?;

    // A write that changes nothing keeps the owners' old times, so that it is not stored.
    if entry::equal_but_for_times(&new.managed, &old.managed) && new.value == old.value {
        new.managed = old.managed;
    }
    let encoded = convert::for_storage(call.server, call.resource, &new).await?;
    Ok(if is_released(&new) {
        // Watchers see the last stored state go, and the writer sees what it wrote.
        call.commit(ChangeKind::Deleted, &current, current.resource_version)
            .map(|_| encoded.with_version(current.resource_version))
    } else if encoded.equals_but_for_version(&current) {
        Some(current)
    } else {
        call.commit(ChangeKind::Modified, &encoded, current.resource_version)
    })
}

fn check_version(call: &Call, value: &mut Value, current: u64) -> Result<()> {
    let text = value.text("metadata.resourceVersion");
    let version = if text.is_empty() {
        Ok(0)
    } else {
        text.parse::<u64>()
    };
    match version {
        Ok(version) if version == current => {}
        Ok(0) if strategy::of(call.resource).update_needs_version => {
            let problem = FieldError::invalid(
                "metadata.resourceVersion",
                0,
                "must be specified for an update",
            );
            return Err(call.subject().invalid(&[problem]));
        }
        Ok(0) => value.set("metadata.resourceVersion", current.to_string()),
        Ok(_) => return Err(call.subject().modified()),
        Err(_) => {
            return Err(ApiError::unclassified(format_args!(
                "strconv.ParseUint: parsing {text:?}: invalid syntax"
            )));
        }
    }
    Ok(())
}

/// Whether nothing holds back a deletion that was asked for earlier.
fn is_released(Object { value, .. }: &Object) -> bool {
    value.is_terminating()
        && value.list("metadata.finalizers").is_empty()
        && value.int("metadata.deletionGracePeriodSeconds") == 0
        && !(value["kind"] == "Namespace"
            && value["apiVersion"] == "v1"
            && value.has("spec.finalizers"))
}
