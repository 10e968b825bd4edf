//! `run` and `env`, with a shell as the app. `tests/sdk` has the real runtimes.

use std::io::{BufRead, BufReader, Lines, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use tempfile::TempDir;

use crate::harness::http::Connection;
use crate::harness::pty::Pty;
use crate::harness::{BINARY, CHAT, Lab, Ran, chat, command, run_in, wait_for};

/// `run` with a script as its app.
struct Running {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
    home: TempDir,
}

impl Running {
    fn start(options: &[&str], script: &str) -> Self {
        let home = TempDir::new().unwrap();
        let mut run = command(home.path());
        run.arg("run").args(options).args(["--", "sh", "-c", script]).env("TMPDIR", home.path());
        run.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = run.spawn().unwrap();
        Self { lines: BufReader::new(child.stdout.take().unwrap()).lines(), child, home }
    }

    fn line(&mut self) -> String {
        self.lines.next().unwrap().unwrap()
    }

    fn pid(&mut self) -> Pid {
        Pid::from_raw(self.line().parse().unwrap()).unwrap()
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Closes the app's input, and returns how `run` ended and its stderr.
    fn finish(self) -> (ExitStatus, String) {
        let output = self.child.wait_with_output().unwrap();
        assert_eq!(self.home.path().read_dir().unwrap().count(), 0, "files were left behind");
        (output.status, String::from_utf8(output.stderr).unwrap())
    }
}

#[test]
fn streams_and_exit_code_pass_through_and_silence_is_called_out() {
    let mut run = Running::start(&[], "read line; echo \"got $line\"; echo oops >&2; exit 7");
    run.child.stdin.as_ref().unwrap().write_all(b"hello\n").unwrap();
    assert_eq!(run.line(), "got hello");
    assert!(run.lines.next().is_none());
    let (status, stderr) = run.finish();
    assert_eq!(status.code(), Some(7));
    assert!(stderr.contains("oops\n") && stderr.contains("No LLM traffic was seen"), "{stderr}");
    assert!(stderr.contains("sh exited with code 7") && !stderr.contains("billed"), "{stderr}");
}

#[test]
fn the_app_can_steer_the_instance_and_its_traffic_is_summed_up() {
    let script = format!("'{BINARY}' ctl fault overloaded >&2; echo $THROTTLELAB_LISTEN; cat");
    let mut run = Running::start(&["--simulate", "--token", "s3"], &script);
    let mut connection = Connection::open(run.line().parse().unwrap());
    assert_eq!(connection.post(&format!("/t/s3{CHAT}"), &[], &chat(5, false)).status(), 503);
    let (status, stderr) = run.finish();
    assert!(status.success() && stderr.contains("1 overloaded"), "{stderr}");
}

#[test]
fn signals_reach_the_app_and_its_death_by_one_is_ours() {
    let mut run =
        Running::start(&[], "trap 'echo caught' USR1; echo up; while :; do sleep 0.05; done");
    assert_eq!(run.line(), "up");
    run.signal(Signal::USR1);
    assert_eq!(run.line(), "caught");
    run.signal(Signal::TERM);
    assert_eq!(run.finish().0.signal(), Some(Signal::TERM.as_raw()));
    assert_eq!(Running::start(&[], "kill -9 $$").finish().0.signal(), Some(9));
}

/// A child that ignores SIGTERM and, where the system lets us follow it, a daemon.
const STUBBORN: &str = if cfg!(target_os = "linux") {
    "trap '' TERM; sleep 60 & echo $!; (setsid sleep 60 & echo $!); cat"
} else {
    "trap '' TERM; sleep 60 & echo $!; echo $$; cat"
};

#[test]
fn nothing_outlives_the_app() {
    let mut run = Running::start(&[], STUBBORN);
    let left = [run.pid(), run.pid()];
    assert!(run.finish().0.success());
    assert!(left.iter().all(|pid| test_kill_process(*pid).is_err()));
}

#[test]
fn nothing_outlives_us_even_if_we_are_killed() {
    let mut run = Running::start(&[], STUBBORN);
    let left = [run.pid(), run.pid()];
    run.signal(Signal::KILL);
    wait_for("the app's end", || {
        left.iter().all(|pid| test_kill_process(*pid).is_err()).then_some(())
    });
    run.child.wait().unwrap();
}

#[test]
fn a_missing_command_is_bad_usage() {
    let ran = run_in(TempDir::new().unwrap().path(), &["run", "--", "python app.py"]);
    assert_eq!(ran.code, Some(2));
    assert!(
        ran.stderr.contains("command not found: python app.py; leave out the quotes"),
        "{ran:?}"
    );
}

#[test]
fn env_is_idempotent_and_can_be_undone() {
    let lab = Lab::simulated(&[]);
    let wire = format!("eval \"$('{BINARY}' env --shell sh --listen {})\"", lab.address);
    let show = "env | sort; echo =====";
    let script =
        format!("{show}; {wire}; {show}; {wire}; {show}; eval $('{BINARY}' env --undo); {show}");
    let mut shell = Command::new("sh");
    shell.args(["-c", &script]).env_clear().env("THROTTLELAB_HOME", lab.path("it's a $home"));
    shell.envs([("OPENAI_API_KEY", "real 'key'"), ("NODE_OPTIONS", "--x"), ("no_proxy", "")]);
    let ran = Ran::from(shell.output().unwrap());
    let [before, once, twice, undone, ""] = ran.stdout.split("=====\n").collect::<Vec<_>>()[..]
    else {
        panic!("{ran:?}");
    };
    assert_eq!((once, before, &*ran.stderr), (twice, undone, ""));
    let value = |name| once.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    assert_eq!(value("https_proxy="), format!("http://{}", lab.address));
    assert_eq!(value("OPENAI_API_KEY="), "sk-throttlelab-dummy");
    let read = |path| std::fs::read_to_string(path).unwrap().replace('\r', "");
    assert!(read(value("SSL_CERT_FILE=")).contains(&read(lab.state()["ca"].as_str().unwrap())));
}

#[test]
fn the_screen_shows_the_app_s_output_inert_and_starts_it_again() {
    let script = r"echo >>runs; printf 'run %d \033]0;title\007' $(wc -l <runs); exit 4";
    let mut pty = Pty::start(TempDir::new().unwrap().into(), &["run", "--", "sh", "-c", script]);
    pty.wait_for("q quit");
    pty.press("5", "run 1");
    pty.wait_for("code 4");
    pty.press("R", "run 2");
    pty.wait_for("code 4");
    assert!(!pty.written().contains("\x1b]0;title"));
    pty.press("q", "No LLM traffic was seen");
    assert_eq!(pty.exit_code(), 4);
}

#[test]
fn on_a_terminal_the_app_reads_it_and_gets_each_interrupt_once() {
    let script = "n=0; trap 'n=$((n+1)); echo interrupted' INT; echo ready; \
                  until read line; do :; done; echo $line $n";
    let args = ["run", "--headless", "--", "sh", "-c", script];
    let mut pty = Pty::start(TempDir::new().unwrap().into(), &args);
    pty.wait_for("ready");
    pty.press("\x03", "interrupted");
    pty.press("count\r", "count 1");
    assert_eq!(pty.exit_code(), 0);
}

#[test]
fn the_app_keeps_its_own_limit_on_open_files() {
    let home = TempDir::new().unwrap();
    let mut run = crate::harness::command_after("ulimit -Sn 200", home.path());
    run.args(["run", "--simulate", "--", "sh", "-c", "ulimit -n"]);
    assert_eq!(Ran::from(run.output().unwrap()).stdout, "200\n");
}
