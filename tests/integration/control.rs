//! `ctl`, the control API, and presets that change under a running instance.

use serde_json::{Value, json};

use crate::harness::{CHAT, Lab, chat, wait_for};

fn cause(lab: &Lab) -> Option<String> {
    lab.post(CHAT, &chat(1_000, false)).header("x-throttlelab-cause").map(Into::into)
}

fn token_limit(lab: &Lab) -> Option<String> {
    lab.post(CHAT, &chat(1, false)).header("x-ratelimit-limit-tokens").map(Into::into)
}

#[test]
fn each_command_changes_what_the_next_request_gets() {
    let lab = Lab::simulated(&[]);
    let steps: [(&[&str], Option<&str>); 10] = [
        (&["limit", "tpd", "1.5k"], None),
        (&["mark", "spent"], Some("daily-tokens")),
        (&["refill"], None),
        (&["limit", "tpd", "off"], None),
        (&["preset", "openai-small"], None),
        (&["limit", "tpm", "1000"], Some("tokens-rate")),
        (&["reset"], None),
        (&["fault", "spend_limit"], Some("spend-limit")),
        (&["clear"], None),
        (&["limit", "tpm", "999"], Some("request-too-large")),
    ];
    for (args, expected) in steps {
        lab.ctl(args);
        assert_eq!(cause(&lab).as_deref(), expected, "after {args:?}");
    }
    lab.ctl(&["limit", "tpm", "1k"]);
    lab.ctl(&["refill", "tpm"]);
    lab.ctl(&["drain"]);
    assert!(cause(&lab).is_some());
}

#[test]
fn flags_stay_over_every_preset() {
    let lab = Lab::simulated(&["--preset", "openai-small", "--tpm", "5,000"]);
    assert_eq!(token_limit(&lab).unwrap(), "5000");
    lab.ctl(&["preset", "openai-build"]);
    assert_eq!(token_limit(&lab).unwrap(), "5000");
}

#[test]
fn a_bad_command_says_what_is_wrong_and_changes_nothing() {
    let lab = Lab::simulated(&["--preset", "openai-small"]);
    cause(&lab);
    let cases: [(&[&str], &str); 6] = [
        (&["drain", "--scope", "gpt-4.1"], "Choose from: openai · gpt-4.1"),
        (&["preset", "openai-smal"], "did you mean `openai-small`?"),
        (&["fault", "overloded"], "did you mean `overloaded`?"),
        (&["limit", "tpm", "lots"], "30k"),
        (&["limit", "tpm", "5k", "--id", "opnai"], "did you mean `openai`?"),
        (&["record", "stop"], "nothing is being recorded"),
    ];
    for (args, expected) in cases {
        let ran = lab.try_ctl(args);
        assert!(ran.code == Some(2) && ran.stderr.contains(expected), "{ran:?}");
    }
    assert_eq!(lab.post("/_throttlelab/limit", &json!({"name": "tpm"})).status(), 400);
    assert_eq!(lab.connect().get("/_throttlelab/reset", &[]).status(), 405);
    assert_eq!(token_limit(&lab).unwrap(), "30000");
}

#[test]
fn an_edited_preset_applies_and_a_broken_edit_keeps_the_last_good_one() {
    let lab = Lab::simulated(&[]);
    let write = |text: &str| std::fs::write(lab.path("mine.toml"), text).unwrap();
    write("[[limit]]\ntpm = 1000\n");
    lab.ctl(&["preset", "mine.toml"]);
    write("[[limit]]\ntpm = '20k'\n");
    wait_for("the edit", || token_limit(&lab).filter(|limit| limit == "20000"));
    write("[[limit]]\ntmp = 5\n");
    assert!(lab.wait_for_output("mine.toml:2").contains("did you mean `tpm`?"));
    assert_eq!(token_limit(&lab).unwrap(), "20000");
}

#[test]
fn a_timeline_moves_with_no_traffic() {
    let lab = Lab::simulated(&[]);
    std::fs::write(lab.path("later.toml"), "[[at]]\ntime = '50ms'\nfault = { name = 'credit' }")
        .unwrap();
    lab.ctl(&["preset", "later.toml"]);
    lab.wait_for_output("fault credit");
    assert_eq!(cause(&lab).unwrap(), "credit");
}

#[test]
fn events_and_metrics_follow_the_traffic() {
    let lab = Lab::simulated(&["--fault", "overloaded"]);
    let mut events = lab.connect();
    events.send("GET", "/_throttlelab/events", &[], "");
    assert_eq!(events.head().unwrap().header("content-type"), Some("text/event-stream"));
    cause(&lab);
    let chunks = std::iter::repeat_with(|| String::from_utf8(events.chunk().unwrap()).unwrap());
    let mut lines = chunks.flat_map(|chunk| chunk.lines().map(str::to_owned).collect::<Vec<_>>());
    let end = lines.find_map(|line| {
        serde_json::from_str::<Value>(line.strip_prefix("data: ")?).unwrap().get("end").cloned()
    });
    assert_eq!(end.unwrap()["status"], 503);

    let metrics = lab.connect().get("/_throttlelab/metrics", &[]);
    let line = r#"throttlelab_refusals_total{scope="openai · gpt-4.1",cause="overloaded",advice="wait"} 1"#;
    assert!(metrics.text().contains(line), "{}", metrics.text());
}

#[test]
fn a_file_in_the_working_folder_does_not_stand_in_for_a_known_preset() {
    let lab = Lab::simulated(&[]);
    for (name, rpm) in [("openai-small", 60), ("mine", 7)] {
        std::fs::write(lab.path(name), "[[limit]]\nrpm = 7").unwrap();
        lab.ctl(&["preset", name]);
        let reply = lab.post(CHAT, &chat(9, false));
        assert_eq!(reply.header("x-ratelimit-limit-requests"), Some(&*rpm.to_string()), "{name}");
    }
}

#[test]
fn counting_tokens_spends_none_of_a_models_requests() {
    let lab = Lab::simulated(&["--rpm", "1"]);
    let paths = ["/v1/messages/count_tokens", "/v1/messages", "/v1/messages"];
    assert_eq!(paths.map(|path| lab.post(path, &chat(9, false)).status()), [200, 200, 429]);
}
