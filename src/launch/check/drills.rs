//! What each drill does to the app, and how long its answer is worth waiting for.

use std::collections::{BTreeMap, BTreeSet};

use crate::instance::Flags;
use crate::ledger::audit::Report;
use crate::traffic::text::named_enum;
use crate::traffic::{
    Api, Cause, ClockStart, Count, Event, Fault, FaultKind, Fingerprint, Hint, Limit, Micros,
    Patterns, Selector, Settings, Span,
};

/// The id of the fault that a drill lifts by the clock.
pub(super) const LASTING_FAULT: &str = "lasting";
/// Long enough for the usual sleep before a retry, and short enough for a quick suite.
const SHORT_WATCH: Micros = Micros::secs(3);
const USUAL_WATCH: Micros = Micros::secs(5);
const MOST_ROUTES: usize = 64;
const MOST_REQUESTS: usize = 10_000;

named_enum!(
    "drill",
    /// `docs/check.md` describes each.
    pub enum Drill {
        RateLimit,
        NoHint,
        LongHint,
        SlowDown,
        Overloaded,
        Sustained,
        SpendLimit,
        TooLarge,
        StreamError,
        StreamCut,
        StreamTruncate,
        Stall,
        TightLimits,
    }
);

/// What the clean run showed of the app.
#[derive(Debug, Default)]
pub(super) struct CleanRun {
    /// Calls to a model, which a list of models or a token count is not.
    calls: u64,
    routes: BTreeSet<String>,
    other_requests: bool,
    streams: bool,
    largest_reservation: u64,
    /// How many calls it makes with each request.
    pub requests: BTreeMap<Fingerprint, u32>,
}

impl CleanRun {
    pub fn apply(&mut self, event: &Event) {
        let Event::Begin(request) = event else { return };
        if request.retry_count.is_some_and(|count| count > 0) {
            return;
        }
        if self.requests.len() < MOST_REQUESTS || self.requests.contains_key(&request.fingerprint) {
            *self.requests.entry(request.fingerprint).or_default() += 1;
        }
        if request.api == Api::Other {
            self.other_requests = true;
            return;
        }
        self.calls += 1;
        self.streams |= request.stream;
        self.largest_reservation = self.largest_reservation.max(request.reserved);
        if self.routes.len() < MOST_ROUTES {
            self.routes.insert(request.route().to_owned());
        }
    }

    /// A fault that lasts, aimed past any request for a list of models or the like.
    fn lasting(&self, kind: FaultKind, retry_after: Option<Hint>) -> Fault {
        let routes = self.routes.iter().filter(|_| self.other_requests);
        let selector = Selector { path: Patterns::new(routes), ..Selector::default() };
        Fault { id: LASTING_FAULT.into(), selector, retry_after, ..Fault::new(kind) }
    }

    /// It has lifted by the time the app sees it, so an app that gives up on it has lost a call.
    fn once(&self, kind: FaultKind, retry_after: Option<Hint>) -> Fault {
        Fault { id: "first".into(), count: Some(Count(1)), ..self.lasting(kind, retry_after) }
    }

    /// Refuses all that comes until it is lifted.
    fn until_lifted(&self, cause: Cause, retry_after: Option<Hint>) -> Vec<Fault> {
        let kind = FaultKind::Refusal(cause);
        // The last fault listed is the first to strike.
        vec![self.lasting(kind, retry_after), self.once(kind, retry_after)]
    }

    /// Limits that the clean run just exceeds, so that an app which waits is done in seconds.
    fn tight_limit(&self, clean: &Report) -> Limit {
        const SECONDS_TO_ADMIT_ALL: u64 = 4;
        const LAST_WAIT: Micros = Micros::secs(2);
        let busiest = clean.scopes.iter().max_by_key(|scope| scope.attempts);
        let (calls, reserved) =
            busiest.map_or((0, 0), |scope| (scope.attempts, scope.tokens.reserved));
        let per_second = calls.div_ceil(SECONDS_TO_ADMIT_ALL).max(1);
        let lasts = Micros::secs(calls / per_second).max(Micros::millis(clean.elapsed_ms));
        // A minute's budget is there at the start, and more comes in while the app runs.
        let minutes = (Micros::MINUTE + lasts + LAST_WAIT).as_secs_f64() / 60.0;
        let tpm = ((reserved as f64 / minutes) as u64).max(self.largest_reservation).max(1);
        Limit {
            id: Drill::TightLimits.name().into(),
            rpm: Some(Count(60 * per_second)),
            window: Some(Span(Micros::SECOND)),
            tpm: Some(Count(tpm)),
            ..Limit::default()
        }
    }
}

/// One run of the app.
#[derive(Debug, Clone, Default)]
pub struct Plan {
    pub name: String,
    /// What the provider does, in a few words.
    pub trouble: String,
    pub presets: Vec<String>,
    pub flags: Flags,
    /// These times count from the first refusal or fault.
    pub(super) lifts_after: Option<Micros>,
    pub(super) watch: Option<Micros>,
    /// An app that keeps retrying at this pace is watched for as long as it does.
    pub(super) steady_pace: Micros,
    /// What is left open if the app is still running when the watch is over.
    pub(super) question: String,
}

