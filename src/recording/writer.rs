//! Writing a recording on a thread of its own, so that a slow or full disk never holds up traffic.

use std::fs::File;
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;

use parking_lot::Mutex;
use serde::Serialize;

use super::feed::Missed;
use super::{Batch, FORMAT, Feed, FeedSender, History, VERSION};
use crate::config::ConfigError;
use crate::platform::create_private;
use crate::traffic::{Event, Micros, RunInfo};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
pub struct RecordingStatus {
    pub path: PathBuf,
    #[serde(rename = "since_us")]
    pub since: Micros,
    /// Events since then that are not in the file.
    pub lost: u64,
    /// Why events were last lost.
    pub trouble: Option<String>,
}

/// A recording's first line.
#[derive(Serialize)]
struct Header<'a> {
    format: &'static str,
    version: u64,
    #[serde(flatten)]
    info: &'a RunInfo,
}

pub struct Recorder {
    sender: FeedSender,
    status: Arc<Mutex<RecordingStatus>>,
    thread: JoinHandle<()>,
}

impl Recorder {
    /// Creates the file and begins with what `history` remembers.
    pub fn start(
        path: &Path,
        info: &RunInfo,
        history: &History,
        now: Micros,
    ) -> Result<Self, ConfigError> {
        let failed = |error: io::Error| {
            let path = path.display();
            ConfigError(match error.kind() {
                ErrorKind::AlreadyExists => {
                    format!("{path} exists, and a recording never overwrites; choose another name")
                }
                _ => format!("cannot record to {path}: {error}"),
            })
        };
        let mut lines = Lines::new(create_private(path).map_err(failed)?);
        lines.append(&[Header { format: FORMAT, version: VERSION, info }]).map_err(failed)?;

        let status =
            RecordingStatus { path: path.into(), since: now, ..RecordingStatus::default() };
        let (status, (mut sender, feed)) = (Arc::new(Mutex::new(status)), Feed::open());
        history.send_to(&mut sender);
        let shared = status.clone();
        let thread = std::thread::spawn(move || write_all(lines, feed, &shared));
        Ok(Self { sender, status, thread })
    }

    pub fn send(&mut self, batch: &Arc<Batch>) {
        self.sender.send(batch);
    }

    pub fn status(&self) -> RecordingStatus {
        let mut status = self.status.lock().clone();
        if self.sender.is_behind() {
            status.trouble.get_or_insert_with(|| "the disk cannot keep up".into());
        }
        status
    }

    /// Waits for the last line to be written.
    pub fn finish(self) -> RecordingStatus {
        drop(self.sender);
        // A panic there has already been reported.
        let _ = self.thread.join();
        self.status.lock().clone()
    }
}

/// Where lines go. Only tests use anything but a file.
trait Disk: Write {
    fn cut_to(&mut self, length: u64) -> io::Result<()>;
}

impl Disk for File {
    fn cut_to(&mut self, length: u64) -> io::Result<()> {
        self.set_len(length)?;
        self.seek(SeekFrom::Start(length)).map(drop)
    }
}

/// A file that holds whole lines only, whatever becomes of a write.
struct Lines<D> {
    disk: D,
    length: u64,
    buffer: Vec<u8>,
}

impl<D: Disk> Lines<D> {
    fn new(disk: D) -> Self {
        Self { disk, length: 0, buffer: Vec::new() }
    }

    fn append<T: Serialize>(&mut self, items: &[T]) -> io::Result<()> {
        self.buffer.clear();
        for item in items {
            serde_json::to_writer(&mut self.buffer, item)?;
            self.buffer.push(b'\n');
        }
        self.disk.write_all(&self.buffer).inspect_err(|_| _ = self.disk.cut_to(self.length))?;
        self.length += self.buffer.len() as u64;
        Ok(())
    }
}

fn write_all(mut lines: Lines<impl Disk>, feed: Feed, status: &Mutex<RecordingStatus>) {
    /// Bounds the buffer, and what one failed write can take with it.
    const EVENTS_PER_WRITE: usize = 64;
    let mut missed = Missed::default();
    // Where the last write began, and its events.
    let mut last_write = (lines.length, Vec::new());
    for batch in feed {
        for events in batch.events.chunks(EVENTS_PER_WRITE) {
            let (start, with_summary) = (lines.length, [&missed.summary(), events].concat());
            let written = lines.append(&with_summary);
            let mut status = status.lock();
            status.trouble =
                written.as_ref().err().map(ToString::to_string).or(status.trouble.take());
            let after_start = events.iter().filter(|event| event.at() >= status.since);
            let lost_earlier =
                |event: &Event| if let Event::Gap { lost, .. } = event { *lost } else { 0 };
            status.lost += after_start.map(lost_earlier).sum::<u64>();
            if written.is_ok() {
                (missed, last_write) = (Missed::default(), (start, with_summary));
            } else {
                missed.add(events);
                status.lost += events.len() as u64;
            }
        }
    }
    // On a full disk, the count of what was lost takes the place of the last write.
    let gap_alone = |missed: &Missed| Vec::from_iter(missed.summary().pop());
    if lines.append(&gap_alone(&missed)).is_err() && lines.disk.cut_to(last_write.0).is_ok() {
        lines.length = last_write.0;
        missed.add(&last_write.1);
        status.lock().lost += last_write.1.len() as u64;
        // The trouble is already on show.
        let _ = lines.append(&gap_alone(&missed));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct SmallDisk<'a>(&'a mut Vec<u8>, usize);

    impl Write for SmallDisk<'_> {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            match bytes.len().min(self.1 - self.0.len()) {
                0 => Err(ErrorKind::StorageFull.into()),
                room => self.0.write(&bytes[..room]),
            }
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    impl Disk for SmallDisk<'_> {
        fn cut_to(&mut self, length: u64) -> io::Result<()> {
            self.0.truncate(length as usize);
            Ok(())
        }
    }

    #[test]
    fn a_full_disk_leaves_whole_lines_that_account_for_every_event() {
        for size in 100..250 {
            let (mut sender, feed) = Feed::open();
            (0..20).for_each(|at| {
                sender.send(&Batch::new(vec![Event::Tick { at: Micros(at) }; 2], Vec::new()));
            });
            drop(sender);
            let (mut bytes, status) = (Vec::new(), Mutex::default());
            write_all(Lines::new(SmallDisk(&mut bytes, size)), feed, &status);

            let mut accounted = Missed::default();
            let lines = str::from_utf8(&bytes).unwrap().lines();
            accounted
                .add(&lines.map(|line| serde_json::from_str(line).unwrap()).collect::<Vec<_>>());
            assert_eq!(accounted.count, 40, "on a disk of {size} bytes");
            assert!(status.lock().trouble.is_some() && status.lock().lost > 0);
        }
    }
}
