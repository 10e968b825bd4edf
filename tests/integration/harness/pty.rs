//! The binary in a real pseudo-terminal, with an emulator reading its screen.

use std::io::{Read, Write};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use super::http::{Connection, Message};
use super::{BINARY, CHAT, PATIENCE, command, wait_for};

const ROWS: u16 = 30;
const COLUMNS: u16 = 120;

/// Dropping it kills the program.
pub struct Pty {
    pub home: Arc<TempDir>,
    child: Box<dyn Child + Send + Sync>,
    master: Box<dyn MasterPty + Send>,
    keyboard: Box<dyn Write + Send>,
    /// The emulated screen, and every byte that made it.
    seen: Arc<Mutex<(vt100::Parser, Vec<u8>)>>,
    first_modes: String,
}

impl Pty {
    pub fn start(home: Arc<TempDir>, args: &[&str]) -> Self {
        Self::running(BINARY, home, args)
    }

    /// The simulator as a job of a shell. Once it is suspended, Enter brings it back.
    pub fn under_a_shell() -> Self {
        let script = "\"$0\" --simulate; echo suspended; read line; fg";
        let pty = Self::running("sh", TempDir::new().unwrap().into(), &["-mc", script, BINARY]);
        pty.wait_for("q quit");
        pty
    }

    fn running(program: &str, home: Arc<TempDir>, args: &[&str]) -> Self {
        let size = PtySize { rows: ROWS, cols: COLUMNS, ..PtySize::default() };
        let pair = native_pty_system().openpty(size).unwrap();
        let first_modes = format!("{:?}", pair.master.get_termios().unwrap());
        let mut builder = CommandBuilder::new(program);
        for (name, value) in command(home.path()).get_envs() {
            match value {
                Some(value) => builder.env(name, value),
                None => builder.env_remove(name),
            }
        }
        builder.env("THROTTLELAB_LISTEN", "127.0.0.1:0");
        builder.env("TERM", "xterm-256color");
        builder.env("SHELL", "/bin/sh");
        builder.env("LC_ALL", "C.UTF-8");
        builder.env_remove("NO_COLOR");
        builder.cwd(home.path());
        builder.args(args);
        let child = pair.slave.spawn_command(builder).unwrap();

        let emulator = vt100::Parser::new(ROWS.try_into().unwrap(), COLUMNS.try_into().unwrap(), 0);
        let seen = Arc::new(Mutex::new((emulator, Vec::new())));
        let (shared, mut output) = (seen.clone(), pair.master.try_clone_reader().unwrap());
        std::thread::spawn(move || {
            let mut bytes = [0; 16 << 10];
            while let Ok(count @ 1..) = output.read(&mut bytes) {
                let mut seen = shared.lock();
                seen.0.process(&bytes[..count]);
                seen.1.extend(&bytes[..count]);
            }
        });
        let keyboard = pair.master.take_writer().unwrap();
        Self { home, child, master: pair.master, keyboard, seen, first_modes }
    }

    /// With the simulator, unpaced, once the screen is up.
    pub fn simulated(args: &[&str]) -> Self {
        let args = [&["--simulate", "--sim-speed", "max"], args].concat();
        let pty = Self::start(Arc::new(TempDir::new().unwrap()), &args);
        pty.wait_for("q quit");
        pty
    }

    pub fn screen(&self) -> String {
        self.seen.lock().0.screen().contents()
    }

    /// All that the program has written, escape sequences included.
    pub fn written(&self) -> String {
        String::from_utf8_lossy(&self.seen.lock().1).into_owned()
    }

    pub fn wait_for(&self, text: &str) {
        let deadline = Instant::now() + PATIENCE;
        while !self.screen().contains(text) {
            assert!(Instant::now() < deadline, "`{text}` never showed in:\n{}", self.screen());
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    /// Types `keys`, then waits for the screen to show `result`.
    pub fn press(&mut self, keys: &str, result: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self.wait_for(result);
    }

    /// Clicks the first place where the screen shows `text`.
    pub fn click(&mut self, text: &str) {
        let screen = self.screen();
        let place = |(row, line): (usize, &str)| {
            Some((line[..line.find(text)?].chars().count() + 1, row + 1))
        };
        let (column, row) = screen.lines().enumerate().find_map(place).unwrap();
        write!(self.keyboard, "\x1b[<0;{column};{row}M\x1b[<0;{column};{row}m").unwrap();
    }

    pub fn reports_mouse(&self) -> bool {
        self.seen.lock().0.screen().mouse_protocol_mode() != vt100::MouseProtocolMode::None
    }

    /// What the terminal was last asked to copy.
    pub fn clipboard(&self) -> String {
        let written = self.written();
        let encoded = written.rsplit_once("\x1b]52;c;").unwrap().1.split('\x1b').next().unwrap();
        String::from_utf8(BASE64_STANDARD.decode(encoded).unwrap()).unwrap()
    }

    /// Clears the screen behind the program's back.
    pub fn wipe(&self) {
        self.seen.lock().0.process(b"\x1b[2J");
    }

    pub fn resize(&self, columns: u16, rows: u16) {
        self.seen
            .lock()
            .0
            .screen_mut()
            .set_size(rows.try_into().unwrap(), columns.try_into().unwrap());
        self.master.resize(PtySize { rows, cols: columns, ..PtySize::default() }).unwrap();
    }

    /// Waits for [`Pty::under_a_shell`] to be suspended with the terminal restored, and resumes it.
    pub fn resume(&mut self) {
        self.wait_for("suspended");
        assert!(self.is_restored());
        self.press("\r", "q quit");
    }

    /// The address in the top line.
    pub fn address(&self) -> SocketAddr {
        let listed = || self.screen().split_whitespace().find_map(|word| word.parse().ok());
        wait_for("the address", listed)
    }

    pub fn chat(&self, body: &Value) -> Message {
        Connection::open(self.address()).post(CHAT, &[], body)
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.process_id().unwrap() as i32).unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    /// Signals the job that has the terminal.
    pub fn signal_job(&self, signal: Signal) {
        let job = Pid::from_raw(self.master.process_group_leader().unwrap()).unwrap();
        kill_process(job, signal).unwrap();
    }

    /// Whether the terminal is as the shell left it.
    pub fn is_restored(&self) -> bool {
        let modes = format!("{:?}", self.master.get_termios().unwrap());
        let mouse = self.reports_mouse();
        let seen = self.seen.lock();
        let screen = seen.0.screen();
        let taken = screen.alternate_screen() || screen.hide_cursor() || screen.bracketed_paste();
        !taken && !mouse && modes == self.first_modes
    }

    pub fn exit_code(&mut self) -> u32 {
        wait_for("the exit", || self.child.try_wait().unwrap()).exit_code()
    }
}

impl Drop for Pty {
    fn drop(&mut self) {
        if self.child.try_wait().is_ok_and(|status| status.is_none()) {
            self.signal(Signal::KILL);
            let _ = self.child.wait();
        }
    }
}
