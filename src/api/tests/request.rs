use proptest::prelude::*;

use super::*;
use crate::api::json::Reader;
use crate::traffic::Micros;

#[test]
fn the_end_of_the_path_names_the_api() {
    let vertex = "/v1/projects/p/locations/l/publishers";
    let cases = [
        (AZURE_CHAT, Api::ChatCompletions),
        ("/v1beta/openai/chat/completions/", Api::ChatCompletions),
        ("/openai/deployments/x/completions", Api::Completions),
        ("/openai/responses?api-version=preview", Api::Responses),
        ("/gateway/v1/embeddings", Api::Embeddings),
        ("/messages", Api::Messages),
        ("/v1/v1/messages?beta=true", Api::Messages),
        (&format!("{vertex}/anthropic/models/claude@1:streamRawPredict"), Api::Messages),
        (&format!("{vertex}/google/models/g%3AgenerateContent"), Api::Gemini),
        ("/v1beta/models/e:batchEmbedContents", Api::Gemini),
        (&format!("{vertex}/anthropic/models/count-tokens:rawPredict"), Api::Other),
        ("/v1beta/models/g:countTokens", Api::Other),
        ("/v1/messages/count_tokens", Api::Other),
        ("/v1/messages/batches", Api::Other),
        ("/v1/threads/t/messages", Api::Other),
        ("/v1/responses/r/cancel", Api::Other),
        ("/v1/files?next=/messages", Api::Other),
        ("", Api::Other),
    ];
    for (path, api) in cases {
        assert_eq!(api_of(path), api, "{path}");
    }
    assert_eq!(detect(&Method::GET, CHAT), Api::Other);
}

