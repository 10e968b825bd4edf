//! Whole jobs whose truth is known, most of which a simpler auditor gets wrong.

use super::clients::{
    Client, DISTINCT, IDENTICAL, Loop, Machine, Worker, alone, bucket, crowd, first, one_call,
};
use super::wire::{AI, ANTHROPIC, BROKE, BUSY, NODE_6, NODE_7, PYTHON, RAW, Reply, Wire, wait};
use crate::ledger::audit::{Audit, Rule, Verdict};
use crate::traffic::{Event, FaultKind, Micros};

const STOCK: Client = Client::stock(PYTHON);

const fn in_loop(tries: u32, millis: u64) -> Client {
    Client { own_loop: Loop::Blind(tries, millis), ..STOCK }
}

pub fn nested_batch() -> Wire {
    Machine::IDLE.run(&crowd(in_loop(3, 1_000), 140, 700, DISTINCT), bucket(120, 120)).0
}

#[test]
fn a_batch_has_its_calls_and_losses_counted_exactly() {
    for (prompts, seed) in
        [DISTINCT, IDENTICAL].into_iter().flat_map(|p| (0..5).map(move |s| (p, s)))
    {
        let machine = if seed == 0 { Machine::IDLE } else { Machine::busy(seed) };
        let pool = |worker: u64| Worker {
            client: STOCK,
            start: Micros(worker * 500),
            prompts: (worker * 14..worker * 14 + 14).map(prompts).collect(),
        };
        let runs = [
            machine.run(&crowd(STOCK, 140, 700, prompts), bucket(120, 120)),
            machine.run(&crowd(STOCK, 140, 100_000, prompts), bucket(120, 2)),
            machine.run(&(0..10).map(pool).collect::<Vec<_>>(), bucket(120, 20)),
            // One call after another, with an outage from the very first.
            machine.run(&alone(STOCK, 140, prompts), first(13, wait(500))),
        ];
        for (index, (wire, lost)) in runs.into_iter().enumerate() {
            let report = wire.report();
            assert!(lost > 0);
            assert_eq!((report.calls, report.lost_calls), (140, lost), "run {index}, seed {seed}");
            assert_eq!(report.verdict, Verdict::Pass, "run {index}: {}", wire.found());
            assert_eq!(wire.finding(Rule::LostCall).count, lost);
        }
    }
}

#[test]
fn a_batch_inside_an_outer_loop_nests_retries() {
    let wire = nested_batch();
    assert_eq!((&*wire.found(), wire.report().calls), ("fail nested-retries", 140));
    assert!(wire.finding(Rule::NestedRetries).message.contains("3 app × 3 SDK = 9"));
}

#[test]
fn three_times_three_is_one_call() {
    let wire = one_call(in_loop(3, 1_200), |_| wait(1_000));
    let (report, finding) = (wire.report(), wire.finding(Rule::NestedRetries));
    assert_eq!(wire.found(), "fail nested-retries");
    assert_eq!((report.attempts, report.calls, report.lost_calls, finding.count), (9, 1, 1, 1));
    assert!(finding.message.contains("3 app × 3 SDK = 9"), "{}", finding.message);
    assert!(finding.fix.contains("`max_retries=0` in openai for Python"), "{}", finding.fix);
}

#[test]
fn five_identical_obedient_calls_pass() {
    let clients = [
        STOCK,
        Client::stock(AI),
        Client::own(RAW, Loop::Correct(4)),
        Client::own(PYTHON, Loop::Correct(4)),
    ];
    for client in clients {
        for refused in 1..=10 {
            let workers = crowd(client, 5, 200_000, IDENTICAL);
            let (wire, _) = Machine::IDLE.run(&workers, first(refused, wait(2_000)));
            assert_eq!((&*wire.found(), wire.report().calls), ("", 5), "{client:?}, {refused}");
        }
        let (wire, _) = Machine::IDLE.run(&crowd(client, 5, 200_000, IDENTICAL), |_| wait(2_000));
        assert_eq!(wire.found(), "warn lost-call", "{client:?}");
    }
}

#[test]
fn ten_calls_with_one_refused_pass() {
    for prompts in [DISTINCT, IDENTICAL] {
        let (wire, _) = Machine::IDLE.run(&crowd(STOCK, 10, 500, prompts), first(1, wait(1_000)));
        assert_eq!((&*wire.found(), wire.report().calls), ("", 10));
    }
}

#[test]
fn an_outer_wait_shorter_than_the_hint_is_named() {
    let wire = one_call(in_loop(3, 300), first(3, wait(2_000)));
    let finding = wire.finding(Rule::EarlyRetry);
    assert_eq!((wire.report().verdict, &*finding.attempts), (Verdict::Fail, &[4][..]));
    assert!(finding.message.starts_with("An outer loop around openai for Python"));
}

#[test]
fn zero_delay_retries_with_a_changing_prompt_are_hammering() {
    for reply in [wait(5_000), BUSY] {
        for gap in [2, 30] {
            assert_eq!(Wire::default().stream(0, gap, 20, reply).exit().found(), "fail hammering");
        }
    }
}

