//! What opens on top of a view, and the keys of those that take typing.

use crossterm::event::Event;
use tui_input::backend::crossterm::EventHandler;
use tui_input::{Input, InputRequest};

use super::filter::contains_all;
use super::keys::Answer;
use super::scroll::Scroll;
use super::steer::Setting;
use super::ui::Ui;
use super::{Feedback, RunningInstance, Source};
use crate::config::PresetInfo;
use crate::ledger::Row;
use crate::traffic::text::{canonical, printable};
use crate::traffic::{
    Command, Count, Dimension, Dollars, Fault, FaultKind, Hint, Micros, Share, Span,
};

const LONGEST_INPUT: usize = 200;
/// The picker's first entry, which unloads every preset.
const NO_PRESET: &str = "none";

/// The palette's triggers; each is named by [`Fault::trigger`].
const TRIGGERS: [fn(Fault) -> Fault; 8] = [
    |fault| Fault { count: Some(Count(1)), ..fault },
    |fault| Fault { count: Some(Count(3)), ..fault },
    |fault| Fault { count: Some(Count(10)), ..fault },
    |fault| Fault { share: Some(Share::percent(10)), ..fault },
    |fault| Fault { share: Some(Share::percent(50)), ..fault },
    |fault| Fault { every: Some(Count(3)), ..fault },
    |fault| Fault { duration: Some(Span(Micros::secs(30))), ..fault },
    |fault| fault,
];
/// None leaves the wait hint to the provider's habit.
const HINTS: [Option<Hint>; 5] = [
    None,
    Some(Hint::Exact(Span(Micros::secs(5)))),
    Some(Hint::LONG),
    Some(Hint::Date(Span(Micros::secs(5)))),
    Some(Hint::Absent),
];

pub enum Dialog {
    Help(Scroll),
    /// Holds the attempt, so that heavy traffic cannot take it away while it is read.
    Attempt(Row, Scroll),
    Prompt(Question, Input),
    Faults(Palette),
    Presets(Picker),
}

#[derive(Debug, Clone, PartialEq)]
pub enum Question {
    Limit(Setting),
    Mark,
    Filter,
}

/// A list of names with descriptions, narrowed by typing.
pub struct Picker {
    pub entries: Vec<(String, String)>,
    pub query: Input,
    pub index: usize,
    pub scroll: Scroll,
}

pub struct Palette {
    pub picker: Picker,
    trigger: usize,
    hint: usize,
}

impl Dialog {
    pub fn prompt(question: Question, text: &str) -> Self {
        Self::Prompt(question, Input::new(text.to_owned()))
    }

    pub fn faults() -> Self {
        let entries = FaultKind::all().map(|kind| (kind.to_string(), kind.meaning().to_owned()));
        Self::Faults(Palette { picker: Picker::new(entries.collect(), 0), trigger: 0, hint: 0 })
    }

    pub fn presets(presets: Vec<PresetInfo>, loaded: &[String]) -> Self {
        let mut entries = vec![(NO_PRESET.to_owned(), "No limits: only monitor".to_owned())];
        entries.extend(presets.into_iter().map(|preset| (preset.name, preset.description)));
        let index = entries.iter().position(|(name, _)| Some(name) == loaded.last());
        Self::Presets(Picker::new(entries, index.unwrap_or(0)))
    }

    pub fn picker(&mut self) -> Option<&mut Picker> {
        match self {
            Self::Faults(Palette { picker, .. }) | Self::Presets(picker) => Some(picker),
            _ => None,
        }
    }

    pub fn takes_text(&self) -> bool {
        !matches!(self, Self::Help(_) | Self::Attempt(..))
    }
}

impl Picker {
    fn new(entries: Vec<(String, String)>, index: usize) -> Self {
        Self { entries, query: Input::default(), index, scroll: Scroll::default() }
    }

    /// The entries that match: the very name first, then by name, then by description.
    pub fn matches(&self) -> Vec<&(String, String)> {
        let query = self.query.value();
        let mut found: Vec<_> = (self.entries.iter())
            .filter(|(name, about)| contains_all(&format!("{name} {about}"), query))
            .collect();
        found.sort_by_key(|(name, _)| (*name != canonical(query), !contains_all(name, query)));
        found
    }

    /// The description of the selected entry.
    pub fn about(&self) -> &str {
        self.matches().get(self.index).map_or("", |(_, about)| about)
    }

    fn chosen(&self) -> Option<&str> {
        self.matches().get(self.index).map(|(name, _)| name.as_str())
    }
}

impl Palette {
    /// The fault that `Enter` would inject.
    pub fn fault(&self) -> Option<Fault> {
        let kind = self.picker.chosen()?.parse().ok()?;
        let retry_after = HINTS[self.hint].filter(|_| matches!(kind, FaultKind::Refusal(_)));
        Some(TRIGGERS[self.trigger](Fault { retry_after, ..Fault::new(kind) }))
    }
}

