//! Takes up `spec.desiredUpdate`: finds the release, and checks the preconditions until they pass.

use std::time::Duration;

use kubestage_openshift::Conditions;
use kubestage_openshift::config::{ClusterVersion, ReleaseRef};

use super::status::{self, Failure, Pending};
use super::upgradeable::{self, UPGRADEABLE};
use super::{Cvo, Target};
use crate::Release;
use kubestage_kubernetes::machinery::Backoff;

pub(super) const PRECONDITION_FAILED: &str = "UpgradePreconditionCheckFailed";
const DOWNLOAD: Duration = Duration::from_secs(20);

#[derive(Clone, PartialEq)]
enum Request {
    None,
    Invalid(String),
    Update { update: ReleaseRef, force: bool },
}

impl Request {
    fn of(version: &ClusterVersion) -> Self {
        let Some(wanted) = &version.spec.desired_update else { return Self::None };
        let status = version.status.iter();
        let offered =
            status.clone().flat_map(|it| it.available_updates.iter().flatten()).map(|it| (&it.version, &it.image));
        let past = status.flat_map(|it| &it.history).map(|entry| (&entry.version, &entry.image));
        let known = past.chain(offered).find(|(version, _)| **version == wanted.version).map(|(_, image)| image);
        let Some(image) = Some(&wanted.image).filter(|image| !image.is_empty()).or(known) else {
            return Self::Invalid(format!(
                "spec.desiredUpdate.version: Invalid value: {:?}: \
                 when image is empty the update must be a previous version or an available update",
                wanted.version
            ));
        };
        let update = ReleaseRef { version: wanted.version.clone(), image: image.clone(), ..ReleaseRef::default() };
        Self::Update { update, force: wanted.force }
    }
}

impl Cvo {
    pub(super) async fn admit_requests(&self) {
        self.when(|version| status::last_completed(version).map(drop)).await;
        loop {
            let request = Request::of(&*self.version().await);
            self.update(|state| (state.pending, state.invalid) = (None, None));
            let serve = async {
                match &request {
                    Request::None => {}
                    Request::Invalid(why) => self.update(|state| state.invalid = Some(why.clone())),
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

    /// A refused update is tried again and again, so removing the cause starts it.
    async fn admit(&self, mut update: ReleaseRef, force: bool) {
        // A graph from elsewhere names images that are not ours, but its versions still say what they are.
        let release = Release::from_image(&update.image).or_else(|| update.version.parse().ok());
        if release.as_ref().is_some_and(|release| release.version() == self.accepted.borrow().release.version()) {
            return;
        }
        let payload = format!("version={:?} image={:?}", update.version, update.image);
        let show = |update: &ReleaseRef, refusal| {
            self.update(|state| state.pending = Some(Pending { update: update.clone(), refusal }))
        };
        show(&update, None);
        self.events.normal(&*self.version().await, "RetrievePayload", format!("retrieving payload {payload}"));
        self.context.clock.work(DOWNLOAD).await;
        let Some(release) = release else {
            let message =
                format!("Unable to download and prepare the update: {} is not a known release image", update.image);
            let summary = "could not download the update".into();
            return show(&update, Some(Failure { reason: "UpdatePayloadRetrievalFailed", message, summary }));
        };
        update.version = release.version().into();
        self.events.normal(&*self.version().await, "VerifyPayload", format!("verifying payload {payload}"));

        let mut target = Target { image: update.image.clone(), verified: !force, ..Target::of(release) };
        for failures in 0.. {
            let version = self.version().await;
            match check(&version, &target.release) {
                Ok(()) => {
                    self.events.normal(&*version, "PreconditionsPassed", format!("preconditions passed for {payload}"))
                }
                Err(cause) if force => {
                    let message = format!("preconditions failed for {payload}, but the update is forced: {cause}");
                    self.events.warning(&*version, "PreconditionsForced", message);
                    target.accepted_risks = format!("Forced through blocking failures: {cause}");
                }
                Err(message) => {
                    if failures == 0 {
                        self.events.warning(
                            &*version,
                            "PreconditionsFailed",
                            format!("preconditions failed for {payload}: {message}"),
                        );
                    }
                    let summary = "it may not be safe to apply this update".into();
                    show(&update, Some(Failure { reason: PRECONDITION_FAILED, message, summary }));
                    self.context.clock.sleep(Backoff::new(self.interval / 8, self.interval).after(failures)).await;
                    continue;
                }
            }
            self.events.normal(&*version, "PayloadLoaded", format!("payload loaded {payload}"));
            break;
        }
        self.update(|state| (state.target, state.progress, state.pending) = (target.clone(), Default::default(), None));
        self.accepted.send_replace(target);
    }
}

/// Judges by the stored condition, which lags behind the operators.
fn check(version: &ClusterVersion, target: &Release) -> Result<(), String> {
    let conditions = version.status.as_ref().map(|status| &status.conditions);
    let Some(block) = conditions.filter(|all| all.is_false(UPGRADEABLE)).and_then(|all| all.find(UPGRADEABLE)) else {
        return Ok(());
    };
    let current = status::last_completed(version).and_then(|current| current.parse::<Release>().ok());
    let z_stream = current.is_some_and(|current| current.minor() == target.minor());
    match if z_stream { upgradeable::overrides(&version.spec) } else { Some(block.clone()) } {
        Some(cause) => Err(format!(
            "Precondition \"ClusterVersionUpgradeable\" failed because of {:?}: {}",
            cause.reason, cause.message
        )),
        None => Ok(()),
    }
}
