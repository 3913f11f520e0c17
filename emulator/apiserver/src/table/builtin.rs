//! The columns of built-in kinds.

use jiff::Timestamp;
use serde_json::Value;

use super::{Cells, column};
use crate::json::Json;
use crate::registry::Kind;

pub(super) fn printer(_: &Kind, _: Timestamp) -> (Vec<Value>, Cells) {
    let columns = vec![column("Name", "string", "name", 0), column("Created At", "date", "", 0)];
    (columns, Box::new(|object| vec![object.name().into(), object.at("metadata.creationTimestamp").clone()]))
}
