//! Accepts or refuses the update that `spec.desiredUpdate` asks for.
//!
//! The task validates the request, takes the time of a download, finds the release in the image,
//! and runs the preconditions until they pass. It then hands the release to
//! [`rollout`](super::rollout). A change of the request cancels whichever step is under way.
//!
//! Upstream: `openshift/cluster-version-operator/lib/validation/validation.go`,
//! `openshift/cluster-version-operator/pkg/cvo/sync_worker.go`.

use std::time::Duration;

use kubestage_kubernetes::machinery::Backoff;
use kubestage_openshift::config::{ClusterOperator, ClusterVersion, ReleaseRef};
use tokio::time::Instant;

use super::preconditions::{Checks, Outcome};
use super::{Cvo, Target, risks};
use crate::Release;
use crate::release::Fact;

const DOWNLOAD: Duration = Duration::from_secs(20);

/// An update that has been asked for and not accepted.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Pending {
    pub update: ReleaseRef,
    /// `None` while it is being downloaded.
    pub refusal: Option<Refusal>,
}

/// The step at which a request failed, and why.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Refusal {
    pub step: Step,
    pub cause: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Step {
    Retrieve,
    VerifyVersion,
    Preconditions,
}

impl Pending {
    /// The message of its events, and of the condition `ReleaseAccepted`.
    pub fn message(&self) -> String {
        let payload = describe(&self.update);
        match &self.refusal {
            None => format!("Retrieving and verifying payload {payload}"),
            Some(Refusal {
                step: Step::Retrieve,
                cause,
            }) => {
                format!("Retrieving payload failed {payload} failure={cause}")
            }
            Some(Refusal {
                step: Step::VerifyVersion,
                cause,
            }) => {
                format!("Verifying payload failed {payload} failure={cause}")
            }
            Some(Refusal {
                step: Step::Preconditions,
                cause,
            }) => {
                format!("Preconditions failed for payload loaded {payload}: {cause}")
            }
        }
    }
}

pub(super) fn describe(update: &ReleaseRef) -> String {
    format!("version={:?} image={:?}", update.version, update.image)
}

/// What is wrong with `spec.desiredUpdate`.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Invalid {
    Empty,
    NoSemanticVersion(String),
    UnknownVersion(String),
    AmbiguousVersion(String),
}

impl Invalid {
    pub fn message(&self, running: &Release) -> String {
        let (version, rule) = match self {
            Self::Empty => {
                return "spec.desiredUpdate: Required value: must specify architecture, version, or image".into();
            }
            Self::NoSemanticVersion(version) => {
                (version, "must be a semantic version (1.2.3[-...])")
            }
            Self::UnknownVersion(version) if running.is(Fact::ASKS_FOR_AN_AVAILABLE_UPDATE) => (
                version,
                "when image is empty the update must be an available update",
            ),
            Self::UnknownVersion(version) => (
                version,
                "when image is empty the update must be a previous version or an available update",
            ),
            Self::AmbiguousVersion(version) => (
                version,
                "there are multiple possible payloads for this version, specify the exact image",
            ),
        };
        format!("spec.desiredUpdate.version: Invalid value: {version:?}: {rule}")
    }
}

#[derive(Clone, PartialEq)]
enum Request {
    None,
    Invalid(Invalid),
    Update { update: ReleaseRef, force: bool },
}

impl Request {
    fn of(version: &ClusterVersion) -> Self {
        let Some(wanted) = &version.spec.desired_update else {
            return Self::None;
        };
        let name = wanted.version.clone();
        if name.is_empty() && wanted.image.is_empty() {
            return Self::Invalid(Invalid::Empty);
        }
        if !name.is_empty() && name.parse::<semver::Version>().is_err() {
            return Self::Invalid(Invalid::NoSemanticVersion(name));
        }
        let image = if wanted.image.is_empty() {
            image_of(&name, version)
        } else {
            Ok(wanted.image.clone())
        };
        match image {
            Ok(image) => {
                let update = ReleaseRef {
                    version: name,
                    image,
                    ..ReleaseRef::default()
                };
                Self::Update {
                    update,
                    force: wanted.force,
                }
            }
            Err(why) => Self::Invalid(why),
        }
    }
}

