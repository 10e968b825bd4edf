use std::sync::Arc;

use super::app::{App, Flow, Retry, limits, recording_of};
use crate::config::parse_preset;
use crate::ledger::audit::Report;
use crate::provider::scope_name;
use crate::traffic::Dimension::{Itpm, Otpm, Rpm, Tpm};
use crate::traffic::{
    Cause, Command, Count, Event, Fault, FaultKind, Fingerprint, Micros, Outcome, Provider,
    Settings,
};
use crate::whatif::{
    Changes, Recommendations, Recording, Remedy, failed_calls, imagine, recommend,
};

const OVERLOADED: FaultKind = FaultKind::Refusal(Cause::Overloaded);

fn assumed(recording: &Recording) -> String {
    imagine(recording, &Changes::default()).assumptions.join("\n")
}

fn recommendations(recording: &Recording) -> Recommendations {
    recommend(recording, &imagine(recording, &Changes::default()))
}

pub fn preset(text: &str) -> Settings {
    parse_preset(text, "test", "test.toml").unwrap().1
}

fn refusals(report: &Report) -> (u64, u64) {
    ((report.first_try_throttled * report.calls as f64).round() as u64, report.refusals)
}

#[test]
fn how_calls_begin_is_told_with_or_without_refusals() {
    let flows = [
        (Flow::Pool(1, 0), "one after another"),
        (Flow::Pool(1, 700), "one after another"),
        (Flow::Pool(8, 0), "8 at a time"),
        (Flow::Pool(5, 400), "5 at a time"),
        (Flow::Batches(10), "in batches"),
        (Flow::Timer(0), "at their recorded times"),
        (Flow::Timer(100), "at their recorded times"),
        (Flow::Timer(1_000), "at their recorded times"),
        (Flow::Poisson(150), "at their recorded times"),
    ];
    for (flow, words) in flows {
        for rpm in [40, 10_000] {
            let assumed = assumed(&App::new(flow, Retry::Sdk, &[(Rpm, rpm)]).recording());
            assert!(assumed.contains(words), "{flow:?} at {rpm}: {assumed}");
        }
    }
}

#[test]
fn retries_are_learnt_and_else_the_sdks_own() {
    let cases = [
        (Retry::Never, 60, "It does not retry."),
        (Retry::Hint(4), 60, "up to 3 times, waiting as told."),
        (Retry::Backoff(3), 60, "up to 2 times, ignoring hints."),
        (
            Retry::Nested(2),
            20,
            "The SDK retries up to 2 times, waiting as told; the app up to 1 time",
        ),
        (Retry::Sdk, 900, "up to 2 times, waiting as told (assumed"),
        (Retry::Hint(4), 900, "does not retry (assumed"),
    ];
    for (retry, rpm, words) in cases {
        let assumed = assumed(&App::new(Flow::Timer(50), retry, &[(Rpm, rpm)]).recording());
        assert!(assumed.contains(words), "{retry:?}: {assumed}");
    }
    let lossy = App::new(Flow::Pool(1, 0), Retry::Never, &[(Rpm, 60)]);
    assert!(lossy.recording().report.lost_calls > 0);
    assert_eq!(lossy.imagined(&Changes { retries: Some(3), ..Changes::default() }).lost_calls, 0);
}

#[test]
fn a_lower_cap_cuts_replies_and_shortens_a_loop_as_it_really_would() {
    let app = App::new(Flow::Pool(1, 0), Retry::Sdk, &[]);
    let changes = Changes { max_tokens: Some(60), ..Changes::default() };
    let (imagined, real) = (app.imagined(&changes), app.changed(&changes).recording().report);
    assert!(real.truncated_replies > 100);
    assert_eq!(
        (imagined.truncated_replies, imagined.tokens),
        (real.truncated_replies, real.tokens)
    );
    assert!(imagined.elapsed_ms.abs_diff(real.elapsed_ms) < real.elapsed_ms / 100);
}

