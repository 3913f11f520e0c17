//! Lets a real API server call webhooks that listen on the emulated network.
//!
//! The server must never dial an emulated pod's address. So a webhook names its Service only while
//! that has no ready pod, when the server fails the call by itself. At all other times it names a
//! URL of this process, which passes calls on. The URL spells out the Service, so either form can
//! be made from the other.

use std::{collections::BTreeSet, net::IpAddr, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{Method, Request, Response, Uri};
use http_body_util::BodyExt;
use kubestage_apiserver::https::{self, Front};
use kubestage_sim::{Body, HttpService, Network, resource::Resource};
use serde_json::{Value, json};
use tokio::sync::{Mutex, MutexGuard};
use tower::BoxError;

use super::{Server, Write, failure, items, text};
use crate::{
    backend::{WebhookStalls, Wiring},
    journal::{GroupResource, Journal},
};

const GROUP: &str = "admissionregistration.k8s.io";
const CONFIGURATIONS: [&str; 2] = [
    "mutatingwebhookconfigurations",
    "validatingwebhookconfigurations",
];
/// Lets the server's own cache of configurations see a switch.
const SETTLE: Duration = Duration::from_millis(200);

pub(super) struct Webhooks {
    server: Server,
    journal: Journal,
    /// The relay's listener, and the start of its URLs. `None` if the server cannot reach this
    /// process, and the run then has no webhooks.
    front: Option<(Front, String)>,
    routes_by_endpoints: bool,
    /// The namespaces of the Services that webhooks have named.
    namespaces: parking_lot::Mutex<BTreeSet<String>>,
    /// Held while webhooks are switched between their two forms, and through any write that affects
    /// the choice.
    turn: Mutex<()>,
}

/// A change of endpoints that a write is about to cause, and that the server does not show yet.
#[derive(Clone, Copy)]
enum Coming<'a> {
    Nothing,
    Ready(&'a Value),
    Anything,
}

impl Webhooks {
    pub(super) async fn open(
        server: &Server,
        journal: &Journal,
        wiring: &Wiring,
        address: Option<IpAddr>,
        routes_by_endpoints: bool,
    ) -> Result<Self, BoxError> {
        let relay = Relay {
            secret: https::new_secret(),
            journal: journal.clone(),
            network: wiring.network.clone(),
            stalls: wiring.stalls.clone(),
        };
        let mut front = None;
        if let Some(address) = address {
            let secret = relay.secret.clone();
            let service = HttpService::new(tower::service_fn(move |request| {
                relay.clone().pass_on(request)
            }));
            let bound = Front::bind_to(service, (address, 0).into()).await;
            let bound =
                bound.map_err(|error| format!("cannot serve webhooks on {address}: {error}"))?;
            let prefix = format!("{}/{secret}/", bound.url());
            front = Some((bound, prefix));
        }
        let server = server.clone();
        let journal = journal.clone();
        Ok(Self {
            server,
            journal,
            front,
            routes_by_endpoints,
            namespaces: Default::default(),
            turn: Mutex::default(),
        })
    }

    /// Points the webhooks in a write at this process. Says whether it changed the write.
    pub(super) fn redirect(&self, write: &mut Write) -> bool {
        let has_webhooks =
            is_configuration(write) || write.target.plural == "customresourcedefinitions";
        let mut changed = false;
        for config in client_configs(&mut write.body).filter(|_| has_webhooks) {
            if let Some(url) = self.url_form(config) {
                self.namespaces
                    .lock()
                    .extend(config["service"]["namespace"].as_str().map(str::to_owned));
                *config = url;
                changed = true;
            }
        }
        changed
    }

    /// Switches webhooks to their URLs ahead of a write that may give their Service an endpoint.
    pub(super) async fn before(
        &self,
        write: &Write,
    ) -> Result<Option<MutexGuard<'_, ()>>, BoxError> {
        let target = &write.target;
        if self.front.is_none() && is_configuration(write) && write.method != Method::DELETE {
            return Err("the API server cannot reach webhooks without --webhook-address".into());
        }
        let nearby = self.namespaces.lock().contains(&target.namespace);
        let readies_pod = nearby && target.is("", "pods") && is_ready(&write.body);
        let reroutes = nearby
            && matches!(
                target.plural.as_str(),
                "services" | "endpoints" | "endpointslices"
            );
        if !self.routes_by_endpoints || !(readies_pod || reroutes || is_configuration(write)) {
            return Ok(None);
        }
        let turn = self.turn.lock().await;
        if readies_pod {
            let pod = self
                .server
                .get(&Resource::new("v1", "pods").object(&target.namespace, &target.name))
                .await?;
            self.switch(Coming::Ready(&pod)).await?;
        } else {
            self.switch(Coming::Anything).await?;
        }
        Ok(Some(turn))
    }

    /// Runs for as long as the run does, and makes a webhook name its Service again once that has
    /// no endpoints.
    pub(super) async fn keep_in_step(&self) {
        let mut index = 0;
        let mut due = false;
        loop {
            while let Some(entry) = self.journal.next(None, index) {
                index = entry.index + 1;
                let nearby = self.namespaces.lock().contains(&entry.namespace);
                due |= entry.resource.group == GROUP
                    || (nearby && matches!(entry.kind.as_str(), "Service" | "Endpoints"));
            }
            if due && self.routes_by_endpoints {
                let _turn = self.turn.lock().await;
                due = self.switch(Coming::Nothing).await.is_err();
            }
            self.journal
                .wait(
                    None,
                    index,
                    self.journal.end().time + Duration::from_secs(1),
                )
                .await;
        }
    }

    /// Gives each webhook the form that fits its Service: the relay's URL if the Service has an
    /// endpoint, or else the Service.
    async fn switch(&self, coming: Coming<'_>) -> Result<(), BoxError> {
        for plural in CONFIGURATIONS {
            let resource = Resource::new(&format!("{GROUP}/v1"), plural);
            for found in items(&self.server.get(&resource.collection("")).await?["items"]) {
                let mut wanted = found.clone();
                for config in client_configs(&mut wanted) {
                    let Some(by_service) = self.service_form(config) else {
                        continue;
                    };
                    self.namespaces
                        .lock()
                        .insert(text(&by_service, "/service/namespace").to_owned());
                    let by_url = self.url_form(&by_service);
                    let served = self.is_served(&by_service["service"], coming).await?;
                    *config = by_url.filter(|_| served).unwrap_or(by_service);
                }
                if wanted != *found {
                    let path = resource.object("", text(found, "/metadata/name"));
                    self.server.call(Method::PUT, &path, &wanted).await?;
                    tokio::time::sleep(SETTLE).await;
                }
            }
        }
        Ok(())
    }

    async fn is_served(&self, service: &Value, coming: Coming<'_>) -> Result<bool, BoxError> {
        let namespace = text(service, "/namespace");
        let name = text(service, "/name");
        if matches!(coming, Coming::Anything) {
            return Ok(true);
        }
        let endpoints = self
            .server
            .get(&Resource::new("v1", "endpoints").object(namespace, name))
            .await?;
        if items(&endpoints["subsets"]).any(|subset| subset["addresses"].is_array()) {
            return Ok(true);
        }
        let service = self
            .server
            .get(&Resource::new("v1", "services").object(namespace, name))
            .await?;
        let pods = self
            .server
            .get(&Resource::new("v1", "pods").collection(namespace))
            .await?;
        let selector = service["spec"]["selector"].as_object();
        let selected = |pod: &Value| {
            selector.is_some_and(|all| {
                all.iter()
                    .all(|(key, value)| pod["metadata"]["labels"][key] == *value)
            })
        };
        let early = service["spec"]["publishNotReadyAddresses"] == true;
        Ok(early
            || matches!(coming, Coming::Ready(pod) if selected(pod))
            || items(&pods["items"]).any(|pod| is_ready(pod) && selected(pod)))
    }

    /// The client configuration that leads through this process to a Service or a mock.
    fn url_form(&self, config: &Value) -> Option<Value> {
        let (front, prefix) = self.front.as_ref()?;
        let destination = match config["service"].as_object() {
            Some(_) => {
                let name = text(config, "/service/name");
                let namespace = text(config, "/service/namespace");
                let path = text(config, "/service/path");
                let port = config["service"]["port"].as_u64().unwrap_or(443);
                format!("{name}.{namespace}.svc:{port}{path}")
            }
            None => {
                let url: Uri = config["url"].as_str()?.parse().ok()?;
                format!(
                    "{}{}",
                    url.host().filter(|host| host.ends_with(".mock"))?,
                    url.path()
                )
            }
        };
        Some(json!({
            "url": format!("{prefix}{destination}"),
            "caBundle": BASE64_STANDARD.encode(front.ca_pem())
        }))
    }

    /// The client configuration that names the Service, from either form.
    fn service_form(&self, config: &Value) -> Option<Value> {
        if config["service"].is_object() {
            return Some(config.clone());
        }
        let (_, prefix) = self.front.as_ref()?;
        let destination = config["url"].as_str()?.strip_prefix(prefix)?;
        let url: Uri = format!("https://{destination}").parse().ok()?;
        let (name, namespace) = service_of(&url)?;
        Some(json!({"service": {
            "name": name,
            "namespace": namespace,
            "path": url.path(),
            "port": url.port_u16()
        }}))
    }
}

