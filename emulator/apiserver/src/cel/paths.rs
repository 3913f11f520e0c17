//! Finds the fields that an expression reads, which a report shows when the expression does not
//! hold.
//!
//! A path is a chain of field names that starts at one variable. Inside a macro, the fields that
//! are read from an item are added to the path of its list.

use cel::common::ast::LiteralValue;

use super::syntax::{Kind, Node};

/// The longest chains of field names that `node` selects on `variable`.
pub(super) fn selected(node: &Node, variable: &str) -> Vec<Vec<String>> {
    if let Some(path) = path_from(node, variable) {
        return if path.is_empty() {
            Vec::new()
        } else {
            vec![path]
        };
    }
    let mut paths = Vec::new();
    if let Kind::Loop(each) = &node.kind
        && each.value.is_none()
        && let Some(list) = path_from(&each.range, variable)
    {
        let of_items = each
            .filter
            .iter()
            .chain([&each.body])
            .flat_map(|part| selected(part, &each.variable));
        paths.extend(of_items.map(|path| [list.clone(), path].concat()));
    }
    paths.extend(
        node.children()
            .into_iter()
            .flat_map(|child| selected(child, variable)),
    );
    paths
}

/// The names by which `node` is reached from `variable`. Indexes into lists add none.
fn path_from(node: &Node, variable: &str) -> Option<Vec<String>> {
    let (parent, name) = match &node.kind {
        Kind::Name(name) => return (name == variable).then(Vec::new),
        Kind::Select(select) => (&select.operand, Some(select.field.as_str())),
        Kind::Call(call) => match (call.function.as_str(), &call.arguments[..]) {
            (
                "_[_]" | "_[?_]",
                [
                    list,
                    Node {
                        kind: Kind::Literal(LiteralValue::Int(_)),
                        ..
                    },
                ],
            ) => (list, None),
            ("_[_]" | "_[?_]", [map, key]) => (map, Some(key.as_text()?)),
            _ => return None,
        },
        _ => return None,
    };
    Some(
        path_from(parent, variable)?
            .into_iter()
            .chain(name.map(str::to_owned))
            .collect(),
    )
}
