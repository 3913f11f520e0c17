//! How much of a dump is read, in bytes.
//!
//! A dump is untrusted, and an archive can unpack to any size. Real sites bring a few GiB, of which
//! all but a few hundred MiB are logs.

/// What a compressed tar may unpack to. It has no index, so its logs are unpacked too, and dropped.
pub const UNPACKED: u64 = 256 << 30;
/// The YAML and JSON files together.
pub const OBJECT_FILES: u64 = 4 << 30;
/// Any one of those. A larger one gets a warning.
pub const ONE_FILE: u64 = 1 << 30;
