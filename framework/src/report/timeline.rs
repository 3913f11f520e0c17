//! Draws the timeline of `report.html` from a run's journal.
//!
//! Each step, node, pool and operator gets a *lane*, and so does each service account that writes.
//! A lane has *spans*, which show the state that its object was in, and a *mark* for each change,
//! with the fields that changed.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::cpu_map::CpuMap;
use crate::{
    journal::{Entry, Journal, USER, Verb, seconds},
    object::{
        brief,
        leaves::{Path, leaves},
    },
    outcome::StepReport,
    redact::Redactor,
};

// Keep the page of a large cluster small enough to open.
const MAX_LANES_IN_GROUP: usize = 40;
const MAX_MARKS_IN_LANE: usize = 400;
const MAX_DIFF_LINES: usize = 40;
/// Fields that change with every write, and tell nothing.
const NOISE: [&str; 5] = [
    "resourceVersion",
    "lastHeartbeatTime",
    "lastTransitionTime",
    "uid",
    "creationTimestamp",
];

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Timeline {
    start: f64,
    end: f64,
    lanes: Vec<Lane>,
    /// Lanes and marks beyond the limits.
    omitted: usize,
    cpu_maps: Vec<CpuMap>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
enum Group {
    Steps,
    Nodes,
    Pools,
    Operators,
    Writers,
}

#[derive(Debug, Serialize, Deserialize)]
struct Lane {
    group: Group,
    name: String,
    spans: Vec<StateSpan>,
    marks: Vec<Mark>,
}

#[derive(Debug, Serialize, Deserialize)]
struct StateSpan {
    start: f64,
    end: f64,
    label: String,
    tone: Tone,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Tone {
    Good,
    Busy,
    Bad,
    Off,
}

#[derive(Debug, Serialize, Deserialize)]
struct Mark {
    time: f64,
    title: String,
    author: String,
    /// Each a path, the old value and the new.
    diff: Vec<(String, Option<String>, Option<String>)>,
}

/// A lane, with the last state of its objects.
struct Drawing {
    lane: Lane,
    host: Value,
    object: Value,
}

impl Timeline {
    pub(crate) fn draw(journal: &Journal, steps: &[StepReport], redactor: &Redactor) -> Self {
        let start = steps.first().map_or(0.0, |step| step.start);
        let end = seconds(journal.end().time);
        let mut timeline = Self {
            start,
            end,
            lanes: Vec::new(),
            omitted: 0,
            cpu_maps: CpuMap::all(journal, MAX_LANES_IN_GROUP),
        };
        timeline.lanes.extend(
            steps
                .iter()
                .zip(1..)
                .map(|(step, number)| step_lane(step, number, redactor)),
        );
        let mut drawings: BTreeMap<Group, BTreeMap<String, Drawing>> = BTreeMap::new();
        let mut previous: HashMap<_, Arc<Entry>> = HashMap::new();
        for entry in journal.entries(None) {
            let before = previous.insert((entry.resource.clone(), entry.key()), entry.clone());
            let Some((group, name)) = lane_of(&entry) else {
                continue;
            };
            let lanes = drawings.entry(group).or_default();
            let early = seconds(entry.time) < start;
            if group == Group::Writers && early {
                continue;
            }
            if lanes.len() == MAX_LANES_IN_GROUP && !lanes.contains_key(&name) {
                timeline.omitted += 1;
                continue;
            }
            let lane = Lane {
                group,
                name: name.clone(),
                spans: Vec::new(),
                marks: Vec::new(),
            };
            let drawing = lanes.entry(name).or_insert(Drawing {
                lane,
                host: Value::Null,
                object: Value::Null,
            });
            let object = if entry.verb == Verb::Delete {
                Value::Null
            } else {
                redactor.value(&entry)
            };
            if drawing.lane.marks.len() == MAX_MARKS_IN_LANE {
                timeline.omitted += 1;
            } else if !early {
                let before = before
                    .filter(|before| before.verb != Verb::Delete)
                    .map(|it| redactor.value(&it));
                drawing
                    .lane
                    .marks
                    .extend(mark(&entry, &before.unwrap_or(Value::Null), &object));
            }
            if entry.resource.plural == "hosts" {
                drawing.host = object;
            } else {
                drawing.object = object;
            }
            drawing.enter_state(seconds(entry.time).max(start), end);
        }
        timeline.lanes.extend(
            drawings
                .into_values()
                .flat_map(BTreeMap::into_values)
                .map(|drawing| drawing.lane),
        );
        timeline
    }
}

fn step_lane(step: &StepReport, number: usize, redactor: &Redactor) -> Lane {
    let tone = if step.passed { Tone::Good } else { Tone::Bad };
    let excerpt = redactor.text(&step.site.excerpt);
    let source = excerpt.lines().map(|line| (line.to_owned(), None, None));
    let title = format!("{}:{}", step.site.file, step.site.line);
    let author = String::new();
    Lane {
        group: Group::Steps,
        name: format!("{number}. {}", redactor.text(&step.title)),
        spans: vec![StateSpan {
            start: step.start,
            end: step.end,
            label: String::new(),
            tone,
        }],
        marks: vec![Mark {
            time: step.start,
            title,
            author,
            diff: source.collect(),
        }],
    }
}

fn lane_of(entry: &Entry) -> Option<(Group, String)> {
    let named = |group| Some((group, entry.name.clone()));
    match (
        entry.resource.group.as_str(),
        entry.resource.plural.as_str(),
    ) {
        _ if entry.foreign => None,
        ("", "nodes") | (crate::journal::OWN_GROUP, "hosts") => named(Group::Nodes),
        (_, "machineconfigpools") => named(Group::Pools),
        (_, "clusteroperators") => named(Group::Operators),
        (_, "clusterversions") => Some((Group::Operators, "cluster version".to_owned())),
        (crate::journal::OWN_GROUP, "install") => Some((Group::Operators, "installer".to_owned())),
        _ if entry.is_heartbeat()
            || entry
                .author
                .starts_with("system:serviceaccount:kube-system:") =>
        {
            None
        }
        _ if &*entry.author == USER => Some((Group::Writers, "the steps".to_owned())),
        _ => Some((
            Group::Writers,
            entry
                .author
                .strip_prefix("system:serviceaccount:")?
                .rsplit(':')
                .next()?
                .to_owned(),
        )),
    }
}

fn mark(entry: &Entry, before: &Value, after: &Value) -> Option<Mark> {
    let old = leaves(before);
    let new = leaves(after);
    let telling = |path: &&Path| {
        old.get(path) != new.get(path)
            && !path
                .fields()
                .next_back()
                .is_some_and(|last| NOISE.contains(&last))
    };
    let changed: BTreeSet<&Path> = old.keys().chain(new.keys()).filter(telling).collect();
    let line = |path: &&Path| {
        (
            path.to_string(),
            old.get(path).map(brief),
            new.get(path).map(brief),
        )
    };
    let mut diff: Vec<_> = changed.iter().take(MAX_DIFF_LINES).map(line).collect();
    if changed.len() > MAX_DIFF_LINES {
        diff.push((
            format!("and {} more fields", changed.len() - MAX_DIFF_LINES),
            None,
            None,
        ));
    }
    let verb = match entry.verb {
        Verb::Create => "created",
        Verb::Update => "changed",
        Verb::Delete => "deleted",
    };
    let time = seconds(entry.time);
    let title = format!("{} {verb}", entry.title());
    (!diff.is_empty()).then(|| Mark {
        time,
        title,
        author: entry.author.to_string(),
        diff,
    })
}

impl Drawing {
    /// Starts a new span at `now`, if the lane's state has changed. A span that would have no
    /// length is dropped.
    fn enter_state(&mut self, now: f64, end: f64) {
        let Some((label, tone)) = self.state() else {
            return;
        };
        let spans = &mut self.lane.spans;
        if spans.last().is_some_and(|last| last.label == label) {
            return;
        }
        spans.pop_if(|last| last.start == now);
        if let Some(last) = spans.last_mut() {
            last.end = now;
        }
        spans.push(StateSpan {
            start: now,
            end,
            label,
            tone,
        });
    }

    fn state(&self) -> Option<(String, Tone)> {
        let object = &self.object;
        let is = |name: &str| crate::object::conditions::is_true(object, name);
        let daemon = &object["metadata"]["annotations"][kubestage_openshift::names::DAEMON_STATE];
        let (label, tone) = match (self.lane.group, object["phase"].as_str()) {
            (Group::Steps | Group::Writers, _) => return None,
            (Group::Nodes, _) if self.host["power"] == "Off" => ("Off", Tone::Off),
            (Group::Nodes, _) if self.host["power"] == "Booting" => ("Booting", Tone::Off),
            (Group::Nodes, _) if !is("Ready") => ("NotReady", Tone::Bad),
            (Group::Nodes, _) if daemon == "Degraded" || daemon == "Unreconcilable" => {
                ("Degraded", Tone::Bad)
            }
            (Group::Nodes, _) if object["spec"]["unschedulable"] == true => {
                ("Cordoned", Tone::Busy)
            }
            (Group::Nodes, _) => ("Ready", Tone::Good),
            (_, Some(phase @ "Complete")) => (phase, Tone::Good),
            (_, Some(phase @ "Failed")) => (phase, Tone::Bad),
            (_, Some(phase)) => (phase, Tone::Busy),
            _ if is("Degraded") => ("Degraded", Tone::Bad),
            _ if is("Failing") => ("Failing", Tone::Bad),
            _ if is("Updating") => ("Updating", Tone::Busy),
            _ if is("Progressing") => ("Progressing", Tone::Busy),
            _ if is("Updated") => ("Updated", Tone::Good),
            _ if is("Available") => ("Available", Tone::Good),
            _ if object["spec"]["paused"] == true => ("Paused", Tone::Off),
            _ => ("Waiting", Tone::Off),
        };
        Some((label.to_owned(), tone))
    }
}
