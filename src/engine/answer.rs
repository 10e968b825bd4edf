//! A preset's own reply, made ready for one request.

use std::sync::Arc;

use jiff::Timestamp;

use crate::fault::Hit;
use crate::provider::whole_second_after;
use crate::traffic::{
    Advice, Canned, Cause, Dimension, HeaderTable, Headers, Hint, Level, Limit, Micros, Origin,
    Refusal,
};

pub(super) const RETRY_AFTER: &str = "retry-after";

#[derive(Debug, Clone)]
pub struct Answer {
    pub origin: Origin,
    pub status: u16,
    /// With their placeholders filled in.
    pub headers: Headers,
    /// Holds the body.
    pub reply: Arc<Canned>,
    /// Known for a limit's refusal only. Any other means what its words say.
    pub(super) cause: Option<Cause>,
    /// The amount of a window limit that ran out.
    pub dimension: Option<Dimension>,
    /// The wait that we worked out, and the header that tells it, if any does.
    pub(super) wait: Option<Micros>,
    pub(super) wait_header: Option<String>,
    /// It refuses a request for coming during an earlier refusal's wait.
    pub(super) held: bool,
}

/// What the chain adds to a request that it lets through.
#[derive(Debug, Default)]
pub struct Extras {
    /// Sent in place of the upstream's response.
    pub mock: Option<Answer>,
    /// Replace the response's own of the same names.
    pub headers: Headers,
}

/// What the placeholders in a window limit's headers stand for.
pub(super) struct WindowFacts {
    pub level: Level,
    /// Until the window ends.
    pub left: Micros,
    pub utc: Timestamp,
}

impl WindowFacts {
    pub fn fill(&self, table: &HeaderTable, headers: &mut Headers) {
        let ends = whole_second_after(self.utc, self.left).as_second().unsigned_abs();
        for (name, value) in table.pairs() {
            match value {
                "{limit}" => headers.push_number(name, self.level.limit),
                "{remaining}" => headers.push_number(name, self.level.remaining()),
                "{reset}" | Canned::WAIT => headers.push_number(name, self.left.ceil_secs()),
                "{reset-epoch}" => headers.push_number(name, ends),
                _ => headers.push(name, value),
            }
        }
    }
}

impl Answer {
    pub(super) fn new(reply: Arc<Canned>, origin: Origin) -> Self {
        let (headers, wait) = (reply.headers.pairs().collect(), reply.retry_after.map(|w| w.0));
        Self::with(reply, origin, headers, wait)
    }

    fn with(
        reply: Arc<Canned>,
        origin: Origin,
        mut headers: Headers,
        wait: Option<Micros>,
    ) -> Self {
        if reply.implies_json() {
            headers.push("content-type", "application/json");
        }
        if let Some(wait) = wait {
            headers.push_number(RETRY_AFTER, wait.ceil_secs());
        }
        let status = reply.status.unwrap_or(if origin == Origin::Mock { 200 } else { 429 });
        let wait_header = wait.map(|_| RETRY_AFTER.to_owned());
        Self {
            origin,
            status,
            headers,
            reply,
            cause: None,
            dimension: None,
            wait,
            wait_header,
            held: false,
        }
    }

    /// A `custom` fault's own `retry-after` is for the replies that state none.
    pub(super) fn of_fault(hit: Hit) -> Self {
        let reply = hit.reply.unwrap_or_default();
        let usual = match hit.fault.retry_after {
            Some(Hint::Exact(wait)) if !reply.headers.0.contains_key(RETRY_AFTER) => Some(wait),
            _ => None,
        };
        let (headers, wait) = (reply.headers.pairs().collect(), reply.retry_after.or(usual));
        Self::with(reply, Origin::Fault, headers, wait.map(|wait| wait.0))
    }

    /// With no `headers` of its own, it tells its wait in `retry-after`.
    pub(super) fn of_window(limit: &Limit, cause: Cause, facts: &WindowFacts) -> Self {
        let (stated, mut headers) = (&limit.reply.headers, Headers::default());
        facts.fill(stated, &mut headers);
        let usual = stated.0.is_empty().then_some(facts.left);
        let answer = Self::with(limit.reply.clone(), Origin::Limit, headers, usual);
        let telling = stated.pairs().find(|(_, value)| *value == Canned::WAIT);
        let wait_header = telling.map(|(name, _)| name.to_owned()).or(answer.wait_header);
        let (cause, wait) = (Some(cause), Some(facts.left));
        Self { cause, dimension: Some(facts.level.dimension), wait, wait_header, ..answer }
    }

    /// Adds what we know to the reading of this answer's own words.
    pub fn explain(&self, refusal: &mut Refusal) {
        let told = self.wait.filter(|_| self.wait_header.is_some());
        if refusal.wait.is_none() {
            refusal.own_wait_header = self.wait_header.clone().filter(|name| name != RETRY_AFTER);
            refusal.wait = told.map(|wait| Micros::secs(wait.ceil_secs()));
            refusal.shortest_wait = refusal.wait;
        }
        // An app that waits as a limit tells it to is right, even if the body talks of billing.
        if let Some(cause) = self.cause.filter(|_| told.is_some() || refusal.advice == Advice::Wait)
        {
            (refusal.cause, refusal.advice) = (cause, Advice::Wait);
        }
        refusal.held = self.held;
        if self.held {
            refusal.message = "it came during the wait that an earlier refusal asked for".into();
        }
    }

    /// Lets a script on a web page read the refusal and its wait.
    pub(super) fn show_to_pages(&mut self) {
        const ALLOW: &str = "access-control-allow-origin";
        if self.headers.get(ALLOW).is_none() {
            self.headers.push(ALLOW, "*");
            let name = self.wait_header.as_deref().unwrap_or(RETRY_AFTER);
            self.headers.push("access-control-expose-headers", name);
        }
    }
}
