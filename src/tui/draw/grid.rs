//! Columns that drop out, least needed first, as the screen narrows.

use super::paint::{self, Line, blank, join, shorten};
use crate::tui::Theme;

#[derive(Debug, Clone, Copy)]
pub struct Column {
    title: &'static str,
    width: usize,
    right: bool,
    /// 0 is never dropped.
    drop_order: u8,
    fills: bool,
    padding: usize,
}

impl Column {
    pub const fn left(title: &'static str, width: usize) -> Self {
        Self { title, width, right: false, drop_order: 0, fills: false, padding: 0 }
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

    /// On a narrow screen, the column with the highest `order` is dropped first.
    pub const fn drop_order(self, order: u8) -> Self {
        Self { drop_order: order, ..self }
    }
}

pub struct Grid {
    columns: Vec<Option<Column>>,
    gap: usize,
}

impl Grid {
    pub fn new(columns: &[Column], width: usize) -> Self {
        let mut grid = Self {
            columns: columns.iter().map(|column| (column.width > 0).then_some(*column)).collect(),
            gap: 1,
        };
        while grid.width() > width {
            let drop_order =
                |column: &&mut Option<Column>| column.map_or(0, |column| column.drop_order);
            match grid
                .columns
                .iter_mut()
                .filter(|column| drop_order(column) > 0)
                .max_by_key(drop_order)
            {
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

    pub fn titles(&self, theme: &Theme) -> Line {
        self.row(
            self.columns
                .iter()
                .map(|column| theme.muted.paint(column.map_or("", |c| c.title)).into()),
        )
    }

    pub fn row(&self, cells: impl IntoIterator<Item = Line>) -> Line {
        self.lay_out(&mut cells.into_iter())
    }

    fn lay_out(&self, cells: &mut dyn Iterator<Item = Line>) -> Line {
        let mut row = Vec::with_capacity(self.columns.len() * 3);
        for (column, cell) in self.columns.iter().zip(cells) {
            let Some(Column { width, right, padding, .. }) = *column else { continue };
            let cell = shorten(cell, width - padding);
            let unused = (width - padding).saturating_sub(paint::columns(&cell));
            let (before, after) = if right { (unused, padding) } else { (0, unused + padding) };
            row.push(blank(before + if row.is_empty() { 0 } else { self.gap }));
            row.extend(cell.spans);
            row.push(blank(after));
        }
        row.into()
    }

    /// A row whose `rest` runs across all the columns after `cells`.
    pub fn row_with(&self, cells: impl IntoIterator<Item = Line>, rest: Line) -> Line {
        join![self.row(cells), blank(self.gap), rest]
    }
}
