//! A plan as people read it.

use std::fmt::{self, Write};

use kubestage_sim::Span;

use super::Plan;
use super::nodes::{NodeCost, Update};
use super::outages::Outage;
use crate::cli::table;

/// A real cluster has dozens of operators with one replica. `--json` has them all.
const OUTAGES_SHOWN: usize = 20;

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut nodes: Vec<&NodeCost> = self.nodes.iter().collect();
        nodes.sort_by(|a, b| a.start.unwrap_or(f64::MAX).total_cmp(&b.start.unwrap_or(f64::MAX)));
        let header = ["NODE", "POOL", "DRAINS", "REBOOTS", "START", "END", "CAUSE"];
        f.write_str(&table(header, nodes.into_iter().flat_map(rows)))?;

        section(f, "Blocked by", self.blockers.iter().map(ToString::to_string))?;
        section(f, "Without any replica", self.outage_lines().into_iter())?;
        section(f, "Not modelled, in the change", self.ignored_in_change.iter().cloned())?;
        let elsewhere = &self.ignored[self.ignored_in_change.len()..];
        section(f, "Not modelled, in the cluster", (!elsewhere.is_empty()).then(|| elsewhere.join(", ")).into_iter())?;
        section(f, "Assumed", self.assumptions.iter().cloned())?;
        write!(f, "\n{}", self.summary())
    }
}

impl Plan {
    pub(super) fn summary(&self) -> String {
        let total = |count: fn(&NodeCost) -> u32| self.nodes.iter().map(count).sum::<u32>() as usize;
        let cost = format!(
            "{}, {} and {} stopped",
            counted(total(|node| node.drains), "drain"),
            counted(total(|node| node.reboots), "reboot"),
            counted(self.stopped_pods, "pod"),
        );
        let (release, time) = (&self.release, span(self.seconds));
        match self.completes {
            true => format!("On {release}, the change completes in {time}, with {cost}."),
            false => format!("On {release}, the change does not complete. It stops after {time}, with {cost}."),
        }
    }

    /// Those that never come back first, and the platform's own last.
    fn outage_lines(&self) -> Vec<String> {
        let mut outages: Vec<&Outage> = self.outages.iter().collect();
        outages.sort_by_key(|outage| (outage.comes_back, outage.workload.contains(" openshift-")));
        let line = |Outage { workload, times, seconds, comes_back }: &Outage| match (comes_back, times) {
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

/// A row for the node, and one more for each further update.
fn rows(node: &NodeCost) -> Vec<[String; 7]> {
    let mut causes: Vec<String> = node.updates.iter().map(describe).collect();
    let of_updates = |cause: &&String| node.updates.iter().any(|update| update.causes.contains(cause));
    causes.extend(node.causes.iter().filter(|cause| !of_updates(cause)).cloned());
    let mut causes = causes.into_iter();
    let time = |seconds: Option<f64>| seconds.map_or_else(|| "-".to_owned(), |seconds| span(seconds).to_string());
    let first = [
        node.name.clone(),
        node.pool.clone().unwrap_or_else(|| "-".to_owned()),
        node.drains.to_string(),
        node.reboots.to_string(),
        time(node.start),
        if node.start.is_some() && node.end.is_none() { "never".to_owned() } else { time(node.end) },
        causes.next().unwrap_or_default(),
    ];
    let further = causes.map(|cause| {
        let mut row: [String; 7] = Default::default();
        row[6] = format!("then {cause}");
        row
    });
    std::iter::once(first).chain(further).collect()
}

fn describe(update: &Update) -> String {
    let causes = if update.causes.is_empty() { "no difference".to_owned() } else { update.causes.join("; ") };
    if update.reboots { causes } else { format!("{causes} (no reboot)") }
}

fn section(f: &mut fmt::Formatter<'_>, heading: &str, lines: impl Iterator<Item = String>) -> fmt::Result {
    let mut text = String::new();
    lines.into_iter().try_for_each(|line| writeln!(text, "  {}", line.replace('\n', "\n    ")))?;
    if text.is_empty() { Ok(()) } else { write!(f, "\n{heading}:\n{text}") }
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn span(seconds: f64) -> Span {
    Span::from_secs(seconds.round() as u64)
}
