//! The command line.

mod check;
mod compare;
mod ctl;
mod destination;
mod devproxy;
mod env;
mod explain;
mod headless;
mod help;
mod import;
mod manual;
mod options;
mod output;
mod presets;
mod reading;
mod remote;
mod report;
mod roster;
mod run;
mod screen;
mod serve;
#[cfg(test)]
mod tests;
mod view;
mod whatif;

use std::process::ExitCode;

use clap::parser::ValueSource;
use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::config::{ConfigError, Home};
use crate::platform;
use crate::tls::Authority;
use crate::traffic::text::printable;
use options::{Location, ServeOptions};
use output::print;

/// Bad usage or config. Any other error exits with 1.
const BAD_USAGE: u8 = 2;
const INCONCLUSIVE: u8 = 3;

const NOT_FOR_DEMO: [&str; 5] =
    ["simulate", "upstream", "replay", "upstream_ca", "upstream_key_env"];

/// Test an app against LLM rate limits: a terminal UI around a forwarding proxy
#[derive(Parser)]
#[command(name = "throttlelab", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    location: Location,
    #[command(flatten)]
    serve: ServeOptions,
}

#[derive(Subcommand)]
enum Command {
    /// Run simulated, with built-in clients, one of them badly behaved
    #[command(mut_args(|arg| if NOT_FOR_DEMO.contains(&arg.get_id().as_str()) { arg.hide(true) } else { arg }))]
    Demo(Box<ServeOptions>),
    /// Start an app wired to the proxy, with no change to its code
    Run(Box<run::Args>),
    /// Run an app through a suite of drills, and give a verdict
    Check(Box<check::Args>),
    /// Print the variables that wire another shell to the running instance
    Env(env::Args),

    /// Steer the running instance
    Ctl(ctl::Args),
    /// Say what a pasted error means, and whether waiting helps
    Explain(explain::Args),
    /// Print a recording's figures and findings, or export its attempts
    Report(report::Args),
    /// Set two recordings side by side, and say whether a gain is real
    Compare(compare::Args),
    /// Play a recording on the screen
    View(view::Args),
    /// Estimate a recording under other limits, caps or pace; with none given, recommend some
    Whatif(whatif::Args),
    /// Print a preset made from recordings, a Dev Proxy config or Azure CLI output
    Import(import::Args),

    /// List the presets, or print one
    Presets {
        /// The preset to print, as a file to copy and edit
        name: Option<String>,
    },
    /// Print the screen's keys, in the form that changes them
    Keys,
    /// Print the path of the CA certificate, making it if need be
    Ca,
    /// Print a shell's completions
    Completions {
        /// The shell to complete in
        shell: clap_complete::Shell,
    },
    /// Print the manual page
    Man,
}

pub fn main() -> ExitCode {
    platform::serve_as_keeper();
    parse().map_err(Into::into).and_then(dispatch).unwrap_or_else(|error| {
        for (index, line) in format!("{error:#}").lines().enumerate() {
            output::eprint(&format!(
                "{}{}\n",
                if index == 0 { "throttlelab: " } else { "" },
                printable(line)
            ));
        }
        if error.is::<ConfigError>() { BAD_USAGE.into() } else { ExitCode::FAILURE }
    })
}

fn command() -> clap::Command {
    help::complete(Cli::command())
}

fn parse() -> Result<Cli, ConfigError> {
    let matches = command().try_get_matches().map_err(|error| {
        let advice = devproxy::advice(&error).or_else(|| help::advice(&error, &command()));
        advice.unwrap_or_else(|| error.exit())
    })?;
    check_order(&matches)?;
    Ok(Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()))
}

/// An option before a command would be ignored, and an ignored `--simulate` spends real money.
fn check_order(matches: &ArgMatches) -> Result<(), ConfigError> {
    let given = |arg: &&clap::Arg| {
        !arg.is_global_set()
            && matches.value_source(arg.get_id().as_str()) == Some(ValueSource::CommandLine)
    };
    match (
        matches.subcommand_name(),
        Cli::command().get_arguments().find(given).and_then(|arg| arg.get_long()),
    ) {
        (Some(command), Some(option)) => Err(ConfigError(format!(
            "options follow their command: throttlelab {command} --{option} …"
        ))),
        _ => Ok(()),
    }
}

fn dispatch(Cli { command: chosen, location, serve }: Cli) -> anyhow::Result<ExitCode> {
    match chosen {
        None => serve::run(&location, &serve),
        Some(Command::Demo(options)) => serve::demo(&location, *options),
        Some(Command::Run(args)) => run::run(&location, &args),
        Some(Command::Check(args)) => check::run(&location, *args),
        Some(Command::Env(args)) => env::run(&location, &args),

        Some(Command::Ctl(args)) => ctl::run(&location, args),
        Some(Command::Explain(args)) => explain::run(&args),
        Some(Command::Report(args)) => report::run(&args),
        Some(Command::Compare(args)) => compare::run(&args),
        Some(Command::View(args)) => view::run(&args),
        Some(Command::Whatif(args)) => whatif::run(&args),
        Some(Command::Import(args)) => import::run(&args),

        Some(Command::Presets { name }) => presets::run(name.as_deref()),
        Some(Command::Keys) => screen::print_keys(),
        Some(Command::Ca) => print(format!(
            "{}\n",
            Authority::stored(&Home::locate()?.data)?.certificate_path().display()
        )),
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut command(), "throttlelab", &mut script);
            print(script)
        }
        Some(Command::Man) => print(manual::page(command())?),
    }
}
