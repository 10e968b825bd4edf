//! A value that is valid for a JSON Schema, or for Gemini's dialect of one.
//!
//! Where a branch cannot be completed (it recurses, or runs out of budget) it yields None, and the
//! nearest choice above it takes another way: the next alternative, a shorter array, no property.

use std::collections::BTreeSet;

use percent_encoding::percent_decode_str;
use serde_json::{Map, Value, json};

use super::{Random, described, either_case, pattern, prose};
use crate::api::json::merged;

const DEEPEST: usize = 48;
/// Work is counted in values and bytes. Past the first figure only what is required is written.
const GENEROUS_WORK: usize = 4_000;
const MOST_WORK: usize = 400_000;
const WORK_PER_VALUE: usize = 13;

/// An empty object if the schema allows nothing within bounds.
pub fn example(schema: &Value, random: &mut Random) -> Value {
    let mut writer = Writer { root: schema, random, open_references: Vec::new(), work: 0 };
    writer.value(schema, 0).unwrap_or_else(|| json!({}))
}

struct Writer<'a> {
    root: &'a Value,
    random: &'a mut Random,
    open_references: Vec<String>,
    work: usize,
}

/// Gemini writes 64-bit numbers as strings.
fn number(schema: &Value, key: &str) -> Option<f64> {
    let value = either_case(schema, key);
    value.as_f64().or_else(|| value.as_str()?.parse().ok())
}

fn size(schema: &Value, key: &str) -> Option<usize> {
    number(schema, key).map(|size| size as usize)
}

/// Both schemas at once, as far as joining their keywords can express that.
fn both(first: &Value, second: &Value) -> Value {
    let mut joined = merged(first.clone(), second.clone());
    if first["properties"].is_object() {
        joined["properties"] = merged(first["properties"].clone(), second["properties"].clone());
    }
    if let (Some(some), Some(more)) = (first["required"].as_array(), second["required"].as_array())
    {
        joined["required"] = some.iter().chain(more).cloned().collect();
    }
    joined
}

/// A schema less the keyword that is being expanded, and less definitions, which stay in the root.
fn without(schema: &Value, keyword: &str) -> Value {
    let members = schema.as_object().into_iter().flatten();
    let kept =
        members.filter(|(key, _)| ![keyword, "$defs", "definitions"].contains(&key.as_str()));
    kept.map(|(key, value)| (key.clone(), value.clone())).collect()
}

/// Roughly the work of copying a value.
fn weight(value: &Value) -> usize {
    1 + match value {
        Value::Array(items) => items.iter().map(weight).sum(),
        Value::Object(members) => members.values().map(weight).sum(),
        Value::String(text) => text.len() / 64,
        _ => 0,
    }
}

impl<'a> Writer<'a> {
    fn spend(&mut self, work: usize) -> Option<()> {
        self.work = self.work.saturating_add(work);
        (self.work <= MOST_WORK).then_some(())
    }

    fn frugal(&self) -> bool {
        self.work > GENEROUS_WORK
    }

    fn copy(&mut self, value: &Value) -> Option<Value> {
        self.spend(0)?;
        self.spend(value.to_string().len()).map(|()| value.clone())
    }

    fn join(&mut self, first: &Value, second: &Value) -> Option<Value> {
        self.spend(weight(first) + weight(second)).map(|()| both(first, second))
    }

