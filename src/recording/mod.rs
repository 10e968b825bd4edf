//! Recordings: a header line, then one JSON line for each event. `docs/recordings.md` has the format.

mod feed;
mod history;
mod parsers;
mod reader;
mod replay;
mod writer;

use serde::Deserialize;

pub use feed::{Batch, Feed, FeedSender, weight};
pub use history::History;
pub use reader::{Bookmark, Reader, is_recording};
pub use replay::Replay;
pub use writer::{Recorder, RecordingStatus};

const FORMAT: &str = "throttlelab";
/// Raised only when an older program would misread a file. Every earlier version must still open.
const VERSION: u64 = 1;

/// The version of the format, if `line` is a header of any version.
fn header_version(line: &str) -> Option<u64> {
    #[derive(Deserialize)]
    struct Label {
        format: String,
        version: u64,
    }
    let label = serde_json::from_str::<Label>(line).ok()?;
    (label.format == FORMAT).then_some(label.version)
}
