use std::collections::BTreeSet;

use insta::assert_snapshot;
use proptest::prelude::proptest;
use proptest::test_runner::{Config, RngSeed};
use ratatui::buffer::Cell;
use ratatui::style::{Color, Modifier};

use super::{Scripted, ScriptedApp, catch_up, drawn, story, text};
use crate::ledger::script::{arrival, begin, end, refused, success};
use crate::traffic::{
    ActiveFault, Arrival, Cause, Event, Fault, FaultKind, Micros, Origin, Outcome, State, Target,
};
use crate::tui::ui::Ui;
use crate::tui::{AppExit, Theme};

/// Keys that reach every view and dialog.
const TOUR: [&str; 12] = ["", "2", "3", "4", "5", "?", "f", "p", "l", "\n", "/zzz", "3\n"];

const SIZES: [(u16, u16); 3] = [(80, 24), (120, 36), (200, 60)];

#[test]
fn a_wiring_line_wider_than_the_screen_still_works_when_copied() {
    let screen = drawn(&Scripted::after(&[]).press(""), 60, 24);
    let rows = screen.buffer().content.chunks(60);
    let rows: Vec<String> = rows.map(|row| row.iter().map(Cell::symbol).collect()).collect();
    let as_a_shell_reads_it = rows.join("\n").replace("\\\n", "");
    assert!(as_a_shell_reads_it.contains("=http://127.0.0.1:8429/api.openai.com/v1 "));
}

#[test]
fn every_view_at_three_sizes() {
    let output = "\x1b[32mINFO\x1b[0m summarising 40 tickets\n10%\r25% done\nopenai.RateLimitError: Error code: 429";
    let app = Some(ScriptedApp::new("python", output, Some(AppExit::Code(1))));
    let mut busy = Scripted { app, ..Scripted::after(&story::busy()) };
    // The findings have tests of their own.
    busy.snapshot.findings.truncate(2);
    for finding in &mut busy.snapshot.findings {
        (finding.message, finding.fix) = ("What went wrong.".into(), "What to do.".into());
    }
    let empty = Scripted::after(&[story::start(story::settings())]);
    let views = [
        ("welcome", &empty, ""),
        ("live", &busy, ""),
        ("calls", &busy, "2"),
        ("findings", &busy, "3"),
        ("limits", &busy, "4"),
        ("app", &busy, "5"),
        ("detail", &busy, "kkkk\n"),
        ("faults", &busy, "fstream"),
        ("presets", &busy, "p"),
        ("help", &busy, "?"),
    ];
    for (name, instance, keys) in views {
        at_three_sizes(name, &instance.press(keys));
    }
}

pub fn at_three_sizes(name: &str, ui: &Ui) {
    for (width, height) in SIZES {
        insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
            assert_snapshot!(format!("{name}_{width}x{height}"), drawn(ui, width, height));
        });
    }
}

#[test]
fn wide_characters_leave_the_columns_in_line() {
    let screen = drawn(&Scripted::after(&story::busy()).press(""), 120, 36);
    let rows = || screen.buffer().content.chunks(120);
    let columns = |symbols: &[&str]| -> BTreeSet<usize> {
        let starts = |cells: &[Cell]| cells.iter().map(Cell::symbol).eq(symbols.iter().copied());
        rows().filter_map(|row| row.windows(symbols.len()).position(starts)).collect()
    };
    assert_eq!(rows().filter(|row| row.iter().any(|cell| cell.symbol() == "상")).count(), 2);
    assert_eq!(columns(&["R", "P", "M"]).len(), 1);
    assert_eq!(columns(&[" ", "2", "0", "0", " ", " "]).len(), 1);
}

#[test]
fn no_size_panics_and_the_way_out_is_always_shown() {
    let mut events = story::busy();
    let faults = FaultKind::all().map(|kind| ActiveFault {
        fault: Fault::new(kind),
        left: None,
        until: None,
    });
    events.push(story::start(State { faults: faults.collect(), ..story::settings() }));
    events.extend((1..5).map(|count| Event::Problem {
        at: Micros::secs(13),
        message: "wrong ".repeat(count * 30),
    }));
    let app = Some(ScriptedApp::new("app", &("模型 ".repeat(90) + "\n").repeat(70), None));
    for instance in [
        Scripted { app, ..Scripted::after(&events) },
        Scripted::after(&story::busy()),
        Scripted::after(&[]),
    ] {
        for keys in TOUR {
            let ui = instance.press(keys);
            let edges = [
                (0, 0),
                (1, 1),
                (7, 40),
                (200, 1),
                (59, 16),
                (60, 15),
                (60, 16),
                (61, 17),
                (60, 50),
                (80, 21),
                (80, 22),
                (100, 30),
                (112, 33),
                (160, 16),
                (160, 30),
                (251, 70),
            ];
            for (width, height) in edges {
                let screen = drawn(&ui, width, height);
                let screen: String = screen.buffer().content.iter().map(Cell::symbol).collect();
                let way_out =
                    ["q quit", "Esc cancel", "Esc close"].iter().any(|way| screen.contains(way));
                assert_eq!(way_out, width >= 60 && height >= 16, "{keys} {width}x{height}");
            }
        }
    }
}

