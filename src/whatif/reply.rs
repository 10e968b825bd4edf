//! How an imagined attempt ends: with a recorded reply, or as the proxy would end it.

use rustc_hash::FxHashMap;

use super::recording::{Attempt, Recording};
use crate::engine::Spoil;
use crate::ledger::audit::end::EndKind;
use crate::provider::{self, PlannedRefusal, classify};
use crate::traffic::{
    Api, Arrival, Cause, Ending, FaultKind, Finish, Headers, Micros, Origin, Outcome, Provider,
    Refusal, Usage,
};

/// How long a refusal of ours takes.
const AT_ONCE: Micros = Micros(200);
/// The official SDKs' timeout.
const USUAL_PATIENCE: Micros = Micros::secs(600);
/// A reply, where the recording has none to go by.
const GUESSED_REPLY: (u64, Micros) = (200, Micros::secs(2));
const MOST_REMEMBERED: usize = 100_000;

/// An attempt's end, with its times counted from the arrival.
#[derive(Clone, Default)]
pub(super) struct Reply {
    pub outcome: Outcome,
    pub took: Micros,
    pub progress: Vec<(Micros, u64)>,
    /// It carries `x-should-retry: false`.
    pub forbids_retry: bool,
}

/// What the recording shows of the upstream's replies.
#[derive(Default)]
pub(super) struct Replies {
    /// Successful attempts by request, by API and model, and by API alone.
    by_request: FxHashMap<u32, Vec<u32>>,
    by_model: FxHashMap<(Api, String), Vec<u32>>,
    /// By request: the microseconds that each further output token took.
    per_token: FxHashMap<u32, f64>,
    /// How long a client sat through silence before it left.
    patience: Option<Micros>,
    /// Calls that got no final answer from the upstream.
    pub missing: u64,
}

impl Replies {
    pub fn of(recording: &Recording) -> Self {
        let mut replies = Self::default();
        for (index, attempt) in (0..).zip(&recording.attempts) {
            if recording
                .upstreams_own(attempt)
                .is_some_and(|answer| answer.kind == EndKind::Success)
            {
                replies.by_request.entry(attempt.request).or_default().push(index);
            } else if recording
                .answer(attempt)
                .is_some_and(|answer| answer.kind == EndKind::TimedOut)
            {
                replies.patience = replies.patience.max(Some(attempt.took));
            }
        }
        for (request, successes) in &replies.by_request {
            let arrival = &recording.requests[*request as usize].arrival;
            for model in [arrival.target.model_name(), ""] {
                replies.by_model.entry((arrival.api, model.into())).or_default().extend(successes);
            }
            let attempts = successes.iter().map(|index| recording.attempt(*index));
            replies.per_token.extend(slope(&attempts).map(|slope| (*request, slope)));
        }
        let answered = |call: &u32| {
            let mut answers =
                recording.attempts_of(*call).iter().map(|index| recording.attempt(*index));
            answers
                .any(|attempt| recording.upstreams_own(attempt).is_some_and(|a| is_final(a.kind)))
        };
        replies.missing =
            (0..recording.calls.len() as u32).filter(|call| !answered(call)).count() as u64;
        replies
    }

    pub fn any(&self) -> bool {
        !self.by_request.is_empty()
    }
}

/// Whether the upstream would answer the same request the same way again.
pub(super) fn is_final(kind: EndKind) -> bool {
    matches!(kind, EndKind::Success | EndKind::Terminal | EndKind::Other)
}

/// Least squares of duration on output.
fn slope<'a>(replies: &(impl Iterator<Item = &'a Attempt> + Clone)) -> Option<f64> {
    let points = || replies.clone().map(|reply| (reply.output() as f64, reply.took.0 as f64));
    let mean = points().map(|(tokens, _)| tokens).sum::<f64>() / points().count() as f64;
    let spread: f64 = points().map(|(tokens, _)| (tokens - mean).powi(2)).sum();
    let joint: f64 = points().map(|(tokens, took)| (tokens - mean) * took).sum();
    (spread > 0.0).then(|| (joint / spread).max(0.0))
}

