//! Presses every key of the key table in a real terminal. An action with no case here fails.

use std::sync::Arc;

use serde_json::json;
use tempfile::TempDir;

use crate::harness::pty::Pty;
use crate::harness::{chat, run_in};

/// What a terminal sends for a key that `keys.toml` writes so.
fn bytes(key: &str) -> String {
    let named = match key {
        "space" => " ",
        "enter" => "\r",
        "esc" => "\x1b",
        "tab" => "\t",
        "shift-tab" => "\x1b[Z",
        "del" => "\x1b[3~",
        "home" => "\x1b[H",
        "end" => "\x1b[F",
        "pgup" => "\x1b[5~",
        "pgdn" => "\x1b[6~",
        "up" => "\x1b[A",
        "down" => "\x1b[B",
        "right" => "\x1b[C",
        "left" => "\x1b[D",
        other => other,
    };
    named
        .strip_prefix("ctrl-")
        .map_or(named.into(), |letter| char::from(letter.as_bytes()[0] & 0x1f).into())
}

fn idle() -> Pty {
    Pty::simulated(&["--preset", "openai-small"])
}

/// After requests to the models `m1` to `m{count}`, which are limited together.
fn busy(count: u64) -> Pty {
    let pty = Pty::simulated(&[]);
    for number in 1..=count {
        pty.chat(&json!({"model": format!("m{number}"), "messages": [{"role": "user", "content": "Hi"}]}));
    }
    pty.wait_for(&format!("✓ {count} ok"));
    pty
}

fn cause(pty: &Pty) -> Option<String> {
    pty.chat(&chat(50, false)).header("x-throttlelab-cause").map(str::to_owned)
}

fn token_limit(pty: &Pty) -> String {
    pty.chat(&chat(50, false)).header("x-ratelimit-limit-tokens").unwrap().to_owned()
}

/// Whether the next request is spoiled by `fault`.
fn strikes(pty: &Pty, fault: &str) -> bool {
    if !fault.starts_with("stream-") {
        return cause(pty).as_deref() == Some(fault);
    }
    let reply = pty.chat(&chat(200, true));
    let text = reply.text();
    !text.contains("[DONE]") && text.contains("\"error\"") == (fault == "stream-error")
}

fn fault_key(name: &str, key: &str) -> Option<()> {
    let mut pty = idle();
    match name {
        "slow-down" | "overloaded" | "tokens-rate" | "stream-error" | "stream-cut" => {
            pty.press(key, &format!("{name} next 1"));
            assert_eq!([strikes(&pty, name), strikes(&pty, name)], [true, false]);
        }
        "spend-limit"
        | "toggle-slow-down"
        | "toggle-overloaded"
        | "toggle-tokens-rate"
        | "toggle-stream-error"
        | "toggle-stream-cut" => {
            let fault = name.trim_start_matches("toggle-");
            pty.press(key, &format!("{fault} until cleared"));
            assert!(strikes(&pty, fault) && strikes(&pty, fault));
            pty.press(key, &format!("{fault} cleared"));
            assert!(!strikes(&pty, fault));
        }
        "faults" => {
            pty.press(&format!("{key}no credit\r"), "credit next 1");
            assert!(strikes(&pty, "credit"));
        }
        "clear-faults" => {
            pty.press(&format!("O${key}"), "faults cleared");
            assert_eq!(cause(&pty), None);
        }
        _ => return None,
    }
    Some(())
}

fn limit_key(name: &str, key: &str) -> Option<()> {
    let mut pty = idle();
    let (typed, shown, tokens) = match name {
        "presets" => (format!("{key}project\r"), "✓ preset openai-project", None),
        "next-preset" => (key.to_owned(), "✓ preset azure-small", None),
        "previous-preset" => (key.to_owned(), "✓ no preset", None),
        "raise" => (key.to_owned(), "TPM set to 40k", Some("40000")),
        "lower" => (key.to_owned(), "TPM set to 20k", Some("20000")),
        "type-limit" => (format!("{key}12.5k\r"), "TPM set to 12.5k", Some("12500")),
        "drain" | "refill" => {
            let large = chat(9_000, false);
            pty.chat(&large);
            pty.wait_for("✓ 200");
            pty.press(
                &format!("{}{key}", if name == "refill" { "d" } else { "" }),
                &format!("TPM {name}ed"),
            );
            assert_eq!(pty.chat(&large).status(), if name == "refill" { 200 } else { 429 });
            return Some(());
        }
        "write-preset" => {
            pty.press(&format!("+{key}"), "settings written");
            pty.press("-pthrottlelab-preset-1.toml\r", "✓ preset throttlelab-preset-1");
            (String::new(), "", Some("40000"))
        }
        _ => return None,
    };
    pty.press(&typed, shown);
    if let Some(tokens) = tokens {
        assert_eq!(token_limit(&pty), tokens);
    }
    Some(())
}

