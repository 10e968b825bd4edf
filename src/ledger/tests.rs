use super::script::{SCOPE, arrival, begin, command, end, level, refused, success};
use super::*;
use crate::traffic::Dimension::{Rpm, Tpm};
use crate::traffic::{
    ActiveFault, Advice, Arrival, Cause, Command, Dimension, Fault, FaultKind, Fingerprint, Level,
    Origin, Outcome, Recovery, ScopeLevels, State, TunnelFate,
};

fn fold(events: impl IntoIterator<Item = Event>, now_millis: u64) -> Snapshot {
    let mut ledger = Ledger::new(RunInfo::default(), audit::AuditOptions::default());
    for event in events {
        ledger.apply(&event);
    }
    ledger.snapshot(Micros::millis(now_millis))
}

fn tokens(snapshot: &Snapshot, scope: usize) -> &Gauge {
    snapshot.scopes[scope].gauges.iter().find(|gauge| gauge.dimension == Tpm).unwrap()
}

fn limited(id: u64, millis: u64, spent: u64) -> Arrival {
    Arrival { levels: vec![level(Tpm, spent, 30_000)], ..arrival(id, millis) }
}

#[test]
fn a_limiter_refills_between_events_and_shows_what_was_not_used() {
    let snapshot = fold([begin(limited(1, 0, 4_000)), end(success(1, 500))], 4_000);
    let gauge = tokens(&snapshot, 0);
    assert_eq!((gauge.spent, gauge.remaining, gauge.unused), (Some(2_000), Some(28_000), 1_500));
    assert_eq!(snapshot.state.scopes[0].levels[0].spent, 2_000);
}

#[test]
fn with_no_limit_the_last_minute_is_measured() {
    let events = || {
        [begin(arrival(1, 0)), end(success(1, 900)), begin(arrival(2, 30_000))]
            .into_iter()
            .chain([end(success(2, 31_000))])
    };
    let figures = |now| -> Vec<_> {
        let gauges = &fold(events(), now).scopes[0].gauges;
        gauges.iter().map(|gauge| (gauge.dimension, gauge.spent, gauge.limit)).collect()
    };
    assert_eq!(figures(40_000), [(Rpm, Some(2), None), (Tpm, Some(2_000), None)]);
    assert_eq!(figures(70_000), [(Rpm, Some(1), None), (Tpm, Some(1_000), None)]);
}

#[test]
fn scopes_that_share_a_budget_show_its_newest_level() {
    let other = Arrival { scope: "openai · o3".into(), ..limited(2, 0, 8_000) };
    let snapshot = fold([begin(limited(1, 0, 4_000)), begin(other)], 0);
    assert_eq!([0, 1].map(|scope| tokens(&snapshot, scope).spent), [Some(8_000); 2]);
}

#[test]
fn a_budget_spent_faster_than_it_refills_gets_a_forecast() {
    // 8,000 tokens a second, less 500 of refill, spend the 15,000 that are left in two.
    let burst = || (1..=4).map(|id| begin(limited(id, 7_000 + id * 500, 15_000)));
    assert_eq!(tokens(&fold(burst(), 9_000), 0).empty_in, Some(Micros::secs(2)));
    assert_eq!(tokens(&fold(burst(), 9_000), 0).pace, Some(480_000));
    assert_eq!(tokens(&fold(burst(), 20_000), 0).empty_in, None);
    assert_eq!(tokens(&fold([begin(limited(1, 0, 29_000))], 0), 0).empty_in, None);
}

#[test]
fn a_spend_cap_is_forecast_from_how_it_has_moved() {
    let cap = |spent| Level { recovery: Recovery::Never, ..level(Dimension::Spend, spent, 50_000) };
    let spending = (0..5)
        .map(|n| begin(Arrival { levels: vec![cap(n * 5_000)], ..arrival(n + 1, n * 1_000) }));
    assert_eq!(fold(spending, 4_000).scopes[0].gauges[2].empty_in, Some(Micros::secs(6)));
}

