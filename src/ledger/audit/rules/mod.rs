//! The rules. `retry` looks at one call, and `tally` sums what it finds; `stall` and `limit_use` look
//! at the whole run; the others at one scope's traffic.

pub mod burst;
pub mod cooldown;
pub mod hammering;
pub mod jitter;
pub mod limit_use;
pub mod reservations;
pub mod retry;
pub mod stall;
pub mod tally;

/// `text`, with the fix that this SDK offers after it.
fn with_setting(text: &str, sdk_fix: Option<String>) -> String {
    sdk_fix.map_or_else(|| text.to_owned(), |fix| format!("{text} {fix}"))
}
