//! Kinds that real sites have objects of, and that no fake acts on.
//!
//! Such a kind has no Rust type, only an outline: its names, and the names of its fields down to
//! two levels below `spec`. That is enough to store its objects and to refuse a misspelt field.
//! Values are not checked, and all that is deeper is kept as it is. `stock.yaml` has the kinds of
//! OpenShift itself, and `operators.yaml` those that a Subscription brings.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, CustomResourceDefinitionNames, CustomResourceDefinitionSpec,
    CustomResourceDefinitionVersion, CustomResourceSubresourceStatus, CustomResourceSubresources,
    CustomResourceValidation, JSONSchemaProps, JSONSchemaPropsOrArray,
};
use kube::core::{GroupVersionKind, ObjectMeta};
use kube::discovery::ApiResource;
use serde::Deserialize;

/// The annotation that tells the CRD of an outline from a real one.
pub const ANNOTATION: &str = "kubestage.io/outline";
/// The annotation of an object that every cluster has from its install, such as `proxy/cluster`.
pub const STOCK_OBJECT: &str = "release.openshift.io/create-only";

/// Outlines by API group, and then by kind.
type Groups = BTreeMap<String, BTreeMap<String, Outline>>;

static STOCK: LazyLock<Groups> = LazyLock::new(|| {
    serde_saphyr::from_str(include_str!("stock.yaml")).expect("a test reads this file")
});
static OPERATORS: LazyLock<BTreeMap<String, Groups>> = LazyLock::new(|| {
    serde_saphyr::from_str(include_str!("operators.yaml")).expect("a test reads this file")
});

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Outline {
    /// Whether a fake acts on the kind after all, by its metadata alone.
    modelled: bool,
    /// The versions, with the stored one first. The same object is served in each. By default there
    /// is only `v1`.
    versions: Vec<String>,
    /// By default, `Namespaced`.
    scope: Option<String>,
    /// By default, the kind in small letters with an `s`.
    plural: Option<String>,
    short_names: Vec<String>,
    /// The fields at the top of an object, other than the usual ones.
    beside_spec: Vec<String>,
    /// The fields of `spec`. Without this key, it may have any.
    spec: Option<Vec<String>>,
    /// The fields that `spec` must have.
    required: Vec<String>,
    /// The fields inside a field of `spec`, or with `[]` after its name, inside each of its items.
    inside: BTreeMap<String, Vec<String>>,
}

/// The CRDs of the outlined kinds that every OpenShift cluster has.
pub fn stock() -> impl Iterator<Item = CustomResourceDefinition> {
    crds(&STOCK)
}

/// The CRDs of the operator in this package, if it is a known one.
pub fn of_package(package: &str) -> Option<Vec<CustomResourceDefinition>> {
    OPERATORS.get(package).map(|groups| crds(groups).collect())
}

/// Each API group of a known operator, with the operator's package.
pub fn operator_groups() -> impl Iterator<Item = (&'static str, &'static str)> {
    OPERATORS.iter().flat_map(|(package, groups)| {
        groups
            .keys()
            .map(|group| (group.as_str(), package.as_str()))
    })
}

/// The package of the known operator that has this kind.
pub fn package_of(group: &str, kind: &str) -> Option<&'static str> {
    let has_it = |groups: &Groups| {
        groups
            .get(group)
            .is_some_and(|kinds| kinds.contains_key(kind))
    };
    OPERATORS
        .iter()
        .find(|(_, groups)| has_it(groups))
        .map(|(package, _)| package.as_str())
}

/// The CRD of a kind of which nothing is known but these names. Its objects may have any field.
pub fn open(
    group: &str,
    kind: &str,
    versions: Vec<String>,
    is_namespaced: bool,
) -> CustomResourceDefinition {
    let plural = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "", kind)).plural;
    let scope = (!is_namespaced).then(|| "Cluster".to_owned());
    let outline = Outline {
        versions,
        scope,
        plural: Some(plural),
        ..Outline::default()
    };
    let schema = JSONSchemaProps {
        type_: Some("object".to_owned()),
        nullable: None,
        ..anything()
    };
    outline.crd(group, kind, &schema)
}

fn crds(groups: &Groups) -> impl Iterator<Item = CustomResourceDefinition> {
    groups.iter().flat_map(|(group, kinds)| {
        kinds
            .iter()
            .map(|(kind, it)| it.crd(group, kind, &it.schema()))
    })
}

