//! Writes a certificate authority's bundle into the objects that ask for it, and again whenever it
//! is changed or removed.
//!
//! CRDs are large and few of them ask, so nothing is cached: each change is judged by its metadata
//! as it goes by, and only an object that asks is parsed. The bundle of trusted authorities is
//! injected here too, though on OpenShift that is the network operator's work.
//!
//! Upstream: `openshift/service-ca-operator/pkg/controller/cabundleinjector/configmap.go`,
//! `admissionwebhook.go`, `apiservice.go`, `crd.go`.
//!
//! Differences: a webhook with a URL keeps its own bundle, which the real injector overwrites. No
//! public server can be reached, so the trusted bundle holds only the cluster's root.

use std::sync::Arc;

use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration,
};
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use k8s_openapi::kube_aggregator::pkg::apis::apiregistration::v1::APIService;
use kubestage_kubernetes::machinery::{Api, ApiResult, Header, Key, Queue, Resource, Sink};
use serde_json::{Map, Value, json};

use crate::openshift::Context;

pub(super) const INJECT: &str = "service.beta.openshift.io/inject-cabundle";
const INJECT_ALPHA: &str = "service.alpha.openshift.io/inject-cabundle";
pub(super) const SERVICE_KEY: &str = "service-ca.crt";
/// This one is a label, while the other two are annotations.
const INJECT_TRUSTED: &str = "config.openshift.io/inject-trusted-cabundle";
const TRUSTED_KEY: &str = "ca-bundle.crt";

/// Where a kind holds its bundle.
#[derive(Clone, Copy)]
enum BundleField {
    /// As the only entry of a ConfigMap.
    Data,
    /// In each webhook of a configuration.
    Webhooks,
    /// In a CRD's conversion webhook.
    Conversion,
    /// In an APIService.
    Spec,
}

#[derive(Clone, Copy)]
enum Bundle {
    Service,
    Trusted,
}

/// Injects into the objects of one kind.
struct Injector {
    context: Context,
    api: Api,
    resource: Resource,
    field: BundleField,
    queue: Queue<Key>,
}

pub(super) fn start(context: &Context, relayed_webhooks: bool) {
    let mut kinds = vec![
        (Resource::of::<ConfigMap>(), BundleField::Data),
        (Resource::of::<APIService>(), BundleField::Spec),
    ];
    if !relayed_webhooks {
        kinds.push((
            Resource::of::<MutatingWebhookConfiguration>(),
            BundleField::Webhooks,
        ));
        kinds.push((
            Resource::of::<ValidatingWebhookConfiguration>(),
            BundleField::Webhooks,
        ));
        kinds.push((
            Resource::of::<CustomResourceDefinition>(),
            BundleField::Conversion,
        ));
    }
    let api = super::api(context);
    for (resource, field) in kinds {
        let feed = context.informers().feed(resource.clone());
        let injector = Arc::new(Injector {
            context: context.clone(),
            api: api.clone(),
            resource,
            field,
            queue: Queue::new(),
        });
        feed.attach(injector.clone());
        context.spawn(super::NAME, async move {
            injector
                .queue
                .run(super::WORKERS, |key| injector.sync(key))
                .await
        });
    }
}

impl Sink for Injector {
    fn replace(&self, objects: &[Header<'_>]) {
        objects.iter().for_each(|object| self.apply(object));
    }

    fn apply(&self, object: &Header<'_>) {
        if self.patch_for(object).is_some() {
            self.queue.add(object.key());
        }
    }

    fn delete(&self, _: &Header<'_>) {}
}

impl Injector {
    async fn sync(&self, key: Key) -> ApiResult {
        let Some(found) = self.api.get_raw(&self.resource, &key).await? else {
            return Ok(());
        };
        let Some(patch) = self.patch_for(&found.header()?) else {
            return Ok(());
        };
        tracing::debug!(resource = %self.resource.plural, object = %key, "injecting a CA bundle");
        self.api
            .patch_raw(self.resource.clone(), &key, "", &patch)
            .await
            .map(drop)
    }

    /// The merge patch that gives `object` the bundle that it asks for, unless it has it.
    fn patch_for(&self, object: &Header<'_>) -> Option<Value> {
        let (key, pem) = match self.asked_for(object)? {
            Bundle::Service => (SERVICE_KEY, self.context.service_authority().pem()),
            Bundle::Trusted => (TRUSTED_KEY, self.context.root_authority.pem()),
        };
        let found: Value = serde_json::from_str(&object.without_managed_fields()).ok()?;
        let encoded = || json!(ByteString(pem.into()));
        let mut patch = match self.field {
            BundleField::Data => data_patch(&found, key, pem),
            BundleField::Webhooks => webhooks_patch(&found, &encoded()),
            BundleField::Conversion => conversion_patch(&found, &encoded()),
            BundleField::Spec => (found["spec"]["caBundle"] != encoded())
                .then(|| json!({"spec": {"caBundle": encoded()}})),
        }?;
        // A patch replaces whole lists, so it must not overwrite a later change.
        patch["metadata"] = json!({"resourceVersion": object.metadata.resource_version});
        Some(patch)
    }

    fn asked_for(&self, object: &Header<'_>) -> Option<Bundle> {
        let is_true = |key| {
            object
                .annotation(key)
                .is_some_and(|value| value.eq_ignore_ascii_case("true"))
        };
        let knows_alpha = matches!(self.field, BundleField::Data | BundleField::Spec);
        if is_true(INJECT) || (knows_alpha && is_true(INJECT_ALPHA)) {
            return Some(Bundle::Service);
        }
        let wants_trusted = matches!(self.field, BundleField::Data)
            && object.label(INJECT_TRUSTED).as_deref() == Some("true");
        wants_trusted.then_some(Bundle::Trusted)
    }
}

fn data_patch(config_map: &Value, key: &str, pem: &str) -> Option<Value> {
    if config_map["data"] == json!({key: pem}) {
        return None;
    }
    let present = config_map["data"]
        .as_object()
        .into_iter()
        .flat_map(Map::keys);
    let mut data: Map<String, Value> = present.map(|other| (other.clone(), Value::Null)).collect();
    data.insert(key.to_owned(), pem.into());
    Some(json!({"data": data}))
}

/// Whether a webhook calls a Service. One with a URL keeps its own bundle, because that is how the
/// API server reaches a program which runs beside the cluster.
fn calls_service(webhook: &Value) -> bool {
    webhook["clientConfig"]["service"].is_object()
}

fn webhooks_patch(configuration: &Value, bundle: &Value) -> Option<Value> {
    let found = configuration["webhooks"].as_array()?;
    let mut wanted = found.clone();
    for webhook in wanted.iter_mut().filter(|webhook| calls_service(webhook)) {
        webhook["clientConfig"]["caBundle"] = bundle.clone();
    }
    (wanted != *found).then(|| json!({"webhooks": wanted}))
}

fn conversion_patch(definition: &Value, bundle: &Value) -> Option<Value> {
    let webhook = &definition["spec"]["conversion"]["webhook"];
    let lacks_it = calls_service(webhook) && webhook["clientConfig"]["caBundle"] != *bundle;
    lacks_it.then(
        || json!({"spec": {"conversion": {"webhook": {"clientConfig": {"caBundle": bundle}}}}}),
    )
}
