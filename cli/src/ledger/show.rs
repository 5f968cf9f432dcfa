//! `interlock ledger show`.

use std::{fs, path::PathBuf};

use interlock_core::{ActionId, roster::Role};
use interlock_proto::TrailEntry;
use serde_json::{Value, json};

use super::row::Rows;
use crate::{
    Global,
    call::or_null,
    error::{Error, Result},
    terminal::{self, visible},
};

#[derive(clap::Args)]
pub struct Options {
    /// The action's id
    action: ActionId,
    /// Save the receipt here, for `ledger verify`
    #[arg(long, value_name = "FILE")]
    receipt: Option<PathBuf>,
}

pub async fn run(global: &Global, options: Options) -> Result<()> {
    let reader = super::reader(global)?;
    let (action, receipt) = reader.proven(options.action).await?;
    if let Some(path) = &options.receipt {
        fs::write(path, interlock_core::json(&receipt) + "\n").map_err(|cause| Error::file(path, cause))?;
    }

    let (summary, answer) = (action.summary.unwrap_or_default(), action.answer.unwrap_or_default());
    if global.json {
        let trail = action.trail.iter().map(as_json).collect::<Result<Vec<_>>>()?;
        return Ok(terminal::print_json(&json!({
            "action": options.action, "tenant": summary.tenant, "agent": summary.agent, "tool": summary.tool,
            "status": summary.status, "decision": answer.decision, "rules": answer.rules, "reason": answer.reason,
            "output": answer.output, "trail": trail, "verified": true, "erased": answer.erased,
            "shadow": or_null(&answer.shadow), "release": or_null(&answer.release),
        }))?);
    }
    terminal::print(visible(&format!("{}/{} {}: {}", summary.tenant, summary.agent, summary.tool, summary.status)))?;
    let rows = Rows::for_stdout();
    for step in &action.trail {
        terminal::write(&rows.render(&step.entry)?)?;
        for (name, content) in &step.payloads {
            terminal::print(format_args!("{:8}{:<10} {}", "", visible(name), visible(content)))?;
        }
    }
    if answer.erased {
        terminal::print("Its payloads have been erased.")?;
    }
    Ok(terminal::print(format_args!("The receipt verifies against {}.", reader.origin))?)
}

fn as_json(step: &TrailEntry) -> Result<Value> {
    let entry: Value = serde_json::from_str(&step.entry).map_err(|_| Error::Unreadable(Role::Ledger))?;
    Ok(json!({ "entry": entry, "payloads": step.payloads }))
}
