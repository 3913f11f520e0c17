//! `--verify-replay`: runs a job twice, and names the first write in which the runs differ.
//!
//! It compares the two traces line by line. A trace hides the values of Secrets, so those are
//! compared by a hash.

use std::{fs, path::Path};

use serde_json::Value;

use super::{Job, Outcome, files::TRACE_FILE};
use crate::{
    journal::{GroupResource, Journal},
    object::{
        brief,
        leaves::{self, leaves},
    },
    outcome::{Cause, Failure, Sighting},
};

type Attempt = Result<Outcome, Box<Failure>>;

pub(super) fn run_twice(job: &Job, run: fn(&Job) -> Attempt) -> Attempt {
    let broken = |error| {
        Failure::new(
            Cause::Backend,
            format!("cannot compare the traces: {error}"),
        )
    };
    let scratch = tempfile::tempdir().map_err(broken)?;
    let folders = [
        job.out
            .clone()
            .unwrap_or_else(|| scratch.path().join("first")),
        scratch.path().join("second"),
    ];
    let mut outcome = run(&Job {
        out: Some(folders[0].clone()),
        ..job.clone()
    })?;
    let again = run(&Job {
        out: Some(folders[1].clone()),
        wants_timeline: false,
        ..job.clone()
    })?;
    let read = |folder: &Path| fs::read_to_string(folder.join(TRACE_FILE)).map_err(broken);
    if let Some(failure) = first_difference(&read(&folders[0])?, &read(&folders[1])?) {
        outcome.report.fail(*failure);
    } else if outcome.secrets_digest != again.secrets_digest {
        let summary =
            "two runs of one seed differ in the value of a Secret; `--show-secrets` says where";
        outcome.report.fail(*Failure::new(Cause::Replay, summary));
    }
    Ok(outcome)
}

/// A hash of every state that any Secret has had.
pub(super) fn digest_of_secrets(journal: &Journal) -> Vec<u8> {
    let mut digest = ring::digest::Context::new(&ring::digest::SHA256);
    for secret in journal.entries(Some(&GroupResource::new("", "secrets"))) {
        digest.update(&secret.object.json());
    }
    digest.finish().as_ref().to_vec()
}

fn first_difference(first: &str, second: &str) -> Option<Box<Failure>> {
    // Each trace gets a `None` at its end, so that one which is only shorter differs too.
    let pairs = first
        .lines()
        .map(Some)
        .chain([None])
        .zip(second.lines().map(Some).chain([None]));
    let (index, (one, other)) = pairs.enumerate().find(|(_, (one, other))| one != other)?;
    let one = parse_write(one);
    let other = parse_write(other);
    let field = differing_field(&one, &other);
    let mut failure = Failure::new(
        Cause::Replay,
        format!("two runs of one seed differ, first at write {}", index + 1),
    );
    failure.time = one["time"].as_f64().unwrap_or(0.0);
    failure.last_seen = vec![
        describe("first", &one, field.as_ref()),
        describe("second", &other, field.as_ref()),
    ];
    Some(failure)
}

/// Null if the trace has ended, or was cut off in this line.
fn parse_write(line: Option<&str>) -> Value {
    line.and_then(|line| serde_json::from_str(line).ok())
        .unwrap_or(Value::Null)
}

/// The first field in which two writes of the same object differ.
fn differing_field(one: &Value, other: &Value) -> Option<leaves::Path> {
    if ["kind", "namespace", "name"]
        .iter()
        .any(|key| one[key] != other[key])
    {
        return None;
    }
    let these = leaves(&one["object"]);
    let those = leaves(&other["object"]);
    these
        .keys()
        .chain(those.keys())
        .find(|path| these.get(path) != those.get(path))
        .cloned()
}

fn describe(ordinal: &str, write: &Value, field: Option<&leaves::Path>) -> Sighting {
    if write.is_null() {
        return Sighting {
            text: format!("{ordinal} run: no more writes"),
            ..Sighting::default()
        };
    }
    let part = |key: &str| write[key].as_str().unwrap_or_default();
    let mut text = format!(
        "{ordinal} run: {} of {}/{}",
        part("verb"),
        part("kind"),
        part("name")
    );
    if let Some(path) = field {
        let value = leaves(&write["object"]).remove(path).unwrap_or(Value::Null);
        text += &format!(", with {path} = {}", brief(&value));
    }
    Sighting {
        text,
        author: write["author"].as_str().map(str::to_owned),
        time: write["time"].as_f64(),
    }
}
