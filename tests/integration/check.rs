//! `check`, with this test binary as the app. `tests/sdk` has apps that use the real SDKs.

use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::http::Connection;
use crate::harness::{CHAT, Ran, chat, command, run_in};

/// Makes one call, and treats a refusal as `MANNER` says.
#[test]
#[ignore = "it is the app that the other tests start"]
fn app() {
    let Ok(manner) = std::env::var("MANNER") else { return };
    let address = std::env::var("THROTTLELAB_LISTEN").unwrap().parse().unwrap();
    assert_eq!(Connection::open(address).get("/v1/models", &[]).status(), 200);
    if manner == "garbled" {
        let reply = Connection::open(address).post(CHAT, &[], &json!("no request"));
        return assert_eq!(reply.status(), 400);
    }
    for _ in 0..20 {
        let reply = Connection::open(address).post(CHAT, &[], &chat(20, false));
        match (&*manner, reply.header("retry-after")) {
            _ if reply.status() == 200 => return,
            ("patient", Some(wait)) => {
                std::thread::sleep(Duration::from_secs(wait.parse().unwrap()));
            }
            ("hasty", _) => std::thread::sleep(Duration::from_millis(150)),
            _ => break,
        }
    }
    panic!("gave up");
}

fn check_in(home: &TempDir, manner: &str, options: &[&str]) -> Ran {
    let mut check = command(home.path());
    check.arg("check").args(options).arg("--").arg(std::env::current_exe().unwrap());
    check.args(["--ignored", "--exact", "check::app"]).env("MANNER", manner);
    check.output().unwrap().into()
}

fn check(manner: &str, options: &[&str]) -> Ran {
    check_in(&TempDir::new().unwrap(), manner, options)
}

fn result(ran: &Ran) -> Value {
    serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"))
}

fn column(rows: &Value, field: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[field].clone()).collect()
}

#[test]
fn an_app_that_waits_and_stops_when_told_passes() {
    let drills = "spend-limit,slow_down,long-hint,stream-cut";
    let ran = check("patient", &["--strict", "--jobs", "3", "--format", "json", "--drill", drills]);
    let result = result(&ran);
    assert_eq!((ran.code, &result["findings"]), (Some(0), &json!([])), "{ran:?}");
    assert_eq!(column(&result["drills"], "name"), json!(["long-hint", "slow-down", "spend-limit"]));
    assert_eq!(column(&result["skipped"], "name"), json!(["stream-cut"]));
    assert!(result["drills"][0]["not_observed"][0].as_str().unwrap().contains("all of 90s"));
    assert_eq!(result["drills"][2]["app"]["exit_code"], 101);
    assert_eq!(result["causes"]["spend-limit"], 1);
}

