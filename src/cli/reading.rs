//! A recording's events, with progress on stderr once reading takes more than a moment.

use std::io::{self, IsTerminal, Read};
use std::path::Path;
use std::time::{Duration, Instant};

use super::output::eprint;
use crate::config::ConfigError;
use crate::ledger::audit::Audit;
use crate::recording::Reader;
use crate::traffic::text::{counted, printable};
use crate::traffic::{Event, RunInfo};

const MOMENT: Duration = Duration::from_millis(500);
/// How often a terminal's line is redrawn, and how often a log gets a new one.
const REDRAW: Duration = Duration::from_millis(100);
const NEW_LINE: Duration = Duration::from_secs(2);
/// The clock is read once for this many bytes.
const STRIDE: u64 = 256 << 10;
const ERASE_LINE: &str = "\r\x1b[K";

/// Drop it before printing, which takes its line off the terminal.
pub struct Reading {
    reader: Reader,
    name: String,
    terminal: bool,
    checked_at: u64,
    /// None until the first bytes have been read, which may be long after opening.
    due: Option<Instant>,
    drawn: bool,
}

impl Reading {
    /// `-` is standard input.
    pub fn open(path: &Path) -> Result<Self, ConfigError> {
        if path == "-" {
            return Self::of_stream(path, Box::new(io::stdin()));
        }
        Ok(Self::new(path, Reader::open(path)?))
    }

    /// `path` only names it.
    pub fn of_stream(path: &Path, stream: Box<dyn Read + Send>) -> Result<Self, ConfigError> {
        let path = if path == "-" { Path::new("standard input") } else { path };
        Ok(Self::new(path, Reader::of(path.display().to_string(), stream)?))
    }

    fn new(path: &Path, reader: Reader) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        Self {
            reader,
            // Short enough not to wrap, which would keep the line from being redrawn.
            name: printable(&name).chars().take(40).collect(),
            terminal: io::stderr().is_terminal(),
            checked_at: 0,
            due: None,
            drawn: false,
        }
    }

    pub fn info(&self) -> &RunInfo {
        self.reader.info()
    }

    /// Folds every event, after showing it to `also`.
    pub fn audit(mut self, also: &mut dyn FnMut(&Event)) -> Result<Audit, ConfigError> {
        let (mut audit, mut attempts, mut reset) = (Audit::default(), 0, None);
        for event in &mut self {
            let event = event?;
            attempts += u64::from(matches!(event, Event::Begin(_)));
            if event.is_reset() && attempts > 0 {
                reset = Some((event.at(), attempts));
            }
            also(&event);
            audit.apply(&event);
        }
        if let Some((at, attempts)) = reset {
            let earlier = counted(attempts, "attempt");
            self.note(&format!("the figures start at the reset at {at}, and leave out {earlier}"));
        }
        Ok(audit)
    }

    fn note(&mut self, text: &str) {
        let erase = if std::mem::take(&mut self.drawn) { ERASE_LINE } else { "" };
        eprint(&format!("{erase}{}: {text}\n", self.name));
    }

    fn show_progress(&mut self) {
        self.checked_at = self.reader.position();
        let now = Instant::now();
        if now < *self.due.get_or_insert(now + MOMENT) {
            return;
        }
        let line =
            format!("reading {}: {}", self.name, amount(self.checked_at, self.reader.length()));
        if self.terminal {
            eprint(&format!("{ERASE_LINE}{line}"));
            (self.due, self.drawn) = (Some(now + REDRAW), true);
        } else {
            eprint(&format!("{line}\n"));
            self.due = Some(now + NEW_LINE);
        }
    }
}

/// A pipe has no length, and a file that is being recorded outgrows its own.
fn amount(position: u64, length: u64) -> String {
    if position < length {
        format!("{}% of {} MB", position * 100 / length, length.div_ceil(1_000_000))
    } else {
        format!("{} MB", position.div_ceil(1_000_000))
    }
}

impl Iterator for Reading {
    type Item = Result<Event, ConfigError>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.reader.position() >= self.checked_at + STRIDE {
            self.show_progress();
        }
        let event = self.reader.next();
        if event.is_none() && self.reader.was_torn() {
            self.note("the last line is incomplete, and was left out");
        }
        event
    }
}

impl Drop for Reading {
    fn drop(&mut self) {
        if self.drawn {
            eprint(ERASE_LINE);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_is_shown_only_where_the_length_is_known() {
        assert_eq!(amount(300_000_000, 1_200_000_000), "25% of 1200 MB");
        assert_eq!(amount(300_000_000, 0), "300 MB");
    }
}
