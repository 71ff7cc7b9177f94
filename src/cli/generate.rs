//! Man pages and shell completions, from the command line's definition.

use super::args::Cli;
use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;
use std::path::Path;

pub fn write(folder: &Path) -> Result<()> {
    let man = folder.join("man");
    let completions = folder.join("completions");
    let write_all = || {
        for folder in [&man, &completions] {
            std::fs::create_dir_all(folder)?;
        }
        clap_mangen::generate_to(Cli::command().disable_help_subcommand(true), &man)?;
        for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
            clap_complete::generate_to(shell, &mut Cli::command(), "iodyno", &completions)?;
        }
        std::io::Result::Ok(())
    };
    write_all().with_context(|| format!("cannot write to {}", folder.display()))
}
