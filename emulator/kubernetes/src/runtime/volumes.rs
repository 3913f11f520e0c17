//! A container's volumes, as folders on this machine.
//!
//! Files that come from the API are written as the kubelet writes them: into a new folder, to which
//! the link `..data` is then switched. Programs that reload a certificate watch for just that.
//! Service account tokens are requested from the API server, and renewed before they expire. A
//! `hostPath` leads into the folder of the emulated machine, and any other volume starts empty.
//!
//! Upstream: `k8s.io/kubernetes/pkg/volume/util/atomic_writer.go`,
//! `k8s.io/kubernetes/pkg/kubelet/token/token_manager.go`.
//!
//! Differences: a `hostPath` that is missing is made, whatever its type. The real kubelet makes one
//! only for the types `DirectoryOrCreate` and `FileOrCreate`.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use k8s_openapi::api::authentication::v1::TokenRequest;
use k8s_openapi::api::core::v1::{
    ProjectedVolumeSource, ServiceAccount, ServiceAccountTokenProjection, Volume, VolumeMount,
    VolumeProjection,
};
use kubestage_process::{Folder, Mount};
use serde_json::json;

use super::{Caller, HostFiles, Runtime, Scratch};
use crate::container::Launch;
use crate::machinery::Optional;
use crate::machinery::meta::Meta;
use crate::machinery::{Api, Key};
use crate::pod::{PodExt, expand};
use crate::well_known::{CONFIG_SOURCE, TOKEN_VOLUME};

const TOKEN_PATH: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const TOKEN_RETRY: Duration = Duration::from_secs(2);
const DEFAULT_TOKEN_SECONDS: i64 = 3600;
/// A token is renewed after this share of its life.
const RENEW_AFTER: f64 = 0.8;

/// The files of a volume, by their paths in it.
pub(crate) type Projection = BTreeMap<String, Bytes>;
/// Gives what a ConfigMap, Secret, downward API or projected volume should hold now, apart from its
/// tokens.
pub(crate) type Projector = Box<dyn Fn(&Volume) -> Option<Projection> + Send + Sync>;

/// The volumes of one start of a container that come from the API.
pub(super) struct Projected {
    folder: Scratch,
    volumes: Vec<Written>,
}

/// One such volume, as it was last written.
struct Written {
    volume: Volume,
    tokens: Projection,
    files: Projection,
    /// How often it has been written, which names its present folder.
    generation: u32,
}

fn token_sources(volume: &Volume) -> impl Iterator<Item = &ServiceAccountTokenProjection> {
    let sources = volume
        .projected
        .iter()
        .flat_map(|projected| projected.sources.iter().flatten());
    sources.filter_map(|source| source.service_account_token.as_ref())
}

/// The mode of the files of a volume that comes from the API, or `None` for any other volume.
fn file_mode(volume: &Volume) -> Option<u32> {
    let config_map = volume.config_map.as_ref().map(|it| it.default_mode);
    let secret = volume.secret.as_ref().map(|it| it.default_mode);
    let downward = volume.downward_api.as_ref().map(|it| it.default_mode);
    let projected = volume.projected.as_ref().map(|it| it.default_mode);
    config_map
        .or(secret)
        .or(downward)
        .or(projected)
        .map(|mode| mode.map_or(0o644, i32::unsigned_abs))
}

/// Each mount of a container, with its volume.
fn mounted(launch: &Launch) -> impl Iterator<Item = (&VolumeMount, &Volume)> {
    let volumes = || launch.pod.pod_spec().volumes.iter().flatten();
    let mounts = launch.spec.volume_mounts.iter().flatten();
    mounts
        .filter_map(move |mount| Some((mount, volumes().find(|volume| volume.name == mount.name)?)))
}

