//! The engine on virtual time, read through the wire as a client would see it.

mod chain;
mod faults;
mod limits;
mod properties;

use super::*;
use crate::config::parse_preset;
use crate::provider::classify::{Response, classify};
use crate::provider::{self, Rendered};
use crate::traffic::{
    Api, Arrival, Author, Cause, Command, Dimension, Level, Outcome, Provider, Refusal, Target,
    Usage,
};

/// An engine, a clock and a client.
struct Bench {
    engine: Engine,
    now: Micros,
}

fn epoch() -> Timestamp {
    "2027-01-02T12:00:00Z".parse().unwrap()
}

fn settings(preset: &str) -> Settings {
    parse_preset(preset, "test", "test.toml").unwrap().1
}

fn request(provider: Provider, input: u64, cap: Option<u64>) -> Arrival {
    let api = match provider {
        Provider::Anthropic => Api::Messages,
        Provider::Gemini => Api::Gemini,
        _ => Api::ChatCompletions,
    };
    let target = Target { provider, model: Some("gpt-4.1".into()), ..Target::default() };
    Arrival { api, target, input_estimate: input, output_cap: cap, ..Arrival::default() }
}

fn used(input: u64, output: u64) -> Usage {
    Usage { input, output, ..Usage::default() }
}

impl Bench {
    fn new(preset: &str) -> Self {
        Self { engine: Engine::new(settings(preset), 7, epoch()), now: Micros::ZERO }
    }

    fn begin(&mut self, request: &Arrival) -> Admission {
        let utc = epoch() + std::time::Duration::from(self.now);
        self.engine.admit(Arrival { at: self.now, utc, ..request.clone() }, &[], &|_| None, None)
    }

    fn end(&mut self, ticket: Ticket, usage: Option<Usage>) {
        self.engine.settle(ticket, Outcome { at: self.now, usage, ..Outcome::default() });
    }

    /// A whole attempt, whose reply has `output` tokens. Returns the refusal, if any.
    fn send(&mut self, request: &Arrival, output: u64) -> Option<Rendered> {
        let Admission { arrival, decision, seed, ticket, .. } = self.begin(request);
        let refusal = match decision {
            Decision::Refuse { planned, .. } => Some(provider::refuse(&planned, &arrival, seed)),
            _ => None,
        };
        self.end(ticket, refusal.is_none().then(|| used(request.input_estimate, output)));
        refusal
    }

    fn cause(&mut self, request: &Arrival) -> Option<Cause> {
        self.send(request, 0).and_then(|refusal| refusal.cause)
    }

    fn apply(&mut self, command: Command) -> Result<(), String> {
        self.engine.apply(command, Author::User, self.now)
    }

    fn level(&mut self, dimension: Dimension) -> Level {
        self.engine.advance(self.now);
        let state = self.engine.state(self.now);
        let mut levels = state.scopes.iter().flat_map(|scope| &scope.levels);
        levels.find(|level| level.dimension == dimension).unwrap().clone()
    }

    /// What a client makes of a refusal that it gets now.
    fn read(&self, rendered: &Rendered) -> Refusal {
        let response = Response {
            provider: None,
            host: "",
            path: "",
            status: Some(rendered.error.status),
            headers: &rendered.headers,
            body: &rendered.body,
            utc: epoch() + std::time::Duration::from(self.now),
        };
        classify(&response).unwrap_or_else(|| panic!("not read as a refusal: {}", rendered.body))
    }
}
