//! How a client retries: as the recording shows, and where it shows nothing, as its SDK does.
//!
//! There are two layers, the SDK's own retries and the app's loop around them.

use super::{median, scatter};
use crate::ledger::audit::end::{End, EndKind, Hint, HintSource, SLACK};
use crate::ledger::audit::sdk::Sdk;
use crate::ledger::audit::tracked::{Closure, TrackedCall};
use crate::traffic::Micros;
use crate::traffic::text::counted;

const MOST_SAMPLES: usize = 2_048;
/// The retries of a client that was never seen to give up: a common setting, or if it went past
/// that, as good as no limit.
const USUAL: u32 = 5;
const PERSISTENT: u32 = 100;
const KINDS: usize = EndKind::Other as usize + 1;

/// Where a call is in its retries.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Round {
    /// The SDK's retries since the app last sent it.
    pub sdk: u32,
    pub app: u32,
}

impl Round {
    pub fn next(self, by_sdk: bool) -> Self {
        if by_sdk { Self { sdk: self.sdk + 1, ..self } } else { Self { sdk: 0, app: self.app + 1 } }
    }
}

#[derive(Debug, Clone, Copy)]
struct Sample {
    /// The retries that this layer had made before.
    earlier: u32,
    gap: Micros,
    /// What each [`Reading`] makes of the hint.
    hint: Option<[Micros; 3]>,
    source: Option<HintSource>,
}

/// Which of a response's hints a client goes by.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Reading {
    /// `retry-after`, even where `retry-after-ms` is there.
    WholeSeconds,
    Advised,
    Shortest,
}

fn readings(hint: &Hint, end: &End) -> [Micros; 3] {
    [Micros::secs(hint.advised.ceil_secs()), hint.advised, hint.until - end.at]
}

/// What one layer was seen to do.
#[derive(Debug, Default)]
struct Evidence {
    samples: Vec<Sample>,
    most: u32,
    /// How many retries it had made, each time it gave up.
    gave_up: Vec<u32>,
    /// A call's last attempt was the last that a stock SDK makes.
    failed_at_stock: bool,
}

impl Evidence {
    fn note_retry(&mut self, earlier: u32, gap: Micros, failure: &End) {
        let is_deepest = earlier >= self.most && earlier < PERSISTENT;
        self.most = self.most.max(earlier + 1);
        if self.samples.len() < MOST_SAMPLES || is_deepest {
            let hint = failure.hint.map(|hint| readings(&hint, failure));
            let source = failure.hint.map(|hint| hint.source);
            self.samples.push(Sample { earlier, gap, hint, source });
        }
    }

    fn note_end(&mut self, retries: u32) {
        if self.gave_up.len() < MOST_SAMPLES {
            self.gave_up.push(retries);
        }
    }

    /// The reading that its waits follow, with how late each was.
    fn obedience(&self) -> Option<(Reading, Vec<Micros>)> {
        let hinted = || self.samples.iter().filter_map(|sample| Some((sample, sample.hint?)));
        let count = hinted().count();
        let rounds = || {
            (0..self.most.min(PERSISTENT))
                .map(|round| hinted().filter(move |(sample, _)| sample.earlier == round))
        };
        let own_schedule: f64 = rounds()
            .map(|round| scatter(round.clone().map(|(s, _)| s.gap)) * round.count() as f64)
            .sum();
        let fit = |reading: Reading| {
            let waits = || hinted().map(|(sample, hint)| (sample.gap, hint[reading as usize]));
            let late: Vec<Micros> = waits().map(|(gap, hint)| gap - hint).collect();
            let early = waits().filter(|(gap, hint)| *gap + SLACK < *hint).count();
            // Round by round, since a backoff that starts at the hint soon leaves it behind.
            let prompt = rounds().all(|round| {
                let late = round.map(|(sample, hint)| sample.gap - hint[reading as usize]);
                median(late.collect()) < Some(Micros::millis(750))
            });
            let follows = scatter(late.iter().copied()) * (count as f64) < own_schedule;
            (count > 0 && early * 10 <= count && (prompt || follows)).then_some((reading, late))
        };
        // In order of length, so the first that is waited out is the nearest.
        [Reading::WholeSeconds, Reading::Advised, Reading::Shortest].into_iter().find_map(fit)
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
        let limit = median(self.gave_up);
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

#[derive(Debug, Default)]
struct Layer {
    retries: u32,
    limit_seen: bool,
    retried: bool,
    saw_hints: bool,
    reads_bodies: bool,
    obeys: Option<(Reading, Vec<Micros>)>,
    /// The waits seen in each round, where they followed no hint.
    backoff: Vec<Vec<Micros>>,
}

fn pick(samples: &[Micros], luck: f64) -> Micros {
    samples[((samples.len() as f64 * luck) as usize).min(samples.len() - 1)]
}

impl Layer {
    /// None if the recording does not show what it does in this case.
    fn wait(&self, earlier: u32, failure: &End, luck: f64) -> Option<Micros> {
        let read =
            failure.hint.filter(|hint| hint.source == HintSource::Header || self.reads_bodies);
        match (read, &self.obeys) {
            (Some(hint), Some((reading, late))) => {
                Some(readings(&hint, failure)[*reading as usize] + pick(late, luck))
            }
            (Some(_), None) if !self.saw_hints => None,
            _ => self.back_off(earlier as usize, luck),
        }
    }

    /// Past the rounds that were seen, waits grow as the last ones did.
    fn back_off(&self, round: usize, luck: f64) -> Option<Micros> {
        let last = self.backoff.len().checked_sub(1)?;
        let wait = pick(&self.backoff[round.min(last)], luck);
        let mean = |round: usize| {
            let waits = &self.backoff[round];
            waits.iter().map(|wait| wait.as_secs_f64()).sum::<f64>() / waits.len() as f64
        };
        let doubles =
            round > last && last.checked_sub(1).is_none_or(|n| mean(last) > 1.4 * mean(n));
        let doublings = if doubles { (round - last).min(16) } else { 0 };
        Some(Micros(wait.0.saturating_mul(1 << doublings)).min(wait.max(Micros::MINUTE)))
    }

    fn describe(&self, retries: u32, sdk: Sdk) -> String {
        let how_often = match retries {
            PERSISTENT.. if !self.limit_seen && retries == self.retries => {
                "until it succeeds".into()
            }
            _ => format!("up to {}", counted(retries.into(), "time")),
        };
        let ignores = if self.saw_hints { self.obeys.is_none() } else { sdk == Sdk::Genai };
        format!("{how_often}, {}", if ignores { "ignoring hints" } else { "waiting as told" })
    }
}

/// What a client's calls have shown so far.
#[derive(Debug, Default)]
pub(super) struct Habits {
    sdk: Sdk,
    inner: Evidence,
    outer: Evidence,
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
                self.inner.note_retry(round.sdk, last_gap, retry.failure);
            } else {
                self.sdk_gave_up(round, retry.failure);
                self.outer.note_retry(round.app, last_gap, retry.failure);
                self.resent[retry.failure.kind as usize] += i64::from(round.app == 0);
            }
            round = round.next(retry.by_sdk());
        }
        let Some(end) = call.last().end.filter(|end| end.kind != EndKind::Success) else { return };
        self.inner.failed_at_stock |= round.sdk == Sdk::STOCK_RETRIES;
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
                self.outer.note_end(round.app + call.last().number - call.attempts().len() as u32);
            }
        }
    }

    fn sdk_gave_up(&mut self, round: Round, failure: &End) {
        if failure.kind == EndKind::Transient && failure.sdk_retries() {
            self.inner.note_end(round.sdk);
        }
    }

    pub fn policy(self) -> Policy {
        let mut resends = self.resent.map(|balance| balance > 0);
        resends[EndKind::Transient as usize] = true;
        let (inner, outer) = (self.inner.layer(self.sdk.stock_retries()), self.outer.layer(0));
        Policy { sdk: self.sdk, inner, outer, resends }
    }
}

