use base64::Engine;

use super::*;
use crate::traffic::{Finish, Usage};

/// Every generating route, plain and streamed.
fn routes() -> impl Iterator<Item = (&'static str, bool)> {
    let plain = [CHAT, AZURE_CHAT, COMPLETIONS, RESPONSES, MESSAGES, GEMINI];
    STREAMS.map(|path| (path, true)).into_iter().chain(plain.map(|path| (path, false)))
}

fn round_trip(path: &str, body: &Value) -> (u64, Option<Finish>) {
    let played = play(path, body);
    let read = metered(api_of(path), played.content_type, &played.text);
    let unestimated = body.get("tools").filter(|_| api_of(path) == Api::ChatCompletions);
    let tools = unestimated.map_or(0, |tools| crate::api::tokens_in(tools.to_string().len()));
    let input = facts(path, body).input_estimate + tools;
    let usage = Usage { input, output: played.tokens, ..Usage::default() };
    assert_eq!((read.usage, read.truncated, read.error_text), (Some(usage), false, None), "{path}");
    (played.tokens, read.finish)
}

fn capped(cap: u64, stream: bool) -> Value {
    json!({"stream": stream, "max_tokens": cap, "max_output_tokens": cap, "generationConfig": {"maxOutputTokens": cap}})
}

#[test]
fn the_meter_reads_back_what_was_simulated() {
    for (path, stream) in routes() {
        let (tokens, finish) = round_trip(path, &any_request("Hello", capped(4_000, stream)));
        assert!((60..=240).contains(&tokens) && finish == Some(Finish::Stop), "{path}");
        let marked = |cap| {
            round_trip(path, &any_request("[[tokens:9]] [[tokens:200]]", capped(cap, stream)))
        };
        assert_eq!(marked(200), (200, Some(Finish::Stop)), "{path}");
        assert_eq!(marked(199), (199, Some(Finish::Length)), "{path}");
    }
}

#[test]
fn the_seed_decides_the_bytes() {
    for (path, stream) in routes() {
        let body = any_request("Hello", json!({"stream": stream}));
        assert_eq!(play(path, &body), play(path, &body));
        assert_ne!(play(path, &body), Played::of(simulation(&Method::POST, path, &body, 2)));
    }
}

fn with_tools(path: &str, prompt: &str, forced: bool, stream: bool) -> Value {
    let schema = json!({"type": "object", "properties": {"city": {"const": "Zürich 東京 😀"}}});
    let tool = json!({"name": "weather", "parameters": schema, "input_schema": schema});
    let (tools, choice) = match api_of(path) {
        Api::ChatCompletions => {
            (json!([{"function": tool}]), json!({"function": {"name": "weather"}}))
        }
        Api::Messages => (json!([tool]), json!({"type": "any"})),
        Api::Gemini => (
            json!([{"function_declarations": [tool]}]),
            json!({"functionCallingConfig": {"mode": "ANY"}}),
        ),
        _ => (json!([tool]), json!("required")),
    };
    let choice = forced.then_some(choice);
    any_request(
        prompt,
        json!({"tools": tools, "tool_choice": choice, "toolConfig": choice, "stream": stream}),
    )
}

#[test]
fn a_tool_is_called_only_when_forced_or_marked() {
    for (path, stream) in routes().filter(|(path, _)| *path != COMPLETIONS) {
        let finish = |prompt, forced| round_trip(path, &with_tools(path, prompt, forced, stream)).1;
        assert_eq!(finish("Hello", true), Some(Finish::ToolCall), "{path}");
        assert_eq!(finish("[[tool:weather]]", false), Some(Finish::ToolCall), "{path}");
        assert_eq!(finish("Hello", false), Some(Finish::Stop), "{path}");
        let cut = merged(with_tools(path, "Hello", true, stream), capped(3, stream));
        assert_eq!(round_trip(path, &cut), (3, Some(Finish::Length)), "{path}");
    }
    let messages =
        json!([{"content": "[[tool:weather]]"}, {"tool_call_id": "c", "content": "dry"}]);
    let answered = merged(with_tools(CHAT, "", false, false), json!({"messages": messages}));
    assert_eq!(round_trip(CHAT, &answered).1, Some(Finish::Stop));
    let legacy = json!({"function_call": "auto"});
    let marked = merged(with_tools(CHAT, "[[tool:weather]]", false, false), legacy);
    assert_eq!(round_trip(CHAT, &marked).1, Some(Finish::ToolCall));
}

#[test]
fn a_tool_that_the_provider_runs_is_never_the_apps_to_call() {
    let tools = json!([{"type": "web_search_20250305", "name": "web_search"}, {"name": "save"}]);
    let request = any_request("Hello", json!({"tools": tools, "tool_choice": {"type": "any"}}));
    assert_eq!(play(MESSAGES, &request).json()["content"][0]["name"], "save");
}

#[test]
fn chat_usage_counts_the_tools_that_the_estimate_leaves_out() {
    let tool = json!({"function": {"name": "f", "description": "x".repeat(4_000)}});
    let request = any_request("Hello", json!({"tools": [tool]}));
    assert_eq!(facts(CHAT, &request).input_estimate, 4);
    assert_eq!(play(CHAT, &request).json()["usage"]["prompt_tokens"], 1_015);
}

