//! The frame around each part of the screen, and the room inside it.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::widgets::{Block, BorderType, Clear, Padding, Scrollbar, ScrollbarState, Widget};
use unicode_width::UnicodeWidthStr;

use super::paint::{Text, join, lines, shorten};
use crate::tui::Theme;
use crate::tui::mouse::Target;
use crate::tui::place::Place;
use crate::tui::theme::Ink;
use crate::tui::ui::Ui;

/// A frame with a title, and perhaps words in its other corners.
pub struct Panel<'a> {
    theme: &'a Theme,
    frame: Ink,
    title: Text,
    aside: Text,
    foot: Text,
}

impl<'a> Panel<'a> {
    /// The columns that the frame and its padding take.
    pub const SIDES: u16 = 4;

    pub fn new(theme: &'a Theme, title: impl std::fmt::Display) -> Self {
        let title = theme.text.bold().paint(title).into();
        Self { theme, frame: theme.border, title, aside: Text::default(), foot: Text::default() }
    }

    pub fn width_within(area: Rect) -> usize {
        area.width.saturating_sub(Self::SIDES).into()
    }

    /// Stands out, and hides what lies beneath.
    pub fn raised(self, buffer: &mut Buffer, area: Rect, ui: &Ui) -> Self {
        ui.clickable(area, Target::Nothing);
        for y in area.top()..area.bottom() {
            // Half of a wide character cannot be covered.
            let beside = area.x.checked_sub(1).and_then(|x| buffer.cell_mut((x, y)));
            if let Some(cell) = beside.filter(|cell| cell.symbol().width() > 1) {
                cell.set_char(' ');
            }
        }
        Clear.render(area, buffer);
        buffer.set_style(area, self.theme.text.0);
        Self { frame: self.theme.accent, ..self }
    }

    /// At the top right.
    pub fn aside(self, aside: impl Into<Text>) -> Self {
        Self { aside: aside.into(), ..self }
    }

    /// At the bottom left.
    pub fn foot(self, foot: impl Into<Text>) -> Self {
        Self { foot: foot.into(), ..self }
    }

    /// Returns the room inside.
    pub fn draw(self, buffer: &mut Buffer, area: Rect) -> Rect {
        if area.height < 2 {
            return Rect { height: 0, ..area };
        }
        let room = Self::width_within(area).saturating_sub(2);
        let beside = room.saturating_sub(self.aside.width() + 3);
        let aside = Some(self.aside).filter(|_| beside >= self.title.width().min(24));
        let title = shorten(self.title, if aside.is_some() { beside } else { room });
        let edge = || self.frame.paint("─");
        let words = |line: Text| match line.width() {
            0 => line,
            _ => join![edge(), " ", line, " ", edge()],
        };
        let block = (Block::bordered().border_type(BorderType::Rounded))
            .border_style(self.frame.0)
            .padding(Padding::horizontal(1))
            .title_style(Style::reset().patch(self.theme.text.0))
            .title_top(words(title))
            .title_top(words(aside.unwrap_or_default()).right_aligned())
            .title_bottom(words(shorten(self.foot, room)));
        let inside = block.inner(area);
        block.render(area, buffer);
        inside
    }

    /// Draws `page` from its line `top` on. Returns how far it can scroll.
    pub fn page(self, buffer: &mut Buffer, area: Rect, page: Vec<Text>, top: usize) -> usize {
        let theme = self.theme;
        let inside = self.draw(buffer, area);
        let furthest = page.len().saturating_sub(inside.height.into());
        let top = top.min(furthest);
        scrollbar(buffer, inside, top, page.len(), theme);
        lines(buffer, inside, page.into_iter().skip(top));
        furthest
    }

    /// A page that the user scrolls.
    pub fn scrolled(self, buffer: &mut Buffer, area: Rect, page: Vec<Text>, place: &Place) {
        let furthest = self.page(buffer, area, page, place.top.get());
        place.top.set(place.top.get().min(furthest));
        place.height.set(area.height.saturating_sub(2).into());
    }
}

/// Marks on a panel's right edge which part of `total` rows is in sight.
pub fn scrollbar(buffer: &mut Buffer, inside: Rect, top: usize, total: usize, theme: &Theme) {
    let height = usize::from(inside.height);
    if total <= height || height == 0 {
        return;
    }
    let bar = (Scrollbar::default().begin_symbol(None).end_symbol(None).track_symbol(None))
        .thumb_symbol("┃")
        .thumb_style(theme.muted.0);
    let with_frame = Rect { width: inside.width + Panel::SIDES / 2, ..inside };
    let mut state = ScrollbarState::new(total - height + 1).position(top);
    ratatui::widgets::StatefulWidget::render(
        bar,
        with_frame.intersection(buffer.area),
        buffer,
        &mut state,
    );
}

/// A panel's inside together with its left padding, where the selection mark goes.
pub fn with_gutter(inside: Rect) -> Rect {
    Rect { x: inside.x.saturating_sub(1), width: inside.width + 1, ..inside }
}