#[test]
fn new_requests_during_a_wait_ignore_the_cooldown() {
    let mut wire = Wire::default();
    wire.stream(0, 0, 1, wait(5_000)).stream(1_000, 3, 30, wait(4_000)).exit();
    wire.edit_arrivals(|arrival| arrival.connected_at = Some(arrival.at.min(Micros::SECOND)));
    assert_eq!(wire.found(), "warn ignored-cooldown");
    assert_eq!(wire.finding(Rule::IgnoredCooldown).count, 30);
}

#[test]
fn a_quota_error_is_not_to_be_retried() {
    let wire = one_call(in_loop(3, 1_000), |_| BROKE);
    assert_eq!(wire.found(), "fail retried-terminal");
    assert!(wire.finding(Rule::RetriedTerminal).message.contains("9 times"));

    let report = one_call(Client::own(PYTHON, Loop::Correct(5)), |_| BROKE).report();
    assert_eq!((report.verdict, report.findings.len()), (Verdict::Pass, 0));
    assert_eq!((report.stopped_calls, report.lost_calls), (1, 0));
}

#[test]
fn a_broken_stream_may_be_dropped_but_not_replayed() {
    let broken = Reply::Break(FaultKind::StreamTruncate, 12);
    let report = one_call(STOCK, first(1, broken)).report();
    assert_eq!((report.verdict, report.findings.len()), (Verdict::Pass, 0));
    assert!(report.not_observed[0].contains("Check its output"));
    assert_eq!(one_call(in_loop(3, 0), first(1, broken)).found(), "warn replayed-stream");
}

#[test]
fn no_request_is_inconclusive() {
    assert_eq!(Wire::default().exit().report().verdict, Verdict::Inconclusive);
}

#[test]
fn a_thousand_obedient_clients_with_repeated_prompts_never_fail() {
    let stock = [PYTHON, NODE_6, NODE_7, ANTHROPIC].map(Client::stock);
    let unnumbered = [Client::stock(AI), Client::own(RAW, Loop::Correct(6))];
    let own = [Client::own(PYTHON, Loop::Correct(6))];
    let all = [&stock[..], &unnumbered, &own].concat();
    for (seed, clients) in (0..).zip([&stock[..], &unnumbered, &own, &all].repeat(3)) {
        let (gap, prompts) = [(100, 1), (2_000, 7), (40_000, 50)][seed as usize / 4];
        let worker = |index: u64| Worker {
            client: clients[index as usize % clients.len()],
            start: Micros(index * gap),
            prompts: (0..3).map(|call| (index * 31 + call) % prompts).collect(),
        };
        let mut limit = bucket(1_200, 20);
        let server = |now: Micros| if now.0 % 11 == 3 { BUSY } else { limit(now) };
        let (wire, _) =
            Machine::busy(seed).run(&(0..1_000).map(worker).collect::<Vec<_>>(), server);
        let mut audit = Audit::default();
        for (index, event) in wire.in_order().iter().enumerate() {
            audit.apply(event);
            if index % 4_001 == 4_000 {
                let report = audit.report();
                assert_eq!(report.verdict, Verdict::Pass, "seed {seed}: {:#?}", report.findings);
            }
        }
        let report = audit.report();
        assert!(report.refusals > 1_000);
        assert_eq!(report.verdict, Verdict::Pass, "seed {seed}: {:#?}", report.findings);
        if clients.len() == stock.len() {
            assert_eq!(report.calls, 3_000);
        }
    }
}

#[test]
fn a_clean_runs_count_tells_samples_of_one_prompt_from_retries_of_it() {
    let found = |calls, mut wire: Wire| {
        wire.expect(IDENTICAL(0), calls);
        (wire.report().judge(false, &[]), wire.report().calls)
    };
    let clients = [STOCK, Client::stock(AI), Client::own(RAW, Loop::Correct(4))];
    for refusal in [wait(1_000), BUSY, BROKE] {
        for client in clients {
            let (wire, _) = Machine::IDLE.run(&alone(client, 5, IDENTICAL), |_| refusal);
            assert_eq!(found(5, wire), (Verdict::Pass, 5), "{client:?}, {refusal:?}");
        }
        let (nested, _) = Machine::IDLE.run(&alone(in_loop(3, 100), 2, IDENTICAL), |_| refusal);
        assert_eq!(found(2, nested).0, Verdict::Fail, "{refusal:?}");
    }
}

#[test]
fn a_request_that_one_call_sends_is_retried_beyond_doubt() {
    let mut wire = Wire::script(RAW, &[(0, wait(90_000)), (1_000, wait(90_000))]);
    wire.events.push(Event::AppEnd { at: Micros::secs(3), code: None, stopped: true });
    assert_eq!(wire.found(), "");
    wire.expect(1, 1);
    assert_eq!(wire.found(), "fail early-retry");
}
