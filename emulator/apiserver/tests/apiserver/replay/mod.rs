//! Plays a recorded case against a server. `cases/README.md` describes the format.
//!
//! For each step, this fills in the variables and sends the request, again and again if the step
//! has an `until`. `keys` picks the values out of the reply, and `verdict` compares them with the
//! recording. `hooks` is the webhook that a case can point the server at.

mod hooks;
mod keys;
mod verdict;

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::{Request, Response};
use kubestage_apiserver::https::new_secret;
use kubestage_sim::{Body, HttpService};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use regex::{Captures, Regex};
use serde_json::{Value, json};
use tower::ServiceExt;

pub use self::hooks::Hooks;
use self::keys::{ABSENT, Normalizer, select};
use self::verdict::KnownDifference;
use crate::support::{Events, JSON, MERGE};

/// What is escaped in a step's `path`. It may have a query, and escapes of its own.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'?')
    .remove(b'&')
    .remove(b'=')
    .remove(b'%')
    .remove(b',')
    .remove(b':')
    .remove(b'.')
    .remove(b'_')
    .remove(b'-')
    .remove(b'~');
/// How long a step waits for its `until`, or for the events of a watch.
const PATIENCE: Duration = Duration::from_secs(15);
/// The wait for a step that is known to differ, where no controller could make it come true later.
const SHORT_PATIENCE: Duration = Duration::from_millis(500);
/// How long to wait for an informer of the real server to get an event, which no request can
/// observe. It takes about a millisecond.
const INFORMER_LAG: Duration = Duration::from_millis(25);
/// `${name}`, or `${pad:N}` for a text of N letters.
static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\{(?:pad:([0-9]+)|([a-z0-9_]+))\}").unwrap());

fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

fn plain(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned)
}

/// An API server, and its administrator's token.
pub struct Server {
    pub service: HttpService,
    pub token: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    /// Fill in `expect` with the real server's answers.
    Record,
    /// The real server must give every recorded answer, marked or not.
    Real,
    /// The emulator must differ exactly where a step says that it does.
    Emulator,
}

/// The forms of a body that have been normalized so far, by whether they have `managedFields`.
/// Doing that for each key of a large document would starve the cases that run beside it.
type Normalized = BTreeMap<bool, Value>;

