//! `interlock policy`. Only `suggest` needs a deployment.

mod check;
mod import;
mod lint;
mod prove;
mod suggest;
mod test;
pub mod z3;

use std::path::Path;

use interlock_policy::{Constitution, SCHEMA};

use crate::{
    Global, bundle,
    error::{Exit, Result},
    terminal,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Say how a constitution would decide a call or a text, and why
    Check(check::Options),
    /// Check that a constitution gives the verdicts in a file of cases
    Test(test::Options),
    /// Find unknown tools and arguments, and rules that can never fire
    Lint(lint::Options),
    /// Prove a constitution's invariants for every call, with Z3
    Prove(prove::Options),
    /// Print the JSON Schema of a constitution, for editors
    Schema,
    /// Turn an acgs-lite constitution, a gove-zone bundle or AGT's governance files into a native file
    Import(import::Options),
    /// Draft allow rules from recorded calls
    Suggest(suggest::Options),
}

pub fn run(global: &Global, command: Command) -> Result<Exit> {
    match command {
        Command::Check(options) => check::run(global, options),
        Command::Test(options) => test::run(global, &options),
        Command::Lint(options) => lint::run(global, &options),
        Command::Prove(options) => prove::run(global, &options),
        Command::Schema => Ok(terminal::write(SCHEMA).map(|_| Exit::Done)?),
        Command::Import(options) => import::run(global, options),
        Command::Suggest(options) => crate::block_on(suggest::run(global, options)),
    }
}

fn load(file: &Path) -> Result<Constitution> {
    Ok(Constitution::parse(&file.display().to_string(), &bundle::read(file)?)?)
}
