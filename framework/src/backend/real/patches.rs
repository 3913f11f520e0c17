//! Keeps a patch from taking a workload's pods off the emulated nodes.
//!
//! The fence and the restraints change what a write spells out. But a patch can also remove what it
//! does not name. So it is first compared with the stored object, and made to put back what they
//! have added there.

use serde_json::Value;

use super::{Write, fence::pod_spec};

/// Whether a write is a patch of a workload that can remove what it does not name.
pub(super) fn can_remove_unnamed(write: &Write) -> bool {
    let Some(spec) = pod_spec(&write.target).filter(|_| !write.whole) else {
        return false;
    };
    write.body.is_array()
        || write.body.pointer(&format!("{spec}/nodeSelector")) == Some(&Value::Null)
}

/// Adds to such a patch whatever `confine` would add to its result. Says whether it changed the
/// patch.
pub(super) fn extend(write: &mut Write, stored: &Value, confine: impl FnOnce(&mut Write)) -> bool {
    let Some(spec) = pod_spec(&write.target) else {
        return false;
    };
    let selector = format!("{spec}/nodeSelector");
    if let Some(removal) = write.body.pointer_mut(&selector) {
        // Spell the removal out label by label. The patch can then also keep the fence's label.
        let labels = stored
            .pointer(&selector)
            .and_then(Value::as_object)
            .into_iter()
            .flatten();
        *removal = labels
            .map(|(label, _)| (label.clone(), Value::Null))
            .collect();
        confine(write);
        return true;
    }
    // The server refuses a JSON patch that cannot be read or applied, in its own words.
    let Ok(mut patch) = serde_json::from_value::<json_patch::Patch>(write.body.clone()) else {
        return false;
    };
    let mut patched = stored.clone();
    if json_patch::patch(&mut patched, &patch).is_err() {
        return false;
    }
    let mut result = Write {
        body: patched.clone(),
        whole: true,
        ..write.clone()
    };
    confine(&mut result);
    patch.0.extend(json_patch::diff(&patched, &result.body).0);
    write.body = serde_json::json!(patch);
    patched != result.body
}

#[cfg(test)]
mod tests {
    use http::Method;
    use serde_json::json;

    use super::*;
    use crate::backend::real::{
        Target,
        fence::{EMULATED, Fence},
    };

    fn with_selector(selector: Value) -> Value {
        json!({"spec": {"template": {"spec": {"nodeSelector": selector}}}})
    }

    fn extended(patch: Value, stored: &Value) -> Value {
        let target = Target::of("/apis/apps/v1/namespaces/n/deployments/d");
        let mut write = Write {
            method: Method::PATCH,
            target,
            body: patch,
            whole: false,
        };
        assert!(can_remove_unnamed(&write));
        assert!(extend(&mut write, stored, |write| assert!(
            Fence::around("real").confine(write)
        )));
        write.body
    }

    #[test]
    fn a_patch_that_removes_the_whole_node_selector_leaves_our_label() {
        let stored = with_selector(json!({"a": "b", EMULATED: "true"}));
        let expected = with_selector(json!({EMULATED: "true"}));

        let mut merged = stored.clone();
        json_patch::merge(&mut merged, &extended(with_selector(Value::Null), &stored));
        assert_eq!(merged, expected);

        let removal = json!([{"op": "remove", "path": "/spec/template/spec/nodeSelector"}]);
        let patch: json_patch::Patch = serde_json::from_value(extended(removal, &stored)).unwrap();
        let mut patched = stored;
        json_patch::patch(&mut patched, &patch).unwrap();
        assert_eq!(patched, expected);
    }
}
