//! How a client retries: as the recording shows, and where it shows nothing, as its SDK does.
//!
//! There are two layers, the SDK's own retries and the app's loop around them.

mod habits;

pub(super) use habits::Habits;

use crate::ledger::audit::end::{End, EndKind, Hint, HintSource};
use crate::ledger::audit::sdk::Sdk;
use crate::traffic::Micros;
use crate::traffic::text::counted;

/// So many retries are as good as no limit.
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

/// Which of a response's hints a client goes by.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum HintChoice {
    /// `retry-after`, even where `retry-after-ms` is there.
    WholeSeconds,
    Advised,
    Shortest,
}

fn waits_by_choice(hint: &Hint, end: &End) -> [Micros; 3] {
    [Micros::secs(hint.advised.ceil_secs()), hint.advised, hint.until - end.at]
}

/// How the SDK, or the app's loop, retries.
#[derive(Debug, Default)]
struct Layer {
    retries: u32,
    limit_seen: bool,
    retried: bool,
    saw_hints: bool,
    reads_bodies: bool,
    /// The hint that it goes by, and how late its retries were.
    obeys: Option<(HintChoice, Vec<Micros>)>,
    /// The waits seen in each round, where they followed no hint.
    backoff: Vec<Vec<Micros>>,
}

fn pick(samples: &[Micros], chance: f64) -> Micros {
    samples[((samples.len() as f64 * chance) as usize).min(samples.len() - 1)]
}

impl Layer {
    /// None if the recording does not show what it does in this case.
    fn wait(&self, earlier: u32, failure: &End, chance: f64) -> Option<Micros> {
        let read =
            failure.hint.filter(|hint| hint.source == HintSource::Header || self.reads_bodies);
        match (read, &self.obeys) {
            (Some(hint), Some((choice, late))) => {
                Some(waits_by_choice(&hint, failure)[*choice as usize] + pick(late, chance))
            }
            (Some(_), None) if !self.saw_hints => None,
            _ => self.back_off(earlier as usize, chance),
        }
    }

    /// Past the rounds that were seen, waits grow as the last ones did.
    fn back_off(&self, round: usize, chance: f64) -> Option<Micros> {
        let last = self.backoff.len().checked_sub(1)?;
        let wait = pick(&self.backoff[round.min(last)], chance);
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

#[derive(Debug, Default)]
pub(super) struct Policy {
    sdk: Sdk,
    of_sdk: Layer,
    of_app: Layer,
    /// By kind of failure: whether the app's loop applies.
    resends: [bool; KINDS],
}

impl Policy {
    /// The most retries of the SDK and of the app.
    fn limits(&self, asked: Option<u32>) -> (u32, u32) {
        let apps_own = self.sdk == Sdk::Plain || self.of_app.retried && !self.of_sdk.retried;
        match asked {
            Some(retries) if apps_own => (self.of_sdk.retries, retries),
            Some(retries) => (retries, self.of_app.retries),
            None => (self.of_sdk.retries, self.of_app.retries),
        }
    }

    /// How long it waits after `failure`, and whether the SDK then retries. None if it gives up.
    pub fn retry(
        &self,
        round: Round,
        (failure, forbidden): (&End, bool),
        asked: Option<u32>,
        chance: f64,
    ) -> Option<(Micros, bool)> {
        let ((by_sdk, by_app), hint) = (self.limits(asked), failure.hint.as_ref());
        let sdk_would = failure.sdk_retries() && failure.kind != EndKind::Interrupted && !forbidden;
        if sdk_would
            && round.sdk < by_sdk
            && let Some(usual) = self.sdk.sleep(round.sdk, hint, chance)
        {
            // A known SDK's schedule needs no learning; only how late its timers run does.
            let known = !matches!(self.sdk, Sdk::Numbering | Sdk::Genai);
            let learnt = !known || hint.is_some_and(|hint| self.sdk.heeds(hint));
            let seen = self.of_sdk.wait(round.sdk, failure, chance).filter(|_| learnt);
            return Some((seen.unwrap_or(usual), true));
        }
        if round.app >= by_app || !self.resends[failure.kind as usize] {
            return None;
        }
        let seen = self.of_app.wait(round.app, failure, chance);
        Some((seen.or_else(|| Sdk::Plain.sleep(round.app, hint, chance))?, false))
    }

    pub fn describe(&self, asked: Option<u32>) -> String {
        let of_sdk = |retries| self.of_sdk.describe(retries, self.sdk);
        let of_app = |retries| self.of_app.describe(retries, Sdk::Plain);
        let how = match self.limits(asked) {
            (0, 0) => "It does not retry".to_owned(),
            (by_sdk, 0) => format!("It retries {}", of_sdk(by_sdk)),
            (0, by_app) => format!("It retries {}", of_app(by_app)),
            (by_sdk, by_app) => {
                format!("The SDK retries {}; the app {}", of_sdk(by_sdk), of_app(by_app))
            }
        };
        let outermost = if self.of_app.retried { &self.of_app } else { &self.of_sdk };
        if asked.is_some() || outermost.limit_seen {
            format!("{how}.")
        } else {
            format!("{how} (assumed, as no call was seen to give up; --retries N sets it).")
        }
    }
}
