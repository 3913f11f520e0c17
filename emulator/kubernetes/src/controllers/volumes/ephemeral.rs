//! Creates the claim of each generic ephemeral volume of a pod.
//!
//! The claim is named after the pod and the volume. The pod owns it, so the garbage collector
//! deletes both together. A claim of that name that belongs to somebody else is left alone, and the
//! pod gets a warning.
//!
//! Upstream: `k8s.io/kubernetes/pkg/controller/volume/ephemeral/controller.go`.

use futures::FutureExt;
use k8s_openapi::api::core::v1::{
    PersistentVolumeClaim, PersistentVolumeClaimTemplate, Pod, Volume,
};

use crate::context::Context;
use crate::controllers::Controller;
use crate::machinery::meta::{self, Meta};
use crate::machinery::{ApiResult, ErrorExt, Key};
use crate::pod::{self, PodExt};

pub(super) fn start(context: &Context) {
    let controller =
        Controller::new(context, "ephemeral-volume-controller").reporting_as("ephemeral_volume");
    let queue = controller.queue.clone();
    controller.pods.on_change(move |old, new| {
        if let Some(pod) = new.filter(|pod| old.is_none() && templates(pod).next().is_some()) {
            queue.add(pod.key());
        }
    });
    // A pod's claim is made again when it has gone, or when another's claim that had its name has
    // gone.
    let queue = controller.queue.clone();
    let pods = controller.pods.clone();
    controller
        .context
        .informer::<PersistentVolumeClaim>()
        .on_delete(move |gone| {
            let users = pods.index("ephemeral claims", |pod| {
                templates(pod)
                    .map(|(volume, _)| claim_key(pod, volume).to_string())
                    .collect()
            });
            for pod in users.get(&gone.key().to_string()).iter() {
                queue.add(pod.key());
            }
        });
    controller.run(|controller, key| sync(controller, key).boxed());
}

fn templates(pod: &Pod) -> impl Iterator<Item = (&Volume, &PersistentVolumeClaimTemplate)> {
    let volumes = pod.pod_spec().volumes.iter().flatten();
    volumes.filter_map(|volume| {
        Some((
            volume,
            volume.ephemeral.as_ref()?.volume_claim_template.as_ref()?,
        ))
    })
}

fn claim_key(pod: &Pod, volume: &Volume) -> Key {
    Key::new(pod.namespace_str(), &pod::ephemeral_claim_name(pod, volume))
}

async fn sync(controller: &Controller, key: Key) -> ApiResult {
    let Some(pod) = controller.pods.get(&key).filter(|pod| !pod.is_deleting()) else {
        return Ok(());
    };
    let claims = controller.cache::<PersistentVolumeClaim>().await;
    let wanted: Vec<_> = templates(&pod).collect();
    for (volume, template) in wanted {
        let warn = |cause: String| {
            controller.recorder.warning(
                &*pod,
                "FailedBinding",
                format!("ephemeral volume {}: {cause}", volume.name),
            );
        };
        let claim_key = claim_key(&pod, volume);
        match claims.get(&claim_key) {
            Some(claim) => {
                if let Err(error) = pod::check_owns_claim(&pod, &claim) {
                    warn(error.to_string());
                    break;
                }
            }
            None => {
                let mut metadata = meta::from_template(template.metadata.as_ref(), &*pod);
                metadata.name = Some(claim_key.name().to_owned());
                let claim = PersistentVolumeClaim {
                    metadata,
                    spec: Some(template.spec.clone()),
                    status: None,
                };
                tracing::debug!(
                    pod = %key,
                    claim = claim_key.name(),
                    "creating the claim of an ephemeral volume"
                );
                let created = controller.api.create(&claim).await;
                created.inspect_err(|error| {
                    warn(format!(
                        "create PVC {}: {}",
                        claim_key.name(),
                        error.message()
                    ))
                })?;
            }
        }
    }
    Ok(())
}
