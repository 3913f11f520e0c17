//! The steps that write.

use std::{sync::Arc, time::Duration};

use http::{Method, Request, StatusCode, header};
use http_body_util::BodyExt;
use k8s_openapi::api::core::v1::Node;
use kubestage_cluster::Release;
use kubestage_sim::Span;
use serde_json::{Value, json};
use tower::BoxError;

use super::{Result, Runner, USER, clean_up::Created, definitions, explain, prerequisites::PROJECTS};
use crate::{
    backend::StepRequest,
    check::{Check, Purpose, Resource, Selection},
    input::Manifest,
    journal::{Entry, Position},
    outcome::{Cause, Failure, Sighting},
    scenario::{Action, Cascade, PatchType, Rejection, Step, Taint},
};

const JSON: &str = "application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";
/// How long a write may take to show in the journal, or a CRD to be served. Only a real backend takes any.
const LAG: Duration = Duration::from_secs(15);
const CONFLICT_RETRIES: usize = 10;

/// One request of a step.
pub(super) struct Write {
    pub(super) resource: Arc<Resource>,
    pub(super) title: String,
    pub(super) method: Method,
    pub(super) path: String,
    pub(super) content_type: &'static str,
    pub(super) body: Value,
}

pub(super) struct Answer {
    pub(super) status: StatusCode,
    pub(super) body: Value,
}

impl Answer {
    fn is_as(&self, wanted: &Rejection) -> bool {
        wanted.fits(self.status.as_u16(), self.body["message"].as_str().unwrap_or_default())
    }

    pub(super) fn refusal(&self) -> String {
        format!("{}: {}", self.status.as_u16(), self.body["message"].as_str().unwrap_or("no message"))
    }
}

impl Write {
    fn to(resource: &Arc<Resource>, target: &Entry, method: Method, content_type: &'static str, body: Value) -> Self {
        let path = resource.path(&resource.versions[0], &target.namespace, &target.name);
        Self { resource: resource.clone(), title: target.title(), method, path, content_type, body }
    }
}

