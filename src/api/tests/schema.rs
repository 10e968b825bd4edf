use super::*;

/// The replies to a request for `schema`, under several seeds.
fn examples(schema: &Value) -> impl Iterator<Item = Value> {
    let format = json!({"type": "json_schema", "json_schema": {"schema": schema}});
    let body = any_request("Hello", json!({"response_format": format, "max_tokens": null}));
    (0..8).map(move |seed| {
        let reply = Played::of(simulation(&Method::POST, CHAT, &body, seed)).json();
        serde_json::from_str(reply["choices"][0]["message"]["content"].as_str().unwrap()).unwrap()
    })
}

fn check(schema: &Value, valid: impl Fn(&Value) -> bool) {
    for value in examples(schema) {
        assert!(valid(&value), "{value} for {schema}");
    }
}

#[test]
fn numbers_keep_to_their_bounds() {
    check(&json!({"type": "integer", "exclusiveMinimum": 4, "exclusiveMaximum": 6}), |n| n == 5);
    check(&json!({"type": "INTEGER", "maximum": -3}), |n| n.as_i64().unwrap() <= -3);
    check(&json!({"type": "integer", "minimum": 11, "maximum": 19, "multipleOf": 5}), |n| n == 15);
    check(&json!({"type": "number", "minimum": 0.3, "maximum": 0.3}), |n| n == 0.3);
    check(&json!({"type": "number", "multipleOf": 0.1, "minimum": 0.25, "maximum": 0.35}), |n| {
        n == 0.3
    });
    check(&json!({"type": "number", "exclusiveMinimum": 0, "maximum": 0.01}), |n| {
        (f64::MIN_POSITIVE..=0.01).contains(&n.as_f64().unwrap())
    });
}

#[test]
fn strings_keep_to_length_format_and_pattern() {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    check(&json!({"type": "string", "minLength": 50, "maxLength": 50}), |s| text(s).len() == 50);
    check(&json!({"type": ["null", "string"], "maxLength": 2}), |s| text(s).len() == 2);
    check(&json!({"type": "string", "format": "date-time"}), |s| {
        text(s).parse::<jiff::Timestamp>().is_ok()
    });
    let pattern = regex::Regex::new(r"^[A-Z]{2}-\d+(x|y)?$").unwrap();
    check(&json!({"type": "string", "pattern": pattern.as_str()}), |s| pattern.is_match(&text(s)));
}

#[test]
fn composed_schemas_are_satisfied() {
    let part = |name: &str| json!({"properties": {name: {"const": name}}, "required": [name]});
    let joined = json!({"allOf": [{"$ref": "#/$defs/a"}, part("b")], "$defs": {"a": part("a")}});
    check(&joined, |value| *value == json!({"a": "a", "b": "b"}));
    check(&json!({"$ref": "#/$defs/Page%3CT%3E", "$defs": {"Page<T>": {"const": 1}}}), |n| n == 1);
    let set = json!({"type": "ARRAY", "min_items": "3", "uniqueItems": true, "items": {"enum": [1, 2, 3]}});
    check(&set, |items| {
        items.as_array().unwrap().iter().filter_map(Value::as_u64).sum::<u64>() == 6
    });
    let pair =
        json!({"type": "array", "prefixItems": [{"const": 1}, {"type": "null"}], "items": false});
    check(&pair, |items| *items == json!([1, null]));
}

#[test]
fn constraints_moved_into_a_description_still_hold() {
    for description in
        ["Age\n\n{minimum: 70, maximum: 70}", "Age\nexclusive minimum: 69; maximum: 70."]
    {
        check(&json!({"type": "integer", "description": description}), |n| n == 70);
    }
    for description in ["{pattern: ^a{2}, b$, title: T}", r#"{pattern: "^a{2}, b$"}"#] {
        check(&json!({"type": "string", "description": description}), |text| text == "aa, b");
    }
    check(&json!({"type": "integer", "description": "Minimum: 70."}), |n| n != 70);
    check(&json!({"type": "integer", "description": "A size, const: see above."}), Value::is_i64);
}

#[test]
fn recursion_ends_in_a_valid_leaf() {
    fn is_sum(value: &Value) -> bool {
        value.is_i64() || (value.is_object() && is_sum(&value["left"]) && is_sum(&value["right"]))
    }
    let term = json!({"anyOf": [{"$ref": "#/$defs/sum"}, {"type": "integer"}]});
    let sum = json!({"properties": {"left": term, "right": term}, "required": ["left", "right"]});
    check(&json!({"$ref": "#/$defs/sum", "$defs": {"sum": sum}}), is_sum);
    let tree = json!({"properties": {"kids": {"items": {"$ref": "#"}}}, "required": ["kids"]});
    check(&tree, |tree| tree["kids"][0]["kids"].is_array());
}

#[test]
fn a_schema_beyond_bounds_gets_an_empty_object() {
    let wide = |items: Value| json!({"type": "array", "minItems": 1_000_000, "items": items});
    for schema in [
        wide(wide(json!({}))),
        json!({"type": "string", "minLength": 1e18}),
        json!({"allOf": [{"$ref": "#"}, {"$ref": "#"}]}),
        json!({"properties": {"again": {"$ref": "#"}}, "required": ["again"]}),
    ] {
        assert_eq!(examples(&schema).next(), Some(json!({})), "{schema}");
    }
}

#[test]
fn every_api_has_its_way_to_ask_for_json() {
    let schema = json!({"properties": {"ok": {"const": true}}});
    let format = json!({"format": {"type": "json_schema", "schema": schema}});
    let more = json!({"text": format, "output_config": format, "generationConfig": {"responseJsonSchema": schema}});
    for path in [RESPONSES, MESSAGES, GEMINI] {
        assert!(
            play(path, &any_request("Hi", more.clone())).text.contains(r#""{\"ok\":true}""#),
            "{path}"
        );
    }
}
