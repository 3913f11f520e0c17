//! Property tests, and tests with concurrent writers.
//!
//! They check that no update is lost, that a list and a watch add up to the store, and that no
//! input makes the server panic. The seeds are fixed, so a failure repeats.

use std::collections::BTreeMap;

use base64::Engine;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::support::{Client, JSON, MAPS, MERGE, PODS, config_map, version};

const APPLY: &str = "application/apply-patch+yaml";
const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

fn config(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

fn run(test: impl AsyncFnOnce(Client)) {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap();
    runtime.block_on(test(Client::of_new_server()));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn concurrent_writers_lose_no_update() {
    let client = Client::of_new_server();
    client
        .create(MAPS, &config_map("a", json!({"count": "0"})))
        .await;
    let writers = (0..8).map(|writer| {
        let client = client.clone();
        let path = format!("{MAPS}/a");
        let mut rng = fastrand::Rng::with_seed(writer);
        tokio::spawn(async move {
            for round in 0..25 {
                let key = json!({format!("{writer}-{round}"): ""});
                let (content_type, patch) = if rng.bool() {
                    (MERGE, json!({"data": key}))
                } else {
                    (APPLY, config_map("a", key))
                };
                let manager = if content_type == APPLY {
                    format!("{writer}-{round}")
                } else {
                    "patcher".to_owned()
                };
                assert_eq!(
                    client
                        .call(
                            "PATCH",
                            &format!("{path}?fieldManager={manager}"),
                            content_type,
                            &patch
                        )
                        .await
                        .0,
                    200
                );
                loop {
                    let mut map = client.get(&path).await.1;
                    map["data"]["count"] = (map["data"]["count"]
                        .as_str()
                        .unwrap()
                        .parse::<u32>()
                        .unwrap()
                        + 1)
                    .to_string()
                    .into();
                    match client.call("PUT", &path, JSON, &map).await.0 {
                        409 => {}
                        code => break assert_eq!(code, 200),
                    }
                }
            }
        })
    });
    futures::future::try_join_all(writers).await.unwrap();
    let data = client.get(&format!("{MAPS}/a")).await.1["data"].take();
    assert_eq!(
        (&data["count"], data.as_object().unwrap().len()),
        (&json!("200"), 201)
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn concurrent_services_get_one_node_port_once() {
    let client = Client::of_new_server();
    let attempts = (0..16).map(|_| {
        let client = client.clone();
        let spec = json!({"type": "NodePort", "ports": [{"port": 80, "nodePort": 30001}]});
        let service = json!({"metadata": {"generateName": "a"}, "spec": spec});
        tokio::spawn(async move {
            client
                .call(
                    "POST",
                    "/api/v1/namespaces/default/services",
                    JSON,
                    &service,
                )
                .await
                .0
        })
    });
    let mut codes = futures::future::try_join_all(attempts).await.unwrap();
    codes.sort();
    assert_eq!(codes, [[201].as_slice(), &[422; 15]].concat());
}

/// A series of changes, each a name with the label to give that object, or `None` to delete it.
fn changes() -> impl Strategy<Value = Vec<(u8, Option<u8>)>> {
    prop::collection::vec((0..8_u8, prop::option::weighted(0.8, 0..3_u8)), 0..25)
}

async fn make(client: &Client, changes: &[(u8, Option<u8>)]) {
    for (name, label) in changes {
        let path = format!("{MAPS}/m{name}?fieldManager=test");
        let mut map = config_map(&format!("m{name}"), json!({}));
        map["metadata"]["labels"] = json!({"k": label.map(|label| label.to_string())});
        match label {
            Some(_) => client.call("PATCH", &path, APPLY, &map).await,
            None => client.call("DELETE", &path, JSON, &json!({})).await,
        };
    }
}

fn by_name<'a>(objects: impl IntoIterator<Item = &'a Value>) -> BTreeMap<String, Value> {
    objects
        .into_iter()
        .map(|object| {
            (
                object["metadata"]["name"].to_string(),
                object["metadata"].clone(),
            )
        })
        .collect()
}

fn containers() -> impl Strategy<Value = Value> {
    let container = (
        prop::collection::btree_set(1..5_u16, 0..3),
        prop::collection::btree_map("[A-C]", "[ab]", 0..3),
    );
    prop::collection::btree_map("[a-d]", container, 1..4)
        .prop_map(|all| all.into_iter().collect::<Vec<_>>())
        .prop_shuffle()
        .prop_map(|all| {
            let containers = all.iter().map(|(name, (ports, env))| {
                let ports: Value = ports
                    .iter()
                    .map(|port| json!({"containerPort": port}))
                    .collect();
                let env: Value = env
                    .iter()
                    .map(|(name, value)| json!({"name": name, "value": value}))
                    .collect();
                json!({"name": name, "image": "app:1", "ports": ports, "env": env})
            });
            containers.collect()
        })
}

proptest! {
    #![proptest_config(config(24))]

    #[test]
    fn a_paged_list_and_a_watch_rebuild_the_store(before in changes(), during in changes(), limit in 1..5_u8, selects: bool) {
        run(async |client| {
            let collection = format!("{MAPS}?labelSelector={}", if selects { "k!%3D0" } else { "" });
            make(&client, &before).await;
            let mut page = client.get(&format!("{collection}&limit={limit}")).await.1;
            let start = version(&page).to_owned();
            let mut cache = by_name(page["items"].as_array().unwrap());
            make(&client, &during).await;
            while let Some(token) = page["metadata"]["continue"].as_str() {
                page = client.get(&format!("{collection}&limit={limit}&continue={token}")).await.1;
                cache.extend(by_name(page["items"].as_array().unwrap()));
            }
            let mut events = client.watch(&format!("{collection}&watch=true&timeoutSeconds=1&resourceVersion={start}")).await;
            make(&client, &before).await;
            while let Some(event) = events.next().await {
                let known = cache.remove(&event["object"]["metadata"]["name"].to_string()).is_some();
                assert_eq!(known, event["type"] != "ADDED", "{event}");
                cache.extend(by_name((event["type"] != "DELETED").then_some(&event["object"])));
            }
            assert_eq!(cache, by_name(client.get(&collection).await.1["items"].as_array().unwrap()));
        });
    }

    #[test]
    fn applying_again_changes_nothing(applies in prop::collection::vec((0..3_u8, containers()), 1..6)) {
        run(async |client| {
            for (manager, containers) in applies {
                let path = format!("/api/v1/namespaces/default/podtemplates/a?force=true&fieldManager=m{manager}");
                let template = json!({"spec": {"containers": containers}});
                let config = json!({
                    "apiVersion": "v1", "kind": "PodTemplate", "metadata": {"name": "a"}, "template": template,
                });
                let (code, first) = client.call("PATCH", &path, APPLY, &config).await;
                assert!(code < 300, "{first}");
                assert_eq!(client.call("PATCH", &path, APPLY, &config).await, (200, first));
            }
        });
    }
}

fn many(pattern: &'static str) -> impl Strategy<Value = Vec<String>> {
    prop::collection::vec(pattern, 100)
}

proptest! {
    #![proptest_config(config(6))]

    #[test]
    fn no_selector_panics(selectors in many(r"([ab1é/.\\ ,()!=<>]|in|notin|metadata.name){0,10}")) {
        run(async |client| {
            for (selector, kind) in selectors.iter().flat_map(|selector| [(selector, "label"), (selector, "field")]) {
                let escaped: String = form_urlencoded::byte_serialize(selector.as_bytes()).collect();
                assert!([200, 400].contains(&client.get(&format!("{PODS}?{kind}Selector={escaped}")).await.0));
            }
        });
    }

    #[test]
    fn a_quantity_is_refused_or_keeps_its_value(texts in many("[-+]?[0-9]{0,25}[.]?[0-9]{0,12}([eEinumkKMGTPé]{0,2}|[eE]-?[0-9]{1,12})")) {
        for amount in texts.iter().filter_map(|text| text.parse::<kubestage_sim::Quantity>().ok()) {
            prop_assert_eq!(amount.to_string().parse(), Ok(amount));
        }
    }

    #[test]
    fn no_json_path_panics(paths in many(r#"\.([a.*é\[\]'"\\:-]|spec|\[\?\(@|\)\]|==|[0-9]{1,20}){0,10}"#)) {
        run(async |client| {
            let columns: Value = paths.iter().map(|path| json!({
                "name": "a", "type": "string", "jsonPath": path,
            })).collect();
            let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
            let version = json!({
                "name": "v1", "served": true, "storage": true, "schema": schema, "additionalPrinterColumns": columns,
            });
            let spec = json!({
                "group": "a.b", "scope": "Cluster", "names": {"plural": "ws", "kind": "W"}, "versions": [version],
            });
            client.create(DEFINITIONS, &json!({"metadata": {"name": "ws.a.b"}, "spec": spec})).await;
            let object = json!({
                "apiVersion": "a.b/v1", "kind": "W", "metadata": {"name": "a"}, "a": [{"a": [1]}], "spec": [1, 2],
            });
            client.create("/apis/a.b/v1/ws", &object).await;
            let request = http::Request::get("/apis/a.b/v1/ws").header("accept", "application/json;as=Table;v=v1;g=meta.k8s.io");
            let response = tower::ServiceExt::oneshot(client.0, request.body(().into()).unwrap()).await.unwrap();
            assert_eq!(crate::support::read(response).await.1["rows"][0]["cells"].as_array().map(Vec::len), Some(101));
        });
    }

    #[test]
    fn no_expression_panics(sources in many(r#"(self|\.a|\[-?[0-9]{1,19}\]|'é'|\.(size|substring|charAt|split|format|sum)\(|\)|[-+*/%<,]|[0-9]{1,19}u?){1,6}"#)) {
        for expression in sources.iter().filter_map(|source| kubestage_apiserver::cel::Expression::compile(source, &["self"]).ok()) {
            let _ = expression.evaluate(&[("self", &json!({"a": ["é", 1]}))]);
        }
    }

    #[test]
    fn no_text_as_a_body_panics(texts in prop::collection::vec(r#"(on|y|é|\u{feff}|a|1|e|null|&a|\*a|<<|: |- |[-.:,"'\\{}\[\]?#| \t\n]){0,16}"#, 100)) {
        run(async |client| {
            for text in texts {
                for media in [JSON, "application/yaml"] {
                    assert!(client.send("POST", MAPS, media, text.clone()).await.status().as_u16() < 500, "{text:?}");
                }
            }
        });
    }

    #[test]
    fn no_damaged_protobuf_panics(damage in prop::collection::vec(prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4), 100)) {
        let cases: Value = serde_json::from_str(include_str!("../../cases/protobuf.json")).unwrap();
        let step = &cases.as_array().unwrap().iter().find(|case| case["name"] == "deployment").unwrap()["steps"][0];
        let original = base64::prelude::BASE64_STANDARD.decode(step["base64"].as_str().unwrap()).unwrap();
        run(async |client| {
            for flips in damage {
                let mut bytes = original.clone();
                flips.iter().for_each(|(place, byte)| bytes[place.index(original.len())] = *byte);
                let path = "/apis/apps/v1/namespaces/default/deployments?dryRun=All";
                assert!(client.send("POST", path, "application/vnd.kubernetes.protobuf", bytes).await.status().as_u16() < 500);
            }
        });
    }
}
