//! A [`Component`] made of one controller and its manifests.

use kubestage_cluster::{BoxError, Component, Container, ManifestFile, Program, Release};
use serde::Serialize;
use serde_json::json;

/// One controller as a component.
///
/// By default it runs in a Deployment of its own, in a namespace of its name, with the rights of a cluster admin. It runs
/// [like a process](Program::like_a_process), so it may also make its own client, bind ports and listen for SIGTERM.
///
/// ```
/// let operator = kubestage::Operator::new("greeter", |container| async move {
///     let version = container.client().apiserver_version().await?;
///     tracing::info!("hello, {}", version.git_version);
///     std::future::pending().await
/// });
/// let stage = kubestage::Stage::new().component(operator);
/// ```
#[derive(Clone)]
#[must_use]
pub struct Operator {
    name: String,
    main: Program,
    image: Option<String>,
    manifests: Vec<Result<String, String>>,
}

impl Operator {
    /// An operator whose container calls `main` at each start.
    pub fn new<F>(name: impl Into<String>, main: impl Fn(Container) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        Self { name: name.into(), main: Program::new(main).like_a_process(), image: None, manifests: Vec::new() }
    }

    /// Installs `object` with it: a CRD, say.
    pub fn object(mut self, object: &impl Serialize) -> Self {
        self.manifests.push(serde_json::to_string(object).map_err(|error| error.to_string()));
        self
    }

    /// Installs these YAML or JSON documents with it.
    pub fn manifests(mut self, text: impl Into<String>) -> Self {
        self.manifests.push(Ok(text.into()));
        self
    }

    /// Runs it in the containers of `image`, whatever their tag. Its manifests then bring the Deployment and the RBAC.
    pub fn image(self, image: impl Into<String>) -> Self {
        Self { image: Some(image.into()), ..self }
    }

    fn default_image(&self) -> String {
        format!("kubestage.invalid/{}", self.name)
    }

    fn default_deployment(&self) -> Result<ManifestFile, BoxError> {
        let name = &self.name;
        let (metadata, labels) = (json!({"name": name, "namespace": name}), json!({"app": name}));
        let items = json!([
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}},
            {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata},
            {
                "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": {"name": name},
                "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
                "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": name}],
            },
            {
                "apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata,
                "spec": {
                    "selector": {"matchLabels": labels},
                    "strategy": {"type": "Recreate"},
                    "template": {
                        "metadata": {"labels": labels},
                        "spec": {"serviceAccountName": name, "containers": [{"name": name, "image": self.default_image()}]},
                    },
                },
            },
        ]);
        ManifestFile::of("deployment.yaml", &json!({"apiVersion": "v1", "kind": "List", "items": items}))
    }
}

impl Component for Operator {
    fn name(&self) -> &str {
        &self.name
    }

    fn manifests(&self, _: &Release) -> Result<Vec<ManifestFile>, BoxError> {
        let given = self
            .manifests
            .iter()
            .zip(1..)
            .map(|(text, number)| Ok(ManifestFile::new(format!("manifest {number}"), text.clone()?)));
        let mut files = given.collect::<Result<Vec<_>, BoxError>>()?;
        if self.image.is_none() {
            files.push(self.default_deployment()?);
        }
        Ok(files)
    }

    fn program(&self, image: &str) -> Option<Program> {
        let own = self.image.clone().unwrap_or_else(|| self.default_image());
        let tag = image.strip_prefix(&own)?;
        (tag.is_empty() || tag.starts_with([':', '@'])).then(|| self.main.clone())
    }
}
