//! `no-jitter`: calls that were refused together, with no hint, come back together.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use crate::ledger::audit::end::End;
use crate::ledger::audit::finding::Proof;
use crate::ledger::audit::sdk::Sdk;
use crate::ledger::audit::tracked::Retry;
use crate::ledger::audit::{Finding, Rule};
use crate::traffic::Micros;
use crate::traffic::text::counted;

const FEWEST_CALLS: usize = 5;
const MOST_CALLS: usize = 512;
const MOST_WAVES: usize = 8;

/// First tries that failed within a second, before any of them was retried.
#[derive(Debug, Clone)]
struct Wave {
    failed: RangeInclusive<Micros>,
    calls: usize,
    gaps: Vec<Micros>,
    proof: Proof,
    sdk: Sdk,
}

impl Wave {
    /// The delay that they shared. The first few of a jittered crowd also arrive close together,
    /// so this waits for nearly all; and the fewer they are, the closer they must be.
    fn lockstep(&self) -> Option<Micros> {
        let back = self.gaps.len();
        if back < FEWEST_CALLS || back * 10 < self.calls * 9 {
            return None;
        }
        // A busy machine makes a few late, but none early.
        let (shortest, longest) = (self.gaps[0], self.gaps[back - 1 - back / 6]);
        let tolerance = Micros(shortest.0 / 200 * back.min(10) as u64);
        (shortest >= Micros::millis(100) && longest - shortest <= tolerance).then_some(shortest)
    }
}

#[derive(Debug, Clone, Default)]
pub struct Jitter {
    waves: VecDeque<Wave>,
    /// The waves in lockstep that no longer fit in `waves`.
    older: Proof,
    older_example: Option<(Micros, Sdk)>,
}

impl Jitter {
    /// Takes a first try.
    pub fn end(&mut self, end: &End) {
        if !end.calls_for_backoff() {
            return;
        }
        let is_open = |wave: &&mut Wave| {
            wave.gaps.is_empty()
                && wave.calls < MOST_CALLS
                && end.at < *wave.failed.start() + Micros::SECOND
        };
        if let Some(wave) = self.waves.back_mut().filter(is_open) {
            wave.failed = *wave.failed.start()..=end.at;
            wave.calls += 1;
            return;
        }
        self.waves.pop_back_if(|wave| wave.calls < FEWEST_CALLS);
        if self.waves.len() == MOST_WAVES
            && let Some(oldest) = self.waves.pop_front()
            && let Some(gap) = oldest.lockstep()
        {
            self.older.merge(&oldest.proof);
            self.older_example = Some((gap, oldest.sdk));
        }
        let (failed, proof) = (end.at..=end.at, Proof::default());
        self.waves.push_back(Wave { failed, calls: 1, gaps: Vec::new(), proof, sdk: Sdk::Plain });
    }

    pub fn begin(&mut self, retry: Retry) {
        // SDKs that number their retries all jitter them.
        let numbered = retry.attempt.is_numbered_retry();
        if retry.parent.number > 1
            || numbered
            || !retry.proven()
            || !retry.failure.calls_for_backoff()
        {
            return;
        }
        if let Some(wave) = self.waves.iter_mut().find(|w| w.failed.contains(&retry.failure.at))
            && wave.gaps.len() < wave.calls
        {
            wave.gaps.insert(wave.gaps.partition_point(|gap| *gap < retry.gap()), retry.gap());
            wave.proof.note(retry.attempt.id);
            wave.sdk = if retry.by_sdk() { retry.attempt.sdk } else { Sdk::Plain };
        }
    }

    pub fn finding<'a>(scopes: impl Iterator<Item = &'a Self>) -> Option<Finding> {
        let (mut proof, mut example) = (Proof::default(), None);
        for scope in scopes {
            proof.merge(&scope.older);
            example = example.or(scope.older_example);
            for (wave, gap) in scope.waves.iter().filter_map(|wave| Some((wave, wave.lockstep()?)))
            {
                proof.merge(&wave.proof);
                example = example.or(Some((gap, wave.sdk)));
            }
        }
        let (gap, sdk) = example?;
        let message = format!(
            "With no hint to go by, {} that failed together all came back {gap} later, in step.",
            counted(proof.count, "call"),
        );
        let take_over = (sdk.retries_off().filter(|_| sdk == Sdk::Ai))
            .map(|off| format!("The AI SDK never does, so set {off} and retry in your own loop."));
        let fix = super::with_setting("Multiply each delay by a random factor.", take_over);
        Some(Finding::new(Rule::NoJitter, &proof, message, fix))
    }
}
