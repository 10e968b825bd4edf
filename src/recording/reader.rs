//! Reading a recording one event at a time.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

use super::parsers::{Block, Line, Parsers};
use super::{FORMAT, VERSION, header_version};
use crate::config::ConfigError;
use crate::traffic::text::{clip, printable};
use crate::traffic::{Event, RunInfo};

/// Room for the largest body that is kept, even with every byte escaped.
const LONGEST_LINE: u64 = 128 << 20;
const LONGEST_HEADER: u64 = 1 << 20;
/// Lines go to the parsers in blocks of about this size, and this far ahead of the events.
const BLOCK: u64 = 256 << 10;
const READ_AHEAD: usize = 4 << 20;

type Source = BufReader<DecodeReaderBytes<Box<dyn Read + Send>, Vec<u8>>>;

fn decoded(file: Box<dyn Read + Send>) -> Source {
    BufReader::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file))
}

/// A file, read as far as the end of its first line that is not blank.
struct Opening {
    source: Source,
    text: Vec<u8>,
}

impl Opening {
    fn of(file: Box<dyn Read + Send>) -> io::Result<Self> {
        let (mut source, mut text) = (decoded(file), Vec::new());
        let (mut head, mut start) = (source.by_ref().take(LONGEST_HEADER), 0);
        while head.read_until(b'\n', &mut text)? > 0 && text[start..].trim_ascii().is_empty() {
            start = text.len();
        }
        Ok(Self { source, text })
    }

    /// The header's text, and the version of the format.
    fn header(&self) -> Option<(&str, u64)> {
        let text = str::from_utf8(&self.text).ok()?;
        Some((text, header_version(text)?))
    }
}

/// Whether this is a regular file that begins as a recording of any version does.
pub fn is_recording(path: &Path) -> bool {
    let opening = || File::open(path).and_then(|file| Opening::of(Box::new(file)));
    path.is_file() && opening().is_ok_and(|opening| opening.header().is_some())
}

/// A place between two events of one file.
#[derive(Debug, Clone, Copy, Default)]
pub struct Bookmark {
    pub position: u64,
    line: u64,
}

pub struct Reader {
    /// For messages.
    name: String,
    /// None once it has all been read.
    source: Option<Source>,
    parsers: Parsers,
    info: RunInfo,
    block: Block,
    lines_before_block: u64,
    block_end: u64,
    position: u64,
    line: u64,
    length: u64,
    torn: bool,
}

impl Reader {
    pub fn open(path: &Path) -> Result<Self, ConfigError> {
        let name = path.display().to_string();
        let file = File::open(path).map_err(|error| unreadable(&name, &error))?;
        let length = file.metadata().map_or(0, |metadata| metadata.len());
        Ok(Self { length, ..Self::of(name, Box::new(file))? })
    }

    /// Reads a stream of unknown length, which messages call `name`.
    pub fn of(name: String, stream: Box<dyn Read + Send>) -> Result<Self, ConfigError> {
        let opening = Opening::of(stream).map_err(|error| unreadable(&name, &error))?;
        let Some((header, version)) = opening.header() else {
            return Err(ConfigError(format!(
                "{name} is not a recording: its first line should be {{\"format\":\"{FORMAT}\",…}}. \
                 Make one with --record FILE or the r key; if this is one, undo any compression or \
                 reformatting, since each event takes one line that ends in LF or CRLF"
            )));
        };
        if version > VERSION {
            return Err(ConfigError(format!(
                "{name} is in a newer format (version {version}) than this throttlelab reads \
                 (up to {VERSION}); upgrade throttlelab"
            )));
        }
        let lines_before_block = memchr::memchr_iter(b'\n', &opening.text).count() as u64;
        let info = serde_json::from_str(header).map_err(|error| {
            ConfigError(format!("{name}: its first line is damaged ({})", reason(&error)))
        })?;
        Ok(Self {
            name,
            source: Some(opening.source),
            parsers: Parsers::start(),
            info,
            block: Block::default(),
            lines_before_block,
            block_end: opening.text.len() as u64,
            position: opening.text.len() as u64,
            line: lines_before_block,
            length: 0,
            torn: false,
        })
    }