#[derive(Debug, Default)]
pub(super) struct Policy {
    sdk: Sdk,
    inner: Layer,
    outer: Layer,
    /// By kind of failure: whether the app's loop applies.
    resends: [bool; KINDS],
}

impl Policy {
    /// The most retries of the SDK and of the app.
    fn limits(&self, asked: Option<u32>) -> (u32, u32) {
        let apps_own = self.sdk == Sdk::Plain || self.outer.retried && !self.inner.retried;
        match asked {
            Some(retries) if apps_own => (self.inner.retries, retries),
            Some(retries) => (retries, self.outer.retries),
            None => (self.inner.retries, self.outer.retries),
        }
    }

    /// How long it waits after `failure`, and whether the SDK then retries. None if it gives up.
    pub fn retry(
        &self,
        round: Round,
        (failure, forbidden): (&End, bool),
        asked: Option<u32>,
        luck: f64,
    ) -> Option<(Micros, bool)> {
        let ((by_sdk, by_app), hint) = (self.limits(asked), failure.hint.as_ref());
        let sdk_would = failure.sdk_retries() && failure.kind != EndKind::Interrupted && !forbidden;
        if sdk_would
            && round.sdk < by_sdk
            && let Some(usual) = self.sdk.sleep(round.sdk, hint, luck)
        {
            // A known SDK's schedule needs no learning; only how late its timers run does.
            let known = !matches!(self.sdk, Sdk::Numbering | Sdk::Genai);
            let learnt = !known || hint.is_some_and(|hint| self.sdk.heeds(hint));
            let seen = self.inner.wait(round.sdk, failure, luck).filter(|_| learnt);
            return Some((seen.unwrap_or(usual), true));
        }
        if round.app >= by_app || !self.resends[failure.kind as usize] {
            return None;
        }
        let seen = self.outer.wait(round.app, failure, luck);
        Some((seen.or_else(|| Sdk::Plain.sleep(round.app, hint, luck))?, false))
    }

    pub fn describe(&self, asked: Option<u32>) -> String {
        let inner = |retries| self.inner.describe(retries, self.sdk);
        let outer = |retries| self.outer.describe(retries, Sdk::Plain);
        let how = match self.limits(asked) {
            (0, 0) => "It does not retry".to_owned(),
            (by_sdk, 0) => format!("It retries {}", inner(by_sdk)),
            (0, by_app) => format!("It retries {}", outer(by_app)),
            (by_sdk, by_app) => {
                format!("The SDK retries {}; the app {}", inner(by_sdk), outer(by_app))
            }
        };
        let outermost = if self.outer.retried { &self.outer } else { &self.inner };
        if asked.is_some() || outermost.limit_seen {
            format!("{how}.")
        } else {
            format!("{how} (assumed, as no call was seen to give up; --retries N sets it).")
        }
    }
}
