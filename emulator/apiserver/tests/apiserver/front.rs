//! Tests of credentials and of the HTTPS front: who gets in, with which rights, and which servers
//! the webhook dialer trusts.
//!
//! Every server here is started by the test, on loopback or in the process.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use http::Request;
use kubestage_apiserver::ApiServer;
use kubestage_apiserver::https::{self, Certificate, Front};
use kubestage_sim::{Body, HttpService};
use ring::signature::{ECDSA_P256_SHA256_FIXED, UnparsedPublicKey};
use serde_json::{Value, json};
use tower::ServiceExt;

use crate::support::{Client, MAPS, read};

async fn status_with(service: &HttpService, path: &str, headers: &[(&str, &str)]) -> u16 {
    let request = headers
        .iter()
        .fold(Request::get(path), |request, (name, value)| {
            request.header(*name, *value)
        });
    read(
        service
            .clone()
            .oneshot(request.body(Body::empty()).unwrap())
            .await
            .unwrap(),
    )
    .await
    .0
}

#[tokio::test]
async fn with_a_wrong_token_every_path_is_unauthorized() {
    let front = Front::bind(ApiServer::builder().build().guarded_service("secret"), 0)
        .await
        .unwrap();
    let client = https::connect(&front.url().parse().unwrap(), front.ca_pem().as_bytes()).unwrap();
    for path in [MAPS, "/version", "/healthz", "/nothing"] {
        assert_eq!(
            status_with(&client, path, &[("authorization", "Bearer secreT")]).await,
            401,
            "{path}"
        );
    }
    assert_eq!(
        status_with(&client, MAPS, &[("authorization", "Bearer secret")]).await,
        200
    );
}

#[tokio::test]
async fn no_role_gives_an_anonymous_caller_more_than_health_and_version() {
    let server = ApiServer::builder().build();
    let binding = json!({
        "metadata": {"name": "open-door"},
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "User", "name": "system:anonymous"}, {"kind": "Group", "name": "system:unauthenticated"}],
    });
    Client(server.admin_service())
        .create(
            "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings",
            &binding,
        )
        .await;
    let guarded = server.guarded_service("secret");

    for path in ["/healthz", "/livez", "/readyz?verbose", "/version"] {
        assert_eq!(status_with(&guarded, path, &[]).await, 200, "{path}");
        assert_eq!(
            status_with(&guarded, path, &[("impersonate-user", "admin")]).await,
            403,
            "{path}"
        );
    }
    for path in [
        MAPS,
        "/",
        "/apis",
        "/openapi/v2",
        "/openid/v1/jwks",
        "/healthz/ping",
        "/version/../api",
        "/nothing",
    ] {
        for headers in [
            &[][..],
            &[("authorization", "Bearer ")],
            &[("impersonate-user", "admin")],
        ] {
            assert_eq!(
                status_with(&guarded, path, headers).await,
                403,
                "{path} {headers:?}"
            );
        }
    }
}

#[tokio::test]
async fn a_service_account_token_can_be_verified_with_the_published_key() {
    const ACCOUNTS: &str = "/api/v1/namespaces/default/serviceaccounts";
    let admin = Client::of_new_server();
    admin
        .create(ACCOUNTS, &json!({"metadata": {"name": "robot"}}))
        .await;
    let issued = admin
        .create(&format!("{ACCOUNTS}/robot/token"), &json!({"spec": {}}))
        .await;
    let (signed, signature) = issued["status"]["token"]
        .as_str()
        .unwrap()
        .rsplit_once('.')
        .unwrap();
    let published = &admin.get("/openid/v1/jwks").await.1["keys"][0];

    let decode = |text: &str| BASE64_URL_SAFE_NO_PAD.decode(text).unwrap();
    let header: Value = serde_json::from_slice(&decode(signed.split('.').next().unwrap())).unwrap();
    assert_eq!(header, json!({"alg": "ES256", "kid": published["kid"]}));
    let point = [
        vec![4],
        decode(published["x"].as_str().unwrap()),
        decode(published["y"].as_str().unwrap()),
    ]
    .concat();
    let key = UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, point);
    assert!(key.verify(signed.as_bytes(), &decode(signature)).is_ok());
    let of_same_seed = Client::of_new_server().get("/openid/v1/jwks").await.1;
    assert_ne!(of_same_seed["keys"][0]["x"], published["x"]);
}

#[tokio::test]
async fn a_service_account_token_has_its_own_rights_until_the_account_goes() {
    const ACCOUNTS: &str = "/api/v1/namespaces/default/serviceaccounts";
    let server = ApiServer::builder().build();
    let admin = Client(server.admin_service());
    let guarded = server.guarded_service("secret");
    admin
        .create(ACCOUNTS, &json!({"metadata": {"name": "robot"}}))
        .await;
    let issued = admin
        .create(&format!("{ACCOUNTS}/robot/token"), &json!({"spec": {}}))
        .await;
    let bearer = format!("Bearer {}", issued["status"]["token"].as_str().unwrap());
    let token = ("authorization", bearer.as_str());

    assert_eq!(status_with(&guarded, "/apis", &[token]).await, 200);
    assert_eq!(status_with(&guarded, MAPS, &[token]).await, 403);
    assert_eq!(
        status_with(
            &guarded,
            MAPS,
            &[
                token,
                ("impersonate-user", "x"),
                ("impersonate-group", "system:masters")
            ]
        )
        .await,
        403
    );
    assert_eq!(
        status_with(
            &ApiServer::builder().build().guarded_service("secret"),
            "/apis",
            &[token]
        )
        .await,
        401
    );
    admin
        .send("DELETE", &format!("{ACCOUNTS}/robot"), "", ())
        .await;
    assert_eq!(status_with(&guarded, "/apis", &[token]).await, 401);
}

#[tokio::test]
async fn the_dialer_trusts_only_its_bundle() {
    let front = Front::bind(ApiServer::builder().build().admin_service(), 0)
        .await
        .unwrap();
    let stranger = Certificate::generate(&["127.0.0.1"]).unwrap();
    let client = https::connect(&front.url().parse().unwrap(), stranger.ca_pem.as_bytes()).unwrap();
    let error = client
        .oneshot(Request::new(Body::empty()))
        .await
        .unwrap_err();
    assert!(
        error
            .to_string()
            .contains("certificate signed by unknown authority"),
        "{error}"
    );
}

/// Making a client opens no connection, so this touches no network.
#[test]
fn the_dialer_makes_no_client_for_a_host_off_loopback() {
    for url in ["https://192.0.2.1", "https://hook.invalid"] {
        assert!(https::connect(&url.parse().unwrap(), b"").is_err(), "{url}");
    }
}
