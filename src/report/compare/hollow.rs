//! Gains that were paid for somewhere else. `docs/reports.md` states each threshold.

use super::Remark;
use crate::ledger::audit::Report;
use crate::report::content::Unit;
use crate::traffic::text::{counted, grouped};

/// A share must move by a point, and a time by a tenth and by this much, to have moved at all.
const POINT: f64 = 0.01;
const NOTICEABLE_MS: f64 = 250.0;

/// A fall in refusals, for when no [hollow gain](hollow_gains) is found.
pub fn gain(old: &Report, new: &Report) -> Vec<Remark> {
    let message = (new.calls > 0 && fewer_refusals(old, new)).then(|| {
        let [old, new] = [old, new]
            .map(|run| format!("{} in {}", grouped(run.refusals), counted(run.calls, "call")));
        format!(
            "Refusals went from {old} to {new}. Waits did not grow, and no more calls failed or \
             replies were cut short."
        )
    });
    Remark::all([("fewer-refusals", message)])
}

fn fewer_refusals(old: &Report, new: &Report) -> bool {
    let [old, new] = [old, new].map(|run| run.refusals as f64 / run.calls as f64);
    new < old * 0.9
}

pub fn hollow_gains(old: &Report, new: &Report) -> Vec<Remark> {
    if old.calls == 0 || new.calls == 0 {
        return Vec::new();
    }
    let both = |figure: fn(&Report) -> f64| [figure(old), figure(new)];
    let first_try = both(|run| run.first_try_throttled);
    let success = both(|run| run.success_rate);
    let cut = both(|run| run.truncated_replies as f64 / run.succeeded_calls.max(1) as f64);
    let lost = both(|run| run.lost_calls as f64 / run.calls as f64);
    let waiting = both(|run| run.waiting_ms as f64 / run.calls as f64);
    let slowest = both(|run| run.time_to_success_ms.map_or(f64::NAN, |times| times.p95 as f64));
    let pace = both(|run| run.calls_per_minute);

    let fewer_refusals = fewer_refusals(old, new);
    let more_succeed = rose(success);
    // A later success is a longer reply, not a longer wait, unless there was waiting to match.
    let waited = new.waiting_ms as f64 >= NOTICEABLE_MS;
    let waits_longer = [("waiting for each call", waiting), ("p95 time to success", slowest)];
    let waits_longer = waits_longer.into_iter().find(|(_, times)| waited && lengthened(*times));
    // How long the second run's work would have taken at the first one's pace.
    let elapsed = [new.succeeded_calls as f64 * 60e3 / pace[0], new.elapsed_ms as f64];
    let queued = fewer_refusals && waits_longer.is_none() && pace[1] > 0.0 && lengthened(elapsed);
    let as_often = first_try[1] > 0.0 && first_try[1] >= first_try[0] * 0.9;

    Remark::all([
        ("longer-waits", waits_longer.filter(|_| fewer_refusals).map(|(what, times)| {
            format!("Fewer refusals, but longer waits: {what} went {}.", moved(Unit::Millis, times))
        })),
        ("slower-overall", queued.then(|| {
            format!(
                "Fewer refusals, but longer waits where the wire cannot see them, as in a queue \
                 inside the app: completed calls a minute went {}.",
                moved(Unit::Ratio, pace)
            )
        })),
        ("retries-hide-refusals", (more_succeed && as_often).then(|| {
            format!(
                "The final success rate went {}, but first tries are refused no less often ({} \
                 before, {} after). Retries hide the refusals; nothing prevents them.",
                moved(Unit::Share, success),
                Unit::Share.show(first_try[0]),
                Unit::Share.show(first_try[1]),
            )
        })),
        ("replies-cut-short", ((fewer_refusals || more_succeed) && rose(cut)).then(|| {
            format!(
                "More gets through, but more replies are cut short: the share that ends at the \
                 output cap went {}.",
                moved(Unit::Share, cut)
            )
        })),
        ("more-calls-lost", (fewer_refusals && rose(lost)).then(|| {
            format!(
                "Fewer refusals, but the app gives up sooner: the share of calls lost went {}.",
                moved(Unit::Share, lost)
            )
        })),
        ("fewer-calls-succeed", (fewer_refusals && !rose(lost) && fell(success)).then(|| {
            format!(
                "Fewer refusals, but more calls fail in other ways: the success rate went {}.",
                moved(Unit::Share, success)
            )
        })),
    ])
}

fn rose([old, new]: [f64; 2]) -> bool {
    new - old >= POINT
}

fn fell([old, new]: [f64; 2]) -> bool {
    rose([new, old])
}

fn lengthened([old, new]: [f64; 2]) -> bool {
    new > old * 1.1 && new - old >= NOTICEABLE_MS
}

fn moved(unit: Unit, [old, new]: [f64; 2]) -> String {
    format!("from {} to {}", unit.show(old), unit.show(new))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ledger::audit::tests::nested_batch;

    #[test]
    fn a_slower_reply_is_not_a_longer_wait() {
        let old = nested_batch().report();
        let mut new = Report { refusals: 0, ..old.clone() };
        new.time_to_success_ms.as_mut().unwrap().p95 += 60_000;
        assert_eq!(hollow_gains(&old, &new)[0].kind, "longer-waits");
        new.waiting_ms = 0;
        assert!(hollow_gains(&old, &new).is_empty());
    }
}
