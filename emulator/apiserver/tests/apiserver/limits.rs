//! Tests of what the server refuses and what it forgets: oversized and deeply nested bodies,
//! watchers that stop reading, and versions that have left the history.
//!
//! These limits are the emulator's own, so no recorded case covers them.

use serde_json::json;

use crate::support::{Client, JSON, MAPS, MERGE, PODS, config_map, pod, read, version};

/// Writes 40 MiB to one object, which is more than the history or a watch's queue holds.
async fn churn(client: &Client, mut after_each: impl AsyncFnMut()) {
    for round in 0..80 {
        let patch = json!({"data": {"pad": "x".repeat(1 << 19), "round": round.to_string()}});
        assert_eq!(
            client
                .call("PATCH", &format!("{MAPS}/a"), MERGE, &patch)
                .await
                .0,
            200
        );
        after_each().await;
    }
}

#[tokio::test]
async fn a_watcher_that_stops_reading_is_dropped_and_the_others_miss_nothing() {
    let client = Client::of_new_server();
    let created = client.create(MAPS, &config_map("a", json!({}))).await;
    client.create(MAPS, &config_map("b", json!({}))).await;
    let page = client.get(&format!("{MAPS}?limit=1")).await.1;
    let path = format!("{MAPS}?watch=true&resourceVersion={}", version(&page));
    let mut stalled = client.watch(&path).await;
    let mut attentive = client.watch(&path).await;
    churn(&client, async || {
        assert_eq!(attentive.next().await.unwrap()["type"], "MODIFIED")
    })
    .await;
    assert_eq!(stalled.next().await, None);

    // The watch's version has left the history too, for watches, exact lists and pages alike.
    let mut resumed = client.watch(&path).await;
    let event = resumed.next().await.unwrap();
    assert_eq!(
        (
            &event["type"],
            &event["object"]["code"],
            &event["object"]["reason"]
        ),
        (&json!("ERROR"), &json!(410), &json!("Expired"))
    );
    assert_eq!(resumed.next().await, None);
    assert_eq!(
        client
            .get(&format!(
                "{MAPS}?resourceVersion={}&resourceVersionMatch=Exact",
                version(&created)
            ))
            .await
            .0,
        410
    );
    assert_eq!(
        client
            .get(&format!(
                "{MAPS}?limit=1&continue={}",
                page["metadata"]["continue"].as_str().unwrap()
            ))
            .await
            .0,
        410
    );
}

#[tokio::test]
async fn a_body_that_never_ends_is_refused_at_three_mebibytes() {
    let endless = futures::stream::repeat_with(|| Ok::<_, std::io::Error>(vec![b' '; 1 << 16]));
    let response = Client::of_new_server()
        .send(
            "POST",
            MAPS,
            JSON,
            kubestage_sim::Body::from_stream(endless),
        )
        .await;
    assert_eq!(response.status(), 413);
}

#[tokio::test]
async fn a_body_may_nest_a_hundred_deep_and_no_deeper() {
    const REVISIONS: &str = "/apis/apps/v1/namespaces/default/controllerrevisions";
    let client = Client::of_new_server();
    for (depth, code) in [(100, 201), (101, 400), (200_000, 400)] {
        for content_type in [JSON, "application/yaml"] {
            let data = format!("{}1{}", r#"{"a":"#.repeat(depth - 1), "}".repeat(depth - 1));
            let body = format!(r#"{{"metadata":{{"generateName":"a"}},"data":{data}}}"#);
            assert_eq!(
                client
                    .send("POST", REVISIONS, content_type, body)
                    .await
                    .status(),
                code,
                "{depth} {content_type}"
            );
        }
    }
    assert_eq!(
        client.get(REVISIONS).await.1["items"]
            .as_array()
            .map(Vec::len),
        Some(2)
    );
}

#[tokio::test]
async fn a_patch_cannot_grow_or_deepen_an_object_without_bound() {
    let client = Client::of_new_server();
    client
        .create(MAPS, &config_map("a", json!({"k": "v"})))
        .await;
    let doubling = (0..60)
        .map(|round| json!({"op": "copy", "from": "/data", "path": format!("/data/{round}")}));
    let deepening = (0..1000).map(|_| json!({"op": "copy", "from": "/data", "path": "/data/k"}));
    for patch in [doubling.collect(), deepening.collect()] {
        assert_eq!(
            client
                .call(
                    "PATCH",
                    &format!("{MAPS}/a"),
                    "application/json-patch+json",
                    &patch
                )
                .await
                .0,
            422
        );
    }
}

#[tokio::test]
async fn a_node_port_that_is_not_in_use_blocks_no_other_service() {
    let client = Client::of_new_server();
    for (name, of_type) in [
        ("a", "ExternalName"),
        ("b", "NodePort"),
        ("c", "ExternalName"),
    ] {
        let spec = json!({"type": of_type, "externalName": "a.b", "ports": [{"port": 80, "nodePort": 30001}]});
        client
            .create(
                "/api/v1/namespaces/default/services",
                &json!({"metadata": {"name": name}, "spec": spec}),
            )
            .await;
    }
}

#[tokio::test]
async fn connections_to_containers_are_refused_by_name() {
    let client = Client::of_new_server();
    client.create_node().await;
    client.create(PODS, &pod("a")).await;
    for name in ["exec", "attach", "portforward"] {
        for method in ["GET", "POST"] {
            let (code, status) = read(
                client
                    .send(method, &format!("{PODS}/a/{name}"), JSON, ())
                    .await,
            )
            .await;
            assert!(
                code == 400
                    && status["message"]
                        .as_str()
                        .unwrap()
                        .starts_with(&format!("pods/{name} is not supported")),
                "{status}"
            );
        }
    }
}

#[tokio::test]
async fn a_quantity_with_an_exponent_at_the_end_of_its_range_is_refused() {
    let client = Client::of_new_server();
    for amount in ["1.5e-9223372036854775808", "1000e9223372036854775807"] {
        let quota = json!({"metadata": {"name": "a"}, "spec": {"hard": {"cpu": amount}}});
        let (code, status) = client
            .call(
                "POST",
                "/api/v1/namespaces/default/resourcequotas",
                JSON,
                &quota,
            )
            .await;
        assert_eq!(code, 400, "{amount}: {status}");
    }
}
