//! `throttlelab import`: a preset made from recordings, a Dev Proxy config or Azure's output.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::ensure;
use tempfile::NamedTempFile;

use super::devproxy::Overrides;
use super::output::{note, print};
use super::reading::Reading;
use super::whatif::read;
use crate::config::{self, ConfigError, Document, Imported};
use crate::ledger::audit::Report;
use crate::recording::is_recording;
use crate::traffic::Micros;
use crate::whatif::Incident;
use crate::{report, whatif};

#[derive(clap::Args)]
pub struct Args {
    /// Recordings to play one after another; a Dev Proxy config; or Azure's lists of deployments and usages. `-` is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    overrides: Overrides,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let sources = args.files.iter().map(|file| Source::open(file, &args.overrides));
    let (mut recordings, mut configs, mut lists) = (Vec::new(), Vec::new(), Vec::new());
    for source in sources {
        match source? {
            Source::Recording(run) => recordings.push(*run),
            Source::DevProxy(preset) => configs.push(*preset),
            Source::Azure(document) => lists.push(document),
        }
    }
    if let Some(flag) = args.overrides.given().filter(|_| configs.is_empty()) {
        return Err(ConfigError(format!("{flag} applies to a Dev Proxy config only")).into());
    }
    let preset = match (recordings.len(), configs.len(), lists.len()) {
        (_, 0, 0) => return print(incident(recordings)),
        (0, 1, 0) => configs.remove(0),
        (0, 0, _) => config::import_azure(&lists)?,
        _ => {
            let kinds = "give recordings, one Dev Proxy config, or Azure's lists";
            let fix = "import each by itself, and layer the presets with --preset";
            return Err(ConfigError(format!(
                "these files do not make one preset: {kinds}. For more, {fix}"
            ))
            .into());
        }
    };
    preset.notes.iter().for_each(|text| note(text));
    print(preset.text())
}

enum Source {
    Recording(Box<(Incident, Report)>),
    DevProxy(Box<Imported>),
    Azure(Document),
}

impl Source {
    fn open(typed: &Path, overrides: &Overrides) -> anyhow::Result<Self> {
        let config = overrides.over(typed.into());
        let name = config.main_file()?;
        let copy = match &name {
            dash if dash.as_os_str() == "-" => Some(copy_of(io::stdin(), &name)?),
            pipe if pipe.exists() && !pipe.is_file() => Some(copy_of(File::open(pipe)?, &name)?),
            _ => None,
        };
        let file = copy.as_ref().map_or(&*name, NamedTempFile::path);
        if is_recording(file) || file.extension().is_some_and(|ending| ending == "jsonl") {
            let recording = read(match &copy {
                Some(copy) => Reading::of_stream(&name, Box::new(copy.reopen()?))?,
                None => Reading::open(file)?,
            })?;
            return Ok(Self::Recording((whatif::incident(&recording), recording.report).into()));
        }
        let document = Document::read_as(file, &name).map_err(|ConfigError(fault)| {
            let kinds = "import takes a recording, a Dev Proxy config, or the output of `az \
                         cognitiveservices account deployment list -g GROUP -n RESOURCE -o json`";
            ConfigError(format!("{fault}\n{kinds}"))
        })?;
        Ok(if document.is_dev_proxy_config() {
            Self::DevProxy(config.translate_from(&document)?.into())
        } else {
            Self::Azure(document)
        })
    }
}

/// A pipe can be read only once, and what it holds is not known until then.
fn copy_of(pipe: impl Read, name: &Path) -> anyhow::Result<NamedTempFile> {
    const LARGEST: u64 = 4 << 30;
    let mut copy = NamedTempFile::new()?;
    let copied = io::copy(&mut pipe.take(LARGEST), &mut copy)?;
    ensure!(copied < LARGEST, "{} is over 4 GiB; save it to a file first", name.display());
    Ok(copy)
}

fn incident(runs: Vec<(Incident, Report)>) -> String {
    let (incidents, recorded): (Vec<_>, Vec<_>) = runs.into_iter().unzip();
    let lengths = recorded.iter().map(|run| Micros::millis(run.elapsed_ms));
    report::preset(&whatif::series(incidents.into_iter().zip(lengths).collect()), &recorded)
}
