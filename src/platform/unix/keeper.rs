//! A small process between us and the app, which sees to it that nothing of the app outlives us.
//!
//! A process that is killed cannot clean up, so the keeper is a second copy of this program, in a
//! process group of its own. It passes signals on and ends as the app did. When the app ends, or we
//! do, it ends all that the app left behind. On Linux it adopts orphans, so not even a daemon gets
//! away; elsewhere it reaches the app's process group.

use std::ffi::{OsStr, OsString};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};
use std::{fs, io};

use rustix::process::{self as os, Pid, Resource, Rlimit, Signal, WaitOptions};
use signal_hook::consts::{SIGALRM, SIGCHLD};
use signal_hook::iterator::Signals;

use super::signals::{exit_like, forwarded, has_terminal};

/// The name that this program is started under to be a keeper.
const NAME: &str = "app-keeper";
const ON_TERMINAL: &str = "terminal";
/// Tells a keeper to end the app.
const STOP: i32 = SIGALRM;
/// From SIGTERM to SIGKILL.
const GRACE: Duration = Duration::from_secs(2);
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// What a shell exits with when it cannot execute a command.
const CANNOT_EXECUTE: i32 = 126;

/// A command that starts `program` under a keeper. An app that inherits our streams on a
/// terminal stays in our process group, where it can read them and gets Ctrl-C and Ctrl-Z.
pub fn app_command(program: &OsStr, inherits_streams: bool) -> io::Result<Command> {
    let on_terminal = inherits_streams && has_terminal();
    // This link still works after an upgrade has replaced the file.
    let own =
        if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe()? };
    let mut command = Command::new(own);
    command.arg0(NAME).arg(std::process::id().to_string());
    command.arg(super::INHERITED_DESCRIPTORS.current.unwrap_or(u64::MAX).to_string());
    command.arg(if on_terminal { ON_TERMINAL } else { "detached" }).arg(program);
    Ok(command)
}

/// Has the keeper `process` end the app and all that it started.
pub fn stop_app(process: u32) {
    signal_app(process, STOP);
}

pub fn signal_app(process: u32, signal: i32) {
    if let (Some(pid), Some(signal)) =
        (Pid::from_raw(process as i32), Signal::from_named_raw(signal))
    {
        // It may have just ended.
        let _ = os::kill_process(pid, signal);
    }
}

/// Returns at once unless this process was started as a keeper.
pub fn serve_as_keeper() {
    let arguments: Vec<OsString> = std::env::args_os().collect();
    let [name, owner, descriptors, place, program, arguments @ ..] = &*arguments else { return };
    if name != NAME {
        return;
    }
    let owner = owner.to_str().and_then(|owner| Pid::from_raw(owner.parse().ok()?));
    let current = descriptors.to_str().and_then(|most| most.parse().ok());
    // It can only fail where the limit was never raised.
    let _ = os::setrlimit(Resource::Nofile, Rlimit { current, ..*super::INHERITED_DESCRIPTORS });
    match keep(Command::new(program).args(arguments), owner, place == ON_TERMINAL) {
        Ok(status) => exit_like(status),
        Err(error) => {
            eprintln!("throttlelab: cannot start {}: {error}", program.display());
            std::process::exit(CANNOT_EXECUTE)
        }
    }
}

fn keep(app: &mut Command, owner: Option<Pid>, on_terminal: bool) -> io::Result<ExitStatus> {
    if on_terminal {
        app.process_group(os::getpgrp().as_raw_pid());
        os::setpgid(None, None)?;
    } else {
        app.process_group(0);
        os::setsid()?;
    }
    // Some sandboxes refuse this, and then the process group must do.
    #[cfg(target_os = "linux")]
    let _ = os::set_child_subreaper(Some(os::getpid()));

    let mut caught = Signals::new(forwarded().into_iter().chain([STOP, SIGCHLD]))?;
    let (sender, signals) = mpsc::channel();
    std::thread::spawn(move || caught.forever().try_for_each(|signal| sender.send(signal)));
    let app = app.spawn()?.id();
    let mut tree = ProcessTree { app, leads_group: !on_terminal, status: None };
    while tree.status.is_none() && os::getppid() == owner {
        match signals.recv_timeout(LOOK_EVERY) {
            Ok(STOP) => break,
            Ok(SIGCHLD) | Err(_) => _ = tree.reap(),
            Ok(signal) => signal_app(app, signal),
        }
    }
    tree.end(&signals);
    Ok(tree.status.unwrap_or(ExitStatus::from_raw(Signal::KILL.as_raw())))
}

/// The app and all that it started.
struct ProcessTree {
    app: u32,
    leads_group: bool,
    status: Option<ExitStatus>,
}

impl ProcessTree {
    fn group(&self) -> Option<Pid> {
        Pid::from_raw(self.app as i32).filter(|_| self.leads_group)
    }

    /// Collects those that have ended, and returns whether any is left.
    fn reap(&mut self) -> bool {
        loop {
            match os::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) if pid.as_raw_pid() == self.app as i32 => {
                    self.status = Some(ExitStatus::from_raw(status.as_raw()));
                }
                Ok(Some(_)) => {}
                Ok(None) => return true,
                Err(_) => {
                    return self
                        .group()
                        .is_some_and(|group| os::test_kill_process_group(group).is_ok());
                }
            }
        }
    }

    fn end(&mut self, signals: &Receiver<i32>) {
        let deadline = Instant::now() + GRACE;
        if self.reap() {
            self.signal(Signal::TERM);
        }
        // A process that we may not signal, such as one under `sudo`, is not waited for forever.
        while self.reap() && Instant::now() < deadline + GRACE {
            if Instant::now() >= deadline {
                self.signal(Signal::KILL);
            }
            let _ = signals.recv_timeout(LOOK_EVERY);
        }
    }

    fn signal(&self, signal: Signal) {
        let members = descendants();
        // Each gets it once: to many programs a second SIGTERM means to skip their clean-up.
        match self.group() {
            _ if !members.is_empty() => {
                for pid in members {
                    signal_app(pid, signal.as_raw());
                }
            }
            Some(group) => _ = os::kill_process_group(group, signal),
            None if self.status.is_none() => signal_app(self.app, signal.as_raw()),
            None => {}
        }
    }
}

/// Empty where there is no `/proc`.
fn descendants() -> Vec<u32> {
    let with_parent = |entry: fs::DirEntry| {
        let process: u32 = entry.file_name().to_str()?.parse().ok()?;
        let stat = fs::read(entry.path().join("stat")).ok()?;
        // The fields follow the program's name, which can hold anything.
        let parent = String::from_utf8_lossy(&stat).rsplit(')').next()?.split(' ').nth(2)?.parse();
        Some((process, parent.ok()?))
    };
    let all = fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(with_parent);
    let (mut rest, mut found): (Vec<(u32, u32)>, _) = (all.collect(), vec![std::process::id()]);
    let mut next = 0;
    while let Some(&ancestor) = found.get(next) {
        found
            .extend(rest.extract_if(.., |(_, parent)| *parent == ancestor).map(|(child, _)| child));
        next += 1;
    }
    found.split_off(1)
}
