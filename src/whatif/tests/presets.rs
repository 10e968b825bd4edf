use super::app::{App, Flow, Retry, limits, recording_of};
use super::model::preset;
use crate::traffic::Dimension::{Rpm, Tpm};
use crate::traffic::{Command, Count, Event, Micros};
use crate::whatif::{Changes, check_preset, imagine};

fn under(text: &str) -> Changes {
    Changes { preset: Some(preset(text)), ..Changes::default() }
}

#[test]
fn a_preset_that_meets_no_call_is_refused() {
    let recording = App::new(Flow::Timer(200), Retry::Never, &[]).recording();
    let strangers = [
        ("[[limit]]\nprovider = 'anthropic'\nrpm = 5", "for anthropic calls,"),
        (
            "[[limit]]\nid = 'a'\nmodel = 'o*'\nrpm = 5\n[[at]]\ntime = '1s'\nlimit = { id = 'a', rpm = 1 }",
            "for calls to o*,",
        ),
        ("[[fault]]\nname = 'hang'\nmethod = 'PUT'", "for calls PUT,"),
        ("[[fault]]\nname = 'hang'\nbody-has = 'x'", "in the body (never recorded),"),
        (
            "[[limit]]\nkind = 'window'\nrequests = 1\nurl = 'https://shop.test/*'",
            "https://shop.test/*,",
        ),
        ("[[fault]]\nname = 'stream-cut'", "for streamed calls,"),
        ("[[fault]]\nname = 'hang'\npath = '/files'", "for calls at /files,"),
    ];
    for (text, words) in strangers {
        let error = check_preset(&recording, &preset(text)).unwrap_err();
        assert!(error.contains(words) && error.contains("holds openai calls"), "{error}");
        let late_fault = format!("{text}\n[[at]]\ntime = '2s'\nfault = {{ name = 'reset' }}");
        assert_eq!(check_preset(&recording, &preset(&late_fault)), Ok(()));
    }
}

#[test]
fn scopes_that_a_preset_leaves_out_keep_their_limits_as_they_changed() {
    let mut app = App::new(Flow::Timer(100), Retry::Never, &[(Tpm, 40_000)]);
    let set = |dimension, value| Command::SetLimit { id: None, dimension, value };
    app.commands =
        vec![(Micros::secs(12), set(Tpm, None)), (Micros::secs(15), set(Rpm, Some(Count(10))))];
    // Every other call goes to a second model.
    let mut events = app.events();
    for event in &mut events {
        if let Event::Begin(arrival) = event
            && arrival.id % 2 == 0
        {
            std::sync::Arc::make_mut(arrival).target.model = Some("o3".into());
        }
    }
    let recording = recording_of(&events);
    let refusals = |changes: &Changes| {
        let scopes = imagine(&recording, changes).report.scopes;
        let of = |model| scopes.iter().find(|it| it.scope.ends_with(model)).unwrap().refusals;
        (of("gpt-4.1"), of("o3"))
    };
    let before = refusals(&Changes::default());
    assert!(before.0 > 10 && before.1 > 10, "{before:?}");
    let roomy = under("[[limit]]\nid = 'default'\nmodel = 'o3'\ntpm = '1M'");
    assert_eq!(refusals(&roomy), (before.0, 0));
    let assumed = imagine(&recording, &roomy).assumptions.concat();
    assert!(assumed.contains("gpt-4.1: the recorded limits stay"), "{assumed}");
    let raised = limits(&[(Rpm, 9_000), (Tpm, 900_000)]).limits;
    assert_eq!(refusals(&Changes { limits: raised, ..roomy }), (0, 0));
    assert_eq!(refusals(&under("[[limit]]\nconcurrency = 500")), before);
}

#[test]
fn a_limit_that_is_no_rate_gives_way_to_its_like() {
    let mut app = App::new(Flow::Timer(0), Retry::Never, &[]);
    app.settings = preset("[[limit]]\nconcurrency = 4");
    assert_eq!(app.imagined(&under("[[limit]]\nconcurrency = 150")).refusals, 50);
}

#[test]
fn a_fault_that_goes_by_the_body_is_left_out_and_said_to_be() {
    let recording = App::new(Flow::Timer(200), Retry::Never, &[]).recording();
    let changes = under("[[limit]]\nrpm = 900\n[[fault]]\nname = 'overloaded'\nbody-has = 'x'");
    let estimate = imagine(&recording, &changes);
    assert_eq!(estimate.report.refusals, 0);
    assert!(estimate.assumptions.concat().contains("faults that go by them are left out"));
}
