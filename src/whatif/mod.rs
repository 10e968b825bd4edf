//! A recording's calls, run again through the engine on virtual time with something changed.
//!
//! Wherever the imagined run meets just what the recorded one met, its client does just what was
//! recorded. Only past that point does it follow the habits learnt from the recording. So with
//! nothing changed the recording comes out again. `docs/whatif.md` describes the model.
//!
//! `builder` folds the events into a [`Recording`], with its `conditions` (the limits and faults over
//! time) and each client's `starts` and `retries`. `run` plays that through the engine with
//! [`Changes`]. `recommend` searches among such runs, and `incident` makes a preset instead.

mod assumptions;
mod builder;
mod calibration;
mod changes;
mod conditions;
mod coverage;
mod header_limits;
mod incident;
mod patterns;
mod recommend;
mod recording;
mod reply;
mod retries;
mod run;
mod starts;
mod statistics;
mod steered;
#[cfg(test)]
mod tests;

pub use builder::RecordingBuilder;
pub use changes::Changes;
pub use coverage::check_preset;
pub use incident::{Incident, incident, series};
pub use recommend::{Incurable, Recommendation, Recommendations, Remedy, failed_calls, recommend};
pub use recording::Recording;

use crate::ledger::audit::Report;

/// An imagined run.
#[derive(Debug, Clone, PartialEq)]
pub struct Estimate {
    pub report: Report,
    /// What the estimate takes for granted, and what the recording could not show.
    pub assumptions: Vec<String>,
    /// The lengths of the recorded replies say nothing about real ones.
    pub simulated: bool,
}

pub fn imagine(recording: &Recording, changes: &Changes) -> Estimate {
    let (report, retries_cut_off) = run::report(recording, changes);
    let mut assumptions = assumptions::of(recording, changes);
    if retries_cut_off {
        assumptions.push("Retries piled up so far that the later ones were left out.".into());
    }
    Estimate { report, assumptions, simulated: recording.has_simulated_replies() }
}
