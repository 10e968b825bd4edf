//! What the screen says of a situation.

use super::{Scripted, catch_up, prose, story};
use crate::config::parse_preset;
use crate::ledger::script::{arrival, begin, end, level, refused, success};
use crate::recording::RecordingStatus;
use crate::traffic::Dimension::{Rpm, Tpm};
use crate::traffic::{
    ActiveFault, Arrival, Cause, Count, Dimension, Event, Fault, FaultKind, Level, Micros, Origin,
    Outcome, Share, State, Target, TunnelFate,
};

#[track_caller]
fn says(instance: &Scripted, keys: &str, expected: &[&str]) {
    let screen = prose(&instance.press(keys));
    for words in expected {
        assert!(screen.contains(words), "no `{words}` in\n{screen}");
    }
}

fn with_levels(id: u64, millis: u64, levels: Vec<Level>) -> Event {
    begin(Arrival { levels, ..arrival(id, millis) })
}

#[test]
fn the_outlook_names_the_limit_and_the_reason() {
    let tokens = |spent| vec![level(Tpm, spent, 30_000)];
    let burst = || vec![Level { configured: 600, window: Micros::SECOND, ..level(Rpm, 10, 10) }];
    let reduced = vec![Level { configured: 90_000, ..level(Tpm, 29_000, 30_000) }];
    let fault = Outcome { origin: Origin::Fault, ..refused(1, 1, Cause::Overloaded, None) };
    let cases = [
        (story::events(), "REFUSING TPM of gpt-4.1: 74% is reserved by max_tokens and never used"),
        (vec![with_levels(1, 0, tokens(30))], "OK Every limit has plenty of room."),
        (vec![with_levels(1, 0, tokens(3_000))], "OK TPM of gpt-4.1 is nearest its limit, at 10%"),
        (
            (1..=4).map(|id| with_levels(id, 7_000 + id * 500, tokens(15_000))).collect(),
            "EMPTY IN 2s TPM of gpt-4.1: the app's pace is 480k a minute; the limit is 30k",
        ),
        (
            vec![with_levels(1, 0, burst())],
            "NONE LEFT RPM of gpt-4.1: a burst; of 600 a minute, only 10 fit in 1s",
        ),
        (
            vec![with_levels(1, 0, reduced)],
            "LOW TPM of gpt-4.1: the limit is 30k, not the 90k that was set",
        ),
        (
            vec![with_levels(1, 0, tokens(0)), end(fault)],
            "INJECTED overloaded: the provider is short of capacity",
        ),
        (vec![begin(arrival(1, 0))], "NO LIMIT No limit is set or reported. p pick a preset"),
    ];
    for (events, expected) in cases {
        says(&Scripted::after(&events), "", &[expected]);
    }
}

#[test]
fn the_most_pressed_scope_comes_first_and_equals_keep_their_places() {
    let after = |spent: [u64; 3]| {
        let events = ["a", "b", "c"].into_iter().zip(spent).zip(1..).map(|((name, spent), id)| {
            let levels = vec![Level { budget: name.into(), ..level(Tpm, spent, 100) }];
            begin(Arrival { scope: name.into(), levels, ..arrival(id, 0) })
        });
        Scripted::after(&events.collect::<Vec<_>>())
    };
    let mut ui = after([10, 90, 40]).press("");
    for (spent, expected) in [([10, 90, 40], "bca"), ([20, 10, 15], "bca"), ([100, 10, 15], "abc")]
    {
        catch_up(&mut ui, &after(spent));
        assert_eq!(ui.scopes().iter().map(|scope| &*scope.name).collect::<String>(), expected);
    }
}

#[test]
fn faults_show_what_is_left_of_their_triggers_in_every_view() {
    let timed = Fault { share: Some(Share::percent(10)), ..Fault::new(FaultKind::Hang) };
    let counted = Fault { count: Some(Count(9)), ..Fault::new(FaultKind::Reset) };
    let faults = vec![
        ActiveFault { fault: timed, left: None, until: Some(Micros::secs(12)) },
        ActiveFault { fault: counted, left: Some(3), until: None },
    ];
    let instance = Scripted::after(&[story::start(State { faults, ..State::default() })]);
    for keys in ["", "2", "3", "4", "5", "?", "p"] {
        says(&instance, keys, &["FAULT hang 10% of requests, for 12s · reset next 3"]);
    }
}

#[test]
fn a_stream_shows_how_far_it_has_got_and_when_it_falls_silent() {
    let mut events = story::busy();
    says(&Scripted::after(&events), "", &["■■■······· ~120 of 400 120/s"]);
    events.push(Event::Tick { at: Micros::secs(20) });
    says(&Scripted::after(&events), "", &["~120 of 400 silent 8s"]);
}

#[test]
fn the_detail_explains_a_refusal_with_its_numbers() {
    let expected = [
        "TPM limit account refused it. It needed 4,000 tokens, and 2,000 of 30,000 were left.",
        "Its output cap of 4,000 counts in full",
        "Wait 4s, as the headers say",
        "The 2 attempts of this call",
    ];
    says(&Scripted::after(&story::events()), "\n", &expected);

    let huge = Arrival {
        output_cap: Some(50_000),
        levels: vec![level(Rpm, 59, 60), level(Tpm, 0, 30_000)],
        ..arrival(1, 0)
    };
    let events = [
        story::start(story::settings()),
        begin(huge),
        end(refused(1, 1, Cause::RequestTooLarge, None)),
    ];
    says(
        &Scripted::after(&events),
        "\n",
        &["50,000 tokens, more than the whole limit of 30,000", "Send less"],
    );

    let headers = [("x-ratelimit-limit-tokens", "9000"), ("x-ratelimit-remaining-tokens", "12")];
    let theirs = Outcome {
        origin: Origin::Upstream,
        headers: headers.into_iter().collect(),
        ..refused(1, 1, Cause::TokensRate, None)
    };
    let expected =
        ["The upstream itself refused it", "leave 12 of 9,000 tokens", "back off with jitter"];
    says(&Scripted::after(&[begin(arrival(1, 0)), end(theirs)]), "\n", &expected);
}

