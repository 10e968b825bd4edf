//! Windows. Each name is described in `unix`.

#![expect(clippy::unnecessary_wraps, reason = "these can fail on Unix")]

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use etcetera::BaseStrategy;
use signal_hook::consts::TERM_SIGNALS;

use super::Readers;

pub const END_OF_INPUT: &str = "Ctrl-Z and Enter";
pub const FOLDER_SEPARATOR: &str = ";";
pub const USUAL_SHELL: &str = "powershell";
/// Here it would let two instances share the port.
pub const REUSES_ADDRESS: bool = false;
/// `WSAEMFILE` and `WSAENOBUFS`.
pub const OUT_OF_DESCRIPTORS: [i32; 2] = [10_024, 10_055];

/// A file has the permissions of its folder.
pub fn create_private(path: &Path) -> io::Result<File> {
    File::create_new(path)
}

pub fn set_readers(_: &File, _: Readers) -> io::Result<()> {
    Ok(())
}

/// The local application data, not the roaming one.
pub fn dotnet_data_folder(base: &impl BaseStrategy) -> PathBuf {
    base.cache_dir()
}

pub fn prepare_to_serve() -> io::Result<()> {
    Ok(())
}

pub fn catch_termination() -> io::Result<Arc<AtomicBool>> {
    super::catch(TERM_SIGNALS.iter().copied())
}

pub fn catch_suspension() -> io::Result<Arc<AtomicBool>> {
    Ok(Arc::default())
}

pub fn can_suspend() -> bool {
    false
}

pub fn suspend() -> io::Result<()> {
    Ok(())
}

/// Windows does not look for `npm.cmd` by itself.
pub fn program_path(_typed: &OsStr, found: PathBuf) -> OsString {
    found.into()
}

/// There is no keeper, so the app outlives us if we are killed.
pub fn app_command(program: &OsStr, _inherits_streams: bool) -> io::Result<Command> {
    Ok(Command::new(program))
}

pub fn serve_as_keeper() {}

pub fn signal_app(_process: u32, _signal: i32) {}

pub fn stop_app(process: u32) {
    let _ = Command::new("taskkill").args(["/T", "/F", "/PID", &process.to_string()]).output();
}

pub fn exit_like(status: ExitStatus) -> ! {
    std::process::exit(status.code().unwrap_or(1))
}

/// The console gives Ctrl-C to the app as well, so we only have to outlast it.
pub struct SignalRelay;

impl SignalRelay {
    pub fn listen() -> io::Result<Self> {
        catch_termination().map(|_| Self)
    }

    #[expect(clippy::unused_self, reason = "it holds the signals on Unix")]
    pub fn pass_on_while<T>(self, _pass: impl Fn(i32) + Sync, work: impl FnOnce() -> T) -> T {
        work()
    }
}