#[test]
fn a_pace_and_a_concurrency_hold_calls_back() {
    let app = App::new(Flow::Timer(0), Retry::Never, &[(Rpm, 60)]);
    let paced = app.imagined(&Changes { pace: Some(1.0), ..Changes::default() });
    assert_eq!((paced.refusals, paced.succeeded_calls, paced.elapsed_ms / 1_000), (0, 200, 199));
    let mut crowded = App::new(Flow::Timer(0), Retry::Never, &[]);
    crowded.settings = preset("[[limit]]\nconcurrency = 4");
    let with = |most| crowded.imagined(&Changes { concurrency: Some(most), ..Changes::default() });
    assert!(with(4).refusals == 0 && with(5).refusals > 0);
}

#[test]
fn commands_and_timelines_come_at_their_times_but_an_override_stays() {
    let mut app = App::new(Flow::Timer(200), Retry::Never, &[]);
    app.settings = preset(
        "[[limit]]\nid = 'a'\nrpm = 900\n[[fault]]\nname = 'server-error'\nshare = '10%'\n\
         [[at]]\ntime = '30s'\nlimit = { id = 'a', rpm = 10 }",
    );
    app.commands = vec![
        (Micros::secs(5), Command::Fault(Fault::next(OVERLOADED, 3).into())),
        (Micros::secs(20), Command::SetLimit { id: None, dimension: Rpm, value: Some(Count(20)) }),
    ];
    let recorded = app.recording().report;
    assert!(recorded.causes[&Cause::RequestsRate] > 50);
    assert_eq!(app.imagined(&Changes::default()).causes, recorded.causes);
    let mut faults_alone = recorded.causes;
    faults_alone.remove(&Cause::RequestsRate);
    assert_eq!(app.imagined(&limits(&[(Rpm, 900)])).causes, faults_alone);
    let preset = Some(preset("[[limit]]\ntpm = '1M'"));
    assert_eq!(app.imagined(&Changes { preset, ..Changes::default() }).causes, faults_alone);
}

#[test]
fn a_fault_that_goes_by_a_header_strikes_what_it_struck() {
    let mut app = App::new(Flow::Timer(200), Retry::Never, &[]);
    app.settings = preset("[[fault]]\nname = 'overloaded'\nevery = 4\nheader = { x-team = 'x' }");
    assert_eq!(app.imagined(&Changes { pace: Some(1.0), ..Changes::default() }).refusals, 50);
}

#[test]
fn a_watched_provider_has_the_limits_in_its_headers_and_keeps_its_other_refusals() {
    let accounts = [
        (Provider::Openai, Tpm, 60_000),
        (Provider::Azure, Rpm, 120),
        (Provider::Anthropic, Itpm, 15_000),
    ];
    for (provider, rate, amount) in accounts {
        let app = App::new(Flow::Pool(4, 0), Retry::Sdk, &[(rate, amount)]);
        let recording = App { provider, monitored: true, overloaded: 10..13, ..app }.recording();
        assert!(recording.report.refusals > 20);
        let same = imagine(&recording, &Changes::default());
        assert_eq!(refusals(&same.report), refusals(&recording.report), "{provider}");
        assert!(same.assumptions.concat().contains("stays as it was: 3 refusals"), "{provider}");
        let roomy = imagine(&recording, &limits(&[(rate, amount * 100)])).report;
        assert_eq!(roomy.causes, [(Cause::Overloaded, 3)].into(), "{provider}");
    }
}

#[test]
fn a_late_recording_takes_over_the_spent_budget() {
    for provider in [Provider::Openai, Provider::Azure] {
        let app = App::new(Flow::Timer(200), Retry::Never, &[(Tpm, 70_000)]);
        let (mut events, at) = (App { provider, ..app }.events(), Micros::secs(15));
        let from = events.partition_point(|event| event.at() < at);
        events.splice(1..from, [Event::Gap { at, lost: from as u64 - 1 }]);
        let recording = recording_of(&events);
        assert!(recording.report.refusals > 50 && assumed(&recording).contains("began late"));
        assert_eq!(
            refusals(&imagine(&recording, &Changes::default()).report),
            refusals(&recording.report)
        );
    }
}

