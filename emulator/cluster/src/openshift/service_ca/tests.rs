//! Direct tests of the service CA.

use k8s_openapi::api::core::v1::{ConfigMap, Secret, Service};
use kubestage_kubernetes::harness::seconds;
use kubestage_kubernetes::machinery::meta::Meta;
use serde_json::json;

use super::bundles::{INJECT, SERVICE_KEY};
use crate::openshift::harness::run;

const SERVICE: &str = "{apiVersion: v1, kind: Service, spec: {ports: [{port: 443}]},
    metadata: {name: web, annotations: {service.beta.openshift.io/serving-cert-secret-name: web-tls}}}";

fn private_key(secret: &Secret) -> &[u8] {
    &secret.data.as_ref().unwrap()["tls.key"].0
}

#[test]
fn an_annotated_service_gets_a_certificate_and_deleting_that_brings_a_new_key() {
    run("4.20", async |cluster, context| {
        super::start(context, false);
        cluster.create(SERVICE).await;
        let first = cluster
            .wait_for("default/web-tls", seconds(1), |_: &Secret| true)
            .await;
        let chain = &first.data.as_ref().unwrap()["tls.crt"].0;
        assert!(chain.ends_with(context.service_authority().pem().as_bytes()));

        cluster.delete::<Secret>("default/web-tls").await;
        cluster
            .wait_for("default/web-tls", seconds(1), |secret| {
                private_key(secret) != private_key(&first)
            })
            .await;
    });
}

#[test]
fn a_secret_that_belongs_to_someone_else_is_left_alone_and_the_service_says_why() {
    const ERROR: &str = "service.beta.openshift.io/serving-cert-generation-error";
    run("4.20", async |cluster, context| {
        super::start(context, false);
        cluster.create("{apiVersion: v1, kind: Secret, metadata: {name: web-tls}, stringData: {tls.key: mine}}").await;
        cluster.create(SERVICE).await;

        let service = cluster
            .wait_for("default/web", seconds(1), |it: &Service| {
                it.annotation(ERROR).is_some()
            })
            .await;
        let error = service.annotation(ERROR).unwrap();
        assert!(
            error.starts_with("secret default/web-tls does not have corresponding service UID"),
            "{error}"
        );
        assert_eq!(
            private_key(&cluster.get("default/web-tls").await.unwrap()),
            b"mine"
        );
    });
}

#[test]
fn an_annotated_config_map_gets_the_bundle_and_gets_it_back_after_an_edit() {
    run("4.20", async |cluster, context| {
        let has_bundle = |map: &ConfigMap| {
            let bundle = map.data.as_ref().and_then(|data| data.get(SERVICE_KEY));
            bundle.is_some_and(|bundle| bundle == context.service_authority().pem())
        };
        super::start(context, false);
        let metadata = json!({"name": "trust", "annotations": {INJECT: "true"}});
        cluster
            .create(
                &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}).to_string(),
            )
            .await;
        cluster
            .wait_for("default/trust", seconds(1), has_bundle)
            .await;

        cluster
            .patch::<ConfigMap>("default/trust", json!({"data": {SERVICE_KEY: "edited"}}))
            .await;
        cluster.sleep(seconds(1)).await;
        assert!(has_bundle(&cluster.get("default/trust").await.unwrap()));
    });
}
