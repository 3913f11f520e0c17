//! Says so, in a Warning event, when an object needs a controller that is not emulated.

use std::sync::Arc;

use k8s_openapi::api::core::v1::ObjectReference;

use super::Controller;
use crate::context::Context;
use crate::machinery::{Header, Object, Resource, Sink};

const REASON: &str = "NotModelled";
const MONITORING: &str = "monitoring.coreos.com";
/// Group, version, plural and kind.
const KINDS: [(&str, &str, &str, &str); 9] = [
    ("", "v1", "replicationcontrollers", "ReplicationController"),
    ("", "v1", "resourcequotas", "ResourceQuota"),
    ("autoscaling", "v2", "horizontalpodautoscalers", "HorizontalPodAutoscaler"),
    ("batch", "v1", "cronjobs", "CronJob"),
    (MONITORING, "v1alpha1", "alertmanagerconfigs", "AlertmanagerConfig"),
    (MONITORING, "v1", "podmonitors", "PodMonitor"),
    (MONITORING, "v1", "probes", "Probe"),
    (MONITORING, "v1", "prometheusrules", "PrometheusRule"),
    (MONITORING, "v1", "servicemonitors", "ServiceMonitor"),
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

pub(super) fn start(context: &Context) {
    let controller = Controller::new(context, "kubestage");
    for (group, version, plural, kind) in KINDS {
        let resource = Resource { group: group.into(), version: version.into(), plural: plural.into() };
        context.informers.feed(resource).attach(Arc::new(Reporter { controller: controller.clone(), kind }));
    }
}
