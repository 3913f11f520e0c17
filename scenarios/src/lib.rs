//! The node tuning operator as a kubestage component.
//!
//! node-tuning knows nothing of the emulator or of upstream's bugs. This crate runs its program in an emulated container
//! on an emulated host, and turns a release's quirks into its ordinary flags and into changes to its manifests.

mod container;
mod host;

use host::BootstrapHost;
use kubestage::{BoxError, Component, Day0, ManifestFile, Program, Quirk, Release, RenderCommand};
use node_tuning::{manifests, program};
use serde_json::Value;

/// Any UID that the API server does not hand out.
const INVENTED_UID: &str = "00000000-dead-4bad-8bad-000000000000";

/// Lets the agent's own account annotate Nodes. The executable uses the kubelet's kubeconfig, but a linked program cannot.
const NODE_RIGHTS: &str = include_str!("node-rights.yaml");

/// The component `node-tuning`: operator, webhook and node agent.
#[derive(Clone, Copy, Debug, Default)]
pub struct NodeTuning;

impl Component for NodeTuning {
    fn name(&self) -> &str {
        "node-tuning"
    }

    fn manifests(&self, release: &Release) -> Result<Vec<ManifestFile>, BoxError> {
        let shipped = manifests::install(manifests::IMAGE, release.version()).into_iter();
        let mut files: Vec<_> = shipped.map(|manifest| ManifestFile::new(manifest.name, manifest.text)).collect();
        files.push(ManifestFile::new("35-node-rights.yaml", NODE_RIGHTS));
        files.sort_by(|a, b| a.name.cmp(&b.name));
        let files = files.into_iter();
        files.map(|file| if release.has(Quirk::WebhookFailsClosed) { fail_closed(file) } else { Ok(file) }).collect()
    }

    fn render(&self, day0: &Day0<'_>) -> Result<Vec<ManifestFile>, BoxError> {
        let inputs = day0.files.iter().map(ManifestFile::objects).collect::<Result<Vec<_>, _>>()?.concat();
        let outputs = program::render(&render_flags(day0), &inputs, &BootstrapHost(day0.hardware))?;
        outputs.into_iter().map(|output| ManifestFile::of(output.file_name, &output.object)).collect()
    }

    fn render_command(&self, day0: &Day0<'_>) -> Option<RenderCommand> {
        let folders = ["render", "--asset-input-dir=$(INPUT)", "--asset-output-dir=$(OUTPUT)"].map(String::from);
        Some(RenderCommand::of_image(manifests::IMAGE, folders.into_iter().chain(render_flags(day0)).collect()))
    }

    fn program(&self, image: &str) -> Option<Program> {
        (image == manifests::IMAGE).then(|| Program::new(container::run))
    }
}

/// The flags with which `node-tuning render` does what the release's own renderer does.
fn render_flags(day0: &Day0<'_>) -> Vec<String> {
    let mut flags = vec![format!("--release-version={}", day0.release.version())];
    if day0.release.has(Quirk::InventedOwnerUid) {
        flags.push("--owner-ref=k8s".into());
        flags.push(format!("--owner-uid={INVENTED_UID}"));
    }
    // Only in place is the machine that renders also the one that will be tuned.
    if day0.bootstrap_in_place && !day0.release.has(Quirk::NoBootcmdRender) {
        flags.push("--in-place-pool=master".into());
    }
    flags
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
