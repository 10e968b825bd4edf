//! `throttlelab check`: the app through a suite of drills, and a verdict for CI.

use std::io::{self, IsTerminal};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::ensure;

use super::INCONCLUSIVE;
use super::destination::Destination;
use super::options::{Location, ServeOptions};
use super::output::{eprint, note, print, wants_colour};
use super::run::{AppOptions, own_location};
use crate::config::ConfigError;
use crate::instance::Flags;
use crate::launch::check::{Check, Drill, Plan, Progress};
use crate::ledger::audit::{AuditOptions, Rule, Severity, Verdict};
use crate::platform;
use crate::proxy::Speed;
use crate::report::suite::Suite;
use crate::traffic::text::printable;
use crate::traffic::{Micros, Settings, Span};

/// Fixed, so that a failure in CI can be had again.
const USUAL_SEED: u64 = 1;
const USUAL_TIMEOUT: Micros = Micros::secs(120);

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    #[value(alias = "txt")]
    Text,
    Json,
    #[value(alias = "xml")]
    Junit,
    #[value(alias = "md")]
    Markdown,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Drills", after_help = drill_list())]
#[command(mut_arg("headless", |arg| arg.hide(true)), mut_arg("theme", |arg| arg.hide(true)))]
#[command(mut_arg("preset", |arg| arg.help("Run this preset as a drill, in place of the suite (repeatable)")))]
#[command(mut_arg("output", |arg| arg.help("Write the result to this file, and still print the table")))]
#[command(mut_arg("seed", |arg| arg.help("The same seed gives the same faults and replies [default: 1]")))]
#[command(mut_arg("sim_speed", |arg| arg.help("Simulated output tokens a second [default: max]")))]
#[command(mut_arg("record", |arg| arg.help("Record each run to a new file, with the drill's name added")))]
pub struct Args {
    /// Run only this drill (repeatable)
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    drill: Vec<Drill>,
    /// Do not fail on this rule (repeatable)
    #[arg(long, value_name = "RULE", value_delimiter = ',')]
    allow: Vec<Rule>,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    /// The longest that one run of the app may take [default: 2m]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    timeout: Option<Micros>,
    /// Watch a stall for this long, and warn if the app sits through it [default: 30s with --drill stall]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    patience: Option<Micros>,
    /// Watch each drill this long if its answer is still open, for an app that sleeps long
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    observe: Option<Micros>,
    /// Drills to run at once, if copies of the app can run side by side
    #[arg(long, short, value_name = "N", default_value = "1")]
    jobs: NonZeroUsize,
    /// The result's form [default: by the --output file's extension, else text]
    #[arg(long, value_name = "F", ignore_case = true)]
    format: Option<Format>,
    #[command(flatten)]
    output: Destination,
    /// Let the real provider answer whatever a drill does not refuse. It costs money
    #[arg(long, group = "answerer", help_heading = "Who answers")]
    live: bool,
    /// Do not ask before going --live
    #[arg(long, help_heading = "Who answers")]
    yes: bool,
    #[command(flatten)]
    serve: ServeOptions,
    #[command(flatten)]
    app: AppOptions,
}

fn drill_list() -> String {
    let names: Vec<&str> = Drill::ALL.iter().map(|drill| drill.name()).collect();
    let codes = "Exit codes: 0 pass, 1 fail, 2 bad usage, 3 inconclusive";
    format!("Drills: {}\n{codes}", names.join(", "))
}

fn parse_time(text: &str) -> Result<Micros, String> {
    let Span(time) = text.parse()?;
    (time > Micros::ZERO).then_some(time).ok_or("it must be above zero".into())
}

pub fn run(location: &Location, mut args: Args) -> anyhow::Result<ExitCode> {
    let location = own_location(location);
    args.app.program()?;
    if args.jobs.get() > 1 && args.serve.port.unwrap_or(location.address().port()) != 0 {
        let fix = "each job needs a port of its own; leave out --listen and --port, or --jobs";
        return Err(ConfigError(fix.into()).into());
    }
    args.fill_in_defaults();
    let serve = &args.serve;
    let own_plans = own_plans(serve, &serve.flags()?);
    let urls_and_mocks = urls_and_mocks(&own_plans)?;
    let asked =
        |drill: &Drill| args.drill.contains(drill) || args.drill.len() + own_plans.len() == 0;
    let drills: Vec<Drill> = Drill::ALL.iter().copied().filter(asked).collect();
    let patience = args.patience.unwrap_or(AuditOptions::default().patience);
    let longest_watch = patience.max(args.observe.unwrap_or_default());
    if args.live {
        confirm(1 + drills.len() + own_plans.len(), args.yes)?;
    }
    // Before the runs, so that a bad path costs none and no earlier result is taken for this one.
    args.output.prepare()?;
    let salt = rand::random();

    // The launcher has files to remove, so it comes after the question that Ctrl-C may end.
    let cancelled = platform::catch_termination()?;
    let launcher = args.app.launcher()?;
    let suite = Check {
        launcher: &launcher,
        instance: &|plan| {
            let mut options = serve.resolve(&location, launcher.authority.clone())?;
            (options.presets, options.flags) = (plan.presets.clone(), plan.flags.clone());
            if plan.presets.is_empty() && plan.flags.dev_proxy.is_none() {
                options.flags.layer.layer(urls_and_mocks.clone());
            }
            options.record = serve.record.as_deref().map(|path| recording_of(plan, path));
            options.proxy.salt = Some(salt);
            options.audit = AuditOptions { patience };
            Ok(options)
        },
        progress: &show_progress,
        cancelled: &cancelled,
        drills: &drills,
        own_plans: &own_plans,
        patience: args.patience.or(args.drill.contains(&Drill::Stall).then_some(patience)),
        observe: args.observe,
        timeout: args.timeout.unwrap_or(USUAL_TIMEOUT.max(longest_watch + longest_watch)),
        jobs: args.jobs.get(),
        strict: args.strict,
        allowed: &args.allow,
    }
    .run();
    show_status("");
    let suite = suite?;
    if cancelled.load(Relaxed) {
        note("interrupted, so there is no verdict");
        return Ok(INCONCLUSIVE.into());
    }
    deliver(&suite, args.format.or(args.output.format()).unwrap_or(Format::Text), &args.output)
}

