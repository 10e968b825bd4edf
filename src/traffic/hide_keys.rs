//! Settings as events hold them. A preset can choose requests by their key, which no event may show.

use std::sync::Arc;

use super::redact::{Secrets, names_credential, parameters, scrub};
use super::{Case, Command, Fault, Hold, Limit, Patterns, Selector, Settings, State, Step, Urls};

impl State {
    pub fn hide_keys(&mut self) {
        let faults = self.faults.iter_mut().map(|active| &mut active.fault);
        hide_in_rules(&mut self.limits, faults, &mut self.holds, &mut self.timeline);
        self.watch.hide_keys();
        for mock in &mut self.mocks {
            hide_with_cases(&mut mock.selector, &mut mock.case);
        }
    }
}

impl Command {
    /// Also leaves out the mocks, which stand for the upstream's replies.
    pub fn hide_keys(&mut self) {
        match self {
            Self::Load(settings) => {
                let Settings { limits, faults, holds, timeline, watch, mocks, .. } =
                    &mut **settings;
                hide_in_rules(limits, faults, holds, timeline);
                watch.hide_keys();
                mocks.clear();
            }
            Self::PutLimit(limit) => limit.selector.hide_keys(),
            Self::Fault(fault) => hide_with_cases(&mut fault.selector, &mut fault.case),
            _ => {}
        }
    }
}

fn hide_in_rules<'a>(
    limits: &mut [Limit],
    faults: impl IntoIterator<Item = &'a mut Fault>,
    holds: &mut [Hold],
    timeline: &mut [Step],
) {
    let of_limits = limits.iter_mut().map(|limit| &mut limit.selector);
    of_limits.chain(holds.iter_mut().map(|hold| &mut hold.selector)).for_each(Selector::hide_keys);
    for fault in faults {
        hide_with_cases(&mut fault.selector, &mut fault.case);
    }
    for step in timeline {
        hide_in_rules(&mut step.limit.0, &mut step.fault.0, &mut [], &mut []);
    }
}

fn hide_with_cases(selector: &mut Selector, cases: &mut Arc<[Case]>) {
    selector.hide_keys();
    for case in Arc::make_mut(cases) {
        case.selector.hide_keys();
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::traffic::Mock;

    #[test]
    fn a_mocks_key_does_not_reach_the_screen() {
        let url = Urls::one("https://llm.test/*?key=0123456789".to_owned());
        let mock = Mock { selector: Selector { url, ..Selector::default() }, ..Mock::default() };
        let mut state = State { mocks: vec![mock], ..State::default() };
        state.hide_keys();
        assert_eq!(state.mocks[0].selector.to_string(), "https://llm.test/*?key=[redacted]");
    }
}
