//! `report`, in each format.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;
use throttlelab::config::{parse_preset, preset_toml};
use throttlelab::recording::Reader;

use crate::harness::{CHAT, Lab, Ran, chat, run_in};
use crate::safety::{HOSTILE, plant};

const RECORDING: &str = include_str!("../fixtures/recording-v1.jsonl");
const PRESET: &str = include_str!("../fixtures/preset-v1.toml");

/// A folder with `text` as `run.jsonl`.
fn holding(text: &str) -> TempDir {
    let home = TempDir::new().unwrap();
    fs::write(home.path().join("run.jsonl"), text).unwrap();
    home
}

fn try_report(home: &TempDir, options: &[&str]) -> Ran {
    run_in(home.path(), &[&["report", "run.jsonl"], options].concat())
}

fn report(home: &TempDir, options: &[&str]) -> String {
    let ran = try_report(home, options);
    assert_eq!(ran.code, Some(0), "{ran:?}");
    ran.stdout
}

fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

/// The named columns of each row, joined by spaces.
fn columns(csv: &str, names: &[&str]) -> Vec<String> {
    let mut reader = csv::Reader::from_reader(csv.as_bytes());
    let rows =
        reader.deserialize::<std::collections::HashMap<String, String>>().map(Result::unwrap);
    rows.map(|row| names.iter().map(|name| &*row[*name]).collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn a_version_1_recording_opens_whole_and_gives_its_figures() {
    let home = holding(RECORDING);
    let events = Reader::open(&home.path().join("run.jsonl")).unwrap();
    let rewritten: Vec<Value> = events.map(|event| json!(event.unwrap())).collect();
    let stored: Vec<Value> = RECORDING.lines().skip(1).map(parsed).collect();
    assert_eq!(rewritten, stored, "no field is dropped or changed");

    let figures = parsed(&report(&home, &["--format", "json"]));
    let expected = json!({
        "verdict": "fail", "attempts": 7, "calls": 5, "lost_calls": 1, "first_try_throttled": 0.6,
        "success_rate": 0.8, "causes": {"tokens-rate": 2, "overloaded": 1}, "waiting_ms": 373,
        "attempts_per_call": {"1": 3, "2": 2}, "truncated_replies": 1,
        "tokens": {"input": 40, "output": 80, "reserved": 500, "cached": 0, "estimated": false},
        "time_to_success_ms": {"p50": 67, "p95": 815, "p99": 815, "max": 815},
    });
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(figures[name], *value, "{name}");
    }
    assert_eq!(figures["findings"][0]["rule"], "early-retry");
}

#[test]
fn a_version_1_preset_loads_with_every_key() {
    fn keys(value: &toml::Value, path: &str, found: &mut BTreeSet<String>) {
        value.as_array().into_iter().flatten().for_each(|item| keys(item, path, found));
        for (key, value) in value.as_table().into_iter().flatten() {
            found.insert(format!("{path}.{key}"));
            keys(value, &format!("{path}.{key}"), found);
        }
    }
    let (description, settings) = parse_preset(PRESET, "all", "all.toml").unwrap();
    let [written, kept] = [PRESET, &preset_toml(&description, &settings)].map(|text| {
        let mut found = BTreeSet::new();
        keys(&toml::from_str(text).unwrap(), "", &mut found);
        found
    });
    assert_eq!(written, kept);
    let amounts =
        "60 RPM, 30k TPM, 20k ITPM, 8k OTPM, 1k RPD, 1.5M TPD, 4 in flight, 10k ramp, $5.00 spend";
    assert_eq!(settings.limits[0].amounts(), amounts);
    let lab = Lab::simulated(&[
        "--preset",
        concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/preset-v1.toml"),
    ]);
    assert_eq!(lab.post(CHAT, &chat(9, false)).text(), "short and stout");
}

#[test]
fn the_live_report_and_the_recordings_are_equal() {
    let lab = Lab::simulated(&["--record", "run.jsonl", "--rpm", "600", "--tpm", "2k"]);
    lab.ctl(&["fault", "stream-cut", "--count", "1"]);
    for cap in [50, 50, 1_500, 1_500, 1_500, 3] {
        lab.post(CHAT, &chat(cap, cap < 100));
    }
    lab.ctl(&["mark", "half way"]);
    lab.outcomes("run.jsonl", 6);
    // A report depends on the time, so the recording is cut where each was taken.
    for (index, format) in ["json", "text"].into_iter().enumerate() {
        let live = lab.ctl(&["report", "--format", format]);
        let recording = crate::harness::wait_for("the report's tick", || {
            let text = fs::read_to_string(lab.path("run.jsonl")).unwrap();
            (text.matches("{\"tick\"").count() > index && text.ends_with('\n')).then_some(text)
        });
        assert_eq!(report(&holding(&recording), &["--format", format]), live);
        assert!(live.contains("tokens-rate") && live.contains("half way"));
    }
}

#[test]
fn after_a_kill_everything_but_a_torn_last_line_opens() {
    let lab = Lab::simulated(&["--record", "run.jsonl"]);
    (0..5).for_each(|index| _ = lab.post(CHAT, &chat(50 + index, false)));
    lab.outcomes("run.jsonl", 5);
    let home = lab.home.clone();
    drop(lab);
    assert_eq!(parsed(&report(&home, &["-f", "json"]))["succeeded_calls"], 5);

    let whole = fs::read_to_string(home.path().join("run.jsonl")).unwrap();
    let torn = holding(&whole[..whole.rfind("{\"end\"").unwrap() + 40]);
    let ran = try_report(&torn, &["-f", "json"]);
    let figures = parsed(&ran.stdout);
    assert_eq!([&figures["attempts"], &figures["succeeded_calls"]], [5, 4]);
    assert!(ran.stderr.contains("last line is incomplete"), "{ran:?}");
    assert_eq!(
        columns(&report(&torn, &["-f", "csv"]), &["attempt", "status"])[3..],
        ["4 200", "5 "]
    );
}

#[test]
fn a_reset_starts_the_figures_over_and_says_so() {
    let lab = Lab::simulated(&["--record", "run.jsonl"]);
    lab.post(CHAT, &chat(50, false));
    lab.ctl(&["reset"]);
    lab.post(CHAT, &chat(50, false));
    lab.outcomes("run.jsonl", 2);
    let ran = try_report(&lab.home, &["-f", "json"]);
    assert!(parsed(&ran.stdout)["attempts"] == 1 && ran.stderr.contains("leave out 1 attempt"));
    assert_eq!(columns(&report(&lab.home, &["-f", "csv"]), &["attempt"]), ["1", "2"]);
}

#[test]
fn csv_and_har_list_each_attempt_with_its_call_and_try() {
    let home = holding(RECORDING);
    let expected = ["1 1 200", "2 1 429", "2 2 200", "4 1 200", "5 1 503", "5 2 200", "7 1 429"];
    let csv = report(&home, &["--format", "CSV"]);
    assert_eq!(columns(&csv, &["call", "try", "status"]), expected);
    assert_eq!(
        columns(&csv, &["origin", "cause", "wait_ms", "total_ms"])[4],
        "fault overloaded 1000 18.555"
    );

    let har = parsed(&report(&home, &["--format", "har"]));
    let entries = har["log"]["entries"].as_array().unwrap();
    let brief = |entry: &Value| {
        let ours = &entry["_throttlelab"];
        format!("{} {} {}", ours["call"], ours["try"], entry["response"]["status"])
    };
    assert_eq!(entries.iter().map(brief).collect::<Vec<_>>(), expected);
    assert_eq!(entries[0]["request"]["url"], "https://llm.test/v1/chat/completions");
    assert_eq!(entries[0]["timings"], json!({"send": 0.0, "wait": 66.388, "receive": 0.21}));
}

#[test]
fn support_quotes_the_providers_refusals_and_headers_and_none_of_ours() {
    let home = holding(RECORDING);
    let text = report(&home, &["--support"]);
    insta::assert_snapshot!(text);
    assert!(!text.contains("30000") && !text.contains("overloaded") && !text.contains("busy"));
    let json = parsed(&report(&home, &["--support", "--format", "json"]));
    let example = &json["targets"][0]["groups"][0]["examples"][0];
    assert_eq!(
        [&example["refusal"]["request_id"], &example["success"]["request_id"]],
        ["req_2", "req_1"]
    );
    assert_eq!(json["own_refusals"], json!({"limit": 1, "fault": 1}));
}

#[test]
fn the_page_has_its_charts_after_its_findings_and_fetches_nothing() {
    let page = report(&holding(RECORDING), &["--format", "html"]);
    let parts = [
        "early-retry",
        "Attempts and refusals",
        "Attempts for each call",
        "Refusals by cause",
        "limit 6k TPM, far above",
    ];
    assert!(parts.map(|part| page.find(part).expect(part)).is_sorted());
    assert!(
        ["<script", "src=", "href=", "url(", "@import", "NaN"]
            .iter()
            .all(|text| !page.contains(text))
    );
}

#[test]
fn an_empty_run_reports_in_every_format() {
    let home = holding(RECORDING.lines().next().unwrap());
    for format in ["text", "json", "markdown", "html", "junit"] {
        assert!(report(&home, &["-f", format]).contains("no request reached"), "{format}");
    }
    assert_eq!(parsed(&report(&home, &["-f", "har"]))["log"]["entries"], json!([]));
    assert_eq!(report(&home, &["-f", "csv"]).lines().count(), 1);
    assert!(report(&home, &["--support"]).contains("nothing to send"));
}

#[test]
fn output_goes_to_a_file_but_never_over_a_recording() {
    let home = holding(RECORDING);
    let path = |name| home.path().join(name);
    assert_eq!(report(&home, &["--output", "run.HTML"]), "");
    assert!(fs::read_to_string(path("run.HTML")).unwrap().starts_with("<!doctype html>"));
    fs::hard_link(path("run.jsonl"), path("link.csv")).unwrap();
    for name in ["run.jsonl", "link.csv"] {
        let ran = try_report(&home, &["--output", name]);
        assert!(ran.code == Some(2) && ran.stderr.contains("never overwritten"), "{ran:?}");
    }
    assert_eq!(fs::read_to_string(path("run.jsonl")).unwrap(), RECORDING);

    report(&home, &["-o", "prompts.har"]);
    #[cfg(unix)]
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&path("prompts.har").metadata().unwrap()) & 0o777,
        0o600
    );
}

