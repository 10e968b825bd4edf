//! Writes the events that the proxy would.

use std::sync::Arc;

use crate::ledger::audit::{Audit, AuditOptions, Finding, Report, Rule};
use crate::ledger::script::refusal;
use crate::traffic::{
    ActiveFault, Api, Arrival, Cause, Ending, Event, Fault, FaultKind, Fingerprint, Finish, Micros,
    Origin, Outcome, State, Usage,
};

pub const PYTHON: &str = "AsyncOpenAI/Python 3.77.0";
pub const NODE_6: &str = "OpenAI/JS 6.49.0";
pub const NODE_7: &str = "OpenAI/JS 7.83.0";
pub const ANTHROPIC: &str = "Anthropic/Python 2.25.0";
pub const AI: &str = "ai/7.1.21 ai-sdk-provider-utils/5.0.99 node.js/24";
pub const GENAI: &str = "google-genai-sdk/3.12.0 gl-python/3.13.16";
pub const RAW: &str = "python-requests/2.34.2";

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Reply {
    Ok,
    /// With a hint in milliseconds.
    Refuse(Cause, Option<u64>),
    Status(u16),
    /// A stream fault, after this many tokens. A stall lasts ten seconds, then the client leaves.
    Break(FaultKind, u64),
}

pub const BUSY: Reply = Reply::Refuse(Cause::Overloaded, None);
pub const BROKE: Reply = Reply::Refuse(Cause::SpendLimit, None);

pub const fn wait(millis: u64) -> Reply {
    Reply::Refuse(Cause::RequestsRate, Some(millis))
}

#[derive(Debug, Clone, Default)]
pub struct Wire {
    pub events: Vec<Event>,
    attempts: u64,
}

pub fn exchange(
    id: u64,
    at: Micros,
    (agent, prompt, retry_count): (&str, u64, Option<u32>),
    reply: Reply,
) -> (Arrival, Outcome) {
    let mut arrival = Arrival {
        id,
        at,
        api: Api::ChatCompletions,
        scope: "openai · gpt-4.1".into(),
        sdk: Some(agent.into()),
        retry_count,
        fingerprint: Fingerprint(prompt),
        input_estimate: 20,
        output_cap: Some(100),
        ..Arrival::default()
    };
    let mut outcome = Outcome {
        id,
        at: at + Micros(200),
        status: Some(200),
        origin: Origin::Limit,
        ..Outcome::default()
    };
    match reply {
        Reply::Ok => {
            arrival.reserved = 100;
            (outcome.at, outcome.origin) = (at + Micros::millis(50), Origin::Simulated);
            outcome.usage = Some(Usage { input: 20, output: 40, ..Usage::default() });
            outcome.finish = Some(Finish::Stop);
        }
        Reply::Refuse(cause, wait) => {
            outcome.status = Some(if cause == Cause::Overloaded { 503 } else { 429 });
            outcome.refusal = Some(refusal(cause, wait.map(Micros::millis)).into());
            if cause != Cause::RequestsRate && cause != Cause::TokensRate {
                (arrival.fault, outcome.origin) = (Some(FaultKind::Refusal(cause)), Origin::Fault);
            }
        }
        Reply::Status(status) => {
            (outcome.status, outcome.origin) = (Some(status), Origin::Upstream);
        }
        Reply::Break(fault, delivered) => {
            (arrival.stream, arrival.fault) = (true, Some(fault));
            (outcome.origin, outcome.delivered) = (Origin::Fault, delivered);
            match fault {
                FaultKind::StreamError => {
                    outcome.refusal = Some(refusal(Cause::ServerError, None).into());
                }
                FaultKind::StreamCut => outcome.ending = Ending::Cut,
                FaultKind::StreamTruncate => outcome.ending = Ending::Truncated,
                _ => (outcome.ending, outcome.at) = (Ending::ClientLeft, at + Micros::secs(10)),
            }
        }
    }
    arrival.fault_id = arrival.fault.map(|fault| fault.name().to_owned());
    (arrival, outcome)
}

