//! Pods that come from files on the machine, and their mirrors in the API.
//!
//! The kubelet runs a pod for each manifest in its directory, with or without an API server. The
//! pod's name ends in the node's, and its UID is a hash of the file. The kubelet also keeps a
//! mirror pod in the API that shows the status, and makes that again if somebody deletes it.
//!
//! Upstream: `k8s.io/kubernetes/pkg/kubelet/config/file.go`, `common.go`,
//! `k8s.io/kubernetes/pkg/kubelet/pod/mirror_client.go`.
//!
//! Differences: the directory is always `/etc/kubernetes/manifests`, whatever `staticPodPath` says.
//! A manifest needs only a name and a container, where the real kubelet validates the whole pod.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::{Pod, Toleration};

use super::{Kubelet, Work};
use crate::ManifestFile;
use crate::host::File;
use crate::machinery::meta::{self, Meta};
use crate::machinery::typed;
use crate::machinery::{ApiResult, Deletion, Key};
use crate::pod::MIRROR_ANNOTATION;
use crate::well_known::CONFIG_SOURCE;

const DIRECTORY: &str = "/etc/kubernetes/manifests";

impl Kubelet {
    /// Takes in the manifests, unless they are still the `known` ones.
    pub(super) fn read_static_pods(&self, known: &mut Option<Vec<(String, File)>>) {
        let mut files = self.machine.files_under(DIRECTORY);
        let is_directly_inside = |path: &str| path[DIRECTORY.len()..].rfind('/') == Some(0);
        let is_hidden = |path: &str| path.contains("/.");
        files.retain(|(path, _)| is_directly_inside(path) && !is_hidden(path));
        if known.as_ref() == Some(&files) {
            return;
        }
        let mut pods = BTreeMap::new();
        for (path, file) in &files {
            match self.static_pod(path, file) {
                Ok(pod) => drop(pods.insert(pod.key(), Arc::new(pod))),
                Err(why) => self.machine.log(
                    "kubelet",
                    &format!("Could not process manifest file {path}: {why}"),
                ),
            }
        }
        *known = Some(files);
        self.first_start
            .lock()
            .add_static_pods(&self.machine, &mut pods);
        let earlier = std::mem::replace(&mut self.state.lock().static_pods, pods.clone());
        for key in earlier.into_keys().chain(pods.into_keys()) {
            self.work.add(Work::Pod(key));
        }
    }

    /// The pod of a manifest. Its UID is a hash of the file, so any change to the file makes a new
    /// pod.
    fn static_pod(&self, path: &str, file: &File) -> Result<Pod, crate::BoxError> {
        let object = ManifestFile::new(path, file.text())
            .objects()?
            .into_iter()
            .next()
            .ok_or("the file is empty")?;
        let mut pod: Pod = typed(&object)?;
        let spec = pod
            .spec
            .as_mut()
            .filter(|spec| !spec.containers.is_empty())
            .ok_or("spec.containers: Required value")?;
        let name = pod
            .metadata
            .name
            .as_ref()
            .ok_or("metadata.name: Required value")?;
        let digest = ring::digest::digest(
            &ring::digest::SHA256,
            &[self.machine.name.as_bytes(), &file.contents].concat(),
        );
        let hash: String = digest.as_ref()[..16]
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        spec.node_name = Some(self.machine.name.clone());
        let stays = Toleration {
            operator: Some("Exists".into()),
            effect: Some("NoExecute".into()),
            ..Toleration::default()
        };
        spec.tolerations.get_or_insert_default().push(stays);
        pod.metadata.name = Some(format!("{name}-{}", self.machine.name));
        pod.metadata
            .namespace
            .get_or_insert_with(|| "default".to_owned());
        pod.metadata.annotations.get_or_insert_default().extend([
            ("kubernetes.io/config.hash".to_owned(), hash.clone()),
            (CONFIG_SOURCE.to_owned(), "file".to_owned()),
        ]);
        pod.metadata.uid = Some(hash);
        pod.metadata.resource_version = None;
        pod.status = None;
        self.system
            .deployment
            .distribution
            .adjust_static_pod(&self.machine, &mut pod)?;
        Ok(pod)
    }

    /// Makes the API's pod at `key` the mirror of `pod`, or removes a mirror that stands for
    /// nothing. Returns whether the right mirror was there already.
    pub(super) async fn keep_mirror(
        &self,
        key: &Key,
        pod: Option<Arc<Pod>>,
        in_api: Option<&Pod>,
    ) -> ApiResult<bool> {
        if let Some(mirror) = in_api {
            let Some(hash) = mirror.annotation(MIRROR_ANNOTATION) else {
                return Ok(false);
            };
            if !mirror.is_deleting() && pod.is_some_and(|pod| pod.uid_str() == hash) {
                return Ok(true);
            }
            tracing::debug!(
                pod = %key,
                "deleting the mirror pod, as it is terminating or its manifest has changed or gone"
            );
            self.api
                .delete::<Pod>(
                    key,
                    Deletion {
                        grace_seconds: Some(0),
                        ..Deletion::of(mirror)
                    },
                )
                .await?;
        } else if let Some((pod, node)) = pod.zip(self.nodes.named(&self.machine.name)) {
            let mut mirror = Pod::clone(&pod);
            let hash = mirror.metadata.uid.take().unwrap_or_default();
            mirror
                .metadata
                .annotations
                .get_or_insert_default()
                .insert(MIRROR_ANNOTATION.to_owned(), hash);
            let mut owner = meta::controller_reference(&*node);
            owner.block_owner_deletion = None;
            mirror.metadata.owner_references = Some(vec![owner]);
            tracing::debug!(pod = %key, "creating the mirror of the static pod");
            self.api.create(&mirror).await?;
        }
        Ok(false)
    }
}