/// Gives a container its token, where the API server has no ServiceAccount admission to do so.
pub(super) async fn ensure_token(launch: &mut Launch) {
    let has_token = launch
        .spec
        .volume_mounts
        .iter()
        .flatten()
        .any(|mount| mount.mount_path == TOKEN_PATH);
    let wanted = launch.pod.pod_spec().automount_service_account_token;
    if has_token || wanted == Some(false) || launch.pod.annotation(CONFIG_SOURCE).is_some() {
        return;
    }
    let accounts = launch.context.informer::<ServiceAccount>();
    accounts.synced().await;
    let account = accounts.get(&Key::new(
        launch.pod.namespace_str(),
        launch.service_account(),
    ));
    if account
        .is_none_or(|account| wanted.or(account.automount_service_account_token) == Some(false))
    {
        return;
    }
    let name = format!("{TOKEN_VOLUME}token");
    let token = ServiceAccountTokenProjection {
        path: "token".into(),
        ..Default::default()
    };
    let source = VolumeProjection {
        service_account_token: Some(token),
        ..Default::default()
    };
    let projected = Some(ProjectedVolumeSource {
        sources: Some(vec![source]),
        ..Default::default()
    });
    let volume = Volume {
        name: name.clone(),
        projected,
        ..Default::default()
    };
    Arc::make_mut(&mut launch.pod)
        .spec
        .get_or_insert_default()
        .volumes
        .get_or_insert_default()
        .push(volume);
    let mount = VolumeMount {
        name,
        mount_path: TOKEN_PATH.into(),
        ..Default::default()
    };
    launch
        .spec
        .volume_mounts
        .get_or_insert_default()
        .push(mount);
}

impl Projected {
    pub fn new(runtime: &Runtime, launch: &Launch) -> io::Result<Self> {
        let by_name: BTreeMap<_, _> = mounted(launch)
            .map(|(_, volume)| (&volume.name, volume))
            .collect();
        let written = |volume: &Volume| Written {
            volume: volume.clone(),
            tokens: Projection::new(),
            files: Projection::new(),
            generation: 0,
        };
        let volumes = by_name
            .into_values()
            .filter(|volume| file_mode(volume).is_some())
            .map(written)
            .collect();
        Ok(Self {
            folder: runtime.new_folder("container")?,
            volumes,
        })
    }

    /// The folder of this start, which also has room for files that are no volume's.
    pub fn folder(&self) -> &Folder {
        &self.folder.0
    }

    /// Gets new tokens under the kubelet's identity. Returns how long to wait before the next
    /// renewal, if there are any.
    pub async fn renew_tokens(
        &mut self,
        launch: &Launch,
        kubelet: &Api,
        caller: &Caller,
    ) -> Option<Duration> {
        let mut lifetimes = Vec::new();
        for written in &mut self.volumes {
            for source in token_sources(&written.volume) {
                let seconds = source.expiration_seconds.unwrap_or(DEFAULT_TOKEN_SECONDS);
                let audience = source
                    .audience
                    .as_deref()
                    .filter(|audience| !audience.is_empty());
                let token = request_token(launch, kubelet, audience, seconds).await;
                // A token without an audience is for the API server.
                if audience.is_none() {
                    caller.accept(token.clone());
                }
                written.tokens.insert(source.path.clone(), token.into());
                lifetimes.push(seconds);
            }
        }
        let shortest = lifetimes.into_iter().min()?;
        Some(Duration::from_secs(shortest.unsigned_abs()).mul_f64(RENEW_AFTER))
    }

    /// Writes the volumes whose contents have changed, and says whether there were any.
    pub fn refresh(&mut self, projector: &Projector) -> io::Result<bool> {
        let mut any = false;
        for written in &mut self.volumes {
            // A volume whose source has gone keeps what it has.
            let Some(mut files) = projector(&written.volume) else {
                continue;
            };
            files.extend(written.tokens.clone());
            if files != written.files || written.generation == 0 {
                written.replace(&self.folder.0, files)?;
                any = true;
            }
        }
        Ok(any)
    }

