//! Creating an object.

use std::sync::Arc;

use serde_json::Value;

use super::prepare::SYSTEM_FIELDS;
use super::{Call, Payload, convert};
use crate::admission::{self, Operation};
use crate::json::Json;
use crate::status::{ApiError, Result};
use crate::store::{ChangeKind, Object, Stored};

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
    admission::mutate(Call { name: &sent_name, ..call }, Operation::Create, &mut object, &none).await?;
    call.drop_repeated_owners(&mut object.value, true);
    if object.value.name().is_empty() && object.value.has("metadata.generateName") {
        object.value.set("metadata.name", generate_name(&call, object.value.text("metadata.generateName")));
    }
    let name = object.value.name().to_owned();
    let call = Call { name: &name, ..call };
    // A service is tried again when another has taken its address meanwhile.
    let unprepared = (call.resource.collection == "services").then(|| object.value.clone());
    loop {
        call.prepare_create(&mut object.value)?;
        admission::validate(call, Operation::Create, &object, &none).await?;
        if !["", "0"].contains(&object.value.text("metadata.resourceVersion")) && !call.dry_run {
            return Err(ApiError::unclassified("resourceVersion should not be set on objects to be created"));
        }
        let encoded = convert::for_storage(&call, &object).await?;
        if !(call.dry_run && call.current().is_some())
            && let Some(stored) = call.commit(ChangeKind::Added, &encoded, 0)
        {
            return Ok(stored);
        }
        let mut error = call.subject().already_exists();
        match (call.current(), &unprepared) {
            (None, Some(unprepared)) => object.value.clone_from(unprepared),
            (current, _) => {
                if current.is_some_and(|current| current.terminating) {
                    error.message.insert_str(0, "object is being deleted: ");
                }
                return Err(error);
            }
        }
    }
}

fn generate_name(call: &Call, prefix: &str) -> String {
    let prefix = &prefix[..prefix.floor_char_boundary(58)];
    loop {
        let name = call.server.with_random_suffix(prefix);
        if call.server.get(&call.resource.collection, call.namespace, &name).is_none() {
            return name;
        }
    }
}
