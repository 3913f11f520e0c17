//! Warns, in an event, when an object needs a controller that is not emulated.
//!
//! Without that, a test could wait for ever on an object that nothing will act on. The kinds of the
//! Prometheus operator are watched here, and other controllers call [`report`] for the cases that
//! they leave out.
//!
//! Upstream: none. A real cluster has the controllers whose absence this reports.

use std::sync::Arc;

use k8s_openapi::api::core::v1::ObjectReference;

use super::Controller;
use super::discovery::Discovery;
use crate::context::Context;
use crate::machinery::{Header, Object, Sink};

const REASON: &str = "NotModelled";
const MONITORING: &str = "monitoring.coreos.com";
/// The group and the kind of each object that gets a warning.
const KINDS: [(&str, &str); 5] = [
    (MONITORING, "AlertmanagerConfig"),
    (MONITORING, "PodMonitor"),
    (MONITORING, "Probe"),
    (MONITORING, "PrometheusRule"),
    (MONITORING, "ServiceMonitor"),
];

pub(super) fn report<K: Object>(controller: &Controller, object: &K, what: &str) {
    controller.recorder.warning(object, REASON, what);
}

struct Reporter {
    controller: Arc<Controller>,
    kind: &'static str,
}

impl Sink for Reporter {
    fn replace(&self, objects: &[Header<'_>]) {
        for object in objects {
            self.apply(object);
        }
    }

    fn apply(&self, Header { metadata, .. }: &Header<'_>) {
        let object = ObjectReference {
            kind: Some(self.kind.to_owned()),
            namespace: Some(metadata.namespace.to_owned()),
            name: Some(metadata.name.to_string()),
            uid: Some(metadata.uid.to_owned()),
            ..ObjectReference::default()
        };
        let message = format!(
            "the {} controller is not modelled, so nothing acts on this object",
            self.kind
        );
        self.controller
            .recorder
            .record(object, "Warning", REASON, message, None);
    }

    fn delete(&self, _: &Header<'_>) {}
}

/// Watches each of the kinds from when it is served. An earlier watch would only keep asking for
/// it.
pub(super) fn start(context: &Context, discovery: &Discovery) {
    let controller = Controller::new(context, "kubestage");
    let mut served = discovery.changes();
    context.spawn("unmodelled kinds", async move {
        let mut awaited = KINDS.to_vec();
        while !awaited.is_empty() && served.changed().await.is_ok() {
            let kinds = served.borrow_and_update().clone();
            for found in kinds {
                let is_it = |(group, kind): &mut (&str, &str)| {
                    found.resource.group == *group && found.name == *kind
                };
                for (_, kind) in awaited.extract_if(.., is_it) {
                    let reporter = Reporter {
                        controller: controller.clone(),
                        kind,
                    };
                    controller
                        .context
                        .informers()
                        .feed(found.resource.clone())
                        .attach(Arc::new(reporter));
                }
            }
        }
    });
}
