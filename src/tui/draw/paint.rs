//! The few shapes that every panel is made of.

use ratatui::buffer::{Buffer, CellWidth};
use ratatui::layout::Constraint::Length;
use ratatui::layout::{Alignment, Rect};
use ratatui::style::{Modifier, Style};
use ratatui::text::{Line, Span};
use tui_input::Input;
use unicode_width::UnicodeWidthStr;

use crate::ledger::audit::Severity;
use crate::traffic::text::printable;
use crate::traffic::{Advice, Micros};
use crate::tui::Theme;
use crate::tui::theme::Ink;
use crate::tui::ui::Ui;

pub type Text = Line<'static>;

/// A line of spans or other lines, one after another.
macro_rules! join {
    ($($part:expr),+ $(,)?) => {
        ratatui::text::Line::from_iter([$(ratatui::text::Line::from($part).spans),+].into_iter().flatten())
    };
}
pub(super) use join;

pub fn plain(text: impl std::fmt::Display) -> Span<'static> {
    Ink::PLAIN.paint(text)
}

pub fn blank(width: usize) -> Span<'static> {
    const SPACES: &str = "                                ";
    SPACES.get(..width).map_or_else(|| Span::raw(" ".repeat(width)), Span::raw)
}

/// `line`, cut or filled to `width` columns. `format!` would count characters instead.
pub fn fitted(line: impl Into<Text>, width: usize) -> Text {
    let mut line = shorten(line.into(), width);
    line.push_span(blank(width.saturating_sub(columns(&line))));
    line
}

/// The first of `choices` that fits, or else the last.
pub fn widest(choices: impl IntoIterator<Item = Text>, width: usize) -> Text {
    let mut chosen = Text::default();
    for choice in choices {
        chosen = choice;
        if chosen.width() <= width {
            break;
        }
    }
    chosen
}

/// `line`, ending in `…` if it had to be cut to `width`.
pub fn shorten(mut line: Text, width: usize) -> Text {
    if columns(&line) <= width {
        return line;
    }
    let mut room = width.saturating_sub(1);
    for index in 0..line.spans.len() {
        let span = &mut line.spans[index];
        let needed = span_columns(span);
        if needed <= room {
            room -= needed;
            continue;
        }
        let fits = |symbol: &&str| {
            room.checked_sub(symbol.cell_width().into()).map(|left| room = left).is_some()
        };
        let kept: String = graphemes(span).take_while(fits).collect();
        span.content = (kept + &"…".repeat(width.min(1))).into();
        line.spans.truncate(index + 1);
        break;
    }
    line
}

/// The columns that `line` takes once drawn. For some scripts `Line::width` gives another figure.
pub fn columns(line: &Text) -> usize {
    line.iter().map(span_columns).sum()
}

fn span_columns(span: &Span) -> usize {
    if is_simple(span) {
        return span.content.chars().count();
    }
    graphemes(span).map(|symbol| usize::from(symbol.cell_width())).sum()
}

fn graphemes<'a>(span: &'a Span) -> impl Iterator<Item = &'a str> {
    span.styled_graphemes(Style::new()).map(|grapheme| grapheme.symbol)
}

/// Whether each character takes one column. Nearly all text is so, and splitting it into graphemes
/// would take most of a frame.
fn is_simple(span: &Span) -> bool {
    span.content.is_ascii()
        || span
            .content
            .chars()
            .all(|c| matches!(c, ' '..='~' | '·' | '—' | '…' | '─'..='●' | '✓' | '✗' | '⠁'..='⣿'))
}

/// `left` and `right` at the two ends of `width`. The left gives way.
pub fn spread(left: Text, right: Text, width: usize) -> Text {
    let gap = usize::from(right.width() > 0);
    let left = shorten(left, width.saturating_sub(right.width() + gap));
    let between = blank(width.saturating_sub(columns(&left) + columns(&right)));
    join![left, between, right]
}

/// `text` wrapped to `width` behind `lead`, with later lines indented as far.
pub fn hanging(lead: impl Into<Text>, text: &str, ink: Ink, width: usize) -> Vec<Text> {
    let mut lead: Text = lead.into();
    let indent = lead.width();
    let options = textwrap::Options::new(width.saturating_sub(indent).max(1))
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    (textwrap::wrap(&printable(text), options).iter())
        .map(|piece| join![std::mem::replace(&mut lead, blank(indent).into()), ink.paint(piece)])
        .collect()
}

/// A line of our own glyphs, each with its ink.
pub fn runs(cells: impl Iterator<Item = (Ink, char)>) -> Text {
    let mut spans: Vec<Span> = Vec::new();
    for (ink, glyph) in cells {
        match spans.last_mut() {
            Some(last) if last.style == ink.0 => last.content.to_mut().push(glyph),
            _ => spans.push(ink.paint(glyph)),
        }
    }
    spans.into()
}

pub fn separated(parts: impl IntoIterator<Item = Text>, separator: &Span<'static>) -> Text {
    let parts = parts.into_iter().map(|part| part.spans);
    parts.collect::<Vec<_>>().join(separator).into()
}

/// Draws one line to a row, as far as `area` goes.
pub fn lines(buffer: &mut Buffer, area: Rect, lines: impl IntoIterator<Item = Text>) {
    for (row, line) in area.rows().zip(lines) {
        let line = shorten(line, area.width.into());
        if line.style != Style::new() {
            buffer.set_style(row, line.style);
        }
        let centred = line.alignment == Some(Alignment::Center);
        let mut x = row.x + if centred { (row.width - columns(&line) as u16) / 2 } else { 0 };
        for span in &line.spans {
            x = put(buffer, Rect { x, width: row.right().saturating_sub(x), ..row }, span);
        }
    }
}

