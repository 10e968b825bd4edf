//! What is safe by default.

use std::sync::Arc;

use serde_json::json;

use crate::harness::origin::{COMPLETION, Origin};
use crate::harness::rig::Rig;
use crate::harness::{CHAT, Lab, chat, recorded, run_in};

const STATE: &str = "/_throttlelab/state";

#[test]
fn a_base_url_must_name_a_watched_host_when_forwarding() {
    let lab = Lab::start(&[]);
    let bare = lab.post("/v1/messages", &chat(9, false));
    assert_eq!(bare.status(), 400);
    assert!(
        bare.text().contains(&format!("set the base URL to http://{}/", lab.address)),
        "{}",
        bare.text()
    );
    let unwatched = lab.post("/other.test/v1/messages", &chat(9, false));
    assert_eq!(unwatched.status(), 403);
    assert!(unwatched.text().contains("--watch other.test"));
}

#[test]
fn another_address_than_loopback_needs_a_token() {
    // The missing preset keeps it from listening even if this check fails.
    let args = ["--listen", "0.0.0.0:0", "--preset", "missing.toml"];
    let ran = run_in(tempfile::tempdir().unwrap().path(), &args);
    assert!(ran.code == Some(2) && ran.stderr.contains("add --token"), "{ran:?}");
}

#[test]
fn nothing_leaves_the_machine_while_simulating_or_replaying_unless_allowed() {
    let recorder = Lab::simulated(&["--record", "run.jsonl", "--record-bodies"]);
    recorder.post(CHAT, &chat(9, false));
    recorder.outcomes("run.jsonl", 1);
    for answerer in [&["--simulate"][..], &["--replay", "run.jsonl"]] {
        // Whatever did leave would arrive here.
        let corporate = Origin::plain();
        let args = [answerer, &["--allow-host", "allowed.test", "--watch", "llm.test"]].concat();
        let lab = Lab::start_with(recorder.home.clone(), &args, &[("ALL_PROXY", &corporate.url())]);
        assert_eq!(lab.connect().tunnel("gateway.test:443", &[]), 403);
        assert_eq!(lab.connect().get("http://gateway.test/", &[]).status(), 403);
        assert!(lab.wait_for_output("--allow-host gateway.test").contains("--watch gateway.test"));

        // Nor does what cannot be metered on a watched host.
        let upgrade = [("connection", "upgrade"), ("upgrade", "websocket")];
        assert_eq!(lab.connect().get("/llm.test/v1/realtime", &upgrade).status(), 501);
        let mut grpc = lab.connect();
        assert_eq!(grpc.tunnel("llm.test:443", &[]), 200);
        assert!(grpc.secure("llm.test", &lab.path("ca.pem"), "h2").is_err());
        assert!(!corporate.was_dialled());

        let mut client = lab.connect();
        client.send("CONNECT", "allowed.test:443", &[], "");
        assert_eq!(corporate.request().1.first_line, "CONNECT allowed.test:443 HTTP/1.1");
    }
}

#[test]
fn an_upstream_needs_a_trusted_certificate_in_its_own_name() {
    let (origin, stranger) = (Origin::tls(), Origin::tls());
    let misnamed = origin.url().replace("localhost", "127.0.0.1");
    for (url, root) in [(origin.url(), stranger.ca()), (misnamed, origin.ca())] {
        let lab = Lab::start(&["--upstream", &url, "--upstream-ca", root]);
        let mut client = lab.connect();
        client.send("GET", "/v1/models", &[], "");
        assert!(origin.accept().head().is_err(), "the request was sent");
        assert!(client.message().unwrap().text().contains("invalid peer certificate"));
    }
}

