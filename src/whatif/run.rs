//! The imagined run: clients and the engine on one virtual clock.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64;

use super::Changes;
use super::recording::{Attempt, Recording};
use super::reply::{Refusals, Reply, is_final};
use super::retries::Round;
use super::steered::SteeredEngine;
use crate::engine::{Admission, Decision, Ticket};
use crate::ledger::audit::end::{End, EndKind};
use crate::ledger::audit::{Audit, Report};
use crate::provider::BAD_GATEWAY_PAGE;
use crate::traffic::{Arrival, Dimension, Event, Headers, Micros, Origin, Outcome, Usage};

/// The report of the imagined run, and whether retries had to be left out of it.
pub(super) fn report(recording: &Recording, changes: &Changes) -> (Report, bool) {
    let (mut run, mut audit) = (Run::new(recording, changes, u32::MAX), Audit::default());
    recording.conditions.expected.iter().for_each(|event| audit.apply(event));
    let mut breaks = recording.conditions.breaks.iter().peekable();
    while run.step() {
        run.steered.take_events(run.now).for_each(|event| audit.apply(&event));
        // An imagined call may outlast the run of the app that it belongs to, and is not cut off.
        let next = run.due.peek().map(|Reverse((at, _))| *at);
        while let Some(event) = breaks.next_if(|event| next.is_some_and(|at| event.at() < at)) {
            if run.calls.is_empty() && event.at() >= run.now {
                audit.apply(event);
            }
        }
    }
    // What followed the last attempt follows it again, so that given-up calls are judged alike.
    let last = recording.attempts.iter().map(Attempt::end).max().unwrap_or_default();
    let moved = |at: Micros| run.now + (at - last);
    for event in breaks {
        if let Event::AppEnd { at, code, stopped } = *event {
            audit.apply(&Event::AppEnd { at: moved(at), code, stopped });
        }
    }
    audit.apply(&Event::Tick { at: moved(recording.end) });
    let mut report = audit.report();
    // How the app would have exited is not ours to say.
    (report.app, report.lost_events) = (None, recording.report.lost_events);
    (report, run.attempts_left == 0)
}

/// Whether the first `calls` get by with no refusal from a limiter that `counts`.
pub(super) fn is_never_refused(
    recording: &Recording,
    changes: &Changes,
    calls: u32,
    counts: &dyn Fn(Dimension) -> bool,
) -> bool {
    let mut run = Run::new(recording, changes, calls);
    while run.step() {
        if run.refused_for.take().is_some_and(counts) {
            return false;
        }
        run.steered.take_events(run.now).for_each(drop);
    }
    true
}

/// At equal times, in this order. `Deliver` and `Send` name a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Action {
    /// Its attempt delivers more, or ends.
    Deliver(u32),
    /// A client wants to begin its next call.
    Enqueue(usize),
    /// The pace allows another call.
    Dequeue,
    /// Sends an attempt; ordered by the recorded one that it stands for.
    Send(u32, u32),
}

/// How far a client has got with its calls.
#[derive(Default)]
struct ClientProgress {
    begun: usize,
    ends: Vec<Micros>,
    /// Its next call is in `due`.
    scheduled: bool,
}

#[derive(Default)]
struct Call {
    sent: usize,
    round: Round,
    /// How many of its recorded attempts have had their upstream's answer used.
    answers_used: usize,
    flight: Option<Flight>,
}

struct Flight {
    arrival: Arc<Arrival>,
    ticket: Ticket,
    reply: Reply,
    progressed: usize,
    /// It came at the recorded time, and ends as recorded.
    as_recorded: bool,
}

