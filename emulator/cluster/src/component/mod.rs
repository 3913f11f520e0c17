//! The software that runs on an emulated cluster: its manifests, its Day-0 render and its programs.

mod container;
mod host;
mod stop;
mod tracing;

use std::sync::Arc;

pub use container::Container;
pub(crate) use container::{FromOwnNode, Launch};
use futures::FutureExt;
use futures::future::BoxFuture;
pub use host::Host;
use serde::Serialize;
use serde_json::Value;
pub(crate) use stop::{Ending, Stop};
pub use tower::BoxError;

pub use self::tracing::ContainerLogs;
use crate::{Hardware, Release};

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

    /// What installs it on `release`, in the order to apply it in.
    fn manifests(&self, release: &Release) -> Result<Vec<ManifestFile>, BoxError>;

    /// The files that it adds to the installer's manifests before there is an API server.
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
        Self { files, release, bootstrap_in_place, hardware }
    }
}

/// A Day-0 render that is an executable.
///
/// In its words, `$(INPUT)` is the folder of the installer's manifests, `$(OUTPUT)` the one for those that it adds, and
/// `$(RELEASE_VERSION)` the release. They are in its environment too.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RenderCommand {
    pub(crate) image: Option<String>,
    pub(crate) words: Vec<String>,
}

impl RenderCommand {
    /// A program of this machine, with its arguments.
    pub fn new(words: Vec<String>) -> Self {
        Self { image: None, words }
    }

    /// The entrypoint of `image`, with `args`. It is used only if a scenario maps that image to an executable.
    pub fn of_image(image: impl Into<String>, args: Vec<String>) -> Self {
        Self { image: Some(image.into()), words: args }
    }
}

/// A named file of YAML or JSON manifests.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ManifestFile {
    /// The file's name, without a folder.
    pub name: String,
    /// What it holds.
    pub text: String,
}

impl ManifestFile {
    /// A file that holds `text`.
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self { name: name.into(), text: text.into() }
    }

    /// A file that holds one object.
    pub fn of(name: impl Into<String>, object: &impl Serialize) -> Result<Self, BoxError> {
        Ok(Self::new(name, serde_json::to_string(object)?))
    }

    /// Its objects, with empty documents left out and each `List` opened.
    pub fn objects(&self) -> Result<Vec<Value>, BoxError> {
        let text = self.text.trim_start_matches('\u{feff}');
        let documents: Vec<Value> = match serde_json::from_str(text) {
            Ok(json) => vec![json],
            Err(_) => {
                let options = serde_saphyr::options! { legacy_octal_numbers: true };
                serde_saphyr::from_multiple_with_options(text, options)
                    .map_err(|error| format!("{}: {error}", self.name))?
            }
        };
        let mut objects = Vec::new();
        for mut document in documents.into_iter().filter(|document| !document.is_null()) {
            let is_list = document["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
            match document.get_mut("items") {
                Some(Value::Array(items)) if is_list => objects.append(items),
                _ => objects.push(document),
            }
        }
        match objects.iter().position(|object| !object["kind"].is_string() || !object["apiVersion"].is_string()) {
            Some(index) => Err(format!("{}: object {} has no apiVersion or no kind", self.name, index + 1).into()),
            None => Ok(objects),
        }
    }
}

/// What runs in a container. The container exits with 0 when it returns `Ok`, with 1 on `Err`, and with 101 on a panic.
#[derive(Clone)]
pub struct Program(Arc<dyn Fn(Container) -> BoxFuture<'static, Result<(), BoxError>> + Send + Sync>);

impl Program {
    /// A program that calls `main` at each start of its container.
    pub fn new<F>(main: impl Fn(Container) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        Self(Arc::new(move |container| main(container).boxed()))
    }
}
