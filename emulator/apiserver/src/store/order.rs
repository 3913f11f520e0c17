//! Writes the fields of a built-in type in the order of its Go struct, as kube-apiserver does.
//!
//! The keys of maps, and all those of a custom resource, stay in alphabetical order.

use serde_json::Value;

use crate::json::{self, Json};
use crate::registry::{Kind, builtin_kind};
use crate::schema::Shape;

/// The shape of a whole object, if it is of a built-in kind.
pub(super) fn shape_of(object: &Value) -> &'static Shape {
    builtin_kind(object.text("apiVersion"), object.text("kind")).map_or(&Shape::Any, Kind::shape)
}

pub(super) struct Member<'a> {
    pub(super) key: &'a str,
    pub(super) value: &'a Value,
    shape: &'a Shape,
    position: usize,
}

/// The fields of `object`, in the order in which they are written.
pub(super) fn members<'a>(shape: &'a Shape, object: &'a Value) -> Vec<Member<'a>> {
    let definition = shape.as_struct();
    let mut members = Vec::with_capacity(object.as_object().map_or(0, |map| map.len()));
    for (key, value) in object.entries("") {
        members.push(
            match definition.and_then(|definition| definition.property(key)) {
                Some(property) => Member {
                    key,
                    value,
                    shape: &property.shape,
                    position: property.encoding.position,
                },
                None => Member {
                    key,
                    value,
                    shape: shape.member_or_any(key),
                    position: usize::MAX,
                },
            },
        );
    }
    members.sort_by_key(|member| member.position);
    members
}

impl Member<'_> {
    /// Writes `"key":value`, and returns where the value starts.
    pub(super) fn write(&self, out: &mut Vec<u8>) -> usize {
        json::write(out, self.key);
        out.push(b':');
        let start = out.len();
        write(out, self.shape, self.value);
        start
    }
}

fn write(out: &mut Vec<u8>, shape: &Shape, value: &Value) {
    match (shape, value) {
        (Shape::Named(..) | Shape::Object(_), Value::Object(map)) if !map.is_empty() => {
            for (index, member) in members(shape, value).iter().enumerate() {
                out.push(if index == 0 { b'{' } else { b',' });
                member.write(out);
            }
            out.push(b'}');
        }
        (Shape::List(list), Value::Array(items)) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                out.push(if index == 0 { b'[' } else { b',' });
                write(out, &list.items, item);
            }
            out.push(b']');
        }
        _ => json::write(out, value),
    }
}
