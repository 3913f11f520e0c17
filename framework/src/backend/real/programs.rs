//! How etcd, the API server, the controller manager and the scheduler are started, as processes or
//! as containers.
//!
//! [`Setup`] makes the keys and the configuration files, and gives each program its arguments. A
//! backend starts the programs in the order of [`NAMES`], and waits for each with [`await_path`].

use std::time::Duration;

use kubestage_apiserver::https::{self, Certificate};
use serde_json::json;
use tokio::time::{Instant, sleep};
use tower::BoxError;

use super::Server;
use crate::system::Interrupt;

/// In the order to start them in.
pub(super) const NAMES: [&str; 4] = [
    "etcd",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
];

const PATIENCE: Duration = Duration::from_secs(180);

/// The secrets and the port of one control plane. Its programs run in a folder that holds its
/// [files](Self::files).
pub(super) struct Setup {
    port: u16,
    token: String,
    serving: Certificate,
    /// Signs the tokens of service accounts.
    signing: Certificate,
}

impl Setup {
    pub(super) fn new(port: u16) -> Result<Self, BoxError> {
        let serving = Certificate::generate(&["127.0.0.1"])?;
        let signing = Certificate::generate(&["kubestage"])?;
        Ok(Self {
            port,
            token: https::new_secret(),
            serving,
            signing,
        })
    }

    pub(super) fn files(&self) -> [(&'static str, String); 8] {
        // Whatever the server would dial inside the cluster, a pod or a node, leads to a socket
        // that does not exist.
        let dead_end = json!({
            "proxyProtocol": "HTTPConnect",
            "transport": {"uds": {"udsName": "/kubestage/no-cluster-network"}}
        });
        let egress = json!({
            "apiVersion": "apiserver.k8s.io/v1beta1",
            "kind": "EgressSelectorConfiguration",
            "egressSelections": [{"name": "cluster", "connection": dead_end}],
        });
        [
            ("ca.crt", self.serving.ca_pem.clone()),
            ("tls.crt", self.serving.certificate_pem.clone()),
            ("tls.key", self.serving.key_pem.clone()),
            ("accounts.crt", self.signing.certificate_pem.clone()),
            ("accounts.key", self.signing.key_pem.clone()),
            (
                "tokens.csv",
                format!("{},admin,admin,system:masters\n", self.token),
            ),
            ("egress.json", egress.to_string()),
            ("kubeconfig", self.kubeconfig(self.port).to_string()),
        ]
    }

    /// `etcd` is the URL of its clients and that of its peers, and `bind` the address that the API
    /// server listens on.
    pub(super) fn arguments(
        &self,
        program: &str,
        [client, peer]: [&str; 2],
        bind: &str,
    ) -> Vec<String> {
        let port = self.port;
        let client_of_server = "--kubeconfig=kubeconfig --leader-elect=false --secure-port=0";
        let line = match program {
            "etcd" => format!(
                "--data-dir=etcd --unsafe-no-fsync --listen-client-urls={client} --advertise-client-urls={client} \
                 --listen-peer-urls={peer} --initial-advertise-peer-urls={peer} --initial-cluster=default={peer}"
            ),
            // Without a kubelet to mount them, service account tokens would only get in the way.
            "kube-apiserver" => format!(
                "--etcd-servers={client} --bind-address={bind} --secure-port={port} --advertise-address=127.0.0.1 \
                 --tls-cert-file=tls.crt --tls-private-key-file=tls.key --token-auth-file=tokens.csv \
                 --anonymous-auth=false --authorization-mode=RBAC --service-account-issuer=https://kubestage.invalid \
                 --service-account-key-file=accounts.crt --service-account-signing-key-file=accounts.key \
                 --service-cluster-ip-range=10.0.0.0/16 --endpoint-reconciler-type=none --allow-privileged=true \
                 --enable-aggregator-routing=true --egress-selector-config-file=egress.json \
                 --disable-admission-plugins=ServiceAccount --enable-priority-and-fairness=false"
            ),
            "kube-controller-manager" => format!(
                "{client_of_server} --kube-api-qps=500 --kube-api-burst=500 --root-ca-file=ca.crt \
                 --controllers=*,-serviceaccount-token --flex-volume-plugin-dir=plugins"
            ),
            _ => client_of_server.to_owned(),
        };
        line.split(' ').map(str::to_owned).collect()
    }

    /// For a client that finds the API server at `port` on loopback.
    pub(super) async fn config(&self, port: u16) -> Result<kube::Config, BoxError> {
        let kubeconfig = serde_json::from_value(self.kubeconfig(port))?;
        Ok(kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await?)
    }

    fn kubeconfig(&self, port: u16) -> serde_json::Value {
        crate::system::kubeconfig::document(
            &format!("https://127.0.0.1:{port}"),
            &self.serving.ca_pem,
            &self.token,
        )
    }
}

/// The path that the API server serves once this program has started, if there is one to wait for.
pub(super) fn sign_of_life(program: &str) -> Option<&'static str> {
    match program {
        "kube-apiserver" => Some("/readyz"),
        // The controller manager makes this account. The scheduler starts last, so waiting for it
        // here costs least.
        "kube-scheduler" => Some("/api/v1/namespaces/default/serviceaccounts/default"),
        _ => None,
    }
}

/// Polls `path` until it exists. `ended` reports a program that has stopped meanwhile.
pub(super) async fn await_path<F: Future<Output = Option<String>>>(
    config: &kube::Config,
    path: &str,
    ended: impl Fn() -> F,
) -> Result<(), BoxError> {
    let server = Server::new(config.clone())?;
    let deadline = Instant::now() + PATIENCE;
    loop {
        let cause = match server.get(path).await {
            Ok(found) if !found.is_null() => return Ok(()),
            Ok(_) => format!("{path} is missing"),
            Err(error) => error.to_string(),
        };
        if let Some(exit_report) = ended().await {
            return Err(exit_report.into());
        }
        if Interrupt::happened() || Instant::now() > deadline {
            return Err(format!("the control plane did not come up: {cause}").into());
        }
        sleep(Duration::from_millis(250)).await;
    }
}

/// Says that `program` has ended, with the last lines of its log.
pub(super) fn exit_report(program: &str, log: &[u8]) -> String {
    let log = String::from_utf8_lossy(log);
    let lines: Vec<&str> = log.lines().filter(|line| !line.trim().is_empty()).collect();
    if lines.is_empty() {
        return format!("{program} ended without a word");
    }
    format!(
        "{program} ended:\n{}",
        lines[lines.len().saturating_sub(5)..].join("\n")
    )
}
