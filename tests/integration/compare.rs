//! `compare`, on recordings of an app that really behaves in each way.

use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{CHAT, Lab, recorded, run_in, wait_for};

struct App(Lab);

impl App {
    /// One call, with a pause before each retry.
    fn call(&self, prompt: &str, cap: u64, pauses: &[Duration]) {
        let body = json!({"model": "gpt-4.1", "max_tokens": cap, "messages": [{"role": "user", "content": prompt}]});
        for (retries, pause) in [Duration::ZERO].iter().chain(pauses).enumerate() {
            sleep(*pause);
            let count = ("x-stainless-retry-count", &*retries.to_string());
            if self.0.connect().post(CHAT, &[count], &body).status() == 200 {
                return;
            }
        }
    }

    fn refuse(&self, count: &str) {
        self.0.ctl(&["fault", "overloaded", "--count", count, "--retry-after", "1ms"]);
    }
}

const AT_ONCE: [Duration; 3] = [Duration::from_millis(2); 3];

/// Records a run, and returns a time that is clearly longer than it took, however busy the machine.
/// The app ends by itself, which tells that a call it has not retried is given up.
fn record(to: &Path, options: &[&str], work: impl FnOnce(&App)) -> Duration {
    let run = [
        "run",
        "--simulate",
        "--sim-speed",
        "max",
        "--seed",
        "1",
        "--record",
        to.to_str().unwrap(),
    ];
    let wait = ["--", "sh", "-c", "until [ -e done ]; do sleep 0.02; done"];
    let app = App(Lab::start(&[&run, options, &wait].concat()));
    wait_for("the app's start", || recorded(to, "app-start").pop());
    let start = Instant::now();
    work(&app);
    let took = start.elapsed();
    std::fs::write(app.0.path("done"), "").unwrap();
    app.0.wait_for_output("saved ");
    took * 2 + Duration::from_millis(600)
}

/// `after` is given a time longer than all of `before`.
fn pair(
    options: &[&str],
    before: impl FnOnce(&App),
    after: impl FnOnce(&App, Duration),
) -> TempDir {
    let home = TempDir::new().unwrap();
    let long = record(&home.path().join("before.jsonl"), options, before);
    record(&home.path().join("after.jsonl"), options, |app| after(app, long));
    home
}

fn compare(home: &TempDir, format: &str) -> String {
    let ran = run_in(home.path(), &["compare", "before.jsonl", "after.jsonl", "--format", format]);
    assert_eq!(ran.code, Some(0), "{ran:?}");
    ran.stdout
}

fn remarks(home: &TempDir, list: &str, field: &str) -> Vec<String> {
    let json: Value = serde_json::from_str(&compare(home, "json")).unwrap();
    json[list].as_array().unwrap().iter().map(|r| r[field].as_str().unwrap().to_owned()).collect()
}

fn hollow(home: &TempDir) -> Vec<String> {
    remarks(home, "hollow_gains", "kind")
}

fn refused_thrice(app: &App) {
    app.refuse("3");
    app.call("one", 999, &AT_ONCE);
}

#[test]
fn fewer_refusals_for_longer_waits_is_hollow() {
    let home = pair(&[], refused_thrice, |app, long| {
        app.refuse("1");
        app.call("one", 999, &[long]);
    });
    assert_eq!(hollow(&home), ["longer-waits"]);
    for format in ["text", "markdown"] {
        let text = compare(&home, format);
        let refused = text.lines().find(|line| line.contains(" Refused ")).unwrap();
        let cells: Vec<_> = refused.split([' ', '|']).filter(|cell| !cell.is_empty()).collect();
        assert_eq!(cells, ["Refused", "3", "1", "-2", "(-67%)", "better"]);
        for words in ["Hollow gain", "longer waits", "Elapsed", "Completed calls a minute"] {
            assert!(text.contains(words), "{words}: {text}");
        }
    }
}

#[test]
fn a_queue_inside_the_app_shows_in_the_pace() {
    let before = |app: &App| {
        refused_thrice(app);
        app.call("two", 999, &[]);
    };
    let home = pair(&[], before, |app, long| {
        app.call("one", 999, &[]);
        sleep(long);
        app.call("two", 999, &[]);
    });
    assert_eq!(hollow(&home), ["slower-overall"]);
}

#[test]
fn retries_raise_the_final_rate_but_not_the_first_try_rate() {
    let work = |app: &App, pauses: &[Duration]| {
        app.call("one", 999, pauses);
        app.call("two", 999, pauses);
    };
    let presets = TempDir::new().unwrap();
    let preset = presets.path().join("once.toml");
    std::fs::write(&preset, "[[fault]]\nname = 'overloaded'\ncount = 1\nretry-after = '1ms'")
        .unwrap();
    let options = ["--preset", preset.to_str().unwrap()];
    let home = pair(&options, |app| work(app, &[]), |app, _| work(app, &AT_ONCE));
    assert_eq!(hollow(&home), ["retries-hide-refusals"]);
    assert_eq!(remarks(&home, "differences", "message"), [""; 0]);
}

#[test]
fn a_cap_that_cuts_replies_short_is_hollow_and_a_roomy_one_is_not() {
    let work =
        |app: &App, cap| ["one", "two", "six"].into_iter().for_each(|p| app.call(p, cap, &[]));
    for (cap, is_hollow) in [(3, true), (2_000, false)] {
        let home = pair(&["--tpm", "10k"], |app| work(app, 9_000), |app, _| work(app, cap));
        assert_eq!(hollow(&home).contains(&"replies-cut-short".to_owned()), is_hollow);
        let text = compare(&home, "text");
        assert_eq!(text.contains("\nGain\n"), hollow(&home).is_empty(), "{text}");
        let report = run_in(home.path(), &["report", "after.jsonl", "-f", "json"]).stdout;
        assert_eq!(report.contains("only if real replies are as long"), is_hollow, "{report}");
    }
}

#[test]
fn giving_up_sooner_is_hollow() {
    let home = pair(&[], refused_thrice, |app, _| {
        app.refuse("3");
        app.call("one", 999, &[]);
    });
    assert_eq!(hollow(&home), ["more-calls-lost"]);
}

#[test]
fn an_app_that_no_longer_works_is_no_gain() {
    let home = pair(&[], refused_thrice, |app, _| {
        assert_eq!(app.0.post("/v1/chat/completion", &json!({"model": "gpt-4.1"})).status(), 404);
    });
    assert_eq!(hollow(&home), ["fewer-calls-succeed"]);
    assert!(compare(&home, "text").contains("In the run after: No call succeeded"));
}

#[test]
fn other_work_and_other_limits_are_called_out() {
    let home = pair(
        &["--tpm", "30k"],
        |app| app.call("one", 999, &[]),
        |app, _| {
            app.0.ctl(&["limit", "tpm", "90k"]);
            app.call(&"long ".repeat(400), 999, &[]);
            app.0.post(
                CHAT,
                &json!({"model": "o3", "messages": [{"role": "user", "content": "two"}]}),
            );
        },
    );
    let differences = remarks(&home, "differences", "message").join("\n");
    for words in ["1 before, 2 after", "models differ", "Prompts differ", "After: 30k TPM; 90k TPM"]
    {
        assert!(differences.contains(words), "{words}: {differences}");
    }

    std::fs::copy(home.path().join("after.jsonl"), home.path().join("before.jsonl")).unwrap();
    let text = compare(&home, "text");
    assert!(["Not like", "Hollow", "better", "worse"].iter().all(|w| !text.contains(w)), "{text}");
}
