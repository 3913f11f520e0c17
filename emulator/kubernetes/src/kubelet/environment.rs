//! A container's environment and mounted files, from ConfigMaps, Secrets and the downward API.
//!
//! Both are worked out from the cached objects when a container starts. A reference that is missing
//! and not optional holds the pod up, with the real kubelet's message. The files go to a linked
//! program as a map, and to an executable through the runtime.
//!
//! Upstream: `k8s.io/kubernetes/pkg/kubelet/kubelet_pods.go`,
//! `k8s.io/kubernetes/pkg/volume/configmap/configmap.go`,
//! `k8s.io/kubernetes/pkg/volume/secret/secret.go`,
//! `k8s.io/kubernetes/pkg/volume/projected/projected.go`,
//! `k8s.io/kubernetes/pkg/fieldpath/fieldpath.go`.
//!
//! Differences: a linked program's files stay as they were at its start, and it gets no variables
//! for Services, such as `NAME_SERVICE_HOST`. An executable gets both updates and those variables
//! from the runtime.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use k8s_openapi::api::core::v1::{
    ConfigMap, Container, DownwardAPIVolumeFile, EnvVarSource, KeyToPath, Pod,
    ResourceFieldSelector, Secret, Volume, VolumeMount,
};
use kubestage_sim::Quantity;

use super::Kubelet;
use crate::machinery::meta::Meta;
use crate::machinery::{Key, Object};
use crate::pod::resources::Resources;
use crate::pod::{self, PodExt, expand};
use crate::well_known::TOKEN_VOLUME;

/// What holds a pod or a container up.
pub(super) enum Obstacle {
    /// The cache of a kind that it refers to is still filling. That is not reported.
    CacheNotSynced,
    /// Something has failed. The text goes into an event.
    Failure(String),
}

type Files = BTreeMap<String, Bytes>;

