//! Each kind of app under each kind of fault.

use super::clients::{
    Client, DISTINCT, IDENTICAL, Loop, Machine, alone, bucket, crowd, first, one_call,
};
use super::wire::{AI, ANTHROPIC, BROKE, BUSY, GENAI, NODE_6, NODE_7, PYTHON, RAW, Reply, wait};
use crate::ledger::audit::{Rule, Verdict};
use crate::traffic::{Cause, Fault, FaultKind};

const OUTAGE: FaultKind = FaultKind::Refusal(Cause::Overloaded);
const TOO_LARGE: Reply = Reply::Refuse(Cause::RequestTooLarge, None);

/// How many requests fail, and how.
fn drills() -> Vec<(u32, Reply)> {
    let streams = [
        FaultKind::StreamError,
        FaultKind::StreamCut,
        FaultKind::StreamTruncate,
        FaultKind::StreamStall,
    ];
    let refusals = [
        (2, wait(1_000)),
        (3, Reply::Refuse(Cause::RequestsRate, None)),
        (1, wait(90_000)),
        (1, Reply::Refuse(Cause::SlowDown, Some(2_000))),
        (2, BUSY),
        (u32::MAX, BUSY),
        (u32::MAX, BROKE),
        (u32::MAX, TOO_LARGE),
    ];
    let broken =
        streams.into_iter().flat_map(|fault| [0, 9].map(|sent| (1, Reply::Break(fault, sent))));
    refusals.into_iter().chain(broken).collect()
}

#[test]
fn a_correct_loop_draws_no_warning_even_on_a_busy_machine() {
    for (agent, seed) in [PYTHON, NODE_7, AI, GENAI, RAW].repeat(20).into_iter().zip(0..) {
        let client = Client::own(agent, Loop::Correct(8));
        let apps = [
            alone(client, 1, DISTINCT),
            alone(client, 3, IDENTICAL),
            crowd(client, 6, 500, DISTINCT),
        ];
        for (workers, (count, reply)) in
            apps.iter().flat_map(|app| drills().into_iter().map(move |d| (app, d)))
        {
            if workers[0].prompts.len() > 1 && count == u32::MAX {
                // With no success between them, equal requests in a row are one call.
                continue;
            }
            let (mut wire, _) = Machine::busy(seed).run(workers, first(count, reply));
            if count == u32::MAX {
                wire.arm(Fault::new(OUTAGE));
            }
            assert_eq!(wire.found(), "", "{agent}, seed {seed}, {count} × {reply:?}");
        }
        let (wire, _) = Machine::busy(seed).run(&alone(client, 20, DISTINCT), bucket(60, 1));
        assert_eq!(wire.found(), "", "{agent} under tight limits");
    }
}

#[test]
fn a_stock_sdk_never_fails() {
    for (agent, seed) in
        [PYTHON, NODE_6, NODE_7, ANTHROPIC, AI, GENAI].repeat(10).into_iter().zip(0..)
    {
        let client = Client::stock(agent);
        for workers in [alone(client, 1, DISTINCT), crowd(client, 8, 500, IDENTICAL)] {
            for (count, reply) in drills() {
                let (wire, _) = Machine::busy(seed).run(&workers, first(count, reply));
                assert_eq!(
                    wire.report().verdict,
                    Verdict::Pass,
                    "{agent}, {reply:?}: {}",
                    wire.found()
                );
            }
        }
    }
}

