//! The node tuning operator as a kubestage component.
//!
//! node-tuning knows nothing of the emulator or of upstream's bugs. This crate runs its program in
//! an emulated container (`container`) on an emulated host (`host`). It turns a release's quirks,
//! which are those bugs, into the program's ordinary flags and into changes to its manifests.

mod container;
mod host;

use host::BootstrapHost;
use kubestage::{BoxError, Component, Day0, ManifestFile, Program, Quirk, Release, RenderCommand};
use node_tuning::{manifests, program};
use serde_json::Value;

/// The UID that a renderer with the quirk `InventedOwnerUid` gives an owner. Any that the API
/// server does not hand out will do.
const INVENTED_UID: &str = "00000000-dead-4bad-8bad-000000000000";

const NO_REALTIME_PROFILE: &str = "--no-realtime-profile";

/// Lets the agent's own account annotate Nodes. The executable uses the kubelet's kubeconfig, but a
/// linked program cannot.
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
        let mut files: Vec<_> = shipped
            .map(|manifest| ManifestFile::new(manifest.name, manifest.text))
            .collect();
        files.push(ManifestFile::new("35-node-rights.yaml", NODE_RIGHTS));
        files.sort_by(|a, b| a.name.cmp(&b.name));
        if release.has(Quirk::WebhookFailsClosed) {
            edit(&mut files, "ValidatingWebhookConfiguration", fail_closed)?;
        }
        if release.has(Quirk::RealtimeSysctls) {
            edit(&mut files, "Deployment", leave_out_realtime_profile)?;
        }
        Ok(files)
    }

    fn render(&self, day0: &Day0<'_>) -> Result<Vec<ManifestFile>, BoxError> {
        let inputs = day0
            .files
            .iter()
            .map(ManifestFile::objects)
            .collect::<Result<Vec<_>, _>>()?
            .concat();
        let outputs = program::render(&render_flags(day0), &inputs, &BootstrapHost(day0.hardware))?;
        outputs
            .into_iter()
            .map(|output| ManifestFile::of(output.file_name, &output.object))
            .collect()
    }

    fn render_command(&self, day0: &Day0<'_>) -> Option<RenderCommand> {
        let folders = [
            "render",
            "--asset-input-dir=$(INPUT)",
            "--asset-output-dir=$(OUTPUT)",
        ]
        .map(String::from);
        Some(RenderCommand::of_image(
            manifests::IMAGE,
            folders.into_iter().chain(render_flags(day0)).collect(),
        ))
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
    if day0.release.has(Quirk::RealtimeSysctls) {
        flags.push(NO_REALTIME_PROFILE.into());
    }
    // Only with bootstrap-in-place is the machine that renders also the one that will be tuned.
    if day0.bootstrap_in_place && !day0.release.has(Quirk::NoBootcmdRender) {
        flags.push("--in-place-pool=master".into());
    }
    flags
}

/// Changes the objects of one kind.
fn edit(files: &mut [ManifestFile], kind: &str, change: fn(&mut Value)) -> Result<(), BoxError> {
    for file in files
        .iter_mut()
        .filter(|file| file.text.contains(&format!("kind: {kind}\n")))
    {
        let mut objects = file.objects()?;
        objects
            .iter_mut()
            .filter(|object| object["kind"] == kind)
            .for_each(change);
        let list = serde_json::json!({"apiVersion": "v1", "kind": "List", "items": objects});
        *file = ManifestFile::of(file.name.clone(), &list)?;
    }
    Ok(())
}

fn fail_closed(configuration: &mut Value) {
    for webhook in configuration["webhooks"]
        .as_array_mut()
        .into_iter()
        .flatten()
    {
        webhook["failurePolicy"] = "Fail".into();
    }
}

fn leave_out_realtime_profile(deployment: &mut Value) {
    if let Some(Value::Array(args)) =
        deployment.pointer_mut("/spec/template/spec/containers/0/args")
    {
        args.push(NO_REALTIME_PROFILE.into());
    }
}
