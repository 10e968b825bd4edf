//! The upstream's own failures as faults.

use std::collections::BTreeMap;

use super::{MOST_STEPS, whole_millis};
use crate::ledger::audit::end::EndKind;
use crate::traffic::text::counted;
use crate::traffic::{
    Advice, Canned, Cause, Count, Ending, Fault, FaultKind, Hint, Micros, OneOrMany, Origin,
    Selector, Span, Step,
};
use crate::whatif::patterns::exactly;
use crate::whatif::recording::{Answer, Attempt, Recording};
use crate::whatif::starts::StartRule;
use crate::whatif::statistics::median;

/// Each fault that waits for its turn costs every request a look.
const MOST_COUNTED: usize = 100;
/// So many failures in a row over so long are an outage: it ends with time, not with a count.
const OUTAGE: (usize, Micros) = (4, Micros::secs(2));

/// The fault that fails a request as the upstream did, with no hint or trigger yet.
fn fault_like(answer: &Answer) -> Option<Fault> {
    let (outcome, plain) = (&answer.outcome, |kind| Some(Fault::new(kind)));
    let cause = outcome.refusal.as_ref().map(|r| r.cause).filter(|cause| *cause != Cause::Unknown);
    match (outcome.status, cause, outcome.ending) {
        _ if !matches!(outcome.origin, Origin::Upstream | Origin::Replay) => None,
        _ if matches!(answer.kind, EndKind::Success | EndKind::Other) => None,
        (Some(..400), error, _)
            if outcome.refusal.is_some() && answer.kind == EndKind::Interrupted =>
        {
            Some(Fault { error, ..Fault::new(FaultKind::StreamError) })
        }
        (Some(502), None | Some(Cause::ServerError), _) => plain(FaultKind::BadGateway),
        (Some(status), Some(cause), _) => {
            Some(Fault { in_stream: status < 400, ..Fault::new(FaultKind::Refusal(cause)) })
        }
        (Some(status @ (408 | 409 | 429 | 500..=599)), None, _) => {
            let replies = Canned { status: Some(status), ..Canned::default() }.into();
            Some(Fault { replies, ..Fault::new(FaultKind::Custom) })
        }
        (None, _, Ending::ClientLeft) => plain(FaultKind::Hang),
        (None, ..) => plain(FaultKind::Reset),
        (Some(..400), _, Ending::Cut) => plain(FaultKind::StreamCut),
        (Some(..400), _, Ending::Truncated) => plain(FaultKind::StreamTruncate),
        (Some(..400), _, Ending::ClientLeft) => plain(FaultKind::StreamStall),
        _ => None,
    }
}

/// Failures of one kind that the upstream gave one model in a row.
struct Episode {
    fault: Fault,
    /// Midway from the request before, and to the request after, so that jitter changes nothing.
    from: Micros,
    until: Option<Micros>,
    last: Micros,
    hints: Vec<Option<Micros>>,
    /// The model's requests before it, if their number does not hang on timing.
    after_requests: Option<u64>,
}

/// One model's requests so far.
#[derive(Default)]
struct ModelHistory {
    open: Option<Episode>,
    latest: Option<Micros>,
    requests: u64,
    /// How many came depends on timing: one was refused by us, or met an outage.
    timed: bool,
}

impl Episode {
    fn is_outage(&self) -> bool {
        let stops = |kind: &FaultKind| match kind {
            FaultKind::Refusal(cause) => cause.advice(None) == Advice::Stop,
            _ => false,
        };
        self.hints.len() >= OUTAGE.0 && self.last - self.from >= OUTAGE.1
            || self.until.is_none() && self.fault.name.iter().any(stops)
    }

    fn hinted(&self, wait: Option<Micros>) -> Fault {
        let mut fault = self.fault.clone();
        let wait = wait.filter(|wait| *wait > Micros::ZERO);
        if let FaultKind::Refusal(_) | FaultKind::StreamError | FaultKind::Custom = fault.name[0] {
            let exact = |wait: Micros| Hint::Exact(Span(Micros::millis(wait.ceil_millis())));
            fault.retry_after = Some(wait.map_or(Hint::Absent, exact));
        }
        fault
    }
}

