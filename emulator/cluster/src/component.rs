//! The interface of the software that runs on an emulated cluster.
//!
//! A [`Component`] supplies manifests that install it, the programs of its images, and optionally a
//! Day-0 render, which adds files to OpenShift's installer before there is an API server. The
//! user's operator is a component, and so are the fakes of OpenShift that have pods.

use std::sync::Arc;

use kubestage_kubernetes::Software;
use serde_json::Value;

use crate::{BoxError, Hardware, ImageBehaviour, ManifestFile, Program, Release, RenderCommand};

/// An operator, with whatever else ships with it.
///
/// ```
/// use kubestage_cluster::{BoxError, Component, ManifestFile, Program, Release};
///
/// struct Greeter;
///
/// impl Component for Greeter {
///     fn name(&self) -> &str {
///         "greeter"
///     }
///
///     fn manifests(&self, _: &Release) -> Result<Vec<ManifestFile>, BoxError> {
///         let pod = "{apiVersion: v1, kind: Pod, metadata: {name: greeter, namespace: default},
///                     spec: {containers: [{name: main, image: example.com/greeter}]}}";
///         Ok(vec![ManifestFile::new("pod.yaml", pod)])
///     }
///
///     fn program(&self, image: &str) -> Option<Program> {
///         (image == "example.com/greeter").then(|| {
///             Program::new(|container| async move {
///                 let version = container.client().apiserver_version().await?;
///                 tracing::info!("hello, {}", version.git_version);
///                 std::future::pending().await
///             })
///         })
///     }
/// }
/// ```
pub trait Component: Send + Sync + 'static {
    /// What scenarios and faults call it.
    fn name(&self) -> &str;

    /// What installs it on `release`, which may be [plain Kubernetes](Release::is_openshift), in
    /// the order to apply it in.
    fn manifests(&self, release: &Release) -> Result<Vec<ManifestFile>, BoxError>;

    /// The files that it adds to the installer's manifests before there is an API server. Only
    /// OpenShift asks.
    fn render(&self, day0: &Day0<'_>) -> Result<Vec<ManifestFile>, BoxError> {
        let _ = day0;
        Ok(Vec::new())
    }

    /// A command that takes the place of [`render`](Self::render), in a run that can execute it.
    fn render_command(&self, day0: &Day0<'_>) -> Option<RenderCommand> {
        let _ = day0;
        None
    }

    /// What runs in a container of `image`, if that image is its own.
    fn program(&self, image: &str) -> Option<Program>;
}

/// What a Day-0 render gets to see.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Day0<'a> {
    /// The installer's manifests so far.
    pub files: &'a [ManifestFile],
    /// The release being installed.
    pub release: &'a Release,
    /// Whether the bootstrap machine goes on to be the only node.
    pub bootstrap_in_place: bool,
    /// The bootstrap machine.
    pub hardware: &'a Hardware,
}

impl<'a> Day0<'a> {
    /// The input of a render.
    pub fn new(
        files: &'a [ManifestFile],
        release: &'a Release,
        bootstrap_in_place: bool,
        hardware: &'a Hardware,
    ) -> Self {
        Self {
            files,
            release,
            bootstrap_in_place,
            hardware,
        }
    }
}

/// A component, as the kubelets see it.
pub(crate) struct Linked(pub Arc<dyn Component>);

impl Software for Linked {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn program(&self, image: &str) -> Option<Program> {
        self.0.program(image)
    }
}

/// The name under which the program of `image` acts: that of the component which has a program for
/// the image, or else whose manifests name it. An image of no component gives its own short name.
pub(crate) fn owner(image: &str, components: &[Arc<dyn Component>], release: &Release) -> String {
    let naming = |image: &str| {
        components.iter().find(|component| {
            // A manifest that cannot be read names no image here. The install reports it.
            let files = component.manifests(release).unwrap_or_default();
            files
                .iter()
                .flat_map(|file| file.objects().unwrap_or_default())
                .any(|object| names_image(&object, image))
        })
    };
    // An update may bring another tag than any that the first release's manifests name.
    let untagged = || {
        image
            .rsplit_once(':')
            .filter(|(_, tag)| !tag.contains('/'))
            .map(|(repository, _)| repository)
    };
    let replaced = components
        .iter()
        .find(|component| component.program(image).is_some());
    match replaced
        .or_else(|| naming(image))
        .or_else(|| naming(untagged()?))
    {
        Some(component) => component.name().to_owned(),
        None => ImageBehaviour::short_name(image).to_owned(),
    }
}

/// Whether `value` names `image` anywhere, as a container's image or as the value of an environment
/// variable. Operators learn the images of their operands from such variables.
fn names_image(value: &Value, image: &str) -> bool {
    let is_it = |key: &str| {
        value[key]
            .as_str()
            .is_some_and(|text| ImageBehaviour::covers(image, text))
    };
    match value {
        Value::Object(fields) => {
            is_it("image") || is_it("value") || fields.values().any(|it| names_image(it, image))
        }
        Value::Array(items) => items.iter().any(|item| names_image(item, image)),
        _ => false,
    }
}
