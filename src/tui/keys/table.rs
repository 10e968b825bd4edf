//! Every key: its name in `keys.toml`, its default, what it does and how that is explained.

use super::{
    Action, Answer, Mode, Move, OVERLOADED, Play, SLOW_DOWN, SPEND_LIMIT, Steer, TOKENS_RATE,
};
use crate::traffic::FaultKind;
use crate::tui::ui::View;

pub struct Binding {
    pub name: &'static str,
    /// As `keys.toml` writes them, with spaces between.
    pub keys: &'static str,
    pub action: Action,
}

/// Bindings that are explained together.
pub struct Entry {
    /// For the footer.
    pub word: &'static str,
    pub help: &'static str,
    pub bindings: &'static [Binding],
}

pub struct Group {
    pub title: &'static str,
    pub modes: &'static [Mode],
    pub entries: &'static [Entry],
}

/// `"word", "help": "name" "keys" => action, …;`
macro_rules! entries {
    ($($word:literal, $help:literal: $($name:literal $keys:literal => $action:expr),+;)+) => {
        &[$(Entry {
            word: $word,
            help: $help,
            bindings: &[$(Binding { name: $name, keys: $keys, action: $action }),+],
        }),+]
    };
}

const fn once(kind: FaultKind) -> Action {
    Action::Steer(Steer::Once(kind))
}

const fn toggle(kind: FaultKind) -> Action {
    Action::Steer(Steer::Toggle(kind))
}

const fn skip(seconds: i64) -> Action {
    Action::Play(Play::Skip { seconds })
}

const fn pick(movement: Move) -> Action {
    Action::Answer(Answer::Move(movement))
}

