//! The fold behind the live figures. `apply` runs for every request, so it only counts and keeps
//! references; `snapshot` does the arithmetic.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::audit::Circumstances;
use super::scope::{KeptEvent, ScopeFold, newest_levels};
use super::{Flow, Note, Row, Snapshot, Totals};
use crate::traffic::text::counted;
use crate::traffic::{
    Arrival, Attempt, AttemptId, Author, Command, Event, Micros, Outcome, RunInfo, State,
};

const MOST_ROWS: usize = 2_000;
const MOST_NOTES: usize = 200;
const MOST_OPEN: usize = 100_000;
const MOST_SCOPES: usize = 200;
/// Where the scopes past [`MOST_SCOPES`] are counted.
const OTHER_SCOPES: &str = "other scopes";

#[derive(Debug, Clone)]
struct Open {
    scope: usize,
    began: Micros,
    reserved: u64,
}

#[derive(Debug, Clone, Default)]
pub(super) struct Live {
    /// How many events have been applied.
    events: u64,
    scopes: Vec<ScopeFold>,
    scope_numbers: FxHashMap<Arc<str>, usize>,
    open: FxHashMap<AttemptId, Open>,
    totals: Totals,
    rows: VecDeque<Row>,
    notes: VecDeque<Note>,
    /// An attempt that began before this may have ended unseen.
    last_gap: Micros,
}

impl Live {
    pub fn apply(&mut self, event: &Event) {
        if event.is_reset() {
            *self = Self { events: self.events, ..Self::default() };
        }
        self.events += 1;
        match event {
            Event::Begin(arrival) => self.begin(arrival),
            Event::End(outcome) => self.end(outcome),
            Event::Progress { at, id, delivered, headers, levels } => {
                if let Some(row) = self.row(*id) {
                    (row.delivered, row.heard_at) = (*delivered, *at);
                    if !headers.is_empty() {
                        row.head_at.get_or_insert(*at);
                    }
                }
                if let Some(open) = self.open.get(id) {
                    let (levels, headers) = (levels.clone(), headers.clone());
                    let kept = KeptEvent::Other { at: *at, levels, headers };
                    self.scopes[open.scope].observe(self.events, kept);
                }
            }
            Event::Checkpoint { at, state } => self.restate(*at, state),
            Event::Command { at, state, command, .. } => {
                if !matches!(command, Command::Mark { .. } | Command::Fault(_)) {
                    self.scopes.iter_mut().for_each(ScopeFold::forget_trends);
                }
                self.restate(*at, state);
            }
            Event::Gap { at, .. } => self.last_gap = *at,
            _ => {}
        }
        if let Some(text) = describe(event) {
            if self.notes.len() == MOST_NOTES {
                self.notes.pop_front();
            }
            self.notes.push_back(Note { at: event.at(), text });
        }
    }

    fn begin(&mut self, arrival: &Arc<Arrival>) {
        let flow = Flow { requests: 1, reserved: arrival.reserved, ..Flow::default() };
        let scope = self.scope_number(&arrival.scope);
        self.scopes[scope].begin(self.events, arrival, &flow);
        self.totals.add_flow(&flow);

        if self.open.len() >= MOST_OPEN {
            // Only ends lost from the events can fill it.
            self.open.retain(|id, _| arrival.id.abs_diff(*id) < MOST_OPEN as u64 / 2);
        }
        self.open.insert(arrival.id, Open { scope, began: arrival.at, reserved: arrival.reserved });
        if self.rows.len() == MOST_ROWS {
            self.rows.pop_front();
        }
        let attempt = Attempt { arrival: arrival.clone(), outcome: None };
        let heard_at = arrival.at;
        self.rows.push_back(Row { attempt, delivered: 0, head_at: None, heard_at, link: None });
    }

