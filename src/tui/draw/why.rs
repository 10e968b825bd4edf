//! Why an attempt was refused and what its client should do, in plain words with the numbers.

use crate::ledger::Snapshot;
use crate::limit::Cost;
use crate::provider::readings::read_limits;
use crate::provider::{Spec, limiters};
use crate::traffic::text::grouped;
use crate::traffic::{Advice, Arrival, Charge, Dimension, Level, Micros, Origin, Outcome, Refusal};

pub fn refused(
    snapshot: &Snapshot,
    arrival: &Arrival,
    outcome: &Outcome,
    refusal: &Refusal,
) -> String {
    match outcome.origin {
        _ if refusal.held => {
            "A hold refused it: it came during the wait that an earlier refusal asked for."
                .to_owned()
        }
        Origin::Limit => by_our_limit(snapshot, arrival, refusal),
        Origin::Fault => {
            let fault = arrival.fault.map_or("a".into(), |fault| format!("the `{fault}`"));
            format!("throttlelab injected {fault} fault. No limit was involved.")
        }
        Origin::Mock => "A preset's mock answered so. No limit was involved.".to_owned(),
        Origin::Replay => "It was refused in the recording that is being replayed.".to_owned(),
        _ => {
            let readings = read_limits(&arrival.target.host, &outcome.headers, arrival.utc);
            let left = readings.iter().filter_map(|reading| {
                let of = reading
                    .limit
                    .map(|limit| format!(" of {}", grouped(limit)))
                    .unwrap_or_default();
                Some(format!("{}{of} {}", grouped(reading.remaining?), reading.label))
            });
            let left = left.collect::<Vec<_>>().join(" and ");
            let left = if left.is_empty() {
                "do not say what was left".to_owned()
            } else {
                format!("leave {left}")
            };
            format!(
                "The upstream itself refused it, as {} does. Its headers {left}.",
                refusal.provider
            )
        }
    }
}

fn by_our_limit(snapshot: &Snapshot, arrival: &Arrival, refusal: &Refusal) -> String {
    // Only the way that it charges is taken from today's settings. The amounts are the attempt's own.
    let spec_of = |level: &Level| {
        let limit = snapshot.state.limits.iter().find(|limit| limit.id == *level.id)?;
        let specs = limiters(limit, &arrival.target, snapshot.info.started, &|_, amount| amount);
        specs.into_iter().find(|spec| spec.dimension == level.dimension)
    };
    let likelihood = |(level, spec): &(&Level, Option<Spec>)| {
        let short = spec.as_ref().map(|spec| {
            let needed = spec.cost.needed(arrival);
            (needed > level.remaining(), spec.cause == refusal.cause, needed > level.limit)
        });
        (short, u128::from(level.spent) * 1_000 / u128::from(level.limit.max(1)))
    };
    let likeliest =
        arrival.levels.iter().map(|level| (level, spec_of(level))).max_by_key(likelihood);
    let Some((level, spec)) = likeliest else {
        return "One of throttlelab's limits refused it.".to_owned();
    };
    let show = |amount| {
        if level.dimension == Dimension::Spend {
            level.dimension.show(amount)
        } else {
            grouped(amount)
        }
    };
    let (left, limit) = (show(level.remaining()), show(level.limit));
    let cost = spec.map(|spec| spec.cost);
    let shortfall = match cost.map_or(0, |cost| cost.needed(arrival)) {
        cost @ 2.. if level.dimension.counts_requests() => {
            format!("It costs {}, and {left} of {limit} were left", show(cost))
        }
        needed if needed > level.limit => {
            format!("It needs {} tokens, more than the whole limit of {limit}", show(needed))
        }
        needed @ 2.. => {
            format!("It needed {} tokens, and {left} of {limit} were left", show(needed))
        }
        _ if level.dimension == Dimension::Concurrency => {
            format!("{limit} requests were already in flight")
        }
        _ => format!("{} of {limit} were already spent", show(level.spent)),
    };
    let window = if level.dimension.per_minute().is_some() {
        format!(" in this window of {}", level.window)
    } else if level.window > Micros::ZERO && level.window < Micros::MINUTE {
        format!(
            ": the {} a minute are checked every {}, so a burst trips it",
            show(level.configured),
            level.window
        )
    } else if level.limit < level.configured && level.dimension != Dimension::Ramp {
        format!(", as the limit was reduced from {}", show(level.configured))
    } else {
        String::new()
    };
    let charged = match (cost, arrival.output_cap.map(grouped)) {
        (Some(Cost::Tokens { charge: Charge::Larger, .. }), Some(cap))
            if arrival.output_cap > Some(arrival.input_estimate) =>
        {
            format!(" Its output cap of {cap} counts in full, however short the reply.")
        }
        (Some(Cost::Tokens { charge: Charge::Sum, .. }), Some(cap)) => {
            format!(
                " That is its input and its output cap of {cap}, which counts in full however short the reply."
            )
        }
        _ => String::new(),
    };
    format!(
        "throttlelab's {} limit `{}` refused it. {shortfall}{window}.{charged}",
        level.dimension.label(),
        level.id
    )
}

pub fn what_to_do(refusal: &Refusal) -> String {
    let now = match (refusal.advice, refusal.wait) {
        (Advice::Wait, Some(wait)) if refusal.wait_in_header => {
            format!("Wait {wait}, as the headers say, then send it again.")
        }
        (Advice::Wait, Some(wait)) if let Some(name) = &refusal.own_wait_header => {
            format!("Wait {wait}. Only the `{name}` header says so, and SDKs do not read that.")
        }
        (Advice::Wait, Some(wait)) => {
            format!("Wait {wait}. Only the body says so, and SDKs do not read that.")
        }
        (Advice::Wait, None) => {
            "No wait is given, so back off with jitter, then send it again.".to_owned()
        }
        (Advice::Shrink, _) => "Send less: the same request will be refused again.".to_owned(),
        (Advice::Stop, _) => "Do not retry: waiting a little will not help.".to_owned(),
    };
    format!("{now} {}", refusal.remedy())
}
