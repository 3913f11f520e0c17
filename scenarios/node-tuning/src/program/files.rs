//! Reads an installer's manifests from folders, and writes the rendered ones.
//!
//! It accepts files as people save them: YAML or JSON, with several documents or lists, in UTF-8 or
//! UTF-16. An error names the file at fault, and nothing is written unless the whole render
//! succeeds.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use serde_json::Value;

use crate::render::{self, Output};

/// Where manifests come from and go to.
#[derive(clap::Args)]
pub(super) struct Assets {
    /// Folders of manifests, separated by commas. They are searched to any depth.
    #[arg(long, env = "ASSET_INPUT_DIR", value_delimiter = ',', required = true)]
    asset_input_dir: Vec<PathBuf>,
    /// The folder to write to. It is created if need be.
    #[arg(long, env = "ASSET_OUTPUT_DIR")]
    asset_output_dir: PathBuf,
}

impl Assets {
    /// Reads every input, and writes nothing unless `render` succeeds.
    pub fn process(
        &self,
        render: impl FnOnce(&[Value]) -> Result<Vec<Output>, render::Error>,
    ) -> Result<()> {
        let mut paths = Vec::new();
        for folder in &self.asset_input_dir {
            find_files(folder, &mut paths)
                .with_context(|| format!("reading {}", folder.display()))?;
        }
        let mut sources = Vec::new();
        let mut inputs = Vec::new();
        for path in &paths {
            match read_objects(path) {
                Ok(objects) => inputs.extend(objects),
                Err(error) if is_manifest(path) => {
                    return Err(error.context(path.display().to_string()));
                }
                Err(_) => tracing::warn!("skipping {}, which is not a manifest", path.display()),
            }
            // Remember which file each object came from.
            sources.resize(inputs.len(), path);
        }

        let outputs = render(&inputs).map_err(|error| match error.input {
            Some(index) => anyhow!("{}: {error}", sources[index].display()),
            None => anyhow!(error),
        })?;
        if outputs.is_empty() {
            tracing::warn!(
                "nothing to render in {} objects from {} files",
                inputs.len(),
                paths.len()
            );
        }
        let folder = &self.asset_output_dir;
        fs::create_dir_all(folder).with_context(|| format!("creating {}", folder.display()))?;
        for output in outputs {
            let path = folder.join(&output.file_name);
            fs::write(&path, output.to_yaml())
                .with_context(|| format!("writing {}", path.display()))?;
            tracing::info!("wrote {}", path.display());
        }
        Ok(())
    }
}

/// Collects the files under `path` in order of name. It skips hidden entries, which editors and
/// mounted volumes leave, and links to folders, which could loop.
fn find_files(path: &Path, found: &mut Vec<PathBuf>) -> Result<()> {
    if fs::metadata(path)?.is_file() {
        found.push(path.to_owned());
        return Ok(());
    }
    let mut entries = fs::read_dir(path)?.collect::<Result<Vec<_>, _>>()?;
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries
        .iter()
        .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
    {
        if entry.file_type()?.is_dir() || entry.path().is_file() {
            find_files(&entry.path(), found)?;
        }
    }
    Ok(())
}

fn is_manifest(path: &Path) -> bool {
    path.extension().is_some_and(|found| {
        ["yaml", "yml", "json"]
            .iter()
            .any(|known| found.eq_ignore_ascii_case(known))
    })
}

fn read_objects(path: &Path) -> Result<Vec<Value>> {
    let text = decode(fs::read(path)?)?;
    // A file may hold several JSON objects in a row, which is not YAML.
    let mut pending: Vec<Value> = match serde_json::Deserializer::from_str(&text)
        .into_iter()
        .collect()
    {
        Ok(documents) => documents,
        Err(_) => serde_saphyr::from_multiple_with_options(
            &text,
            serde_saphyr::options! { legacy_octal_numbers: true },
        )
        .map_err(|error| anyhow!("{error}"))?,
    };
    pending.reverse();
    let mut objects = Vec::new();
    while let Some(mut document) = pending.pop() {
        let is_list = document["kind"]
            .as_str()
            .is_some_and(|kind| kind.ends_with("List"));
        match &mut document {
            Value::Null => {}
            Value::Array(items) => pending.extend(items.drain(..).rev()),
            Value::Object(fields) if is_list && fields.contains_key("items") => {
                pending.extend(fields.remove("items"))
            }
            Value::Object(fields) if fields.contains_key("kind") => objects.push(document),
            Value::Object(fields) if fields.contains_key("spec") => bail!("an object has no kind"),
            _ => tracing::warn!(
                "{}: skipping a document that is not a Kubernetes object",
                path.display()
            ),
        }
    }
    Ok(objects)
}

/// UTF-8, or the UTF-16 that PowerShell's `>` writes.
fn decode(bytes: Vec<u8>) -> Result<String> {
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16(
            &rest
                .as_chunks()
                .0
                .iter()
                .copied()
                .map(unit)
                .collect::<Vec<_>>(),
        )
        .context("not UTF-16 text")
    };
    match bytes.as_slice() {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        _ => Ok(String::from_utf8(bytes)
            .context("not UTF-8 text")?
            .trim_start_matches('\u{feff}')
            .to_owned()),
    }
}