    fn end(&mut self, outcome: &Arc<Outcome>) {
        let Some(open) = self.open.remove(&outcome.id) else { return };
        let usage = outcome.usage.unwrap_or_default();
        let flow = Flow {
            refusals: outcome.refusal.is_some().into(),
            input: usage.input,
            output: usage.output,
            settled: open.reserved,
            unused: open.reserved.saturating_sub(usage.total()),
            estimated: usage.estimated,
            ..Flow::default()
        };
        self.scopes[open.scope].end(self.events, outcome, &flow);
        self.totals.add_flow(&flow);
        self.totals.add_outcome(outcome);
        if let Some(row) = self.row(outcome.id) {
            (row.delivered, row.head_at) = (outcome.delivered, outcome.head_at);
            row.attempt.outcome = Some(outcome.clone());
        }
    }

    fn restate(&mut self, at: Micros, state: &State) {
        for scope in &mut self.scopes {
            if state.scopes.iter().all(|stated| stated.scope != *scope.name()) {
                scope.restate(self.events, at, &[]);
            }
        }
        for stated in &state.scopes {
            let scope = self.scope_number(&stated.scope);
            self.scopes[scope].restate(self.events, at, &stated.levels);
        }
    }

    fn scope_number(&mut self, name: &Arc<str>) -> usize {
        if let Some(number) = self.scope_numbers.get(name) {
            return *number;
        }
        let number = self.scopes.len().min(MOST_SCOPES);
        if number < MOST_SCOPES {
            self.scope_numbers.insert(name.clone(), number);
            self.scopes.push(ScopeFold::new(name.clone()));
        } else if self.scopes.len() == MOST_SCOPES {
            self.scopes.push(ScopeFold::new(OTHER_SCOPES.into()));
        }
        number
    }

    /// Ids count up by one, so the row is nearly always where the first guess puts it.
    fn row(&mut self, id: AttemptId) -> Option<&mut Row> {
        let behind = self.rows.back()?.id().saturating_sub(id) as usize;
        let guess = (self.rows.len() - 1).checked_sub(behind);
        let index = guess
            .filter(|index| self.rows[*index].id() == id)
            .or_else(|| self.rows.binary_search_by_key(&id, Row::id).ok())?;
        self.rows.get_mut(index)
    }

    pub fn events(&self) -> u64 {
        self.events
    }

    pub fn snapshot(&self, info: &RunInfo, circumstances: &Circumstances, now: Micros) -> Snapshot {
        let mut in_flight = vec![0; self.scopes.len()];
        for open in self.open.values().filter(|open| open.began >= self.last_gap) {
            in_flight[open.scope] += 1;
        }
        let limiters = newest_levels(&self.scopes);
        let levels = self.scopes.iter().map(|scope| scope.levels(&limiters, now)).collect();
        Snapshot {
            info: info.clone(),
            now,
            state: State { scopes: levels, ..circumstances.state_at(now) },
            scopes: (self.scopes.iter().zip(&in_flight))
                .map(|(scope, in_flight)| scope.snapshot(&limiters, *in_flight, now))
                .collect(),
            totals: Totals { in_flight: in_flight.iter().sum(), ..self.totals.clone() },
            rows: self.rows.iter().cloned().collect(),
            notes: self.notes.iter().cloned().collect(),
            notices: circumstances.notices.all(),
            events: self.events,
            lost_events: circumstances.lost_events,
            ..Snapshot::default()
        }
    }
}

fn describe(event: &Event) -> Option<String> {
    Some(match event {
        Event::Command { by: Author::User, command, .. } => command.to_string(),
        Event::Command { by, command, .. } => format!("{command} ({by})"),
        Event::AppStart { program, .. } => format!("{program} started"),
        Event::AppEnd { stopped: true, .. } => "the app was stopped".to_owned(),
        Event::AppEnd { code: Some(code), .. } => format!("the app exited with code {code}"),
        Event::AppEnd { .. } => "the app was ended by a signal".to_owned(),
        Event::Gap { lost: lost @ 1.., .. } => {
            format!("{} missing here", counted(*lost, "event"))
        }
        _ => return None,
    })
}