#[test]
fn only_calls_after_a_reset_count_and_no_calls_give_no_recommendation() {
    let mut app = App::new(Flow::Timer(200), Retry::Never, &[(Rpm, 50)]);
    app.commands = vec![(Micros::millis(20_950), Command::Reset)];
    let imagined = app.imagined(&Changes::default());
    assert_eq!((imagined.calls, refusals(&imagined)), (100, refusals(&app.recording().report)));
    assert_eq!(recommendations(&recording_of(&[])), Recommendations::default());
}

#[test]
fn a_recommended_limit_really_suffices_and_a_tenth_less_does_not() {
    for (provider, rates) in
        [(Provider::Azure, &[Rpm, Tpm][..]), (Provider::Anthropic, &[Rpm, Itpm, Otpm])]
    {
        let app = App { provider, ..App::new(Flow::Timer(400), Retry::Hint(9), &[(Rpm, 900)]) };
        let options = recommendations(&app.recording()).tried;
        let least = options.iter().filter(|option| option.remedy == Remedy::Limit);
        let least: Vec<_> =
            least.map(|o| (o.changes.limits[0].0, o.changes.limits[0].1.0)).collect();
        assert!(least.iter().map(|(rate, _)| rate).eq(rates));
        let really = |amounts: &[_]| {
            App { seed: app.seed, ..app.changed(&limits(amounts)) }.recording().report.refusals
        };
        assert_eq!(really(&least), 0, "{least:?}");
        for index in 0..least.len() {
            let mut less = least.clone();
            less[index].1 = less[index].1 * 9 / 10;
            assert!(really(&less) > 0, "{less:?}");
        }
    }
}

#[test]
fn the_best_change_is_the_cheapest_that_cures() {
    let best = |app: App| {
        let Recommendations { tried, best, .. } = recommendations(&app.recording());
        best.map(|index| tried[index].clone()).map(|it| (it.remedy, it.changes, it.report))
    };
    let (remedy, changes, report) =
        best(App::new(Flow::Timer(200), Retry::Sdk, &[(Tpm, 60_000)])).unwrap();
    assert_eq!((remedy, changes.max_tokens), (Remedy::Cap, Some(180)));
    assert_eq!((report.refusals, report.truncated_replies), (0, 0));
    let (remedy, _, report) = best(App::new(Flow::Timer(0), Retry::Sdk, &[(Rpm, 100)])).unwrap();
    assert_eq!((remedy, report.refusals), (Remedy::Pace, 0));
    let oversized = App { cap: 30, ..App::new(Flow::Timer(900), Retry::Never, &[(Tpm, 200)]) };
    assert_eq!(best(oversized).unwrap().0, Remedy::Limit);
    assert_eq!(best(App { overloaded: 3..9, ..App::new(Flow::Timer(200), Retry::Sdk, &[]) }), None);
}

#[test]
fn a_rate_that_does_not_divide_into_its_window_is_no_reduction() {
    let app = App::new(Flow::Pool(1, 0), Retry::Sdk, &[]);
    let report =
        App { provider: Provider::Azure, calls: 3, ..app }.imagined(&limits(&[(Rpm, 200)]));
    assert_eq!((report.limits[0].limit, report.findings.len()), (200, 0));
}

#[test]
fn a_client_that_ignores_hints_is_seen_to_give_up_before_they_run_out() {
    let app = App::new(Flow::Batches(10), Retry::Backoff(4), &[(Tpm, 150_000)]);
    let mut events = App { provider: Provider::Azure, ..app }.events();
    events.retain(|event| !matches!(event, Event::AppEnd { .. }));
    let assumed = assumed(&recording_of(&events));
    assert!(assumed.contains("up to 3 times, ignoring hints."), "{assumed}");
}