struct Run<'a> {
    recording: &'a Recording,
    changes: &'a Changes,
    steered: SteeredEngine<'a>,
    refusals: Refusals,
    now: Micros,
    due: BinaryHeap<Reverse<(Micros, Action)>>,
    clients: Vec<ClientProgress>,
    /// Calls from this one on are left out.
    call_limit: u32,
    /// Calls that the pace or the concurrency holds back, and when the pace next allows one.
    queue: VecDeque<u32>,
    pace_allows_at: Micros,
    calls: FxHashMap<u32, Call>,
    /// Keeps the work in proportion to the recording when endless retries meet a tiny limit.
    attempts_left: usize,
    refused_for: Option<Dimension>,
}

/// Over all its choices.
fn most_output(request: &Arrival) -> Option<u64> {
    request.output_cap.map(|cap| cap.saturating_mul(request.choices.unwrap_or(1)))
}

/// A random number that is the same in every imagined run.
fn chance(call: u32, draw: usize) -> u64 {
    xxh3_64(&(u64::from(call) << 32 | draw as u64).to_le_bytes())
}

impl<'a> Run<'a> {
    fn new(recording: &'a Recording, changes: &'a Changes, call_limit: u32) -> Self {
        let mut run = Self {
            recording,
            changes,
            steered: SteeredEngine::new(recording, changes),
            refusals: Refusals::default(),
            now: Micros::ZERO,
            due: BinaryHeap::new(),
            clients: recording.clients.iter().map(|_| ClientProgress::default()).collect(),
            call_limit,
            queue: VecDeque::new(),
            pace_allows_at: Micros::ZERO,
            calls: FxHashMap::default(),
            attempts_left: recording.attempts.len() * 10 + 1_000_000,
            refused_for: None,
        };
        (0..recording.clients.len()).for_each(|client| run.schedule_next_call(client));
        run
    }

    /// Returns false once nothing is left to do.
    fn step(&mut self) -> bool {
        let Some(Reverse((at, action))) = self.due.pop() else { return false };
        self.now = at;
        self.steered.advance(at);
        match action {
            Action::Enqueue(client) => {
                let progress = &mut self.clients[client];
                self.queue.push_back(self.recording.clients[client].calls[progress.begun]);
                (progress.begun, progress.scheduled) = (progress.begun + 1, false);
                self.schedule_next_call(client);
                self.dequeue();
            }
            Action::Dequeue => self.dequeue(),
            Action::Send(_, call) => self.send(call),
            Action::Deliver(call) => self.deliver(call),
        }
        true
    }

    fn schedule(&mut self, at: Micros, action: Action) {
        self.due.push(Reverse((at.max(self.now), action)));
    }

    /// Schedules the client's next call, if what it waits for has happened.
    fn schedule_next_call(&mut self, index: usize) {
        let (client, progress) = (&self.recording.clients[index], &mut self.clients[index]);
        if progress.scheduled
            || client.calls.get(progress.begun).is_none_or(|call| *call >= self.call_limit)
        {
            return;
        }
        let start = client.starts.nth(progress.begun, self.changes.concurrency);
        let from = start.ended.checked_sub(1).map_or(Some(&Micros::ZERO), |n| progress.ends.get(n));
        if let Some(&from) = from {
            progress.scheduled = true;
            self.schedule(from + start.delay, Action::Enqueue(index));
        }
    }

    /// Begins the queued calls that the pace and the concurrency allow.
    fn dequeue(&mut self) {
        while self.now >= self.pace_allows_at
            && self.changes.concurrency.is_none_or(|most| (self.calls.len() as u64) < most)
            && let Some(call) = self.queue.pop_front()
        {
            self.calls.insert(call, Call::default());
            self.schedule(self.now, Action::Send(self.recording.attempts_of(call)[0], call));
            if let Some(pace) = self.changes.pace {
                self.pace_allows_at = self.now + Micros::from_secs_f64(1.0 / pace);
                self.schedule(self.pace_allows_at, Action::Dequeue);
            }
        }
    }

