//! The default backend: the emulator's own API server, in this process.
//!
//! It connects the server to the rest of a run. The server gets a way to call webhooks and to read
//! the logs of pods and nodes, and it reports each write to the journal, with its author.

use http_body_util::BodyExt;
use kubestage_apiserver::JournalLine;
use kubestage_apiserver::{ApiServer, ChangeKind, LogQuery, WebhookCall, Write, https};
use kubestage_process::{Stream, Supervisor};
use kubestage_sim::{Body, Network, TimeMode, outside, wire};
use tower::BoxError;

use super::{ControlPlane, Wiring};
use crate::journal::{Change, GroupResource, Subject, Verb};

pub(super) fn start(wiring: Wiring) -> ControlPlane {
    let Wiring {
        clock,
        seed,
        network,
        journal,
        sends_every_renewal,
        machines,
        stalls,
        supervisor,
        ..
    } = wiring;
    let mut builder = ApiServer::builder()
        .clock(clock.clone())
        .seed(seed)
        .service_account_admission(true)
        .policy_type_checking(true);
    builder = builder.standing_renewals(!sends_every_renewal);
    builder = builder.webhook_dialer(move |call: WebhookCall| {
        let network = network.clone();
        let stalls = stalls.clone();
        let supervisor = supervisor.clone();
        let mode = clock.mode();
        async move {
            let review = call.request().into_body().collect().await?.to_bytes();
            if stalls.strikes(&review) {
                // The call gets no answer, so the server's own timeout ends it.
                std::future::pending::<()>().await;
            }
            dial(call, &network, mode, supervisor).await
        }
    });
    let hosts = machines.clone();
    builder = builder.node_journals(move |node: &str| {
        let lines = hosts.upgrade()?.get()?.journal(node).ok()?;
        Some(lines.into_iter().map(journal_line).collect())
    });
    builder = builder.pod_logs(move |query: &LogQuery| {
        let lines = machines.upgrade()?.get()?.log(
            query.namespace,
            query.pod,
            query.container,
            query.previous,
        )?;
        Some(lines.iter().flat_map(|line| [&line.text, "\n"]).collect())
    });
    if let Some(journal) = journal {
        builder = builder.on_write(move |write: &Write| journal.record(change(write)));
    }
    let server = builder.build();
    ControlPlane {
        service: server.admin_service(),
        emulated: Some(server),
        real: None,
        machines: Default::default(),
    }
}

/// A machine writes each line as `UNIT: MESSAGE`.
fn journal_line(line: kubestage_cluster::LogLine) -> JournalLine {
    let (unit, message) = line.text.split_once(": ").unwrap_or(("kernel", &line.text));
    JournalLine {
        time: line.time,
        unit: unit.to_owned(),
        message: message.to_owned(),
    }
}

/// Calls a webhook. Pods and mocks are on the emulated network. Any other URL leads to a real
/// socket, on loopback.
async fn dial(
    call: WebhookCall,
    network: &Network,
    mode: TimeMode,
    supervisor: Option<Supervisor>,
) -> Result<http::Response<Body>, BoxError> {
    match call.endpoint {
        Some(pod) => Ok(network.call_at(&pod.to_string(), call.request()).await?),
        None if call.url.host().is_some_and(|host| host.ends_with(".mock")) => {
            Ok(network.call(call.request()).await?)
        }
        None if mode == TimeMode::Real => https::dial(call).await,
        // The server is likely to be one of the run's own processes, which may need time to pass.
        None if let Some(supervisor) =
            supervisor.filter(|_| matches!(call.url.host(), Some("127.0.0.1" | "localhost"))) =>
        {
            let port = call.url.port_u16().unwrap_or(443);
            let stream = Stream::to_loopback(&supervisor, port).await;
            let stream = stream
                .map_err(|error| format!("dial tcp 127.0.0.1:{port}: connect: {}", error.kind()))?;
            wire::send(stream, call.request()).await
        }
        None => outside::hold_time(https::dial(call)).await,
    }
}

fn change<'a>(write: &'a Write) -> Change<'a> {
    Change {
        verb: match write.change {
            ChangeKind::Added => Verb::Create,
            ChangeKind::Deleted => Verb::Delete,
            _ => Verb::Update,
        },
        subject: Subject {
            resource: GroupResource::new(write.group, write.plural),
            kind: write.kind.to_owned(),
            namespace: write.namespace.to_owned(),
            name: write.name.to_owned(),
        },
        subresource: write.subresource,
        author: write.user,
        version: write.resource_version,
        object: write.object.clone(),
    }
}
