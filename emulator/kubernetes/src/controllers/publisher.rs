//! Keeps a ConfigMap with given contents in namespaces, and puts it back when it is changed or
//! deleted.
//!
//! This is how pods get the cluster's certificates. Every namespace gets `kube-root-ca.crt`, and
//! `kube-system` gets `extension-apiserver-authentication`. A platform can start a [`Publication`]
//! of its own.
//!
//! Upstream: `k8s.io/kubernetes/pkg/controller/certificates/rootcacertpublisher/publisher.go`,
//! `k8s.io/kubernetes/pkg/controlplane/controller/clusterauthenticationtrust/cluster_authentication_trust_controller.go`.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::FutureExt;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};

use super::Controller;
use crate::context::Context;
use crate::machinery::meta::{self, Meta};
use crate::machinery::{ApiResult, Key};

/// A ConfigMap to publish.
#[doc(hidden)]
pub struct Publication {
    /// The controller that writes it.
    pub publisher: &'static str,
    pub name: &'static str,
    /// The one namespace that gets it, or `None` for all.
    pub namespace: Option<&'static str>,
    pub annotations: BTreeMap<String, String>,
    pub data: BTreeMap<String, String>,
}

/// Publishes what a real controller manager and API server publish by themselves.
pub(super) fn start(context: &Context) {
    let root = context.root_authority.pem();
    let description =
        "The authority that signs the API server's certificate for clients inside the cluster.";
    let root_ca = Publication {
        publisher: "root-ca-cert-publisher",
        name: "kube-root-ca.crt",
        namespace: None,
        annotations: [(
            "kubernetes.io/description".to_owned(),
            description.to_owned(),
        )]
        .into(),
        data: [("ca.crt".to_owned(), root.to_owned())].into(),
    };
    root_ca.start(context);

    // Servers in pods, such as an operator's metrics endpoint, learn here whose client certificates
    // to accept.
    let trust = [
        ("client-ca-file", root),
        ("requestheader-client-ca-file", root),
        (
            "requestheader-allowed-names",
            r#"["system:kube-apiserver-proxy"]"#,
        ),
        (
            "requestheader-extra-headers-prefix",
            r#"["X-Remote-Extra-"]"#,
        ),
        ("requestheader-group-headers", r#"["X-Remote-Group"]"#),
        ("requestheader-username-headers", r#"["X-Remote-User"]"#),
    ];
    let authentication = Publication {
        publisher: "cluster-authentication-trust-controller",
        name: "extension-apiserver-authentication",
        namespace: Some("kube-system"),
        annotations: BTreeMap::new(),
        data: trust
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .into(),
    };
    authentication.start(context);
}

impl Publication {
    /// Starts its controller, whose keys are those of namespaces.
    pub fn start(self, context: &Context) {
        let controller = Controller::new(context, self.publisher);
        controller.follow::<Namespace>();
        let queue = controller.queue.clone();
        let name = self.name;
        controller
            .context
            .informer::<ConfigMap>()
            .on_event(move |config_map| {
                if config_map.name_str() == name {
                    queue.add(Key::cluster(config_map.namespace_str()));
                }
            });
        let publication = Arc::new(self);
        controller.run(move |controller, key| {
            let publication = publication.clone();
            async move { publication.sync(controller, key.name()).await }.boxed()
        });
    }

    async fn sync(&self, controller: &Controller, namespace: &str) -> ApiResult {
        let is_active = controller
            .cache::<Namespace>()
            .await
            .named(namespace)
            .is_some_and(|it| !it.is_deleting());
        if !is_active || self.namespace.is_some_and(|only| only != namespace) {
            return Ok(());
        }
        let found = controller
            .cache::<ConfigMap>()
            .await
            .get(&Key::new(namespace, self.name));
        let empty = || ConfigMap {
            metadata: meta::named(namespace, self.name),
            ..ConfigMap::default()
        };
        let mut wanted = found.as_deref().cloned().unwrap_or_else(empty);
        wanted.data = Some(self.data.clone());
        for (key, value) in &self.annotations {
            wanted
                .metadata
                .annotations
                .get_or_insert_default()
                .insert(key.clone(), value.clone());
        }
        if found.as_deref() == Some(&wanted) {
            return Ok(());
        }
        tracing::debug!(
            config_map = %wanted.key(),
            "publishing the config map, as it is missing or differs"
        );
        match found {
            None => controller.api.ensure(&wanted).await,
            Some(_) => controller.api.update(&wanted).await.map(drop),
        }
    }
}
