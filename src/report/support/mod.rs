//! What a provider's support desk asks for: who refused what, when, and in which words.
//!
//! Only the upstream's own answers are quoted, with its own headers. Bodies never are.

mod text;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use super::ListedAttempt;
use crate::traffic::redact::scrub;
use crate::traffic::{Cause, Headers, Origin, Outcome, Refusal, RunInfo, Target, Upstream};

const MOST_TARGETS: usize = 32;
const MOST_GROUPS: usize = 8;
/// Of each group, the first few are quoted in full, and so is the last.
const FIRST_QUOTED: usize = 2;
const MOST_IDS: usize = 20;

/// Its serialised form is `--support --format json`.
#[derive(Debug, Default, Serialize)]
pub struct Support {
    /// The `--upstream` server, which answered in place of the hosts named.
    server: Option<String>,
    /// How many requests the upstream answered.
    answered: u64,
    targets: Vec<Traffic>,
    /// Refusals that the upstream did not send, by who did.
    own_refusals: BTreeMap<Origin, u64>,
    /// The upstream's refusals past the caps on targets and groups.
    unlisted_refusals: u64,
}

/// All that the upstream answered for one model or deployment.
#[derive(Debug, Default, Serialize)]
struct Traffic {
    #[serde(flatten)]
    target: Target,
    requests: u64,
    successes: u64,
    refusals: u64,
    first: Timestamp,
    last: Timestamp,
    /// The most in any one clock minute.
    peak_requests: u64,
    peak_tokens: u64,
    groups: Vec<Group>,
    #[serde(skip)]
    minute: Minute,
    #[serde(skip)]
    latest_success: Option<Quote>,
}

#[derive(Debug, Default)]
struct Minute {
    number: i64,
    requests: u64,
    tokens: u64,
}

/// Refusals with one status, code and cause.
#[derive(Debug, Serialize)]
struct Group {
    status: Option<u16>,
    code: Option<String>,
    cause: Cause,
    count: u64,
    examples: Vec<Example>,
    /// The earliest of those that are not examples.
    request_ids: Vec<(Timestamp, String)>,
}

#[derive(Debug, Serialize)]
struct Example {
    refusal: Quote,
    /// The latest before it or, if there was none, the first after it.
    success: Option<Quote>,
}

/// An attempt, as far as it is shown.
#[derive(Debug, Clone, Serialize)]
struct Quote {
    utc: Timestamp,
    request: String,
    status: Option<u16>,
    request_id: Option<String>,
    user_agent: Option<String>,
    input_estimate: u64,
    output_cap: Option<u64>,
    error: Option<String>,
    headers: Headers,
}

impl Support {
    pub fn new(info: &RunInfo) -> Self {
        let server = if let Upstream::Server(url) = &info.upstream { Some(url) } else { None };
        Self { server: server.cloned(), ..Self::default() }
    }

    pub fn add(&mut self, attempt: &ListedAttempt) {
        let Some(outcome) = &attempt.outcome else { return };
        let refused = outcome.refusal.is_some();
        if outcome.origin != Origin::Upstream {
            if refused {
                *self.own_refusals.entry(outcome.origin).or_default() += 1;
            }
            return;
        }
        self.answered += 1;
        let traffic = self.traffic(&attempt.arrival.target, refused);
        let listed = traffic.is_some_and(|traffic| traffic.add(attempt, outcome));
        self.unlisted_refusals += u64::from(refused && !listed);
    }

    /// Keeps the targets that were refused, the most often first. The rest may be another
    /// provider's, and are none of this desk's business.
    pub fn finish(mut self) -> Self {
        self.targets.retain(|traffic| traffic.refusals > 0);
        self.targets.sort_by_cached_key(|traffic| std::cmp::Reverse(traffic.refusals));
        self
    }

    pub fn json(&self) -> String {
        super::pretty_json(self)
    }

