//! The fault palette and the preset picker.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use unicode_width::UnicodeWidthStr;

use super::paint::{
    self, Line, centred_panel, fitted, join, line_of, plain, selectable, typed, wrap_behind,
};
use super::panel::{Panel, scrollbar, with_gutter};
use super::shortcuts::shortcuts;
use crate::traffic::{Fault, FaultKind};
use crate::tui::dialog::{Palette, Picker};
use crate::tui::ink::Ink;
use crate::tui::keys::{Action, Answer};
use crate::tui::mouse::Click;
use crate::tui::ui::Ui;

pub fn faults(buffer: &mut Buffer, area: Rect, ui: &Ui, palette: &Palette) {
    let theme = &ui.theme;
    let choice = |answer, label, value: String| {
        join![
            shortcuts(ui, &[(Action::Answer(answer), label)]),
            " ",
            fitted(theme.injected.bold().paint(value), 18)
        ]
    };
    let settings = |fault: Fault| {
        let hint = fault.retry_after.map_or("the provider's".to_owned(), |hint| hint.to_string());
        let refusal = matches!(fault.name[0], FaultKind::Refusal(_));
        let hint = if refusal { choice(Answer::Vary, "wait hint:", hint) } else { Line::default() };
        join![choice(Answer::NextTrigger, "when:", fault.trigger()), " ", hint]
    };
    let is_on = |name: &str| {
        ui.faults.iter().flat_map(|active| &*active.fault.name).any(|kind| kind.name() == name)
    };
    // What a client should do about it, or what it spoils.
    let tag = |name: &str| {
        let (ink, word) = match name.parse() {
            Ok(FaultKind::Refusal(cause)) => {
                (theme.of_advice(cause.advice(None)), cause.advice(None).name())
            }
            Ok(kind) if kind.needs_stream() => (theme.used, "stream"),
            _ => (Ink::PLAIN, ""),
        };
        fitted(ink.paint(word), 8)
    };
    let list =
        List { picker: &palette.picker, is_on: &is_on, tag: &tag, none: "No fault matches." };
    let below = vec![
        plain(palette.picker.about()).into(),
        palette.fault().map(settings).unwrap_or_default(),
    ];
    list.draw(buffer, area, ui, "Inject a fault", below);
}

pub fn presets(buffer: &mut Buffer, area: Rect, ui: &Ui, picker: &Picker) {
    let mut about = wrap_behind("", picker.about(), Ink::PLAIN, Panel::width_within(area));
    about.resize(2, Line::default());
    let is_on = |name: &str| ui.snapshot.state.presets.iter().any(|loaded| loaded == name);
    let none = "No preset matches, so this is taken as the path of a file.";
    List { picker, is_on: &is_on, tag: &|_| Line::default(), none }
        .draw(buffer, area, ui, "Presets", about);
}

struct List<'a> {
    picker: &'a Picker,
    is_on: &'a dyn Fn(&str) -> bool,
    tag: &'a dyn Fn(&str) -> Line,
    none: &'a str,
}

impl List<'_> {
    /// The query, the matches and `below`, with a rule between each.
    fn draw(&self, buffer: &mut Buffer, area: Rect, ui: &Ui, title: &str, below: Vec<Line>) {
        let (theme, picker, frame_rows) = (&ui.theme, self.picker, below.len() + 3);
        let area = centred_panel(area, picker.entries.len() + frame_rows);
        let matches = picker.matches();
        let count = theme.muted.paint(format!("{} of {}", matches.len(), picker.entries.len()));
        let inside =
            Panel::new(theme, title).top_right(count).raised(buffer, area, ui).draw(buffer, area);
        let width = usize::from(inside.width);
        let height = inside.height.saturating_sub(frame_rows as u16);
        let body = Rect { y: inside.y + 2, height, ..inside };

        let rule = Line::from(theme.border.paint("─".repeat(width)));
        let query = typed(&picker.query, "type to search", width.saturating_sub(2), theme);
        let mut frame = vec![join![theme.accent.paint("› "), query], rule.clone()];
        frame.resize(usize::from(height) + 2, Line::default());
        paint::lines(buffer, inside, frame.into_iter().chain([rule]).chain(below));

        if matches.is_empty() {
            return paint::placeholder(buffer, body, self.none, theme);
        }
        let names = picker.entries.iter().map(|(name, _)| name.width());
        let name_width = names.max().unwrap_or(0).min(width / 2);
        let sight =
            picker.scroll.in_sight(Some(picker.index..picker.index + 1), matches.len(), height);
        scrollbar(buffer, body, sight.start, matches.len(), theme);
        for (row, index) in sight.clone().enumerate() {
            ui.clickable(line_of(body, row), Click::Choice(index));
        }
        let rows = sight.map(|index| {
            let (name, about) = matches[index];
            let on = (self.is_on)(name);
            let ink = if on { theme.injected.bold() } else { Ink::PLAIN };
            let (tag, mark) = ((self.tag)(name), ink.paint(if on { " ● " } else { "   " }));
            selectable(
                join![fitted(ink.paint(name), name_width), mark, tag, theme.muted.paint(about)],
                index == picker.index,
                theme,
            )
        });
        paint::lines(buffer, with_gutter(body), rows);
    }
}