fn is_configuration(write: &Write) -> bool {
    write.target.group == GROUP && CONFIGURATIONS.contains(&write.target.plural.as_str())
}

fn client_configs(object: &mut Value) -> impl Iterator<Item = &mut Value> {
    let (listed, conversion) = match object["webhooks"].is_array() {
        true => (object["webhooks"].as_array_mut(), None),
        false => (
            None,
            object.pointer_mut("/spec/conversion/webhook/clientConfig"),
        ),
    };
    listed
        .into_iter()
        .flatten()
        .filter_map(|webhook| webhook.get_mut("clientConfig"))
        .chain(conversion)
}

fn is_ready(pod: &Value) -> bool {
    crate::object::conditions::is_true(pod, "Ready")
}

fn service_of(url: &Uri) -> Option<(&str, &str)> {
    url.host()?.strip_suffix(".svc")?.split_once('.')
}

/// Takes the server's calls to the emulated network.
#[derive(Clone)]
struct Relay {
    /// The start of each path. Only the API server has been told it.
    secret: String,
    journal: Journal,
    network: Network,
    stalls: WebhookStalls,
}

impl Relay {
    async fn pass_on(self, request: Request<Body>) -> Result<Response<Body>, BoxError> {
        let address = request.uri().path_and_query().map_or("", |it| it.as_str());
        let Some(destination) = address.strip_prefix(&format!("/{}/", self.secret)) else {
            return failure(401, "Unauthorized", "Unauthorized");
        };
        let url: Uri = format!("https://{destination}").parse()?;
        let (mut parts, review) = request.into_parts();
        let review = review.collect().await?.to_bytes();
        if self.stalls.strikes(&review) {
            std::future::pending::<()>().await;
        }
        parts.uri = url.clone();
        let request = Request::from_parts(parts, review.into());
        let Some((name, namespace)) = service_of(&url) else {
            return Ok(self.network.call(request).await?);
        };
        match self.endpoint(namespace, name, url.port_u16().unwrap_or(443)) {
            Some(pod) => Ok(self.network.call_at(&pod, request).await?),
            None => failure(
                500,
                "InternalError",
                &format!("no endpoints available for service {name:?}"),
            ),
        }
    }

    fn endpoint(&self, namespace: &str, name: &str, port: u16) -> Option<String> {
        let current = |plural| {
            let mut entries = self.journal.current(&GroupResource::new("", plural));
            entries
                .find(|entry| entry.namespace == namespace && entry.name == name)
                .map(|entry| entry.value())
        };
        let service = current("services")?;
        let endpoints = current("endpoints")?;
        let port_name =
            &items(&service["spec"]["ports"]).find(|served| served["port"] == port)?["name"];
        items(&endpoints["subsets"]).find_map(|subset| {
            let target = items(&subset["ports"]).find(|target| target["name"] == *port_name)?;
            Some(format!(
                "{}:{}",
                subset["addresses"][0]["ip"].as_str()?,
                target["port"]
            ))
        })
    }
}