#[test]
fn the_gauge_that_refused_says_so_for_as_long_as_its_wait() {
    let refusing = |origin, more: Option<Event>, now| {
        let refusal = Outcome { origin, ..refused(1, 0, Cause::TokensRate, Some(Micros::secs(9))) };
        let events = [begin(limited(1, 0, 28_000)), end(refusal)].into_iter().chain(more);
        tokens(&fold(events, now), 0).refusing
    };
    assert!(refusing(Origin::Limit, None, 8_000));
    assert!(!refusing(Origin::Limit, None, 9_000));
    assert!(!refusing(Origin::Fault, None, 8_000));
    let scopes = vec![ScopeLevels { scope: SCOPE.into(), levels: vec![level(Tpm, 0, 30_000)] }];
    let refill = Command::Refill { scope: None, dimension: None };
    let refilled = command(1, refill, State { scopes, ..State::default() });
    assert!(!refusing(Origin::Limit, Some(refilled), 8_000));
}

#[test]
fn a_limit_with_room_refuses_a_large_request_but_is_not_blamed_for_a_hold() {
    let refusing = |held| {
        let mut outcome = refused(1, 0, Cause::TokensRate, Some(Micros::secs(9)));
        outcome.refusal.as_mut().unwrap().held = held;
        tokens(&fold([begin(limited(1, 0, 10_000)), end(outcome)], 0), 0).refusing
    };
    assert_eq!([false, true].map(refusing), [true, false]);
}

#[test]
fn a_retry_keeps_its_number_after_its_call_has_left_the_audit() {
    let retry = Arrival { retry_count: Some(1), fingerprint: Fingerprint(1), ..arrival(2, 2_000) };
    let first = Arrival { retry_count: Some(0), ..arrival(1, 0) };
    let call = [
        begin(first),
        end(refused(1, 1, Cause::Overloaded, None)),
        begin(retry),
        end(success(2, 2_001)),
    ];
    let later =
        (3..900).flat_map(|id| [begin(arrival(id, id * 1_000)), end(success(id, id * 1_000))]);
    let link = fold(call.into_iter().chain(later), 900_000).rows[1].link.clone().unwrap();
    assert_eq!((link.call, link.number), (1, 2));
}

#[test]
fn a_fault_counts_down_and_is_gone_after_its_last_hit() {
    let fault = Fault::next(FaultKind::StreamCut, 2);
    let faults = vec![ActiveFault { fault: fault.clone(), left: Some(2), until: None }];
    let left_after = |hits| {
        let state = State { faults: faults.clone(), ..State::default() };
        let hit = |id| begin(Arrival { fault_id: Some(fault.id.clone()), ..arrival(id, id) });
        let armed = command(0, Command::Fault(fault.clone().into()), state);
        let snapshot = fold([armed].into_iter().chain((1..=hits).map(hit)), 10);
        snapshot.state.faults.first().map(|active| active.left)
    };
    assert_eq!([0, 1, 2].map(left_after), [Some(Some(2)), Some(Some(1)), None]);
}

#[test]
fn totals_count_each_ending_until_a_reset() {
    let mut events = vec![begin(arrival(1, 0)), begin(arrival(2, 1)), begin(arrival(3, 2))];
    events.extend([end(refused(2, 3, Cause::SpendLimit, None)), end(success(1, 4))]);
    let totals = fold(events.clone(), 5).totals;
    assert_eq!((totals.attempts, totals.in_flight, totals.succeeded, totals.refused), (3, 1, 1, 1));
    let stop = RefusalCount { advice: Advice::Stop, cause: Cause::SpendLimit, count: 1 };
    assert_eq!(totals.refusals, [stop]);
    assert_eq!(totals.answers[0], AnswerCount { origin: Origin::Limit, class: "4xx", count: 1 });

    events.extend([command(6, Command::Reset, State::default()), end(success(3, 7))]);
    let snapshot = fold(events, 8);
    assert_eq!((snapshot.totals, snapshot.rows.len()), (Totals::default(), 0));
}

