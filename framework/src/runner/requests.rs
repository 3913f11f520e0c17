//! Sends the requests of the steps, and judges their answers.
//!
//! A request is made as `kubectl` would make it, with strict validation of fields. After one that
//! is accepted, the runner waits until the journal has the result, and moves its cursor there. It
//! also notes each object that was created, for the clean-up.

use std::{sync::Arc, time::Duration};

use http::{Method, Request, StatusCode, header};
use http_body_util::BodyExt;
use serde_json::{Value, json};
use tower::BoxError;

use super::{Result, Runner, USER, clean_up::Created, definitions, prerequisites::PROJECTS};
use crate::{
    backend::StepRequest,
    check::ServedKind,
    journal::{Entry, Position},
    outcome::{Cause, Failure, Sighting},
    scenario::Rejection,
};

pub(super) const APPLY_PATCH: &str = "application/apply-patch+yaml";
/// How long a write may take to show in the journal, or a CRD to be served. Only a real backend
/// takes any time.
pub(super) const LAG: Duration = Duration::from_secs(15);

/// One request of a step.
pub(super) struct Write {
    pub(super) resource: Arc<ServedKind>,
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
        wanted.fits(
            self.status.as_u16(),
            self.body["message"].as_str().unwrap_or_default(),
        )
    }

    pub(super) fn refusal(&self) -> String {
        format!(
            "{}: {}",
            self.status.as_u16(),
            self.body["message"].as_str().unwrap_or("no message")
        )
    }
}

impl Write {
    pub(super) fn to(
        resource: &Arc<ServedKind>,
        target: &Entry,
        method: Method,
        content_type: &'static str,
        body: Value,
    ) -> Self {
        let path = resource.path(&resource.versions[0], &target.namespace, &target.name);
        Self {
            resource: resource.clone(),
            title: target.title(),
            method,
            path,
            content_type,
            body,
        }
    }
}

impl Runner<'_> {
    pub(super) fn advance_to(&mut self, position: Position) {
        if position.index > self.cursor.index {
            self.cursor = position;
        }
    }

    /// Sends requests all at once, and judges their answers.
    pub(super) async fn perform(
        &mut self,
        writes: Vec<Write>,
        rejected: Option<&Rejection>,
    ) -> Result {
        let answers = futures::future::join_all(
            writes
                .iter()
                .map(|write| self.send_expecting(write, rejected)),
        )
        .await;
        for (write, answer) in writes.iter().zip(answers) {
            self.conclude(write, answer?, rejected).await?;
        }
        Ok(())
    }

    pub(super) async fn send(&self, write: &Write) -> Result<Answer> {
        self.send_expecting(write, None).await
    }

    /// Sends one request. A fault must never fail a step, so a write that was refused because of a
    /// `webhookTimeout` is sent again, unless the step expects that refusal.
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
            _ if write.content_type == APPLY_PATCH => {
                format!("?fieldManager={USER}&fieldValidation=Strict&force=true")
            }
            _ => format!("?fieldManager={USER}&fieldValidation=Strict"),
        };
        let exchange = async {
            let body = if write.body.is_null() {
                String::new()
            } else {
                write.body.to_string()
            };
            let request = Request::builder()
                .method(&write.method)
                .uri(format!("{}{query}", write.path));
            let request = request
                .header(header::CONTENT_TYPE, write.content_type)
                .body(body.into())?;
            let (parts, body) = self.connection.send(request).await?.into_parts();
            let body = body.collect().await?.to_bytes();
            let body = serde_json::from_slice(&body)
                .unwrap_or_else(|_| json!({"message": String::from_utf8_lossy(&body).trim()}));
            Ok::<_, BoxError>(Answer {
                status: parts.status,
                body,
            })
        };
        exchange.await.map_err(|error| {
            Failure::new(
                Cause::Backend,
                format!("the API server did not answer: {error}"),
            )
        })
    }

    /// Judges an answer. A write must be accepted, unless the step has `rejected`.
    pub(super) async fn conclude(
        &mut self,
        write: &Write,
        answer: Answer,
        rejected: Option<&Rejection>,
    ) -> Result {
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
        let mut failure = Failure::new(
            Cause::Step,
            format!("the write of {} {summary}", write.title),
        );
        failure.expected = rejected.map(ToString::to_string);
        if !answer.status.is_success() {
            failure.last_seen = vec![Sighting {
                text: answer.refusal(),
                ..Sighting::default()
            }];
        }
        Err(failure)
    }

    /// Moves the cursor past an accepted write, so that the next check starts from its result.
    async fn follow(&mut self, write: &Write, answer: &Answer) {
        let journal = &self.world.journal;
        let id = &write.resource.stored_as();
        let metadata = &answer.body["metadata"];
        let version = metadata["resourceVersion"]
            .as_str()
            .and_then(|version| version.parse::<u64>().ok());
        let Some(version) = version.filter(|_| write.method != Method::DELETE) else {
            return;
        };
        let text = |key: &str| metadata[key].as_str().unwrap_or_default().to_owned();
        let key = (text("namespace"), text("name"));
        let is_it = |entry: &Entry| entry.version >= version;
        let deadline = journal.end().time + LAG;
        let Some(written) = journal.wait_for_object(id, &key, is_it, deadline).await else {
            return;
        };
        self.advance_to(Position::after(&written));
        if answer.status == StatusCode::CREATED {
            self.created.push(Created {
                resource: write.resource.clone(),
                entry: written.clone(),
            });
        }
        if id.group == PROJECTS {
            self.await_namespace(&written.name).await;
        }
        if *id == definitions() {
            let established = |entry: &Entry| {
                is_it(entry) && crate::object::conditions::is_true(&entry.value(), "Established")
            };
            journal
                .wait_for_object(id, &key, established, deadline)
                .await;
        }
    }
}
