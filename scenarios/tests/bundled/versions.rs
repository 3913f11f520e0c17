//! An upgrade replaces a linked operator with its next version.

use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Api, Patch, PatchParams};
use kubestage::{BoxError, Component, Container, Emulator, Operator, Release, Topology};
use kubestage_openshift::config::ClusterVersion;
use serde_json::json;

/// Adds `version` to the list of those that have run.
async fn sign(container: Container, version: &str) -> Result<(), BoxError> {
    let maps = Api::<ConfigMap>::namespaced(container.client(), "default");
    let earlier = maps
        .get_opt("guests")
        .await?
        .and_then(|map| map.data?.remove("list"))
        .unwrap_or_default();
    if !earlier.ends_with(version) {
        let data = json!({"list": format!("{earlier}{version}")});
        let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "guests"}, "data": data});
        maps.patch("guests", &PatchParams::apply("guest"), &Patch::Apply(map))
            .await?;
    }
    std::future::pending().await
}

fn guest(version: &'static str) -> Operator {
    Operator::new("guest", move |container| sign(container, version))
}

#[test]
fn each_release_runs_the_version_that_it_has() {
    let operator = guest("a")
        .version_from("4.21.2", guest("b"))
        .version_from("4.22", guest("c"));
    Emulator::new()
        .topology(Topology::Sno)
        .component(operator)
        .run(async |cluster| {
            let target: Release = "4.21.5".parse().unwrap();
            let request = json!({"spec": {"desiredUpdate": {"image": target.image()}}});
            let api = Api::<ClusterVersion>::all(cluster.client());
            api.patch("version", &PatchParams::default(), &Patch::Merge(request))
                .await
                .unwrap();
            tokio::time::sleep(Duration::from_secs(900)).await;
            let guests = Api::<ConfigMap>::default_namespaced(cluster.client())
                .get("guests")
                .await
                .unwrap();
            assert_eq!(guests.data.unwrap()["list"], "ab");
        });
}

#[test]
fn versions_that_cannot_be_told_apart_or_are_out_of_order_are_refused() {
    let error = |operator: Operator| {
        Component::manifests(&operator, &Release::default())
            .unwrap_err()
            .to_string()
    };
    let same_image = guest("a")
        .image("example.com/guest")
        .version_from("4.22", guest("b").image("example.com/guest"));
    assert!(error(same_image).contains("needs another image or tag"));
    assert!(
        error(
            guest("a")
                .version_from("4.22", guest("b"))
                .version_from("4.20", guest("c"))
        )
        .contains("oldest first")
    );
}
