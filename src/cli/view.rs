//! `throttlelab view`: a recording on the screen.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;

use super::screen;
use crate::config::ConfigError;
use crate::platform;
use crate::tui::{self, Player, Source};

#[derive(clap::Args)]
pub struct Args {
    /// A recording made with --record or the r key
    file: PathBuf,
    /// Colours: default, dark, light, high-contrast, colour-blind, 16-colour, monochrome, plain or your own
    #[arg(long, value_name = "NAME|FILE")]
    theme: Option<String>,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let preferences = screen::preferences(args.theme.as_deref())?;
    let player = Player::open(&args.file).map_err(ConfigError)?;
    if !screen::has_terminal() {
        let advice = "view needs a terminal; `throttlelab report FILE` prints the figures";
        return Err(ConfigError(advice.into()).into());
    }
    let terminated = platform::catch_termination()?;
    tui::run(Source::Recording(player.into()), preferences, &terminated)
        .context("the screen failed")?;
    Ok(ExitCode::SUCCESS)
}
