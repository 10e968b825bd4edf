//! Refusals of every scope, under what a client should do about them.

use std::cmp::Reverse;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::paint::{Line, blank, join, plain, separated, spread};
use super::panel::Panel;
use crate::ledger::RefusalCount;
use crate::traffic::Advice;
use crate::traffic::text::compact;
use crate::tui::ink::Ink;
use crate::tui::ui::Ui;

const ADVICE_WIDTH: usize = 7;
const FIGURE_WIDTH: usize = 5;

/// The counts on one line, for a screen with no room for the panel.
pub fn summary(ui: &Ui) -> Line {
    let words = |count: &RefusalCount| {
        let advice =
            ui.theme.of_advice(count.advice).bold().paint(count.advice.name().to_uppercase());
        join![
            advice,
            ui.theme.muted.paint(format!(" {} ", count.cause)),
            plain(compact(count.count))
        ]
    };
    separated(commonest_first(ui).iter().map(words), &blank(2))
}

pub fn draw(buffer: &mut Buffer, area: Rect, ui: &Ui) {
    let (theme, totals) = (&ui.theme, &ui.snapshot.totals);
    let (width, room) = (Panel::width_within(area), usize::from(area.height.saturating_sub(2)));
    let mut counts = commonest_first(ui);
    let most = counts.first().map_or(1, |most| most.count);
    // Each advice keeps a row for its commonest cause; the other causes share what is left.
    let mut spare_rows = room.saturating_sub(Advice::ALL.len());
    let (mut seen, mut hidden) = (Vec::new(), 0);
    counts.retain(|count| {
        let extra = seen.contains(&count.advice);
        seen.push(count.advice);
        let kept = !extra || spare_rows > 0;
        spare_rows -= usize::from(extra && kept);
        hidden += usize::from(!kept);
        kept
    });

    let longest = counts.iter().map(|count| count.cause.name().len()).fold(16, usize::max);
    let bar_width = width.saturating_sub(ADVICE_WIDTH + longest + 1 + FIGURE_WIDTH + 1);
    let mut rows: Vec<Line> = Vec::new();
    for &advice in Advice::ALL {
        let (ink, word) =
            (theme.of_advice(advice), format!("{:ADVICE_WIDTH$}", advice.name().to_uppercase()));
        let causes: Vec<&RefusalCount> = counts.iter().filter(|c| c.advice == advice).collect();
        if causes.is_empty() {
            let meaning = match advice {
                Advice::Wait => "retry later",
                Advice::Shrink => "send less",
                Advice::Stop => "do not retry",
            };
            let words = theme.muted.paint(format!("{word}{meaning}"));
            rows.push(spread(words.into(), theme.muted.paint(0).into(), width));
        }
        for (index, count) in causes.into_iter().enumerate() {
            let word = if index == 0 { ink.bold().paint(&word) } else { blank(word.len()) };
            let bar =
                "━".repeat((count.count as f64 / most as f64 * bar_width as f64).ceil() as usize);
            let figure = format!(
                "{:>1$}",
                compact(count.count),
                if bar_width > 0 { FIGURE_WIDTH + 1 } else { 0 }
            );
            let right = join![ink.paint(bar), Ink::PLAIN.bold().paint(figure)];
            rows.push(spread(join![word, plain(count.cause)], right, width));
        }
    }
    let ended = totals.succeeded + totals.refused + totals.failed;
    let share = match totals.refused * 100 / ended.max(1) {
        0 if totals.refused > 0 => "<1%".to_owned(),
        percent => format!("{percent}%"),
    };
    let more = if hidden > 0 { format!("and {hidden} more") } else { String::new() };
    let panel = Panel::new(theme, "Refusals")
        .top_right(theme.muted.paint(share + if width > 30 { " of attempts" } else { "" }));
    panel.bottom_left(theme.muted.paint(more)).page(buffer, area, rows, 0);
}

fn commonest_first(ui: &Ui) -> Vec<RefusalCount> {
    let mut counts = ui.snapshot.totals.refusals.clone();
    counts.sort_by_key(|count| Reverse(count.count));
    counts
}
