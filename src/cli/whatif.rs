//! `throttlelab whatif`: a recording's calls, run again with something changed.

use std::path::PathBuf;
use std::process::ExitCode;

use super::destination::Destination;
use super::options::LimitOptions;
use super::output::eprint;
use super::reading::Reading;
use crate::config::{self, ConfigError};
use crate::report::whatif::{self as render, Whatif};
use crate::traffic::text::counted;
use crate::traffic::{Count, Settings};
use crate::whatif::{self, Changes, Recording, RecordingBuilder};

/// From this many attempts on, the search for recommendations takes long enough to announce.
const LONG_SEARCH: u64 = 50_000;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(clap::Args)]
pub struct Args {
    /// A recording; `-` is standard input
    file: PathBuf,
    /// How to write it [default: text]
    #[arg(long, short, ignore_case = true)]
    format: Option<Format>,
    #[command(flatten)]
    destination: Destination,
    /// The output cap of every request
    #[arg(long, value_name = "N", help_heading = "The app")]
    max_tokens: Option<Count>,
    /// The most calls begun in a second, such as 5 or 0.2
    #[arg(long, value_name = "RPS", value_parser = parse_pace, help_heading = "The app")]
    pace: Option<f64>,
    /// The most calls under way at once; resizes a loop or a pool of workers
    #[arg(long, value_name = "N", help_heading = "The app")]
    concurrency: Option<Count>,
    /// How often a call is retried [default: as recorded]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=1_000), help_heading = "The app")]
    retries: Option<u32>,
    #[command(flatten)]
    limits: LimitOptions,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let destination = &args.destination;
    destination.check()?;
    let names = &args.limits.preset;
    let preset = (!names.is_empty()).then(|| config::resolve(names)).transpose()?;
    let changes = Changes {
        preset: preset.map(|preset| Settings { presets: names.clone(), ..preset.settings }),
        limits: args.limits.amounts(),
        max_tokens: args.max_tokens.map(|cap| cap.0),
        pace: args.pace,
        concurrency: args.concurrency.map(|most| most.0),
        retries: args.retries,
    };
    let recording = read(Reading::open(&args.file)?)?;
    if let Some(preset) = &changes.preset {
        whatif::check_preset(&recording, preset).map_err(ConfigError)?;
    }
    let recorded = &recording.report;
    let recommends = changes == Changes::default();
    if recommends && recorded.attempts >= LONG_SEARCH {
        eprint(&format!("trying changes on {}…\n", counted(recorded.calls, "call")));
    }
    let estimate = whatif::imagine(&recording, &changes);
    let recommendations = recommends.then(|| whatif::recommend(&recording, &estimate));
    let file = &args.file.to_string_lossy();
    let whatif = Whatif {
        file,
        recorded,
        changes: &changes,
        estimate: &estimate,
        recommendations: recommendations.as_ref(),
    };
    destination.write(&match args.format.or_else(|| destination.format()).unwrap_or(Format::Text) {
        Format::Text => render::text(&whatif, destination.wants_colour()),
        Format::Json => render::json(&whatif),
    })
}

pub(super) fn read(reading: Reading) -> Result<Recording, ConfigError> {
    let (info, mut builder) = (reading.info().clone(), RecordingBuilder::default());
    for event in reading {
        builder.apply(&event?);
    }
    Ok(builder.finish(info))
}

fn parse_pace(text: &str) -> Result<f64, String> {
    let pace = text.trim().parse().ok().or_else(|| Some(text.parse::<Count>().ok()?.0 as f64));
    pace.filter(|pace| (1e-4..=1e6).contains(pace))
        .ok_or("write the calls a second, from 0.0001 to 1M, such as 5 or 0.2".into())
}
