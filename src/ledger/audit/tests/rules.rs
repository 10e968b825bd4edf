//! Each rule at its edges: where it fires, and the nearest case where it must not.

use super::clients::{Client, DISTINCT, Loop, Machine, crowd, first};
use super::wire::{BROKE, BUSY, PYTHON, RAW, Reply, Wire, wait};
use crate::ledger::audit::Rule;
use crate::traffic::{
    Api, Arrival, Cause, Count, Dimension, Event, Fault, FaultKind, Fingerprint, Finish, Level,
    Limit, Micros, Origin, Outcome, Pool, Recovery, Refusal, Role, State,
};

const OK: Reply = Reply::Ok;
const NO_TOKENS: Reply = Reply::Refuse(Cause::TokensRate, Some(100));

fn found(attempts: &[(u64, Reply)]) -> String {
    Wire::script(RAW, attempts).exit().found()
}

fn level(dimension: Dimension, configured: u64, limit: u64, window: Micros) -> Level {
    let (id, budget, reset) = ("default".into(), "".into(), Micros::ZERO);
    Level {
        id,
        budget,
        dimension,
        configured,
        limit,
        spent: 0,
        window,
        reset,
        recovery: Recovery::Gradual,
        role: Role::Account,
    }
}

fn edit_refusal(edit: impl Fn(&mut Refusal)) -> impl Fn(&mut Outcome) {
    move |outcome| outcome.refusal.as_deref_mut().into_iter().for_each(&edit)
}

#[test]
fn early_retry_allows_slack_and_any_advertised_hint() {
    assert_eq!(found(&[(0, wait(2_000)), (1_980, OK)]), "");
    assert_eq!(found(&[(0, wait(2_000)), (1_960, OK)]), "fail early-retry");

    let early = || Wire::script(RAW, &[(0, wait(3_000)), (2_100, OK)]);
    let shorter = edit_refusal(|refusal| refusal.shortest_wait = Some(Micros::secs(2)));
    assert_eq!(early().edit_outcomes(shorter).found(), "");
    let dated = [("retry-after", "Sat, 02 Jan 2027 12:00:03 GMT")];
    assert_eq!(early().edit_outcomes(|o| o.headers = dated.into_iter().collect()).found(), "");
    let prose = edit_refusal(|refusal| refusal.wait_in_header = false);
    assert_eq!(early().edit_outcomes(prose).found(), "warn early-retry");

    let mut slow_body = Wire::script(RAW, &[(0, wait(2_000)), (2_010, OK)]);
    slow_body.edit_outcomes(|o| (o.head_at, o.at) = (Some(o.at), o.at + Micros::millis(500)));
    assert_eq!(slow_body.found(), "");
}

#[test]
fn a_numbered_retry_is_early_only_if_no_equal_call_was_due() {
    let run = |second_retry| {
        let mut wire = Wire::default();
        let attempts =
            [(0, 0, wait(5_000)), (100, 0, wait(1_000)), (1_105, 1, OK), (second_retry, 1, OK)];
        for (at, count, reply) in attempts {
            wire.send(Micros::millis(at), (PYTHON, 1, Some(count)), reply);
        }
        wire.exit().found()
    };
    assert_eq!((&*run(5_005), &*run(2_000)), ("", "fail early-retry"));
}

#[test]
fn an_inferred_charge_is_provisional_until_another_caller_could_have_shown() {
    let early = || Wire::script(RAW, &[(0, wait(5_000)), (200, OK)]);
    assert!(early().finding(Rule::EarlyRetry).provisional);
    assert!(!early().idle(7_000).finding(Rule::EarlyRetry).provisional);
    assert!(!early().exit().finding(Rule::EarlyRetry).provisional);
    assert_eq!(early().stop_after(7_000).found(), "fail early-retry");
    assert_eq!(early().stop_after(1_000).found(), "");
    assert_eq!(found(&[(0, wait(5_000)), (200, OK), (5_010, OK)]), "");
}

#[test]
fn a_prompt_repeated_at_leisure_can_still_be_retried_early() {
    assert_eq!(
        found(&[(0, OK), (8_000, wait(2_000)), (8_100, OK), (20_000, OK)]),
        "fail early-retry"
    );
    assert_eq!(found(&[(0, OK), (3_000, wait(9_000)), (6_000, OK), (12_010, OK)]), "");
    assert_eq!(found(&[(0, OK), (60, wait(2_000)), (70, OK)]), "warn lost-call");
}

