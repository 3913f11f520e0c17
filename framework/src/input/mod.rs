//! Reads users' files, and remembers where every value came from, so that an error can point at it.
//!
//! `files` gives the text of a file, and `yaml` parses that into [`Node`]s: values that know their
//! place. The rest of the framework reads nodes in two ways. A Rust type that derives `Deserialize`
//! is read through `de`. Where a part must keep its node, its map is read key by key, against a
//! table of [`Key`]s. Either way, a mistake is a [`Diagnostic`].
//!
//! On top of that, `manifests` and `kustomize` read Kubernetes objects, and [`dump`] reads the dump
//! of a whole cluster.

mod de;
mod diagnostic;
pub(crate) mod dump;
mod either;
mod files;
mod keys;
mod kustomize;
mod manifests;
mod node;
pub(crate) mod references;
mod tools;
mod yaml;

pub(crate) use diagnostic::{Diagnostic, Place, Site, Source, nearest};
pub(crate) use either::{Either, Scalar};
pub(crate) use files::{Bundle, Files, has_extension};
pub(crate) use keys::{Key, schema_only};
pub(crate) use manifests::{INSTALL_CONFIG, Manifest, manifests};
pub(crate) use node::{Data, Node};
pub(crate) use references::{escape, escaped, is_deferred};
pub(crate) use tools::Tool;
pub(crate) use yaml::parse;
