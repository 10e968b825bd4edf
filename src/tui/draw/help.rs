//! Every key as the user has bound it, and how to read the screen.

use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::Length;
use ratatui::layout::Rect;
use unicode_width::UnicodeWidthStr;

use super::paint::{Line, centred_panel, fitted, join, plain};
use super::panel::Panel;
use crate::tui::ink::Ink;
use crate::tui::keys::{Entry, Group, Key, Keymap};
use crate::tui::scroll::Scroll;
use crate::tui::ui::Ui;

const LABEL: usize = 10;
const COLUMN: usize = 37;

const LEGEND: [(&str, &str); 7] = [
    ("▸", "the limit that keys change"),
    ("■ □", "spent; reserved, not used"),
    ("empty in", "if this pace goes on"),
    ("refill", "until all of it is back"),
    ("burst", "requests in each second"),
    ("~ ? —", "estimate; unknown; none"),
    ("mouse", "wheel; click twice to open"),
];

pub fn draw(buffer: &mut Buffer, area: Rect, ui: &Ui, scroll: &Scroll) {
    let theme = &ui.theme;
    let section = |title: &str, rows: Vec<(String, &str)>| {
        let row = |(label, help): (String, &str)| {
            join![
                fitted(theme.accent.bold().paint(&label), LABEL.max(label.width() + 1)),
                plain(help)
            ]
        };
        [Ink::PLAIN.bold().paint(title).into()]
            .into_iter()
            .chain(rows.into_iter().map(row))
            .collect::<Vec<Line>>()
    };
    let keys = |group: &Group| {
        section(
            group.title,
            group.entries.iter().map(|entry| (label(ui, entry), entry.help)).collect(),
        )
    };
    let mut groups: Vec<&Group> = Keymap::groups(ui.mode).collect();
    // The longest heads a column of its own.
    if let Some(longest) = (0..groups.len()).max_by_key(|index| groups[*index].entries.len()) {
        groups[1.min(longest)..=longest].rotate_right(1);
    }
    let mut sections: Vec<Vec<Line>> = groups.into_iter().map(keys).collect();
    sections.push(section(
        "Reading the screen",
        LEGEND.map(|(sign, meaning)| (sign.to_owned(), meaning)).into(),
    ));

    let count = (Panel::width_within(area) / COLUMN).clamp(1, 3);
    let area = area.centered_horizontally(Length(((COLUMN + 4) * count) as u16 + Panel::SIDES));
    let width = Panel::width_within(area) / count;
    // Each section goes to the shortest column, so that the first ones are all in sight at once.
    let mut columns: Vec<Vec<Line>> = vec![Vec::new(); count];
    for section in sections {
        let column = columns.iter_mut().min_by_key(|column| column.len()).expect("at least one");
        column.extend((!column.is_empty()).then(Line::default));
        column.extend(section);
    }
    let height = columns.iter().map(Vec::len).max().unwrap_or(0);
    let row = |row| {
        columns
            .iter()
            .flat_map(|column| fitted(column.get(row).cloned().unwrap_or_default(), width))
            .collect()
    };
    let page: Vec<Line> = (0..height).map(|index: usize| row(index)).collect();

    let (area, info) = (centred_panel(area, page.len()), &ui.snapshot.info);
    let about = theme.muted.paint(format!("throttlelab {}, seed {}", info.release, info.seed));
    let foot = theme.muted.paint("to change them, see: throttlelab keys");
    Panel::new(theme, "Keys")
        .raised(buffer, area, ui)
        .top_right(about)
        .bottom_left(foot)
        .scrolled(buffer, area, page, scroll);
}

/// The first key of each binding, and as many of the others as there is room for.
fn label(ui: &Ui, entry: &Entry) -> String {
    let nth = |index| {
        entry
            .bindings
            .iter()
            .filter_map(move |binding| ui.keys.keys(ui.mode, binding.action).nth(index))
    };
    let mut label = nth(0).map(Key::label).collect::<Vec<_>>().join(" ");
    let fits = |more: &String| label.width() + more.width() + 1 < LABEL;
    let others = nth(1).map(Key::label).filter(fits).collect::<Vec<_>>().join(" ");
    if others.len() > 1 && fits(&others) {
        label = format!("{label} {others}");
    }
    if label.is_empty() { "no key".to_owned() } else { label }
}
