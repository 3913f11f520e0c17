//! Plays the steps that act on objects: `apply`, `create`, `patch`, `label`, `taint`, `delete`,
//! `upgrade` and `reboot`.
//!
//! A step finds its targets in the journal, and makes a request for each. `requests` sends those
//! and judges the answers.

use std::{sync::Arc, time::Duration};

use http::{Method, StatusCode};
use k8s_openapi::api::core::v1::Node;
use kubestage_cluster::Release;
use kubestage_sim::Span;
use serde_json::{Value, json};

use super::{
    Result, Runner, explain,
    requests::{APPLY_PATCH, LAG, Write},
};
use crate::{
    check::{Check, Purpose, Selection, ServedKind},
    input::Manifest,
    journal::Entry,
    outcome::{Cause, Failure},
    scenario::{Cascade, PatchType, Rejection, Taint},
};

const JSON: &str = "application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";
const CONFLICT_RETRIES: usize = 10;

impl Runner<'_> {
    /// Waits until the journal has each of these selections in the version that it names, if it
    /// names one.
    pub(super) async fn await_versions(&mut self, selections: &[Selection]) -> Result {
        for selection in selections {
            let resource = self.resource_of(selection)?;
            self.await_version(&resource, self.cursor.time + LAG)
                .await?;
        }
        Ok(())
    }

    pub(super) async fn apply(
        &mut self,
        objects: &[Manifest],
        namespace: Option<&str>,
        rejected: Option<&Rejection>,
    ) -> Result {
        for manifest in self.in_order(objects) {
            self.await_operators_kind(manifest).await;
            let write = self.sending(manifest, namespace, Method::PATCH)?;
            self.perform(vec![write], rejected).await?;
        }
        Ok(())
    }

    pub(super) async fn patch(
        &mut self,
        selection: &Selection,
        patch: &Value,
        patch_type: PatchType,
        subresource: Option<&str>,
        rejected: Option<&Rejection>,
    ) -> Result {
        let content_type = match patch_type {
            PatchType::Merge => MERGE_PATCH,
            PatchType::Json => "application/json-patch+json",
            PatchType::Strategic => "application/strategic-merge-patch+json",
        };
        let (resource, found) = self.targets(selection)?;
        for target in found {
            let mut write = Write::to(
                &resource,
                &target,
                Method::PATCH,
                content_type,
                patch.clone(),
            );
            if let Some(subresource) = subresource {
                write.path += &format!("/{subresource}");
            }
            self.perform(vec![write], rejected).await?;
        }
        Ok(())
    }

    /// Asks for a release in the ClusterVersion, as `oc adm upgrade` does.
    pub(super) async fn upgrade(
        &mut self,
        to: &str,
        force: bool,
        step: &crate::input::Node,
        rejected: Option<&Rejection>,
    ) -> Result {
        let release: Release = to
            .parse()
            .map_err(|error| Failure::new(Cause::Mistake, error))?;
        let update =
            json!({"version": release.version(), "image": release.image(), "force": force});
        let patch = json!({"spec": {"desiredUpdate": update}});
        let version = Selection::named(step, "clusterversions.config.openshift.io/version", None);
        self.patch(&version, &patch, PatchType::Merge, None, rejected)
            .await
    }

    pub(super) fn reboot(&mut self, selection: &Selection) -> Result {
        let (_, found) = self.targets(selection)?;
        for target in found {
            let rebooted = self
                .world
                .cluster
                .machines()
                .reboot_because(&target.name, "a `reboot` step asked for it");
            rebooted.map_err(|error| Failure::new(Cause::Step, error))?;
        }
        Ok(())
    }

    /// The objects that a selection has now. If it has none, the step fails.
    fn targets(&mut self, selection: &Selection) -> Result<(Arc<ServedKind>, Vec<Arc<Entry>>)> {
        let resource = self.resource_of(selection)?;
        let journal = &self.world.journal;
        let check = Arc::new(Check {
            selection: selection.clone(),
            test: None,
            count: None,
        });
        let view = self.view(check, resource.clone(), Purpose::AsItStands, journal.end())?;
        if !view.holds() {
            return Err(explain::unmet(&view, "the step has no target".to_owned()));
        }
        Ok((
            resource,
            view.selected().map(|seen| seen.entry.clone()).collect(),
        ))
    }

    /// The request that applies or creates a manifest.
    fn sending(
        &mut self,
        manifest: &Manifest,
        namespace: Option<&str>,
        method: Method,
    ) -> Result<Write> {
        let resource = self.resource_of_manifest(manifest)?;
        let name = manifest.field("/metadata/name");
        let namespace = Some(manifest.field("/metadata/namespace"))
            .filter(|its| !its.is_empty())
            .or(namespace);
        let (content_type, path_name) = if method == Method::PATCH {
            (APPLY_PATCH, name)
        } else {
            (JSON, "")
        };
        let path = resource.path(
            manifest.version(),
            namespace.unwrap_or("default"),
            path_name,
        );
        let site = manifest.place().site();
        let origin = manifest
            .file
            .as_ref()
            .map(|_| format!(" from {}:{}", site.file, site.line))
            .unwrap_or_default();
        let title = format!("{}/{name}{origin}", resource.kind);
        Ok(Write {
            resource,
            title,
            method,
            path,
            content_type,
            body: manifest.object.clone(),
        })
    }

    /// Creates objects one after the other. With `copies`, it sends all the copies at once.
    pub(super) async fn create(
        &mut self,
        objects: &[Manifest],
        namespace: Option<&str>,
        copies: Option<u32>,
        rejected: Option<&Rejection>,
    ) -> Result {
        let mut together = Vec::new();
        for manifest in self.in_order(objects) {
            self.await_operators_kind(manifest).await;
            let write = self.sending(manifest, namespace, Method::POST)?;
            let Some(copies) = copies else {
                self.perform(vec![write], rejected).await?;
                continue;
            };
            together.extend((0..copies).map(|index| {
                let mut body = write.body.clone();
                if let Some(Value::String(name)) = body["metadata"].get_mut("name") {
                    *name += &format!("-{index}");
                }
                let resource = write.resource.clone();
                let path = write.path.clone();
                let title = format!("copy {index} of {}", write.title);
                Write {
                    resource,
                    title,
                    method: Method::POST,
                    path,
                    content_type: JSON,
                    body,
                }
            }));
        }
        self.perform(together, rejected).await
    }

    /// A node's taints are one list, which a patch replaces. So this reads the list, changes it,
    /// and writes it under the node's resource version.
    pub(super) async fn taint(
        &mut self,
        selection: &Selection,
        changes: &[Taint],
        rejected: Option<&Rejection>,
    ) -> Result {
        let (resource, found) = self.targets(selection)?;
        for target in found {
            for attempt in 0.. {
                let current = self
                    .send(&Write::to(
                        &resource,
                        &target,
                        Method::GET,
                        JSON,
                        Value::Null,
                    ))
                    .await?;
                // If the node could not be read, the patch below is sent all the same, and its
                // refusal says why.
                let node =
                    serde_json::from_str::<Node>(&current.body.to_string()).unwrap_or_default();
                let mut taints = node.spec.and_then(|spec| spec.taints).unwrap_or_default();
                for change in changes {
                    let cannot = |cause| {
                        Failure::new(
                            Cause::Step,
                            format!("cannot taint {}: {cause}", target.title()),
                        )
                    };
                    change.apply_to(&mut taints).map_err(cannot)?;
                }
                let patch = json!({
                    "metadata": {"resourceVersion": node.metadata.resource_version},
                    "spec": {"taints": taints}
                });
                let write = Write::to(&resource, &target, Method::PATCH, MERGE_PATCH, patch);
                let answer = self.send(&write).await?;
                if answer.status != StatusCode::CONFLICT || attempt == CONFLICT_RETRIES {
                    self.conclude(&write, answer, rejected).await?;
                    break;
                }
            }
        }
        Ok(())
    }

    /// Deletes the selected objects all at once, and waits until they are gone.
    pub(super) async fn delete(
        &mut self,
        selection: &Selection,
        cascade: Cascade,
        within: Duration,
        rejected: Option<&Rejection>,
    ) -> Result {
        let (resource, found) = self.targets(selection)?;
        let options =
            json!({"apiVersion": "v1", "kind": "DeleteOptions", "propagationPolicy": cascade});
        let writes = found
            .iter()
            .map(|target| Write::to(&resource, target, Method::DELETE, JSON, options.clone()));
        self.perform(writes.collect(), rejected).await?;
        if rejected.is_some() {
            return Ok(());
        }
        let deadline = self.cursor.time + within;
        for target in &found {
            let gone = self
                .await_deletion(target, deadline)
                .await
                .map_err(|stuck| {
                    let mut failure = Failure::new(
                        Cause::Step,
                        format!(
                            "{} was not gone within {}",
                            target.title(),
                            Span::from(within)
                        ),
                    );
                    failure.last_seen = vec![stuck];
                    failure
                })?;
            self.advance_to(gone);
        }
        Ok(())
    }
}