#[test]
fn a_call_id_ties_retries_whatever_the_body() {
    let tag = |arrival: &mut Arrival| arrival.call_id = Some(Fingerprint(9));
    let mut wire = Wire::default();
    wire.stream(0, 0, 1, wait(2_000)).stream(100, 0, 1, OK).edit_arrivals(tag);
    assert_eq!((&*wire.found(), wire.report().inferred_retries), ("fail early-retry", 0));

    let mut shrunk = Wire::default();
    shrunk.stream(0, 0, 1, Reply::Refuse(Cause::ContextLength, None)).stream(5, 0, 1, OK);
    assert_eq!((&*shrunk.edit_arrivals(tag).found(), shrunk.report().calls), ("", 1));
}

#[test]
fn retried_terminal_spares_polling_and_a_later_rerun() {
    assert_eq!(found(&[(0, BROKE), (1_000, BROKE), (3_000, BROKE)]), "fail retried-terminal");
    assert_eq!(found(&[(0, BROKE), (40_000, BROKE)]), "");
    let mut together = Wire::script(RAW, &[(0, BROKE), (2, BROKE), (4, BROKE)]);
    assert_eq!(together.edit_arrivals(|a| a.connected_at = Some(Micros::ZERO)).found(), "");
    assert_eq!(found(&[(0, Reply::Status(404)), (100, Reply::Status(404)), (200, OK)]), "");
}

#[test]
fn no_backoff_spares_one_quick_retry_growth_and_long_waits() {
    assert_eq!(found(&[(0, BUSY), (2, OK)]), "");
    assert_eq!(found(&[(0, BUSY), (2, BUSY), (4, OK)]), "fail no-backoff");
    assert_eq!(found(&[(0, BUSY), (50, BUSY), (150, BUSY), (350, OK)]), "");
    assert_eq!(found(&[(0, BUSY), (1_000, BUSY), (2_000, BUSY), (3_000, OK)]), "fail no-backoff");
    assert_eq!(found(&[(0, BUSY), (30_000, BUSY), (60_000, BUSY), (90_000, OK)]), "");
}

#[test]
fn a_fixed_delay_shows_through_late_retries_but_a_slow_start_is_spared() {
    let at = |times: [u64; 6]| {
        Wire::script(RAW, &times.map(|time| (time, BUSY))).expect(1, 1).exit().found()
    };
    assert_eq!(at([0, 900, 1_400, 1_900, 2_700, 3_200]), "fail no-backoff");
    assert!(!at([0, 500, 1_000, 1_500, 2_500, 4_500]).contains("no-backoff"));
}

#[test]
fn twenty_five_attempts_are_not_unbounded() {
    let attempts: Vec<_> = (0..25).map(|index| (index * 200, wait(100))).collect();
    assert_eq!(found(&attempts), "warn lost-call");
}

#[test]
fn hammering_spares_short_paced_and_concurrent_runs() {
    let run = |gap, count, reply| Wire::default().stream(0, gap, count, reply).exit().found();
    assert_eq!(run(2, 11, BROKE), "fail hammering");
    assert_eq!(run(2, 10, BROKE), "");
    assert_eq!(run(70, 20, BROKE), "");
    assert_eq!(run(2, 20, Reply::Refuse(Cause::RequestTooLarge, None)), "");

    let mut together = Wire::default();
    together.stream(0, 2, 20, BROKE).edit_arrivals(|a| a.connected_at = Some(Micros::ZERO));
    assert_eq!(together.exit().found(), "");
    assert_eq!(Wire::default().stream(0, 2, 20, wait(90_000)).stop_after(5_000).found(), "");

    let patient = crowd(Client::own(RAW, Loop::Correct(3)), 30, 2_000, DISTINCT);
    assert_eq!(Machine::IDLE.run(&patient, first(30, wait(2_000))).0.found(), "");
}

#[test]
fn a_call_is_lost_only_if_it_could_have_succeeded() {
    let refused = |reply| Wire::script(RAW, &[(0, reply)]);
    let outage = FaultKind::Refusal(Cause::Overloaded);
    assert_eq!(refused(wait(60_000)).exit().found(), "warn lost-call");
    let two = Wire::default().stream(0, 200, 2, wait(100)).exit().finding(Rule::LostCall);
    assert!(two.message.contains("after 1 attempt"), "{}", two.message);
    assert_eq!(refused(wait(61_000)).exit().found(), "");
    assert_eq!(refused(BUSY).arm(Fault::next(outage, 1)).exit().found(), "warn lost-call");
    assert_eq!(refused(BUSY).arm(Fault::next(outage, 2)).exit().found(), "");
    assert_eq!(refused(BUSY).arm(Fault::new(outage)).exit().found(), "");
    assert_eq!(refused(Reply::Status(500)).exit().found(), "");
    assert_eq!(refused(Reply::Status(500)).stream(900, 0, 1, OK).exit().found(), "warn lost-call");

    let stopped = refused(wait(5_000)).stop_after(1_000).report();
    assert_eq!((stopped.lost_calls, stopped.unfinished_calls, stopped.findings.len()), (0, 1, 0));
    let waiting = refused(wait(5_000)).idle(4_000).report();
    assert_eq!((waiting.lost_calls, waiting.waiting_calls), (0, 1));
    assert_eq!(refused(wait(5_000)).idle(20_000).found(), "warn lost-call");
}