    fn resolve(&self, schema: &Value) -> Option<&'a Value> {
        let reference = schema.get("$ref").or_else(|| schema.get("ref"))?.as_str()?;
        self.root.pointer(&percent_decode_str(reference.strip_prefix('#')?).decode_utf8().ok()?)
    }

    fn value(&mut self, schema: &Value, depth: usize) -> Option<Value> {
        let listed = ["type", "required", "description"].map(|key| weight(&schema[key]));
        self.spend(WORK_PER_VALUE + listed.iter().sum::<usize>())
            .filter(|()| depth < DEEPEST && schema != false)?;
        if let Some(described) = schema["description"].as_str().and_then(described::constraints) {
            let joined = self.join(&described, &without(schema, "description"))?;
            return self.value(&joined, depth + 1);
        }
        if let Some(fixed) = schema.get("const") {
            return self.copy(fixed);
        }
        if let Some(options) = schema["enum"].as_array().filter(|options| !options.is_empty()) {
            let option = self.random.pick(options);
            return self.copy(option);
        }
        if let Some(target) = self.resolve(schema) {
            return self.referred(schema, target, depth);
        }
        if let Some(parts) = schema["allOf"].as_array() {
            let mut joined = without(schema, "allOf");
            for part in parts {
                joined = self.join(&joined, self.resolve(part).unwrap_or(part))?;
            }
            return self.value(&joined, depth + 1);
        }
        for keyword in ["anyOf", "oneOf", "any_of"] {
            if let Some(options) = schema[keyword].as_array() {
                let is_null =
                    |option: &&Value| matches!(option["type"].as_str(), Some("null" | "NULL"));
                let (nulls, others): (Vec<_>, Vec<_>) = options.iter().partition(is_null);
                let order = if self.frugal() { [nulls, others] } else { [others, nulls] };
                return order.into_iter().flatten().find_map(|option| {
                    self.spend(0)?;
                    let joined = self.join(&without(schema, keyword), option)?;
                    self.value(&joined, depth + 1)
                });
            }
        }
        self.typed(schema, depth)
    }

    /// A definition may hold itself once, so that a tree has branches.
    fn referred(&mut self, schema: &Value, target: &Value, depth: usize) -> Option<Value> {
        let keyword = if schema["$ref"].is_string() { "$ref" } else { "ref" };
        let name = schema[keyword].as_str()?;
        let open = self.open_references.iter().filter(|open| *open == name).count();
        if open > usize::from(!self.frugal()) {
            return None;
        }
        let joined = self.join(&without(target, ""), &without(schema, keyword))?;
        self.open_references.push(name.to_owned());
        let value = self.value(&joined, depth + 1);
        self.open_references.pop();
        value
    }

    fn typed(&mut self, schema: &Value, depth: usize) -> Option<Value> {
        let listed =
            schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), Vec::as_slice);
        let kinds: Vec<String> =
            listed.iter().filter_map(Value::as_str).map(str::to_lowercase).collect();
        let implied = match (schema.get("properties"), schema.get("items")) {
            _ if !kinds.is_empty() => "null",
            (None, Some(_)) => "array",
            (None, None) if depth > 0 => "string",
            _ => "object",
        };
        let value = match kinds.iter().find(|kind| *kind != "null").map_or(implied, String::as_str)
        {
            "object" => self.object(schema, depth),
            "array" => self.array(schema, depth),
            "integer" => Some(self.number(schema, true)),
            "number" => Some(self.number(schema, false)),
            "boolean" => Some((self.random.below(2) == 0).into()),
            "null" => Some(Value::Null),
            _ => self.string(schema),
        };
        let nullable = schema["nullable"] == true || kinds.iter().any(|kind| kind == "null");
        value.or_else(|| nullable.then_some(Value::Null))
    }

    fn object(&mut self, schema: &Value, depth: usize) -> Option<Value> {
        let required =
            schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let required: BTreeSet<&str> = required.collect();
        let most = size(schema, "maxProperties").unwrap_or(usize::MAX);
        let mut spare = most.saturating_sub(required.len());
        let mut object = Map::new();
        for (name, property) in schema["properties"].as_object().into_iter().flatten() {
            self.spend(name.len())?;
            if required.contains(name.as_str()) {
                object.insert(name.clone(), self.value(property, depth + 1)?);
            } else if spare > 0
                && !self.frugal()
                && let Some(value) = self.value(property, depth + 1)
            {
                object.insert(name.clone(), value);
                spare -= 1;
            }
        }
        let others = either_case(schema, "additionalProperties");
        for name in required {
            if !object.contains_key(name) {
                self.spend(name.len())?;
                object.insert(name.to_owned(), self.value(others, depth + 1)?);
            }
        }
        while object.len() < size(schema, "minProperties").unwrap_or(0) {
            object.insert(self.random.hex_id("key_", 6), self.value(others, depth + 1)?);
        }
        Some(object.into())
    }

    fn array(&mut self, schema: &Value, depth: usize) -> Option<Value> {
        let leading = either_case(schema, "prefixItems").as_array().or(schema["items"].as_array());
        let least = size(schema, "minItems").unwrap_or(0);
        let usual = leading.map_or(if self.frugal() { 0 } else { 3 }, Vec::len);
        let wanted = usual.max(least).min(size(schema, "maxItems").unwrap_or(usize::MAX));
        let (mut items, mut repeats) = (Vec::new(), 0);
        while items.len() < wanted && repeats < wanted.saturating_mul(4).saturating_add(32) {
            let item =
                leading.and_then(|leading| leading.get(items.len())).unwrap_or(&schema["items"]);
            let Some(value) = self.value(item, depth + 1) else { break };
            if schema["uniqueItems"] == true
                && self.spend(items.len()).is_some()
                && items.contains(&value)
            {
                repeats += 1;
            } else {
                items.push(value);
            }
        }
        (items.len() >= least).then(|| items.into())
    }

    fn number(&mut self, schema: &Value, whole: bool) -> Value {
        let bound = |inclusive, exclusive| match number(schema, exclusive) {
            Some(bound) => Some((bound, true)),
            None => number(schema, inclusive).map(|bound| (bound, schema[exclusive] == true)),
        };
        let (low, high) =
            (bound("minimum", "exclusiveMinimum"), bound("maximum", "exclusiveMaximum"));
        let span = high.zip(low).map_or(f64::INFINITY, |(high, low)| high.0 - low.0);
        // Powers of two are exact in binary, so they read back inside the bounds.
        let fraction = if span > 0.0 { (span / 4.0).log2().floor().exp2().min(0.125) } else { 0.0 };
        let step = match number(schema, "multipleOf").filter(|&step| step > 0.0) {
            Some(step) if !whole || step.fract() == 0.0 => step,
            _ if whole => 1.0,
            _ if fraction == 0.0 => return json!(low.map(|(bound, _)| bound)),
            _ => fraction,
        };
        let inward = |(bound, open): (f64, bool), step: f64| {
            if open { (bound / step).floor() + 1.0 } else { (bound / step).ceil() }
        };
        let first = low.map_or(f64::MIN, |low| inward(low, step));
        let last = high.map_or(f64::MAX, |high| -inward(high, -step));
        // Where the schema leaves it open, what also suits a rating or a probability: some SDKs
        // drop bounds that they go on to check.
        let choices = if span.is_finite() { 100.0 } else { 5.0 };
        let start = 1.0_f64.min(last + 1.0 - choices).max(first);
        let steps = start + self.random.below((last - start + 1.0).min(choices) as usize) as f64;
        let mut value = steps * step;
        if number(schema, "multipleOf").is_some() {
            // In binary, three times 0.1 is a little more than 0.3.
            value = format!("{value:.14e}").parse().unwrap_or(value);
        }
        if whole || (value.fract() == 0.0 && value.abs() < 1e15) {
            json!(value as i64)
        } else {
            json!(value)
        }
    }

    fn string(&mut self, schema: &Value) -> Option<Value> {
        let least = size(schema, "minLength").unwrap_or(0);
        let most = size(schema, "maxLength").unwrap_or(usize::MAX);
        self.spend(least)?;
        if let Some(text) =
            schema["format"].as_str().and_then(|format| formatted(format, self.random))
        {
            return Some(text.into());
        }
        if let Some(pattern) = schema["pattern"].as_str() {
            for extra in [3, 1, 0, least as u32, least as u32 / 2, least.saturating_sub(1) as u32] {
                let text = pattern::matching(pattern, extra, self.random);
                self.spend(pattern.len() + text.as_ref().map_or(500, String::len))?;
                if let Some(text) =
                    text.filter(|text| (least..=most).contains(&text.chars().count()))
                {
                    return Some(text.into());
                }
            }
            if let Some(given) = schema["examples"].get(0).or_else(|| schema.get("default")) {
                return self.copy(given);
            }
        }
        let mut text =
            format!("{} {}", self.random.pick(prose::WORDS), self.random.pick(prose::WORDS));
        if text.len() < least {
            text = prose::of_length(self.random, least);
        }
        text.truncate(most);
        Some(text.into())
    }
}

/// Names and addresses come from the ranges reserved for documentation.
fn formatted(format: &str, random: &mut Random) -> Option<String> {
    let (word, day) = (*random.pick(prose::WORDS), 1 + random.below(28));
    Some(match format {
        "date-time" => format!("2025-03-{day:02}T09:30:00Z"),
        "date" => format!("2025-03-{day:02}"),
        "time" => format!("09:{day:02}:00Z"),
        "duration" => format!("P{day}D"),
        "email" | "idn-email" => format!("{word}@example.com"),
        "hostname" | "idn-hostname" => format!("{word}.example.com"),
        "uri" | "url" | "iri" | "uri-reference" => format!("https://example.com/{word}"),
        "ipv4" => format!("192.0.2.{day}"),
        "ipv6" => format!("2001:db8::{day}"),
        "uuid" | "uuid4" => [("", 8), ("-", 4), ("-4", 3), ("-8", 3), ("-", 12)]
            .map(|(lead, length)| random.hex_id(lead, length))
            .concat(),
        "byte" | "base64" => "c2FtcGxl".to_owned(),
        _ => return None,
    })
}