#[test]
fn streamed_arguments_add_up_in_numbered_events() {
    let events = events(&play(RESPONSES, &with_tools(RESPONSES, "Hello", true, true)).text);
    assert!(events.iter().enumerate().all(|(index, event)| event["sequence_number"] == index));
    let arguments: String = events.iter().filter_map(|event| event["delta"].as_str()).collect();
    assert_eq!(arguments, r#"{"city":"Zürich 東京 😀"}"#);
}

#[test]
fn chat_has_its_choices_filters_and_optional_usage() {
    let reply =
        play(AZURE_CHAT, &any_request("[[tokens:5]]", json!({"n": 3, "model": null}))).json();
    assert_eq!(
        (&reply["model"], &reply["usage"]["completion_tokens"]),
        (&json!("east"), &json!(15))
    );
    assert_eq!(reply["choices"][2]["content_filter_results"]["hate"]["severity"], "safe");
    let text =
        play(AZURE_CHAT, &any_request("Hi", json!({"stream": true, "stream_options": null}))).text;
    assert!(text.starts_with(r#"data: {"choices":[],"created":0"#) && !text.contains("usage"));
}

#[test]
fn cache_use_is_reported_apart_from_input() {
    let body = any_request(&"x".repeat(400), json!({"cache_control": {"ttl": "1h"}}));
    let usage = &play(MESSAGES, &body).json()["usage"];
    let counts = ["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"];
    assert_eq!(counts.map(|key| usage[key].as_u64().unwrap()), [2, 50, 50]);
    assert_eq!(usage["cache_creation"]["ephemeral_1h_input_tokens"], 50);
    let warming = play(MESSAGES, &merged(body, json!({"max_tokens": 0}))).json();
    assert_eq!((&warming["content"], &warming["usage"]["output_tokens"]), (&json!([]), &json!(0)));
}

#[test]
fn embeddings_have_unit_length_and_follow_the_input() {
    let embed = |format, seed| {
        let body = json!({"model": "m", "input": ["a", "b", "a"], "dimensions": 8, "encoding_format": format});
        Played::of(simulation(&Method::POST, "/embeddings", &body, seed)).json()["data"].clone()
    };
    let data = embed("float", 1);
    let vector = |index: usize| {
        serde_json::from_value::<Vec<f32>>(data[index]["embedding"].clone()).unwrap()
    };
    assert!(vector(0) == vector(2) && vector(0) != vector(1) && vector(0).len() == 8);
    assert!((vector(0).iter().map(|part| part * part).sum::<f32>() - 1.0).abs() < 1e-5);
    let packed = base64::prelude::BASE64_STANDARD
        .decode(embed("base64", 2)[0]["embedding"].as_str().unwrap());
    assert_eq!(
        packed.unwrap(),
        vector(0).iter().flat_map(|part| part.to_le_bytes()).collect::<Vec<_>>()
    );
    let one = json!({"content": {"parts": [{"text": "a"}]}, "outputDimensionality": 4});
    let batch = play("/v1beta/models/e:batchEmbedContents", &json!({"requests": [one]})).json();
    assert_eq!(
        batch["embeddings"][0],
        play("/v1beta/models/e:embedContent", &one).json()["embedding"]
    );
}

#[test]
fn models_are_listed_and_tokens_counted() {
    let get = |path| Played::of(simulation(&Method::GET, path, "", 1)).json();
    assert_eq!(get("/v1/models")["data"][0]["object"], "model");
    assert_eq!(get("/v1/models/org/mine")["id"], "org/mine");
    assert_eq!(get("/anthropic/v1/models?limit=5")["has_more"], false);
    assert_eq!(get("/v1beta/models/mine")["name"], "models/mine");
    let body = any_request("12345678", json!({}));
    assert_eq!(play("/v1/messages/count_tokens", &body).json(), json!({"input_tokens": 4}));
    assert_eq!(play("/v1beta/models/g:countTokens", &body).json(), json!({"totalTokens": 4}));
}

#[test]
fn a_bad_request_is_told_what_is_wrong() {
    let with = |more| any_request("Hello", more).to_string();
    let cases = [
        (CHAT, "{\"model\":".to_owned(), 400, "not valid JSON"),
        (CHAT, "[]".to_owned(), 400, "not a JSON object"),
        (CHAT, with(json!({"model": null})), 400, "'model'"),
        (CHAT, with(json!({"messages": []})), 400, "'messages'"),
        (CHAT, with(json!({"n": 1_000})), 400, "1 to 128"),
        (CHAT, with(json!({"tool_choice": {"function": {"name": "absent"}}})), 400, "'absent'"),
        (MESSAGES, with(json!({"max_tokens": null})), 400, "'max_tokens'"),
        (
            RESPONSES,
            with(json!({"input": "[[tokens:999999999]]", "contents": null})),
            400,
            "200000",
        ),
        ("/embeddings", with(json!({"dimensions": 1_000_000})), 400, "4096"),
        ("/embeddings", with(json!({"input": []})), 400, "'input'"),
        ("/v1/audio/speech", with(json!({})), 404, "It serves Chat Completions"),
    ];
    for (path, body, expected, words) in cases {
        let reply = simulation(&Method::POST, path, &body, 1);
        let told = matches!(&reply, SimulatedReply::Invalid { status, message } if *status == expected && message.contains(words));
        assert!(told, "{words}: {reply:?}");
    }
}