    /// When there is no room, a refused target takes the place of one that never was.
    fn traffic(&mut self, target: &Target, refused: bool) -> Option<&mut Traffic> {
        // Not even a key's fingerprint belongs in a ticket.
        let target = Target { credential: None, ..target.clone() };
        if let Some(index) = self.targets.iter().position(|traffic| traffic.target == target) {
            return self.targets.get_mut(index);
        }
        if self.targets.len() == MOST_TARGETS {
            let calm = self.targets.iter().rposition(|traffic| refused && traffic.refusals == 0)?;
            self.targets.remove(calm);
        }
        Some(self.targets.push_mut(Traffic { target, ..Traffic::default() }))
    }
}

impl Traffic {
    /// Returns whether the attempt is a refusal that is now listed.
    fn add(&mut self, attempt: &ListedAttempt, outcome: &Outcome) -> bool {
        self.count(attempt.arrival.utc, outcome.usage.map_or(0, |usage| usage.total()));
        if outcome.succeeded() {
            self.successes += 1;
            let success = Quote::of(attempt, outcome);
            if self.latest_success.is_none() {
                let examples = self.groups.iter_mut().flat_map(|group| &mut group.examples);
                examples.for_each(|example| example.success = Some(success.clone()));
            }
            self.latest_success = Some(success);
        }
        let Some(refusal) = &outcome.refusal else { return false };
        self.refusals += 1;
        let success = self.latest_success.clone();
        let Some(group) = self.group(outcome.status, refusal) else { return false };
        group.add(Example { refusal: Quote::of(attempt, outcome), success });
        true
    }

    fn count(&mut self, utc: Timestamp, tokens: u64) {
        self.first = if self.requests == 0 { utc } else { self.first.min(utc) };
        self.last = self.last.max(utc);
        self.requests += 1;
        let number = utc.as_second().div_euclid(60);
        if number > self.minute.number {
            self.minute = Minute { number, ..Minute::default() };
        }
        if number == self.minute.number {
            self.minute.requests += 1;
            self.minute.tokens = self.minute.tokens.saturating_add(tokens);
        }
        self.peak_requests = self.peak_requests.max(self.minute.requests);
        self.peak_tokens = self.peak_tokens.max(self.minute.tokens);
    }

    fn group(&mut self, status: Option<u16>, refusal: &Refusal) -> Option<&mut Group> {
        let Refusal { code, cause, .. } = refusal;
        let same =
            |group: &Group| (group.status, &group.code, group.cause) == (status, code, *cause);
        if let Some(index) = self.groups.iter().position(same) {
            return self.groups.get_mut(index);
        }
        (self.groups.len() < MOST_GROUPS).then(|| {
            let (code, examples, request_ids) = (code.clone(), Vec::new(), Vec::new());
            self.groups.push_mut(Group {
                status,
                code,
                cause: *cause,
                count: 0,
                examples,
                request_ids,
            })
        })
    }
}

impl Group {
    fn add(&mut self, example: Example) {
        self.count += 1;
        if self.examples.len() > FIRST_QUOTED
            && let Some(Example { refusal, .. }) = self.examples.pop()
            && self.request_ids.len() < MOST_IDS
        {
            self.request_ids.extend(refusal.request_id.map(|id| (refusal.utc, id)));
        }
        self.examples.push(example);
    }
}

impl Quote {
    fn of(ListedAttempt { arrival, .. }: &ListedAttempt, outcome: &Outcome) -> Self {
        let (route, query) = arrival.path.split_once('?').unwrap_or((&arrival.path, ""));
        let version = query.split('&').find(|parameter| parameter.starts_with("api-version="));
        let version = version.map(|version| format!("?{version}")).unwrap_or_default();
        let replaced = outcome.status.is_some_and(|status| arrival.shows_our_limits(status));
        let error = outcome.error_message().map(|message| scrub(message).into());
        Self {
            utc: arrival.utc,
            request: format!("{} {route}{version}", arrival.method),
            status: outcome.status,
            request_id: outcome.request_id.as_deref().map(Into::into),
            user_agent: arrival.sdk.as_deref().map(Into::into),
            input_estimate: arrival.input_estimate,
            output_cap: arrival.output_cap,
            error,
            headers: if replaced { &outcome.upstream_headers } else { &outcome.headers }.clone(),
        }
    }
}