#[test]
fn a_recording_is_read_from_standard_input_and_named_so() {
    let home = holding(&RECORDING.replacen("{\"end\"", "{\"edn\"", 1));
    for command in ["report", "whatif", "import"] {
        let ran = std::process::Command::new(env!("CARGO_BIN_EXE_throttlelab"))
            .args([command, "-"])
            .env("THROTTLELAB_HOME", home.path())
            .stdin(fs::File::open(home.path().join("run.jsonl")).unwrap())
            .output()
            .unwrap();
        let message = String::from_utf8(ran.stderr).unwrap();
        assert!(message.contains("standard input:5: this line is damaged"), "{message}");
    }
}

#[test]
fn a_damaged_line_is_named_and_leaves_no_half_of_an_export() {
    let home = holding(&RECORDING.replacen("{\"end\"", "{\"edn\"", 1));
    let ran = try_report(&home, &["-o", "run.csv"]);
    assert!(ran.code == Some(2) && ran.stderr.contains(": this line is damaged"), "{ran:?}");
    assert!(!home.path().join("run.csv").exists());

    fs::write(home.path().join("run.csv"), "an earlier export").unwrap();
    assert_eq!(try_report(&home, &["-o", "run.csv"]).code, Some(2));
    assert_eq!(fs::read_to_string(home.path().join("run.csv")).unwrap(), "an earlier export");
}

