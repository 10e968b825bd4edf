//! What the app did wrong and how to fix it, the attempts that prove it, and other trouble.

use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Margin, Rect};

use super::attempt_table::AttemptTable;
use super::paint::{self, Line, below_first_line, join, line_of, spread, with_code, wrap_behind};
use super::panel::{Panel, with_gutter};
use crate::ledger::Row;
use crate::ledger::audit::Finding;
use crate::traffic::text::{counted, grouped};
use crate::tui::Theme;
use crate::tui::banner::{gravest_first, notice_words};
use crate::tui::ink::Ink;
use crate::tui::mouse::Click;
use crate::tui::ui::{Ui, View, finding_key};

/// Longer lines are hard to read, however wide the screen.
const LONGEST_LINE: usize = 110;

pub fn draw(buffer: &mut Buffer, area: Rect, ui: &Ui) {
    let (theme, findings) = (&ui.theme, &ui.snapshot.findings);
    let width = Panel::width_within(area);
    let (mut page, mut selected, mut owners) = (Vec::new(), 0..0, Vec::new());
    for (index, finding) in findings.iter().enumerate() {
        let chosen = index == ui.selected_finding();
        let card = card(finding, chosen, theme, width.min(LONGEST_LINE));
        page.extend((index > 0).then(Line::default));
        if chosen {
            selected = page.len()..page.len() + card.len();
        }
        page.extend(card);
        owners.resize(page.len(), finding_key(finding));
    }
    let trouble = notices(ui, width);
    let proofs: Vec<&Row> = (findings.get(ui.selected_finding()).iter())
        .flat_map(|finding| &finding.attempts)
        .filter_map(|id| ui.row(*id))
        .collect();

    let height_for =
        |rows: usize, most: u16| if rows == 0 { 0 } else { (rows as u16 + 2).min(most) };
    let trouble_height =
        height_for(trouble.len(), area.height / if page.is_empty() { 2 } else { 3 });
    let left = area.height - trouble_height;
    let unneeded = left.saturating_sub(page.len() as u16 + 2);
    let proof_height = unneeded.max(if left < 26 { 0 } else { left / 3 });
    let proof_height = if proofs.is_empty() || proof_height < 5 { 0 } else { proof_height };
    let [top, middle, bottom] =
        area.layout(&Layout::vertical([Fill(1), Length(proof_height), Length(trouble_height)]));

    let panel = Panel::new(theme, "Findings");
    if page.is_empty() {
        let words = match ui.snapshot.totals.refused + ui.snapshot.totals.failed {
            0 => {
                "Nothing found, but nothing has gone wrong yet either. Lower a limit or inject a fault to put the app to the test."
            }
            _ => "Nothing found so far.",
        };
        let inside = panel.draw(buffer, top);
        paint::placeholder(buffer, inside, words, theme);
    } else {
        let scroll = ui.scroll(View::Findings);
        let sight = scroll.in_sight(Some(selected), page.len(), top.height.saturating_sub(2));
        let which = format!("{} of {}", ui.selected_finding() + 1, findings.len());
        for (row, key) in top.inner(Margin::new(1, 1)).rows().zip(&owners[sight.clone()]) {
            ui.clickable(row, Click::Row(*key));
        }
        panel.top_right(theme.muted.paint(which)).page(buffer, top, page, sight.start);
    }
    if proof_height > 0 {
        let inside = Panel::new(theme, "Proof").draw(buffer, middle);
        let table = AttemptTable::new(ui, &proofs, width);
        for (index, row) in proofs.iter().enumerate() {
            ui.clickable(line_of(below_first_line(inside), index), Click::Attempt(row.id()));
        }
        let rows = proofs.iter().map(|row| join![" ", table.row(row)]);
        paint::lines(buffer, with_gutter(inside), [table.titles()].into_iter().chain(rows));
    }
    Panel::new(theme, "Other hosts and problems").scrolled(buffer, bottom, trouble, &ui.problems);
}

fn card(finding: &Finding, selected: bool, theme: &Theme, width: usize) -> Vec<Line> {
    let ink = theme.of_severity(finding.severity);
    let pending = if finding.provisional { ", unless the app still recovers" } else { "" };
    let mut lines = vec![join![
        ink.badge(finding.severity.name().to_uppercase()),
        Ink::PLAIN.bold().paint(format!(" {}", finding.rule)),
        theme.muted.paint(format!("  ×{}{pending}", grouped(finding.count))),
    ]];
    let width = width.saturating_sub(2);
    lines.extend(with_code(wrap_behind("", &finding.message, Ink::PLAIN, width), theme));
    let fix = wrap_behind(theme.ok.bold().paint("Fix: "), &finding.fix, Ink::PLAIN, width);
    lines.extend(with_code(fix, theme));
    let edge = if selected { theme.accent.paint("▌ ") } else { paint::blank(2) };
    lines.into_iter().map(|line| join![edge.clone(), line]).collect()
}

fn notices(ui: &Ui, width: usize) -> Vec<Line> {
    let (theme, lost) = (&ui.theme, ui.snapshot.lost_events);
    let mut lines = Vec::new();
    if lost > 0 {
        let words = format!("{} went missing, so figures may be low", counted(lost, "event"));
        lines.extend(wrap_behind(theme.warning.paint("! "), &words, Ink::PLAIN, width));
    }
    for notice in gravest_first(ui.snapshot.notices.iter().collect()) {
        let mark =
            if notice.is_trouble() { theme.error.paint("✗ ") } else { theme.muted.paint("→ ") };
        let times = theme.muted.paint(format!("×{}", grouped(notice.count)));
        let room = width.saturating_sub(times.width() + 1);
        let mut wrapped =
            with_code(wrap_behind(mark, &notice_words(notice), Ink::PLAIN, room), theme)
                .into_iter();
        lines.extend(wrapped.next().map(|first| spread(first, times.into(), width)));
        lines.extend(wrapped);
    }
    lines
}
