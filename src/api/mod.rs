//! The wire formats: reading a request, metering a reply, and writing a simulated one.
//!
//! Pure: time and seeds come in as arguments. What is particular to one API is in its module
//! under `wire`; the rest is shared by all of them.

mod decode;
mod echo;
mod json;
mod reply;
mod request;
mod route;
mod simulator;
#[cfg(test)]
mod tests;
mod wire;
mod zstd_context;

pub use echo::without_prompt;
pub use reply::{ReplyFacts, ReplyMeter, StreamCutter};
pub use request::{CachePoint, RequestFacts, read_request};
pub use route::{detect, names_google_method};
pub use simulator::{Frame, SimulatedReply, Simulation, simulate};
pub use wire::{StreamError, refused_stream, stream_content_type};

/// No tokenizer is right for every model, and OpenAI's own limiter counts this way.
const BYTES_PER_TOKEN: usize = 4;

fn tokens_in(bytes: usize) -> u64 {
    bytes.div_ceil(BYTES_PER_TOKEN) as u64
}
