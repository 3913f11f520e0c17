//! The fields of Ignition's version 3, and the minor that brought each.
//!
//! Ignition decodes with Go's JSON package. So the case of a key does not matter, and one that the config's version does
//! not know is dropped, with a warning that the render controller never shows.

use serde_json::{Map, Value};

const RESOURCE: &str = "source compression verification httpHeaders:1";

/// The fields of the object, or of each entry of the list, under a key. A number after a field is its first minor.
fn fields_under(key: &str) -> &'static str {
    match key {
        "" => "ignition passwd storage systemd kernelArguments:3",
        "kernelArguments" => "shouldExist shouldNotExist",

        "ignition" => "version config security timeouts proxy:1",
        "config" => "merge replace",
        "security" => "tls",
        "tls" => "certificateAuthorities",
        "timeouts" => "httpResponseHeaders httpTotal",
        "proxy" => "httpProxy httpsProxy noProxy",
        "merge" | "replace" | "certificateAuthorities" | "contents" | "append" | "keyFile" => RESOURCE,
        "verification" => "hash",
        "httpHeaders" => "name value",

        "passwd" => "users groups",
        "users" => {
            "name passwordHash sshAuthorizedKeys uid gecos homeDir noCreateHome primaryGroup groups noUserGroup \
             noLogInit shell system shouldExist:2"
        }
        "groups" => "name gid passwordHash system shouldExist:2",

        "storage" => "files directories links disks filesystems raid luks:2",
        "files" => "path overwrite user group mode contents append",
        "directories" => "path overwrite user group mode",
        "links" => "path overwrite user group target hard",
        "user" | "group" => "id name",
        "disks" => "device wipeTable partitions",
        "partitions" => "label number sizeMiB startMiB typeGuid guid wipePartitionEntry shouldExist resize:2",
        "filesystems" => "device format path label uuid options wipeFilesystem mountOptions:1",
        "raid" => "name level devices spares options",
        "luks" => "name device label uuid options wipeVolume keyFile clevis discard:4 openOptions:4 cex:5",
        "clevis" => "tang tpm2 threshold custom",
        "tang" => "url thumbprint advertisement:4",
        "custom" => "pin config needsNetwork",
        "cex" => "enabled",

        "systemd" => "units",
        "units" => "name enabled mask contents dropins",
        "dropins" => "name contents",
        _ => "",
    }
}

/// The document without what version 3.`minor` does not know, and without nulls and empty sections.
pub(super) fn known_part(document: &Value, minor: u8) -> Value {
    known_under("", document, minor)
}

fn known_under(key: &str, value: &Value, minor: u8) -> Value {
    match value {
        Value::Array(entries) => entries.iter().map(|entry| known_under(key, entry, minor)).collect(),
        Value::Object(given) => {
            let mut known = Map::new();
            for (written, value) in given {
                let Some(name) = field_name(key, written, minor) else { continue };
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
    let fields = fields_under(parent).split_whitespace();
    let mut fields = fields.map(|field| field.split_once(':').unwrap_or((field, "0")));
    let (name, first) = fields.find(|(name, _)| name.eq_ignore_ascii_case(written))?;
    first.parse().is_ok_and(|first: u8| first <= minor).then_some(name)
}

fn is_empty(value: &Value) -> bool {
    value.is_null() || value.as_array().is_some_and(Vec::is_empty) || value.as_object().is_some_and(Map::is_empty)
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
        assert_eq!(known_part(&document, 3), json!({"systemd": units, "kernelArguments": {"shouldExist": ["a"]}}));
    }
}
