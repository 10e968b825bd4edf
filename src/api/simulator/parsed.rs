//! A request as the simulator sees it. Only the members it needs are parsed, never the prompt.

use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Invalid, Random, Simulation};
use crate::api::json::{Nesting, Reader, without_bom};
use crate::api::route::Route;
use crate::api::tokens_in;
use crate::traffic::Api;

/// Members are parsed into trees, which take tens of bytes for each value however short it is.
/// A number and its comma are two pieces, and a string with its comma four.
const MOST_PIECES: usize = 2_000_000;

pub struct ParsedRequest<'a> {
    pub simulation: &'a Simulation<'a>,
    pub route: Route<'a>,
    pub body: &'a [u8],
    pub random: Random,
    /// Each top-level key, and its value as it was written.
    members: Vec<(Box<[u8]>, &'a [u8])>,
}

fn snake_case(key: &str) -> String {
    let letters =
        key.chars().map(|c| (c.is_ascii_uppercase().then_some('_'), c.to_ascii_lowercase()));
    letters.flat_map(|(gap, letter)| gap.into_iter().chain([letter])).collect()
}

fn has_too_many_pieces(json: &[u8]) -> bool {
    let (mut nesting, mut at) = (Nesting::default(), 0);
    let mut pieces =
        std::iter::from_fn(|| (at < json.len()).then(|| at += nesting.step(&json[at..], true)));
    json.len() > MOST_PIECES && pieces.nth(MOST_PIECES).is_some()
}

/// The member `key`, which is given in camel case, or its twin in snake case, or null.
pub fn either_case<'v>(object: &'v Value, key: &str) -> &'v Value {
    object.get(key).unwrap_or_else(|| &object[snake_case(key)])
}

impl<'a> ParsedRequest<'a> {
    pub fn new(simulation: &'a Simulation<'a>) -> Result<Self, Invalid> {
        let body = without_bom(simulation.facts.decoded_body.as_deref().unwrap_or(simulation.body));
        if body.trim_ascii_start().starts_with(b"{") && has_too_many_pieces(body) {
            let message = "The request holds too many JSON values for the throttlelab simulator.";
            return Err(Invalid { status: 413, message: message.to_owned() });
        }
        let (mut reader, mut members) = (Reader::new(body), Vec::new());
        let is_object = reader.peek() == b'{';
        reader.object(|reader, key| members.push((key.into(), reader.raw(|_| ()))));
        if simulation.api != Api::Other && (!is_object || reader.is_broken() || reader.peek() != 0)
        {
            return Err(Invalid::new(match serde_json::from_slice::<IgnoredAny>(body) {
                Ok(_) => "The request body is not a JSON object.".to_owned(),
                Err(error) => format!(
                    "The request body is not valid JSON (line {}, column {}).",
                    error.line(),
                    error.column()
                ),
            }));
        }
        Ok(Self {
            simulation,
            route: Route::new(simulation.path),
            body,
            random: Random::new(simulation.seed),
            members,
        })
    }

    fn raw(&self, key: &str) -> Option<&'a [u8]> {
        let find = |key: &str| self.members.iter().rfind(|(name, _)| **name == *key.as_bytes());
        let twin = || (self.simulation.api == Api::Gemini).then(|| find(&snake_case(key)))?;
        find(key).or_else(twin).map(|(_, raw)| *raw).filter(|&raw| raw != b"null")
    }

    pub fn has(&self, key: &str) -> bool {
        self.raw(key).is_some()
    }

    /// Null if it is absent.
    pub fn get(&self, key: &str) -> Value {
        self.raw(key).and_then(|raw| serde_json::from_slice(raw).ok()).unwrap_or_default()
    }

    pub fn require(&self, key: &str) -> Result<&'a [u8], Invalid> {
        self.raw(key).ok_or_else(|| Invalid::new(format!("Missing required parameter: '{key}'.")))
    }

    pub fn require_list(&self, key: &str) -> Result<(), Invalid> {
        match first_item(self.require(key)?) {
            None | Some(b']') => {
                Err(Invalid::new(format!("'{key}' must be an array with at least one item.")))
            }
            Some(_) => Ok(()),
        }
    }

    /// The texts or lists of token ids under `key`, which may hold one or a list of them.
    pub fn inputs(&self, key: &str) -> Result<Vec<&'a RawValue>, Invalid> {
        let raw = self.require(key)?;
        let inputs = match first_item(raw) {
            Some(b'"' | b'[') => serde_json::from_slice(raw).ok(),
            Some(b'0'..=b'9') => serde_json::from_slice(raw).ok().map(|one| vec![one]),
            _ => serde_json::from_slice(raw)
                .ok()
                .filter(|_| raw.starts_with(b"\""))
                .map(|one| vec![one]),
        };
        inputs.ok_or_else(|| {
            Invalid::new(format!(
                "'{key}' must be a string, a list of tokens, or a list of either."
            ))
        })
    }

    /// The model, or the Azure deployment that stands for it.
    pub fn model(&self) -> Result<&'a str, Invalid> {
        let facts = self.simulation.facts;
        (facts.model.as_deref().or(facts.deployment.as_deref()))
            .ok_or_else(|| Invalid::new("Missing required parameter: 'model'.".to_owned()))
    }

    pub fn streams(&self) -> bool {
        self.simulation.facts.stream
    }

    pub fn input_tokens(&self) -> u64 {
        // The estimate is the limiter's, which leaves out Chat's tools. Usage does not.
        let is_chat = self.simulation.api == Api::ChatCompletions;
        let tools = ["tools", "functions"].map(|key| self.raw(key).filter(|_| is_chat));
        let bytes = tools.into_iter().flatten().map(<[u8]>::len).sum();
        (self.simulation.facts.input_estimate + tokens_in(bytes)).max(1)
    }

    pub fn cache_read(&self) -> u64 {
        self.simulation.cache_read.min(self.input_tokens())
    }
}

/// The first byte inside an array.
fn first_item(raw: &[u8]) -> Option<u8> {
    raw.strip_prefix(b"[").map(|items| Reader::new(items).peek())
}
