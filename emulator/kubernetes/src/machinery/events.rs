//! Records Kubernetes events for the fakes, and folds repeats as the two real recorders do.
//!
//! A [`Recorder`] only queues an event. One task writes the events of all recorders, in order. For
//! the core API, a [`Correlator`] counts repeats, combines similar messages and limits the rate.
//! For `events.k8s.io`, a repeat extends the event's `series`, which is written late.
//!
//! Upstream: `k8s.io/client-go/tools/record/event.go`, `events_cache.go`,
//! `k8s.io/client-go/tools/events/event_broadcaster.go`.
//!
//! Differences: all recorders share one backlog, where each real component has its own. A write
//! that fails is not tried again. The real recorders try up to twelve times if they cannot reach
//! the server.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use k8s_openapi::api::events::v1::Event as SeriesEvent;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kubestage_sim::Clock;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::Notify;

use super::{Api, ErrorExt, Key, Object, meta};
use crate::tasks::Tasks;

/// Events beyond this many unsent ones are dropped, as a real broadcaster drops them.
const BACKLOG: usize = 1000;
/// All recorders share one backlog, so a flood of routine events must not crowd out the warnings.
const WARNING_BACKLOG: usize = 10 * BACKLOG;
/// How many entries one generation of a [`Recent`] holds.
const REMEMBERED: usize = 4096;
/// How many events about one object pass at once. After that, one more passes in each `REFILL`.
const BURST: f64 = 25.0;
const REFILL: SignedDuration = SignedDuration::from_mins(5);
/// So many different messages with one reason are combined, unless there is a pause of
/// `SIMILAR_WITHIN` between them.
const SIMILAR_MESSAGES: usize = 10;
const SIMILAR_WITHIN: SignedDuration = SignedDuration::from_mins(10);
/// A series ends when it has had no repeat for this long.
const SERIES_QUIET: Duration = Duration::from_mins(6);
/// How often a series that goes on is written.
const SERIES_REFRESH: SignedDuration = SignedDuration::from_mins(30);
/// The longest part of an event's name that its object's name may take. The time stamp fills up the
/// 253 characters.
const LONGEST_NAME_PREFIX: usize = 236;
/// The API server refuses a longer `note`.
const LONGEST_NOTE: usize = 1024;

/// The events that wait to be written, in the order they happened.
#[derive(Clone)]
pub struct EventQueue(Arc<Backlog>);

struct Backlog {
    clock: Clock,
    tasks: Tasks,
    waiting: Mutex<VecDeque<Occurrence>>,
    wake: Notify,
    recorders: AtomicU64,
}

struct Occurrence {
    source: Recorder,
    object: ObjectReference,
    /// `Normal` or `Warning`.
    kind: &'static str,
    reason: String,
    message: String,
    at: Timestamp,
    /// Set for the `events.k8s.io` recorder, whose events name an action.
    action: Option<&'static str>,
}

/// Records events for one component. Recording never waits and never fails.
#[derive(Clone)]
pub struct Recorder(Arc<Source>);

struct Source {
    /// Each recorder counts by itself, so a kubelet starts afresh after a boot.
    id: u64,
    queue: EventQueue,
    api: Api,
    component: String,
    host: Option<String>,
}

impl EventQueue {
    pub fn start(clock: Clock, tasks: Tasks) -> Self {
        let queue = Self(Arc::new(Backlog {
            clock,
            tasks,
            waiting: Mutex::default(),
            wake: Notify::new(),
            recorders: 0.into(),
        }));
        let backlog = queue.0.clone();
        queue.0.tasks.spawn("events", async move {
            let mut writer = Writer::default();
            loop {
                let next = backlog.waiting.lock().pop_front();
                match next {
                    Some(occurrence) if occurrence.action.is_some() => {
                        writer.write_series(occurrence).await
                    }
                    Some(occurrence) => writer.write_counted(occurrence).await,
                    None => backlog.wake.notified().await,
                }
            }
        });
        queue
    }