impl Wire {
    /// One prompt with no retry count, sent at each of these milliseconds.
    pub fn script(agent: &str, attempts: &[(u64, Reply)]) -> Self {
        let mut wire = Self::default();
        for (at, reply) in attempts {
            wire.send(Micros::millis(*at), (agent, 1, None), *reply);
        }
        wire
    }

    /// A new prompt every `gap` milliseconds.
    pub fn stream(&mut self, from: u64, gap: u64, count: u64, reply: Reply) -> &mut Self {
        for index in 0..count {
            self.send(
                Micros::millis(from + gap * index),
                (RAW, 1_000 + self.attempts, None),
                reply,
            );
        }
        self
    }

    /// Call in order of time. Returns when the attempt ends.
    pub fn send(&mut self, at: Micros, request: (&str, u64, Option<u32>), reply: Reply) -> Micros {
        self.attempts += 1;
        let (arrival, outcome) = exchange(self.attempts, at, request, reply);
        let end = outcome.at;
        self.events.extend([Event::Begin(Arc::new(arrival)), Event::End(Arc::new(outcome))]);
        end
    }

    pub fn add(&mut self, event: Event) -> &mut Self {
        self.events.push(event);
        self
    }

    pub fn edit_arrivals(&mut self, edit: impl Fn(&mut Arrival)) -> &mut Self {
        for event in &mut self.events {
            if let Event::Begin(arrival) = event {
                edit(Arc::make_mut(arrival));
            }
        }
        self
    }

    pub fn edit_outcomes(&mut self, edit: impl Fn(&mut Outcome)) -> &mut Self {
        for event in &mut self.events {
            if let Event::End(outcome) = event {
                edit(Arc::make_mut(outcome));
            }
        }
        self
    }

    pub fn set_state(&mut self, state: State) -> &mut Self {
        self.events.insert(0, Event::Checkpoint { at: Micros::ZERO, state: Arc::new(state) });
        self
    }

    pub fn arm(&mut self, fault: Fault) -> &mut Self {
        let left = fault.count.map(|count| count.0);
        self.set_state(State {
            faults: vec![ActiveFault { fault, left, until: None }],
            ..State::default()
        })
    }

    /// As under `check`, whose clean run made this many calls with the prompt.
    pub fn expect(&mut self, prompt: u64, calls: u32) -> &mut Self {
        let calls = vec![(Fingerprint(prompt), calls)];
        self.events.insert(0, Event::Expected { at: Micros::ZERO, calls });
        self
    }

    fn after(&self, millis: u64) -> Micros {
        self.events.iter().map(Event::at).max().unwrap_or_default() + Micros::millis(millis)
    }

    pub fn exit(&mut self) -> &mut Self {
        self.add(Event::AppEnd { at: self.after(20), code: Some(0), stopped: false })
    }

    pub fn stop_after(&mut self, millis: u64) -> &mut Self {
        self.add(Event::AppEnd { at: self.after(millis), code: None, stopped: true })
    }

    pub fn idle(&mut self, millis: u64) -> &mut Self {
        self.add(Event::Tick { at: self.after(millis) })
    }

    pub fn in_order(&self) -> Vec<Event> {
        let mut events = self.events.clone();
        events.sort_by_key(Event::at);
        events
    }

    pub fn audit(&self) -> Audit {
        let mut audit = Audit::new(AuditOptions::default());
        for event in &self.in_order() {
            audit.apply(event);
        }
        audit
    }

    pub fn report(&self) -> Report {
        self.audit().report()
    }

    /// `fail early-retry, warn lost-call`
    pub fn found(&self) -> String {
        let name = |finding: &Finding| format!("{} {}", finding.severity, finding.rule);
        self.report().findings.iter().map(name).collect::<Vec<_>>().join(", ")
    }

    pub fn finding(&self, rule: Rule) -> Finding {
        let found = self.report().findings.into_iter().find(|finding| finding.rule == rule);
        found.unwrap_or_else(|| panic!("no {rule} among: {}", self.found()))
    }
}
