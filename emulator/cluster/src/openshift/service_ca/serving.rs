//! Keeps a TLS Secret for each Service that names one in an annotation.
//!
//! A certificate depends only on its host names and on how often its Secret has been deleted. So a
//! sync issues it again and compares, and never has to parse one. A Secret that belongs to
//! something else is left alone, and the error goes into the Service's annotations.
//!
//! Upstream:
//! `openshift/service-ca-operator/pkg/controller/servingcert/controller/secret_creating_controller.go`,
//! `secret_updating_controller.go`.
//!
//! Differences: keys are Ed25519, and derive from the run's seed.

use std::collections::HashMap;
use std::sync::Arc;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{Secret, Service};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kubestage_kubernetes::machinery::meta::{self, Meta};
use kubestage_kubernetes::machinery::{Api, ErrorExt, Key, Queue};
use kubestage_kubernetes::pki::EXPIRY_YEAR;
use parking_lot::Mutex;
use serde_json::{Map, Value, json};

use crate::openshift::Context;

/// Every annotation has a name under each of these prefixes. The first is the current one.
const PREFIXES: [&str; 2] = ["service.beta.openshift.io/", "service.alpha.openshift.io/"];
// On the Service.
const SECRET_NAME: &str = "serving-cert-secret-name";
const SIGNED_BY: &str = "serving-cert-signed-by";
const ERROR: &str = "serving-cert-generation-error";
const ERROR_COUNT: &str = "serving-cert-generation-error-num";
// On the Secret.
const SERVICE_NAME: &str = "originating-service-name";
const SERVICE_UID: &str = "originating-service-uid";
const EXPIRY: &str = "expiry";

/// After so many failures a Service is left alone, until someone removes its count.
const MAX_FAILURES: u32 = 10;

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("secret {secret} does not have corresponding service UID {service_uid}")]
    ForeignSecret { secret: Key, service_uid: String },
    #[error("{}", .0.message())]
    Request(#[from] kube::Error),
}

impl Error {
    /// Whether the same attempt would fail again, so that the Service's owner has to know.
    fn is_lasting(&self) -> bool {
        match self {
            Self::ForeignSecret { .. } => true,
            Self::Request(error) => error.code() == Some(422),
        }
    }
}

struct Signer {
    context: Context,
    api: Api,
    /// How often each Secret has been deleted. That is how users ask for a new key.
    renewals: Arc<Mutex<HashMap<Key, u32>>>,
}

pub(super) fn start(context: &Context) {
    let signer = Signer {
        context: context.clone(),
        api: super::api(context),
        renewals: Arc::default(),
    };
    let queue = Queue::new();

    let services = queue.clone();
    context.informer::<Service>().on_event(move |service| {
        if annotation(&**service, SECRET_NAME).is_some() {
            services.add(service.key());
        }
    });
    let services = queue.clone();
    let renewals = signer.renewals.clone();
    context.informer::<Secret>().on_change(move |old, new| {
        let Some(secret) = new.or(old) else { return };
        let Some(service) = annotation(&**secret, SERVICE_NAME) else {
            return;
        };
        if new.is_none() {
            *renewals.lock().entry(secret.key()).or_default() += 1;
        }
        services.add(Key::new(secret.namespace_str(), service));
    });
    context.spawn(super::NAME, async move {
        signer.context.informer::<Secret>().synced().await;
        queue.run(super::WORKERS, |key| signer.sync(key)).await;
    });
}

impl Signer {
    async fn sync(&self, key: Key) -> Result<(), Error> {
        let Some(service) = self.context.informer::<Service>().get(&key) else {
            return Ok(());
        };
        let Some(secret_name) = annotation(&*service, SECRET_NAME) else {
            return Ok(());
        };
        let failures: u32 = annotation(&*service, ERROR_COUNT)
            .and_then(|count| count.parse().ok())
            .unwrap_or(0);
        if failures >= MAX_FAILURES || service.is_deleting() {
            return Ok(());
        }
        match self.keep_secret(&service, secret_name).await {
            Ok(()) => {
                let signer = self.context.service_authority().name();
                self.annotate(
                    &service,
                    &[
                        (SIGNED_BY, Some(signer)),
                        (ERROR, None),
                        (ERROR_COUNT, None),
                    ],
                )
                .await
            }
            // The write brings the Service back into the queue, for the next attempt.
            Err(error) if error.is_lasting() => {
                tracing::debug!(
                    service = %key,
                    %error,
                    failures,
                    "could not issue a serving certificate"
                );
                let message = error.to_string();
                let count = (failures + 1).to_string();
                self.annotate(
                    &service,
                    &[(ERROR, Some(&message)), (ERROR_COUNT, Some(&count))],
                )
                .await
            }
            Err(error) => Err(error),
        }
    }