impl Reply {
    /// Just as it was.
    pub fn recorded(recording: &Recording, attempt: &Attempt) -> Option<Self> {
        let answer = recording.answer(attempt)?;
        let (usage, delivered) = (recording.usage(attempt), attempt.delivered.into());
        let last_byte_at = (answer.kind != EndKind::TimedOut).then_some(attempt.took);
        let progress =
            &recording.progress[attempt.progress.0 as usize..attempt.progress.1 as usize];
        Some(Self {
            outcome: Outcome { usage, delivered, last_byte_at, ..answer.outcome.clone() },
            took: attempt.took,
            progress: progress.iter().map(|(after, sent)| (*after, (*sent).into())).collect(),
            forbids_retry: false,
        })
    }

    /// As the upstream gave it, less any delay of ours, and cut at `cap`.
    pub fn upstreams(recording: &Recording, attempt: &Attempt, cap: Option<u64>) -> Option<Self> {
        let mut reply = Self::recorded(recording, attempt)?;
        let held = Micros::millis(attempt.held_ms.into());
        reply.retime(|after| after - held);
        if let Some(cap) = cap.filter(|cap| *cap < attempt.output()) {
            let dropped = (attempt.output() - cap) as f64;
            let in_proportion = reply.took.0 as f64 / attempt.output() as f64;
            let per_token = recording.replies.per_token.get(&attempt.request);
            let per_token = per_token.map_or(in_proportion, |slope| slope.min(in_proportion));
            reply.stop_at(cap, reply.took - Micros((dropped * per_token) as u64));
            reply.outcome.finish = Some(Finish::Length);
        }
        Some(reply)
    }

    /// A like call's reply, for a call that got none. The same call always borrows the same one.
    pub fn borrowed(
        recording: &Recording,
        asking: &Attempt,
        cap: Option<u64>,
        chance: u64,
    ) -> Self {
        let (replies, request) = (&recording.replies, recording.request(asking));
        let by_model = |model: &str| replies.by_model.get(&(request.arrival.api, model.into()));
        let like = (replies.by_request.get(&asking.request))
            .or_else(|| by_model(request.arrival.target.model_name()))
            .or_else(|| by_model(""));
        let lender =
            like.map(|like| recording.attempt(like[(chance % like.len() as u64) as usize]));
        let lent = lender.and_then(|lender| Self::upstreams(recording, lender, cap));
        let mut reply = lent.unwrap_or_else(|| {
            let (tokens, took) = GUESSED_REPLY;
            let output = if request.generates() { cap.unwrap_or(tokens).min(tokens) } else { 0 };
            let usage = Some(Usage { output, estimated: true, ..Usage::default() });
            let outcome = Outcome { status: Some(200), usage, ..Outcome::default() };
            Self { outcome, took, ..Self::default() }
        });
        if let Some(usage) = &mut reply.outcome.usage {
            let counted = lender.filter(|lender| lender.input_estimate > 0);
            let ratio = counted.map_or(1.0, |l| f64::from(l.used[0]) / f64::from(l.input_estimate));
            usage.input = (f64::from(asking.input_estimate) * ratio).round() as u64;
            usage.cached = usage.cached.min(usage.input);
        }
        reply
    }

    pub fn retime(&mut self, moved: impl Fn(Micros) -> Micros) {
        self.took = moved(self.took);
        self.outcome.last_byte_at = self.outcome.last_byte_at.map(&moved);
        self.progress.iter_mut().for_each(|(after, _)| *after = moved(*after));
    }

    fn stop_at(&mut self, tokens: u64, after: Micros) {
        (self.took, self.outcome.last_byte_at) = (after, Some(after));
        self.outcome.delivered = self.outcome.delivered.min(tokens);
        self.outcome.usage.iter_mut().for_each(|usage| usage.output = tokens);
        self.progress.retain(|(at, sent)| *at < after && *sent <= tokens);
    }

