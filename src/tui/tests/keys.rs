use crossterm::event::{Event as Input, KeyCode, KeyEvent, KeyModifiers};

use super::{Scripted, catch_up, drawn, story, text};
use crate::ledger::script::{arrival, begin, end, success};
use crate::traffic::Dimension::{Rpm, Tpm};
use crate::traffic::{
    Arrival, Cause, Command, Count, Dimension, Event, Fault, FaultKind, Hint, Limit, Micros,
    Origin, Outcome, Patterns, Provider, Selector, Span, Target,
};
use crate::tui::input::Next;
use crate::tui::keys::{SLOW_DOWN, SPEND_LIMIT};
use crate::tui::ui::View;
use crate::tui::{Keymap, Source};

fn sent(events: &[Event], keys: &str) -> Vec<Command> {
    let instance = Scripted::after(events);
    instance.press(keys);
    instance.sent.take()
}

fn fault(fault: Fault) -> Command {
    Command::Fault(fault.into())
}

fn set(id: Option<&str>, dimension: Dimension, value: Option<u64>) -> Command {
    Command::SetLimit { id: id.map(str::to_owned), dimension, value: value.map(Count) }
}

#[test]
fn a_fault_key_arms_one_more_hit_and_shift_makes_it_last() {
    let overloaded = FaultKind::Refusal(Cause::Overloaded);
    let expected = [Fault::next(SLOW_DOWN, 1), Fault::next(overloaded, 3), Fault::new(overloaded)];
    assert_eq!(sent(&story::events(), "soO"), expected.map(fault));
}

#[test]
fn a_lasting_fault_is_lifted_by_its_key() {
    let on = [story::start(story::with_fault(Fault::new(SPEND_LIMIT)))];
    assert_eq!(sent(&[], "$"), [fault(Fault::new(SPEND_LIMIT))]);
    assert_eq!(sent(&on, "$"), [Command::Clear { id: Some("spend-limit".into()) }]);
}

#[test]
fn on_azure_the_screen_says_what_is_sent_instead() {
    let target = Target { provider: Provider::Azure, ..Target::default() };
    let instance = Scripted::after(&[begin(Arrival { target, ..arrival(1, 0) })]);
    assert!(text(&instance.press("s")).contains("capacity 429"));
    assert!(text(&instance.press("$")).contains("quota 403"));
}

#[test]
fn plus_and_minus_step_the_selected_limit_which_starts_as_tokens() {
    let steps = [(Tpm, 40_000), (Tpm, 20_000), (Rpm, 80)];
    let expected = steps.map(|(dimension, value)| set(Some("account"), dimension, Some(value)));
    assert_eq!(sent(&story::events(), "+-\t+"), expected);
}

#[test]
fn with_no_limit_they_start_from_the_header_or_else_30k() {
    assert_eq!(sent(&[], "-"), [set(None, Tpm, Some(20_000))]);
    let headers = [("x-ratelimit-limit-tokens", "450000")].into_iter().collect();
    let reply = Outcome { origin: Origin::Upstream, headers, ..success(1, 5) };
    assert_eq!(sent(&[begin(arrival(1, 0)), end(reply)], "-"), [set(None, Tpm, Some(400_000))]);
}

#[test]
fn a_limit_is_typed_as_people_write_it_and_a_mistake_is_explained() {
    let expected = [set(None, Tpm, Some(1_500_000)), set(None, Tpm, None)];
    assert_eq!(sent(&[], "l1.5M\nl None \n"), expected);
    assert_eq!(
        sent(&story::events(), "4\nRPD = 2k\n"),
        [set(Some("account"), Dimension::Rpd, Some(2_000))]
    );
    let instance = Scripted::after(&[]);
    let screen = text(&instance.press("lsq\n"));
    assert!(screen.contains("`sq` is not a whole number") && screen.contains("set to"));
    assert_eq!(instance.sent.take(), []);
}

#[test]
fn the_palette_injects_the_fault_with_the_chosen_trigger_and_hint() {
    let retry_after = Some(Hint::Exact(Span(Micros::secs(5))));
    let chosen = Fault { retry_after, ..Fault::next(FaultKind::Refusal(Cause::TokensRate), 3) };
    assert_eq!(sent(&[], "fTokens_Rate→\t\n"), [fault(chosen)]);
}

#[test]
fn presets_are_stepped_through_picked_and_layered() {
    let instance = Scripted::after(&story::events());
    instance.press("][pazure\npazure\tpmine.toml\n");
    let expected: [&[&str]; 5] =
        [&[], &["azure-small"], &["azure-small"], &["openai-small", "azure-small"], &["mine.toml"]];
    assert_eq!(instance.loaded.take(), expected);
}

#[test]
fn a_finding_leads_to_its_attempts_and_back() {
    let instance = Scripted::after(&story::events());
    let ids = |keys| instance.press(keys).rows().iter().map(|row| row.id()).collect::<Vec<_>>();
    assert_eq!(ids("3\n"), instance.snapshot.findings[0].attempts);
    assert_eq!(ids("2\n"), [9, 10]);
    assert_eq!(ids("/429\x1b").len(), 10);
    assert_eq!(instance.press("3\n\x1b").view, View::Findings);
}