impl Runner<'_> {
    pub(super) async fn write(&mut self, step: &Step) -> Result {
        let rejected = step.rejected.as_ref();
        self.cursor = self.world.journal.end();
        for selection in step.action.targets() {
            let resource = self.resource_of(selection)?;
            self.await_version(&resource, self.cursor.time + LAG).await?;
        }
        match &step.action {
            Action::Apply { objects, namespace } => {
                for manifest in self.in_order(objects) {
                    self.await_operators_kind(manifest).await;
                    let write = self.sending(manifest, namespace.as_deref(), Method::PATCH)?;
                    self.perform(vec![write], rejected).await?;
                }
            }
            Action::Create { objects, namespace, copies } => {
                self.create(objects, namespace.as_deref(), *copies, rejected).await?
            }
            Action::Patch { targets, patch, patch_type, subresource } => {
                let content_type = match patch_type {
                    PatchType::Merge => MERGE_PATCH,
                    PatchType::Json => "application/json-patch+json",
                    PatchType::Strategic => "application/strategic-merge-patch+json",
                };
                let (resource, found) = self.targets(targets)?;
                for target in found {
                    let mut write = Write::to(&resource, &target, Method::PATCH, content_type, patch.clone());
                    write.path.extend(subresource.iter().flat_map(|subresource| ["/", subresource]));
                    self.perform(vec![write], rejected).await?;
                }
            }
            Action::Taint { targets, taints } => self.taint(targets, taints, rejected).await?,
            Action::Delete { targets, cascade, within } => {
                for selection in targets {
                    self.delete(selection, *cascade, *within, rejected).await?;
                }
            }
            Action::Upgrade { to, force } => {
                let release: Release = to.parse().map_err(|error| Failure::new(Cause::Mistake, error))?;
                let update = json!({"version": release.version(), "image": release.image(), "force": force});
                let (resource, found) =
                    self.targets(&Selection::named(&step.node, "clusterversions.config.openshift.io/version", None))?;
                let write = |target: &Arc<Entry>| {
                    Write::to(&resource, target, Method::PATCH, MERGE_PATCH, json!({"spec": {"desiredUpdate": update}}))
                };
                self.perform(found.iter().map(write).collect(), rejected).await?;
            }
            Action::Reboot(targets) => {
                for target in self.targets(targets)?.1 {
                    self.world
                        .cluster
                        .machines()
                        .reboot_because(&target.name, "a `reboot` step asked for it")
                        .map_err(|error| Failure::new(Cause::Step, error))?;
                }
                self.cursor = self.world.journal.end();
            }
            _ => {}
        }
        Ok(())
    }

    /// The objects that a selection has now. None is a failure.
    fn targets(&mut self, selection: &Selection) -> Result<(Arc<Resource>, Vec<Arc<Entry>>)> {
        let resource = self.resource_of(selection)?;
        let journal = &self.world.journal;
        let check = Arc::new(Check { selection: selection.clone(), test: None, count: None });
        let view = self.view(check, resource.clone(), Purpose::AsItStands, journal.end())?;
        if !view.holds() {
            return Err(explain::unmet(&view, "the step has no target".to_owned()));
        }
        Ok((resource, view.selected().map(|seen| seen.entry.clone()).collect()))
    }

    /// The request that applies or creates a manifest.
    fn sending(&mut self, manifest: &Manifest, namespace: Option<&str>, method: Method) -> Result<Write> {
        let resource = self.resource_of_manifest(manifest)?;
        let name = manifest.field("/metadata/name");
        let namespace = Some(manifest.field("/metadata/namespace")).filter(|its| !its.is_empty()).or(namespace);
        let (content_type, path_name) =
            if method == Method::PATCH { ("application/apply-patch+yaml", name) } else { (JSON, "") };
        let path = resource.path(manifest.version(), namespace.unwrap_or("default"), path_name);
        let site = manifest.place().site();
        let origin = manifest.file.as_ref().map(|_| format!(" from {}:{}", site.file, site.line)).unwrap_or_default();
        let title = format!("{}/{name}{origin}", resource.kind);
        Ok(Write { resource, title, method, path, content_type, body: manifest.object.clone() })
    }

    async fn create(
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
                Write { resource, title, method: Method::POST, path, content_type: JSON, body }
            }));
        }
        self.perform(together, rejected).await
    }

    /// Taints are one list, so this reads, changes and writes it under the node's resource version.
    async fn taint(&mut self, selection: &Selection, changes: &[Taint], rejected: Option<&Rejection>) -> Result {
        let (resource, found) = self.targets(selection)?;
        for target in found {
            for attempt in 0.. {
                let current = self.send(&Write::to(&resource, &target, Method::GET, JSON, Value::Null)).await?;
                let node: Node = serde_json::from_str(&current.body.to_string()).unwrap_or_default();
                let mut taints = node.spec.and_then(|spec| spec.taints).unwrap_or_default();
                let changed = changes.iter().try_for_each(|change| change.apply_to(&mut taints));
                changed
                    .map_err(|cause| Failure::new(Cause::Step, format!("cannot taint {}: {cause}", target.title())))?;
                let patch = json!({"metadata": {"resourceVersion": node.metadata.resource_version}, "spec": {"taints": taints}});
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

    async fn delete(
        &mut self,
        selection: &Selection,
        cascade: Cascade,
        within: Duration,
        rejected: Option<&Rejection>,
    ) -> Result {
        let (resource, found) = self.targets(selection)?;
        let options = json!({"apiVersion": "v1", "kind": "DeleteOptions", "propagationPolicy": cascade});
        let writes = found.iter().map(|target| Write::to(&resource, target, Method::DELETE, JSON, options.clone()));
        self.perform(writes.collect(), rejected).await?;
        let deadline = self.cursor.time + within;
        for target in found.iter().filter(|_| rejected.is_none()) {
            let gone = self.await_deletion(target, deadline).await.map_err(|stuck| {
                let mut failure =
                    Failure::new(Cause::Step, format!("{} was not gone within {}", target.title(), Span::from(within)));
                failure.last_seen = vec![stuck];
                failure
            })?;
            self.advance_to(gone);
        }
        Ok(())
    }

    fn advance_to(&mut self, position: Position) {
        if position.index > self.cursor.index {
            self.cursor = position;
        }
    }

    /// Sends requests all at once, and judges their answers.
    async fn perform(&mut self, writes: Vec<Write>, rejected: Option<&Rejection>) -> Result {
        let answers = futures::future::join_all(writes.iter().map(|write| self.send_expecting(write, rejected))).await;
        for (write, answer) in writes.iter().zip(answers) {
            self.conclude(write, answer?, rejected).await?;
        }
        Ok(())
    }

    pub(super) async fn send(&self, write: &Write) -> Result<Answer> {
        self.send_expecting(write, None).await
    }

    /// A fault never fails a step. So a write that a webhook's timeout got refused goes again, unless that was expected.
    async fn send_expecting(&self, write: &Write, rejected: Option<&Rejection>) -> Result<Answer> {
        let stalls = &self.world.stalls;
        let hits_before = stalls.hits_on_steps();
        let answer = self.exchange(write, stalls.step_sends(false)).await?;
        let was_struck = answer.status.is_server_error() && stalls.hits_on_steps() > hits_before;
        if !was_struck || rejected.is_some_and(|wanted| answer.is_as(wanted)) {
            return Ok(answer);
        }
        stalls.take_back_hit();
        self.exchange(write, stalls.step_sends(true)).await
    }

    async fn exchange(&self, write: &Write, _under_way: StepRequest) -> Result<Answer> {
        let query = match write.method {
            Method::GET | Method::DELETE => String::new(),
            _ if write.content_type.contains("apply") => {
                format!("?fieldManager={USER}&fieldValidation=Strict&force=true")
            }
            _ => format!("?fieldManager={USER}&fieldValidation=Strict"),
        };
        let exchange = async {
            let body = if write.body.is_null() { String::new() } else { write.body.to_string() };
            let request = Request::builder().method(&write.method).uri(format!("{}{query}", write.path));
            let request = request.header(header::CONTENT_TYPE, write.content_type).body(body.into())?;
            let (parts, body) = self.connection.send(request).await?.into_parts();
            let body = body.collect().await?.to_bytes();
            let body = serde_json::from_slice(&body)
                .unwrap_or_else(|_| json!({"message": String::from_utf8_lossy(&body).trim()}));
            Ok::<_, BoxError>(Answer { status: parts.status, body })
        };
        exchange.await.map_err(|error| Failure::new(Cause::Backend, format!("the API server did not answer: {error}")))
    }

    async fn conclude(&mut self, write: &Write, answer: Answer, rejected: Option<&Rejection>) -> Result {
        if answer.status.is_success() {
            self.follow(write, &answer).await;
        }
        let summary = match rejected {
            None if answer.status.is_success() => return Ok(()),
            None => "was refused",
            Some(_) if answer.status.is_success() => "was accepted",
            Some(wanted) if answer.is_as(wanted) => return Ok(()),
            Some(_) => "was refused for another cause",
        };
        let mut failure = Failure::new(Cause::Step, format!("the write of {} {summary}", write.title));
        failure.expected = rejected.map(ToString::to_string);
        if !answer.status.is_success() {
            failure.last_seen = vec![Sighting { text: answer.refusal(), ..Sighting::default() }];
        }
        Err(failure)
    }

    /// Moves the cursor past an accepted write, so that the next check starts from its result.
    async fn follow(&mut self, write: &Write, answer: &Answer) {
        let journal = &self.world.journal;
        let id = &write.resource.stored_as();
        let metadata = &answer.body["metadata"];
        let version = metadata["resourceVersion"].as_str().and_then(|version| version.parse::<u64>().ok());
        let Some(version) = version.filter(|_| write.method != Method::DELETE) else { return };
        let text = |key: &str| metadata[key].as_str().unwrap_or_default().to_owned();
        let key = (text("namespace"), text("name"));
        let is_it = |entry: &Entry| entry.version >= version;
        let deadline = journal.end().time + LAG;
        let Some(written) = journal.wait_for_object(id, &key, is_it, deadline).await else { return };
        self.advance_to(Position::after(&written));
        if answer.status == StatusCode::CREATED {
            self.created.push(Created { resource: write.resource.clone(), entry: written.clone() });
        }
        if id.group == PROJECTS {
            self.await_namespace(&written.name).await;
        }
        if *id == definitions() {
            let established = |entry: &Entry| is_it(entry) && crate::conditions::is_true(&entry.value(), "Established");
            journal.wait_for_object(id, &key, established, deadline).await;
        }
    }
}
