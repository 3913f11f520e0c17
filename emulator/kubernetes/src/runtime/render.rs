//! Runs a component's Day-0 hook as the bootstrap machine would: in a container, with no cluster to
//! talk to.
//!
//! The installer's manifests are written to an input folder, and the hook runs in a sandbox with
//! the kernel files of a freshly booted machine. The manifests that it leaves in the output folder
//! are the result. If it fails, the error ends with its last lines of output.

use std::collections::{BTreeMap, VecDeque};
use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use kubestage_process::{Command, Folder, Mount, Sandbox};

use super::container::image_command;
use super::{Form, Runtime, host_files};
use crate::context::Context;
use crate::host::{Deployment, System, kernel};
use crate::{BoxError, Distribution, Hardware, ManifestFile};

const BOOTSTRAP_ADDRESS: Ipv4Addr = Ipv4Addr::new(198, 18, 0, 9);
const INPUT: &str = "/run/render/input";
const OUTPUT: &str = "/run/render/output";
const PATIENCE: Duration = Duration::from_secs(600);
const LINES_SHOWN: usize = 10;

/// A Day-0 render that is an executable.
///
/// In its words, `$(INPUT)` is the folder of the installer's manifests, `$(OUTPUT)` the one for
/// those that it adds, and `$(RELEASE_VERSION)` the release. They are in its environment too.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RenderCommand {
    image: Option<String>,
    words: Vec<String>,
}

impl RenderCommand {
    /// A program of this machine, with its arguments.
    pub fn new(words: Vec<String>) -> Self {
        Self { image: None, words }
    }

    /// The entrypoint of `image`, with `args`. It is used only if a scenario maps that image to an
    /// executable.
    pub fn of_image(image: impl Into<String>, args: Vec<String>) -> Self {
        Self {
            image: Some(image.into()),
            words: args,
        }
    }
}

/// What a render works on, and the machine that it runs on.
#[doc(hidden)]
pub struct RenderInput<'a> {
    pub files: &'a [ManifestFile],
    pub hardware: &'a Hardware,
    pub distribution: Arc<dyn Distribution>,
}

impl Runtime {
    /// Whether `hook` is for this run: one that is for an image needs that image to be an
    /// executable.
    pub fn can_run(&self, hook: &RenderCommand) -> bool {
        hook.image
            .as_ref()
            .is_none_or(|image| self.executable(image).is_some())
    }

    /// Runs `hook` on the installer's files, and gives the manifests that it wrote.
    pub async fn render(
        self: &Arc<Self>,
        context: &Context,
        hook: &RenderCommand,
        day0: &RenderInput<'_>,
    ) -> Result<Vec<ManifestFile>, BoxError> {
        let scratch = self.new_folder("render")?;
        let input = Folder::create(scratch.0.path().join("input"))?;
        let output = Folder::create(scratch.0.path().join("output"))?;
        let host = Folder::create(scratch.0.path().join("host"))?;
        write_manifests(&input, day0.files)?;
        let system = System::start(
            day0.hardware,
            Deployment::stock(day0.distribution.clone()),
            "".into(),
        );
        for (path, text) in kernel::files("bootstrap", day0.hardware, &system) {
            host.write(path, format!("{text}\n").as_bytes(), 0o644)?;
        }

        let (command, mut sandbox) = self.prepare(hook, day0)?;
        sandbox.mounts = host_files::kernel_mounts(&host, false)?;
        sandbox
            .mounts
            .push(Mount::read_only(input.path(), INPUT).writable(true));
        sandbox
            .mounts
            .push(Mount::read_only(output.path(), OUTPUT).writable(true));
        let interface = self
            .attach(context, BOOTSTRAP_ADDRESS)
            .map_err(|error| self.note(error))?;
        let started = self
            .processes
            .supervisor
            .spawn_isolated("a render", command, sandbox, interface)
            .await;
        let mut process = started.map_err(|error| self.note(error))?;

        let mut last_lines = VecDeque::new();
        let ended = process.follow(|line| {
            last_lines.push_back(format!("\n{line}"));
            if last_lines.len() > LINES_SHOWN {
                last_lines.pop_front();
            }
        });
        let failure = match tokio::time::timeout(PATIENCE, ended).await {
            Ok(0) => return read_manifests(&output, Path::new("")),
            Ok(code) => format!("it exited with {code}"),
            Err(_) => "it did not end within 10m".to_owned(),
        };
        Err(last_lines
            .into_iter()
            .fold(failure, |text, line| text + &line)
            .into())
    }

    /// The command of `hook` with its variables expanded, and a sandbox without mounts.
    fn prepare(
        &self,
        hook: &RenderCommand,
        day0: &RenderInput<'_>,
    ) -> Result<(Command, Sandbox), BoxError> {
        let variables = [
            ("INPUT", INPUT),
            ("OUTPUT", OUTPUT),
            ("RELEASE_VERSION", day0.distribution.release()),
        ];
        let expand = |word: &String| {
            variables.iter().fold(word.clone(), |word, (name, value)| {
                word.replace(&format!("$({name})"), value)
            })
        };
        let words: Vec<String> = hook.words.iter().map(expand).collect();
        let on_machine = |program: &Path, args: &[String]| {
            let mut command = Command::new(program, args.to_vec());
            command.set("PATH", std::env::var_os("PATH").unwrap_or_default());
            command.directory = Some(self.processes.directory.clone());
            (command, self.machine_root(program))
        };
        let (mut command, root) = match hook.image.as_ref().and_then(|image| self.executable(image))
        {
            Some(executable) => match &executable.form {
                Form::Program(program) => on_machine(program, &words),
                Form::Archive(image) => (
                    image_command(image, &[], &words)?,
                    self.root_of(executable, true),
                ),
            },
            None => {
                let (program, args) = words.split_first().ok_or("the command is empty")?;
                on_machine(program.as_ref(), args)
            }
        };
        command.set("HOME", "/tmp");
        for (name, value) in variables {
            command.set(name, value);
        }
        let mut sandbox = Sandbox::default();
        sandbox.root = root;
        sandbox.hostname = "bootstrap".into();
        Ok((command, sandbox))
    }
}

/// Writes the objects as YAML, or as JSON under a name that says so. Those that share a name share
/// the file.
fn write_manifests(folder: &Folder, files: &[ManifestFile]) -> Result<(), BoxError> {
    let mut documents: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for file in files {
        for object in file.objects()? {
            let text = if file.name.ends_with(".json") {
                format!("{object:#}\n")
            } else {
                serde_saphyr::to_string(&object)?
            };
            documents.entry(&file.name).or_default().push(text);
        }
    }
    for (name, documents) in documents {
        let separator = if name.ends_with(".json") { "" } else { "---\n" };
        folder.write(name, documents.join(separator).as_bytes(), 0o644)?;
    }
    Ok(())
}

fn read_manifests(folder: &Folder, under: &Path) -> Result<Vec<ManifestFile>, BoxError> {
    let mut entries = folder.list(under)?;
    entries.sort();
    let mut files = Vec::new();
    for (path, is_folder) in entries {
        if is_folder {
            files.extend(read_manifests(folder, &path)?);
        } else if path
            .extension()
            .is_some_and(|extension| ["yaml", "yml", "json"].iter().any(|it| extension == *it))
        {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let text = folder.open(&path).and_then(std::io::read_to_string);
            files.push(ManifestFile::new(
                &*name,
                text.map_err(|error| format!("{name}: {error}"))?,
            ));
        }
    }
    Ok(files)
}
