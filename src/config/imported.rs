//! A preset made from another tool's files.

use std::path::PathBuf;

use toml_edit::visit_mut::{VisitMut, visit_table_like_kv_mut};
use toml_edit::{DocumentMut, Item, KeyMut};

use super::preset_toml;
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
        let text = notes + gap + &compact(&preset_toml(&self.description, &self.settings));
        let mut safe = String::with_capacity(text.len());
        for piece in text.split_inclusive(LAYOUT) {
            let line = piece.trim_end_matches(LAYOUT);
            safe.extend([&*printable(line), &piece[line.len()..]]);
        }
        safe
    }
}

/// Writes `headers.name = …` as a person would, in place of a heading for each small table.
fn compact(toml: &str) -> String {
    struct Dotted;
    impl VisitMut for Dotted {
        fn visit_table_like_kv_mut(&mut self, key: KeyMut, item: &mut Item) {
            if let Some(table) = item.as_table_mut() {
                table.set_dotted(true);
            }
            visit_table_like_kv_mut(self, key, item);
        }
    }
    let mut document: DocumentMut = toml.parse().expect("TOML that we wrote");
    Dotted.visit_document_mut(&mut document);
    document.to_string()
}

/// The control characters that a body may hold and still be printed as text.
const LAYOUT: [char; 3] = ['\n', '\r', '\t'];

/// Whether `text` passes through [`Imported::text`] unchanged.
pub(super) fn is_plain(text: &str) -> bool {
    text.split(LAYOUT).all(|line| printable(line) == line)
}

/// `text` as lines of TOML comment.
pub fn comment(text: &str) -> String {
    let lines = textwrap::Options::new(100).initial_indent("# ").subsequent_indent("# ");
    textwrap::fill(&printable(text), lines.break_words(false)) + "\n"
}
