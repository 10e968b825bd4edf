//! The refusal that a fault injects: its body, hint and headers describe one limiter.

use super::policy::limiters;
use super::{PlannedRefusal, dialect};
use crate::limit::{Limiter, scale_up};
use crate::traffic::{
    Arrival, Cause, Count, Dimension, Hint, Level, Limit, LimitKind, Micros, Recovery, Role, Span,
};

/// The hint of a fault that states none.
fn usual_wait(cause: Cause) -> Option<Micros> {
    match cause {
        Cause::RequestsRate | Cause::ProvisionedSaturated => Some(Micros::SECOND),
        Cause::TokensRate
        | Cause::InputTokensRate
        | Cause::OutputTokensRate
        | Cause::SlowDown
        | Cause::GatewayRate => Some(Micros::secs(2)),
        // One slot of the imagined 50 a day, which is too long to wait for.
        Cause::DailyRequests | Cause::DailyTokens => Some(Micros(Micros::DAY.0 / 50)),
        Cause::GatewayQuota => Some(Micros::secs(6 * 3_600)),
        _ => None,
    }
}

/// The limit to imagine where none is set. It holds the request, so that waiting would help.
fn imagined_limit(cause: Cause, request: &Arrival) -> Limit {
    let asked = request.input_estimate.saturating_add(request.reserved);
    let tokens = |usual: u64| Some(Count(asked.div_ceil(usual).max(1).saturating_mul(usual)));
    let mut limit = Limit { rpm: Some(Count(60)), tpm: tokens(30_000), ..Limit::default() };
    match cause {
        Cause::InputTokensRate => limit.itpm = limit.tpm,
        Cause::OutputTokensRate => limit.otpm = Some(Count(8_000)),
        Cause::DailyRequests => limit.rpd = Some(Count(50)),
        Cause::DailyTokens => limit.tpd = tokens(90_000),
        Cause::GatewayRate => limit.kind = LimitKind::Gateway,
        _ => {}
    }
    limit
}

/// The refusal for a fault. `real` are the levels of the limits that are set, if any.
pub fn plan_injected(
    asked: Cause,
    hint: Option<Hint>,
    request: &Arrival,
    real: &[Level],
) -> PlannedRefusal {
    let nearest = |wait| dialect(request.target.provider).nearest(asked, wait);
    let wait = match hint {
        Some(Hint::Exact(Span(wait)) | Hint::Date(Span(wait))) => {
            Some(Micros::millis(wait.ceil_millis()))
        }
        Some(Hint::Absent) => None,
        None => {
            let sent = nearest(usual_wait(asked));
            // A capacity error that stands in for a rate keeps the rate's hint.
            usual_wait(sent).or(usual_wait(asked).filter(|_| sent == Cause::Overloaded))
        }
    };
    let cause = nearest(wait);
    let date_from = matches!(hint, Some(Hint::Date(_))).then_some(Micros::ZERO);
    let mut planned = PlannedRefusal {
        cause,
        wait,
        date_from,
        binding: None,
        requested: 0,
        levels: real.to_vec(),
    };

    let oversized = matches!(cause, Cause::RequestTooLarge | Cause::ContextLength);
    let specs = limiters(&imagined_limit(cause, request), &request.target, request.utc, &|_, n| n);
    for spec in specs {
        let binds = match spec.dimension {
            Dimension::Tpm | Dimension::Itpm if oversized => true,
            Dimension::Rpm => cause == Cause::RequestsRate,
            _ => spec.cause == cause,
        };
        let needed = spec.cost.needed(request).max(1);
        let same = |level: &Level| {
            level.dimension == spec.dimension
                && (level.role == Role::Gateway) == (cause == Cause::GatewayRate)
        };
        let imagined =
            || spec.level("fault".into(), Limiter::new(spec.rule, Micros::ZERO).read(Micros::ZERO));
        if !binds {
            if real.is_empty() {
                planned.levels.push(imagined());
            }
            continue;
        }
        let fitting = real.iter().find(|level| same(level) && level.limit >= needed);
        let mut level = fitting.cloned().unwrap_or_else(imagined);
        if oversized {
            let size = if cause == Cause::ContextLength { request.input_estimate } else { needed };
            planned.requested = size.max(2);
            level = Level { limit: planned.requested / 2, spent: 0, reset: Micros::ZERO, ..level };
        } else {
            planned.requested = needed;
            exhaust(&mut level, needed, wait.or(usual_wait(cause)).unwrap_or(Micros::SECOND));
        }
        planned.levels.retain(|level| !same(level));
        planned.levels.push(level.clone());
        planned.binding = Some(level);
    }
    planned
}

/// Fills `level` so that `needed` fits after exactly `wait`.
fn exhaust(level: &mut Level, needed: u64, wait: Micros) {
    if level.recovery == Recovery::Gradual {
        let refilled_meanwhile = scale_up(level.limit, wait.0, level.window.0);
        level.spent = level.limit.saturating_sub(needed).saturating_add(refilled_meanwhile);
        level.reset = Micros(scale_up(level.spent, level.window.0, level.limit));
    } else {
        (level.spent, level.reset) = (level.limit, wait);
    }
}