fn episodes(recording: &Recording) -> Vec<Episode> {
    let (mut histories, mut episodes) = (BTreeMap::<_, ModelHistory>::new(), Vec::new());
    let several = recording.report.scopes.len() > 1;
    let waits = |attempt: &Attempt| {
        recording.clients[recording.request(attempt).client].starts.rule != StartRule::OwnClock
    };
    for attempt in &recording.attempts {
        let target = &recording.request(attempt).arrival.target;
        let history =
            histories.entry(several.then(|| (target.provider, target.model_name()))).or_default();
        let midway = history.latest.map_or(Micros::ZERO, |at| Micros(at.0.midpoint(attempt.at.0)));
        history.latest = Some(attempt.at);
        let Some(answer) = recording.upstreams_own(attempt) else {
            history.timed = true;
            continue;
        };
        let fault = fault_like(answer).map(|fault| Fault {
            selector: Selector {
                provider: several.then_some(target.provider),
                model: exactly(if several { target.model_name() } else { "" }),
                ..Selector::default()
            },
            ..fault
        });
        if let Some(ended) = history.open.take_if(|open| Some(&open.fault) != fault.as_ref()) {
            let ended = Episode { until: Some(midway), ..ended };
            history.timed |= ended.is_outage();
            episodes.push(ended);
        }
        if let Some(fault) = fault {
            // Only streams count towards a stream fault's turn.
            let counts = !history.timed && !fault.in_stream && !fault.name[0].needs_stream();
            let after_requests = (counts && waits(attempt)).then_some(history.requests);
            let (from, until, last, hints) = (midway, None, attempt.at, Vec::new());
            let episode = history.open.get_or_insert(Episode {
                fault,
                from,
                until,
                last,
                hints,
                after_requests,
            });
            episode.last = attempt.at;
            episode.hints.push(answer.outcome.refusal.as_ref().and_then(|refusal| refusal.wait));
        }
        history.requests += 1;
    }
    episodes.extend(histories.into_values().filter_map(|history| history.open));
    episodes.sort_by_cached_key(|episode| episode.from.0);
    episodes
}

/// A client that waits for its replies gets further against a faster upstream, so its short
/// episodes are placed by request rather than by time.
pub(super) fn upstream_failures(recording: &Recording, first: Micros) -> Vec<(String, Step)> {
    let mut steps: Vec<(String, Step)> = Vec::new();
    for (index, episode) in episodes(recording).iter().enumerate().take(MOST_STEPS + 1) {
        let time = whole_millis(episode.from - first);
        let mut add = |why: String, time, fault: Fault| {
            let fault = Fault { id: format!("upstream-{}", steps.len() + 1), ..fault };
            steps.push((why, Step { time, fault: OneOrMany(vec![fault]), ..Step::default() }));
        };
        let failed =
            |count: usize| format!("The upstream failed {}", counted(count as u64, "request"));
        if episode.is_outage() {
            let lasts =
                episode.until.map(|until| Micros::millis((until - first - time.0).ceil_millis()));
            let fault =
                episode.hinted(median(episode.hints.iter().map(|hint| hint.unwrap_or_default())));
            let end = if lasts.is_some() { "" } else { ", and had not recovered by the end" };
            let duration = lasts.map(|lasts| Span(lasts.max(Micros::millis(1))));
            add(
                format!("{} in a row{end}.", failed(episode.hints.len())),
                time,
                Fault { duration, ..fault },
            );
            continue;
        }
        let mut earlier = 0;
        for alike in episode.hints.chunk_by(|a, b| a == b).take(MOST_STEPS) {
            let fault =
                Fault { count: Some(Count(alike.len() as u64)), ..episode.hinted(alike[0]) };
            let what = failed(alike.len());
            match episode.after_requests.filter(|_| index < MOST_COUNTED) {
                Some(requests) => {
                    let why = format!("{what}, some {} in; `skip` counts those before.", time.0);
                    add(why, Span::default(), Fault { skip: requests + earlier, ..fault });
                }
                None => add(format!("{what}."), time, Fault { skip: earlier, ..fault }),
            }
            earlier += alike.len() as u64;
        }
    }
    steps
}
