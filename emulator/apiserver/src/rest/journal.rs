//! A node's journal, as `oc adm node-logs` asks for it through the node's proxy.
//!
//! On a real cluster the kubelet answers, with the output of `journalctl`. Here the lines come from
//! the source that the server was given. `oc` has its own names for most parameters, and both sets
//! are taken.
//!
//! Upstream: `k8s.io/kubernetes/pkg/kubelet/kubelet_server_journal.go`.
//!
//! Differences: The journal spans all boots, so `boot` is refused. So are most output formats.

use http::Response;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, civil};
use kubestage_sim::Body;
use regex::{Regex, RegexBuilder};

use crate::call::Call;
use crate::format::response;
use crate::request::Query;
use crate::state::JournalLine;
use crate::status::{ApiError, Result};

/// Whether a request to a node's proxy is for its journal. `path` is what follows `proxy`.
pub(super) fn is_asked_for(call: &Call, path: &str) -> bool {
    let names_units = path.trim_end_matches('/') == "/logs" && call.query.find("query").is_some();
    call.resource.plural == "nodes" && (path == "/logs/journal" || names_units)
}

/// Returns `None` if the server has no journal of that node.
pub(super) fn read(call: &Call) -> Result<Option<Response<Body>>> {
    let Some(mut lines) = (call.server.node_journals)(call.name) else {
        return Ok(None);
    };
    let filter = Filter::read(call.query, call.server.clock.now())?;
    lines.retain(|line| filter.takes(line));
    let skipped = filter
        .tail
        .map_or(0, |tail| lines.len().saturating_sub(tail));
    let show = |JournalLine {
                    time,
                    unit,
                    message,
                }: &JournalLine| match filter.is_bare {
        true => format!("{message}\n"),
        false => format!(
            "{} {} {unit}: {message}\n",
            time.strftime("%b %d %H:%M:%S%.6f"),
            call.name
        ),
    };
    let text: String = lines[skipped..].iter().map(show).collect();
    Ok(Some(response(200, "text/plain; charset=utf-8", text)))
}

struct Filter<'a> {
    /// The units to show, without `.service`. An empty list shows all.
    units: Vec<&'a str>,
    pattern: Option<Regex>,
    since: Option<Timestamp>,
    until: Option<Timestamp>,
    tail: Option<usize>,
    /// Whether only the messages are shown.
    is_bare: bool,
}

impl<'a> Filter<'a> {
    fn read(query: &'a Query, now: Timestamp) -> Result<Self> {
        let either = |names: [&str; 2]| names.into_iter().find_map(|name| query.find(name));
        let output = query.get("output");
        if !["", "short", "short-precise", "cat"].contains(&output) {
            return Err(ApiError::bad_request(format_args!(
                "kubestage does not model the output format {output:?}"
            )));
        }
        if query.find("boot").is_some() {
            return Err(ApiError::bad_request(
                "kubestage does not model `boot`: its journal spans all boots",
            ));
        }
        let ignores_case = query.switch("case-sensitive") == Some(false);
        let compile = |pattern| {
            RegexBuilder::new(pattern)
                .case_insensitive(ignores_case)
                .build()
        };
        let units = query.all("unit").chain(query.all("query"));
        Ok(Self {
            units: units
                .map(|unit| unit.trim_end_matches(".service"))
                .collect(),
            pattern: either(["grep", "pattern"])
                .map(compile)
                .transpose()
                .map_err(ApiError::bad_request)?,
            since: either(["since", "sinceTime"])
                .map(|text| moment(text, now))
                .transpose()?,
            until: either(["until", "untilTime"])
                .map(|text| moment(text, now))
                .transpose()?,
            tail: query
                .int("tail")?
                .or(query.int("tailLines")?)
                .and_then(|count| count.try_into().ok()),
            is_bare: output == "cat",
        })
    }

    fn takes(&self, line: &JournalLine) -> bool {
        (self.units.is_empty() || self.units.contains(&line.unit.as_str()))
            && self
                .pattern
                .as_ref()
                .is_none_or(|pattern| pattern.is_match(&line.message))
            && self.since.is_none_or(|since| line.time >= since)
            && self.until.is_none_or(|until| line.time <= until)
    }
}

/// A time such as `2025-01-01T10:00:00Z`, `2025-01-01 10:00:00` or `-10m`.
fn moment(text: &str, now: Timestamp) -> Result<Timestamp> {
    let in_utc = || {
        TimeZone::UTC
            .to_timestamp(text.parse::<civil::DateTime>().ok()?)
            .ok()
    };
    let from_now = || now.checked_add(text.parse::<SignedDuration>().ok()?).ok();
    let found = text.parse().ok().or_else(in_utc).or_else(from_now);
    found.ok_or_else(|| {
        ApiError::bad_request(format_args!(
            "{text:?} is no time like 2025-01-01 10:00:00 or -10m"
        ))
    })
}
