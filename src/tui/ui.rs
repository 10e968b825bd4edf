//! What the screen holds between frames: the latest snapshot, and where the user is in it.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use jiff::tz::TimeZone;

use super::dialog::Dialog;
use super::filter::Filter;
use super::gauges::Gauges;
use super::keys::{Action, Key, Keymap, Mode};
use super::mouse::Clicks;
use super::playback::Position;
use super::scroll::Scroll;
use super::{AppState, Feedback, Preferences, Source, Theme, Wiring};
use crate::ledger::audit::{Call, Finding};
use crate::ledger::{Activity, Notice, Row, Snapshot};
use crate::recording::RecordingStatus;
use crate::traffic::{ActiveFault, AttemptId, Micros};

const FLASH_LASTS: Duration = Duration::from_secs(5);
/// How many rows on each side of the selected one stay listed after the ledger has let them go.
const KEPT_AROUND: usize = 200;

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::VariantArray)]
pub enum View {
    Live,
    Calls,
    Findings,
    Limits,
    App,
}

/// The result of the last key.
#[derive(Debug)]
pub struct Flash {
    pub feedback: Feedback,
    shown_at: Option<Instant>,
}

pub struct Ui {
    pub theme: Theme,
    pub keys: Keymap,
    pub zone: TimeZone,
    /// Never [`Mode::Typing`]; see [`Ui::key_mode`].
    pub mode: Mode,
    pub wiring: Vec<Wiring>,

    /// Its scopes have moved to `gauges`.
    pub snapshot: Snapshot,
    /// Whether the next refresh takes a new snapshot.
    pub stale: bool,
    pub gauges: Gauges,
    /// Attempts that prove a finding, kept after they have left the snapshot.
    proofs: BTreeMap<AttemptId, Row>,
    /// The time and the faults, which go on while the display is frozen.
    pub now: Micros,
    pub faults: Vec<ActiveFault>,
    pub recording: Option<RecordingStatus>,
    pub app: Option<AppState>,
    /// Read only while it is in view.
    pub app_output: Vec<String>,
    pub playback: Option<Position>,

    pub view: View,
    scrolls: [Scroll; 5],
    /// The panel below the findings.
    pub problems: Scroll,
    /// Until the Limits view has scrolled to the newly selected gauge.
    pub gauge_moved: Cell<bool>,
    pub filter: Filter,
    pub dialog: Option<Dialog>,
    pub flash: Option<Flash>,
    /// Notices as they were when their banners were hidden.
    pub hidden: Vec<Notice>,
    pub frozen: bool,
    /// None while the mouse is left to the terminal.
    pub clicks: Option<Clicks>,
}

impl Ui {
    pub fn new(Preferences { theme, keys }: Preferences, zone: TimeZone, source: &Source) -> Self {
        let (mode, wiring) = match source {
            Source::Running(instance) => (Mode::Running, instance.wiring()),
            Source::Recording(_) => (Mode::Playback, Vec::new()),
        };
        Self {
            theme,
            keys,
            zone,
            mode,
            wiring,
            snapshot: Snapshot::default(),
            stale: true,
            gauges: Gauges::default(),
            proofs: BTreeMap::new(),
            now: Micros::ZERO,
            faults: Vec::new(),
            recording: None,
            app: None,
            app_output: Vec::new(),
            playback: None,
            view: View::Live,
            scrolls: Default::default(),
            problems: Scroll::default(),
            gauge_moved: Cell::new(false),
            filter: Filter::default(),
            dialog: None,
            flash: None,
            hidden: Vec::new(),
            frozen: false,
            clicks: Some(Clicks::default()),
        }
    }

    /// Catches up with the source. Returns whether there is anything new to draw.
    pub fn refresh(&mut self, source: &Source, now: Instant) -> bool {
        let over = |flash: &mut Flash| now - *flash.shown_at.get_or_insert(now) > FLASH_LASTS;
        let mut changed = self.flash.take_if(over).is_some();
        if let Source::Running(instance) = source
            && let Some(app) = instance.app()
        {
            let state = Some(app.state());
            changed |= std::mem::replace(&mut self.app, state) != self.app;
            // New lines would push away those that the user has scrolled back to.
            let following = !self.frozen && self.scroll(View::App).top.get() == 0;
            if self.view == View::App && (following || self.app_output.is_empty()) {
                changed |= std::mem::replace(&mut self.app_output, app.output()) != self.app_output;
            }
        }
        if !std::mem::take(&mut self.stale) {
            return changed;
        }
        let snapshot = match source {
            Source::Running(instance) => {
                self.recording = instance.recording();
                instance.snapshot()
            }
            Source::Recording(player) => {
                self.playback = Some(player.position());
                player.snapshot()
            }
        };
        self.now = snapshot.now;
        self.faults.clone_from(&snapshot.state.faults);
        if !self.frozen {
            self.adopt(snapshot);
        }
        true
    }

