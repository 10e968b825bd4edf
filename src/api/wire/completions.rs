//! OpenAI's older Completions: Chat's envelope around bare text.

use super::Wire;
use super::chat::{Choices, error_frames, read_reply};
use crate::api::json::object;
use crate::api::request::{Field, Part};
use crate::api::simulator::{GAP, ParsedRequest, Simulated, Wanted};

pub const WIRE: Wire = Wire { field, read_reply, error_frames, simulate };

fn field(key: &[u8]) -> Field {
    match key {
        b"prompt" | b"suffix" => Field::Prompt(Part::Inputs),
        b"max_tokens" => Field::OutputCap,
        b"n" | b"best_of" => Field::Choices,
        _ => Field::Unmetered,
    }
}

fn simulate(request: &mut ParsedRequest) -> Simulated {
    let model = request.model()?;
    // Each prompt of a batch gets its own `n` choices; `best_of` adds none.
    let prompts = request.inputs("prompt")?.len() as u64;
    let count = request.get("n").as_u64().unwrap_or(1).saturating_mul(prompts);
    let answers = request.several_answers(&Wanted::default(), count)?;
    let head = object! {
        "id": request.random.id("cmpl-", 29),
        "object": "text_completion",
        "created": request.simulation.utc.as_second(),
        "model": model,
    };
    let mut reply = Choices::new(request, head, &answers);
    for (index, answer) in answers.iter().enumerate() {
        let finish = if answer.cut { "length" } else { "stop" };
        if request.streams() {
            reply.deltas(index, &object! {"text": GAP}, answer);
            reply.frame(index, &object! {"text": ""}, Some(finish));
        } else {
            reply.whole(index, &object! {"text": answer.text}, finish);
        }
    }
    Ok(reply.end())
}