impl Args {
    fn fill_in_defaults(&mut self) {
        let serve = &mut self.serve;
        serve.seed.get_or_insert(USUAL_SEED);
        if !self.live && serve.upstream.is_none() {
            serve.simulate = true;
            serve.sim_speed.get_or_insert(Speed::Unpaced);
        }
    }
}

/// One for each preset, with the flags' limits and faults over it; or one for those alone.
fn own_plans(serve: &ServeOptions, flags: &Flags) -> Vec<Plan> {
    let presets = &serve.limits.preset;
    let config = serve
        .config_file
        .as_ref()
        .map(|file| file.file_name().unwrap_or(file.as_os_str()).to_string_lossy());
    if presets.is_empty() && (config.is_some() || flags.limits.len() + flags.layer.faults.len() > 0)
    {
        return vec![Plan::own(config.as_deref().unwrap_or("custom"), Vec::new(), flags.clone())];
    }
    presets.iter().map(|preset| Plan::own(preset, vec![preset.clone()], flags.clone())).collect()
}

/// The URLs and mocks of the user's own plans, without which the app may not run cleanly at all.
fn urls_and_mocks(plans: &[Plan]) -> Result<Settings, ConfigError> {
    let mut all = Settings::default();
    for (index, plan) in plans.iter().enumerate() {
        let Settings { watch, mocks, notes, .. } = plan.flags.resolve(&plan.presets)?.settings;
        all.layer(Settings { watch, mocks, ..Settings::default() });
        notes.iter().filter(|_| index == 0).for_each(|text| note(text));
    }
    Ok(all)
}

/// `run.jsonl` becomes `run-no-hint.jsonl`.
fn recording_of(plan: &Plan, path: &Path) -> PathBuf {
    let mut name = path.file_stem().unwrap_or_default().to_owned();
    name.push(format!("-{}.jsonl", plan.name.trim_end_matches(".toml").replace(['/', '\\'], "-")));
    path.with_file_name(name)
}

fn confirm(runs: usize, agreed: bool) -> anyhow::Result<()> {
    note(&format!(
        "--live runs the app up to {runs} times against the real provider, at your cost"
    ));
    if agreed {
        return Ok(());
    } else if !io::stdin().is_terminal() {
        return Err(ConfigError("there is no terminal to ask on; add --yes to agree".into()).into());
    }
    eprint("Go ahead? [y/N] ");
    let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
    ensure!(matches!(&*answer.trim().to_lowercase(), "y" | "yes"), "nothing was run");
    Ok(())
}

/// A terminal gets one line that is replaced; a log gets one for each run.
fn show_progress(progress: Progress) {
    match progress {
        Progress::Started { name, run } => {
            let place = run.map(|(number, runs)| format!(" ({number} of {runs})"));
            show_status(&format!("running {}{} …", printable(name), place.unwrap_or_default()));
        }
        Progress::Finished(trial) if !has_status_line() => {
            let warned =
                trial.report.findings.iter().any(|finding| finding.severity == Severity::Warn);
            let remark =
                if warned && trial.verdict == Verdict::Pass { " with warnings" } else { "" };
            note(&format!("{}: {}{remark} in {}", trial.name, trial.verdict, trial.elapsed));
        }
        Progress::Finished(_) => {}
    }
}

fn has_status_line() -> bool {
    wants_colour(&io::stderr()) && std::env::var_os("TERM").is_none_or(|kind| kind != "dumb")
}

fn show_status(text: &str) {
    if has_status_line() {
        eprint(&format!("\r\x1b[K{text}"));
    }
}

fn deliver(suite: &Suite, format: Format, output: &Destination) -> anyhow::Result<ExitCode> {
    let render = |format, colour| match format {
        Format::Text => suite.text(colour),
        Format::Json => suite.json(),
        Format::Junit => suite.junit(),
        Format::Markdown => suite.markdown(),
    };
    if output.file().is_some() {
        print(render(Format::Text, wants_colour(&io::stdout())))?;
    }
    output.write(&render(format, output.wants_colour()))?;
    Ok(match suite.verdict() {
        Verdict::Pass => ExitCode::SUCCESS,
        Verdict::Fail => ExitCode::FAILURE,
        Verdict::Inconclusive => INCONCLUSIVE.into(),
    })
}
