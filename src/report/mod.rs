//! What the commands print: a [`Report`] in each format, a suite of them, a comparison, an estimate,
//! a recording's attempts one by one, an incident as a preset, and one error explained.
//!
//! The formats of a report take their words and rows from `content`, and only lay them out.

mod attempts;
mod case;
mod compare;
mod content;
mod csv;
pub mod explain;
mod har;
mod html;
mod junit;
mod markdown;
mod preset;
pub mod suite;
mod support;
mod terminal;
pub mod whatif;

pub use attempts::{AttemptList, ListedAttempt};
pub use compare::{Comparison, Conditions, Run};
pub use csv::Csv;
pub use har::Har;
pub use html::html;
pub use junit::junit;
pub use markdown::markdown;
pub use preset::preset;
pub use support::Support;
pub use terminal::{summary, text};

use crate::ledger::audit::Report;
use crate::traffic::text::printable_json;

pub fn json(report: &Report) -> String {
    pretty_json(report)
}

/// Indented, with a final newline and nothing that a terminal would act on.
pub fn pretty_json(value: &impl serde::Serialize) -> String {
    printable_json(&serde_json::to_string_pretty(value).expect("reports have only text keys"))
        + "\n"
}
