//! OpenAI's Embeddings, and the made-up vectors that Gemini's share.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use super::Wire;
use super::chat::{error_frames, read_usage};
use crate::api::json::Reader;
use crate::api::reply::Extract;
use crate::api::request::{Field, Part};
use crate::api::simulator::{Invalid, ParsedRequest, Random, Simulated, SimulatedReply};

pub const WIRE: Wire = Wire { field, read_reply, error_frames, simulate };

/// OpenAI's own limit.
pub const MOST_INPUTS: usize = 2_048;
const MOST_DIMENSIONS: u64 = 4_096;

fn field(key: &[u8]) -> Field {
    if key == b"input" { Field::Prompt(Part::Inputs) } else { Field::Unmetered }
}

fn read_reply(reader: &mut Reader, extract: &mut Extract) {
    reader.object(|reader, key| match key {
        b"usage" => read_usage(reader, extract),
        b"error" => extract.error(reader),
        _ => {}
    });
    // All of it is input, and some servers report only the total.
    extract.counts.input = extract.counts.input.max(extract.counts.total);
}

/// A vector of length 1 that depends on nothing but `input`.
pub fn vector(input: &Value, dimensions: &Value, usual: u64) -> Result<Vec<f32>, Invalid> {
    let dimensions = (if dimensions.is_null() { Some(usual) } else { dimensions.as_u64() })
        .filter(|count| (1..=MOST_DIMENSIONS).contains(count))
        .ok_or_else(|| Invalid::new(format!("Dimensions must be from 1 to {MOST_DIMENSIONS}.")))?;
    let mut random = Random::new(xxh3_64(input.to_string().as_bytes()));
    let mut vector: Vec<f32> =
        (0..dimensions).map(|_| random.below(1 << 20) as f32 - 524_287.5).collect();
    let length = vector.iter().map(|&part| f64::from(part).powi(2)).sum::<f64>().sqrt() as f32;
    for part in &mut vector {
        *part /= length;
    }
    Ok(vector)
}

/// Written straight to text, since a tree of millions of numbers is many times their size.
pub fn as_json(vector: &[f32]) -> String {
    serde_json::to_string(vector).unwrap_or_default()
}

fn simulate(request: &mut ParsedRequest) -> Simulated {
    let model = request.model()?;
    let inputs = request.inputs("input")?;
    if inputs.len() > MOST_INPUTS {
        return Err(Invalid::new(format!("'input' must have at most {MOST_INPUTS} items.")));
    }
    let usual = if model.contains("large") || model.contains("gemini") { 3_072 } else { 1_536 };
    let (dimensions, base64) =
        (request.get("dimensions"), request.get("encoding_format") == "base64");
    let mut body = String::from(r#"{"object":"list","data":["#);
    for (index, input) in inputs.iter().enumerate() {
        let vector =
            vector(&serde_json::from_str(input.get()).unwrap_or_default(), &dimensions, usual)?;
        let embedding = if base64 {
            let bytes: Vec<u8> = vector.iter().flat_map(|part| part.to_le_bytes()).collect();
            format!("\"{}\"", STANDARD.encode(bytes))
        } else {
            as_json(&vector)
        };
        let item = format!(r#"{{"object":"embedding","embedding":{embedding},"index":{index}}}"#);
        body.extend([if index == 0 { "" } else { "," }, &item]);
    }
    let usage =
        json!({"prompt_tokens": request.input_tokens(), "total_tokens": request.input_tokens()});
    body.extend([format!(r#"],"model":{},"usage":{usage}}}"#, json!(model))]);
    Ok(SimulatedReply::Plain { body: body.into(), output_tokens: 0 })
}
