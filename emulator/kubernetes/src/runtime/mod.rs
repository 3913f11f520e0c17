//! The container runtime for executables: what CRI-O, the network plugin, kube-proxy and CoreDNS do
//! for a pod.
//!
//! Only an image that is mapped to a `program` or an `archive` gets here. [`container`] starts it
//! in a sandbox, with its [`volumes`] and its node's [`host_files`]. Its network is private:
//! [`services`] and [`dns`] let it reach Services, pods and mocks, and the [`gateway`] leads to the
//! API server. [`render`] runs Day-0 hooks in the same kind of sandbox.

mod container;
mod dns;
mod gateway;
mod host_files;
mod render;
mod services;
mod volumes;

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

pub(crate) use container::{Exec, ExecError, Start};
pub use gateway::{Caller, Gateway};
pub(crate) use host_files::HostFiles;
use kubestage_process::{Error, Fabric, Folder, Image, Interface, Root, Stream, Supervisor};
use kubestage_sim::{Transport, wire};
use parking_lot::Mutex;
pub use render::{RenderCommand, RenderInput};
use tokio::sync::watch;
pub(crate) use volumes::Projector;

use crate::context::Context;
use crate::host::Machine;
use crate::{ImageBehaviour, SpecError};

/// Where a pod finds the API server and the name server, on any backend.
const API_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 0, 0, 1);
const DNS_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 0, 0, 10);

/// What a cluster needs in order to run executables.
#[derive(Clone)]
#[non_exhaustive]
pub struct Processes {
    /// Starts them, on the cluster's clock.
    pub supervisor: Supervisor,
    /// An empty folder for their files, which the caller removes.
    pub scratch: PathBuf,
    /// The working directory of a `program` whose pod names none.
    pub directory: PathBuf,
}

impl Processes {
    /// See the fields.
    pub fn new(supervisor: Supervisor, scratch: PathBuf, directory: PathBuf) -> Self {
        Self {
            supervisor,
            scratch,
            directory,
        }
    }
}

/// What an image is mapped to.
pub(crate) struct Executable {
    /// The component that it belongs to, which is what faults aim at.
    pub actor: String,
    form: Form,
    has_started: AtomicBool,
}

/// An image that is an executable, and what has become of it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ExecutableImage {
    /// As it is mapped.
    pub image: String,
    /// The component that it belongs to, or else its [short name](ImageBehaviour::short_name).
    pub component: String,
    /// Whether a container of it has ever been started.
    pub has_started: bool,
}

enum Form {
    Program(PathBuf),
    Archive(Image),
}

/// Why no connection to an executable could be made. The words are Go's.
#[derive(Debug, thiserror::Error)]
enum DialError {
    #[error("dial tcp {0}: connect: no route to host")]
    NoRoute(SocketAddrV4),
    #[error("dial tcp {0}: connect: {1}")]
    Failed(SocketAddrV4, io::ErrorKind),
}

/// Runs the executables of one cluster.
#[doc(hidden)]
pub struct Runtime {
    processes: Processes,
    executables: BTreeMap<String, Arc<Executable>>,
    pub gateway: Gateway,
    /// The private network. It is made only for the first sandbox, since this machine may refuse
    /// it.
    fabric: OnceLock<Result<Fabric, Error>>,
    hosts: host_files::Hosts,
    /// The machine of each address that an executable has had.
    places: watch::Sender<HashMap<Ipv4Addr, Arc<Machine>>>,
    /// The host names of the mocks. A name's position gives its address.
    mocks: Mutex<Vec<String>>,
    /// How many folders have been made, which numbers the next.
    folders: AtomicU64,
    /// Why sandboxes cannot be made on this machine, once that has shown.
    pub refusal: watch::Sender<Option<String>>,
}

impl Runtime {
    /// Unpacks the archives, and asks `owner` for the name that faults on each image aim at.
    pub fn new(
        processes: Processes,
        transport: &Transport,
        images: &BTreeMap<String, ImageBehaviour>,
        owner: impl Fn(&str) -> String,
    ) -> Result<Self, SpecError> {
        let mut executables = BTreeMap::new();
        for (name, image) in images {
            let form = match (&image.program, &image.archive) {
                (Some(program), _) => Form::Program(program.clone()),
                (_, Some(archive)) => {
                    let folder = processes
                        .scratch
                        .join(format!("image-{}", executables.len()));
                    Form::Archive(Image::unpack(archive, &folder).map_err(|error| SpecError {
                        field: "archive",
                        message: format!("cannot use {}: {error}", archive.display()),
                    })?)
                }
                _ => continue,
            };
            let actor = owner(name);
            executables.insert(
                name.clone(),
                Arc::new(Executable {
                    actor,
                    form,
                    has_started: AtomicBool::new(false),
                }),
            );
        }
        Ok(Self {
            processes,
            executables,
            gateway: Gateway::new(transport.clone()),
            fabric: OnceLock::new(),
            hosts: host_files::Hosts::default(),
            places: watch::Sender::default(),
            mocks: Mutex::default(),
            folders: AtomicU64::new(0),
            refusal: watch::Sender::new(None),
        })
    }

