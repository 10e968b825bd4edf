//! Lays out the Live view. The middle row goes first as the screen gets lower.
//!
//! ```text
//!  80 columns               from 110                 from 160
//!  outlook                  outlook                  outlook
//! ╭ gauges ────────────╮   ╭ gauges ────────────╮   ╭ gauges ─────────╮╭ headers ─╮
//! ╭ chart ──╮╭ headers ╮   ╭ chart ─╮╭ headers ─╮   ╭ chart ╮╭ chart ─╮╭ refusals ╮
//! ╭ attempts ──────────╮   │        │╭ refusals ╮   ╭ attempts ───────╮╭ detail ──╮
//! ╰ refusals ──────────╯   ╭ attempts ──────────╮
//! ```

use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};

use super::paint::{Line, blank, join, separated};
use super::{TALL, attempts, chart, detail, gauges, headers, outlook, refusals, welcome};
use crate::ledger::NoticeKind;
use crate::tui::ui::Ui;

const ROOM_FOR_SIDEBAR: u16 = 160;
/// With its frame and titles.
const LEAST_FOR_ATTEMPTS: u16 = 6;

pub fn draw(buffer: &mut Buffer, area: Rect, ui: &Ui) {
    // By the screen, not the area, so that the panels stay put as faults and messages come and go.
    let (most_gauges, middle) = match buffer.area.height {
        ..22 => (3, 0),
        22..TALL => (5, 6),
        TALL..36 => (6, 8),
        36..48 => (8, 11),
        _ => (14, 15),
    };
    let top = gauges::rows(ui, most_gauges).len().min(most_gauges) as u16 + 2;
    if ui.is_waiting() {
        let [top, rest] =
            area.layout(&Layout::vertical([Length(top.min(area.height / 3)), Fill(1)]));
        gauges::draw(buffer, top, ui);
        return welcome::draw(buffer, rest, ui);
    }
    let area = outlook::draw(buffer, area, ui);
    let beside = if area.width >= ROOM_FOR_SIDEBAR && middle > 6 {
        (area.width * 3 / 10).clamp(52, 76)
    } else {
        0
    };
    let [main, side] = area.layout(&Layout::horizontal([Fill(1), Length(beside)]));
    let middle = (middle - u16::from(middle == 6 && top > 5))
        .min(area.height.saturating_sub(top + LEAST_FOR_ATTEMPTS));
    let middle = if middle < 5 { 0 } else { middle };
    let rows = Layout::vertical([Length(top), Length(middle), Fill(1)]);
    let [top, middle, bottom] = main.layout(&rows);
    gauges::draw(buffer, top, ui);

    let for_headers = headers::height(ui).clamp(3, 8) + 2;
    let counted = if beside > 0 {
        chart::draw(buffer, middle, ui);
        let for_refusals = (ui.snapshot.totals.refusals.len() as u16 + 4).clamp(5, 10);
        let [first, second, rest] =
            side.layout(&Layout::vertical([Length(for_headers), Length(for_refusals), Fill(1)]));
        headers::draw(buffer, first, ui);
        refusals::draw(buffer, second, ui);
        detail::preview(buffer, rest, ui);
        true
    } else {
        let [left, right] =
            middle.layout(&Layout::horizontal([Fill(1), Length((area.width * 2 / 5).min(48))]));
        chart::draw(buffer, left, ui);
        let for_refusals =
            if middle.height >= 10 { middle.height.saturating_sub(for_headers).max(5) } else { 0 };
        let [first, second] = right.layout(&Layout::vertical([Fill(1), Length(for_refusals)]));
        headers::draw(buffer, first, ui);
        refusals::draw(buffer, second, ui);
        for_refusals > 0
    };
    let foot = [if counted { Line::default() } else { refusals::summary(ui) }, unwatched(ui)];
    attempts::draw(
        buffer,
        bottom,
        ui,
        separated(foot.into_iter().filter(|part| part.width() > 0), &blank(3)),
    );
}

fn unwatched(ui: &Ui) -> Line {
    let notices = ui.snapshot.notices.iter().rev();
    let hosts = notices.filter(|notice| matches!(notice.kind, NoticeKind::Unwatched(_)));
    let hosts: Vec<&str> = hosts.map(|notice| &*notice.subject).take(8).collect();
    if hosts.is_empty() {
        return Line::default();
    }
    join![ui.theme.warning.paint("not watched: "), ui.theme.muted.paint(hosts.join(", "))]
}
