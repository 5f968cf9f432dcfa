//! `interlock policy lint`.

use std::path::PathBuf;

use interlock_core::limits::CONSTITUTION_BYTES;
use interlock_executor::tools::Toolbox;
use interlock_policy::{Flaw, lint};
use interlock_runtime::fresh;
use serde_json::json;

use crate::{
    Global,
    error::{Exit, Result},
    input,
    terminal::{self, visible},
};

#[derive(clap::Args)]
pub struct Options {
    /// The constitution
    file: PathBuf,
    /// A tools.yaml, to check the names of tools and arguments
    #[arg(long, value_name = "FILE")]
    tools: Option<PathBuf>,
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
}

pub fn run(global: &Global, options: &Options) -> Result<Exit> {
    let read = |path: &PathBuf| input::read(path, CONSTITUTION_BYTES).map(|text| (path.display().to_string(), text));
    let (file, source) = (options.file.display().to_string(), crate::bundle::read(&options.file)?);
    let tools = options.tools.as_ref().map(read).transpose()?;
    let catalogue = tools.map(|(file, text)| Toolbox::check(&file, &text)).transpose()?.map(|tools| tools.catalogue());
    let flaws = lint(&file, &source, catalogue.as_ref(), fresh::now())?;
    let (errors, warnings): (Vec<_>, Vec<_>) = flaws.iter().partition(|flaw| Flaw::is_error(flaw));
    if global.json {
        terminal::print_json(&json!({ "errors": errors, "warnings": warnings }))?;
    } else {
        for flaw in &flaws {
            terminal::print(format_args!("{}: {}", flaw.severity(), visible(&flaw.to_string())))?;
        }
        let unchecked = if catalogue.is_some() { "" } else { "; add --tools to check tools and arguments" };
        terminal::print(format_args!("errors: {}, warnings: {}{unchecked}", errors.len(), warnings.len()))?;
    }
    Ok(if errors.is_empty() && (warnings.is_empty() || !options.strict) { Exit::Done } else { Exit::Error })
}