#[test]
fn a_long_streams_old_headers_do_not_replace_newer_ones() {
    let reply = |id, head, millis, left: &str| {
        let headers = [("x-ratelimit-remaining-requests", left)].into_iter().collect();
        end(Outcome { head_at: Some(Micros::millis(head)), headers, ..success(id, millis) })
    };
    let opening = [begin(arrival(1, 0)), begin(arrival(2, 100))];
    let events = opening.into_iter().chain([reply(2, 200, 300, "8"), reply(1, 50, 900, "9")]);
    let seen = fold(events, 1_000).scopes[0].headers.clone().unwrap();
    assert_eq!(seen.values.get("x-ratelimit-remaining-requests"), Some("8"));
    assert_eq!(seen.age, Micros::millis(800));
}

#[test]
fn an_earlier_setting_is_remembered_for_the_chart() {
    let scopes = vec![ScopeLevels { scope: SCOPE.into(), levels: vec![level(Tpm, 0, 15_000)] }];
    let change = Event::Checkpoint {
        at: Micros::secs(5),
        state: State { scopes, ..State::default() }.into(),
    };
    let snapshot = fold([begin(limited(1, 0, 4_000)), change], 9_000);
    let at = |secs| snapshot.scopes[0].configured_at(tokens(&snapshot, 0), Micros::secs(secs));
    assert_eq!([4, 5].map(at), [Some(30_000), Some(15_000)]);
}

#[test]
fn an_endless_run_keeps_bounded_histories_and_exact_totals() {
    let handshake =
        Event::Handshake { at: Micros::ZERO, host: "api.test".into(), detail: "untrusted".into() };
    let events = (1..=5_000).flat_map(|id| {
        let (at, host) = (Micros::millis(id), format!("{id}.test"));
        [
            begin(Arrival { scope: id.to_string().into(), ..arrival(id, id) }),
            end(success(id, id)),
            Event::Tunnel { at, host, fate: TunnelFate::Passed, detail: None },
        ]
    });
    let snapshot = fold([handshake].into_iter().chain(events), 5_000);
    let kept = (snapshot.rows.len(), snapshot.scopes.len(), snapshot.notices.len());
    assert_eq!(kept, (2_000, 201, 100));
    assert_eq!(snapshot.scopes.iter().map(|scope| scope.totals.succeeded).sum::<u64>(), 5_000);
    assert_eq!(snapshot.notices[0].kind, NoticeKind::Handshake);
}

#[test]
fn a_flood_of_blocked_hosts_does_not_push_out_a_problem() {
    let at = Micros::ZERO;
    let blocked = (0..200).map(|number| Event::Tunnel {
        at,
        host: format!("{number}.test"),
        fate: TunnelFate::Blocked,
        detail: None,
    });
    let problem = Event::Problem { at, message: "a bad edit".into() };
    assert_eq!(fold([problem].into_iter().chain(blocked), 0).notices[0].kind, NoticeKind::Problem);
}

#[test]
fn an_attempt_open_across_a_gap_is_not_in_flight_for_ever() {
    let snapshot = fold([begin(arrival(1, 0)), Event::Gap { at: Micros::SECOND, lost: 7 }], 2_000);
    assert_eq!((snapshot.totals.in_flight, snapshot.lost_events), (0, 7));
}

fn reply_with(origin: Origin, limit: &str, remaining: &str) -> [Event; 2] {
    let headers = [
        ("x-ratelimit-limit-tokens", limit),
        ("x-ratelimit-remaining-tokens", remaining),
        ("x-ratelimit-reset-tokens", "20s"),
    ];
    let headers = headers.into_iter().collect();
    [begin(arrival(1, 0)), end(Outcome { origin, headers, ..success(1, 0) })]
}

#[test]
fn the_providers_headers_drive_a_gauge_that_we_do_not_limit() {
    let snapshot = fold(reply_with(Origin::Upstream, "30000", "20000"), 10_000);
    let gauge = tokens(&snapshot, 0);
    assert_eq!(gauge.source, GaugeSource::Headers);
    assert_eq!((gauge.limit, gauge.spent), (Some(30_000), Some(5_000)));
}

#[test]
fn sentinels_and_a_faults_made_up_headers_give_no_limit() {
    for events in [reply_with(Origin::Upstream, "-1", "-1"), reply_with(Origin::Fault, "9", "0")] {
        let snapshot = fold(events, 0);
        let gauge = tokens(&snapshot, 0);
        assert_eq!((gauge.source, gauge.limit), (GaugeSource::Measured, None));
    }
}
