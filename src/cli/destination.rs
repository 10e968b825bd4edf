//! Where a report goes, and in which format.

use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, IntoInnerError, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use clap::ValueEnum;
use tempfile::TempPath;

use super::output::wants_colour;
use crate::config::ConfigError;
use crate::platform::{Readers, create_private, set_readers};
use crate::recording::is_recording;

#[derive(clap::Args)]
pub struct Destination {
    /// Write to this file instead of standard output; its extension picks the default format
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Destination {
    pub fn file(&self) -> Option<&Path> {
        self.output.as_deref().filter(|path| *path != "-")
    }

    /// Call it before any long work. It goes by what the file holds, so no link gets past it.
    pub fn check(&self) -> Result<(), ConfigError> {
        self.file().filter(|path| is_recording(path)).map_or(Ok(()), |path| {
            Err(ConfigError(format!(
                "{} is a recording, which is never overwritten; give --output another name",
                path.display()
            )))
        })
    }

    /// [`Destination::check`], then leaves an empty file, making its folder if need be.
    pub fn prepare(&self) -> anyhow::Result<()> {
        self.check()?;
        // If this fails, so does the write, with the better message.
        let _ = self.file().and_then(Path::parent).map(std::fs::create_dir_all);
        self.write("").map(drop)
    }

    /// The format that the file's extension names.
    pub fn format<F: ValueEnum>(&self) -> Option<F> {
        F::from_str(self.file()?.extension()?.to_str()?, true).ok()
    }

    pub fn wants_colour(&self) -> bool {
        self.file().is_none() && wants_colour(&io::stdout())
    }

    pub fn write(&self, text: &str) -> anyhow::Result<ExitCode> {
        self.stream(false, |out| Ok(out.write_all(text.as_bytes())?))
    }

    /// A `private` file is for its owner only. If writing fails, an earlier file stays as it was.
    pub fn stream(
        &self,
        private: bool,
        write: impl FnOnce(&mut dyn Write) -> anyhow::Result<()>,
    ) -> anyhow::Result<ExitCode> {
        let (sink, draft): (Box<dyn Write>, _) = match self.file() {
            None => (Box::new(io::stdout().lock()), None),
            Some(path) => {
                let (file, draft) = create(path, private).map_err(|error| {
                    ConfigError(format!("cannot write {}: {error}", path.display()))
                })?;
                (Box::new(file), draft.zip(Some(path)))
            }
        };
        let mut out = BufWriter::with_capacity(256 << 10, sink);
        let written = write(&mut out);
        let finish = |()| {
            drop(out.into_inner().map_err(IntoInnerError::into_error)?);
            Ok(draft
                .map_or(Ok(()), |(draft, path)| draft.persist(path))
                .map_err(io::Error::from)?)
        };
        let Err(error) = written.and_then(finish) else { return Ok(ExitCode::SUCCESS) };
        match error.downcast_ref::<io::Error>().map(io::Error::kind) {
            // A reader that stops early, as `head` does, is not an error.
            Some(ErrorKind::BrokenPipe) => Ok(ExitCode::SUCCESS),
            Some(_) => Err(error).context("cannot write the report"),
            None => Err(error),
        }
    }
}

/// The file to write to and, unless `path` is a link or a device, the draft that is to replace it.
fn create(path: &Path, private: bool) -> io::Result<(File, Option<TempPath>)> {
    let earlier = path.symlink_metadata().ok();
    if earlier.as_ref().is_some_and(|found| !found.is_file()) {
        let file = File::create(path)?;
        if private && file.metadata()?.is_file() {
            set_readers(&file, Readers::Owner)?;
        }
        return Ok((file, None));
    }
    if earlier.is_some() {
        // A file that is protected from writing must not be replaced either.
        File::options().append(true).open(path)?;
    }
    // Whoever opened a new file before it was made private could go on reading it.
    let make = |draft: &Path| if private { create_private(draft) } else { File::create_new(draft) };
    let folder = Path::new(".").join(path.parent().unwrap_or(path));
    let (file, draft) = tempfile::Builder::new().make_in(folder, make)?.into_parts();
    if let Some(earlier) = earlier.filter(|_| !private) {
        file.set_permissions(earlier.permissions())?;
    }
    Ok((file, Some(draft)))
}