/// An object in the pod's namespace that gives variables or files, by its name.
#[derive(Clone, Copy)]
enum Source<'a> {
    ConfigMap(&'a str),
    Secret(&'a str),
}

/// Where the file at `path` of a volume appears through `mount`, or `None` if it is outside the
/// mount's `subPath`.
fn path_in_container(mount: &VolumeMount, path: &str) -> Option<String> {
    let directory = mount.mount_path.trim_end_matches('/');
    let sub_path = mount.sub_path.as_deref().unwrap_or_default();
    if sub_path.is_empty() {
        return Some(format!("{directory}/{path}"));
    }
    let rest = path.strip_prefix(sub_path)?;
    let is_inside = rest.is_empty() || rest.starts_with('/');
    is_inside.then(|| format!("{directory}{rest}"))
}

impl Kubelet {
    pub(super) fn cached<K: Object>(&self, key: &Key) -> Result<Option<Arc<K>>, Obstacle> {
        let informer = self.context.informer::<K>();
        if informer.is_synced() {
            Ok(informer.get(key))
        } else {
            Err(Obstacle::CacheNotSynced)
        }
    }

    pub(super) fn environment(
        &self,
        pod: &Pod,
        container: &Container,
        pod_ip: &str,
    ) -> Result<BTreeMap<String, String>, Obstacle> {
        let mut variables = BTreeMap::from([("HOSTNAME".to_owned(), pod.name_str().to_owned())]);
        for from in container.env_from.iter().flatten() {
            let prefix = from.prefix.as_deref().unwrap_or_default();
            let config_map = from
                .config_map_ref
                .iter()
                .map(|from| (Source::ConfigMap(&from.name), from.optional));
            let secret = from
                .secret_ref
                .iter()
                .map(|from| (Source::Secret(&from.name), from.optional));
            for (source, optional) in config_map.chain(secret) {
                for (key, value) in self.entries(pod, source, optional)? {
                    variables.insert(
                        format!("{prefix}{key}"),
                        String::from_utf8_lossy(&value).into_owned(),
                    );
                }
            }
        }
        for variable in container.env.iter().flatten() {
            let value = match &variable.value_from {
                Some(source) => self.resolve(pod, container, pod_ip, source)?,
                None => Some(expand(
                    variable.value.as_deref().unwrap_or_default(),
                    &variables,
                )),
            };
            if let Some(value) = value {
                variables.insert(variable.name.clone(), value);
            }
        }
        Ok(variables)
    }

    /// Checks that every volume can be set up, and gives the files that `container` would see.
    pub(super) fn volumes(
        &self,
        pod: &Pod,
        container: Option<&Container>,
    ) -> Result<Files, Obstacle> {
        let mut mounted = Files::new();
        // The token's volume is left out: a linked program gets its client ready made.
        for volume in pod
            .pod_spec()
            .volumes
            .iter()
            .flatten()
            .filter(|volume| !volume.name.starts_with(TOKEN_VOLUME))
        {
            let files = self
                .volume(pod, volume)
                .map_err(|obstacle| match obstacle {
                    Obstacle::Failure(why) => Obstacle::Failure(format!(
                        "MountVolume.SetUp failed for volume \"{}\" : {why}",
                        volume.name
                    )),
                    unknown => unknown,
                })?;
            let mounts = container
                .into_iter()
                .flat_map(|container| container.volume_mounts.iter().flatten());
            for mount in mounts.filter(|mount| mount.name == volume.name) {
                for (path, contents) in &files {
                    if let Some(mounted_at) = path_in_container(mount, path) {
                        mounted.insert(mounted_at, contents.clone());
                    }
                }
            }
        }
        Ok(mounted)
    }

    /// The files of one volume, apart from its tokens.
    pub(super) fn volume_for_executable(
        &self,
        pod: &Pod,
        volume: &Volume,
    ) -> Result<Files, Obstacle> {
        if !volume.name.starts_with(TOKEN_VOLUME) {
            return self.volume(pod, volume);
        }
        // An executable reaches even a real API server through the gateway, so it must trust the
        // emulator's authority.
        let mut files = Files::new();
        files.insert(
            "ca.crt".into(),
            self.context.root_authority.pem().to_owned().into(),
        );
        files.extend(
            self.context
                .token_files
                .iter()
                .map(|(name, text)| (name.clone(), text.clone().into())),
        );
        files.insert("namespace".into(), pod.namespace_str().to_owned().into());
        Ok(files)
    }

    fn volume(&self, pod: &Pod, volume: &Volume) -> Result<Files, Obstacle> {
        let mut files = Files::new();
        if let Some(from) = &volume.config_map {
            files.extend(self.project(
                pod,
                Source::ConfigMap(&from.name),
                from.optional,
                &from.items,
            )?);
        }
        if let Some((from, name)) = volume
            .secret
            .as_ref()
            .and_then(|from| Some((from, from.secret_name.as_deref()?)))
        {
            files.extend(self.project(pod, Source::Secret(name), from.optional, &from.items)?);
        }
        files.extend(
            volume
                .downward_api
                .iter()
                .flat_map(|from| self.downward(pod, &from.items)),
        );
        for part in volume
            .projected
            .iter()
            .flat_map(|projected| projected.sources.iter().flatten())
        {
            if let Some(from) = &part.config_map {
                files.extend(self.project(
                    pod,
                    Source::ConfigMap(&from.name),
                    from.optional,
                    &from.items,
                )?);
            }
            if let Some(from) = &part.secret {
                files.extend(self.project(
                    pod,
                    Source::Secret(&from.name),
                    from.optional,
                    &from.items,
                )?);
            }
            files.extend(
                part.downward_api
                    .iter()
                    .flat_map(|from| self.downward(pod, &from.items)),
            );
        }
        Ok(files)
    }

    /// The files that `items` pick from a ConfigMap or a Secret. Without items, each key is a file.
    fn project(
        &self,
        pod: &Pod,
        source: Source<'_>,
        optional: Option<bool>,
        items: &Option<Vec<KeyToPath>>,
    ) -> Result<Files, Obstacle> {
        let entries = self.entries(pod, source, optional)?;
        let Some(items) = items.as_ref().filter(|items| !items.is_empty()) else {
            return Ok(entries);
        };
        let mut files = Files::new();
        for item in items {
            if let Some(value) = entries.get(&item.key) {
                files.insert(item.path.clone(), value.clone());
            } else if optional != Some(true) {
                return Err(Obstacle::Failure(match source {
                    Source::ConfigMap(_) => {
                        format!("configmap references non-existent config key: {}", item.key)
                    }
                    Source::Secret(_) => {
                        format!("references non-existent secret key: {}", item.key)
                    }
                }));
            }
        }
        Ok(files)
    }

    fn downward(&self, pod: &Pod, items: &Option<Vec<DownwardAPIVolumeFile>>) -> Files {
        let files = items.iter().flatten().filter_map(|item| {
            let of_resource = item
                .resource_field_ref
                .as_ref()
                .and_then(|field| self.resource_field(pod, None, field));
            let value = of_resource
                .or_else(|| self.pod_field(pod, "", &item.field_ref.as_ref()?.field_path))?;
            Some((item.path.clone(), value.into()))
        });
        files.collect()
    }

    /// All keys of a ConfigMap or a Secret. One that is missing counts as empty if it is
    /// `optional`.
    fn entries(
        &self,
        pod: &Pod,
        source: Source<'_>,
        optional: Option<bool>,
    ) -> Result<Files, Obstacle> {
        let binary = |data: &Option<BTreeMap<String, k8s_openapi::ByteString>>| -> Files {
            data.iter()
                .flatten()
                .map(|(key, value)| (key.clone(), value.0.clone().into()))
                .collect()
        };
        let (kind, name, found) = match source {
            Source::ConfigMap(name) => {
                let found = self
                    .cached::<ConfigMap>(&Key::new(pod.namespace_str(), name))?
                    .map(|map| {
                        let text = map
                            .data
                            .iter()
                            .flatten()
                            .map(|(key, value)| (key.clone(), value.clone().into()));
                        text.chain(binary(&map.binary_data)).collect()
                    });
                ("configmap", name, found)
            }
            Source::Secret(name) => {
                let found = self.cached::<Secret>(&Key::new(pod.namespace_str(), name))?;
                ("secret", name, found.map(|secret| binary(&secret.data)))
            }
        };
        match found {
            Some(entries) => Ok(entries),
            None if optional == Some(true) => Ok(Files::new()),
            None => Err(Obstacle::Failure(format!("{kind} \"{name}\" not found"))),
        }
    }

    /// The value of a variable's `valueFrom`, or `None` if the variable stays unset.
    fn resolve(
        &self,
        pod: &Pod,
        container: &Container,
        pod_ip: &str,
        from: &EnvVarSource,
    ) -> Result<Option<String>, Obstacle> {
        let (source, kind, name, key, optional) =
            match (&from.config_map_key_ref, &from.secret_key_ref) {
                (Some(from), _) => (
                    Source::ConfigMap(&from.name),
                    "ConfigMap",
                    &from.name,
                    &from.key,
                    from.optional,
                ),
                (_, Some(from)) => (
                    Source::Secret(&from.name),
                    "Secret",
                    &from.name,
                    &from.key,
                    from.optional,
                ),
                _ => {
                    let of_resource = from
                        .resource_field_ref
                        .as_ref()
                        .and_then(|field| self.resource_field(pod, Some(container), field));
                    return Ok(of_resource.or_else(|| {
                        self.pod_field(pod, pod_ip, &from.field_ref.as_ref()?.field_path)
                    }));
                }
            };
        match self.entries(pod, source, optional)?.get(key) {
            Some(value) => Ok(Some(String::from_utf8_lossy(value).into_owned())),
            None if optional == Some(true) => Ok(None),
            None => Err(Obstacle::Failure(format!(
                "couldn't find key {key} in {kind} {}/{name}",
                pod.namespace_str()
            ))),
        }
    }

    /// The value of a `fieldRef`, or `None` for a path that the downward API does not offer.
    fn pod_field(&self, pod: &Pod, pod_ip: &str, path: &str) -> Option<String> {
        let subscript = |map: &str| {
            path.strip_prefix(map)?
                .strip_prefix("['")?
                .strip_suffix("']")
        };
        let lines = |map: &Option<BTreeMap<String, String>>| {
            map.iter()
                .flatten()
                .map(|(key, value)| format!("{key}={value:?}"))
                .collect::<Vec<_>>()
                .join("\n")
        };
        let value = match path {
            "metadata.name" => pod.name_str(),
            "metadata.namespace" => pod.namespace_str(),
            "metadata.uid" => pod.uid_str(),
            "metadata.labels" => &lines(&pod.metadata.labels),
            "metadata.annotations" => &lines(&pod.metadata.annotations),
            "spec.nodeName" => &self.machine.name,
            "spec.serviceAccountName" => pod
                .pod_spec()
                .service_account_name
                .as_deref()
                .unwrap_or_default(),
            "status.hostIP" | "status.hostIPs" => &self.machine.address.to_string(),
            "status.podIP" | "status.podIPs" => pod_ip,
            _ => match subscript("metadata.labels") {
                Some(key) => pod.label(key).unwrap_or_default(),
                None => pod
                    .annotation(subscript("metadata.annotations")?)
                    .unwrap_or_default(),
            },
        };
        Some(value.to_owned())
    }

    /// A request or a limit in units of its divisor, rounded up. A missing limit is the node's
    /// allocatable.
    fn resource_field(
        &self,
        pod: &Pod,
        own: Option<&Container>,
        field: &ResourceFieldSelector,
    ) -> Option<String> {
        let mut containers = pod::containers(pod.pod_spec()).map(|(_, container)| container);
        let container = containers
            .find(|container| Some(&container.name) == field.container_name.as_ref())
            .or(own)?;
        let (list, name) = field.resource.split_once('.')?;
        let amount = match list {
            "requests" => Resources::requested(container).get(name),
            _ => match Resources::limits(container).get(name) {
                limit if limit > 0 => limit,
                _ => self.settings.allocatable.get(name),
            },
        };
        let divisor = field
            .divisor
            .as_ref()
            .and_then(|text| text.0.parse::<Quantity>().ok())
            .filter(|divisor| !divisor.is_zero());
        let divisor = if name == "cpu" {
            divisor.map_or(1000, Quantity::milli_value)
        } else {
            divisor.map_or(1, Quantity::value)
        };
        Some(
            amount
                .unsigned_abs()
                .div_ceil(divisor.unsigned_abs())
                .to_string(),
        )
    }
}
