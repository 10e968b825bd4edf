//! `hammering`: one request after another, each straight after the last refusal.
//!
//! Independent callers that start together can look the same. So a streak counts only if nothing
//! near it overlapped, and it is withdrawn once one of its requests is retried, which shows that
//! its sender had stayed behind to wait.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use crate::ledger::audit::end::End;
use crate::ledger::audit::finding::Proof;
use crate::ledger::audit::tracked::{Closure, Retry, TrackedCall};
use crate::ledger::audit::{Finding, Rule};
use crate::traffic::text::counted;
use crate::traffic::{Advice, Arrival, AttemptId, Micros};

const IN_A_ROW: u64 = 10;
const LONGEST_GAP: Micros = Micros::millis(100);
const MEAN_GAP: Micros = Micros::millis(40);
/// How near a sign of concurrency must be to explain a streak.
const NEARBY: Micros = Micros::SECOND;
const MOST_STREAKS: usize = 256;

/// Whether the call's attempts would be hammering if they were separate calls.
pub fn fits(call: &TrackedCall) -> bool {
    let refused = call.first().end.is_some_and(|end| calls_for_a_pause(&end));
    refused && is_hammering(u64::from(call.last().number - 1), call.waited)
}

/// For so many requests after a refusal, with these gaps in all.
fn is_hammering(requests: u64, gaps: Micros) -> bool {
    requests >= IN_A_ROW && gaps.0 <= MEAN_GAP.0 * requests
}

/// After a request that was too large, moving straight on to the next is right.
fn calls_for_a_pause(end: &End) -> bool {
    end.cause.is_some_and(|cause| cause.advice(None) != Advice::Shrink)
}

#[derive(Debug, Clone)]
struct Streak {
    attempts: RangeInclusive<AttemptId>,
    proof: Proof,
    gaps: Micros,
    latest: Micros,
    /// By when a patient sender of its first request would be back.
    due: Micros,
}

impl Streak {
    fn is_hammering(&self) -> bool {
        is_hammering(self.proof.count, self.gaps)
    }
}

#[derive(Debug, Clone, Copy)]
enum Latest {
    InFlight { id: AttemptId, since: Micros },
    Refused { id: AttemptId, at: Micros, wait_until: Option<Micros> },
}

#[derive(Debug, Clone, Default)]
pub struct Hammering {
    latest: Option<Latest>,
    /// Oldest first. Only the newest may be too short to count.
    streaks: VecDeque<Streak>,
    /// The streaks that no longer fit in `streaks`.
    older: Proof,
    concurrent_until: Micros,
    /// If so, new streaks are not shown until they are sure.
    withdrawn_before: bool,
}

impl Hammering {
    pub fn begin(&mut self, arrival: &Arrival, retry: Option<Retry>) {
        let (id, now) = (arrival.id, arrival.at);
        let latest = self.latest.replace(Latest::InFlight { id, since: now });
        if let Some(retry) = retry {
            let parent = retry.parent.id;
            return self.withdraw(|streak| !retry.proven() || streak.attempts.contains(&parent));
        }
        let sent = arrival.connected_at.unwrap_or(now);
        match latest {
            Some(Latest::InFlight { since, .. }) if now - since < LONGEST_GAP => self.overlap(now),
            Some(Latest::Refused { at, .. }) if sent < at => self.overlap(now),
            Some(Latest::Refused { id: refused, at, wait_until })
                if sent - at < LONGEST_GAP
                    && wait_until.is_none_or(|until| now < until)
                    && now >= self.concurrent_until =>
            {
                let due = wait_until.unwrap_or(at + Micros::secs(2)) + Micros::SECOND;
                self.extend(refused..=id, sent - at, now, due);
            }
            _ => {}
        }
    }

    pub fn end(&mut self, attempt: AttemptId, end: &End) {
        if matches!(self.latest, Some(Latest::InFlight { id, .. }) if id == attempt) {
            let wait_until = end.hint.map(|hint| hint.until);
            self.latest = calls_for_a_pause(end).then_some(Latest::Refused {
                id: attempt,
                at: end.at,
                wait_until,
            });
        }
    }

    pub fn close(&mut self, closure: Closure) {
        self.latest = None;
        if let Closure::CutOff(at) = closure {
            self.withdraw(|streak| at < streak.due);
        }
        for streak in &mut self.streaks {
            streak.due = Micros::ZERO;
        }
    }

    /// Whether any of these attempts was part of it.
    pub fn covers(&self, attempts: &RangeInclusive<AttemptId>) -> bool {
        let first = self.streaks.partition_point(|streak| streak.attempts.end() < attempts.start());
        (self.streaks.get(first)).is_some_and(|streak| {
            streak.attempts.start() <= attempts.end() && streak.is_hammering()
        })
    }

    pub fn finding<'a>(scopes: impl Iterator<Item = &'a Self>, now: Micros) -> Option<Finding> {
        let (mut proof, mut provisional) = (Proof::default(), true);
        for scope in scopes {
            proof.merge(&scope.older);
            provisional &= scope.older.count == 0;
            for streak in scope.streaks.iter().filter(|streak| streak.is_hammering()) {
                let sure = now >= streak.due;
                if sure || !scope.withdrawn_before {
                    proof.merge(&streak.proof);
                    provisional &= !sure;
                }
            }
        }
        let message = format!(
            "The app sent {} back to back, each straight after the last refusal.",
            counted(proof.any()?.count, "request"),
        );
        let fix = "After a refusal, sleep for `retry-after` or back off before sending anything \
                   else, even a different request. Stop the batch on an error that waiting \
                   cannot fix.";
        Some(Finding { provisional, ..Finding::new(Rule::Hammering, &proof, message, fix) })
    }

    fn overlap(&mut self, now: Micros) {
        self.concurrent_until = now + NEARBY;
        while self.streaks.pop_back_if(|streak| now < streak.latest + NEARBY).is_some() {}
    }

    fn withdraw(&mut self, innocent: impl Fn(&Streak) -> bool) {
        self.streaks.retain(|streak| {
            let innocent = streak.due != Micros::ZERO && innocent(streak);
            self.withdrawn_before |= innocent && streak.is_hammering();
            !innocent
        });
    }

    fn extend(&mut self, pair: RangeInclusive<AttemptId>, gap: Micros, now: Micros, due: Micros) {
        let (refused, id) = pair.into_inner();
        if self.streaks.back().is_none_or(|streak| *streak.attempts.end() != refused) {
            self.streaks.pop_back_if(|streak| !streak.is_hammering());
            if self.streaks.len() == MOST_STREAKS
                && let Some(oldest) = self.streaks.pop_front()
            {
                self.older.merge(&oldest.proof);
            }
            let (attempts, proof) = (refused..=refused, Proof::default());
            self.streaks.push_back(Streak {
                attempts,
                proof,
                gaps: Micros::ZERO,
                latest: now,
                due,
            });
        }
        if let Some(streak) = self.streaks.back_mut() {
            streak.attempts = *streak.attempts.start()..=id;
            streak.proof.note(id);
            streak.gaps += gap;
            streak.latest = now;
        }
    }
}