#[test]
fn no_run_of_keys_panics_at_any_size() {
    let app = Some(ScriptedApp::new("app", &("模型⚠️ ".repeat(90) + "\n").repeat(9), None));
    let instances = [Scripted { app, ..Scripted::after(&story::busy()) }, Scripted::after(&[])];
    let config = Config {
        cases: 150,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    };
    proptest!(config, |(keys in "[1-5?fplm/jkgG+d<> \n\t\x1b↓→模]{0,12}", width in 58..210_u16, height in 14..64_u16, which in 0..2_usize)| {
        drawn(&instances[which].press(&keys), width, height);
    });
}

#[test]
fn text_from_traffic_stays_text_and_huge_figures_fit() {
    let hostile = "a\x1b]0;title\x07\x1b[2J\u{202e}\u{9b}模型".repeat(20);
    let target = Target {
        model: Some(hostile.as_str().into()),
        host: hostile.as_str().into(),
        ..Target::default()
    };
    let headers = [(format!("x-remaining-{hostile}"), &hostile)].into_iter().collect();
    let (scope, sdk) = (hostile.as_str().into(), Some(hostile.as_str().into()));
    let mut instance = Scripted::after(&[
        begin(Arrival { target, scope, sdk, reserved: u64::MAX, ..arrival(1, 0) }),
        end(Outcome { headers, ..refused(1, 5, Cause::Unknown, Some(Micros(u64::MAX))) }),
        Event::Problem { at: Micros::SECOND, message: hostile.clone() },
    ]);
    instance.app = Some(ScriptedApp::new(&hostile, &hostile, None));
    for keys in TOUR {
        let screen = text(&instance.press(keys));
        assert!(!screen.contains(['\x1b', '\x07', '\u{202e}', '\u{9b}']), "{keys}");
    }
    assert!(text(&instance.press("")).contains("a\u{fffd}]0;title"));
}

#[test]
fn a_sentinel_is_unknown_and_the_upstreams_value_stays_visible() {
    let remaining = |value| [("x-ratelimit-remaining-tokens", value)].into_iter().collect();
    let screen = |outcome| text(&Scripted::after(&[begin(arrival(1, 0)), end(outcome)]).press(""));
    let reply = Outcome { origin: Origin::Upstream, ..success(1, 5) };
    assert!(screen(Outcome { headers: remaining("-1"), ..reply.clone() }).contains("? (-1)"));
    let both =
        Outcome { headers: remaining("26000"), upstream_headers: remaining("799123"), ..reply };
    let both = screen(both);
    assert!(both.contains("26000") && both.contains("799123") && both.contains("upstream"));
}

#[test]
fn an_app_that_ends_without_traffic_is_called_out() {
    let app = ScriptedApp::new(
        "python",
        "\x1b[31mKeyError\x1b[0m: 'OPENAI_API_KEY'",
        Some(AppExit::Code(1)),
    );
    let screen = text(&Scripted { app: Some(app), ..Scripted::after(&[]) }.press("5"));
    for words in ["KeyError: 'OPENAI_API_KEY'", "exited with code 1", "none of its requests"] {
        assert!(screen.contains(words), "{words}\n{screen}");
    }
}

#[test]
fn the_plain_theme_is_ascii_throughout() {
    let instance = Scripted::after(&story::events());
    for keys in TOUR {
        let mut ui = instance.press(keys);
        ui.theme = Theme::named("plain");
        assert_eq!(text(&ui).replace(|glyph: char| glyph.is_ascii(), ""), "", "{keys}");
    }
}