    pub fn recorder(&self, api: &Api, component: &str, host: Option<&str>) -> Recorder {
        let component = component.to_owned();
        let host = host.map(str::to_owned);
        Recorder(Arc::new(Source {
            id: self.0.recorders.fetch_add(1, Ordering::Relaxed),
            queue: self.clone(),
            api: api.unsynced(),
            component,
            host,
        }))
    }

    pub fn clear(&self) {
        let waiting = std::mem::take(&mut *self.0.waiting.lock());
        drop(waiting);
    }
}

impl Recorder {
    pub fn normal<K: Object>(&self, object: &K, reason: &str, message: impl Into<String>) {
        self.record(
            meta::reference(object),
            "Normal",
            reason,
            message.into(),
            None,
        );
    }

    pub fn warning<K: Object>(&self, object: &K, reason: &str, message: impl Into<String>) {
        self.record(
            meta::reference(object),
            "Warning",
            reason,
            message.into(),
            None,
        );
    }

    /// Records through `events.k8s.io` if there is an `action`, and else through the core API.
    pub fn record(
        &self,
        object: ObjectReference,
        kind: &'static str,
        reason: &str,
        message: String,
        action: Option<&'static str>,
    ) {
        let backlog = &self.0.queue.0;
        let mut waiting = backlog.waiting.lock();
        let limit = if kind == "Warning" {
            WARNING_BACKLOG
        } else {
            BACKLOG
        };
        if waiting.len() < limit {
            let source = self.clone();
            let reason = reason.to_owned();
            let at = backlog.clock.now();
            waiting.push_back(Occurrence {
                source,
                object,
                kind,
                reason,
                message,
                at,
                action,
            });
            backlog.wake.notify_one();
        }
    }
}

/// A map that forgets what was not used for long, by keeping two generations.
struct Recent<V> {
    young: BTreeMap<String, V>,
    old: BTreeMap<String, V>,
}

impl<V> Default for Recent<V> {
    fn default() -> Self {
        Self {
            young: BTreeMap::new(),
            old: BTreeMap::new(),
        }
    }
}

impl<V> Recent<V> {
    fn entry(&mut self, key: &str, make: impl FnOnce() -> V) -> &mut V {
        if self.young.len() >= REMEMBERED {
            self.old = std::mem::take(&mut self.young);
        }
        self.young
            .entry(key.to_owned())
            .or_insert_with(|| self.old.remove(key).unwrap_or_else(make))
    }
}

/// What the recorder of core events remembers of those that it has seen.
#[derive(Default)]
struct Correlator {
    /// By object.
    budgets: Recent<Budget>,
    /// By object and reason.
    similar: Recent<Similar>,
    counts: Recent<Counted>,
}

/// A token bucket. Each event that is written takes one token.
struct Budget {
    tokens: f64,
    updated: Timestamp,
}

/// The different messages that have come with one reason.
struct Similar {
    messages: BTreeSet<String>,
    last: Timestamp,
}

/// A stored event, and how often it has happened.
#[derive(Clone, Debug)]
struct Counted {
    name: String,
    count: i32,
    first: Timestamp,
}

impl Correlator {
    /// The event to write and its message, or `None` if `subject` has used up its budget.
    fn correlate(
        &mut self,
        subject: &str,
        reason: &str,
        message: &str,
        first: Counted,
    ) -> Option<(Counted, String)> {
        let at = first.first;
        let group = format!("{subject}\n{reason}");
        let Similar { messages, last } = self.similar.entry(&group, || Similar {
            messages: BTreeSet::new(),
            last: at,
        });
        if at.duration_since(*last) > SIMILAR_WITHIN {
            messages.clear();
        }
        *last = at;
        messages.insert(message.to_owned());
        let (key, message) = if messages.len() < SIMILAR_MESSAGES {
            (format!("{group}\n{message}"), message.to_owned())
        } else {
            messages.pop_first();
            (group, format!("(combined from similar events): {message}"))
        };
        let counted = self.counts.entry(&key, || first);
        counted.count += 1;

        let budget = self.budgets.entry(subject, || Budget {
            tokens: BURST,
            updated: at,
        });
        let earned = at.duration_since(budget.updated).div_duration_f64(REFILL);
        budget.tokens = BURST.min(budget.tokens + earned);
        budget.updated = at;
        if budget.tokens < 1.0 {
            return None;
        }
        budget.tokens -= 1.0;
        Some((counted.clone(), message))
    }
}

