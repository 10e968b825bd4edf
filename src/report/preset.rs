//! An incident as the text of a preset.

use super::content::Unit;
use crate::config::{comment, preset_toml, step_toml};
use crate::ledger::audit::Report;
use crate::traffic::Micros;
use crate::traffic::text::{counted, printable};
use crate::whatif::Incident;

/// Traffic reaches only TOML strings, never a comment.
pub fn preset(incident: &Incident, recorded: &[Report]) -> String {
    let Incident { settings, steps, notes, seed } = incident;
    let description = match recorded {
        [Report { started: Some(utc), .. }] => utc.strftime("The run of %F %T UTC").to_string(),
        [_] => "The run of a recording".into(),
        _ => format!("{}, one after another", counted(recorded.len() as u64, "recorded run")),
    };
    let summaries = (1..).zip(recorded).map(|(number, run)| {
        format!(
            "Imported from {}: {} in {}, {} of first tries refused.",
            if recorded.len() == 1 { "a recording".into() } else { format!("recording {number}") },
            counted(run.calls, "call"),
            Micros::millis(run.elapsed_ms),
            Unit::Share.show(run.first_try_throttled),
        )
    });
    let seed =
        seed.map(|seed| format!("For chance to strike the same requests, add --seed {seed}."));
    let usage = "Test an app against it: throttlelab check --preset THIS-FILE -- COMMAND";
    let bare = settings.limits.is_empty() && settings.faults.is_empty() && steps.is_empty();
    let bare = bare.then_some("It showed no limit and no fault, so this preset changes nothing.");
    let comments = summaries.chain([usage].into_iter().chain(bare).map(String::from));

    let mut text: String =
        comments.chain(notes.clone()).chain(seed).map(|it| comment(&it)).collect();
    text.extend(["\n", &preset_toml(&description, settings)]);
    for (why, step) in steps {
        text.extend(["\n".into(), comment(why), step_toml(step)]);
    }
    text.lines().map(|line| printable(line) + "\n").collect()
}