/// The state of one case while it plays.
struct Run<'a> {
    server: &'a Server,
    hooks: &'a Hooks,
    built_in: [(&'static str, String); 4],
    variables: BTreeMap<String, Value>,
    watches: BTreeMap<String, Events>,
    /// The paths of the objects to delete at the end.
    created: Vec<String>,
}

/// Plays one case, and returns what is wrong with each step that fails.
pub async fn play(server: &Server, hooks: &Hooks, case: &mut Value, mode: Mode) -> Vec<String> {
    let id = format!("x{}", &new_secret()[..10]);
    let ca = BASE64_STANDARD.encode(hooks.front.ca_pem());
    let hook = format!("{}/{id}", hooks.front.url());
    let built_in = [
        ("ca", ca),
        ("hook", hook),
        ("ns", format!("ns-{id}")),
        ("id", id.clone()),
    ];
    let variables = built_in
        .iter()
        .map(|(name, value)| ((*name).to_owned(), value.as_str().into()));
    let variables = variables
        .chain([("own_token".to_owned(), server.token.as_str().into())])
        .collect();
    let mut run = Run {
        server,
        hooks,
        built_in,
        variables,
        watches: BTreeMap::new(),
        created: Vec::new(),
    };
    for (name, script) in case.get("hooks").into_iter().flat_map(entries) {
        hooks
            .by_path
            .lock()
            .entry(format!("/{id}/{name}"))
            .or_default()
            .script = run.expand(script);
    }
    let failures = run.steps(case, mode).await;
    run.clean_up().await;
    failures
}

impl Run<'_> {
    async fn steps(&mut self, case: &mut Value, mode: Mode) -> Vec<String> {
        if case.to_string().contains("${ns}") {
            let namespace = json!({"metadata": {"name": "${ns}"}});
            let create = json!({"method": "POST", "path": "/api/v1/namespaces", "body": namespace});
            let reply = self.perform(&create, PATIENCE).await;
            if reply["@code"] != 201 {
                return vec![format!("its namespace was refused: {}", reply["body"])];
            }
        }
        let has_controllers = case["controllers"] == true;
        let mut failures = Vec::new();
        for (step, number) in case["steps"].as_array_mut().unwrap().iter_mut().zip(1..) {
            let mark = step.get("differs").filter(|_| mode == Mode::Emulator);
            let mark: Option<KnownDifference> =
                mark.map(|mark| serde_json::from_value(mark.clone()).unwrap());
            let patience = if mark.is_some() && !has_controllers {
                SHORT_PATIENCE
            } else {
                PATIENCE
            };
            let reply = self.perform(step, patience).await;
            if mode != Mode::Emulator {
                self.let_caches_catch_up(step, &reply).await;
            }
            let gave_up = !self.meets_until(step, &reply);
            if mode == Mode::Record && !gave_up {
                let keys = step.get("expect").cloned().unwrap_or(json!({".": null}));
                step["expect"] = self.observe_all(&reply, &keys);
            }

            let wanted = entries(&step["expect"]).chain(entries(&step["until"]));
            let wanted: Value = wanted
                .map(|(key, value)| (key.clone(), value.clone()))
                .collect();
            let problems =
                verdict::problems(&wanted, &self.observe_all(&reply, &wanted), mark.as_ref());
            if !problems.is_empty() {
                let path = step["path"].as_str().unwrap_or_default();
                failures.push(format!(
                    "step {number} {path}\n    {}",
                    problems.join("\n    ")
                ));
                // Later steps would wait in vain too.
                if gave_up {
                    break;
                }
            }
        }
        failures
    }

    /// After a write, waits until the real server's caches have it.
    ///
    /// kube-apiserver starts an update or a deletion from its watch cache's copy. If that turns out
    /// to be stale, it starts again, and calls the webhooks twice. Its admission plugins read
    /// informers that the same cache feeds.
    async fn let_caches_catch_up(&mut self, step: &Value, reply: &Value) {
        let is_write = ["POST", "PUT", "PATCH", "DELETE"]
            .iter()
            .any(|method| step["method"] == *method);
        let has_succeeded = reply["@code"] == 200 || reply["@code"] == 201;
        if !is_write || !has_succeeded {
            return;
        }
        let url = plain(&self.expand(&step["path"]));
        let mut path = url.split('?').next().unwrap().to_owned();
        if step["method"] == "POST" {
            path = format!("{path}/{}", plain(&reply["body"]["metadata"]["name"]));
        }
        let started = Instant::now();
        while started.elapsed() < PATIENCE {
            let cached = self.versions_at(&format!("{path}?resourceVersion=0")).await;
            if cached == self.versions_at(&path).await {
                break;
            }
            tokio::time::sleep(INFORMER_LAG).await;
        }
        tokio::time::sleep(INFORMER_LAG).await;
    }

    /// The resource version of the object at this path, or of each in the list there.
    async fn versions_at(&mut self, path: &str) -> Value {
        let reply = self.exchange(&json!({"method": "GET", "path": path})).await;
        match reply["body"].get("items") {
            Some(_) => select(&reply, "body.items[*].metadata.resourceVersion"),
            None => select(&reply, "body.metadata.resourceVersion"),
        }
    }

    async fn clean_up(&mut self) {
        self.watches.clear();
        for path in std::mem::take(&mut self.created).into_iter().rev() {
            let now = format!("{path}?gracePeriodSeconds=0&propagationPolicy=Background");
            let reply = self
                .exchange(&json!({"method": "DELETE", "path": now}))
                .await;
            if select(&reply, "body.metadata.finalizers") != ABSENT
                && !path.contains("/customresourcedefinitions/")
            {
                self.exchange(&json!({
                    "method": "PATCH", "path": path, "type": MERGE, "body": {"metadata": {"finalizers": null}},
                }))
                .await;
            }
        }
    }

    /// Fills in variables. A string that is just one variable takes on that variable's JSON type.
    fn expand(&self, value: &Value) -> Value {
        match value {
            Value::Object(map) => map
                .iter()
                .map(|(key, value)| (key.clone(), self.expand(value)))
                .collect(),
            Value::Array(items) => items.iter().map(|item| self.expand(item)).collect(),
            Value::String(text) => {
                let whole = text
                    .strip_prefix("${")
                    .and_then(|rest| self.variables.get(rest.strip_suffix('}')?));
                let replace = |found: &Captures| match found.get(1) {
                    Some(length) => "a".repeat(length.as_str().parse().unwrap()),
                    None => plain(&self.variables[&found[2]]),
                };
                whole
                    .cloned()
                    .unwrap_or_else(|| VARIABLE.replace_all(text, replace).into())
            }
            other => other.clone(),
        }
    }

    /// The value of one key of `expect` or `until`: a path, `PATH==VALUE` or `PATH~=REGEX`.
    fn observe(&self, reply: &Value, key: &str, normalized: &mut Normalized) -> Value {
        let relation = ["==", "~="]
            .into_iter()
            .filter_map(|operator| key.find(operator))
            .min();
        let (path, relation) = key.split_at(relation.unwrap_or(key.len()));
        let root = if path.starts_with('@') {
            reply
        } else {
            &reply["body"]
        };
        let Some((operator, operand)) = relation.split_at_checked(2) else {
            let keep_managed_fields = path.contains("managedFields");
            let normalizer = Normalizer {
                variables: &self.built_in,
                keep_managed_fields,
            };
            if path.starts_with('@') {
                return normalizer.value(&select(root, path), "");
            }
            return select(
                normalized
                    .entry(keep_managed_fields)
                    .or_insert_with(|| normalizer.value(root, "")),
                path,
            );
        };
        match (select(root, path), self.expand(&operand.into())) {
            (found, _) if found == ABSENT => found,
            (found, operand) if operator == "==" => (found == operand).into(),
            (found, pattern) => Regex::new(&plain(&pattern))
                .unwrap()
                .is_match(&plain(&found))
                .into(),
        }
    }

    /// The status code, and the value of each of these keys.
    fn observe_all(&self, reply: &Value, keys: &Value) -> Value {
        let keys = entries(keys).map(|(key, _)| key.as_str()).chain(["@code"]);
        let mut normalized = Normalized::new();
        keys.map(|key| (key, self.observe(reply, key, &mut normalized)))
            .collect()
    }

    fn meets_until(&self, step: &Value, reply: &Value) -> bool {
        entries(&step["until"])
            .all(|(key, wanted)| self.observe(reply, key, &mut Normalized::new()) == *wanted)
    }

    /// Repeats a step until its `until` holds or `patience` runs out, and returns the last reply.
    async fn perform(&mut self, step: &Value, patience: Duration) -> Value {
        let sent = entries(step)
            .filter(|(key, _)| !["expect", "until", "save", "differs"].contains(&key.as_str()));
        let request = sent
            .map(|(key, value)| (key.clone(), self.expand(value)))
            .collect();
        let started = Instant::now();
        let reply = loop {
            let reply = self.exchange(&request).await;
            let code = &reply["@code"];
            // The real server says this while it sets up a new resource.
            let is_busy = *code == 503 || (*code == 429 && step["method"] == "GET");
            let comes_too_early = is_busy && step["expect"]["@code"] != *code;
            if (self.meets_until(step, &reply) && !comes_too_early) || started.elapsed() > patience
            {
                break reply;
            }
            tokio::time::sleep(Duration::from_millis(30)).await;
        };
        self.variables.extend(
            entries(&step["save"])
                .map(|(name, path)| (name.clone(), select(&reply["body"], &plain(path)))),
        );
        reply
    }

    async fn send(&self, step: &Value) -> Response<Body> {
        let text = |key: &str, fallback| step[key].as_str().unwrap_or(fallback);
        let mut bytes = [
            BASE64_STANDARD.decode(text("base64", "")).unwrap(),
            text("text", "").into(),
        ]
        .concat();
        if let Some(mut body) = step.get("body").cloned() {
            if let Some(edit) = step.get("edit") {
                json_patch::merge(&mut body, edit);
            }
            bytes = body.to_string().into();
        }
        let path = utf8_percent_encode(text("path", ""), ESCAPED).to_string();
        let mut headers = json!({
            "User-Agent": "api-replay", "Accept": text("accept", JSON), "Content-Type": text("type", JSON),
            "Authorization": format!("Bearer {}", self.server.token),
        });
        for (name, value) in entries(&step["headers"]) {
            headers[name] = value.clone();
        }
        let mut request = Request::builder().method(text("method", "")).uri(path);
        for (name, values) in entries(&headers) {
            for value in values
                .as_array()
                .map_or(std::slice::from_ref(values), Vec::as_slice)
            {
                request = request.header(name, plain(value));
            }
        }
        self.server
            .service
            .clone()
            .oneshot(request.body(bytes.into()).unwrap())
            .await
            .unwrap()
    }

    /// Carries out one step: a request, a read from a watch, or a look at a webhook's calls. The
    /// reply holds `body`, and the keys that start with `@`.
    async fn exchange(&mut self, step: &Value) -> Value {
        if let Some(name) = step["calls"].as_str() {
            let path = format!("/{}/{name}", plain(&self.variables["id"]));
            return json!({"@code": 200, "body": {"calls": self.hooks.by_path.lock().entry(path).or_default().calls}});
        }
        let mut reply = json!({"@code": 200});
        let watch = step["watch"].as_str();
        if let Some(path) = step["path"].as_str() {
            let (parts, body) = self.send(step).await.into_parts();
            let header = |name| {
                parts
                    .headers
                    .get_all(name)
                    .iter()
                    .map(|value| String::from_utf8_lossy(value.as_bytes()))
            };
            let mut warnings: Vec<_> = header("warning").collect();
            warnings.sort();
            reply = json!({
                "@code": parts.status.as_u16(), "@warnings": warnings,
                "@type": header("content-type").next().unwrap_or(ABSENT.into()),
            });
            let Some(watch) = watch.filter(|_| parts.status == 200) else {
                // What follows a 101 is no longer HTTP.
                let body = if parts.status == 101 {
                    Body::empty()
                } else {
                    body
                };
                let bytes = axum::body::to_bytes(body, usize::MAX).await.unwrap();
                reply["@text"] = String::from_utf8_lossy(&bytes).into();
                reply["body"] = serde_json::from_slice(&bytes).unwrap_or_default();
                self.note_creation(step, path, &reply);
                return reply;
            };
            self.watches.insert(watch.to_owned(), Events::new(body));
        }
        // An earlier step has reported that the watch did not open.
        let Some(stream) = self.watches.get_mut(watch.unwrap()) else {
            return json!({"@code": ABSENT});
        };
        reply["body"] = read_events(stream, step).await;
        reply
    }

    /// Remembers the object that a step has created, if any, so that `clean_up` deletes it.
    fn note_creation(&mut self, step: &Value, path: &str, reply: &Value) {
        if reply["@code"] != 201
            || path.contains("dryRun")
            || select(reply, "body.metadata.uid") == ABSENT
        {
            return;
        }
        let mut object = path.split('?').next().unwrap().to_owned();
        if step["method"] == "POST" {
            object = format!("{object}/{}", plain(&reply["body"]["metadata"]["name"]));
        }
        self.created.push(object);
    }
}

/// Reads as many events as the step asks for, unless the watch closes or falls silent first.
async fn read_events(stream: &mut Events, step: &Value) -> Value {
    let mut events = Vec::new();
    let mut closed = false;
    let patience = step["timeout"]
        .as_f64()
        .map_or(PATIENCE, Duration::from_secs_f64);
    while !closed && (events.len() as u64) < step["events"].as_u64().unwrap_or(0) {
        let Ok(event) = tokio::time::timeout(patience, stream.next()).await else {
            break;
        };
        closed = event.is_none();
        events.extend(event);
    }
    json!({"events": events, "closed": closed})
}