#[test]
fn the_detail_sets_our_headers_beside_the_upstreams() {
    let headers = [("x-ratelimit-limit-tokens", "30000")].into_iter().collect();
    let upstream_headers =
        [("x-ratelimit-limit-tokens", "800000"), ("x-ratelimit-limit-requests", "500")];
    let reply = Outcome {
        headers,
        upstream_headers: upstream_headers.into_iter().collect(),
        ..success(1, 5)
    };
    let expected =
        ["Headers the app got upstream sent", "limit-tokens 30000 800000", "limit-requests — 500"];
    says(&Scripted::after(&[begin(arrival(1, 0)), end(reply)]), "\n", &expected);
}

fn tunnel(host: &str) -> Event {
    Event::Tunnel { at: Micros::ZERO, host: host.into(), fate: TunnelFate::Passed, detail: None }
}

#[test]
fn only_hosts_that_look_like_providers_get_a_banner() {
    let banners = |host| Scripted::after(&[tunnel(host)]).press("").banners().len();
    assert_eq!(["api.x.ai", "LiteLLM.corp.test:4000", "api.deepseek.com"].map(banners), [1; 3]);
    assert_eq!(
        ["fulfillment.example.com", "pypi.org", "login.microsoftonline.com"].map(banners),
        [0; 3]
    );
    says(&Scripted::after(&[tunnel("llm.test")]), "2", &["NOT WATCHED", "Add --watch llm.test"]);
}

#[test]
fn a_failure_stays_up_until_it_is_hidden_or_a_request_gets_through() {
    let rejected = |secs| Event::Handshake {
        at: Micros::secs(secs),
        host: "api.test".into(),
        detail: "rejected our CA".into(),
    };
    let much_later = Event::Tick { at: Micros::secs(600) };
    let unmended = Scripted::after(&[rejected(1), much_later.clone()]);
    says(&unmended, "", &["TLS FAILED api.test: rejected our CA", "Waiting for the first request"]);
    let mended = [rejected(1), begin(arrival(1, 2_000)), end(success(1, 2_100)), much_later];
    assert!(Scripted::after(&mended).press("").banners().is_empty());

    let mut ui = unmended.press("\x1b");
    for (again, banners) in [(30, 0), (90, 1)] {
        catch_up(&mut ui, &Scripted::after(&[rejected(again)]));
        assert_eq!(ui.banners().len(), banners);
    }
}

#[test]
fn a_failing_recording_cannot_be_hidden() {
    let status = RecordingStatus {
        path: "run.jsonl".into(),
        lost: 7,
        trouble: Some("the disk is full".into()),
        ..RecordingStatus::default()
    };
    let instance = Scripted { recording: Some(status), ..Scripted::after(&story::events()) };
    says(&instance, "\x1b", &["RECORDING FAILS the disk is full. 7 events lost from run.jsonl"]);
}

#[test]
fn the_header_always_says_whether_money_is_spent() {
    let cases = [
        ("simulated", None, "no cost"),
        ("replay", Some(tunnel("pypi.org")), "no cost"),
        ("simulated", Some(tunnel("llm.test")), "$ MAY COST MONEY"),
        ("http://localhost:4000", None, "$ MAY COST MONEY"),
        ("provider", None, "$ REAL MONEY"),
    ];
    for (upstream, event, expected) in cases {
        let mut instance = Scripted::after(event.as_slice());
        instance.snapshot.info.upstream = upstream.parse().unwrap();
        instance.recording = Some(RecordingStatus::default());
        assert!(
            super::drawn(&instance.press(" "), 60, 16).to_string().contains(expected),
            "{upstream}"
        );
    }
}

#[test]
fn a_window_limit_and_a_hold_for_any_api_are_explained() {
    let preset = "version = 1\n[[hold]]\n[[limit]]\nid = 'account'\nkind = 'window'\nrequests = 10\ncost = 2\nwindow = '15m'";
    let (_, settings) = parse_preset(preset, "shop", "shop.toml").unwrap();
    let state = State { limits: settings.limits, holds: settings.holds, ..State::default() };
    let after = |spent, held| {
        let mut outcome = refused(1, 1, Cause::RequestsRate, None);
        outcome.refusal.as_mut().unwrap().held = held;
        let levels =
            vec![Level { window: Micros::secs(900), ..level(Dimension::Requests, spent, 10) }];
        let request = Arrival {
            levels,
            path: "/orders?page=2".into(),
            target: Target::default(),
            reserved: 0,
            ..arrival(1, 0)
        };
        Scripted::after(&[story::start(state.clone()), begin(request), end(outcome)])
    };
    says(&after(9, false), "", &["9 / 10 in 15m00s ✗ refusing", "/orders ✗ 429"]);
    says(&after(9, false), "\n", &["It costs 2, and 1 of 10 were left in this window of 15m00s."]);
    says(&after(2, true), "\n", &["A hold refused it"]);
    says(&after(2, true), "4", &["each request costs 2", "Holds"]);
}

#[test]
fn a_limit_that_is_only_expected_is_gauged_and_called_so() {
    let mut state = story::settings();
    state.limits[0].enforce = Some(false);
    let instance = Scripted::after(&[story::start(state), begin(arrival(1, 0))]);
    says(
        &instance,
        "",
        &["openai-small (not enforced)", "4k / 30k 26k left", "against the expected limit"],
    );
}
