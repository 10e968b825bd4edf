//! The imagined run: clients and the engine on one virtual clock.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use rustc_hash::FxHashMap;
use xxhash_rust::xxh3::xxh3_64;

use super::Changes;
use super::answer::{Refusals, Reply, is_final};
use super::retries::Round;
use super::stage::Stage;
use super::trace::{Attempt, Trace};
use crate::engine::{Admission, Decision, Ticket};
use crate::ledger::audit::end::{End, EndKind};
use crate::ledger::audit::{Audit, Report};
use crate::provider::BAD_GATEWAY_PAGE;
use crate::traffic::{Arrival, Dimension, Event, Headers, Micros, Origin, Outcome, Usage};

/// The report of the imagined run, and whether retries had to be left out of it.
pub(super) fn report(trace: &Trace, changes: &Changes) -> (Report, bool) {
    let (mut run, mut audit) = (Run::new(trace, changes, u32::MAX), Audit::default());
    let mut breaks = trace.script.breaks.iter().peekable();
    while run.step() {
        run.stage.take_events(run.now).for_each(|event| audit.apply(&event));
        // An imagined call may outlast the run of the app that it belongs to, and is not cut off.
        let next = run.due.peek().map(|Reverse((at, _))| *at);
        while let Some(event) = breaks.next_if(|event| next.is_some_and(|at| event.at() < at)) {
            if run.calls.is_empty() && event.at() >= run.now {
                audit.apply(event);
            }
        }
    }
    // What followed the last attempt follows it again, so that given-up calls are judged alike.
    let last = trace.attempts.iter().map(Attempt::end).max().unwrap_or_default();
    let moved = |at: Micros| run.now + (at - last);
    for event in breaks {
        if let Event::AppEnd { at, code, stopped } = *event {
            audit.apply(&Event::AppEnd { at: moved(at), code, stopped });
        }
    }
    audit.apply(&Event::Tick { at: moved(trace.end) });
    let mut report = audit.report();
    // How the app would have exited is not ours to say.
    (report.app, report.lost_events) = (None, trace.recorded.lost_events);
    (report, run.attempts_left == 0)
}

/// Whether the first `calls` get by with no refusal from a limiter that `counts`.
pub(super) fn gets_by(
    trace: &Trace,
    changes: &Changes,
    calls: u32,
    counts: impl Fn(Dimension) -> bool,
) -> bool {
    let mut run = Run::new(trace, changes, calls);
    while run.step() {
        if run.refused_for.take().is_some_and(&counts) {
            return false;
        }
        run.stage.take_events(run.now).for_each(drop);
    }
    true
}

/// At equal times, in this order. Each but `Cue` names a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Action {
    /// Its attempt delivers more, or ends.
    Flow(u32),
    /// A client wants to begin its next call.
    Cue(usize),
    /// The pace allows another call.
    Open,
    /// Sends an attempt; ordered by the recorded one that it stands for.
    Send(u32, u32),
}

#[derive(Default)]
struct Caller {
    begun: usize,
    ends: Vec<Micros>,
    cued: bool,
}

#[derive(Default)]
struct Call {
    sent: usize,
    round: Round,
    /// How many of its recorded attempts have given up their upstream's answer.
    answers_used: usize,
    flight: Option<Flight>,
}

struct Flight {
    arrival: std::sync::Arc<Arrival>,
    ticket: Ticket,
    reply: Reply,
    progressed: usize,
    /// It came at the recorded time, and ends as recorded.
    as_recorded: bool,
}

struct Run<'a> {
    trace: &'a Trace,
    changes: &'a Changes,
    stage: Stage<'a>,
    refusals: Refusals,
    now: Micros,
    due: BinaryHeap<Reverse<(Micros, Action)>>,
    callers: Vec<Caller>,
    /// Calls from this one on are left out.
    horizon: u32,
    /// Calls that the pace or the concurrency holds back, and when the pace next allows one.
    queue: VecDeque<u32>,
    opens: Micros,
    calls: FxHashMap<u32, Call>,
    /// Keeps the work in proportion to the recording when endless retries meet a tiny limit.
    attempts_left: usize,
    refused_for: Option<Dimension>,
}

fn luck(call: u32, draw: usize) -> u64 {
    xxh3_64(&(u64::from(call) << 32 | draw as u64).to_le_bytes())
}

impl<'a> Run<'a> {
    fn new(trace: &'a Trace, changes: &'a Changes, horizon: u32) -> Self {
        let mut run = Self {
            trace,
            changes,
            stage: Stage::new(trace, changes),
            refusals: Refusals::default(),
            now: Micros::ZERO,
            due: BinaryHeap::new(),
            callers: trace.clients.iter().map(|_| Caller::default()).collect(),
            horizon,
            queue: VecDeque::new(),
            opens: Micros::ZERO,
            calls: FxHashMap::default(),
            attempts_left: trace.attempts.len() * 10 + 1_000_000,
            refused_for: None,
        };
        (0..trace.clients.len()).for_each(|client| run.cue(client));
        run
    }

