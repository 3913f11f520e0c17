//! ComponentStatuses, which are made up for each request and never stored.
//!
//! A real server probes etcd, the scheduler and the controller manager. This one can vouch only for
//! its store, which stands in for etcd.
//!
//! Upstream: `k8s.io/kubernetes/pkg/registry/core/componentstatus/rest.go`.

use std::sync::Arc;

use http::Response;
use kubestage_sim::Body;
use serde_json::json;

use super::{Page, list};
use crate::call::Call;
use crate::ownership::Object;
use crate::status::{Result, Subject};
use crate::store::Stored;

const ETCD: &str = "etcd-0";

pub(super) fn read(call: Call) -> Result<Response<Body>> {
    let mut etcd = json!({
        "metadata": {"name": ETCD}, "conditions": [{
            "type": "Healthy",
            "status": "True",
            "message": "ok"
        }],
    });
    call.kind().label(&mut etcd);
    let etcd = Arc::new(Stored::encode(&Object::new(etcd), 0));
    let now = call.server.clock.now();
    match call.name {
        "" => {
            let items = Vec::from_iter(list::filter(&call)?.matches(&etcd).then_some(etcd));
            call.format.list(
                call.resource,
                &Page {
                    items,
                    ..Page::default()
                },
                now,
            )
        }
        ETCD => call.format.object(200, call.kind(), &etcd, now),
        name => Err(Subject::new("", "componentstatus", name).not_found()),
    }
}