#[test]
fn a_mistake_fails_with_its_fix_unless_allowed() {
    let home = TempDir::new().unwrap();
    let options = [
        "--drill",
        "long-hint,tight-limits",
        "--format",
        "junit",
        "-o",
        "out/a.xml",
        "--record",
        "r",
    ];
    let ran = check_in(&home, "hasty", &options);
    assert_eq!(ran.code, Some(1), "{ran:?}");
    assert!(
        ran.stdout.contains("  FAIL  long-hint  429, retry after 90s  early-retry\n"),
        "{ran:?}"
    );
    assert!(ran.stdout.contains("Fix: Before a retry, sleep"), "{ran:?}");
    let junit = std::fs::read_to_string(home.path().join("out/a.xml")).unwrap();
    assert!(junit.contains(r#"tests="3" failures="1" errors="0" skipped="1""#), "{junit}");
    assert!(run_in(home.path(), &["report", "r-long-hint.jsonl"]).stdout.contains("early-retry"));

    let ran = check("hasty", &["--drill", "long-hint", "--allow", "early-retry"]);
    assert!(ran.code == Some(0) && ran.stdout.contains("long-hint (allowed)"), "{ran:?}");
}

#[test]
fn a_warning_fails_only_when_strict() {
    let ran = check("quitter", &["--drill", "rate-limit", "--format", "markdown"]);
    assert!(
        ran.code == Some(0) && ran.stdout.contains("| rate-limit | pass | lost-call |"),
        "{ran:?}"
    );
    assert_eq!(check("quitter", &["--drill", "rate-limit", "--strict"]).code, Some(1));
}

#[test]
fn presets_stand_in_for_the_suite_and_an_idle_fault_proves_nothing() {
    let home = TempDir::new().unwrap();
    let fault = "version = 1\n[[fault]]\nname = \"tokens-rate\"\nretry-after = \"5m\"\n";
    std::fs::write(home.path().join("slow.toml"), format!("{fault}path = \"{CHAT}\"")).unwrap();
    std::fs::write(home.path().join("idle.toml"), format!("{fault}model = \"other\"")).unwrap();
    let options = ["--preset", "slow.toml", "--preset", "idle.toml", "--format", "json"];
    let ran = check_in(&home, "patient", &options);
    assert_eq!(ran.code, Some(3), "{ran:?}");
    assert_eq!(column(&result(&ran)["drills"], "verdict"), json!(["pass", "inconclusive"]));
}

#[cfg(unix)]
#[test]
fn an_app_that_was_never_tested_never_passes() {
    let home = TempDir::new().unwrap();
    let cases = [
        ("true", "no request reached"),
        (r"printf 'no \033[2Jmodule\n'; exit 9", "│ no \u{fffd}[2Jmodule"),
        ("sleep 60", "raise --timeout"),
    ];
    for (script, words) in cases {
        let timeout = if script.starts_with("sleep") { "0.2s" } else { "1m" };
        let ran = run_in(home.path(), &["check", "--timeout", timeout, "--", "sh", "-c", script]);
        assert!(ran.code == Some(3) && ran.stdout.contains(words), "{ran:?}");
    }
    assert_eq!(check("patient", &["--drill", "stream-cut"]).code, Some(3));
}

#[test]
fn a_list_of_models_does_not_make_up_for_calls_that_never_got_through() {
    let ran = check("garbled", &[]);
    assert!(ran.code == Some(3) && ran.stdout.contains("got past a 400"), "{ran:?}");
    assert!(ran.stdout.contains("check the base URL"), "{ran:?}");
}

#[test]
fn bad_usage_is_refused_before_any_run() {
    let cases: [(&[&str], &str); 5] = [
        (&["--drill", "nohint"], "did you mean `no-hint`"),
        (&["--preset", "outtage"], "did you mean `outage`"),
        (&["--live"], "up to 14 times"),
        (&["--jobs", "2", "--listen", "1"], "a port of its own"),
        (&["--output", "."], "cannot write ."),
    ];
    for (options, words) in cases {
        let ran = check("patient", options);
        assert!(ran.code == Some(2) && ran.stderr.contains(words), "{ran:?}");
        assert!(!ran.stderr.contains("clean:"), "{ran:?}");
    }
}

#[test]
fn a_preset_that_matches_no_request_proves_nothing() {
    let ran = check("patient", &["--preset", "anthropic-small"]);
    assert!(ran.code == Some(3) && ran.stdout.contains("none of its limits"), "{ran:?}");
}

#[test]
fn the_output_never_replaces_a_recording() {
    let (home, recording) =
        (TempDir::new().unwrap(), include_str!("../fixtures/recording-v1.jsonl"));
    std::fs::write(home.path().join("run.jsonl"), recording).unwrap();
    assert_eq!(check_in(&home, "patient", &["--output", "run.jsonl"]).code, Some(2));
    assert_eq!(std::fs::read_to_string(home.path().join("run.jsonl")).unwrap(), recording);
}

#[cfg(unix)]
#[test]
fn the_apps_last_lines_hold_no_key() {
    let app = "echo failed with Bearer 0123456789abcdef; exit 1";
    let ran = run_in(TempDir::new().unwrap().path(), &["check", "--", "sh", "-c", app]);
    assert!(ran.stdout.contains("failed with Bearer [redacted]"), "{ran:?}");
}
