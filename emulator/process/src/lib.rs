//! Runs unmodified programs in containers and on virtual time, without root. It knows nothing of
//! Kubernetes.
//!
//! A [`Supervisor`] starts a [`Command`] and gives a [`Process`]. Between the two stands a keeper,
//! a small process that sets the program up, reports its end, and kills all that it started once
//! the handle or this program is gone.
//!
//! - With a [`Sandbox`], the program gets Linux namespaces of its own, which are the private views
//!   of processes, mounts, users and the network that containers are made of. It has a read-only
//!   root, and an [`Interface`] on a private network, the [`Fabric`]. Its root is this machine's,
//!   or that of an unpacked [`Image`].
//! - Under [`Supervisor::on_virtual_time`], it reads and sleeps on the paused clock of a tokio
//!   runtime. That clock jumps only when the runtime and every program are idle.
//!
//! The supervisor must know when the runtime may have woken a program. So the two talk only through
//! this crate's [`Stream`], [`Datagrams`] and [`Process`]. After any other change that a program
//! may notice, call [`Supervisor::touch`].
//!
//! The module `linux` does all of this. On other systems, `portable` has the same types, but only
//! runs programs in real time and without a sandbox.

mod command;
mod error;
mod image;
#[cfg(target_os = "linux")]
mod linux;
mod loopback;
mod notice;
mod output;
#[cfg(not(target_os = "linux"))]
mod portable;
mod socket;
mod wake;

pub use command::{Command, Mount, Root, Sandbox};
pub use error::Error;
pub use image::{Image, ImageError};
#[cfg(target_os = "linux")]
pub use linux::{Fabric, Folder, Handle, Interface, Process, Supervisor, Watcher};
pub use notice::Notice;
#[cfg(not(target_os = "linux"))]
pub use portable::{Fabric, Folder, Handle, Interface, Process, Supervisor, Watcher};
pub use socket::{Datagrams, Listener, Stream};
