//! When a drill's answer is known, going by the report as it stands.

use super::Plan;
use crate::ledger::audit::{Finding, Report, Rule, Severity};
use crate::traffic::{FaultKind, Micros};

/// An app that has been quiet, or has stayed recovered, for this long has shown what it does.
const STEADY_FOR: Micros = Micros::millis(1_500);
/// Once a failure is certain, more attempts than this add nothing to its message.
const ENOUGH_ATTEMPTS: u64 = Report::MANY_ATTEMPTS as u64;
/// How much longer to watch for a provisional failure to be confirmed or withdrawn.
const OVERTIME: Micros = Micros::secs(3);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Next {
    Wait,
    /// Clear the drill's lasting fault.
    Lift,
    Answered,
    /// Stop the app with the question open, after watching for this long.
    Unanswered(Micros),
}

pub(super) struct Watch<'a> {
    plan: &'a Plan,
    allowed: &'a [Rule],
    /// When the first refusal or fault came, and how many calls had succeeded by then.
    trouble: Option<(Micros, u64)>,
    lifted: bool,
    /// How many attempts there have been, and since when.
    attempts: (u64, Micros),
    recovered_since: Option<Micros>,
}

impl<'a> Watch<'a> {
    pub fn new(plan: &'a Plan, allowed: &'a [Rule]) -> Self {
        let attempts = (0, Micros::ZERO);
        Self { plan, allowed, trouble: None, lifted: false, attempts, recovered_since: None }
    }

    /// `in_long_wait` says that every open call has been told to wait for over a minute more.
    pub fn next(&mut self, report: &Report, in_long_wait: bool, now: Micros) -> Next {
        if report.attempts != self.attempts.0 {
            self.attempts = (report.attempts, now);
        }
        // The app's time starts when a refusal has gone out, not when it was decided on.
        let on_its_way = |fault: &FaultKind| matches!(fault, FaultKind::Refusal(_));
        if report.refusals == 0 && report.faults.keys().all(on_its_way) {
            return Next::Wait;
        }
        let (began, successes) = *self.trouble.get_or_insert((now, report.succeeded_calls));
        let (elapsed, quiet) = (now - began, now - self.attempts.1);
        if !self.lifted && self.plan.lifts_after.is_some_and(|lasts| elapsed >= lasts) {
            self.lifted = true;
            return Next::Lift;
        }

        let counts = |finding: &&Finding| {
            finding.severity == Severity::Fail && !self.allowed.contains(&finding.rule)
        };
        let failures = || report.findings.iter().filter(counts);
        let has_failed = failures().any(|finding| !finding.provisional);
        let in_doubt = failures().next().is_some() && !has_failed;
        let recovered = self.lifted
            && !in_doubt
            && report.waiting_calls == 0
            && report.succeeded_calls > successes;
        self.recovered_since = recovered.then(|| self.recovered_since.unwrap_or(now));

        let longest_call = report.attempts_per_call.keys().last().copied().unwrap_or(0);
        let steady = Micros(self.plan.steady_pace.0 * u64::from(longest_call));
        let overtime = if in_doubt { OVERTIME } else { Micros::ZERO };
        let over = match self.plan.watch {
            Some(watch) => elapsed >= watch.max(steady) + overtime,
            None => in_long_wait && quiet >= OVERTIME,
        };
        if has_failed && (over || quiet >= STEADY_FOR || report.attempts >= ENOUGH_ATTEMPTS)
            || self.recovered_since.is_some_and(|since| over || now - since >= STEADY_FOR)
        {
            Next::Answered
        } else if over {
            Next::Unanswered(elapsed)
        } else {
            Next::Wait
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::drills::{CleanRun, Drill};
    use super::*;

    /// Follows an app whose report at each moment, in milliseconds, is `app`'s answer.
    fn end_of(drill: Drill, allowed: &[Rule], app: impl Fn(u64) -> Report) -> (Next, u64) {
        let plan = drill.plan(&CleanRun::default(), &Report::default(), None).unwrap();
        let mut watch = Watch::new(&plan, allowed);
        let step = |at| (watch.next(&app(at), false, Micros::millis(at)), at);
        let mut steps = (0..100_000).step_by(50).map(step);
        steps.find(|(next, _)| !matches!(next, Next::Wait | Next::Lift)).unwrap()
    }

    fn refused(attempts: u64) -> Report {
        let attempts_per_call = [(attempts.min(26) as u32, 1)].into();
        Report {
            attempts,
            refusals: attempts,
            waiting_calls: 1,
            attempts_per_call,
            ..Report::default()
        }
    }

    fn accused(report: Report, rule: Rule, provisional: bool) -> Report {
        let (message, fix, attempts) = Default::default();
        let severity = rule.severity();
        let finding = Finding { rule, severity, count: 1, message, fix, attempts, provisional };
        Report { findings: vec![finding], ..report }
    }

    #[test]
    fn a_long_hint_is_not_sat_through_however_slowly_the_app_starts() {
        let app = |at| if at < 20_000 { Report::default() } else { refused(1) };
        assert_eq!(end_of(Drill::LongHint, &[], app), (Next::Unanswered(Micros::secs(3)), 23_000));
    }

    #[test]
    fn a_long_job_is_stopped_once_it_has_recovered() {
        let working = |at| Report { waiting_calls: 0, succeeded_calls: at, ..refused(at) };
        let app = |at| if at < 2_000 { refused(1) } else { working(at) };
        assert_eq!(end_of(Drill::RateLimit, &[], app), (Next::Answered, 3_500));
    }

    #[test]
    fn steady_retries_are_watched_until_they_prove_unbounded() {
        let steady = |at| match 1 + at / 1_000 {
            attempts @ 26.. => accused(refused(attempts), Rule::UnboundedRetries, false),
            attempts => refused(attempts),
        };
        assert_eq!(end_of(Drill::Sustained, &[], steady), (Next::Answered, 25_000));
        let slowing = |at: u64| refused(1 + u64::from((1 + at / 1_000).ilog2()));
        assert_eq!(end_of(Drill::Sustained, &[], slowing).1, 5_000);
    }

    #[test]
    fn only_a_failure_that_is_certain_and_counts_ends_a_drill_early() {
        let rule = Rule::RetriedTerminal;
        let app = |provisional| move |_| accused(refused(2), rule, provisional);
        assert_eq!(end_of(Drill::SpendLimit, &[], app(false)), (Next::Answered, 1_500));
        assert_eq!(end_of(Drill::SpendLimit, &[], app(true)).1, 8_000);
        assert_eq!(end_of(Drill::SpendLimit, &[rule], app(false)).1, 5_000);
    }
}
