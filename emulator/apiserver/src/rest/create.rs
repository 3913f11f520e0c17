//! Creates an object, for a POST or for an update that finds none.
//!
//! The name is generated after mutating admission, so those webhooks see only the prefix. The store
//! then decides whether the name is free.
//!
//! Upstream: `k8s.io/apiserver/pkg/endpoints/handlers/create.go`,
//! `k8s.io/apiserver/pkg/registry/generic/registry/store.go`.

use std::sync::Arc;

use serde_json::Value;

use super::Payload;
use super::prepare::SYSTEM_FIELDS;
use crate::admission::{self, Operation};
use crate::call::Call;
use crate::convert;
use crate::json::Json;
use crate::ownership::Object;
use crate::status::{ApiError, Result};
use crate::store::{ChangeKind, Stored};

pub(super) async fn post(call: Call<'_>, payload: Payload<'_>) -> Result<Arc<Stored>> {
    let mut sent = call.decode(payload)?;
    clear_system_fields(&mut sent.value);
    call.drop_repeated_owners(&mut sent.value, false);
    create(call, call.record(None, sent)).await
}

pub(super) fn clear_system_fields(value: &mut Value) {
    for path in SYSTEM_FIELDS {
        value.unset(path);
    }
}

pub(super) async fn create(call: Call<'_>, mut object: Object) -> Result<Arc<Stored>> {
    let none = Object::default();
    let sent_name = object.value.name().to_owned();
    admission::mutate(
        Call {
            name: &sent_name,
            ..call
        },
        Operation::Create,
        &mut object,
        &none,
    )
    .await?;
    call.drop_repeated_owners(&mut object.value, true);
    if object.value.name().is_empty() && object.value.has("metadata.generateName") {
        object.value.set(
            "metadata.name",
            generate_name(&call, object.value.text("metadata.generateName")),
        );
    }
    let name = object.value.name().to_owned();
    let call = Call {
        name: &name,
        ..call
    };
    // A service is tried again when another has taken its address meanwhile.
    let unprepared = (call.resource.collection == "services").then(|| object.value.clone());
    loop {
        call.prepare_create(&mut object.value)?;
        admission::validate(call, Operation::Create, &object, &none).await?;
        if !["", "0"].contains(&object.value.text("metadata.resourceVersion")) && !call.dry_run {
            return Err(ApiError::unclassified(
                "resourceVersion should not be set on objects to be created",
            ));
        }
        let encoded = convert::for_storage(call.server, call.resource, &object).await?;
        // A dry run's commit always succeeds, so it must look for a clash of names itself.
        let would_clash = call.dry_run && call.current().is_some();
        if !would_clash && let Some(stored) = call.commit(ChangeKind::Added, &encoded, 0) {
            return Ok(stored);
        }
        let current = call.current();
        if let (None, Some(unprepared)) = (&current, &unprepared) {
            object.value.clone_from(unprepared);
            continue;
        }
        let mut error = call.subject().already_exists();
        if current.is_some_and(|current| current.terminating) {
            error.message.insert_str(0, "object is being deleted: ");
        }
        return Err(error);
    }
}

fn generate_name(call: &Call, prefix: &str) -> String {
    // With the five random characters, the name must fit in 63.
    let prefix = &prefix[..prefix.floor_char_boundary(58)];
    loop {
        let name = call.server.with_random_suffix(prefix);
        if call
            .server
            .get(&call.resource.collection, call.namespace, &name)
            .is_none()
        {
            return name;
        }
    }
}
