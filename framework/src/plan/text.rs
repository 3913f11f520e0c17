//! Prints a plan for people.
//!
//! A table has the nodes in the order in which they are updated, each with its causes. Sections for
//! blockers, outages, what is not modelled and what was assumed follow, and then one sentence that
//! sums it up.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use kubestage_sim::Span;

use super::Plan;
use super::nodes::{NodeCost, Update};
use super::outages::Outage;
use crate::system::table;

/// A real cluster has dozens of operators with one replica. `--json` has them all.
const OUTAGES_SHOWN: usize = 20;
const CAUSE_WIDTH: usize = 80;
const LIST_WIDTH: usize = 118;

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut nodes: Vec<&NodeCost> = self.nodes.iter().collect();
        nodes.sort_by(|a, b| {
            a.start
                .unwrap_or(f64::MAX)
                .total_cmp(&b.start.unwrap_or(f64::MAX))
        });
        let header = ["NODE", "POOL", "DRAINS", "REBOOTS", "START", "END", "CAUSE"];
        f.write_str(&table(header, rows(&nodes).into_iter()))?;

        section(
            f,
            "Blocked by",
            self.blockers.iter().map(ToString::to_string),
        )?;
        section(f, "Without any replica", self.outage_lines().into_iter())?;
        section(
            f,
            "Not modelled, in the change",
            self.ignored_in_change.iter().cloned(),
        )?;
        let elsewhere = &self.ignored[self.ignored_in_change.len()..];
        let elsewhere = wrap(&elsewhere.join(", "), LIST_WIDTH)
            .into_iter()
            .filter(|line| !line.is_empty());
        section(f, "Not modelled, in the cluster", elsewhere)?;
        section(f, "Assumed", self.assumptions.iter().cloned())?;
        write!(f, "\n{}", self.summary())
    }
}

impl Plan {
    pub(crate) fn summary(&self) -> String {
        let total =
            |count: fn(&NodeCost) -> u32| self.nodes.iter().map(count).sum::<u32>() as usize;
        let cost = format!(
            "{}, {} and {} stopped",
            counted(total(|node| node.drains), "drain"),
            counted(total(|node| node.reboots), "reboot"),
            counted(self.stopped_pods, "pod"),
        );
        let release = &self.release;
        let time = span(self.seconds);
        match self.completes {
            true => format!("On {release}, the change completes in {time}, with {cost}."),
            false => format!(
                "On {release}, the change does not complete. It stops after {time}, with {cost}."
            ),
        }
    }

    /// A line for each outage. The workloads that never come back are first, and the platform's own
    /// are last.
    fn outage_lines(&self) -> Vec<String> {
        let mut outages: Vec<&Outage> = self.outages.iter().collect();
        outages.sort_by_key(|outage| (outage.comes_back, outage.workload.contains(" openshift-")));
        let line = |Outage {
                        workload,
                        times,
                        seconds,
                        comes_back,
                    }: &Outage| match (comes_back, times) {
            (false, _) => format!("{workload}, for good"),
            (true, 1) => format!("{workload}, for {}", span(*seconds)),
            (true, _) => format!("{workload}, {times} times, for {} in all", span(*seconds)),
        };
        let mut lines: Vec<String> = outages.into_iter().map(line).collect();
        if lines.len() > OUTAGES_SHOWN {
            let more = lines.split_off(OUTAGES_SHOWN).len();
            lines.push(format!("and {more} more, which --json has"));
        }
        lines
    }
}

/// A row for each node, and one more for each further line of its causes.
fn rows(nodes: &[&NodeCost]) -> Vec<[String; 7]> {
    let time = |seconds: Option<f64>| {
        seconds.map_or_else(|| "-".to_owned(), |seconds| span(seconds).to_string())
    };
    let mut first_with: BTreeMap<Vec<String>, &str> = BTreeMap::new();
    let mut rows = Vec::new();
    for node in nodes {
        let mut causes = cause_lines(node);
        let first = *first_with.entry(causes.clone()).or_insert(&node.name);
        if causes.len() > 1 && first != node.name {
            causes = vec![format!("the same as {first}")];
        }
        let mut causes = causes.into_iter();
        rows.push([
            node.name.clone(),
            node.pool.clone().unwrap_or_else(|| "-".to_owned()),
            node.drains.to_string(),
            node.reboots.to_string(),
            time(node.start),
            if node.start.is_some() && node.end.is_none() {
                "never".to_owned()
            } else {
                time(node.end)
            },
            causes.next().unwrap_or_default(),
        ]);
        for cause in causes {
            let mut row: [String; 7] = Default::default();
            row[6] = cause;
            rows.push(row);
        }
    }
    rows
}

/// Each cause starts a line, and each update after the first starts with `then`.
fn cause_lines(node: &NodeCost) -> Vec<String> {
    let mut causes = Vec::new();
    for update in &node.updates {
        let mut own = describe(update);
        if !causes.is_empty() {
            own[0].insert_str(0, "then ");
        }
        causes.extend(own);
    }
    let is_of_an_update = |cause: &&String| {
        node.updates
            .iter()
            .any(|update| update.causes.contains(cause))
    };
    causes.extend(
        node.causes
            .iter()
            .filter(|cause| !is_of_an_update(cause))
            .cloned(),
    );
    causes
        .iter()
        .flat_map(|cause| wrap(cause, CAUSE_WIDTH))
        .collect()
}

/// The causes of an update. There is always at least one line.
fn describe(update: &Update) -> Vec<String> {
    let causes = if update.causes.is_empty() {
        vec!["no difference".to_owned()]
    } else {
        update.causes.clone()
    };
    let suffix = if update.reboots { "" } else { " (no reboot)" };
    causes.into_iter().map(|cause| cause + suffix).collect()
}

/// Breaks only at spaces, so that paths and names can be searched for.
fn wrap(text: &str, width: usize) -> Vec<String> {
    let options = textwrap::Options::new(width)
        .subsequent_indent("  ")
        .break_words(false);
    let options = options.word_splitter(textwrap::WordSplitter::NoHyphenation);
    textwrap::wrap(text, options)
        .into_iter()
        .map(String::from)
        .collect()
}

fn section(
    f: &mut fmt::Formatter<'_>,
    heading: &str,
    lines: impl Iterator<Item = String>,
) -> fmt::Result {
    let mut text = String::new();
    lines
        .into_iter()
        .try_for_each(|line| writeln!(text, "  {}", line.replace('\n', "\n    ")))?;
    if text.is_empty() {
        Ok(())
    } else {
        write!(f, "\n{heading}:\n{text}")
    }
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn span(seconds: f64) -> Span {
    Span::from_secs(seconds.round() as u64)
}
