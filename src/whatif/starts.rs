//! What makes a client begin its next call: its own clock, or the end of an earlier call.
//!
//! Each rule predicts the recorded starts, and the one that misses them least is taken.

use std::ops::Range;

use super::statistics::{median, scatter};
use crate::traffic::Micros;
use crate::traffic::text::grouped;

/// Workers that pause between calls may never all be busy at once.
const MOST_UNSEEN_WORKERS: usize = 4;
/// A miss that a busy machine alone accounts for, in microseconds.
const NOISE: f64 = 500.0;
/// A start this soon after an end was waiting for it.
const PROMPT: Micros = Micros::millis(50);

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum StartRule {
    #[default]
    OwnClock,
    /// So many workers, each of which takes the next call when its last one ends.
    Workers(usize),
    /// Groups of calls, each begun when the whole group before it has ended.
    Batches,
}

/// A call begins `delay` after so many of its client's calls have ended; with none, at `delay`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Start {
    pub ended: usize,
    pub delay: Micros,
}

#[derive(Debug, Default)]
pub(super) struct Starts {
    pub rule: StartRule,
    all: Vec<Start>,
    usual_pause: Micros,
}

/// When calls began and, in order of their own, when they ended.
struct Times {
    starts: Vec<Micros>,
    ends: Vec<Micros>,
    /// How long the slower half of the calls typically take.
    long_call: Micros,
}

impl Times {
    fn gaps(&self) -> impl Iterator<Item = Micros> + Clone {
        self.starts.windows(2).map(|pair| pair[1] - pair[0])
    }

    /// From each end to the start that it would have caused, with so many workers.
    fn pauses(&self, workers: usize) -> impl Iterator<Item = Micros> + Clone {
        self.starts.iter().skip(workers).zip(&self.ends).map(|(start, end)| *start - *end)
    }

    fn most_at_once(&self) -> usize {
        let ended = |start: &Micros| self.ends.partition_point(|end| end <= start);
        let running =
            self.starts.iter().enumerate().map(|(n, at)| (n + 1).saturating_sub(ended(at)));
        running.max().unwrap_or(0).max(1)
    }

    /// Whether all calls before this one had ended when it began.
    fn opens_batch(&self, call: usize) -> bool {
        call > 0 && self.ends[call - 1] <= self.starts[call]
    }

    /// The calls that open a batch, if batches are of one size or follow each other promptly.
    fn batches(&self) -> Option<Vec<usize>> {
        let calls = self.starts.len();
        let openers: Vec<usize> = (1..calls).filter(|call| self.opens_batch(*call)).collect();
        let before = std::iter::once(&0).chain(&openers);
        let size = openers.iter().zip(before).map(|(opener, before)| opener - before).max()?;
        // A refusal ends at once, which makes the next call of its batch look like an opener.
        let regular: Vec<usize> = (size..calls).step_by(size).collect();
        if size > 1 && regular.iter().all(|call| self.opens_batch(*call)) {
            return Some(regular);
        }
        let prompt = openers.iter().filter(|call| self.pause_before(**call) < PROMPT).count();
        (openers.len() >= 3 && prompt * 10 >= openers.len() * 9).then_some(openers)
    }

    fn pause_before(&self, opener: usize) -> Micros {
        self.starts[opener] - self.ends[opener - 1]
    }

    /// The misses of taking the calls for batches that wait for each other, and for bursts on a
    /// timer.
    fn batch_misses(&self, openers: &[usize]) -> (f64, f64) {
        let calls = self.starts.len();
        let later = (1..calls).filter(|call| openers.binary_search(call).is_err());
        let within = scatter(later.map(|call| self.starts[call] - self.starts[call - 1]));
        let pauses = openers.iter().map(|call| self.pause_before(*call));
        let before = std::iter::once(&0).chain(openers);
        let periods = openers.iter().zip(before).map(|(a, b)| self.starts[*a] - self.starts[*b]);
        let share = openers.len() as f64 / (calls - 1) as f64;
        let miss = |between: f64| between * share + within * (1.0 - share);
        // So few pauses have no scatter to speak of, so only a prompt restart says anything.
        if openers.len() < 3 {
            return (miss(pauses.max().unwrap_or_default().0 as f64), f64::MAX);
        }
        (miss(scatter(pauses)), miss(scatter(periods)))
    }

    /// Whether most starts follow an end closely: more so than the gaps between starts agree, or
    /// than calls last. Unlike an average, this survives a machine that is short of time.
    fn follows_ends(&self, workers: usize) -> bool {
        let usual_gap = median(self.gaps()).unwrap_or_default().0;
        let unevenness = median(self.gaps().map(|gap| Micros(gap.0.abs_diff(usual_gap))));
        let (unevenness, calls) = (unevenness.unwrap_or_default().0, self.starts.len());
        let pause = median(self.pauses(workers)).unwrap_or_default();
        let always_busy = pause < PROMPT + PROMPT && pause.0 * 4 < self.long_call.0;
        calls >= 2 * workers && pause.0 < unevenness / 2
            || calls >= 3 * workers && always_busy && unevenness >= usual_gap / 4
    }

