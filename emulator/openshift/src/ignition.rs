//! The parts of an Ignition config that the Machine Config Operator acts on.
//!
//! Ignition is the format in which a MachineConfig describes files, systemd units and users.
//! [`Config::parse`] reads version 2.2 or 3 into the shape of version 3, and keeps the sections
//! that it has no fields for.
//!
//! Upstream: `coreos/ignition/v2/config/v3_5/types/schema.go`.
//!
//! Differences: a file's contents can be read only from a data URL.

use std::io::Read;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::manifest::from_embedded;
use crate::{ManifestError, Other, is_default};

const VERSIONS: [&str; 7] = [
    "2.2.0", "3.0.0", "3.1.0", "3.2.0", "3.3.0", "3.4.0", "3.5.0",
];
/// The suffixes of systemd's units.
#[doc(hidden)]
pub const UNIT_TYPES: [&str; 12] = [
    "service",
    "socket",
    "device",
    "mount",
    "automount",
    "swap",
    "target",
    "path",
    "timer",
    "snapshot",
    "slice",
    "scope",
];
/// Bounds what a compressed file may grow to.
const MAX_FILE_BYTES: u64 = 64 << 20;

/// Why a config cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A field has the wrong type.
    #[error(transparent)]
    Shape(#[from] ManifestError),
    /// `ignition.version` is missing or unknown.
    #[error("unknown version {0:?}. Supported spec versions: 2.2, 3.0, 3.1, 3.2, 3.3, 3.4, 3.5")]
    Version(String),
    /// A file is not well formed.
    #[error("file {path:?}: {cause}")]
    #[allow(missing_docs)]
    File { path: String, cause: String },
    /// A unit is not well formed.
    #[error("unit {0:?}: {1}")]
    Unit(String, &'static str),
}

/// An Ignition config, in the shape of version 3.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Config {
    /// The version and the settings of Ignition itself.
    pub ignition: Header,
    /// Files, and the sections on disks.
    #[serde(skip_serializing_if = "is_default")]
    pub storage: Storage,
    /// Units.
    #[serde(skip_serializing_if = "is_default")]
    pub systemd: Systemd,
    /// Users and groups.
    #[serde(skip_serializing_if = "is_default")]
    pub passwd: Passwd,
    /// Sections such as `kernelArguments`.
    #[serde(flatten)]
    pub other: Other,
}

/// The `ignition` section.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Header {
    /// The version of the specification, such as `3.2.0`.
    pub version: String,
    /// Timeouts, proxies and the like.
    #[serde(flatten)]
    pub other: Other,
}

/// The `storage` section.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Storage {
    /// Files to write.
    #[serde(skip_serializing_if = "is_default")]
    pub files: Vec<File>,
    /// `disks`, `filesystems`, `raid`, `directories`, `links` and `luks`.
    #[serde(flatten)]
    pub other: Other,
}

/// A file to write.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct File {
    /// An absolute path.
    pub path: String,
    /// Permission bits; `0o644` if unset.
    #[serde(skip_serializing_if = "is_default")]
    pub mode: Option<u32>,
    /// Whether it replaces a file that exists.
    #[serde(skip_serializing_if = "is_default")]
    pub overwrite: Option<bool>,
    /// What it holds.
    #[serde(skip_serializing_if = "is_default")]
    pub contents: Contents,
    /// `user`, `group` and `append`.
    #[serde(flatten)]
    pub other: Other,
}

/// Where a file's bytes come from.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Contents {
    /// A data URL.
    #[serde(skip_serializing_if = "is_default")]
    pub source: Option<String>,
    /// `gzip` or nothing.
    #[serde(skip_serializing_if = "is_default")]
    pub compression: Option<String>,
    /// `verification` and `httpHeaders`.
    #[serde(flatten)]
    pub other: Other,
}

/// The `systemd` section.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Systemd {
    /// Units to write, enable or mask.
    #[serde(skip_serializing_if = "is_default")]
    pub units: Vec<Unit>,
}

/// A systemd unit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Unit {
    /// The name with its type, such as `crio.service`.
    pub name: String,
    /// Whether it starts at boot; unset leaves that as it is.
    #[serde(skip_serializing_if = "is_default")]
    pub enabled: Option<bool>,
    /// Whether it is barred from starting.
    #[serde(skip_serializing_if = "is_default")]
    pub mask: Option<bool>,
    /// The unit file.
    #[serde(skip_serializing_if = "is_default")]
    pub contents: Option<String>,
    /// Fragments that amend the unit file.
    #[serde(skip_serializing_if = "is_default")]
    pub dropins: Vec<Dropin>,
}

/// A fragment of a unit file.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Dropin {
    /// A file name ending in `.conf`.
    pub name: String,
    /// The fragment.
    #[serde(skip_serializing_if = "is_default")]
    pub contents: Option<String>,
}

/// The `passwd` section.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Passwd {
    /// Accounts.
    #[serde(skip_serializing_if = "is_default")]
    pub users: Vec<User>,
    /// `groups`.
    #[serde(flatten)]
    pub other: Other,
}

/// An account.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct User {
    /// The login name.
    pub name: String,
    /// Public keys that may log in.
    #[serde(skip_serializing_if = "is_default")]
    pub ssh_authorized_keys: Vec<String>,
    /// The password, hashed.
    #[serde(skip_serializing_if = "is_default")]
    pub password_hash: Option<String>,
    /// Groups, shell and so on.
    #[serde(flatten)]
    pub other: Other,
}

