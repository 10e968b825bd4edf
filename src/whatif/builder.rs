//! The fold from a recording's events to a [`Recording`]. The audit groups its attempts into calls.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::calibration::calibrate;
use super::conditions::ConditionsBuilder;
use super::recording::{Answer, Attempt, Client, Recording, Request};
use super::reply::{Replies, without_words};
use super::retries::Habits;
use super::starts::Starts;
use crate::ledger::audit::Audit;
use crate::ledger::audit::end::End;
use crate::ledger::audit::sdk::Sdk;
use crate::ledger::audit::tracked::TrackedCall;
use crate::traffic::text::clip;
use crate::traffic::{Arrival, AttemptId, Event, Fingerprint, Micros, Outcome, RunInfo, Usage};

/// Any more share the last one's habits.
const MOST_CLIENTS: usize = 256;

#[derive(Default)]
pub struct RecordingBuilder {
    audit: Audit,
    conditions: ConditionsBuilder,
    calls: Calls,
}

#[derive(Default)]
struct Calls {
    recording: Recording,
    /// For each attempt: its id, which only rises, and the index of its call's first attempt.
    ids: Vec<AttemptId>,
    firsts: Vec<u32>,
    flights: FxHashMap<AttemptId, Flight>,
    requests: FxHashMap<u64, u32>,
    answers: FxHashMap<u64, u32>,
    clients: FxHashMap<u64, usize>,
    habits: Vec<Habits>,
    app_runs: u64,
}

struct Flight {
    arrival: Arc<Arrival>,
    index: usize,
    progress: Vec<(Micros, u32)>,
}

fn key(parts: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    parts.hash(&mut hasher);
    hasher.finish()
}

/// Attempts keep their counts in 32 bits.
fn narrow(number: u64) -> u32 {
    u32::try_from(number).unwrap_or(u32::MAX)
}

impl RecordingBuilder {
    pub fn apply(&mut self, event: &Event) {
        let Self { audit, conditions, calls } = self;
        // Only a damaged recording goes back in time.
        let now = event.at().max(calls.recording.end);
        calls.recording.end = now;
        audit.apply_and_settle(event, |call| calls.settle(call, now));
        conditions.apply(event, now);
        match event {
            Event::Begin(arrival) if calls.ids.last() < Some(&arrival.id) => {
                conditions.begin(arrival, calls.ids.len() as u32);
                calls.begin(arrival, audit.call_of(arrival.id), now);
            }
            Event::Progress { id, delivered, .. } => {
                if let Some(flight) = calls.flights.get_mut(id) {
                    flight.progress.push((now - flight.arrival.at, narrow(*delivered)));
                }
            }
            Event::End(outcome) => {
                if let Some(flight) = calls.flights.remove(&outcome.id) {
                    conditions.end(&flight.arrival, outcome, flight.index as u32);
                    calls.end(flight, outcome, now);
                }
            }
            Event::AppStart { .. } => calls.app_runs += 1,
            // As in the report, what came before no longer counts.
            _ if event.is_reset() => {
                *calls = Calls::default();
                calls.recording.end = now;
            }
            _ => {}
        }
    }

    pub fn finish(self, info: RunInfo) -> Recording {
        let Self { audit, conditions, mut calls } = self;
        let now = calls.recording.end;
        audit.open_calls().for_each(|call| calls.settle(call, now));
        let Calls { mut recording, firsts, habits, .. } = calls;
        (recording.info, recording.report, recording.conditions) =
            (info, audit.report(), conditions.finish());

        let mut by_call: Vec<u32> = (0..firsts.len() as u32).collect();
        by_call.sort_by_cached_key(|index| u64::from(firsts[*index as usize]));
        let mut start = 0;
        for indices in by_call.chunk_by(|a, b| firsts[*a as usize] == firsts[*b as usize]) {
            let client = recording.request(recording.attempt(indices[0])).client;
            recording.clients[client].calls.push(recording.calls.len() as u32);
            recording.calls.push(start);
            start += indices.len() as u32;
        }
        recording.attempts_by_call = by_call;
        for (index, habits) in habits.into_iter().enumerate() {
            let spans: Vec<_> =
                recording.clients[index].calls.iter().map(|c| recording.span(*c)).collect();
            let client = &mut recording.clients[index];
            (client.starts, client.policy) = (Starts::of(&spans), habits.policy());
        }
        calibrate(&mut recording);
        recording.replies = Replies::of(&recording);
        recording
    }
}

impl Calls {
    fn index(&self, id: AttemptId) -> Option<usize> {
        self.ids.binary_search(&id).ok()
    }

