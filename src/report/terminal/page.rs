//! Lines, paragraphs and tables for a terminal, wrapped to its width.

use anstyle::{AnsiColor, Style};
use textwrap::{Options, WordSplitter};
use unicode_width::UnicodeWidthStr;

use crate::report::content::Table;
use crate::traffic::text::printable;

pub const WIDTH: usize = 80;
pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const MUTED: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default().bold();
pub const YELLOW: Style = AnsiColor::Yellow.on_default().bold();
pub const GREEN: Style = AnsiColor::Green.on_default().bold();
pub const CYAN: Style = AnsiColor::Cyan.on_default().bold();

pub struct Page {
    pub text: String,
    colour: bool,
}

impl Page {
    pub fn new(colour: bool) -> Self {
        Self { text: String::new(), colour }
    }

    /// Everything passes through here, which keeps traffic from steering the terminal.
    pub fn line(&mut self, spans: &[(Style, &str)]) {
        for (style, text) in spans.iter().filter(|(_, text)| !text.is_empty()) {
            let (style, text) = (if self.colour { *style } else { PLAIN }, printable(text));
            self.text.extend([format!("{style}{text}{style:#}")]);
        }
        self.text.truncate(self.text.trim_end_matches(' ').len());
        self.text.push('\n');
    }

    /// Wraps `text`, with later lines hanging under the first.
    pub fn paragraph(&mut self, lead: &str, lead_style: Style, text: &str, style: Style) {
        let (hang, text) = (" ".repeat(lead.width()), printable(text));
        for (index, line) in wrap(&text, WIDTH - hang.len()).iter().enumerate() {
            let lead = if index == 0 { (lead_style, lead) } else { (PLAIN, &*hang) };
            self.line(&[lead, (style, line)]);
        }
    }

    pub fn heading(&mut self, title: &str) {
        self.line(&[]);
        self.line(&[(BOLD, title)]);
    }

    pub fn table(&mut self, table: &Table) {
        let titles: Vec<String> = table.columns.iter().map(|column| column.title.into()).collect();
        let rows = || std::iter::once(&titles).chain(&table.rows);
        let mut widths: Vec<usize> = (0..titles.len())
            .map(|column| rows().map(|row| printable(&row[column]).width()).max().unwrap_or(0))
            .collect();
        // The widest column takes the squeeze, and wraps.
        let excess = widths.iter().map(|width| width + 2).sum::<usize>().saturating_sub(WIDTH);
        if let Some(widest) = widths.iter_mut().max() {
            *widest = widest.saturating_sub(excess).max(12.min(*widest));
        }
        self.heading(table.title);
        for (index, row) in rows().enumerate() {
            let cells: Vec<Vec<String>> = row
                .iter()
                .zip(&widths)
                .map(|(cell, width)| wrap(&printable(cell), *width))
                .collect();
            for line in 0..cells.iter().map(Vec::len).max().unwrap_or(0) {
                let mut text = String::new();
                for ((cell, width), column) in cells.iter().zip(&widths).zip(&table.columns) {
                    let part = cell.get(line).map_or("", String::as_str);
                    let padding = " ".repeat(width.saturating_sub(part.width()));
                    text.extend(if column.numeric {
                        ["  ", &padding, part]
                    } else {
                        ["  ", part, &padding]
                    });
                }
                self.line(&[(if index == 0 { MUTED } else { PLAIN }, text.trim_end())]);
            }
        }
    }
}

/// Never breaks at a hyphen, so that flags and rule names can be copied.
pub fn wrap(text: &str, width: usize) -> Vec<String> {
    let options = Options::new(width).word_splitter(WordSplitter::NoHyphenation);
    textwrap::wrap(text, options).into_iter().map(String::from).collect()
}