    fn send(&mut self, id: u32) {
        let (recording, indices) = (self.recording, self.recording.attempts_of(id));
        let Some(mut call) = self.calls.remove(&id) else { return };
        let counterpart = indices.get(call.sent).copied();
        let recorded = recording.attempt(counterpart.unwrap_or(indices[indices.len() - 1]));
        let on_time = counterpart.is_some() && recorded.at == self.now;
        let mut request = recording.arrival(recorded, self.now);
        if !on_time {
            request.retry_count = request.retry_count.map(|_| call.round.sdk);
            request.connected_at = None;
        }
        let new_cap = self.changes.max_tokens.filter(|_| recording.request(recorded).generates());
        request.output_cap = new_cap.or(request.output_cap);

        let Admission { arrival, decision, delay, ticket, .. } =
            self.steered.admit(request, counterpart);
        let mut reply = self.carry_out(decision, &arrival, (id, &mut call), new_cap.is_some());
        reply.retime(|after| after + delay);

        let uncut = new_cap.is_none() || most_output(&arrival) >= Some(recorded.output());
        let same = on_time && uncut && ends_alike(recording, recorded, &arrival, &reply);
        if let Some(recorded) = same.then(|| Reply::recorded(recording, recorded)).flatten() {
            reply = Reply { forbids_retry: reply.forbids_retry, ..recorded };
        }
        self.attempts_left = self.attempts_left.saturating_sub(1);
        call.sent += 1;
        let next = reply.progress.first().map_or(reply.took, |(after, _)| *after);
        self.schedule(self.now + next, Action::Deliver(id));
        call.flight = Some(Flight { arrival, ticket, reply, progressed: 0, as_recorded: same });
        self.calls.insert(id, call);
    }

    /// What the proxy would make of `decision`. `recapped` if the output cap is not the recorded one.
    fn carry_out(
        &mut self,
        decision: Decision,
        arrival: &Arrival,
        (id, call): (u32, &mut Call),
        recapped: bool,
    ) -> Reply {
        let recording = self.recording;
        match decision {
            Decision::Pass { spoil, .. } => {
                let used = call.answers_used;
                let mut reply = self.upstream(id, call, most_output(arrival), recapped);
                if let Some(spoil) = spoil.filter(|_| reply.outcome.succeeded()) {
                    let error = spoil.error.as_ref().map(|e| self.refusals.reply(e, arrival));
                    reply.spoil(&spoil, error.and_then(|error| error.outcome.refusal), recording);
                    call.answers_used = used;
                }
                reply
            }
            Decision::Refuse { planned, origin, in_stream } => {
                if origin == Origin::Limit {
                    self.refused_for = planned.binding.as_ref().map(|level| level.dimension);
                }
                let mut reply = self.refusals.reply(&planned, arrival);
                reply.outcome.origin = origin;
                reply.outcome.status = if in_stream { Some(200) } else { reply.outcome.status };
                reply
            }
            Decision::Reset => Reply::dropped(),
            Decision::Hang => Reply::silence(recording),
            Decision::BadGateway => {
                Reply::response(arrival, 502, &Headers::default(), BAD_GATEWAY_PAGE)
            }
            Decision::Canned(answer) => {
                self.refused_for = answer.dimension.or(self.refused_for);
                let (status, body) = (answer.status, &answer.reply.body);
                let mut reply = Reply::response(arrival, status, &answer.headers, body);
                reply.outcome.origin = answer.origin;
                if let Some(refusal) = &mut reply.outcome.refusal {
                    answer.explain(refusal);
                }
                reply
            }
        }
    }

    /// The upstream gives the call its recorded answers in turn, and repeats a final one.
    fn upstream(&self, id: u32, call: &mut Call, room: Option<u64>, recapped: bool) -> Reply {
        let (recording, indices) = (self.recording, self.recording.attempts_of(id));
        let attempts = || indices.iter().map(|index| recording.attempt(*index));
        let is_own = |attempt: &&Attempt| recording.upstreams_own(attempt).is_some();
        let next = attempts().enumerate().skip(call.answers_used).find(|(_, a)| is_own(a));
        call.answers_used = next.map_or(indices.len(), |(index, _)| index + 1);
        let lasts = |a: &&Attempt| recording.upstreams_own(a).is_some_and(|own| is_final(own.kind));
        let answered = next.map(|(_, attempt)| attempt).or_else(|| attempts().rfind(lasts));
        (answered
            .and_then(|attempt| Reply::upstreams(recording, attempt, room.filter(|_| recapped))))
        .unwrap_or_else(|| {
            Reply::borrowed(recording, recording.attempt(indices[0]), room, chance(id, 0))
        })
    }