#[test]
fn an_sdk_default_is_a_warning_that_names_its_setting() {
    let cases = [
        (PYTHON, BROKE, Rule::RetriedTerminal, "`max_retries=0`"),
        (AI, BROKE, Rule::RetriedTerminal, "`maxRetries: 0`"),
        (NODE_7, wait(90_000), Rule::EarlyRetry, "`maxRetries: 0`"),
        (AI, wait(60_000), Rule::EarlyRetry, "`maxRetries: 0`"),
        (GENAI, wait(5_000), Rule::EarlyRetry, "attempts=1"),
    ];
    for (agent, reply, rule, setting) in cases {
        let wire = one_call(Client::stock(agent), first(2, reply));
        assert_eq!(wire.found(), format!("warn {rule}"), "{agent}");
        assert!(wire.finding(rule).fix.contains(setting), "{agent}");
    }
    assert_eq!(one_call(Client::stock(NODE_6), first(1, wait(90_000))).found(), "");

    let (wire, _) = Machine::IDLE.run(&crowd(Client::stock(AI), 8, 100, DISTINCT), first(8, BUSY));
    assert_eq!(wire.found(), "warn no-jitter");
    assert!(wire.finding(Rule::NoJitter).fix.contains("`maxRetries: 0`"));

    let report = one_call(Client::stock(PYTHON), first(1, wait(130_000))).report();
    assert_eq!((report.findings.len(), report.stopped_calls), (0, 1));
    assert!(report.not_observed[0].contains("`rate_limit_retry_budget`"));
}

#[test]
fn each_mistake_is_named_by_its_own_rule_alone() {
    let always = u32::MAX;
    let mistakes = [
        (Loop::Blind(5, 200), always, wait(2_000), "fail early-retry"),
        (Loop::Blind(20, 0), always, wait(2_000), "fail early-retry"),
        (Loop::Blind(4, 500), always, BROKE, "fail retried-terminal"),
        (Loop::Blind(40, 0), always, TOO_LARGE, "fail retried-terminal"),
        (Loop::Blind(2, 500), always, Reply::Status(400), "fail retried-terminal"),
        (Loop::Blind(3, 0), always, BUSY, "fail no-backoff"),
        (Loop::Blind(20, 0), always, BUSY, "fail no-backoff"),
        (Loop::Blind(5, 500), 4, BUSY, "fail no-backoff"),
        (Loop::Correct(26), always, wait(100), "fail unbounded-retries"),
        (Loop::Correct(900), always, BUSY, "fail unbounded-retries"),
        (Loop::Blind(3, 0), 2, Reply::Break(FaultKind::StreamCut, 5), "warn replayed-stream"),
        (Loop::None, 1, wait(1_000), "warn lost-call"),
    ];
    for agent in [PYTHON, NODE_7, AI, RAW] {
        for (own_loop, count, reply, expected) in mistakes {
            let mut wire = one_call(Client::own(agent, own_loop), first(count, reply));
            let unchecked = wire.report().findings[0].rule;
            assert!(expected.ends_with(unchecked.name()), "{agent}, {own_loop:?}: {unchecked}");
            wire.expect(DISTINCT(0), 1);
            assert_eq!(
                (&*wire.found(), wire.report().calls),
                (expected, 1),
                "{agent}, {own_loop:?}"
            );
        }
    }
}

#[test]
fn nesting_shows_in_the_timing_of_an_sdk_with_no_retry_count() {
    let nested = Client { own_loop: Loop::Blind(3, 1_000), ..Client::stock(AI) };
    let wire = one_call(nested, |_| BUSY);
    assert_eq!(wire.found(), "fail nested-retries");
    assert!(wire.finding(Rule::NestedRetries).message.contains("3 app × 3 SDK = 9"));

    let persistent = Client { sdk_retries: 8, ..Client::stock(AI) };
    assert_eq!(one_call(persistent, first(8, wait(1_000))).found(), "");
    assert_eq!(one_call(persistent, first(6, BUSY)).found(), "");
}

#[test]
fn a_clean_runs_count_shows_nesting_in_parallel_calls_with_one_prompt() {
    let nested = Client { own_loop: Loop::Blind(3, 1_000), ..Client::stock(PYTHON) };
    for (client, expected) in [(nested, "fail nested-retries"), (Client::stock(PYTHON), "")] {
        for seed in 0..10 {
            let (mut wire, _) =
                Machine::busy(seed).run(&crowd(client, 6, 500, IDENTICAL), |_| BUSY);
            wire.arm(Fault::new(OUTAGE)).expect(IDENTICAL(0), 6);
            assert_eq!((&*wire.found(), wire.report().calls), (expected, 6), "seed {seed}");
        }
    }
}
