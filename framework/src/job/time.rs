//! Chooses the clock of a run.
//!
//! A run is on virtual time unless the scenario asks for real time, the backend is a real one, or
//! it has processes and this machine refuses what they need for virtual time. In the last two cases
//! the report may get a note.

use std::sync::LazyLock;

use kubestage_process::{Error, Supervisor};

use super::Settings;
use crate::{outcome::ClockKind, scenario::Scenario};

/// Why processes cannot keep virtual time on this machine, if they cannot. That is found out once.
static REFUSAL: LazyLock<Option<Error>> = LazyLock::new(|| Supervisor::check_virtual_time().err());

/// The clock of a run of `scenario`, with a note if that is less than it asks for.
pub(super) fn choose(scenario: &Scenario, settings: &Settings) -> (ClockKind, Option<String>) {
    if scenario.clock == ClockKind::Real {
        return (ClockKind::Real, None);
    }
    if settings.backend.is_real() {
        let note = "a real control plane keeps real time, so the processes do too, and `for` and `sleep` last in full; \
                    the emulator backend has virtual time";
        return (
            ClockKind::Real,
            scenario.has_lasting_processes().then(|| note.to_owned()),
        );
    }
    if scenario.has_processes()
        && let Some(refusal) = &*REFUSAL
    {
        return (ClockKind::Real, Some(fallback_note(refusal)));
    }
    (ClockKind::Virtual, None)
}

pub(super) fn fallback_note(cause: &dyn std::fmt::Display) -> String {
    format!("no virtual time, so every wait takes as long as it says: {cause}")
}
