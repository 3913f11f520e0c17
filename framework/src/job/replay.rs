//! `--verify-replay`: runs a job twice, and names the first write in which the runs differ.

use std::{fs, path::Path};

use serde_json::Value;

use super::{Job, Outcome, files::TRACE_FILE};
use crate::{
    check::brief,
    journal::{GroupResource, Journal},
    leaves::leaves,
    outcome::{Cause, Failure, Sighting},
};

type Attempt = Result<Outcome, Box<Failure>>;

pub(super) fn run_twice(job: &Job, run: fn(&Job) -> Attempt) -> Attempt {
    let broken = |error| Failure::new(Cause::Backend, format!("cannot compare the traces: {error}"));
    let scratch = tempfile::tempdir().map_err(broken)?;
    let folders = [job.out.clone().unwrap_or_else(|| scratch.path().join("first")), scratch.path().join("second")];
    let mut outcome = run(&Job { out: Some(folders[0].clone()), ..job.clone() })?;
    let again = run(&Job { out: Some(folders[1].clone()), wants_timeline: false, ..job.clone() })?;
    let read = |folder: &Path| fs::read_to_string(folder.join(TRACE_FILE)).map_err(broken);
    if let Some(failure) = first_difference(&read(&folders[0])?, &read(&folders[1])?) {
        outcome.report.fail(*failure);
    } else if outcome.secrets_digest != again.secrets_digest {
        let summary = "two runs of one seed differ in the value of a Secret; `--show-secrets` says where";
        outcome.report.fail(*Failure::new(Cause::Replay, summary));
    }
    Ok(outcome)
}

/// Stands for every value that a Secret has had, as the trace hides those.
pub(super) fn digest_of_secrets(journal: &Journal) -> Vec<u8> {
    let mut digest = ring::digest::Context::new(&ring::digest::SHA256);
    for secret in journal.entries(Some(&GroupResource::new("", "secrets"))) {
        digest.update(&secret.object.json());
    }
    digest.finish().as_ref().to_vec()
}

fn first_difference(first: &str, second: &str) -> Option<Box<Failure>> {
    let pairs = first.lines().map(Some).chain([None]).zip(second.lines().map(Some).chain([None]));
    let (index, (one, other)) = pairs.enumerate().find(|(_, (one, other))| one != other)?;
    let writes =
        [one, other].map(|line| line.and_then(|line| serde_json::from_str::<Value>(line).ok()).unwrap_or_default());
    let [these, those] = [&writes[0], &writes[1]].map(|write| leaves(&write["object"]));
    let same_object = ["kind", "namespace", "name"].iter().all(|key| writes[0][key] == writes[1][key]);
    let field =
        these.keys().chain(those.keys()).find(|path| these.get(path) != those.get(path)).filter(|_| same_object);
    let describe = |(ordinal, write, leaves): (&str, &Value, &std::collections::BTreeMap<_, Value>)| {
        let text = |key: &str| write[key].as_str().unwrap_or_default();
        let value = field.map(|path| format!(", with {path} = {}", brief(leaves.get(path).unwrap_or(&Value::Null))));
        let what = format!("{} of {}/{}{}", text("verb"), text("kind"), text("name"), value.unwrap_or_default());
        let text = format!("{ordinal} run: {}", if write.is_null() { "no more writes" } else { &what });
        Sighting { text, author: write["author"].as_str().map(str::to_owned), time: write["time"].as_f64() }
    };
    let mut failure = Failure::new(Cause::Replay, format!("two runs of one seed differ, first at write {}", index + 1));
    failure.time = writes[0]["time"].as_f64().unwrap_or_default();
    failure.last_seen = [("first", &writes[0], &these), ("second", &writes[1], &those)].map(describe).into();
    Some(failure)
}