    /// The executable that exactly this image is mapped to, or else its repository.
    pub(crate) fn executable(&self, image: &str) -> Option<&Arc<Executable>> {
        self.executables
            .get(image)
            .or_else(|| self.executables.get(crate::spec::repository(image)))
    }

    pub fn describe_executables(&self) -> Vec<ExecutableImage> {
        let describe = |(image, executable): (&String, &Arc<Executable>)| ExecutableImage {
            image: image.clone(),
            component: executable.actor.clone(),
            has_started: executable.has_started.load(Ordering::Relaxed),
        };
        self.executables.iter().map(describe).collect()
    }

    /// Connects to `port` of `host`, as seen from the pod at `pod`.
    pub async fn connect_from(
        &self,
        pod: Ipv4Addr,
        host: Ipv4Addr,
        port: u16,
    ) -> io::Result<Stream> {
        let interface = self
            .interface(pod)
            .ok_or(io::ErrorKind::ConnectionRefused)?;
        interface.connect((host, port).into()).await
    }

    /// Connects to an executable from another node.
    async fn connect(&self, to: SocketAddrV4) -> Result<Stream, DialError> {
        if self
            .machine_at(*to.ip())
            .is_some_and(|machine| !machine.is_connected())
        {
            return Err(DialError::NoRoute(to));
        }
        let connected = self.connect_from(*to.ip(), *to.ip(), to.port()).await;
        connected.map_err(|error| DialError::Failed(to, error.kind()))
    }

    fn interface(&self, address: Ipv4Addr) -> Option<Arc<Interface>> {
        self.fabric.get()?.as_ref().ok()?.find(address)
    }

    fn machine_at(&self, address: Ipv4Addr) -> Option<Arc<Machine>> {
        self.places.borrow().get(&address).cloned()
    }

    /// The interface at `address`. The first call brings the whole network up.
    fn attach(
        self: &Arc<Self>,
        context: &Context,
        address: Ipv4Addr,
    ) -> Result<Arc<Interface>, Error> {
        let fabric = self.fabric.get_or_init(|| {
            let fabric = Fabric::new(&self.processes.supervisor)?;
            self.serve(&context.shared_view(), &fabric)
                .map_err(|error| Error::Isolation(error.to_string()))?;
            Ok(fabric)
        });
        fabric.as_ref().map_err(Clone::clone)?.attach(address)
    }

    /// Starts the gateway, the name server and the Services on a new network.
    fn serve(self: &Arc<Self>, context: &Context, fabric: &Fabric) -> Result<(), crate::BoxError> {
        let names = [
            "kubernetes",
            "kubernetes.default",
            "kubernetes.default.svc",
            "kubernetes.default.svc.cluster.local",
        ];
        let names: Vec<String> = names
            .map(String::from)
            .into_iter()
            .chain([API_ADDRESS.to_string()])
            .collect();
        let issued = context.root_authority.issue(&names);
        let api = self.gateway.clone().serve(
            fabric.listen(API_ADDRESS, 443)?,
            &issued.certificate,
            &issued.key,
        )?;
        context.spawn("gateway", api);
        context.spawn(
            "dns",
            dns::serve(
                self.clone(),
                context.clone(),
                fabric.listen_for_datagrams(DNS_ADDRESS, 53)?,
            ),
        );
        context.spawn(
            "services",
            services::serve(self.clone(), context.clone(), fabric.clone()),
        );

        // A request to an address where no linked program listens may be for an executable.
        let runtime = Arc::downgrade(self);
        context.network.set_outlet(move |address, request| {
            let runtime = runtime.upgrade()?;
            let address: SocketAddrV4 = address.parse().ok()?;
            runtime.interface(*address.ip())?;
            Some(Box::pin(async move {
                wire::send(runtime.connect(address).await?, request).await
            }))
        });
        Ok(())
    }

    /// Passes an error on. If it is a refusal of isolation, which every later start would meet too,
    /// it is also kept in `refusal`.
    fn note(&self, error: Error) -> Error {
        if let Error::Isolation(why) = &error {
            self.refusal.send_replace(Some(why.clone()));
        }
        error
    }

    /// A new folder, which is removed with the value.
    fn new_folder(&self, purpose: &str) -> io::Result<Scratch> {
        let number = self.folders.fetch_add(1, Ordering::Relaxed);
        Ok(Scratch(Arc::new(Folder::create(
            self.processes.scratch.join(format!("{purpose}-{number}")),
        )?)))
    }

    /// The root file system of a `program`, which is this machine's. The program and what it is
    /// likely to need stay visible even if they are under `/tmp`.
    fn machine_root(&self, program: &std::path::Path) -> Root {
        let mut keep = vec![self.processes.directory.clone(), program.to_owned()];
        keep.extend(program.canonicalize());
        keep.extend(std::env::split_paths(
            &std::env::var_os("PATH").unwrap_or_default(),
        ));
        Root::Machine { keep }
    }
}

/// A folder that is removed when this is dropped.
struct Scratch(Arc<Folder>);

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(self.0.path());
    }
}
