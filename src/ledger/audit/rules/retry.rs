//! The rules that one call's attempts can prove.

use std::collections::BTreeSet;

use crate::ledger::audit::end::{EndKind, HintSource, SLACK};
use crate::ledger::audit::sdk::Sdk;
use crate::ledger::audit::tracked::{Basis, Retry, TrackedAttempt, TrackedCall};
use crate::ledger::audit::{Rule, Severity};
use crate::traffic::{AttemptId, Cause, Micros};

pub const MOST_ATTEMPTS: u32 = 25;

/// Whose timer sent an early retry.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sender {
    App,
    /// The app's loop around an SDK that had obeyed.
    OuterLoop,
    /// An SDK that discards hints this long.
    SdkOnLongHint,
    /// An SDK that does not read this kind of hint.
    SdkUnread,
    /// The app, but the hint was only in the error's wording.
    AppOnProse,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Offence {
    Early { by: Micros, advised: Micros, who: Sender },
    Terminal { cause: Option<Cause>, attempts: u32, by_sdk: bool },
    Nested { app: u32, sdk: u32, attempts: u32 },
    AtOnce { retries: u32, longest: Micros },
    Flat { retries: u32, gap: Micros },
    Unbounded { attempts: u32 },
    Replayed,
    Lost { cause: Option<Cause>, attempts: u32 },
}

impl Offence {
    pub fn rule(self) -> Rule {
        match self {
            Self::Early { .. } => Rule::EarlyRetry,
            Self::Terminal { .. } => Rule::RetriedTerminal,
            Self::Nested { .. } => Rule::NestedRetries,
            Self::AtOnce { .. } | Self::Flat { .. } => Rule::NoBackoff,
            Self::Unbounded { .. } => Rule::UnboundedRetries,
            Self::Replayed => Rule::ReplayedStream,
            Self::Lost { .. } => Rule::LostCall,
        }
    }

    pub fn severity(self) -> Severity {
        match self {
            Self::Early {
                who: Sender::SdkOnLongHint | Sender::SdkUnread | Sender::AppOnProse,
                ..
            }
            | Self::Terminal { by_sdk: true, .. } => Severity::Warn,
            _ => self.rule().severity(),
        }
    }

    /// Of several offences against one rule, the largest is the one to quote.
    pub fn size(self) -> u64 {
        match self {
            Self::Early { by, .. } => by.0,
            Self::Terminal { attempts, .. }
            | Self::Nested { attempts, .. }
            | Self::Unbounded { attempts }
            | Self::Lost { attempts, .. } => attempts.into(),
            Self::AtOnce { retries, .. } | Self::Flat { retries, .. } => retries.into(),
            Self::Replayed => 0,
        }
    }
}

/// An offence, and the attempt that completes the proof.
pub type Proven = (Offence, AttemptId);

pub fn fails((offence, _): &Proven) -> bool {
    offence.severity() == Severity::Fail
}

/// What one retry proves by itself.
pub fn offence_of(call: &TrackedCall, retry: Retry) -> Option<Offence> {
    early_retry(retry).or_else(|| retried_terminal(call, retry)).or_else(|| replayed_stream(retry))
}

/// Everything wrong with how a call was retried.
pub fn offences(call: &TrackedCall) -> Vec<Proven> {
    if call.attempts().len() == 1 {
        return Vec::new();
    }
    let single =
        call.retries().filter_map(|retry| Some((offence_of(call, retry)?, retry.attempt.id)));
    let mut found: Vec<Proven> = single.chain(nested_retries(call)).collect();
    // The SDK's part in a mistake is not worth a warning beside the app's own.
    let failed: BTreeSet<Rule> =
        found.iter().filter(|proven| fails(proven)).map(|(offence, _)| offence.rule()).collect();
    found.retain(|proven| fails(proven) || !failed.contains(&proven.0.rule()));
    if !failed.contains(&Rule::RetriedTerminal) {
        found.extend(unbounded_retries(call));
    }
    if !found.iter().any(fails) {
        found.extend(no_backoff(call));
    }
    found
}

fn early_retry(retry: Retry) -> Option<Offence> {
    let hint = retry.failure.hint.filter(|_| retry.failure.kind == EndKind::Transient)?;
    let by = hint.until - retry.attempt.start;
    let sdk = retry.attempt.sdk;
    let who = match hint.source {
        _ if retry.by_sdk() && sdk.heeds(&hint) => Sender::App,
        HintSource::Header if retry.by_sdk() && sdk != Sdk::Genai => Sender::SdkOnLongHint,
        _ if retry.by_sdk() => Sender::SdkUnread,
        HintSource::Prose => Sender::AppOnProse,
        _ if retry.parent.sdk_round > 0 && sdk != Sdk::Genai => Sender::OuterLoop,
        _ => Sender::App,
    };
    (by > SLACK && retry.proven()).then_some(Offence::Early { by, advised: hint.advised, who })
}

