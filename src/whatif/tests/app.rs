//! An app and an upstream on virtual time, which write the events of a real run.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::engine::{Decision, Engine};
use crate::ledger::audit::Report;
use crate::provider;
use crate::traffic::{
    Api, Arrival, Author, Cause, Command, Count, Dimension, Event, Fingerprint, Finish, Headers,
    Micros, Origin, Outcome, Provider, RunInfo, Settings, Target, Usage,
};
use crate::whatif::reply::Refusals;
use crate::whatif::{Changes, Recording, RecordingBuilder, imagine};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Flow {
    /// So many workers, and the milliseconds that each rests between calls.
    Pool(u64, u64),
    /// A call every so many milliseconds.
    Timer(u64),
    Poisson(u64),
    Batches(u64),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Retry {
    Never,
    Hint(u32),
    Backoff(u32),
    Sdk,
    /// The SDK inside a loop of so many tries, a second apart.
    Nested(u32),
}

#[derive(Debug, Clone)]
pub struct App {
    pub flow: Flow,
    pub retry: Retry,
    pub provider: Provider,
    pub calls: u64,
    pub cap: u64,
    pub settings: Settings,
    pub commands: Vec<(Micros, Command)>,
    /// The settings are the upstream's own, and we only watch.
    pub monitored: bool,
    /// The upstream is overloaded for the attempts with these numbers.
    pub overloaded: std::ops::Range<u64>,
    pub seed: u64,
}

thread_local!(static REFUSALS: RefCell<Refusals> = RefCell::default());

pub fn limits(amounts: &[(Dimension, u64)]) -> Changes {
    let limits = amounts.iter().map(|(rate, amount)| (*rate, Count(*amount))).collect();
    Changes { limits, ..Changes::default() }
}

pub fn recording_of(events: &[Event]) -> Recording {
    let mut builder = RecordingBuilder::default();
    for event in events {
        builder.apply(event);
    }
    builder.finish(RunInfo::default())
}

impl App {
    pub fn new(flow: Flow, retry: Retry, amounts: &[(Dimension, u64)]) -> Self {
        let (settings, commands) = Default::default();
        let (provider, calls, cap, overloaded) = (Provider::Openai, 200, 800, 0..0);
        let (monitored, seed) = (false, 1);
        Self { flow, retry, provider, calls, cap, settings, commands, monitored, overloaded, seed }
            .changed(&limits(amounts))
    }

    /// The same app, really run that way, with other luck.
    pub fn changed(&self, changes: &Changes) -> Self {
        let cap = changes.max_tokens.unwrap_or(self.cap);
        let mut app = Self { cap, seed: self.seed + 1, ..self.clone() };
        for (rate, amount) in &changes.limits {
            app.settings.set_limit(None, *rate, Some(*amount)).unwrap();
        }
        if let (Flow::Pool(_, rest), Some(workers)) = (app.flow, changes.concurrency) {
            app.flow = Flow::Pool(workers, rest);
        }
        app
    }

    pub fn recording(&self) -> Recording {
        recording_of(&self.events())
    }

    pub fn imagined(&self, changes: &Changes) -> Report {
        imagine(&self.recording(), changes).report
    }

    fn request(&self, call: u64, failures: u32, at: Micros) -> Arrival {
        let numbered = matches!(self.retry, Retry::Sdk | Retry::Nested(_));
        let model = Some("gpt-4.1".into());
        Arrival {
            at,
            api: if self.provider == Provider::Anthropic {
                Api::Messages
            } else {
                Api::ChatCompletions
            },
            target: Target { provider: self.provider, model, ..Target::default() },
            sdk: Some(if numbered { "OpenAI/Python 3.0.0" } else { "app/1" }.into()),
            retry_count: numbered.then_some(failures % 3),
            fingerprint: Fingerprint(call + 1),
            input_estimate: 100 + call * 37 % 200,
            output_cap: Some(self.cap),
            ..Arrival::default()
        }
    }

    /// Seconds until the next attempt, after so many earlier failures.
    fn wait(&self, failures: u32, outcome: &Outcome, luck: f64) -> Option<f64> {
        let hint = outcome.refusal.as_ref()?.wait.map(Micros::as_secs_f64);
        let backoff = |round: u32| 0.5 * f64::from(1 << round) * (1.0 - luck / 4.0);
        let (tries, wait) = match self.retry {
            Retry::Never => (1, 0.0),
            Retry::Hint(tries) => (tries, hint.map_or(1.0, f64::ceil) + luck / 5.0),
            Retry::Backoff(tries) => (tries, backoff(failures)),
            Retry::Nested(loops) if failures % 3 == 2 => (loops * 3, 1.0),
            Retry::Nested(loops) => (loops * 3, hint.unwrap_or(backoff(failures % 3))),
            Retry::Sdk => (3, hint.unwrap_or(backoff(failures))),
        };
        (failures + 1 < tries).then_some(wait)
    }

    fn outcome(&self, call: u64, arrival: &Arrival, decision: Decision) -> Outcome {
        let refusal = match decision {
            Decision::Refuse { planned, origin, .. } => Some((*planned, origin)),
            _ => (self.overloaded.contains(&arrival.id)).then(|| {
                (provider::plan_injected(Cause::Overloaded, None, arrival, &[]), Origin::Upstream)
            }),
        };
        if let Some((planned, origin)) = refusal {
            let read = REFUSALS.with_borrow_mut(|known| known.reply(&planned, arrival));
            return Outcome { at: arrival.at + Micros(300), origin, ..read.outcome };
        }
        let (wanted, mut headers) = (40 + call * call * 53 % 141, Headers::default());
        if self.monitored {
            provider::limit_headers(&arrival.levels, arrival, arrival.utc, &mut headers);
        }
        let output = wanted.min(self.cap);
        Outcome {
            at: arrival.at + Micros::millis(100 + 3 * output),
            status: Some(200),
            usage: Some(Usage { input: arrival.input_estimate, output, ..Usage::default() }),
            finish: Some(if output < wanted { Finish::Length } else { Finish::Stop }),
            headers,
            ..Outcome::default()
        }
    }

    pub fn events(&self) -> Vec<Event> {
        let mut engine = Engine::new(self.settings.clone(), 0, jiff::Timestamp::UNIX_EPOCH);
        let (mut random, mut arrivals) =
            (ChaCha8Rng::seed_from_u64(self.seed), ChaCha8Rng::seed_from_u64(0));
        let (mut due, mut flights, mut at) = (BinaryHeap::new(), BTreeMap::new(), Micros::SECOND);
        let mut begun = match self.flow {
            Flow::Pool(size, _) | Flow::Batches(size) => size,
            Flow::Timer(_) | Flow::Poisson(_) => self.calls,
        };
        for call in 0..begun {
            due.push(Reverse((at + Micros(random.random_range(0..400)), call, 0)));
            at += match self.flow {
                Flow::Timer(gap @ 1..) => Micros::millis(gap),
                Flow::Poisson(gap) => {
                    Micros((-arrivals.random::<f64>().ln() * 1e3 * gap as f64) as u64)
                }
                _ => Micros(500),
            };
        }
        let (mut commands, mut ended) = (self.commands.iter().peekable(), 0);
        while let Some(Reverse((now, call, failures))) = due.pop() {
            while let Some((at, command)) = commands.next_if(|(at, _)| *at <= now) {
                engine.apply(command.clone(), Author::User, *at).unwrap();
            }
            at = now;
            let Some((ticket, outcome)) = flights.remove(&call) else {
                let admission =
                    engine.admit(self.request(call, failures, now), &[], &|_| Some("x"), None);
                let outcome = self.outcome(call, &admission.arrival, admission.decision);
                due.push(Reverse((outcome.at, call, failures)));
                flights.insert(call, (admission.ticket, outcome));
                continue;
            };
            let wait = self.wait(failures, &outcome, random.random());
            engine.settle(ticket, outcome);
            let soon = now + Micros(random.random_range(500..4_000));
            if let Some(wait) = wait {
                due.push(Reverse((soon + Micros::from_secs_f64(wait), call, failures + 1)));
                continue;
            }
            ended += 1;
            let (more, rest) = match self.flow {
                Flow::Pool(_, rest) => (1, rest),
                Flow::Batches(size) if ended == begun => (size, 0),
                _ => (0, 0),
            };
            for nth in 0..more.min(self.calls - begun) {
                due.push(Reverse((soon + Micros::millis(rest + nth), begun, 0)));
                begun += 1;
            }
        }
        engine.note(Event::AppEnd { at, code: Some(0), stopped: false });
        let mut events = Vec::new();
        engine.take_events(at, &mut events);
        if self.monitored {
            events.iter_mut().for_each(as_watched);
        }
        events
    }
}

fn as_watched(event: &mut Event) {
    match event {
        Event::Begin(arrival) => std::sync::Arc::make_mut(arrival).levels.clear(),
        Event::End(outcome) => std::sync::Arc::make_mut(outcome).origin = Origin::Upstream,
        Event::Checkpoint { at, .. } | Event::Command { at, .. } => {
            *event = Event::Checkpoint { at: *at, state: std::sync::Arc::default() };
        }
        _ => {}
    }
}
