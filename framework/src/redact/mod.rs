//! Keeps Secrets' values and tokens out of what a run prints and writes.
//!
//! In a Secret, every value is replaced by a number that stands for it, so that a change still
//! shows. Elsewhere, in other objects, logs and messages, the same values are looked for as text,
//! both plain and in base64. A value that is too short for that is hidden only on a line that also
//! has its key. Tokens are known by their form. What is secret in a MachineConfig ([`configs`])
//! counts as such a value.

mod configs;

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    sync::LazyLock,
};

use aho_corasick::{AhoCorasick, MatchKind};
use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use regex::{Captures, Regex};
use serde_json::Value;

use crate::{
    input::{Diagnostic, Site, parse},
    journal::{Entry, GroupResource, Journal},
    outcome::{Failure, RunReport},
    scenario::Scenario,
};

pub(crate) use configs::is_secret as is_secret_file;

const MASK: &str = "[redacted]";
/// A value is looked for as text only if it is this long. A shorter one would be found inside all
/// kinds of words.
const SHORTEST: usize = 6;
/// A value of several lines is also looked for line by line, for the lines that are this long.
const SHORTEST_LINE: usize = 16;
/// What Kubernetes keeps in Secrets and publishes elsewhere too.
const PUBLIC_KEYS: [&str; 4] = ["ca.crt", "service-ca.crt", "tls.crt", "namespace"];
/// kubectl keeps a copy of the whole object here.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// Finds tokens: a JSON web token, an OpenShift token, whatever follows a word such as `Bearer`,
/// and the secret path of the webhook relay.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let by_form = r"eyJ[\w-]{4,}\.[\w-]{4,}\.[\w-]*|sha256~[\w-]{20,}";
    let announced = r#"(?<lead>(?:Bearer|Basic) |(?i:token)\\?["']?\s*[:=]\s*\\?["']?)[\w.~+/=-]{20,}|(?<bearer>Bearer )[\w.~+/=-]*[0-9_-][\w.~+/=-]*"#;
    let relay = r"(?<url>https://[0-9.]+:[0-9]+/)[0-9a-f]{64}";
    Regex::new(&format!("(?-u){by_form}|{announced}|{relay}")).expect("a valid pattern")
});
/// A quoted value that was cut short.
static CUT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""([^"\s]+?)\.\.\."#).expect("a valid pattern"));

/// The values of Secrets, as they are found.
#[derive(Default)]
pub(crate) struct Secrets {
    /// Each value as it is stored, with its number.
    numbers: BTreeMap<String, usize>,
    /// Each key, with a spelling of its value.
    spellings: BTreeSet<(String, String)>,
    /// The names of objects, which are no secret even if a Secret has them too.
    names: BTreeSet<String>,
}

/// Hides what [`Secrets`] has found. The default hides nothing.
#[derive(Default)]
pub(crate) struct Redactor(Option<Known>);

struct Known {
    numbers: BTreeMap<String, usize>,
    long: BTreeSet<String>,
    finder: Option<AhoCorasick>,
    /// The values that are too short to be looked for alone, each after its key.
    short: Vec<(String, String)>,
}

impl Secrets {
    /// The secrets that a scenario writes or checks for, whether or not they come to be stored.
    pub(crate) fn of_scenario(scenario: &Scenario) -> Self {
        let mut secrets = Self::default();
        let manifests = scenario
            .steps
            .iter()
            .flat_map(|step| step.action.objects())
            .chain(&scenario.day0);
        manifests.for_each(|manifest| secrets.learn(&manifest.object, false));
        let nodes = scenario
            .steps
            .iter()
            .map(|step| &step.node)
            .chain([&scenario.root]);
        nodes.for_each(|node| secrets.learn(&node.to_value(), false));
        secrets
    }

    /// Adds every value that a Secret has had.
    pub(crate) fn and_of(mut self, journal: &Journal) -> Self {
        for entry in journal.entries(Some(&secrets())) {
            self.learn(&entry.value(), true);
        }
        for plural in ["machineconfigs", "controllerconfigs"] {
            let entries = journal.entries(Some(&GroupResource::new(
                "machineconfiguration.openshift.io",
                plural,
            )));
            entries
                .iter()
                .for_each(|entry| self.learn(&entry.value(), false));
        }
        let objects = journal
            .resources()
            .into_iter()
            .flat_map(|resource| journal.latest(&resource, usize::MAX));
        let spellings: BTreeSet<&String> = self
            .spellings
            .iter()
            .map(|(_, spelling)| spelling)
            .collect();
        self.names = objects
            .filter(|entry| spellings.contains(&entry.name))
            .map(|entry| entry.name.clone())
            .collect();
        self
    }

    /// Looks through a Secret, or through anything that may hold or select one.
    fn learn(&mut self, value: &Value, in_secret: bool) {
        let selects_secrets = value["resource"]
            .as_str()
            .is_some_and(|it| it.to_lowercase().starts_with("secret"));
        let in_secret = in_secret || selects_secrets || value["kind"] == "Secret";
        for field in ["data", "stringData"].into_iter().filter(|_| in_secret) {
            for (key, value) in value[field].as_object().into_iter().flatten() {
                match value {
                    Value::String(text) => self.add(key, text, field == "data"),
                    Value::Number(number) => self.add(key, &number.to_string(), false),
                    _ => {}
                }
            }
        }
        // An `install-config.yaml` has this one.
        if let Some(text) = value["pullSecret"].as_str() {
            self.add("pullSecret", text, false);
        }
        // A ControllerConfig has this one.
        if let Some(encoded) = value["internalRegistryPullSecret"].as_str() {
            self.add("internalRegistryPullSecret", encoded, true);
        }
        if value["ignition"].is_object() {
            // A short value is hidden only where it follows its key. `ignition` is never such a
            // key, so short files are not hidden.
            configs::of_ignition(value)
                .iter()
                .for_each(|text| self.add("ignition", text, false));
        }
        let fields = value.as_object().into_iter().flat_map(|map| map.values());
        fields
            .chain(value.as_array().into_iter().flatten())
            .for_each(|inner| self.learn(inner, in_secret));
    }

    fn add(&mut self, key: &str, text: &str, is_encoded: bool) {
        let (stored, plain) = match is_encoded {
            true => (
                text.to_owned(),
                BASE64_STANDARD
                    .decode(text)
                    .ok()
                    .and_then(|it| String::from_utf8(it).ok()),
            ),
            false => (BASE64_STANDARD.encode(text), Some(text.to_owned())),
        };
        let next = self.numbers.len() + 1;
        self.numbers.entry(stored.clone()).or_insert(next);
        if PUBLIC_KEYS.contains(&key) {
            return;
        }
        // A binary value has no plain spelling.
        let plain = plain.unwrap_or_default();
        let lines = plain
            .lines()
            .map(str::trim)
            .filter(|line| line.len() >= SHORTEST_LINE && !line.starts_with("-----"));
        let spellings = lines
            .chain([plain.trim(), &stored])
            .filter(|spelling| !spelling.is_empty());
        self.spellings
            .extend(spellings.map(|spelling| (key.to_owned(), spelling.to_owned())));
    }

    pub(crate) fn redactor(self) -> Redactor {
        let is_distinct = |(_, spelling): &(String, String)| {
            spelling.len() >= SHORTEST && !self.names.contains(spelling)
        };
        let (long, short): (Vec<_>, Vec<_>) = self.spellings.into_iter().partition(is_distinct);
        // Messages show values as JSON.
        let escaped = |text: &str| Value::from(text).to_string().trim_matches('"').to_owned();
        let long: BTreeSet<String> = long
            .into_iter()
            .flat_map(|(_, text)| [escaped(&text), text])
            .collect();
        let finder = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .build(&long)
            .ok();
        Redactor(Some(Known {
            numbers: self.numbers,
            long,
            finder,
            short,
        }))
    }
}

fn secrets() -> GroupResource {
    GroupResource::new("", "secrets")
}

impl Redactor {
    /// A mistake without the values of the Secrets in its file.
    pub(crate) fn mistake(mistake: &Diagnostic) -> Diagnostic {
        let mut secrets = Secrets::default();
        // A file that cannot be parsed shows no Secrets to learn from.
        let documents = mistake
            .place
            .as_ref()
            .and_then(|place| parse(&place.source).ok());
        for document in documents.iter().flatten() {
            secrets.learn(&document.to_value(), false);
        }
        let redactor = secrets.redactor();
        mistake.rewritten(|text| {
            text.split_inclusive('\n')
                .map(|line| redactor.text(line))
                .collect()
        })
    }

    /// The JSON of an entry's object. It keeps its bytes if there is nothing to hide.
    pub(crate) fn json(&self, entry: &Entry) -> Bytes {
        let json = entry.object.json();
        let Some(known) = &self.0 else { return json };
        let text = String::from_utf8_lossy(&json);
        let has_a_value = known
            .finder
            .as_ref()
            .is_some_and(|finder| finder.is_match(&*text));
        if entry.resource != secrets() && !has_a_value && !TOKEN.is_match(&text) {
            return json;
        }
        let mut object = entry.value();
        known.hide_inside(&mut object);
        if entry.resource == secrets() {
            for (key, stored) in entry.value()["data"].as_object().into_iter().flatten() {
                let number = stored
                    .as_str()
                    .and_then(|stored| known.numbers.get(stored))
                    .unwrap_or(&0);
                object["data"][key] = format!("[redacted {number}]").into();
            }
            if let Some(copy) = object
                .pointer_mut("/metadata/annotations")
                .and_then(|all| all.get_mut(LAST_APPLIED))
            {
                *copy = MASK.into();
            }
        }
        object.to_string().into()
    }

    pub(crate) fn value(&self, entry: &Entry) -> Value {
        serde_json::from_slice(&self.json(entry)).unwrap_or(Value::Null)
    }

    /// A message, an excerpt or a log.
    pub(crate) fn text(&self, text: &str) -> String {
        let Some(known) = &self.0 else {
            return text.to_owned();
        };
        let text = known.hide(text);
        let text = CUT.replace_all(&text, |cut: &Captures| {
            match known.long.iter().any(|it| it.starts_with(&cut[1])) {
                true => format!("\"{MASK}..."),
                false => cut[0].to_owned(),
            }
        });
        text.split_inclusive('\n')
            .map(|line| known.hide_short(line))
            .collect()
    }

    pub(crate) fn report(&self, report: &mut RunReport) {
        let mut sites: Vec<&mut Site> = Vec::new();
        let mut texts: Vec<&mut String> = report.notes.iter_mut().collect();
        texts.extend(report.reboots.iter_mut().map(|reboot| &mut reboot.cause));
        for step in &mut report.steps {
            texts.push(&mut step.title);
            sites.push(&mut step.site);
        }
        for warning in &mut report.warnings {
            texts.push(&mut warning.message);
            sites.push(&mut warning.site);
        }
        if let Some(failure) = &mut report.failure {
            let Failure {
                summary,
                site,
                expected,
                last_seen,
                troubles,
                config_differences,
                warning_events,
                unready_pods,
                component_errors,
                cause: _,
                time: _,
            } = failure;
            sites.extend(site);
            texts.extend(
                [summary]
                    .into_iter()
                    .chain(expected)
                    .chain(last_seen.iter_mut().map(|seen| &mut seen.text)),
            );
            texts.extend(
                [
                    troubles,
                    config_differences,
                    warning_events,
                    unready_pods,
                    component_errors,
                ]
                .into_iter()
                .flatten(),
            );
        }
        for text in texts
            .into_iter()
            .chain(sites.into_iter().map(|site| &mut site.excerpt))
        {
            *text = self.text(text);
        }
    }
}

impl Known {
    fn hide(&self, text: &str) -> String {
        let mut hidden = String::new();
        let mut done = 0;
        for found in self.finder.iter().flat_map(|finder| finder.find_iter(text)) {
            hidden += &text[done..found.start()];
            hidden += MASK;
            done = found.end();
        }
        hidden += &text[done..];
        TOKEN
            .replace_all(&hidden, format!("${{lead}}${{bearer}}${{url}}{MASK}"))
            .into_owned()
    }

    fn hide_inside(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.hide(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.hide_inside(item)),
            Value::Object(map) => map.values_mut().for_each(|inner| self.hide_inside(inner)),
            _ => {}
        }
    }

    /// Hides a short value where it stands as a word of its own, after its key.
    fn hide_short<'a>(&self, line: &'a str) -> Cow<'a, str> {
        let mut line = Cow::Borrowed(line);
        for (key, value) in self.short.iter().filter(|(key, value)| key != value) {
            if line.contains(key.as_str()) && line.contains(value.as_str()) {
                let key = regex::escape(key);
                let value = regex::escape(value);
                let pattern = format!(
                    r#"(\b{key}["']?\]?(?:\s*(?::|==?)\s*| is (?:\S+, not )?)["']?){value}($|[^\w=])"#
                );
                if let Ok(pattern) = Regex::new(&pattern) {
                    line = pattern
                        .replace_all(&line, format!("${{1}}{MASK}${{2}}"))
                        .into_owned()
                        .into();
                }
            }
        }
        line
    }
}