/// Where two groups of one mode have a default key in common, the earlier takes it.
pub const GROUPS: &[Group] = {
    use Action::{Answer as A, Move as Go, Play as P, Show, Steer as S};
    &[
        Group {
            title: "Faults",
            modes: &[Mode::Running],
            entries: entries! {
                "slow down", "slow-down, next request": "slow-down" "s" => once(SLOW_DOWN);
                "overloaded", "overloaded, next request": "overloaded" "o" => once(OVERLOADED);
                "tokens", "tokens-rate, next request": "tokens-rate" "t" => once(TOKENS_RATE);
                "stream error", "stream-error, next stream": "stream-error" "e" => once(FaultKind::StreamError);
                "cut", "stream-cut, next stream": "stream-cut" "x" => once(FaultKind::StreamCut);
                "on, off", "the same, on or off":
                    "toggle-slow-down" "S" => toggle(SLOW_DOWN),
                    "toggle-overloaded" "O" => toggle(OVERLOADED),
                    "toggle-tokens-rate" "T" => toggle(TOKENS_RATE),
                    "toggle-stream-error" "E" => toggle(FaultKind::StreamError),
                    "toggle-stream-cut" "X" => toggle(FaultKind::StreamCut);
                "spend", "spend-limit on or off": "spend-limit" "$" => toggle(SPEND_LIMIT);
                "faults", "pick from every fault": "faults" "f" => S(Steer::PickFault);
                "clear", "clear all faults": "clear-faults" "c" => S(Steer::ClearFaults);
            },
        },
        Group {
            title: "Limits",
            modes: &[Mode::Running],
            entries: entries! {
                "presets", "pick a preset": "presets" "p" => S(Steer::PickPreset);
                "next preset", "previous or next preset":
                    "previous-preset" "[" => S(Steer::PreviousPreset),
                    "next-preset" "]" => S(Steer::NextPreset);
                "limit", "raise or lower the limit": "raise" "+ =" => S(Steer::Raise), "lower" "-" => S(Steer::Lower);
                "type limit", "type the limit": "type-limit" "l" => S(Steer::TypeLimit);
                "drain, refill", "drain or refill it": "drain" "d" => S(Steer::Drain), "refill" "D" => S(Steer::Refill);
                "write preset", "save all as a preset": "write-preset" "w" => S(Steer::WritePreset);
            },
        },
        Group {
            title: "The run",
            modes: &[Mode::Running],
            entries: entries! {
                "record", "start or stop recording": "record" "r" => S(Steer::Record);
                "mark", "add a mark": "mark" "m" => S(Steer::Mark);
                "restart", "start the app again": "restart" "R" => S(Steer::RestartApp);
                "freeze", "freeze the display only": "freeze" "space" => Action::Freeze;
            },
        },
        Group {
            title: "Playback",
            modes: &[Mode::Playback],
            entries: entries! {
                "pause", "play or pause": "pause" "space" => P(Play::Pause);
                "seek", "back or on 10 seconds": "rewind" "left <" => skip(-10), "forward" "right >" => skip(10);
                "5 min", "back or on 5 minutes": "far-rewind" "[" => skip(-300), "far-forward" "]" => skip(300);
                "start, end", "to the start or the end": "start" "home" => P(Play::Start), "end" "end" => P(Play::End);
                "speed", "faster or slower": "faster" "+ =" => P(Play::Faster), "slower" "-" => P(Play::Slower);
                "next refusal", "to the next refusal": "next-refusal" "n" => P(Play::NextRefusal);
                "next mark", "to the next mark": "next-mark" "m" => P(Play::NextMark);
            },
        },
        Group {
            title: "Looking around",
            modes: &[Mode::Running, Mode::Playback],
            entries: entries! {
                "views", "switch view":
                    "live" "1" => Show(View::Live),
                    "calls" "2" => Show(View::Calls),
                    "findings" "3" => Show(View::Findings),
                    "limits" "4" => Show(View::Limits),
                    "app" "5" => Show(View::App);
                "other limit", "another limit or attempt": "previous" "left shift-tab <" => Action::Previous, "next" "right tab >" => Action::Next;
                "select", "select or scroll": "up" "up k" => Go(Move::Up), "down" "down j" => Go(Move::Down);
                "page", "move by a page": "page-up" "pgup" => Go(Move::PageUp), "page-down" "pgdn" => Go(Move::PageDown);
                "first, last", "first; last, and follow": "first" "g home" => Go(Move::First), "last" "G end" => Go(Move::Last);
                "open", "open or edit the row": "open" "enter" => Action::Open;
                "filter", "filter attempts and calls": "filter" "/" => Action::Filter;
                "copy", "copy wiring or a detail": "copy" "y" => Action::Copy;
                "mouse", "free or take the mouse": "mouse" "M" => Action::Mouse;
                "back", "go back, or hide a banner": "back" "esc" => Action::Back;
                "help", "help": "help" "?" => Action::Help;
                "quit", "quit, as does Ctrl-C": "quit" "q" => Action::Quit;
            },
        },
        Group {
            title: "In a picker or prompt",
            modes: &[Mode::Typing],
            entries: entries! {
                "done", "accept": "accept" "enter" => A(Answer::Accept);
                "cancel", "cancel": "cancel" "esc" => A(Answer::Cancel);
                "select", "select": "pick-up" "up ctrl-p" => pick(Move::Up), "pick-down" "down ctrl-n" => pick(Move::Down);
                "page", "move by a page": "pick-page-up" "pgup" => pick(Move::PageUp), "pick-page-down" "pgdn" => pick(Move::PageDown);
                "when", "when the fault strikes":
                    "previous-trigger" "left" => A(Answer::PreviousTrigger),
                    "next-trigger" "right" => A(Answer::NextTrigger);
                "wait hint", "wait hint; layer a preset": "vary" "tab" => A(Answer::Vary);
                "clear it", "clear that one fault": "clear-fault" "del" => A(Answer::ClearFault);
            },
        },
        Group {
            title: "The terminal",
            modes: &[Mode::Running, Mode::Playback, Mode::Typing],
            entries: entries! {
                "suspend", "suspend, traffic and all": "suspend" "ctrl-z" => Action::Suspend;
                "redraw", "draw everything again": "redraw" "ctrl-l" => Action::Repaint;
            },
        },
    ]
};
