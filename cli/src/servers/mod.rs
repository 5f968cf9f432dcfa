//! `interlock servers`.

mod foreign;
mod import;

use std::collections::BTreeMap;

use interlock_core::{Name, catalogue::Upstream, control::Control, json, pin::Acceptance, roster::Role};
use interlock_proto::{AcceptRequest, ListServersRequest, ServerState, servers_client::ServersClient};
use serde_json::json;
use tonic::Status;

use crate::{
    Global,
    amend::diff::unified,
    caller::Caller,
    error::{Exit, Result},
    signer::{self, Consent},
    terminal::{self, visible},
};

#[derive(clap::Args)]
pub struct Options {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Sign, as an admin, that held tools may be offered as they are now
    Accept {
        /// A held tool, or a server for all its held tools
        #[arg(required = true, value_name = "NAME")]
        names: Vec<Name>,
        #[command(flatten)]
        consent: Consent,
    },
    /// Move the servers of an `mcpServers` file behind the gate, and print the file's replacement
    Import(import::Options),
}

pub async fn run(global: &Global, Options { command }: Options) -> Result<Exit> {
    match command {
        None => list(global).await,
        Some(Command::Accept { names, consent }) => accept(global, &names, &consent).await,
        Some(Command::Import(options)) => import::run(global, &options),
    }
}

async fn list(global: &Global) -> Result<Exit> {
    let caller = Caller::person(&global.home(), global.identity.as_ref())?;
    let executor = caller.remote(Role::Executor);
    let states = ServersClient::new(executor.channel()).list_servers(ListServersRequest {}).await;
    let states = states.map_err(|status| executor.explain(status))?.into_inner().servers;
    let (control, mut all, mut lines) = (caller.control().await?, Vec::new(), Vec::new());
    for ServerState { name, state, revision, problem } in &states {
        let served = control.catalogue().servers.get(name.as_str()).cloned().unwrap_or_default();
        let tools = control.catalogue().upstream().filter(|(_, upstream)| *upstream.server == **name);
        let tools: Vec<_> = tools.map(|(tool, _)| &**tool).collect();
        let held = served.held.iter().map(|(tool, upstream)| (tool, change(&control, tool, upstream)));
        let held: BTreeMap<_, _> = held.collect();
        let detail = if problem.is_empty() { revision } else { problem };
        lines.push(visible(format!("{name}: {state}  {detail}").trim_end()).into_owned());
        lines.extend(tools.iter().map(|tool| format!("  offered   {tool}")));
        lines.extend(
            served.unusable.iter().map(|(tool, why)| format!("  unusable  {}: {}", visible(tool), visible(why))),
        );
        lines.extend(held.iter().map(|(tool, change)| format!("  held      {tool}\n{}", change.trim_end())));
        if !held.is_empty() {
            lines.push(format!("  To offer the held tools, run `interlock servers accept {}`.", visible(name)));
        }
        all.push(json!({
            "name": name, "state": state, "revision": revision, "problem": problem,
            "tools": tools, "held": held, "unusable": served.unusable,
        }));
    }
    match global.json {
        true => terminal::print_json(&json!({ "servers": all })),
        false if all.is_empty() => {
            terminal::print("tools.yaml has no servers. `interlock servers import FILE` adds some.")
        }
        false => terminal::print(lines.join("\n")),
    }?;
    Ok(Exit::Done)
}

async fn accept(global: &Global, names: &[Name], consent: &Consent) -> Result<Exit> {
    let home = global.home();
    let caller = Caller::person(&home, global.identity.as_ref())?;
    let (control, mut chosen) = (caller.control().await?, BTreeMap::new());
    for name in names {
        let held = control.catalogue().servers.values().flat_map(|server| &server.held);
        let named: Vec<_> = held.filter(|(tool, upstream)| *tool == name || upstream.server == *name).collect();
        if named.is_empty() {
            return Err(
                Status::not_found(format!("nothing of `{name}` is held; `interlock servers` shows what is")).into()
            );
        }
        chosen.extend(named);
    }
    chosen.iter().for_each(|(tool, upstream)| terminal::note(change(&control, tool, upstream)));
    consent.ask(&format!("Sign as {} that agents may be offered this?", caller.name))?;

    let tools = chosen.iter().map(|(&tool, upstream)| (tool.clone(), upstream.digest())).collect();
    let acceptance = json(&Acceptance::signed(&control, tools, caller.name.clone(), &signer::key(&home, &caller)?));
    let executor = caller.remote(Role::Executor);
    let accepted = ServersClient::new(executor.channel()).accept(AcceptRequest { acceptance }).await;
    accepted.map_err(|status| executor.explain(status))?;
    let tools: Vec<_> = chosen.keys().map(|tool| &***tool).collect();
    match global.json {
        true => terminal::print_json(&json!({ "accepted": tools })),
        false => terminal::print(format_args!("Signed as {}. Accepted: {}.", caller.name, tools.join(", "))),
    }?;
    Ok(Exit::Done)
}

/// How a held tool differs from its pin.
fn change(control: &Control, tool: &Name, held: &Upstream) -> String {
    let text = |upstream: &Upstream| format!("{:#}\n", upstream.listed.as_ref().unwrap_or(&json!(upstream.method)));
    let pinned = control.pins().get(&held.server, tool).map(text);
    let before = if pinned.is_some() { format!("{tool}, as pinned") } else { "nothing pinned".into() };
    unified(&pinned.unwrap_or_default(), &text(held), [before, format!("{tool}, as listed now")])
}
