//! Writing settings as a preset, laid out as a person would.

use std::fmt::Write as _;
use std::io::{ErrorKind, Write as _};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::{Value, json};

use super::ConfigError;
use super::preset::VERSION;
use crate::traffic::text::printable;
use crate::traffic::{Limit, Settings, State, Step, is_default};

/// The text of a preset that loads as `settings`.
pub fn preset_toml(description: &str, settings: &Settings) -> String {
    let Settings { start, watch, holds, pools, limits, faults, mocks, timeline, .. } = settings;
    let limits: Vec<&Limit> = limits.iter().filter(|limit| limit.has_amount()).collect();
    document(&json!({
        "version": VERSION,
        "description": description,
        "start": (!is_default(start)).then_some(start),
        "watch": watch,
        "hold": holds,
        "pool": pools,
        "limit": limits,
        "fault": faults,
        "mock": mocks,
        "at": timeline,
    }))
}

/// One `[[at]]`, to follow a preset's text.
pub fn step_toml(step: &Step) -> String {
    document(&json!({"at": [step]})).trim_start().to_owned()
}

/// `text` as lines of TOML comment.
pub fn comment(text: &str) -> String {
    let lines = textwrap::Options::new(100).initial_indent("# ").subsequent_indent("# ");
    textwrap::fill(&printable(text), lines.break_words(false)) + "\n"
}

fn document(root: &Value) -> String {
    let mut text = String::new();
    let is_given =
        |value: &Value| !value.is_null() && value.as_array().is_none_or(|v| !v.is_empty());
    let given = root.as_object().into_iter().flatten().filter(|(_, value)| is_given(value));
    write_table(&mut text, "", &given.collect::<Vec<_>>());
    text
}

/// A list of tables gets a heading for each. Any other value stays on its key's line, where
/// `toml`'s own layout would give every small table a heading too.
fn write_table(text: &mut String, path: &str, members: &[(&String, &Value)]) {
    let has_headings = |key: &str, value: &Value| key != "header" && value[0].is_object();
    for (key, value) in members.iter().filter(|(key, value)| !has_headings(key, value)) {
        text.extend([key, " = "]);
        value.serialize(toml::ser::ValueSerializer::new(text)).expect("a plain TOML value");
        text.push('\n');
    }
    for (key, list) in members.iter().filter(|(key, value)| has_headings(key, value)) {
        for table in list.as_array().into_iter().flatten().filter_map(Value::as_object) {
            let _ = writeln!(text, "\n[[{path}{key}]]");
            write_table(text, &format!("{path}{key}."), &table.iter().collect::<Vec<_>>());
        }
    }
}

/// Saves the limits and faults in force as a new file in `folder`.
pub fn write_preset(state: &State, folder: &Path) -> Result<PathBuf, ConfigError> {
    let settings = Settings {
        watch: state.watch.clone(),
        holds: state.holds.clone(),
        mocks: state.mocks.clone(),
        pools: state.pools.clone(),
        limits: state.limits.clone(),
        faults: state.faults.iter().map(|active| active.fault.clone()).collect(),
        ..Settings::default()
    };
    let text = preset_toml("Saved from a running throttlelab", &settings);
    let mut number = 1;
    loop {
        let path = folder.join(format!("throttlelab-preset-{number}.toml"));
        match std::fs::File::create_new(&path).and_then(|mut file| file.write_all(text.as_bytes()))
        {
            Ok(()) => return Ok(path),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
            Err(error) => {
                return Err(ConfigError(format!("cannot write {}: {error}", path.display())));
            }
        }
    }
}