#[test]
fn a_limit_that_was_never_the_trouble_is_tried_with_the_trouble_cured() {
    let app = App::new(Flow::Timer(200), Retry::Sdk, &[(Tpm, 60_000)]);
    let options = recommendations(&app.recording()).tried;
    let rpm = options.iter().find(|it| matches!(*it.changes.limits, [(Rpm, _), (Tpm, _)]));
    assert_eq!(rpm.unwrap().report.refusals, 0);
}

#[test]
fn what_no_rate_cures_is_counted_apart() {
    let app = App::new(Flow::Timer(200), Retry::Never, &[(Tpm, 60_000)]);
    assert_eq!(recommendations(&app.recording()).incurable, None);
    let rest =
        recommendations(&App { overloaded: 3..9, ..app.clone() }.recording()).incurable.unwrap();
    assert_eq!((rest.report.causes, rest.other_limit), ([(Cause::Overloaded, 6)].into(), false));
    let crowded = App { settings: preset("[[limit]]\nconcurrency = 1"), ..app };
    assert!(recommendations(&crowded.recording()).incurable.unwrap().other_limit);
}

#[test]
fn calls_in_flight_at_the_end_of_a_recording_have_not_failed() {
    let events = App::new(Flow::Pool(4, 0), Retry::Never, &[]).events();
    let recorded = recording_of(&events[..events.len() / 2]).report;
    assert!(recorded.in_flight_calls > 0);
    assert_eq!(failed_calls(&recorded), 0);
}

#[test]
fn limits_from_headers_stay_with_their_own_host_and_model() {
    let watched = |tpm| {
        let app = App::new(Flow::Timer(200), Retry::Never, &[(Tpm, tpm)]);
        App { monitored: true, calls: 20, ..app }.events()
    };
    // A small allowance at the first target, and then a large one at the second.
    for targets in [[("a.test", "m"), ("b.test", "m")], [("a.test", ""), ("a.test", "m")]] {
        let mut events = Vec::new();
        for (nth, (tpm, (host, model))) in (0..).zip([2_000, 900_000].into_iter().zip(targets)) {
            let (ids, later) = (nth * 100, Micros::secs(nth * 100));
            events.extend(watched(tpm).into_iter().filter_map(|event| match event {
                Event::Begin(arrival) => {
                    let mut arrival = Arc::unwrap_or_clone(arrival);
                    (arrival.id, arrival.at) = (arrival.id + ids, arrival.at + later);
                    (arrival.target.host, arrival.target.model) = (host.into(), Some(model.into()));
                    arrival.scope = scope_name(&arrival.target).into();
                    arrival.fingerprint.0 += ids;
                    Some(Event::Begin(arrival.into()))
                }
                Event::End(outcome) => {
                    let (id, at) = (outcome.id + ids, outcome.at + later);
                    Some(Event::End(Outcome { id, at, ..Arc::unwrap_or_clone(outcome) }.into()))
                }
                _ => None,
            }));
        }
        let recording = recording_of(&events);
        let imagined = imagine(&recording, &Changes::default()).report;
        assert_eq!(imagined.refusals, recording.report.refusals, "{targets:?}");
    }
}

#[test]
fn what_a_clean_run_showed_of_the_calls_holds_in_the_estimate() {
    let app = App::new(Flow::Timer(200), Retry::Never, &[(Tpm, 10)]);
    let mut events = App { calls: 5, ..app }.events();
    for event in &mut events {
        if let Event::Begin(arrival) = event {
            Arc::make_mut(arrival).fingerprint = Fingerprint(1);
        }
    }
    events.insert(1, Event::Expected { at: Micros::ZERO, calls: vec![(Fingerprint(1), 5)] });
    let recording = recording_of(&events);
    let imagined = imagine(&recording, &Changes::default()).report;
    assert_eq!((imagined.calls, imagined.findings), (5, recording.report.findings));
}
