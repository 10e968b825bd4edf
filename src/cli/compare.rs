//! `throttlelab compare`: whether a change to the app helped.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::destination::Destination;
use super::reading::Reading;
use crate::config::ConfigError;
use crate::report::{Comparison, Conditions, Run};

#[derive(clap::Args)]
pub struct Args {
    /// A recording from before the change
    before: PathBuf,
    /// A recording of the same work after it
    after: PathBuf,
    /// How to write it [default: text]
    #[arg(long, short, ignore_case = true)]
    format: Option<Format>,
    #[command(flatten)]
    destination: Destination,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    #[value(alias = "md")]
    Markdown,
}

pub fn run(Args { before, after, format, destination }: &Args) -> anyhow::Result<ExitCode> {
    destination.check()?;
    // Both are opened first, so that a wrong name is not found out after a long read.
    let (first, second) = (Reading::open(before)?, Reading::open(after)?);
    let comparison = Comparison::new(read(before, first)?, read(after, second)?);
    destination.write(&match format.or_else(|| destination.format()).unwrap_or(Format::Text) {
        Format::Text => comparison.text(destination.wants_colour()),
        Format::Json => comparison.json(),
        Format::Markdown => comparison.markdown(),
    })
}

fn read(path: &Path, reading: Reading) -> Result<Run, ConfigError> {
    let (upstream, mut conditions) = (reading.info().upstream.clone(), Conditions::default());
    let report = reading.audit(&mut |event| conditions.apply(event))?.report();
    Ok(Run { file: path.display().to_string(), upstream, conditions, report })
}