impl Config {
    /// An empty config of a version.
    pub fn new(version: &str) -> Self {
        Self {
            ignition: Header {
                version: version.into(),
                ..Header::default()
            },
            ..Self::default()
        }
    }

    /// Reads and validates a config of version 2.2 or 3.0 to 3.5.
    pub fn parse(document: &Value) -> Result<Self, Error> {
        let mut config: Self = from_embedded(document)?;
        if !VERSIONS.contains(&config.ignition.version.as_str()) {
            return Err(Error::Version(config.ignition.version));
        }
        if config.ignition.version.starts_with('2') {
            config.convert_from_v2(document);
        }
        config.validate()?;
        Ok(config)
    }

    /// The config as a MachineConfig embeds it.
    pub fn to_value(&self) -> Value {
        serde_json::to_value(self).expect("a config has only string keys")
    }

    /// The file at a path.
    pub fn file(&self, path: &str) -> Option<&File> {
        self.storage.files.iter().find(|file| file.path == path)
    }

    /// The unit of a name.
    pub fn unit(&self, name: &str) -> Option<&Unit> {
        self.systemd.units.iter().find(|unit| unit.name == name)
    }

    fn convert_from_v2(&mut self, document: &Value) {
        for file in &mut self.storage.files {
            file.other.remove("filesystem");
            if file.other.remove("append") == Some(Value::Bool(true)) {
                file.other.insert(
                    "append".into(),
                    serde_json::json!([std::mem::take(&mut file.contents)]),
                );
            }
        }
        for (index, unit) in self.systemd.units.iter_mut().enumerate() {
            unit.enabled = unit
                .enabled
                .or(document["systemd"]["units"][index]["enable"].as_bool());
        }
    }

    fn validate(&self) -> Result<(), Error> {
        for (index, file) in self.storage.files.iter().enumerate() {
            if !file.path.starts_with('/') {
                return Err(file.error("path not absolute"));
            }
            if file.mode.is_some_and(|mode| mode > 0o7777) {
                return Err(file.error("illegal file mode"));
            }
            if self.storage.files[..index]
                .iter()
                .any(|earlier| earlier.path == file.path)
            {
                return Err(file.error("duplicate entry defined"));
            }
            file.bytes()?;
        }
        for (index, unit) in self.systemd.units.iter().enumerate() {
            let problem = if !unit
                .name
                .rsplit_once('.')
                .is_some_and(|(_, suffix)| UNIT_TYPES.contains(&suffix))
            {
                "invalid systemd unit extension"
            } else if unit
                .dropins
                .iter()
                .any(|dropin| !dropin.name.ends_with(".conf"))
            {
                "invalid systemd drop-in extension"
            } else if self.systemd.units[..index]
                .iter()
                .any(|earlier| earlier.name == unit.name)
            {
                "duplicate entry defined"
            } else {
                continue;
            };
            return Err(Error::Unit(unit.name.clone(), problem));
        }
        Ok(())
    }
}

impl File {
    /// A file whose bytes are given inline.
    pub fn new(path: impl Into<String>, mode: u32, bytes: impl AsRef<[u8]>) -> Self {
        let source = format!(
            "data:text/plain;charset=utf-8;base64,{}",
            STANDARD.encode(bytes)
        );
        let contents = Contents {
            source: Some(source),
            ..Contents::default()
        };
        Self {
            path: path.into(),
            mode: Some(mode),
            contents,
            ..Self::default()
        }
    }

    /// The bytes that the file's data URL stands for.
    pub fn bytes(&self) -> Result<Vec<u8>, Error> {
        let source = self.contents.source.as_deref().unwrap_or_default();
        if source.is_empty() {
            return Ok(Vec::new());
        }
        let (media_type, data) = source
            .strip_prefix("data:")
            .and_then(|url| url.split_once(','))
            .ok_or_else(|| self.error("the source is not a data URL"))?;
        let mut bytes: Vec<u8> = percent_encoding::percent_decode_str(data).collect();
        if media_type.ends_with(";base64") {
            bytes.retain(|byte| !byte.is_ascii_whitespace());
            bytes = STANDARD
                .decode(bytes)
                .map_err(|error| self.error(format!("bad base64: {error}")))?;
        }
        match self.contents.compression.as_deref() {
            None | Some("") => Ok(bytes),
            Some("gzip") => self.inflate(&bytes),
            Some(_) => Err(self.error("invalid compression method")),
        }
    }

    /// [`bytes`](Self::bytes) as text, with anything that is not UTF-8 replaced.
    pub fn text(&self) -> Result<String, Error> {
        Ok(String::from_utf8_lossy(&self.bytes()?).into_owned())
    }

    fn inflate(&self, compressed: &[u8]) -> Result<Vec<u8>, Error> {
        let mut bytes = Vec::new();
        let mut decoder = flate2::read::GzDecoder::new(compressed).take(MAX_FILE_BYTES + 1);
        decoder
            .read_to_end(&mut bytes)
            .map_err(|error| self.error(format!("bad gzip data: {error}")))?;
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(self.error("it inflates to more than 64 MiB"));
        }
        Ok(bytes)
    }

    fn error(&self, cause: impl Into<String>) -> Error {
        Error::File {
            path: self.path.clone(),
            cause: cause.into(),
        }
    }
}

impl Unit {
    /// A unit that starts at boot.
    pub fn enabled(name: impl Into<String>, contents: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            enabled: Some(true),
            contents: Some(contents.into()),
            ..Self::default()
        }
    }
}
