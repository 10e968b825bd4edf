//! `throttlelab report`: a recording's figures and findings, or its attempts one by one.

use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use super::destination::Destination;
use super::reading::Reading;
use crate::config::ConfigError;
use crate::report::{self, AttemptList, Csv, Har, ListedAttempt, Support};

#[derive(clap::Args)]
pub struct Args {
    /// A recording; `-` is standard input
    file: PathBuf,
    /// How to write it [default: text]
    #[arg(long, short, ignore_case = true)]
    format: Option<Format>,
    /// Write the evidence that a provider's support desk asks for, as text or json
    #[arg(long)]
    support: bool,
    #[command(flatten)]
    destination: Destination,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// For a terminal
    Text,
    /// For scripts; the same as `ctl report`
    Json,
    /// For a pull request or a job summary
    #[value(alias = "md")]
    Markdown,
    /// One self-contained page with charts
    #[value(alias = "htm")]
    Html,
    /// For a CI server: one test for each rule
    #[value(alias = "xml")]
    Junit,
    /// HTTP Archive 1.2: one entry for each attempt
    Har,
    /// One row for each attempt
    Csv,
}

pub fn run(Args { file, format, support, destination }: &Args) -> anyhow::Result<ExitCode> {
    destination.check()?;
    let reading = Reading::open(file)?;
    if *support {
        return write_support(reading, *format, destination);
    }
    let summary = |reading: Reading, render: &dyn Fn(&_) -> String| {
        destination.write(&render(&reading.audit(&mut |_| ())?.report()))
    };
    match format.or_else(|| destination.format()).unwrap_or(Format::Text) {
        Format::Text => summary(reading, &|run| report::text(run, destination.wants_colour())),
        Format::Json => summary(reading, &report::json),
        Format::Markdown => summary(reading, &report::markdown),
        Format::Junit => summary(reading, &report::junit),
        Format::Html => {
            let (name, audit) = (file.file_name().unwrap_or_default(), reading.audit(&mut |_| ())?);
            let page =
                report::html(&name.to_string_lossy(), &audit.report(), &audit.scope_series());
            destination.write(&page)
        }
        // It holds the prompts if the recording does.
        Format::Har => destination.stream(reading.info().bodies, |out| {
            let mut har = Har::start(out)?;
            each_attempt(reading, &mut |attempt| har.write(attempt))?;
            Ok(har.finish()?)
        }),
        Format::Csv => destination.stream(false, |out| {
            let mut csv = Csv::start(out)?;
            each_attempt(reading, &mut |attempt| csv.write(attempt))?;
            Ok(csv.finish()?)
        }),
    }
}

fn write_support(
    reading: Reading,
    format: Option<Format>,
    destination: &Destination,
) -> anyhow::Result<ExitCode> {
    if !matches!(format, None | Some(Format::Text | Format::Json)) {
        return Err(ConfigError("--support takes --format text or --format json".into()).into());
    }
    let mut support = Support::new(reading.info());
    each_attempt(reading, &mut |attempt| {
        support.add(attempt);
        Ok(())
    })?;
    let support = support.finish();
    let json = format.or_else(|| destination.format()) == Some(Format::Json);
    destination.write(&if json { support.json() } else { support.text() })
}

fn each_attempt(
    reading: Reading,
    take: &mut dyn FnMut(&ListedAttempt) -> io::Result<()>,
) -> anyhow::Result<()> {
    let mut attempts = AttemptList::default();
    for event in reading {
        attempts.apply(&event?);
        while let Some(attempt) = attempts.pop() {
            take(&attempt)?;
        }
    }
    Ok(attempts.finish().try_for_each(|attempt| take(&attempt))?)
}
