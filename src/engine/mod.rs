//! Settings and limiter state. Requests and commands go in; decisions and events come out.
//!
//! It has no clock and no I/O, so the live proxy and `whatif` run the very same code. Callers give
//! it times that never decrease, and it emits events in that order.

mod admit;
mod answer;
mod cache;
mod chain;
mod charge;
mod commands;
mod decision;
mod hold;
mod meters;
mod ticket;

use std::collections::VecDeque;
use std::sync::Arc;

use jiff::Timestamp;

use crate::fault::Faults;
use crate::traffic::{AttemptId, Event, Micros, Settings, State, Step, Urls};
pub use admit::Admission;
pub use answer::{Answer, Extras};
use cache::PromptCache;
use chain::{Link, Served};
pub use decision::{Decision, Spoil};
use hold::Held;
use meters::Meters;
pub use ticket::Ticket;

/// Events that may wait to be taken, where a state counts once for each of its scopes. Past this they
/// are counted and dropped; accounting never is.
const MOST_WAITING_EVENTS: usize = 200_000;

pub struct Engine {
    seed: u64,
    /// The presets as they were loaded, for `Reset`.
    loaded: Settings,
    /// Its `faults` and `timeline` are empty: the fields below hold what is left of them.
    settings: Settings,
    /// No request has come since they were loaded.
    presets_are_untried: bool,
    faults: Faults,
    timeline: VecDeque<Step>,
    timeline_start: Option<Micros>,
    meters: Meters,
    chain: Arc<[Link]>,
    held: Held,
    served: Served,
    cache: PromptCache,
    last_id: AttemptId,
    in_flight: u64,
    /// Requests since the start or the last reset. With the seed, it decides all that is random.
    sequence: u64,
    next_due: Option<Micros>,
    events: Vec<Event>,
    waiting: usize,
    lost_events: u64,
}

impl Engine {
    /// `epoch` is the UTC time of `Micros::ZERO`.
    pub fn new(settings: Settings, seed: u64, epoch: Timestamp) -> Self {
        let mut engine = Self {
            seed,
            loaded: Settings::default(),
            settings: Settings::default(),
            presets_are_untried: false,
            faults: Faults::default(),
            timeline: VecDeque::new(),
            timeline_start: None,
            meters: Meters::new(epoch),
            chain: Arc::default(),
            held: Held::default(),
            served: Served::default(),
            cache: PromptCache::default(),
            last_id: 0,
            in_flight: 0,
            sequence: 0,
            next_due: None,
            events: Vec::new(),
            waiting: 0,
            lost_events: 0,
        };
        engine.load(settings, Micros::ZERO);
        engine.checkpoint(Micros::ZERO);
        engine.tell_notes(&engine.settings.notes.clone(), Micros::ZERO);
        engine
    }

    /// The URLs that the presets want intercepted.
    pub fn watch(&self) -> &Urls {
        &self.settings.watch
    }

    /// Adds an event that happened outside the engine, in its place among the others.
    pub fn note(&mut self, event: Event) {
        self.advance(event.at());
        self.emit(event);
    }

    /// Moves the events so far to the end of `into`.
    pub fn take_events(&mut self, now: Micros, into: &mut Vec<Event>) {
        self.advance(now);
        into.append(&mut self.events);
        self.waiting = 0;
        if self.lost_events > 0 {
            into.push(Event::Gap { at: now, lost: std::mem::take(&mut self.lost_events) });
            into.push(Event::Checkpoint { at: now, state: self.state(now) });
        }
    }

    fn tell_notes(&mut self, notes: &[String], at: Micros) {
        for message in notes.iter().cloned() {
            self.emit(Event::Problem { at, message });
        }
    }

    fn emit(&mut self, event: Event) {
        if self.waiting < MOST_WAITING_EVENTS {
            self.waiting += 1 + event.state().map_or(0, |state| state.scopes.len());
            self.events.push(event);
        } else {
            self.lost_events += 1;
        }
    }

    /// Brings the limiters in line with the settings and faults, and describes the result.
    fn refreshed_state(&mut self, now: Micros) -> Arc<State> {
        self.meters.replan(&self.settings.limits, &self.faults, now);
        self.chain = self.line_up();
        let next_step = self.timeline_start.zip(self.timeline.front());
        let next_step = next_step.map(|(start, step)| start + step.time.0);
        let due = [next_step, self.faults.next_expiry(), self.meters.next_reallocation()];
        self.next_due = due.into_iter().flatten().min();
        self.state(now)
    }

    fn checkpoint(&mut self, at: Micros) {
        let state = self.refreshed_state(at);
        self.emit(Event::Checkpoint { at, state });
    }

    fn state(&mut self, now: Micros) -> Arc<State> {
        /// A long timeline would otherwise be repeated in every event that it causes.
        const STEPS_SHOWN: usize = 20;
        let mut state = State {
            presets: self.settings.presets.clone(),
            limits: self.settings.limits.clone(),
            pools: self.settings.pools.clone(),
            faults: self.faults.active(),
            watch: self.settings.watch.clone(),
            holds: self.settings.holds.clone(),
            mocks: self.settings.mocks.clone(),
            timeline: self.timeline.iter().take(STEPS_SHOWN).cloned().collect(),
            timeline_start: self.timeline_start,
            scopes: self.meters.scopes(now),
        };
        state.hide_keys();
        Arc::new(state)
    }
}

#[cfg(test)]
mod tests;
