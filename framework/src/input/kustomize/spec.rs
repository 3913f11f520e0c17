//! The keys of a kustomization file, and of the files under its `configurations`.
//!
//! An unknown key is an error, as it is for kustomize.
//!
//! Upstream: `sigs.k8s.io/kustomize/api/types/kustomization.go`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

pub(super) type Texts = BTreeMap<String, String>;

/// The lists that are `IgnoredAny` here are read entry by entry, so that an error can point at one.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Kustomization {
    pub namespace: String,
    pub name_prefix: String,
    pub name_suffix: String,
    pub common_labels: Texts,
    pub labels: Vec<Labels>,
    pub common_annotations: Texts,
    pub generator_options: GeneratorOptions,
    pub images: Vec<Image>,
    pub sort_options: SortOptions,
    api_version: IgnoredAny,
    kind: IgnoredAny,
    metadata: IgnoredAny,
    resources: Vec<String>,
    bases: Vec<String>,
    components: Vec<String>,
    configurations: Vec<String>,
    config_map_generator: Vec<IgnoredAny>,
    secret_generator: Vec<IgnoredAny>,
    patches: Vec<IgnoredAny>,
    patches_strategic_merge: Vec<String>,
    patches_json6902: Vec<IgnoredAny>,
    replicas: Vec<IgnoredAny>,
    replacements: Vec<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct SortOptions {
    pub order: Order,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Order {
    /// By kind.
    #[default]
    Legacy,
    /// As they are written.
    Fifo,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Labels {
    pub pairs: Texts,
    pub include_selectors: bool,
    pub include_templates: bool,
    pub fields: Vec<FieldSpec>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct GeneratorOptions {
    pub labels: Texts,
    pub annotations: Texts,
    pub disable_name_suffix_hash: bool,
    pub immutable: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Image {
    pub name: String,
    pub new_name: Option<String>,
    pub new_tag: Option<String>,
    pub digest: Option<String>,
}

/// A file under `configurations`: where custom kinds hold what a kustomization changes.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Configuration {
    pub name_reference: Vec<NameReference>,
    pub namespace: Vec<FieldSpec>,
    /// It matters only with `vars`, which are refused.
    #[serde(rename = "varReference")]
    _var_reference: IgnoredAny,
}

impl Configuration {
    pub fn extend(&mut self, other: Self) {
        self.name_reference.extend(other.name_reference);
        self.namespace.extend(other.namespace);
    }
}

/// The fields that name an object of one kind.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct NameReference {
    pub kind: String,
    pub field_specs: Vec<FieldSpec>,
    #[serde(rename = "group")]
    _group: IgnoredAny,
    #[serde(rename = "version")]
    _version: IgnoredAny,
}

/// A field of one kind, or of any if `kind` is empty.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct FieldSpec {
    pub kind: String,
    /// With `/` between the names. It goes through lists.
    pub path: String,
    /// Whether the field is made where it is missing.
    pub create: bool,
    #[serde(rename = "group")]
    _group: IgnoredAny,
    #[serde(rename = "version")]
    _version: IgnoredAny,
}

impl FieldSpec {
    pub fn is_of(&self, kind: &str) -> bool {
        self.kind.is_empty() || self.kind == kind
    }
}
