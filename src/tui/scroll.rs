//! How far a list or a page is scrolled, and which row is selected.

use std::cell::Cell;
use std::ops::Range;

use super::keys::Move;

/// Drawing moves `top` to keep the selection in sight.
#[derive(Debug, Default)]
pub struct Scroll {
    /// The key of the selected row. With none, the view follows the newest.
    pub selected: Option<u64>,
    pub top: Cell<usize>,
    /// How many rows were last in sight.
    pub height: Cell<usize>,
    /// The selected key and its index, as last drawn.
    drawn: Cell<Option<(u64, usize)>>,
}

impl Scroll {
    fn distance(&self, movement: Move) -> isize {
        let page = self.height.get().saturating_sub(1).max(1) as isize;
        match movement {
            Move::Up => -1,
            Move::Down => 1,
            Move::PageUp => -page,
            Move::PageDown => page,
            Move::First => isize::MIN,
            Move::Last => isize::MAX,
        }
    }

    /// The index that `movement` leads to from `from`, in a list that is not empty.
    pub fn step(&self, movement: Move, from: usize, length: usize) -> usize {
        from.saturating_add_signed(self.distance(movement)).min(length.saturating_sub(1))
    }

    /// Moves among `keys`, of which the last is the newest. Moving past it follows again.
    pub fn select(&mut self, movement: Move, keys: &[u64]) {
        let from = keys.iter().position(|key| Some(*key) == self.selected).unwrap_or(keys.len());
        self.selected = keys.get(from.saturating_add_signed(self.distance(movement))).copied();
    }

    pub fn by(&self, movement: Move) {
        self.top.set(self.top.get().saturating_add_signed(self.distance(movement)));
    }

    /// The rows to draw: those around `wanted`, or the last if nothing is selected.
    pub fn in_sight(
        &self,
        wanted: Option<Range<usize>>,
        total: usize,
        height: u16,
    ) -> Range<usize> {
        let height = usize::from(height);
        let furthest = total.saturating_sub(height);
        let top = wanted.map_or(furthest, |wanted| {
            self.top.get().max(wanted.end.saturating_sub(height)).min(wanted.start).min(furthest)
        });
        self.top.set(top);
        self.height.set(height);
        top..total.min(top + height)
    }

    /// The same for a list that loses its oldest rows: the selected one keeps its line on the screen.
    pub fn in_sight_steadily(
        &self,
        index: Option<usize>,
        total: usize,
        height: u16,
    ) -> Range<usize> {
        let now = self.selected.zip(index);
        if let Some(((key, was), (selected, index))) = self.drawn.replace(now).zip(now)
            && key == selected
        {
            self.top.set((self.top.get() + index).saturating_sub(was));
        }
        self.in_sight(index.map(|index| index..index + 1), total, height)
    }
}