    fn begin(&mut self, arrival: &Arc<Arrival>, call: AttemptId, now: Micros) {
        let index = self.ids.len();
        self.ids.push(arrival.id);
        self.firsts.push(self.index(call).unwrap_or(index) as u32);
        let attempt = Attempt {
            at: now,
            fingerprint: arrival.fingerprint,
            call_id: arrival.call_id.unwrap_or(Fingerprint(0)),
            prefix: arrival.prefix.unwrap_or(Fingerprint(0)),
            request: self.request(arrival),
            retry_count: arrival.retry_count,
            connected: arrival.connected_at.map(|connected| narrow((now - connected).0)),
            input_estimate: narrow(arrival.input_estimate),
            cached_estimate: narrow(arrival.cached_estimate),
            ..Attempt::default()
        };
        self.recording.attempts.push(attempt);
        let flight = Flight { arrival: arrival.clone(), index, progress: Vec::new() };
        self.flights.insert(arrival.id, flight);
    }

    fn request(&mut self, arrival: &Arrival) -> u32 {
        let Arrival { method, path, api, target, sdk, output_cap, choices, .. } = arrival;
        let options =
            (output_cap, choices, arrival.stream, arrival.cache_marked, arrival.plain_http);
        let key = key((self.app_runs, method, path, api, target, sdk, options));
        if let Some(index) = self.requests.get(&key) {
            return *index;
        }
        let client = self.client(arrival);
        let (levels, body, fault, fault_id) = (Vec::new(), None, None, None);
        let arrival = Arrival { fault, fault_id, levels, body, ..arrival.clone() };
        self.recording.requests.push(Request { arrival, client });
        *self.requests.entry(key).or_insert(self.recording.requests.len() as u32 - 1)
    }

    fn client(&mut self, arrival: &Arrival) -> usize {
        let key = key((self.app_runs, &arrival.sdk, arrival.target.credential));
        let index = *self.clients.entry(key).or_insert(self.habits.len().min(MOST_CLIENTS - 1));
        if index == self.habits.len() {
            let sdk = Sdk::of(arrival);
            let name = match (sdk, &arrival.sdk) {
                (Sdk::Plain | Sdk::Numbering, Some(agent)) => clip(agent, 40),
                _ => sdk.name(),
            };
            self.recording.clients.push(Client { name: name.to_owned(), ..Client::default() });
            self.habits.push(Habits::new(sdk));
        }
        index
    }

    fn end(&mut self, Flight { arrival, index, progress }: Flight, outcome: &Outcome, now: Micros) {
        let answer = self.answer(&arrival, outcome);
        let (attempt, usage) =
            (&mut self.recording.attempts[index], outcome.usage.unwrap_or_default());
        (attempt.answer, attempt.took) = (Some(answer), now - attempt.at);
        attempt.used = [usage.input, usage.cached, usage.output].map(narrow);
        attempt.delivered = narrow(outcome.delivered);
        let first = self.recording.progress.len() as u32;
        attempt.progress = (first, first + progress.len() as u32);
        self.recording.progress.extend(progress);
    }

    fn answer(&mut self, arrival: &Arrival, outcome: &Outcome) -> u32 {
        let Outcome { origin, status, ending, finish, .. } = *outcome;
        let kind = End::of(arrival, outcome).kind;
        let refusal = outcome.refusal.as_ref();
        let told =
            refusal.map(|r| (r.cause, r.advice, r.wait, r.shortest_wait, r.wait_in_header, r.held));
        let usage = outcome.usage.map(|usage| usage.estimated);
        let fault = (arrival.fault, &arrival.fault_id);
        let key = key((origin, status, ending, finish, kind as u8, told, usage, fault));
        *self.answers.entry(key).or_insert_with(|| {
            let outcome = Outcome {
                origin,
                status,
                ending,
                finish,
                refusal: refusal.map(|refusal| without_words(refusal).into()),
                error: outcome.error.clone(),
                usage: usage.map(|estimated| Usage { estimated, ..Usage::default() }),
                ..Outcome::default()
            };
            let (fault, fault_id) = (arrival.fault, arrival.fault_id.clone());
            self.recording.answers.push(Answer { outcome, kind, fault, fault_id });
            self.recording.answers.len() as u32 - 1
        })
    }

    fn settle(&mut self, call: &TrackedCall, now: Micros) {
        let Some(first) = self.index(call.id()) else { return };
        for settled in call.attempts() {
            if let Some(index) = self.index(settled.id) {
                self.firsts[index] = first as u32;
                self.recording.attempts[index].sdk_round =
                    settled.sdk_round.try_into().unwrap_or(u16::MAX);
            }
        }
        let client = self.recording.request(&self.recording.attempts[first]).client;
        self.habits[client].observe(call, now);
    }
}
