//! What the screen needs from a running instance.

use crate::config::PresetInfo;
use crate::ledger::Snapshot;
use crate::recording::RecordingStatus;
use crate::traffic::{Command, State};

/// What was done, or why it was not, in words for the status line.
pub type Feedback = Result<String, String>;

pub trait RunningInstance {
    fn snapshot(&self) -> Snapshot;
    /// Cheap, and changes with every event.
    fn events(&self) -> u64;
    fn send(&self, command: Command) -> Feedback;
    fn presets(&self) -> Vec<PresetInfo>;
    /// Those in force, by the names or paths that they were loaded with.
    fn loaded_presets(&self) -> Vec<String>;
    /// No names means no preset.
    fn load_presets(&self, names: &[String]) -> Feedback;
    fn write_preset(&self, state: &State) -> Feedback;
    fn recording(&self) -> Option<RecordingStatus>;
    fn start_recording(&self) -> Feedback;
    fn stop_recording(&self) -> Feedback;
    /// The ways to point an app at the proxy, best first.
    fn wiring(&self) -> Vec<Wiring>;
    /// The app that `run` started.
    fn app(&self) -> Option<&dyn App>;
}

pub trait App {
    fn state(&self) -> AppState;
    /// Its latest lines, oldest first, as it wrote them.
    fn output(&self) -> Vec<String>;
    fn restart(&self) -> Feedback;
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct AppState {
    pub program: String,
    /// None while it runs.
    pub exit: Option<AppExit>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AppExit {
    Code(i32),
    Signal,
}

/// Shell lines that point an app at the proxy.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Wiring {
    pub title: String,
    pub lines: Vec<String>,
}
