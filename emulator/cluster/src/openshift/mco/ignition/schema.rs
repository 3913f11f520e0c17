//! The fields of Ignition's version 3, and the minor version that added each.
//!
//! Ignition decodes with Go's JSON package, so the case of a key does not matter. A key that the
//! config's version does not know is dropped, with a warning that the render controller never
//! shows.
//!
//! Upstream: `coreos/ignition/v2/config/v3_5/types/schema.go`, and the same file of each earlier
//! version.

use serde_json::{Map, Value};

const RESOURCE: &[&str] = &["source", "compression", "verification", "httpHeaders"];

/// The fields of the object under `key`, or of each entry if that is a list. The empty key is the
/// top of the config.
fn fields_under(key: &str) -> &'static [&'static str] {
    match key {
        "" => &[
            "ignition",
            "passwd",
            "storage",
            "systemd",
            "kernelArguments",
        ],
        "kernelArguments" => &["shouldExist", "shouldNotExist"],

        "ignition" => &["version", "config", "security", "timeouts", "proxy"],
        "config" => &["merge", "replace"],
        "security" => &["tls"],
        "tls" => &["certificateAuthorities"],
        "timeouts" => &["httpResponseHeaders", "httpTotal"],
        "proxy" => &["httpProxy", "httpsProxy", "noProxy"],
        "merge" | "replace" | "certificateAuthorities" | "contents" | "append" | "keyFile" => {
            RESOURCE
        }
        "verification" => &["hash"],
        "httpHeaders" => &["name", "value"],

        "passwd" => &["users", "groups"],
        "users" => &[
            "name",
            "passwordHash",
            "sshAuthorizedKeys",
            "uid",
            "gecos",
            "homeDir",
            "noCreateHome",
            "primaryGroup",
            "groups",
            "noUserGroup",
            "noLogInit",
            "shell",
            "system",
            "shouldExist",
        ],
        "groups" => &["name", "gid", "passwordHash", "system", "shouldExist"],

        "storage" => &[
            "files",
            "directories",
            "links",
            "disks",
            "filesystems",
            "raid",
            "luks",
        ],
        "files" => &[
            "path",
            "overwrite",
            "user",
            "group",
            "mode",
            "contents",
            "append",
        ],
        "directories" => &["path", "overwrite", "user", "group", "mode"],
        "links" => &["path", "overwrite", "user", "group", "target", "hard"],
        "user" | "group" => &["id", "name"],
        "disks" => &["device", "wipeTable", "partitions"],
        "partitions" => &[
            "label",
            "number",
            "sizeMiB",
            "startMiB",
            "typeGuid",
            "guid",
            "wipePartitionEntry",
            "shouldExist",
            "resize",
        ],
        "filesystems" => &[
            "device",
            "format",
            "path",
            "label",
            "uuid",
            "options",
            "wipeFilesystem",
            "mountOptions",
        ],
        "raid" => &["name", "level", "devices", "spares", "options"],
        "luks" => &[
            "name",
            "device",
            "label",
            "uuid",
            "options",
            "wipeVolume",
            "keyFile",
            "clevis",
            "discard",
            "openOptions",
            "cex",
        ],
        "clevis" => &["tang", "tpm2", "threshold", "custom"],
        "tang" => &["url", "thumbprint", "advertisement"],
        "custom" => &["pin", "config", "needsNetwork"],
        "cex" => &["enabled"],

        "systemd" => &["units"],
        "units" => &["name", "enabled", "mask", "contents", "dropins"],
        "dropins" => &["name", "contents"],
        _ => &[],
    }
}

/// The minor version that added `field` under the key `parent`.
fn first_minor(parent: &str, field: &str) -> u8 {
    match (parent, field) {
        (_, "httpHeaders") | ("ignition", "proxy") | ("filesystems", "mountOptions") => 1,
        ("users" | "groups", "shouldExist") | ("storage", "luks") | ("partitions", "resize") => 2,
        ("", "kernelArguments") => 3,
        ("luks", "discard" | "openOptions") | ("tang", "advertisement") => 4,
        ("luks", "cex") => 5,
        _ => 0,
    }
}
/// The document without what version 3.`minor` does not know, and without nulls and empty sections.
pub(super) fn known_part(document: &Value, minor: u8) -> Value {
    known_under("", document, minor)
}

fn known_under(key: &str, value: &Value, minor: u8) -> Value {
    match value {
        Value::Array(entries) => entries
            .iter()
            .map(|entry| known_under(key, entry, minor))
            .collect(),
        Value::Object(given) => {
            let mut known = Map::new();
            for (written, value) in given {
                let Some(name) = field_name(key, written, minor) else {
                    continue;
                };
                let value = known_under(name, value, minor);
                if !is_empty(&value) {
                    known.insert(name.to_owned(), value);
                }
            }
            Value::Object(known)
        }
        scalar => scalar.clone(),
    }
}

fn field_name(parent: &str, written: &str, minor: u8) -> Option<&'static str> {
    let name = *fields_under(parent)
        .iter()
        .find(|name| name.eq_ignore_ascii_case(written))?;
    (first_minor(parent, name) <= minor).then_some(name)
}

fn is_empty(value: &Value) -> bool {
    value.is_null()
        || value.as_array().is_some_and(Vec::is_empty)
        || value.as_object().is_some_and(Map::is_empty)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn case_is_ignored_and_unknown_newer_and_empty_fields_are_dropped() {
        let document = json!({
            "systemD": {"units": [{"name": "a.service", "enable": true, "dropins": null}]},
            "kernelArguments": {"shouldExist": ["a"]},
            "passwd": {"users": []},
        });
        let units = json!({"units": [{"name": "a.service"}]});
        assert_eq!(known_part(&document, 2), json!({"systemd": units}));
        assert_eq!(
            known_part(&document, 3),
            json!({"systemd": units, "kernelArguments": {"shouldExist": ["a"]}})
        );
    }
}
