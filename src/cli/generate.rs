//! Man pages and shell completions, from the command line's definition.

use super::args::Cli;
use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;
use std::path::Path;

pub fn write(folder: &Path) -> Result<()> {
    let (man, completions) = (folder.join("man"), folder.join("completions"));
    let write_all = || {
        [&man, &completions].into_iter().try_for_each(std::fs::create_dir_all)?;
        clap_mangen::generate_to(Cli::command().disable_help_subcommand(true), &man)?;
        let shells = [Shell::Bash, Shell::Zsh, Shell::Fish].into_iter();
        shells
            .map(|shell| clap_complete::generate_to(shell, &mut Cli::command(), "iodyno", &completions))
            .try_for_each(|written| written.map(drop))
    };
    write_all().with_context(|| format!("cannot write to {}", folder.display()))
}
