use std::io::Write;
use std::time::{Duration, Instant};

use jiff::tz::TimeZone;
use tempfile::NamedTempFile;

use super::screens::at_three_sizes;
use super::{preferences, story};
use crate::ledger::script::{arrival, begin, command, end, success};
use crate::traffic::{Command, Event, Micros};
use crate::tui::keys::Play;
use crate::tui::playback::Motion;
use crate::tui::ui::Ui;
use crate::tui::{Player, Source};

fn recording(events: &[Event], tail: &str) -> NamedTempFile {
    let mut file = NamedTempFile::new().unwrap();
    writeln!(file, r#"{{"format":"throttlelab","version":1}}"#).unwrap();
    for event in events {
        writeln!(file, "{}", serde_json::to_string(event).unwrap()).unwrap();
    }
    file.write_all(tail.as_bytes()).unwrap();
    file
}

/// The time and the number of attempts once any seek is over.
fn arrive(player: &mut Player) -> (Micros, u64) {
    while player.motion() == Motion::Seeking {
        player.advance(Duration::ZERO);
    }
    let snapshot = player.snapshot();
    (snapshot.now, snapshot.totals.attempts)
}

fn after(play: Play, player: &mut Player) -> (Micros, u64) {
    player.apply(play).unwrap();
    arrive(player)
}

#[test]
fn it_starts_at_the_first_attempt_and_keeps_to_the_chosen_speed() {
    let file = recording(&story::events(), "");
    let mut player = Player::open(file.path()).unwrap();
    assert_eq!(arrive(&mut player), (Micros::SECOND, 1));
    player.apply(Play::Faster).unwrap();
    player.advance(Duration::from_millis(100));
    assert_eq!(after(Play::Pause, &mut player), (Micros::millis(1_200), 1));
    player.advance(Duration::from_secs(5));
    assert_eq!(arrive(&mut player), (Micros::millis(1_200), 1));
}

#[test]
fn it_seeks_both_ways_and_stops_at_the_ends() {
    let file = recording(&story::events(), "");
    let mut player = Player::open(file.path()).unwrap();
    assert_eq!(after(Play::End, &mut player), (Micros::secs(11), 10));
    assert_eq!(player.motion(), Motion::Ended);
    assert_eq!(after(Play::Skip { seconds: -7 }, &mut player), (Micros::secs(4), 4));
    assert_eq!(after(Play::Skip { seconds: -300 }, &mut player), (Micros::ZERO, 0));
}

#[test]
fn it_pauses_at_each_refusal_and_mark() {
    let mut events = story::events();
    events.push(command(12_000, Command::Mark { text: "here".into() }, story::settings()));
    events.push(Event::Tick { at: Micros::MINUTE });
    let file = recording(&events, "");
    let mut player = Player::open(file.path()).unwrap();
    assert_eq!(after(Play::NextRefusal, &mut player), (Micros::millis(9_001), 9));
    assert_eq!(after(Play::NextRefusal, &mut player), (Micros::millis(9_701), 10));
    assert_eq!(after(Play::NextMark, &mut player), (Micros::secs(12), 10));
    assert_eq!(player.motion(), Motion::Paused);
    while !player.position().outline.complete {
        std::thread::yield_now();
    }
    assert_eq!(player.apply(Play::NextRefusal), Err("there is no later refusal".into()));
}

#[test]
fn a_paused_recording_is_drawn_once_and_offers_to_play() {
    let file = recording(&story::events(), "");
    let mut player = Player::open(file.path()).unwrap();
    after(Play::NextRefusal, &mut player);
    while player.advance(Duration::ZERO) {
        std::thread::yield_now();
    }
    let source = Source::Recording(player.into());
    let mut ui = Ui::new(preferences(), TimeZone::UTC, &source);
    assert_eq!([(); 2].map(|()| ui.refresh(&source, Instant::now())), [true, false]);
    ui.playback.as_mut().unwrap().file = "run.jsonl".into();
    ui.snapshot.findings.clear();
    at_three_sizes("playback", &ui);
}

#[test]
fn a_damaged_line_ends_playback_and_is_named() {
    let file = recording(&story::events()[..3], "nonsense\n{\"tick\":{\"at\":9000000}}\n");
    let mut player = Player::open(file.path()).unwrap();
    assert_eq!(after(Play::End, &mut player), (Micros::millis(1_900), 1));
    assert!(player.position().trouble.unwrap().contains(":5:"));
}

#[test]
fn going_back_any_distance_shows_what_playing_that_far_shows() {
    let file = recording(&story::events(), "");
    let shown = |player: &Player| {
        let snapshot = player.snapshot();
        (snapshot.now, snapshot.rows, snapshot.totals, snapshot.findings)
    };
    for seconds in 1..=10 {
        let [mut returning, mut direct] = [(); 2].map(|()| Player::open(file.path()).unwrap());
        after(Play::End, &mut returning);
        after(Play::Skip { seconds: -seconds }, &mut returning);
        after(Play::Skip { seconds: 11 - seconds }, &mut direct);
        assert_eq!(shown(&returning), shown(&direct), "{seconds}s back");
        assert_eq!(after(Play::End, &mut returning), (Micros::secs(11), 10));
    }
}

#[test]
fn a_long_jump_does_not_read_the_file_from_its_start() {
    let events =
        (1..=200).flat_map(|id| [begin(arrival(id, id * 1_000)), end(success(id, id * 1_000))]);
    let file = recording(&events.collect::<Vec<_>>(), "nonsense\n{}\n");
    let mut player = Player::open(file.path()).unwrap();
    assert_eq!(after(Play::End, &mut player), (Micros::secs(200), 200));
    // Whoever reads the start again stops there.
    let text = std::fs::read_to_string(file.path()).unwrap();
    std::fs::write(file.path(), text.replacen("begin", "?????", 1)).unwrap();
    assert_eq!(after(Play::Skip { seconds: -80 }, &mut player), (Micros::secs(120), 120));
    assert_eq!(after(Play::End, &mut player), (Micros::secs(200), 200));
    assert!(player.position().trouble.unwrap().contains(":402:"));
}