    pub fn info(&self) -> &RunInfo {
        &self.info
    }

    /// How many bytes the events so far took, for showing progress.
    pub fn position(&self) -> u64 {
        self.position
    }

    pub fn bookmark(&self) -> Bookmark {
        Bookmark { position: self.position, line: self.line }
    }

    /// Reads on from `bookmark`. None for a file with a byte-order mark, whose bytes are not those
    /// that positions count.
    pub fn resume(path: &Path, bookmark: Bookmark) -> Option<Self> {
        let (mut file, mut start) = (File::open(path).ok()?, [0; 3]);
        file.read_exact(&mut start)
            .ok()
            .filter(|()| encoding_rs::Encoding::for_bom(&start).is_none())?;
        file.seek(SeekFrom::Start(bookmark.position)).ok()?;
        let Bookmark { position, line } = bookmark;
        let (source, reader) = (Some(decoded(Box::new(file))), Self::open(path).ok()?);
        Some(Self {
            source,
            lines_before_block: line,
            block_end: position,
            position,
            line,
            ..reader
        })
    }

    /// Zero if it is not known.
    pub fn length(&self) -> u64 {
        self.length
    }

    /// Whether the file has ended in the middle of a line, which was passed over.
    pub fn was_torn(&self) -> bool {
        self.torn
    }

    fn read_ahead(&mut self) -> io::Result<()> {
        while self.parsers.bytes < READ_AHEAD
            && let Some(mut source) = self.source.take()
        {
            let mut lines = Vec::with_capacity(BLOCK as usize + (16 << 10));
            source.by_ref().take(BLOCK).read_to_end(&mut lines)?;
            if source.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut lines)? as u64
                == LONGEST_LINE
            {
                return Err(io::Error::other(format!("a line is over {} MB", LONGEST_LINE >> 20)));
            }
            // A file that is still being written ends where we first catch up with its writer.
            self.source = lines.ends_with(b"\n").then_some(source);
            self.parsers.give(lines);
        }
        Ok(())
    }

    fn next_line(&mut self) -> Result<Option<Line>, ConfigError> {
        loop {
            if let Some(line) = self.block.lines.pop_front() {
                self.position = self.block_end - line.rest as u64;
                self.line = self.lines_before_block + line.number;
                return Ok(Some(Line { number: self.line, ..line }));
            }
            self.read_ahead().map_err(|error| unreadable(&self.name, &error))?;
            let Some(block) = self.parsers.take() else { return Ok(None) };
            self.lines_before_block += self.block.line_count;
            self.block_end += block.bytes as u64;
            self.block = block;
        }
    }

    /// What is wrong with a line that is no event, and what to do about it.
    fn complaint(&self, error: &serde_json::Error, is_header: bool) -> String {
        let (reason, release) = (reason(error), printable(clip(&self.info.release, 40)));
        if is_header {
            "another recording begins here; give each a file of its own".into()
        } else if error.is_data() && is_later(&release) {
            format!(
                "throttlelab {release} wrote something here that this release does not know \
                 ({reason}); upgrade throttlelab"
            )
        } else {
            format!("this line is damaged ({reason}); delete it to read the rest")
        }
    }
}

impl Iterator for Reader {
    type Item = Result<Event, ConfigError>;

    fn next(&mut self) -> Option<Self::Item> {
        let Line { number, event, whole, is_header, .. } = match self.next_line().transpose()? {
            Ok(line) => line,
            Err(error) => return Some(Err(error)),
        };
        let error = match event {
            Ok(event) => return Some(Ok(event)),
            Err(error) => error,
        };
        // A writer that was killed leaves its last line torn.
        self.torn = (error.is_eof() || !whole) && matches!(self.next_line(), Ok(None));
        let message = format!("{}:{number}: {}", self.name, self.complaint(&error, is_header));
        (!self.torn).then_some(Err(ConfigError(message)))
    }
}

