//! The signals that end or suspend us, and those that we pass on to the app.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::{fs, io};

use rustix::process::{self as os, Resource, Rlimit, Signal};
use signal_hook::consts::{
    SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2, TERM_SIGNALS,
};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;

use crate::platform::catch;

/// From now on, a signal that asks us to end only sets this flag. Call it before making anything
/// to clean up.
pub fn catch_termination() -> io::Result<Arc<AtomicBool>> {
    // Under `nohup` we must outlive the terminal.
    let hangup = Some(SIGHUP).filter(|hangup| !ignores(*hangup));
    catch(TERM_SIGNALS.iter().copied().chain(hangup))
}

/// From now on, a signal that asks us to suspend only sets this flag.
pub fn catch_suspension() -> io::Result<Arc<AtomicBool>> {
    catch([SIGTSTP])
}

/// Whether a shell is there to resume us. None is if we are the terminal's own command, as under
/// `ssh -t` or `docker run -it`.
pub fn can_suspend() -> bool {
    os::getsid(None).is_ok_and(|session| session != os::getpgrp())
}

/// Returns once the process is resumed.
pub fn suspend() -> io::Result<()> {
    // As the terminal itself would: the shell waits for a wrapper script to stop too.
    os::kill_current_process_group(Signal::TSTP)?;
    signal_hook::low_level::emulate_default_handler(SIGTSTP)
}

pub(super) fn has_terminal() -> bool {
    fs::File::open("/dev/tty").is_ok()
}

/// Whether this process ignores `signal`, as under `nohup`. Only Linux tells.
fn ignores(signal: i32) -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let ignored = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok()).unwrap_or(0);
    ignored >> (signal - 1) & 1 == 1
}

/// The signals to pass on to the app. One that we ignore is left out: the app inherits the ignoring.
pub(super) fn forwarded() -> Vec<i32> {
    let signals = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2].into_iter();
    signals.filter(|signal| !ignores(*signal)).collect()
}

/// Catches the signals that are meant for the app.
pub struct SignalRelay(SignalsInfo<WithOrigin>);

impl SignalRelay {
    pub fn listen() -> io::Result<Self> {
        SignalsInfo::new(forwarded()).map(Self)
    }

    pub fn pass_on_while<T>(mut self, pass: impl Fn(i32) + Sync, work: impl FnOnce() -> T) -> T {
        let listening = self.0.handle();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                for origin in self.0.forever() {
                    // The terminal gives its keys' signals to the app as well.
                    let typed = [SIGINT, SIGQUIT].contains(&origin.signal)
                        && origin.process.is_none_or(|sender| sender.pid == 0);
                    if !(typed && has_terminal()) {
                        pass(origin.signal);
                    }
                }
            });
            let result = work();
            listening.close();
            result
        })
    }
}

/// Ends this process with the same code, or by the same signal.
pub fn exit_like(status: ExitStatus) -> ! {
    if let Some(signal) = status.signal() {
        // A core dump of ours would replace the app's.
        let _ = os::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
        let _ = signal_hook::low_level::emulate_default_handler(signal);
    }
    std::process::exit(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1))
}
