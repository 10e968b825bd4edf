//! `throttlelab ctl`: the control API from a shell.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde_json::{Value, json};

use super::help;
use super::options::{Location, parse_fault};
use super::output::print;
use super::remote::Remote;
use crate::config::{ConfigError, names_preset_file};
use crate::traffic::text::printable;
use crate::traffic::{
    Canned, Cause, Count, Dimension, Dollars, Fault, Hint, Patterns, Selector, Share, Span,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print the settings, gauges and totals as JSON
    State,
    /// Print the figures, findings and verdict
    Report {
        /// How to write it
        #[arg(long, short, default_value = "json", value_parser = ["json", "text"])]
        format: String,
    },
    /// Switch to these presets, keeping the budget already spent; `none` unloads them
    Preset {
        /// Names from `throttlelab presets`, or files; later ones layer over earlier ones
        #[arg(required = true, value_name = "NAME|FILE")]
        names: Vec<String>,
    },
    /// Set a limit, as in `limit tpm 5k`; `off` removes it
    #[command(after_help = help::limit_names())]
    Limit {
        /// Which limit, such as rpm or tpm
        name: Dimension,
        /// An amount such as 60 or 5k, dollars for spend, or off
        value: String,
        /// Change only the preset's limit with this id
        #[arg(long)]
        id: Option<String>,
    },
    /// Inject a fault; with no trigger it lasts until cleared
    #[command(after_help = help::fault_names())]
    Fault(Box<FaultArgs>),
    /// Lift all faults, or the one with this id or name
    Clear {
        /// A fault's id or name [default: all]
        id: Option<String>,
    },
    /// Spend all that is left of every rate, or of one limit
    Drain(Budget),
    /// Give back all that was spent, or that of one limit
    Refill(Budget),
    /// Start over: the presets as loaded, full budgets, empty figures
    Reset,
    /// Start or stop recording
    #[command(subcommand)]
    Record(Record),
    /// Put a mark in the run
    Mark {
        /// What the mark says, on the screen and in recordings
        #[arg(required = true)]
        text: Vec<String>,
    },
}

#[derive(clap::Subcommand)]
enum Record {
    /// Record to a new file, beginning with the recent history
    Start {
        /// It must not exist yet [default: a dated name in the instance's working folder]
        file: Option<PathBuf>,
    },
    /// Complete the file
    Stop,
}

#[derive(clap::Args)]
struct Budget {
    /// Which limit, such as rpm or tpm
    name: Option<Dimension>,
    /// Only this scope, as `ctl state` names it
    #[arg(long)]
    scope: Option<String>,
}

#[derive(clap::Args)]
struct FaultArgs {
    /// A fault from the list below, and the share of requests that it hits
    #[arg(value_name = "NAME[=P%]", value_parser = parse_fault)]
    fault: Fault,
    /// Hit only the next N requests
    #[arg(long, value_name = "N")]
    count: Option<Count>,
    /// Hit this share of requests
    #[arg(long, value_name = "P%")]
    share: Option<Share>,
    /// Hit every Nth request
    #[arg(long, value_name = "N")]
    every: Option<Count>,
    /// Last this long, such as 20s
    #[arg(long = "for", value_name = "TIME")]
    duration: Option<Span>,
    /// Let this many requests through first
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    skip: u64,
    /// Only these hosts
    #[arg(long, value_name = "PATTERN")]
    host: Vec<String>,
    /// Only these paths
    #[arg(long, value_name = "PATTERN")]
    path: Vec<String>,
    /// Only these models
    #[arg(long, value_name = "PATTERN")]
    model: Vec<String>,
    /// The wait to advertise: a time, none, long or date
    #[arg(long, value_name = "HINT")]
    retry_after: Option<Hint>,
    /// Send the refusal inside a 200 stream
    #[arg(long)]
    in_stream: bool,
    /// Output events to deliver before a stream fault
    #[arg(long, value_name = "N")]
    after: Option<u64>,
    /// The error that stream-error sends
    #[arg(long, value_name = "CAUSE")]
    error: Option<Cause>,
    /// How long latency, hang or stream-stall lasts
    #[arg(long, value_name = "TIME")]
    delay: Option<Span>,
    /// What limit-reduction leaves of the limit
    #[arg(long, value_name = "P%")]
    to: Option<Share>,
    /// The status of a custom fault
    #[arg(long)]
    status: Option<u16>,
    /// The body of a custom fault
    #[arg(long)]
    body: Option<String>,
    /// Lets two faults of one name be in force together
    #[arg(long)]
    id: Option<String>,
}

impl From<FaultArgs> for Fault {
    fn from(args: FaultArgs) -> Self {
        Self {
            id: args.id.unwrap_or(args.fault.id),
            count: args.count,
            share: args.share.or(args.fault.share),
            every: args.every,
            duration: args.duration,
            skip: args.skip,
            selector: Selector {
                host: Patterns::new(args.host),
                path: Patterns::new(args.path),
                model: Patterns::new(args.model),
                ..Selector::default()
            },
            retry_after: args.retry_after,
            in_stream: args.in_stream,
            after: args.after,
            error: args.error,
            delay: args.delay,
            to: args.to,
            replies: Canned {
                status: args.status,
                body: args.body.unwrap_or_default(),
                ..Canned::default()
            }
            .into(),
            ..args.fault
        }
    }
}

/// The instance may run in another folder.
fn absolute(path: &Path) -> anyhow::Result<String> {
    Ok(std::path::absolute(path)?.to_string_lossy().into_owned())
}

fn amount(name: Dimension, value: &str) -> Result<Option<u64>, String> {
    match name {
        _ if matches!(&*value.to_lowercase(), "off" | "none") => Ok(None),
        Dimension::Spend => value.parse().map(|Dollars(millionths)| Some(millionths)),
        _ => value.parse().map(|Count(count)| Some(count)),
    }
}

pub fn run(location: &Location, Args { action }: Args) -> anyhow::Result<ExitCode> {
    let remote = Remote::find(location)?;
    let (endpoint, body) = match action {
        Action::State => return print(remote.call("state", None)?),
        Action::Report { format } => {
            return print(remote.call(&format!("report?format={format}"), None)?);
        }
        Action::Preset { names } => {
            let located = |name: &String| {
                if names_preset_file(name) { absolute(name.as_ref()) } else { Ok(name.clone()) }
            };
            let names: anyhow::Result<Vec<_>> =
                names.iter().filter(|name| *name != "none").map(located).collect();
            ("preset", json!({"name": names?}))
        }
        Action::Limit { name, value, id } => (
            "limit",
            json!({"name": name, "value": amount(name, &value).map_err(ConfigError)?, "id": id}),
        ),
        Action::Fault(args) => ("fault", json!(Fault::from(*args))),
        Action::Clear { id } => ("clear", json!({"id": id})),
        Action::Drain(Budget { name, scope }) => ("drain", json!({"name": name, "scope": scope})),
        Action::Refill(Budget { name, scope }) => ("refill", json!({"name": name, "scope": scope})),
        Action::Reset => ("reset", json!({})),
        Action::Record(Record::Start { file }) => {
            ("record/start", json!({"file": file.as_deref().map(absolute).transpose()?}))
        }
        Action::Record(Record::Stop) => ("record/stop", json!({})),
        Action::Mark { text } => ("mark", json!({"text": text.join(" ")})),
    };
    let answer: Value = serde_json::from_str(&remote.call(endpoint, Some(&body))?)?;
    print(format!("{}\n", printable(answer["message"].as_str().unwrap_or_default())))
}
