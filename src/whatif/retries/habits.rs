//! Learning how a client retries from its recorded calls.

use super::{HintChoice, KINDS, Layer, PERSISTENT, Policy, Round, waits_by_choice};
use crate::ledger::audit::end::{End, EndKind, HintSource, SLACK};
use crate::ledger::audit::sdk::Sdk;
use crate::ledger::audit::tracked::{Closure, TrackedCall};
use crate::traffic::Micros;
use crate::whatif::statistics::{median, median_of, scatter};

const MOST_SAMPLES: usize = 2_048;
/// The retries of a client that was never seen to give up, unless it went past that.
const USUAL: u32 = 5;

/// What a client's calls have shown so far.
#[derive(Debug, Default)]
pub(in crate::whatif) struct Habits {
    sdk: Sdk,
    of_sdk: Evidence,
    of_app: Evidence,
    /// By kind of failure: how many more calls the app sent again than not.
    resent: [i64; KINDS],
}

impl Habits {
    pub fn new(sdk: Sdk) -> Self {
        Self { sdk, ..Self::default() }
    }

    pub fn observe(&mut self, call: &TrackedCall, now: Micros) {
        let (mut round, mut last_gap) = (Round::default(), Micros::ZERO);
        for retry in call.retries() {
            last_gap = retry.gap();
            if retry.by_sdk() {
                self.of_sdk.note_retry(round.sdk, last_gap, retry.failure);
            } else {
                self.sdk_gave_up(round, retry.failure);
                self.of_app.note_retry(round.app, last_gap, retry.failure);
                self.resent[retry.failure.kind as usize] += i64::from(round.app == 0);
            }
            round = round.next(retry.by_sdk());
        }
        let Some(end) = call.last().end.filter(|end| end.kind != EndKind::Success) else { return };
        self.of_sdk.failed_at_stock |= round.sdk == Sdk::STOCK_RETRIES;
        let watched_until = match call.closure {
            Some(Closure::GaveUp) => Micros(u64::MAX),
            Some(Closure::CutOff(at)) => at,
            None => now,
        };
        let impatient =
            call.retries().any(|retry| retry.attempt.start + SLACK < retry.failure.ready());
        let advised = end.hint.filter(|_| !impatient).map_or(Micros::ZERO, |hint| hint.advised);
        // Giving up on a long wait says nothing of how often it retries.
        if watched_until > end.at + advised.max(last_gap + last_gap) + Micros::secs(2)
            && advised <= Micros::MINUTE
        {
            self.sdk_gave_up(round, &end);
            self.resent[end.kind as usize] -= i64::from(round.app == 0);
            if end.kind == EndKind::Transient {
                self.of_app.note_end(round.app + call.last().number - call.attempts().len() as u32);
            }
        }
    }

    fn sdk_gave_up(&mut self, round: Round, failure: &End) {
        if failure.kind == EndKind::Transient && failure.sdk_retries() {
            self.of_sdk.note_end(round.sdk);
        }
    }

    pub fn policy(self) -> Policy {
        let mut resends = self.resent.map(|balance| balance > 0);
        resends[EndKind::Transient as usize] = true;
        let (of_sdk, of_app) = (self.of_sdk.layer(self.sdk.stock_retries()), self.of_app.layer(0));
        Policy { sdk: self.sdk, of_sdk, of_app, resends }
    }
}

#[derive(Debug, Clone, Copy)]
struct Sample {
    /// The retries that this layer had made before.
    earlier: u32,
    gap: Micros,
    /// What each [`HintChoice`] makes of the hint.
    hint: Option<[Micros; 3]>,
    source: Option<HintSource>,
}

/// What one layer was seen to do.
#[derive(Debug, Default)]
struct Evidence {
    samples: Vec<Sample>,
    most: u32,
    /// How many retries it had made, each time it gave up.
    gave_up: Vec<u64>,
    /// A call's last attempt was the last that a stock SDK makes.
    failed_at_stock: bool,
}

impl Evidence {
    fn note_retry(&mut self, earlier: u32, gap: Micros, failure: &End) {
        let is_deepest = earlier >= self.most && earlier < PERSISTENT;
        self.most = self.most.max(earlier + 1);
        if self.samples.len() < MOST_SAMPLES || is_deepest {
            let hint = failure.hint.map(|hint| waits_by_choice(&hint, failure));
            let source = failure.hint.map(|hint| hint.source);
            self.samples.push(Sample { earlier, gap, hint, source });
        }
    }

    fn note_end(&mut self, retries: u32) {
        if self.gave_up.len() < MOST_SAMPLES {
            self.gave_up.push(retries.into());
        }
    }

    /// The hint that its waits follow, with how late each was.
    fn obedience(&self) -> Option<(HintChoice, Vec<Micros>)> {
        let hinted = || self.samples.iter().filter_map(|sample| Some((sample, sample.hint?)));
        let count = hinted().count();
        let rounds = || {
            (0..self.most.min(PERSISTENT))
                .map(|round| hinted().filter(move |(sample, _)| sample.earlier == round))
        };
        let own_schedule: f64 = rounds()
            .map(|round| scatter(round.clone().map(|(s, _)| s.gap)) * round.count() as f64)
            .sum();
        let fit = |choice: HintChoice| {
            let waits = || hinted().map(|(sample, hint)| (sample.gap, hint[choice as usize]));
            let late: Vec<Micros> = waits().map(|(gap, hint)| gap - hint).collect();
            let early = waits().filter(|(gap, hint)| *gap + SLACK < *hint).count();
            // Round by round, since a backoff that starts at the hint soon leaves it behind.
            let prompt = rounds().all(|round| {
                let late = round.map(|(sample, hint)| sample.gap - hint[choice as usize]);
                median(late) < Some(Micros::millis(750))
            });
            let follows = scatter(late.iter().copied()) * (count as f64) < own_schedule;
            (count > 0 && early * 10 <= count && (prompt || follows)).then_some((choice, late))
        };
        // In order of length, so the first that is waited out is the nearest.
        [HintChoice::WholeSeconds, HintChoice::Advised, HintChoice::Shortest]
            .into_iter()
            .find_map(fit)
    }

    fn layer(self, stock: u32) -> Layer {
        let obeys = self.obedience();
        let mut backoff = vec![Vec::new(); self.most.min(PERSISTENT) as usize];
        for sample in self.samples.iter().filter(|s| obeys.is_none() || s.hint.is_none()) {
            if let Some(round) = backoff.get_mut(sample.earlier as usize) {
                round.push(sample.gap);
            }
        }
        backoff.truncate(backoff.iter().take_while(|round| !round.is_empty()).count());
        let limit = median_of(self.gave_up).map(|retries| retries as u32);
        let unseen = match self.most {
            most if most <= stock => stock,
            ..=USUAL => USUAL,
            most => most.max(PERSISTENT),
        };
        Layer {
            retries: limit.unwrap_or(unseen),
            limit_seen: limit.is_some() || self.failed_at_stock && self.most == stock,
            retried: self.most > 0,
            saw_hints: self.samples.iter().any(|sample| sample.hint.is_some()),
            reads_bodies: self
                .samples
                .iter()
                .any(|s| s.source.is_some_and(|s| s != HintSource::Header)),
            obeys,
            backoff,
        }
    }
}
