//! Keys pressed in a real terminal, and what a real client then receives.

mod keys;

use std::path::PathBuf;
use std::sync::Arc;

use rustix::process::Signal;
use serde_json::json;

use crate::harness::pty::Pty;
use crate::harness::{CHAT, Lab, chat, recorded, run_in, wait_for};

fn file_ending(pty: &Pty, extension: &str) -> PathBuf {
    let mut files = std::fs::read_dir(pty.home.path()).unwrap().map(|file| file.unwrap().path());
    files.find(|file| file.extension().is_some_and(|found| found == extension)).unwrap()
}

#[test]
fn keys_change_what_a_client_receives_and_are_recorded() {
    let mut pty = Pty::simulated(&["--preset", "openai-small"]);
    let request = chat(10, false);
    let cause = |pty: &Pty| pty.chat(&request).header("x-throttlelab-cause").map(str::to_owned);
    let tokens =
        |pty: &Pty| pty.chat(&request).header("x-ratelimit-limit-tokens").unwrap().to_owned();
    assert_eq!(tokens(&pty), "30000");

    pty.press("s", "slow-down next 1");
    assert_eq!([cause(&pty), cause(&pty)], [Some("slow-down".into()), None]);
    pty.press("r", "● REC");
    pty.press("$", "spend-limit until cleared");
    assert_eq!(
        [cause(&pty), cause(&pty)],
        [Some("spend-limit".into()), Some("spend-limit".into())]
    );
    pty.press("$", "fault spend-limit cleared");
    pty.press("+", "TPM set to 40k");
    assert_eq!(tokens(&pty), "40000");

    let listed = run_in(pty.home.path(), &["presets"]).stdout;
    let names = listed.lines().filter_map(|line| line.split_whitespace().next());
    let next = names.skip_while(|name| *name != "openai-small").nth(1).unwrap();
    pty.press("]", &format!("✓ preset {next}"));
    assert_ne!(pty.chat(&request).header("x-ratelimit-limit-tokens"), Some("40000"));
    pty.press("r", "✓ saved");

    // What came before `r` is there too.
    let file = file_ending(&pty, "jsonl");
    let causes: Vec<_> =
        recorded(&file, "end").iter().map(|end| end["refusal"]["cause"].clone()).collect();
    assert_eq!(
        json!(causes[..6]),
        json!([null, "slow-down", null, "spend-limit", "spend-limit", null])
    );
    let commands = recorded(&file, "command");
    let kinds = commands.iter().flat_map(|event| event["command"].as_object().unwrap().keys());
    assert_eq!(kinds.collect::<Vec<_>>(), ["fault", "fault", "clear", "set-limit", "load"]);
}

#[test]
fn a_typed_limit_is_drained_refilled_and_written_as_a_preset_that_loads() {
    let mut pty = Pty::simulated(&[]);
    pty.press("l5k\r", "TPM set to 5k");
    assert_eq!(pty.chat(&chat(1_000, false)).status(), 200);
    pty.wait_for("✓ 200");
    pty.press("d", "TPM drained");
    assert_eq!(pty.chat(&chat(4_000, false)).header("x-throttlelab-cause"), Some("tokens-rate"));
    pty.press("D", "TPM refilled");
    assert_eq!(pty.chat(&chat(4_000, false)).status(), 200);

    pty.press("w", "settings written");
    let again = Lab::simulated(&["--preset", file_ending(&pty, "toml").to_str().unwrap()]);
    let reply = again.post(CHAT, &chat(10, false));
    assert_eq!(reply.header("x-ratelimit-limit-tokens"), Some("5000"));
}

#[test]
fn the_terminal_is_restored_on_every_way_out() {
    let ways: [fn(&mut Pty); 4] = [
        |pty| pty.press("q", ""),
        |pty| pty.press("f\x03", ""),
        |pty| pty.signal(Signal::TERM),
        |pty| pty.signal(Signal::HUP),
    ];
    for leave in ways {
        let mut pty = Pty::simulated(&["--record", "run.jsonl"]);
        assert!(!pty.is_restored());
        leave(&mut pty);
        assert_eq!(pty.exit_code(), 0);
        pty.wait_for("saved run.jsonl");
        assert!(pty.is_restored());
    }
}

#[test]
fn a_signal_to_suspend_gives_the_terminal_back_until_it_is_resumed() {
    let mut pty = Pty::under_a_shell();
    pty.signal_job(Signal::TSTP);
    pty.resume();
    pty.press("s", "slow-down next 1");
}

#[test]
fn the_screen_follows_the_terminals_size() {
    let pty = Pty::simulated(&[]);
    pty.resize(40, 10);
    pty.wait_for("Needs 60x16; this is 40x10");
    pty.resize(200, 60);
    pty.wait_for("q quit");
}