    async fn keep_secret(&self, service: &Service, name: &str) -> Result<(), Error> {
        let key = Key::new(service.namespace_str(), name);
        let Some(found) = self.context.informer::<Secret>().get(&key) else {
            let mut secret = new_secret(service, name);
            self.fill(&mut secret, service);
            tracing::debug!(
                service = %service.key(),
                secret = name,
                "issuing a serving certificate"
            );
            self.api.create(&secret).await?;
            return Ok(());
        };
        if annotation(&*found, SERVICE_UID) != Some(service.uid_str()) {
            return Err(Error::ForeignSecret {
                secret: key,
                service_uid: service.uid_str().to_owned(),
            });
        }
        let mut wanted = Secret::clone(&found);
        self.fill(&mut wanted, service);
        if wanted != *found {
            tracing::debug!(
                service = %service.key(),
                secret = name,
                "restoring a serving certificate"
            );
            self.api.update(&wanted).await?;
        }
        Ok(())
    }

    /// Gives `secret` its certificate, its key and its owner.
    fn fill(&self, secret: &mut Secret, service: &Service) {
        let authority = self.context.service_authority();
        let renewals = self
            .renewals
            .lock()
            .get(&secret.key())
            .copied()
            .unwrap_or(0);
        let issued = authority.renew(&host_names(service), renewals);
        // The authority's certificate follows the server's, and some clients use the file as their
        // bundle.
        let chain = issued.certificate + authority.pem();
        let data = [("tls.crt", chain), ("tls.key", issued.key)];
        secret.data = Some(
            data.map(|(key, pem)| (key.to_owned(), ByteString(pem.into_bytes())))
                .into(),
        );

        let expiry = PREFIXES.map(|prefix| {
            (
                format!("{prefix}{EXPIRY}"),
                format!("{EXPIRY_YEAR}-01-01T00:00:00Z"),
            )
        });
        secret
            .metadata
            .annotations
            .get_or_insert_default()
            .extend(expiry);
        let owners = secret.metadata.owner_references.get_or_insert_default();
        if owners.iter().all(|owner| owner.uid != service.uid_str()) {
            owners.push(OwnerReference {
                controller: None,
                block_owner_deletion: None,
                ..meta::controller_reference(service)
            });
        }
    }

    /// Sets annotations under both prefixes, unless they are set already. `None` removes one.
    async fn annotate(
        &self,
        service: &Service,
        wanted: &[(&str, Option<&str>)],
    ) -> Result<(), Error> {
        let mut changes = Map::new();
        for prefix in PREFIXES {
            for (name, value) in wanted {
                let key = format!("{prefix}{name}");
                if service.annotation(&key) != *value {
                    changes.insert(key, Value::from(*value));
                }
            }
        }
        if !changes.is_empty() {
            let patch = json!({"metadata": {"uid": service.uid_str(), "annotations": changes}});
            self.api.patch::<Service>(&service.key(), &patch).await?;
        }
        Ok(())
    }
}

fn annotation<'a>(object: &'a impl Meta, name: &str) -> Option<&'a str> {
    let annotations = object.meta().annotations.as_ref()?;
    let mut values = PREFIXES
        .iter()
        .filter_map(|prefix| annotations.get(&format!("{prefix}{name}")));
    values.find(|value| !value.is_empty()).map(String::as_str)
}

/// An empty Secret that names its Service, under the prefix that the Service asked with.
fn new_secret(service: &Service, name: &str) -> Secret {
    let [beta, alpha] = PREFIXES;
    let prefix = if service
        .annotation(&format!("{beta}{SECRET_NAME}"))
        .is_some()
    {
        beta
    } else {
        alpha
    };
    let origin = [
        (SERVICE_NAME, service.name_str()),
        (SERVICE_UID, service.uid_str()),
    ];
    let mut metadata = meta::named(service.namespace_str(), name);
    metadata.annotations = Some(
        origin
            .map(|(key, value)| (format!("{prefix}{key}"), value.to_owned()))
            .into(),
    );
    Secret {
        metadata,
        type_: Some("kubernetes.io/tls".to_owned()),
        ..Secret::default()
    }
}

/// The Service's own names and, if it is headless, those of its pods.
fn host_names(service: &Service) -> Vec<String> {
    let host = format!("{}.{}.svc", service.name_str(), service.namespace_str());
    let mut names = vec![host.clone(), format!("{host}.cluster.local")];
    if service
        .spec
        .as_ref()
        .is_some_and(|spec| spec.cluster_ip.as_deref() == Some("None"))
    {
        names.extend([format!("*.{host}"), format!("*.{host}.cluster.local")]);
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_headless_service_gets_names_for_its_pods() {
        let names = |address: &str| {
            let service = json!({
                "metadata": {"name": "db", "namespace": "shop"},
                "spec": {"clusterIP": address}
            });
            host_names(&serde_json::from_value(service).unwrap()).join(" ")
        };
        assert_eq!(names("10.0.0.7"), "db.shop.svc db.shop.svc.cluster.local");
        assert_eq!(
            names("None"),
            "db.shop.svc db.shop.svc.cluster.local *.db.shop.svc *.db.shop.svc.cluster.local"
        );
    }
}
