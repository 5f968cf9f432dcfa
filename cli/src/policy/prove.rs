//! `interlock policy prove`.

use std::path::PathBuf;

use interlock_core::limits::CONSTITUTION_BYTES;
use interlock_executor::tools::Toolbox;
use interlock_policy::{Answer, Document, Prover};
use interlock_runtime::fresh;
use serde_json::json;

use super::z3::Z3;
use crate::{
    Global,
    error::{Error, Exit, Result},
    input,
    terminal::{self, visible},
};

#[derive(clap::Args)]
pub struct Options {
    /// The constitution
    file: PathBuf,
    /// The tools.yaml, for the tools' schemas and min_approvals
    #[arg(long, value_name = "FILE")]
    tools: PathBuf,
}

pub fn run(global: &Global, Options { file, tools }: &Options) -> Result<Exit> {
    let document = &Document::parse(&file.display().to_string(), &crate::bundle::read(file)?)?;
    let catalogue =
        &Toolbox::check(&tools.display().to_string(), &input::read(tools, CONSTITUTION_BYTES)?)?.catalogue();
    let proofs = Prover { solver: &mut Z3::start(), catalogue, now: fresh::now() }.invariants(document, document);
    if proofs.is_empty() {
        return Err(Error::Usage(format!("{} has no `invariants`, so there is nothing to prove", file.display())));
    }
    let proved = proofs.iter().filter(|proof| matches!(proof.answer, Answer::Proved)).count();
    if global.json {
        terminal::print_json(&json!({ "proved": proved == proofs.len(), "invariants": proofs }))?;
    } else {
        proofs.iter().try_for_each(|proof| terminal::print(visible(&proof.to_string())))?;
        terminal::print(format_args!("proved: {proved} of {}", proofs.len()))?;
    }
    Ok(if proved == proofs.len() { Exit::Done } else { Exit::Error })
}