#[cfg(unix)]
#[test]
fn run_and_check_use_a_throwaway_ca_and_leave_the_users_settings_alone() {
    let (home, user) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let stored = std::fs::read_to_string(run_in(home.path(), &["ca"]).stdout.trim()).unwrap();
    let roots = ["run", "run", "check"].map(|name| {
        let mut command = crate::harness::command(home.path());
        command.args([name, "--simulate", "--", "sh", "-c", "cp \"$SSL_CERT_FILE\" trusted.pem"]);
        command.env("HOME", user.path()).output().unwrap();
        std::fs::read_to_string(home.path().join("trusted.pem")).unwrap().replace('\r', "")
    });
    assert!(roots[0] != roots[1] && roots[1] != roots[2]);
    assert!(roots.iter().all(|bundle| !bundle.contains(&stored) && !bundle.contains("PRIVATE")));
    assert_eq!(user.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_preset_cannot_say_who_answers_or_who_may_connect() {
    let home = tempfile::tempdir().unwrap();
    for key in ["upstream", "listen", "token", "allow-host"] {
        let text = format!("{key} = 'llm.test'\n[[limit]]\nrpm = 1\n");
        std::fs::write(home.path().join("cloned.toml"), text).unwrap();
        // The second preset keeps it from running even if this check fails.
        let args = ["--listen", "0", "--preset", "cloned.toml", "--preset", "missing.toml"];
        let ran = run_in(home.path(), &args);
        assert!(
            ran.code == Some(2) && ran.stderr.contains("cloned.toml:1: unknown key"),
            "{ran:?}"
        );
    }
}

#[test]
fn a_foreign_page_is_refused_and_a_local_one_gets_cors_but_no_control() {
    let lab = Lab::simulated(&[]);
    let foreign = [
        ("origin", "https://evil.test"),
        ("origin", "null"),
        ("host", "evil.test"),
        ("sec-fetch-site", "cross-site"),
    ];
    for header in foreign {
        for target in [STATE, "/v1/models"] {
            assert_eq!(lab.connect().get(target, &[header]).status(), 403, "{header:?} {target}");
        }
    }
    let local = ("origin", "http://localhost:5173");
    assert_eq!(lab.connect().get(STATE, &[local]).status(), 403);
    let mut page = lab.connect();
    page.send("OPTIONS", CHAT, &[local, ("access-control-request-method", "POST")], "");
    assert_eq!(page.message().unwrap().status(), 204);
    assert_eq!(
        page.post(CHAT, &[local], &chat(9, false)).header("access-control-allow-origin"),
        Some(local.1)
    );
    assert_eq!(lab.state()["totals"]["attempts"], 1);
}

#[test]
fn the_token_is_needed_on_every_way_in_and_goes_no_further() {
    let origin = Origin::plain();
    let lab = Lab::start(&[
        "--token",
        "open-sesame",
        "--upstream",
        &origin.url(),
        "--watch",
        "llm.test",
        "--record",
        "run.jsonl",
    ]);
    let basic = ("proxy-authorization", "Basic dDpvcGVuLXNlc2FtZQ==");
    let wrong = [("proxy-authorization", "Basic dDp3cm9uZw=="), ("authorization", "Bearer wrong")];
    for headers in [&[][..], &wrong] {
        assert_eq!(lab.connect().tunnel("llm.test:443", headers), 407);
        assert_eq!(lab.connect().get("http://llm.test/", headers).status(), 407);
        for target in [STATE, "/v1/models", "/t/wrong/v1/models"] {
            assert_eq!(lab.connect().get(target, headers).status(), 401);
        }
    }
    assert_eq!(lab.connect().tunnel("llm.test:443", &[basic]), 200);
    assert!(lab.try_ctl(&["state"]).stderr.contains("--token"));
    lab.ctl(&["--token", "open-sesame", "state"]);

    let unwatched = format!("{}/v1/models", origin.url());
    for (target, headers) in [
        ("/t/open-sesame/v1/models", &[][..]),
        ("http://llm.test/v1/models", &[basic]),
        (&unwatched, &[basic]),
    ] {
        let mut client = lab.connect();
        client.send("GET", target, headers, "");
        let (mut server, request) = origin.request();
        assert_eq!((&*request.first_line, request.headers.len()), ("GET /v1/models HTTP/1.1", 1));
        server.respond(404, &[("connection", "close")], "no such thing as open-sesame");
        client.message().unwrap();
    }
    lab.outcomes("run.jsonl", 2);
    assert!(!std::fs::read_to_string(lab.path("run.jsonl")).unwrap().contains("sesame"));
}

#[test]
fn a_key_goes_only_where_the_app_meant_it_to() {
    let origin = Origin::plain();
    let url = format!("{}/v1", origin.url());
    let own_key = ["--upstream-key-env", "GATEWAY_KEY"];
    let cases = [
        (&[][..], "/llm.test", CHAT.to_owned(), None),
        (&[], "", format!("{CHAT}?key=in-query"), Some("Bearer in-header")),
        (&own_key, "/llm.test", CHAT.to_owned(), Some("Bearer the-gateways")),
    ];
    for (more, host, path, key) in cases {
        let args = [&["--upstream", &url, "--watch", "llm.test"], more].concat();
        let lab = Lab::start_with(
            Arc::new(tempfile::tempdir().unwrap()),
            &args,
            &[("GATEWAY_KEY", "the-gateways")],
        );
        let mut client = lab.connect();
        client.send(
            "POST",
            &format!("{host}{CHAT}?key=in-query"),
            &[("authorization", "Bearer in-header"), ("cookie", "a=b")],
            "{}",
        );
        let (_, request) = origin.request();
        assert_eq!(
            (&*request.first_line, request.header("authorization")),
            (&*format!("POST {path} HTTP/1.1"), key)
        );
        assert_eq!(request.header("cookie").is_some(), host.is_empty());
    }
}

#[test]
fn it_never_dials_itself() {
    let taken = Origin::plain();
    let (host, url) = (taken.host(), taken.url());
    drop(taken);
    let lab = Lab::start(&["--listen", &host, "--upstream", &url]);
    assert!(lab.post(CHAT, &chat(9, false)).text().contains("throttlelab's own port"));
    drop(lab);

    let origin = Origin::plain();
    let args = ["--listen", &host, "--upstream", &origin.url()];
    let lab =
        Lab::start_with(Arc::new(tempfile::tempdir().unwrap()), &args, &[("HTTP_PROXY", &url)]);
    let mut client = lab.connect();
    client.send("GET", "/v1/models", &[], "");
    assert_eq!(origin.request().1.first_line, "GET /v1/models HTTP/1.1");
}

#[test]
fn a_key_is_hidden_however_long_it_is_and_whatever_stands_beside_it() {
    let rig = Rig::plain();
    let (mut client, long) = (rig.lab.connect(), "PLANTED".repeat(100));
    let headers = [("api-key", &*long), ("cookie", "name=Zoë; session=PLANTED-cookie")];
    client.send("POST", &format!("{CHAT}?key=short"), &headers, "{}");
    rig.origin.request().0.respond(404, &[("x-request-id", &long)], "no PLANTED-cookie here");
    let end = rig.settled(1)[0].to_string();
    assert!(end.contains("no [redacted] here") && !end.contains("PLANTED"), "{end}");
    assert_eq!(recorded(&rig.lab.path("run.jsonl"), "begin")[0]["path"], CHAT);
}

/// A formula, markup, links and escape sequences.
pub const HOSTILE: &str =
    "=HYPERLINK(1);@A1\x1b[2J\u{9b}\u{202e}\0\u{ffff}\r\n# \"><script>]]>`|[a](//evil.test)";

/// An instance that has recorded, in `run.jsonl`, a key in every place where one can travel and
/// [`HOSTILE`] text in model names, errors and a mark.
pub fn plant() -> Lab {
    let origin = Origin::plain();
    let lab =
        Lab::start(&["--upstream", &origin.url(), "--record", "run.jsonl", "--record-bodies"]);
    let names = [
        "authorization",
        "api-key",
        "x-api-key",
        "x-goog-api-key",
        "ocp-apim-subscription-key",
        "cookie",
    ];
    let values = names.map(|name| format!("PLANTED-{name}"));
    let echo = format!("{HOSTILE} {} PLANTED-query sk-proj-PLANTED0123456789", values.join(" "));
    let prompt = "a confidential plan, quoted back";
    let headers: Vec<_> = names.into_iter().zip(values.iter().map(|value| &**value)).collect();

    let (mut client, mut server) = (lab.connect(), None);
    let error =
        json!({"error": {"message": format!("{echo} {prompt}"), "code": values[1]}}).to_string();
    for (status, reply) in
        [(429, &*error), (404, &error), (200, &COMPLETION.replace("stop", &values[2]))]
    {
        let body = json!({"model": format!("{HOSTILE} {}", values[0]), "messages": [{"content": values.join(" ")}, {"content": prompt}, {"content": "PLANTED-query sk-proj-PLANTED0123456789"}]});
        client.send("POST", &format!("{CHAT}?key=PLANTED-query"), &headers, &body.to_string());
        let server = server.get_or_insert_with(|| origin.accept());
        server.message().unwrap();
        server.respond(status, &[("x-request-id", &values[3]), ("retry-after", &values[4])], reply);
        assert_eq!(client.message().unwrap().text(), reply, "the app gets it as it came");
    }
    lab.ctl(&["mark", &HOSTILE.replace('\0', "")]);
    // A lowered limit makes a finding that names the model.
    lab.ctl(&["limit", "tpm", "1k"]);
    lab.ctl(&["fault", "limit-reduction"]);
    lab.ctl(&["drain"]);
    lab.post(CHAT, &json!({"model": HOSTILE, "max_tokens": 200}));
    lab.outcomes("run.jsonl", 4);
    lab
}

#[test]
fn no_key_and_no_escape_sequence_reaches_any_live_output() {
    let lab = plant();
    lab.wait_for_output(" 200 POST ");
    let metrics = lab.connect().get("/_throttlelab/metrics", &[]).text().to_owned();
    let shown = [
        lab.output(),
        lab.ctl(&["state"]),
        lab.ctl(&["report"]),
        lab.ctl(&["report", "--format", "text"]),
        metrics,
    ];
    for output in &shown {
        assert!(!output.contains("PLANTED") && !output.contains(['\x1b', '\u{9b}']), "{output}");
    }
    let recording = std::fs::read_to_string(lab.path("run.jsonl")).unwrap();
    assert!(!recording.contains("PLANTED"), "{recording}");
}

#[test]
fn an_error_that_quotes_the_prompt_is_recorded_without_it() {
    let (rig, prompt) = (Rig::plain(), "The patient in room nine has been told");
    for status in [429, 400] {
        let mut client = rig.lab.connect();
        let request = json!({"model": "m", "messages": [{"content": prompt}]});
        client.send("POST", CHAT, &[], &request.to_string());
        let error = json!({"error": {"message": format!("Dropped: {prompt}.")}}).to_string();
        rig.origin.request().0.respond(status, &[("connection", "close")], &error);
        assert_eq!(client.message().unwrap().text(), error);
    }
    let mut client = rig.lab.connect();
    client.send("POST", CHAT, &[], &json!({"stream": true, "input": prompt}).to_string());
    let error =
        json!({"error": {"code": "server_error", "message": format!("Dropped: {prompt}.")}});
    let stream = [("content-type", "text/event-stream")];
    rig.origin.request().0.respond(200, &stream, format!("data: {error}\n\n"));
    assert!(client.message().unwrap().text().contains(prompt));

    let ends = rig.settled(3);
    assert_eq!(ends[2]["refusal"]["message"], "Dropped: [prompt].");
    assert_eq!([&ends[0]["refusal"]["message"], &ends[1]["error"]], ["Dropped: [prompt]."; 2]);
}

#[test]
fn a_presets_keys_and_mocks_are_not_recorded() {
    let lab = Lab::simulated(&["--record", "run.jsonl"]);
    let preset = r#"
        [[fault]]
        name = "overloaded"
        header = { api-key = "hush-0123456789" }
        [[mock]]
        path = "/elsewhere"
        body = "hush-reply"
        [[at]]
        time = "1h"
        fault = { name = "credit", url = "https://*.llm.test/*?key=hush-9876543210" }"#;
    std::fs::write(lab.path("keyed.toml"), preset).unwrap();
    lab.ctl(&["preset", "keyed.toml"]);
    let keyed = lab.connect().post(CHAT, &[("api-key", "hush-0123456789")], &chat(9, false));
    assert_eq!((keyed.status(), lab.post(CHAT, &chat(9, false)).status()), (503, 200));
    lab.outcomes("run.jsonl", 2);
    let kept = std::fs::read_to_string(lab.path("run.jsonl")).unwrap() + &lab.state().to_string();
    assert!(kept.contains("?key=[redacted]") && !kept.contains("hush"), "{kept}");
}
