//! Columns that drop out, least needed first, as the screen narrows.

use super::paint::{self, Text, blank, join, shorten};
use crate::tui::Theme;

#[derive(Debug, Clone, Copy)]
pub struct Column {
    title: &'static str,
    width: usize,
    right: bool,
    /// The highest is dropped first; 0 never is.
    spare: u8,
    fills: bool,
    padding: usize,
}

impl Column {
    pub const fn left(title: &'static str, width: usize) -> Self {
        Self { title, width, right: false, spare: 0, fills: false, padding: 0 }
    }

    pub const fn right(title: &'static str, width: usize) -> Self {
        Self { right: true, ..Self::left(title, width) }
    }

    pub const fn title(self) -> &'static str {
        self.title
    }

    /// The last such column that is shown takes whatever room is left.
    pub const fn filling(self) -> Self {
        Self { fills: true, ..self }
    }

    /// Keeps figures clear of the words that follow them.
    pub const fn padded(self) -> Self {
        Self { width: self.width + 1, padding: 1, ..self }
    }

    /// Leaves it out altogether unless `wanted`.
    pub const fn only_if(self, wanted: bool) -> Self {
        if wanted { self } else { Self { width: 0, ..self } }
    }

    pub const fn spare(self, spare: u8) -> Self {
        Self { spare, ..self }
    }
}

pub struct Grid<const N: usize> {
    columns: [Option<Column>; N],
    gap: usize,
}

impl<const N: usize> Grid<N> {
    pub fn new(columns: [Column; N], width: usize) -> Self {
        let mut grid =
            Self { columns: columns.map(|column| (column.width > 0).then_some(column)), gap: 1 };
        while grid.width() > width {
            let spare = |column: &&mut Option<Column>| column.map_or(0, |column| column.spare);
            match grid.columns.iter_mut().filter(|column| spare(column) > 0).max_by_key(spare) {
                Some(column) => *column = None,
                None => break,
            }
        }
        // A filling column wants its room more than the gaps do.
        let wanted = grid.columns.iter().flatten().map(|column| if column.fills { 8 } else { 1 });
        grid.gap += usize::from(grid.width() + wanted.sum::<usize>() <= width);
        let left_over = width.saturating_sub(grid.width());
        if let Some(last) = grid.columns.iter_mut().flatten().rfind(|column| column.fills) {
            last.width += left_over;
        }
        grid
    }

    fn width(&self) -> usize {
        let widths = self.columns.iter().flatten().map(|column| column.width + self.gap);
        widths.sum::<usize>().saturating_sub(self.gap)
    }

    /// None if the column was dropped.
    pub fn width_of(&self, index: usize) -> Option<usize> {
        self.columns[index].map(|column| column.width)
    }

    pub fn titles(&self, theme: &Theme) -> Text {
        self.row(
            self.columns.map(|column| theme.muted.paint(column.map_or("", |c| c.title)).into()),
        )
    }

    pub fn row(&self, cells: impl IntoIterator<Item = Text>) -> Text {
        let mut row = Vec::with_capacity(N * 3);
        for (column, cell) in self.columns.iter().zip(cells) {
            let Some(Column { width, right, padding, .. }) = *column else { continue };
            let cell = shorten(cell, width - padding);
            let spare = (width - padding).saturating_sub(paint::columns(&cell));
            let (before, after) = if right { (spare, padding) } else { (0, spare + padding) };
            row.push(blank(before + if row.is_empty() { 0 } else { self.gap }));
            row.extend(cell.spans);
            row.push(blank(after));
        }
        row.into()
    }

    /// A row whose `rest` runs across all the columns after `cells`.
    pub fn row_with(&self, cells: impl IntoIterator<Item = Text>, rest: Text) -> Text {
        join![self.row(cells), blank(self.gap), rest]
    }
}