#[test]
fn settings_come_from_the_top_level_and_the_path() {
    let body = json!({
        "metadata": {"model": "decoy", "max_tokens": 1},
        "model": "é".repeat(150),
        "max_completion_tokens": 4000.0,
        "max_tokens": null,
        "n": 2,
        "best_of": 3,
        "stream": true,
    });
    let read = facts(AZURE_CHAT, &format!("\u{feff}{body:#}"));
    assert_eq!((read.model, read.deployment), (Some("é".repeat(100)), Some("east".to_owned())));
    assert_eq!((read.output_cap, read.choices, read.stream), (Some(4_000), Some(3), true));

    let read = facts(
        GEMINI_SSE,
        &json!({"generation_config": {"maxOutputTokens": 50, "candidateCount": 1}}),
    );
    assert_eq!(read.model.as_deref(), Some("gemini-2.5-flash"));
    assert_eq!((read.output_cap, read.choices, read.stream), (Some(50), None, true));
    assert_eq!(facts("/v1/models/llama3:latest", "").model, None);
    assert_eq!(facts("/v1/images/generations", r#"{"\u006dodel":"a\/b"}"#).model.unwrap(), "a/b");
}

#[test]
fn each_kind_of_content_is_estimated() {
    let (text, blob) = ("x".repeat(40), "QUJD".repeat(5_000));
    let one = |content: Value| json!({"messages": [{"role": "user", "content": content}]});
    let source = |kind, data| json!([{"type": "document", "source": {"data": data, "type": kind}}]);
    let cases = [
        (CHAT, merged(one(json!(text)), json!({"tools": [{"description": text}]})), 12),
        (CHAT, one(json!([{"text": text}, {"image_url": {"url": blob}}])), 12 + 765),
        (CHAT, json!({"messages": [{"tool_calls": [{"function": {"arguments": text}}]}]}), 12),
        (MESSAGES, merged(one(json!(text)), json!({"system": [{"text": text}]})), 23),
        (MESSAGES, one(source("base64", &blob)), 2 + 765),
        (MESSAGES, one(source("text", &text)), 12),
        (MESSAGES, one(json!([{"type": "tool_result", "content": source("base64", &blob)}])), 767),
        (MESSAGES, one(json!([{"thinking": text, "signature": blob}, {"input": {"a": 12}}])), 14),
        (RESPONSES, json!({"instructions": text, "input": text}), 23),
        (RESPONSES, json!({"input": [{"output": text}, {"encrypted_content": blob}]}), 13),
        (
            GEMINI,
            json!({"contents": [{"parts": [{"text": text}, {"inlineData": {"data": blob}}]}]}),
            777,
        ),
        (
            "/models/e:batchEmbedContents",
            json!({"requests": [{"content": {"parts": [{"text": text}]}}]}),
            10,
        ),
        ("/embeddings", json!({"input": [text, text]}), 20),
        ("/embeddings", json!({"input": [[100_000, 2, 3], [4]]}), 4),
        (COMPLETIONS, json!({"prompt": [5, 6, 7]}), 3),
    ];
    for (index, (path, body, tokens)) in cases.iter().enumerate() {
        assert_eq!(facts(path, body).input_estimate, *tokens, "case {index}");
    }
}

#[test]
fn an_unreadable_body_leaves_what_the_path_says() {
    let deep = format!(r#"{{"model":"m","messages":{}"#, r#"[{"content":"#.repeat(100_000));
    for body in ["", "plain", r#"{"model":"m","messages":[{"content":"cut"#, &deep] {
        let read = facts(AZURE_CHAT, body);
        assert_eq!(
            (read.model, read.input_estimate, read.deployment.unwrap()),
            (None, 0, "east".into())
        );
    }
}

#[test]
fn a_retried_form_hashes_the_same_under_a_new_boundary() {
    let read = |boundary: &str, audio: &str| {
        let part = |name, value| {
            format!(
                "--{boundary}\r\nContent-Disposition: form-data; name=\"{name}\"\r\n\r\n{value}\r\n"
            )
        };
        let body =
            format!("{}{}--{boundary}--\r\n", part("model", "whisper-1"), part("file", audio));
        let kind = format!("multipart/form-data; boundary=\"{boundary}\"");
        read_request(Api::Other, "/audio", &headers(&[("content-type", &kind)]), body.as_bytes(), 7)
    };
    assert_eq!(read("first", "la").body_hash, read("second-one", "la").body_hash);
    assert_ne!(read("first", "la").body_hash, read("first", "da").body_hash);
    assert_eq!(read("first", "la").model.unwrap(), "whisper-1");
}

#[test]
fn an_encoded_request_is_read_unless_it_is_a_bomb() {
    let read = |coding, body: &[u8]| {
        read_request(Api::ChatCompletions, CHAT, &headers(&[("content-encoding", coding)]), body, 7)
    };
    let body = any_request("hello", json!({})).to_string();
    for coding in CODINGS {
        assert_eq!(read(coding, &encoded(coding, body.as_bytes())).input_estimate, 4, "{coding}");
    }
    assert!(read("zstd", &bomb(129)).decoded_body.is_none());
}

fn conversation(turns: usize, mark: &Value) -> Value {
    let mut messages: Vec<Value> =
        (0..turns).map(|turn| json!({"role": "user", "content": format!("turn {turn}")})).collect();
    let last = &mut messages[turns - 1]["content"];
    *last = json!([{"cache_control": mark, "text": last, "type": "text"}]);
    json!({"messages": messages, "model": "m", "system": "s".repeat(5_000), "tools": [{"name": "t"}]})
}

#[test]
fn a_later_turn_looks_up_what_an_earlier_one_wrote() {
    let first = facts(MESSAGES, &conversation(30, &json!({"type": "ephemeral", "ttl": "1h"})));
    let later = facts(MESSAGES, &conversation(33, &json!({"type": "ephemeral"})));
    let written = first.cache_points[20];
    assert_eq!((first.cache_points.len(), written.write), (21, Some(Micros::secs(3_600))));
    assert_eq!(written.tokens, first.input_estimate - 1);
    let found = later.cache_points[17];
    assert_eq!(
        (found.fingerprint, found.tokens, found.write),
        (written.fingerprint, written.tokens, None)
    );
    assert!(first.prefix.is_some() && first.prefix == later.prefix);

    let unmarked = conversation(30, &Value::Null);
    assert!(facts(MESSAGES, &unmarked).cache_points.is_empty());
    let automatic = merged(unmarked, json!({"cache_control": {"type": "ephemeral"}}));
    let point = facts(MESSAGES, &automatic).cache_points[20];
    assert_eq!((point.fingerprint, point.write), (written.fingerprint, Some(Micros::secs(300))));
    let changed = facts(MESSAGES, &merged(automatic, json!({"tools": [{"name": "u"}]})));
    assert_ne!(changed.cache_points[20].fingerprint, written.fingerprint);
    assert_ne!(changed.prefix, first.prefix);
    assert_eq!(facts(MESSAGES, &any_request("short", json!({}))).prefix, None);
}

pub fn awkward_text() -> impl Strategy<Value = String> {
    r#"(["\\\\u\n\t\x01é語😀{}\[\],:]|[a-z ]{0,9}|x{300}|"usage"|"error":\{){0,40}"#
}

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        (-1e30..1e30).prop_map(Value::from),
        awkward_text().prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 12, 4, |inner| {
        let members = prop::collection::vec(("model|content|[a-z]", inner.clone()), 0..4);
        prop_oneof![
            prop::collection::vec(inner, 0..4).prop_map(Value::from),
            members.prop_map(|members| members.into_iter().collect()),
        ]
    })
}

/// As Python writes JSON by default.
fn ascii_only(json: &str) -> String {
    let unit = |unit: u16| {
        if unit < 128 { char::from(unit as u8).to_string() } else { format!("\\u{unit:04x}") }
    };
    json.encode_utf16().map(unit).collect()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_estimate_agrees_with_serde_json(
        texts in prop::collection::vec(awkward_text(), 1..4),
        noise in any_json(),
    ) {
        let messages: Vec<_> = texts.iter().map(|text| json!({"x": noise, "content": text})).collect();
        let body = json!({"x": noise, "messages": messages, "model": "m"});
        let tokens = 1 + texts.iter().map(|text| text.len().div_ceil(4) as u64 + 1).sum::<u64>();
        for written in [body.to_string(), ascii_only(&format!("{body:#}"))] {
            let read = facts(CHAT, &written);
            prop_assert_eq!((read.input_estimate, read.model), (tokens, Some("m".to_owned())));
        }
        let written = ascii_only(&json!(texts[0]).to_string());
        prop_assert_eq!(Reader::new(written.as_bytes()).text().unwrap().decoded_len, texts[0].len());
    }

    #[test]
    fn damaged_json_never_panics(noise in any_json(), at in any::<prop::sample::Index>(), byte: u8) {
        let body = json!({"messages": noise, "system": noise, "tools": noise, "cache_control": {}, "choices": noise});
        let mut bytes = body.to_string().into_bytes();
        *at.get_mut(&mut bytes) = byte;
        for &api in Api::ALL {
            let read = read_request(api, "/", &HeaderMap::new(), &bytes, 7);
            prop_assert!(read.cache_points.is_sorted_by_key(|point| point.tokens));
            let reply = meter(api, SSE, [b"data: ", &bytes[..], b"\n\n"]).finish(0);
            prop_assert!(reply.delivered <= bytes.len() as u64);
        }
    }
}
