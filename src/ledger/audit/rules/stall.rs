//! `no-timeout`: the app sat through a silent response.

use std::sync::Arc;

use crate::ledger::audit::finding::Proof;
use crate::ledger::audit::sdk::Sdk;
use crate::ledger::audit::{Finding, Rule};
use crate::traffic::text::counted;
use crate::traffic::{Arrival, FaultKind, Micros, Outcome};

/// An attempt in flight.
#[derive(Debug, Clone)]
pub struct InFlight {
    pub arrival: Arc<Arrival>,
    last_heard: Micros,
    longest_silence: Micros,
    /// Its app has ended, or we lost sight of it.
    closed: bool,
}

impl InFlight {
    pub fn new(arrival: Arc<Arrival>) -> Self {
        Self { last_heard: arrival.at, arrival, longest_silence: Micros::ZERO, closed: false }
    }

    pub fn hear(&mut self, at: Micros) {
        self.longest_silence = self.longest_silence.max(at - self.last_heard);
        self.last_heard = at;
    }

    /// Whether we hold it up. A real model may well think for minutes.
    fn is_stalled(&self) -> bool {
        !self.closed && matches!(self.arrival.fault, Some(FaultKind::Hang | FaultKind::StreamStall))
    }

    fn silence(&self, now: Micros) -> Micros {
        self.longest_silence.max(now - self.last_heard)
    }
}

#[derive(Debug, Clone, Default)]
pub struct Stalls {
    proof: Proof,
    sdk: Sdk,
    /// A stall was still within patience when the app was stopped.
    pub cut_short: bool,
}

impl Stalls {
    pub fn end(&mut self, flight: &InFlight, outcome: &Outcome, patience: Micros) {
        if flight.is_stalled() {
            self.add(flight, flight.silence(outcome.at), patience);
        } else if !flight.closed && outcome.delivered > 0 && outcome.finish.is_none() {
            // A real stream that fell silent in mid-reply and never went on.
            self.add(flight, outcome.at - outcome.last_byte_at.unwrap_or(outcome.at), patience);
        }
    }

    /// Judges an attempt that has not ended.
    pub fn watch(&mut self, flight: &InFlight, now: Micros, patience: Micros) {
        if flight.is_stalled() {
            self.cut_short |= !self.add(flight, flight.silence(now), patience);
        }
    }

    pub fn close(&mut self, flight: &mut InFlight, now: Micros, patience: Micros) {
        self.watch(flight, now, patience);
        flight.closed = true;
    }

    fn add(&mut self, flight: &InFlight, silence: Micros, patience: Micros) -> bool {
        if silence > patience {
            self.proof.note(flight.arrival.id);
            self.sdk = Sdk::of(&flight.arrival);
        }
        silence > patience
    }

    pub fn finding(&self, patience: Micros) -> Option<Finding> {
        let attempts = counted(self.proof.any()?.count, "attempt");
        let message = format!("The app sat through over {patience} of silence on {attempts}.");
        let fix = format!("In {}, {}.", self.sdk.name(), self.sdk.timeout_advice());
        Some(Finding::new(Rule::NoTimeout, &self.proof, message, fix))
    }
}
