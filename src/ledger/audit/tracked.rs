//! A call as the audit tracks it: its attempts, boiled down to what grouping and the rules need.

use std::sync::Arc;

use super::end::{End, EndKind, SLACK};
use super::sdk::Sdk;
use super::{CallId, CallState};
use crate::traffic::{Arrival, AttemptId, Fingerprint, Micros};

/// What ties a retry to the attempt before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Basis {
    /// The SDK's retry count or a call id.
    Stated,
    /// An equal request, which nothing suggests the app sends for more than one call.
    Inferred,
    /// An equal request, beyond the number of calls that a clean run showed the app to make with it.
    Counted,
    /// An equal request that the app does repeat. It counts in the figures and proves nothing.
    Guessed,
}

/// One attempt.
#[derive(Debug, Clone, Copy)]
pub struct TrackedAttempt {
    pub id: AttemptId,
    pub start: Micros,
    pub connected_at: Option<Micros>,
    pub sdk: Sdk,
    pub retry_count: Option<u32>,
    pub request: Fingerprint,
    /// It names its call in a header.
    pub has_call_id: bool,
    /// 1 for a first try.
    pub number: u32,
    /// None for a first try.
    pub basis: Option<Basis>,
    /// How many retries in a row the SDK has made, this one included: 0 if the app sent it.
    pub sdk_round: u32,
    pub end: Option<End>,
}

impl TrackedAttempt {
    /// How much longer than its own delay an SDK may take: its jitter, and a busy machine.
    const SDK_LATENESS: Micros = Micros::secs(2);

    pub fn of(arrival: &Arrival, sdk: Sdk) -> Self {
        Self {
            id: arrival.id,
            start: arrival.at,
            connected_at: arrival.connected_at,
            sdk,
            retry_count: arrival.retry_count,
            request: arrival.fingerprint,
            has_call_id: arrival.call_id.is_some(),
            number: 1,
            basis: None,
            sdk_round: 0,
            end: None,
        }
    }

    pub fn inferred(&self) -> bool {
        self.basis.is_some_and(|basis| basis != Basis::Stated)
    }

    /// Whether its SDK says that it is a retry.
    pub fn is_numbered_retry(&self) -> bool {
        self.retry_count.is_some_and(|count| count > 0)
    }

    /// The earliest that its SDK would send it again.
    pub fn expected_back(&self) -> Option<Micros> {
        let end = self.end.as_ref()?;
        Some(end.hint.filter(|hint| self.sdk.heeds(hint)).map_or(end.at, |hint| hint.until))
    }

    /// When its SDK's own timer would send it again, for an SDK that does not number its retries.
    pub fn sdk_timer(&self) -> Option<Micros> {
        let end = self.end.as_ref().filter(|end| end.sdk_retries() || self.sdk == Sdk::Ai)?;
        let delay = self.sdk.own_delay(self.sdk_round, end.hint.as_ref())?;
        (end.kind != EndKind::Interrupted && end.status != Some(400)).then(|| end.at + delay)
    }

    fn follow(&mut self, parent: &Self, basis: Basis) {
        let on_sdk_timer = (parent.sdk_timer()).is_some_and(|timer| {
            (timer - SLACK - SLACK..=timer + Self::SDK_LATENESS).contains(&self.start)
        });
        self.number = parent.number.saturating_add(1);
        self.basis = Some(basis);
        self.sdk_round =
            self.retry_count.unwrap_or(if on_sdk_timer { parent.sdk_round + 1 } else { 0 });
    }
}

/// An attempt with the failure that it follows.
#[derive(Debug, Clone, Copy)]
pub struct Retry<'a> {
    pub parent: &'a TrackedAttempt,
    pub failure: &'a End,
    pub attempt: &'a TrackedAttempt,
}

impl<'a> Retry<'a> {
    pub fn of(parent: &'a TrackedAttempt, attempt: &'a TrackedAttempt) -> Option<Self> {
        let failure = parent.end.as_ref().filter(|_| attempt.number == parent.number + 1)?;
        Some(Self { parent, failure, attempt })
    }

    pub fn gap(&self) -> Micros {
        self.attempt.start - self.failure.at
    }

    pub fn by_sdk(&self) -> bool {
        self.attempt.sdk_round > 0
    }

    /// Whether the link is good enough to accuse the app on.
    pub fn proven(&self) -> bool {
        self.attempt.basis != Some(Basis::Guessed)
    }
}