/// Types or pastes into `input`. Returns whether its text changed.
fn edit(input: &mut Input, event: &Event) -> bool {
    let before = input.clone();
    if let Event::Paste(text) = event {
        for character in printable(text.trim()).chars().take(LONGEST_INPUT) {
            input.handle(InputRequest::InsertChar(character));
        }
    }
    input.handle_event(event);
    if input.value().chars().count() > LONGEST_INPUT {
        *input = before;
        return false;
    }
    input.value() != before.value()
}

impl Ui {
    /// Whether the open dialog has a use for `answer`. If not, its key edits the text.
    pub(super) fn answers_to(&self, answer: Answer) -> bool {
        match answer {
            Answer::NextTrigger | Answer::PreviousTrigger | Answer::ClearFault => {
                matches!(self.dialog, Some(Dialog::Faults(_)))
            }
            _ => true,
        }
    }

    pub(super) fn type_in(&mut self, event: &Event) {
        if let Some(Dialog::Prompt(question, input)) = &mut self.dialog {
            if edit(input, event) && *question == Question::Filter {
                self.filter.set(input.value());
            }
        } else if let Some(picker) = self.dialog.as_mut().and_then(Dialog::picker)
            && edit(&mut picker.query, event)
        {
            picker.index = 0;
        }
    }

    /// The open dialog stays open unless `answer` finishes or cancels it.
    pub(super) fn answer(&mut self, answer: Answer, source: &Source) {
        let Some(mut dialog) = self.dialog.take() else { return };
        let closed = || Some(Ok(String::new()));
        let feedback = match (&mut dialog, answer, source) {
            (Dialog::Prompt(Question::Filter, _), Answer::Cancel, _) => {
                self.filter.set("");
                closed()
            }
            (_, Answer::Cancel, _) | (Dialog::Prompt(Question::Filter, _), Answer::Accept, _) => {
                closed()
            }
            (Dialog::Prompt(question, input), Answer::Accept, Source::Running(instance)) => {
                Some(command_for(question, input.value().trim()).and_then(|it| instance.send(it)))
            }
            (
                Dialog::Faults(Palette { picker, .. }) | Dialog::Presets(picker),
                Answer::Move(movement),
                _,
            ) => {
                picker.index = picker.scroll.step(movement, picker.index, picker.matches().len());
                None
            }
            (Dialog::Faults(palette), _, Source::Running(instance)) => {
                self.in_palette(palette, answer, *instance)
            }
            (Dialog::Presets(picker), Answer::Accept | Answer::Vary, Source::Running(instance)) => {
                Some(load(picker, answer == Answer::Vary, *instance))
            }
            _ => None,
        };
        // After a mistake it stays open, to be put right.
        self.dialog = feedback.as_ref().is_none_or(Result::is_err).then_some(dialog);
        if let Some(feedback) = feedback {
            self.tell(feedback);
        }
    }

    fn in_palette(
        &self,
        palette: &mut Palette,
        answer: Answer,
        instance: &dyn RunningInstance,
    ) -> Option<Feedback> {
        let Palette { trigger, hint, .. } = palette;
        match answer {
            Answer::NextTrigger => *trigger = (*trigger + 1) % TRIGGERS.len(),
            Answer::PreviousTrigger => *trigger = (*trigger + TRIGGERS.len() - 1) % TRIGGERS.len(),
            Answer::Vary => *hint = (*hint + 1) % HINTS.len(),
            Answer::Accept => return Some(self.inject(palette.fault()?, instance)),
            Answer::ClearFault => {
                let chosen = palette.fault()?;
                // A preset's fault has an id of its own.
                let on =
                    self.faults.iter().find(|active| active.fault.name.contains(&chosen.name[0]));
                let id = on.map_or(chosen.id, |active| active.fault.id.clone());
                return Some(instance.send(Command::Clear { id: Some(id) }));
            }
            Answer::Cancel | Answer::Move(_) => {}
        }
        None
    }
}

fn load(picker: &Picker, on_top: bool, instance: &dyn RunningInstance) -> Feedback {
    let mut names = if on_top { instance.loaded_presets() } else { Vec::new() };
    // What matches no name may be a file.
    let chosen = picker.chosen().unwrap_or(picker.query.value().trim());
    names.retain(|name| name != chosen);
    names.push(chosen.to_owned());
    instance.load_presets(if chosen == NO_PRESET { &[] } else { &names })
}

fn command_for(question: &Question, typed: &str) -> Result<Command, String> {
    let Question::Limit(setting) = question else {
        let text = if typed.is_empty() { "here" } else { typed };
        return Ok(Command::Mark { text: text.to_owned() });
    };
    // `rpd 500` sets another amount of the same limit.
    let named = typed.split_once([' ', '=']).filter(|_| typed.starts_with(char::is_alphabetic));
    let (setting, typed) = match named {
        Some((name, amount)) => (&setting.of(name.parse()?), amount.trim_start_matches([' ', '='])),
        None => (setting, typed),
    };
    let value = match canonical(typed).as_str() {
        "" => return Err("type a number such as 30k, or `none` to lift the limit".to_owned()),
        "none" | "off" => None,
        _ if setting.dimension == Dimension::Spend => {
            Some(Count(typed.parse::<Dollars>()?.0.max(1)))
        }
        _ => Some(typed.parse()?),
    };
    Ok(setting.to(value))
}
