use super::app::{App, Flow, Retry};
use crate::config::parse_preset;
use crate::ledger::audit::Report;
use crate::report;
use crate::traffic::Dimension::{Itpm, Rpm, Tpm};
use crate::traffic::{Cause, Command, Count, Fault, FaultKind, Micros, Provider, Share};
use crate::whatif::{incident, series};

/// The preset's text, and what was recorded beside what the same app meets under it alone.
fn again(app: &App) -> (String, Report, Report) {
    let recording = app.recording();
    let text = report::preset(&incident(&recording), std::slice::from_ref(&recording.report));
    let (_, settings) = parse_preset(&text, "incident", "incident.toml").expect(&text);
    let (commands, monitored, overloaded) = (Vec::new(), false, 0..0);
    let repeat =
        App { settings, commands, monitored, overloaded, ..app.clone() }.recording().report;
    assert_eq!(repeat.problems, Vec::<String>::new(), "{text}");
    (text, recording.report, repeat)
}

#[test]
fn key_presses_become_a_timeline() {
    let busy = Fault::new(FaultKind::Refusal(Cause::Overloaded));
    let flaky = Fault {
        share: Some(Share::percent(20)),
        ..Fault::new(FaultKind::Refusal(Cause::ServerError))
    };
    let (_, other) = parse_preset("[[limit]]\ntpm = '20k'", "other", "other.toml").unwrap();
    let commands = [
        Command::Fault(flaky.into()),
        Command::Fault(busy.into()),
        Command::Clear { id: None },
        Command::Drain { scope: None, dimension: None },
        Command::SetLimit { id: None, dimension: Rpm, value: Some(Count(30)) },
        Command::Refill { scope: None, dimension: None },
        Command::Mark { text: "\"\n[[fault]]\nname = 'hang' # \x1b[2J\u{9b}\u{202e}".into() },
        Command::Load(other.into()),
    ];
    let times = (0..).map(|nth| Micros::millis(500 + nth * 4_000));
    let app = App::new(Flow::Timer(200), Retry::Never, &[(Rpm, 200)]);
    let (text, recorded, repeat) = again(&App { commands: times.zip(commands).collect(), ..app });
    assert_eq!(recorded.causes.len(), 4);
    assert_eq!((&repeat.causes, repeat.marks.len()), (&recorded.causes, 1), "{text}");
    assert!(!text.contains(['\x1b', '\u{9b}', '\u{202e}']));
}

#[test]
fn a_watched_providers_limits_and_failures_come_again() {
    let cases = [
        (Provider::Openai, (Tpm, 90_000), Flow::Timer(200), Retry::Never, 20..22),
        (Provider::Azure, (Rpm, 240), Flow::Timer(200), Retry::Never, 20..38),
        (Provider::Anthropic, (Itpm, 90_000), Flow::Pool(1, 0), Retry::Sdk, 7..9),
    ];
    for (provider, limit, flow, retry, overloaded) in cases {
        let app = App { provider, monitored: true, overloaded, ..App::new(flow, retry, &[limit]) };
        let (text, recorded, repeat) = again(&app);
        assert!(text.contains(&format!("{} = {}", limit.0, limit.1)), "{text}");
        assert_eq!(repeat.causes[&Cause::Overloaded], app.overloaded.count() as u64, "{text}");
        // An injected refusal spends no budget, as the upstream's own may have.
        assert!(repeat.refusals.abs_diff(recorded.refusals) <= repeat.causes[&Cause::Overloaded]);
    }
}

#[test]
fn several_recordings_play_in_turn_and_leave_each_other_alone() {
    let app = |limits: &[_], overloaded| App {
        overloaded,
        ..App::new(Flow::Timer(200), Retry::Never, limits)
    };
    let mut flaky = app(&[(Rpm, 50)], 5..7);
    let failing = Fault::new(FaultKind::Refusal(Cause::ServerError));
    flaky.commands = vec![(Micros::millis(38_100), Command::Fault(failing.into()))];
    let recordings =
        [flaky, app(&[(Tpm, 60_000)], 9..12), app(&[(Rpm, 50)], 0..0)].map(|mut app| {
            // Just under 40 s each, so that one app on the same timer meets them all in step.
            app.calls = 197;
            app.recording()
        });
    let parts = recordings.iter().map(|it| (incident(it), Micros::millis(it.report.elapsed_ms)));
    let (whole, recorded) = (series(parts.collect()), recordings.map(|recording| recording.report));
    let text = report::preset(&whole, &recorded);
    let (_, settings) = parse_preset(&text, "incident", "incident.toml").expect(&text);
    let repeat = App { settings, calls: 597, ..app(&[], 0..0) }.recording().report;
    assert_eq!((repeat.problems.len(), repeat.marks.len()), (0, 2), "{text}");
    assert_eq!(repeat.causes.len(), 4, "{text}");
    for (cause, count) in &repeat.causes {
        let then: u64 = recorded.iter().filter_map(|run| run.causes.get(cause)).sum();
        // Three calls fall between two recordings, and injected refusals spend no budget.
        assert!(count.abs_diff(then) <= 3 + 2, "{cause}: {count}, not {then}\n{text}");
    }
    let ids: Vec<_> = text.lines().filter(|line| line.starts_with("id = ")).collect();
    assert!(ids.iter().all(|id| text.matches(id).count() == 1), "{text}");
}