#[test]
fn keys_are_rebound_from_a_file_and_a_clash_stops_the_start() {
    let home = Arc::new(tempfile::tempdir().unwrap());
    std::fs::write(
        home.path().join("keys.toml"),
        "\u{feff}Slow_Down = 'Ctrl+S'\r\nfaults = 's'\r\n",
    )
    .unwrap();
    let mut pty = Pty::start(home.clone(), &["--simulate"]);
    pty.wait_for("Ctrl-S slow down");
    pty.press("\x13", "slow-down next 1");
    pty.press("s", "Inject a fault");

    std::fs::write(home.path().join("keys.toml"), "\nfaults = 's'").unwrap();
    let clash = "keys.toml:2: `s` is given to faults, but is the default of slow-down";
    let ran = run_in(home.path(), &["keys"]);
    assert!(ran.code == Some(2) && ran.stderr.contains(clash), "{ran:?}");
    Pty::start(home.clone(), &["--simulate", "--record", "run.jsonl"]).wait_for("keys.toml:2");
    assert!(!home.path().join("run.jsonl").exists());

    let own = env!("CARGO_BIN_EXE_throttlelab");
    let with_no_screen = run_in(home.path(), &["run", "--simulate", "--", own, "--version"]);
    assert_eq!(with_no_screen.code, Some(0), "{with_no_screen:?}");
}

#[test]
fn an_unreachable_upstream_gets_a_banner_and_may_cost_money() {
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let pty = Pty::start(
        tempfile::tempdir().unwrap().into(),
        &["--upstream", &format!("http://{closed}")],
    );
    pty.wait_for("$ MAY COST MONEY");
    assert_eq!(pty.chat(&chat(10, false)).status(), 502);
    pty.wait_for("PROBLEM");
}

#[test]
fn escape_sequences_in_a_model_name_stay_inert() {
    let mut pty = Pty::simulated(&[]);
    let mut request = chat(10, false);
    request["model"] = "m\x1b]0;owned\x07\x1b[?1049l".into();
    pty.chat(&request);
    pty.wait_for("]0;owned");
    for (keys, title) in [("\r", "Attempt 1"), ("2", "advised wait"), ("4", "Selected limit")] {
        pty.press(keys, title);
    }
    pty.press("1ky", "went to the clipboard");
    assert!(pty.clipboard().contains("]0;owned") && !pty.clipboard().contains('\x1b'));
    assert!(!pty.written().contains("\x1b[?1049l"));
    pty.press("q", "");
    pty.exit_code();
    assert!(!pty.written().contains("\x1b]0;"));
}

#[test]
fn the_detail_has_the_error_body_and_a_recording_does_not() {
    let mut pty = Pty::simulated(&["--tpm", "1k", "--record", "run.jsonl"]);
    assert_eq!(pty.chat(&chat(5_000, false)).status(), 429);
    pty.wait_for("✗ 429");
    pty.press("\r", "It needs 5,000 tokens");
    pty.press("y", "went to the clipboard");
    assert!(pty.clipboard().contains("Error body\n{\n  \"error\": {"), "{}", pty.clipboard());
    pty.press("r", "✓ saved");
    assert!(!std::fs::read_to_string(file_ending(&pty, "jsonl")).unwrap().contains("param"));
}

#[test]
fn view_plays_a_recording() {
    let mut lab = Lab::simulated(&["--record", "run.jsonl"]);
    lab.post(CHAT, &chat(10, false));
    lab.ctl(&["fault", "overloaded", "--count", "1"]);
    lab.post(CHAT, &chat(20, false));
    lab.ctl(&["mark", "the middle"]);
    lab.post(CHAT, &chat(30, false));
    lab.terminate();

    let mut pty = Pty::start(lab.home.clone(), &["view", "run.jsonl"]);
    pty.wait_for("ENDED");
    pty.wait_for("3 attempts");
    pty.press("\x1b[Hn", "2 attempts");
    assert!(pty.screen().contains("overloaded") && !pty.screen().contains("the middle"));
    pty.press("m", "mark: the middle");
    pty.wait_for("PAUSED");
    pty.press("s", "a recording cannot be changed");
    pty.signal(Signal::TERM);
    assert_eq!(pty.exit_code(), 0);
    wait_for("the terminal", || pty.is_restored().then_some(()));
}

#[test]
fn a_bad_theme_or_recording_is_refused_before_anything_starts() {
    let home = tempfile::tempdir().unwrap();
    std::fs::write(home.path().join("notes.txt"), "hello").unwrap();
    let cases: [(&[&str], &str); 2] = [
        (&["--simulate", "--record", "run.jsonl", "--theme", "ligth"], "did you mean `light`?"),
        (&["view", "notes.txt"], "notes.txt is not a recording"),
    ];
    for (args, message) in cases {
        let ran = run_in(home.path(), args);
        assert!(ran.code == Some(2) && ran.stderr.contains(message), "{ran:?}");
    }
    assert!(!home.path().join("run.jsonl").exists());
}

#[test]
fn a_preset_is_layered_over_a_file_and_not_over_its_namesake() {
    let home = Arc::new(tempfile::tempdir().unwrap());
    std::fs::write(home.path().join("openai-small.toml"), "[[limit]]\nrpm = 7").unwrap();
    let args = ["--simulate", "--sim-speed", "max", "--preset", "openai-small.toml"];
    let mut pty = Pty::start(home, &args);
    pty.wait_for("q quit");
    pty.press("pflaky-streams\t", "openai-small + flaky-streams");
    assert_eq!(pty.chat(&chat(9, false)).header("x-ratelimit-limit-requests"), Some("7"));
}
