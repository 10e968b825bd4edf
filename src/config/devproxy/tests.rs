use std::fs;

use serde_json::{Value, json};

use super::*;
use crate::config::parse_preset;
use crate::traffic::Settings;

const ERRORS: &str = r#"{"errors": [{"request": {"url": "https://shop.test/*"}, "responses": [
    {"statusCode": 429, "headers": [{"name": "Retry-After", "value": "@dynamic=7"}], "body": {"a": "y", "b": true}}]}]}"#;

/// The first of `files` is the main one. All are in a folder of their own, beside a secret.
fn load(files: &[(&str, &str)]) -> Result<(Settings, String), String> {
    let outside = tempfile::tempdir().unwrap();
    let folder = outside.path().join("config");
    fs::write(outside.path().join("secret.json"), ERRORS).unwrap();
    for (name, text) in files {
        fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
        fs::write(folder.join(name), text).unwrap();
    }
    #[cfg(unix)]
    std::os::unix::fs::symlink("../secret.json", folder.join("link.json")).unwrap();
    let config = DevProxy { file: folder.join(files[0].0), ..DevProxy::default() };
    let imported = config.translate().map_err(|error| error.0)?;
    let settings = parse_preset(&imported.text(), "p", "p").unwrap().1;
    assert_eq!(Settings { presets: Vec::new(), ..settings.clone() }, imported.settings);
    Ok((settings, imported.notes.join("\n")))
}

fn config(plugin: &str, section: Value) -> Value {
    let mut config = json!({"plugins": [{"name": plugin, "configSection": "it"}], "urlsToWatch": ["https://shop.test/*"]});
    config["it"] = section;
    config
}

fn with_errors(config: &Value, errors: &str) -> Result<(Settings, String), String> {
    load(&[("rc.json", &config.to_string()), ("errors.json", errors)])
}

#[test]
fn every_form_of_file_reads_the_same() {
    let clean = with_errors(&config(plugins::RANDOM_ERRORS, json!({"rate": 30})), ERRORS).unwrap();
    assert_eq!(clean.1, "");
    let jsonc = "\u{feff}// Ours\r\n{\"$schema\": \"http://localhost:1/\", \"PLUGINS\": [\r\n\
        {\"Name\": \"GenericRandomErrorPlugin\", \"enabled\": \"True\", \"configSection\": \"A:B\",},\
        {\"name\": \"LatencyPlugin\", \"enabled\": false}], /* both */\r\n\
        \"urlstowatch\": [\"https://shop.test/*\",], \"a\": {\"b\": {\"Rate\": \"30\", \"errorsFile\": \"sub\\\\e.YML\"}}}";
    let yaml = "low: &low {rate: 5, errorsFile: ~appFolder/presets/shop/errors.json}\nhigh: &high {rate: 30.0}\n\
        plugins:\n- {name: GenericRandomErrorPlugin, enabled: y, configSection: it}\n\
        urlsToWatch: ['https://shop.test/*']\nit:\n  <<: [*low, *high]\n---\nplugins: []\n";
    let yaml_errors = "base: &base {a: 1, b: yes}\nerrors:\n- request: {url: 'https://shop.test/*'}\n  responses:\n  \
        - statusCode: 429\n    headers: [{name: retry-after, value: '@Dynamic=7'}, {name: Content-Length, value: 9}]\n    \
        body: {<<: *base, a: y}\n";
    assert_eq!(load(&[("rc.jsonc", jsonc), ("sub/e.YML", yaml_errors)]).unwrap(), clean);
    assert_eq!(load(&[("rc.yaml", yaml), ("errors.json", ERRORS)]).unwrap(), clean);
}

#[test]
fn no_file_outside_the_configs_folder_is_read() {
    let mut names = vec!["../secret.json", "~dataFolder/../secret.json", "sub/../../secret.json"];
    names.extend(cfg!(unix).then_some("link.json"));
    for name in names {
        let body = json!({"errors": [{"request": {"url": "*"}, "responses": [{"body": format!("@{name}")}]}]});
        for section in [json!({"errorsFile": name}), json!({})] {
            let main = config(plugins::RANDOM_ERRORS, section).to_string();
            let files = [("rc.json", &*main), ("errors.json", &body.to_string()), ("sub/x", "")];
            assert!(load(&files).unwrap_err().contains("outside this config's folder"), "{name}");
        }
    }
}

#[test]
fn a_body_that_a_terminal_would_act_on_is_printed_as_base64() {
    let main = config(plugins::RANDOM_ERRORS, json!({})).to_string();
    let errors = r#"{"errors": [{"request": {"url": "*"}, "responses": [{"body": "@a"}, {"body": "@b"}, {"body": "c"}]}]}"#;
    let (escape, text) = ("\x1b[2J\u{9b}", "a\t'''\r\n\"\"\"\\\n");
    let (settings, _) =
        load(&[("rc.json", &main), ("errors.json", errors), ("a", escape), ("b", text)]).unwrap();
    let choices = &settings.faults[0].case[0].replies.one_of;
    let replies: Vec<_> = choices.iter().map(|choice| &choice.reply).collect();
    assert_eq!(replies.iter().map(|reply| &*reply.body).collect::<Vec<_>>(), ["", text, "\"c\""]);
    assert_eq!((replies[0].bytes(), replies[0].status), (escape.into(), Some(400)));
}

