//! Linux and macOS.

mod keeper;
mod signals;

use std::ffi::{OsStr, OsString};
use std::fs::{File, OpenOptions, Permissions};
use std::io;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use etcetera::BaseStrategy;
use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use signal_hook::consts::SIGXFSZ;

use super::Readers;
pub use keeper::{app_command, serve_as_keeper, signal_app, stop_app};
pub use signals::{
    SignalRelay, can_suspend, catch_suspension, catch_termination, exit_like, suspend,
};

/// The keys that end typed input.
pub const END_OF_INPUT: &str = "Ctrl-D";
/// Between the folders of a variable such as `PATH`.
pub const FOLDER_SEPARATOR: &str = ":";
pub const USUAL_SHELL: &str = "sh";
/// Whether a listener sets `SO_REUSEADDR`, which lets a new run take the last one's port at once.
pub const REUSES_ADDRESS: bool = true;
/// The error codes for too many open files.
pub const OUT_OF_DESCRIPTORS: [i32; 2] = [Errno::NFILE.raw_os_error(), Errno::MFILE.raw_os_error()];

/// The limit on open files before we raised it, which is the one that an app must get.
static INHERITED_DESCRIPTORS: LazyLock<Rlimit> = LazyLock::new(|| getrlimit(Resource::Nofile));

/// Creates a file that only its owner can read, and fails if it exists.
pub fn create_private(path: &Path) -> io::Result<File> {
    OpenOptions::new().mode(0o600).write(true).create_new(true).open(path)
}

pub fn set_readers(file: &File, readers: Readers) -> io::Result<()> {
    file.set_permissions(Permissions::from_mode(match readers {
        Readers::Owner => 0o600,
        Readers::Everyone => 0o644,
    }))
}

/// Where a .NET program such as Dev Proxy keeps its data.
pub fn dotnet_data_folder(base: &impl BaseStrategy) -> PathBuf {
    if cfg!(target_os = "macos") { base.data_dir() } else { base.config_dir() }
}

/// Keeps the usual resource limits from ending a long run.
pub fn prepare_to_serve() -> io::Result<()> {
    allow_many_connections();
    // A recording that outgrows `ulimit -f` then gets an error, like a full disk, not a signal.
    signal_hook::flag::register(SIGXFSZ, Arc::default()).map(drop)
}

/// A stream takes two descriptors, and the usual soft limit is a few hundred.
fn allow_many_connections() {
    let limit = *INHERITED_DESCRIPTORS;
    // Older macOS refuses more than the second. If both fail, running out is reported in its time.
    for most in [65_536, 10_240] {
        let wanted = limit.maximum.unwrap_or(u64::MAX).min(most);
        if limit.current.is_none_or(|current| current >= wanted)
            || setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit }).is_ok()
        {
            break;
        }
    }
}

/// What to start for a command that was `found` on the `PATH`. A program sees its name as typed.
pub fn program_path(typed: &OsStr, _found: PathBuf) -> OsString {
    typed.into()
}
