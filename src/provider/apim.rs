//! The errors of Azure API Management's limit policies, in front of any provider.

use serde_json::json;

use super::render::{PlannedRefusal, WireError};
use crate::traffic::text::counted;
use crate::traffic::{Cause, Dimension, Micros};

pub(super) fn error(planned: &PlannedRefusal) -> WireError {
    let quota = planned.cause == Cause::GatewayQuota;
    let room_is_left = planned.binding.as_ref().is_some_and(|level| level.remaining() > 0);
    let what = match planned.dimension() {
        _ if quota => "Token quota is exceeded.",
        Some(Dimension::Rpm) => "Rate limit is exceeded.",
        _ if room_is_left => "Token limit will exceed based on estimated request tokens.",
        _ => "Token limit is exceeded.",
    };
    let message = match planned.wait {
        Some(wait) if quota => format!("{what} Try again in {}.", in_words(wait)),
        Some(wait) => format!("{what} Try again in {} seconds.", wait.ceil_secs()),
        None => what.to_owned(),
    };
    WireError::new(if quota { 403 } else { 429 }, "", None, message)
}

pub(super) fn body(error: &WireError) -> String {
    format!(r#"{{ "statusCode": {}, "message": {} }}"#, error.status, json!(error.message))
}

/// `21 minutes and 33 seconds`.
fn in_words(wait: Micros) -> String {
    let secs = wait.ceil_secs();
    let parts = [
        (secs / 86_400, "day"),
        (secs / 3_600 % 24, "hour"),
        (secs / 60 % 60, "minute"),
        (secs % 60, "second"),
    ];
    let mut words: Vec<String> = parts
        .into_iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, unit)| counted(count, unit))
        .collect();
    let last = words.pop().unwrap_or_default();
    if words.is_empty() { last } else { format!("{} and {last}", words.join(", ")) }
}
