//! Makes the image that `scenarios/archive` runs: a tar in OCI layout, with no help from a
//! container engine.
//!
//! Its first layer has kubectl and a greeting, and its second replaces the greeting. Its
//! entrypoint, command and working directory together make kubectl publish that file as a
//! ConfigMap.

use std::fs;
use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

/// The dynamic loader, which conda-forge's kubectl needs although it uses no library. This one is
/// for x86-64, which virtual time needs anyway.
const LOADER: &str = "lib64/ld-linux-x86-64.so.2";

/// A file in a tar: its path, its mode and its contents.
type Entry = (String, u32, Vec<u8>);

/// The archive of the image.
pub fn greeter(kubectl: &Path) -> Result<Vec<u8>> {
    let greeting = |text: &str| ("srv/greeting".to_owned(), 0o644, text.into());
    let lower = tar(&[
        ("usr/bin/kubectl".to_owned(), 0o755, fs::read(kubectl)?),
        (
            LOADER.to_owned(),
            0o755,
            fs::read(Path::new("/").join(LOADER))?,
        ),
        greeting("from the lower layer"),
    ])?;
    let upper = tar(&[greeting("from the upper layer")])?;

    let mut layout = Layout::default();
    let layers = [lower, upper].map(|layer| layout.add_blob("layer.v1.tar", layer));
    let configuration = json!({
        "architecture": "amd64",
        "os": "linux",
        "rootfs": {"type": "layers", "diff_ids": layers.each_ref().map(|layer| &layer["digest"])},
        "config": {
            "Entrypoint": ["kubectl"],
            "Cmd": ["create", "configmap", "greeting", "--from-file=greeting"],
            "Env": ["PATH=/usr/bin"],
            "WorkingDir": "/srv",
            "User": "1001",
        },
    });
    let configuration = layout.add_blob("config.v1+json", configuration.to_string().into());
    let manifest = json!({"schemaVersion": 2, "config": configuration, "layers": layers});
    let manifest = layout.add_blob("manifest.v1+json", manifest.to_string().into());
    layout.add_json(
        "index.json",
        &json!({"schemaVersion": 2, "manifests": [manifest]}),
    );
    layout.add_json("oci-layout", &json!({"imageLayoutVersion": "1.0.0"}));
    tar(&layout.files)
}

#[derive(Default)]
struct Layout {
    files: Vec<Entry>,
}

impl Layout {
    /// Stores `contents` under their digest, and returns the descriptor by which other parts refer
    /// to them.
    fn add_blob(&mut self, media_type: &str, contents: Vec<u8>) -> Value {
        let digest = ring::digest::digest(&ring::digest::SHA256, &contents);
        let hex = digest
            .as_ref()
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect::<Vec<_>>()
            .concat();
        let descriptor = json!({
            "mediaType": format!("application/vnd.oci.image.{media_type}"),
            "digest": format!("sha256:{hex}"),
            "size": contents.len(),
        });
        self.files
            .push((format!("blobs/sha256/{hex}"), 0o644, contents));
        descriptor
    }

    fn add_json(&mut self, path: &str, contents: &Value) {
        self.files
            .push((path.to_owned(), 0o644, contents.to_string().into()));
    }
}

fn tar(entries: &[Entry]) -> Result<Vec<u8>> {
    let mut builder = tar::Builder::new(Vec::new());
    for (path, mode, contents) in entries {
        let mut header = tar::Header::new_gnu();
        header.set_mode(*mode);
        header.set_size(contents.len().try_into()?);
        builder.append_data(&mut header, path, contents.as_slice())?;
    }
    Ok(builder.into_inner()?)
}
