//! [`Operator`]: a [`Component`] made of one controller's `main` and its manifests.
//!
//! Unless it names an image of its own, it also gets a Deployment, a namespace and RBAC. Later
//! versions are chosen by the cluster's release, and told apart by the tag of their image.

use std::sync::Arc;

use kubestage_cluster::{BoxError, Component, Container, ManifestFile, Program, Release};
use serde::Serialize;
use serde_json::json;

/// One controller as a component.
///
/// By default it runs in a Deployment of its own, in a namespace of its name, with the rights of a
/// cluster admin. It runs [like a process](Program::like_a_process), so it may also make its own
/// client, bind ports and listen for SIGTERM.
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
    /// The tag of its default image, which tells a later version from the first.
    tag: Option<String>,
    /// An object that could not be serialized is reported when the manifests are asked for.
    manifests: Vec<Result<String, Arc<serde_json::Error>>>,
    /// Its later versions, each with the first release that has it.
    versions: Vec<(String, Operator)>,
}

impl Operator {
    /// An operator whose container calls `main` at each start.
    pub fn new<F>(
        name: impl Into<String>,
        main: impl Fn(Container) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        let main = Program::new(main).like_a_process();
        Self {
            name: name.into(),
            main,
            image: None,
            tag: None,
            manifests: Vec::new(),
            versions: Vec::new(),
        }
    }

    /// Installs `object` with it: a CRD, say.
    pub fn object(mut self, object: &impl Serialize) -> Self {
        self.manifests
            .push(serde_json::to_string(object).map_err(Arc::new));
        self
    }

    /// Installs these YAML or JSON documents with it.
    pub fn manifests(mut self, text: impl Into<String>) -> Self {
        self.manifests.push(Ok(text.into()));
        self
    }

    /// Runs it in the containers of `image`, whatever their tag. Its manifests then bring the
    /// Deployment and the RBAC.
    pub fn image(self, image: impl Into<String>) -> Self {
        Self {
            image: Some(image.into()),
            ..self
        }
    }

    /// Makes `next` the operator from the OpenShift release `first` on, so that an upgrade replaces
    /// this one with it.
    ///
    /// `first` is such as `4.17` or `4.16.5`. Add the versions oldest first. `next` takes this
    /// operator's name, and has only its own manifests. If it has an [`image`](Self::image), that
    /// needs a tag of its own, such as `example.com/mine:2`.
    ///
    /// ```
    /// use kubestage::Operator;
    ///
    /// let old = Operator::new("greeter", |_| std::future::pending());
    /// let new = Operator::new("greeter", |_| async { Err("cannot read what the old version stored".into()) });
    /// let stage = kubestage::Stage::new().component(old.version_from("4.17", new));
    /// ```
    pub fn version_from(mut self, first: impl Into<String>, mut next: Self) -> Self {
        let first = first.into();
        let later = std::mem::take(&mut next.versions);
        next.name.clone_from(&self.name);
        next.tag = Some(first.clone());
        self.versions.push((first, next));
        later.into_iter().fold(self, |all, (first, version)| {
            all.version_from(first, version)
        })
    }

    /// The version that `release` has.
    fn version_in(&self, release: &Release) -> Result<&Self, BoxError> {
        let mut chosen = self;
        let mut images = vec![self.own_image()];
        let mut previous = None::<Release>;
        for (first, version) in &self.versions {
            let first = Release::first_of(first)?;
            if let Some(previous) = previous.filter(|previous| previous.is_at_least(&first)) {
                return Err(format!(
                    "versions go oldest first, and {first} is not after {previous}"
                )
                .into());
            }
            let image = version.own_image();
            if images.contains(&image) {
                return Err(format!(
                    "the version from {first} needs another image or tag than {image}"
                )
                .into());
            }
            images.push(image);
            if release.is_at_least(&first) {
                chosen = version;
            }
            previous = Some(first);
        }
        Ok(chosen)
    }

    fn own_image(&self) -> String {
        match (&self.image, &self.tag) {
            (Some(image), _) => image.clone(),
            (None, Some(tag)) => format!("kubestage.invalid/{}:{tag}", self.name),
            (None, None) => format!("kubestage.invalid/{}", self.name),
        }
    }

    fn runs_in(&self, image: &str) -> bool {
        image
            .strip_prefix(&self.own_image())
            .is_some_and(|tag| tag.is_empty() || tag.starts_with([':', '@']))
    }

    fn default_deployment(&self) -> Result<ManifestFile, BoxError> {
        let name = &self.name;
        let metadata = json!({"name": name, "namespace": name});
        let labels = json!({"app": name});
        let items = json!([
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}},
            {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata},
            {
                "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": {"name": name},
                "roleRef": {
                    "apiGroup": "rbac.authorization.k8s.io",
                    "kind": "ClusterRole",
                    "name": "cluster-admin"
                },
                "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": name}],
            },
            {
                "apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata,
                "spec": {
                    "selector": {"matchLabels": labels},
                    "strategy": {"type": "Recreate"},
                    "template": {
                        "metadata": {"labels": labels},
                        "spec": {
                            "serviceAccountName": name,
                            "containers": [{"name": name, "image": self.own_image()}]
                        },
                    },
                },
            },
        ]);
        ManifestFile::of(
            "deployment.yaml",
            &json!({"apiVersion": "v1", "kind": "List", "items": items}),
        )
    }
}

impl Component for Operator {
    fn name(&self) -> &str {
        &self.name
    }

    fn manifests(&self, release: &Release) -> Result<Vec<ManifestFile>, BoxError> {
        let version = self.version_in(release)?;
        let mut files = Vec::new();
        for (text, number) in version.manifests.iter().zip(1..) {
            files.push(ManifestFile::new(
                format!("manifest {number}"),
                text.clone()?,
            ));
        }
        if version.image.is_none() {
            files.push(version.default_deployment()?);
        }
        Ok(files)
    }

    fn program(&self, image: &str) -> Option<Program> {
        let all = std::iter::once(self).chain(self.versions.iter().map(|(_, version)| version));
        // A version whose image names the tag is preferred to one that takes any tag.
        let closest = all
            .filter(|version| version.runs_in(image))
            .max_by_key(|version| version.own_image().len());
        closest.map(|version| version.main.clone())
    }
}
