//! The line above the keys: the last key's result, or else the one thing most worth saying.

use super::paint::{Line, clipped, join, plain, spread, with_code, wrap_behind};
use super::shortcuts::shortcuts;
use crate::tui::dialog::{Dialog, Question};
use crate::tui::ink::Ink;
use crate::tui::keys::{Action, Mode};
use crate::tui::ui::{Ui, View};

const MOST_FLASH_LINES: usize = 3;

/// Blank rather than absent, so that the view keeps its height.
pub fn lines(ui: &Ui, width: usize) -> Vec<Line> {
    let theme = &ui.theme;
    if let Some(flash) = &ui.flash {
        let lines = match &flash.feedback {
            Ok(done) => wrap_behind(theme.ok.bold().paint("✓ "), done, Ink::PLAIN, width),
            Err(why) => wrap_behind(theme.error.bold().paint("✗ "), why, theme.error, width),
        };
        return clipped(lines, MOST_FLASH_LINES);
    }
    let remark = |words: &str| with_code(vec![theme.muted.paint(words).into()], theme);
    match (&ui.dialog, ui.snapshot.findings.first()) {
        (Some(Dialog::Help(_)), _) => Vec::new(),
        (Some(Dialog::Prompt(Question::Filter, _)), _) => remark(
            "Any text, or `status:4xx` `cause:tokens` `model:gpt` `origin:fault`; `!200` excludes",
        ),
        (Some(Dialog::Prompt(Question::Limit(_), _)), _) => {
            remark("`30k`, `1.5M` or `none`; `rpd 500` sets another amount of the same limit")
        }
        _ if ui.frozen => remark("The display is frozen; traffic still flows."),
        (_, Some(gravest)) if ui.view != View::Findings && ui.key_mode() != Mode::Typing => {
            let mark = theme.of_severity(gravest.severity).bold().paint("! ");
            let news = with_code(vec![join![mark, plain(&gravest.message)]], theme).remove(0);
            vec![spread(
                news,
                join![" ", shortcuts(ui, &[(Action::Show(View::Findings), "the fix")])],
                width,
            )]
        }
        _ => vec![Line::default()],
    }
}
