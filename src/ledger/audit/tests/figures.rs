//! The report's numbers, the views of calls, and the bounds on memory.

use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::nested_batch;
use super::wire::{AI, BROKE, BUSY, PYTHON, RAW, Reply, Wire, exchange, wait};
use crate::ledger::audit::{Audit, CallState, Report, Rule, Verdict};
use crate::traffic::{
    Api, Arrival, Author, Cause, Command, Event, Fault, FaultKind, Micros, Origin,
};

#[test]
fn the_json_has_the_shared_fields_and_reads_back() {
    let mut wire = Wire::script(RAW, &[(0, wait(1_000)), (1_200, Reply::Ok)]);
    let report = wire.stream(2_950, 0, 1, Reply::Ok).stream(2_960, 0, 1, wait(500)).exit().report();
    let text = crate::report::json(&report);
    let json: serde_json::Value = serde_json::from_str(&text).unwrap();
    let expected = serde_json::json!({
        "verdict": "pass", "attempts": 4, "calls": 3, "lost_calls": 1,
        "first_try_throttled": 2.0 / 3.0, "success_rate": 2.0 / 3.0,
        "tokens": {"input": 40, "output": 80, "reserved": 200, "cached": 0, "estimated": false},
        "causes": {"requests-rate": 2}, "attempts_per_call": {"1": 2, "2": 1},
        "elapsed_ms": 3_000, "calls_per_minute": 40.0, "waiting_ms": 1_200,
        "time_to_success_ms": {"p50": 50, "p95": 1_250, "p99": 1_250, "max": 1_250},
    });
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(json[field], *value, "{field}");
    }
    assert_eq!(json["findings"][0]["rule"], "lost-call");
    assert_eq!(serde_json::from_str::<Report>(&text).unwrap(), report);
}

#[test]
fn strictness_and_allowances_change_the_verdict() {
    let warned = Wire::script(RAW, &[(0, wait(500))]).exit().report();
    assert_eq!((warned.judge(false, &[]), warned.judge(true, &[])), (Verdict::Pass, Verdict::Fail));
    assert_eq!(warned.judge(true, &[Rule::LostCall]), Verdict::Pass);
    assert_eq!(nested_batch().report().judge(false, &[Rule::NestedRetries]), Verdict::Pass);
}

#[test]
fn a_run_that_tested_nothing_is_inconclusive() {
    let armed =
        |reply| Wire::script(RAW, &[(0, reply)]).arm(Fault::new(FaultKind::StreamCut)).report();
    assert_eq!(armed(Reply::Ok).inconclusive.unwrap(), "the fault `stream-cut` never fired");
    assert_eq!(armed(wait(500)).verdict, Verdict::Pass);

    let mut unreachable = Wire::script(RAW, &[(0, Reply::Status(502))]);
    unreachable.edit_outcomes(|outcome| outcome.origin = Origin::Proxy);
    assert_eq!(unreachable.exit().report().verdict, Verdict::Inconclusive);
}

#[test]
fn a_run_that_never_got_past_an_error_is_inconclusive() {
    let why = |wire: &mut Wire| wire.exit().report().inconclusive;
    let lost = || Wire::script(RAW, &[(0, Reply::Status(404)), (100, Reply::Status(404))]);
    assert_eq!(why(&mut lost()).unwrap(), "no request got past a 404");
    assert_eq!(why(lost().stream(200, 0, 1, Reply::Ok)), None);
    assert_eq!(why(lost().stream(200, 0, 1, wait(500))), None);
    assert!(why(&mut Wire::script(RAW, &[(0, Reply::Status(308))])).is_some());

    // A list of models is no call to one, unless the app calls no model at all.
    let mut listed = lost();
    listed.stream(200, 0, 1, Reply::Ok);
    let unmetered =
        |from| move |a: &mut Arrival| a.api = if a.id < from { a.api } else { Api::Other };
    assert!(why(listed.edit_arrivals(unmetered(3))).is_some());
    assert_eq!(why(listed.edit_arrivals(unmetered(1))), None);

    let mut bad_key = Wire::script(RAW, &[(0, Reply::Refuse(Cause::Unauthorized, None))]);
    assert_eq!(why(&mut bad_key), None);
    bad_key.edit_arrivals(|arrival| (arrival.fault, arrival.fault_id) = (None, None));
    bad_key.edit_outcomes(|o| (o.origin, o.status) = (Origin::Upstream, Some(401)));
    assert_eq!(why(&mut bad_key).unwrap(), "no request got past a 401; check the key");
}

#[test]
fn a_reset_empties_the_figures() {
    let (at, state) = (Micros::secs(100), Arc::default());
    let reset = Event::Command { at, by: Author::User, command: Command::Reset, state };
    assert_eq!(nested_batch().add(reset).report(), Audit::default().report());
}