    /// Whether calls come at a rate that someone would type. A loop's pauses drift off it.
    fn keeps_round_time(&self) -> bool {
        let half = self.starts.len() / 2;
        let spans = self.starts.iter().zip(&self.starts[half..]).map(|(a, b)| *b - *a);
        let period = median(spans).unwrap_or_default().0 as f64 / half as f64;
        let near = |round: f64| (period - round).abs() < (period / 500.0).min(200.0);
        half > 1 && (near((period / 1e4).round() * 1e4) || near(1e6 / (1e6 / period).round()))
    }

    fn rule(&self) -> StartRule {
        let (calls, busiest) = (self.starts.len(), self.most_at_once());
        if busiest >= calls {
            return StartRule::OwnClock;
        }
        let batches =
            self.batches().filter(|_| busiest > 1).map(|openers| self.batch_misses(&openers));
        let clock = scatter(self.gaps()).min(batches.map_or(f64::MAX, |(_, timer)| timer)) + NOISE;
        let pool_miss = |workers: usize| match calls - workers {
            ..3 => self.pauses(workers).max().unwrap_or_default().0 as f64 + NOISE,
            _ => scatter(self.pauses(workers)) + NOISE,
        };
        let (mut workers, mut pool) = (busiest, pool_miss(busiest));
        if busiest == 1 {
            // Calls that never overlap are a loop, unless they keep time too well for one.
            let pauses = median(self.pauses(1)) > Some(Micros::millis(20));
            let timer = clock * 3.0 < pool || clock < pool * 2.0 && self.keeps_round_time();
            return if timer && pauses { StartRule::OwnClock } else { StartRule::Workers(1) };
        }
        for more in busiest + 1..=(busiest + MOST_UNSEEN_WORKERS).min(calls / 3) {
            let miss = pool_miss(more);
            if miss * 3.0 < pool {
                (workers, pool) = (more, miss);
            }
        }
        match batches.map(|(waits, _)| waits + NOISE) {
            Some(batch) if batch * 2.0 < pool.min(clock) => StartRule::Batches,
            _ if pool * 2.0 < clock || self.follows_ends(workers) => StartRule::Workers(workers),
            _ => StartRule::OwnClock,
        }
    }
}

impl Starts {
    /// `spans` are a client's calls, in order of their starts.
    pub fn of(spans: &[Range<Micros>]) -> Self {
        // An end lies after its start, so that no call can wait for itself.
        let ends = spans.iter().map(|span| span.end.max(span.start + Micros(1)));
        let starts = spans.iter().map(|span| span.start).collect();
        let lengths = spans.iter().map(|span| span.end - span.start);
        let usual = median(lengths.clone());
        let long_call = median(lengths.filter(|length| Some(*length) >= usual));
        let mut times =
            Times { starts, ends: ends.collect(), long_call: long_call.unwrap_or_default() };
        times.ends.sort_unstable();
        let rule = times.rule();
        let (openers, mut ended) = (times.batches().unwrap_or_default(), 0);
        let start_of = |(call, start): (usize, &Micros)| {
            ended = match rule {
                StartRule::Workers(workers) => (call + 1).saturating_sub(workers),
                StartRule::Batches if openers.binary_search(&call).is_ok() => call,
                StartRule::Batches | StartRule::OwnClock => ended,
            };
            let from = ended.checked_sub(1).map_or(Micros::ZERO, |last| times.ends[last]);
            Start { ended, delay: *start - from }
        };
        let all: Vec<Start> = times.starts.iter().enumerate().map(start_of).collect();
        let pauses = all.iter().filter(|start| start.ended > 0).map(|start| start.delay);
        Self { rule, usual_pause: median(pauses).unwrap_or_default(), all }
    }

    /// The start of the client's nth call. A pool is resized to `concurrency`.
    pub fn nth(&self, nth: usize, concurrency: Option<u64>) -> Start {
        let (StartRule::Workers(recorded), Some(workers)) = (self.rule, concurrency) else {
            return self.all[nth];
        };
        match (nth + 1).saturating_sub(workers as usize) {
            0 => self.all[nth.min(recorded - 1)],
            ended if nth < recorded => Start { ended, delay: self.usual_pause },
            ended => Start { ended, ..self.all[nth] },
        }
    }

    pub fn describe(&self) -> String {
        match self.rule {
            StartRule::OwnClock => "begun at their recorded times".into(),
            StartRule::Workers(1) => "one after another".into(),
            StartRule::Workers(workers) => format!("{} at a time", grouped(workers as u64)),
            StartRule::Batches => "in batches that wait for each other".into(),
        }
    }
}
