//! What went on around the traffic: settings, faults, the app, and what never reached us.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::end::fault_key;
use super::{App, FailedHandshake, Mark, Report, UnwatchedHost};
use crate::ledger::notices::{Notice, NoticeKind, Notices};
use crate::traffic::{ActiveFault, Arrival, Command, Event, FaultKind, Micros, Share, State};

const MOST_MARKS: usize = 1_000;

#[derive(Debug, Clone, Default)]
pub(in crate::ledger) struct Circumstances {
    pub state: Arc<State>,
    /// By [`fault_key`].
    active_faults: FxHashMap<u64, ActiveFault>,
    /// The title of the latest fault to be armed.
    armed: Option<String>,
    fired: BTreeMap<FaultKind, u64>,
    marks: VecDeque<Mark>,
    app: Option<App>,
    pub notices: Notices,
    pub lost_events: u64,
}

impl Circumstances {
    /// What outlasts a reset.
    pub fn carried_over(&self) -> Self {
        Self { app: self.app.clone().filter(|app| app.running), ..Self::default() }
    }

    pub fn apply(&mut self, event: &Event) {
        if let Some(state) = event.state() {
            self.restate(state);
        }
        match event {
            Event::Begin(arrival) => self.begin(arrival),
            Event::Command { at, command: Command::Mark { text }, .. } => {
                if self.marks.len() == MOST_MARKS {
                    self.marks.pop_front();
                }
                self.marks.push_back(Mark { at_ms: at.ceil_millis(), text: text.clone() });
            }
            Event::AppStart { program, .. } => {
                self.app = Some(App { program: program.clone(), running: true, ..App::default() });
            }
            Event::AppEnd { code, stopped, .. } => {
                let app = self.app.get_or_insert_default();
                (app.running, app.exit_code, app.stopped) = (false, *code, *stopped);
            }
            Event::Gap { lost, .. } => self.lost_events = self.lost_events.saturating_add(*lost),
            _ => self.notices.apply(event),
        }
    }

    fn restate(&mut self, state: &Arc<State>) {
        self.state = Arc::clone(state);
        let keyed = |active: &ActiveFault| (fault_key(&active.fault.id), active.clone());
        self.active_faults = state.faults.iter().map(keyed).collect();
        if let Some(active) = state.faults.last() {
            self.armed = Some(active.fault.title());
        }
    }

    fn begin(&mut self, arrival: &Arrival) {
        if let Some(kind) = arrival.fault {
            *self.fired.entry(kind).or_default() += 1;
        }
        let active =
            arrival.fault_id.as_ref().and_then(|id| self.active_faults.get_mut(&fault_key(id)));
        if let Some(left) = active.and_then(|active| active.left.as_mut()) {
            *left = left.saturating_sub(1);
        }
        let reduced = |active: &ActiveFault| active.fault.name.contains(&FaultKind::LimitReduction);
        if arrival.fault != Some(FaultKind::LimitReduction)
            && !arrival.levels.is_empty()
            && self.active_faults.values().any(reduced)
        {
            // It acts through the limiter, on attempts that do not name it.
            *self.fired.entry(FaultKind::LimitReduction).or_default() += 1;
        }
    }

    /// The settings and the faults still in force, without the limiters' levels.
    pub fn state_at(&self, now: Micros) -> State {
        let mut state = State { scopes: Vec::new(), ..State::clone(&self.state) };
        for active in &mut state.faults {
            let counted = self.active_faults.get(&fault_key(&active.fault.id));
            active.left = counted.and_then(|counted| counted.left);
        }
        state.faults.retain(|active| !has_run_out(active, now));
        state
    }

    /// Whether a retry could have got past this fault by now.
    pub fn has_lifted(&self, fault: u64, now: Micros) -> bool {
        self.active_faults.get(&fault).is_none_or(|active| {
            has_run_out(active, now)
                || active.fault.share.is_some_and(|share| share < Share::WHOLE)
                || active.fault.every.is_some_and(|every| every.0 > 1)
        })
    }

    /// `report` must have its attempts and refusals.
    pub fn fill(&self, report: &mut Report) {
        let untested = report.refusals == 0 && self.fired.is_empty();
        if report.attempts == 0 {
            report.inconclusive = Some("no request reached throttlelab".to_owned());
        } else if let Some(fault) = self.armed.as_ref().filter(|_| untested) {
            report.inconclusive.get_or_insert_with(|| format!("the fault `{fault}` never fired"));
        }
        report.faults = self.fired.clone();
        report.marks = self.marks.iter().cloned().collect();
        report.app.clone_from(&self.app);
        for Notice { kind, subject, detail, count, .. } in self.notices.all() {
            match kind {
                NoticeKind::Unwatched(fate) => {
                    report.unwatched_hosts.push(UnwatchedHost { host: subject, fate, count });
                }
                NoticeKind::Handshake => {
                    let (host, detail) = (subject, detail.unwrap_or_default());
                    report.failed_handshakes.push(FailedHandshake { host, detail, count });
                }
                NoticeKind::Problem => report.problems.push(subject),
            }
        }
        report.lost_events = self.lost_events;
    }
}

fn has_run_out(active: &ActiveFault, now: Micros) -> bool {
    active.left == Some(0) || active.until.is_some_and(|until| until <= now)
}
