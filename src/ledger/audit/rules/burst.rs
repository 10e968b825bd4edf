//! `burst`: the minute's calls fit the limit, but come too close together for a shorter window.

use crate::ledger::audit::end::End;
use crate::ledger::audit::finding::Proof;
use crate::ledger::audit::{Finding, Rule};
use crate::traffic::text::grouped;
use crate::traffic::{Arrival, Cause, Dimension, Micros, Origin};

/// First tries refused within a second. One caller that waits its turn never gets there.
const BURST: u64 = 5;

#[derive(Debug, Clone, Default)]
struct Minute {
    until: Micros,
    calls: u64,
    rpm: u64,
    refused: Proof,
    /// The end of the current second of refusals, and how many it holds.
    second: (Micros, u64),
    bunched: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Burst {
    minute: Minute,
    /// The bursts of earlier minutes, and the limit during the last of them.
    older: Proof,
    older_rpm: u64,
}

impl Burst {
    /// Takes a first try. `header_rpm` is the limit that the upstream states.
    pub fn end(&mut self, arrival: &Arrival, end: &End, header_rpm: Option<u64>, hammered: bool) {
        if arrival.at >= self.minute.until {
            (self.older, self.older_rpm) = self.total();
            self.minute = Minute { until: arrival.at + Micros::MINUTE, ..Minute::default() };
        }
        let minute = &mut self.minute;
        minute.calls += 1;
        if end.cause != Some(Cause::RequestsRate) {
            return;
        }
        let rpm = match end.origin {
            Origin::Limit => (arrival.levels.iter())
                .find(|level| level.dimension == Dimension::Rpm && level.window < Micros::MINUTE)
                .map(|level| level.configured),
            Origin::Upstream => header_rpm,
            _ => None,
        };
        let Some(rpm) = rpm else { return };
        if arrival.at >= minute.second.0 {
            minute.second = (arrival.at + Micros::SECOND, 0);
        }
        minute.second.1 += 1;
        minute.bunched = (minute.bunched || minute.second.1 >= BURST) && !hammered;
        minute.rpm = rpm;
        minute.refused.note(arrival.id);
    }

    fn total(&self) -> (Proof, u64) {
        let (mut proof, minute) = (self.older.clone(), &self.minute);
        if !minute.bunched || minute.calls > minute.rpm {
            return (proof, self.older_rpm);
        }
        proof.merge(&minute.refused);
        (proof, minute.rpm)
    }

    pub fn finding<'a>(scopes: impl Iterator<Item = &'a Self>) -> Option<Finding> {
        let (proof, rpm) = scopes.map(Self::total).max_by_key(|(proof, _)| proof.count)?;
        let message = format!(
            "The minute's calls fit within {} RPM, but came so close together that a shorter \
             window refused {}.",
            grouped(rpm),
            grouped(proof.any()?.count),
        );
        let spacing = Micros(Micros::MINUTE.0 / rpm.max(1));
        let fix = format!("Pace calls about {spacing} apart instead of starting them together.");
        Some(Finding::new(Rule::Burst, &proof, message, fix))
    }
}
