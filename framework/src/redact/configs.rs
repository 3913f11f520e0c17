//! Finds what is secret inside a MachineConfig: pull secrets, private keys, SSH keys and password
//! hashes.
//!
//! A file's contents are in the config as a data URL, and on each host as text. So both spellings
//! are to be hidden, and of a pull secret also each credential by itself.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kubestage_openshift::ignition::{Config, File};
use serde_json::Value;

/// A file whose path has one of these endings is secret, whatever it holds.
const SECRET_PATHS: [&str; 7] = [
    "/var/lib/kubelet/config.json",
    "/auth.json",
    "pull-secret.json",
    "/kubeconfig",
    ".key",
    ".keytab",
    ".secrets",
];
/// Any other file is secret if it holds one of these.
const SECRET_TEXTS: [&str; 2] = ["PRIVATE KEY-----", "\"auths\""];
/// The fields of a registry's entry in a pull secret.
const CREDENTIALS: [&str; 4] = ["auth", "password", "identitytoken", "registrytoken"];

pub(crate) fn is_secret(file: &File) -> bool {
    let has_secret_text = || {
        file.text()
            .is_ok_and(|text| SECRET_TEXTS.iter().any(|mark| text.contains(mark)))
    };
    SECRET_PATHS
        .iter()
        .any(|ending| file.path.ends_with(ending))
        || has_secret_text()
}

/// The secret texts of a MachineConfig's `spec.config`.
pub(super) fn of_ignition(document: &Value) -> Vec<String> {
    let mut found = Vec::new();
    // Each file is read by itself. A config that is invalid as a whole must be redacted too, as
    // error messages quote it.
    for file in document["storage"]["files"]
        .as_array()
        .into_iter()
        .flatten()
    {
        let Some(file) = serde_json::from_value::<File>(file.clone())
            .ok()
            .filter(is_secret)
        else {
            continue;
        };
        let text = file.text().ok();
        // An empty pull secret is `{}`, which must not be hidden everywhere.
        if text.as_ref().is_some_and(|text| text.trim().len() <= 2) {
            continue;
        }
        let url = file.contents.source.as_deref().unwrap_or_default();
        let data = url.split_once(',').map_or("", |(_, data)| data);
        found.extend([url, data].map(str::to_owned));
        found.extend(of_pull_secret(text.as_deref().unwrap_or("")));
    }
    let users = Config::parse(
        &serde_json::json!({"ignition": {"version": "3.2.0"}, "passwd": document["passwd"]}),
    );
    let Ok(config) = users else { return found };
    for user in config.passwd.users {
        // The rest of a key's line is its type and a comment.
        let keys = user
            .ssh_authorized_keys
            .iter()
            .flat_map(|keys| keys.lines());
        found.extend(
            keys.filter_map(|key| key.split_whitespace().max_by_key(|word| word.len()))
                .map(str::to_owned),
        );
        found.extend(user.password_hash);
    }
    found
}

/// `text` itself, and each credential in it if it is a pull secret.
fn of_pull_secret(text: &str) -> Vec<String> {
    let mut found = vec![text.to_owned()];
    let Ok(document) = serde_json::from_str::<Value>(text) else {
        return found;
    };
    for registry in document["auths"]
        .as_object()
        .into_iter()
        .flat_map(|registries| registries.values())
    {
        found.extend(
            CREDENTIALS
                .iter()
                .filter_map(|field| registry[field].as_str())
                .map(str::to_owned),
        );
        let login = registry["auth"]
            .as_str()
            .and_then(|auth| String::from_utf8(BASE64_STANDARD.decode(auth).ok()?).ok());
        found.extend(
            login
                .as_ref()
                .and_then(|login| login.split_once(':'))
                .map(|(_, password)| password.to_owned()),
        );
    }
    found
}