/// The image of the version `name`, from the available updates or else from the history.
fn image_of(name: &str, version: &ClusterVersion) -> Result<String, Invalid> {
    let unknown = || Invalid::UnknownVersion(name.to_owned());
    let status = version.status.as_ref().ok_or_else(unknown)?;
    let offered: Vec<_> = status
        .available_updates
        .iter()
        .flatten()
        .filter(|update| update.version == name)
        .collect();
    match offered[..] {
        [] => {
            let past = status
                .history
                .iter()
                .find(|entry| entry.version == name)
                .ok_or_else(unknown)?;
            Ok(past.image.clone())
        }
        [update] => Ok(update.image.clone()),
        _ => Err(Invalid::AmbiguousVersion(name.to_owned())),
    }
}

impl Cvo {
    pub(super) async fn admit_requests(&self) {
        self.installed().await;
        loop {
            let request = Request::of(&*self.version().await);
            self.update(|state| {
                state.pending = None;
                state.invalid = None;
            });
            let serve = async {
                match &request {
                    Request::None => {}
                    Request::Invalid(why) => {
                        tracing::debug!(?why, "spec.desiredUpdate is invalid");
                        self.update(|state| state.invalid = Some(why.clone()));
                    }
                    Request::Update { update, force } => self.admit(update.clone(), *force).await,
                }
                std::future::pending().await
            };
            tokio::select! {
                biased;
                () = self.when(|version| (Request::of(version) != request).then_some(())) => {}
                () = serve => {}
            }
        }
    }

    async fn admit(&self, mut update: ReleaseRef, force: bool) {
        let version = self.version().await;
        let release = release_in(&update, &version);
        if release
            .as_ref()
            .is_some_and(|release| release.version() == self.accepted.borrow().release.version())
        {
            return;
        }
        let pending = Pending {
            update: update.clone(),
            refusal: None,
        };
        self.events
            .normal(&*version, "RetrievePayload", pending.message());
        self.update(|state| state.pending = Some(pending));
        self.context.clock.work(DOWNLOAD).await;
        let Some(release) = release else {
            let cause = format!(
                "Unable to download and prepare the update: {} is not a known release image",
                update.image
            );
            return self.refuse(
                &version,
                &update,
                Refusal {
                    step: Step::Retrieve,
                    cause,
                },
            );
        };
        let (reason, verb) = if self.has_block_event() {
            ("LoadPayload", "Loading")
        } else {
            ("VerifyPayload", "verifying")
        };
        self.events.normal(
            &*version,
            reason,
            format!("{verb} payload {}", describe(&update)),
        );
        if !update.version.is_empty() && update.version != release.version() {
            let cause = format!(
                "release image version {release} does not match the expected upstream version {}",
                update.version
            );
            return self.refuse(
                &version,
                &update,
                Refusal {
                    step: Step::VerifyVersion,
                    cause,
                },
            );
        }
        update.version = release.version().into();

        let accepted_risks = self.pass_preconditions(&update, &release, force).await;
        tracing::debug!(%release, force, accepted_risks, "accepted an update");
        let target = Target {
            release,
            image: update.image,
            verified: true,
            accepted_risks,
        };
        self.update(|state| {
            state.target = target.clone();
            state.progress = Default::default();
            state.pending = None;
        });
        let message = self.state.lock().loaded_message(&self.context.release());
        self.events.normal(&*version, "PayloadLoaded", message);
        self.accepted.send_replace(target);
    }

