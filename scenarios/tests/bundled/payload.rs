//! A component's manifests may be as untidy as those of OpenShift's own operators, and may use the
//! same annotations.

use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Api, Patch, PatchParams};
use kubestage::{
    BoxError, Component, EmulatedCluster, Emulator, ManifestFile, Program, Release, Topology,
};
use kubestage_openshift::config::ClusterVersion;
use serde_json::json;

const MANIFESTS: &str = r#"
{apiVersion: v1, kind: ConfigMap, metadata: {name: untidy}, data: {version: 0.0.1-snapshot}, noSuchField: true}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: ours, annotations: {include.release.openshift.io/self-managed-high-availability: "true"}}
data: {version: 0.0.1-snapshot-kubernetes}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: ours, annotations: {include.release.openshift.io/ibm-cloud-managed: "true"}}
data: {version: of another profile}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: preview, annotations: {release.openshift.io/feature-set: TechPreviewNoUpgrade}}
data: {version: 0.0.1-snapshot}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: once, annotations: {release.openshift.io/create-only: "true", capability.openshift.io/name: Console}}
data: {version: 0.0.1-snapshot}
"#;

struct Untidy;

impl Component for Untidy {
    fn name(&self) -> &str {
        "untidy"
    }

    fn manifests(&self, release: &Release) -> Result<Vec<ManifestFile>, BoxError> {
        let mut retired = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "retired"}, "data": {"version": "old"}});
        if release.minor() > 15 {
            retired["metadata"]["annotations"] = json!({"release.openshift.io/delete": "true"});
        }
        Ok(vec![
            ManifestFile::new("10-maps.yaml", MANIFESTS),
            ManifestFile::of("20-retired.yaml", &retired)?,
            ManifestFile::new(
                "image-references",
                "{apiVersion: image.openshift.io/v1, kind: ImageStream}",
            ),
        ])
    }

    fn program(&self, _: &str) -> Option<Program> {
        None
    }
}

fn emulator() -> Emulator {
    Emulator::new()
        .topology(Topology::None)
        .release("4.15.2".parse().unwrap())
        .component(Untidy)
}

/// `NAME=VERSION` for each of the component's ConfigMaps.
async fn versions(cluster: &EmulatedCluster) -> Vec<String> {
    let all = Api::<ConfigMap>::default_namespaced(cluster.client())
        .list(&Default::default())
        .await
        .unwrap();
    let describe = |map: ConfigMap| {
        Some(format!(
            "{}={}",
            map.metadata.name?,
            map.data?.get("version")?
        ))
    };
    all.into_iter().filter_map(describe).collect()
}

#[test]
fn an_install_takes_what_is_meant_for_this_cluster_and_drops_unknown_fields() {
    emulator().run(async |cluster| {
        assert_eq!(
            versions(cluster).await,
            ["once=4.15.2", "ours=1.28.7", "retired=old", "untidy=4.15.2"]
        );
        let version = Api::<ClusterVersion>::all(cluster.client())
            .get("version")
            .await
            .unwrap();
        let enabled = &version.status.unwrap().other["capabilities"]["enabledCapabilities"];
        assert!(
            enabled.as_array().unwrap().contains(&json!("Console")),
            "{enabled}"
        );
    });
}

#[test]
fn an_update_changes_deletes_or_leaves_each_object_as_its_manifest_says() {
    emulator().run(async |cluster| {
        let target: Release = "4.16.0".parse().unwrap();
        let request = json!({"spec": {"desiredUpdate": {"version": target.version(), "image": target.image()}}});
        let api = Api::<ClusterVersion>::all(cluster.client());
        api.patch("version", &PatchParams::default(), &Patch::Merge(request)).await.unwrap();
        tokio::time::sleep(Duration::from_secs(600)).await;
        assert_eq!(versions(cluster).await, ["once=4.15.2", "ours=1.29.5", "untidy=4.16.0"]);
    });
}
