//! Turns the `tracing` events of a program into its container's log.
//!
//! A program runs inside a span that carries its container's log. The layer [`ContainerLogs`]
//! writes an event to that log if it happens inside the span, at level INFO or above. The fakes'
//! own events are at level DEBUG, so they stay out of the log.

use std::cell::Cell;
use std::fmt::{self, Write};

use tracing::field::{Field, Visit};
use tracing::{Event, Level, Span, Subscriber, span};
use tracing_subscriber::Layer;
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::LookupSpan;

use crate::host::Log;

thread_local! {
    /// Hands the log from [`span`] to the layer while the span is made. A span's fields cannot hold
    /// such a value.
    static OPENING: Cell<Option<Log>> = const { Cell::new(None) };
}

/// A span whose events go to `log`.
pub(super) fn span(log: &Log, container: &str) -> Span {
    OPENING.set(Some(log.clone()));
    let span = tracing::error_span!(parent: None, "container", container);
    OPENING.set(None);
    span
}

/// A `tracing` layer that writes each event at level INFO or above to the log of the container that
/// it came from.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct ContainerLogs;

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for ContainerLogs {
    fn on_new_span(&self, _: &span::Attributes<'_>, id: &span::Id, context: Context<'_, S>) {
        if let Some((log, span)) = OPENING.take().zip(context.span(id)) {
            span.extensions_mut().insert(log);
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        let level = *event.metadata().level();
        if level > Level::INFO {
            return;
        }
        let mut spans = context.event_scope(event).into_iter().flatten();
        if let Some(log) = spans.find_map(|span| span.extensions().get::<Log>().cloned()) {
            let mut line = Line::default();
            event.record(&mut line);
            log.write(&format!("{level} {}{}", line.message, line.fields));
        }
    }
}

#[derive(Default)]
struct Line {
    message: String,
    fields: String,
}

impl Visit for Line {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let _ = match field.name() {
            "message" => write!(self.message, "{value:?}"),
            name => write!(self.fields, " {name}={value:?}"),
        };
    }
}
