//! Records the verdict of OpenShift's operator on each profile of `webhook.json`.
//!
//! A real API server gets upstream's CRD, and the operator runs as its webhook. Each profile is
//! then created as a dry run. A denial is recorded with its causes, and with whether the CRD's
//! schema or the webhook gave it.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, PostParams};
use kube::{Api, Client};
use kubestage_openshift::names::NODE_TUNING_NAMESPACE;
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{read, write};
use crate::command::{Background, find_program, output};
use crate::control_plane::ControlPlane;

/// The operator has no flags for these.
const URL: &str = "https://127.0.0.1:4343/validate-performance-openshift-io-v2-performanceprofile";
const CERTIFICATES: &str = "apiserver.local.config/certificates";
const GROUP: &str = "performance.openshift.io";
const RELEASE: &str = "4.15.0";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Recording {
    upstream: String,
    existing_profiles: Vec<ExistingProfile>,
    cases: Vec<Case>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ExistingProfile {
    name: String,
    node_selector: Value,
}

#[derive(Serialize, Deserialize)]
struct Case {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
    profile: Value,
    #[serde(skip_deserializing)]
    allowed: bool,
    #[serde(flatten, skip_deserializing)]
    denial: Option<Denial>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Denial {
    denied_by: Denier,
    code: u16,
    reason: String,
    causes: Vec<Value>,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Denier {
    CrdSchema,
    Webhook,
    WebhookCrash,
}

pub async fn record(operator: &Path, crd: &Path, file: &Path) -> Result<()> {
    let mut recording: Recording = read(file)?;
    let plane = ControlPlane::start()?;
    let client = plane.client().await?;
    install(&plane, crd)?;
    let mut taken = None;
    for ExistingProfile {
        name,
        node_selector,
    } in &recording.existing_profiles
    {
        let spec =
            json!({"cpu": {"reserved": "0", "isolated": "1-3"}, "nodeSelector": node_selector});
        let mut profile = object(
            &format!("{GROUP}/v2"),
            "PerformanceProfile",
            name,
            json!({"spec": spec}),
        );
        create(&plane, &profile)?;
        profile["metadata"]["name"] = "rival".into();
        taken = Some(profile);
    }
    let rival = taken.context("the file names no existing profile")?;
    let _operator = start(&plane, operator)?;

    // Only a webhook that has read the existing profiles denies a second one for their nodes.
    let started = Instant::now();
    while judge(&client, &rival)
        .await?
        .is_none_or(|denial| denial.denied_by != Denier::Webhook)
    {
        let log = fs::read_to_string(plane.path("operator.log"))?;
        ensure!(
            started.elapsed() < Duration::from_secs(60),
            "the webhook did not start:\n{log}"
        );
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    for case in &mut recording.cases {
        case.denial = judge(&client, &case.profile).await?;
        case.allowed = case.denial.is_none();
    }
    println!(
        "recorded the verdicts on {} profiles",
        recording.cases.len()
    );
    write(file, &recording)
}

fn object(api_version: &str, kind: &str, name: &str, mut rest: Value) -> Value {
    rest["apiVersion"] = api_version.into();
    rest["kind"] = kind.into();
    rest["metadata"] = json!({"name": name});
    rest
}

fn create(plane: &ControlPlane, object: &Value) -> Result<()> {
    fs::write(plane.path("object.json"), object.to_string())?;
    output(
        plane
            .kubectl()
            .args(["create", "-f"])
            .arg(plane.path("object.json")),
    )
    .map(drop)
}

/// The least of OpenShift that lets the operator start.
fn install(plane: &ControlPlane, crd: &Path) -> Result<()> {
    for definition in kubestage_openshift::crds()
        .iter()
        .filter(|definition| definition.spec.group != GROUP)
    {
        create(plane, &json!(definition))?;
    }
    let mut definition: Value = read(crd)?;
    // The cases are all of the stored version, and nothing serves the conversion's Service here.
    definition["spec"]["conversion"] = json!({"strategy": "None"});
    create(plane, &definition)?;
    output(
        plane
            .kubectl()
            .args(["wait", "crd", "--all", "--for=condition=Established"]),
    )?;
    output(
        plane
            .kubectl()
            .args(["create", "namespace", NODE_TUNING_NAMESPACE]),
    )?;
    // The operator looks up its own pod, to name it in events.
    output(plane.kubectl().args([
        "run",
        "operator",
        "--image=none",
        "--namespace",
        NODE_TUNING_NAMESPACE,
    ]))?;

    let config = "config.openshift.io/v1";
    create(
        plane,
        &object(config, "Infrastructure", "cluster", json!({"spec": {}})),
    )?;
    create(
        plane,
        &object(config, "FeatureGate", "cluster", json!({"spec": {}})),
    )?;
    let status = json!({"status": {"featureGates": [{"version": RELEASE}]}}).to_string();
    let patch = [
        "patch",
        "featuregate/cluster",
        "--subresource=status",
        "--type=merge",
        "-p",
        &status,
    ];
    output(plane.kubectl().args(patch)).map(drop)
}

/// Runs the operator in a root folder of its own, as it reads and writes fixed paths.
fn start(plane: &ControlPlane, operator: &Path) -> Result<Background> {
    let root = plane.path("root");
    let certified = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()])?;
    fs::create_dir_all(root.join(CERTIFICATES))?;
    fs::write(
        root.join(CERTIFICATES).join("apiserver.crt"),
        certified.cert.pem(),
    )?;
    fs::write(
        root.join(CERTIFICATES).join("apiserver.key"),
        certified.signing_key.serialize_pem(),
    )?;
    fs::write(
        root.join("kubeconfig"),
        output(
            plane
                .kubectl()
                .args(["config", "view", "--raw", "--flatten"]),
        )?,
    )?;
    fs::copy(operator, root.join("operator"))?;

    let rule = json!({
        "apiGroups": [GROUP], "apiVersions": ["v2"], "operations": ["CREATE"], "resources": ["performanceprofiles"],
    });
    let webhooks = json!({"webhooks": [{
        "name": "vwb.performance.openshift.io", "rules": [rule], "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
        "clientConfig": {"url": URL, "caBundle": BASE64_STANDARD.encode(certified.cert.pem())},
    }]});
    create(
        plane,
        &object(
            "admissionregistration.k8s.io/v1",
            "ValidatingWebhookConfiguration",
            "tuning",
            webhooks,
        ),
    )?;

    let mut command = Command::new(find_program("unshare")?);
    command.env_clear().env("USER", "root").env("HOME", "/");
    command
        .env("KUBECONFIG", "/kubeconfig")
        .env("RELEASE_VERSION", RELEASE)
        .env("POD_NAME", "operator");
    command
        .arg("--root")
        .arg(&root)
        .args(["/operator", "--enable-leader-election=false"]);
    Background::start(&mut command, &plane.path("operator.log"))
}

/// The denial of a profile, or `None` if it is allowed.
async fn judge(client: &Client, profile: &Value) -> Result<Option<Denial>> {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(GROUP, "v2", "PerformanceProfile"));
    let api = Api::<DynamicObject>::all_with(client.clone(), &resource);
    let dry_run = PostParams {
        dry_run: true,
        ..PostParams::default()
    };
    let status = match api
        .create(&dry_run, &serde_json::from_value(profile.clone())?)
        .await
    {
        Ok(_) => return Ok(None),
        Err(kube::Error::Api(status)) => status,
        Err(other) => return Err(other.into()),
    };
    // The server's message is the only sign of who denied the request.
    let denied_by = if status.message.contains("failed calling webhook") {
        Denier::WebhookCrash
    } else if status.message.starts_with("admission webhook") {
        Denier::Webhook
    } else {
        Denier::CrdSchema
    };
    // Go prints the addresses of pointers, and gives one field's causes in the order of a map. Both
    // vary.
    let address = Regex::new(r"\(0x[0-9a-f]{8,}\)")?;
    let mut causes = status
        .details
        .map(|details| details.causes)
        .unwrap_or_default();
    for same_field in causes.chunk_by_mut(|a, b| a.field == b.field) {
        same_field.sort_by(|a, b| a.message.cmp(&b.message));
    }
    for cause in &mut causes {
        cause.message = address
            .replace_all(&cause.message, "(address)")
            .into_owned();
    }
    let causes = causes.iter().map(|cause| json!(cause)).collect();
    Ok(Some(Denial {
        denied_by,
        code: status.code,
        reason: status.reason,
        causes,
    }))
}