fn run_key(name: &str, key: &str) -> Option<()> {
    match name {
        "record" => {
            let mut pty = idle();
            pty.press(key, "● REC");
            pty.press(key, "✓ saved throttlelab-");
        }
        "mark" => busy(1).press(&format!("{key}deploy\r"), "── mark: deploy"),
        "restart" => {
            let script = "echo run >> runs; echo started $(wc -l < runs)";
            let mut pty = Pty::start(
                TempDir::new().unwrap().into(),
                &["run", "--simulate", "--", "sh", "-c", script],
            );
            pty.wait_for("q quit");
            pty.press("5", "started 1");
            pty.press(key, "started 2");
        }
        "freeze" => {
            let mut pty = busy(1);
            pty.press(key, "FROZEN");
            assert_eq!(cause(&pty), None);
            pty.press("s", "slow-down next 1");
            assert!(pty.screen().contains("✓ 1 ok"));
            pty.press(key, "✓ 2 ok");
        }
        _ => return None,
    }
    Some(())
}

/// Twenty minutes, paused at its refusal in the tenth, with a mark in the twelfth.
fn paused_recording() -> Pty {
    let minutes = |count: u64| count * 60_000_000;
    let refusal = json!({"provider": "openai", "cause": "overloaded", "advice": "wait"});
    let lines = [
        json!({"format": "throttlelab", "version": 1}),
        json!({"begin": {"id": 1, "at": 0, "scope": "m"}}),
        json!({"end": {"id": 1, "at": minutes(10), "status": 503, "refusal": refusal}}),
        json!({"command": {"at": minutes(12), "by": "user", "command": {"mark": {"text": "here"}}, "state": {}}}),
        json!({"tick": {"at": minutes(20)}}),
    ];
    let home = Arc::new(TempDir::new().unwrap());
    std::fs::write(home.path().join("run.jsonl"), lines.map(|line| format!("{line}\n")).concat())
        .unwrap();
    let mut pty = Pty::start(home, &["view", "run.jsonl"]);
    pty.wait_for("Space pause");
    pty.press("n", "10:00 / 20:00");
    pty.wait_for("Space play");
    pty
}

fn playback_key(name: &str, key: &str) -> Option<()> {
    let shown = match name {
        "pause" => "10:01 /",
        "rewind" => "09:50 /",
        "forward" => "10:10 /",
        "far-rewind" => "05:00 /",
        "far-forward" => "15:00 /",
        "start" => "00:00 /",
        "end" => "20:00 /",
        "faster" => " 2× ",
        "slower" => " 0.5× ",
        "next-mark" => "12:00 /",
        "next-refusal" => "no later refusal",
        _ => return None,
    };
    paused_recording().press(key, shown);
    Some(())
}

