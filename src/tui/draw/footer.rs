//! The bottom lines: the keys that apply just now or a prompt, under the seek bar of a recording.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::paint::{self, join, line_of, typed};
use super::shortcuts::Shortcut;
use crate::traffic::FaultKind;
use crate::tui::dialog::{Dialog, Question};
use crate::tui::keys::{
    Action, Answer, Mode, Move, OVERLOADED, Play, SLOW_DOWN, SPEND_LIMIT, Steer, TOKENS_RATE,
};
use crate::tui::ui::{Ui, View};

pub fn height(ui: &Ui, tall: bool) -> u16 {
    1 + u16::from(tall) + u16::from(ui.playback.is_some())
}

pub fn draw(buffer: &mut Buffer, mut area: Rect, ui: &Ui) {
    if let Some(position) = &ui.playback {
        let line = super::seek_bar::line(ui, position, line_of(area, 0));
        paint::lines(buffer, area, [line]);
        area = paint::below_first_line(area);
    }
    let last = line_of(area, usize::from(area.height).saturating_sub(1));
    if ui.key_mode() == Mode::Typing {
        return prompt(buffer, line_of(area, 0), ui);
    }
    let (looking, mut steering) = (view_keys(ui), steering_keys(ui));
    steering.retain(|shortcut| looking.iter().all(|other| other.action != shortcut.action));
    let way_out = if ui.dialog.is_some() { Action::Back } else { Action::Quit };
    let ends = Shortcut::all(ui, &[Action::Help, way_out]);
    if area.height > 1 {
        Shortcut::draw(buffer, line_of(area, 0), ui, &steering, &[]);
        Shortcut::draw(buffer, last, ui, &looking, &ends);
    } else if ui.dialog.is_none() && (ui.view == View::Live || ui.playback.is_some()) {
        Shortcut::draw(buffer, last, ui, &[steering, looking].concat(), &ends);
    } else {
        Shortcut::draw(buffer, last, ui, &[looking, steering].concat(), &ends);
    }
}

fn prompt(buffer: &mut Buffer, area: Rect, ui: &Ui) {
    let shortcut = |answer, word| {
        Shortcut::of(ui, Action::Answer(answer)).map(|shortcut| shortcut.saying(word))
    };
    let select = Shortcut::of(ui, Action::Answer(Answer::Move(Move::Down)));
    let ends: Vec<Shortcut> = shortcut(Answer::Cancel, "cancel").into_iter().collect();
    let keys = match &ui.dialog {
        Some(Dialog::Faults(_)) => {
            vec![
                shortcut(Answer::Accept, "inject"),
                select,
                shortcut(Answer::ClearFault, "clear it"),
            ]
        }
        Some(Dialog::Presets(_)) => {
            vec![
                shortcut(Answer::Accept, "load"),
                select,
                shortcut(Answer::Vary, "layer it on top"),
            ]
        }
        Some(Dialog::Prompt(question @ (Question::Mark | Question::Filter), input)) => {
            let (label, example) = if *question == Question::Mark {
                ("Mark", "what is happening now")
            } else {
                ("Filter", "")
            };
            let ends: Vec<Shortcut> =
                shortcut(Answer::Accept, "done").into_iter().chain(ends).collect();
            let room = Shortcut::draw(buffer, area, ui, &[], &ends);
            let label = ui.theme.accent.badge(label);
            let text = typed(
                input,
                example,
                usize::from(room.width).saturating_sub(label.width() + 1),
                &ui.theme,
            );
            return paint::lines(buffer, room, [join![label, " ", text]]);
        }
        _ => vec![shortcut(Answer::Accept, "set the limit")],
    };
    Shortcut::draw(buffer, area, ui, &keys.into_iter().flatten().collect::<Vec<_>>(), &ends);
}

/// The keys that change the run or move through the recording, the most wanted first.
fn steering_keys(ui: &Ui) -> Vec<Shortcut> {
    use Steer::{
        ClearFaults, Drain, Mark, Once, PickFault, PickPreset, Raise, Record, Toggle, WritePreset,
    };
    let actions = match ui.mode {
        Mode::Playback => {
            let skip = |seconds| Play::Skip { seconds };
            let keys = [
                Play::Pause,
                skip(10),
                Play::NextRefusal,
                Play::Faster,
                Play::NextMark,
                skip(300),
                Play::End,
            ];
            keys.map(Action::Play).to_vec()
        }
        _ => [
            Once(SLOW_DOWN),
            Toggle(SPEND_LIMIT),
            PickFault,
            PickPreset,
            Raise,
            Record,
            ClearFaults,
            Once(OVERLOADED),
            Drain,
            Once(TOKENS_RATE),
            Once(FaultKind::StreamError),
            Once(FaultKind::StreamCut),
            Mark,
            WritePreset,
        ]
        .map(Action::Steer)
        .to_vec(),
    };
    Shortcut::all(ui, &actions)
}

/// The keys of the view or dialog in front, the most wanted first.
fn view_keys(ui: &Ui) -> Vec<Shortcut> {
    use Action::{Copy, Filter, Freeze, Next, Open};
    let (up, page, follow) =
        (Action::Move(Move::Up), Action::Move(Move::PageUp), Action::Move(Move::Last));
    let steer = Action::Steer;
    let keys: &[(Action, &str)] = match (&ui.dialog, ui.view) {
        (Some(Dialog::Help(_)), _) => &[(up, "scroll"), (page, "")],
        (Some(_), _) => &[(up, "scroll"), (Next, "other attempt"), (Copy, "")],
        (_, View::Live) if ui.is_waiting() => {
            &[(Copy, "copy wiring"), (Next, ""), (steer(Steer::TypeLimit), "")]
        }
        (_, View::Live) => &[
            (up, ""),
            (Open, ""),
            (Filter, ""),
            (Next, ""),
            (steer(Steer::TypeLimit), ""),
            (Freeze, ""),
            (Copy, ""),
        ],
        (_, View::Calls) => &[(up, ""), (Open, "its attempts"), (Filter, ""), (Freeze, "")],
        (_, View::Findings) => &[(up, ""), (Open, "its attempts"), (Copy, "")],
        (_, View::Limits) if ui.mode == Mode::Playback => &[(up, "")],
        (_, View::Limits) => &[
            (up, ""),
            (Open, "edit"),
            (steer(Steer::Raise), "step"),
            (steer(Steer::WritePreset), "save"),
            (steer(Steer::Drain), ""),
        ],
        (_, View::App) => {
            &[(steer(Steer::RestartApp), ""), (up, "scroll"), (follow, ""), (Copy, "")]
        }
    };
    let shortcut = |(action, word): &(Action, &'static str)| {
        Shortcut::of(ui, *action)
            .map(|shortcut| if word.is_empty() { shortcut } else { shortcut.saying(word) })
    };
    keys.iter().filter_map(shortcut).collect()
}
