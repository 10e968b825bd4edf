//! Scripted and simulated traffic on virtual time.

mod clients;
mod drills;
mod figures;
mod repeats;
mod rules;
mod scenarios;
mod wire;

pub use scenarios::nested_batch;
pub use wire::Wire;
