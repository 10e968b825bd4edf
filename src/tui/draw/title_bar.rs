//! The two top lines: where we listen, what is switched on, the views and the totals.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use strum::VariantArray;

use super::paint::{self, Line, blank, join, plain, separated, spread, widest};
use super::time::stopwatch;
use crate::traffic::Limit;
use crate::traffic::text::{compact, counted, grouped};
use crate::tui::AppExit;
use crate::tui::banner::Billing;
use crate::tui::keys::Action;
use crate::tui::mouse::Click;
use crate::tui::ui::{Ui, View};

pub fn draw(buffer: &mut Buffer, area: Rect, ui: &Ui) {
    let (width, mut tabs) = (usize::from(area.width), Line::default());
    for &view in View::VARIANTS {
        let tab = tab(ui, view);
        let place = Rect::new(area.x + tabs.width() as u16, area.y + 1, tab.width() as u16, 1);
        ui.clickable(place, Click::Key(Action::Show(view)));
        tabs.extend(tab.spans);
    }
    let totals = totals(ui, width.saturating_sub(tabs.width() + 2));
    paint::lines(buffer, area, [identity(ui, width), spread(tabs, totals, width)]);
}

fn identity(ui: &Ui, width: usize) -> Line {
    let (theme, snapshot) = (&ui.theme, &ui.snapshot);
    let name = theme.accent.bold().paint("throttlelab  ");
    let place = plain(ui.playback.as_ref().map_or(&snapshot.info.listen, |at| &at.file));
    let upstream = join![theme.muted.paint(" → "), plain(snapshot.info.upstream.to_string())];
    let (label, preset) = match snapshot.state.presets.as_slice() {
        [] if snapshot.state.limits.is_empty() => ("  no limits set", String::new()),
        [] => ("", String::new()),
        presets => ("  preset ", presets.join(" + ")),
    };
    let limits = &snapshot.state.limits;
    let only_expected = !limits.is_empty() && !limits.iter().any(Limit::is_enforced);
    let preset = preset + if only_expected { " (not enforced)" } else { "" };
    let (label, preset) = (theme.muted.paint(label), plain(preset));
    let badges = badges(ui);
    let choices = [
        join![name.clone(), place.clone(), upstream.clone(), label.clone(), preset.clone()],
        join![name, place.clone(), upstream.clone(), "  ", preset.clone()],
        join![place.clone(), upstream.clone(), label, preset.clone()],
        join![place, upstream, "  ", preset],
    ];
    spread(widest(choices, width.saturating_sub(badges.width() + 1)), badges, width)
}

fn badges(ui: &Ui) -> Line {
    let theme = &ui.theme;
    let recording =
        ui.recording.as_ref().map(|recording| match (&recording.trouble, recording.lost) {
            (Some(_), _) => theme.error.badge("REC FAILING"),
            (None, 0) => {
                theme.error.bold().paint(format!("● REC {}", stopwatch(ui.now - recording.since)))
            }
            (None, lost) => theme.error.badge(format!("REC lost {}", compact(lost))),
        });
    let cost = match ui.billing() {
        Billing::Free => theme.ok.paint("no cost"),
        Billing::Possible => theme.warning.badge("$ MAY COST MONEY"),
        Billing::Real => theme.warning.badge("$ REAL MONEY"),
    };
    let badges = [ui.frozen.then(|| theme.accent.badge("FROZEN")), recording, Some(cost)];
    separated(badges.into_iter().flatten().map(Line::from), &blank(2))
}

fn tab(ui: &Ui, view: View) -> Line {
    let (theme, findings, key) = (&ui.theme, &ui.snapshot.findings, ui.key(Action::Show(view)));
    let gravest = findings.iter().map(|finding| finding.severity).min();
    let remark = match view {
        View::Findings => {
            gravest.map(|gravest| (theme.of_severity(gravest), format!(" ({})", findings.len())))
        }
        View::App => ui.app.as_ref().and_then(|app| app.exit).map(|exit| match exit {
            AppExit::Code(0) => (theme.ok, " ✓".to_owned()),
            _ => (theme.error, " ✗".to_owned()),
        }),
        _ => None,
    };
    let (ink, remark) = remark.unwrap_or_default();
    if view == ui.view {
        return theme.selection.bold().paint(format!(" {key} {view}{remark} ")).into();
    }
    join![" ", theme.accent.paint(key), plain(format!(" {view}")), ink.bold().paint(remark), " "]
}

fn totals(ui: &Ui, width: usize) -> Line {
    let (theme, totals) = (&ui.theme, &ui.snapshot.totals);
    let figures = [
        (theme.ok, "✓", totals.succeeded, "ok"),
        (theme.warning, "✗", totals.refused, "refused"),
        (theme.error, "!", totals.failed, "failed"),
        (
            if totals.in_flight > 0 { theme.accent } else { theme.muted },
            "●",
            totals.in_flight,
            "in flight",
        ),
    ];
    let shown = || {
        // Calls come and go all the time; a figure that came and went with them would flicker.
        let steady = |word: &str| word == "in flight" && totals.attempts > 0;
        figures.iter().filter(move |(_, _, count, word)| *count > 0 || steady(word))
    };
    let long = shown().map(|(ink, glyph, count, word)| {
        join![ink.paint(format!("{glyph} {} ", grouped(*count))), theme.muted.paint(word)]
    });
    let long = separated(long, &blank(2));
    let brief = shown().filter(|(.., word)| *word != "in flight").map(|(ink, _, count, word)| {
        join![ink.paint(compact(*count)), " ", theme.muted.paint(word)]
    });
    let short =
        shown().map(|(ink, glyph, count, _)| ink.paint(format!("{glyph} {}", compact(*count))));
    let all = theme.muted.paint(counted(totals.attempts, "attempt"));
    let choices = [
        if totals.attempts > 0 { join![all, "   ", long.clone()] } else { Line::default() },
        long,
        separated(brief, &blank(2)),
        separated(short.map(Line::from), &blank(2)),
        Line::default(),
    ];
    widest(choices, width)
}