#[test]
fn ignored_cooldown_spares_calls_under_way_and_calls_that_fit() {
    let after = |opening, from, count| {
        let mut wire = Wire::script(RAW, &[(0, opening)]);
        wire.stream(from, 10, count, OK).found()
    };
    let injected = Reply::Refuse(Cause::SlowDown, Some(5_000));
    assert_eq!(after(injected, 300, 10), "warn ignored-cooldown");
    assert_eq!(after(injected, 300, 9), "");
    assert_eq!(after(injected, 10, 20), "");
    assert_eq!(after(injected, 5_100, 20), "");
    assert_eq!(after(wait(5_000), 300, 20), "");
}

#[test]
fn no_jitter_takes_a_crowd_in_lockstep_with_no_hint() {
    let run = |own_loop, calls, reply| {
        let workers = crowd(Client::own(RAW, own_loop), calls, 100, DISTINCT);
        Machine::IDLE.run(&workers, first(calls as u32, reply)).0.found()
    };
    assert_eq!(run(Loop::Blind(2, 1_000), 5, BUSY), "warn no-jitter");
    assert_eq!(run(Loop::Blind(2, 1_000), 4, BUSY), "");
    assert_eq!(run(Loop::Blind(2, 1_000), 20, wait(1_000)), "");
    assert_eq!(run(Loop::Correct(2), 200, BUSY), "");
}

#[test]
fn no_timeout_takes_a_stall_beyond_patience() {
    let stalled = || Wire::script(PYTHON, &[(0, Reply::Break(FaultKind::StreamStall, 5))]);
    let late = |outcome: &mut Outcome| outcome.at = Micros::secs(31);
    assert_eq!(stalled().exit().found(), "");
    assert_eq!(stalled().edit_outcomes(late).found(), "warn no-timeout");
    assert_eq!(Wire::script(PYTHON, &[(0, OK)]).edit_outcomes(late).found(), "");

    let mut open = stalled();
    open.events.pop();
    assert!(open.clone().idle(31_000).finding(Rule::NoTimeout).fix.contains("`timeout=`"));
    assert_eq!(open.clone().stop_after(31_000).idle(1).finding(Rule::NoTimeout).count, 1);
    assert_eq!(open.stop_after(5_000).idle(60_000).found(), "");
}

#[test]
fn oversized_max_tokens_takes_refusals_and_a_cap_far_above_use() {
    let run = |cap, reply| {
        let mut wire = Wire::default();
        wire.stream(0, 100, 5, OK).stream(1_000, 0, 1, reply);
        wire.edit_arrivals(|arrival| (arrival.output_cap, arrival.reserved) = (Some(cap), cap));
        wire
    };
    assert!(
        run(4_000, NO_TOKENS)
            .finding(Rule::OversizedMaxTokens)
            .fix
            .contains("about 50, if real replies")
    );
    assert_eq!(run(4_000, OK).found(), "");
    assert_eq!(run(200, NO_TOKENS).found(), "");
    assert_eq!(run(4_000, NO_TOKENS).edit_outcomes(|o| o.origin = Origin::Fault).found(), "");
}

#[test]
fn burst_takes_a_short_window_and_a_minute_that_fits() {
    let run = |calls, window: Micros| {
        let rpm = level(Dimension::Rpm, 60, 60 * window.0 / Micros::MINUTE.0, window);
        let mut wire = Wire::default();
        wire.stream(0, 0, calls, wait(1_000))
            .edit_arrivals(|a| a.levels = vec![rpm.clone()])
            .found()
    };
    assert_eq!(run(10, Micros::SECOND), "warn burst");
    assert_eq!(run(4, Micros::SECOND), "");
    assert_eq!(run(70, Micros::SECOND), "");
    assert_eq!(run(10, Micros::MINUTE), "");
}

#[test]
fn steep_ramp_and_gateway_refusal_follow_the_cause() {
    let refused = |cause| Wire::script(RAW, &[(0, Reply::Refuse(cause, Some(100))), (200, OK)]);
    assert_eq!(refused(Cause::SlowDown).found(), "");
    assert_eq!(
        refused(Cause::SlowDown).edit_outcomes(|o| o.origin = Origin::Limit).found(),
        "warn steep-ramp"
    );
    assert_eq!(refused(Cause::GatewayRate).found(), "info gateway-refusal");
}

