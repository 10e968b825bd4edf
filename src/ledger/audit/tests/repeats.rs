//! An app that sends one prompt for many calls, against one that retries it by hand.

use super::clients::{Client, IDENTICAL, Loop, Machine, alone, first, one_call};
use super::wire::{BROKE, BUSY, PYTHON, RAW, Reply, Wire, wait};
use crate::ledger::audit::{Rule, Verdict};
use crate::traffic::Micros;

const OK: Reply = Reply::Ok;
const CAVEAT: &str = "not separate calls";

fn sent_at(times: &[u64], reply: Reply) -> Wire {
    Wire::script(RAW, &times.iter().map(|at| (*at, reply)).collect::<Vec<_>>())
}

#[test]
fn separate_calls_with_one_prompt_never_fail_though_all_are_refused() {
    for (agent, seed) in [PYTHON, RAW].repeat(10).into_iter().zip(0..) {
        for reply in [wait(2_000), BUSY, BROKE, Reply::Status(400)] {
            for (own_loop, calls) in [(Loop::None, 2), (Loop::None, 8), (Loop::Correct(4), 9)] {
                let workers = alone(Client::own(agent, own_loop), calls, IDENTICAL);
                let (wire, _) = Machine::busy(seed).run(&workers, |_| reply);
                let verdict = wire.report().verdict;
                assert_ne!(verdict, Verdict::Fail, "{own_loop:?}, {reply:?}: {}", wire.found());
            }
        }
    }
}

#[test]
fn what_may_be_separate_calls_is_a_warning_that_says_so() {
    let finding = sent_at(&[0, 200, 400], wait(2_000)).exit().finding(Rule::EarlyRetry);
    assert!(finding.message.contains(CAVEAT), "{}", finding.message);
    assert!(finding.fix.contains("`throttlelab check`"), "{}", finding.fix);
    assert_eq!(sent_at(&[0, 200, 400], wait(2_000)).exit().found(), "warn early-retry");
}

#[test]
fn a_loop_shows_by_ending_at_a_success_or_by_backing_off() {
    let wire = one_call(Client::own(PYTHON, Loop::Blind(5, 200)), first(2, wait(2_000)));
    assert_eq!(wire.found(), "fail early-retry");
    assert!(wire.finding(Rule::EarlyRetry).message.contains(CAVEAT));

    let found = |times: &[u64]| sent_at(times, BROKE).exit().found();
    assert_eq!(found(&[0, 500, 1_500]), "fail retried-terminal");
    assert_eq!(found(&[0, 300, 800, 2_100]), "fail retried-terminal");
    assert_eq!(found(&[0, 500, 1_200]), "warn retried-terminal");
    assert_eq!(found(&[0, 2, 6, 14]), "warn retried-terminal");
}

#[test]
fn back_to_back_requests_fail_on_either_reading() {
    let found = |count: u64| sent_at(&(0..count).collect::<Vec<_>>(), wait(2_000)).exit().found();
    assert_eq!([found(10), found(11)], ["warn early-retry", "fail early-retry"]);
}

#[test]
fn an_app_that_has_sent_its_other_prompts_once_each_is_retrying() {
    let after = |successes| {
        let mut wire = Wire::default();
        wire.stream(0, 100, successes, OK);
        for at in [1_000, 1_200] {
            wire.send(Micros::millis(at), (RAW, 1, None), wait(2_000));
        }
        wire
    };
    assert_eq!(after(2).exit().found(), "warn early-retry");
    assert_eq!(after(3).exit().found(), "fail early-retry");
    assert!(!after(3).exit().finding(Rule::EarlyRetry).message.contains(CAVEAT));
}

#[test]
fn a_clean_run_speaks_for_a_new_request_only_if_it_repeated_none() {
    let found = |calls| sent_at(&[0, 200], BROKE).expect(7, calls).exit().found();
    assert_eq!([found(1), found(2)], ["fail retried-terminal", "warn retried-terminal"]);
}

#[test]
fn a_slow_poll_is_cleared_by_its_next_round() {
    let mut wire = Wire::script(RAW, &[(0, wait(50_000)), (40_000, OK), (80_000, OK)]);
    assert_eq!((&*wire.exit().found(), wire.report().calls), ("", 2));
}

#[test]
fn attempts_too_many_to_group_afresh_are_owned_up_to() {
    let mut attempts: Vec<_> = (0..300).map(|index| (index * 200, BROKE)).collect();
    attempts.extend([(60_000, OK), (60_200, OK)]);
    let report = Wire::script(RAW, &attempts).exit().report();
    assert_eq!((report.attempts, report.calls + report.retries), (302, 257));
    let notes = report.not_observed;
    assert!(notes.iter().any(|note| note.contains("45 attempts")), "{notes:?}");
}
