//! Short ways to write events, for tests of the fold and of the screens drawn from it.

use std::sync::Arc;

use crate::traffic::{
    Arrival, Author, Cause, Command, Dimension, Event, Fingerprint, Level, Micros, Origin, Outcome,
    Recovery, Refusal, Role, State, Target, Usage,
};

pub const SCOPE: &str = "openai · gpt-4.1";

/// A request with a prompt of its own that reserves 4,000 tokens.
pub fn arrival(id: u64, millis: u64) -> Arrival {
    Arrival {
        id,
        at: Micros::millis(millis),
        method: "POST".into(),
        path: "/v1/chat/completions".into(),
        target: Target {
            host: "api.openai.com".into(),
            model: Some("gpt-4.1".into()),
            ..Target::default()
        },
        scope: SCOPE.into(),
        fingerprint: Fingerprint(id),
        input_estimate: 800,
        output_cap: Some(4_000),
        reserved: 4_000,
        ..Arrival::default()
    }
}

/// A good reply that used 1,000 tokens.
pub fn success(id: u64, millis: u64) -> Outcome {
    Outcome {
        id,
        at: Micros::millis(millis),
        origin: Origin::Simulated,
        status: Some(200),
        usage: Some(Usage { input: 800, output: 200, ..Usage::default() }),
        ..Outcome::default()
    }
}

pub fn refusal(cause: Cause, wait: Option<Micros>) -> Refusal {
    Refusal {
        provider: "openai".into(),
        cause,
        advice: cause.advice(wait),
        wait,
        shortest_wait: wait,
        wait_in_header: wait.is_some(),
        own_wait_header: None,
        held: false,
        code: None,
        message: String::new(),
        evidence: Vec::new(),
    }
}

pub fn refused(id: u64, millis: u64, cause: Cause, wait: Option<Micros>) -> Outcome {
    Outcome {
        origin: Origin::Limit,
        status: Some(429),
        refusal: Some(refusal(cause, wait).into()),
        usage: None,
        ..success(id, millis)
    }
}

/// A bucket that refills in a minute.
pub fn level(dimension: Dimension, spent: u64, limit: u64) -> Level {
    Level {
        id: "account".into(),
        budget: "gpt-4.1".into(),
        dimension,
        configured: limit,
        limit,
        spent,
        window: Micros::MINUTE,
        reset: Micros(Micros::MINUTE.0 * spent / limit),
        recovery: Recovery::Gradual,
        role: Role::Account,
    }
}

pub fn begin(arrival: Arrival) -> Event {
    Event::Begin(Arc::new(arrival))
}

pub fn end(outcome: Outcome) -> Event {
    Event::End(Arc::new(outcome))
}

pub fn command(millis: u64, command: Command, state: State) -> Event {
    Event::Command { at: Micros::millis(millis), by: Author::User, command, state: state.into() }
}
