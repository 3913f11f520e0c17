//! Makes a pod's ResourceClaims from their templates, and deletes them when the pod has ended.
//!
//! The server names each claim, so the controller writes into the pod's status which claim belongs
//! to which entry of its spec.
//!
//! Upstream: `k8s.io/kubernetes/pkg/controller/resourceclaim/controller.go`.
//!
//! Differences: no claim is allocated or reserved, since the scheduler does not look at claims.

use futures::FutureExt;
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::{Pod, PodResourceClaimStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Controller;
use crate::context::Context;
use crate::machinery::meta::{self, Meta};
use crate::machinery::{ApiResult, Deletion, ErrorExt, Key};
use crate::pod::PodExt;

/// Says which entry of its pod's `resourceClaims` a claim was made for.
const ENTRY: &str = "resource.kubernetes.io/pod-claim-name";
/// The longest `generateName` of a claim.
const PREFIX_LENGTH: usize = 57;

// The oldest k8s-openapi version that this crate builds with lacks these two kinds.

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct ResourceClaim {
    metadata: ObjectMeta,
    /// It is copied whole from the template, whatever fields it has.
    pub spec: Value,
}

#[derive(Clone, Serialize, Deserialize)]
struct ResourceClaimTemplate {
    metadata: ObjectMeta,
    spec: TemplateSpec,
}

#[derive(Clone, Serialize, Deserialize)]
struct TemplateSpec {
    metadata: Option<ObjectMeta>,
    spec: Value,
}

macro_rules! served_as {
    ($kind:ident, $plural:literal) => {
        impl k8s_openapi::Resource for $kind {
            type Scope = NamespaceResourceScope;

            const API_VERSION: &str = "resource.k8s.io/v1";
            const GROUP: &str = "resource.k8s.io";
            const KIND: &str = stringify!($kind);
            const URL_PATH_SEGMENT: &str = $plural;
            const VERSION: &str = "v1";
        }

        impl k8s_openapi::Metadata for $kind {
            type Ty = ObjectMeta;

            fn metadata(&self) -> &ObjectMeta {
                &self.metadata
            }

            fn metadata_mut(&mut self) -> &mut ObjectMeta {
                &mut self.metadata
            }
        }
    };
}

served_as!(ResourceClaim, "resourceclaims");
served_as!(ResourceClaimTemplate, "resourceclaimtemplates");

pub(super) fn start(context: &Context) {
    let controller =
        Controller::new(context, "resource-claim-controller").reporting_as("resource_claim");
    let queue = controller.queue.clone();
    controller.pods.on_event(move |pod| {
        if pod.pod_spec().resource_claims.is_some() {
            queue.add(pod.key());
        }
    });
    controller.follow_owned::<Pod, ResourceClaim>();
    let queue = controller.queue.clone();
    let pods = controller.pods.clone();
    controller
        .context
        .informer::<ResourceClaimTemplate>()
        .on_event(move |template| {
            let neighbours = pods.in_namespace(template.namespace_str());
            for pod in neighbours
                .iter()
                .filter(|pod| pod.pod_spec().resource_claims.is_some())
            {
                queue.add(pod.key());
            }
        });
    controller.run(|controller, key| sync(controller, key).boxed());
}

async fn sync(controller: &Controller, key: Key) -> ApiResult {
    let Some(pod) = controller.pods.get(&key) else {
        return Ok(());
    };
    let mut claims = controller
        .cache::<ResourceClaim>()
        .await
        .by_controller()
        .get(pod.uid_str());
    claims.retain(|claim| claim.annotation(ENTRY).is_some());
    if pod.has_ended() || (pod.is_deleting() && pod.node_name().is_none()) {
        for claim in claims.iter().filter(|claim| !claim.is_deleting()) {
            tracing::debug!(
                pod = %key,
                claim = claim.name_str(),
                "deleting the claim, as its pod will not run again"
            );
            controller
                .api
                .delete::<ResourceClaim>(&claim.key(), Deletion::of(&**claim))
                .await?;
        }
    }
    if !pod.is_active() {
        return Ok(());
    }

    let mut statuses = Vec::new();
    for entry in pod.pod_spec().resource_claims.iter().flatten() {
        let Some(template) = &entry.resource_claim_template_name else {
            continue;
        };
        let name = match claims
            .iter()
            .find(|claim| claim.annotation(ENTRY) == Some(&entry.name))
        {
            Some(claim) => Some(claim.name_str().to_owned()),
            None => create(controller, &pod, &entry.name, template).await?,
        };
        let Some(name) = name else { return Ok(()) };
        statuses.push(PodResourceClaimStatus {
            name: entry.name.clone(),
            resource_claim_name: Some(name),
        });
    }
    let reported = pod
        .status
        .as_ref()
        .and_then(|status| status.resource_claim_statuses.as_deref())
        .unwrap_or_default();
    if statuses.iter().any(|status| !reported.contains(status)) {
        let patch = json!({
            "metadata": {"uid": pod.uid_str()},
            "status": {"resourceClaimStatuses": statuses}
        });
        controller.api.patch_status::<Pod>(&key, &patch).await?;
    }
    Ok(())
}

/// Creates the claim of one entry. Returns its name, or `None` while the template is missing.
async fn create(
    controller: &Controller,
    pod: &Pod,
    entry: &str,
    template: &str,
) -> ApiResult<Option<String>> {
    let warn = |cause: String| {
        controller.recorder.warning(
            pod,
            "FailedResourceClaimCreation",
            format!("PodResourceClaim {entry}: {cause}"),
        );
    };
    let templates = controller.cache::<ResourceClaimTemplate>().await;
    let Some(found) = templates.get(&Key::new(pod.namespace_str(), template)) else {
        let cause = format!("resourceclaimtemplate.resource.k8s.io {template:?} not found");
        warn(format!("resource claim template {template:?}: {cause}"));
        return Ok(None);
    };
    let mut metadata = meta::from_template(found.spec.metadata.as_ref(), pod);
    metadata.generate_name = Some(name_prefix(pod.name_str(), entry));
    metadata
        .annotations
        .get_or_insert_default()
        .insert(ENTRY.to_owned(), entry.to_owned());
    tracing::debug!(pod = %pod.key(), entry, template, "creating a claim from its template");
    let created = controller
        .api
        .create(&ResourceClaim {
            metadata,
            spec: found.spec.spec.clone(),
        })
        .await;
    let created =
        created.inspect_err(|error| warn(format!("create ResourceClaim : {}", error.message())))?;
    Ok(Some(created.header()?.metadata.name.into_owned()))
}

/// The `generateName` of a claim. If both names do not fit, each is cut in proportion.
fn name_prefix(pod: &str, entry: &str) -> String {
    let whole = format!("{pod}-{entry}-");
    if whole.len() <= PREFIX_LENGTH {
        return whole;
    }
    let share = |name: &str| {
        name.chars()
            .take(name.len() * PREFIX_LENGTH / whole.len())
            .collect::<String>()
    };
    format!("{}-{}", share(pod), share(entry))
}