/// Why no further attempt can join a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Closure {
    /// The app exited by itself, or has stayed away for good.
    GaveUp,
    /// We stopped the app, or lost sight of it, at this time.
    CutOff(Micros),
}

#[derive(Debug, Clone)]
pub struct TrackedCall {
    /// What its attempts have in common: the call id if the app sent one, else the request.
    pub key: Fingerprint,
    pub scope: Arc<str>,
    /// Never empty.
    attempts: Vec<TrackedAttempt>,
    /// The time between its failures and their retries.
    pub waited: Micros,
    pub closure: Option<Closure>,
}

impl TrackedCall {
    const MOST_KEPT: usize = 256;

    pub fn new(key: Fingerprint, scope: Arc<str>, first: &TrackedAttempt) -> Self {
        Self { key, scope, attempts: vec![*first], waited: Micros::ZERO, closure: None }
    }

    pub fn id(&self) -> CallId {
        self.first().id
    }

    pub fn attempts(&self) -> &[TrackedAttempt] {
        &self.attempts
    }

    pub fn first(&self) -> &TrackedAttempt {
        &self.attempts[0]
    }

    pub fn last(&self) -> &TrackedAttempt {
        &self.attempts[self.attempts.len() - 1]
    }

    pub fn retries(&self) -> impl DoubleEndedIterator<Item = Retry<'_>> + Clone {
        self.attempts.windows(2).filter_map(|pair| Retry::of(&pair[0], &pair[1]))
    }

    pub fn push(&mut self, mut attempt: TrackedAttempt, basis: Basis) {
        attempt.follow(self.last(), basis);
        self.waited += self.last().end.map_or(Micros::ZERO, |end| attempt.start - end.at);
        if self.attempts.len() == Self::MOST_KEPT {
            self.attempts.remove(Self::MOST_KEPT * 3 / 4);
        }
        self.attempts.push(attempt);
    }

    pub fn end(&mut self, end: End) {
        let last = self.attempts.len() - 1;
        self.attempts[last].end = Some(end);
    }

    /// How long after its failure the latest retry came.
    pub fn last_gap(&self) -> Micros {
        self.retries().next_back().map_or(Micros::ZERO, |retry| retry.gap())
    }

    /// By when a retry would have come, given how this call has been retried so far.
    pub fn retry_due(&self) -> Micros {
        const LONGEST_SDK_BACKOFF: Micros = Micros::secs(8);
        const APP_BACKOFF: Micros = Micros::secs(10);
        let last = self.last();
        let Some(end) = &last.end else { return Micros(u64::MAX) };
        if end.kind == EndKind::Success {
            return Micros::ZERO;
        }
        let last_gap = self.last_gap();
        let grace = match (last.retry_count, end.hint) {
            (Some(1..), Some(hint)) if last.sdk.heeds(&hint) => Micros::SECOND,
            (Some(1..), _) => LONGEST_SDK_BACKOFF + Micros::SECOND,
            _ => APP_BACKOFF.max(last_gap + last_gap + last_gap),
        };
        // The client may have read a longer hint than the shortest.
        end.at + end.hint.map_or(Micros::ZERO, |hint| hint.advised) + grace
    }

    /// `stock_sdk` says that no SDK has been seen to retry more often than it does by default.
    pub fn state(&self, now: Micros, stock_sdk: bool) -> CallState {
        let last = self.last();
        let Some(end) = &last.end else {
            return self.closure.map_or(CallState::InFlight, |_| CallState::Unfinished);
        };
        match end.kind {
            EndKind::Success => return CallState::Succeeded,
            EndKind::Terminal | EndKind::Interrupted | EndKind::Other => return CallState::Stopped,
            EndKind::Transient | EndKind::TimedOut => {}
        }
        let exhausted = stock_sdk && last.retry_count == Some(Sdk::STOCK_RETRIES);
        let too_long = end.hint.is_some_and(|hint| hint.advised > Micros::MINUTE);
        match self.closure {
            Some(Closure::CutOff(at)) if at < self.retry_due() => CallState::Unfinished,
            None if now < self.retry_due() && !exhausted => {
                CallState::Waiting { until: end.hint.map(|hint| hint.until) }
            }
            _ if too_long || end.kind == EndKind::TimedOut => CallState::Stopped,
            _ => CallState::Lost,
        }
    }
}
