//! The few shapes that every panel is made of.

use ratatui::buffer::{Buffer, CellWidth};
use ratatui::layout::Constraint::Length;
use ratatui::layout::{Alignment, Rect};
use ratatui::style::{Modifier, Style};
use ratatui::text::Span;
use tui_input::Input;
use unicode_width::UnicodeWidthStr;

use crate::traffic::text::printable;
use crate::tui::Theme;
use crate::tui::ink::Ink;

pub type Line = ratatui::text::Line<'static>;

/// A line of spans or other lines, one after another.
macro_rules! join {
    ($($part:expr),+ $(,)?) => {
        $crate::tui::draw::paint::joined(&mut [$(ratatui::text::Line::from($part)),+])
    };
}
pub(super) use join;

pub fn joined(parts: &mut [Line]) -> Line {
    let mut spans = Vec::with_capacity(parts.iter().map(|part| part.spans.len()).sum());
    for part in parts {
        spans.append(&mut part.spans);
    }
    spans.into()
}

pub fn plain(text: impl std::fmt::Display) -> Span<'static> {
    Ink::PLAIN.paint(text)
}

pub fn blank(width: usize) -> Span<'static> {
    const SPACES: &str = "                                ";
    SPACES.get(..width).map_or_else(|| Span::raw(" ".repeat(width)), Span::raw)
}

/// `line`, cut or filled to `width` columns. `format!` would count characters instead.
pub fn fitted(line: impl Into<Line>, width: usize) -> Line {
    let mut line = shorten(line.into(), width);
    line.push_span(blank(width.saturating_sub(columns(&line))));
    line
}

/// The first of `choices` that fits, or else the last.
pub fn widest(choices: impl IntoIterator<Item = Line>, width: usize) -> Line {
    let mut chosen = Line::default();
    for choice in choices {
        chosen = choice;
        if chosen.width() <= width {
            break;
        }
    }
    chosen
}

/// `line`, ending in `…` if it had to be cut to `width`.
pub fn shorten(mut line: Line, width: usize) -> Line {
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
pub fn columns(line: &Line) -> usize {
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
pub fn spread(left: Line, right: Line, width: usize) -> Line {
    let gap = usize::from(right.width() > 0);
    let left = shorten(left, width.saturating_sub(right.width() + gap));
    let between = blank(width.saturating_sub(columns(&left) + columns(&right)));
    join![left, between, right]
}

/// `text` wrapped to `width` behind `lead`, with later lines indented as far.
pub fn wrap_behind(lead: impl Into<Line>, text: &str, ink: Ink, width: usize) -> Vec<Line> {
    let mut lead: Line = lead.into();
    let indent = lead.width();
    let options = textwrap::Options::new(width.saturating_sub(indent).max(1))
        .word_splitter(textwrap::WordSplitter::NoHyphenation);
    (textwrap::wrap(&printable(text), options).iter())
        .map(|piece| join![std::mem::replace(&mut lead, blank(indent).into()), ink.paint(piece)])
        .collect()
}

/// A line of our own glyphs, each with its ink.
pub fn glyphs(cells: impl Iterator<Item = (Ink, char)>) -> Line {
    let mut spans: Vec<Span> = Vec::new();
    for (ink, glyph) in cells {
        match spans.last_mut() {
            Some(last) if last.style == ink.0 => last.content.to_mut().push(glyph),
            _ => spans.push(ink.paint(glyph)),
        }
    }
    spans.into()
}

pub fn separated(parts: impl IntoIterator<Item = Line>, separator: &Span<'static>) -> Line {
    let parts = parts.into_iter().map(|part| part.spans);
    parts.collect::<Vec<_>>().join(separator).into()
}

/// Draws one line to a row, as far as `area` goes.
pub fn lines(buffer: &mut Buffer, area: Rect, lines: impl IntoIterator<Item = Line>) {
    for (row, line) in area.rows().zip(lines) {
        put_line(buffer, row, line);
    }
}

fn put_line(buffer: &mut Buffer, row: Rect, line: Line) {
    let line = shorten(line, row.width.into());
    if line.style != Style::new() {
        buffer.set_style(row, line.style);
    }
    let centred = line.alignment == Some(Alignment::Center);
    let mut x = row.x + if centred { (row.width - columns(&line) as u16) / 2 } else { 0 };
    for span in &line.spans {
        x = put_span(buffer, Rect { x, width: row.right().saturating_sub(x), ..row }, span);
    }
}

/// Returns the column after the span.
fn put_span(buffer: &mut Buffer, room: Rect, span: &Span) -> u16 {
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
pub fn centred_panel(area: Rect, rows: usize) -> Rect {
    area.centered_vertically(Length(rows.min(area.height.into()) as u16 + 2))
}

/// The `index`th line of `area`, or nothing if it has no such line.
pub fn line_of(area: Rect, index: usize) -> Rect {
    area.rows().nth(index).unwrap_or_default()
}

/// Colours what stands between backticks, across line ends too.
pub fn with_code(mut lines: Vec<Line>, theme: &Theme) -> Vec<Line> {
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
pub fn clipped(mut lines: Vec<Line>, most: usize) -> Vec<Line> {
    if lines.len() > most {
        lines.truncate(most);
        lines.last_mut().into_iter().for_each(|last| last.push_span(" …"));
    }
    lines
}

/// What has been typed, with its cursor, scrolled to fit `width`.
pub fn typed(input: &Input, example: &str, width: usize, theme: &Theme) -> Line {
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
    let wrapped = wrap_behind("", text, theme.muted, usize::from(area.width).min(64));
    let top = usize::from(area.height).saturating_sub(wrapped.len()) / 2;
    let padded = std::iter::repeat_n(Line::default(), top).chain(wrapped);
    lines(buffer, area, padded.map(Line::centered));
}

pub fn below_first_line(inside: Rect) -> Rect {
    Rect { y: inside.y + 1, height: inside.height.saturating_sub(1), ..inside }
}

/// A list's row with its mark in front: selection never shows by colour alone.
pub fn selectable(row: Line, selected: bool, theme: &Theme) -> Line {
    if !selected {
        return join![" ", row];
    }
    highlighted(join![theme.accent.paint("▸"), row], theme)
}

pub fn highlighted(row: Line, theme: &Theme) -> Line {
    let mut row = row.style(theme.selection.0);
    // Reversed colours would be a patchwork, and muted text would sink into the highlight.
    let reversed = theme.selection.0.add_modifier.contains(Modifier::REVERSED);
    for span in row.iter_mut().filter(|span| reversed || span.style == theme.muted.0) {
        span.style = Ink::PLAIN.0;
    }
    row
}
