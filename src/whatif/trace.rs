//! A recording boiled down to what is needed to run its calls again.

use std::ops::Range;

use super::Changes;
use super::answer::Replies;
use super::coverage::Coverage;
use super::pacing::Pacing;
use super::retries::Policy;
use super::script::{Order, Script};
use crate::ledger::audit::Report;
use crate::ledger::audit::end::EndKind;
use crate::traffic::text::{counted, grouped};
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
    /// Its part of [`Trace::progress`].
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
    pub pacing: Pacing,
    pub policy: Policy,
}

#[derive(Default)]
pub struct Trace {
    pub info: RunInfo,
    /// What `report` says of the recording.
    pub recorded: Report,
    pub(super) script: Script,
    pub(super) requests: Vec<Request>,
    pub(super) answers: Vec<Answer>,
    /// In order of arrival.
    pub(super) attempts: Vec<Attempt>,
    /// When, after its arrival, a stream had delivered how much.
    pub(super) progress: Vec<(Micros, u32)>,
    /// The attempts of each call in turn, and where each call's begin.
    pub(super) tries: Vec<u32>,
    pub(super) calls: Vec<u32>,
    pub(super) clients: Vec<Client>,
    pub(super) replies: Replies,
    /// The time of the last event.
    pub(super) end: Micros,
}

impl Trace {
    /// Never empty.
    pub(super) fn tries(&self, call: u32) -> &[u32] {
        let next = self.calls.get(call as usize + 1).map_or(self.tries.len(), |at| *at as usize);
        &self.tries[self.calls[call as usize] as usize..next]
    }

    /// From a call's first arrival to its last end.
    pub(super) fn span(&self, call: u32) -> Range<Micros> {
        let tries = self.tries(call);
        self.attempt(tries[0]).at..self.attempt(tries[tries.len() - 1]).end()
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

    /// What is done to the limits and faults during the imagined run.
    pub(super) fn orders(&self, changes: &Changes) -> Vec<Order> {
        let left = Coverage::of(self, changes).map(|preset| preset.leave(&self.script.orders));
        self.script.change_orders(left.as_ref().unwrap_or(&self.script.orders), changes)
    }

    pub(super) fn assumptions(&self, changes: &Changes) -> Vec<String> {
        const MOST_CLIENTS: usize = 4;
        let mut clients: Vec<&Client> = self.clients.iter().collect();
        clients.retain(|client| !client.calls.is_empty());
        clients.sort_by_key(|client| std::cmp::Reverse(client.calls.len()));
        let describe = |client: &&Client| {
            let (calls, name) = (counted(client.calls.len() as u64, "call"), &client.name);
            let retries = client.policy.describe(changes.retries);
            format!("{calls} from {name}, {}. {retries}", client.pacing.describe())
        };
        let mut notes: Vec<String> = clients.iter().take(MOST_CLIENTS).map(describe).collect();
        notes.extend(Coverage::of(self, changes).and_then(|preset| preset.note()));

        let (report, script) = (&self.recorded, &self.script);
        let stands = |answer: &Answer| answer.outcome.refusal.is_some();
        let standing = self.attempts.iter().filter(|a| self.upstreams_own(a).is_some_and(stands));
        let (standing, borrowed) = (standing.count() as u64, self.replies.missing);
        let highest_cap = self.requests.iter().filter_map(|r| r.arrival.output_cap).max();
        let cap_raised = report.truncated_replies > 0 && changes.max_tokens > highest_cap;
        let others = clients.len().saturating_sub(MOST_CLIENTS) as u64;
        let remarks = [
            (
                others > 0,
                format!("Each of {} keeps its own habits.", counted(others, "smaller client")),
            ),
            (
                script.from_headers,
                "The limits come from the upstream's headers. Other apps that drew on them are \
                 not in the recording."
                    .to_owned(),
            ),
            (
                standing > 0,
                format!(
                    "What no known limit explains stays as it was: {} by the upstream.",
                    counted(standing, "refusal")
                ),
            ),
            (
                borrowed > 0 && self.replies.any(),
                format!(
                    "Calls that never got a reply ({}) borrow one from a like call.",
                    grouped(borrowed)
                ),
            ),
            (
                borrowed > 0 && !self.replies.any(),
                "No call got a reply, so the length and duration of replies are a guess."
                    .to_owned(),
            ),
            (
                cap_raised,
                "Replies that were cut stay as short: their full length is unknown.".into(),
            ),
            (
                report.scopes.len() > 1,
                format!(
                    "A limit holds for each of the {} apart; a cap, pace or concurrency holds \
                     for all calls together.",
                    counted(report.scopes.len() as u64, "scope")
                ),
            ),
            (
                report.lost_events > 0,
                format!(
                    "The recording lacks {}, as it began late or has gaps. Calls made then are \
                     left out, and the budget they spent is taken over as it was.",
                    counted(report.lost_events, "event")
                ),
            ),
            (script.was_reset, "Only the calls after the last reset count.".to_owned()),
        ];
        notes.extend(remarks.into_iter().filter_map(|(applies, note)| applies.then_some(note)));
        notes
    }
}
