//! Man pages and shell completions, from the command line's definition.

use super::args::Cli;
use crate::sys::{entries, file_name};
use crate::target::output::{self, Existing};
use crate::target::seal;
use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;
use std::path::Path;

/// `draft` writes the files into a folder of its own. `comment` begins a comment in them.
fn publish(folder: &Path, comment: &str, draft: impl Fn(&Path) -> std::io::Result<()>) -> Result<()> {
    let drafts = tempfile::tempdir().context("cannot make a temporary folder; set TMPDIR")?;
    draft(drafts.path())?;
    if !folder.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()) {
        output::create_folder(folder)?;
    }
    for file in entries(drafts.path()) {
        let contents = format!("{}{comment} {}\n", std::fs::read_to_string(&file)?, seal::BLANK);
        output::write(&folder.join(file_name(&file)), Existing::ReplaceSealed("generated"), contents)?;
    }
    Ok(())
}

pub fn write(folder: &Path) -> Result<()> {
    output::create_missing_folders(folder)?;
    publish(&folder.join("man"), ".\\\"", |drafts| {
        clap_mangen::generate_to(Cli::command().disable_help_subcommand(true), drafts)
    })?;
    publish(&folder.join("completions"), "#", |drafts| {
        for shell in [Shell::Bash, Shell::Zsh, Shell::Fish] {
            clap_complete::generate_to(shell, &mut Cli::command(), "iodyno", drafts)?;
        }
        Ok(())
    })
}