#[test]
fn a_body_that_is_one_placeholder_names_no_file() {
    let main = config(plugins::MOCKS, json!({})).to_string();
    let mocks =
        r#"{"mocks": [{"request": {"url": "*"}, "response": {"body": "@request.body.id"}}]}"#;
    let (settings, notes) = load(&[("rc.json", &main), ("mocks.json", mocks)]).unwrap();
    assert_eq!(settings.mocks[0].case[0].replies.only.body, "\"@request.body.id\"");
    assert!(notes.contains("sent as they are written"), "{notes}");
}

#[test]
fn a_body_fragment_is_not_asked_of_a_get() {
    let main = config(plugins::RANDOM_ERRORS, json!({}));
    let asked = |method: Value| {
        let request = json!({"url": "*", "method": method, "bodyFragment": "rush"});
        let errors = json!({"errors": [{"request": request, "responses": [{}]}]});
        let (settings, _) = with_errors(&main, &errors.to_string()).unwrap();
        let cases = settings.faults[0].case.iter();
        cases.map(|case| case.selector.to_string()).collect::<Vec<_>>()
    };
    assert_eq!(asked(json!("get")), ["GET *"]);
    assert_eq!(asked(json!("PUT")), ["PUT * with `rush` in the body"]);
    assert_eq!(asked(Value::Null), ["GET *", "* with `rush` in the body"]);
}

#[test]
fn a_broken_file_is_an_error_that_names_the_place() {
    let errors = |section, errors| with_errors(&config(plugins::RANDOM_ERRORS, section), errors);
    let custom = config("RateLimitingPlugin", json!({"whenLimitExceeded": "custom"}));
    let cases = [
        (errors(json!({"errorsFile": "gone.json"}), ""), "rc.json: it.errorsFile: cannot read"),
        (errors(json!({"rate": 0.5}), ERRORS), "it.rate: expected a whole number"),
        (errors(json!({}), "{\n\"errors\": [}"), "errors.json:2: this is not JSON"),
        (errors(json!({}), " "), "errors.json is empty"),
        (errors(json!({}), r#"{"responses": []}"#), "early Dev Proxy versions"),
        (
            errors(json!({}), r#"{"errors": [{"responses": []}]}"#),
            "errors[0].request.url: this key is missing",
        ),
        (
            errors(json!({}), &ERRORS.replace("429", "42")),
            "errors[0].responses[0].statusCode: expected",
        ),
        (errors(json!({}), &ERRORS.replace("Retry-", "Retry ")), "HTTP does not allow"),
        (with_errors(&custom, ""), "rate-limit-response.json"),
        (with_errors(&config(plugins::MOCKS, json!({})), ""), "mocks.json"),
        (load(&[("rc.yaml", "plugins:\n  - name: [\n")]), "rc.yaml:"),
        (load(&[("errors.json", ERRORS)]), "this is a data file"),
        (load(&[("rc.json", r#"{"plugins": [{"name": "LatencyPlugin"}]}"#)]), "no URL to watch"),
    ];
    for (result, expected) in cases {
        let message = result.unwrap_err();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn traps_and_skipped_plugins_are_pointed_out_and_the_rest_loads() {
    let config = json!({
        "plugins": [
            {"name": "DevToolsPlugin"},
            {"name": "latencyplugin"},
            {"name": plugins::RANDOM_ERRORS, "configSection": "typo"},
            {"name": "RateLimitingPlugin", "configSection": "limit"},
            {"name": "RetryAfterPlugin"},
        ],
        "urlsToWatch": ["https://shop.test/*", "!https://shop.test/up", "other.test"],
        "rate": 90,
        "ipAddress": "0.0.0.0",
        "record": false,
        "limit": {"rateLimit": 10, "resetTimeWindow": 5},
    });
    let (settings, notes) = with_errors(&config, ERRORS).unwrap();
    assert_eq!(settings.faults[0].share, Some(Share::percent(50)));
    assert_eq!((settings.limits[0].order, settings.holds[0].order), (Some(4), Some(5)));
    let expected = [
        "rate: ignored",
        "ipAddress: ignored",
        "urlsToWatch[1]: `!https://shop.test/up` excludes nothing",
        "urlsToWatch[2]: `other.test` matches no URL",
        "there is no section `typo`",
        "did you mean `resetTimeWindowSeconds`?",
        "half as many requests fit",
        "list it first",
        "DevToolsPlugin, latencyplugin (spell it LatencyPlugin)",
    ];
    assert_eq!(notes.lines().count(), expected.len(), "{notes}");
    for (note, expected) in notes.lines().zip(expected) {
        assert!(note.contains(expected), "{note}");
    }
}