#[test]
fn monochrome_has_no_colour_and_still_shows_the_selection() {
    let mut ui = Scripted::after(&story::events()).press("k");
    ui.theme = Theme::named("monochrome");
    let screen = drawn(&ui, 80, 24);
    let cells = &screen.buffer().content;
    assert!(cells.iter().all(|cell| (cell.fg, cell.bg) == (Color::Reset, Color::Reset)));
    let mark = cells.iter().rfind(|cell| cell.symbol() == "▸").unwrap();
    assert!(mark.modifier.contains(Modifier::REVERSED));
}

#[test]
fn emoji_of_several_characters_leave_the_columns_in_line() {
    let events = ["m".to_owned(), "⚠️".repeat(30), "👩‍💻".repeat(30), "ｶﾞ".repeat(30)];
    let events = events.iter().zip(1..).flat_map(|(model, id)| {
        let target = Target { model: Some(model.as_str().into()), ..Target::default() };
        [begin(Arrival { target, ..arrival(id, id) }), end(success(id, id))]
    });
    let screen = drawn(&Scripted::after(&events.collect::<Vec<_>>()).press(""), 80, 24);
    let rows = screen.buffer().content.chunks(80).skip(2);
    let columns = rows.filter_map(|row| row.iter().position(|cell| cell.symbol() == "✓"));
    let columns: Vec<usize> = columns.collect();
    assert_eq!(columns, [columns[0]; 4], "{screen}");
}

#[test]
fn the_apps_output_scrolls_to_its_start_though_long_lines_fill_the_screen() {
    let output = format!("Traceback\n{}", format!("{}\n", "frame ".repeat(200)).repeat(5));
    let app = Some(ScriptedApp::new("python", &output, None));
    let instance = Scripted { app, ..Scripted::after(&[]) };
    assert_eq!(
        ["5", "5g"].map(|keys| text(&instance.press(keys)).contains("Traceback")),
        [false, true]
    );
}

#[test]
fn the_apps_output_stands_still_while_it_is_scrolled_back() {
    let after = |lines: u32| {
        let output: Vec<String> = (0..lines).map(|number| format!("line {number}")).collect();
        let app = Some(ScriptedApp::new("python", &output.join("\n"), None));
        Scripted { app, ..Scripted::after(&[]) }
    };
    for (keys, follows) in [("5k", false), ("5kG", true), ("5kR", true)] {
        let mut ui = after(100).press(keys);
        catch_up(&mut ui, &after(200));
        assert_eq!(text(&ui).contains("line 98 "), !follows, "{keys}");
    }
}

#[test]
fn a_link_in_the_apps_output_shows_as_its_text() {
    let output = "see \x1b]8;;file:///app.py\x1b\\app.py\x1b]8;;\x1b\\ \x1b[38:5:1mnow";
    let app = Some(ScriptedApp::new("python", output, None));
    assert!(text(&Scripted { app, ..Scripted::after(&[]) }.press("5")).contains("see app.py now"));
}

#[test]
fn long_figures_are_shown_whole() {
    let headers = [
        ("x-ratelimit-remaining-tokens", "14999999000"),
        ("x-ratelimit-reset-tokens", "23h59m59.9s"),
        ("x-ratelimit-remaining-requests", "9"),
        ("x-ratelimit-reset-requests", "Sat, 02 Jan 2027 14:03:00 GMT"),
    ];
    let outcome = Outcome { headers: headers.into_iter().collect(), ..success(1_234_567, 5) };
    let ui = Scripted::after(&[begin(arrival(1_234_567, 0)), end(outcome)]).press("");
    let screen = drawn(&ui, 150, 36).to_string();
    for figure in ["14999999000", "23h59m59.9s", "14:03:00", "1234567"] {
        assert!(screen.contains(figure), "{figure}\n{screen}");
    }
}

#[test]
fn every_problem_can_be_scrolled_to() {
    let mut events = story::events();
    events.extend((0..30).map(|number| Event::Problem {
        at: Micros::secs(13),
        message: format!("problem {number}."),
    }));
    let instance = Scripted::after(&events);
    assert_eq!(
        ["3", "3GG"].map(|keys| text(&instance.press(keys)).contains("problem 0.")),
        [false, true]
    );
}

#[test]
fn the_filter_knows_a_calls_state_by_the_words_on_the_screen() {
    let instance = Scripted::after(&story::busy());
    let found = |query| instance.press(&format!("2/{query}\n")).calls().len();
    assert_eq!(["in-flight", "succeeded", "micros"].map(found), [1, 9, 0]);
}
