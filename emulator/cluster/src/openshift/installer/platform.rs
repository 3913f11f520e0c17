//! The manifests that the installer writes itself, before any component renders.
//!
//! They are the release's CRDs, the stock namespaces and objects, and the cluster's settings:
//! Infrastructure, Scheduler, Image, FeatureGate and ClusterVersion. The settings depend on the
//! [`Shape`] of the cluster, and the user's files override them.
//!
//! Upstream: `openshift/installer/pkg/asset/manifests/infrastructure.go`, `scheduler.go`,
//! `featuregate.go`,
//! `openshift/installer/data/data/manifests/bootkube/cvo-overrides.yaml.template`.
//!
//! Differences: the platform is always `None`.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinitionSpec;
use kube::ResourceExt;
use kubestage_openshift::config::FeatureGate;
use kubestage_openshift::{from_manifest, names, outlines};
use kubestage_sim::Seed;
use serde_json::{Value, json};

use super::{File, stock};
use crate::openshift::{Context, feature_gates, kinds};
use crate::{Release, Role, Site};

const CONFIG: &str = "config.openshift.io/v1";

/// What the installer's own manifests depend on.
pub(in crate::openshift) struct Shape {
    pub release: Release,
    pub masters: usize,
    pub workers: usize,
    pub seed: Seed,
}

impl Shape {
    pub(super) fn of(context: &Context) -> Self {
        let count = |role| {
            context
                .machines
                .all()
                .iter()
                .filter(|machine| machine.group.role == role)
                .count()
        };
        Self {
            release: context.release(),
            masters: count(Role::Master),
            workers: count(Role::Worker),
            seed: context.seed,
        }
    }
}

/// What the installer writes for a cluster whose user gives it nothing.
pub(in crate::openshift) fn stock_objects(shape: &Shape) -> impl Iterator<Item = Value> + use<> {
    let mut files = Vec::new();
    add_to(&mut files, shape, &Site::default());
    files.into_iter().map(|file| file.object)
}

/// Adds the platform's CRDs and objects to the user's `files`.
///
/// A user's CRD stands in place of the platform's. A user's file for any other object is laid over
/// the default.
pub(super) fn add_to(files: &mut Vec<File>, shape: &Shape, site: &Site) {
    let mut unserved = Vec::new();
    for crd in kinds::crds(&shape.release) {
        let name = crd.metadata.name.clone().unwrap_or_default();
        let object = json!(crd);
        let is_outline = crd.annotations().contains_key(outlines::ANNOTATION);
        if files.iter().any(|file| is_same(&file.object, &object)) {
            continue;
        }
        if is_outline && site.later_crds.contains(&name) {
            // The user brings the real CRD after the install, and our outline would be in its way.
            unserved.push(crd.spec);
        } else {
            // The fakes wait for their kinds, so those come first.
            let order = if is_outline { "03_2" } else { "03_1" };
            files.push(File {
                name: format!("0000_{order}_{name}.crd.yaml"),
                object,
            });
        }
    }
    let is_served = |file: &File| !unserved.iter().any(|crd| is_of(&file.object, crd));
    let settings = settings(shape).map(|(name, object)| File {
        name: name.to_owned(),
        object,
    });
    let namespaces = stock::namespaces(site);
    for mut default in namespaces
        .chain(settings)
        .chain(stock::objects().filter(is_served))
    {
        match files
            .iter_mut()
            .find(|file| is_same(&file.object, &default.object))
        {
            Some(users) => {
                stock::unmark(&mut default.object);
                json_patch::merge(&mut default.object, &users.object);
                users.object = default.object;
            }
            None => files.push(default),
        }
    }
    for file in files
        .iter_mut()
        .filter(|file| file.object["apiVersion"] == CONFIG)
    {
        if file.object["kind"] == "FeatureGate" {
            render_feature_gates(&mut file.object, &shape.release);
        }
    }
}

fn is_same(one: &Value, other: &Value) -> bool {
    let has_same_kind = one["kind"] == other["kind"] && one["apiVersion"] == other["apiVersion"];
    has_same_kind && one["metadata"]["name"] == other["metadata"]["name"]
}

fn is_of(object: &Value, crd: &CustomResourceDefinitionSpec) -> bool {
    let group = object["apiVersion"]
        .as_str()
        .and_then(|version| version.split_once('/'))
        .map(|(group, _)| group);
    group == Some(&crd.group) && object["kind"] == *crd.names.kind
}

/// Fills in the FeatureGate's status, which the components' renders may read. A malformed one is
/// left for the server to refuse.
fn render_feature_gates(manifest: &mut Value, release: &Release) {
    let Ok(gate) = from_manifest::<FeatureGate>(manifest) else {
        return;
    };
    if let Some(features) = feature_gates::features(release, &gate.spec) {
        manifest["status"] = json!({"featureGates": [features]});
    }
}

fn settings(shape: &Shape) -> [(&'static str, Value); 5] {
    let Shape {
        masters, workers, ..
    } = *shape;
    let topology = |machines: usize| {
        if machines == 1 {
            "SingleReplica"
        } else {
            "HighlyAvailable"
        }
    };
    let object = |kind: &str, name: &str, spec: Value| {
        json!({
            "apiVersion": CONFIG,
            "kind": kind,
            "metadata": {"name": name},
            "spec": spec
        })
    };
    let mut infrastructure = object(
        "Infrastructure",
        names::CLUSTER,
        json!({"platformSpec": {"type": "None"}}),
    );
    infrastructure["status"] = json!({
        "controlPlaneTopology": topology(masters),
        "infrastructureTopology": topology(if workers == 0 { masters } else { workers }),
        "cpuPartitioning": "None",
        "platformStatus": {"type": "None"},
    });
    let version = json!({
        "clusterID": kubestage_kubernetes::host::uuid(&mut shape.seed.rng("cluster ID")),
        "channel": format!("stable-4.{}", shape.release.minor()),
    });
    [
        ("cluster-infrastructure-02-config.yml", infrastructure),
        (
            "cluster-scheduler-02-config.yml",
            object(
                "Scheduler",
                names::CLUSTER,
                json!({"mastersSchedulable": workers == 0}),
            ),
        ),
        (
            "cluster-image-02-config.yml",
            object("Image", names::CLUSTER, json!({})),
        ),
        (
            "99_feature-gate.yaml",
            object("FeatureGate", names::CLUSTER, json!({})),
        ),
        (
            "cvo-overrides.yaml",
            object("ClusterVersion", names::VERSION, version),
        ),
    ]
}
