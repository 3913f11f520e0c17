//! Puts a failure into words.
//!
//! [`unmet`] lists the objects that keep a check from passing, each with its reason, or what there
//! is instead if nothing is selected. [`add_cluster_state`] adds what else was wrong at the time:
//! warning events, pods that are not ready, and errors in their logs.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Event, Pod};

use crate::{
    check::{Seen, View},
    journal::{Entry, GroupResource, ObjectKey, Verb, seconds},
    object::{brief, conditions},
    outcome::{Cause, Failure, Sighting},
    world::{World, read_only},
};

/// The most lines in any one list.
const SHOWN: usize = 5;

pub(super) fn sighting(entry: &Entry, detail: &str) -> Sighting {
    let author = Some(entry.author.to_string()).filter(|author| !author.is_empty());
    Sighting {
        text: format!("{}: {detail}", entry.title()),
        author,
        time: Some(seconds(entry.time)),
    }
}

fn remark(text: String) -> Sighting {
    Sighting {
        text,
        ..Sighting::default()
    }
}

/// An object that passed the check of a `never`.
pub(super) fn offender(view: &View, seen: &Seen) -> Sighting {
    let evidence = view
        .check
        .test
        .as_ref()
        .map(|test| test.evidence(&view.object_of(&seen.entry)))
        .unwrap_or_default();
    diagnosed(
        &seen.entry,
        if evidence.is_empty() {
            "it passes the check"
        } else {
            &evidence
        },
    )
}

/// A sighting with `detail`, followed by whatever else the object's own status says is wrong.
fn diagnosed(entry: &Entry, detail: &str) -> Sighting {
    let object = entry.value();
    let own = [&object, &object["status"]]
        .into_iter()
        .filter_map(conditions::reason_and_message);
    let troubles = conditions::troubles(&object).map(conditions::describe);
    let news = own
        .chain(troubles)
        .filter(|text| !detail.contains(text))
        .take(3);
    sighting(
        entry,
        &news.fold(detail.to_owned(), |detail, text| {
            format!("{detail}\n  {text}")
        }),
    )
}

/// The failure of a check, with the objects that stand in its way.
pub(super) fn unmet(view: &View, summary: String) -> Box<Failure> {
    let mut failure = Failure::new(Cause::Step, summary);
    let selected = view.tally.selected();
    failure.expected = Some(view.check.describe(&view.resource));
    let miscounted = view
        .check
        .count
        .map_or(selected == 0, |count| !count.contains(selected));
    let mut seen = Vec::new();
    for object in view.selected() {
        let Some(reason) = object.verdict.reason() else {
            continue;
        };
        // Those beyond the first few are only counted, so they are not parsed.
        seen.push(if seen.len() < SHOWN {
            diagnosed(&object.entry, reason)
        } else {
            Sighting::default()
        });
    }
    if seen.is_empty()
        && view
            .check
            .count
            .is_some_and(|count| count.max.is_some_and(|max| selected > max))
    {
        seen.extend(view.selected().map(|it| sighting(&it.entry, &presence(it))));
    } else if miscounted {
        let left_out = |it: &Seen| {
            Some(sighting(
                &it.entry,
                &format!("left out by `where`, as {}", it.excluded.as_ref()?),
            ))
        };
        seen.extend(view.objects.values().filter_map(left_out));
    }
    if seen.len() > SHOWN {
        let more = seen.split_off(SHOWN).len();
        seen.push(remark(format!("and {more} more")));
    }
    if view.objects.is_empty() {
        seen.extend(absence(view));
    } else if miscounted {
        seen.insert(0, remark(format!("{selected} selected")));
    }
    failure.last_seen = seen;
    failure
}

/// Why an object is still there.
fn presence(seen: &Seen) -> String {
    let metadata = &seen.entry.value()["metadata"];
    match (
        metadata.get("deletionTimestamp"),
        metadata.get("finalizers"),
    ) {
        (Some(_), Some(finalizers)) => {
            format!(
                "it is being deleted, and waits for the finalizers {}",
                brief(finalizers)
            )
        }
        (Some(_), None) => "it is being deleted".to_owned(),
        _ => "it exists".to_owned(),
    }
}

/// What there is, when nothing is in scope.
fn absence(view: &View) -> Vec<Sighting> {
    let mut all = view
        .journal
        .latest(&view.resource.followed_as(), usize::MAX);
    all.retain(|entry| !entry.foreign);
    let named = |entry: &Entry| view.check.selection.name.as_ref() == Some(&entry.name);
    if let Some(deleted) = all
        .iter()
        .find(|entry| entry.verb == Verb::Delete && named(entry))
    {
        return vec![sighting(deleted, "it was deleted")];
    }
    let mut others: Vec<&Entry> = all
        .iter()
        .map(AsRef::as_ref)
        .filter(|entry| entry.verb != Verb::Delete)
        .collect();
    others.sort_by_key(|entry| !named(entry));
    let title = |entry: &&Entry| {
        [&*entry.namespace, &*entry.name]
            .join("/")
            .trim_start_matches('/')
            .to_owned()
    };
    let names: Vec<String> = others.iter().take(SHOWN).map(title).collect();
    vec![remark(match others.len() {
        0 => "no such object".to_owned(),
        1..=SHOWN => format!("no such object; there is only {}", names.join(", ")),
        more => format!(
            "no such object; there are {} and {} more",
            names.join(", "),
            more - SHOWN
        ),
    })]
}

