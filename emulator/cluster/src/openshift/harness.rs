//! Runs one of OpenShift's fakes by itself against an API server, for direct tests.
//!
//! It adds two things to the [`Harness`] of the Kubernetes fakes. The server has OpenShift's kinds,
//! and the test gets a [`Context`] to start its fake with. Nothing is installed, so the test
//! creates the objects that its fake reads.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use kubestage_apiserver::ApiServer;
use kubestage_kubernetes::harness::{Harness, seconds};
use kubestage_kubernetes::pod::PodExt;
use kubestage_kubernetes::{Programs, Software, plain};
use serde_json::json;

use super::operand::{Operand, Workload};
use super::{Context, kinds};
use crate::{BoxError, Program, Release, Site};

/// Runs `test` on a cluster of this `release`.
pub(super) fn run(release: &str, test: impl AsyncFnOnce(&Harness, &Context) + Send) {
    let release: Release = release.parse().expect("the release is known");
    Harness::run(
        |clock, seed| {
            ApiServer::builder()
                .clock(clock)
                .seed(seed)
                .build()
                .admin_service()
        },
        async |cluster| {
            for crd in kinds::crds(&release) {
                cluster
                    .api()
                    .create(&crd)
                    .await
                    .expect("the CRD can be created");
            }
            let context = Context::new(
                cluster.context(),
                release,
                Vec::new(),
                Site::default(),
                None,
            );
            test(cluster, &context).await;
        },
    );
}

/// Runs `main` as the program of `workload`, and waits until it has started.
///
/// An [`Operand`] needs a container, so this boots a machine for the pod. That machine's node is
/// plain Kubernetes', and is in no MachineConfigPool.
pub(super) async fn start_in_pod<F>(
    cluster: &Harness,
    context: &Context,
    workload: Workload,
    main: fn(Operand) -> F,
) where
    F: Future<Output = Result<(), BoxError>> + Send + 'static,
{
    let image = workload.image(&context.release());
    let program = workload
        .program(context, &image, workload.name, main)
        .expect("the image is the workload's");
    let programs = Programs::default();
    programs.add_software(Arc::new(OnlyProgram(program)));
    let machine = cluster.add_machines("{role: worker}").remove(0);
    cluster.start_kubelets(&programs);
    plain::boot(&machine);

    let spec = json!({"nodeName": machine.name, "containers": [{"name": "main", "image": image}]});
    let pod =
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "fake"}, "spec": spec});
    cluster.create(&pod.to_string()).await;
    cluster
        .wait_for("default/fake", seconds(120), Pod::is_ready)
        .await;
}

/// Runs the same program for every image.
struct OnlyProgram(Program);

impl Software for OnlyProgram {
    fn name(&self) -> &str {
        "fake"
    }

    fn program(&self, _: &str) -> Option<Program> {
        Some(self.0.clone())
    }
}
