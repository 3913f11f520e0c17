//! Which clock a run is on.

use std::sync::LazyLock;

use kubestage_process::{Error, Supervisor};

use super::Settings;
use crate::scenario::{ClockKind, Scenario};

/// What this machine refuses that processes need in order to keep virtual time. It is tried once.
static REFUSAL: LazyLock<Option<Error>> = LazyLock::new(|| Supervisor::check_virtual_time().err());

/// The clock of a run of `scenario`, with a note if that is less than it asks for.
pub(super) fn choose(scenario: &Scenario, settings: &Settings) -> (ClockKind, Option<String>) {
    if scenario.clock == ClockKind::Real {
        return (ClockKind::Real, None);
    }
    if settings.backend.is_real() {
        let note = "a real control plane keeps real time, so the processes do too, and `for` and `sleep` last in full; \
                    the emulator backend has virtual time";
        return (ClockKind::Real, scenario.has_lasting_processes().then(|| note.to_owned()));
    }
    match scenario.has_processes().then(|| REFUSAL.as_ref()).flatten() {
        Some(refusal) => (ClockKind::Real, Some(fallback_note(refusal))),
        None => (ClockKind::Virtual, None),
    }
}

pub(super) fn fallback_note(cause: &dyn std::fmt::Display) -> String {
    format!("no virtual time, so every wait takes as long as it says: {cause}")
}