fn is_later(release: &str) -> bool {
    let numbers = |release: &str| -> Vec<u64> {
        release.split(['.', '-', '+']).map_while(|part| part.parse().ok()).collect()
    };
    numbers(release) > numbers(env!("CARGO_PKG_VERSION"))
}

fn unreadable(name: &str, error: &io::Error) -> ConfigError {
    ConfigError(format!("cannot read {name}: {error}"))
}

fn reason(error: &serde_json::Error) -> String {
    let error = error.to_string();
    printable(clip(error.split(" at line ").next().unwrap_or_default(), 200)).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "{\"format\":\"throttlelab\",\"version\":1}\n{\"tick\":{\"at\":1}}\n{\"tick\":{\"at\":2}}\n";

    fn read(text: &str) -> Result<usize, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        let events: Result<Vec<_>, _> = Reader::open(file.path()).and_then(Iterator::collect);
        events.map(|events| events.len()).map_err(|error| error.0)
    }

    #[test]
    fn an_editors_line_ends_and_blank_lines_change_nothing() {
        assert_eq!(read(&format!("\u{feff}{}", CLEAN.replace('\n', "\r\n\r\n"))), Ok(2));
        assert_eq!(read(CLEAN.trim_end()), Ok(2));
    }

    #[test]
    fn a_torn_last_line_is_passed_over_but_a_torn_middle_line_is_named() {
        for cut in 2..17 {
            assert_eq!(read(&CLEAN[..CLEAN.len() - cut]), Ok(1));
        }
        let message = read(&CLEAN.replace("\"at\":1}}", "\"a")).unwrap_err();
        assert!(message.contains(":2: this line is damaged"), "{message}");
    }

    #[test]
    fn order_and_line_numbers_hold_across_blocks() {
        let ticks = (3..40_000).map(|at| format!("{{\"tick\":{{\"at\":{at}}}}}\n\n"));
        let text: String = [CLEAN.to_owned()].into_iter().chain(ticks).collect();
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, &text).unwrap();
        let mut reader = Reader::open(file.path()).unwrap();
        assert!(reader.by_ref().map(|event| event.unwrap().at().0).eq(1..40_000));
        assert!(reader.position() + 1 == reader.length() && reader.length() > 3 * BLOCK);
        assert!(read(&(text + "oops\n")).unwrap_err().contains(":79998: this line is damaged"));
    }

    #[test]
    fn lines_that_are_not_damage_get_no_advice_to_delete_them() {
        let joined = read(&CLEAN.repeat(2)).unwrap_err();
        assert!(joined.contains(":4: another recording begins here"), "{joined}");
        let unknown = CLEAN.replacen("tick", "tock", 1);
        let by = |release| unknown.replace("n\":1", &format!("n\":1,\"release\":\"{release}\""));
        assert!(read(&by("99.0.0")).unwrap_err().ends_with("upgrade throttlelab"));
        assert!(read(&by("0.0.1")).unwrap_err().contains("is damaged"));
    }

    #[test]
    fn fields_of_a_later_release_are_passed_over() {
        assert_eq!(read(&CLEAN.replace("1}", "1,\"new\":[{}]}")), Ok(2));
    }

    #[test]
    fn newer_and_foreign_files_are_called_so() {
        assert!(
            read(&CLEAN.replace("n\":1", "n\":2,\"seed\":[]"))
                .unwrap_err()
                .contains("newer format")
        );
        for foreign in ["", "{\"log\":{}}", "\0\0"] {
            assert!(read(foreign).unwrap_err().contains("is not a recording"));
        }
    }
}