fn looking_key(name: &str, key: &str) -> Option<()> {
    let long = name.starts_with("page");
    let mut pty = busy(if long { 40 } else { 3 });
    // What is typed before it and after it, and what then shows.
    let (before, after, shown) = match name {
        "live" => ("2", "", "─ Attempts"),
        "calls" => ("", "", "advised wait"),
        "findings" => ("", "", "Nothing found"),
        "limits" => ("", "", "Selected limit"),
        "app" => ("", "", "No app was started"),
        "previous" => ("", "+", "RPM set to 80"),
        "next" => ("g\r", "", "Attempt 2"),
        "up" => ("k", "\r", "Attempt 2"),
        "down" => ("g", "\r", "Attempt 2"),
        "page-up" | "page-down" => {
            pty.press(
                &format!("{}{key}\r", if name == "page-up" { "k" } else { "g" }),
                "─ Attempt ",
            );
            let opened = |id| pty.screen().contains(&format!("Attempt {id} "));
            assert!(if name == "page-up" { (20..38).any(opened) } else { (4..21).any(opened) });
            return Some(());
        }
        "first" => ("", "\r", "Attempt 1"),
        "last" => ("g", "\r", "Attempt 3"),
        "open" => ("", "", "Attempt 3"),
        "filter" => ("", "model:m2\r", "model:m2  1 of 3"),
        "help" => ("", "", "Looking around"),
        "back" => {
            pty.press("2", "advised wait");
            ("", "", "─ Attempts")
        }
        "copy" => {
            pty.press(key, "the wiring went to the clipboard");
            assert!(pty.clipboard().starts_with("export OPENAI_BASE_URL=http://127.0.0.1:"));
            pty.press(&format!("k{key}"), "attempt 3 went to the clipboard");
            assert!(
                pty.clipboard().contains("/v1/chat/completions\n")
                    && pty.clipboard().contains("m3")
            );
            return Some(());
        }
        "mouse" => {
            assert!(pty.reports_mouse());
            pty.press(key, "selects text");
            assert!(!pty.reports_mouse());
            pty.press(key, "work again");
            pty.click("Calls");
            ("", "", "advised wait")
        }
        "quit" => {
            pty.press(key, "");
            assert_eq!(pty.exit_code(), 0);
            return Some(());
        }
        _ => return None,
    };
    pty.press(&format!("{before}{key}{after}"), shown);
    Some(())
}

fn picker_key(name: &str, key: &str) -> Option<()> {
    let mut pty = idle();
    pty.press("Of", "Inject a fault");
    let (before, after, shown) = match name {
        "accept" => ("hang", "", "fault hang: next 1"),
        "cancel" => ("", "", "Waiting for the first request"),
        "pick-down" => ("", "\r", "fault tokens-rate"),
        "pick-up" => ("\x1b[B\x1b[B", "\r", "fault tokens-rate"),
        "pick-page-down" => ("stream-", "\r", "fault stream-stall"),
        "pick-page-up" => ("\x1b[B\x1b[B", "\r", "fault requests-rate"),
        "next-trigger" => ("hang", "\r", "fault hang: next 3"),
        "previous-trigger" => ("hang", "\r", "fault hang: until cleared"),
        "clear-fault" => ("overloaded", "", "fault overloaded cleared"),
        "vary" => {
            pty.press(&format!("overloaded{key}\r"), "fault overloaded: next 1");
            assert_eq!(pty.chat(&chat(5, false)).header("retry-after"), Some("5"));
            ("pflaky", "", "preset openai-small + flaky-streams")
        }
        _ => return None,
    };
    pty.press(&format!("{before}{key}{after}"), shown);
    Some(())
}

fn terminal_key(name: &str, key: &str) -> Option<()> {
    let mut pty = idle();
    match name {
        "suspend" => {
            pty.press(key, "no shell here");
            let mut pty = Pty::under_a_shell();
            pty.press(key, "");
            pty.resume();
            pty.press("s", "slow-down next 1");
            assert!(pty.reports_mouse());
        }
        "redraw" => {
            pty.wipe();
            pty.press(key, "Waiting for the first request");
        }
        _ => return None,
    }
    Some(())
}

type Cases = fn(&str, &str) -> Option<()>;

const GROUPS: [(&str, Cases); 7] = [
    ("Faults", fault_key),
    ("Limits", limit_key),
    ("The run", run_key),
    ("Playback", playback_key),
    ("Looking around", looking_key),
    ("In a picker or prompt", picker_key),
    ("The terminal", terminal_key),
];

#[test]
fn every_key_has_its_effect() {
    let table = run_in(TempDir::new().unwrap().path(), &["keys"]).stdout;
    assert!(GROUPS.iter().all(|(title, _)| table.contains(title)));
    std::thread::scope(|threads| {
        for group in table.split("\n# ").skip(1) {
            let (title, bindings) = group.split_once('\n').unwrap();
            let (_, cases) =
                GROUPS.iter().find(|(known, _)| *known == title).expect("cases for each group");
            threads.spawn(move || {
                for (name, keys) in bindings.parse::<toml::Table>().unwrap() {
                    for key in keys.as_array().cloned().unwrap_or(vec![keys]) {
                        println!("{name} = {key}");
                        cases(&name, &bytes(key.as_str().unwrap()))
                            .unwrap_or_else(|| panic!("`{name}` has no case"));
                    }
                }
            });
        }
    });
}
