//! Watching a reply pass: what it used, how it ended, and where a fault may cut it.

mod cutter;
mod extract;
mod framing;
mod meter;
mod tally;
mod template;
mod transcript;

pub use cutter::StreamCutter;
pub(super) use extract::Extract;
pub(super) use framing::Framing;
pub use meter::{ReplyFacts, ReplyMeter};
