//! The screen against a scripted instance. `tests/integration` runs it in a real terminal.

mod keys;
mod mouse;
mod playback;
mod screens;
mod story;
mod words;

use std::cell::RefCell;
use std::time::Instant;

use crossterm::event::{Event as Input, KeyCode, KeyEvent};
use jiff::tz::TimeZone;
use ratatui::Terminal;
use ratatui::backend::TestBackend;

use super::input::Next;
use super::ui::Ui;
use super::{
    App, AppExit, AppState, Feedback, Keymap, Preferences, RunningInstance, Source, Theme, Wiring,
    draw,
};
use crate::config::PresetInfo;
use crate::ledger::audit::AuditOptions;
use crate::ledger::{Ledger, Snapshot};
use crate::recording::RecordingStatus;
use crate::traffic::{Command, Event, Micros, RunInfo, State, Upstream};

/// Shows fixed events and notes what it is asked to do.
#[derive(Default)]
struct Scripted {
    snapshot: Snapshot,
    app: Option<ScriptedApp>,
    recording: Option<RecordingStatus>,
    sent: RefCell<Vec<Command>>,
    loaded: RefCell<Vec<Vec<String>>>,
}

impl Scripted {
    fn after(events: &[Event]) -> Self {
        let info = RunInfo {
            release: "1.0.0".into(),
            started: "2027-01-02T14:02:00Z".parse().unwrap(),
            listen: "127.0.0.1:8429".into(),
            upstream: Upstream::Simulated,
            ..RunInfo::default()
        };
        let mut ledger = Ledger::new(info, AuditOptions::default());
        for event in events {
            ledger.apply(event);
        }
        let now = events.last().map_or(Micros::ZERO, Event::at);
        Self { snapshot: ledger.snapshot(now), ..Self::default() }
    }

    /// The screen once `keys` have been typed. `\n`, `\t`, `\x1b` and arrows stand for those keys.
    fn press(&self, keys: &str) -> Ui {
        let mut source = Source::Running(self);
        let mut ui = Ui::new(preferences(), TimeZone::UTC, &source);
        ui.refresh(&source, Instant::now());
        for key in keys.chars() {
            let code = match key {
                '\n' => KeyCode::Enter,
                '\t' => KeyCode::Tab,
                '\x1b' => KeyCode::Esc,
                '↓' => KeyCode::Down,
                '→' => KeyCode::Right,
                other => KeyCode::Char(other),
            };
            assert_eq!(ui.handle(&Input::Key(KeyEvent::from(code)), &mut source), Next::Continue);
            ui.refresh(&source, Instant::now());
        }
        ui
    }
}

impl RunningInstance for Scripted {
    fn snapshot(&self) -> Snapshot {
        self.snapshot.clone()
    }

    fn events(&self) -> u64 {
        self.snapshot.events
    }

    fn send(&self, command: Command) -> Feedback {
        self.sent.borrow_mut().push(command.clone());
        Ok(command.to_string())
    }

    fn presets(&self) -> Vec<PresetInfo> {
        let preset =
            |name: &str| PresetInfo { name: name.into(), description: format!("About {name}") };
        vec![preset("azure-small"), preset("openai-small")]
    }

    fn loaded_presets(&self) -> Vec<String> {
        self.snapshot().state.presets
    }

    fn load_presets(&self, names: &[String]) -> Feedback {
        self.loaded.borrow_mut().push(names.to_vec());
        Ok("loaded".into())
    }

    fn write_preset(&self, _: &State) -> Feedback {
        Err("the folder is read-only".into())
    }

    fn recording(&self) -> Option<RecordingStatus> {
        self.recording.clone()
    }

    fn start_recording(&self) -> Feedback {
        Ok("recording".into())
    }

    fn stop_recording(&self) -> Feedback {
        Ok("stopped".into())
    }

    fn wiring(&self) -> Vec<Wiring> {
        let line = "export OPENAI_BASE_URL=http://127.0.0.1:8429/api.openai.com/v1";
        vec![Wiring { title: "Set a base URL:".into(), lines: vec![line.into()] }]
    }

    fn app(&self) -> Option<&dyn App> {
        self.app.as_ref().map(|app| app as &dyn App)
    }
}

struct ScriptedApp {
    state: AppState,
    output: Vec<String>,
}

impl ScriptedApp {
    fn new(program: &str, output: &str, exit: Option<AppExit>) -> Self {
        Self {
            state: AppState { program: program.into(), exit },
            output: output.lines().map(Into::into).collect(),
        }
    }
}

impl App for ScriptedApp {
    fn state(&self) -> AppState {
        self.state.clone()
    }

    fn output(&self) -> Vec<String> {
        self.output.clone()
    }

    fn restart(&self) -> Feedback {
        Ok("started again".into())
    }
}

fn preferences() -> Preferences {
    Preferences { theme: Theme::named("default"), keys: Keymap::default() }
}

/// The screen as one line of words, so that a sentence is found wherever it wraps.
fn prose(ui: &Ui) -> String {
    let screen = drawn(ui, 110, 40).to_string().replace(['│', '┃', '"'], " ");
    screen.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Shows `ui` what `instance` has now.
fn catch_up(ui: &mut Ui, instance: &Scripted) {
    ui.stale = true;
    ui.refresh(&Source::Running(instance), Instant::now());
}

fn drawn(ui: &Ui, width: u16, height: u16) -> TestBackend {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    terminal.draw(|frame| draw::screen(frame, ui)).unwrap();
    terminal.backend().clone()
}

fn text(ui: &Ui) -> String {
    drawn(ui, 120, 36).to_string()
}
