//! `/healthz`, `/livez` and `/readyz`, each with a path for every one of its checks.
//!
//! The checks have kube-apiserver's names, since probes and scripts ask for them and exclude them
//! by name. All of them pass: this server has nothing to wait for once it is built.
//!
//! Upstream: `k8s.io/apiserver/pkg/server/healthz/healthz.go`.

use std::collections::BTreeSet;

use crate::request::Query;

pub(crate) const ENDPOINTS: [&str; 3] = ["/healthz", "/livez", "/readyz"];

const READINESS_ONLY: [&str; 3] = ["etcd-readiness", "informer-sync", "shutdown"];
const CHECKS: [&str; 34] = [
    "ping",
    "log",
    "etcd",
    "etcd-readiness",
    "informer-sync",
    "poststarthook/start-apiserver-admission-initializer",
    "poststarthook/generic-apiserver-start-informers",
    "poststarthook/priority-and-fairness-config-consumer",
    "poststarthook/priority-and-fairness-filter",
    "poststarthook/storage-object-count-tracker-hook",
    "poststarthook/start-apiextensions-informers",
    "poststarthook/start-apiextensions-controllers",
    "poststarthook/crd-informer-synced",
    "poststarthook/start-system-namespaces-controller",
    "poststarthook/start-cluster-authentication-info-controller",
    "poststarthook/start-kube-apiserver-identity-lease-controller",
    "poststarthook/start-kube-apiserver-identity-lease-garbage-collector",
    "poststarthook/start-legacy-token-tracking-controller",
    "poststarthook/start-service-ip-repair-controllers",
    "poststarthook/rbac/bootstrap-roles",
    "poststarthook/scheduling/bootstrap-system-priority-classes",
    "poststarthook/priority-and-fairness-config-producer",
    "poststarthook/bootstrap-controller",
    "poststarthook/start-kubernetes-service-cidr-controller",
    "poststarthook/start-kube-aggregator-informers",
    "poststarthook/apiservice-status-local-available-controller",
    "poststarthook/apiservice-status-remote-available-controller",
    "poststarthook/apiservice-registration-controller",
    "poststarthook/apiservice-discovery-controller",
    "poststarthook/kube-apiserver-autoregistration",
    "autoregister-completion",
    "poststarthook/apiservice-openapi-controller",
    "poststarthook/apiservice-openapiv3-controller",
    "shutdown",
];

fn checks(endpoint: &str) -> impl Iterator<Item = &'static str> {
    CHECKS
        .into_iter()
        .filter(move |check| endpoint == "/readyz" || !READINESS_ONLY.contains(check))
}

/// Every path that [`report`] answers.
pub(crate) fn paths() -> impl Iterator<Item = String> {
    let below =
        |endpoint: &'static str| checks(endpoint).map(move |check| format!("{endpoint}/{check}"));
    ENDPOINTS
        .into_iter()
        .flat_map(move |endpoint| below(endpoint).chain([endpoint.to_owned()]))
}

/// The text to answer with, if `path` is that of a health endpoint or of one of its checks.
pub(crate) fn report(path: &str, query: &Query) -> Option<String> {
    let (endpoint, rest) = ENDPOINTS
        .into_iter()
        .find_map(|each| Some((each, path.strip_prefix(each)?)))?;
    match rest {
        "" if query.find("verbose").is_some() => Some(verbose(endpoint, query)),
        "" => Some("ok".to_owned()),
        _ => checks(endpoint)
            .any(|check| rest.strip_prefix('/') == Some(check))
            .then(|| "ok".to_owned()),
    }
}

fn verbose(endpoint: &str, query: &Query) -> String {
    let mut excluded: BTreeSet<_> = query.all("exclude").collect();
    let mut lines = Vec::new();
    for check in checks(endpoint) {
        lines.push(format!(
            "[+]{check} {}ok\n",
            if excluded.remove(check) {
                "excluded: "
            } else {
                ""
            }
        ));
    }
    if !excluded.is_empty() {
        let unknown: Vec<_> = excluded.iter().map(|name| format!("{name:?}")).collect();
        lines.push(format!(
            "warn: some health checks cannot be excluded: no matches for {}\n",
            unknown.join(",")
        ));
    }
    lines.push(format!(
        "{} check passed\n",
        endpoint.trim_start_matches('/')
    ));
    lines.concat()
}
