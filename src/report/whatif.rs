//! What `whatif` answers, and its JSON form.

use serde::Serialize;
use serde_json::{Map, Value, json};

pub use super::terminal::whatif::text;
use crate::ledger::audit::Report;
use crate::whatif::{Changes, Estimate, Recommendations};

pub struct Whatif<'a> {
    /// The recording, as the user named it.
    pub file: &'a str,
    pub recorded: &'a Report,
    pub changes: &'a Changes,
    pub estimate: &'a Estimate,
    /// Given where nothing was changed.
    pub recommendations: Option<&'a Recommendations>,
}

/// A shell takes the word as it is. No argument can hold the NUL that would prevent that.
fn quoted(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into_owned()
}

pub(super) fn typed(changes: &Changes) -> String {
    let flags = changes.flags().into_iter();
    flags.map(|(flag, value)| format!("{flag} {}", quoted(&value))).collect::<Vec<_>>().join(" ")
}

pub(super) fn command(file: &str, changes: &Changes) -> String {
    let here = if file.starts_with('-') && file != "-" { "./" } else { "" };
    format!("throttlelab whatif {here}{} {}", quoted(file), typed(changes))
}

fn changes(changes: &Changes) -> Map<String, Value> {
    let limits = changes.limits.iter().map(|(rate, amount)| (rate.name(), json!(amount)));
    let others = [
        ("presets", json!(changes.preset.as_ref().map(|preset| &preset.presets))),
        ("max_tokens", json!(changes.max_tokens)),
        ("pace", json!(changes.pace)),
        ("concurrency", json!(changes.concurrency)),
        ("retries", json!(changes.retries)),
    ];
    let given = limits.chain(others).filter(|(_, value)| !value.is_null());
    given.map(|(name, value)| (name.to_owned(), value)).collect()
}

fn outline(report: &Report) -> Value {
    json!({
        "attempts": report.attempts,
        "calls": report.calls,
        "succeeded_calls": report.succeeded_calls,
        "refusals": report.refusals,
        "first_try_throttled": report.first_try_throttled,
        "elapsed_ms": report.elapsed_ms,
        "reserved_tokens": report.tokens.reserved,
    })
}

/// The imagined run's report, with fields of its own in front.
pub fn json(whatif: &Whatif) -> String {
    #[derive(Serialize)]
    struct Document<'a> {
        estimate: bool,
        changes: Map<String, Value>,
        assumptions: &'a [String],
        recorded: Value,
        recommendations: Vec<Value>,
        incurable_refusals: Option<u64>,
        #[serde(flatten)]
        report: &'a Report,
    }
    let tried = whatif.recommendations.iter().flat_map(|recommendations| {
        recommendations.tried.iter().enumerate().map(|(index, option)| {
            json!({
                "kind": <&str>::from(option.remedy),
                "best": recommendations.best == Some(index),
                "changes": changes(&option.changes),
                "command": command(whatif.file, &option.changes),
                "result": outline(&option.report),
            })
        })
    });
    let document = Document {
        estimate: true,
        changes: changes(whatif.changes),
        assumptions: &whatif.estimate.assumptions,
        recorded: outline(whatif.recorded),
        recommendations: tried.collect(),
        incurable_refusals: (whatif.recommendations).map(|recommendations| {
            recommendations.incurable.as_ref().map_or(0, |rest| rest.report.refusals)
        }),
        report: &whatif.estimate.report,
    };
    super::pretty_json(&document)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_names_the_same_recording_again() {
        let changes = Changes { retries: Some(1), ..Changes::default() };
        assert_eq!(command("-", &changes), "throttlelab whatif - --retries 1");
        assert_eq!(command("-a", &changes), "throttlelab whatif ./-a --retries 1");
    }
}