    fn deliver(&mut self, id: u32) {
        let Some(call) = self.calls.get_mut(&id) else { return };
        let Some(mut flight) = call.flight.take() else { return };
        let Flight { arrival, ticket, reply, progressed, .. } = &mut flight;
        let Some(&(_, output)) = reply.progress.get(*progressed) else {
            return self.end(id, flight);
        };
        let (input, cached) = (arrival.input_estimate, arrival.cached_estimate);
        let estimate = Usage { input, cached, output, estimated: true };
        let usage =
            Usage { output, ..reply.outcome.usage.filter(|_| output > 0).unwrap_or(estimate) };
        self.steered.engine.progress(ticket, &usage, Headers::default(), self.now);
        *progressed += 1;
        let next = reply.progress.get(*progressed).map_or(reply.took, |(after, _)| *after);
        let next = arrival.at + next;
        call.flight = Some(flight);
        self.schedule(next, Action::Deliver(id));
    }

    fn end(&mut self, id: u32, Flight { arrival, ticket, reply, as_recorded, .. }: Flight) {
        let (recording, indices) = (self.recording, self.recording.attempts_of(id));
        let last_byte_at = reply.outcome.last_byte_at.map(|after| arrival.at + after);
        let outcome = Outcome { at: self.now, last_byte_at, ..reply.outcome };
        let end = End::of(&arrival, &outcome);
        self.steered.engine.settle(ticket, outcome);

        let client = recording.request(recording.attempt(indices[0])).client;
        let Some(call) = self.calls.get_mut(&id) else { return };
        let counterpart = indices.get(call.sent).copied();
        let retry = if as_recorded && self.changes.retries.is_none() {
            counterpart
                .map(|next| recording.attempt(next))
                .map(|a| (a.at - self.now, a.sdk_round > 0))
        } else if end.kind == EndKind::Success || self.attempts_left == 0 {
            None
        } else {
            let chance = chance(id, call.sent) as f64 / u64::MAX as f64;
            let failure = (&end, reply.forbids_retry);
            recording.clients[client].policy.retry(
                call.round,
                failure,
                self.changes.retries,
                chance,
            )
        };
        if let Some((wait, by_sdk)) = retry {
            call.round = call.round.next(by_sdk);
            self.schedule(self.now + wait, Action::Send(counterpart.unwrap_or(indices[0]), id));
        } else {
            self.calls.remove(&id);
            self.clients[client].ends.push(self.now);
            self.schedule_next_call(client);
            self.dequeue();
        }
    }
}

/// Whether a client could not tell `reply` from what the recorded attempt got.
fn ends_alike(recording: &Recording, recorded: &Attempt, arrival: &Arrival, reply: &Reply) -> bool {
    let Some(answer) = recording.answer(recorded) else { return false };
    let (then, now) = (&answer.outcome, &reply.outcome);
    let hint = |outcome: &Outcome| outcome.refusal.as_ref().and_then(|refusal| refusal.wait);
    match now.origin {
        Origin::Limit if recorded.explained => true,
        Origin::Limit => then.origin == Origin::Limit && hint(then) == hint(now),
        Origin::Fault => then.origin == Origin::Fault && answer.fault == arrival.fault,
        _ => {
            recording.upstreams_own(recorded).is_some()
                && (then.status, then.ending, answer.fault)
                    == (now.status, now.ending, arrival.fault)
        }
    }
}