impl Outline {
    fn crd(&self, group: &str, kind: &str, schema: &JSONSchemaProps) -> CustomResourceDefinition {
        let singular = kind.to_lowercase();
        let plural = self
            .plural
            .clone()
            .unwrap_or_else(|| format!("{singular}s"));
        let names = if self.versions.is_empty() {
            &["v1".to_owned()][..]
        } else {
            &self.versions
        };
        let status = CustomResourceSubresourceStatus(serde_json::json!({}));
        // A fake writes a modelled kind's objects whole, with their status, so that kind gets no
        // status subresource.
        let subresources = (!self.modelled).then_some(CustomResourceSubresources {
            status: Some(status),
            scale: None,
        });
        let versions =
            names
                .iter()
                .enumerate()
                .map(|(index, name)| CustomResourceDefinitionVersion {
                    name: name.clone(),
                    served: true,
                    storage: index == 0,
                    schema: Some(CustomResourceValidation {
                        open_api_v3_schema: Some(schema.clone()),
                    }),
                    subresources: subresources.clone(),
                    ..Default::default()
                });
        let mut annotations = BTreeMap::from([(ANNOTATION.to_owned(), "true".to_owned())]);
        if group.ends_with(".k8s.io") {
            // The API server takes no CRD in Kubernetes' own groups without this.
            annotations.insert(
                "api-approved.kubernetes.io".to_owned(),
                "unapproved, an outline".to_owned(),
            );
        }
        CustomResourceDefinition {
            metadata: ObjectMeta {
                name: Some(format!("{plural}.{group}")),
                annotations: Some(annotations),
                ..Default::default()
            },
            spec: CustomResourceDefinitionSpec {
                group: group.to_owned(),
                scope: self
                    .scope
                    .clone()
                    .unwrap_or_else(|| "Namespaced".to_owned()),
                names: CustomResourceDefinitionNames {
                    kind: kind.to_owned(),
                    plural,
                    singular: Some(singular),
                    short_names: Some(self.short_names.clone()).filter(|names| !names.is_empty()),
                    ..Default::default()
                },
                versions: versions.collect(),
                ..Default::default()
            },
            status: None,
        }
    }

    fn schema(&self) -> JSONSchemaProps {
        let mut root = JSONSchemaProps {
            nullable: None,
            ..object_with(&self.beside_spec)
        };
        let fields = root.properties.get_or_insert_default();
        fields.insert("spec".to_owned(), self.spec_schema());
        fields.insert("status".to_owned(), anything());
        root.required = (!self.required.is_empty()).then(|| vec!["spec".to_owned()]);
        root
    }

    fn spec_schema(&self) -> JSONSchemaProps {
        let Some(names) = &self.spec else {
            return anything();
        };
        let mut spec = object_with(names);
        spec.required = Some(self.required.clone()).filter(|required| !required.is_empty());
        for (field, inner) in &self.inside {
            let (name, schema) = match field.strip_suffix("[]") {
                Some(name) => (name, list_of(object_with(inner))),
                None => (field.as_str(), object_with(inner)),
            };
            spec.properties
                .get_or_insert_default()
                .insert(name.to_owned(), schema);
        }
        spec
    }
}

/// A schema that takes any value. That includes `null`, because real manifests leave many values
/// empty.
fn anything() -> JSONSchemaProps {
    JSONSchemaProps {
        x_kubernetes_preserve_unknown_fields: Some(true),
        nullable: Some(true),
        ..Default::default()
    }
}

fn of_type(name: &str) -> JSONSchemaProps {
    JSONSchemaProps {
        type_: Some(name.to_owned()),
        nullable: Some(true),
        ..Default::default()
    }
}

fn object_with(fields: &[String]) -> JSONSchemaProps {
    let properties = fields
        .iter()
        .map(|name| (name.clone(), anything()))
        .collect();
    JSONSchemaProps {
        properties: Some(properties),
        ..of_type("object")
    }
}

fn list_of(item: JSONSchemaProps) -> JSONSchemaProps {
    let items = JSONSchemaPropsOrArray::Schema(Box::new(item));
    JSONSchemaProps {
        items: Some(items),
        ..of_type("array")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_an_outline_requires_or_describes_is_a_field_of_its_spec() {
        let outlines = OPERATORS
            .values()
            .chain([&*STOCK])
            .flat_map(BTreeMap::values)
            .flatten();
        for (kind, outline) in outlines {
            let described = outline
                .inside
                .keys()
                .map(|field| field.trim_end_matches("[]"));
            for field in described.chain(outline.required.iter().map(String::as_str)) {
                assert!(
                    outline.spec.iter().flatten().any(|name| name == field),
                    "{kind} has no {field}"
                );
            }
        }
    }
}
