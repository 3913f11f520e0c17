//! Reads users' files, and remembers where every value came from so that an error can point at it.

mod de;
mod diagnostic;
mod files;
mod kustomize;
mod manifests;
mod node;
mod tools;
mod yaml;

pub(crate) use diagnostic::{Diagnostic, Place, Site, Source, nearest};
pub(crate) use files::{Bundle, Files, has_extension};
pub(crate) use manifests::{INSTALL_CONFIG, Manifest, manifests};
pub(crate) use node::{Data, Node};
pub(crate) use tools::Tool;
pub(crate) use yaml::parse;
