//! CustomResourceDefinitions, and the validation of the objects that they define.
//!
//! A definition is validated by `definition`, and its schemas by `schemas`, `structure`, `defaults`
//! and `compilation`. `controller` then serves it. `object` validates a custom resource with
//! `values`, `identities` and `rules`, in that order. Pruning and defaults are in `schema`, and
//! conversion is in `convert`.
//!
//! Upstream: `k8s.io/apiextensions-apiserver/pkg/apiserver/customresource_handler.go`.

mod approval;
mod compilation;
mod controller;
mod correlation;
mod defaults;
pub(crate) mod definition;
mod field_path;
mod go_form;
mod identities;
mod object;
mod rules;
mod schemas;
mod structure;
mod values;

pub(crate) use self::controller::{
    begin_deletion, definition_written, note_storage_version, object_written, prepare,
    refuse_while_terminating, serve_read_only,
};
pub(crate) use self::object::validate_object;

pub(crate) const DEFINITIONS: &str = "customresourcedefinitions.apiextensions.k8s.io";