    fn adopt(&mut self, mut snapshot: Snapshot) {
        let picking =
            self.view == View::Limits || self.dialog.as_ref().is_some_and(Dialog::takes_text);
        self.gauges.update(std::mem::take(&mut snapshot.scopes), &snapshot.state, picking);
        let old = std::mem::replace(&mut self.snapshot, snapshot);
        // After a reset or a seek backwards, what was selected is no longer part of the story.
        if self.snapshot.totals.attempts >= old.totals.attempts {
            let [row, call] = [View::Live, View::Calls].map(|view| self.scroll(view).selected);
            keep_selected(&mut self.snapshot.rows, &old.rows, row, Row::id);
            keep_selected(&mut self.snapshot.calls, &old.calls, call, |call| call.id);
        }
        let proving = self.snapshot.findings.iter().flat_map(|finding| &finding.attempts);
        let listed = self.filter.only.iter().flat_map(|subset| &subset.attempts);
        let kept = |id: &AttemptId| self.row(*id).or_else(|| find(&old.rows, *id)).cloned();
        self.proofs = proving.chain(listed).filter_map(|id| Some((*id, kept(id)?))).collect();
    }

    /// Whether anything shown changes by the second though no event comes.
    pub fn is_ticking(&self) -> bool {
        let Snapshot { now, state, totals, rows, notes, notices, .. } = &self.snapshot;
        let latest = [
            rows.last().map(|row| row.attempt.outcome.as_ref().map_or(row.heard_at, |end| end.at)),
            notes.last().map(|note| note.at),
            notices.last().map(|notice| notice.last_at),
        ];
        latest.into_iter().flatten().any(|at| *now - at < Activity::CHARTED + Micros::MINUTE)
            || totals.in_flight > 0
            || self.recording.is_some()
            || self.faults.iter().any(|active| active.until.is_some())
            || state.timeline_start.is_some() && !state.timeline.is_empty()
    }

    /// Whether Live shows how to connect an app, as nothing has come yet.
    pub fn is_waiting(&self) -> bool {
        self.mode == Mode::Running && self.snapshot.totals.attempts == 0
    }

    pub fn key_mode(&self) -> Mode {
        if self.dialog.as_ref().is_some_and(Dialog::takes_text) { Mode::Typing } else { self.mode }
    }

    /// The key to name when telling the user of `action`.
    pub fn key(&self, action: impl Into<Action>) -> String {
        self.keys.keys(self.mode, action.into()).next().map_or("(no key)".into(), Key::label)
    }

    pub fn tell(&mut self, feedback: Feedback) {
        let silent = feedback.as_ref().is_ok_and(String::is_empty);
        self.flash = (!silent).then_some(Flash { feedback, shown_at: None });
    }

    pub fn scroll(&self, view: View) -> &Scroll {
        &self.scrolls[view as usize]
    }

    pub fn scroll_mut(&mut self, view: View) -> &mut Scroll {
        &mut self.scrolls[view as usize]
    }

    pub fn row(&self, id: AttemptId) -> Option<&Row> {
        find(&self.snapshot.rows, id).or_else(|| self.proofs.get(&id))
    }

    /// The attempt that is open or, in Live, selected.
    pub fn selected_row(&self) -> Option<&Row> {
        match &self.dialog {
            Some(Dialog::Attempt(opened, _)) => self.row(opened.id()).or(Some(opened)),
            _ => self.row(self.scroll(View::Live).selected.filter(|_| self.view == View::Live)?),
        }
    }

    /// The attempts that pass the filter, oldest first.
    pub fn rows(&self) -> Vec<&Row> {
        let mut rows: Vec<&Row> = match &self.filter.only {
            Some(subset) => subset.attempts.iter().filter_map(|id| self.row(*id)).collect(),
            None => self.snapshot.rows.iter().collect(),
        };
        rows.retain(|row| self.filter.passes_row(row));
        rows
    }

    /// The calls that pass the filter, oldest first.
    pub fn calls(&self) -> Vec<&Call> {
        let passes = |call: &&Call| self.filter.passes_call(call, |id| self.row(id));
        self.snapshot.calls.iter().filter(passes).collect()
    }

    /// The index of the selected finding, which at first is the gravest.
    pub fn selected_finding(&self) -> usize {
        let selected = self.scroll(View::Findings).selected;
        let keys = self.snapshot.findings.iter().map(finding_key);
        keys.map(Some).position(|key| key == selected).unwrap_or(0)
    }
}

fn find(rows: &[Row], id: AttemptId) -> Option<&Row> {
    rows.binary_search_by_key(&id, Row::id).ok().map(|index| &rows[index])
}

/// Puts the selected item and its neighbours back into `new`, where they have dropped out of it.
fn keep_selected<T: Clone>(new: &mut Vec<T>, old: &[T], selected: Option<u64>, id: fn(&T) -> u64) {
    let Some(index) = selected.and_then(|selected| old.binary_search_by_key(&selected, id).ok())
    else {
        return;
    };
    let around = &old[index.saturating_sub(KEPT_AROUND)..old.len().min(index + KEPT_AROUND)];
    new.extend_from_slice(around);
    // Stable, so that of two with one id the newer stays.
    new.sort_by_key(id);
    new.dedup_by_key(|item| id(item));
}

/// Stays the same while a finding's count and wording grow.
pub fn finding_key(finding: &Finding) -> u64 {
    let first_proof = finding.attempts.first().copied().unwrap_or(0);
    first_proof << 8 | finding.rule as u64
}