    /// Returns false once nothing is left to do.
    fn step(&mut self) -> bool {
        let Some(Reverse((at, action))) = self.due.pop() else { return false };
        self.now = at;
        self.stage.advance(at);
        match action {
            Action::Cue(client) => {
                let caller = &mut self.callers[client];
                self.queue.push_back(self.trace.clients[client].calls[caller.begun]);
                (caller.begun, caller.cued) = (caller.begun + 1, false);
                self.cue(client);
                self.open();
            }
            Action::Open => self.open(),
            Action::Send(_, call) => self.send(call),
            Action::Flow(call) => self.flow(call),
        }
        true
    }

    fn schedule(&mut self, at: Micros, action: Action) {
        self.due.push(Reverse((at.max(self.now), action)));
    }

    /// Schedules the client's next call, if what it waits for has happened.
    fn cue(&mut self, index: usize) {
        let (client, caller) = (&self.trace.clients[index], &mut self.callers[index]);
        if caller.cued || client.calls.get(caller.begun).is_none_or(|call| *call >= self.horizon) {
            return;
        }
        let cue = client.pacing.cue(caller.begun, self.changes.concurrency);
        let from = cue.ended.checked_sub(1).map_or(Some(&Micros::ZERO), |n| caller.ends.get(n));
        if let Some(&from) = from {
            caller.cued = true;
            self.schedule(from + cue.delay, Action::Cue(index));
        }
    }

    /// Begins the queued calls that the pace and the concurrency allow.
    fn open(&mut self) {
        while self.now >= self.opens
            && self.changes.concurrency.is_none_or(|most| (self.calls.len() as u64) < most)
            && let Some(call) = self.queue.pop_front()
        {
            self.calls.insert(call, Call::default());
            self.schedule(self.now, Action::Send(self.trace.tries(call)[0], call));
            if let Some(pace) = self.changes.pace {
                self.opens = self.now + Micros::from_secs_f64(1.0 / pace);
                self.schedule(self.opens, Action::Open);
            }
        }
    }

    fn send(&mut self, id: u32) {
        let (trace, tries) = (self.trace, self.trace.tries(id));
        let Some(mut call) = self.calls.remove(&id) else { return };
        let counterpart = tries.get(call.sent).copied();
        let recorded = trace.attempt(counterpart.unwrap_or(tries[tries.len() - 1]));
        let on_time = counterpart.is_some() && recorded.at == self.now;
        let mut request = trace.arrival(recorded, self.now);
        if !on_time {
            request.retry_count = request.retry_count.map(|_| call.round.sdk);
            request.connected_at = None;
        }
        let new_cap = self.changes.max_tokens.filter(|_| trace.request(recorded).generates());
        request.output_cap = new_cap.or(request.output_cap);
        let choices = request.choices.unwrap_or(1);
        let room = request.output_cap.map(|cap| cap.saturating_mul(choices));

        let Admission { arrival, decision, delay, ticket, .. } =
            self.stage.admit(request, counterpart);
        let mut reply = match decision {
            Decision::Pass { spoil, .. } => {
                let used = call.answers_used;
                let mut reply = self.upstream(id, &mut call, room, new_cap.is_some());
                if let Some(spoil) = spoil.filter(|_| reply.outcome.succeeded()) {
                    let error = spoil.error.as_ref().map(|e| self.refusals.reply(e, &arrival));
                    reply.spoil(&spoil, error.and_then(|error| error.outcome.refusal), trace);
                    call.answers_used = used;
                }
                reply
            }
            Decision::Refuse { denial, origin, in_stream } => {
                if origin == Origin::Limit {
                    self.refused_for = denial.binding.as_ref().map(|level| level.dimension);
                }
                let mut reply = self.refusals.reply(&denial, &arrival);
                reply.outcome.origin = origin;
                reply.outcome.status = if in_stream { Some(200) } else { reply.outcome.status };
                reply
            }
            Decision::Reset => Reply::unanswered(trace, true),
            Decision::Hang => Reply::unanswered(trace, false),
            Decision::BadGateway => {
                Reply::response(&arrival, 502, &Headers::default(), BAD_GATEWAY_PAGE)
            }
            Decision::Canned(answer) => {
                self.refused_for = answer.dimension.or(self.refused_for);
                let (status, body) = (answer.status, &answer.reply.body);
                let mut reply = Reply::response(&arrival, status, &answer.headers, body);
                reply.outcome.origin = answer.origin;
                if let Some(refusal) = &mut reply.outcome.refusal {
                    answer.explain(refusal);
                }
                reply
            }
        };
        reply.retime(|after| after + delay);

        let uncut = new_cap.is_none() || room >= Some(recorded.output());
        let same = on_time && uncut && ends_alike(trace, recorded, &arrival, &reply);
        if let Some(recorded) = same.then(|| Reply::recorded(trace, recorded)).flatten() {
            reply = Reply { forbids_retry: reply.forbids_retry, ..recorded };
        }
        self.attempts_left = self.attempts_left.saturating_sub(1);
        call.sent += 1;
        let next = reply.progress.first().map_or(reply.took, |(after, _)| *after);
        self.schedule(self.now + next, Action::Flow(id));
        call.flight = Some(Flight { arrival, ticket, reply, progressed: 0, as_recorded: same });
        self.calls.insert(id, call);
    }

