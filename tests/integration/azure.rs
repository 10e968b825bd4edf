//! Azure's lists of deployments and usages, imported.

use std::sync::Arc;

use serde_json::{Value, json};
use tempfile::TempDir;
use throttlelab::config::parse_preset;
use throttlelab::traffic::{Limit, Settings};

use crate::harness::origin::{COMPLETION, Origin};
use crate::harness::{Lab, Ran, chat, run_in};

fn deployment(name: &str, sku: &str, model: &str, capacity: u32, rates: Option<[f64; 3]>) -> Value {
    let rates = rates.map(|[requests, seconds, tokens]| {
        json!([
            {"key": "request", "renewalPeriod": seconds, "count": requests, "minCount": null},
            {"key": "token", "renewalPeriod": 60.0, "count": tokens},
        ])
    });
    json!({
        "id": format!("/subscriptions/0/resourceGroups/g/providers/Microsoft.CognitiveServices/accounts/east/deployments/{name}"),
        "name": name,
        "sku": {"name": sku, "capacity": capacity},
        "properties": {"model": {"name": model, "version": "1"}, "rateLimits": rates, "scaleSettings": null},
    })
}

fn deployments() -> Value {
    json!([
        deployment("chat", "GlobalStandard", "gpt-4.1", 10, Some([10.0, 10.0, 10_000.0])),
        deployment("jobs", "GlobalStandard", "gpt-4.1", 20, Some([20.0, 60.0, 20_000.0])),
        deployment("night", "GlobalBatch", "gpt-4.1", 900, None),
        deployment("steady", "GlobalProvisionedManaged", "gpt-4o", 15, None),
        deployment("think", "DataZoneStandard", "o3-mini", 2, None),
    ])
}

fn usages() -> Value {
    let usage = |name, label, limit| json!({"name": {"value": name, "localizedValue": label}, "unit": "Count", "currentValue": 31.0, "limit": limit});
    json!({"value": [
        usage("OpenAI.S0.AccountCount", "Accounts", 30.0),
        usage("OpenAI.GlobalStandard.gpt4.1", "Tokens Per Minute (thousands) - gpt-4.1", 450.0),
        usage("OpenAI.Standard.gpt4.1", "Tokens Per Minute (thousands) - gpt-4.1", 7.0),
        usage("OpenAI.DataZoneStandard.o3-mini", "Requests Per Minute - o3-mini", 9.0),
    ]})
}

fn import(lists: &[Value]) -> Ran {
    let home = TempDir::new().unwrap();
    let names: Vec<String> = (0..lists.len()).map(|index| format!("{index}.json")).collect();
    for (name, list) in names.iter().zip(lists) {
        std::fs::write(home.path().join(name), format!("{list:#}")).unwrap();
    }
    run_in(
        home.path(),
        &["import"].into_iter().chain(names.iter().map(String::as_str)).collect::<Vec<_>>(),
    )
}

fn settings(lists: &[Value]) -> Settings {
    parse_preset(&import(lists).stdout, "p", "p").unwrap().1
}

#[test]
fn each_deployment_gets_its_rates_window_and_pool() {
    let shown = |limit: &Limit| {
        let window = limit.window.map(|window| window.to_string()).unwrap_or_default();
        [&*limit.id, &limit.amounts(), &window, limit.pool.as_deref().unwrap_or_default()].join("|")
    };
    let both = settings(&[deployments(), usages()]);
    let expected = [
        "chat|60 RPM, 10k TPM|10s|OpenAI.GlobalStandard.gpt4.1",
        "jobs|20 RPM, 20k TPM|60s|OpenAI.GlobalStandard.gpt4.1",
        "steady|15 PTU||",
        "think|2 RPM, 20k TPM||",
    ];
    assert_eq!(both.limits.iter().map(shown).collect::<Vec<_>>(), expected);
    assert_eq!((both.pools.len(), both.pools[0].tpm.0), (1, 450_000));
    assert_eq!(both.limits[2].tpm_per_ptu.unwrap().0, 2_500);
    assert_eq!(settings(&[usages(), json!({"value": deployments()})]), both);
    assert_eq!(settings(&[deployments()]).pools[0].tpm.0, 30_000);
}

#[test]
fn namesakes_in_two_resources_are_told_apart_by_host() {
    let east = deployments()[0].clone();
    let west = serde_json::from_str(&east.to_string().replace("east", "west")).unwrap();
    let limits = settings(&[east.clone(), west, east]).limits;
    let hosts: Vec<_> =
        limits.iter().map(|limit| format!("{} {}", limit.id, limit.selector.host)).collect();
    assert_eq!(hosts, ["east/chat east.*", "west/chat west.*"]);
}

#[test]
fn output_that_holds_no_limit_says_why() {
    let capacities = json!({"value": [{"name": "GlobalStandard", "properties": {"model": {"name": "gpt-4.1"}, "availableCapacity": 420}}]});
    let cases = [
        (capacities, "neither your traffic nor a limit in force"),
        (usages(), "quota but no deployment"),
        (json!([]), "no deployment"),
        (json!({"error": {"message": "No such group"}}), "No such group"),
    ];
    for (list, expected) in cases {
        let ran = import(&[list]);
        assert!(
            ran.code == Some(2) && ran.stdout.is_empty() && ran.stderr.contains(expected),
            "{ran:?}"
        );
    }
}

#[test]
fn expected_limits_refuse_nothing_and_are_what_the_upstream_is_compared_with() {
    let (origin, home) = (Origin::plain(), Arc::new(TempDir::new().unwrap()));
    std::fs::write(home.path().join("mine.toml"), import(&[deployments(), usages()]).stdout)
        .unwrap();
    let rules = |status, headers: &[(&str, &str)], body: &str| {
        let args = ["--upstream", &origin.url(), "--preset", "mine.toml", "--no-enforce"];
        let lab = Lab::start_with(home.clone(), &args, &[]);
        let mut client = lab.connect();
        let (path, too_large) = ("/openai/deployments/chat/chat/completions", chat(50_000, false));
        client.send("POST", path, &[], &too_large.to_string());
        origin.request().0.respond(status, headers, body);
        let reply = client.message().unwrap();
        assert_eq!((reply.status(), reply.header(headers[0].0)), (status, Some(headers[0].1)));
        let report = lab.connect().get("/_throttlelab/report", &[]).json();
        let findings = report["findings"].as_array().unwrap().iter();
        findings
            .filter(|it| it["severity"] == "info")
            .map(|it| it["rule"].clone())
            .collect::<Vec<_>>()
    };
    let limits =
        |tokens| [("x-ratelimit-limit-tokens", tokens), ("x-ratelimit-limit-requests", "10")];
    assert_eq!(rules(200, &limits("10000"), COMPLETION), [""; 0]);
    assert_eq!(rules(200, &limits("6000"), COMPLETION), ["limit-below-configured"]);
    let refusal =
        r#"{"error":{"code":"429","message":"Requests have exceeded token rate limit."}}"#;
    assert_eq!(rules(429, &[("retry-after", "9")], refusal), ["uneven-quota"]);
}
