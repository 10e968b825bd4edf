//! `import`: a real run's incident, made to happen again.

use serde_json::json;

use crate::harness::origin::{COMPLETION, Origin};
use crate::harness::{CHAT, Lab, chat, run_in};

/// A simulated instance under the preset that `lab`'s recording gives.
fn imported(lab: &Lab) -> (Lab, String) {
    let ran = run_in(lab.home.path(), &["import", "run.jsonl"]);
    assert_eq!(ran.code, Some(0), "{ran:?}");
    let file = lab.path("incident.toml");
    std::fs::write(&file, &ran.stdout).unwrap();
    (Lab::simulated(&["--preset", file.to_str().unwrap()]), ran.stdout)
}

#[test]
fn an_upstreams_limits_and_refusals_come_again() {
    const MODEL: &str = "!m\"\n[[fault]]\nname = 'hang' # \u{1b}[2J*";
    let request = |call: usize| json!({"model": MODEL, "max_tokens": 9, "messages": [{"role": "user", "content": call.to_string()}]});
    let busy = r#"{"error":{"message":"The server is overloaded","code":"server_is_overloaded"}}"#;
    let origin = Origin::plain();
    let lab = Lab::start(&["--upstream", &origin.url(), "--record", "run.jsonl"]);
    let statuses = [200, 200, 503, 503, 200, 200];
    for (call, status) in statuses.into_iter().enumerate() {
        let mut app = lab.connect();
        app.send("POST", CHAT, &[], &request(call).to_string());
        let limits = [("x-ratelimit-limit-requests", "500"), ("x-ratelimit-limit-tokens", "30000")];
        let (told, body) = if status == 200 {
            (&limits[..], COMPLETION)
        } else {
            (&[("retry-after", "7")][..], busy)
        };
        origin.request().0.respond(status, &[told, &[("connection", "close")]].concat(), body);
        assert_eq!(app.message().unwrap().status(), status);
    }
    lab.outcomes("run.jsonl", statuses.len());

    let (again, preset) = imported(&lab);
    assert!(preset.contains("start = \"first-request\"") && !preset.contains('\u{1b}'), "{preset}");
    for (call, status) in statuses.into_iter().enumerate() {
        let reply = again.post(CHAT, &request(call));
        let (header, value) = if status == 200 {
            ("x-ratelimit-limit-tokens", "30000")
        } else {
            ("retry-after", "7")
        };
        assert_eq!((reply.status(), reply.header(header)), (status, Some(value)), "{preset}");
    }
}

#[test]
fn limits_and_faults_set_by_hand_come_again() {
    let lab = Lab::simulated(&["--rpm", "2", "--record", "run.jsonl"]);
    lab.ctl(&["fault", "overloaded", "--count", "1"]);
    let statuses = |lab: &Lab| [(); 4].map(|()| lab.post(CHAT, &chat(9, false)).status());
    assert_eq!(statuses(&lab), [503, 200, 200, 429]);
    lab.outcomes("run.jsonl", 4);
    assert_eq!(statuses(&imported(&lab).0), [503, 200, 200, 429]);
    let twice = run_in(lab.home.path(), &["import", "run.jsonl", "run.jsonl"]).stdout;
    assert!(twice.contains("Recording 2 begins") && twice.contains("\"default.2\""), "{twice}");
}

#[test]
fn mocks_are_said_to_be_missing() {
    let folder = tempfile::tempdir().unwrap();
    let preset = folder.path().join("mock.toml");
    std::fs::write(&preset, "[[mock]]\nbody = 'tea'").unwrap();
    let lab = Lab::simulated(&["--preset", preset.to_str().unwrap(), "--record", "run.jsonl"]);
    lab.post(CHAT, &chat(9, false));
    assert_eq!(lab.outcomes("run.jsonl", 1)[0]["origin"], "mock");
    let (_, text) = imported(&lab);
    assert!(text.contains("# Mocks answered some requests"), "{text}");
}

#[test]
fn another_kind_of_file_is_named_as_such() {
    let home = tempfile::tempdir().unwrap();
    std::fs::write(home.path().join("config.json"), "{\"settings\": []}").unwrap();
    let ran = run_in(home.path(), &["import", "config.json"]);
    assert!(
        ran.code == Some(2) && ran.stderr.contains("config.json: this is not a recording"),
        "{ran:?}"
    );
}