    /// The upstream gives the call its recorded answers in turn, and repeats a final one.
    fn upstream(&self, id: u32, call: &mut Call, room: Option<u64>, cuts: bool) -> Reply {
        let (trace, tries) = (self.trace, self.trace.tries(id));
        let attempts = || tries.iter().map(|index| trace.attempt(*index));
        let is_own = |attempt: &&Attempt| trace.upstreams_own(attempt).is_some();
        let next = attempts().enumerate().skip(call.answers_used).find(|(_, a)| is_own(a));
        call.answers_used = next.map_or(tries.len(), |(index, _)| index + 1);
        let lasts = |a: &&Attempt| trace.upstreams_own(a).is_some_and(|own| is_final(own.kind));
        let answered = next.map(|(_, attempt)| attempt).or_else(|| attempts().rfind(lasts));
        (answered.and_then(|attempt| Reply::upstreams(trace, attempt, room.filter(|_| cuts))))
            .unwrap_or_else(|| Reply::borrowed(trace, trace.attempt(tries[0]), room, luck(id, 0)))
    }

    fn flow(&mut self, id: u32) {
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
        self.stage.engine.progress(ticket, &usage, Headers::default(), self.now);
        *progressed += 1;
        let next = reply.progress.get(*progressed).map_or(reply.took, |(after, _)| *after);
        let next = arrival.at + next;
        call.flight = Some(flight);
        self.schedule(next, Action::Flow(id));
    }

    fn end(&mut self, id: u32, Flight { arrival, ticket, reply, as_recorded, .. }: Flight) {
        let (trace, tries) = (self.trace, self.trace.tries(id));
        let last_byte_at = reply.outcome.last_byte_at.map(|after| arrival.at + after);
        let outcome = Outcome { at: self.now, last_byte_at, ..reply.outcome };
        let end = End::of(&arrival, &outcome);
        self.stage.engine.settle(ticket, outcome);

        let client = trace.request(trace.attempt(tries[0])).client;
        let Some(call) = self.calls.get_mut(&id) else { return };
        let counterpart = tries.get(call.sent).copied();
        let retry = if as_recorded && self.changes.retries.is_none() {
            counterpart.map(|next| trace.attempt(next)).map(|a| (a.at - self.now, a.sdk_round > 0))
        } else if end.kind == EndKind::Success || self.attempts_left == 0 {
            None
        } else {
            let luck = luck(id, call.sent) as f64 / u64::MAX as f64;
            let failure = (&end, reply.forbids_retry);
            trace.clients[client].policy.retry(call.round, failure, self.changes.retries, luck)
        };
        if let Some((wait, by_sdk)) = retry {
            call.round = call.round.next(by_sdk);
            self.schedule(self.now + wait, Action::Send(counterpart.unwrap_or(tries[0]), id));
        } else {
            self.calls.remove(&id);
            self.callers[client].ends.push(self.now);
            self.cue(client);
            self.open();
        }
    }
}

/// Whether a client could not tell `reply` from what the recorded attempt got.
fn ends_alike(trace: &Trace, recorded: &Attempt, arrival: &Arrival, reply: &Reply) -> bool {
    let Some(answer) = trace.answer(recorded) else { return false };
    let (then, now) = (&answer.outcome, &reply.outcome);
    let hint = |outcome: &Outcome| outcome.refusal.as_ref().and_then(|refusal| refusal.wait);
    match now.origin {
        Origin::Limit if recorded.explained => true,
        Origin::Limit => then.origin == Origin::Limit && hint(then) == hint(now),
        Origin::Fault => then.origin == Origin::Fault && answer.fault == arrival.fault,
        _ => {
            trace.upstreams_own(recorded).is_some()
                && (then.status, then.ending, answer.fault)
                    == (now.status, now.ending, arrival.fault)
        }
    }
}
