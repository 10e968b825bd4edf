//! `throttlelab` and `throttlelab demo`: an instance that runs until it is told to stop.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use super::options::{Location, ServeOptions};
use super::output::{print, wants_colour};
use super::{headless, roster, screen};
use crate::config::{ConfigError, Home};
use crate::instance::{Finished, Handle, Instance};
use crate::launch::demo;
use crate::platform;
use crate::report;
use crate::tls::Authority;
use crate::traffic::text::printable;
use crate::tui::Preferences;

const LAST_OUTPUT_PATIENCE: Duration = Duration::from_secs(3);
const LOOK_FOR_SIGNALS_EVERY: Duration = Duration::from_millis(50);

pub fn run(location: &Location, options: &ServeOptions) -> anyhow::Result<ExitCode> {
    let preferences = screen_preferences(options)?;
    let authority = Arc::new(Authority::stored(&Home::locate()?.data)?);
    let options = options.resolve(location, authority)?;
    let terminated = platform::catch_termination()?;
    attend(Instance::start(options)?, preferences, &terminated)
}

pub fn demo(location: &Location, mut options: ServeOptions) -> anyhow::Result<ExitCode> {
    if options.upstream.is_some() || options.replay.is_some() {
        return Err(ConfigError(
            "demo always uses the simulator; leave out --upstream and --replay".into(),
        )
        .into());
    }
    let preferences = screen_preferences(&options)?;
    options.simulate = true;
    if options.limits.preset.is_empty() && options.config_file.is_none() {
        options.limits.preset.push(demo::PRESET.into());
    }
    let terminated = platform::catch_termination()?;
    let mut resolved = options.resolve(location, Arc::new(Authority::throwaway()?))?;
    // The usual port lets `ctl` find the demo, but a demo should start whatever else is running.
    if location.listen.is_none()
        && options.port.is_none()
        && TcpListener::bind(resolved.listen).is_err()
    {
        resolved.listen = SocketAddr::new(resolved.listen.ip(), 0);
    }
    let instance = Instance::start(resolved)?;
    demo::start(instance.handle())?;
    attend(instance, preferences, &terminated)
}

/// None if the instance is to run headless.
pub fn screen_preferences(options: &ServeOptions) -> Result<Option<Preferences>, ConfigError> {
    let has_screen = !options.headless && screen::has_terminal();
    // A wrong `--theme` is bad usage anywhere, but a broken key file must not stop a CI job.
    let is_wanted = has_screen || options.theme.is_some();
    let preferences = is_wanted.then(|| screen::preferences(options.theme.as_deref()));
    Ok(preferences.transpose()?.filter(|_| has_screen))
}

/// The line that says where an instance listens and who answers.
pub fn greeting(handle: &Handle) -> String {
    let info = handle.info();
    format!(
        "throttlelab listening on http://{} (upstream: {}, seed {})\n",
        info.listen, info.upstream, info.seed
    )
}

/// The summary of a finished run.
pub fn farewell(finished: &Finished, colour: bool) -> String {
    let saved = finished
        .recording
        .as_ref()
        .map(|recording| format!("{}\n", printable(&recording.farewell())));
    report::summary(&finished.report, colour) + &saved.unwrap_or_default()
}

fn attend(
    instance: Instance,
    preferences: Option<Preferences>,
    terminated: &AtomicBool,
) -> anyhow::Result<ExitCode> {
    let listing = roster::list(instance.handle().address());
    if let Some(preferences) = preferences {
        // The recording is closed and the summary printed even if the screen failed.
        let shown = screen::show(instance.handle(), None, preferences, terminated);
        let printed = print(farewell(&instance.stop(), wants_colour(&io::stdout())));
        return shown.and(printed);
    }
    headless::start_logging();
    print(greeting(instance.handle()))?;
    let lines = headless::follow(instance.handle(), io::stdout());
    while !terminated.load(Relaxed) {
        std::thread::sleep(LOOK_FOR_SIGNALS_EVERY);
    }
    drop(listing);
    let finished = instance.stop();
    // The recording is complete. A reader that has stopped reading must not keep us alive.
    std::thread::spawn(|| {
        std::thread::sleep(LAST_OUTPUT_PATIENCE);
        std::process::exit(0);
    });
    let _ = lines.join();
    print(farewell(&finished, wants_colour(&io::stdout())))
}
