//! The engine, with the recorded commands carried out as time passes.

use std::iter::Peekable;

use super::changes::{self, Changes};
use super::conditions::TimedCommand;
use super::recording::Recording;
use crate::engine::{Admission, Engine};
use crate::traffic::{Arrival, Event, Micros, Settings};

pub(super) struct SteeredEngine<'a> {
    recording: &'a Recording,
    pub engine: Engine,
    commands: Peekable<std::vec::IntoIter<TimedCommand>>,
    events: Vec<Event>,
}

impl<'a> SteeredEngine<'a> {
    pub fn new(recording: &'a Recording, changes: &Changes) -> Self {
        let engine = Engine::new(Settings::default(), recording.info.seed, recording.info.started);
        let commands = changes::commands(recording, changes).into_iter().peekable();
        Self { recording, engine, commands, events: Vec::new() }
    }

    pub fn advance(&mut self, now: Micros) {
        while let Some(TimedCommand { at, by, command }) =
            self.commands.next_if(|timed| timed.at <= now)
        {
            // One that no longer applies, such as lifting a fault that has run out, does nothing.
            let _ = self.engine.apply(command, by, at);
        }
    }

    /// `recorded` is the attempt that `request` stands for, if any.
    pub fn admit(&mut self, request: Arrival, recorded: Option<u32>) -> Admission {
        let answer =
            recorded.and_then(|index| self.recording.answer(self.recording.attempt(index)));
        let struck_by = answer.and_then(|answer| answer.fault_id.as_deref());
        let header = |id: &str| struck_by.filter(|struck| struck.eq_ignore_ascii_case(id));
        let Some(levels) = recorded.and_then(|index| self.recording.conditions.resumed.get(&index))
        else {
            return self.engine.admit(request, &[], &header, None);
        };
        // The levels are those that the attempt left, so they hold before it only if it was refused.
        let (target, now) = (request.target.clone(), request.at);
        if answer.is_some_and(|answer| answer.outcome.refusal.is_some()) {
            self.engine.resume(target.clone(), levels, now);
        }
        let admission = self.engine.admit(request, &[], &header, None);
        self.engine.resume(target, levels, now);
        admission
    }

    pub fn take_events(&mut self, now: Micros) -> impl Iterator<Item = Event> {
        self.engine.take_events(now, &mut self.events);
        self.events.drain(..)
    }
}
