//! The node tuning operator as a kubestage component.
//!
//! node-tuning knows nothing of the emulator or of upstream's bugs. This crate gives it an emulated host, and turns a
//! release's quirks into its ordinary options and into changes to its manifests.

mod host;

use std::sync::Arc;

use host::{BootstrapHost, EmulatedHost};
use kubestage::{BoxError, Component, Container, Day0, ManifestFile, Program, Quirk, Release};
use node_tuning::{
    agent, manifests, operator,
    render::{self, OwnerRef},
    webhook,
};
use serde_json::Value;

/// Any UID that the API server does not hand out.
const INVENTED_UID: &str = "00000000-dead-4bad-8bad-000000000000";

/// The component `node-tuning`: operator, webhook and node agent.
#[derive(Clone, Copy, Debug, Default)]
pub struct NodeTuning;

impl Component for NodeTuning {
    fn name(&self) -> &str {
        "node-tuning"
    }

    fn manifests(&self, release: &Release) -> Result<Vec<ManifestFile>, BoxError> {
        let files = manifests::install(manifests::IMAGE, release.version()).into_iter();
        let files = files.map(|manifest| ManifestFile::new(manifest.name, manifest.text));
        files.map(|file| if release.has(Quirk::WebhookFailsClosed) { fail_closed(file) } else { Ok(file) }).collect()
    }

    fn render(&self, day0: &Day0<'_>) -> Result<Vec<ManifestFile>, BoxError> {
        let mut inputs = day0.files.iter().map(ManifestFile::objects).collect::<Result<Vec<_>, _>>()?.concat();
        let mut owner_ref = OwnerRef::LabelName;
        if day0.release.has(Quirk::InventedOwnerUid) {
            owner_ref = OwnerRef::K8s;
            let profiles = inputs.iter_mut().filter(|object| object["kind"] == "PerformanceProfile");
            profiles.for_each(|profile| profile["metadata"]["uid"] = INVENTED_UID.into());
        }
        let mut outputs = render::render(&inputs, owner_ref)?;
        // Only in place is the machine that renders also the one that will be tuned.
        if day0.bootstrap_in_place && !day0.release.has(Quirk::NoBootcmdRender) {
            let host = BootstrapHost(day0.hardware);
            outputs.extend(render::render_bootcmd_mc(&inputs, "master", &host, day0.release.version())?);
        }
        outputs.into_iter().map(|output| ManifestFile::of(output.file_name, &output.object)).collect()
    }

    fn program(&self, image: &str) -> Option<Program> {
        (image == manifests::IMAGE).then(|| Program::new(run))
    }
}

/// The same file, with `failurePolicy: Fail` on any webhook in it.
fn fail_closed(file: ManifestFile) -> Result<ManifestFile, BoxError> {
    if !file.text.contains("failurePolicy") {
        return Ok(file);
    }
    let mut objects = file.objects()?;
    let webhooks = objects.iter_mut().filter_map(|object| object.get_mut("webhooks").and_then(Value::as_array_mut));
    webhooks.flatten().for_each(|webhook| webhook["failurePolicy"] = "Fail".into());
    ManifestFile::of(file.name, &serde_json::json!({"apiVersion": "v1", "kind": "List", "items": objects}))
}

/// What the `node-tuning` program does, without its sockets.
async fn run(container: Container) -> Result<(), BoxError> {
    let variable = |name: &str| container.env().get(name).ok_or_else(|| format!("{name} is not set"));
    match container.args().first().map(String::as_str) {
        Some("operator") => {
            let config = operator::Config::new(variable("RELEASE_VERSION")?, variable("CLUSTER_NODE_TUNED_IMAGE")?);
            container.listen(webhook::PORT, webhook::router(container.client()));
            operator::run(container.client(), config).await;
        }
        Some("agent") => {
            let config = agent::Config::new(variable("OCP_NODE_NAME")?);
            agent::run(container.client(), Arc::new(EmulatedHost(container.host())), config).await;
        }
        other => return Err(format!("unknown command {other:?}").into()),
    }
    Ok(())
}
