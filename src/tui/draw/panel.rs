//! The frame around each part of the screen, and the room inside it.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::widgets::{Block, BorderType, Clear, Padding, Scrollbar, ScrollbarState, Widget};
use unicode_width::UnicodeWidthStr;

use super::paint::{Line, join, lines, shorten};
use crate::tui::Theme;
use crate::tui::ink::Ink;
use crate::tui::mouse::Click;
use crate::tui::scroll::Scroll;
use crate::tui::ui::Ui;

/// A frame with a title, and perhaps words in its other corners.
pub struct Panel<'a> {
    theme: &'a Theme,
    frame: Ink,
    title: Line,
    top_right: Line,
    bottom_left: Line,
}

impl<'a> Panel<'a> {
    /// The columns that the frame and its padding take.
    pub const SIDES: u16 = 4;

    pub fn new(theme: &'a Theme, title: impl std::fmt::Display) -> Self {
        let title = theme.text.bold().paint(title).into();
        Self {
            theme,
            frame: theme.border,
            title,
            top_right: Line::default(),
            bottom_left: Line::default(),
        }
    }

    pub fn width_within(area: Rect) -> usize {
        area.width.saturating_sub(Self::SIDES).into()
    }

    /// Stands out, and hides what lies beneath.
    pub fn raised(self, buffer: &mut Buffer, area: Rect, ui: &Ui) -> Self {
        ui.clickable(area, Click::Nothing);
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

    pub fn top_right(self, top_right: impl Into<Line>) -> Self {
        Self { top_right: top_right.into(), ..self }
    }

    pub fn bottom_left(self, bottom_left: impl Into<Line>) -> Self {
        Self { bottom_left: bottom_left.into(), ..self }
    }

    /// Returns the room inside.
    pub fn draw(self, buffer: &mut Buffer, area: Rect) -> Rect {
        if area.height < 2 {
            return Rect { height: 0, ..area };
        }
        let room = Self::width_within(area).saturating_sub(2);
        let beside = room.saturating_sub(self.top_right.width() + 3);
        let top_right = Some(self.top_right).filter(|_| beside >= self.title.width().min(24));
        let title = shorten(self.title, if top_right.is_some() { beside } else { room });
        let edge = || self.frame.paint("─");
        let words = |line: Line| match line.width() {
            0 => line,
            _ => join![edge(), " ", line, " ", edge()],
        };
        let block = (Block::bordered().border_type(BorderType::Rounded))
            .border_style(self.frame.0)
            .padding(Padding::horizontal(1))
            .title_style(Style::reset().patch(self.theme.text.0))
            .title_top(words(title))
            .title_top(words(top_right.unwrap_or_default()).right_aligned())
            .title_bottom(words(shorten(self.bottom_left, room)));
        let inside = block.inner(area);
        block.render(area, buffer);
        inside
    }

    /// Draws `page` from its line `top` on. Returns how far it can scroll.
    pub fn page(self, buffer: &mut Buffer, area: Rect, page: Vec<Line>, top: usize) -> usize {
        let theme = self.theme;
        let inside = self.draw(buffer, area);
        let furthest = page.len().saturating_sub(inside.height.into());
        let top = top.min(furthest);
        scrollbar(buffer, inside, top, page.len(), theme);
        lines(buffer, inside, page.into_iter().skip(top));
        furthest
    }

    /// A page that the user scrolls.
    pub fn scrolled(self, buffer: &mut Buffer, area: Rect, page: Vec<Line>, scroll: &Scroll) {
        let furthest = self.page(buffer, area, page, scroll.top.get());
        scroll.top.set(scroll.top.get().min(furthest));
        scroll.height.set(area.height.saturating_sub(2).into());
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