fn retried_terminal(call: &TrackedCall, retry: Retry) -> Option<Offence> {
    let unchanged = retry.attempt.request == retry.parent.request;
    // A quota that names the time of its return may be tried again then.
    let sat_out = retry.failure.hint.is_some_and(|hint| {
        hint.advised > Micros::MINUTE && retry.attempt.start + SLACK >= hint.until
    });
    (retry.failure.kind == EndKind::Terminal && retry.proven() && unchanged && !sat_out).then(
        || {
            let (cause, attempts) = (retry.failure.cause, call.last().number);
            Offence::Terminal { cause, attempts, by_sdk: retry.by_sdk() }
        },
    )
}

fn replayed_stream(retry: Retry) -> Option<Offence> {
    (retry.failure.kind == EndKind::Interrupted && retry.proven()).then_some(Offence::Replayed)
}

/// Whether the app sent this after the SDK's own retries had run out.
pub fn restarts_sdk(retry: Retry) -> bool {
    retry.proven()
        && !retry.by_sdk()
        && retry.parent.sdk_round > 0
        && retry.failure.is_worth_retrying()
        && retry.failure.sdk_retries()
}

pub fn nested_retries(call: &TrackedCall) -> Option<Proven> {
    let mut restarts = call.retries().filter(|retry| restarts_sdk(*retry));
    let first = restarts.next()?;
    let sdk = first.parent.sdk_round + 1;
    if first.attempt.retry_count.is_none() && !follows_sdk_timer(call, sdk) {
        return None;
    }
    let app = 2 + restarts.count() as u32;
    Some((Offence::Nested { app, sdk, attempts: call.last().number }, first.attempt.id))
}

/// With no retry count, nesting shows only as two like rounds, each on the SDK's timer.
fn follows_sdk_timer(call: &TrackedCall, round: u32) -> bool {
    const LATEST: Micros = Micros::millis(150);
    let on_time = |retry: Retry| {
        retry.attempt.sdk_round == (retry.attempt.number - 1) % round
            && (!retry.by_sdk()
                || retry
                    .parent
                    .sdk_timer()
                    .is_some_and(|timer| retry.attempt.start <= timer + LATEST))
    };
    call.first().sdk == Sdk::Ai
        && round > Sdk::STOCK_RETRIES
        && call.last().number >= 2 * round
        && call.retries().take(2 * round as usize - 1).all(on_time)
}

pub fn unbounded_retries(call: &TrackedCall) -> Option<Proven> {
    let last = call.last();
    let guessed = |attempt: &TrackedAttempt| attempt.basis == Some(Basis::Guessed);
    (last.number > MOST_ATTEMPTS && !call.attempts().iter().any(guessed))
        .then_some((Offence::Unbounded { attempts: last.number }, last.id))
}

/// The bounds are such that backoff with full jitter, where any one delay may be tiny, meets them
/// about once in a thousand calls.
pub fn no_backoff(call: &TrackedCall) -> Option<Proven> {
    /// Waiting this long between tries is patient enough without growth.
    const PATIENT: Micros = Micros::secs(5);
    let unhinted = (call.retries())
        .filter(|retry| retry.failure.calls_for_backoff() && !retry.attempt.is_numbered_retry());
    let gaps = unhinted.clone().map(|retry| retry.gap());
    let (retries, shortest, longest) =
        (gaps.clone().count(), gaps.clone().min()?, gaps.clone().max()?);
    // A call that mixes hints and none may be backing off by its own count of attempts.
    let steady = retries == call.attempts().len() - 1;
    let spread_percent = (4 * retries.saturating_sub(2) as u64).min(25);
    let near = shortest + Micros(shortest.0 / 100 * spread_percent) + Micros::millis(15);
    // A busy machine makes some retries late. Unlike a backoff, a fixed delay then comes back down.
    let (on_time, last) =
        (gaps.clone().filter(|gap| *gap <= near).count(), gaps.clone().next_back()?);
    let level =
        on_time >= retries.div_ceil(2).max(3) && last <= near.max(Micros(shortest.0 / 2 * 3));
    let retries = retries as u32;
    let offence = match retries {
        _ if !unhinted.clone().all(|retry| retry.proven()) => return None,
        2 if longest < Micros::millis(30) => Offence::AtOnce { retries, longest },
        3.. if longest < Micros::millis(100) => Offence::AtOnce { retries, longest },
        3.. if steady && level && longest < PATIENT => Offence::Flat { retries, gap: shortest },
        _ => return None,
    };
    Some((offence, unhinted.clone().next_back()?.attempt.id))
}

/// For a call that was given up although it could have succeeded.
pub fn lost_call(call: &TrackedCall) -> Proven {
    let last = call.last();
    let cause = last.end.and_then(|end| end.cause);
    (Offence::Lost { cause, attempts: last.number }, last.id)
}

/// Until when a second caller could still show that an inferred link was wrong: the first one's
/// obedient retry is due by then.
pub fn contested_until(call: &TrackedCall) -> Micros {
    let inferred = call.retries().find(|retry| retry.attempt.basis == Some(Basis::Inferred));
    inferred.map_or(Micros::ZERO, |retry| retry.failure.ready() + Micros::SECOND)
}
