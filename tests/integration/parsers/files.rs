//! Files that people write, damaged at random or made huge: each loads, or its name is given.

use std::fs;

use proptest::prelude::*;
use tempfile::TempDir;
use throttlelab::config::{ConfigError, DevProxy, Document, Imported, import_azure, parse_preset};
use throttlelab::tui::{Capabilities, Keymap, Theme};

use super::damaged;
use crate::harness::seeded;

const FILES: [(&str, &str); 6] = [
    (
        "devproxyrc.json",
        r#"{"urlsToWatch": ["!https://a.test/up", "https://a.test/*"], "port": 8000, "plugins": [
          {"name": "RetryAfterPlugin"}, {"name": "LatencyPlugin", "configSection": "slow"},
          {"name": "GenericRandomErrorPlugin", "configSection": "random"},
          {"name": "RateLimitingPlugin", "configSection": "calls"},
          {"name": "LanguageModelRateLimitingPlugin", "configSection": "tokens"},
          {"name": "MockResponsePlugin"}],
          "slow": {"minMs": 5, "maxMs": 9}, "random": {"errorsFile": "errors.yaml", "rate": 30},
          "calls": {"rateLimit": 10, "costPerRequest": 2, "warningThresholdPercent": 80},
          "tokens": {"promptTokenLimit": 500, "resetTimeWindowSeconds": 60}} // end"#,
    ),
    (
        "errors.yaml",
        "base: &base {statusCode: 429}\nerrors:\n- request: {url: 'https://a.test/*'}\n  \
         responses:\n  - <<: *base\n    headers: [{name: Retry-After, value: '@dynamic=7'}]\n",
    ),
    (
        "mocks.json",
        r#"{"mocks": [{"request": {"url": "https://a.test/1", "nth": 2},
          "response": {"statusCode": 201, "body": {"id": [1, "x"]}}}]}"#,
    ),
    (
        "deployments.json",
        r#"[{"name": "chat", "sku": {"name": "GlobalStandard", "capacity": 10}, "properties": {
          "model": {"name": "gpt-4.1"}, "rateLimits": [{"key": "request", "renewalPeriod": 10,
          "count": 10}, {"key": "token", "renewalPeriod": 60, "count": 10000}]}}]"#,
    ),
    ("keys.toml", "slow-down = \"f5\"\nrecord = [\"ctrl-r\", \"alt-0\"]\nrestart = []\n"),
    ("mine.toml", "base = \"dark\"\naccent = \"#ff8800 bold\"\nselection = \"white on 33\"\n"),
];

/// Loads the file called `name` with `bytes` in it, beside sound copies of the others.
fn load(name: &str, bytes: &[u8]) -> Result<(), ConfigError> {
    let folder = TempDir::new().unwrap();
    for (name, text) in FILES {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let (folder, file) = (folder.path(), folder.path().join(name));
    fs::write(&file, bytes).unwrap();
    // What is imported without complaint must be a sound preset.
    let is_a_preset = |imported: Imported| _ = parse_preset(&imported.text(), "x", "x").unwrap();
    match name {
        "keys.toml" => Keymap::load(folder).map(drop),
        "mine.toml" => {
            Theme::choose(file.to_str(), folder, Capabilities::described_by(|_| None)).map(drop)
        }
        "deployments.json" => import_azure(&[Document::read_as(&file, &file)?]).map(is_a_preset),
        _ => DevProxy { file: folder.into(), ..DevProxy::default() }.translate().map(is_a_preset),
    }
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn a_damaged_file_loads_or_is_named(
        (choice, bytes) in damaged(FILES.map(|(_, text)| text.into()).into()),
    ) {
        if let Err(ConfigError(error)) = load(FILES[choice % FILES.len()].0, &bytes) {
            prop_assert!(FILES.iter().any(|(name, _)| error.contains(name)), "{error}");
        }
    }
}

#[test]
fn the_sound_files_load_and_one_of_too_many_values_is_refused_unparsed() {
    for (name, text) in FILES {
        load(name, text.as_bytes()).unwrap();
    }
    let values = "1,".repeat(1_000_001);
    let json = load("mocks.json", format!("[{values}]").as_bytes()).unwrap_err();
    let toml = parse_preset(&format!("a = [{values}]"), "x", "x").unwrap_err();
    for ConfigError(error) in [json, toml] {
        assert!(error.contains("more than 2,000,000 values and signs"), "{error}");
    }
}
