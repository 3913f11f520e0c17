//! The programs that run on the masters: the installer of a revision, and the scheduler's start-up.
//!
//! The installer writes a revision's files and its static pod to the disk. The scheduler's
//! container exits if its version cannot read that configuration, and otherwise only answers its
//! readiness probe.
//!
//! Upstream: `openshift/library-go/pkg/operator/staticpod/installerpod/cmd.go`.

use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kubestage_kubernetes::version::Fact;
use serde_json::Value;

use super::target::{self, POD, REVISION, TRACKED};
use crate::BoxError;
use crate::openshift::operand::Operand;

pub(super) const RESOURCES: &str = "/etc/kubernetes/static-pod-resources";
pub(super) const HEALTH_PORT: u16 = 10259;

const INSTALL: Duration = Duration::from_secs(30);
const START_UP: Duration = Duration::from_secs(15);

/// Copies a revision's ConfigMaps to the disk, then hands its pod to the kubelet.
pub(super) async fn install(operand: Operand) -> Result<(), BoxError> {
    let revision = operand
        .container
        .args()
        .first()
        .ok_or("no revision given")?;
    let machine = operand.container.machine();
    operand.context.clock.work(INSTALL).await;
    operand.context.informer::<ConfigMap>().synced().await;
    let files =
        |name: &str| target::data(&operand, &format!("{name}-{revision}")).unwrap_or_default();
    let template = files(POD)
        .remove("pod.yaml")
        .ok_or_else(|| format!("configmaps \"{POD}-{revision}\" not found"))?;
    for name in TRACKED.into_iter().filter(|name| *name != POD) {
        for (file, text) in files(name) {
            machine.write_file(
                &format!("{RESOURCES}/{POD}-{revision}/configmaps/{name}/{file}"),
                0o600,
                text,
            );
        }
    }
    machine.write_file(
        &format!("/etc/kubernetes/manifests/{POD}.yaml"),
        0o600,
        template.replace(REVISION, revision),
    );
    operand.log(format!("Installed revision {revision}"));
    Ok(())
}

/// Reads its configuration as the real program would. The pod's other containers have none, and
/// only wait.
pub(super) async fn schedule(operand: Operand) -> Result<(), BoxError> {
    if let Some(path) = operand
        .container
        .args()
        .iter()
        .find_map(|arg| arg.strip_prefix("--config="))
    {
        let file = operand
            .container
            .machine()
            .file(path)
            .ok_or_else(|| format!("open {path}: no such file or directory"))?;
        let Value::String(version) =
            &serde_json::from_slice::<Value>(&file.contents)?["apiVersion"]
        else {
            return Err(format!("{path} has no apiVersion").into());
        };
        if version.ends_with("/v1beta1")
            && operand.release.upstream().is(Fact::HasNoSchedulerPolicies)
        {
            return Err(format!(
                "no kind \"KubeSchedulerConfiguration\" is registered for version {version:?}"
            )
            .into());
        }
        operand.context.clock.work(START_UP).await;
        operand.container.listen(
            HEALTH_PORT,
            axum::Router::<()>::new().fallback(async || "ok"),
        );
    }
    std::future::pending().await
}
