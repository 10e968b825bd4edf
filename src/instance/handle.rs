//! How faces see and steer a running instance. Messages and errors are worded for the user.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::{Mutex, MutexGuard};

use super::Finished;
use super::books::Books;
use super::presets::Presets;
use crate::ledger::audit::{AuditOptions, Finding, Report};
use crate::ledger::{Ledger, Snapshot};
use crate::proxy::Gate;
use crate::recording::{Feed, History, Recorder, RecordingStatus};
use crate::traffic::text::counted;
use crate::traffic::{Author, Command, Event, Micros, RunInfo};

/// What a client needs to reach the instance.
pub(super) struct Access {
    pub address: SocketAddr,
    pub token: Option<String>,
    pub ca: PathBuf,
}

#[derive(Clone)]
pub struct Handle(Arc<Shared>);

struct Shared {
    info: RunInfo,
    access: Access,
    gate: Arc<Gate>,
    books: Mutex<Books>,
    presets: Mutex<Presets>,
    /// A command has been applied since the last glance.
    steered: AtomicBool,
}

impl Handle {
    pub(super) fn new(
        info: RunInfo,
        access: Access,
        gate: Arc<Gate>,
        presets: Presets,
        audit: AuditOptions,
    ) -> Self {
        let (ledger, history) = (Ledger::new(info.clone(), audit), History::new(info.bodies));
        let books = Books {
            ledger,
            history,
            recorder: None,
            subscribers: Vec::new(),
            told_of_trouble: false,
        }
        .into();
        let presets = presets.into();
        Self(Arc::new(Shared { info, access, gate, books, presets, steered: true.into() }))
    }

    pub fn info(&self) -> &RunInfo {
        &self.0.info
    }

    /// Where a client on this machine reaches the instance.
    pub fn address(&self) -> SocketAddr {
        super::reachable(self.0.access.address)
    }

    pub fn token(&self) -> Option<&str> {
        self.0.access.token.as_deref()
    }

    pub fn ca_path(&self) -> &Path {
        &self.0.access.ca
    }

    pub fn now(&self) -> Micros {
        self.0.gate.now()
    }

    /// The books, with every event so far entered.
    fn books(&self) -> MutexGuard<'_, Books> {
        let (mut books, mut events) = (self.0.books.lock(), Vec::new());
        self.0.gate.with(|engine, now| engine.take_events(now, &mut events));
        books.enter(events);
        books
    }

    pub(super) fn apply_edits(&self) {
        let mut presets = self.0.presets.lock();
        let applied = presets.edited().map(|edit| {
            self.apply(Command::Load(edit.map_err(|error| error.0)?.into()), Author::File)
        });
        if let Some(Err(error)) = applied {
            let place_and_reason = error.lines().next().unwrap_or_default();
            self.0.gate.problem(format!(
                "edit not applied, the last good settings stay: {place_and_reason}"
            ));
        }
    }

    pub(super) fn keep_up(&self) {
        if let Some(trouble) = self.books().new_recording_trouble() {
            self.0.gate.problem(trouble);
        }
    }

    pub fn snapshot(&self) -> Snapshot {
        self.books().ledger.snapshot(self.now())
    }

    /// See [`Ledger::glance`]. It shows every command so far, but may be a moment behind the traffic:
    /// entering that is the bookkeeping thread's work.
    pub fn glance(&self) -> Snapshot {
        let books =
            if self.0.steered.swap(false, Relaxed) { self.books() } else { self.0.books.lock() };
        books.ledger.glance(self.now())
    }

    pub fn findings(&self) -> Vec<Finding> {
        self.books().ledger.audit().findings(self.now())
    }

    /// How many events the books hold. Cheap enough to ask before every snapshot.
    pub fn events(&self) -> u64 {
        self.0.books.lock().ledger.events()
    }

    pub fn report(&self) -> Report {
        // As an event, so that a recording's report knows the same time has passed.
        self.note(|at| Event::Tick { at });
        self.books().ledger.report()
    }

    /// Events from now on or, `with_history`, from as far back as is remembered.
    pub fn subscribe(&self, with_history: bool) -> Feed {
        let (mut books, (mut sender, feed)) = (self.books(), Feed::open());
        if with_history {
            books.history.send_to(&mut sender);
        }
        books.subscribers.push(sender);
        feed
    }

    /// Adds an event, such as the app's start, at the time that `event` is given.
    pub fn note(&self, event: impl FnOnce(Micros) -> Event) {
        self.0.gate.note(event);
    }

    pub fn send(&self, command: Command) -> Result<String, String> {
        self.apply(command, Author::User)
    }

    fn apply(&self, command: Command, by: Author) -> Result<String, String> {
        let done = command.to_string();
        self.0.gate.with(|engine, now| engine.apply(command, by, now))?;
        self.0.steered.store(true, Relaxed);
        Ok(done)
    }

    /// Switches to these presets, by name or path. With none, only the flags stay.
    pub fn load_presets(&self, names: &[String]) -> Result<String, String> {
        let mut presets = self.0.presets.lock();
        self.send(Command::Load(presets.switch(names.to_vec()).map_err(|error| error.0)?.into()))
    }

    /// The names or paths that the presets in force were loaded with.
    pub fn loaded_presets(&self) -> Vec<String> {
        self.0.presets.lock().names.clone()
    }

    /// With no path, a new file in the working folder.
    pub fn start_recording(&self, path: Option<PathBuf>) -> Result<String, String> {
        let mut books = self.books();
        if let Some(recorder) = &books.recorder {
            return Err(format!(
                "already recording to {}; stop that first",
                recorder.status().path.display()
            ));
        }
        let path = path.unwrap_or_else(unused_recording_name);
        let recorder = Recorder::start(&path, self.info(), &books.history, self.now());
        (books.recorder, books.told_of_trouble) = (Some(recorder.map_err(|error| error.0)?), false);
        Ok(format!("recording to {}", path.display()))
    }

    pub fn stop_recording(&self) -> Result<String, String> {
        self.note(|at| Event::Tick { at });
        let recorder = self.books().recorder.take().ok_or("nothing is being recorded")?;
        Ok(recorder.finish().farewell())
    }

    pub fn recording(&self) -> Option<RecordingStatus> {
        self.0.books.lock().recorder.as_ref().map(Recorder::status)
    }

    pub(super) fn close(&self) -> Finished {
        let report = self.report();
        let mut books = self.books();
        books.subscribers.clear();
        Finished { report, recording: books.recorder.take().map(Recorder::finish) }
    }
}

impl RecordingStatus {
    /// What to tell the user of a finished recording.
    pub fn farewell(&self) -> String {
        let reason =
            self.trouble.as_ref().map(|trouble| format!(" ({trouble})")).unwrap_or_default();
        match self.lost {
            0 => format!("saved {}", self.path.display()),
            lost => format!(
                "saved {}, less {}{reason}",
                self.path.display(),
                counted(lost, "lost event")
            ),
        }
    }
}

fn unused_recording_name() -> PathBuf {
    let stem = jiff::ZonedDateTime::now().strftime("throttlelab-%Y%m%d-%H%M%S").to_string();
    let numbered = (2..1_000).map(|number| format!("{stem}-{number}"));
    let mut paths =
        [stem.clone()].into_iter().chain(numbered).map(|stem| PathBuf::from(stem + ".jsonl"));
    paths.find(|path| !path.exists()).unwrap_or_default()
}
