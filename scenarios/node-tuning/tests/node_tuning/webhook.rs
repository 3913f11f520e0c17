//! The webhook, against recorded verdicts.

use axum::body::Body;
use axum::{Json, Router};
use http::Request;
use node_tuning::webhook;
use serde_json::{Value, json};
use tower::ServiceExt;

fn profile(name: &str, spec: Value) -> Value {
    let mut profile = json!({
        "apiVersion": "performance.openshift.io/v2", "kind": "PerformanceProfile", "metadata": {"name": name},
        "spec": {"cpu": {"reserved": "0", "isolated": "1-3"}, "nodeSelector": {"node-role.kubernetes.io/test": ""}},
    });
    profile["spec"]
        .as_object_mut()
        .unwrap()
        .extend(spec.as_object().unwrap().clone());
    profile
}

/// The webhook's response, in a cluster whose one profile selects `worker-cnf`.
async fn review(object: &Value, old: Option<&Value>) -> Value {
    let existing = profile(
        "performance",
        json!({"nodeSelector": {"node-role.kubernetes.io/worker-cnf": ""}}),
    );
    let api = Router::new()
        .fallback(|| async move { Json(json!({"metadata": {}, "items": [existing]})) });
    let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "u-1", "name": "p", "userInfo": {}, "object": object, "oldObject": old,
        "operation": if old.is_some() { "UPDATE" } else { "CREATE" },
        "kind": {"group": "performance.openshift.io", "version": "v2", "kind": "PerformanceProfile"},
        "resource": {"group": "performance.openshift.io", "version": "v2", "resource": "performanceprofiles"},
    }});
    let request = Request::post(webhook::PATH).header("content-type", "application/json");
    let router = webhook::router(kube::Client::new(api, "default"));
    let reply = router
        .oneshot(request.body(Body::from(review.to_string())).unwrap())
        .await
        .unwrap();
    let reply: Value = serde_json::from_slice(
        &axum::body::to_bytes(reply.into_body(), 1 << 20)
            .await
            .unwrap(),
    )
    .unwrap();
    assert_eq!(
        [&reply["kind"], &reply["response"]["uid"]],
        ["AdmissionReview", "u-1"]
    );
    reply["response"].clone()
}

fn fields(causes: &Value) -> Vec<(&str, &str)> {
    let causes = causes.as_array().into_iter().flatten();
    causes
        .map(|cause| {
            (
                cause["field"].as_str().unwrap(),
                cause["reason"].as_str().unwrap(),
            )
        })
        .collect()
}

#[tokio::test]
async fn recorded_verdicts_and_fields_are_reproduced() {
    let recorded = crate::read_json(&crate::cases().join("webhook.json"));
    let cases = recorded["cases"].as_array().unwrap();
    assert!(cases.len() > 20);
    for case in cases {
        let response = review(&case["profile"], None).await;
        assert_eq!(response["allowed"], case["allowed"], "{}", case["name"]);
        let expected = match case["deniedBy"].as_str() {
            Some("webhook") => fields(&case["causes"]),
            // OpenShift's webhook panics on these.
            Some("webhook-crash") => vec![("spec.cpu", "FieldValueInvalid")],
            _ => continue,
        };
        assert_eq!(response["status"]["code"], 422, "{}", case["name"]);
        assert_eq!(
            fields(&response["status"]["details"]["causes"]),
            expected,
            "{}",
            case["name"]
        );
    }
}

#[tokio::test]
async fn all_faults_are_gathered_in_order() {
    let spec = json!({
        "nodeSelector": {"no-role": ""},
        "machineConfigPoolSelector": {"a": "1", "b": "2"},
        "numa": {"topologyPolicy": "tight"},
        "net": {"devices": [{"interfaceName": ""}]},
        "workloadHints": {"mixedCpus": true},
    });
    let response = review(&profile("p", spec), None).await;
    let found: Vec<_> = fields(&response["status"]["details"]["causes"])
        .into_iter()
        .map(|(field, _)| field)
        .collect();
    let expected = [
        "machineConfigPoolSelector",
        "nodeSelector",
        "numa.topologyPolicy",
        "net.devices",
        "workloadHints.MixedCpus",
    ];
    assert_eq!(found, expected.map(|field| format!("spec.{field}")));
}

#[tokio::test]
async fn a_bad_profile_that_got_in_can_still_lose_its_finalizer() {
    let mut old = profile("p", json!({"cpu": {"reserved": "x", "isolated": "1"}}));
    let new = old.clone();
    old["metadata"]["finalizers"] = json!(["foreground-deletion"]);
    assert_eq!(review(&new, Some(&old)).await["allowed"], true);
    assert_eq!(
        review(&new, Some(&profile("p", json!({})))).await["allowed"],
        false
    );
}