    /// Runs the preconditions until they pass, so that removing the cause of a refusal starts the
    /// update. Returns the risks that were accepted.
    async fn pass_preconditions(
        &self,
        update: &ReleaseRef,
        target: &Release,
        force: bool,
    ) -> String {
        let payload = describe(update);
        let mut failures = 0;
        loop {
            let version = self.version().await;
            let running = self.context.release();
            // A dump's etcd operator does not run here, so it would never take the backup that the
            // check waits for.
            let operators = self.context.informer::<ClusterOperator>();
            let etcd = if self.context.baseline().is_none() {
                operators.named("etcd")
            } else {
                None
            };
            let checks = Checks::new(&running, &version, etcd.as_deref(), target);
            let risks = match checks.map_or(Outcome::Passed, |checks| checks.run(force)) {
                Outcome::Passed => String::new(),
                Outcome::Warned(risks) => risks,
                Outcome::Blocked(cause) => {
                    self.refuse(
                        &version,
                        update,
                        Refusal {
                            step: Step::Preconditions,
                            cause,
                        },
                    );
                    if failures == 0 && running.is(Fact::HURRIES_AFTER_A_REFUSAL) {
                        self.state.lock().refused_at = Some(Instant::now());
                        self.recompute_upgradeable.notify_one();
                    }
                    self.context
                        .clock
                        .sleep(Backoff::new(self.interval / 8, self.interval).after(failures))
                        .await;
                    failures += 1;
                    continue;
                }
            };
            if !risks.is_empty() && !self.has_block_event() {
                let message = format!(
                    "preconditions failed for {payload}, but the update is forced: {risks}"
                );
                self.events
                    .warning(&*version, "PreconditionsForced", message);
                return risks;
            }
            if !risks.is_empty() {
                let message = format!("precondition warning for payload loaded {payload}: {risks}");
                self.events.warning(&*version, "PreconditionWarn", message);
            }
            let message = format!("preconditions passed for payload loaded {payload}");
            self.events
                .normal(&*version, "PreconditionsPassed", message);
            return risks;
        }
    }

    /// Shows a refusal in the status, and records an event unless the same refusal is already
    /// shown.
    fn refuse(&self, version: &ClusterVersion, update: &ReleaseRef, refusal: Refusal) {
        let reason = match refusal.step {
            Step::Retrieve => "RetrievePayloadFailed",
            Step::VerifyVersion => "VerifyPayloadVersionFailed",
            Step::Preconditions if self.has_block_event() => "PreconditionBlock",
            Step::Preconditions => "PreconditionsFailed",
        };
        let pending = Pending {
            update: update.clone(),
            refusal: Some(refusal),
        };
        if self.state.lock().pending.as_ref() != Some(&pending) {
            tracing::debug!(
                version = update.version,
                reason,
                message = pending.message(),
                "refused an update"
            );
            self.events.warning(version, reason, pending.message());
            self.update(|state| state.pending = Some(pending));
        }
    }

    fn has_block_event(&self) -> bool {
        self.context
            .release()
            .is(Fact::HAS_PRECONDITION_BLOCK_EVENT)
    }
}

/// The release in the image of `update`. An image from a mocked graph is not in the release table,
/// so its version is looked up in the status, or else taken from the request.
fn release_in(update: &ReleaseRef, version: &ClusterVersion) -> Option<Release> {
    let listed = version.status.as_ref().and_then(|status| {
        let conditional = risks::shown_in(status)
            .into_iter()
            .map(|update| update.release);
        let offered = status
            .available_updates
            .iter()
            .flatten()
            .cloned()
            .chain(conditional);
        let past = status
            .history
            .iter()
            .map(|entry| (entry.image.clone(), entry.version.clone()));
        let mut known = offered
            .map(|release| (release.image, release.version))
            .chain(past);
        known
            .find(|(image, version)| *image == update.image && !version.is_empty())
            .map(|(_, version)| version)
    });
    Release::from_image(&update.image)
        .or_else(|| listed.as_ref().unwrap_or(&update.version).parse().ok())
}
