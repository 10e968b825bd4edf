//! Shows a running instance on the screen.

use std::cell::RefCell;
use std::io::{self, IsTerminal};
use std::net::SocketAddr;
use std::path::Path;
use std::process::ExitCode;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use anyhow::Context;

use super::output::print;
use crate::config::{self, ConfigError, Home, PresetInfo};
use crate::instance::Handle;
use crate::launch::wiring::Shell;
use crate::ledger::Snapshot;
use crate::ledger::audit::Finding;
use crate::recording::RecordingStatus;
use crate::traffic::text::printable;
use crate::traffic::{Command, State};
use crate::tui::{
    self, App, Capabilities, Feedback, Keymap, Preferences, RunningInstance, Source, Theme, Wiring,
};

/// Judging tens of thousands of open calls takes longer than a frame, so findings are reused for
/// this many times as long as they took.
const REST_AFTER_JUDGING: u32 = 2_000;
const OLDEST_FINDINGS: Duration = Duration::from_secs(4);

pub fn has_terminal() -> bool {
    let dumb = std::env::var_os("TERM").is_some_and(|kind| kind == "dumb");
    io::stdout().is_terminal() && io::stdin().is_terminal() && !dumb
}

pub fn preferences(theme: Option<&str>) -> Result<Preferences, ConfigError> {
    let (folder, variable) = (Home::locate()?.config, |name: &str| std::env::var(name).ok());
    let usual = variable("THROTTLELAB_THEME").filter(|name| !name.is_empty());
    let terminal = Capabilities::described_by(variable);
    let theme = Theme::choose(theme.or(usual.as_deref()), &folder.join("themes"), terminal)?;
    Ok(Preferences { theme, keys: Keymap::load(&folder)? })
}

/// `throttlelab keys`.
pub fn print_keys() -> anyhow::Result<ExitCode> {
    let folder = Home::locate()?.config;
    let (keys, file) = (Keymap::load(&folder)?.to_toml(), folder.join(Keymap::FILE));
    let file = printable(&file.to_string_lossy()).into_owned();
    print(format!("# To change a key, put its line in {file}\n{keys}"))
}

/// Returns when the user quits or `terminated` is set.
pub fn show(
    handle: &Handle,
    app: Option<&dyn App>,
    preferences: Preferences,
    terminated: &AtomicBool,
) -> anyhow::Result<()> {
    let findings = RefCell::new((Instant::now(), Vec::new()));
    tui::run(Source::Running(&Running { handle, app, findings }), preferences, terminated)
        .context("the screen failed")
}

struct Running<'a> {
    handle: &'a Handle,
    app: Option<&'a dyn App>,
    /// With the moment when they are due to be worked out again.
    findings: RefCell<(Instant, Vec<Finding>)>,
}

impl RunningInstance for Running<'_> {
    fn snapshot(&self) -> Snapshot {
        let (snapshot, began) = (self.handle.glance(), Instant::now());
        let (good_until, findings) = &mut *self.findings.borrow_mut();
        if began >= *good_until {
            *findings = self.handle.findings();
            *good_until = began + (began.elapsed() * REST_AFTER_JUDGING).min(OLDEST_FINDINGS);
        }
        Snapshot { findings: findings.clone(), ..snapshot }
    }

    fn events(&self) -> u64 {
        self.handle.events()
    }

    fn send(&self, command: Command) -> Feedback {
        self.handle.send(command)
    }

    fn presets(&self) -> Vec<PresetInfo> {
        config::presets()
    }

    fn loaded_presets(&self) -> Vec<String> {
        self.handle.loaded_presets()
    }

    fn load_presets(&self, names: &[String]) -> Feedback {
        self.handle.load_presets(names)
    }

    fn write_preset(&self, state: &State) -> Feedback {
        let path = config::write_preset(state, Path::new("")).map_err(|error| error.0)?;
        Ok(format!("settings written; load them with --preset {}", path.display()))
    }

    fn recording(&self) -> Option<RecordingStatus> {
        self.handle.recording()
    }

    fn start_recording(&self) -> Feedback {
        self.handle.start_recording(None)
    }

    fn stop_recording(&self) -> Feedback {
        self.handle.stop_recording()
    }

    fn wiring(&self) -> Vec<Wiring> {
        wiring(Shell::usual(), self.handle.address(), self.handle.token().is_some())
    }

    fn app(&self) -> Option<&dyn App> {
        self.app
    }
}

fn wiring(shell: Shell, address: SocketAddr, needs_token: bool) -> Vec<Wiring> {
    // The screen may be shared or photographed, so the token itself stays off it.
    let (option, prefix) = if needs_token { (" --token $TOKEN", "/t/$TOKEN") } else { ("", "") };
    let quote = if shell == Shell::Powershell { "\"" } else { "" };
    let base_url = |variable, path| {
        shell.assign(variable, &format!("{quote}http://{address}{prefix}/{path}{quote}"))
    };
    let env = shell.evaluation(&format!("throttlelab env --listen {address}{option}"));
    let way = |title: &str, lines: &[String]| Wiring { title: title.into(), lines: lines.into() };
    vec![
        way(
            "In the app's shell, set a base URL:",
            &[
                base_url("OPENAI_BASE_URL", "api.openai.com/v1"),
                base_url("ANTHROPIC_BASE_URL", "api.anthropic.com"),
            ],
        ),
        way("Or keep its real URLs, and set a proxy and our CA:", &[env]),
        way("Or quit, and have it all done for you:", &["throttlelab run -- COMMAND".into()]),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_base_url_is_set_in_the_users_own_shell() {
        let first = |shell| wiring(shell, ([127, 0, 0, 1], 9).into(), false)[0].lines[0].clone();
        let expected = [
            "export OPENAI_BASE_URL=http://127.0.0.1:9/api.openai.com/v1",
            "set -gx OPENAI_BASE_URL http://127.0.0.1:9/api.openai.com/v1",
            "$env:OPENAI_BASE_URL = \"http://127.0.0.1:9/api.openai.com/v1\"",
        ];
        assert_eq!([Shell::Sh, Shell::Fish, Shell::Powershell].map(first), expected);
    }
}