/// Returns the column after the span.
fn put(buffer: &mut Buffer, room: Rect, span: &Span) -> u16 {
    if !is_simple(span) {
        return buffer.set_stringn(room.x, room.y, &span.content, room.width.into(), span.style).0;
    }
    let mut end = room.x;
    for (x, character) in (room.x..room.right()).zip(span.content.chars()) {
        if let Some(cell) = buffer.cell_mut((x, room.y)) {
            cell.set_char(character).set_style(span.style);
        }
        end = x + 1;
    }
    end
}

/// The middle of `area`, as high as a panel of `rows` needs.
pub fn around(area: Rect, rows: usize) -> Rect {
    area.centered_vertically(Length(rows.min(area.height.into()) as u16 + 2))
}

/// The `index`th line of `area`, or nothing if it has no such line.
pub fn line_of(area: Rect, index: usize) -> Rect {
    area.rows().nth(index).unwrap_or_default()
}

/// Colours what stands between backticks, across line ends too.
pub fn with_code(mut lines: Vec<Text>, theme: &Theme) -> Vec<Text> {
    let mut in_code = false;
    for line in &mut lines {
        let words = line.spans.pop().unwrap_or_default();
        for (index, piece) in words.content.split('`').enumerate() {
            in_code ^= index > 0;
            line.push_span(if in_code { theme.used } else { Ink(words.style) }.paint(piece));
        }
    }
    lines
}

/// At most `most` of `lines`, with a sign that there were more.
pub fn clipped(mut lines: Vec<Text>, most: usize) -> Vec<Text> {
    if lines.len() > most {
        lines.truncate(most);
        lines.last_mut().into_iter().for_each(|last| last.push_span(" …"));
    }
    lines
}

/// What has been typed, with its cursor, scrolled to fit `width`.
pub fn typed(input: &Input, example: &str, width: usize, theme: &Theme) -> Text {
    let mut characters = input.value().chars();
    let mut before: String = characters.by_ref().take(input.cursor()).collect();
    let under = characters.next().unwrap_or(' ');
    while !before.is_empty() && before.width() + 2 > width {
        before.remove(0);
    }
    let after = match input.value() {
        "" => theme.muted.paint(example),
        _ => plain(characters.as_str()),
    };
    join![plain(before), Ink(Style::new().reversed()).paint(under), after]
}

/// Draws `text` in the middle of `area`, for a panel with nothing to show.
pub fn placeholder(buffer: &mut Buffer, area: Rect, text: &str, theme: &Theme) {
    let wrapped = hanging("", text, theme.muted, usize::from(area.width).min(64));
    let top = usize::from(area.height).saturating_sub(wrapped.len()) / 2;
    let padded = std::iter::repeat_n(Text::default(), top).chain(wrapped);
    lines(buffer, area, padded.map(Line::centered));
}

pub fn below_titles(inside: Rect) -> Rect {
    Rect { y: inside.y + 1, height: inside.height.saturating_sub(1), ..inside }
}

/// A list's row with its mark in front: selection never shows by colour alone.
pub fn selectable(row: Text, selected: bool, theme: &Theme) -> Text {
    if !selected {
        return join![" ", row];
    }
    highlighted(join![theme.accent.paint("▸"), row], theme)
}

pub fn highlighted(row: Text, theme: &Theme) -> Text {
    let mut row = row.style(theme.selection.0);
    // Reversed colours would be a patchwork, and muted text would sink into the highlight.
    let reversed = theme.selection.0.add_modifier.contains(Modifier::REVERSED);
    for span in row.iter_mut().filter(|span| reversed || span.style == theme.muted.0) {
        span.style = Ink::PLAIN.0;
    }
    row
}

/// The local time of day at a moment of the run.
pub fn clock(ui: &Ui, at: Micros) -> String {
    let moment = ui.snapshot.info.started.checked_add(std::time::Duration::from(at)).ok();
    moment.map_or_else(String::new, |moment| format!("{:.0}", ui.zone.to_datetime(moment).time()))
}

/// `02:14`, or `1:02:14`.
pub fn stopwatch(length: Micros) -> String {
    let seconds = length.0 / Micros::SECOND.0;
    match seconds / 3_600 {
        0 => format!("{:02}:{:02}", seconds / 60, seconds % 60),
        hours => format!("{hours}:{:02}:{:02}", seconds / 60 % 60, seconds % 60),
    }
}

/// A running time, with no digit that would only flicker or stand still between frames.
pub fn running(length: Micros) -> Micros {
    let tenths = Micros::millis(length.ceil_millis().next_multiple_of(100));
    if length < Micros::secs(10) { tenths } else { roughly(length) }
}

/// In whole seconds, for figures that would otherwise flicker.
pub fn roughly(length: Micros) -> Micros {
    Micros::secs(length.ceil_secs().max(1))
}

impl Theme {
    pub(super) fn of_advice(&self, advice: Advice) -> Ink {
        match advice {
            Advice::Wait => self.warning,
            Advice::Shrink => self.accent,
            Advice::Stop => self.error,
        }
    }

    pub(super) fn of_severity(&self, severity: Severity) -> Ink {
        match severity {
            Severity::Fail => self.error,
            Severity::Warn => self.warning,
            Severity::Info => self.accent,
        }
    }
}