/// The repeats of one event of `events.k8s.io`.
#[derive(Clone)]
struct Series {
    key: Key,
    count: i32,
    last: Timestamp,
    written: Timestamp,
}

#[derive(Default)]
struct Writer {
    correlator: Correlator,
    series: Recent<Arc<Mutex<Series>>>,
    last_stamp: i128,
}

impl Writer {
    /// An event is named after its object and its time in nanoseconds, which must differ from every
    /// other's.
    fn name(&mut self, occurrence: &Occurrence) -> Key {
        self.last_stamp = occurrence.at.as_nanosecond().max(self.last_stamp + 1);
        let ObjectReference {
            name, namespace, ..
        } = &occurrence.object;
        let name = name.as_deref().unwrap_or_default();
        let name =
            name[..name.floor_char_boundary(LONGEST_NAME_PREFIX)].trim_end_matches(['-', '.']);
        Key::new(
            namespace.as_deref().unwrap_or("default"),
            &format!("{name}.{:x}", self.last_stamp),
        )
    }

    /// Writes a core event. A repeat patches the stored event, or creates it again if that has
    /// gone.
    async fn write_counted(&mut self, occurrence: Occurrence) {
        let key = self.name(&occurrence);
        let Occurrence {
            source,
            object,
            kind,
            reason,
            message,
            at,
            ..
        } = occurrence;
        let Source {
            id,
            api,
            component,
            host,
            ..
        } = &*source.0;
        let subject = format!("{id} {:?} {:?} {:?}", object.kind, object.name, object.uid);
        let first = Counted {
            name: key.name().to_owned(),
            count: 0,
            first: at,
        };
        let cause = format!("{kind} {reason} {:?}", object.field_path);
        let Some((counted, message)) = self.correlator.correlate(&subject, &cause, &message, first)
        else {
            return;
        };
        if counted.count > 1 {
            let patch = json!({
                "count": counted.count,
                "lastTimestamp": meta::time(at),
                "message": message
            });
            let patched = api
                .patch::<Event>(&Key::new(key.namespace(), &counted.name), &patch)
                .await;
            if !patched.is_err_and(|error| error.is_not_found()) {
                return;
            }
        }
        let event = Event {
            metadata: meta::named(key.namespace(), &counted.name),
            involved_object: object,
            type_: Some(kind.to_owned()),
            reason: Some(reason),
            message: Some(message),
            count: Some(counted.count),
            first_timestamp: Some(meta::time(counted.first)),
            last_timestamp: Some(meta::time(at)),
            source: Some(EventSource {
                component: Some(component.clone()),
                host: host.clone(),
            }),
            reporting_component: Some(component.clone()),
            reporting_instance: host.clone(),
            ..Event::default()
        };
        drop(api.create(&event).await);
    }

