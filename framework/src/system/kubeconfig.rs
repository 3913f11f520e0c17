//! Writes and removes the kubeconfig of a server that this process runs.
//!
//! The file holds a token, so only its owner can read it. A file that kubestage did not write is
//! never replaced or removed, so a mistyped path cannot cost users their own kubeconfig.

use std::{
    fs,
    io::{self, Write},
    path::Path,
};

pub(crate) use kubestage_sim::wire::kubeconfig::{NAME, document};
use serde_json::Value;

/// Creates `path` whole, readable by its owner alone. A file that is already there is an error.
pub(crate) fn write(path: &Path, url: &str, ca_pem: &str, token: &str) -> io::Result<()> {
    let mut file = draft_beside(path)?;
    writeln!(file, "{:#}", document(url, ca_pem, token))?;
    file.persist_noclobber(path)
        .map(drop)
        .map_err(|error| error.error)
}

fn draft_beside(path: &Path) -> io::Result<tempfile::NamedTempFile> {
    let folder = path
        .parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."));
    tempfile::NamedTempFile::new_in(folder).map_err(|error| error.kind().into())
}

/// Removes a kubeconfig that kubestage wrote, and checks that a new one can be. Any other file is
/// an error, and stays.
pub(crate) fn make_way(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Ok(metadata)
            if metadata.is_file() && fs::read_to_string(path).is_ok_and(|text| is_ours(&text)) =>
        {
            fs::remove_file(path)
        }
        Ok(_) => Err(io::Error::new(
            io::ErrorKind::AlreadyExists,
            "it exists, and kubestage did not write it",
        )),
        Err(_) => draft_beside(path).map(drop),
    }
}

/// Removes the kubeconfig that holds `token`, unless it has been replaced or added to.
pub(crate) fn withdraw(path: &Path, token: &str) -> io::Result<()> {
    if fs::read_to_string(path).is_ok_and(|text| is_ours(&text) && text.contains(token)) {
        fs::remove_file(path)
    } else {
        Ok(())
    }
}

/// `kubectl config` rewrites the file as YAML. It stops being ours once it holds another cluster or
/// user.
fn is_ours(text: &str) -> bool {
    let Ok(config) = serde_saphyr::from_str::<Value>(text) else {
        return false;
    };
    let only_ours = |key: &str| {
        config[key]
            .as_array()
            .is_some_and(|entries| entries.len() == 1 && entries[0]["name"] == NAME)
    };
    ["extensions", "clusters", "users"]
        .into_iter()
        .all(only_ours)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn our_own_file_is_private_and_can_be_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("kubeconfig");
        write(&path, "https://127.0.0.1:1", "", "first").unwrap();
        assert_eq!(
            fs::metadata(&path).unwrap().permissions().mode() & 0o777,
            0o600
        );
        withdraw(&path, "second").unwrap();
        assert!(path.exists());
        make_way(&path).unwrap();
        assert!(!path.exists());
    }

    #[test]
    fn a_file_of_someone_else_stays() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("kubeconfig");
        for text in [
            "",
            "clusters: [{name: kubestage}]\nusers: [{name: kubestage}]\n",
            "{",
        ] {
            fs::write(&path, text).unwrap();
            assert!(make_way(&path).is_err() && write(&path, "", "", "").is_err());
            assert_eq!(fs::read_to_string(&path).unwrap(), text);
        }
    }
}
