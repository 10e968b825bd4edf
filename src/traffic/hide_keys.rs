//! Settings as events hold them. A preset can choose requests by their key, which no event may show.

use std::sync::Arc;

use super::redact::{Secrets, names_credential, parameters, scrub};
use super::{Command, Fault, Patterns, Selector, State, Step, Urls};

impl State {
    pub fn hide_keys(&mut self) {
        self.watch.hide_keys();
        self.limits.iter_mut().for_each(|limit| limit.selector.hide_keys());
        self.faults.iter_mut().for_each(|active| active.fault.hide_keys());
        self.holds.iter_mut().for_each(|hold| hold.selector.hide_keys());
        self.timeline.iter_mut().for_each(Step::hide_keys);
    }
}

impl Command {
    /// Also leaves out the mocks, which stand for the upstream's replies.
    pub fn hide_keys(&mut self) {
        match self {
            Self::Load(settings) => {
                settings.mocks.clear();
                settings.watch.hide_keys();
                settings.limits.iter_mut().for_each(|limit| limit.selector.hide_keys());
                settings.faults.iter_mut().for_each(Fault::hide_keys);
                settings.holds.iter_mut().for_each(|hold| hold.selector.hide_keys());
                settings.timeline.iter_mut().for_each(Step::hide_keys);
            }
            Self::PutLimit(limit) => limit.selector.hide_keys(),
            Self::Fault(fault) => fault.hide_keys(),
            _ => {}
        }
    }
}

impl Step {
    fn hide_keys(&mut self) {
        self.limit.0.iter_mut().for_each(|limit| limit.selector.hide_keys());
        self.fault.0.iter_mut().for_each(Fault::hide_keys);
    }
}

impl Fault {
    fn hide_keys(&mut self) {
        self.selector.hide_keys();
        for case in Arc::make_mut(&mut self.case) {
            case.selector.hide_keys();
        }
    }
}

impl Selector {
    fn hide_keys(&mut self) {
        self.url.hide_keys();
        for (name, patterns) in self.header.0.iter_mut().flat_map(|all| &mut all.0) {
            let hide = |text: &String| hidden(text, names_credential(name).then_some(&**text));
            *patterns = Patterns::new(patterns.written().iter().map(hide));
        }
        self.body_has = self.body_has.as_deref().map(|text| scrub(text).into());
    }
}

impl Urls {
    fn hide_keys(&mut self) {
        for pattern in &mut self.0 {
            let text = pattern.to_string();
            if let Some((_, query)) = text.split_once('?') {
                *pattern = hidden(&text, parameters(query).filter_map(|(_, key)| key)).into();
            }
        }
    }
}

fn hidden<'a>(text: &str, credentials: impl IntoIterator<Item = &'a str>) -> String {
    let mut secrets = Secrets::default();
    credentials.into_iter().for_each(|value| secrets.add(value));
    secrets.scrub(text)
}