    /// Writes an event of `events.k8s.io`. Two events are the same if they have one reason and are
    /// about the same resource version of an object, whatever their messages. The first repeat is
    /// written at once. Later ones stay in memory until the series goes quiet or has run for long.
    async fn write_series(&mut self, occurrence: Occurrence) {
        let key = self.name(&occurrence);
        let Occurrence {
            source,
            object,
            kind,
            reason,
            mut message,
            at,
            action,
        } = occurrence;
        let Source {
            api,
            component,
            queue,
            ..
        } = &*source.0;
        let fresh = || Series {
            key: key.clone(),
            count: 0,
            last: at,
            written: at,
        };
        let sameness = format!(
            "{component} {reason} {:?} {:?}",
            object.uid, object.resource_version
        );
        let series = self
            .series
            .entry(&sameness, || Arc::new(Mutex::new(fresh())))
            .clone();
        let count = {
            let mut series = series.lock();
            if series.count == 0 || at.duration_since(series.last).unsigned_abs() > SERIES_QUIET {
                *series = fresh();
            }
            series.count += 1;
            series.last = at;
            series.count
        };
        if count == 2 {
            queue
                .0
                .tasks
                .spawn("events", follow_series(source.clone(), series));
        } else if count == 1 {
            message.truncate(message.floor_char_boundary(LONGEST_NOTE));
            let event = SeriesEvent {
                metadata: meta::named(key.namespace(), key.name()),
                regarding: Some(object),
                type_: Some(kind.to_owned()),
                reason: Some(reason),
                note: Some(message),
                action: action.map(str::to_owned),
                event_time: Some(MicroTime(at)),
                reporting_controller: Some(component.clone()),
                reporting_instance: Some(component.clone()),
                ..SeriesEvent::default()
            };
            drop(api.create(&event).await);
        }
    }
}

/// Writes the count of a series when it is due, until the series ends or a new one takes its place.
async fn follow_series(source: Recorder, series: Arc<Mutex<Series>>) {
    let Source { api, queue, .. } = &*source.0;
    let key = series.lock().key.clone();
    let mut flushed = 0;
    loop {
        let now = queue.0.clock.now();
        let Series {
            key: current,
            count,
            last,
            written,
        } = series.lock().clone();
        if current != key {
            return;
        }
        let is_due = flushed == 0 || now.duration_since(written) >= SERIES_REFRESH;
        let quiet_in = meta::remaining(now, last, SERIES_QUIET.as_secs().cast_signed());
        if count > flushed && (is_due || quiet_in.is_none()) {
            flushed = count;
            series.lock().written = now;
            let patch = json!({"series": {"count": count, "lastObservedTime": MicroTime(last)}});
            drop(api.patch::<SeriesEvent>(&key, &patch).await);
        }
        let Some(quiet_in) = quiet_in else { return };
        tokio::time::sleep(quiet_in).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn say(correlator: &mut Correlator, second: i64, message: &str) -> Option<(i32, String)> {
        let first = Counted {
            name: format!("e{second}"),
            count: 0,
            first: Timestamp::from_second(second).unwrap(),
        };
        correlator
            .correlate("pod", "Failed", message, first)
            .map(|(counted, message)| (counted.count, message))
    }

    #[test]
    fn the_tenth_different_message_starts_a_combined_event() {
        let mut correlator = Correlator::default();
        let said: Vec<_> = (0..11)
            .filter_map(|n| say(&mut correlator, n, &format!("m{n:02}")))
            .collect();
        assert_eq!(said[8], (1, "m08".to_owned()));
        assert_eq!(
            said[9],
            (1, "(combined from similar events): m09".to_owned())
        );
        assert_eq!(
            said[10],
            (2, "(combined from similar events): m10".to_owned())
        );
        assert_eq!(
            say(&mut correlator, 700, "later"),
            Some((1, "later".to_owned()))
        );
    }

    #[test]
    fn after_a_burst_of_25_one_event_passes_in_five_minutes_with_the_full_count() {
        let mut correlator = Correlator::default();
        assert_eq!(
            (0..40)
                .filter_map(|_| say(&mut correlator, 0, "same"))
                .count(),
            25
        );
        assert_eq!(say(&mut correlator, 299, "same"), None);
        assert_eq!(
            say(&mut correlator, 301, "same"),
            Some((42, "same".to_owned()))
        );
    }
}
