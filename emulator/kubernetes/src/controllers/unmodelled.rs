//! Says so, in a Warning event, when an object needs a controller that is not emulated.

use std::sync::Arc;

use k8s_openapi::api::core::v1::ObjectReference;

use super::Controller;
use super::catalog::Catalog;
use crate::context::Context;
use crate::machinery::{Header, Object, Sink};

const REASON: &str = "NotModelled";
const MONITORING: &str = "monitoring.coreos.com";
/// Group and kind.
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
        objects.iter().for_each(|object| self.apply(object));
    }

    fn apply(&self, Header { metadata, .. }: &Header<'_>) {
        let object = ObjectReference {
            kind: Some(self.kind.to_owned()),
            namespace: Some(metadata.namespace.to_owned()),
            name: Some(metadata.name.to_string()),
            uid: Some(metadata.uid.to_owned()),
            ..ObjectReference::default()
        };
        let message = format!("the {} controller is not modelled, so nothing acts on this object", self.kind);
        self.controller.recorder.record(object, "Warning", REASON, message, None);
    }

    fn delete(&self, _: &Header<'_>) {}
}

/// Each kind is followed from when it is served. Until then, a watch would only keep asking for it.
pub(super) fn start(context: &Context, catalog: &Catalog) {
    let controller = Controller::new(context, "kubestage");
    let mut served = catalog.0.clone();
    context.spawn("unmodelled kinds", async move {
        let mut awaited = KINDS.to_vec();
        while !awaited.is_empty() && served.changed().await.is_ok() {
            let kinds = served.borrow_and_update().clone();
            for found in kinds {
                let is_it = |(group, kind): &mut (&str, &str)| found.resource.group == *group && found.name == *kind;
                for (_, kind) in awaited.extract_if(.., is_it) {
                    let reporter = Reporter { controller: controller.clone(), kind };
                    controller.context.informers().feed(found.resource.clone()).attach(Arc::new(reporter));
                }
            }
        }
    });
}
