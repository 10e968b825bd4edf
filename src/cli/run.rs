//! `throttlelab run`: an instance, with the user's app started and wired to it.

use std::cell::RefCell;
use std::ffi::OsString;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::process::{ExitCode, ExitStatus};

use super::options::{Location, ServeOptions};
use super::output::{eprint, note, print, wants_colour};
use super::{headless, roster, screen, serve};
use crate::config::ConfigError;
use crate::instance::{Handle, Instance};
use crate::launch::wiring::Environment;
use crate::launch::{App, Launcher, Program, Streams};
use crate::platform::{self, SignalRelay};
use crate::tui::{self, AppExit, AppState, Preferences};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    serve: ServeOptions,
    #[command(flatten)]
    app: AppOptions,
}

/// The options of every command that starts an app.
#[derive(clap::Args)]
#[command(next_help_heading = "App")]
pub struct AppOptions {
    /// Wire the app by base URL, for a client that ignores proxy variables or our CA
    #[arg(long)]
    base_url: bool,
    /// The app's command and its arguments, after --
    #[arg(value_name = "CMD", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl AppOptions {
    pub fn program(&self) -> Result<Program, ConfigError> {
        Program::find(&self.command)
    }

    pub fn launcher(&self) -> anyhow::Result<Launcher> {
        Launcher::new(self.program()?, self.base_url)
    }
}

/// A free port unless told. In a wired shell, `THROTTLELAB_LISTEN` names another instance's.
pub fn own_location(location: &Location) -> Location {
    let told = location.listen.filter(|address| !Environment::inherited().is_wired_to(*address));
    let listen = told.unwrap_or(SocketAddr::from((Ipv4Addr::LOCALHOST, 0)));
    Location { listen: Some(listen), ..location.clone() }
}

pub fn run(location: &Location, args: &Args) -> anyhow::Result<ExitCode> {
    let start = || {
        let launcher = args.app.launcher()?;
        let options = args.serve.resolve(&own_location(location), launcher.authority.clone())?;
        let instance = launcher.start_instance(options)?;
        launcher.wiring(instance.handle()).notes.iter().for_each(|text| note(text));
        anyhow::Ok((launcher, instance))
    };
    let status = match serve::screen_preferences(&args.serve)? {
        Some(preferences) => on_screen(start, preferences)?,
        None => transparently(start)?,
    };
    platform::exit_like(status)
}

/// Made only once signals are caught, so that none leaves the launcher's files behind.
type Started = anyhow::Result<(Launcher, Instance)>;

/// Returns how the app ended, which is well if the user quit first.
fn on_screen(
    start: impl FnOnce() -> Started,
    preferences: Preferences,
) -> anyhow::Result<ExitStatus> {
    let terminated = platform::catch_termination()?;
    let (launcher, instance) = start()?;
    let handle = instance.handle();
    let _listing = roster::list(handle.address());
    let app = RefCell::new(launcher.start_app(handle, Streams::Captured)?);
    let restartable = Restartable { launcher: &launcher, handle, app };
    let shown = screen::show(handle, Some(&restartable), preferences, &terminated);
    let status = restartable.app.borrow().status().unwrap_or_default();
    drop(restartable);
    print(serve::farewell(&instance.stop(), wants_colour(&io::stdout())))?;
    shown.map(|()| status)
}

struct Restartable<'a> {
    launcher: &'a Launcher,
    handle: &'a Handle,
    app: RefCell<App>,
}

impl tui::App for Restartable<'_> {
    fn state(&self) -> AppState {
        let app = self.app.borrow();
        let exit = app.status().map(|status| status.code().map_or(AppExit::Signal, AppExit::Code));
        AppState { program: self.launcher.program.name(), exit }
    }

    fn output(&self) -> Vec<String> {
        self.app.borrow().output()
    }

    fn restart(&self) -> tui::Feedback {
        let mut app = self.app.borrow_mut();
        // The last run must have let go of its port and its files.
        app.stop();
        app.wait();
        let started = self.launcher.start_app(self.handle, Streams::Captured);
        *app = started.map_err(|error| format!("{error:#}"))?;
        Ok(format!("started {} again", self.launcher.program.name()))
    }
}

/// The app has our streams and gets our signals. What we have to say goes to stderr.
fn transparently(start: impl FnOnce() -> Started) -> anyhow::Result<ExitStatus> {
    let relay = SignalRelay::listen()?;
    let (launcher, instance) = start()?;
    let handle = instance.handle();
    let _listing = roster::list(handle.address());

    headless::start_logging();
    eprint(&serve::greeting(handle));
    let lines = headless::follow(handle, io::stderr());
    let app = launcher.start_app(handle, Streams::Inherited)?;
    let status = relay.pass_on_while(|signal| app.signal(signal), || app.wait());

    let finished = instance.stop();
    let _ = lines.join();
    eprint(&serve::farewell(&finished, wants_colour(&io::stderr())));
    Ok(status)
}