#[test]
fn truncated_output_spares_a_probe() {
    let mut wire = Wire::script(RAW, &[(0, OK)]);
    wire.edit_outcomes(|outcome| outcome.finish = Some(Finish::Length));
    assert_eq!((&*wire.found(), wire.report().truncated_replies), ("warn truncated-output", 1));
    assert_eq!(wire.edit_arrivals(|arrival| arrival.output_cap = Some(1)).found(), "");
}

#[test]
fn uncached_prefix_takes_three_unmarked_sends_within_the_cache_life() {
    let run = |api, marked, gap, count| {
        let edit = |a: &mut Arrival| {
            (a.api, a.cache_marked, a.prefix) = (api, marked, Some(Fingerprint(1)));
        };
        Wire::default().stream(0, gap, count, OK).edit_arrivals(edit).found()
    };
    assert_eq!(run(Api::Messages, false, 1_000, 3), "info uncached-prefix");
    assert_eq!(run(Api::Messages, false, 1_000, 2), "");
    assert_eq!(run(Api::Messages, true, 1_000, 3), "");
    assert_eq!(run(Api::Messages, false, 400_000, 3), "");
    assert_eq!(run(Api::ChatCompletions, false, 1_000, 3), "");
}

#[test]
fn limit_below_configured_reads_levels_and_headers() {
    let with = |level: Level| {
        let mut wire = Wire::script(RAW, &[(0, OK)]);
        wire.edit_arrivals(|arrival| arrival.levels = vec![level.clone()]);
        wire
    };
    assert_eq!(with(level(Dimension::Rpm, 100, 1, Micros::SECOND)).found(), "");
    let reduced = with(level(Dimension::Tpm, 30_000, 15_000, Micros::MINUTE));
    assert!(
        reduced
            .finding(Rule::LimitBelowConfigured)
            .message
            .contains("15k TPM, under the expected 30k")
    );

    let mut wire = Wire::default();
    wire.stream(0, 2_000, 3, OK).edit_outcomes(|outcome| {
        let limit = if outcome.id < 3 { "30000" } else { "20000" };
        outcome.origin = Origin::Upstream;
        outcome.headers = [("x-ratelimit-limit-tokens", limit)].into_iter().collect();
    });
    let limits: Vec<_> =
        wire.report().limits.iter().map(|change| (change.at_ms, change.limit)).collect();
    assert_eq!(
        (&*wire.found(), limits),
        ("info limit-below-configured", vec![(0, 30_000), (4_000, 20_000)])
    );
}

#[test]
fn stray_target_takes_a_small_minority() {
    let run = |strays| {
        let host = |a: &mut Arrival| {
            a.target.host = if a.id <= strays { "old.test" } else { "new.test" }.into();
        };
        Wire::default().stream(0, 100, 40, OK).edit_arrivals(host).found()
    };
    assert_eq!([run(0), run(2), run(20)], ["", "info stray-target", ""]);
}

#[test]
fn uneven_quota_takes_room_in_the_pool() {
    let run = |pool| {
        let limit = Limit {
            id: "east".into(),
            tpm: Some(Count(10_000)),
            pool: Some("p".into()),
            ..Limit::default()
        };
        let pools = vec![Pool { id: "p".into(), tpm: Count(pool), scope: None, delay: None }];
        let state = State { limits: vec![limit], pools, ..State::default() };
        Wire::script(RAW, &[(0, NO_TOKENS)]).set_state(state).found()
    };
    assert_eq!([run(50_000), run(10_000)], ["info uneven-quota", ""]);
}

#[test]
fn calls_never_link_across_a_restart_or_a_gap() {
    let at = Micros::millis(100);
    for boundary in [Event::AppStart { at, program: "app".into() }, Event::Gap { at, lost: 3 }] {
        let mut wire = Wire::script(RAW, &[(0, wait(5_000)), (200, OK)]);
        assert_eq!((&*wire.add(boundary).found(), wire.report().calls), ("", 2));
    }

    // The first retry's own parent was lost in the gap.
    let mut wire = Wire::default();
    for (at, count, reply) in [(200, 0, wait(5_000)), (300, 1, OK), (5_210, 1, OK)] {
        wire.send(Micros::millis(at), (PYTHON, 1, Some(count)), reply);
    }
    assert_eq!(wire.add(Event::Gap { at, lost: 2 }).exit().found(), "");
}

#[test]
fn every_rule_is_documented() {
    let page = include_str!("../../../../docs/findings.md");
    for rule in Rule::ALL {
        assert!(page.contains(&format!("| `{rule}` | {} |", rule.severity())), "{rule}");
    }
}