#[test]
fn the_filter_takes_text_and_named_fields() {
    let instance = Scripted::after(&story::busy());
    let cases: [(&str, &[u64]); 9] = [
        ("429 LIMIT", &[9, 10]),
        ("status:4xx", &[9, 10]),
        ("Status: 503,429 !cause:tokens_rate", &[11]),
        ("origin:fault", &[11]),
        ("model:상담", &[12]),
        ("model:limit", &[]),
        ("client:node", &[12]),
        ("early", &[10]),
        ("!200 !4xx", &[11, 13]),
    ];
    for (query, expected) in cases {
        let ui = instance.press(&format!("/{query}\n"));
        assert_eq!(ui.rows().iter().map(|row| row.id()).collect::<Vec<_>>(), expected, "{query}");
    }
    let ui = instance.press("2/origin:limit\n");
    assert_eq!(ui.calls().iter().map(|call| call.id).collect::<Vec<_>>(), [9]);
}

#[test]
fn the_selection_keeps_its_attempt_and_its_line_while_rows_pour_in() {
    let after = |count| {
        let events = (1..=count).flat_map(|id| [begin(arrival(id, id)), end(success(id, id))]);
        Scripted::after(&events.collect::<Vec<_>>())
    };
    let line = |ui: &_| {
        let screen = drawn(ui, 120, 36);
        screen.buffer().content.iter().rposition(|cell| cell.symbol() == "▸").unwrap() / 120
    };
    let mut ui = after(2_500).press("");
    line(&ui);
    ui.scroll_mut(View::Live).selected = Some(2_497);
    let first = line(&ui);
    for count in [2_600, 9_000, 20_000] {
        catch_up(&mut ui, &after(count));
        assert_eq!((ui.selected_row().unwrap().id(), line(&ui)), (2_497, first));
    }
    assert!(ui.snapshot.rows.len() <= 2_400);
}

#[test]
fn a_frozen_display_stands_still_but_for_the_faults() {
    let events = story::events();
    let mut ui = Scripted::after(&events[..3]).press(" ");
    catch_up(&mut ui, &Scripted::after(&events));
    assert_eq!(ui.rows().len(), 1);
    assert!(text(&ui).contains("overloaded next 2"));
}

#[test]
fn a_limit_that_no_request_has_used_can_be_edited_too() {
    let mut settings = story::settings();
    settings.limits.push(Limit {
        id: "o3".into(),
        selector: Selector { model: Patterns::new(["o3*"]), ..Selector::default() },
        rpd: Some(Count(100)),
        ..Limit::default()
    });
    let events = [story::start(settings), story::events()[1].clone()];
    assert_eq!(sent(&events, "4G+"), [set(Some("o3"), Dimension::Rpd, Some(150))]);
    assert!(
        text(&Scripted::after(&events).press("4Gd")).contains("no request has drawn on this limit")
    );
}

#[test]
fn the_footer_and_the_help_name_rebound_keys() {
    let mut ui = Scripted::after(&story::events()).press("?");
    ui.keys = Keymap::parse("slow-down = 'f5'\nfaults = []", "keys.toml").unwrap();
    let screen = super::prose(&ui);
    for words in ["F5 slow down", "F5 slow-down, next request", "no key pick from every fault"] {
        assert!(screen.contains(words), "{words}\n{screen}");
    }
    assert!(!screen.contains("f faults"));
}

#[test]
fn selection_stops_at_the_first_attempt_and_follows_again_past_the_last() {
    let instance = Scripted::after(&story::events());
    let selected = |keys| instance.press(keys).scroll(View::Live).selected;
    assert_eq!(
        ["k", "kk", "gk", "kj", "gG"].map(selected),
        [Some(10), Some(9), Some(1), None, None]
    );
}

#[test]
fn a_key_that_cannot_act_says_why() {
    let instance = Scripted::after(&[]);
    let reasons =
        [("R", "run -- COMMAND"), ("d", "sets no TPM"), ("n", "view FILE"), ("w", "read-only")];
    for (keys, reason) in reasons {
        assert!(text(&instance.press(keys)).contains(reason), "{keys}");
    }
}

#[test]
fn chords_and_pastes_inject_nothing_and_ctrl_c_quits_a_prompt() {
    let instance = Scripted::after(&[]);
    let mut source = Source::Running(&instance);
    let control = |key| Input::Key(KeyEvent::new(KeyCode::Char(key), KeyModifiers::CONTROL));
    for input in [control('s'), Input::Paste("sq".into())] {
        assert_eq!(instance.press("").handle(&input, &mut source), Next::Continue);
    }
    assert_eq!(instance.press("m").handle(&control('c'), &mut source), Next::Quit);
    assert_eq!(instance.sent.take(), []);
}