/// Adds the latest warning events, the pods that are not ready, and the errors that containers
/// logged.
pub(crate) fn add_cluster_state(failure: &mut Failure, world: &World, first_step: f64) {
    let pods: Vec<_> = world
        .journal
        .current(&GroupResource::new("", "pods"))
        .collect();
    // Without machines the platform's own pods are always pending.
    let has_machines = !world.cluster.machines().names().is_empty();
    let telling = pods
        .iter()
        .filter(|pod| has_machines || !pod.namespace.starts_with("openshift-"));
    let unready = telling.filter_map(|pod| Some((pod.key(), unreadiness(&pod.read()?)?)));
    let unready: BTreeMap<ObjectKey, String> = unready.collect();
    let line =
        |((namespace, name), cause): (&ObjectKey, &String)| format!("{namespace}/{name}: {cause}");
    failure.unready_pods = unready.iter().take(SHOWN).map(line).collect();

    let events = world.journal.current(&GroupResource::new("", "events"));
    let mut events: Vec<_> = events
        .filter(|entry| seconds(entry.time) >= first_step)
        .collect();
    events.sort_by_key(|entry| entry.index);
    let events = events.iter().filter_map(|entry| entry.read::<Event>());
    // The warnings about a pod that is ready by now, or gone, no longer matter.
    let still_matters = |Event {
                             involved_object: about,
                             ..
                         }: &Event| {
        let key = (
            about.namespace.clone().unwrap_or_default(),
            about.name.clone().unwrap_or_default(),
        );
        about.kind.as_deref() != Some("Pod") || unready.contains_key(&key)
    };
    failure.warning_events = last(
        events
            .filter(still_matters)
            .filter_map(warning_event)
            .collect(),
    );

    let mut errors = Vec::new();
    for pod in &pods {
        let lines =
            read_only::pod_log(world.cluster.machines(), &pod.namespace, &pod.name).into_iter();
        errors.extend(
            lines
                .filter(|line| ERROR_LINE.is_match(&line.text))
                .map(|line| (line.time, format!("{}: {}", pod.name, line.text))),
        );
    }
    errors.sort();
    failure
        .component_errors
        .extend(last(errors.into_iter().map(|(_, text)| text).collect()));
}

/// How errors start in the logs of `tracing`, klog, zap and slog.
static ERROR_LINE: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
    let pattern =
        r#"^(ERROR|WARN|Error|panic|[EF]\d{4} |\S+\s+ERROR\s)|level"?[=:]"?(error|ERROR)"#;
    regex::Regex::new(pattern).expect("a valid pattern")
});

/// The last few lines that differ, in order.
fn last(lines: Vec<String>) -> Vec<String> {
    let mut kept: Vec<String> = Vec::new();
    for line in lines.into_iter().rev() {
        if kept.len() < SHOWN && !kept.contains(&line) {
            kept.insert(0, line);
        }
    }
    kept
}

fn warning_event(event: Event) -> Option<String> {
    event.type_.filter(|its| its == "Warning")?;
    let object = event.involved_object;
    let count = event.count.filter(|count| *count > 1);
    let count = count
        .map(|count| format!(" (x{count})"))
        .unwrap_or_default();
    Some(format!(
        "{}/{}: {}: {}{count}",
        object.kind?, object.name?, event.reason?, event.message?
    ))
}

fn unreadiness(pod: &Pod) -> Option<String> {
    let status = pod.status.as_ref()?;
    let phase = status
        .phase
        .as_deref()
        .filter(|phase| *phase != "Succeeded")?;
    let condition = |name: &str| {
        status
            .conditions
            .iter()
            .flatten()
            .find(|condition| condition.type_ == name)
    };
    if condition("Ready").is_some_and(|ready| ready.status == "True") {
        return None;
    }
    let containers = status
        .init_container_statuses
        .iter()
        .chain(&status.container_statuses)
        .flatten();
    let waiting = containers
        .filter_map(|container| container.state.as_ref()?.waiting.as_ref())
        .next();
    let unscheduled = condition("PodScheduled").filter(|scheduled| scheduled.status == "False");
    let (reason, message) = match (waiting, unscheduled) {
        _ if status.reason.is_some() => (&status.reason, &status.message),
        (Some(waiting), _) => (&waiting.reason, &waiting.message),
        (_, Some(unscheduled)) => (&unscheduled.reason, &unscheduled.message),
        _ => (&None, &None),
    };
    Some(
        [Some(phase), reason.as_deref(), message.as_deref()]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(": "),
    )
}
