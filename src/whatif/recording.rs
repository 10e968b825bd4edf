//! A recording boiled down to what is needed to run its calls again.

use std::ops::Range;

use super::conditions::Conditions;
use super::reply::Replies;
use super::retries::Policy;
use super::starts::Starts;
use crate::ledger::audit::Report;
use crate::ledger::audit::end::EndKind;
use crate::traffic::{
    Api, Arrival, FaultKind, Fingerprint, Micros, Origin, Outcome, RunInfo, Usage,
};

/// What many attempts' requests have in common.
pub(super) struct Request {
    pub arrival: Arrival,
    pub client: usize,
}

impl Request {
    pub fn generates(&self) -> bool {
        let Arrival { api, path, .. } = &self.arrival;
        !matches!(api, Api::Embeddings | Api::Other) && !path.contains("mbedContent")
    }
}

/// What many attempts' ends have in common.
pub(super) struct Answer {
    pub outcome: Outcome,
    pub kind: EndKind,
    pub fault: Option<FaultKind>,
    pub fault_id: Option<String>,
}

/// One recorded attempt. There may be millions, so it is kept small.
#[derive(Clone, Copy, Default)]
pub(super) struct Attempt {
    pub at: Micros,
    pub took: Micros,
    pub fingerprint: Fingerprint,
    /// Zero for none, as is `prefix`.
    pub call_id: Fingerprint,
    pub prefix: Fingerprint,
    pub request: u32,
    /// None if the recording does not hold its end.
    pub answer: Option<u32>,
    pub retry_count: Option<u32>,
    /// How many microseconds earlier its connection was accepted.
    pub connected: Option<u32>,
    pub input_estimate: u32,
    pub cached_estimate: u32,
    /// Input, cached and output tokens.
    pub used: [u32; 3],
    pub delivered: u32,
    /// Its part of [`Recording::progress`].
    pub progress: (u32, u32),
    /// The part of `took` that a fault added, in milliseconds.
    pub held_ms: u32,
    /// How many retries in a row the SDK had made, this one included.
    pub sdk_round: u16,
    /// The upstream refused it for a limit that we model.
    pub explained: bool,
}

impl Attempt {
    pub fn end(&self) -> Micros {
        self.at + self.took
    }

    pub fn output(&self) -> u64 {
        self.used[2].into()
    }
}

/// The calls of one SDK with one key, in one run of the app.
#[derive(Default)]
pub(super) struct Client {
    pub name: String,
    pub calls: Vec<u32>,
    pub starts: Starts,
    pub policy: Policy,
}

/// Attempts, calls, requests, answers and clients are known by their index in these lists.
#[derive(Default)]
pub struct Recording {
    pub info: RunInfo,
    /// What `report` says of the recording.
    pub report: Report,
    pub(super) conditions: Conditions,
    pub(super) requests: Vec<Request>,
    pub(super) answers: Vec<Answer>,
    /// In order of arrival.
    pub(super) attempts: Vec<Attempt>,
    /// When, after its arrival, a stream had delivered how much.
    pub(super) progress: Vec<(Micros, u32)>,
    /// The attempts of each call in turn.
    pub(super) attempts_by_call: Vec<u32>,
    /// For each call, where its part of `attempts_by_call` begins.
    pub(super) calls: Vec<u32>,
    pub(super) clients: Vec<Client>,
    pub(super) replies: Replies,
    /// The time of the last event.
    pub(super) end: Micros,
}

impl Recording {
    pub(super) fn has_simulated_replies(&self) -> bool {
        let mut answers = self.attempts.iter().filter_map(|attempt| self.answer(attempt));
        answers.any(|answer| answer.outcome.origin == Origin::Simulated)
    }

    /// In order, and never empty.
    pub(super) fn attempts_of(&self, call: u32) -> &[u32] {
        let next = self
            .calls
            .get(call as usize + 1)
            .map_or(self.attempts_by_call.len(), |at| *at as usize);
        &self.attempts_by_call[self.calls[call as usize] as usize..next]
    }

    /// From a call's first arrival to its last end.
    pub(super) fn span(&self, call: u32) -> Range<Micros> {
        let indices = self.attempts_of(call);
        self.attempt(indices[0]).at..self.attempt(indices[indices.len() - 1]).end()
    }

    pub(super) fn attempt(&self, index: u32) -> &Attempt {
        &self.attempts[index as usize]
    }

    pub(super) fn request(&self, attempt: &Attempt) -> &Request {
        &self.requests[attempt.request as usize]
    }

    pub(super) fn answer(&self, attempt: &Attempt) -> Option<&Answer> {
        attempt.answer.map(|index| &self.answers[index as usize])
    }

    /// Its answer, if the upstream gave it and no limit that we model accounts for it.
    pub(super) fn upstreams_own(&self, attempt: &Attempt) -> Option<&Answer> {
        let ours =
            |answer: &&Answer| matches!(answer.outcome.origin, Origin::Limit | Origin::Fault);
        self.answer(attempt).filter(|answer| !ours(answer) && !attempt.explained)
    }

    /// The attempt's request, as if it arrived `at`.
    pub(super) fn arrival(&self, attempt: &Attempt, at: Micros) -> Arrival {
        let stated = |print: Fingerprint| (print.0 != 0).then_some(print);
        let since_start = std::time::Duration::from(at);
        Arrival {
            at,
            utc: self.info.started.checked_add(since_start).unwrap_or(self.info.started),
            connected_at: attempt.connected.map(|earlier| at - Micros(earlier.into())),
            retry_count: attempt.retry_count,
            call_id: stated(attempt.call_id),
            fingerprint: attempt.fingerprint,
            prefix: stated(attempt.prefix),
            input_estimate: attempt.input_estimate.into(),
            cached_estimate: attempt.cached_estimate.into(),
            ..self.request(attempt).arrival.clone()
        }
    }

    pub(super) fn usage(&self, attempt: &Attempt) -> Option<Usage> {
        let [input, cached, output] = attempt.used.map(u64::from);
        let stated = self.answer(attempt)?.outcome.usage?;
        Some(Usage { input, cached, output, ..stated })
    }
}