#[test]
fn no_format_holds_a_key_or_acts_on_text_from_traffic() {
    let lab = plant();
    let formats = ["text", "json", "markdown", "html", "junit", "har", "csv"];
    let reports = formats.map(|format| (format, report(&lab.home, &["-f", format])));
    let support = ["text", "json"].map(|f| ("support", report(&lab.home, &["--support", "-f", f])));
    let other = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/recording-v1.jsonl");
    let compared = ["text", "json", "markdown"]
        .map(|f| (f, run_in(lab.home.path(), &["compare", other, "run.jsonl", "-f", f]).stdout));
    let code = regex::Regex::new("`[^`\n]*`").unwrap();

    for (format, output) in reports.iter().chain(&support).chain(&compared) {
        let holds_none = |text: &str, parts: &[&str]| {
            assert_eq!(parts.iter().find(|part| text.contains(**part)), None, "{format}: {output}");
        };
        assert!(output.contains("HYPERLINK"), "the hostile text reaches {format}: {output}");
        holds_none(output, &["PLANTED", "\x1b", "\0", "\r", "\u{9b}", "\u{202e}"]);
        match *format {
            "html" => holds_none(output, &["<script", "<img"]),
            "junit" => holds_none(output, &["<script", "]]>", "\u{ffff}"]),
            "markdown" => {
                let live = code.replace_all(output, "").replace("\\<", "").replace("\\]", "");
                holds_none(&live, &["<", "](", "evil.test", "@", "\n# "]);
            }
            "csv" => {
                let cells =
                    output.split([',', ';', '\n']).map(|cell| cell.trim_matches(['"', ' ']));
                assert_eq!(cells.filter(|cell| cell.starts_with(['=', '+', '-', '@'])).count(), 0);
            }
            "json" | "har" => assert!(parsed(output).to_string().contains(&HOSTILE[..10])),
            "support" => holds_none(output, &["confidential"]),
            _ => {}
        }
    }
}
