//! Merges Ignition configs.
//!
//! The later config wins field by field, and list entries with the same path or name are merged
//! into one. So a file inherits what a later config does not say about it, such as its mode.
//!
//! Upstream: `coreos/ignition/v2/config/merge/merge.go`,
//! `openshift/machine-config-operator/pkg/controller/common/helpers.go` (`MergeMachineConfigs`).

use serde_json::{Value, json};

use super::{PATH_LISTS, identity, items, items_mut, schema, written_version};
use crate::Release;
use crate::release::Fact;

const FILES: &str = "/storage/files";

/// Merges configs that have been [`read`](super::read), in order.
pub(in crate::openshift::mco) fn merge(
    configs: impl IntoIterator<Item = Value>,
    release: &Release,
) -> Value {
    let mut merged = json!({});
    for config in configs {
        drop_replaced_paths(&mut merged, &config);
        if release.is(Fact::FILES_HAVE_THEIR_OWN_COMPRESSION) {
            forget_compression(&mut merged, &config);
        }
        merge_field("", &mut merged, config);
    }
    for file in items_mut(&mut merged, FILES).filter_map(Value::as_object_mut) {
        file.entry("overwrite").or_insert(Value::Bool(true));
    }
    merged["ignition"]["version"] = written_version(release).into();
    // A list may have lost its last entry.
    schema::known_part(&merged, u8::MAX)
}

/// Drops the files, directories and links whose path the later config uses for another of those
/// three.
fn drop_replaced_paths(earlier: &mut Value, later: &Value) {
    for list in PATH_LISTS {
        let Some(Value::Array(entries)) = earlier.pointer_mut(&format!("/storage/{list}")) else {
            continue;
        };
        let others = PATH_LISTS
            .iter()
            .filter(|other| **other != list)
            .flat_map(|other| items(&later["storage"][other]));
        entries.retain(|entry| others.clone().all(|other| other["path"] != entry["path"]));
    }
}

/// Clears the compression of the files that the later config repeats. Otherwise plain contents
/// would inherit it from the contents that they replace.
fn forget_compression(earlier: &mut Value, later: &Value) {
    for file in items_mut(earlier, FILES) {
        let comes_again = items(&later["storage"]["files"])
            .iter()
            .any(|other| other["path"] == file["path"]);
        if let Some(Value::Object(contents)) = file.get_mut("contents")
            && comes_again
        {
            contents.remove("compression");
        }
    }
}

fn merge_field(name: &str, earlier: &mut Value, later: Value) {
    match (earlier, later) {
        (Value::Object(earlier), Value::Object(later)) => {
            for (key, value) in later {
                merge_field(&key, earlier.entry(&key).or_insert(Value::Null), value);
            }
        }
        (Value::Array(earlier), Value::Array(later)) => {
            for entry in later {
                let own = identity(name, &entry);
                match earlier
                    .iter_mut()
                    .find(|old| own.is_some() && identity(name, old) == own)
                {
                    Some(old) => merge_field(name, old, entry),
                    None => earlier.push(entry),
                }
            }
        }
        (earlier, later) => *earlier = later,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn storage(release: &str, earlier: Value, later: Value) -> Value {
        let configs = [earlier, later].map(|storage| json!({"storage": storage}));
        merge(configs, &release.parse().unwrap())["storage"].take()
    }

    #[test]
    fn a_file_inherits_its_mode_and_in_older_releases_its_compression_too() {
        let packed = json!({
            "path": "/a",
            "mode": 256,
            "overwrite": false,
            "contents": {"source": "old", "compression": "gzip"}
        });
        let plain = json!({"path": "/a", "contents": {"source": "new"}});
        let on = |release| {
            storage(
                release,
                json!({"files": [packed]}),
                json!({"files": [plain]}),
            )["files"]
                .take()
        };
        assert_eq!(
            on("4.20"),
            json!([{"path": "/a", "mode": 256, "overwrite": false, "contents": {"source": "new"}}])
        );
        assert_eq!(
            on("4.19")[0]["contents"],
            json!({"source": "new", "compression": "gzip"})
        );
    }

    #[test]
    fn a_link_replaces_a_file_and_what_is_appended_adds_up() {
        let appends = json!({"path": "/b", "append": [{"source": "x"}]});
        let later = json!({"files": [appends], "links": [{"path": "/a"}]});
        let merged = storage("4.20", json!({"files": [{"path": "/a"}, appends]}), later);
        let file =
            json!({"path": "/b", "overwrite": true, "append": [{"source": "x"}, {"source": "x"}]});
        assert_eq!(merged, json!({"files": [file], "links": [{"path": "/a"}]}));
    }
}