#[test]
fn calls_and_links_show_what_each_attempt_proves() {
    let mut wire = Wire::script(RAW, &[(0, wait(2_500)), (200, wait(3_000))]);
    let audit = wire.stream(300, 0, 1, BROKE).stream(400, 0, 1, Reply::Ok).audit();
    let calls = audit.recent_calls(Micros::SECOND);
    let states: Vec<_> = calls.iter().map(|call| call.state).collect();
    let until = Some(Micros(3_200_200));
    assert_eq!(states, [CallState::Waiting { until }, CallState::Stopped, CallState::Succeeded]);
    let attempts: Vec<_> = calls[0].attempts.iter().map(|t| (t.id, t.inferred, t.rule)).collect();
    assert_eq!(attempts, [(1, false, None), (2, true, Some(Rule::EarlyRetry))]);
    assert_eq!(audit.recent_calls(Micros::MINUTE)[0].state, CallState::Lost);

    let link = audit.link(2).unwrap();
    assert_eq!((link.call, link.number, link.inferred), (1, 2, true));
    assert_eq!(link.note.unwrap(), "retried 2.3s early");
    assert_eq!((audit.link(4).unwrap().number, audit.link(5)), (1, None));
}

#[test]
fn memory_is_bounded_on_an_endless_run() {
    const ATTEMPTS: u64 = 90_000;
    type Traffic = fn(u64) -> (u64, Option<Reply>);
    let runs: [(Traffic, [usize; 3]); 5] = [
        (|id| (id, Some(Reply::Ok)), [0, 8_192, 0]),
        (|_| (0, Some(BUSY)), [256, 1, 4_096]),
        (|id| (id, Some(wait(86_400_000))), [40_000, 80_000, 0]),
        (|id| (0, (id > 10_000).then_some(wait(86_400_000))), [40_000, 1, 0]),
        (|id| (id % 3, None), [65_536, 3, 0]),
    ];
    for (traffic, bound) in runs {
        let mut audit = Audit::default();
        for id in 1..=ATTEMPTS {
            let (prompt, reply) = traffic(id);
            let (arrival, outcome) = exchange(
                id,
                Micros::millis(id * 60),
                (RAW, prompt, None),
                reply.unwrap_or(Reply::Ok),
            );
            audit.apply(&Event::Begin(Arc::new(arrival)));
            if reply.is_some() {
                audit.apply(&Event::End(Arc::new(outcome)));
            }
        }
        let (report, footprint) = (audit.report(), audit.grouping.footprint());
        assert!(footprint.iter().zip(bound).all(|(size, most)| *size <= most), "{footprint:?}");
        assert_eq!(report.calls + report.retries, ATTEMPTS);
        assert!(report.series.points.len() <= 240);
        assert_eq!(report.series.points.iter().map(|point| point.attempts).sum::<u64>(), ATTEMPTS);
        assert!(audit.recent_calls(audit.now).len() <= 600);
    }
}

fn any_traffic() -> impl Strategy<Value = Wire> {
    let replies = vec![
        Reply::Ok,
        BUSY,
        BROKE,
        wait(300),
        wait(90_000),
        Reply::Break(FaultKind::StreamStall, 3),
    ];
    let gaps = prop::sample::select(vec![0, 1, 40, 400, 2_000, 100_000]);
    let senders =
        prop::sample::select(vec![(RAW, None), (AI, None), (PYTHON, Some(0)), (PYTHON, Some(1))]);
    let attempt = (gaps, senders, 0..3_u64, prop::sample::select(replies), 0..40);
    prop::collection::vec(attempt, 1..80).prop_map(|attempts| {
        let (mut wire, mut at) = (Wire::default(), Micros::ZERO);
        for (gap, (agent, count), prompt, reply, luck) in attempts {
            at += Micros::millis(gap);
            wire.send(at, (agent, prompt, count), reply);
            match luck {
                0 => wire.add(Event::Gap { at, lost: 1 }),
                1 => wire.add(Event::AppEnd { at, code: Some(1), stopped: false }),
                _ => continue,
            };
        }
        wire
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_attempt_is_in_one_call_and_ticks_change_nothing(wire in any_traffic()) {
        let mut ticked = Audit::default();
        for event in &wire.in_order() {
            ticked.apply(&Event::Tick { at: event.at() });
            ticked.apply(event);
            if let Event::Begin(arrival) = event {
                prop_assert!(ticked.link(arrival.id).is_some());
            }
        }
        let report = wire.report();
        prop_assert_eq!(report.calls + report.retries, report.attempts);
        prop_assert_eq!(report.in_flight_calls, 0);
        prop_assert_eq!(ticked.report(), report);
    }
}