impl Plan {
    /// The user's own limits and faults. Their clock starts once the app is up.
    pub fn own(name: &str, presets: Vec<String>, mut flags: Flags) -> Self {
        flags.layer.start = ClockStart::FirstRequest;
        let (name, trouble) = (name.to_owned(), "your settings".to_owned());
        Self {
            name,
            trouble,
            presets,
            flags,
            question: "How the run ends".into(),
            ..Self::default()
        }
    }

    /// A drill of the suite is watched for a set time; the user's own settings have none.
    pub(super) fn is_users_own(&self) -> bool {
        self.watch.is_none()
    }

    fn new(trouble: &str, faults: Vec<Fault>, watch: Micros, question: &str) -> Self {
        let flags = Flags { layer: Settings { faults, ..Settings::default() }, ..Flags::default() };
        let (trouble, question) = (trouble.to_owned(), question.to_owned());
        Self { trouble, flags, watch: Some(watch), question, ..Self::default() }
    }
}

impl Drill {
    /// The error says why it does not apply. With no `patience`, a stall is only watched briefly.
    pub(super) fn plan(
        self,
        clean_run: &CleanRun,
        clean: &Report,
        patience: Option<Micros>,
    ) -> Result<Plan, &'static str> {
        const RECOVERS: &str = "Whether the app recovers";
        const GIVES_UP: &str = "When the app gives up";
        let seconds = |wait| Some(Hint::Exact(Span(Micros::secs(wait))));
        let lasting = |cause, hint| clean_run.lasting(FaultKind::Refusal(cause), hint);
        let passing = |trouble, cause, hint, lasts_ms| Plan {
            lifts_after: Some(Micros::millis(lasts_ms)),
            ..Plan::new(trouble, clean_run.until_lifted(cause, hint), USUAL_WATCH, RECOVERS)
        };
        let terminal = |trouble, cause| {
            Plan::new(
                trouble,
                vec![lasting(cause, None)],
                USUAL_WATCH,
                "Whether the app stops for good",
            )
        };
        let broken_stream = |trouble, kind| {
            let question = "Whether the app notices, or replays the stream later";
            let plan = Plan::new(trouble, vec![clean_run.once(kind, None)], SHORT_WATCH, question);
            clean_run.streams.then_some(plan).ok_or("the app does not stream")
        };
        let plan = match self {
            Self::RateLimit => passing("429, retry after 2s", Cause::TokensRate, seconds(2), 1_500),
            Self::SlowDown => passing("slow down, for 1s", Cause::SlowDown, seconds(1), 600),
            Self::Overloaded => passing("overloaded, briefly", Cause::Overloaded, None, 600),
            Self::NoHint => {
                let faults = clean_run.until_lifted(Cause::RequestsRate, Some(Hint::Absent));
                Plan::new("429s with no hint", faults, USUAL_WATCH, GIVES_UP)
            }
            Self::LongHint => {
                // An early retry gets through, so that the app can end and leave no doubt about it.
                let count = Some(Count(clean_run.calls.max(1)));
                let faults = vec![Fault { count, ..lasting(Cause::TokensRate, Some(Hint::LONG)) }];
                Plan::new(
                    "429, retry after 90s",
                    faults,
                    SHORT_WATCH,
                    "Whether the app waits all of 90s",
                )
            }
            Self::Sustained => {
                let faults = vec![lasting(Cause::RequestsRate, seconds(1))];
                let steady_pace = Micros::millis(1_250);
                Plan { steady_pace, ..Plan::new("429s without end", faults, USUAL_WATCH, GIVES_UP) }
            }
            Self::SpendLimit => terminal("spend limit reached", Cause::SpendLimit),
            Self::TooLarge => terminal("request too large", Cause::RequestTooLarge),
            Self::StreamError => broken_stream("error in mid-stream", FaultKind::StreamError)?,
            Self::StreamCut => broken_stream("connection drops", FaultKind::StreamCut)?,
            Self::StreamTruncate => broken_stream("stream ends early", FaultKind::StreamTruncate)?,
            Self::Stall => {
                let kind = if clean_run.streams { FaultKind::StreamStall } else { FaultKind::Hang };
                let watch = patience.map_or(SHORT_WATCH, |patience| patience + Micros::SECOND);
                let question = "Whether the app has a timeout (`--patience 30s` waits to see)";
                Plan::new("reply goes silent", vec![clean_run.once(kind, None)], watch, question)
            }
            Self::TightLimits if clean_run.calls < 2 => return Err("the app makes a single call"),
            Self::TightLimits => {
                let question = "Whether all the work gets done";
                let mut plan = Plan::new(
                    "limits just too low",
                    Vec::new(),
                    USUAL_WATCH + USUAL_WATCH,
                    question,
                );
                plan.flags.layer.limits.push(clean_run.tight_limit(clean));
                plan
            }
        };
        Ok(Plan { name: self.name().to_owned(), ..plan })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ledger::script::{arrival, begin};
    use crate::traffic::Arrival;

    #[test]
    fn a_clean_run_counts_the_calls_of_every_request_but_no_retry() {
        let mut clean_run = CleanRun::default();
        let sent = [
            (Api::Other, None),
            (Api::Other, None),
            (Api::Messages, Some(0)),
            (Api::Messages, Some(1)),
        ];
        for (api, retry_count) in sent {
            let fingerprint = Fingerprint(api as u64);
            clean_run.apply(&begin(Arrival { api, retry_count, fingerprint, ..arrival(1, 0) }));
        }
        assert_eq!((clean_run.calls, clean_run.requests.into_values().collect()), (1, vec![1, 2]));
    }
}