    /// The connection is dropped.
    pub fn dropped() -> Self {
        let outcome = Outcome { origin: Origin::Fault, ending: Ending::Cut, ..Outcome::default() };
        Self { outcome, took: AT_ONCE, ..Self::default() }
    }

    /// Nothing comes until the client leaves.
    pub fn silence(recording: &Recording) -> Self {
        let outcome = Outcome { ending: Ending::ClientLeft, ..Self::dropped().outcome };
        let took = recording.replies.patience.unwrap_or(USUAL_PATIENCE);
        Self { outcome, took, ..Self::default() }
    }

    /// A fault's response, read as the proxy reads any.
    pub fn response(request: &Arrival, status: u16, headers: &Headers, body: &str) -> Self {
        let refusal = classify::classify(&classify::Response {
            provider: Some(request.target.provider),
            host: &request.target.host,
            path: &request.path,
            status: Some(status),
            headers,
            body,
            utc: request.utc,
        });
        let (origin, refusal) = (Origin::Fault, refusal.as_ref().map(without_words));
        Self {
            outcome: Outcome {
                origin,
                status: Some(status),
                refusal: refusal.map(Box::new),
                ..Outcome::default()
            },
            took: AT_ONCE,
            progress: Vec::new(),
            forbids_retry: headers.get("x-should-retry") == Some("false"),
        }
    }

    /// An event of a stream is taken to hold one token.
    pub fn spoil(&mut self, spoil: &Spoil, error: Option<Box<Refusal>>, recording: &Recording) {
        if !self.outcome.succeeded() {
            return;
        }
        self.outcome.origin = Origin::Fault;
        let whole = self.outcome.usage.map_or(0, |usage| usage.output).max(1);
        let tokens = spoil.after.min(whole);
        let first = self.progress.first().map_or(Micros::ZERO, |(after, _)| *after);
        let struck = first + Micros((self.took - first).0 / whole * tokens);
        if let Some(stall) = spoil.resume_after.filter(|_| spoil.kind == FaultKind::StreamStall) {
            return self.retime(|after| if after >= struck { after + stall } else { after });
        }
        self.stop_at(tokens, struck);
        (self.outcome.finish, self.outcome.refusal) = (None, error);
        self.outcome.ending = match spoil.kind {
            FaultKind::StreamError => Ending::Complete,
            FaultKind::StreamTruncate => Ending::Truncated,
            FaultKind::StreamStall => {
                self.took += Self::silence(recording).took;
                Ending::ClientLeft
            }
            _ => Ending::Cut,
        };
    }
}

/// Refusals as a client reads them. Writing one and reading it back is slow, so it is done once.
#[derive(Default)]
pub(super) struct Refusals(FxHashMap<(Provider, Api, Cause, Option<Micros>), Reply>);

impl Refusals {
    pub fn reply(&mut self, planned: &PlannedRefusal, request: &Arrival) -> Reply {
        if self.0.len() >= MOST_REMEMBERED {
            self.0.clear();
        }
        let read_back = || {
            let sent = provider::refuse(planned, request, 0);
            let mut reply = Reply::response(request, sent.error.status, &sent.headers, &sent.body);
            if let Some((refusal, cause)) = reply.outcome.refusal.as_mut().zip(sent.cause) {
                refusal.cause = cause;
            }
            reply
        };
        if planned.date_from.is_some() {
            return read_back();
        }
        let key = (request.target.provider, request.api, planned.cause, planned.wait);
        self.0.entry(key).or_insert_with(read_back).clone()
    }
}

/// All of a refusal that a client's retry or a figure depends on.
pub(super) fn without_words(refusal: &Refusal) -> Refusal {
    Refusal { message: String::new(), evidence: Vec::new(), ..refusal.clone() }
}
