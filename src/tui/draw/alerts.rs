//! What stays in sight in every view: banners above it, and the faults that are on below it.

use super::paint::{Line, blank, clipped, join, plain, spread, with_code, wrap_behind};
use super::shortcuts::shortcuts;
use super::time::whole_seconds;
use crate::traffic::{ActiveFault, Count, Fault, Micros, Span};
use crate::tui::ink::Ink;
use crate::tui::keys::{Action, Mode, Steer};
use crate::tui::ui::{Ui, View};

pub fn banners(ui: &Ui, width: usize, tall: bool) -> Vec<Line> {
    let (theme, mut banners) = (&ui.theme, ui.banners());
    // Findings lists those in full.
    banners.retain(|banner| !banner.hideable || ui.view != View::Findings);
    let (most, rows) = if tall { (3, 6) } else { (2, 4) };
    let (shown, mut lines) = (banners.len().min(most), Vec::new());
    for (index, banner) in banners[..shown].iter().enumerate() {
        let more = format!("{} more", banners.len() - shown);
        let keys = match (banner.hideable, index + 1 == shown && banners.len() > shown) {
            (_, true) => shortcuts(ui, &[(Action::Show(View::Findings), &more)]),
            (true, _) if ui.dialog.is_none() => shortcuts(ui, &[(Action::Back, "hide")]),
            _ => Line::default(),
        };
        let title = if banner.failure { theme.error } else { theme.warning }.badge(banner.title);
        let text = wrap_behind(
            join![title, " "],
            &banner.text,
            Ink::PLAIN,
            width.saturating_sub(keys.width() + 1),
        );
        let mut text = clipped(with_code(text, theme), rows / shown).into_iter();
        lines.extend(text.next().map(|first| spread(first, keys, width)));
        lines.extend(text);
    }
    lines
}

/// Each fault with what is left of its trigger, on as few lines as they take.
pub fn faults(ui: &Ui, width: usize, tall: bool) -> Vec<Line> {
    let (theme, most_lines) = (&ui.theme, if tall { 4 } else { 2 });
    let badge = theme.injected.badge("FAULT");
    let steerable = ui.key_mode() == Mode::Running;
    let clear = if steerable {
        shortcuts(ui, &[(Steer::ClearFaults.into(), "clear")])
    } else {
        Line::default()
    };
    let room = width.saturating_sub(clear.width() + 2);
    let (mut lines, mut unlisted): (Vec<Line>, _) = (Vec::new(), 0);
    for active in &ui.faults {
        let narrowed = !active.fault.selector.is_empty();
        let narrowed = theme.muted.paint(if narrowed { " (where it matches)" } else { "" });
        let words = join![
            theme.injected.bold().paint(active.fault.title()),
            " ",
            plain(remaining(active, ui.now)),
            narrowed
        ];
        let count = lines.len();
        match lines.last_mut() {
            Some(line) if line.width() + words.width() + 3 <= room => {
                line.extend(join![theme.muted.paint(" · "), words].spans);
            }
            None => lines.push(join![badge.clone(), " ", words]),
            Some(_) if count < most_lines => lines.push(join![blank(badge.width() + 1), words]),
            Some(_) => unlisted += 1,
        }
    }
    let more = (unlisted > 0)
        .then(|| shortcuts(ui, &[(Action::Show(View::Limits), &format!("+{unlisted} more"))]));
    let mut ends = vec![Line::default(); lines.len()];
    if let Some((first, rest)) = ends.split_first_mut() {
        *first = clear;
        rest.last_mut().into_iter().for_each(|last| *last = more.clone().unwrap_or_default());
    }
    lines.into_iter().zip(ends).map(|(line, end)| spread(line, end, width)).collect()
}

/// When a fault strikes, counting from `now`: `10% of requests, for 12s`.
pub fn remaining(active: &ActiveFault, now: Micros) -> String {
    let count = active.left.map(Count);
    let duration =
        active.until.map(|until| Span(whole_seconds(until - now))).or(active.fault.duration);
    Fault {
        count,
        duration,
        share: active.fault.share,
        every: active.fault.every,
        ..Fault::default()
    }
    .trigger()
}