    /// Where each of the container's mounts comes from. What is missing is made.
    pub fn mounts(
        &self,
        runtime: &Runtime,
        launch: &Launch,
        host: &HostFiles,
    ) -> io::Result<Vec<Mount>> {
        let mut mounts = Vec::new();
        for (mount, volume) in mounted(launch) {
            let expanded = mount
                .sub_path_expr
                .as_ref()
                .map(|text| expand(text, &launch.env));
            let sub_path = expanded.or(mount.sub_path.clone()).unwrap_or_default();
            let is_projected = file_mode(volume).is_some();
            let source = if is_projected {
                locate(
                    self.folder(),
                    &format!("volumes/{}/{sub_path}", volume.name),
                    false,
                )
            } else if let Some(host_path) = &volume.host_path {
                // An emulated disk has few of a real node's files, so a missing file or folder is
                // created empty.
                let is_file = !matches!(
                    host_path.type_.as_deref(),
                    None | Some("" | "Directory" | "DirectoryOrCreate")
                );
                let path = if sub_path.is_empty() {
                    host_path.path.clone()
                } else {
                    format!("{}/{sub_path}", host_path.path)
                };
                locate(host.folder(), &path, is_file)
            } else {
                // Any other volume starts empty. That of a claim lasts for the run, and the others
                // for the pod's life.
                let name = match &volume.persistent_volume_claim {
                    Some(claim) => {
                        format!("claims/{}/{}", launch.pod.namespace_str(), claim.claim_name)
                    }
                    None => format!("pods/{}/{}", launch.pod.uid_str(), volume.name),
                };
                let scratch = Folder::create(&runtime.processes.scratch)?;
                locate(
                    &Folder::create(locate(&scratch, &name, false)?)?,
                    &sub_path,
                    false,
                )
            };
            let source = source
                .map_err(|error| io::Error::other(format!("volume {:?}: {error}", volume.name)))?;
            let target = PathBuf::from("/").join(&mount.mount_path);
            mounts.push(
                Mount::read_only(source, target)
                    .writable(!is_projected && mount.read_only != Some(true)),
            );
        }
        Ok(mounts)
    }
}

/// Asks for a token that is bound to the pod, again and again until the API server gives one.
async fn request_token(
    launch: &Launch,
    kubelet: &Api,
    audience: Option<&str>,
    seconds: i64,
) -> String {
    let pod = &launch.pod;
    let account = Key::new(pod.namespace_str(), launch.service_account());
    let bound =
        json!({"apiVersion": "v1", "kind": "Pod", "name": pod.name_str(), "uid": pod.uid_str()});
    let spec = json!({
        "audiences": audience.as_slice(),
        "expirationSeconds": seconds,
        "boundObjectRef": bound
    });
    let request =
        json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "spec": spec});
    loop {
        let answer = kubelet
            .post::<ServiceAccount>(&account, "token", &request)
            .await;
        match answer.and_then(|answer| answer.parse::<TokenRequest>()) {
            Ok(answer) => {
                return answer
                    .status
                    .and_then(|status| status.token.given().cloned())
                    .unwrap_or_default();
            }
            Err(error) => launch
                .machine
                .log("kubelet", &format!("failed to fetch token: {error}")),
        }
        tokio::time::sleep(TOKEN_RETRY).await;
    }
}

/// Where `path` in `folder` is on this machine, after making it if it is missing.
fn locate(folder: &Folder, path: &str, is_file: bool) -> io::Result<PathBuf> {
    match folder.locate(path) {
        Err(_) if is_file => folder
            .write(path, io::empty(), 0o644)
            .and_then(|_| folder.locate(path)),
        Err(_) => folder.make_folders(path).and_then(|()| folder.locate(path)),
        found => found,
    }
}

impl Written {
    /// Writes `files` to a new folder, switches `..data` to that, and removes the old folder.
    fn replace(&mut self, folder: &Folder, files: Projection) -> io::Result<()> {
        let root = PathBuf::from("volumes").join(&self.volume.name);
        let old = format!("..{}", self.generation);
        self.generation += 1;
        let new = format!("..{}", self.generation);
        folder.make_folders(root.join(&new))?;
        for (path, contents) in &files {
            folder.write(
                root.join(&new).join(path),
                &contents[..],
                file_mode(&self.volume).unwrap_or(0o644),
            )?;
        }
        folder.link(root.join("..data"), &new)?;

        let top_names = |files: &Projection| -> BTreeSet<String> {
            files
                .keys()
                .filter_map(|path| path.split('/').next())
                .map(str::to_owned)
                .collect()
        };
        let before = top_names(&self.files);
        let after = top_names(&files);
        after
            .difference(&before)
            .try_for_each(|name| folder.link(root.join(name), format!("..data/{name}")))?;
        before
            .difference(&after)
            .try_for_each(|name| folder.remove(root.join(name)))?;
        self.files = files;
        folder.remove(root.join(old))
    }
}
