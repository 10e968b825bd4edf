//! A preset made from another tool's files.

use std::path::PathBuf;

use super::{comment, preset_toml};
use crate::traffic::Settings;
use crate::traffic::text::printable;

#[derive(Debug, Default)]
pub struct Imported {
    pub description: String,
    pub settings: Settings,
    /// What was skipped, and what may not do what its author meant.
    pub notes: Vec<String>,
    /// The files that were read.
    pub files: Vec<PathBuf>,
}

impl Imported {
    /// The preset's text, with the notes as comments.
    pub fn text(&self) -> String {
        let notes: String = self.notes.iter().map(|note| comment(note)).collect();
        let gap = if notes.is_empty() { "" } else { "\n" };
        let text = notes + gap + &preset_toml(&self.description, &self.settings);
        let mut safe = String::with_capacity(text.len());
        for piece in text.split_inclusive(LAYOUT) {
            let line = piece.trim_end_matches(LAYOUT);
            safe.extend([&*printable(line), &piece[line.len()..]]);
        }
        safe
    }
}

/// The control characters that a body may hold and still be printed as text.
const LAYOUT: [char; 3] = ['\n', '\r', '\t'];

/// Whether `text` passes through [`Imported::text`] unchanged.
pub(super) fn is_plain(text: &str) -> bool {
    text.split(LAYOUT).all(|line| printable(line) == line)
}
